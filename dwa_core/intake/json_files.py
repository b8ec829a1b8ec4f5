"""Reads JSON and JSON Lines: a list of objects, one object after another, or a list inside an envelope."""

import codecs
from pathlib import Path

from duckdb import DuckDBPyConnection

from dwa_core.intake.lines import as_utf8
from dwa_core.intake.nested import exact, nested_records
from dwa_core.intake.records import MAX_RECORD_BYTES, Records, UnreadableError
from dwa_core.local_sql import text
from dwa_core.project.spec.formats import Format
from dwa_core.project.spec.source import Source

MAX_ENVELOPE_BYTES = 128 * 2**20


def json_records(engine: DuckDBPyConnection, path: Path, source: Source) -> Records:
    """Return the records of a JSON file. An empty file is refused, as that is what a failed export leaves."""
    if not path.stat().st_size:
        raise UnreadableError("it is empty. Write [] for no records or, for JSON Lines, set format.type: jsonl.")
    return jsonl_records(engine, path, source)


def jsonl_records(engine: DuckDBPyConnection, path: Path, source: Source) -> Records:
    return nested_records(engine, json_nodes(engine, path, source.format, source.records_at), source, path)


def converted_records(engine: DuckDBPyConnection, path: Path, source: Source) -> Records:
    """Read JSON Lines that DWA has written from another format."""
    return nested_records(engine, json_nodes(engine, path, Format(), None), source, path)


def json_nodes(
    engine: DuckDBPyConnection, path: Path, spec: Format, records_at: str | None, *, is_whole: bool = False
) -> str:
    """Return a relation with each record as `node`. Nulls, such as a change feed's tombstones, are left out."""
    with path.open("rb") as file:
        is_plain = spec.encoding == "utf-8" and file.read(3) != codecs.BOM_UTF8
    path = path if is_plain else as_utf8(path, spec)
    size, limit = path.stat().st_size, MAX_ENVELOPE_BYTES if records_at or is_whole else MAX_RECORD_BYTES
    nodes = f"""(
        SELECT json AS node FROM read_json_objects({text(path)}, format = 'auto', hive_partitioning = false,
            maximum_object_size = {max(MAX_RECORD_BYTES, min(size + 1, limit))})
        WHERE json::VARCHAR <> 'null')"""
    if not records_at:
        return nodes
    pointer = text("".join(f"/{step}" for step in records_at.removesuffix("[]").split(".")))
    if engine.execute(f"FROM {nodes} WHERE json_type(node, {pointer}) IS DISTINCT FROM 'ARRAY' LIMIT 1").fetchall():
        raise UnreadableError(f'it has no list at "{records_at}". Correct recordsAt, whose case counts.')
    return (
        f"(FROM (SELECT unnest(json_extract({exact('node')}, {pointer})::JSON[]) "
        f"AS node FROM {nodes}) WHERE node IS NOT NULL)"
    )
