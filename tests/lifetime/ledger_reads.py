"""Makes the queries of a DuckDB ledger cheap, as planning them is a quarter of a life's cost.

A query is answered from memory if it was asked before, and none of its tables has been written since. Otherwise it
runs without the optimizer, as a prepared statement.
"""

import re
from collections import Counter
from functools import lru_cache
from threading import Lock

from dwa_core.ledger.ledger import RECORDS

_LEDGER = frozenset(record.TABLE for record in RECORDS)
_LEDGER_TABLE = re.compile(rf'\bdwa"?\."?({"|".join(_LEDGER)})\b')
_READ_TABLE = re.compile(r"\b(?:FROM|JOIN)\s+(?!\()(\S+?)(?=[\s)]|$)")
_TIME = re.compile(r"TIMESTAMP '[-\d :.]+'")
_CHANGES_CATALOG = re.compile(r"\s*(CREATE (?!OR REPLACE TEMP|TEMP)|ALTER|COMMENT|DROP [^.]*\.)")
_VOLATILE = re.compile(r"\b(now|random|uuid|nextval|current_\w+)\b", re.IGNORECASE)


@lru_cache(2_000)
def _tables_read(query):
    """Return the tables of a query that reads only the ledger, and none for any other."""
    names = {name.replace('"', "") for name in _READ_TABLE.findall(query)}
    tables = set(_LEDGER_TABLE.findall(query))
    return sorted(tables) if names == {f"dwa.{table}" for table in tables} and not _VOLATILE.search(query) else []


class _Answer:
    """Stands in for a cursor that has these rows."""

    def __init__(self, description, rows):
        self.description, self._rows = description, rows

    def fetchmany(self, count):
        taken, self._rows = self._rows[:count], self._rows[count:]
        return taken


class LedgerReads:
    """Serves the sessions of one DuckDB file. While any of them writes a table, its queries go to the engine."""

    def __init__(self, database):
        self._reader, self._prepared = database.cursor().execute("SET TimeZone = 'UTC'; PRAGMA disable_optimizer"), {}
        self._answers, self._writes, self._mutex = {}, Counter(), Lock()
        self._writing = {}  # By connection, the tables that its statement or open transaction may change.

    def execute(self, connection, statement):
        if connection in self._writing or not statement.lstrip().startswith("SELECT"):
            return self._write(connection, statement)
        tables = _tables_read(statement)
        with self._mutex:
            if tables and all(written.isdisjoint(tables) for written in self._writing.values()):
                if (key := (statement, *(self._writes[table] for table in tables))) not in self._answers:
                    cursor = self._reader.execute(self._as_prepared(statement) if tables[1:] else statement)
                    self._answers[key] = cursor.description, cursor.fetchall()
                return _Answer(*self._answers[key])
        return connection.execute(statement)

    def _as_prepared(self, query):
        """Return the statement that runs a query's plan. Queries that differ only in their times share one."""
        if (shape := _TIME.sub("CAST(? AS TIMESTAMP)", query)) not in self._prepared:
            self._reader.execute(f"PREPARE query_{len(self._prepared)} AS {shape}")
            self._prepared[shape] = f"query_{len(self._prepared)}"
        times = ", ".join(_TIME.findall(query))
        return f"EXECUTE {self._prepared[shape]}" + f"({times})" * bool(times)

    def _write(self, connection, statement):
        tables = set(_LEDGER_TABLE.findall(statement))
        with self._mutex:
            is_in_transaction = connection in self._writing or statement.startswith("BEGIN")
            self._writing.setdefault(connection, set()).update(tables)
            self._writes.update(tables)
            if _CHANGES_CATALOG.match(statement):
                self._prepared.clear()  # DuckDB would plan each of them anew for every call.
        try:
            return connection.execute(statement)
        finally:
            if not is_in_transaction or statement in ("COMMIT", "ROLLBACK"):
                with self._mutex:
                    del self._writing[connection]
