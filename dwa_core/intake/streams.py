"""Reads a text file that is too large to copy. Each query on its records reads it from storage again."""

import codecs
import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from dwa_core.intake import lines
from dwa_core.intake.records import DAMAGE, MAX_RECORD_BYTES
from dwa_core.intake.splitting import CELL
from dwa_core.project.spec.formats import Format

Pieces = Callable[[], Iterator[bytes]]
"""Gives a file's bytes from its start, as often as it is called."""

HEAD_BYTES = 4 * 2**20
_CHARACTERS_AT_ONCE = 2**20
_RELATION = "streamed_records"


class Bytes(io.RawIOBase):
    """This presents pieces of bytes as a file that can only be read."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest, self._position = pieces, memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(filter(None, self._pieces), b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        self._position += count
        return count


class Stream:
    """A stream is a text file of which only the start is on the disk, as `head`."""

    def __init__(self, pieces: Pieces, head: Path, spec: Format) -> None:
        self._pieces, self._head, self._spec = pieces, head, spec
        self._failure: BaseException | None = None
        self.trailer_lines = 0
        """Known once the body has been read to its end."""
        with io.BufferedReader(Bytes(pieces())) as file:
            head.write_bytes(file.read(HEAD_BYTES))

    def body(self, skip: int) -> io.TextIOBase:
        """Open the text without its first lines and its trailer."""
        return _Text(self._without_trailer(self._text(lines.length_of(self._head, self._spec, skip))))

    def _text(self, skipped: int) -> Iterator[str]:
        for piece in codecs.iterdecode(self._pieces(), lines.encoding_of(self._spec)):
            yield from (piece[at : at + _CHARACTERS_AT_ONCE] for at in range(skipped, len(piece), _CHARACTERS_AT_ONCE))
            skipped = max(0, skipped - len(piece))

    def _without_trailer(self, pieces: Iterator[str]) -> Iterator[str]:
        last, length = deque[str](), 0
        most = MAX_RECORD_BYTES if self._spec.skip_last_rows else _CHARACTERS_AT_ONCE
        for piece in pieces:
            last.append(piece)
            length += len(piece)
            while length - len(last[0]) >= most:
                length -= len(last[0])
                yield last.popleft()
        kept, self.trailer_lines = lines.without_trailer("".join(last).encode(), self._spec)
        tail = kept.decode()
        yield from (tail[at : at + _CHARACTERS_AT_ONCE] for at in range(0, len(tail), _CHARACTERS_AT_ONCE))

    def as_relation(
        self, engine: duckdb.DuckDBPyConnection, batches: Callable[[], Iterable[list[str]]], columns: list[str]
    ) -> str:
        """Offer DuckDB records that have a cell for each column and one for their damage. An empty cell is NULL."""

        def noting_failure() -> Iterator[list[str]]:
            try:
                yield from filter(None, batches())
            except (Exception, KeyboardInterrupt) as error:
                self._failure = error
                raise

        engine.register(_RELATION, _Scans(noting_failure, names := [*columns, DAMAGE]))
        cells = ", ".join(f"nullif({name}, '') AS {name}" for name in names)
        return f"(SELECT {cells} FROM {_RELATION})"

    @contextmanager
    def scanned(self) -> Iterator[None]:
        """Raise what went wrong while the file was read, of which DuckDB keeps only the text."""
        try:
            yield
        except duckdb.Error:
            if self._failure:
                raise self._failure from None
            raise


class _Text(io.TextIOBase):
    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces

    def read(self, size: int | None = -1, /) -> str:
        """Return the next piece, whatever its size."""
        return next(self._pieces, "")


class _Scans:
    """This gives DuckDB a new Arrow stream for each query."""

    def __init__(self, batches: Callable[[], Iterator[list[str]]], names: list[str]) -> None:
        import pyarrow as pa

        self._batches, self._schema = batches, pa.schema([(name, pa.string()) for name in names])

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        import pyarrow as pa

        return pa.RecordBatchReader.from_batches(
            self._schema, map(self._as_arrow, self._batches())
        ).__arrow_c_stream__()

    def _as_arrow(self, records: list[str]) -> object:
        import pyarrow as pa
        import pyarrow.compute as pc

        joined, gap = (string.encode(errors="surrogatepass") for string in (CELL.join(records), CELL))
        cells = pc.split_pattern(pa.array([joined]), gap).values.cast(pa.string())
        rows = pa.FixedSizeListArray.from_arrays(cells, width := len(self._schema))
        return pa.record_batch([pc.list_element(rows, position) for position in range(width)], schema=self._schema)
