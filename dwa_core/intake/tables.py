"""Tells the header, the records and the other rows of a table apart, by the declared fields."""

import re
from collections.abc import Iterable, Sequence

from duckdb import DuckDBPyConnection

from dwa_core.intake.records import DAMAGE, ESCAPED, Line, UnreadableError, match_columns, spelled, spellings_of
from dwa_core.local_sql import text
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.source import SourceField

VALUE = re.compile(r"[-+(]?\d[-+\d.,:/ TZ)]*")
"""Digits, with the marks of numbers, dates and times."""
# Files that were joined repeat their byte order mark, which hides the quotes of the first name.
_AROUND_A_NAME = '\ufeff" '
_SECOND_HEADER = "it has a second header, which differs from the first. Give each header a file of its own."
_COLUMNS_WATCHED = 3
_NAMES_WATCHED = 300


def find_header(fields: Sequence[SourceField], rows: Sequence[Line]) -> Line:
    """Return the first row that names the most fields."""
    best, most, spellings = None, -1, spellings_of(fields)
    for row in rows:
        if (found := len(match_columns(spellings, row.cells))) > most:
            best, most = row, found
        if found == len(fields):
            break
    if best is None:
        raise UnreadableError("it is empty. A file with no rows still needs its header, or a marker (completeWhen).")
    return best


def check_titles(fields: Sequence[SourceField], header: Line, rows: Iterable[Line]) -> None:
    """Refuse to pass over a row above the header that is another header, or that could be a record."""
    spellings, counted = spellings_of(fields), with_digits(fields, header.cells)
    for row in (line for line in rows if line.way == header.way and line.number < header.number):
        named = len(match_columns(spellings, row.cells))
        if 2 * named > len(row.filled) or could_be_record(row, header, counted):
            raise UnreadableError(
                f"line {row.number + 1} could be a record or a header, but the header is line {header.number + 1}. "
                f"Give each header a file of its own or, if what is above it is a title, set format.skipRows: "
                f"{header.number}."
            )


def could_be_record(row: Line, header: Line, counted: Iterable[int] = ()) -> bool:
    """Return whether a row has the shape of a record. A record has digits in each `counted` column that it fills."""
    cells = [cell.strip() for cell in row.cells]
    filled = list(filter(None, cells))
    if len(filled) > 1 and VALUE.fullmatch(filled[0]):
        return True
    if len(cells) != len(header.cells) or is_labelled(filled):
        return False
    is_typed = all(re.search(r"\d", cells[position]) for position in counted if cells[position])
    if len(filled) == 1 and len(header.filled) > 1:
        return is_typed and bool(re.fullmatch(r"\S*\d\S*", filled[0]))
    # One bad value does not make a title of a row that fills every column of a wide table.
    return is_typed or len(filled) >= max(3, len(header.filled))


def is_labelled(filled: Sequence[str]) -> bool:
    """Return whether a row is a label with its value, such as `Report:,Sales`."""
    return filled[0].endswith(":") and not filled[-1].endswith(":")


def with_digits(fields: Sequence[SourceField], header: Sequence[str]) -> list[int]:
    """Return the columns of numbers and dates."""
    counted = [field for field in fields if (field.is_numeric and not field.parse_as) or field.data_type.has_day]
    found = match_columns(spellings_of(fields), header)
    return [found[field.key][0][0] for field in counted if field.key in found]


