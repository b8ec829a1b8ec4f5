"""Brings the result of a user's query onto the local disk as Parquet, with its types and in its order."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import Any

import duckdb

from dwa_core.errors import DwaError
from dwa_core.local_sql import local_duckdb, quoted, text
from dwa_core.warehouse.interfaces import ResultColumn, WarehouseError
from dwa_core.warehouse.meters import Meter

_MOST_DIGITS, _LONGEST_LINE = 38, 2**25
_TYPES = {
    r"bool(ean)?": "BOOLEAN",
    r"(tiny|small|big)?int(eger|\d)?|long|short|byte": "BIGINT",
    r"(decimal|numeric|number)(\(.*\))?": "DECIMAL",
    r"double.*|float\d?|real": "DOUBLE",
    r"date": "DATE",
    r"timestamp(tz|_l?tz).*|datetimeoffset": "TIMESTAMPTZ",
    r"(timestamp|datetime).*": "TIMESTAMP",
    r"time(\(\d\))?": "TIME",
    r"bytea|(var)?binary": "BLOB",
}
"""DuckDB's type for each of a server's. All others come as text."""


@contextmanager
def local_engine(folder: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Give a DuckDB for converting files, which spills into a folder."""
    try:
        with local_duckdb(temp_directory=str(folder / "spill")) as engine:
            engine.execute("SET TimeZone = 'UTC'")
            yield engine
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except duckdb.Error as error:
        raise DwaError(f"The result could not be written: {str(error).splitlines()[0]}") from None


def reading(path: Path, function: str = "read_parquet", options: str = "") -> str:
    """Return the table of one file, whatever the names of its folders look like."""
    exact = re.sub(r"[*?[]", r"[\g<0>]", path.as_posix())
    return f"{function}({text(exact)}, hive_partitioning = false{options})"


def writing(query: str, path: Path, options: str = "FORMAT parquet") -> str:
    return f"COPY ({query}) TO {text(path)} ({options})"


def unique_names(names: Iterable[str]) -> list[str]:
    """Return the names with a number after each that is taken, as Parquet needs: `id, id` gives `id, id_2`."""
    given = [name or "column" for name in names]
    reserved, found = {name.lower() for name in given}, dict[str, str]()
    for name in given:
        if name.lower() in found:
            numbered = (f"{name}_{number}" for number in count(2))
            name = next(
                candidate
                for candidate in numbered
                if candidate.lower() not in reserved and candidate.lower() not in found
            )
        found[name.lower()] = name
    return list(found.values())


def without_ending(sql: str) -> str:
    """Return SQL without a semicolon that only comments follow, with which DuckDB cannot build on it."""
    encoded, starts = sql.encode(), [start for start, kind in duckdb.tokenize(sql) if kind.name != "comment"]
    while starts and encoded[starts[-1] :].startswith(b";"):
        encoded = encoded[: starts.pop()]
    return encoded.decode()


def save_relation(relation: duckdb.DuckDBPyRelation | None, path: Path) -> None:
    """Write a result of DuckDB itself. What Parquet would round is given a type that it keeps."""
    if relation is None:
        raise no_rows()

    def kept(position: int, name: str, kind: object) -> str:
        value = f"#{position}"
        if str(kind) in ("HUGEINT", "UHUGEINT"):
            value = f"CAST({value} AS DECIMAL(38, 0))"
        elif re.search(r"\b(U?HUGEINT|BIGNUM|INTERVAL|BIT|UNION|TIME WITH TIME ZONE)\b", str(kind)):
            value = f"CAST({value} AS VARCHAR)"
        return f"{value} AS {quoted(name)}"

    relation.project(", ".join(map(kept, count(1), unique_names(relation.columns), relation.types))).write_parquet(
        str(path)
    )


