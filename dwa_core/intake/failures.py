"""Says why a file could not be read. DuckDB's own messages quote the data, which may be sensitive."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from dwa_core.errors import DiskFullError, TransientError
from dwa_core.intake.records import ENCODING_FIX, TOO_LONG, UnreadableError
from dwa_core.project.spec.formats import FileType

_WRITE_FAILED = re.compile("Could not write|Async write failed")


@contextmanager
def explained(name: str, file_type: FileType, encoding: str) -> Iterator[None]:
    """Turn the errors of reading a file into the reason for holding it."""
    try:
        yield
    except UnicodeError:
        raise UnreadableError(f"it is not {encoding} text. {ENCODING_FIX}") from None
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except duckdb.Error as error:
        # These say nothing about the file, so they must not hold it.
        if _WRITE_FAILED.search(str(error)[:40]):
            raise DiskFullError(f"There is too little disk space to read {name}.") from None
        if isinstance(error, duckdb.OutOfMemoryException):
            raise TransientError(f"There is too little memory or disk space to read {name}.") from None
        raise UnreadableError(_cause(str(error), file_type)) from None


def _cause(message: str, file_type: FileType) -> str:
    if found := re.search(r"Malformed JSON.*?at byte (\d+) in (?:record/value|line) (\d+)", message):
        if "UTF-8" in message:
            return f"it is not UTF-8. {ENCODING_FIX}"
        record = int(found[2]) - 1  # DuckDB counts from 2.
        return f"it is not valid JSON, at byte {found[1]} of record {record}. Deliver it again, whole."
    if "maximum_object_size" in message:
        return f"{TOO_LONG} Check the quotes and brackets, or set recordsAt for an envelope (at most 128 MiB)."
    return f"it is not a valid {file_type} file. Deliver it again, whole, or set format.type."
