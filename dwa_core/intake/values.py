"""Types values strictly, as DuckDB SQL. A value is taken only if it can be read in one way and loses nothing.

A quick reading takes only the standard spellings. If it leaves any value out, a thorough one follows.
"""

import re
from collections.abc import Collection
from dataclasses import field, replace

from dwa_core.frozen import frozen
from dwa_core.intake import moments, numbers
from dwa_core.intake.records import ERROR_CELL, ESCAPED, OWN_NUMBER, Cell, spelled
from dwa_core.local_sql import text
from dwa_core.project.spec.source import EPOCH_UNITS, Source, SourceField
from dwa_core.project.spec.types import BOOLEAN, INTEGER, TIMESTAMP, VARCHAR, DataType, Kind

_BASE64 = r'[A-Za-z0-9+/]+==?|\{"scale":.*'
_USUAL_FAULTS = {
    r"(?i)#?n/?a|nan|null|none|nil|\\N|-+|\?": "If it stands for no value, add it to format.nullValues",
    r"(?i)(grand )?(total|sum)\b.*": "If it is in a last row of totals, set format.skipLastRows",
}
_SPACE = "' ' || chr(9) || chr(10) || chr(13) || chr(160)"
_TRUE, _FALSE = "'true', 't', 'yes', 'y', 'on', '1'", "'false', 'f', 'no', 'n', 'off', '0'"
_FILE_TYPES = {
    **dict.fromkeys(["TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER"], INTEGER),
    "VARCHAR": VARCHAR,
    "BOOLEAN": BOOLEAN,
    "TIMESTAMP": TIMESTAMP,
    "DATE": DataType(Kind.DATE),
    "TIME": DataType(Kind.TIME),
}


@frozen
class Reading:
    """A reading is the SQL that types one field, in two steps so that each piece runs once."""

    raw: str
    """The value as it stands, or NULL if it is empty."""
    typed: str | None
    """SQL over `{raw}`, NULL where the value is not valid. None if it is right as it stands."""
    expected: str = ""
    clues: dict[str, str] = field(default_factory=dict)
    """For each convention that the column may follow: SQL that says whether a value shows it."""
    only_checks: bool = False
    """A valid value is right as it stands."""
    causes: dict[str, str] = field(default_factory=dict)
    """By SQL that is true of some bad values: what is wrong with those, and the setting that mends it."""
    is_cut: str | None = None
    """SQL that says whether a valid value has lost digits."""


def stored_type(data_type: DataType) -> str:
    """Return the DuckDB type in which a value is stored. Custom types belong to the target, so they are text."""
    names = {Kind.INTEGER: "BIGINT", Kind.CUSTOM: "VARCHAR"}
    return names.get(data_type.kind, str(data_type).upper())


def reading(spec: SourceField, cell: Cell, source: Source, raw: str, shown: Collection[str] | None = None) -> Reading:
    """Return how a field is read. `raw` names the result of the first step.

    With the conventions that the column has `shown`, the reading is the thorough one.
    """
    wanted = spec.data_type.guard or spec.data_type
    is_text = wanted.kind in (Kind.VARCHAR, Kind.CUSTOM)
    if not is_text and not spec.data_type.custom and _is_already_typed(cell.type, wanted, source):
        in_range = moments.in_range(raw, wanted.kind) if wanted.has_day else None
        return Reading(cell.sql, in_range, f"a {wanted} in the years 1 to 9999", only_checks=True)
    value = cell.sql if cell.type == "VARCHAR" else f"CAST({cell.sql} AS VARCHAR)"
    if not is_text and shown is not None:
        value = f"nullif(trim({value}, {_SPACE}), '')"
    for marker in source.format.null_values:
        written = marker.replace(cell.escape * 2, ESCAPED + cell.escape) if cell.escape else marker
        value = f"nullif({value}, {text(written)})"
    if cell.escape:
        value = f"replace({value}, '{ESCAPED}', '')"
    if is_text:
        typed = f"CASE WHEN NOT contains({raw}, chr(0)) THEN {raw} END"
        read = Reading(
            value,
            typed if cell.may_have_nul else None,
            "text without NUL characters, which not all engines can store",
            only_checks=True,
        )
    elif wanted.kind is Kind.BOOLEAN:
        typed = f"CASE WHEN lower({raw}) IN ({_TRUE}) THEN true WHEN lower({raw}) IN ({_FALSE}) THEN false END"
        read = Reading(value, typed, "true or false")
    elif spec.is_numeric:
        read = _Number(spec, cell, source, raw).reading(value, shown)
    else:
        clock = moments.Clock(source.time_zone, spec.ambiguous_time or source.ambiguous_time)
        read = _moment(value, raw, spec, cell, clock, shown)
    if not is_text and not source.extract:  # It has no format to set.
        usual = {spelled(raw, pattern): f"is not a valid {wanted}. {fix}" for pattern, fix in _USUAL_FAULTS.items()}
        read = replace(read, causes=usual | read.causes)
    return _without_errors(read, raw, cell.is_error) if cell.is_error else read