def save_csv(columns: Sequence[ResultColumn], csv: Path, path: Path) -> None:
    """Write the rows that PostgreSQL has copied out as CSV."""
    names = ", ".join(f"c{number}: 'VARCHAR'" for number in range(len(columns)))
    options = (
        f", columns = {{{names}}}, auto_detect = false, header = false, delim = ',', quote = '\"', escape = '\"', "
        f"new_line = '\\n', allow_quoted_nulls = false, max_line_size = {_LONGEST_LINE}, "
        f"buffer_size = {_LONGEST_LINE}, parallel = false"
    )
    _save_typed(columns, reading(csv, "read_csv", options), path)


def save_batches(
    columns: Sequence[ResultColumn], batches: Iterable[Sequence[tuple[Any, ...]]], path: Path, meter: Meter
) -> None:
    """Write the rows that a driver gives. They are kept as text until all are there, as those of PostgreSQL are."""
    import pyarrow
    from pyarrow import parquet

    schema = pyarrow.schema((f"c{number}", pyarrow.string()) for number in range(len(columns)))
    with parquet.ParquetWriter(texts := path.with_name("texts.parquet"), schema) as writer:
        for batch in batches:
            values = [list(map(_as_text, column)) for column in zip(*batch, strict=True)]
            writer.write_table(pyarrow.table(values, schema=schema))
            meter.rows += len(batch)
    _save_typed(columns, reading(texts), path)


def no_rows() -> WarehouseError:
    return WarehouseError("The SQL has no result to save. Write one SELECT.")


def _as_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes | bytearray):
        return f"\\x{value.hex()}"
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def _save_typed(columns: Sequence[ResultColumn], texts: str, path: Path) -> None:
    """Give the columns c0, c1, … of a table of texts their names and types."""
    if not columns:
        raise no_rows()
    kinds = {f"c{number}": _local_type(column) for number, column in enumerate(columns)}
    scales = {f"c{number}": column.scale for number, column in enumerate(columns)}
    with local_engine(path.parent) as engine:
        kinds |= _exact_numbers(engine, texts, kinds, scales)
        values = (
            f"from_hex({name}[3:])" if kind == "BLOB" else f"CAST({name} AS {kind})" for name, kind in kinds.items()
        )
        names = map(quoted, unique_names(column.name for column in columns))
        selected = ", ".join(f"{value} AS {name}" for value, name in zip(values, names, strict=True))
        engine.execute(writing(f"SELECT {selected} FROM {texts}", path))


def _exact_numbers(
    engine: duckdb.DuckDBPyConnection, texts: str, kinds: dict[str, str], scales: dict[str, int | None]
) -> dict[str, str]:
    """Return a type for each column of numbers that keeps all of their digits.

    A sum or a quotient has no declared scale in PostgreSQL, and Snowflake's integers have up to 38 digits.
    """
    numbers = [name for name, kind in kinds.items() if kind in ("DECIMAL", "BIGINT")]
    measures = ", ".join(
        f"[max(length(ltrim(split_part({name}, '.', 1), '-0'))), max(length(split_part({name}, '.', 2))), "
        f"count({name}) - count(TRY_CAST({name} AS {'BIGINT' if kinds[name] == 'BIGINT' else 'DECIMAL(38, 0)'}))]"
        for name in numbers
    )
    found = {}
    measured = engine.execute(f"SELECT {measures} FROM {texts}").fetchall()[0] if numbers else ()
    for name, (whole, fraction, misfits) in zip(numbers, measured, strict=True):
        scale = max(scales[name] or 0, fraction or 0)
        if (whole or 0) + scale > _MOST_DIGITS or (misfits and kinds[name] == "DECIMAL"):
            found[name] = "VARCHAR"
        elif misfits or kinds[name] == "DECIMAL":
            found[name] = f"DECIMAL({_MOST_DIGITS}, {scale})"
    return found


def _local_type(column: ResultColumn) -> str:
    name = column.type.lower()
    return next((own for pattern, own in _TYPES.items() if re.fullmatch(pattern, name) and "[" not in name), "VARCHAR")
