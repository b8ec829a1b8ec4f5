"""Parses the SQL that users write, with one kind of error for all that cannot be parsed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlglot import exp


def parse_one(sql: str, read: str, into: "type[exp.Expr] | None" = None) -> "exp.Expr":
    """Return the syntax tree of one statement or expression. Raises SqlglotError."""
    import sqlglot

    with _as_parse_errors():
        return sqlglot.parse_one(sql, read=read, into=into) if into else sqlglot.parse_one(sql, read=read)


def parse_all(sql: str, read: str) -> "list[exp.Expr | None]":
    """Return the syntax tree of each statement. Raises SqlglotError."""
    import sqlglot

    with _as_parse_errors():
        return sqlglot.parse(sql, read=read)


@contextmanager
def _as_parse_errors() -> Iterator[None]:
    """Turn the built-in errors that sqlglot raises on some garbled or deeply nested text into its own."""
    from sqlglot.errors import ParseError

    try:
        yield
    except (ValueError, LookupError, AttributeError, TypeError, RecursionError) as error:
        raise ParseError("The SQL cannot be parsed.") from error
