"""Holds what the sessions of all engines share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import timedelta
from pathlib import Path
from threading import Event, Thread
from typing import Any

from dwa_core.errors import DwaError
from dwa_core.warehouse.interfaces import FolderChanges, Publication, ResultColumn, Row, TimedOutError
from dwa_core.warehouse.meters import Meter
from dwa_core.warehouse.prefixes import SchemaPrefix

_BATCH_ROWS = 10_000


class BaseSession(ABC):
    BEGIN_READ_ONLY: str | None = "BEGIN TRANSACTION READ ONLY"
    QUERIES_CHANGE_SETTINGS = True
    """A user's query can leave a connection unfit for DWA's own work."""

    def __init__(self) -> None:
        self.is_reusable = True
        self.prefix = SchemaPrefix()
        """Its warehouse sets this."""

    @abstractmethod
    def _execute(self, statement: str) -> Any:
        """Run one statement, and return a DB-API cursor."""

    @abstractmethod
    def _classified(self) -> AbstractContextManager[None]:
        """Turn the driver's errors into DWA's."""

    @abstractmethod
    def _cancel(self) -> None:
        """Cancel the running statement. This is called from another thread."""

    @abstractmethod
    def publish(self, publications: Sequence[Publication]) -> list[str]: ...

    def changing_folders(self, changes: FolderChanges) -> AbstractContextManager[list[str]]:
        return nullcontext([])

    def putting_off(self, statements: Sequence[str]) -> AbstractContextManager[list[str]]:
        return nullcontext(list(statements))

    def query(self, sql: str, work: Sequence[str] = ()) -> list[Row]:
        names, batches = self.stream(sql, work)
        return [dict(zip(names, row, strict=True)) for batch in batches for row in batch]

    def changed_rows(self, statements: Iterable[str]) -> int:
        return int(self._send(statements).fetchone()[0])

    def describe(self, sql: str) -> list[ResultColumn]:
        return self._columns(self._send([sql]))

    def run(self, statements: Iterable[str]) -> None:
        self._send(statements)

    def stream(self, sql: str, work: Sequence[str] = ()) -> tuple[list[str], Iterator[Sequence[tuple[Any, ...]]]]:
        cursor = self._send([*work, sql])
        return [self._name(column[0]) for column in cursor.description or []], self._batches(cursor)

    def download(self, sql: str, path: Path, meter: Meter) -> None:
        from dwa_core.warehouse.downloads import save_batches

        cursor = self._send([sql])
        columns = [column._replace(name=self._name(column.name)) for column in self._columns(cursor)]
        save_batches(columns, self._batches(cursor), path, meter)

    def _columns(self, cursor: Any) -> list[ResultColumn]:
        return [ResultColumn(column[0], self._type_name(column), column[5]) for column in cursor.description or []]

    def _batches(self, cursor: Any) -> Iterator[Sequence[tuple[Any, ...]]]:
        with self._classified():
            while cursor.description and (batch := cursor.fetchmany(_BATCH_ROWS)):
                yield batch

    @contextmanager
    def limited(self, time: timedelta) -> Iterator[None]:
        self.is_reusable &= not self.QUERIES_CHANGE_SETTINGS
        done, expired = Event(), Event()

        def watch() -> None:
            # A cancellation between two statements is lost, so it is repeated.
            pause = time.total_seconds()
            while not done.wait(pause):
                expired.set()
                self.is_reusable = False
                with suppress(DwaError), self._classified():
                    self._cancel()
                pause = 0.5

        watcher = Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        except (DwaError, KeyboardInterrupt):
            if expired.is_set():
                raise TimedOutError(time) from None
            raise
        finally:
            done.set()
            watcher.join()

    @contextmanager
    def read_only(self) -> Iterator[None]:
        self.run(filter(None, [self.BEGIN_READ_ONLY]))
        try:
            yield
        finally:
            self.roll_back()

    def _send(self, statements: Iterable[str]) -> Any:
        """Run statements, and return the cursor of the last."""
        cursor = None
        with self._classified():
            for statement in statements:
                cursor = self._execute(self.prefix.applied(statement))
        return cursor

    def roll_back(self) -> None:
        with suppress(DwaError):
            self.run(["ROLLBACK"])

    def _type_name(self, column: Any) -> str:
        """Return the name of the type of a column in a cursor's description."""
        return str(column[1])

    def _name(self, column: str) -> str:
        return column
