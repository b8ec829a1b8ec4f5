"""Reads CSV. The declared fields find the header and the separator, so nothing is sniffed."""

import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from io import TextIOBase
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import TextIO

from duckdb import DuckDBPyConnection

from dwa_core.frozen import frozen
from dwa_core.intake import lines
from dwa_core.intake.records import (
    ENCODING_FIX,
    HEADER_SEARCH_ROWS,
    MAX_RECORD_BYTES,
    TOO_LONG,
    Cell,
    Line,
    Records,
    UnreadableError,
    by_position,
    single_columns,
    unmatched,
)
from dwa_core.intake.splitting import CELL, MISPLACED, OVERSIZED, UNCLOSED, Splitter, as_relation, height
from dwa_core.intake.streams import Stream
from dwa_core.intake.tables import Rows, check_titles, find_header
from dwa_core.local_sql import text
from dwa_core.project.spec.formats import Format
from dwa_core.project.spec.source import Source

_DELIMITERS = ",;\t|"
# Excel's way to name the separator. Saved again, the line is quoted and padded with empty cells.
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n]{1,20}?)"?\1*(\r|\n|\Z)', re.IGNORECASE)
# Left alone, DuckDB takes 16 times the longest record for each thread.
_BUFFER_BYTES = 2 * MAX_RECORD_BYTES
_QUOTE_FIX = "Double the quotes inside a value, or set format.escape if a backslash is before them, or format.quote."
_FAULTS = {
    MISPLACED: f"a quote is out of place. {_QUOTE_FIX}",
    UNCLOSED: f"a quote is not closed. {_QUOTE_FIX}",
    OVERSIZED: f"{TOO_LONG} Check its quotes, and format.lineEnd.",
}


class QuotingError(UnreadableError):
    """A file cannot be split into records, under its source's quote and escape."""


def csv_records(engine: DuckDBPyConnection, path: Path, source: Source, stream: Stream | None = None) -> Records:
    """Return the records of a CSV file. With a `stream`, the path has only the start of the file."""
    spec, rows = source.format, first_rows(path, source.format)
    if spec.header:
        first = find_header(source.fields, rows)
        names, positions = first.cells, single_columns(source.fields, first.cells)
    else:
        first = _usual_record(rows, source)
        names, positions = by_position(source.fields, len(first.cells))
    if any("\ufffd" in name or "\0" in name for name in names):
        raise UnreadableError(f"line {first.number + 1}: it is not {spec.encoding} text. {ENCODING_FIX}")
    _check_splitting("".join(names), f"line {first.number + 1}")
    if spec.header and positions:
        check_titles(source.fields, first, rows)
    body, skipped = (path, first.number) if stream else lines.body(path, spec, first.number)
    # A header such as "id, name" shows that a space belongs to each separator.
    is_spaced = spec.header and all(name.startswith(" ") for name in names[1:]) and not names[0].startswith(" ")
    cells = {
        key: Cell(
            f"nullif(regexp_replace(c{position}, '^ ', ''), '')" if is_spaced and position else f"c{position}",
            escape=_marked_escape(spec),
            implies_point=first.way == "," and len(names) > 1,
        )
        for key, position in positions.items()
    }
    below = [row for row in rows if row.way == first.way and row.number > first.number]
    table = _Table(engine, body, source, first, _padded_width(first, below))
    found = Records("", cells, unmatched(names, positions.values()), lines_skipped=skipped)
    if stream:
        return table.streamed(found, stream)
    is_standard = len(first.way.encode()) == 1 and not spec.line_end and not spec.escape
    return table.quick(found) if is_standard or not cells else table.careful(found)


