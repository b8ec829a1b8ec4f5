"""A failure after any one call, and then a retry, equal an undisturbed run.

`make test` tries a spread of the places to fail, and `make faults` every one.
"""

import shutil

import pytest
from azure.core.pipeline.transport import RequestsTransport
from azure.storage.blob import BlobLeaseClient

from dwa_core.hosting.azure_names import QUEUES
from dwa_core.hosting.local import Folder, MemoryQueues
from dwa_core.runtime.inbox import Inbox
from dwa_core.warehouse import duckdb, duckdb_folders
from tests import star
from tests.cloud import ALL_QUEUES
from tests.harness import task
from tests.runtime.crashing import failing_after, outcome, places, with_a_late_file
from tests.star import DIMENSION, FACT, customers, sales


def with_follow_ups(site):
    counted = "CREATE TABLE IF NOT EXISTS mart.log (n INT); INSERT INTO mart.log SELECT COUNT(*) FROM mart.fact_sales"
    site.write("tasks/t.yaml", task("log", "FactSales", runCommand=counted))
    site.write("checks/c.yaml", {"name": "known", "type": "references", "table": "Customer"})
    sales(customers(star.declare(site), 1, "1,a,oslo"), 1, "1,1,2026-01-02,5", "2,2,2026-01-04,5")
    return customers(site, 3, "1,b,rome").load()


def with_followed_file(site):
    return customers(with_follow_ups(site), 2, "1,a,bern", "2,c,pisa")


def with_addition(site):
    with_follow_ups(site).write("marts/all.yaml", [DIMENSION, FACT | {"columns": [*FACT["columns"], {"name": "At"}]}])
    site.write(
        "models/more.yaml",
        {"name": "Email", "description": "New.", "attributes": [{"name": "Email", "businessKey": True}]},
    )
    site.write(
        "mappings/more.yaml", {"name": "emails", "description": "New.", "source": "customers", "autoMap": "Email"}
    )
    return site


def with_change(site):
    path = with_follow_ups(site).folder / "mappings/all.yaml"
    path.write_text(path.read_text().replace("to: City.Id", "to: City.Id\n    optionalCalculation: upper(city)"))
    return site


def starred(site):
    members = site.table("mart.dim_customer", "dim_customer_key, id, email, city, row_start_date, row_is_inferred")
    return (
        site.snapshot(),
        members,
        star.sold(site),
        site.table("dwa.decisions", "path"),
        set(site.table("dwa.task_runs", "status")),
    )


def once(site):
    return starred(site), site.table("mart.log"), site.table("dwa.check_results", "value")


WORK = {
    "load": (with_a_late_file, ["run"], outcome),
    "follow-ups": (with_followed_file, ["run"], once),
    "retraction": (with_follow_ups, ["retract", "customers_2026-01-03.csv"], once),
    "deploy": (with_addition, ["run"], starred),
    "rebuild": (with_change, ["deploy", "--rebuild"], starred),
}


@pytest.mark.parametrize("name", WORK)
def test_a_failure_after_any_statement_or_file_operation_is_mended_by_a_retry(
    site, other_site, monkeypatch, tmp_path, name
):
    prepare, command, result = WORK[name]
    assert prepare(other_site).command(*command).exit_code == 0
    expected, saved = result(other_site), tmp_path / "saved"
    shutil.copytree(prepare(site).folder, saved)
    calls = [
        (duckdb.DuckDBSession, "_execute"),
        (duckdb, "sync"),
        (duckdb_folders, "sync"),
        (shutil, "move"),
        (MemoryQueues, "send"),
        (Folder, "stat"),
    ]
    for last in places(5 if name == "load" else 23):
        for each in site.folder.glob("warehouse.*"):
            shutil.rmtree(each) if each.is_dir() else each.unlink()
        shutil.copytree(saved / "warehouse.duckdb.files", site.folder / "warehouse.duckdb.files")
        shutil.copy(saved / "warehouse.duckdb", site.folder)
        with failing_after(last, monkeypatch, *calls) as failures:
            site.command(*command)
        assert site.command(*command).exit_code == 0
        assert result(site.load()) == expected, f"after call {last}"
        if not failures:
            break
    assert last > 50


def test_a_failure_after_any_call_to_storage_or_a_queue_is_mended_by_the_timer(cloud, monkeypatch):
    cloud.site.write("tasks/t.yaml", task("log", "t", runCommand="CREATE OR REPLACE TABLE mart.log AS FROM core.thing"))
    cloud.site.simple()
    cloud.push().timer()
    for number, last in enumerate(places(17)):
        cloud.upload(f"t_{1900 + number}-01-01.csv", f"id,v\n1,{number}\n")
        with failing_after(last, monkeypatch, (RequestsTransport, "send")) as failures:
            work_off(cloud)
        # What the failure left is given up on: its message, and any lease that it had only just been given.
        for name in filter(cloud.host.queues.length, ALL_QUEUES):
            cloud.host.queues._client(name).clear_messages()
        state = cloud.blobs.get_container_client(cloud.host.state.name)
        for lock in (each for each in state.list_blobs("locks/") if each.lease.state == "leased"):
            BlobLeaseClient(state.get_blob_client(lock)).break_lease(0)
        work_off(cloud.timer())
        assert cloud.site.table("mart.log", "v") == [(str(number),)], f"after call {last}"
        assert len(cloud.site.table("core.thing_history")) == len(cloud.site.table("dwa.runs")) == number + 1
        if not failures:
            break
        # A note that a lost message leaves costs the next arrival a call, so the failure would never move on.
        (inbox := Inbox(cloud.host.state, "t")).clear(inbox.notes())
    assert last > 50


def work_off(cloud):
    while any([cloud.worker.work_once(name) for name in QUEUES]):  # noqa: C419
        pass
