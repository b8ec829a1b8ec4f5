"""Masks the paths in all that a command prints."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from dwa_core.project.resolve.folders import PathMask


@contextmanager
def masked_output(mask: PathMask) -> Iterator[None]:
    out, err = (cast(TextIO, _MaskedStream(stream, mask)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        yield


class _MaskedStream:
    buffer = None
    """There is no binary stream, as writing to it would bypass the mask."""

    def __init__(self, stream: TextIO, mask: PathMask) -> None:
        self._stream, self._mask = stream, mask

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._stream.write(self._mask(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))
