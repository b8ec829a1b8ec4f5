"""Reads a file against its source's contract, and writes its typed rows as Parquet."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import duckdb

from dwa_core.errors import DiskFullError, TransientError
from dwa_core.frozen import frozen
from dwa_core.intake.failures import explained
from dwa_core.intake.formats import content_of, format_of, records_of, type_of
from dwa_core.intake.packing import compression_of, require_compression, unpacking
from dwa_core.intake.parquet_files import FILE, fits_as_it_is, parquet_files, with_one_schema
from dwa_core.intake.records import MAX_RECORD_BYTES, Cell, Records, UnreadableError, match_columns, spellings_of
from dwa_core.intake.streams import Bytes, Pieces, Stream
from dwa_core.intake.typed_query import WHOLE_ROW, TypedQuery
from dwa_core.local_engines import Engine
from dwa_core.local_sql import parquet, text
from dwa_core.project.resolve.published import Steps
from dwa_core.project.spec.problems import nearest
from dwa_core.project.spec.source import Source

_SMALL_BYTES = 2**20
_COPIES, _USUAL_PACKING = 3, 50
_SHOWN_CHARACTERS = 80
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@frozen
class Content:
    """A content is one file's typed rows, with what was found while reading them."""

    rows: dict[Steps, Path]
    """Parquet for each level, with the columns of its `layout`. Those that are wholly NULL may be left out.

    Records are in their order. A rejected one stays in, so that loads can spare its key. Its bad values
    are NULL, and `dwa_rejected_fields` lists their keys as `,a,b,`, in the rows of its lists too.
    """
    rows_read: int
    fields_found: tuple[str, ...]
    ignored_columns: tuple[str, ...]
    rows_rejected: int = 0
    invalid_values: Path | None = None
    """Parquet: `row_number`, `field`, `value` and `reason` of each bad value."""
    first_rejection: str | None = None
    lines_skipped: int = 0
    """Lines that are neither the header nor a record: titles, empty rows, repeated headers and trailers."""
    fields_cut: Sequence[str] = ()
    """The fields in which a time was finer than a microsecond."""
    index: Path | None = None
    """Parquet: the hashes of all rows, if a `Prover` wrote them."""


Prover = Callable[[Path, TypedQuery], tuple[int, Path] | None]
"""Proves typed Parquet while it hashes it. Gives the number of rows and their index, or None if it has not."""


class _UnaccountedError(Exception):
    """A quick reading has left some lines of the file out."""


