"""Profiles sample files, to start a draft for each dataset or sheet."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dwa_core.authoring.datasets import Dataset
from dwa_core.authoring.drafting import FileDraft
from dwa_core.errors import InvalidCallError
from dwa_core.intake.delta_tables import DeltaTable
from dwa_core.intake.formats import TEXT_TYPES, content_of, type_of
from dwa_core.intake.profile import Samples
from dwa_core.intake.reader import Reader
from dwa_core.intake.records import UnreadableError
from dwa_core.project.spec.formats import Format
from dwa_core.project.spec.naming import loose, words


class SampleError(InvalidCallError):
    """A sample cannot be read."""

    def __init__(self, subject: str, reason: str) -> None:
        super().__init__(f"{subject}: {reason}")
        self.subject, self.reason = subject, reason


class SampleProfiler:
    """Profiles sample files. It reads copies of them, as reading writes beside a file."""

    def __init__(
        self,
        samples: dict[str, Path],
        encoding: str = "utf-8",
        headers: Sequence[str] = (),
        given: dict[str, Any] | None = None,
    ) -> None:
        """Take the samples by their paths where files land. `given` has the keys of `format` that are known already."""
        self._samples, self._encoding, self._headers, self._given = samples, encoding, headers, given or {}

    def are_alike(self, paths: list[str]) -> bool:
        """Return whether the files have most of their fields in common."""
        with self.opened(Dataset(paths[0], paths)) as (reader, copies, settings):
            shapes = Samples(reader, copies, settings, self._headers).shapes.values()
        names = [{loose(".".join(steps)) for steps in shape.steps} for shape in shapes if shape.steps]
        return all(2 * len(fields & names[0]) > len(fields | names[0]) for fields in names)

    def drafts(self, dataset: Dataset) -> Iterator[FileDraft]:
        """Yield a draft for a dataset, or one for each of its sheets that has a table."""
        with self.opened(dataset) as (reader, copies, settings):
            sheets = {path: _sheets(path, copy) for path, copy in copies.items() if not dataset.is_delta}
            if "sheet" in settings or all(len(file_sheets) < 2 for file_sheets in sheets.values()):
                yield FileDraft(dataset.name, dataset, Samples(reader, copies, settings, self._headers).profile())
                return
            for sheet in dict.fromkeys(sheet for file_sheets in sheets.values() for sheet in file_sheets):
                having = {path: copy for path, copy in copies.items() if sheet in sheets[path]}
                found = Samples(reader, having, settings | {"sheet": sheet}, self._headers).profile()
                found.notes.append(f'It reads the sheet "{sheet}". Each other sheet with a table has its own source.')
                if len(having) < len(copies):
                    found.notes.append("Some of the files lack that sheet, and will be held.")
                yield FileDraft("_".join(words(dataset.name, sheet))[:40].rstrip("_"), dataset, found)

    @contextmanager
    def opened(self, dataset: Dataset) -> Iterator[tuple[Reader, dict[str, Path], dict[str, Any]]]:
        """Yield a reader, a copy of each of the dataset's files, and the keys of `format` to start from."""
        is_text = not dataset.is_delta and type_of(Format(), dataset.paths[0]) in (*TEXT_TYPES, None)
        settings = {"encoding": self._encoding} if is_text and self._encoding != "utf-8" else {}
        settings |= self._given
        with TemporaryDirectory() as folder, Reader(scratch := Path(folder)) as reader:
            try:
                if dataset.is_delta:
                    yield reader, {dataset.pattern: self._newest_version(dataset, scratch)}, {"type": "delta"}
                else:
                    copies = {path: scratch / str(number) for number, path in enumerate(dataset.paths)}
                    for path, copy in copies.items():
                        shutil.copyfile(self._samples[path], copy)
                    yield reader, copies, settings
            except UnreadableError as error:
                subject = dataset.paths[0] if len(dataset.paths) == 1 else dataset.pattern
                raise SampleError(subject, str(error)) from None

    def _newest_version(self, dataset: Dataset, scratch: Path) -> Path:
        def fetch(path: str, copy: Path) -> None:
            shutil.copyfile(self._samples[f"{dataset.pattern}/{path}"], copy)

        paths = [path.removeprefix(f"{dataset.pattern}/") for path in dataset.paths]
        table = DeltaTable(paths, fetch, scratch / "table")
        table.write(table.newest_version, rows := scratch / "rows")
        return rows


def _sheets(name: str, copy: Path) -> list[str]:
    if type_of(Format(), name) != "excel":
        return []
    from dwa_core.intake.excel_files import first_rows, sheets_with_tables

    return sheets_with_tables(first_rows(content_of(Format(), name, copy)[1], Format()))
