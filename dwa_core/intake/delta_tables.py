"""Writes one version of a Delta table as a Parquet file, through the `deltalake` package."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import unquote

from dwa_core.errors import DwaError
from dwa_core.intake.records import UnreadableError
from dwa_core.project.spec.paths import DELTA_LOG

if TYPE_CHECKING:
    import deltalake

_LOG_FILE = re.compile(rf"{DELTA_LOG}/(\d{{20}})\.(json|checkpoint.*)")


class DeltaTable:
    """This copies what each version needs into a local folder, where later versions find most of it."""

    def __init__(self, paths: Collection[str], fetch: Callable[[str, Path], None], mirror: Path) -> None:
        """Take the paths of the files in the table's folder, and a function that copies one of them."""
        self._paths, self._fetch, self._mirror = set(paths), fetch, mirror
        self._log = {path: (int(found[1]), found[2]) for path in paths if (found := _LOG_FILE.fullmatch(path))}

    @property
    def newest_version(self) -> int:
        return max((version for version, _ in self._log.values()), default=0)

    def has_rows_of(self, version: int) -> bool:
        """Return whether the log and the data of a version are still there, as VACUUM removes those of old ones."""
        try:
            return self._data_files(version) <= self._paths
        except UnreadableError:
            return False

    def write(self, version: int, rows: Path) -> None:
        """Write all rows of a version. Raises UnreadableError."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        if gone := sorted((needed := self._data_files(version)) - self._paths):
            raise UnreadableError(
                f"version {version} needs {gone[0]}, which is not in its folder. Restore it, or retract."
            )
        for path in (*needed, *(name for name in self._paths if re.search(r"deletion_vector_[^/]+\.bin$", name))):
            self._copy(path)
        from deltalake import QueryBuilder

        with _explained(version):
            query = QueryBuilder().register("snapshot", self._at(version))
            # One partition keeps the order of the rows, and so their numbers, the same each time.
            query.execute("SET datafusion.execution.target_partitions = 1")
            batches = pa.RecordBatchReader.from_stream(query.execute("SELECT * FROM snapshot"))
            with pq.ParquetWriter(rows, batches.schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)

    def _data_files(self, version: int) -> set[str]:
        table = self._at(version)
        with _explained(version):
            return set(map(unquote, table.get_add_actions().column("path").to_pylist()))

    def _at(self, version: int) -> "deltalake.DeltaTable":
        try:
            import deltalake
        except ImportError:
            raise DwaError('Reading a Delta table needs an extra: pip install ".[delta]" in DWA\'s folder.') from None
        earlier = {path: entry for path, entry in self._log.items() if entry[0] <= version}
        start = max((number for number, kind in earlier.values() if kind != "json"), default=0)
        for path in (path for path, (number, _) in earlier.items() if number >= start):
            self._copy(path)
        with _explained(version):
            return deltalake.DeltaTable(self._mirror, version=version)

    def _copy(self, path: str) -> None:
        if ".." not in PurePosixPath(path).parts and not (copy := self._mirror / path.lstrip("/")).exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            self._fetch(path, partial := self._mirror / "partial")
            partial.replace(copy)


@contextmanager
def _explained(version: int) -> Iterator[None]:
    """Turn the library's errors, whose messages may quote the data, into a reason to hold the file."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise UnreadableError(
            f"version {version} of the Delta table cannot be read ({type(error).__name__}). "
            "Its log is incomplete, or it uses a feature that the deltalake package lacks."
        ) from None
