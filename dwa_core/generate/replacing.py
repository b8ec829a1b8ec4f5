"""Generates the statements that put rows in place of others: one where the engine merges, and else two."""

from collections.abc import Sequence

from dwa_core.generate.dialect import Dialect
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.technical_columns import CHANGE_LOG


def replace_rows(
    dialect: Dialect, target: str, identity: Sequence[Column], rows: str, columns: Sequence[Column], condition: str
) -> list[str]:
    """Return the statements that put `rows` in place of the rows `t` for which a condition holds."""
    d = dialect.d
    if dialect.can.merges_rows:
        return [d.replace_rows(target, identity, rows, columns, condition)]
    names = [dialect.quote(column.name) for column in identity]
    return [d.delete_where(target, "t", names, condition), d.put_rows(target, identity, rows, columns)]


def log_keys(
    dialect: Dialect, log: str, key: Sequence[Column], rows: str, stamp: int, since: str, seen_by_all: int
) -> list[str]:
    """Return the statements that log changed keys for the marts, and delete those that every mart has seen."""
    columns, logged = [*key, *CHANGE_LOG], dialect.macros("marts").logged(key, rows, stamp, since)
    target = dialect.table("dwa", log)
    return replace_rows(dialect, target, columns, f"({logged})", columns, f"t.dwa_stamp <= {seen_by_all}")
