"""Parses dates and times, as DuckDB SQL. DuckDB's casts drop offsets and take words, so each is guarded."""

import re

from dwa_core.frozen import frozen
from dwa_core.intake.records import is_canonical, let, spelled
from dwa_core.local_sql import text
from dwa_core.project.spec.source import EPOCH_UNITS, AmbiguousTime
from dwa_core.project.spec.types import Kind

_DATE = r"(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])[-/]\d\d?[-/]\d\d?"
_OFFSET = r" ?(Z|UTC|[+-]\d\d(:?\d\d)?)"
_MIDNIGHT = r"[T ]0?0:00(:00(\.0+)?)?(Z|\+00(:?00)?)?"
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b"
_DAY = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d{8}|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[- ][A-Za-z]+[- ]\d{4}|[A-Za-z]+ \d\d?,? \d{4})"
)
_ONE_WAY = [
    "%Y-%m-%d",
    "%Y%m%d",
    *(pattern.replace("b", case) for pattern in ("%d-%b-%Y", "%b-%d-%Y") for case in "bB"),
]
# .NET and OData: milliseconds since 1970 in UTC, and the offset of the place where that was.
_DOT_NET = r"\\?/Date\((-?\d{1,18})(?:([+-])(\d\d)(\d\d))?\)\\?/"
_FIRST, _LAST = "TIMESTAMP '0001-01-01'", "TIMESTAMP '9999-12-31 23:59:59.999999'"


@frozen
class Clock:
    """A clock is the time zone of a field's local times, and the choice for those that occur twice."""

    zone: str = "UTC"
    ambiguous: AmbiguousTime | None = None

    def to_utc(self, local: str) -> str:
        """Return SQL that is NULL for a time that the zone skips, and for one that it has twice unless one is chosen.

        DuckDB takes the later of two. The offset of the day before gives the earlier.
        """
        if self.zone == "UTC":
            return local
        zone = text(self.zone)
        both = (
            f"{{wall: w, later: timezone({zone}, w), earlier: timezone({zone}, w - INTERVAL 1 DAY) + INTERVAL 24 HOUR}}"
        )
        chosen = f"""CASE WHEN timezone({zone}, u.later) <> u.wall THEN NULL
            WHEN u.earlier = u.later THEN u.later
            WHEN timezone({zone}, u.earlier) <> u.wall THEN u.later
            ELSE {f"u.{self.ambiguous}" if self.ambiguous else "NULL"} END"""
        return _within_years(f"{let(let(local, 'w', both), 'u', chosen)}::TIMESTAMP")


def in_range(value: str, kind: Kind) -> str:
    """Return SQL for a value that has its type already, or NULL unless it is in the years 1 to 9999."""
    first, last = (f"{limit}::DATE" if kind is Kind.DATE else limit for limit in (_FIRST, _LAST))
    return f"CASE WHEN {value} BETWEEN {first} AND {last} THEN {value} END"


def iso(raw: str, kind: Kind, clock: Clock) -> str:
    """Return SQL that types a date or a time in ISO 8601, and is NULL for any other spelling."""
    time = r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
    if kind is Kind.TIME:
        return f"CASE WHEN {spelled(raw, time)} THEN TRY_CAST({raw} AS TIME) END"
    if kind is Kind.DATE:
        return f"""CASE WHEN strlen({raw}) = 10 AND {is_canonical(raw, "DATE")} THEN TRY_CAST({raw} AS DATE)
            WHEN {spelled(raw, f"{_DATE}({_MIDNIGHT})?")} THEN TRY_CAST({raw} AS DATE) END"""
    with_seconds = rf"regexp_replace({raw}, '([T ]\d\d?:\d\d)( ?[Z+U-])', '\1:00\2')"
    instant = rf"TRY_CAST(regexp_replace({with_seconds}, ' ([+Z-])', '\1') AS TIMESTAMPTZ)::TIMESTAMP"
    return f"""CASE
        WHEN {spelled(raw, f"{_DATE}([T ]{time})?")} THEN {clock.to_utc(f"TRY_CAST({raw} AS TIMESTAMP)")}
        WHEN {spelled(raw, f"{_DATE}[T ]{time}{_OFFSET}")} THEN {_within_years(instant)} END"""


def shows_order(raw: str, order: str) -> str:
    """Return SQL that says whether a date can only be read day first (`dm`), or month first (`md`)."""
    return f"(TRY_CAST(regexp_extract({raw}, {text(_YEAR_LAST)}, {order.index('d') + 1}) AS INTEGER) BETWEEN 13 AND 31)"


