"""Turns publications into the files that an engine loads in bulk: one for each level, and those for the ledger."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

import duckdb

from dwa_core.errors import DiskFullError, TransientError
from dwa_core.frozen import frozen
from dwa_core.local_engines import borrowed_engine
from dwa_core.local_sql import local_duckdb, text
from dwa_core.project.resolve.published import Level
from dwa_core.project.spec.types import Kind
from dwa_core.warehouse.interfaces import Publication

# PostgreSQL takes one part while the next is written.
_TEXT_PART = 2**25
# PostgreSQL reads its own text format in two thirds of the time that CSV takes.
_AS_TEXT = r"FORMAT csv, HEADER false, DELIMITER '\t', QUOTE '', ESCAPE '', NULLSTR '\N'"
_SMALL_BYTES = 2**18
_SMALLEST_PART, _MOST_GROWTH, _CELL_BYTES = 2**16, 100, 12


@frozen
class Upload:
    schema: str
    table: str
    columns: list[str]
    path: Path


def uploads(
    publications: Sequence[Publication], form: Literal["text", "parquet"], *, has_time: bool = True
) -> Iterator[Upload]:
    """Give the files for some publications of one source.

    Each file is written beside theirs while the one before it is sent, and removed after its turn.
    """
    local = [publication for publication in publications if publication.rows]
    if not local:
        return
    levels, folder = local[0].published.levels.values(), local[0].rows[()].parent
    config: dict[str, Any] = {
        "preserve_insertion_order": form == "text",
        "temp_directory": str(folder),
        # Rows that wait for their turn to be written would take all that there is.
        **({"memory_limit": "900MB"} if form == "text" else {}),
    }
    is_small = sum(path.stat().st_size for publication in local for path in publication.rows.values()) < _SMALL_BYTES
    opened = borrowed_engine(folder / "upload-spill") if is_small else local_duckdb(**config)
    with opened as engine, ThreadPoolExecutor(1) as writer:
        parts = [
            ("published", level.stored, own) for level in levels for own in _parts(engine, level, local, form, has_time)
        ]
        parts += [("dwa", table, query) for table, query in ledger_rows(local).items()]

        def write(number: int) -> Upload:
            schema, table, query = parts[number]
            path = _written(engine, query, folder / f"{table}_{number}.{form}", form)
            return Upload(schema, table, engine.sql(query).columns, path)

        coming = writer.submit(write, 0)
        for number in range(1, len(parts) + 1):
            upload = coming.result()
            coming = writer.submit(write, number) if number < len(parts) else coming
            yield upload
            upload.path.unlink()


def _written(engine: duckdb.DuckDBPyConnection, query: str, path: Path, form: str) -> Path:
    try:
        rows, options = (_escaped(engine, query), _AS_TEXT) if form == "text" else (query, "FORMAT parquet")
        engine.execute(f"COPY ({rows}) TO {text(path)} ({options})")
    except duckdb.IOException:
        raise DiskFullError("There is too little disk space to prepare the rows.") from None
    except duckdb.OutOfMemoryException:
        raise TransientError("There is too little memory or disk space to prepare the rows.") from None
    return path


def _escaped(engine: duckdb.DuckDBPyConnection, query: str) -> str:
    """Return a query's rows with their text as PostgreSQL's text format spells it."""
    rows, values = engine.sql(query), []
    for name, kind in zip(rows.columns, rows.types, strict=True):
        value = f'"{name}"'
        for character, letter in zip("\\\t\n\r", "\\tnr", strict=True) if kind.id == "varchar" else ():
            value = f"replace({value}, '{character}', '\\{letter}')"
        values.append(value)
    return f"SELECT {', '.join(values)} FROM ({query})"


def ledger_rows(publications: Sequence[Publication]) -> dict[str, str]:
    """Return the query for each table of the ledger that the publications have rows for."""
    queries = {
        "rejected_rows": [_rejected_rows(publication) for publication in publications if publication.invalid_values],
        "shared_rows": [_shared_rows(publication) for publication in publications if publication.shared],
    }
    return {table: " UNION ALL ".join(own) for table, own in queries.items() if own}


def _shared_rows(publication: Publication) -> str:
    return f"""
        SELECT {text(publication.published.source.name)} AS source, {publication.content_id}::BIGINT AS content_id,
            origin_id::BIGINT AS origin_id, first_row, last_row, row_bits, shift
        FROM read_parquet({text(publication.shared)}, hive_partitioning = false)"""


def _rejected_rows(publication: Publication) -> str:
    return f"""
        SELECT {text(publication.published.source.name)} AS source, {publication.content_id}::BIGINT AS content_id,
            {text(publication.path)} AS path, row_number, field, value, reason,
            NULL::VARCHAR AS mapping_group, NULL::VARCHAR AS object_name
        FROM read_parquet({text(publication.invalid_values)}, hive_partitioning = false)"""


def _parts(
    engine: duckdb.DuckDBPyConnection, level: Level, publications: list[Publication], form: str, has_time: bool
) -> list[str]:
    """Return one query for a level's rows or, where their file might not fit on the disk, one for each part of them."""
    # Two parts are there at a time, and a connector may make a copy of its own, to encrypt it.
    most = max(_SMALLEST_PART, min(publication.room for publication in publications) // 6)
    most = min(most, _TEXT_PART) if form == "text" else most
    paths = [publication.rows[level.steps] for publication in publications]
    if sum(path.stat().st_size for path in paths) * _MOST_GROWTH < most:
        return [_rows(level, publications, has_time)]
    sizes = [_written_size(engine, path, form) for path in paths]
    if sum(size for _, size in sizes) < most:
        return [_rows(level, publications, has_time)]
    return [
        f"{_rows(level, [publication], has_time)} WHERE file_row_number >= {start} AND file_row_number < {start + step}"
        for publication, (count, size) in zip(publications, sizes, strict=True)
        for step in [max(1, count * most // size)]
        for start in range(0, count, step)
    ]


def _written_size(engine: duckdb.DuckDBPyConnection, rows: Path, form: str) -> tuple[int, int]:
    """Return the number of rows in a Parquet file, and an estimate of their bytes in an upload."""
    ((count, unpacked, cells),) = engine.execute(f"""
        SELECT sum(row_group_num_rows) FILTER (column_id = 0), sum(total_uncompressed_size), sum(row_group_num_rows)
        FROM parquet_metadata({text(rows)})""").fetchall()
    return count or 0, 1 + (unpacked or 0) + (cells or 0) * _CELL_BYTES * (form == "text")


def _rows(level: Level, publications: list[Publication], has_time: bool) -> str:
    schema, selected = ["'dwa_row': {name: 'dwa_row', type: 'BIGINT', default_value: NULL}"], []
    for number, (name, column) in enumerate(level.layout.items()):
        kind = "BIGINT" if column.type.kind is Kind.INTEGER else column.type
        schema.append(f"{text(name)}: {{name: 'f{number}', type: '{kind}', default_value: NULL}}")
        is_text = column.type.kind is Kind.TIME and not has_time
        value = f"strftime(DATE '2000-01-01' + f{number}, '%H:%M:%S.%f')" if is_text else f"f{number}"
        selected.append(f'{value} AS "{column.name}"')
    paths = ", ".join(text(publication.rows[level.steps]) for publication in publications)
    content_ids = [publication.content_id for publication in publications]
    return f"""
        SELECT {", ".join(selected)},
            {content_ids}[file_index::BIGINT + 1]::BIGINT AS dwa_content_id,
            coalesce(dwa_row, file_row_number + 1) AS dwa_row
        FROM read_parquet([{paths}], hive_partitioning = false, schema = MAP {{{", ".join(schema)}}})"""
