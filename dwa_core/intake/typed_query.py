"""Builds the queries that turn one level's records into typed rows, and into a list of their bad values."""

from collections.abc import Collection, Mapping

from duckdb import DuckDBPyConnection

from dwa_core.frozen import frozen
from dwa_core.intake.records import DAMAGE, ERROR_CELL, OWN_NUMBER, Records
from dwa_core.intake.values import Reading, reading, stored_type
from dwa_core.local_sql import quoted, text
from dwa_core.project.spec.source import MASK, Source

WHOLE_ROW = "(row)"
"""Stands for the field, where a row cannot be split into its fields."""


@frozen
class _Test:
    key: str
    value: str
    is_invalid: str
    reason: str
    """SQL for the reason that is recorded."""
    rejects: bool


class TypedQuery:
    """This builds the queries for one level. Field N is `rN` as it stands in the file, and `tN` once typed.

    It takes only standard spellings, unless it is told which conventions each column has `shown`.
    """

    def __init__(self, records: Records, source: Source, shown: Mapping[str, Collection[str]] | None = None) -> None:
        self._records, self._source = records, source
        self._fields = [field for field in source.fields if field.key in records.cells]
        self._readings = [
            reading(
                field, records.cells[field.key], source, f"r{n}", None if shown is None else shown.get(field.key, ())
            )
            for n, field in enumerate(self._fields)
        ]
        self._times = [n for n, read in enumerate(self._readings) if read.is_cut]
        self._tests = [
            _Test(
                field.key,
                f"r{n}",
                _is_invalid(f"r{n}", f"t{n}"),
                _reason(read),
                field.on_invalid == "reject",
            )
            for n, (field, read) in enumerate(zip(self._fields, self._readings, strict=True))
            if read.typed
        ]
        self._tests += [
            _Test(key, sql, f"{sql} IS NOT NULL", text(f"is not {expected}"), True)
            for key, (sql, expected) in records.faults.items()
        ]
        # Which cell of a damaged row is which field is not known, so the row has no values.
        values = [f"if({DAMAGE} IS NULL, {e.raw}, NULL)" if records.has_damage else e.raw for e in self._readings]
        self._damage = [_Test(WHOLE_ROW, "''", f"{DAMAGE} IS NOT NULL", DAMAGE, True)] * records.has_damage
        raw = [
            *(f"{value} AS r{n}" for n, value in enumerate(values)),
            *[DAMAGE] * records.has_damage,
            *records.carried,
            *(sql for sql, _ in records.faults.values()),
        ]
        self._raw = f"(SELECT {', '.join(raw) or '1'} FROM {records.relation})"
        typed = [f"{read.typed or f'r{n}'} AS t{n}" for n, read in enumerate(self._readings)]
        self._both = f"(SELECT {', '.join(['*', *typed])} FROM {self._raw})"

    @property
    def converts_nothing(self) -> bool:
        pairs = zip(self._fields, self._readings, strict=True)
        return self._records.is_typed_parquet and all(
            read.raw == quoted(field.typed_name) and (read.only_checks or not read.typed) for field, read in pairs
        )

    def proof(self) -> str:
        """Return a query that counts all rows and the invalid ones. Its hash decodes every page, which finds damage."""
        counts = ["count(*)", f"count(*) FILTER ({_any(self._tests)})", "max(hash(*COLUMNS('^r[0-9]+$')))"]
        return f"SELECT {', '.join([*counts, *self._records.carried])} FROM {self._both} GROUP BY ALL"

    def is_invalid(self, columns: Mapping[str, str]) -> str:
        """Return the proof's test of a row, given SQL for each column by its name in the file."""
        values = [(field, columns[field.typed_name]) for field in self._fields]
        typed = (
            (sql, reading(field, self._records.cells[field.key], self._source, sql).typed) for field, sql in values
        )
        return " OR ".join(_is_invalid(sql, own) for sql, own in typed if own) or "false"

    def thorough(self, engine: DuckDBPyConnection) -> "TypedQuery":
        """Return the query that takes every clear spelling, after finding each column's decimal mark and date order."""
        blind = TypedQuery(self._records, self._source, {})
        pairs = zip(blind._fields, blind._readings, strict=True)
        clues = {(field.key, name): sql for field, read in pairs for name, sql in read.clues.items()}
        if not clues:
            return blind
        (found,) = engine.execute(
            f"SELECT {', '.join(f'bool_or({sql})' for sql in clues.values())} FROM {blind._raw}"
        ).fetchall()
        shown: dict[str, list[str]] = {}
        for (key, name), is_shown in zip(clues, found, strict=True):
            shown.setdefault(key, []).extend([name] if is_shown else [])
        # A column with no mark of its own has that of the file: with decimal commas, 1.500 is in thousands.
        marks = sorted({name for own in shown.values() for name in own} & {".", ","})
        shown |= {key: marks for key, name in clues if name == "," and not shown[key]}
        return TypedQuery(self._records, self._source, shown)

    def rows(self) -> str:
        columns = [
            f"CAST(t{n} AS {stored_type(field.data_type)}) AS {quoted(field.typed_name)}"
            for n, field in enumerate(self._fields)
        ]
        columns += [f"t{n} IS NOT NULL AND {self._readings[n].is_cut} AS dwa_cut_{n}" for n in self._times]
        rejecting = [test for test in self._tests if test.rejects]
        keys = "".join(f", CASE WHEN {test.is_invalid} THEN {text(test.key + ',')} END" for test in rejecting)
        all_keys = text("".join(f",{field.key}" for field in self._source.fields) + ",")
        damaged = "".join(f"WHEN {test.is_invalid} THEN {all_keys}" for test in self._damage)
        others = [test for test in self._tests if not test.rejects]
        return f"""
            SELECT {"".join(f"{column}, " for column in (*columns, *self._records.carried))}
                CASE {damaged} WHEN {_any(rejecting)} THEN concat(','{keys}) END AS dwa_rejected_fields,
                (dwa_rejected_fields IS NOT NULL AND NOT ({_any(self._damage)})) OR {_any(others)} AS dwa_has_invalid
            FROM {self._both}"""

    def fields_cut(self, engine: DuckDBPyConnection, rows: str) -> list[str]:
        """Return the fields in which the written `rows` have lost digits below a microsecond."""
        if not self._times:
            return []
        (found,) = engine.execute(
            f"SELECT {', '.join(f'bool_or(dwa_cut_{n})' for n in self._times)} FROM {rows}"
        ).fetchall()
        return [self._fields[n].key for n, is_cut in zip(self._times, found, strict=True) if is_cut]

    def invalid_values(self) -> str:
        tests = [*self._tests, *self._damage]
        # A bad value may have slipped from another cell of its row, so its own field does not tell what it is.
        is_sensitive = any(field.classification.sensitive for field in self._source.fields)
        details = ", ".join(f"CASE WHEN {test.is_invalid} THEN {_detail(test, is_sensitive)} END" for test in tests)
        number = "dwa_row" if "dwa_row" in self._records.carried else "row_number() OVER ()"
        return f"""
            SELECT row_number, detail.* FROM (
                SELECT row_number, unnest([{details}]) AS detail
                FROM (SELECT *, {number} AS row_number FROM {self._both})
                WHERE {_any(tests)}
            ) WHERE detail IS NOT NULL"""


def _is_invalid(raw: str, typed: str) -> str:
    """Return SQL for whether the file has a value that typing has turned into NULL."""
    return f"({raw} IS NOT NULL AND {typed} IS NULL)"


def _reason(read: Reading) -> str:
    causes = "".join(f"WHEN {is_cause} THEN {text(cause)} " for is_cause, cause in read.causes.items())
    usual = text(f"is not {read.expected}")
    return f"CASE {causes}ELSE {usual} END" if causes else usual


def _detail(test: _Test, is_sensitive: bool) -> str:
    shown = f"replace(translate(left({test.value}::VARCHAR, 1000), '{OWN_NUMBER}{ERROR_CELL}', ''), chr(0), '\\0')"
    value, reason = (
        text(MASK) if is_sensitive and test.key != WHOLE_ROW else shown,
        test.reason + " || ' (loaded as NULL)'" * (not test.rejects),
    )
    return f"{{field: {text(test.key)}, value: {value}, reason: {reason}, rejects: {test.rejects}}}"


def _any(tests: Collection[_Test]) -> str:
    return " OR ".join(test.is_invalid for test in tests) or "false"
