"""Writes rows as an Excel workbook. A value that Excel would change is written as text."""

import math
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import xlsxwriter

from dwa_core.errors import InvalidCallError
from dwa_core.local_sql import quoted
from dwa_core.warehouse.meters import Meter

MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS, _MOST_DIGITS = 1_048_575, 16_384, 32_767, 15
_INSTEAD = "Save it as CSV or Parquet."
_BATCH_ROWS, _WIDEST = 5_000, 60
# Excel has no earlier dates, and counts a 29 February in 1900. Nor can it show a time that rounds into the year 10000.
_FIRST, _LAST = datetime(1900, 3, 1), datetime(9999, 12, 31, 23, 59, 59)
_NUMBERS = ("tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger", "ubigint", "decimal")
_SHOWN_AS = {"date": "yyyy-mm-dd", "timestamp": "yyyy-mm-dd hh:mm:ss", "time": "hh:mm:ss"}


def write_workbook(
    engine: duckdb.DuckDBPyConnection, result: duckdb.DuckDBPyRelation, path: Path, meter: Meter
) -> None:
    """Write one sheet, with a header that filters and stays in view. The meter has the number of rows."""
    names, count = result.columns, meter.rows
    if count > MOST_ROWS:
        raise InvalidCallError(f"The result has {count:,} rows, and a sheet takes {MOST_ROWS:,}. {_INSTEAD}")
    if len(names) > _MOST_COLUMNS:
        raise InvalidCallError(f"The result has {len(names):,} columns, and a sheet {_MOST_COLUMNS:,}. {_INSTEAD}")
    result = result.project(", ".join(map(_readable, names, result.types)))
    widths = _widths(result)
    options = {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True}
    # It is closed only on success, as closing packs all that has been written.
    sheet = _Sheet(book := xlsxwriter.Workbook(path, options))
    sheet.write_header(names, widths, count)
    writers, done = [sheet.writer_of(kind) for kind in result.types], 0
    engine.execute(result.sql_query())
    while batch := engine.fetchmany(_BATCH_ROWS):
        for number, row in enumerate(batch, done + 1):
            for column, value in enumerate(row):
                if value is not None:
                    writers[column](number, column, value)
        done += len(batch)
        meter.share = 0.9 * done / count  # The rest is packing.
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def _readable(name: str, kind: Any) -> str:
    """Return the SQL that casts a column to a type that a cell has. A time with a zone becomes UTC."""
    if kind.id in (*_NUMBERS, *_SHOWN_AS, "double", "boolean"):
        return quoted(name)
    if kind.id == "float":
        return f"CAST(CAST({quoted(name)} AS VARCHAR) AS DOUBLE) AS {quoted(name)}"
    return f"CAST({quoted(name)} AS {'TIMESTAMP' if kind.id.startswith('timestamp') else 'VARCHAR'}) AS {quoted(name)}"


def _widths(result: duckdb.DuckDBPyRelation) -> list[int]:
    """Return the length of each column's longest value, or refuse one that is more than a cell holds."""
    lengths = ", ".join(f"coalesce(max(length(CAST({quoted(name)} AS VARCHAR))), 0)" for name in result.columns)
    widths = list(map(max, result.aggregate(lengths).fetchall()[0], map(len, result.columns)))
    for name, width in zip(result.columns, widths, strict=True):
        if width > _MOST_CHARACTERS:
            raise InvalidCallError(
                f"{name[:80]} has a text of {width:,} characters, and a cell takes {_MOST_CHARACTERS:,}. {_INSTEAD}"
            )
    return widths


class _Sheet:
    def __init__(self, book: Any) -> None:
        self._book, self._sheet = book, book.add_worksheet("Result")
        # With this, a text also stays one when someone edits its cell.
        self._text = book.add_format({"quote_prefix": True})

    def write_header(self, names: list[str], widths: list[int], rows: int) -> None:
        bold = self._book.add_format({"bold": True, "quote_prefix": True})
        for column, (name, width) in enumerate(zip(names, widths, strict=True)):
            self._sheet.set_column(column, column, min(_WIDEST, width + 4))
            self._write_text(0, column, name, bold)
        self._sheet.freeze_panes(1, 0)
        self._sheet.autofilter(0, 0, rows, len(names) - 1)

    def writer_of(self, kind: Any) -> Callable[[int, int, Any], object]:
        """Return the function that writes a value of this type into a row and a column."""
        sheet, write_text = self._sheet, self._write_text
        scale = int(dict(kind.children)["scale"]) if kind.id == "decimal" else 0
        # Without a format, Excel shows a long number in powers of ten.
        digits = "General" if kind.id == "double" or scale > 6 else f"0.{'0' * scale}".rstrip(".")
        style = self._book.add_format({"num_format": _SHOWN_AS.get(kind.id, digits)})

        def write_number(row: int, column: int, value: int | float | Decimal) -> None:
            if math.isfinite(value) if isinstance(value, float) else _is_exact(value):
                sheet.write_number(row, column, float(value), style)
            else:
                write_text(row, column, format(value, "f") if isinstance(value, Decimal) else str(value))

        def write_time(row: int, column: int, value: date | time | str) -> None:
            moment = datetime.combine(value, time()) if type(value) is date else value
            if isinstance(moment, time) or (isinstance(moment, datetime) and _FIRST <= moment <= _LAST):
                sheet.write_datetime(row, column, value, style)
            else:
                write_text(row, column, str(value))

        if kind.id in (*_NUMBERS, "double"):
            return write_number
        return write_time if kind.id in _SHOWN_AS else sheet.write_boolean if kind.id == "boolean" else write_text

    def _write_text(self, row: int, column: int, value: str, style: Any = None) -> None:
        if value.startswith("<r>") and value.endswith("</r>"):
            # The library would copy this into the file as markup. It escapes the parts of a text that is in pieces.
            self._sheet.write_rich_string(row, column, value[0], value[1], value[2:], style or self._text)
        else:
            self._sheet.write_string(row, column, value, style or self._text)


def _is_exact(value: int | Decimal) -> bool:
    """Return whether Excel keeps every digit of a number."""
    if isinstance(value, int):
        return len(str(abs(value))) <= _MOST_DIGITS
    return len(format(value, "f").replace(".", "").strip("-0")) <= _MOST_DIGITS
