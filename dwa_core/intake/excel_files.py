"""Reads Excel workbooks: finds the sheet that has the records, and which of its rows they are."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from duckdb import DuckDBPyConnection

from dwa_core.intake import workbooks
from dwa_core.intake.isolation import isolated
from dwa_core.intake.records import (
    HEADER_SEARCH_ROWS,
    Line,
    Records,
    UnreadSheetError,
    by_position,
    match_columns,
    single_columns,
    spellings_of,
    unmatched,
)
from dwa_core.intake.tables import Rows, check_titles, could_be_record, find_header, with_digits
from dwa_core.local_sql import parquet
from dwa_core.project.spec.formats import Format
from dwa_core.project.spec.source import Source

_MOST_SHORT_NOTES = 5
_MOST_WORDS_OF_AN_ENTRY = 4


def excel_records(engine: DuckDBPyConnection, path: Path, source: Source) -> Records:
    spec, rows = source.format, first_rows(path, source.format)
    if spec.header:
        first = find_header(source.fields, rows)
        names, positions, start = first.cells, single_columns(source.fields, first.cells), first.number + 1
    else:
        tables = sheets_with_tables(rows)
        first = find_header([], [row for row in rows if row.way in tables] or rows)
        (names, positions), start = by_position(source.fields, len(first.cells)), first.number
    if spec.header and positions:
        check_titles(source.fields, first, rows)
    if positions:
        _check_other_sheets(source, first, rows)
    numeric = {positions[field.key] for field in source.fields if field.key in positions and field.is_numeric}
    stored = path.with_name(f"{path.name}.cells").absolute()
    wanted = workbooks.Wanted(first.way, start, set(positions.values()), numeric, spec)
    cells, trailer = isolated(workbooks.TOO_LARGE, workbooks.store_sheet, path, wanted, stored)
    columns = [f"string{number}" for number in range(len(names))]
    relation, skipped = Rows(columns, names if spec.header else [], source.fields).records(engine, parquet(stored))
    found = {key: cells[position] for key, position in positions.items()}
    ignored = unmatched(names, positions.values())
    return Records(relation, found, ignored, lines_skipped=first.number + skipped + trailer)


def first_rows(path: Path, spec: Format) -> list[Line]:
    """Return the first rows that are not empty: of the chosen sheet, or else of each in turn."""
    return isolated(workbooks.TOO_LARGE, workbooks.first_rows, path, spec)


def sheets_with_tables(rows: list[Line]) -> list[str]:
    """Return the sheets with two rows of several cells or of single words, or with a column too long for notes."""
    sheets: dict[str, list[list[str]]] = {}
    for row in rows:
        sheets.setdefault(row.way, []).append(row.filled)
    return [
        name
        for name, own in sheets.items()
        if sum(len(cells) > 1 or len(cells[0].split()) == 1 for cells in own) > 1
        or sum(len(cells[0].split()) <= _MOST_WORDS_OF_AN_ENTRY for cells in own) > _MOST_SHORT_NOTES
        or len(own) == HEADER_SEARCH_ROWS
    ]


def _continues(source: Source, first: Line, row: Line) -> bool:
    """Return whether a row of another sheet could be a record of the table that starts with `first`."""
    named = len(match_columns(spellings_of(source.fields), row.cells))
    if 2 * named > len(row.filled) or (source.format.header and row.filled == first.filled):
        return False
    # Any note has the shape of a record with one column, so only its length tells.
    if len(first.filled) == len(row.filled) == 1 and len(row.filled[0].split()) > 2:
        return False
    # A sheet is only as wide as its own cells.
    if 2 * len(row.filled) > len(first.cells):
        row = replace(row, cells=row.cells + [""] * (len(first.cells) - len(row.cells)))
    return could_be_record(row, first, with_digits(source.fields, first.cells))


def _check_other_sheets(source: Source, first: Line, rows: list[Line]) -> None:
    sheet, spellings = first.way, spellings_of(source.fields)
    with_records = [row.way for row in rows if row.way != sheet and _continues(source, first, row)]
    above_others = (row for row, below in pairwise(rows) if row.way == below.way)
    with_fields = [row.way for row in above_others if match_columns(spellings, row.cells)]
    if others := [name for name in (*with_fields, *sheets_with_tables(rows), *with_records) if name != sheet]:
        raise UnreadSheetError(sheet, list(dict.fromkeys(others)))
