"""Measures how far the reading of a source's new files has come."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from dwa_core.intake.reader import Reader
from dwa_core.ledger.records import File
from dwa_core.publish.discovery import ListedFile
from dwa_core.warehouse.meters import Meter, share_of_query

# Opening a file takes about as long as reading this much of one.
_BYTES_TO_OPEN = 2**20
_BYTES_TO_FOLLOW = 2**23


class ReadingProgress:
    def __init__(self, meter: Meter, source: str, listed_files: Iterable[ListedFile]) -> None:
        self._meter, self._source = meter, source
        self._weights = {listed.path: listed.file.size + _BYTES_TO_OPEN for listed in listed_files}
        self._total, self._done = sum(self._weights.values()), 0
        self._within: Callable[[], float] = lambda: 0
        meter.follow(lambda: (self._done + self._within()) / (self._total or 1))

    @contextmanager
    def reading(self, listed: ListedFile, reader: Reader) -> Iterator[list[File]]:
        """Count a file once the block has added it to the list. One that is read again counts once."""
        meter, weight, read = self._meter, self._weights.pop(listed.path, 0), list[File]()
        meter.activity = f"reading {self._source}"
        if meter.is_watched and weight >= _BYTES_TO_FOLLOW:
            share = share_of_query(reader.engine)
            self._within = lambda: weight * share() if reader.is_typing else 0
        try:
            yield read
        finally:
            self._within, self._done = lambda: 0, self._done + weight
        meter.rows += sum(file.rows_read for file in read) if weight else 0
        if not self._weights:
            meter.activity = f"publishing {self._source}"
