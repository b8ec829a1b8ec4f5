"""Notes in storage the files that events have named, until they are taken in.

A source has one arrival under way at a time, which takes all that are noted. So a burst costs few messages.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

from dwa_core.frozen import frozen
from dwa_core.hosting.azure_state import ANY_VERSION, Container
from dwa_core.hosting.interfaces import CALLS_AT_ONCE, ConflictError

_FLAGS = "arriving/"


@frozen
class Note:
    name: str
    version: str
    path: str


class Inbox:
    def __init__(self, state: Container, source: str) -> None:
        self._state = state
        self._folder, self._flag = f"inbox/{_digest(source)}/", f"{_FLAGS}{_digest(source)}"

    def add(self, path: str) -> None:
        self._state.write(f"{self._folder}{_digest(path)}", b"", path=path)

    def notes(self) -> list[Note]:
        return [Note(name, version, labels["path"]) for name, version, labels in self._state.labels(self._folder)]

    def clear(self, notes: list[Note]) -> None:
        """Remove these notes, except any that a newer event has written again."""
        with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
            list(pool.map(lambda note: self._state.remove(note.name, note.version), notes))

    def raise_flag(self) -> bool:
        """Mark an arrival as under way, or return False if one is. The timer lowers a flag that a crash left up."""
        try:
            self._state.write(self._flag, b"", None)
        except ConflictError:
            return False
        return True

    def lower_flag(self) -> None:
        self._state.remove(self._flag, ANY_VERSION)


def lower_flags(state: Container, sources: Iterable[str]) -> None:
    """Lower the flags of sources that have nothing to take in. A file that has just landed costs an arrival more."""
    idle = {f"{_FLAGS}{_digest(source)}" for source in sources}
    for name, version, _ in list(state.labels(_FLAGS)):
        if name in idle:
            state.remove(name, version)


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:32]
