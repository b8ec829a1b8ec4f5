"""Finds which of a table's first rows is its header, when no fields are declared yet."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from dwa_core.intake.records import ENCODING_FIX, Line, UnreadableError
from dwa_core.intake.tables import VALUE, could_be_record, is_labelled

_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}")
_NO_VALUE = frozenset({"", "-", "--", "?", "n/a", "na", "nan", "null", "none", "unknown", "\\n"})
_YEAR = re.compile(r"(19|20)\d\d([-/]\d\d)?")
_UNIT = re.compile(
    r"[\[(].+[])]|[%€$£]|°.|"
    r"(?:[kcmµ]?(?:m|g|l|s|Wh?|Pa|V|A|Hz)|min|h|t|lbs?|pcs|ppm|hPa|deg ?[CF]?|EUR|USD|GBP)[²³23]?(/.+)?"
)


@dataclass
class Layout:
    """A layout is what a table's first rows show: its column names, and the settings that it needs."""

    names: list[str]
    settings: dict[str, Any] = field(default_factory=dict)
    """The keys of `format` that its source needs."""
    notes: list[str] = field(default_factory=list)
    way: str = ""


def layout_of(lines: list[Line], known: Collection[str]) -> Layout:
    """Work out a table's layout from its first lines, under each way to read the file.

    A row that has a `known` name is the header.
    """
    # The splitter's marks for a fault are no text. The real read names the fault.
    lines = [
        replace(line, cells=[cell.encode(errors="ignore").decode().strip() for cell in line.cells]) for line in lines
    ]
    table = _table([line for line in lines if line.filled])
    named = next((line for line in table if set(known) & set(line.cells)), None)
    header = named or (table[0] if _is_record(table) or _is_units(table[1:]) else _below_titles(table))
    if any("\ufffd" in name or "\0" in name for name in header.cells):
        raise UnreadableError(f"it is not UTF-8. {ENCODING_FIX}")
    below = table[table.index(header) + 1 :]
    if not named and _is_record([header, *below]):
        note = (
            f"Row {header.number + 1} looks like a record, not a header, so the fields go by position. "
            "Name them or, if it is the header, infer again with --header and one of its names."
        )
        return _by_position(header, [""] * len(header.cells), header.number, note)
    if _is_units(below):
        note = f"Row {below[0].number + 1} looks like units, so it is skipped, and the fields go by position."
        return _by_position(header, header.cells, below[0].number + below[0].height, note)
    if len(set(header.filled)) < len(header.filled):
        note = "The header has a name twice, so it is skipped, and the fields go by position."
        return _by_position(header, header.cells, header.number + header.height, note)
    layout = Layout(header.filled, way=header.way)
    if any(could_be_record(line, header) for line in lines if line.way == header.way and line.number < header.number):
        layout.settings["skipRows"] = header.number
        layout.notes.append(f"What is above row {header.number + 1} is skipped as a title (format.skipRows).")
    if unnamed := [str(n + 1) for n, name in enumerate(header.cells) if not name and any(e.cells[n] for e in below)]:
        layout.notes.append(f"Column {' and '.join(unnamed)} has values but no name, so it is left out.")
    return layout


def _by_position(header: Line, names: list[str], skip: int, note: str) -> Layout:
    unique = [
        f"{name or 'column'}_{position + 1}" if not name or name.lower() in map(str.lower, names[:position]) else name
        for position, name in enumerate(names)
    ]
    return Layout(unique, {"header": False} | ({"skipRows": skip} if skip else {}), [note], header.way)


def _is_record(table: list[Line]) -> bool:
    """Return whether the first row has values where the rows below it have, or repeats one of their texts."""
    first, below = table[0], table[1:]
    counted = [n for n in range(len(first.cells)) if _has_values(below or table, n)]
    filled = [n for n in counted if first.cells[n].lower() not in _NO_VALUE]
    if not all(VALUE.fullmatch(first.cells[n]) for n in filled):
        return False
    # A year or a month heads a column of amounts.
    if any(not _is_period(first.cells[n]) or any(_is_period(line.cells[n]) for line in below) for n in filled):
        return True
    is_repeated = [bool(cell) and any(cell == line.cells[n] for line in below) for n, cell in enumerate(first.cells)]
    has_address = any(re.fullmatch(r"\S+@\S+\.\w+", cell) for cell in first.cells)
    return has_address or (len(first.cells) > 1 and any(is_repeated) and first.cells not in (e.cells for e in below))


