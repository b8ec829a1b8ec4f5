"""Reads Delta tables among the landed files, and keeps their data files from being read by themselves."""

from functools import cached_property
from pathlib import Path, PurePosixPath

from dwa_core.errors import TransientError
from dwa_core.hosting.interfaces import FileChangedError, FileDeniedError, Files, StoredFile
from dwa_core.intake.delta_tables import DeltaTable
from dwa_core.intake.formats import type_of
from dwa_core.intake.records import UnreadableError
from dwa_core.project.spec.paths import DELTA_LOG
from dwa_core.project.spec.source import Source


class DeltaFolders:
    def __init__(self, files: Files, source: Source, scratch: Path) -> None:
        self._files, self._source, self._scratch = files, source, scratch
        self._has_log: dict[str, bool] = {}

    def objection(self, path: str) -> str | None:
        """Say why a Parquet file may not be read by itself, if it is in a Delta table's folder."""
        is_parquet = type_of(self._source.format, path) == "parquet"
        for folder in map(str, PurePosixPath(path).parents if is_parquet else ()):
            if folder not in self._has_log:
                self._has_log[folder] = any(self._files.list(f"{PurePosixPath(folder, DELTA_LOG)}/"))
            if self._has_log[folder]:
                return (
                    "it belongs to a Delta table, whose log may have removed it. "
                    f"Give the source path: {folder} and format: {{type: delta}}."
                )
        return None

    def is_vacuumed(self, commit: str) -> bool:
        """Return whether this commit's version has lost its data, so that a later one stands for the table."""
        return _version(commit) < self._table.newest_version and not self._table.has_rows_of(_version(commit))

    def rows_of(self, commit: str, rows: Path) -> Path:
        """Write all rows of the version of this commit file as Parquet. Raises UnreadableError."""
        self._table.write(_version(commit), rows)
        return rows

    @cached_property
    def _table(self) -> DeltaTable:
        folder = f"{self._source.path}/"
        stored = {file.path.removeprefix(folder): file for file in self._files.list(folder)}
        return DeltaTable(stored, lambda path, copy: self._copy(stored[path], copy), self._scratch / "delta")

    def _copy(self, file: StoredFile, copy: Path) -> None:
        try:
            with copy.open("wb") as writer:
                writer.writelines(self._files.read(file))
        except FileChangedError:
            raise TransientError(f"{file.path} changed while its Delta table was being read.") from None
        except FileDeniedError as error:
            raise UnreadableError(f"it needs {file.path}, but {error}") from None


def _version(commit: str) -> int:
    return int(PurePosixPath(commit).stem)
