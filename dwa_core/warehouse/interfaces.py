"""Defines what the handlers need from a warehouse. Each call is meant to be one round trip, or close to it."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import field
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from dwa_core.errors import DwaError, TransientError
from dwa_core.frozen import frozen
from dwa_core.project.resolve.published import Published, Steps
from dwa_core.warehouse.meters import Meter
from dwa_core.warehouse.prefixes import SchemaPrefix

Row = dict[str, Any]


class WarehouseError(DwaError):
    """The engine refused a statement, and would again."""


class DataError(WarehouseError):
    """A statement failed on a value, so it may succeed without that row's delivery."""


class TimedOutError(WarehouseError):
    def __init__(self, time: timedelta) -> None:
        super().__init__(f"it was stopped after its timeout of {time.total_seconds():g} s")


class AlreadyThereError(WarehouseError):
    """The engine refused to make something because it exists."""


class FencedError(TransientError):
    """Another writer came first. Nothing was written, unless the engine has no transactions."""

    def __init__(self) -> None:
        super().__init__("Another worker wrote the same tables first.")


@frozen
class Publication:
    """A publication is one file's typed rows, as Parquet on the local disk, on their way into Published."""

    published: Published
    content_id: int
    path: str
    rows: Mapping[Steps, Path]
    """The file of each level. It is empty if the warehouse is to read the file from storage itself."""
    invalid_values: Path | None
    verify: Callable[[], None] = lambda: None
    """Raises if the file in storage is no longer the one that was meant."""
    shared: Path | None = None
    """The runs of rows that it has in common with earlier contents. `rows` then has only the others."""
    room: int = sys.maxsize
    """The bytes that the local disk had left once the rows were written."""


@frozen
class Folder:
    """This is how the files of one level are to be, on an engine that keeps Published as files."""

    name: str
    records: str
    """The folder of the source's records. This one needs a file for each that is there."""
    origin: str | None
    """The folder whose files it is to have. With none, it is emptied."""
    columns: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """By the name of each column in those files: the name that `values` has for it, and its type."""
    values: Sequence[str] = ()
    """The select list that each file is written again with, if it is."""

    @property
    def is_unchanged(self) -> bool:
        return self.origin == self.name and not self.values


@frozen
class FolderChanges:
    folders: Sequence[Folder] = ()
    removed: Sequence[str] = ()
    """Folders and files, by their paths below the published location."""


class ResultColumn(NamedTuple):
    """This is a column of a query's result, as the engine describes it."""

    name: str
    type: str
    """The engine's name for it."""
    scale: int | None
    """A decimal's scale, where the engine knows it."""


class Session(Protocol):
    """A session is one connection, with its own work tables. It must not be shared between threads."""

    def query(self, sql: str, work: Sequence[str] = ()) -> list[Row]:
        """Run a query, after the statements that make its work tables: in one round trip where the engine allows."""

    def run(self, statements: Iterable[str]) -> None:
        """Run statements, in as few round trips as the engine allows."""

    def changed_rows(self, statements: Iterable[str]) -> int:
        """Run statements, and return how many rows the last one changed."""

    def describe(self, sql: str) -> list[ResultColumn]:
        """Run a query, and return the columns of its result."""

    def publish(self, publications: Sequence[Publication]) -> list[str]:
        """Send files' rows into Published, and return the statements that complete that."""

    def changing_folders(self, changes: FolderChanges) -> AbstractContextManager[list[str]]:
        """Give the statements for a transaction within it. The folders change if that commits."""

    def putting_off(self, statements: Sequence[str]) -> AbstractContextManager[list[str]]:
        """Give the statements for a transaction that ends within it. Those passed take effect if that commits."""

    def roll_back(self) -> None:
        """End the transaction, if there is one."""

    def limited(self, time: timedelta) -> AbstractContextManager[None]:
        """Cancel what is still running after that time, with a WarehouseError."""

    def read_only(self) -> AbstractContextManager[None]:
        """Keep the queries within it from having any lasting effect."""

    def stream(self, sql: str) -> tuple[list[str], Iterator[Sequence[tuple[Any, ...]]]]:
        """Run a user's query, and return its column names and its rows in batches."""

    def download(self, sql: str, path: Path, meter: Meter) -> None:
        """Write the result of a user's query as a local Parquet file. Its folder may be used for scratch files."""


class Warehouse(Protocol):
    @property
    def dialect(self) -> str: ...

    @property
    def prefix(self) -> SchemaPrefix:
        """Return what its sessions put before the names of DWA's schemas."""

    @property
    def published_location(self) -> str:
        """Return where Published rows are kept, on an engine that keeps them as files."""

    @property
    def reads_storage(self) -> bool:
        """Return whether it can copy a Parquet file from the published location by itself."""

    @property
    def folder(self) -> Path:
        """Return a local folder for the locks and scratch files of work on this warehouse."""

    def kept_open(self) -> AbstractContextManager[None]:
        """Let the sessions within it share what is costly to open. Making a warehouse connects to nothing."""

    def version(self) -> object | None:
        """Return what differs after any change to its rows, without connecting; or None if that cannot be told."""

    def let_go(self) -> None:
        """Make way for another program until the next session."""

    def session(self, *, is_private: bool = False) -> AbstractContextManager[Session]:
        """Give a session. A private one is for users' statements: no other has had its connection, or will."""
