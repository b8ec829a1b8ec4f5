"""Connects to Snowflake. A round trip costs a good part of a second there, so statements travel together."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout, suppress
from pathlib import Path
from secrets import token_hex
from threading import Lock
from typing import Any

import snowflake.connector
from snowflake.connector import errors
from snowflake.connector.constants import FIELD_ID_TO_NAME

from dwa_core.errors import DwaError, TransientError
from dwa_core.project.spec.engines import SnowflakeTarget
from dwa_core.project.spec.types import Kind
from dwa_core.warehouse.bulk import uploads
from dwa_core.warehouse.interfaces import AlreadyThereError, DataError, Publication, WarehouseError
from dwa_core.warehouse.prefixes import SchemaPrefix
from dwa_core.warehouse.servers import ServerSession, ServerWarehouse
from dwa_core.warehouse.snowflake_sign_in import is_person, sign_in

_SESSION = {
    "TIMEZONE": "UTC",
    "AUTOCOMMIT": True,
    # Without it, a failed statement leaves its transaction open and committable.
    "TRANSACTION_ABORT_ON_ERROR": True,
    "LOCK_TIMEOUT": 600,
    "QUOTED_IDENTIFIERS_IGNORE_CASE": False,
}
_RETRY_DELAYS = (1, 2, 4, 8, 15, 30)
_NO_CONNECTION = 250001
_NO_TOKEN = 251018
_CONSENT = (
    "Azure gave the managed identity no token for Snowflake. A tenant administrator must consent once to Snowflake's "
    "Entra application; `dwa doctor` prints the link. Azure's answer:"
)
_TRANSIENT_WORDS = re.compile(r"has locked table|waiters|deadlock|timeout|canceled|internal error", re.I)
_NO_FAULT_OF_DATA = re.compile(
    r"compilation error|access control error|warehouse|not authorized|already|unsupported", re.I
)
_TRANSIENT = {_NO_CONNECTION, 250002, 250003, 251011, 390112, 390114, 604, 625, 630, 290400, 290503, 290504}
_REFUSED_LOGIN = re.compile(r"JWT|incorrect|not granted|not authorized|not exist|not allowed|disabled|locked", re.I)
_ALREADY_THERE = re.compile("already exists|already has|ambiguous column")
# Snowflake advises at most 1 MB of SQL in one call.
_BATCH_CHARACTERS = 900_000
# By default, NULL_IF turns the text \N into NULL, in Parquet too.
_PARQUET = "FILE_FORMAT = (TYPE = PARQUET USE_LOGICAL_TYPE = TRUE BINARY_AS_TEXT = FALSE NULL_IF = ()) FORCE = TRUE"
_SIGNING_IN = Lock()


class SnowflakeWarehouse(ServerWarehouse):
    dialect = "snowflake"

    def __init__(self, target: SnowflakeTarget, folder: Path, project_folder: Path, *, read_only: bool) -> None:
        super().__init__(folder, SchemaPrefix.of(target, target.database), read_only=read_only)
        self._target, self._project_folder, self.reads_storage = target, project_folder, target.stage is not None

    def _connect(self) -> "SnowflakeSession":
        target, options = self._target, sign_in(self._target, self._project_folder)
        with _classified(), _one_browser() if is_person(options) else nullcontext():
            connection = snowflake.connector.connect(
                account=target.account,
                role=target.role,
                warehouse=target.warehouse,
                database=target.database,
                schema=f"{target.schema_prefix}dwa".upper(),
                application="DWA",
                session_parameters=_SESSION | {"QUERY_TAG": target.query_tag},
                login_timeout=30,
                backoff_policy=_backoff,
                platform_detection_timeout_seconds=0,
                **options,
            )
        return SnowflakeSession(connection, target.stage)


class SnowflakeSession(ServerSession):
    BEGIN_READ_ONLY = "BEGIN"
    QUERIES_CHANGE_SETTINGS = False

    def __init__(self, connection: snowflake.connector.SnowflakeConnection, stage: str | None) -> None:
        super().__init__()
        self._connection, self._stage = connection, stage

    def close(self) -> None:
        with suppress(errors.Error):
            self._connection.close()

    def run(self, statements: Iterable[str]) -> None:
        with _classified():
            for batch in _batches(map(self.prefix.applied, statements)):
                self._submit(batch)

    def _send(self, statements: Iterable[str]) -> Any:
        *earlier, last = _batches(map(self.prefix.applied, statements))
        with _classified():
            for batch in earlier:
                self._submit(batch)
            cursor = self._submit(last)
            # Going there by nextset would fetch each result on the way.
            return cursor.query_result(cursor.multi_statement_savedIds[-1]) if len(last) > 1 else cursor

    def _submit(self, batch: list[str]) -> Any:
        if len(batch) == 1:
            return self._execute(batch[0])
        return self._connection.cursor().execute("\n;\n".join(batch), num_statements=len(batch))

    def _execute(self, statement: str) -> Any:
        return self._connection.cursor().execute(statement)

    def _cancel(self) -> None:
        self._execute(f"SELECT SYSTEM$CANCEL_ALL_QUERIES({self._connection.session_id})")

    def _classified(self) -> AbstractContextManager[None]:
        return _classified()

    def _name(self, column: str) -> str:
        return column.lower() if column.isupper() else column

    def _type_name(self, column: Any) -> str:
        name = FIELD_ID_TO_NAME[column.type_code]
        return {"FIXED": "NUMBER" if column.scale else "BIGINT"}.get(name, name)

    def publish(self, publications: Sequence[Publication]) -> list[str]:
        place, copies = f"@dwa.intake/{token_hex(8)}/", []
        for upload in uploads(publications, "parquet"):
            self.run([f"PUT {_text(f'file://{upload.path.as_posix()}')} {place} AUTO_COMPRESS = FALSE"])
            copies.append(
                f'COPY INTO {upload.schema}."{upload.table.upper()}" FROM {place}{upload.path.name} '
                f"{_PARQUET} MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE PURGE = TRUE"
            )
        return copies + [self._copy_from_storage(publication) for publication in publications if not publication.rows]

    def _copy_from_storage(self, publication: Publication) -> str:
        published, columns, values = publication.published, [], []
        for field, column in ((declared, declared.stored) for declared in published.fields):
            kind = {Kind.INTEGER: "BIGINT", Kind.TIMESTAMP: "TIMESTAMP_NTZ"}.get(column.type.kind, str(column.type))
            columns.append(f'"{column.name.upper()}"')
            values.append(f'$1:"{field.key}"::{kind.upper()}')
        return f"""COPY INTO published."{published.records.stored.upper()}"
            ({", ".join(columns)}, dwa_content_id, dwa_row)
            FROM (SELECT {", ".join(values)}, {publication.content_id}, METADATA$FILE_ROW_NUMBER FROM @{self._stage})
            FILES = ({_text(publication.path)}) {_PARQUET}"""


@contextmanager
def _one_browser() -> Iterator[None]:
    """Sign in one session at a time, so that the next finds the cached token, and keep prompts out of the results."""
    with _SIGNING_IN, redirect_stdout(sys.stderr):
        yield


def _backoff() -> Iterator[int]:
    """Yield the pauses between the tries of one request, which the connector would repeat without end.

    Its `network_timeout` would end them too, but it also cancels any query that runs for longer.
    """
    yield from _RETRY_DELAYS
    yield 0  # The connector asks for each pause before the try that it follows.
    raise errors.OperationalError(f"it did not answer in {len(_RETRY_DELAYS) + 1} tries.", errno=_NO_CONNECTION)


def _batches(statements: Iterable[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for statement in statements:
        if batch and size + len(statement) > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
        batch.append(statement)
        size += len(statement)
    if batch:
        yield batch


def _text(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"


@contextmanager
def _classified() -> Iterator[None]:
    try:
        yield
    except errors.Error as error:
        raise _ours(error) from None


def _ours(error: errors.Error) -> DwaError:
    """Classify an error by its number, as a timeout can come as any class. For a batch, its text decides."""
    message = " ".join((error.raw_msg or type(error).__name__).split())
    if error.errno == _NO_TOKEN:
        return WarehouseError(f"{_CONSENT} {message}")
    if inner := re.search(r"position \d+\)\. (.*?)(?: in SYSTEM\$MULTISTMT|$)", message):
        # It quotes the value that it failed on, which may be any word.
        message, words = inner[1], re.sub("'[^']*'", "", inner[1])
        is_transient, is_data = bool(_TRANSIENT_WORDS.search(words)), not _NO_FAULT_OF_DATA.search(words)
    else:
        is_transient = error.errno in _TRANSIENT or isinstance(error, errors.OperationalError)
        is_data = (error.sqlstate or "").startswith(("22", "P0"))
    if is_transient and not (error.errno == _NO_CONNECTION and _REFUSED_LOGIN.search(message)):
        return TransientError(f"Snowflake: {message}")
    if is_data:
        return DataError(message)
    return (AlreadyThereError if _ALREADY_THERE.search(message) else WarehouseError)(message)
