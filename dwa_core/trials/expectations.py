"""Compares the rows that a test expects, which are text, with those that an engine gives."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from dwa_core.errors import DwaError
from dwa_core.frozen import frozen
from dwa_core.project.marts.resolved import Mart
from dwa_core.project.spec.problems import suggestion
from dwa_core.project.spec.tests import Rows
from dwa_core.trials.given_files import in_utc

Values = tuple[Any, ...]

# A datetime is a date too, so the order matters.
_PARSERS: dict[type, Callable[[str], object]] = {
    bool: lambda text: {"true": True, "false": False}[text.lower()],
    Decimal: lambda text: number if (number := Decimal(text)).is_finite() else text,
    datetime: lambda text: in_utc(datetime.fromisoformat(text)),
    date: date.fromisoformat,
    time: time.fromisoformat,
}


@frozen
class Result:
    """Holds the columns and all rows of a table."""

    columns: list[str]
    rows: list[Values]

    def only(self, columns: Sequence[str]) -> "Result":
        """Return the result with only these columns, in whatever case they are written, and with its rows sorted."""
        places = {name.lower(): place for place, name in enumerate(self.columns)}
        if unknown := [name for name in columns if name.lower() not in places]:
            raise DwaError(f'it has no column "{unknown[0]}". {suggestion(unknown[0], self.columns)}')
        rows = (tuple(_comparable(row[places[name.lower()]]) for name in columns) for row in self.rows)
        return Result(list(columns), sorted(rows, key=_rank))


@frozen
class RowDifference:
    subject: str
    """This is a table's name, or else `held`, `rejected` or `findings`."""
    columns: list[str]
    missing: list[Values]
    """These rows were expected, and are not there."""
    unexpected: list[Values]


def incomparable_columns(mart: Mart) -> set[str]:
    """Return a mart's technical columns that are not worth comparing: hashes, and those that differ by run."""
    return {technical.column.name for technical in mart.technical if technical.is_volatile or technical.mode == "Hash"}


def columns_in(rows: Rows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def difference(subject: str, expected: Rows, found: Result) -> RowDifference | None:
    """Return the rows that differ, or None.

    It compares the columns that any expected row names. A row that leaves one out expects NULL there.
    """
    found = found.only(columns_in(expected) or found.columns)
    examples = [
        next((row[place] for row in found.rows if row[place] is not None), "") for place, _ in enumerate(found.columns)
    ]
    wanted = Counter(tuple(map(_parsed, map(row.get, found.columns), examples)) for row in expected)
    there = Counter(found.rows)
    missing, unexpected = (sorted(counts.elements(), key=_rank) for counts in (wanted - there, there - wanted))
    return RowDifference(subject, found.columns, missing, unexpected) if missing or unexpected else None


def _parsed(text: str | None, example: object) -> object:
    """Return the value that a text spells, of the example's type. What spells none stays text, and so differs."""
    parse = next((parser for kind, parser in _PARSERS.items() if isinstance(example, kind)), None)
    if text is not None and parse:
        with suppress(ValueError, ArithmeticError, KeyError):
            return parse(text)
    return text


def _comparable(value: object) -> object:
    """Return a value in the one form that it has on all engines."""
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return number if (number := Decimal(str(value))).is_finite() else str(value)
    if isinstance(value, datetime):
        return in_utc(value)
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return value.hex()
    return value if value is None or isinstance(value, bool | date | time) else str(value)


def _rank(row: Values) -> list[tuple[bool, str, Any]]:
    return [(value is None, type(value).__name__, 0 if value is None else value) for value in row]