def moment(raw: str, kind: Kind, clock: Clock, order: str | None) -> str:
    """Return SQL that types any spelling with only one reading, by itself or by the `order` that its column shows."""
    if kind is Kind.TIME:
        return let(_in_24_hours(raw), "t", iso("t", kind, clock))
    first, second = (f"try_strptime(d, '{pattern}')" for pattern in ("%d-%m-%Y", "%m-%d-%Y"))
    either = f"CASE WHEN {first} <> {second} THEN NULL ELSE coalesce({first}, {second}) END"
    one_way = f"try_strptime(d, [{', '.join(map(text, _ONE_WAY))}])"
    year_last = {"dm": first, "md": second, None: either}[order]
    day = let(
        f"regexp_replace(regexp_extract({raw}, {text(_DAY)}), '[ ,./]+', '-', 'g')",
        "d",
        f"CASE WHEN regexp_matches(d, {text(_YEAR_LAST)}) THEN {year_last} ELSE {one_way} END",
    )
    rest = _in_24_hours(f"regexp_replace({raw}, {text(_DAY + '(,? +|T|$)')}, '')")
    spelt = let(f"rtrim(strftime({day}, '%Y-%m-%d ') || {rest})", "t", iso("t", kind, clock))
    return f"CASE WHEN {spelled(raw, _DOT_NET)} THEN {_dot_net(raw, kind)} ELSE {spelt} END"


def parsed(raw: str, kind: Kind, parse_as: str, clock: Clock) -> str:
    """Return SQL that types a date or a time in the format that `parseAs` names."""
    value = _since_epoch(raw, EPOCH_UNITS[parse_as]) if parse_as in EPOCH_UNITS else _strptime(raw, parse_as)
    if kind is Kind.TIMESTAMP:
        is_utc = parse_as in EPOCH_UNITS or re.search(r"%z|(%\w|\b)(Z|UTC|GMT)\b|\+00:?00$", parse_as)
        return value if is_utc else clock.to_utc(value)
    return f"({value})::TIME" if kind is Kind.TIME else _as_date(value)


def _strptime(raw: str, parse_as: str) -> str:
    raw = f"regexp_replace({raw}, 'Z$', '+00')" if parse_as.endswith("%z") else raw
    value = f"try_strptime({raw}, {text(parse_as)})"
    if "%f" in parse_as:
        cut = rf"regexp_replace({raw}, '([.,:]\d{{6}})\d+', '\1')"
        value = f"coalesce({value}, try_strptime({cut}, {text(parse_as)}))"
    # strptime takes the word "epoch", and reads the year 26 where %Y is given two digits.
    has_year = f"year(p) >= 1000 OR (year(p) >= 1 AND contains({raw}, printf('%04d', year(p))))"
    return let(f"{value}::TIMESTAMP", "p", rf"CASE WHEN regexp_matches({raw}, '\d') AND ({has_year}) THEN p END")


def _dot_net(raw: str, kind: Kind) -> str:
    millis, sign, hours, minutes = (f"regexp_extract({raw}, {text(_DOT_NET)}, {group})" for group in range(1, 5))
    instant = _since_epoch(millis, EPOCH_UNITS["epochMillis"])
    if kind is Kind.TIMESTAMP:
        return instant
    offset = f"TRY_CAST({sign} || {hours} AS INTEGER) * 60 + TRY_CAST({sign} || {minutes} AS INTEGER)"
    return _as_date(f"{instant} + to_minutes(coalesce({offset}, 0))")


def _as_date(value: str) -> str:
    return let(value, "m", "CASE WHEN m::TIME = TIME '00:00' THEN m::DATE END")


def _in_24_hours(raw: str) -> str:
    twelve = f"try_strptime(upper(replace({raw}, ' ', '')), ['%I:%M:%S%p', '%I:%M%p'])"
    return f"coalesce(strftime({twelve}, '%H:%M:%S'), {raw})"


def _since_epoch(raw: str, unit: int) -> str:
    decimals = _decimals(unit)
    # The seventh decimal of a day is more than a microsecond.
    is_exact = spelled(raw, rf"-?\d{{1,18}}(\.\d{{0,{decimals}}}{'[0-9]' if unit <= 10**6 else 0}*)?")
    cut = rf"regexp_extract({raw}, '-?\d+(\.\d{{0,{decimals}}})?')"
    micros = f"TRY_CAST(TRY_CAST({cut} AS DECIMAL(24, 6)) * {unit}::DECIMAL(12, 0) AS BIGINT)"
    # From the year 1 to 9999: beyond that, the unit is the wrong one.
    is_in_range = "e BETWEEN -62135596800000000 AND 253402300799999999"
    return let(micros, "e", f"CASE WHEN {is_exact} AND {is_in_range} THEN make_timestamp(e) END")


def _decimals(unit: int) -> int:
    return min(6, len(str(unit)) - 1)


def is_cut(raw: str, parse_as: str | None) -> str:
    """Return SQL that says whether a time has a digit below the microsecond, which is left out."""
    finer = rf"[.,]\d{{{_decimals(EPOCH_UNITS.get(parse_as or '', 10**6))}}}0*[1-9]"
    return f"CASE WHEN contains({raw}, '.') OR contains({raw}, ',') THEN regexp_matches({raw}, '{finer}') END"


def _within_years(instant: str) -> str:
    """Return SQL that keeps an instant within the years 1 to 9999.

    The first and the last day stand for "always" and "never", so no offset may move them out of the calendar.
    """
    return let(instant, "i", f"CASE WHEN i < {_FIRST} THEN {_FIRST} WHEN i > {_LAST} THEN {_LAST} ELSE i END")
