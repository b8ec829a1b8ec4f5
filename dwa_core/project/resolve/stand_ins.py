"""Puts other SQL in place of the tables that a user's query reads, and leaves every other character as it is."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from sqlglot import exp
from sqlglot.errors import SqlglotError

from dwa_core.project.resolve.parsing import parse_one

T = TypeVar("T")


def with_stand_ins(
    sql: str, dialect: str, tables: Mapping[str, T], stand_in: Callable[[T], str]
) -> tuple[str, set[str]]:
    """Return the query with a stand-in for each of the tables, which are named as `schema.table`; and those it has."""
    try:
        tree = parse_one(sql, read=dialect)
    except SqlglotError:
        return sql, set()
    edits, found = [], set()
    for node in tree.find_all(exp.Table, exp.Column):
        assert isinstance(node, exp.Table | exp.Column)
        parts = node.parts if isinstance(node, exp.Table) else node.parts[:-1]
        name = ".".join(part.name for part in parts[-2:]).lower()
        if name in tables and all("start" in part.meta for part in parts):
            start, last, end = parts[0].meta["start"], parts[-1].meta["start"], parts[-1].meta["end"] + 1
            found.add(name)
            if isinstance(node, exp.Column):
                edits.append((start, last, ""))
            else:
                edits.append((start, end, stand_in(tables[name]) + ("" if node.alias else f" AS {sql[last:end]}")))
    for start, end, text in sorted(edits, reverse=True):
        sql = sql[:start] + text + sql[end:]
    return sql, found