class Reader:
    """A reader types one file after another, in one DuckDB and one scratch folder."""

    def __init__(self, scratch: Path, spill: str = "spill") -> None:
        self.scratch, self._spill = scratch, scratch / spill
        self._compression = "snappy"
        """The codec of what it writes. Once a file is streamed, room counts for more than time."""
        self._engine = Engine(self._spill)
        self._is_light = True
        """It has read only small files, so its engine holds on to little memory."""
        self.is_typing = False
        """Whether its engine is at the one statement that takes nearly all of a file's time."""

    @property
    def engine(self) -> duckdb.DuckDBPyConnection:
        return self._engine.connection

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._engine.close(is_reusable=self._is_light and not failure)

    def read(
        self,
        source: Source,
        name: str,
        copy: Path,
        may_lack: Collection[str],
        pieces: Pieces | None = None,
        prove: Prover | None = None,
    ) -> Content:
        """Read the local copy of the file `name`, writing beside it. Raises UnreadableError.

        A file that `is_streamed` has no copy yet, and is read from its `pieces`.
        """
        read = partial(self._stream, pieces) if pieces else partial(self._read, prove)
        self._is_light = self._is_light and not pieces and copy.stat().st_size < _SMALL_BYTES
        try:
            try:
                return read(source, name, copy, may_lack)
            except DiskFullError:
                raise
            except TransientError:
                # A large envelope, or very many columns, need more at once.
                self.engine.execute("RESET memory_limit")
                return read(source, name, copy, may_lack)
        except UnreadableError:
            self._restart()
            raise

    def read_together(self, source: Source, names: Mapping[Path, str]) -> dict[Path, Content]:
        """Return the contents of those small copies that are sound Parquet of the declared types.

        A few queries prove them all. Any other file is left to `read`, as are all if one is damaged.
        """
        contents = {}
        try:
            for copies in with_one_schema(self.engine, [copy for copy in names if _may_fit(source, names[copy])]):
                records = records_of(self.engine, copies[0], source, "parquet")
                query = TypedQuery(replace(records, relation=parquet_files(copies), carried=[FILE]), source)
                if len(records.cells) == len(source.fields) and query.converts_nothing:
                    for count, invalid, _, name in self.engine.execute(query.proof()).fetchall():
                        if not invalid:
                            contents[Path(name)] = Content({(): Path(name)}, count, tuple(records.cells), ())
        except (duckdb.Error, UnreadableError):
            self._restart()
        return contents

    def _restart(self) -> None:
        """Take a new engine. Some damage makes DuckDB refuse all further work, which would hold the next files too."""
        self._engine.close()
        self._engine = Engine(self._spill)

    def _read(self, prove: Prover | None, source: Source, name: str, copy: Path, may_lack: Collection[str]) -> Content:
        file_type, copy = content_of(format_of(source), name, copy)
        with explained(name, file_type, source.format.encoding):
            if source.complete_when and not copy.stat().st_size:
                return self._no_rows(source, copy)
            records = records_of(self.engine, copy, source, file_type)
            _require_fields(source, first := _with_folders(records, source, name), may_lack)
            if not records.retry:
                return self._typed(source, first, copy, prove)
            with suppress(duckdb.InvalidInputException, duckdb.NotImplementedException, _UnaccountedError):
                return self._typed(source, first, copy)
            return self._typed(source, _with_folders(records.retry(), source, name), copy)

    def _stream(self, pieces: Pieces, source: Source, name: str, head: Path, may_lack: Collection[str]) -> Content:
        from dwa_core.intake.csv_files import csv_records

        def plain() -> Iterator[bytes]:
            return pieces() if compression == "none" else unpacking(compression, BufferedReader(Bytes(pieces())))[1]

        head.write_bytes(next(pieces(), b""))
        require_compression(compression := compression_of(source.format, name), head)
        stream, self._compression = Stream(plain, head, source.format), "zstd"
        with explained(name, "csv", source.format.encoding), stream.scanned():
            records = _with_folders(csv_records(self.engine, head, source, stream), source, name)
            _require_fields(source, records, may_lack)
            return self._typed(source, records, head)

    def _no_rows(self, source: Source, copy: Path) -> Content:
        """Return the content of an empty part, which is complete because its marker says so."""
        return self._typed(source, records_of(self.engine, copy, source, "jsonl"), copy)

    def inspect(self, source: Source, name: str, size: int, tail: Callable[[int], bytes]) -> Content | None:
        """Return the content of a Parquet file from its footer alone, or None if its rows need converting."""
        with suppress(duckdb.Error, UnreadableError):
            if not _may_fit(source, name):
                return None
            if (length := int.from_bytes(tail(8)[:4], "little") + 8) > min(size, MAX_RECORD_BYTES):
                return None
            with (shell := self.scratch / "footer").open("wb") as file:
                file.write(b"PAR1")
                file.seek(size - length)
                file.write(tail(length))
            if not fits_as_it_is(self.engine, shell):
                return None
            records = records_of(self.engine, shell, source, "parquet")
            if len(records.cells) == len(source.fields) and TypedQuery(records, source).converts_nothing:
                count = self._one(f"SELECT num_rows FROM parquet_file_metadata({text(shell)})")[0]
                return Content({}, count, tuple(records.cells), ())
        return None

    def _typed(self, source: Source, records: Records, copy: Path, prove: Prover | None = None) -> Content:
        levels = {(): records, **records.lists}
        found = tuple(key for level in levels.values() for key in level.cells)
        # An extraction has no undeclared column but its cursor, or those of an earlier declaration.
        ignored = () if source.extract else tuple(records.ignored)
        queries = {steps: TypedQuery(level, source) for steps, level in levels.items()}
        if queries[()].converts_nothing:
            if prove and (proved := prove(copy, queries[()])):
                count, index = proved
                return Content({(): copy}, count, found, ignored, index=index)
            count, invalid = self._one(queries[()].proof())[:2]
            if not invalid:
                return Content({(): copy}, count, found, ignored)
        rows = {steps: copy.with_name(f"{copy.name}.rows{number}") for number, steps in enumerate(levels)}
        written = [self._write(queries[steps], level, rows[steps]) for steps, level in levels.items()]
        if (faulty := list(filter(None, written))) and records.lists:
            self._reject_whole_records(rows)
        count, rejected = self._one(f"SELECT count(*), count(dwa_rejected_fields) FROM {parquet(rows[()])}")
        cut = [key for steps, query in queries.items() for key in query.fields_cut(self.engine, parquet(rows[steps]))]
        content = Content(rows, count, found, ignored, rejected, lines_skipped=records.lines_skipped, fields_cut=cut)
        if not faulty:
            return content
        details = copy.with_name(f"{copy.name}.invalid")
        self._copy(" UNION ALL ".join(f"({query.invalid_values()})" for query in faulty), details)
        row, field, value, reason = self._one(
            f"SELECT * EXCLUDE (rejects) FROM {parquet(details)} ORDER BY rejects DESC, 1, 2 LIMIT 1"
        )
        what = ":" if field == WHOLE_ROW else f', field {field}: "{value[:_SHOWN_CHARACTERS]}"'
        return replace(
            content, invalid_values=details, first_rejection=f"row {row}{what} {reason}" if rejected else None
        )

    def _write(self, query: TypedQuery, records: Records, rows: Path) -> TypedQuery | None:
        """Write one level's typed rows. Return the query that it used, if some values are not valid."""
        faults = f"SELECT bool_or(dwa_has_invalid), count(dwa_rejected_fields) FROM {parquet(rows)}"
        self.is_typing = True
        try:
            count = self._copy(query.rows(), rows)
        finally:
            self.is_typing = False
        if records.adds_up and not records.adds_up(count):
            raise _UnaccountedError
        if (found := self._one(faults))[0]:
            query = query.thorough(self.engine)
            self._copy(query.rows(), rows)
            found = self._one(faults)
        return query if any(found) else None

    def _reject_whole_records(self, rows: dict[Steps, Path]) -> None:
        numbered = {
            steps: f"(SELECT *{'' if steps else ', file_row_number + 1 AS dwa_row'} FROM {parquet(path)})"
            for steps, path in rows.items()
        }
        parts = (f"SELECT dwa_row, dwa_rejected_fields AS keys FROM {query}" for query in numbered.values())
        self.engine.execute(f"""CREATE OR REPLACE TEMP TABLE rejected AS
            SELECT dwa_row, string_agg(DISTINCT keys, '' ORDER BY keys) AS keys FROM ({" UNION ALL ".join(parts)})
            WHERE keys IS NOT NULL GROUP BY dwa_row""")
        for steps, path in rows.items():
            query = f"""SELECT l.* REPLACE (r.keys AS dwa_rejected_fields)
                FROM {numbered[steps]} AS l LEFT JOIN rejected AS r USING (dwa_row) ORDER BY l.dwa_row"""
            self._copy(query, marked := path.with_name(f"{path.name}.marked"))
            marked.replace(path)

    def _copy(self, query: str, path: Path) -> int:
        path.unlink(missing_ok=True)  # DuckDB would keep it until the new one is whole.
        return int(self._one(f"COPY ({query}) TO {text(path)} (FORMAT parquet, COMPRESSION {self._compression})")[0])

    def _one(self, sql: str) -> tuple[Any, ...]:
        return self.engine.execute(sql).fetchall()[0]


