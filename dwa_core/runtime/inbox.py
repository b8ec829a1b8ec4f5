"""Notes in storage the files that events have named, until they are taken in.

A source has one arrival under way at a time, which takes all that are noted. So a burst costs few messages. In a
fast one, a single note asks for a listing in place of a note for each file.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import field
from hashlib import sha256

from dwa_core.frozen import frozen
from dwa_core.hosting.azure_state import ANY_VERSION, Container
from dwa_core.hosting.interfaces import CALLS_AT_ONCE, ConflictError

_FLAGS = "arriving/"


@frozen
class Note:
    name: str
    version: str
    path: str | None
    """None if it asks for a listing."""
    seconds_left: float = field(compare=False)
    """Files may land for so long with no note of their own, so an arrival that starts now leaves this one."""


class Inbox:
    def __init__(self, state: Container, source: str) -> None:
        self._state = state
        self._folder, self._flag = f"inbox/{_digest(source)}/", f"{_FLAGS}{_digest(source)}"

    def add(self, path: str) -> None:
        self._state.write(f"{self._folder}{_digest(path)}", b"", path=path)

    def add_listing(self, seconds: float) -> None:
        """Ask for all files that land within these seconds to be found by a listing.

        Only storage's clock tells when they are over, so those of the workers need not agree.
        """
        self._state.write(f"{self._folder}listing", b"", seconds=str(seconds))

    def notes(self) -> list[Note]:
        return [
            Note(name, version, labels.get("path"), float(labels["seconds"]) - age if "seconds" in labels else 0)
            for name, version, labels, age in self._state.list_under(self._folder)
        ]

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
    for flag in list(state.list_under(_FLAGS)):
        if flag.name in idle:
            state.remove(flag.name, flag.version)


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:32]
