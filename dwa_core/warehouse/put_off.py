"""Runs the statements that follow a commit on DuckDB, even after a crash.

They wait in a file. The transaction makes an empty table of the same name, which shows that it was committed, and which
goes with the last of them. So they run straight afterwards or, after a crash, when the database is next opened.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from secrets import token_hex
from threading import Lock

from dwa_core.errors import DwaError, TransientError
from dwa_core.warehouse.duckdb_folders import sync
from dwa_core.warehouse.interfaces import Session

_PREFIX = "put_off_"
_PER_COMMIT = 100
_THRESHOLD = Lock()
"""All sessions share the setting."""


class PutOff:
    def __init__(self, file: Path) -> None:
        self._file, self._table = file, f"dwa.{file.name}"

    @classmethod
    def recorded(cls, folder: Path, statements: Sequence[str]) -> "PutOff":
        """Keep statements in a new file. All but those of the last commit must bear running again."""
        (file := folder / f"{_PREFIX}{token_hex(8)}").write_text(json.dumps(statements))
        sync(file)
        sync(folder)
        return cls(file)

    @classmethod
    def left_in(cls, folder: Path) -> list["PutOff"]:
        """Return those that a crash or a fault has left, whether they were committed or not."""
        return list(map(cls, folder.glob(f"{_PREFIX}*")))

    @property
    def mark(self) -> str:
        """Return the statement that makes them owed, once it is committed."""
        return f"CREATE TABLE {self._table} (is_owed BOOLEAN)"

    def finish(self, session: Session) -> None:
        """Run them if they are owed. They stay so only if trying again may help."""
        if session.query(f"SELECT 1 FROM duckdb_tables() WHERE table_name = '{self._file.name}'"):
            try:
                self._run(session, [*json.loads(self._file.read_text()), f"DROP TABLE {self._table}"])
            except TransientError:
                raise
            except DwaError:
                session.run([f"DROP TABLE {self._table}"])
                raise
        self._file.unlink()

    def _run(self, session: Session, statements: list[str]) -> None:
        try:
            # The last commit is a full one, so that a few statements take effect together.
            for end in reversed(range(len(statements), 0, -_PER_COMMIT)):
                session.run(["BEGIN", *statements[max(0, end - _PER_COMMIT) : end]])
                with _with_checkpoint(session) if end == len(statements) else nullcontext():
                    session.run(["COMMIT"])
        except BaseException:
            session.roll_back()
            raise


@contextmanager
def _with_checkpoint(session: Session) -> Iterator[None]:
    """Have a commit write straight to the database. A new key's index would otherwise go to the log first."""
    with _THRESHOLD:
        session.run(["SET checkpoint_threshold = '0B'"])
        try:
            yield
        finally:
            with suppress(DwaError):  # A failed commit has the better error.
                session.run(["RESET checkpoint_threshold"])
