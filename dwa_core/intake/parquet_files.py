"""Reads Parquet, whose columns come with types."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from dwa_core.frozen import frozen
from dwa_core.intake.isolation import isolated
from dwa_core.intake.nested import nested_records, unmarked
from dwa_core.intake.packing import check_growth
from dwa_core.intake.records import OWN_NUMBER, Cell, Records, single_columns, unmatched
from dwa_core.local_sql import parquet, quoted, text
from dwa_core.project.resolve.published import Steps
from dwa_core.project.spec.source import Source, SourceField
from dwa_core.project.spec.types import MAX_PRECISION, Kind

# The names that writers give to the groups inside a list or a map.
_WRAPPERS = frozenset({"list", "element", "item", "array", "bag", "array_element", "key_value", "map"})
FILE = "dwa_file"
_MOST_VALUES_TOGETHER = 10**6
_IS_BEYOND_DUCKDB = "type = 'FIXED_LEN_BYTE_ARRAY' AND contains(encodings, 'BYTE_STREAM_SPLIT')"


def parquet_records(engine: DuckDBPyConnection, path: Path, source: Source) -> Records:
    table = ParquetTable.of(engine, path)
    names = list(table.types)
    positions = single_columns(source.fields, names)
    if any(field.level or (field.path and field.key not in positions) for field in source.fields):
        return nested_records(engine, table.nodes(source.time_zone), source, path)
    fields = [field for field in source.fields if field.key in positions]
    cells = {field.key: table.cell(names[positions[field.key]], field, source.time_zone) for field in fields}
    is_typed = set(names) == set(positions) and table.path == path
    return Records(parquet(table.path), cells, unmatched(names, positions.values()), is_typed)


@frozen
class ParquetTable:
    path: Path
    types: dict[str, Any]
    """DuckDB's type for each column."""
    instants: set[Steps]
    """Where there are INT96 timestamps, which are in UTC but do not say so."""
    wide: set[Steps]
    """Where there are decimals of more digits than DuckDB has. It would make doubles of them, so they are now text."""

    @classmethod
    def of(cls, engine: DuckDBPyConnection, path: Path) -> "ParquetTable":
        chunks = engine.execute(f"""
            SELECT path_in_schema, type = 'INT96', {_IS_BEYOND_DUCKDB}, num_values
            FROM parquet_metadata({text(path)})""").fetchall()
        counts: Counter[str] = Counter()
        for name, *_, count in chunks:
            counts[name] += count
        # A column of nothing but one value takes a few bytes, however long it is.
        check_growth(path.stat().st_size, 8 * max(counts.values(), default=0))
        wide, types = set[Steps](), _types(engine, path)
        has_doubles = any("DOUBLE" in str(kind) for kind in types.values())
        if any(is_beyond for _, _, is_beyond, _ in chunks) or (has_doubles and _has_wide_decimals(engine, path)):
            copy = path.with_name(f"{path.name}.plain").absolute()
            wide, path = isolated("it is too large to convert. Split it.", _rewrite, path, copy), copy
            types = _types(engine, path)
        return cls(path, types, {_place(*name.split(", ")) for name, is_int96, *_ in chunks if is_int96}, wide)

    def cell(self, name: str, field: SourceField, zone: str) -> Cell:
        kind, column = self.types[name], quoted(name)
        if kind.id in ("struct", "list", "array", "map"):
            return Cell(unmarked(f"to_json({self._exact(column, kind, (name,), 'UTC')})::VARCHAR"))
        if _place(name) in self.wide:
            return Cell(column, "NUMERIC")
        if kind.id == "blob":
            return Cell(_as_text(column))
        if _place(name) in self.instants and zone != "UTC" and field.data_type.kind is Kind.TIMESTAMP:
            return Cell(f"{column}::TIMESTAMPTZ", "TIMESTAMP WITH TIME ZONE")
        return Cell(column, str(kind))

    def nodes(self, zone: str = "UTC") -> str:
        """Return a relation with each record as JSON."""
        pairs = (f"{text(name)}: {self._exact(quoted(name), kind, (name,), zone)}" for name, kind in self.types.items())
        return f"(SELECT to_json({{{', '.join(pairs)}}}) AS node FROM {parquet(self.path)})"

    def _exact(self, value: str, kind: Any, steps: Steps, zone: str) -> str:
        """Return SQL for a value whose JSON loses nothing. DuckDB's own widens floats, and escapes bytes."""
        inner = f"dwa_{len(steps)}"
        if kind.id == "struct":
            own = {name: f"struct_extract({value}, {text(name)})" for name, _ in kind.children}
            parts = {name: self._exact(own[name], child, (*steps, name), zone) for name, child in kind.children}
            pairs = ", ".join(f"{text(name)}: {sql}" for name, sql in parts.items())
            return value if parts == own else f"CASE WHEN {value} IS NOT NULL THEN {{{pairs}}} END"
        if kind.id in ("list", "array"):
            element = self._exact(inner, kind.children[0][1], (*steps, "element"), zone)
            return value if element == inner else f"list_transform({value}, lambda {inner}: {element})"
        if kind.id == "map":
            element = self._exact(inner, kind.children[1][1], (*steps, "value"), zone)
            values = f"list_transform(map_values({value}), lambda {inner}: {element})"
            return value if element == inner else f"map(map_keys({value}), {values})"
        if kind.id == "decimal" or _place(*steps) in self.wide:
            return f"'{OWN_NUMBER}' || {value}::VARCHAR"
        if _place(*steps) in self.instants and zone != "UTC":
            return f"{value}::TIMESTAMPTZ"
        return {"float": f"{value}::VARCHAR::DOUBLE", "blob": _as_text(value)}.get(kind.id, value)


