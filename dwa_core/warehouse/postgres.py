"""Connects to PostgreSQL, through psycopg 3."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import psycopg

from dwa_core.errors import InvalidCallError, TransientError
from dwa_core.project.resolve.expressions import ExpressionError
from dwa_core.project.resolve.statements import single_query
from dwa_core.project.spec.engines import PostgresTarget
from dwa_core.warehouse.bulk import Upload, uploads
from dwa_core.warehouse.interfaces import DataError, Publication, WarehouseError
from dwa_core.warehouse.meters import Meter
from dwa_core.warehouse.prefixes import SchemaPrefix
from dwa_core.warehouse.servers import ServerSession, ServerWarehouse

# Compiling a load's long statements takes longer than running them, and so does taking a large sample of each work
# table. At the default cost of a page, which is a spinning disk's, a delta of 1% would read all of every table.
_SETTINGS = """SET TIME ZONE 'UTC'; SET DateStyle = ISO; SET standard_conforming_strings = on;
    SET jit = off; SET default_statistics_target = 10; SET random_page_cost = 1.1;
    SET work_mem = '128MB'; SET temp_buffers = '128MB'; SET maintenance_work_mem = '256MB';
    SET lock_timeout = '10min'; SET default_transaction_isolation = 'read committed'"""
# Connection, rollback, resources, a lock that is not to be had, a timeout and shutdown.
_TRANSIENT = ("08", "40", "53", "55P03", "57")
_REFUSED_LOGIN = ("authentication failed", "does not exist", "no password", "pg_hba.conf", "permission denied")
_PIECE_BYTES = 2**20
_BYTES_TO_ANALYZE = 2**20


class PostgresWarehouse(ServerWarehouse):
    dialect = "postgres"

    def __init__(self, target: PostgresTarget, folder: Path, *, read_only: bool) -> None:
        super().__init__(folder, SchemaPrefix.of(target), read_only=read_only)
        self._url = target.url

    def _connect(self) -> "PostgresSession":
        try:
            options: dict[str, Any] = {"connect_timeout": 15, "application_name": "dwa"}
            options |= psycopg.conninfo.conninfo_to_dict(self._url) | {"client_encoding": "UTF8"}
        except psycopg.Error:
            raise InvalidCallError("target.url is not valid. Write postgresql://user:password@host/database.") from None
        with _classified():
            connection = psycopg.connect(autocommit=True, prepare_threshold=None, **options)
        # The URL need not name the database.
        self.prefix = replace(self.prefix, database=connection.info.dbname.lower())
        session = PostgresSession(connection)
        session.run([f"{_SETTINGS}; SET default_transaction_read_only = {self._read_only}"])
        return session


class PostgresSession(ServerSession):
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        super().__init__()
        self._connection = connection

    def close(self) -> None:
        self._connection.close()

    def tidy(self) -> None:
        self.run(["DISCARD TEMP"])

    def _execute(self, statement: str) -> psycopg.Cursor[Any]:
        return self._connection.execute(statement.encode())

    def _cancel(self) -> None:
        self._connection.cancel_safe()

    def _classified(self) -> AbstractContextManager[None]:
        return _classified()

    def changed_rows(self, statements: Iterable[str]) -> int:
        return int(self._send(statements).rowcount)

    def download(self, sql: str, path: Path, meter: Meter) -> None:
        """Copy the rows out, as a cursor would hold all of them in memory."""
        from dwa_core.warehouse.downloads import save_csv

        try:
            query = single_query(sql, "postgres")
        except ExpressionError:
            super().download(sql, path, meter)
            return
        columns, csv = self.describe(f"SELECT * FROM ({query}) AS q LIMIT 0"), path.with_name("copied.csv")
        statement = self.prefix.applied(f"COPY ({query}) TO STDOUT (FORMAT csv)").encode()
        with _classified(), self._connection.cursor().copy(statement) as copy, csv.open("wb") as file:
            for meter.rows, row in enumerate(copy, 1):
                file.write(row)
        save_csv(columns, csv, path)

    def _type_name(self, column: psycopg.Column) -> str:
        return column.type_display

    def publish(self, publications: Sequence[Publication]) -> list[str]:
        sizes: Counter[str] = Counter()
        for upload in uploads(publications, "text"):
            self._copy(upload, table := f'{upload.schema}."{upload.table}"')
            sizes[table] += upload.path.stat().st_size
        self.run(f"ANALYZE {table}" for table, size in sizes.items() if size > _BYTES_TO_ANALYZE)
        return []

    def _copy(self, upload: Upload, table: str) -> None:
        columns = ", ".join(f'"{name}"' for name in upload.columns)
        statement = self.prefix.applied(f"COPY {table} ({columns}) FROM STDIN").encode()
        with _classified(), self._connection.cursor().copy(statement) as copy, upload.path.open("rb") as file:
            while piece := file.read(_PIECE_BYTES):
                copy.write(piece)


@contextmanager
def _classified() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        # Only the primary message: the details quote rows.
        state, message = error.sqlstate or "", error.diag.message_primary or str(error).partition("\n")[0]
        is_away = not state and isinstance(error, psycopg.OperationalError)
        if state.startswith(_TRANSIENT) or (is_away and not any(words in message for words in _REFUSED_LOGIN)):
            raise TransientError(f"PostgreSQL: {message}") from None
        if state == "54000" and message.startswith("index row"):
            message += ". A key can have about 2,700 bytes at most. Correct or retract the file with a longer one"
        raise (DataError if state.startswith(("22", "23", "P0")) else WarehouseError)(message) from None
