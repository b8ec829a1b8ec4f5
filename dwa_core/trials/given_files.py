"""Serves the files that a test gives, in place of the published location and of other databases."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from dwa_core.hosting.interfaces import PIECE_BYTES, StoredFile
from dwa_core.hosting.local import Folder
from dwa_core.project.reading import Declarations
from dwa_core.project.spec.paths import PathPattern
from dwa_core.project.spec.problems import Declared, Problems
from dwa_core.project.spec.source import Source
from dwa_core.project.spec.tests import ProjectTest

FIRST_LANDING = datetime(2026, 1, 1)
"""A test's first file lands at this time, unless it says otherwise. Each lands a second after the one before."""


def with_files_only(written: Declarations) -> Declarations:
    """Return the declarations in which each table and extraction reads the files `<its name>/<date>…` instead."""
    sources = dict(written.sources)
    for name, declared in written.sources.items():
        if (source := declared.item).is_fetched:
            dated, full = (PathPattern.parse(f"{name.replace('%', '%%')}/{start}%Y-%m-%d*") for start in ("", "full_"))
            paths = (
                {"full_path": dated}
                if source.gives_snapshots
                else {"path": dated, "full_path": source.extract and full}
            )
            values: dict[str, Any] = dict(source) | {"table": None, "extract": None, "schedule": None} | paths
            sources[name] = Declared(Source.model_construct(**values), declared.place)
    return replace(written, sources=sources, settings=written.settings.model_copy(update={"tables": {}}))


class GivenFiles:
    """Holds the files that a test gives, which stand in for the published location."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[StoredFile, bytes | Path]] = {}

    def add(self, path: str, content: bytes | Path, at: datetime) -> None:
        size = len(content) if isinstance(content, bytes) else content.stat().st_size
        self._files[path] = StoredFile(path, at, "given", size), content

    def list(self, prefix: str = "") -> Iterator[StoredFile]:
        return (file for path, (file, _) in self._files.items() if path.startswith(prefix))

    def stat(self, path: str) -> StoredFile | None:
        return self._files[path][0] if path in self._files else None

    def read(self, file: StoredFile, start: int = 0) -> Iterator[bytes]:
        if isinstance(content := self._files[file.path][1], bytes):
            yield content[start:]
            return
        with content.open("rb") as reader:
            reader.seek(start)
            while piece := reader.read(PIECE_BYTES):
                yield piece


def given_files(test: Declared[ProjectTest], folder: Path, problems: Problems) -> GivenFiles:
    """Return a test's files, each with the time at which it lands."""
    files, at = GivenFiles(), FIRST_LANDING - timedelta(seconds=1)
    for path, given in test.item.given.items():
        at = in_utc(given.at) if given.at else at + timedelta(seconds=1)
        if given.file is None:
            files.add(path, (given.text or "").encode(), at)
            continue
        local, place = ((folder / test.place.file).parent / given.file).resolve(), test.place.at("given", path, "file")
        if not local.is_relative_to(folder):
            problems.add(place, f'"{given.file}" is outside the project', "Copy it into tests/.")
        elif local.is_dir():
            for file in Folder(local).list():
                files.add(f"{path.rstrip('/')}/{file.path}", local / file.path, at)
        elif local.is_file():
            files.add(path, local, at)
        else:
            problems.add(place, f'there is no file "{given.file}"', "Give its path from this test's own folder.")
    return files


def in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
