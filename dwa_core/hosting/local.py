"""Provides what DWA needs on one machine: a folder, queues in this process, and file locks."""

import heapq
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timedelta
from hashlib import sha256
from itertools import count
from pathlib import Path
from threading import Lock

from filelock import FileLock, Timeout

from dwa_core.errors import DwaError
from dwa_core.hosting.interfaces import PIECE_BYTES, BusyError, FileChangedError, FileDeniedError, StoredFile
from dwa_core.project.spec.paths import is_listed

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_WRITING_SECONDS = 60


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._odd_names: dict[str, str] = {}
        """The paths that are not UTF-8, by how they are shown."""

    def list(self, prefix: str = "") -> Iterator[StoredFile]:
        folder, slash, start = prefix.rpartition("/")
        return self._walk(folder + slash, start, ())

    def _walk(self, folder: str, start: str, above: tuple[str, ...]) -> Iterator[StoredFile]:
        real = os.path.realpath(self._root / folder)
        if real in above:
            return  # A link that leads back up.
        try:
            entries = [entry for entry in os.scandir(real) if entry.name.startswith(start)]
        except (FileNotFoundError, NotADirectoryError):
            return
        except PermissionError:
            raise DwaError(f"The folder {self._root / folder} may not be read. Give this user access to it.") from None
        started = time.time()
        for entry in entries:
            path = folder + entry.name
            if entry.is_file():
                if file := _described(path if path.isascii() else self._shown(path), entry.path, started):
                    yield file
            elif entry.is_dir() and is_listed(f"{path}/"):
                yield from self._walk(f"{path}/", "", (*above, real))

    def _shown(self, path: str) -> str:
        shown = os.fsencode(path).decode(errors="backslashreplace")
        if shown != path:
            self._odd_names[shown] = path
        return shown

    def _place(self, path: str) -> Path:
        if "\\x" in path and path not in self._odd_names:
            list(self.list())
        return self._root / self._odd_names.get(path, path)

    def stat(self, path: str) -> StoredFile | None:
        return _described(path, self._place(path), time.time()) if is_listed(path) else None

    def read(self, file: StoredFile, start: int = 0) -> Iterator[bytes]:
        try:
            with self._place(file.path).open("rb") as reader:
                reader.seek(start)
                while piece := reader.read(PIECE_BYTES):
                    yield piece
        except FileNotFoundError:
            raise FileChangedError(file.path) from None
        except PermissionError:
            raise FileDeniedError("it may not be read. Give this user access to it.") from None
        if self.stat(file.path) != file:
            raise FileChangedError(file.path)

    def write(self, path: str, local: Path) -> None:
        place = self._root / path
        # A name that starts with a dot is no data. One that a crash left behind is written over.
        hidden = place.with_name(".landing")
        try:
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(local, hidden)
            _rename_durably(hidden, place)
        except PermissionError:
            raise DwaError(f"The folder {place.parent} may not be written. Give this user access to it.") from None


def _rename_durably(file: Path, place: Path) -> None:
    with file.open("r+b") as written:
        os.fsync(written.fileno())
    file.replace(place)


def _described(path: str, location: str | Path, moment: float) -> StoredFile | None:
    """Describe a file, unless it is gone or being written. This runs for every file of every listing."""
    try:
        status = os.stat(location)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if moment - status.st_mtime < _WRITING_SECONDS and _is_being_written(location):
        return None
    modified, size = status.st_mtime_ns, status.st_size
    # The change time catches new bytes that were given the old size and modification time.
    etag = "%x-%x-%x" % (modified, status.st_ctime_ns, size)  # noqa: UP031 - an f-string takes twice as long
    return StoredFile(path, _EPOCH + _MICROSECOND * (modified // 1000), etag, size)


def _is_being_written(location: str | Path) -> bool:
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


class FolderShelf:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def fetch(self, name: str, copy: Path) -> bool:
        with suppress(FileNotFoundError):
            shutil.copyfile(self._folder / name, copy)
            return True
        return False

    def keep(self, name: str, file: Path) -> None:
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        # It must not be torn after a power cut: its hashes would name the wrong rows.
        _rename_durably(file, self._folder / name)

    def names(self, prefix: str) -> list[str]:
        names = (file.relative_to(self._folder).as_posix() for file in self._folder.rglob("*") if file.is_file())
        return sorted(name for name in names if name.startswith(prefix))

    def discard(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)


class MemoryQueues:
    """This queues messages in the order in which they fall due. One that is waiting is not queued again."""

    def __init__(self) -> None:
        self._due: list[tuple[float, int, str]] = []
        self._waiting: set[str] = set()
        self._numbers = count()
        self._mutex = Lock()

    def send(self, queue: str, body: str, delay: float = 0) -> None:
        with self._mutex:
            if body not in self._waiting:
                self._waiting.add(body)
                heapq.heappush(self._due, (time.monotonic() + delay, next(self._numbers), body))

    def receive(self) -> str | None:
        """Return the next message once it is due, or None if there is none."""
        with self._mutex:
            if not self._due:
                return None
            due, _, body = heapq.heappop(self._due)
            self._waiting.remove(body)
        time.sleep(max(0, due - time.monotonic()))
        return body

    def waiting(self) -> list[str]:
        with self._mutex:
            return list(self._waiting)

    def receive_if(self, suits: Callable[[str], bool]) -> str | None:
        """Return the next message if it is due and suits, and None otherwise."""
        with self._mutex:
            if not self._due or self._due[0][0] > time.monotonic() or not suits(self._due[0][2]):
                return None
            self._waiting.remove(body := heapq.heappop(self._due)[2])
        return body


class FileLocks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def hold(self, names: Sequence[str]) -> Iterator[None]:
        with ExitStack() as held:
            for name in names:
                lock = FileLock(self._folder / sha256(name.encode()).hexdigest()[:16], blocking=False)
                try:
                    held.enter_context(lock)
                except Timeout:
                    raise BusyError(name) from None
            yield
