"""Fetches the files that a source is drafted from or tried on, and lands an uploaded file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile, TemporaryDirectory

from dwa_core.authoring.datasets import MARKER, Dataset, datasets_of, delta_folders
from dwa_core.errors import InvalidCallError, UnknownNameError
from dwa_core.frozen import frozen
from dwa_core.hosting.interfaces import FileChangedError, FileDeniedError, Files, StoredFile
from dwa_core.intake.formats import type_of
from dwa_core.intake.packing import compression_of
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.archive import is_project_file
from dwa_core.project.spec.formats import Format
from dwa_core.project.spec.locations import local_path
from dwa_core.project.spec.paths import is_data, is_listed
from dwa_core.project.spec.source import Source
from dwa_core.publish.discovery import Listing

MOST_UPLOADED_BYTES = 20_000_000
MOST_SAMPLE_BYTES = 100_000_000
_HEAD_BYTES = 4_000_000
_SAMPLES_OF_A_DATASET, _MOST_UNREAD, _MOST_OFFERED = 3, 2_000, 50


@frozen
class Upload:
    """Holds a file that was sent to the console."""

    name: str
    content: bytes

    def __post_init__(self) -> None:
        if set(self.name) & set("/\\:") or not self.name.isprintable() or not is_data(self.name):
            raise InvalidCallError(f'"{self.name}" cannot name a data file. Use a plain name with no leading _ or dot.')
        if len(self.name.encode()) > 200:
            raise InvalidCallError("The name of the file is longer than 200 bytes. Rename it.")
        if len(self.content) > MOST_UPLOADED_BYTES:
            raise InvalidCallError(f"{self.name} has over {MOST_UPLOADED_BYTES:,} bytes. Put it where files land.")


@frozen
class Sample:
    """Holds local copies of some files of one dataset."""

    dataset: Dataset
    copies: dict[str, Path]
    """Each copy is kept by the path that the file has, or would have, where files land."""
    is_cut: bool = False
    """This is true if only the first lines of a large file were fetched."""


class LandedFiles:
    """Lists the files in the published location, and fetches samples of them."""

    def __init__(self, project: Project, files: Files) -> None:
        self._project, self._files, self._listed = project, files, dict[str, StoredFile]()

    def unread(self) -> list[Dataset]:
        """List the datasets that no source reads, each with its newest file first."""
        stored = self._newest_first(self._files.list())
        sources = [published.source for published in self._project.sources.values()]
        strays = {stray.path for stray in Listing(self._listed.values()).strays(sources)}
        strays = {path for path in strays if not any(source.pattern_of(path) for source in sources)}
        folders = sorted(delta_folders(stored))
        tables = [self._delta(folder) for folder in folders if strays.intersection(self._delta(folder).paths)]
        inside = tuple(f"{folder}/" for folder in folders)
        paths = [path for path in stored if path in strays and not path.startswith(inside)][:_MOST_UNREAD]
        markers = {path for path in stored if path.rpartition("/")[2] == MARKER}
        datasets = datasets_of(paths, markers, lambda _: True)
        ranks = {path: rank for rank, path in enumerate(stored)}
        ordered = [replace(dataset, paths=sorted(dataset.paths, key=ranks.__getitem__)) for dataset in datasets]
        return [*ordered, *tables][:_MOST_OFFERED]

    def of(self, source: Source) -> list[str]:
        """List the paths that a source would read, the newest first. That of a Delta table is its folder."""
        if source.is_delta and source.path:
            return [str(source.path)] if self._newest_first(self._files.list(f"{source.path}/")) else []
        return self._newest_first(listed.file for listed in Listing.of(self._files, source).of_source(source))

    @contextmanager
    def sample_of(self, source: Source, path: str) -> Iterator[Sample]:
        """Fetch one of the paths that `of` has given."""
        with self._fetched(self._delta(path) if source.is_delta else Dataset(path, [path]), source.format) as sample:
            yield sample

    @contextmanager
    def sample_like(self, pattern: str) -> Iterator[Sample]:
        """Fetch the newest files of a kind that no source reads, or else the file or Delta table at that path."""
        dataset = next((offered for offered in self.unread() if offered.pattern == pattern), None)
        if not dataset and pattern in self._listed:
            dataset = datasets_of([pattern], (), lambda _: True)[0]
        elif not dataset and pattern in delta_folders(self._listed):
            dataset = self._delta(pattern)
        if not dataset:
            raise UnknownNameError(f"There is no file like {pattern} where files land. Choose another.")
        paths = dataset.paths if dataset.is_delta else dataset.paths[:_SAMPLES_OF_A_DATASET]
        with self._fetched(replace(dataset, paths=paths), Format()) as sample:
            yield sample

    def _newest_first(self, files: Iterator[StoredFile]) -> list[str]:
        self._listed = {file.path: file for file in files}
        return sorted(self._listed, key=lambda path: (self._listed[path].modified_at, path), reverse=True)

    def _delta(self, folder: str) -> Dataset:
        return Dataset(folder, [path for path in self._listed if path.startswith(f"{folder}/")], is_delta=True)

    @contextmanager
    def _fetched(self, dataset: Dataset, spec: Format) -> Iterator[Sample]:
        files = [self._listed[path] for path in dataset.paths]
        cut = {file.path for file in files if file.size > MOST_UPLOADED_BYTES and _has_lines(spec, file.path)}
        if sum(file.size for file in files if file.path not in cut) > MOST_SAMPLE_BYTES:
            raise InvalidCallError(
                f"{dataset.pattern} has over {MOST_SAMPLE_BYTES:,} bytes, too many to try here. "
                "Upload a smaller sample, or run `dwa infer`."
            )
        with TemporaryDirectory(prefix="dwa-") as folder:
            copies = {file.path: Path(folder, str(number)) for number, file in enumerate(files)}
            for file in files:
                self._copy(file, copies[file.path], is_cut=file.path in cut)
            yield Sample(dataset, copies, bool(cut))

    def _copy(self, file: StoredFile, copy: Path, *, is_cut: bool) -> None:
        try:
            with copy.open("wb") as writer:
                for piece in self._files.read(file):
                    if is_cut and writer.tell() + len(piece) > _HEAD_BYTES:
                        end = piece.rfind(b"\n", 0, _HEAD_BYTES - writer.tell()) + 1
                        # In UTF-16 a line break has a second byte.
                        writer.write(piece[: end + (piece[end : end + 1] == b"\0" and end % 2)])
                        break
                    writer.write(piece)
        except FileChangedError:
            raise InvalidCallError(f"{file.path} changed while it was read. Try again.") from None
        except FileDeniedError as error:
            raise InvalidCallError(f"{file.path}: {error}") from None


@contextmanager
def uploaded(upload: Upload, path: str | None = None) -> Iterator[Sample]:
    """Yield an upload as a sample, at its own name or at another path."""
    name = path or upload.name
    with TemporaryDirectory(prefix="dwa-") as folder:
        (copy := Path(folder, "0")).write_bytes(upload.content)
        yield Sample(datasets_of([name], (), lambda _: True)[0], {name: copy})


def path_for(source: Source, upload: Upload) -> str | None:
    """Return the path at which a source would read an upload: its name, in the folder that a pattern starts with."""
    paths = (f"{pattern.prefix[: pattern.prefix.rfind('/') + 1]}{upload.name}" for pattern in source.patterns)
    return next((path for path in paths if source.pattern_of(path)), None)


def landing_obstacle(project: Project, source: Source, upload: Upload) -> str | None:
    """Return why an upload cannot be put where files land, or None if it can."""
    if project.settings.published.scheme:
        return f"DWA only reads {project.settings.published}. To load the file, put it there."
    if not (path := path_for(source, upload)) or source.is_listed_whole:
        return "Its source does not read a single file of that name."
    target, is_known = _local_path(project, path), type_of(Format(), path) or compression_of(Format(), path) == "zip"
    inside = target.relative_to(project.folder).as_posix() if target.is_relative_to(project.folder) else ""
    if (
        not is_known
        or not is_listed(path)
        or is_project_file(inside)
        or not target.is_relative_to(_local_path(project, ""))
    ):
        return "Only a data file of a known format is taken here. Put it where files land."
    if target.exists():
        return f"{path} has landed already. A correction is put in its place there, not here."
    return None


def land(project: Project, source: Source, upload: Upload) -> str:
    """Put an upload where files land, whole or not at all, and never over another. Return its path."""
    if reason := landing_obstacle(project, source, upload):
        raise InvalidCallError(reason)
    path = path_for(source, upload) or ""
    target = _local_path(project, path)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=target.parent, prefix=".upload-") as hidden:
            hidden.write(upload.content)
            hidden.flush()
            os.chmod(hidden.name, 0o644)
            os.link(hidden.name, target)
    except OSError as error:
        raise InvalidCallError(f"{path} could not be written: {error.strerror}. Put it where files land.") from None
    return path


def _local_path(project: Project, path: str) -> Path:
    return (local_path(project.folder, project.settings.published.text) / PurePosixPath(path)).resolve()


def _has_lines(spec: Format, path: str) -> bool:
    return type_of(spec, path) in ("csv", "fixed", "jsonl") and compression_of(spec, path) == "none"
