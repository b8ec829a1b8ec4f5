"""Connects to SQL Server, Azure SQL and Fabric Warehouse, through Microsoft's mssql-python."""

import os
import re
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mssql_python

from dwa_core.errors import DwaError, TransientError
from dwa_core.project.spec.engines import FabricTarget, SqlServerTarget
from dwa_core.project.spec.types import DataType, Kind
from dwa_core.warehouse.bulk import Upload, uploads
from dwa_core.warehouse.interfaces import DataError, Publication, WarehouseError
from dwa_core.warehouse.json_rows import JsonRows
from dwa_core.warehouse.prefixes import SchemaPrefix
from dwa_core.warehouse.servers import ServerSession, ServerWarehouse

if TYPE_CHECKING:
    from azure.core.credentials import TokenCredential

_LOGIN_SECONDS = 30
# A serverless database refuses logins for about a minute while it resumes.
_RESUMING, _PAUSES_TO_RESUME = {40613, 42108, 42109}, (2, 5, 10, 15, 15, 15, 30)
# With XACT_ABORT, an error never leaves half a transaction. Fabric takes no others.
_SETTINGS = "SET XACT_ABORT ON; SET NOCOUNT ON"
_OWN_SETTINGS = "; SET LOCK_TIMEOUT 600000; SET LANGUAGE us_english; SET ARITHABORT ON; SET QUOTED_IDENTIFIER ON"
_TYPES = {
    Kind.VARCHAR: "NVARCHAR(MAX)",
    Kind.INTEGER: "BIGINT",
    Kind.BOOLEAN: "BIT",
    Kind.TIME: "TIME(6)",
    Kind.TIMESTAMP: "DATETIME2(6)",
}
_IN_TSQL = {"BEGIN": "BEGIN TRANSACTION", "ROLLBACK": "IF @@TRANCOUNT > 0 ROLLBACK"}
_WORK_TABLE = re.compile(r"DROP TABLE IF EXISTS (#\w+);")
_TRANSIENT = {
    *(1204, 1205, 1222, 3960, 3961),  # Locks and conflicts.
    *(24556, 24706),  # Fabric's conflicts.
    *(701, 802, 1101, 1105, 8645, 8651, 9002, 10928, 10929, 40544),  # Memory, space and quotas.
    *(596, 926, 4221, 6005, 40197, 40501, 40613, 42108, 42109, 49918, 49919, 49920),  # Moving, busy or resuming.
}
# Others have a SQLSTATE that says so.
_BAD_VALUE = {
    *(241, 242, 245, 289, 8114, 8169, 9810),  # Conversion.
    *(220, 232, 244, 248, 517, 535, 8115),  # Overflow.
    *(536, 537, 3623),  # An argument of a function.
    *(1946, 2628, 50900),  # A key that is too long.
}
_REFUSED_LOGIN = {911, 4060, 18452, 18456, 18486, 18487, 18488, 40532, 40615}


class SqlServerWarehouse(ServerWarehouse):
    def __init__(self, target: SqlServerTarget | FabricTarget, folder: Path, *, is_masked: bool, read_only: bool):
        super().__init__(folder, SchemaPrefix.of(target, target.database), read_only=read_only)
        self.dialect, self._target = target.type, target
        self._must_see_through_masks = is_masked and target.masking and not read_only

    @cached_property
    def _credential(self) -> "TokenCredential":
        """Return the app's managed identity, or that of whoever has run `az login`."""
        from azure.identity import DefaultAzureCredential

        return DefaultAzureCredential(managed_identity_client_id=os.environ.get("AZURE_CLIENT_ID"))

    def _connect(self) -> "SqlServerSession":
        target = self._target
        options: dict[str, Any] = {"database": target.database, "encrypt": "yes"}
        if isinstance(target, SqlServerTarget):
            # A named instance has its port looked up.
            options["server"] = target.host if "\\" in target.host else f"tcp:{target.host},{target.port}"
            options["trustservercertificate"] = "yes" if target.trust_server_certificate else "no"
            options |= {"uid": target.user, "pwd": target.password} if target.user else {}
        options.setdefault("server", f"tcp:{target.host},1433")
        options |= {} if "uid" in options else {"token_provider": self._credential}
        # DWA reuses connections itself, and must know that a closed one has let go of its locks.
        mssql_python.pooling(enabled=False)
        session = SqlServerSession(_connection(options))
        try:
            session.run([_SETTINGS + _OWN_SETTINGS * (self.dialect != "fabric")])
            self._check(session)
        except BaseException:
            session.close()
            raise
        return session

    def _check(self, session: "SqlServerSession") -> None:
        """Refuse a loader that would see, and so load, masked values. This asks once in each process."""
        query = "SELECT HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK') AS yes"
        if self._must_see_through_masks and not session.query(query)[0]["yes"]:
            raise WarehouseError("This user would see masked values. Make it a member of db_owner, or grant it UNMASK.")
        self._must_see_through_masks = False


def _connection(options: dict[str, Any]) -> mssql_python.Connection:
    pauses = list(_PAUSES_TO_RESUME)
    while True:
        try:
            return mssql_python.connect(autocommit=True, timeout=_LOGIN_SECONDS, **options)
        except mssql_python.Error as error:
            if error.native_error not in _RESUMING or not pauses:
                raise _our_error(error) from None
        time.sleep(pauses.pop(0))


