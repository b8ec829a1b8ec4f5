"""Marks each statement with its kind, so that no adapter has to tell that from its text."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Kind = Literal["rows", "structure", "later", "mask", "once"]
"""`rows` changes only rows. The others are DDL: `once` may not be sent again, and the rest may. Nothing relies on a
`later` one, so it may follow its commit."""


class Statement(NamedTuple):
    sql: str
    kind: Kind


Statements = Iterable[str | Statement]
"""Plain text is a statement of the kind `rows`."""


def of_kind(kind: Kind, statements: Iterable[str]) -> list[Statement]:
    """Mark statements with their kind, and leave out those that a dialect does without."""
    return [Statement(sql.strip(), kind) for sql in statements if sql.strip()]


def as_statement(statement: str | Statement) -> Statement:
    return statement if isinstance(statement, Statement) else Statement(statement, "rows")