def _without_errors(read: Reading, raw: str, is_error: str) -> Reading:
    is_marked = f"starts_with({raw}, '{ERROR_CELL}')"
    return replace(
        read,
        raw=f"CASE WHEN {is_error} THEN '{ERROR_CELL}' ELSE '' END || {read.raw}",
        typed=f"CASE WHEN NOT {is_marked} THEN {read.typed} END",
        causes={is_marked: "is an error in the sheet. Mend it, or set onInvalid: empty on the field"} | read.causes,
    )


class _Number:
    def __init__(self, spec: SourceField, cell: Cell, source: Source, raw: str) -> None:
        self._spec, self._cell, self._raw = spec, cell, raw
        self._wanted = spec.data_type.guard or spec.data_type
        self._as = (self._wanted, stored_type(self._wanted), spec.round)
        # The file's own numbers are spelled by DuckDB, not as the source's settings say.
        self._point = source.format.decimal if cell.type == "VARCHAR" else "."
        self._is_extracted = bool(source.extract)

    def reading(self, value: str, shown: Collection[str] | None) -> Reading:
        raw, cell, point = self._raw, self._cell, self._point
        kind = "a whole number of at most 64 bits" if self._wanted.kind is Kind.INTEGER else f"a {self._wanted}"
        if self._spec.parse_as and cell.type == "VARCHAR":
            return Reading(
                value, numbers.own_number(numbers.from_base64(raw, self._wanted), *self._as), f"{kind} in base64"
            )
        if shown is None:
            return self._quick(value)
        if cell.is_number:
            # Marked, the format's own numbers say nothing of how its texts are to be read.
            is_own = f"{spelled(value, numbers.NOT_WHOLE)} AND ({cell.is_number})"
            value = f"CASE WHEN {is_own} THEN '{OWN_NUMBER}' || {value} ELSE {value} END"
        rounded = self._thorough(shown, rounds=True)
        causes = {
            f"{rounded} IS NOT NULL": f"is not {kind} without rounding. Allow more decimals, or set round: true",
            spelled(raw, _BASE64): f"is not {kind}. If it is Debezium's, set parseAs: base64",
        }
        if not self._is_extracted:
            # No setting of the format mends a text that has no digit.
            causes[spelled(raw, "[^0-9]*")] = f"is not {kind}"
        how = f'written with "{point}"' if point else "with a clear decimal mark"
        clues = {} if point else {mark: numbers.shows_mark(raw, mark) for mark in ".,"}
        typed = self._thorough(shown, self._spec.round)
        fix = "convert it in extract.query" if self._is_extracted else "format.decimal sets it"
        return Reading(value, typed, f"{kind}, {how} ({fix})", clues, causes=causes)

    def _thorough(self, shown: Collection[str], rounds: bool) -> str:
        raw, wanted = self._raw, (self._wanted, stored_type(self._wanted), rounds)
        if self._cell.type != "VARCHAR":
            return numbers.own_number(raw, *wanted)
        typed, own = numbers.number(self._digits(shown), *wanted), numbers.own_number(f"{raw}[2:]", *wanted)
        return f"if(starts_with({raw}, '{OWN_NUMBER}'), {own}, {typed})" if self._cell.is_number else typed

    def _quick(self, value: str) -> Reading:
        raw, cell = self._raw, self._cell
        typed = numbers.plain_number(raw, *self._as)
        if self._point == ",":
            typed = f"CASE WHEN NOT contains({raw}, '.') THEN {typed} END"
        elif not self._point and not cell.implies_point and self._wanted.kind is Kind.DECIMAL:
            typed = f"CASE WHEN NOT {numbers.is_either(raw)} THEN {typed} END"
            if cell.is_number:
                # A fourth decimal takes the doubt from the format's own numbers.
                value = (
                    f"{value} || CASE WHEN {numbers.is_either(value)} THEN if({cell.is_number}, '0', '') ELSE '' END"
                )
        return Reading(value, typed)

    def _digits(self, shown: Collection[str]) -> str:
        """Return SQL for a number's plain digits. `1.250` may have two values only if each file proves its own."""
        if self._point:
            return numbers.digits(self._raw, self._point, "")
        if len(shown) == 1:
            (mark,) = shown
            # Between commas it is a fraction in a file with no other mark, so no such file may make it thousands.
            return numbers.digits(self._raw, mark, "." if mark == "," and self._cell.implies_point else "")
        is_fraction = self._cell.implies_point and not shown and self._wanted.kind is Kind.DECIMAL
        return numbers.digits(self._raw, None, "," if is_fraction else ".,")


