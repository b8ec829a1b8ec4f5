"""The real connectors, against a server on loopback that fails or is slow."""

from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import pytest
from databricks.sql import client
from databricks.sql.auth import retry
from snowflake.connector import SnowflakeConnection, cursor, network

from dwa_core.errors import TransientError
from dwa_core.project.spec.engines import DatabricksTarget, SnowflakeTarget
from dwa_core.warehouse.databricks import DatabricksWarehouse
from dwa_core.warehouse.snowflake import SnowflakeWarehouse
from tests import servers


@contextmanager
def answering(answer):
    """`answer` gives the data for a path, or None for 503."""

    def reply(request):
        data = answer(request.path)
        return 503 if data is None else 200, {}, data

    with servers.answering(reply) as server:
        yield server.server_port


def clock(monkeypatch, module):
    """The module's pauses only move its own time on, and are listed."""
    pauses = []

    def sleep(seconds):
        pauses.append(seconds)
        assert sum(pauses) < 3600, "It never gives up."

    monkeypatch.setattr(module, "time", SimpleNamespace(sleep=sleep, time=lambda: 1 + sum(pauses)))
    return pauses


def test_snowflake_waits_for_a_long_query_but_not_for_a_server_that_is_gone(tmp_path, monkeypatch):
    running = {"success": True, "code": "333333", "data": {"getResultUrl": "/queries/1/result"}}
    result = {"rowtype": [{"name": "N", "type": "text", "length": 1, "precision": 0, "scale": 0, "nullable": True}]}
    answers = [*[running, None] * 20, {"success": True, "data": result | {"rowset": [["a"]], "total": 1}}]

    def answer(path):
        if path.startswith(("/session", "/telemetry")):
            return {"success": True, "data": {"token": "t", "masterToken": "m"}}
        return answers.pop(0) if answers else None

    pauses = clock(monkeypatch, network)
    monkeypatch.setattr(cursor, "_TrackedQueryCancellationTimer", lambda *_: pytest.fail("It would be cancelled."))
    monkeypatch.setattr("dwa_core.warehouse.snowflake.sign_in", lambda *_: {"user": "DWA", "password": "unused"})
    with answering(answer) as port:
        local = partial(SnowflakeConnection, host="127.0.0.1", port=port, protocol="http")
        monkeypatch.setattr("snowflake.connector.connect", local)
        target = SnowflakeTarget(type="snowflake", account="none", database="DW")
        with SnowflakeWarehouse(target, tmp_path, tmp_path, read_only=True).session() as session:
            assert session.query("SELECT 'a' AS n") == [{"n": "a"}]
            pauses.clear()
            with pytest.raises(TransientError, match="did not answer"):
                session.run(["SELECT 1"])
    assert sum(pauses) == 60


def test_databricks_gives_a_request_up_after_two_minutes(tmp_path, monkeypatch):
    pauses = clock(monkeypatch, retry)
    with answering(lambda _: None) as port:
        monkeypatch.setattr(
            "databricks.sql.connect", partial(client.Connection, _connection_uri=f"http://127.0.0.1:{port}/")
        )
        target = DatabricksTarget.model_validate(
            {"type": "databricks", "host": f"127.0.0.1:{port}", "httpPath": "/sql", "catalog": "dw", "token": "t"}
        )
        with (
            pytest.raises(TransientError),
            DatabricksWarehouse(target, tmp_path, is_masked=False, read_only=True).session(),
        ):
            pass
    assert sum(pauses) == 120