def _may_fit(source: Source, name: str) -> bool:
    """Return whether a file's name and its source's fields allow its rows to be kept as they are."""
    is_flat = not any(field.path or field.level or set(field.key) & set('"\\') for field in source.fields)
    return is_flat and type_of(source.format, name) == "parquet" and compression_of(source.format, name) == "none"


def is_streamed(source: Source, name: str, size: int, room: int) -> bool:
    """Return whether a file is a CSV whose copies might not fit in this many bytes, and is no zip archive."""
    spec = format_of(source)
    growth = {"none": 1, "zip": 0}.get(compression_of(spec, name), _USUAL_PACKING)
    return type_of(spec, name) == "csv" and _COPIES * growth * size > room


def folder_values(path: str) -> dict[str, str]:
    """Return the names and values of the folders in a path that are named like `country=NO`."""
    pairs = (folder.partition("=") for folder in path.split("/")[:-1])
    return {unquote(name): unquote(value) for name, equals, value in pairs if equals}


def _with_folders(records: Records, source: Source, path: str) -> Records:
    """Add the fields that the file lacks, but that the names of its folders give."""
    values = folder_values(path)
    names, lacking = (
        list(values),
        [field for field in source.fields if field.key not in records.cells and not field.level],
    )
    found = {key: values[names[tiers[0][0]]] for key, tiers in match_columns(spellings_of(lacking), names).items()}
    if not found or not records.cells:
        return records
    cells = {
        key: Cell("NULL::VARCHAR" if value in ("", _NO_PARTITION) else text(value)) for key, value in found.items()
    }
    return replace(records, cells=records.cells | cells, is_typed_parquet=False)


def _require_fields(source: Source, records: Records, may_lack: Collection[str]) -> None:
    found = {key for level in (records, *records.lists.values()) for key in level.cells}
    missing = [field.key for field in source.fields if field.key not in found and field.key not in may_lack]
    if any(field.level for field in source.fields) and not records.lists:
        raise UnreadableError("its format has no lists, but the source declares some. Deliver it as JSON or Parquet.")
    if not missing and found:
        return
    missing = missing or [field.key for field in source.fields]
    listed = ", ".join(f'"{key}"' for key in missing[:20])
    fix = "Deliver it with that column, or set optional: true or alsoKnownAs on the field."
    if not found:
        fix = "It has none of the fields: check path, recordsAt, format.header, delimiter, lineEnd and encoding."
    elif close := nearest(missing[0], records.ignored):
        fix = (
            f'If that is "{close}", add alsoKnownAs: '
            f"[{close.rpartition('.')[2] if records.faults else close}] to the field."
        )
    raise UnreadableError(f"it lacks the field{'s' * (len(missing) > 1)} {listed}. {fix}")
