"""Connects to Databricks SQL on Unity Catalog. No transactions are used, so every step can be repeated."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import Any

from databricks import sql
from urllib3.exceptions import HTTPError

from dwa_core.errors import DwaError, TransientError
from dwa_core.project.spec.engines import DatabricksTarget
from dwa_core.warehouse.bulk import uploads
from dwa_core.warehouse.interfaces import AlreadyThereError, DataError, Publication, Row, WarehouseError
from dwa_core.warehouse.prefixes import SchemaPrefix
from dwa_core.warehouse.servers import ServerSession, ServerWarehouse

_AZURE_DATABRICKS = "2ff814a6-3304-4ab8-85cb-cd0e6f879c1d/.default"
_WORK_SCHEMA = "dwa_work_"
_LEFT_BEHIND_SECONDS = 2 * 24 * 3600
_CONFLICT = re.compile(r"DELTA_CONCURRENT|Concurrent\w+Exception|DELTA_METADATA_CHANGED")
_CONFLICT_DELAYS = (0.2, 1, 3)
# Seconds for one request, where the connector allows 900. A query is polled, so it may run for any time. A warehouse
# that takes longer than this to start is waited for by DWA's own tries.
_TIMEOUTS = {"_retry_stop_after_attempts_duration": 120, "_retry_delay_max": 10, "_socket_timeout": 120}


class DatabricksWarehouse(ServerWarehouse):
    dialect = "databricks"

    def __init__(self, target: DatabricksTarget, folder: Path, *, is_masked: bool, read_only: bool) -> None:
        super().__init__(folder, SchemaPrefix.of(target, target.catalog), read_only=read_only)
        self._target, self._is_checked = target, read_only
        self._is_masked = is_masked and target.masking

    def _connect(self) -> "DatabricksSession":
        target = self._target
        sign_in: dict[str, Any] = {"access_token": target.token} if target.token else {"credentials_provider": _Entra()}
        with _classified():
            connection = sql.connect(
                server_hostname=target.host,
                http_path=target.http_path,
                catalog=target.catalog,
                session_configuration={"TIMEZONE": "UTC", "ANSI_MODE": "true"},
                staging_allowed_local_path=str(self.folder),
                user_agent_entry="dwa",
                enable_telemetry=False,
                _disable_pandas=True,
                **_TIMEOUTS,
                **sign_in,
            )
        session = DatabricksSession(connection, target.catalog)
        if not self._is_checked:
            self._check(session)
        return session

    def _check(self, session: "DatabricksSession") -> None:
        """Refuse a loader that would see, and so load, masked values; and drop old work schemas. This runs once."""
        group = self._target.loader_group
        rows = session.query(
            f"SELECT IS_ACCOUNT_GROUP_MEMBER({_text(group)}) AS is_loader, s.schema_name FROM (SELECT 1 AS one) AS o "
            f"LEFT JOIN information_schema.schemata AS s ON s.schema_name LIKE '{_WORK_SCHEMA}%'"
        )
        if self._is_masked and not rows[0]["is_loader"]:
            session.close()
            raise WarehouseError(f"This identity would see masked values. Add it to the account group {group}.")
        for name in (row["schema_name"] or "" for row in rows):
            made = re.fullmatch(rf"{_WORK_SCHEMA}(\d+)_[0-9a-f]+", name)
            if made and int(made[1]) < time.time() - _LEFT_BEHIND_SECONDS:
                with suppress(WarehouseError):
                    session.run([f"DROP SCHEMA IF EXISTS {name} CASCADE"])
        self._is_checked = True


class _Entra:
    """This signs in as the app's managed identity, or as whoever has run `az login`."""

    def auth_type(self) -> str:
        return "azure-identity"

    def __call__(self) -> Callable[[], dict[str, str]]:
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider

        credential = DefaultAzureCredential(managed_identity_client_id=os.environ.get("AZURE_CLIENT_ID"))
        token = get_bearer_token_provider(credential, _AZURE_DATABRICKS)
        return lambda: {"Authorization": f"Bearer {token()}"}


