"""Runs a driver in a process of its own, and passes on its Arrow batches.

ConnectorX's errors are panics that print to the terminal, it cannot be interrupted, and it reads ahead without limit.
Only a process can be silenced, ended and paused. PostgreSQL is read through ADBC, which takes a third of the time.
"""

import pickle
import sys
from collections.abc import Iterator
from typing import Any

SIGN_IN = "sign-in: "
"""What the text of a failure to connect starts with."""
_BATCH_ROWS, _BATCH_BYTES = 4096, 2**20


def _through_connectorx(url: str, query: str, setup: list[str]) -> Iterator[Any]:
    import connectorx

    reader = connectorx.read_sql(
        url, query, return_type="arrow_stream", pre_execution_query=setup or None, batch_size=_BATCH_ROWS
    )
    yield reader.schema
    yield from reader


def _through_adbc(url: str, query: str, setup: list[str]) -> Iterator[Any]:
    import adbc_driver_postgresql as postgres
    import pyarrow as pa
    from adbc_driver_manager import AdbcConnection, AdbcStatement, Error

    try:
        database = postgres.connect(url)
        connection = AdbcConnection(database)
    except Error as error:
        raise ConnectionError(f"{SIGN_IN}{error}") from None
    with database, connection, AdbcStatement(connection) as statement:
        for setting in setup:
            statement.set_sql_query(setting)
            statement.execute_update()
        statement.set_options(**{postgres.StatementOptions.BATCH_SIZE_HINT_BYTES.value: str(_BATCH_BYTES)})
        statement.set_sql_query(query)
        with pa.RecordBatchReader.from_stream(statement.execute_query()[0]) as reader:
            yield reader.schema
            yield from reader


def serve() -> None:
    """Answer each query with its schema, its batches and None; or, at any point, with the text of an error."""
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    # Arrow would import pandas for nothing, which takes longer than a small extraction.
    sys.modules["pandas"] = None  # type: ignore[assignment]

    def answer(value: object) -> None:
        pickle.dump(value, answers, protocol=5)
        answers.flush()

    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        url, query, setup = pickle.load(sys.stdin.buffer)
        try:
            for part in (_through_adbc if url.startswith("postgresql:") else _through_connectorx)(url, query, setup):
                answer(part)
        except BaseException as error:  # A panic in Rust is no Exception.
            answer(str(error) or type(error).__name__)
        else:
            answer(None)


if __name__ == "__main__":
    serve()
