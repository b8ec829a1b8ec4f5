"""Stores the project in its folder, with the same conditional, all-or-nothing writes as in a blob container."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from threading import Lock

from filelock import FileLock

from dwa_core.errors import DwaError
from dwa_core.hosting.interfaces import ConflictError
from dwa_core.project.spec.archive import FOLDERS, ProjectFiles, files_in, is_project_file

_BYTES_AS_TEXT = "latin-1"


class FolderStore:
    """Keeps a project's files in a folder.

    Files can only be replaced one by one. So a save first notes how to undo itself, and readers wait for it.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock, self._undo = folder / ".dwa" / "project.lock", folder / ".dwa" / "unfinished-save.json"
        self._scanning, self._scans, self._scanned = Lock(), 0, (0, "")

    def version(self) -> str:
        """Return a digest that differs after any change. It reads no file, as it is asked for several times a second.

        A page's requests come together, so a caller takes the result of any scan that began after it asked.
        """
        begun = self._scans
        with self._scanning:
            if self._scanned[0] <= begun:
                self._scans += 1
                stats = list(_file_stats(self._folder, "dwa."))
                stats += (stat for kind in FOLDERS for stat in _file_stats(self._folder / kind))
                self._scanned = self._scans, sha256(repr(sorted(stats)).encode()).hexdigest()[:16]
            return self._scanned[1]

    @contextmanager
    def at_rest(self) -> Iterator[None]:
        """Keep saves out of the folder during the block, after undoing one that was cut short."""
        with ExitStack() as held:
            # Reading makes no folder, and needs no right to write.
            if os.access(self._lock if self._lock.exists() else self._lock.parent, os.W_OK):
                held.enter_context(FileLock(self._lock))
                self._roll_back()
            yield

    def read(self) -> tuple[ProjectFiles, str]:
        with self.at_rest():
            # In this order, a file that changes in between makes the version an old one, and is read again.
            version = self.version()
            return files_in(self._folder), version

    def write(self, files: ProjectFiles, replacing: str | None) -> str:
        """Write the files that differ, and return the new version."""
        try:
            with FileLock(self._lock):
                self._roll_back()
                stored = files_in(self._folder)
                if self.version() != replacing:
                    raise ConflictError
                self._change(
                    {name: (stored.get(name), files.get(name)) for name in sorted(stored.keys() | files.keys())}
                )
                return self.version()
        except OSError as error:
            raise DwaError(f"Nothing was saved, as a file cannot be written: {error}.") from None

    def _change(self, contents: dict[str, tuple[bytes | None, bytes | None]]) -> None:
        """Replace files, all or none. Each is given with its old and new content, or None where there is no file."""
        changes = {name: (old, new) for name, (old, new) in contents.items() if old != new}
        as_text = {
            name: [None if content is None else content.decode(_BYTES_AS_TEXT) for content in both]
            for name, both in changes.items()
        }
        _put(self._undo, json.dumps(as_text).encode())
        try:
            for name, (_, new) in changes.items():
                _put(self._folder / name, new)
            self._undo.unlink()
        finally:
            self._roll_back()

    def _roll_back(self) -> None:
        """Undo a save that did not finish, if there is one."""
        if not self._undo.exists():
            return
        for name, both in json.loads(self._undo.read_bytes()).items():
            old, new = (None if text is None else text.encode(_BYTES_AS_TEXT) for text in both)
            path = self._folder / name
            # A file that someone has edited since is theirs.
            if is_project_file(name) and (path.read_bytes() if path.is_file() else None) == new:
                _put(path, old)
        self._undo.unlink()


def _put(path: Path, content: bytes | None) -> None:
    """Replace a file in one step, or remove it if the content is None."""
    if content is None:
        path.unlink()
        return
    path = path.resolve()
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{path.name}.saving")
    try:
        with draft.open("wb") as writer:
            writer.write(content)
            writer.flush()
            os.fsync(writer.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _file_stats(folder: Path | str, start: str = "") -> Iterator[tuple[str, int, int, int]]:
    """Yield the path, times and size of each file below a folder, or only of those in it that have this `start`."""
    try:
        for entry in list(os.scandir(folder)):
            if entry.name.startswith(".") or not entry.name.startswith(start):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from () if start else _file_stats(entry.path)
            elif entry.is_file():
                status = entry.stat()
                yield entry.path, status.st_mtime_ns, status.st_ctime_ns, status.st_size
    except (FileNotFoundError, NotADirectoryError):
        return
