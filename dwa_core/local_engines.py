"""Provides the in-memory DuckDB that reads and writes local files, for intake and the adapters.

Starting one takes longer than reading a small file does, so one that has had little to do waits for the next reader.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

import duckdb

from dwa_core.local_sql import local_duckdb, text

# Enough to stream a file of any size, within a function instance of 2 GB.
_MEMORY = "900MB"
_idle: list[duckdb.DuckDBPyConnection] = []


class Engine:
    """This is a database for one reader at a time. Its `connection`'s temporary tables go when it is closed."""

    def __init__(self, spill: Path) -> None:
        self._database = _taken()
        self.connection = self._database.cursor()
        self.connection.execute(
            f"SET temp_directory = {text(spill)}; SET memory_limit = '{_MEMORY}'; SET TimeZone = 'UTC'; "
            # A row's number is its place in what is written. This would turn a long IN into a join, which loses that.
            "SET disabled_optimizers = 'in_clause'"
        )
        self._spill = spill

    def close(self, *, is_reusable: bool = False) -> None:
        has_spilled = self._spill.exists()  # DuckDB then keeps to that folder.
        self.connection.close()
        if is_reusable and not has_spilled:
            _idle.append(self._database)
        else:
            self._database.close()


def start_one_ahead() -> None:
    """Have a database start on another core, unless one is waiting."""
    if not _idle:
        Thread(target=lambda: _idle.append(local_duckdb())).start()


@contextmanager
def borrowed_engine(spill: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Give a connection for work that is too small to start a database for. It must change no global setting."""
    engine, is_sound = Engine(spill), False
    try:
        yield engine.connection
        is_sound = True
    finally:
        engine.close(is_reusable=is_sound)


def _taken() -> duckdb.DuckDBPyConnection:
    with suppress(IndexError):
        return _idle.pop()
    return local_duckdb()
