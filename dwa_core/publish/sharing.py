"""Stores a large file as its new rows, and runs of rows that it shares with the file before it.

That is only compression. Whenever the hashes of the earlier file are missing, or not its own, a file is stored whole.
"""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from zlib import crc32

import duckdb

from dwa_core.errors import DwaError
from dwa_core.hosting.disk import room
from dwa_core.intake.differences import Hashes, label_of
from dwa_core.intake.reader import Reader
from dwa_core.intake.typed_query import TypedQuery
from dwa_core.ledger.contents import packed
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import File
from dwa_core.ledger.services import Services
from dwa_core.local_sql import parquet
from dwa_core.project.resolve.published import Published
from dwa_core.project.spec.naming import stored_name
from dwa_core.warehouse.interfaces import Publication

FEWEST_ROWS_TO_SHARE = 10_000
FEWEST_BYTES_TO_PROVE = 2**20
_MOST_ORIGINS = 100
_MOST_SERIES = 64
# Two indexes, and what their join spills.
_ROOM_PER_ROW = 100


class Sharing:
    """This compares the files of one arrival, each with the one before it in its series."""

    def __init__(self, services: Services, published: Published, ledger: Ledger, reader: Reader) -> None:
        self._services, self._published, self._ledger, self._reader = services, published, ledger, reader
        self._newest: dict[str, tuple[File, Path]] = {}

    def prove(self, file: File, rows: Path, query: TypedQuery) -> tuple[int, Path] | None:
        """Hash and prove a large file's rows in one scan. Return their number and index, if all are proved valid."""
        if rows.stat().st_size < FEWEST_BYTES_TO_PROVE:
            return None
        engine, whole = self._reader.engine, rows.with_name(f"{file.file_id}.whole")
        # The reader's own proof follows, and says what is wrong.
        with suppress(duckdb.IOException, duckdb.OutOfMemoryException, duckdb.ConversionException):
            ((count,),) = engine.execute(f"SELECT count(*) FROM {parquet(rows)}").fetchall()
            hashes = Hashes(engine, self._published.records, rows, count, file.content_id)
            if self._may_share(count) and hashes.write_proving(whole, _label(file), query.is_invalid):
                return int(count), whole
        whole.unlink(missing_ok=True)
        return None

    def compressed(self, file: File, publication: Publication, whole: Path | None) -> tuple[File, Publication]:
        """Return a file and its rows as they are to be stored. `whole` is any index that `prove` gave for them."""
        if self._may_share(file.rows_read):
            with suppress(duckdb.IOException, duckdb.OutOfMemoryException):
                return self._compared(file, publication, whole)
        return file, publication

    def _may_share(self, count: int) -> bool:
        is_flat = len(self._published.levels) == 1
        return is_flat and count >= FEWEST_ROWS_TO_SHARE and count * _ROOM_PER_ROW <= room(self._reader.scratch)

    def keep(self) -> None:
        """Keep the newest hashes of each series, once their files are committed."""
        for series, (_, index) in self._newest.items():
            with suppress(DwaError, OSError):
                self._services.shelf.keep(series, index)

    def _compared(self, file: File, publication: Publication, whole: Path | None) -> tuple[File, Publication]:
        series, rows = self._series(file), publication.rows[()]
        earlier, index = rows.with_name(f"{file.file_id}-earlier.index"), rows.with_name(f"{file.file_id}.index")
        base, earlier = self._newest.get(series) or (self._fetch(series, earlier), earlier)
        if base and 2 * file.rows_read < base.rows_read and not self._is_snapshot(file):
            return file, publication
        hashes = Hashes(self._reader.engine, self._published.records, rows, file.rows_read, file.content_id, whole)
        is_unlike = bool(base and not hashes.resembles(earlier))
        if (
            not base
            or is_unlike
            or label_of(self._reader.engine, earlier) != _label(base)
            or base.shares_with[_MOST_ORIGINS:]
        ):
            hashes.write_index(index, _label(file, is_sample=is_unlike), is_sample=is_unlike)
        elif difference := hashes.compare(earlier, index, _label(file)):
            origins = packed([*base.shares_with, base.content_id])
            file = replace(file, origins=origins, base_id=base.content_id if difference.is_one_to_one else None)
            publication = replace(publication, rows={(): difference.new_rows}, shared=difference.shared)
        self._newest[series] = file, index
        return file, publication

    def _fetch(self, series: str, index: Path) -> File | None:
        """Fetch a series' index, and return its file if the ledger has that very reading of it."""
        with suppress(DwaError, OSError):
            if self._services.shelf.fetch(series, index) and (label := label_of(self._reader.engine, index)):
                content_id = json.loads(label)[0]
                for file in self._ledger.read(File, source=self._published.source.name, content_id=content_id):
                    if label in (_label(file), _label(file, is_sample=True)) and not file.sealed_at:
                        return file
        return None

    def _series(self, file: File) -> str:
        """Name a file's series, so that each part of a delivery is compared with the same part of the one before."""
        pattern = self._published.source.pattern_of(file.path)
        part = re.sub(r"[0-9a-f-]{20,}", "", pattern.after_date(file.path) if pattern else file.path)
        return f"{stored_name(self._published.source.name)}/{crc32(part.encode()) % _MOST_SERIES}.parquet"

    def _is_snapshot(self, file: File) -> bool:
        groups = self._services.project.groups_of(file.source)
        return file.is_full or any(target.pattern == "full" for group in groups for target in group.targets)


def _label(file: File, *, is_sample: bool = False) -> str:
    return packed([file.content_id, file.digest, file.contract, file.arrived_at.isoformat(), is_sample])
