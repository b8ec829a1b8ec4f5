"""Finds the rows at the end of a sample that are no records: a total, or a line of text."""

import re
from collections.abc import Sequence

from duckdb import DuckDBPyConnection

from dwa_core.intake import numbers
from dwa_core.intake.records import spelled

_TOTAL = r"(?i)\s*((grand|sub)[ -]?)?(totals?|sum|summe|gesamt|totalt|totaal|totale|summa)\b.*"
_TRAILER = re.compile(r"(?i)\b(total|sum|trailer|trl|eof|end|count|rows?|records?|generated|exported|printed|source)\b")
MOST_LINES = 5


def trailer_rows(engine: DuckDBPyConnection, rows: str, columns: Sequence[str], last_lines: Sequence[str]) -> int:
    """Count the last rows that are plainly no records. `last_lines` are a text file's, from the very last one up."""
    cells = ", ".join(columns)
    last = engine.execute(f"""SELECT file_row_number, dwa_rejected_fields IS NOT NULL, [{cells}] FROM {rows}
        ORDER BY file_row_number DESC LIMIT {MOST_LINES}""").fetchall()
    for count, (number, is_ragged, own) in enumerate(last):
        filled = list(filter(None, own))
        line = last_lines[count] if is_ragged and count < len(last_lines) else "".join(filled)
        is_text = (is_ragged or (len(filled) == 1 < len(own) and " " in line)) and _TRAILER.search(line)
        is_labelled = bool(filled and re.fullmatch(_TOTAL, filled[0]))
        may_be_total = is_labelled or (number > 1 and filled and not own[0])
        if not is_text and not (may_be_total and _is_sum(engine, rows, cells, number)):
            return count
    return 0


def has_totals(engine: DuckDBPyConnection, rows: str, columns: Sequence[str]) -> bool:
    first = f"coalesce({', '.join(columns)})"
    return bool(engine.execute(f"FROM {rows} WHERE {spelled(first, _TOTAL)} LIMIT 1").fetchall())


def _is_sum(engine: DuckDBPyConnection, rows: str, cells: str, number: int) -> bool:
    """Return whether a cell of this row is the sum of the cells above it, under either decimal mark."""
    for mark in ".,":
        amount = f"TRY_CAST({numbers.digits('trim(cell)', mark, '')} AS DECIMAL(30, 6))"
        query = f"""SELECT 1 FROM (
                SELECT file_row_number AS r, generate_subscripts([{cells}], 1) AS c, unnest([{cells}]) AS cell
                FROM {rows})
            GROUP BY c HAVING sum({amount}) FILTER (r < {number}) = nullif(sum({amount}) FILTER (r = {number}), 0)"""
        if engine.execute(query).fetchall():
            return True
    return False