def fits_as_it_is(engine: DuckDBPyConnection, path: Path) -> bool:
    """Return whether a footer shows nothing that only intake can read or judge, such as a day before the year 1."""
    is_outside = r"regexp_matches(concat(stats_min_value, ' ', stats_max_value), '\(BC\)|infinity|\d{5}-')"
    query = f"FROM parquet_metadata({text(path)}) WHERE {_IS_BEYOND_DUCKDB} OR (type LIKE 'INT%' AND {is_outside})"
    return not _has_wide_decimals(engine, path) and not engine.execute(f"{query} LIMIT 1").fetchall()


def with_one_schema(engine: DuckDBPyConnection, paths: Sequence[Path]) -> list[list[Path]]:
    """Group files by their schemas. Leave out any that has many values, or an encoding that DuckDB cannot read."""
    if not paths:
        return []
    files = f"[{', '.join(map(text, paths))}]"
    groups = engine.execute(f"""
        SELECT list(file_name ORDER BY file_name) FROM (
            SELECT file_name, list(struct_pack(*COLUMNS(* EXCLUDE file_name)) ORDER BY column_id) AS columns
            FROM parquet_schema({files}) GROUP BY file_name
        ) WHERE file_name IN (
            SELECT file_name FROM parquet_metadata({files}) GROUP BY file_name
            HAVING NOT bool_or({_IS_BEYOND_DUCKDB}) AND sum(num_values) <= {_MOST_VALUES_TOGETHER}
        ) GROUP BY columns""").fetchall()
    return [list(map(Path, names)) for (names,) in groups]


def parquet_files(paths: Sequence[Path]) -> str:
    """Return SQL that reads several files of one schema, with each row's file in the column `FILE`."""
    return f"read_parquet([{', '.join(map(text, paths))}], hive_partitioning = false, filename = '{FILE}')"


def _types(engine: DuckDBPyConnection, path: Path) -> dict[str, Any]:
    return {name: kind for name, kind, *_ in engine.execute(f"FROM {parquet(path)} LIMIT 0").description}


def _has_wide_decimals(engine: DuckDBPyConnection, path: Path) -> bool:
    return bool(engine.execute(f"FROM parquet_schema({text(path)}) WHERE precision > {MAX_PRECISION}").fetchall())


def _as_text(blob: str) -> str:
    """Return SQL for bytes as text. Those that are no text keep DuckDB's escapes, which lose nothing."""
    return f"coalesce(CASE WHEN NOT contains(try(decode({blob})), chr(0)) THEN decode({blob}) END, {blob}::VARCHAR)"


def _place(*names: str) -> Steps:
    return (names[0], *(name for name in names[1:] if name not in _WRAPPERS))


def _rewrite(path: Path, copy: Path) -> set[Steps]:
    """Write a file again through Arrow, in plain encodings and with wide decimals as text. Return where those are."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    wide: set[Steps] = set()

    def plain(field: pa.Field, above: Steps) -> pa.Field:
        kind, steps = field.type, (*above, field.name)
        if pa.types.is_decimal(kind) and kind.precision > MAX_PRECISION:
            wide.add(_place(*steps))
            kind = pa.string()
        elif pa.types.is_struct(kind):
            kind = pa.struct([plain(child, steps) for child in kind])
        elif pa.types.is_map(kind):
            kind = pa.map_(kind.key_field, plain(kind.item_field, steps))
        elif hasattr(kind, "value_field"):
            kind = pa.list_(plain(kind.value_field, steps))
        return field.with_type(kind)

    with pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
        schema = pa.schema([plain(column, ()) for column in file.schema_arrow])
        with pq.ParquetWriter(copy, schema) as writer:
            for batch in file.iter_batches(use_threads=False):
                writer.write_batch(batch.cast(schema))
    return wide
