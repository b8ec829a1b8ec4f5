"""Writes an exported file whole or not at all, and never over a file that someone else wrote."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from dwa_core.errors import InvalidCallError

_HEAD_BYTES = 1000


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file to write, alone in a scratch folder. It takes the place of `path` if the block ends well."""
    is_device = path.exists() and not path.is_file()
    if not is_device:
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
    # DWA takes no name that starts with a dot for data, so a published folder can be written to as well.
    with TemporaryDirectory(prefix=".dwa-", dir=None if is_device else path.parent) as scratch:
        yield (draft := Path(scratch) / "draft")
        if is_device:
            with draft.open("rb") as written, path.open("wb") as device:
                shutil.copyfileobj(written, device)
            return
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def write_generated(path: Path, text: str, mark: str) -> None:
    """Write a text that has `mark` near its start. An earlier file is replaced only if it has that too."""
    if path.exists():
        with path.open("rb") as earlier:
            if mark.encode() not in earlier.read(_HEAD_BYTES):
                raise InvalidCallError(f"{path} was not written by DWA, so it is left alone. Name another folder.")
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")