class DatabricksSession(ServerSession):
    """This keeps its work tables in a schema of its own, which lasts as long as its connection."""

    BEGIN_READ_ONLY = None
    QUERIES_CHANGE_SETTINGS = False

    def __init__(self, connection: Any, catalog: str) -> None:
        super().__init__()
        self._connection, self._cursor, self._catalog = connection, connection.cursor(), catalog
        self._work_schema: str | None = None

    def close(self) -> None:
        schema, self._work_schema = self._work_schema, None
        with suppress(DwaError):
            self.run([f"DROP SCHEMA {schema} CASCADE"] if schema else [])
        with suppress(sql.Error, HTTPError):
            self._connection.close()

    def query(self, sql: str, work: Sequence[str] = ()) -> list[Row]:
        if work and not self._work_schema:
            self._work_schema = f"{_WORK_SCHEMA}{int(time.time())}_{token_hex(4)}"
            self.run([f"CREATE SCHEMA {self._work_schema}", f"USE SCHEMA {self._work_schema}"])
        return super().query(sql, work)

    def _execute(self, statement: str) -> Any:
        # A statement that loses an optimistic conflict has changed nothing, and the ledger's small tables see many.
        for delay in _CONFLICT_DELAYS:
            try:
                return self._cursor.execute(statement)
            except sql.Error as error:
                if not _CONFLICT.search(str(error)):
                    raise
                time.sleep(delay)
        return self._cursor.execute(statement)

    def _cancel(self) -> None:
        self._cursor.cancel()

    def _classified(self) -> AbstractContextManager[None]:
        return _classified()

    def roll_back(self) -> None:
        return

    def publish(self, publications: Sequence[Publication]) -> list[str]:
        # An earlier try may have left rows under these numbers.
        published, first = publications[0].published, min(publication.content_id for publication in publications)
        left = [f"published.`{level.stored}` WHERE dwa_content_id >= {first}" for level in published.levels.values()]
        left += [
            f"dwa.{table} WHERE source = {_text(published.source.name)} AND content_id >= {first}"
            for table in ("rejected_rows", "shared_rows")
        ]
        found = self.query(" UNION ".join(f"SELECT {number} AS place FROM {rows}" for number, rows in enumerate(left)))
        self.run(f"DELETE FROM {left[row['place']]}" for row in found)
        for upload in uploads(publications, "parquet", has_time=False):
            place = f"/Volumes/{self._catalog}/{self.prefix.text}dwa/intake/{token_hex(8)}.parquet"
            columns = ", ".join(f"`{name}`" for name in upload.columns)
            self.run([f"PUT {_text(upload.path.as_posix())} INTO '{place}' OVERWRITE"])
            try:
                self.run(
                    [
                        f"INSERT INTO {upload.schema}.`{upload.table}` ({columns}) "
                        f"SELECT {columns} FROM parquet.`{place}`"
                    ]
                )
            finally:
                with suppress(DwaError):
                    self.run([f"REMOVE '{place}'"])
        return []


def _text(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'").replace("${", "\\u0024{") + "'"


@contextmanager
def _classified() -> Iterator[None]:
    from azure.core.exceptions import ClientAuthenticationError

    try:
        yield
    except HTTPError as error:
        raise TransientError(f"Databricks did not answer ({type(error).__name__}).") from None
    except (sql.Error, ClientAuthenticationError) as error:
        # The connector wraps what the credential raises.
        if not isinstance(error, sql.Error) or any(
            isinstance(cause, ClientAuthenticationError) for cause in error.args
        ):
            raise WarehouseError("No identity signs in to Databricks. Run `az login`, or set target.token.") from None
        if (code := error.context.get("http-code")) in (401, 403, 404):
            raise WarehouseError(
                f"Databricks answered {code}. Check host, httpPath, the token, and CAN USE on the SQL warehouse."
            ) from None
        message = " ".join(str(error).partition("\n== SQL")[0].split())
        if _CONFLICT.search(message) or isinstance(error, sql.OperationalError):
            raise TransientError(f"Databricks: {message}") from None
        if re.search("SQLSTATE: (22|23|P0)", message):
            raise DataError(message) from None
        raise (AlreadyThereError if re.search("(?i)already.exists", message) else WarehouseError)(message) from None
