"""Connects to DuckDB, the embedded default.

Published rows stay the Parquet that intake wrote, in a folder beside the database and under a view.
Copying them into a table would be a third of the cost of a first load.
"""

import glob
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import Any

import duckdb
from filelock import FileLock, Timeout

from dwa_core.errors import DwaError, TransientError
from dwa_core.local_sql import text
from dwa_core.warehouse.bulk import ledger_rows
from dwa_core.warehouse.duckdb_folders import PublishedFolders, sync
from dwa_core.warehouse.engines import Throwaway, files_folder
from dwa_core.warehouse.interfaces import DataError, FolderChanges, Publication, ResultColumn, WarehouseError
from dwa_core.warehouse.meters import Meter, share_of_query
from dwa_core.warehouse.prefixes import SchemaPrefix
from dwa_core.warehouse.purging import purge_if_requested
from dwa_core.warehouse.put_off import PutOff
from dwa_core.warehouse.sessions import BaseSession

SETTLING_SECONDS = 2
"""The coarsest step of a file system's clock."""
_SESSION_SETTINGS = "SET TimeZone = 'UTC'"
_DATA_ERRORS = (
    duckdb.ConversionException,
    duckdb.OutOfRangeException,
    duckdb.InvalidInputException,
    duckdb.ConstraintException,
    duckdb.NotImplementedException,  # As for a time zone that it does not know.
)


class DuckDBWarehouse:
    """This waits for its turn at the file, which only one process can have open, and lets go when it is idle."""

    dialect = "duckdb"
    reads_storage = False

    def __init__(
        self,
        path: Path,
        memory_limit: str,
        prefix: SchemaPrefix,
        *,
        is_confined: bool,
        read_only: bool = False,
        throwaway: Throwaway | None = None,
    ) -> None:
        self._memory_limit, self._is_confined = memory_limit, is_confined
        self._path, self._read_only, self._throwaway = path, read_only, throwaway
        self.prefix, self.folder = prefix, files_folder(path, prefix.text)
        self._published = self.folder / "published"
        self._mutex = Lock()
        self._users: Counter[str] = Counter()
        self._opened: ExitStack | None = None
        self.has_waited = False
        """Another command has had the file when this one wanted it."""

    @property
    def published_location(self) -> str:
        return self._published.as_posix()

    def kept_open(self) -> AbstractContextManager[None]:
        return self._used_as("keeper")

    def version(self) -> tuple[int, ...] | None:
        """Return the file's state, or None if it has a write-ahead log or is so new that a write may not show."""
        if not self._path.with_name(f"{self._path.name}.wal").exists():
            with suppress(OSError):
                status = self._path.stat()
                if time.time() - status.st_ctime > SETTLING_SECONDS:
                    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return None

    def let_go(self) -> None:
        with self._mutex:
            if not self._users["session"]:
                self._close()

    @contextmanager
    def session(self, *, is_private: bool = False) -> Iterator["DuckDBSession"]:
        with self._used_as("session"), self._database.cursor() as connection:
            connection.execute(_SESSION_SETTINGS)
            session = DuckDBSession(connection, self._published, self.prefix)
            try:
                yield session
            finally:
                # Not all work can spill to disk: the index on a business key cannot. So the next try may take more.
                if session.is_short_of_memory:
                    self._database.execute("RESET memory_limit")

    @contextmanager
    def _used_as(self, kind: str) -> Iterator[None]:
        with self._mutex:
            if not self._opened:
                with ExitStack() as opening:
                    opening.enter_context(self._turn())
                    shutil.rmtree(self.folder / "scratch", ignore_errors=True)  # What a killed process left.
                    self._database = opening.enter_context(self._connect())
                    if self._throwaway:
                        self._database.execute("PRAGMA disable_checkpoint_on_shutdown")
                    PublishedFolders(self._published, self.prefix).finish(self._database)
                    if not self._read_only:
                        session = DuckDBSession(self._database, self._published, self.prefix)
                        for left_over in PutOff.left_in(self.folder):
                            # Nothing relies on it, so a failure does not keep the database closed.
                            with suppress(DwaError):
                                session.finish(left_over)
                    if self._is_confined:
                        self._confine()
                    self._opened = opening.pop_all()
            self._users[kind] += 1
        try:
            yield
        finally:
            with self._mutex:
                self._users[kind] -= 1
                if not self._users.total():
                    self._close()

    def _turn(self) -> AbstractContextManager[object]:
        lock = FileLock(files_folder(self._path) / "turn.lock", thread_local=False)
        with suppress(Timeout):
            return lock.acquire(blocking=False)
        self.has_waited = True
        return lock.acquire()

    def _confine(self) -> None:
        """Keep SQL from other files. That holds for all sessions, as loads cannot be told from users' SQL."""
        # DuckDB checks the views' patterns as they are written, as well as the files that match.
        own = ", ".join(map(text, (self._published, glob.escape(self.published_location), self.folder / "scratch")))
        self._database.execute(
            f"SET allowed_directories = [{own}]; SET enable_external_access = false; "
            # Unlocked, even a SELECT can turn on a log in a forbidden file, which aborts the process.
            "SET allowed_configs = ['TimeZone', 'memory_limit', 'checkpoint_threshold']; SET lock_configuration = true"
        )

    def _close(self) -> None:
        opened, self._opened = self._opened, None
        if opened:
            with opened:
                self._database.close()
                if not self._read_only and not self._throwaway:
                    purge_if_requested(self._path, self.folder, self._memory_limit)

    def _connect(self) -> duckdb.DuckDBPyConnection:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            # Each content is read a few times at most; caching it would only hold memory.
            "enable_external_file_cache": False,
            # Up to this many keys of a join are looked up in the index, in place of reading the table.
            "dynamic_or_filter_threshold": 500,
            # A commit that is followed by a checkpoint need not be written to the log as well.
            "auto_checkpoint_skip_wal_threshold": 0,
            **({} if self._read_only else {"memory_limit": self._memory_limit, "preserve_insertion_order": False}),
        }
        if self._throwaway and self._throwaway.is_small:
            config["threads"] = 1  # Handing a few rows to other threads costs more than their work.
        # A reader finds an empty warehouse where there is none yet, and leaves none behind.
        is_absent = self._read_only and not self._path.exists()
        try:
            return duckdb.connect(":memory:" if is_absent else self._path, self._read_only and not is_absent, config)
        except duckdb.Error as error:
            if "Could not set lock" in str(error):
                raise TransientError(f"Another program has {self._path} open. Close it there, and try again.") from None
            raise WarehouseError(f"{self._path} cannot be opened: {error}") from None