class Rows:
    """This tells records from the other rows below a header. Their cells are a relation's `columns`, NULL if empty."""

    def __init__(self, columns: Sequence[str], header: Sequence[str], fields: Sequence[SourceField]) -> None:
        self._columns, self._header = columns, [_bare(name) for name in header]
        self._first = next((n for n, name in enumerate(self._header) if name), 0)
        self._counted = with_digits(fields, header)
        declared = [name for own in spellings_of(fields).values() for name in own] if header else []
        self._names = [name for name in dict.fromkeys([*header, *declared]) if name.strip()]
        self._known = set(map(_bare, self._names))

    @property
    def is_plain(self) -> str:
        """Return SQL that says whether a row is certainly a record."""
        return f"{self._is_filled} AND NOT {self._may_be_header}"

    def records(self, engine: DuckDBPyConnection, relation: str, has_damage: bool = False) -> tuple[str, int]:
        """Return the records, and the number of empty rows and repeated headers. Raises if a second header differs."""
        cells, damage = f"[{', '.join(self._columns)}]", DAMAGE if has_damage else "NULL"
        is_filled = f"({self._is_filled} OR {damage} IS NOT NULL)"
        others = engine.execute(f"""
            SELECT {cells}, {damage} IS NOT NULL, count(*) FROM {relation}
            WHERE NOT {is_filled} OR {self._may_be_header} GROUP BY ALL""").fetchall()
        skipped, is_record, doubtful = 0, [is_filled], dict[int, set[str]]()
        for row, is_damaged, count in others:
            names = [_bare(cell or "") for cell in row]
            if not any(names):
                skipped += count
            elif names == self._header[: len(names)] and not is_damaged:
                skipped += count
                is_record.append(f"{cells} IS DISTINCT FROM [{', '.join(map(_literal, row))}]")
            else:
                self.refuse_header(names)
                if self._header[self._first] in names and not any(map(VALUE.fullmatch, set(names) - self._known)):
                    position = names.index(self._header[self._first])
                    doubtful.setdefault(position, set()).add(row[position])
        records = f"(FROM {relation} WHERE {' AND '.join(is_record)})"
        if any(self._heads_values(engine, records, *doubt) for doubt in doubtful.items()):
            raise UnreadableError(_SECOND_HEADER)
        return records, skipped

    def refuse_header(self, cells: Iterable[str]) -> None:
        """Raise if a row has several names of columns or fields, in at least half of its cells, and no value."""
        filled = set(filter(None, map(_bare, cells)))
        named = {name for name in filled & self._known if not VALUE.fullmatch(name)}
        if len(named) > 1 and 2 * len(named) >= len(filled) and not any(map(VALUE.fullmatch, filled - self._known)):
            raise UnreadableError(_SECOND_HEADER)

    def _heads_values(self, engine: DuckDBPyConnection, records: str, position: int, spellings: set[str]) -> bool:
        """Return whether the first column's name, in a later row, has only values with digits above and below it.

        One name alone may be a word in a record, but hardly in the place of a key.
        """
        above, below = self._columns[self._first], self._columns[position]
        ((is_header,),) = engine.execute(f"""
            WITH numbered AS (
                SELECT row_number() OVER () AS n, {above} AS above, {below} AS below, {self._may_be_header} AS has_name
                FROM {records}
            ), start AS (
                SELECT min(n) AS start FROM numbered WHERE has_name AND below IN ({", ".join(map(text, spellings))})
            )
            SELECT bool_and(regexp_matches(cell, '[0-9]')) AND count(*) > 1 AND bool_or(n < start)
                AND ({above == below} OR bool_or(n > start))
            FROM (SELECT n, start, if(n < start, above, below) AS cell FROM numbered, start WHERE NOT has_name)
            WHERE cell IS NOT NULL""").fetchall()
        return bool(is_header)

    @property
    def _is_filled(self) -> str:
        first = self._columns[0] if len(self._columns) > 1 else f"nullif(trim({self._columns[0]}), '')"
        return f"coalesce({', '.join([first, *self._columns[1:]])}) IS NOT NULL"

    @property
    def _may_be_header(self) -> str:
        """Return SQL that says whether a row has two column names, or that of the first column.

        To be quick, it looks further only if one of the first cells is a name.
        """
        watched = [name for name in self._names if not VALUE.fullmatch(name)][:_NAMES_WATCHED]
        if len(self._header) < 2 or not watched:
            return "false"
        spellings = ("[ _]*".join(map(re.escape, re.split(r"[\s_]+", name.strip()))) for name in watched)
        pattern = f"(?i)[{_AROUND_A_NAME}]*(?:{'|'.join(spellings)})[{_AROUND_A_NAME}]*"
        # Numbers and dates sort before the first letter.
        first = (f"({column} >= ':' AND {spelled(column, pattern)})" for column in self._columns[:_COLUMNS_WATCHED])
        bare = rf"lower(regexp_replace(trim(cell, {text(_AROUND_A_NAME)}), '[\s_]+', '', 'g'))"
        known = ", ".join(text(re.sub(r"[\s_]+", "", name).lower()) for name in self._names)
        cells = f"list_transform([{', '.join(self._columns)}], lambda cell: {bare})"
        has_first = f"list_contains({cells}, {text(self._header[self._first])})"
        is_named = f"len(list_intersect({cells}, [{known}])) > 1 OR {has_first}"
        has_value = "".join(f"WHEN {self._columns[n]} BETWEEN '0' AND ':' THEN false " for n in self._counted[:1])
        return f"(CASE {has_value}WHEN {' OR '.join(first)} THEN {is_named} ELSE false END)"


def _bare(name: str) -> str:
    return loose(name.replace(ESCAPED, "").strip(_AROUND_A_NAME))


def _literal(cell: str | None) -> str:
    return "NULL" if cell is None else text(cell)
