"""Reads the cells of a workbook through fastexcel. It runs in a process of its own, as it reads a sheet whole."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dwa_core.frozen import frozen
from dwa_core.intake.formulas import check_formulas
from dwa_core.intake.numbers import EITHER
from dwa_core.intake.packing import check_growth
from dwa_core.intake.records import HEADER_SEARCH_ROWS, Cell, Line, UnreadableError
from dwa_core.project.spec.formats import Format
from dwa_core.project.spec.problems import suggestion

MAX_UNPACKED_BYTES = 2 * 2**30
MAX_CELLS = 30_000_000
TOO_LARGE = (
    f"a sheet spans more than {MAX_CELLS:,} cells, or has too much text to hold in memory. "
    "Clear stray cells, or save it as CSV."
)
_DAY_MILLISECONDS = 86_400_000
# As text, a time or a duration is counted on from Excel's first day, in 1899 or 1904.
_EARLY_MOMENT = r"^(18\d\d|19[0-6]\d)-\d\d-\d\d \d\d:"
_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?", "Null": "#NULL!", "Num": "#NUM!", "Ref": "#REF!"}


@frozen
class Wanted:
    """This is the part of a workbook that a source reads."""

    sheet: str
    start: int
    columns: set[int]
    numeric: set[int]
    spec: Format


def first_rows(path: Path, spec: Format) -> list[Line]:
    with _workbook(path) as book:
        if spec.sheet and spec.sheet not in book.sheet_names:
            raise UnreadableError(
                f'it has no sheet "{spec.sheet}" (format.sheet). {suggestion(spec.sheet, book.sheet_names)}'
            )
        names = [spec.sheet] if spec.sheet else book.sheet_names
        return [row for name in names for row in _first_rows(book, name, spec.skip_rows)]


def store_sheet(path: Path, wanted: Wanted, stored: Path) -> tuple[dict[int, Cell], int]:
    """Write the rows as Parquet. Return the SQL for each wanted column, and the number of rows left out at the end."""
    with _workbook(path) as book:
        sheet = _load(book, wanted.sheet, "string")
        texts, errors = _texts(sheet)
        check_growth(path.stat().st_size, texts.nbytes)
        filled, count = _filled_rows(texts), wanted.spec.skip_last_rows
        end = max(wanted.start, filled[max(0, len(filled) - count)].as_py()) if count else texts.num_rows
        if is_zipfile(path):
            places = {column.absolute_index for column in sheet.selected_columns if column.index in wanted.columns}
            check_formulas(path, wanted.sheet, places, range(wanted.start, end if count else 2**31))
        del sheet
        cells = _Cells(book, wanted.sheet, texts, range(wanted.start, end))
        found = {
            position: Cell(
                cells.column(position),
                is_mixed=True,
                is_number=cells.is_number(position, wanted.spec) if position in wanted.numeric else None,
                is_error=cells.add_errors(position, errors[position]) if position in errors else None,
            )
            for position in wanted.columns
        }
        pq.write_table(cells.table(), stored, row_group_size=20_000)
        return found, texts.num_rows - end


def _first_rows(book: fastexcel.ExcelReader, name: str, skip: int) -> list[Line]:
    texts = _texts(_load(book, name, "string"))[0]
    numbers = pc.filter(filled := _filled_rows(texts), pc.greater_equal(filled, skip))[:HEADER_SEARCH_ROWS].to_pylist()
    return [Line(name, n, [column[n].as_py() or "" for column in texts.columns]) for n in numbers]


def _texts(sheet: Any) -> tuple[pa.Table, dict[int, pa.Array]]:
    """Return each cell as text, or NULL if it is empty; and for each column with errors, which cells have one."""
    if sheet.total_height * sheet.width > MAX_CELLS:
        raise UnreadableError(TOO_LARGE)
    batch, errors = sheet.to_arrow_with_errors()
    names: dict[int, list[str | None]] = {}
    for error in errors.errors if errors else ():
        row, column = error.offset_position
        kind = re.findall(r"\w+", error.detail)[-1]
        if column not in names:
            names[column] = [None] * batch.num_rows
        names[column][row] = _ERRORS.get(kind, "#VALUE!")
    marks = {column: pa.array(own, pa.string()) for column, own in names.items()}
    columns = [pc.coalesce(column, marks[n]) if n in marks else column for n, column in enumerate(batch.columns)]
    columns = [
        pc.if_else(empty, None, column) if (empty := pc.equal(column, "")).true_count else column for column in columns
    ]
    table = pa.table({str(position): column for position, column in enumerate(columns)})
    return table, {column: pc.is_valid(own) for column, own in marks.items()}


def _filled_rows(texts: pa.Table) -> pa.Array:
    is_filled = pa.repeat(False, texts.num_rows)
    for column in texts.columns:
        is_filled = pc.or_(is_filled, pc.is_valid(column))
    return pc.indices_nonzero(is_filled).cast(pa.int64())


class _Cells:
    """This finds each cell's type by reading its column as several, as fastexcel gives a column only one."""

    def __init__(self, book: fastexcel.ExcelReader, name: str, texts: pa.Table, rows: range) -> None:
        self._book, self._name, self._start, self._rows = book, name, rows.start, slice(rows.start, rows.stop)
        self._read = {"string": texts[self._rows]}
        self._errors: dict[str, pa.Array] = {}

    def table(self) -> pa.Table:
        read = {f"{kind}{n}": column for kind, own in self._read.items() for n, column in enumerate(own.columns)}
        return pa.table(read | self._errors)

    def add_errors(self, position: int, is_error: pa.Array) -> str:
        self._errors[name := f"error{position}"] = is_error[self._rows]
        return name

    def column(self, position: int) -> str:
        """Return SQL for a cell's exact text. fastexcel cuts a number to nine decimals, and adds midnight to a date."""
        text, number = f"string{position}", self._named("float", position)
        has_noise = f"strlen({text}) > 16 AND {text} = rtrim(printf('%.9f', {number}), '0')"
        is_cut = f"(TRY_CAST({text} AS DOUBLE) <> {number} OR {has_noise}) AND abs({number}) < 1e15"
        return f"""CASE {self._when_span(position)} WHEN {is_cut} THEN {number}::VARCHAR
            ELSE regexp_replace({text}, '^(\\d{{4}}-\\d\\d-\\d\\d) 00:00:00$', '\\1') END"""

    def is_number(self, position: int, spec: Format) -> str:
        """Return SQL that tells a number from a text. Only a number can be read as a date, unless it is large."""
        is_plain = f"NOT contains(lower(string{position}), 'e')"
        if spec.decimal != "," and not pc.any(self._matching(position, f",|^{EITHER}$")).as_py():
            return is_plain
        is_large = f"abs({self._named('float', position)}) > 1e5"
        return f"{is_plain} AND ({self._named('datetime', position)} IS NOT NULL OR {is_large})"

    def _when_span(self, position: int) -> str:
        """Return the CASE branch that writes a time or a duration as hours, minutes and seconds.

        The longest value of its column tells a duration from an early date.
        """
        if not pc.any(is_early := self._matching(position, _EARLY_MOMENT)).as_py():
            return ""
        span = self._named("duration", position)
        lengths = pc.if_else(is_early, pc.abs(self._read["duration"][position].cast(pa.int64())), None)
        last = pc.max(lengths).as_py() or 0
        is_duration = last >= _DAY_MILLISECONDS and self._is_duration(pc.index(lengths, last).as_py(), position)
        return f"""WHEN abs({span}) <= {last if is_duration else _DAY_MILLISECONDS - 1}
            THEN if({span} < 0, '-', '') || printf('%02d', abs({span}) // 3600000)
                || replace(strftime(make_timestamp_ms(abs({span})), ':%M:%S.%g'), '.000', '')"""

    def _is_duration(self, row: int, position: int) -> bool:
        sheet = self._book.load_sheet_by_name(self._name, header_row=None, skip_rows=self._start + row, n_rows=1)
        return bool(sheet.available_columns()[position].dtype == "duration")

    def _matching(self, position: int, pattern: str) -> pa.ChunkedArray:
        return pc.match_substring_regex(self._read["string"][position], pattern)

    def _named(self, kind: str, position: int) -> str:
        if kind not in self._read:
            self._read[kind] = _load(self._book, self._name, kind).to_arrow()[self._rows]
        return f"{kind}{position}"


@contextmanager
def _workbook(path: Path) -> Iterator[fastexcel.ExcelReader]:
    try:
        if is_zipfile(path):
            with ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise UnreadableError(f"it unpacks to more than {MAX_UNPACKED_BYTES // 2**30} GiB. Save it as CSV.")
        yield fastexcel.read_excel(path.read_bytes())
    except (fastexcel.FastExcelError, BadZipFile):
        raise UnreadableError("it is not a valid Excel file, or it has a password. Save it again as .xlsx.") from None


def _load(book: fastexcel.ExcelReader, name: str, kind: Any) -> Any:
    return book.load_sheet_by_name(name, header_row=None, skip_rows=0, dtypes=kind)
