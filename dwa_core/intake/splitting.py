"""Splits delimited text of any dialect into records, and hands them to DuckDB.

DuckDB's own reader takes only line breaks as line ends, cannot keep a ragged row in its place, and drops some lines
silently. Python's takes only one character as a separator. Here a piece of text is split at a time, never a cell.
"""

import re
from collections.abc import Iterable, Iterator
from io import TextIOBase
from pathlib import Path
from typing import Any, TextIO

from duckdb import DuckDBPyConnection

from dwa_core.intake.lines import line_end
from dwa_core.intake.records import DAMAGE, ESCAPED, MAX_RECORD_BYTES, UnreadableError
from dwa_core.local_sql import parquet, text
from dwa_core.project.spec.formats import Format

# Lone surrogates, which no decoded text holds.
CELL, _RECORD, _VALUE, MISPLACED, UNCLOSED, OVERSIZED = map(chr, range(0xD800, 0xD806))
_PIECE_CHARACTERS = 2**16


class Splitter:
    """This splits text into records with `CELL` between their cells, and marks any that cannot be split."""

    def __init__(self, spec: Format, delimiter: str, marked_escape: str | None = None) -> None:
        self._spec, self._delimiter, self._marked_escape = spec, delimiter, marked_escape
        self._escape = spec.escape if spec.escape != spec.quote else None
        quote, escape, gap = re.escape(spec.quote), re.escape(self._escape or ""), re.escape(delimiter)
        ends = [re.escape(spec.line_end)] if spec.line_end else [r"[\r\n]"]
        self._protected = None
        if quote:
            # Only a quote at the start of a cell opens a value, unlike that in `5" nail`.
            space = "" if " " in delimiter else " "
            starts = [f"{before}{padding}" for before in (r"\A", gap, *ends) for padding in {"", space}]
            opening = f"{quote}(?:{'|'.join(f'(?<={start}{quote})' for start in starts)})"
            inside = rf"(?:[^{quote}{escape}]++|{quote}{quote}{f'|{escape}.?' * bool(escape)})*+"
            closing = rf"{quote}{f'{space}*+' * bool(space)}(?={gap}|{'|'.join(ends)}|\Z)"
            self._protected = re.compile(f"({opening}{inside})(?:{closing}|({quote}|\\Z))", re.DOTALL)
            self._escaped = re.compile(f"{escape}([{quote}{escape}])|{quote}({quote})")
        elif escape:
            self._protected = re.compile(f"({escape}(?:{escape}|{gap}|{line_end(spec)}))(?:|())")

    def batches(self, file: TextIO | TextIOBase) -> Iterator[list[str]]:
        unsplit, begun, is_last = "", "", False
        while not is_last:
            piece = file.read(max(_PIECE_CHARACTERS, len(unsplit)))
            unsplit, is_last = unsplit + piece, not piece
            end = len(unsplit) if is_last else self._after_last_line(unsplit)
            marked, open_value = self._marked(unsplit[:end], is_last)
            *records, begun = (begun + marked).split(_RECORD)
            unsplit = open_value + unsplit[end:]
            if len(begun) + len(unsplit) > MAX_RECORD_BYTES:
                begun, is_last = OVERSIZED, True
            records += [begun] if is_last and begun else []
            if len(marked) * 4 + len(records[0] if records else "") * 4 > MAX_RECORD_BYTES:
                records = [OVERSIZED if _size(record) > MAX_RECORD_BYTES else record for record in records]
            yield records

    def _after_last_line(self, piece: str) -> int:
        if end := self._spec.line_end:
            return len(piece) - len(piece.split(end)[-1])
        # A return at the very end may be the first half of a line end.
        return max(piece.rfind("\n"), piece.rfind("\r", 0, -1)) + 1

    def _marked(self, lines: str, is_last: bool) -> tuple[str, str]:
        """Return whole lines with marks for their separators and no quoting, and a value that is still open."""
        parts: list[Any] = self._protected.split(lines) if self._protected else [lines]
        plain, values, faults, open_value = parts[::3], parts[1::3], parts[2::3], ""
        if faults and faults[-1] == "" and not is_last:
            open_value, plain, faults = values.pop(), plain[:-1], faults[:-1]
        between = self._separated(_VALUE.join(plain) + _VALUE * bool(open_value))
        if not values:
            return between.removesuffix(_VALUE), open_value
        unquoted = self._unquoted(_VALUE.join([value[1:] for value in values])).split(_VALUE)
        if faults.count(None) < len(faults):
            marks = {None: "", "": UNCLOSED, self._spec.quote: MISPLACED}
            unquoted = [value + marks[fault] for value, fault in zip(unquoted, faults, strict=True)]
        joined = [""] * (2 * len(values) + 1)
        joined[::2], joined[1::2] = between.split(_VALUE)[: len(plain)], unquoted
        return "".join(joined), open_value

    def _separated(self, plain: str) -> str:
        if self._spec.quote and " " not in self._delimiter:
            plain = plain.replace(f" {_VALUE}", _VALUE)
        if self._spec.quote and self._escape:
            plain = plain.replace(self._escape + self._spec.quote, self._spec.quote)
        for end in [self._spec.line_end] if self._spec.line_end else ("\r\n", "\r", "\n"):
            plain = plain.replace(end, _RECORD)
        return plain.replace(self._delimiter, CELL)

    def _unquoted(self, values: str) -> str:
        quote = self._spec.quote
        if quote and self._escape:
            return self._escaped.sub(r"\1\2", values)
        if self._marked_escape:
            return values.replace(self._marked_escape, ESCAPED + self._marked_escape)
        return values.replace(quote * 2, quote) if quote else values


def height(record: str, spec: Format) -> int:
    """Count the lines that a record takes."""
    if spec.line_end:
        return 1 + record.count(spec.line_end)
    return 1 + record.count("\n") + record.count("\r") - record.count("\r\n")


def _size(record: str) -> int:
    return len(record.replace(CELL, ",").encode(errors="replace"))


def as_relation(engine: DuckDBPyConnection, batches: Iterable[list[str]], columns: list[str], beside: Path) -> str:
    """Store records that have a cell for each column and one more, which is their damage. An empty cell is NULL."""
    plain, stored = beside.with_name(f"{beside.name}.split"), beside.with_name(f"{beside.name}.cells")
    count = longest = 0
    with plain.open("w", encoding="utf-8", newline="") as file:
        # DuckDB takes the first line break of a file, even one in a cell, for the kind that ends all rows.
        file.write(",".join([*columns, DAMAGE]) + "\n")
        for records in filter(None, batches):
            lines = _RECORD.join(records).replace('"', '""').replace(CELL, '","').replace(_RECORD, '"\n"')
            file.write(f'"{lines}"\n')
            count, longest = count + len(records), max(longest, *map(len, records))
    most, types = (
        4 * longest + 10 * len(columns) + 1000,
        ", ".join(f"{column}: 'VARCHAR'" for column in (*columns, DAMAGE)),
    )
    ((copied,),) = engine.execute(f"""
        COPY (FROM read_csv({text(plain)}, auto_detect = false, header = true, delim = ',', quote = '"', escape = '"',
            parallel = false, max_line_size = {most}, buffer_size = {max(2 * most, 2**23)}, columns = {{{types}}},
            hive_partitioning = false))
        TO {text(stored)} (FORMAT parquet, ROW_GROUP_SIZE {max(2048, min(100_000, 2**27 // most))})""").fetchall()
    plain.unlink()
    if copied != count:
        raise UnreadableError(f"only {copied:,} of its {count:,} rows could be read. Save it again as CSV.")
    return parquet(stored)
