"""Defines what the handlers need from the place where they run."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Protocol

from dwa_core.errors import DwaError

CALLS_AT_ONCE = 8
"""How many small calls to storage run in parallel. They mostly wait."""
BUSY_THREADS = min(4, os.cpu_count() or 1)
"""How many threads work side by side where each keeps a core busy."""
PIECE_BYTES = 4 * 2**20


class StoredFile(NamedTuple):
    path: str
    """Below the published location, with `/` between its parts."""
    modified_at: datetime
    """UTC, without a zone."""
    etag: str
    """Differs whenever the bytes may differ."""
    size: int


class Inventory(NamedTuple):
    """This has the ETags of many files by their paths. Most are told by that alone, and never described."""

    etags: dict[str, str]
    describe: Callable[[str, str], StoredFile]
    """Gives the file that has a path and an ETag."""

    @classmethod
    def of(cls, files: Iterable[StoredFile]) -> "Inventory":
        by_path = {file.path: file for file in files}
        return cls({path: file.etag for path, file in by_path.items()}, lambda path, _: by_path[path])


class FileChangedError(DwaError):
    """The file was replaced or removed since it was listed."""


class FileDeniedError(DwaError):
    """The file is there, but may not be read."""


class BusyError(DwaError):
    """Someone else holds a lock. The work is put off, and has not failed."""

    def __init__(self, name: str) -> None:
        super().__init__(f"Other work holds the lock on {name}. Try again in a moment.")


class ConflictError(DwaError):
    """A document is no longer the one that was read."""


class Files(Protocol):
    def list(self, prefix: str = "") -> Iterator[StoredFile]:
        """Yield each file whose path starts with the prefix, in any order. Hidden folders are left out."""

    def stat(self, path: str) -> StoredFile | None: ...

    def read(self, file: StoredFile, start: int = 0) -> Iterator[bytes]:
        """Yield the bytes that belong to the file's ETag, in pieces, or raise FileChangedError or FileDeniedError."""


class Landing(Files, Protocol):
    """This is the published location, where DWA may also land files of its own."""

    def write(self, path: str, local: Path) -> None:
        """Land a local file, which may be moved. It appears whole or not at all."""


class Queues(Protocol):
    def send(self, queue: str, body: str, delay: float = 0) -> None:
        """Send a message. It may arrive more than once, out of order, or not at all."""


class Shelf(Protocol):
    """A shelf is DWA's own cache of files that only save work. Any of them may be lost."""

    def fetch(self, name: str, copy: Path) -> bool:
        """Make a local copy, which is not to be changed. Return whether there is such a file."""

    def keep(self, name: str, file: Path) -> None:
        """Put a local file in place of any other of that name. It may be moved."""

    def names(self, prefix: str) -> list[str]:
        """List the files whose names start with the prefix."""

    def discard(self, name: str) -> None:
        """Remove a file, if it is there."""


class Locks(Protocol):
    def hold(self, names: Sequence[str]) -> AbstractContextManager[None]:
        """Take all of the locks, or raise BusyError at once. A lock may be lost without notice."""
