"""Walks a local folder, here or in a process of its own.

A thread would gain nothing, as it needs Python's lock again after each file. That process imports only this module,
and so starts in a few milliseconds.
"""

import errno
import marshal
import os
import signal
import sys
import time
from collections.abc import Iterator

from dwa_core.project.spec.paths import is_listed

_WRITING_SECONDS = 60


def folders_below(
    root: str, folder: str = "", start: str = "", above: tuple[str, ...] = ()
) -> Iterator[tuple[str, list[os.DirEntry[str]]]]:
    """Yield each listed folder's path with its files. In the first, only names with this `start` count."""
    real = os.path.realpath(os.path.join(root, folder))
    if real in above:
        return  # A link that leads back up.
    try:
        entries = [entry for entry in os.scandir(real) if not (entry.is_symlink() and _leads_nowhere(entry))]
    except (FileNotFoundError, NotADirectoryError):
        return
    if start:
        entries = [entry for entry in entries if entry.name.startswith(start)]
    yield folder, (files := [entry for entry in entries if entry.is_file()])
    for entry in entries if len(files) < len(entries) else ():
        if entry.is_dir() and is_listed(path := f"{folder}{entry.name}/"):
            yield from folders_below(root, path, "", (*above, real))


def _leads_nowhere(link: os.DirEntry[str]) -> bool:
    """Return whether a link is broken. One whose target may not be read is not, as that has to be reported."""
    try:
        link.stat()
    except OSError as error:
        return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
    return False


def etag_of(location: str, moment: float) -> str | None:
    """Return a file's ETag, unless it is gone or being written. This runs for every file of every listing."""
    try:
        status = os.stat(location)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if moment - status.st_mtime < _WRITING_SECONDS and _is_being_written(location):
        return None
    # The change time catches new bytes that were given the old size and modification time.
    return "%x-%x-%x" % (status.st_mtime_ns, status.st_ctime_ns, status.st_size)  # noqa: UP031 - twice as fast


def _is_being_written(location: str) -> bool:
    """Return whether a process has the file open for writing. Only Linux can tell, by refusing a lease."""
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        with open(location, "rb", buffering=0) as file:
            # A writer that comes meanwhile makes it send a signal, so that is set to one that does nothing.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def scan(root: str, prefix: str = "") -> Iterator[dict[str, str]]:
    """Yield the ETags of each folder's files by their paths, for the paths that start with the prefix."""
    first, slash, start = prefix.rpartition("/")
    for folder, files in folders_below(root, first + slash, start):
        moment = time.time()
        yield {folder + file.name: etag for file in files if (etag := etag_of(file.path, moment))}


def print_scan(root: str) -> None:
    """Write all paths and their ETags to the standard output, for the process that started this one."""
    paths, etags = list[str](), list[str]()
    for found in scan(root):
        paths += (own := sorted(found))
        etags += map(found.__getitem__, own)
    sys.stdout.buffer.write(marshal.dumps((paths, etags), 2))
    sys.stdout.flush()
    os._exit(0)  # Freeing them would keep the other waiting.
