"""Spares a life the work that tests nothing."""

from contextlib import ExitStack, contextmanager
from functools import cache, partial
from unittest import mock

from dwa_core.local_sql import local_duckdb
from dwa_core.project import reading
from dwa_core.warehouse import purging
from dwa_core.warehouse.duckdb import DuckDBWarehouse
from tests.lifetime.ledger_reads import LedgerReads

_CONNECT = DuckDBWarehouse._connect
_small_duckdb = partial(local_duckdb, threads=1, async_threads=0)
_shared_duckdb = cache(_small_duckdb)
_idle_engines = []


class _Databases:
    """Keeps each DuckDB file open from one command to the next, and gives it one thread for its few rows."""

    def __init__(self):
        self._opened, self._reads = {}, {}

    def cursor(self, warehouse):
        if warehouse._path not in self._opened:
            with mock.patch.object(warehouse, "_read_only", False):
                self._opened[warehouse._path] = _CONNECT(warehouse).execute("SET threads = 1; SET async_threads = 0")
        database = self._opened[warehouse._path].cursor()
        self._reads[warehouse._published] = LedgerReads(database)
        return database

    def execute(self, session, statement):
        return self._reads[session._published].execute(session._connection, statement)

    def close(self):
        while self._opened:
            self._opened.popitem()[1].close()

    def purge(self, database, folder, memory_limit):
        if (folder / purging._REQUEST).exists():
            self.close()
        purging.purge_if_requested(database, folder, memory_limit)


@contextmanager
def thrifty():
    """Open each database and resolve each project once, and run few threads. Give a function that closes all."""
    databases, read_project, projects = _Databases(), reading.read_project, {}

    def read_once(folder, environment=None, *, expands=True, is_strict=False):
        texts = tuple(path.read_text() for path in [folder / "dwa.yaml", *sorted(folder.glob("*/*.yaml"))])
        if (key := (folder, environment, expands, is_strict, texts)) not in projects:
            projects[key] = read_project(folder, environment, expands=expands, is_strict=is_strict)
        return projects[key]

    replacements = {
        "dwa_core.warehouse.duckdb.DuckDBWarehouse._connect": lambda warehouse: databases.cursor(warehouse),
        "dwa_core.warehouse.duckdb.DuckDBSession._execute": lambda *arguments: databases.execute(*arguments),
        "dwa_core.warehouse.duckdb_folders.local_duckdb": lambda: _shared_duckdb().cursor(),
        "dwa_core.local_engines.local_duckdb": _small_duckdb,
        "dwa_core.local_engines._idle": _idle_engines,
        "dwa_core.warehouse.duckdb.purge_if_requested": databases.purge,
        "dwa_core.project.reading.read_project": read_once,
        "tests.harness.read_project": read_once,
        "tests.harness.attach_to_read": lambda _: None,
    }
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(mock.patch(name, replacement))
        stack.callback(databases.close)
        yield databases.close
