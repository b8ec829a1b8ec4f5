"""Reads Avro container files through fastavro. Their records become JSON Lines, which DuckDB reads."""

import json
from collections.abc import Callable, Collection
from contextlib import suppress
from decimal import Decimal
from functools import cache, partial
from pathlib import Path
from struct import pack
from typing import Any

from duckdb import DuckDBPyConnection

from dwa_core.intake.isolation import isolated
from dwa_core.intake.json_files import converted_records
from dwa_core.intake.packing import check_growth
from dwa_core.intake.records import OWN_NUMBER, Records, UnreadableError
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.source import Source


def avro_records(engine: DuckDBPyConnection, path: Path, source: Source) -> Records:
    containers = {loose(field.steps[0]) for field in source.fields if len(field.steps) > 1}
    return converted_records(engine, as_json_lines(path, containers), source)


def as_json_lines(path: Path, containers: Collection[str] = ()) -> Path:
    """Return the records as JSON Lines. Bytes under one of the `containers` are JSON, as an event's body may be."""
    lines = path.with_name(f"{path.name}.jsonl").absolute()
    isolated("a block of it is too large to hold in memory. Write smaller blocks.", _convert, path, lines, containers)
    return lines


def _convert(path: Path, lines: Path, containers: Collection[str]) -> None:
    import fastavro

    _keep_times_out_of_range()
    encode, written = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain).encode, 0
    with path.open("rb") as file, lines.open("w", encoding="utf-8") as out:
        reader = fastavro.reader(file)
        schema: Any = reader.writer_schema
        if not isinstance(schema, dict) or schema["type"] != "record":
            raise UnreadableError("its schema is no record. Write records with named fields.")
        bodies = [field["name"] for field in schema["fields"] if loose(field["name"]) in containers]
        shorten = _float_shortener(schema, {}) if '"float"' in json.dumps(schema) else None
        record: Any
        for count, record in enumerate(reader):
            record = shorten(record) if shorten else record
            for name in bodies:
                with suppress(ValueError, TypeError):  # What is no JSON stays, and rejects its row.
                    record[name] = json.loads(record[name], parse_float=OWN_NUMBER.__add__)
            written += out.write(encode(record) + "\n")
            if not count % 64:
                check_growth(file.tell(), written)


@cache
def _keep_times_out_of_range() -> None:
    """Make fastavro give text for a date or a time that Python cannot hold, so that it rejects only its own row."""
    from fastavro.read import LOGICAL_READERS

    def read(usual: Callable[..., Any], kind: str, number: int, *schemas: object) -> Any:
        try:
            return usual(number, *schemas)
        except (OverflowError, ValueError):
            return f"{kind} {number}, out of range"

    readers: dict[str, Any] = LOGICAL_READERS
    for name, usual in list(readers.items()):
        stored_as, _, kind = name.partition("-")
        if stored_as in ("int", "long"):
            readers[name] = partial(read, usual, kind)


def _plain(value: object) -> str:
    """Return the text for a value that JSON has no type for, such as bytes or a decimal."""
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            if b"\0" not in value:
                return value.decode()
        # As bytes from Parquet are shown.
        return "".join(chr(byte) if 32 <= byte < 127 and byte not in b"\\'\"" else f"\\x{byte:02X}" for byte in value)
    return f"{OWN_NUMBER}{value:f}" if isinstance(value, Decimal) else str(value)


def _float_shortener(schema: Any, named: dict[str, Callable[[Any], Any]]) -> Callable[[Any], Any]:
    """Return a function that gives the 32-bit floats in a value their shortest form, so that 0.1 stays 0.1."""
    if isinstance(schema, list):
        branches = [_float_shortener(branch, named) for branch in schema if branch != "float" or "double" not in schema]
        return lambda value: next((new for shorten in branches if (new := shorten(value)) is not value), value)
    kind = schema if isinstance(schema, str) else schema["type"]
    if kind == "float":
        return lambda value: _shortest(value) if isinstance(value, float) else value
    if kind == "array":
        item = _float_shortener(schema["items"], named)
        return lambda value: list(map(item, value)) if isinstance(value, list) else value
    if kind == "map":
        item = _float_shortener(schema["values"], named)
        return lambda value: {key: item(entry) for key, entry in value.items()} if isinstance(value, dict) else value
    if kind == "record":
        fields = {field["name"]: _float_shortener(field["type"], named) for field in schema["fields"]}
        named[schema["name"]] = lambda value: (
            {key: fields[key](entry) for key, entry in value.items()}
            if isinstance(value, dict) and value.keys() == fields.keys()
            else value
        )
        return named[schema["name"]]
    return lambda value: named[kind](value) if kind in named else value


def _shortest(value: float) -> float:
    bits = pack("f", value)
    for digits in range(6, 10):
        with suppress(OverflowError):
            if pack("f", short := float(f"{value:.{digits}g}")) == bits:
                return short
    return value
