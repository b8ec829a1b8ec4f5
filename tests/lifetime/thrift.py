"""Spares a life the work that tests nothing."""

from contextlib import ExitStack, contextmanager
from unittest import mock

from dwa_core.project import reading
from dwa_core.warehouse import purging
from dwa_core.warehouse.duckdb import DuckDBWarehouse

_CONNECT = DuckDBWarehouse._connect


class _Databases:
    """Keeps each DuckDB file open from one command to the next, and gives it one thread for its few rows."""

    def __init__(self):
        self._opened = {}

    def cursor(self, warehouse):
        if warehouse._path not in self._opened:
            with mock.patch.object(warehouse, "_read_only", False):
                self._opened[warehouse._path] = _CONNECT(warehouse).execute("SET threads = 1")
        return self._opened[warehouse._path].cursor()

    def close(self):
        while self._opened:
            self._opened.popitem()[1].close()

    def purge(self, database, folder, memory_limit):
        if (folder / purging._REQUEST).exists():
            self.close()
        purging.purge_if_requested(database, folder, memory_limit)


@contextmanager
def thrifty():
    """Reopen no database, and resolve no project whose files are as they were. Give a function that closes all."""
    databases, read_project, projects = _Databases(), reading.read_project, {}

    def read_once(folder, environment=None, *, expands=True, is_strict=False):
        texts = tuple(path.read_text() for path in [folder / "dwa.yaml", *sorted(folder.glob("*/*.yaml"))])
        if (key := (folder, environment, expands, is_strict, texts)) not in projects:
            projects[key] = read_project(folder, environment, expands=expands, is_strict=is_strict)
        return projects[key]

    replacements = {
        "dwa_core.warehouse.duckdb.DuckDBWarehouse._connect": lambda warehouse: databases.cursor(warehouse),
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