class DuckDBSession(BaseSession):
    def __init__(self, connection: duckdb.DuckDBPyConnection, published: Path, prefix: SchemaPrefix) -> None:
        super().__init__()
        self._connection, self._published, self.prefix = connection, published, prefix
        self.is_short_of_memory = False

    def _execute(self, statement: str) -> duckdb.DuckDBPyConnection:
        return self._connection.execute(statement)

    def _cancel(self) -> None:
        self._connection.interrupt()

    @contextmanager
    def _classified(self) -> Iterator[None]:
        try:
            yield
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except (duckdb.TransactionException, duckdb.OutOfMemoryException) as error:
            self.is_short_of_memory |= (
                isinstance(error, duckdb.OutOfMemoryException)
                or "failed to allocate" in str(error)
                or "failed to pin" in str(error)
            )
            raise TransientError(_summary(error)) from None
        except duckdb.PermissionException as error:
            raise WarehouseError(f"{_summary(error)}. To allow it, set externalAccess: true in target") from None
        except duckdb.Error as error:
            # A damaged Published file is no fault of a delivery's values.
            is_data = isinstance(error, _DATA_ERRORS) and self._published.as_posix() not in str(error)
            raise (DataError if is_data else WarehouseError)(_summary(error)) from None

    def describe(self, sql: str) -> list[ResultColumn]:
        described = self._send([sql]).description
        return [
            ResultColumn(name, str(kind), int(dict(kind.children)["scale"]) if kind.id == "decimal" else None)
            for name, kind, *_ in described
        ]

    def download(self, sql: str, path: Path, meter: Meter) -> None:
        from dwa_core.warehouse.downloads import save_relation, without_ending

        with self._classified():
            if meter.is_watched:
                meter.follow(share_of_query(self._connection))
            save_relation(self._connection.sql(self.prefix.applied(without_ending(sql))), path)

    def publish(self, publications: Sequence[Publication]) -> list[str]:
        """Move the files into Published.

        One that a crash leaves behind is in no ledger row, so no one reads it, and its number is used again.
        """
        for publication in publications:
            for steps, rows in publication.rows.items():
                sync(rows)
                shutil.move(
                    rows,
                    self._published / publication.published.levels[steps].stored / f"{publication.content_id}.parquet",
                )
        for folder in {level.stored for publication in publications for level in publication.published.levels.values()}:
            sync(self._published / folder)
        return [f"INSERT INTO dwa.{table} BY NAME {query}" for table, query in ledger_rows(publications).items()]

    @contextmanager
    def changing_folders(self, changes: FolderChanges) -> Iterator[list[str]]:
        folders = PublishedFolders(self._published, self.prefix)
        with self._classified():
            statements = folders.prepare(changes)
        try:
            yield statements
        finally:
            with self._classified():
                folders.finish(self._connection, statements)

    @contextmanager
    def putting_off(self, statements: Sequence[str]) -> Iterator[list[str]]:
        put_off = PutOff.recorded(self._published.parent, statements)
        yield [put_off.mark]
        self.finish(put_off)

    def finish(self, put_off: PutOff) -> None:
        """Run what follows a commit. That commit stands, so a fault that may pass only leaves them owed."""
        for _ in range(2):
            with suppress(TransientError):
                return put_off.finish(self)
            if self.is_short_of_memory:
                self.run(["RESET memory_limit"])
        return None


def _summary(error: Exception) -> str:
    """Return an error without its excerpt of generated SQL, which the user never wrote."""
    return str(error).partition("\n\nLINE ")[0].strip()
