"""Unpacks compressed files, within limits."""

import sys
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, cast
from zipfile import BadZipFile, ZipFile

from dwa_core.intake.records import UnreadableError
from dwa_core.project.spec.formats import Compression, Format
from dwa_core.project.spec.paths import is_data

MAX_UNPACKED_BYTES = 50 * 2**30
MAX_PACKING = 500
"""Real data packs 5 to 50 times. This holds only for what is more than `_ALWAYS_UNPACKED` bytes."""
_ALWAYS_UNPACKED = 2**28
_PIECE_BYTES = 2**22
_EXTENSIONS: dict[str, Compression] = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bz2",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".zip": "zip",
}
_SIGNATURES: dict[Compression, tuple[bytes, ...]] = {
    "gzip": (b"\x1f\x8b",),
    "bz2": tuple(b"BZh%d%s" % (level, block) for level in range(1, 10) for block in (b"1AY&SY", b"\x17rE8P")),
    "zstd": (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"),
    "zip": (b"PK\x03\x04", b"PK\x05\x06"),
}


def compression_of(spec: Format, name: str) -> Compression:
    return spec.compression or _EXTENSIONS.get(PurePosixPath(name.lower()).suffix, "none")


def plain_name(name: str) -> str:
    """Return a name without the extension of its compression."""
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if suffix.lower() in _EXTENSIONS else name


def actual_compression(path: Path) -> Compression:
    """Return the compression that a file's first bytes show. It is for messages, and decides nothing."""
    with path.open("rb") as file:
        start = file.read(10)
    return next((name for name, signatures in _SIGNATURES.items() if start.startswith(signatures)), "none")


def check_growth(packed: int, unpacked: int) -> None:
    """Refuse what takes far more room than real data would, once it is unpacked."""
    if unpacked > (limit := min(MAX_UNPACKED_BYTES, max(_ALWAYS_UNPACKED, MAX_PACKING * packed))):
        raise UnreadableError(f"it unpacks to more than {limit // 2**20:,} MiB. Split it, or deliver it as plain text.")


def unpacked(spec: Format, name: str, copy: Path) -> tuple[str, Path]:
    """Return the name that tells the format of a file's content, and that content."""
    compression, inner = compression_of(spec, name), plain_name(name)
    if compression == "none" or not copy.stat().st_size:
        return inner, copy
    require_compression(compression, copy)
    plain = copy.with_name(f"{copy.name}.unpacked")
    with copy.open("rb") as packed, plain.open("wb") as writer:
        member, pieces = unpacking(compression, packed)
        writer.writelines(pieces)
    return member or inner, plain


def require_compression(compression: Compression, start: Path) -> None:
    if (actual := actual_compression(start)) != compression:
        really = "not compressed" if actual == "none" else actual
        raise UnreadableError(f"it is no {compression} file, but {really}. Set format.compression: {actual}.")


def unpacking(compression: Compression, packed: IO[bytes]) -> tuple[str, Iterator[bytes]]:
    """Return the name inside an archive, and its bytes in pieces."""
    member, reader, errors = _opened(compression, packed)
    errors += (EOFError, OSError, BadZipFile, zlib.error)

    def pieces() -> Iterator[bytes]:
        size = 0
        while True:
            try:
                piece = reader.read(_PIECE_BYTES)
            except errors:
                raise UnreadableError(f"it is not a whole {compression} file. Deliver it again.") from None
            if not piece:
                return
            # Against what has been read so far, so that a large bomb is refused as soon as a small one.
            check_growth(packed.tell(), size := size + len(piece))
            yield piece

    return member, pieces()


def _opened(compression: Compression, packed: IO[bytes]) -> tuple[str, IO[bytes], tuple[type[Exception], ...]]:
    """Return the name inside an archive, its bytes, and the errors of its library."""
    import bz2
    import gzip
    import lzma

    if compression == "zip":
        return (*_only_member(packed), (lzma.LZMAError,))
    if compression != "zstd":
        return "", cast(IO[bytes], gzip.open(packed) if compression == "gzip" else bz2.open(packed)), ()
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return "", cast(IO[bytes], zstd.open(packed)), (zstd.ZstdError,)


def _only_member(packed: IO[bytes]) -> tuple[str, IO[bytes]]:
    try:
        archive = ZipFile(packed)
        members = [entry for entry in archive.infolist() if not entry.is_dir() and is_data(entry.filename)]
        if len(members) != 1:
            raise UnreadableError(f"it is an archive of {len(members)} files. Give each file an archive of its own.")
        return members[0].filename, archive.open(members[0])
    except (BadZipFile, ValueError, OSError):
        raise UnreadableError("it is not a whole zip file. Deliver it again.") from None
    except RuntimeError:
        raise UnreadableError("it has a password, or a rare kind of compression. Zip it again, plainly.") from None
