"""Chooses the reader that a file needs."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path, PurePosixPath

from duckdb import DuckDBPyConnection

from dwa_core.intake.packing import actual_compression, plain_name, unpacked
from dwa_core.intake.records import Records, UnreadableError
from dwa_core.project.spec.formats import FileType, Format
from dwa_core.project.spec.source import Source

# Each is imported when a file needs it. A version of a Delta table comes as one Parquet file.
READERS: dict[FileType, str] = {
    "csv": "csv_files.csv_records",
    "fixed": "fixed_files.fixed_records",
    "json": "json_files.json_records",
    "jsonl": "json_files.jsonl_records",
    "xml": "xml_files.xml_records",
    "parquet": "parquet_files.parquet_records",
    "avro": "avro_files.avro_records",
    "excel": "excel_files.excel_records",
    "delta": "parquet_files.parquet_records",
}
TEXT_TYPES: tuple[FileType, ...] = ("csv", "fixed", "json", "jsonl")
"""The others have an encoding of their own."""
_EXTENSIONS: dict[str, FileType] = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".psv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), "excel"),
    ".json": "json",
    ".xml": "xml",
    ".avro": "avro",
}


def records_of(engine: DuckDBPyConnection, path: Path, source: Source, file_type: FileType) -> Records:
    module, function = READERS[file_type].split(".")
    reader: Callable[..., Records] = getattr(import_module(f"{__package__}.{module}"), function)
    return reader(engine, path, source)


def format_of(source: Source) -> Format:
    """Return a source's format, with the type that the widths of its fields imply."""
    return source.format.model_copy(update={"type": "fixed"}) if source.fields[0].width else source.format


def type_of(spec: Format, name: str) -> FileType | None:
    return spec.type or _EXTENSIONS.get(PurePosixPath(plain_name(name).lower()).suffix)


def content_of(spec: Format, name: str, copy: Path) -> tuple[FileType, Path]:
    """Return a file's format, and its bytes once they are unpacked."""
    inner, plain = unpacked(spec, name, copy)
    file_type, actual = type_of(spec, name) or type_of(spec, inner), actual_compression(plain)
    # A workbook is a zip file in its own right.
    if actual != "none" and (file_type, actual) != ("excel", "zip"):
        fix = f"Set format.compression: {actual}." if plain == copy else "Compress it only once."
        raise UnreadableError(f"it is really a {'workbook or a ' * (actual == 'zip')}{actual} file. {fix}")
    if not file_type:
        raise UnreadableError(f"its extension tells no format. Set format.type to one of {', '.join(READERS)}.")
    return file_type, plain
