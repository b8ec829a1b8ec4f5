"""Provides what DWA needs on one machine: a folder, queues in this process, and file locks."""

import heapq
import marshal
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timedelta
from hashlib import sha256
from itertools import accumulate, count
from pathlib import Path
from subprocess import DEVNULL, Popen
from tempfile import TemporaryFile
from threading import Lock
from typing import IO

from filelock import FileLock, Timeout

from dwa_core.errors import DwaError
from dwa_core.frozen import frozen
from dwa_core.hosting.interfaces import PIECE_BYTES, BusyError, FileChangedError, FileDeniedError, Inventory, StoredFile
from dwa_core.hosting.scanning import etag_of, folders_below, scan
from dwa_core.project.spec.locations import local_path
from dwa_core.project.spec.paths import is_listed

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_MANY_FILES = 5_000
_SCAN = (
    "import sys; sys.path.append(sys.argv[1])\nfrom dwa_core.hosting import scanning; scanning.print_scan(sys.argv[2])"
)


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._odd_names: dict[str, str] = {}
        """The paths that are not UTF-8, by how they are shown."""

    @classmethod
    def at(cls, home: Path, published: str) -> "Folder":
        """Return the folder that `published` names in the `dwa.yaml` of `home`."""
        return cls(local_path(home, published))

    def list(self, prefix: str = "") -> Iterator[StoredFile]:
        try:
            for etags in scan(str(self.root), prefix):
                for path, etag in etags.items():
                    yield _described(path if path.isascii() else self._shown(path), etag)
        except PermissionError as error:
            folder = error.filename if os.path.isdir(error.filename) else os.path.dirname(error.filename)
            raise DwaError(f"The folder {folder} may not be read. Give this user access to it.") from None

    def is_large(self) -> bool:
        """Return whether listing it takes longer than starting a process to do so."""
        counts = accumulate(1 + len(files) for _, files in folders_below(str(self.root)))
        return any(count > _MANY_FILES for count in counts)

    @contextmanager
    def scanning(self) -> Iterator["FolderScan"]:
        """List all files in another process, during the block."""
        options = ["-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}", *["-B"] * sys.dont_write_bytecode]
        command = [sys.executable, *options, "-c", _SCAN, str(Path(__file__).parents[2]), str(self.root)]
        # Unlike a pipe, a file takes all of the output while this process is busy.
        with TemporaryFile() as output, Popen(command, stdin=DEVNULL, stdout=output, stderr=DEVNULL) as process:
            try:
                yield FolderScan(process, output, self._shown)
            finally:
                process.kill()

    def _shown(self, path: str) -> str:
        shown = os.fsencode(path).decode(errors="backslashreplace")
        if shown != path:
            self._odd_names[shown] = path
        return shown

    def _place(self, path: str) -> Path:
        if "\\x" in path and path not in self._odd_names:
            list(self.list())
        return self.root / self._odd_names.get(path, path)

    def stat(self, path: str) -> StoredFile | None:
        etag = etag_of(str(self._place(path)), time.time()) if is_listed(path) else None
        return _described(path, etag) if etag else None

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
        place = self.root / path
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


def _described(path: str, etag: str) -> StoredFile:
    modified, _, size = etag.rsplit("-", 2)
    return StoredFile(path, _EPOCH + _MICROSECOND * (int(modified, 16) // 1000), etag, int(size, 16))


@frozen
class FolderScan:
    """This is a listing that another process writes to `output`."""

    process: Popen[bytes]
    output: IO[bytes]
    shown: Callable[[str], str]

    def result(self) -> Inventory | None:
        """Wait for the files. Return None if the process has failed."""
        if self.process.wait():
            return None
        self.output.seek(0)
        paths, etags = marshal.loads(self.output.read())
        shown = paths if "".join(paths).isascii() else map(self.shown, paths)
        return Inventory(dict(zip(shown, etags, strict=True)), _described)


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
