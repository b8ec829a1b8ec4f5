"""Spares tests the costs that tell nothing about the product: disks, idle threads, and most starts of DuckDB."""

import gc
import os
import re
import tempfile
from functools import lru_cache, wraps
from threading import Lock
from unittest import mock

import duckdb

from dwa_core.local_sql import text
from dwa_core.warehouse.duckdb import DuckDBSession, DuckDBWarehouse

_MEMORY_FOLDER = "/dev/shm"
_ROOM_NEEDED = 8 * 2**30
# What others become when they are parsed, such as a PRAGMA, may depend on the database.
_PARSED_ALIKE = re.compile(r"\s*(SELECT|INSERT|UPDATE|DELETE|CREATE)\b")
_LONGEST_KEPT = 20_000
_parsing = Lock()


def tune_process():
    """Collect garbage as seldom as the command does, and keep temporary files in memory, unless TMPDIR is set."""
    gc.set_threshold(500_000)
    if "TMPDIR" not in os.environ and os.access(_MEMORY_FOLDER, os.W_OK):
        disk = os.statvfs(_MEMORY_FOLDER)
        # Tests run the programs that they install, which a container's /dev/shm may forbid.
        if disk.f_bavail * disk.f_frsize > _ROOM_NEEDED and not disk.f_flag & os.ST_NOEXEC:
            os.environ["TMPDIR"] = tempfile.tempdir = _MEMORY_FOLDER


def one_thread():
    """Return a block in which DuckDB warehouses use one thread, as handing a few rows to others only costs time."""
    connect = DuckDBWarehouse._connect
    return mock.patch.object(DuckDBWarehouse, "_connect", lambda own: connect(own).execute("SET threads = 1"))


def parsing_once():
    """Return a block in which DuckDB is given statements already parsed, as most tests send the same ones."""
    execute = DuckDBSession._execute

    @wraps(execute)
    def execute_parsed(session, sql):
        return execute(session, _parsed(sql) if len(sql) < _LONGEST_KEPT and _PARSED_ALIKE.match(sql) else sql)

    return mock.patch.object(DuckDBSession, "_execute", execute_parsed)


@lru_cache(maxsize=4000)
def _parsed(sql):
    with _parsing:
        statements = duckdb.extract_statements(sql)
    return statements[0] if len(statements) == 1 else sql


def attach_to_read(warehouse):
    """Make a DuckDB warehouse attach its file to a running DuckDB, as starting one takes ten times as long."""
    warehouse = getattr(warehouse, "unmasked", warehouse)
    if isinstance(warehouse, DuckDBWarehouse) and warehouse._path.exists():
        warehouse._connect = lambda: _Attached(warehouse._path)
        warehouse._is_confined = False  # That could not be undone for the next file.


class _Attached:
    """Stands in for a read-only connection to a file."""

    _idle = []  # noqa: RUF012

    def __init__(self, path):
        self._name = f'"{path.stem}"'
        try:
            self._database = self._idle.pop()
        except IndexError:
            config = {"autoinstall_known_extensions": False, "enable_external_file_cache": False, "threads": 1}
            self._database = duckdb.connect(config=config)
        self._database.execute(f"ATTACH {text(path)} AS {self._name} (READ_ONLY)")
        self._own = self.cursor()
        self.execute = self._own.execute

    def cursor(self):
        return self._database.cursor().execute(f"USE {self._name}")

    def close(self):
        if self._database:
            self._own.close()
            self._idle.append(self._database.execute(f"DETACH {self._name}"))
            self._database = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
