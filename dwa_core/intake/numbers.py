"""Parses numbers, as DuckDB SQL. DuckDB's casts round and take `1_000`, so each is guarded by a spelling."""

from dwa_core.intake.records import is_canonical, let, spelled
from dwa_core.local_sql import text
from dwa_core.project.spec.types import DataType, Kind

_MARKS = {".": r"\.", ",": ","}
# Three digits after the only mark: a fraction, or thousands.
EITHER = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
NOT_WHOLE = r"-?\d+(\.\d+|(\.\d+)?[eE][-+]?\d+)"


def plain_number(raw: str, wanted: DataType, name: str, rounds: bool) -> str:
    """Return SQL that types only those numbers that are right whatever else the column holds."""
    # 1.0 is how spreadsheets and data frames write 1, whereas 1.000 may be a thousand.
    whole, fraction = r"[+-]?\d+(\.00?)?", rf"[+-]?(\d+|\d*\.\d{{0,{99 if rounds else wanted.scale}}}0*)"
    pattern = whole if wanted.kind is Kind.INTEGER else fraction
    tests = [is_canonical(raw, name), spelled(raw, pattern)]
    return f"CASE {' '.join(f'WHEN {test} THEN TRY_CAST({raw} AS {name})' for test in tests)} END"


def is_either(raw: str) -> str:
    """Return SQL that says whether a number with a point could be a fraction or thousands."""
    return f"CASE WHEN {raw}[-4] = '.' THEN {spelled(raw, EITHER)} ELSE false END"


def shows_mark(raw: str, point: str) -> str:
    """Return SQL that says whether a value can only be read with this decimal mark."""
    signed = _signed(raw)
    other = "," if point == "." else "."
    return f"({spelled(signed, _with_mark(point))} AND NOT {spelled(signed, _with_mark(other))})"


def digits(raw: str, point: str | None, doubtful: str) -> str:
    """Return SQL for a number with a point and no grouping.

    `point` is the decimal mark, if it is known. Three digits after one of the `doubtful` marks give NULL.
    """
    branches = [f"WHEN {spelled('v', EITHER.replace('[.,]', f'[{doubtful}]'))} THEN NULL"] if doubtful else []
    for mark in [point] if point else [".", ","]:
        plain = f"replace(regexp_replace(v, {text(rf'[^0-9eE+{_MARKS[mark]}-]')}, '', 'g'), ',', '.')"
        branches.append(f"WHEN {spelled('v', _with_mark(mark))} THEN {plain}")
    return let(_signed(raw), "v", f"CASE {' '.join(branches)} END")


def number(plain: str, wanted: DataType, name: str, rounds: bool) -> str:
    """Return SQL that types the `digits` of a text."""
    # A spreadsheet shows a long whole number as 1.23457E+11, which has lost its last digits.
    is_whole = "NOT contains(lower(n), 'e')" if wanted.kind is Kind.INTEGER else "true"
    return let(plain, "n", f"CASE WHEN {is_whole} AND {_fits(wanted, rounds)} THEN TRY_CAST(n AS {name}) END")


def own_number(raw: str, wanted: DataType, name: str, rounds: bool) -> str:
    """Return SQL that types a number of the format itself.

    A double is its shortest form or, if that has too many decimals, the 15 digits that a double is sure of.
    So 0.1 + 0.2 is 0.3, as in a spreadsheet. From 1e13 on, those digits would not reach the cents.
    """
    double = f"TRY_CAST({raw} AS DOUBLE)"
    sure = f"CASE WHEN abs({double}) < 1e13 AND {double}::VARCHAR = {raw} THEN printf('%.15g', {double}) END"
    is_whole = "(NOT contains(lower(n), 'e') OR abs(TRY_CAST(n AS DOUBLE)) < 2 ** 53)"
    is_valid = f"{spelled('n', _with_mark('.'))} AND {is_whole if wanted.kind is Kind.INTEGER else 'true'}"
    typed = f"CASE WHEN {is_valid} AND {_fits(wanted, rounds)} THEN TRY_CAST(n AS {name}) END"
    return f"list_any_value(list_transform([{raw}, {sure}], lambda n: {typed}))"


def from_base64(raw: str, wanted: DataType) -> str:
    """Return SQL for a decimal as Kafka Connect writes it: its digits as big-endian bytes, with or without a scale."""
    is_object, scale = f"starts_with({raw}, '{{')", 0 if wanted.kind is Kind.INTEGER else wanted.scale
    encoded = f"CASE WHEN {is_object} THEN try({raw} ->> 'value') ELSE {raw} END"
    padded = "unhex(lpad(h, 32, CASE WHEN h >= '8' THEN 'F' ELSE '0' END))"
    whole = let(f"hex(try(from_base64({encoded})))", "h", f"CASE WHEN len(h) BETWEEN 2 AND 32 THEN {padded} END")
    places = f"CASE WHEN {is_object} THEN TRY_CAST(try({raw} ->> 'scale') AS SMALLINT) ELSE {scale} END"
    return f"({whole}::BIT::HUGEINT || 'e' || -({places})::INTEGER)"


def _fits(wanted: DataType, rounds: bool) -> str:
    """Return SQL that says whether the last digit of `n` that is not zero is within the type's scale."""
    figures = "replace(regexp_extract(n, '[0-9.]+'), '.', '')"
    decimals = rf"len(regexp_extract(n, '\.(\d*)', 1)) - len(regexp_extract({figures}, '0*$'))"
    exponent = "coalesce(TRY_CAST(regexp_extract(n, '[eE](.*)', 1) AS INTEGER), 0)"
    scale = 0 if wanted.kind is Kind.INTEGER else wanted.scale
    return "true" if rounds else f"({decimals} - {exponent} <= {scale} OR rtrim({figures}, '0') = '')"


def _with_mark(point: str) -> str:
    mark, other = _MARKS[point], _MARKS["," if point == "." else "."]
    grouped = "|".join(rf"[1-9]\d{{0,2}}({gap}\d{{3}})+" for gap in (other, r"[ \x{a0}\x{202f}]", r"['\x{2019}]"))
    return rf"[+-]?(({grouped}|\d+)({mark}\d*)?|{mark}\d+)([eE][+-]?\d{{1,3}})?"


def _signed(raw: str) -> str:
    """Return SQL that turns a typeset minus, or an accountant's brackets or trailing minus, into a plain sign."""
    return rf"regexp_replace({raw}, '^(?:\x{{2212}}(.*)|\((\d.*)\)|(\d.*)-)$', '-\1\2\3')"