class _Result:
    """This is the first result that a batch gives. A later statement may fail only once that is read."""

    def __init__(self, cursor: mssql_python.Cursor) -> None:
        self._cursor, self._kept = cursor, list[tuple[Any, ...]]()
        while not cursor.description and cursor.nextset():
            pass
        self.description, self._is_open = cursor.description, bool(cursor.description)

    def fetchmany(self, size: int) -> list[tuple[Any, ...]]:
        if not self._is_open:
            rows, self._kept = self._kept[:size], self._kept[size:]
        elif not (rows := list(map(tuple, self._cursor.fetchmany(size)))):
            self.finish()
        return rows

    def finish(self, *, keeps_rows: bool = False) -> None:
        """Free the connection, which serves one result at a time."""
        if self._is_open:
            self._is_open = False
            self._kept = list(map(tuple, self._cursor.fetchall())) if keeps_rows else []
            while self._cursor.nextset():
                pass


class SqlServerSession(ServerSession):
    BEGIN_READ_ONLY = "BEGIN"

    def __init__(self, connection: mssql_python.Connection) -> None:
        super().__init__()
        self._connection, self._cursor = connection, connection.cursor()
        self._result: Callable[[], _Result | None] = lambda: None
        """The last, if anyone may still read it."""
        self._work_tables: set[str] = set()

    def close(self) -> None:
        with suppress(mssql_python.Error):
            self._connection.close()

    def tidy(self) -> None:
        names, self._work_tables = sorted(self._work_tables), set()
        self.run([f"DROP TABLE IF EXISTS {', '.join(names)}"] if names else [])

    def run(self, statements: Iterable[str]) -> None:
        for statement in statements:
            result = self._send([statement])
            with _classified():
                result.finish()

    def changed_rows(self, statements: Iterable[str]) -> int:
        *before, last = statements
        return int(self.query(f"{last}\n;\nSELECT @@ROWCOUNT AS row_count", before)[0]["row_count"])

    def publish(self, publications: Sequence[Publication]) -> list[str]:
        """Send the rows as JSON, as the driver's bulk copy would be outside the transaction."""
        for upload in uploads(publications, "parquet"):
            rows = JsonRows(upload.path)
            statement = _inserting(upload, list(rows.columns.values()))
            for array in rows.arrays():
                with _classified():
                    self._execute(self.prefix.applied(statement), array)
        return []

    def _execute(self, statement: str, *parameters: str) -> _Result:
        if earlier := self._result():
            earlier.finish(keeps_rows=True)
        if made := _WORK_TABLE.match(statement):
            self._work_tables.add(made[1])
        # A temporary table would not outlast a prepared statement.
        self._cursor.execute(_IN_TSQL.get(statement, statement), *parameters, use_prepare=bool(parameters))
        self._result = weakref.ref(result := _Result(self._cursor))
        return result

    def _cancel(self) -> None:
        self._cursor.cancel()

    def _classified(self) -> AbstractContextManager[None]:
        return _classified()

    def _type_name(self, column: Any) -> str:
        """Name a column's type from its Python type. A time with an offset is told by its width."""
        name = str(column[1].__name__).lower()
        is_zoned = name == "datetime" and column[3] - column[5] >= len("2000-01-01 00:00:00 +00:00")
        return "datetimeoffset" if is_zoned else "varbinary" if name == "bytes" else name


def _inserting(upload: Upload, types: list[DataType]) -> str:
    """Return a statement whose one parameter is an array of rows, each an array of values."""
    names = ", ".join(f"[{name}]" for name in upload.columns)
    values = ",\n".join(
        f"    c{n} {_TYPES.get(data_type.kind, str(data_type).upper())} '$[{n}]'" for n, data_type in enumerate(types)
    )
    return f"INSERT INTO {upload.schema}.[{upload.table}] ({names})\nSELECT * FROM OPENJSON(?) WITH (\n{values}\n)"


@contextmanager
def _classified() -> Iterator[None]:
    try:
        yield
    except mssql_python.Error as error:
        raise _our_error(error) from None


def _our_error(error: mssql_python.Error) -> DwaError:
    number, state = error.native_error, error.sqlstate or ""
    message = " ".join(re.sub(r"^(\[[^\]]*\])+", "", error.ddbc_error or error.driver_error).split())
    if "Failed to load the driver" in message:
        return WarehouseError("The driver lacks a library. On Debian, run: apt-get install libltdl7 libgssapi-krb5-2")
    if "token" in error.driver_error.lower() and not number:
        return WarehouseError("No identity signs in to the database. Run `az login`, or set target.user and password.")
    if "certificate verify failed" in message or "certificate chain" in message:
        fix = "Install its issuer's certificate or, for a server on your own network, set trustServerCertificate: true."
        return WarehouseError(f"The server's certificate is not trusted. {fix}")
    if number not in _TRANSIENT and (number in _REFUSED_LOGIN or state == "28000"):
        return WarehouseError(
            f"{message.rstrip('.')}. Check the target's database and user, and the server's firewall."
        )
    if state in ("08001", "HYT00") and number not in _TRANSIENT:
        return TransientError(f"SQL Server does not answer ({message}). Check the target's host and port.")
    if number in _TRANSIENT or state.startswith(("08", "40", "HYT")):
        return TransientError(f"SQL Server: {message}")
    return (DataError if number in _BAD_VALUE or state.startswith(("22", "23")) else WarehouseError)(message)