@frozen
class _Table:
    """This reads the rows below a header, in one of three ways: quick, careful or streamed."""

    engine: DuckDBPyConnection
    path: Path
    """The file in UTF-8, from its first row on."""
    source: Source
    first: Line
    padded_width: int

    @property
    def _columns(self) -> list[str]:
        return [f"c{position}" for position in range(len(self.first.cells))]

    @cached_property
    def _rows(self) -> Rows:
        header = self.first.cells if self.source.format.header else []
        return Rows(self._columns, header, self.source.fields)

    def quick(self, found: Records) -> Records:
        """Read by DuckDB alone, which counts only if its records take up every line of the file."""
        spec, columns, quote = self.source.format, self._columns, text(self.source.format.quote)
        # No cell is NULL to DuckDB, as it would pass over such a cell at the end of a row that is too long.
        relation = f"""(FROM (
            SELECT {", ".join(f"nullif({column}, '') AS {column}" for column in columns)}
            FROM read_csv({text(self.path)}, auto_detect = false, header = {spec.header}, strict_mode = true,
                delim = {text(self.first.way)}, quote = {quote}, escape = {quote}, nullstr = chr(10),
                allow_quoted_nulls = false, max_line_size = {MAX_RECORD_BYTES}, buffer_size = {_BUFFER_BYTES},
                columns = {{{", ".join(f"{column}: 'VARCHAR'" for column in columns)}}}, hive_partitioning = false)
            ) WHERE {self._rows.is_plain})"""
        # They are counted while DuckDB reads. It would join `"5" "6"` into one value, and drop the quotes.
        pool, mark = ThreadPoolExecutor(1), re.escape(spec.quote or "\0")
        counting = pool.submit(lines.count_lines, self.path, unless=f"{mark} +{mark}")
        pool.shutdown(wait=False)

        def adds_up(count: int) -> bool:
            if (filled := counting.result()) is None:
                return False
            if not (missing := filled - self.first.height * spec.header - count):
                return True
            breaks = "strlen(cells) - strlen(replace(cells, chr(10), ''))"
            query = f"SELECT sum({breaks}) FROM (SELECT concat({', '.join(columns)}) AS cells FROM {relation})"
            return self.engine.execute(query).fetchall() == [(missing,)]

        skipped = found.lines_skipped + max(0, lines.closing_line_feeds(self.path) - 1)
        cells = {key: replace(cell, may_have_nul=False) for key, cell in found.cells.items()}
        retry = partial(self.careful, found)
        return Records(relation, cells, found.ignored, lines_skipped=skipped, adds_up=adds_up, retry=retry)

    def careful(self, found: Records) -> Records:
        """Read with DWA's own splitter, which keeps a damaged row in its place and says what is wrong with it."""
        with lines.opened(self.path, Format()) as file:
            return self._of_cells(found, as_relation(self.engine, self._batches(file), self._columns, self.path))

    def streamed(self, found: Records, stream: Stream) -> Records:
        cells = stream.as_relation(self.engine, lambda: self._batches(stream.body(self.first.number)), self._columns)
        found = self._of_cells(found, cells)
        return replace(found, lines_skipped=found.lines_skipped + stream.trailer_lines)

    def _of_cells(self, found: Records, stored: str) -> Records:
        relation, skipped = self._rows.records(self.engine, stored, has_damage=True)
        return replace(found, relation=relation, lines_skipped=found.lines_skipped + skipped, has_damage=True)

    def _batches(self, file: TextIO | TextIOBase) -> Iterator[list[str]]:
        """Give every record as many cells as the header has, and its damage."""
        spec, gaps = self.source.format, len(self.first.cells) - 1
        line, row, is_header = self.first.number + 1, 1 - spec.header, spec.header
        for records in Splitter(spec, self.first.way, _marked_escape(spec)).batches(file):
            whole = "".join(records)
            is_sound = not any(mark in whole for mark in _FAULTS)
            fitted = [record + CELL if is_sound and record.count(CELL) == gaps else "" for record in records]
            if "" in fitted:
                starts = accumulate((height(record, spec) for record in records), initial=line)
                numbered = enumerate(zip(fitted, records, starts, strict=False), row)
                fitted = [done or self._fitted(record, start, number) for number, (done, record, start) in numbered]
            line += len(records) + height(whole, spec) - 1
            yield fitted[is_header:]
            row, is_header = row + len(records), is_header and not records

    def _fitted(self, record: str, line: int, row: int) -> str:
        _check_splitting(record, f"line {line}, row {row}")
        cells, width = record.split(CELL), len(self.first.cells)
        if not record.replace(CELL, "").strip():
            return CELL * width
        damage = ""
        if len(cells) not in (width, self.padded_width) or any(cells[width:]):
            # The cells past the header's width are lost from here on.
            self._rows.refuse_header(cells)
            fix = "Quote values that hold the separator or a line break, or set format.escape or lineEnd"
            damage = f"line {line} does not have {width} cells like the others, but {len(cells)}. {fix}"
            damage += ". format.skipLastRows passes over a trailer" * (len(cells) < width)
        return CELL.join([*(cells + [""] * width)[:width], damage])


def _marked_escape(spec: Format) -> str | None:
    """Return the escape character, if only its doubling tells a text from a marker for NULL."""
    is_in_marker = spec.escape and any(spec.escape in marker for marker in spec.null_values)
    return spec.escape if is_in_marker and not spec.quote else None


def _check_splitting(record: str, place: str) -> None:
    """Hold the file if a record could not be split, as it is then in doubt where the later ones end."""
    for mark, fault in _FAULTS.items():
        if mark in record:
            raise QuotingError(f"{place}: {fault}")


def _padded_width(first: Line, below: list[Line]) -> int:
    """Return the width of rows that all differ from the header by empty cells at the end, or else the header's."""
    width, widths = len(first.cells), {len(row.cells) for row in below}
    if len(widths) == 1 and not any("".join(row.cells[min(width, *widths) :]) for row in (first, *below)):
        return widths.pop()
    return width


def _usual_record(rows: list[Line], source: Source) -> Line:
    """Return the start of a file with no header, as wide as most rows are under the separator that suits the fields."""
    usual, wanted = [], len(source.fields)
    for way in dict.fromkeys(row.way for row in rows):
        own = [row for row in rows if row.way == way]
        widths = Counter(len(row.cells) for row in own)
        width = max(widths, key=lambda count: (widths[count], count == wanted))
        usual.append(Line(way, own[0].number, [""] * width))
    empty = Line(",", source.format.skip_rows, [""] * wanted)
    return max(usual, key=lambda row: (len(row.cells) == wanted, len(row.cells)), default=empty)


def first_rows(path: Path, spec: Format) -> list[Line]:
    """Return the first rows that are not empty, under each possible separator. The real read judges the bytes."""
    with lines.opened(path, spec, errors="replace") as file:
        named = _SEPARATOR_LINE.match(file.read(1000))
    given = spec.delimiter or (named and named[1])
    delimiters = (
        [given] if given else [delimiter for delimiter in _DELIMITERS if delimiter not in (spec.quote, spec.escape)]
    )
    skip = max(spec.skip_rows, bool(named))
    return [row for delimiter in delimiters for row in islice(_rows(path, spec, delimiter, skip), HEADER_SEARCH_ROWS)]


def _rows(path: Path, spec: Format, delimiter: str, number: int) -> Iterator[Line]:
    with lines.opened(path, spec, number, errors="replace") as file:
        for record in chain.from_iterable(Splitter(spec, delimiter).batches(file)):
            if record.replace(CELL, "").strip():
                yield Line(delimiter, number, record.split(CELL), height(record, spec))
            number += height(record, spec)