def _is_period(cell: str) -> bool:
    return bool(_YEAR.fullmatch(cell) or _DATE.fullmatch(cell))


def _is_units(below: list[Line]) -> bool:
    """Return whether the row below a header has units, such as `kg` or `[m]`, where the others have numbers."""
    if len(below) < 2:
        return False
    cells = [cell for n, cell in enumerate(below[0].cells) if cell not in ("", "-") and _has_values(below[1:], n)]
    return any(map(_UNIT.fullmatch, cells)) and not any(map(VALUE.fullmatch, below[0].cells))


def _table(lines: list[Line]) -> list[Line]:
    """Return the lines under the separator or sheet that gives most rows of one width, without mostly empty titles."""
    widths = Counter((line.way, len(line.cells)) for line in lines)
    if not widths:
        raise UnreadableError("it is empty.")
    ways = Counter(line.way for line in lines)
    best = max(widths, key=lambda shape: (shape[1] > 1 and 2 * widths[shape] > ways[shape[0]], widths[shape], shape[1]))
    table = [line for line in lines if (line.way, len(line.cells)) == best]
    most = max(len(line.filled) for line in table)
    return table[next(n for n, line in enumerate(table) if 2 * len(line.filled) > most) :]


def _below_titles(table: list[Line]) -> Line:
    """Return the header, which is the first row unless two signs point to a later one.

    With only one sign it raises, as a wrong guess would lose a row.
    """
    first = table[0]
    for place, line in enumerate(table[1:-1], 1):
        above, below = table[:place], table[place + 1 :]
        if _is_labelled(line):
            continue
        if _could_be_names(line, below) and len(line.filled) >= len(first.filled):
            is_apart = _has_gap(above[-1], line) and not _has_gap(line, below[0])
            is_dated = all(_is_labelled(title) or _is_dated(title, below) for title in above)
            is_short = all(len(title.filled) < len(line.filled) for title in above)
            heads_values = any(
                not re.search(r"\d", name) and _has_values(below, n) for n, name in enumerate(line.cells) if name
            )
            if all(map(_is_labelled, above)) or heads_values + is_apart + (is_dated or is_short) > 1:
                return line
            if heads_values or is_apart or is_dated:
                raise UnreadableError(
                    f"its header could be row {first.number + 1} or row {line.number + 1}. "
                    "Give the name of one of its columns with --header."
                )
        if any(map(VALUE.fullmatch, line.cells)) and not _is_dated(line, below):
            break
    return first


def _could_be_names(line: Line, below: list[Line]) -> bool:
    names = line.filled
    recurs = any(name and name == own for row in below for name, own in zip(line.cells, row.cells, strict=True))
    is_data = any(VALUE.fullmatch(name) or name.lower() in _NO_VALUE for name in names)
    return len(set(names)) == len(names) and not recurs and not is_data


def _is_labelled(line: Line) -> bool:
    return is_labelled(line.filled)


def _is_dated(line: Line, below: list[Line]) -> bool:
    """Return whether a line is a dated title, such as `Exported,2026-01-31`.

    A date above numbers or dates belongs to their column.
    """
    dated = [n for n, cell in enumerate(line.cells) if _DATE.search(cell)]
    return len(dated) == 1 and not _has_values(below, dated[0])


def _has_values(lines: list[Line], column: int) -> bool:
    cells = [line.cells[column] for line in lines if line.cells[column].lower() not in _NO_VALUE]
    return bool(cells) and all(map(VALUE.fullmatch, cells))


def _has_gap(upper: Line, lower: Line) -> bool:
    return upper.number + upper.height < lower.number
