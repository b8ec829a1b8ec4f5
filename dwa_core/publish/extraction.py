"""Extracts a source's rows from another database, and lands them as a file if they have changed."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from hashlib import file_digest
from pathlib import Path
from tempfile import TemporaryDirectory

from dwa_core.errors import DwaError, TransientError
from dwa_core.extract.addresses import Address
from dwa_core.extract.connection import QueryError
from dwa_core.extract.cursors import Extracted
from dwa_core.extract.fetching import fetch
from dwa_core.hosting.interfaces import Landing
from dwa_core.ledger.clock import now
from dwa_core.ledger.records import File
from dwa_core.ledger.services import Services
from dwa_core.local_sql import local_duckdb
from dwa_core.project.spec.source import Source
from dwa_core.publish.discovery import Listing
from dwa_core.publish.extracted_files import Extraction, basis_of, extractions, last_in_unbroken_line


def extract(services: Services, landing: Landing, source: Source, files: Sequence[File]) -> None:
    """Land the rows that the source's known files lack. A file appears whole or not at all."""
    services.scratch.mkdir(parents=True, exist_ok=True)
    with services.observer.working(f"extracting {source.name}"), TemporaryDirectory(dir=services.scratch) as scratch:
        rows = Path(scratch) / "rows.parquet"
        try:
            news = _Extraction(source, files, services.project.folder, rows).news()
        except QueryError as error:
            if error.has_begun and any(field.classification.sensitive for field in source.fields):
                raise DwaError("the database failed on a row. Its message may quote a sensitive value.") from None
            raise
        if not news:
            return
        if {listed.path for listed in Listing.of(services.files, source).of_source(source)} - {
            file.path for file in files
        }:
            raise TransientError("another extraction landed a file meanwhile.")
        landing.write(news.path(source), rows)


class _Extraction:
    def __init__(self, source: Source, files: Sequence[File], home: Path, rows: Path) -> None:
        assert source.extract
        self._source, self._rows = source, rows
        self._address, self._landed = Address.parse(source.extract.url, home), extractions(files)
        # No two share a second, which would make them parts of one delivery.
        times = (extraction.time + timedelta(seconds=1) for extraction, _ in self._landed[-1:])
        self._time: datetime = max([now().replace(microsecond=0), *times])

    def news(self) -> Extraction | None:
        """Fetch the rows. Return what they are, or None if the landed files have them all."""
        news = self._fetch(is_resumed=True)
        return None if news and self._is_held_already(news) else news

    def _fetch(self, *, is_resumed: bool) -> Extraction | None:
        def reached(fields: Sequence[str]) -> int | datetime | None:
            last = last_in_unbroken_line(self._landed, basis_of(self._source, fields))
            return last.end if last and is_resumed else None

        fetched = fetch(self._source, self._address, reached, self._rows)
        cursor, start, basis = fetched.cursor, fetched.start, basis_of(self._source, fetched.fields)
        last = last_in_unbroken_line(self._landed, basis)
        with local_duckdb(threads=2) as engine:
            engine.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            rows = Extracted(engine, self._rows, cursor)
            if not cursor:
                snapshot = Extraction(self._time, None, None, basis, rows.digest(None))
                return None if last and last.digest == snapshot.digest else snapshot
            if last and last.digest == rows.digest(start):
                return None
            if (end := rows.end(now())) is not None or start is None:
                after, digest = None if start is None else reached(fetched.fields), rows.digest(cursor.start(end))
                return Extraction(self._time, after, end, basis, digest) if fetched.row_count else None
        # No row is as far on as the cursor was. The table may have been restored, or numbered anew.
        return self._fetch(is_resumed=False)

    def _is_held_already(self, news: Extraction) -> bool:
        """Return whether the newest file has the same rows, and is held."""
        if not self._landed or (newest := self._landed[-1])[1].status != "held":
            return False
        if not self._source.has_cursor:
            return (newest[0].basis, newest[0].digest) == (news.basis, news.digest)
        with self._rows.open("rb") as rows:
            return file_digest(rows, "sha256").hexdigest() == newest[1].digest
