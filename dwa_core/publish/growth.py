"""Tells a file that was read while it was still being written."""

from collections.abc import Iterable
from hashlib import sha256

from dwa_core.ledger.records import File


def completes(pieces: Iterable[bytes], size: int, earlier: File) -> bool:
    """Return whether these bytes start with an earlier content's, and go on in the middle of its last line.

    Whole lines that are added prove nothing: the earlier content may have been all there was to say at its time.
    """
    if not earlier.size or earlier.size >= size:
        return False
    digest, left, last = sha256(), earlier.size, b""
    for piece in pieces:
        digest.update(own := piece[:left])
        last = own[-1:] or last
        if len(piece) > left:
            return digest.hexdigest() == earlier.digest and not {last, piece[left : left + 1]} & {b"\r", b"\n"}
        left -= len(piece)
    return False
