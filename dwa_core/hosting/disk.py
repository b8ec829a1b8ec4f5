"""Manages the local disk, on which files are read. An instance in Azure has a small one that no one can free."""

import errno
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from filelock import FileLock, Timeout

from dwa_core.errors import DiskFullError
from dwa_core.hosting.azure_names import is_flex_consumption, is_hosted_in_azure

_FLEX_BYTES = 800 * 10**6
_PREFIX, _LOCK = "dwa-host-", "in-use.lock"


def room(folder: Path) -> int:
    """Return the bytes that may still be written below a folder."""
    free = shutil.disk_usage(folder).free
    if not is_flex_consumption():
        return free
    # The documented limit, in case the file system reports that of its machine.
    return min(free, _FLEX_BYTES - sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()))


def has_all_its_room(folder: Path) -> bool:
    """Return whether waiting cannot free more room: this is an instance in Azure, with a mostly empty disk."""
    size = shutil.disk_usage(folder).total
    return is_hosted_in_azure() and 2 * room(folder) > (min(size, _FLEX_BYTES) if is_flex_consumption() else size)


def is_disk_full(error: BaseException) -> bool:
    is_refused = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return is_refused or isinstance(error, DiskFullError)


class ProcessFolder:
    """This keeps a temporary folder, and a lock that shows it to be in use, for as long as it lives."""

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix=_PREFIX)
        self.path = Path(self._folder.name)
        # It takes its name once it is held, so that no one finds it free in between.
        self._lock = FileLock(self.path / "new.lock", thread_local=False)
        self._lock.acquire()
        with suppress(OSError):
            (self.path / _LOCK).hardlink_to(self._lock.lock_file)


def remove_abandoned_folders() -> None:
    """Remove the folders of processes that were killed. The host starts the next one on the same disk."""
    for lock in Path(gettempdir()).glob(f"{_PREFIX}*/{_LOCK}"):
        with suppress(Timeout, OSError), FileLock(lock, timeout=0):
            shutil.rmtree(lock.parent)
