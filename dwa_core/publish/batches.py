"""Divides a source's new files into commits that fit on the local disk."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dwa_core.errors import DiskFullError
from dwa_core.frozen import frozen
from dwa_core.hosting.disk import has_all_its_room, is_disk_full, room
from dwa_core.publish.discovery import ListedFile

_FILES_PER_COMMIT = 500
# A file's copy, its typed rows and their upload may all be on the disk at once.
_ROOM_PER_BYTE = 4


@frozen
class Batch:
    wholes: list[list[ListedFile]]
    """What is never divided: a file, or the files under one marker."""
    objection: str | None = None
    """Why its files are to be held unread."""

    @property
    def listed_files(self) -> list[ListedFile]:
        """List the batch's files."""
        return [listed for whole in self.wholes for listed in whole]


class Batches:
    """This divides files into batches by their sizes, and halves a batch that fills the disk all the same."""

    def __init__(self, listed_files: Iterable[ListedFile], scratch: Path) -> None:
        self._scratch, self._waiting = scratch, deque[Batch]()
        wholes: dict[str, list[ListedFile]] = {}
        for listed in listed_files:
            wholes.setdefault((listed.marker or listed.file).path, []).append(listed)
        most_bytes, size, count = room(scratch) // _ROOM_PER_BYTE, 0, 0
        for whole in wholes.values():
            own = sum(listed.file.size for listed in whole)
            if not self._waiting or size + own > most_bytes or count + len(whole) > _FILES_PER_COMMIT:
                self._waiting.append(Batch([]))
                size = count = 0
            self._waiting[-1].wholes.append(whole)
            size, count = size + own, count + len(whole)

    def __iter__(self) -> Iterator[Batch]:
        while self._waiting:
            yield self._waiting.popleft()

    @contextmanager
    def trying(self, batch: Batch) -> Iterator[None]:
        """Queue what takes a batch's place if it fills the disk. Its own files must be gone from there by then."""
        try:
            yield
        except (OSError, DiskFullError) as error:
            if not is_disk_full(error):
                raise
            if half := len(batch.wholes) // 2:
                self._waiting.extendleft([Batch(batch.wholes[half:]), Batch(batch.wholes[:half])])
            elif not batch.objection and has_all_its_room(self._scratch):
                self._waiting.appendleft(Batch(batch.wholes, self._too_large(batch.listed_files)))
            else:
                raise

    def _too_large(self, files: list[ListedFile]) -> str:
        size, disk = (
            f"{amount / 10**6:,.0f} MB" for amount in (sum(listed.file.size for listed in files), room(self._scratch))
        )
        if len(files) > 1:
            return (
                f"the {len(files):,} files under its marker ({size}) do not fit on the app's temporary disk ({disk}). "
                "Deliver them in several folders, each with a marker, and retract these."
            )
        return (
            f"reading it ({size}) takes more than the app's temporary disk ({disk}). "
            "Deliver its rows as several smaller files of the same date, and retract this one."
        )