def _moment(
    value: str, raw: str, spec: SourceField, cell: Cell, clock: moments.Clock, shown: Collection[str] | None
) -> Reading:
    kind, parse_as = spec.data_type.kind, None if cell.type.startswith(("DATE", "TIME")) else spec.parse_as
    order = next(iter(shown)) if shown and len(shown) == 1 else None

    def typed(by: moments.Clock) -> str:
        standard = moments.iso(raw, kind, by)
        if parse_as:
            parsed = moments.parsed(raw, kind, parse_as, by)
            return f"coalesce({parsed}, {standard})" if cell.is_mixed else parsed
        return standard if shown is None else f"coalesce({standard}, {moments.moment(raw, kind, by, order)})"

    causes = {}
    if clock.zone != "UTC" and kind is Kind.TIMESTAMP:
        twice = f"occurs twice in {clock.zone}, as clocks go back. Set ambiguousTime to earlier or later"
        causes[f"{typed(replace(clock, ambiguous='later'))} IS NOT NULL"] = twice
        skipped = f"does not exist in {clock.zone}, as clocks go forward. Check the source's timeZone"
        causes[f"{typed(replace(clock, zone='UTC'))} IS NOT NULL"] = skipped
    clues = {}
    if parse_as:
        expected = f"a number of {parse_as}" if parse_as in EPOCH_UNITS else f"a {kind} like {parse_as}"
        expected += " (parseAs)"
    elif kind is Kind.TIME:
        expected = "a Time like 23:59:00; set parseAs for any other spelling"
    else:
        expected = (
            f'a {kind} that can be read in one way and loses nothing; set parseAs, such as "%d/%m/%Y", to say how'
        )
        clues = {way: moments.shows_order(raw, way) for way in ("dm", "md")}
    is_cut = None if kind is Kind.DATE else moments.is_cut(raw, parse_as)
    return Reading(value, typed(clock), expected, clues, causes=causes, is_cut=is_cut)


def _is_already_typed(file_type: str, wanted: DataType, source: Source) -> bool:
    given = DataType.parse(file_type) if re.fullmatch(r"DECIMAL\(.*\)", file_type) else _FILE_TYPES.get(file_type)
    needs_zone = wanted.kind is Kind.TIMESTAMP and source.time_zone != "UTC"
    return given is not None and given.fits(wanted) and not needs_zone
