"""What is particular to Databricks, on Sail: with no transactions, a retry converges."""

import inspect
import re
import shutil
from dataclasses import replace
from pathlib import Path

import databricks.sql.client
import pytest
from azure.core.exceptions import ClientAuthenticationError
from databricks.sql.backend import thrift_backend
from databricks.sql.exc import RequestError, ServerOperationError
from urllib3.exceptions import MaxRetryError

from dwa_core.cli.starter import EXAMPLES
from dwa_core.errors import TransientError
from dwa_core.ledger.messages import Arrival, Load
from dwa_core.runtime.handlers import handle
from dwa_core.warehouse.databricks import DatabricksSession, _classified
from dwa_core.warehouse.interfaces import DataError, FencedError, WarehouseError
from tests.harness import Site, fields, model, task
from tests.load.sales import SALES, sell
from tests.runtime.crashing import NO_LOCKS, with_a_late_file
from tests.star import execute

pytestmark = pytest.mark.engines("databricks")


def test_a_writer_that_is_overtaken_halfway_owes_a_repair_which_mends_it(site, other_site, monkeypatch):
    send = DatabricksSession._execute
    with with_a_late_file(site).opened() as embedded:
        services = replace(embedded.services, locks=NO_LOCKS)
        handle(services, Arrival(source="t"))

        def overtaken(session, statement):
            if statement.lstrip().startswith("MERGE INTO ensemble.`past"):
                monkeypatch.setattr(DatabricksSession, "_execute", send)
                handle(services, Load(group="t"))
            return send(session, statement)

        monkeypatch.setattr(DatabricksSession, "_execute", overtaken)
        with pytest.raises(FencedError):
            handle(services, Load(group="t"))
    expected = with_a_late_file(other_site).load().snapshot()
    assert site.snapshot() != expected
    assert site.load().snapshot() == expected


def test_the_demos_late_file_takes_at_most_90_statements_and_gives_the_rows_of_duckdb(site, engines, tmp_path_factory):
    shop, sent, found = EXAMPLES / "shop", engines["databricks"].statements, []
    for each in (Site(tmp_path_factory.mktemp("duckdb")), site):
        shutil.copytree(shop / "project", each.folder, dirs_exist_ok=True)
        for files in ("on_time", "late"):
            shutil.copytree(shop / files, each.configure().folder / "published", dirs_exist_ok=True)
            sent.clear()
            assert not each.run().problems
        assert len(sent) <= 90
        found.append(
            [
                each.table("core.order_history", "order_id, status, customer_id, dwa_valid_from, dwa_valid_to"),
                each.table("core.customer", "customer_id, dwa_is_inferred"),
                each.table("mart.dim_customer", "dim_customer_key, customer_id, city"),
                each.table("mart.fact_sales", "order_id, line_number, amount, status, dim_customer_key"),
                each.table("dwa.followups", "name, outcome, reason"),
            ]
        )
    assert found[0] == found[1]


def test_a_run_that_is_recorded_again_after_a_crash_has_one_row(site, monkeypatch):
    send = DatabricksSession._execute

    def failing(session, statement):
        if statement.lstrip().startswith("UPDATE dwa.followups") and "next_run_id" in statement:
            monkeypatch.setattr(DatabricksSession, "_execute", send)
            raise TransientError("The connection is lost.")
        return send(session, statement)

    site.write("tasks/t.yaml", task("job", runCommand="SELECT 1"))
    monkeypatch.setattr(DatabricksSession, "_execute", failing)
    assert site.simple().deliver(1, "1,a").load().table("dwa.task_runs", "name, status") == [("job", "succeeded")]
    assert DatabricksSession._execute is send


def test_a_parents_foreign_keys_go_before_it_is_replaced_and_come_back(site, engines):
    sell(site.declare(*SALES), 1, "1,7,10.00")
    site.declare(models=[SALES[1][0], model("Customer", "*Id:Integer")])
    engines["databricks"].statements.clear()
    assert site.load(rebuild=True).table("core.sale", "id, customer_id") == [(1, 7)]
    steps = "core.`customer` DROP PRIMARY KEY|REPLACE TABLE core.`customer`|REFERENCES core.`customer`"
    assert re.findall(steps, " ".join(engines["databricks"].statements))[-3:] == steps.split("|")


def test_a_loader_that_would_see_masked_values_loads_nothing(site, engines, monkeypatch):
    monkeypatch.setattr(engines["databricks"], "is_loader", False)
    site.simple(source={"fields": fields("id:Integer", {"fieldKey": "v", "classification": {"sensitive": True}})})
    assert "account group dwa_loaders" in site.deliver(1, "1,a").command("run").output


def test_the_connector_has_each_option_and_call_and_nothing_is_left_behind_or_revoked(site, engines):
    site.simple().deliver(1, "1,a").load()
    execute(site, "GRANT ALL PRIVILEGES ON TABLE core.thing_history TO `data team`")
    site.simple(model={"description": "Another."}).configure(target=site.settings["target"] | {"token": None}).load()
    assert sum("VIEW core.`thing_history`" in each for each in engines["databricks"].statements) == 2
    assert engines["databricks"].grants == {("ALL_PRIVILEGES", "core", "thing_history", "data team")}
    connector = "".join(path.read_text() for path in Path(databricks.sql.__file__).parent.glob("*.py"))
    known = {
        *inspect.signature(databricks.sql.client.Connection).parameters,
        *thrift_backend._retry_policy,
        *re.findall(r'kwargs.get\(\s*"(\w+)"', connector),
    }
    assert {name for options in engines["databricks"].connections for name in options} - known <= {
        "credentials_provider"
    }
    assert all(
        hasattr(databricks.sql.client.Cursor, name) for name in ("execute", "fetchmany", "cancel", "description")
    )
    sent = " ".join(engines["databricks"].statements)
    assert sent.count("PUT '") == sent.count("REMOVE '") == 1
    assert site.rows("SHOW SCHEMAS LIKE 'dwa_work*'") == []


@pytest.mark.parametrize(
    ("error", "kind", "words"),
    [
        (MaxRetryError(None, "/sql"), TransientError, "did not answer"),
        (RequestError("Error during request", {"http-code": 503}), TransientError, "Databricks"),
        (RequestError("Error during request", {"http-code": 403}), WarehouseError, "403.*the token"),
        (RequestError("Error during request", {}, None, ClientAuthenticationError()), WarehouseError, "az login"),
        (ServerOperationError("[CAST_INVALID_INPUT] SQLSTATE: 22018"), DataError, "CAST"),
    ],
)
def test_errors_are_told_apart_and_name_their_fix(error, kind, words, engine):
    with pytest.raises(kind, match=words), _classified():
        raise error
