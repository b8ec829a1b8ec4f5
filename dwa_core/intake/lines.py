"""Handles the lines of a text file: its encoding, and what stands above and below its records."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copyfileobj
from typing import TextIO

from dwa_core.intake.records import MAX_RECORD_BYTES, TOO_LONG, UnreadableError
from dwa_core.project.spec.formats import Format

_PIECE = 2**16
# DOS and some mainframe transfers close a file with Ctrl-Z.
_END_OF_FILE = b"\x1a"


def line_end(spec: Format) -> str:
    """Return the regular expression for the end of a record."""
    return re.escape(spec.line_end) if spec.line_end else r"\r\n|\r|\n"


def encoding_of(spec: Format) -> str:
    return "utf-8-sig" if spec.encoding == "utf-8" else spec.encoding


@contextmanager
def opened(path: Path, spec: Format, skip: int = 0, errors: str = "strict") -> Iterator[TextIO]:
    """Open a file as text, after its byte order mark and its first lines."""
    with path.open(encoding=encoding_of(spec), errors=errors, newline="") as file:
        file.read(length_of(path, spec, skip))
        yield file


def length_of(path: Path, spec: Format, count: int) -> int:
    """Count the characters of a file's first lines."""
    with path.open(encoding=encoding_of(spec), errors="replace", newline="") as file:
        head, ends, end = "", re.compile(line_end(spec)), 0
        while count:
            head += (piece := file.read(max(_PIECE, len(head))))
            found = [match.end() for match, _ in zip(ends.finditer(head), range(count), strict=False)]
            end = found[-1] if len(found) == count else len(head)
            if end < len(head) or not piece:
                break
            if len(head) > MAX_RECORD_BYTES:
                raise UnreadableError(f"{TOO_LONG} Check format.skipRows and lineEnd.")
    return end


def as_utf8(path: Path, spec: Format, skip: int = 0) -> Path:
    """Return a copy in UTF-8, with no byte order mark and without its first lines."""
    copy = path.with_name(f"{path.name}.utf8")
    with opened(path, spec, skip) as reader, copy.open("w", encoding="utf-8", newline="") as writer:
        copyfileobj(reader, writer)
    return copy


def body(path: Path, spec: Format, skip: int) -> tuple[Path, int]:
    """Return the file in UTF-8 without its first lines and its trailer, and the number of lines left out."""
    if skip or spec.encoding != "utf-8" or spec.skip_last_rows or _END_OF_FILE in _tail(path, 16):
        path = as_utf8(path, spec, skip)
        return path, skip + _cut_trailer(path, spec)
    return path, 0


def _cut_trailer(copy: Path, spec: Format) -> int:
    kept, lines = without_trailer(tail := _tail(copy, MAX_RECORD_BYTES), spec)
    with copy.open("r+b") as file:
        file.truncate(copy.stat().st_size - len(tail) + len(kept))
    return lines


def without_trailer(tail: bytes, spec: Format) -> tuple[bytes, int]:
    """Return the end of a file in UTF-8 without its trailer, and the number of lines left out."""
    kept = tail.rstrip(_END_OF_FILE + b"\r\n") if tail.rstrip(b"\r\n").endswith(_END_OF_FILE) else tail
    if kept != tail:
        kept = tail[: tail.index(_END_OF_FILE, len(kept))]
    rows, lines, ends = spec.skip_last_rows, 0, [spec.line_end.encode()] if spec.line_end else [b"\r\n", b"\n", b"\r"]
    filler = b" \t\r\n,;|" + (spec.delimiter or "").encode()
    end = len(kept)
    while rows and end:
        stop = end - next((len(ending) for ending in ends if kept.endswith(ending, 0, end)), 0)
        end = max((at + len(ending) for ending in ends if (at := kept.rfind(ending, 0, stop)) >= 0), default=0)
        rows, lines = rows - bool(kept[end:stop].strip(filler)), lines + 1
    if not end and len(tail) >= MAX_RECORD_BYTES:
        raise UnreadableError(f"{TOO_LONG} Check format.skipLastRows and lineEnd.")
    return tail[:end], lines


def count_lines(path: Path, unless: str) -> int | None:
    """Count the lines up to the last one that is not empty. Only a line feed ends one.

    Return None for a file with a NUL, or in which the regular expression `unless` is found.
    """
    import re2

    breaks, search = 0, re2.compile(unless.encode()).search
    with path.open("rb") as file:
        while piece := file.read(2 * _PIECE) + file.readline(_PIECE):
            if b"\0" in piece or search(piece):
                return None
            breaks += len(piece) - len(piece.replace(b"\n", b""))  # This takes half the time of `count`.
    return breaks - closing_line_feeds(path) + 1


def closing_line_feeds(path: Path) -> int:
    tail = _tail(path, _PIECE)
    return tail[len(tail.rstrip(b"\r\n")) :].count(b"\n")


def last_lines(path: Path, spec: Format, count: int) -> list[str]:
    """Return the last lines that are not empty, from the very last one up."""
    tail = _tail(path if spec.encoding == "utf-8" else as_utf8(path, spec), _PIECE).decode(errors="replace")
    return [line for line in reversed(re.split(line_end(spec), tail)) if line.strip("\x1a ,;|\t")][:count]


def _tail(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read()
