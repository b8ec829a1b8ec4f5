"""Infers which type is safe for each column of sample files, and how its values are written."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from duckdb import DuckDBPyConnection

from dwa_core.intake import moments, numbers
from dwa_core.intake.records import spelled
from dwa_core.intake.shape import Leaf
from dwa_core.local_sql import quoted, text
from dwa_core.project.resolve.published import Steps, label
from dwa_core.project.spec.naming import words
from dwa_core.project.spec.source import LIST, SourceField, lists_along
from dwa_core.project.spec.types import DataType, Kind

_ID_WORDS = {"id", "key", "code", "no", "nr", "number", "sku", "uuid", "guid", "line"}
_CODE_WORDS = {"zip", "zipcode", "postcode", "postal", "phone", "fax", "mobile", "ssn", "iban"}
_LAST_CODE_WORDS = {"code", "sku", "ean", "upc", "gtin", "isbn", "imei"}
# As numbers, the versions or sections 1.1 and 1.10 would be one.
_OUTLINE_WORDS = {"version", "release", "section", "chapter"}
_WIDEST = DataType(Kind.DECIMAL, 38, 18)
_PAIRS = [("true", "false"), ("yes", "no"), ("y", "n"), ("t", "f"), ("on", "off")]
_CLOCKS = ["", *(f" {clock}" for clock in ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"))]
_FIRST_VALUES = 50


@dataclass
class Profiled:
    """This is what the samples show of one field."""

    steps: Steps
    leaf: Leaf = field(default_factory=Leaf)
    envelope: int = 0
    """How many of its steps only lead to the row."""
    data_type: str = "Varchar"
    parse_as: str | None = None
    mark: str | None = None
    """The decimal mark that its texts have."""
    is_optional: bool = False
    is_filled: bool = False
    has_emails: bool = False
    has_doubtful_values: bool = False
    """It has dates or numbers that can be read in two ways."""

    @property
    def name(self) -> str:
        return next(step for step in reversed(self.steps) if step != LIST)

    @property
    def spec(self) -> dict[str, Any]:
        last = max(depth for depth, step in enumerate(self.steps) if step != LIST)
        return {"fieldKey": label(self.steps[last:])} | ({"path": label(self.steps[:last])} if last else {})

    @property
    def declaration(self) -> dict[str, Any]:
        given = {"dataType": self.data_type, "parseAs": self.parse_as, "optional": self.is_optional}
        return self.spec | {key: value for key, value in given.items() if value and value != "Varchar"}

    @cached_property
    def key(self) -> str:
        return SourceField.model_validate(self.spec).key

    @cached_property
    def column(self) -> str:
        return quoted(SourceField.model_validate(self.spec).typed_name)

    @property
    def level(self) -> Steps:
        return lists_along(self.steps)[-1]

    @property
    def is_id(self) -> bool:
        return bool(set(words(self.name)[-1:]) & _ID_WORDS)


def describe(engine: DuckDBPyConnection, rows: str, fields: Sequence[Profiled], delimiter: str) -> None:
    """Fill in the fields of one level, from its rows as text."""
    columns = _Columns(engine, rows, fields)
    tests = f"count(*) = count(v), count(v) > 0, bool_and({spelled('v', '[^@ ]+@[^@ ]+[.][^@ ]+')})"
    open_fields = []
    for column, (is_filled, has_values, has_emails) in columns.measured(fields, tests, "true"):
        column.is_filled, column.has_emails, column.data_type = is_filled, bool(has_emails), column.leaf.data_type
        open_fields += [column] if has_values and column.leaf.origin != "typed" else []
    texts = [column for column in open_fields if column.leaf.origin != "number"]
    numeric = columns.having([column for column in open_fields if column.leaf.origin != "string"], _looks_numeric("v"))
    _describe_numbers(columns, numeric, delimiter)
    _describe_booleans(columns, [column for column in texts if column.leaf.origin != "string"])
    dated = columns.having(texts, r"regexp_matches(v, '\d') AND regexp_matches(v, '\D') AND len(v) < 50")
    _describe_moments(columns, [column for column in dated if column.data_type == "Varchar"])


class _Columns:
    """This keeps the distinct values of all columns in one table, so that one query asks about them all."""

    def __init__(self, engine: DuckDBPyConnection, rows: str, fields: Sequence[Profiled]) -> None:
        self._engine, self._numbers = engine, {column.key: number for number, column in enumerate(fields)}
        values = ", ".join(f"{column.column}::VARCHAR" for column in fields)
        engine.execute(f"""CREATE OR REPLACE TEMP TABLE texts AS SELECT DISTINCT f, nullif(trim(v), '') AS v
            FROM (SELECT unnest(range({len(fields)})) AS f, unnest([{values}]) AS v FROM {rows})""")
        engine.execute(f"""CREATE OR REPLACE TEMP TABLE first_texts AS
            SELECT f, unnest(min(v, {_FIRST_VALUES})) AS v FROM texts GROUP BY f""")

    def measured(
        self, fields: Iterable[Profiled], measures: str, where: str = "v IS NOT NULL", table: str = "texts"
    ) -> list[tuple[Profiled, list[Any]]]:
        """Return each field with the values of some aggregates over its distinct texts, which are called `v`."""
        if not (wanted := {self._numbers[column.key]: column for column in fields}):
            return []
        rows = self._engine.execute(f"""SELECT f, {measures} FROM {table}
            WHERE f IN (SELECT unnest({list(wanted)})) AND {where} GROUP BY f ORDER BY f""").fetchall()
        return [(wanted[number], values) for number, *values in rows]

    def having(self, fields: list[Profiled], test: str) -> list[Profiled]:
        """Return the fields whose values all pass a test. A few values rule most columns out."""
        for table in ("first_texts", "texts"):
            found = self.measured(fields, f"bool_and(coalesce({test}, false))", table=table)
            fields = [column for column, (passes,) in found if passes]
        return fields


def _looks_numeric(value: str) -> str:
    """Return SQL that says whether a text looks like a number, and not like a code.

    A plus, a leading zero, or an E between digits alone belong to a code, which a number would change.
    """
    is_code = rf"regexp_matches({value}, '^(\+|-?0\d|\d+[eE]\d+$|\d+\.$)')"
    return rf"NOT {is_code} AND regexp_matches({value}, '^[-(\x{{2212}}]?[.,]?\d')"


def _describe_numbers(columns: _Columns, fields: list[Profiled], delimiter: str) -> None:
    whole = {column.key for column in columns.having(fields, spelled("v", r"-?\d+"))}
    fitting = {column.key for column in columns.having(fields, "TRY_CAST(v AS BIGINT) IS NOT NULL")}
    marked = []
    for column in fields:
        name = words(column.name)
        is_code = bool(_LAST_CODE_WORDS & set(name[-1:])) and column.leaf.origin != "number"
        if column.key in whole:
            column.data_type = (
                "Integer" if column.key in fitting and not (is_code or _CODE_WORDS & set(name)) else "Varchar"
            )
        elif column.leaf.origin == "number" or not (is_code or _OUTLINE_WORDS & set(name[-1:])):
            marked.append(column)
    readings = {mark: _sizes(columns, marked, mark) for mark in ".,"}
    commas = f"bool_or(contains(v, ',')), bool_and({spelled('v', r'[^,]*(,[0-9]{2})?')})"
    for column, (has_comma, has_cents) in columns.measured(marked, commas):
        marks = [mark for mark in ".," if column.key in readings[mark]]
        is_own = column.leaf.origin == "number" or (column.leaf.origin == "cell" and not has_comma)
        if is_own or (delimiter == "," and not has_comma):
            marks = [mark for mark in marks if mark == "."]
        # Where commas are between the cells, "2,4" is as likely a list.
        column.has_doubtful_values = len(marks) > 1 or (marks == [","] and delimiter == "," and not has_cents)
        if marks and not column.has_doubtful_values:
            column.mark, column.data_type = None if is_own else marks[0], readings[marks[0]][column.key]


def _sizes(columns: _Columns, fields: list[Profiled], mark: str) -> dict[str, str]:
    """Return the type of each column that is all numbers under this decimal mark."""
    typed = numbers.number(numbers.digits("v", mark, ""), _WIDEST, str(_WIDEST), rounds=False)
    measures = f"""count(*) = count(n), bool_or(contains(v, '{mark}')),
        max(length(rtrim(split_part(n, '.', 2), '0'))), max(strpos(n, '.'))"""
    table, sizes = f"(SELECT f, v, ({typed})::VARCHAR AS n FROM texts)", {}
    for column, (is_valid, has_mark, scale, digits) in columns.measured(fields, measures, table=table):
        if is_valid and not (has_mark or scale) and digits < 19:
            sizes[column.key] = "Integer"
        elif is_valid:
            sizes[column.key] = f"Decimal({18 if digits + max(scale, 2) <= 15 else 38},{max(scale, 2)})"
    return sizes


def _describe_booleans(columns: _Columns, fields: list[Profiled]) -> None:
    """Mark the fields that hold a pair such as yes and no. One word alone may be a code, as NO is Norway's."""
    for column, (seen,) in columns.measured(fields, "min(DISTINCT lower(v), 3)", table="first_texts"):
        pair = next((pair for pair in _PAIRS if set(seen) <= set(pair)), None)
        is_known = pair and (len(seen) == 2 or pair == _PAIRS[0] or seen == ["yes"])
        if is_known and columns.having([column], f"lower(v) IN {pair}"):
            column.data_type = "Boolean"


