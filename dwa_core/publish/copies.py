"""Makes and removes the local copies from which files are read."""

from collections.abc import Iterator, Set
from functools import partial
from hashlib import sha256
from pathlib import Path

from dwa_core.hosting.interfaces import PIECE_BYTES, Files, StoredFile


def copy_in(scratch: Path, number: int) -> Path:
    """Return the place for a file's copy: in a folder of its own, with all that is made of it."""
    return scratch / str(number) / str(number)


def fetch(store: Files, stored: StoredFile, copy: Path, *, keeps_bytes: bool = True) -> str:
    """Copy a file from storage, and return its digest. The copy of a file that will be streamed stays empty."""
    digest = sha256()
    copy.parent.mkdir(exist_ok=True)
    with copy.open("wb") as writer:
        for piece in store.read(stored):
            digest.update(piece)
            writer.write(piece if keeps_bytes else b"")
    return digest.hexdigest()


def pieces_of(copy: Path) -> Iterator[bytes]:
    with copy.open("rb") as file:
        yield from iter(partial(file.read, PIECE_BYTES), b"")


def drop_copies(copy: Path, kept: Set[Path | None]) -> None:
    """Remove all that was written for a file, but for the rows and their index, which wait for the commit."""
    for path in {*copy.parent.glob("*")} - kept:
        if path.is_file() and path.suffix != ".index":
            path.unlink()
