"""Writes the rows of a source's table or query as typed Parquet."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dwa_core.extract.addresses import Address
from dwa_core.extract.connection import Connection
from dwa_core.extract.cursors import Cursor
from dwa_core.extract.databases import Column, Database, Kind, Position, database_of
from dwa_core.frozen import frozen
from dwa_core.project.spec.columns import column_for, missing_column
from dwa_core.project.spec.source import EPOCH_UNITS, Source
from dwa_core.project.spec.types import DataType
from dwa_core.project.spec.types import Kind as FieldKind

_GROUP_BYTES = 16 * 2**20
_DAYS = range(-719_162, 2_932_897)
"""The days of the years 1 to 9999, counted from 1970."""
_ARROW_TYPES: dict[Kind, pa.DataType] = {
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "instant": pa.timestamp("us", "UTC"),
}


@frozen
class Fetched:
    """This describes the file that an extraction has written."""

    row_count: int
    fields: Sequence[str]
    """The keys of the fields that the database has."""
    cursor: Cursor | None
    start: Position | None


class _MisfitError(Exception):
    """A value does not fit the type that its column has been written with so far."""


def fetch(source: Source, address: Address, reached: Callable[[Sequence[str]], Position | None], path: Path) -> Fetched:
    """Write the rows that follow a position, or all. They come from one statement, and so from one moment.

    `reached` gives that position, for the keys of the fields that the database turns out to have.

    What comes as text is given its type again. A column in which some value does not fit stays text, so that intake
    judges that value as it would in any file.
    """
    assert source.extract
    misfits: set[str] = set()
    while True:
        with Connection(address, source.extract.timeout) as connection:
            try:
                own = _Fetch(source, database_of(connection), misfits)
                return own.write(reached(own.fields), path)
            except _MisfitError:
                continue


def check(source: Source, address: Address) -> None:
    """Raise unless the database answers, and has the source's columns."""
    assert source.extract
    with Connection(address, source.extract.timeout) as connection:
        _Fetch(source, database_of(connection), set())


class _Fetch:
    """This is one attempt at an extraction. `misfits` has the fields that earlier attempts could not type."""

    def __init__(self, source: Source, database: Database, misfits: set[str]) -> None:
        assert source.extract
        self._source, self._extract, self._database, self._misfits = source, source.extract, database, misfits
        self._columns: dict[str, Column] = {}
        """The database's columns, by their names in the file."""
        self._types: dict[str, pa.DataType | None] = {}
        found = database.columns(self._extract)
        self._found, self._names = {column.name: column for column in found}, [column.name for column in found]
        for field in source.fields:
            if name := column_for(field.spellings, self._names):
                self._columns[field.key] = self._found[name]
                self._types[field.key] = _arrow_type(self._found[name].kind, field.data_type)
            elif not field.optional:
                raise missing_column(field.key, self._names)
        if not self._columns:
            raise missing_column(source.fields[0].key, self._names)
        self.fields = list(self._columns)
        self._cursor = self._find_cursor()

    def write(self, position: Position | None, path: Path) -> Fetched:
        database, cursor = self._database, self._cursor
        start = cursor.start(position) if cursor else None
        values = ", ".join(f"{self._value(key)} AS c{number}" for number, key in enumerate(self._columns))
        query = f"SELECT {values} FROM {database.relation(self._extract)}"
        if cursor and start is not None:
            query += f" WHERE {database.since(self._columns[cursor.name], start)}"
        groups = _grouped(database.connection.stream(query, database.setup(self._extract, self._source.time_zone)))
        first = self._typed(next(groups))
        count, known = first.num_rows, len(self._misfits)
        ranged = [field.name for field in first.schema if not pa.types.is_string(field.type)]
        options = {"use_dictionary": False, "store_decimal_as_integer": True, "write_statistics": ranged}
        with pq.ParquetWriter(path, first.schema, **options) as writer:
            writer.write_table(first)
            for group in map(self._typed, groups):
                if len(self._misfits) > known:
                    raise _MisfitError
                writer.write_table(group)
                count += group.num_rows
        return Fetched(count, self.fields, cursor, start)

    def _value(self, key: str) -> str:
        database, column = self._database, self._columns[key]
        is_odd = key in self._misfits and column.kind in database.AS_TEXT_IF_ODD
        return database.as_text(column) if is_odd else database.value(column)

    def _find_cursor(self) -> Cursor | None:
        """Find the cursor's column. If no field has it, it is added to the file."""
        if not (wanted := self._extract.cursor):
            return None
        if not (name := column_for([wanted], self._names)):
            raise missing_column(wanted, self._names)
        column = self._found[name]
        key = next((key for key, fetched in self._columns.items() if fetched is column), name)
        self._columns[key] = column
        self._types.setdefault(key, _ARROW_TYPES.get(column.kind))
        kind = self._database.cursor_kind(self._extract, column)
        return Cursor(key, kind, self._extract.overlap, self._source.time_zone)

    def _typed(self, group: pa.Table) -> pa.Table:
        keys = list(self._columns)
        return pa.Table.from_arrays([self._typed_column(*pair) for pair in zip(keys, group.columns, strict=True)], keys)

    def _typed_column(self, key: str, fetched: pa.ChunkedArray) -> pa.ChunkedArray:
        column, wanted = self._columns[key], self._types[key]
        values = self._database.received(column, fetched)
        if key not in self._misfits and column.kind in self._database.AS_TEXT_IF_ODD and _has_odd_times(values):
            self._misfits.add(key)
            raise _MisfitError
        if not (wanted and pa.types.is_string(values.type)):
            return values
        if key not in self._misfits:
            try:
                # Straight to an integer, Arrow would read 0x1F as 31.
                return (values.cast(pa.decimal128(38)) if wanted == pa.int64() else values).cast(wanted)
            except pa.ArrowInvalid:
                self._misfits.add(key)
        # As text, 1.234 could be thousands. A fourth decimal takes that doubt from a number.
        return pc.replace_substring_regex(values, r"^-?\d{1,3}\.\d{3}$", r"\00") if column.kind == "number" else values


def _arrow_type(kind: Kind, declared: DataType) -> pa.DataType | None:
    """Return the type for a column that comes as text. An exact number takes its field's, if that loses nothing."""
    if kind == "number" and declared.kind is FieldKind.DECIMAL:
        return pa.decimal128(declared.precision, declared.scale)
    return pa.int64() if kind == "number" and declared.kind is FieldKind.INTEGER else _ARROW_TYPES.get(kind)


def _has_odd_times(times: pa.ChunkedArray) -> bool:
    is_date = pa.types.is_date(times.type)
    ends = pc.min_max(times.cast(pa.int32() if is_date else pa.int64())).as_py().values()
    return any(end // (1 if is_date else EPOCH_UNITS["epochDays"]) not in _DAYS for end in ends if end)


def _grouped(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Gather batches into row groups."""
    group, size = list[pa.RecordBatch](), 0
    for batch in batches:
        if size >= _GROUP_BYTES:
            yield pa.Table.from_batches(group)
            group, size = [], 0
        group.append(batch)
        size += batch.get_total_buffer_size()
    yield pa.Table.from_batches(group)