def _describe_moments(columns: _Columns, fields: list[Profiled]) -> None:
    clock = moments.Clock()
    for kind in (Kind.DATE, Kind.TIMESTAMP, Kind.TIME):
        for order in (None,) if kind is Kind.TIME else (None, "dm", "md"):
            typed = f"coalesce({moments.iso('v', kind, clock)}, {moments.moment('v', kind, clock, order)})"
            fitting = columns.having(
                [column for column in fields if column.data_type == "Varchar"], f"{typed} IS NOT NULL"
            )
            shown = ", ".join(f"bool_or({moments.shows_order('v', candidate)})" for candidate in ("dm", "md"))
            for column, (is_day_first, is_month_first, example) in columns.measured(fitting, f"{shown}, max(v)"):
                column.has_doubtful_values = bool(order) and is_day_first == is_month_first
                if not column.has_doubtful_values and not (is_day_first and is_month_first):
                    column.data_type = kind.value
                    if is_day_first or is_month_first:
                        column.parse_as = _parse_as(columns, column, "%d{0}%m" if is_day_first else "%m{0}%d", example)


def _parse_as(columns: _Columns, found: Profiled, order: str, example: str) -> str | None:
    """Return the one format of a column's dates, so that a later file need not show their order again."""
    if not (gap := re.search(r"[-/.]", example)):
        return None  # Some of its dates are written in another way, such as `Mar 3 2026`.
    for pattern in (f"{order}{{0}}%Y{clock}".format(gap[0]) for clock in _CLOCKS):
        # A spreadsheet's own dates are in the standard form.
        is_own = f" OR {spelled('v', '[0-9]{4}-.*')}" if found.leaf.origin != "text" else ""
        if columns.having([found], f"try_strptime(v, {text(pattern)}) IS NOT NULL{is_own}"):
            return pattern
    return None
