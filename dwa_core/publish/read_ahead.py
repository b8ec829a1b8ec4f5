"""Fetches and types the small files of a burst side by side, before their turns come."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import get_ident
from typing import NamedTuple

from dwa_core.errors import DwaError
from dwa_core.hosting.interfaces import BUSY_THREADS, CALLS_AT_ONCE, Files, StoredFile
from dwa_core.intake.reader import Content, Reader
from dwa_core.project.spec.source import Source
from dwa_core.publish.copies import drop_copies, fetch

_MOST_BYTES = 2**18
_FEWEST_FILES = 4


class Unread(NamedTuple):
    """This is a file in storage, with the place for its copy and what gives the fields that it may lack."""

    stored: StoredFile
    copy: Path
    may_lack: Callable[[], Collection[str]]


class ReadFile(NamedTuple):
    """This is the digest of a file's bytes, with its typed rows."""

    digest: str
    content: Content


@contextmanager
def reading_ahead(
    store: Files, source: Source, files: Sequence[Unread], reader: Reader
) -> Iterator[Callable[[Path], ReadFile | None]]:
    """Start to read the small files, and give a function that waits for the one with a given copy.

    It returns None for a file that was not read. That is read in its turn, which says what is wrong with it.
    """
    files = [file for file in files if file.stored.size <= _MOST_BYTES]
    if len(files) < _FEWEST_FILES:
        yield lambda _: None
        return
    readers: dict[int, Reader] = {}

    def fetched(file: Unread) -> str | None:
        with suppress(DwaError, OSError):
            return fetch(store, file.stored, file.copy)
        return None

    def typed(file: Unread) -> Content | None:
        if (thread := get_ident()) not in readers:
            readers[thread] = stack.enter_context(Reader(reader.scratch, spill=f"spill-{thread}"))
        with suppress(DwaError, OSError):
            content = readers[thread].read(source, file.stored.path, file.copy, file.may_lack())
            drop_copies(file.copy, kept={*content.rows.values(), content.invalid_values})
            return content
        drop_copies(file.copy, kept=set())
        return None

    def result(copy: Path) -> ReadFile | None:
        content = started[copy].result() if copy in started else ready.get(copy)
        return ReadFile(digests[copy], content) if content else None

    with ThreadPoolExecutor(CALLS_AT_ONCE) as calls:
        digests = {file.copy: digest for file, digest in zip(files, calls.map(fetched, files), strict=True) if digest}
    files = [file for file in files if file.copy in digests]
    ready = reader.read_together(source, {file.copy: file.stored.path for file in files})
    with ExitStack() as stack:
        pool = ThreadPoolExecutor(BUSY_THREADS)
        try:
            started = {file.copy: pool.submit(typed, file) for file in files if file.copy not in ready}
            yield result
        finally:
            pool.shutdown(cancel_futures=True)
