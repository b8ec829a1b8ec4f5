"""Writes a DuckDB file anew, as its free blocks keep the values that were erased.

A file beside it asks for that. The warehouse does it as it closes the database, so a crash only puts it off.
"""

import os
import shutil
from pathlib import Path

import duckdb

from dwa_core.local_sql import local_duckdb, quoted, text
from dwa_core.warehouse.duckdb_folders import sync
from dwa_core.warehouse.interfaces import WarehouseError

_REQUEST = "purge"


def request_purge(folder: Path) -> None:
    """Have the database that a folder belongs to written anew."""
    (folder / _REQUEST).touch()
    sync(folder)


def purge_if_requested(database: Path, folder: Path, memory_limit: str) -> None:
    """Write the database anew if that was asked for. It must be closed, and it must be this process's turn."""
    if not (folder / _REQUEST).exists():
        return
    database = database.resolve()
    copy = database.with_name(f"{database.name}.purged")
    try:
        _remove(copy)
        # Its views may name the database itself, so it is opened under its own name.
        with local_duckdb(database, memory_limit=memory_limit) as engine:
            ((name,),) = engine.execute("SELECT current_database()").fetchall()
            engine.execute(f"CHECKPOINT; ATTACH {text(copy)} AS dwa_purged")
            engine.execute(f"COPY FROM DATABASE {quoted(name)} TO dwa_purged; DETACH dwa_purged")
        shutil.copymode(database, copy)
        sync(copy)
        os.replace(copy, database)
        sync(database.parent)
    except (duckdb.Error, OSError) as error:
        _remove(copy)
        raise WarehouseError(
            f"The free blocks of {database} still have erased values, as it could not be written anew: {error}. "
            "It needs room for a second copy, and a memoryLimit that holds its indexes. Then run `dwa run`."
        ) from None
    (folder / _REQUEST).unlink()


def _remove(database: Path) -> None:
    for path in (database, database.with_name(f"{database.name}.wal")):
        path.unlink(missing_ok=True)
