"""Formats values as text for a terminal."""

from collections.abc import Sequence
from decimal import Decimal

import click

# Data must not be able to move the cursor or change the terminal.
_ESCAPES = {code: repr(chr(code))[1:-1] for code in (*range(0x20), *range(0x7F, 0xA0))}


def plain(text: str) -> str:
    """Return a text with its control characters escaped."""
    return text.translate(_ESCAPES)


def some(names: Sequence[str], most: int = 3) -> str:
    """Return the first few names, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def table(names: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Return rows as aligned columns under a header, with numbers to the right and all else to the left."""
    cells = [[plain(name) for name in names], *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    is_number = [any(_is_number(row[index]) for row in rows) for index in range(len(names))]
    lines = [
        "  ".join(
            text.rjust(width) if right else text.ljust(width)
            for text, width, right in zip(line, widths, is_number, strict=True)
        ).rstrip()
        for line in cells
    ]
    return "\n".join([click.style(lines[0], bold=True), *lines[1:]])


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def cell(value: object) -> str:
    if value is None or isinstance(value, bool):
        return {None: "NULL", True: "true", False: "false"}[value]
    return format(value, "f") if isinstance(value, Decimal) else plain(str(value))


def visible(value: object) -> object:
    """Return a text in quotes if it would otherwise be mistaken: empty, "NULL", or with spaces around it."""
    return f'"{value}"' if isinstance(value, str) and (value != value.strip() or value in ("", "NULL")) else value
