"""Sends several small queries as one, to an engine on which every statement takes time."""

from collections.abc import Sequence
from typing import NamedTuple

from dwa_core.generate.dialect import Dialect
from dwa_core.warehouse.interfaces import Row, Session


class Query(NamedTuple):
    """Holds a query whose rows may come in any order, with the names of its columns."""

    sql: str
    columns: Sequence[str]


def query_all(session: Session, dialect: Dialect, queries: Sequence[Query]) -> list[list[Row]]:
    """Return the rows of each query."""
    if len(queries) == 1 or not dialect.can.pays_per_statement:
        return [session.query(query.sql) for query in queries]
    found: list[list[Row]] = [[] for _ in queries]
    for row in session.query(dialect.macros("ledger").together(queries)):
        part = row["dwa_part"]
        if row[f"dwa_found_{part}"] is not None:
            found[part].append({name: row[f"dwa_{part}_{name}"] for name in queries[part].columns})
    return found
