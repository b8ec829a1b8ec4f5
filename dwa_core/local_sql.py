"""Opens the DuckDB that works on local files, whatever the target is, and quotes values and names for it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import duckdb


def local_duckdb(path: Path | str = ":memory:", **settings: Any) -> "duckdb.DuckDBPyConnection":
    """Open a DuckDB for DWA's own work on local files. It downloads no extension, and caches no file in memory."""
    import duckdb

    return duckdb.connect(
        path, config={"autoinstall_known_extensions": False, "enable_external_file_cache": False, **settings}
    )


def text(value: object) -> str:
    """Return a value as a DuckDB string literal."""
    return "'" + str(value).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def quoted(name: str) -> str:
    """Return a name as a DuckDB identifier."""
    return '"' + name.replace('"', '""') + '"'


def parquet(path: str | Path) -> str:
    """Return SQL that reads a Parquet file, and adds no column for a folder that is named like `env=dev`."""
    return f"read_parquet({text(path)}, hive_partitioning = false)"
