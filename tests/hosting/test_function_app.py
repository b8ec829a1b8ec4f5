"""The function app on Azurite: events, queues, the timer and their faults."""

import json
import logging
import random
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace
from unittest import mock
from urllib.parse import quote

import boto3
import pytest
from azure.core.pipeline.transport import RequestsTransport

from dwa_core.cli.starter import copy_new
from dwa_core.errors import TransientError
from dwa_core.hosting import azure_state, s3_files
from dwa_core.hosting.interfaces import BusyError
from dwa_core.ledger import clock
from dwa_core.ledger.messages import Arrival
from dwa_core.runtime import bursts, handlers, triggers, worker
from dwa_core.runtime.inbox import Inbox
from dwa_core.runtime.retries import RetryPolicy
from dwa_core.runtime.triggers import on_message
from dwa_core.runtime.worker import SharedTimer
from tests import servers
from tests.cloud import blob_event
from tests.harness import ROOT
from tests.hosting.shop import SHOP, SHOP_FILES, embedded_shop
from tests.star import execute

DAY_1, DAY_2 = "t_2026-01-01.csv", "t_2026-01-02.csv"


def test_duplicated_shuffled_and_lost_events_give_the_tables_of_an_embedded_run(cloud, other_site):
    copy_new(SHOP / "project", cloud.site.folder)
    cloud.push()
    chance = random.Random(3)
    lost, *names = chance.sample(sorted(SHOP_FILES), len(SHOP_FILES))
    for part in (names[:3], names[3:]):
        for name in part:
            cloud.upload(name, SHOP_FILES[name], tells=False)
        for name in chance.sample(part * 3, len(part) * 3):
            cloud.tell(blob_event(name, is_cloud_event=chance.random() < 0.5, is_encoded=chance.random() < 0.5))
        cloud.drain(threads=2)
    cloud.upload(lost, SHOP_FILES[lost], tells=False)
    expected = embedded_shop(other_site)
    assert cloud.site.snapshot() != expected
    assert cloud.timer().drain(threads=2).site.snapshot() == expected


def test_s3_gives_the_same_tables_by_the_timer_and_by_dwa_run(cloud, other_site, monkeypatch):
    monkeypatch.setattr(s3_files, "PAGE_SIZE", 2)
    with servers.moto() as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        s3 = boto3.Session().client("s3")
        s3.create_bucket(Bucket="lake")
        copy_new(SHOP / "project", cloud.site.configure(published="s3://lake/in").folder)
        cloud.push()
        for name, content in sorted(SHOP_FILES.items(), reverse=True):
            s3.put_object(Bucket="lake", Key=f"in/{name}", Body=content)
            if "03-04" not in name:
                cloud.timer().timer().drain(threads=2)
        expected = embedded_shop(other_site)
        assert cloud.timer().drain(threads=2).site.snapshot() == expected
        assert cloud.site.configure(target={"path": "second.duckdb"}).load().snapshot() == expected


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("t_2026-01-01 é+%41.csv", blob_event("t_2026-01-01 é+%41.csv")),
        ("t_2026-01-01 é%.csv", blob_event(quote("t_2026-01-01 é%.csv"))),
        (DAY_1, blob_event(DAY_1, api="SftpCommit", contentLength=0)),
        (DAY_1, blob_event("_tmp", kind="BlobRenamed", destinationUrl=f"https://lake.dfs.test/published/{DAY_1}")),
        (f"in/{DAY_1}", blob_event("x", kind="DirectoryRenamed", destinationUrl="https://lake.dfs.test/published/in")),
    ],
)
def test_an_event_finds_its_file(cloud, name, event):
    cloud.site.simple(source={"path": "**/t_%Y-%m-%d*"})
    assert cloud.push().upload(name, "id,v\n1,a", tells=False).tell(event).drain().site.versions() == "a[1,-)"


def test_unfinished_and_foreign_files_wake_nothing(cloud, statements):
    cloud.site.simple()
    cloud.push().timer().upload(DAY_1, "", tells=False)
    statements.clear()
    for event in (blob_event(DAY_1, api="CreateFile"), blob_event(DAY_1, api="SftpCreate"), blob_event("other.csv")):
        cloud.tell(event)
    cloud.tell(blob_event(DAY_1, kind="BlobDeleted")).timer().drain()
    assert statements == []


def test_an_idle_timer_sends_no_sql_even_on_a_new_instance(cloud, statements):
    cloud.site.simple()
    cloud.push().upload(DAY_1, "id,v\n1,a").upload(DAY_2, "id,v\nheld,a").drain()
    assert statements
    statements.clear()
    cloud.timer().drain().restart().timer().drain()
    assert (cloud.get("/api/health")["status"], statements) == ("ok", [])
    cloud.blobs.get_container_client("dwa-default-state").upload_blob("summary.json", b"damaged", overwrite=True)
    assert cloud.upload(DAY_2, "id,v\n1,b", tells=False).timer().drain().site.versions() == "a[1,2) b[2,-)"


def test_a_lost_message_only_delays_a_load(cloud):
    cloud.site.simple()
    cloud.push().upload(DAY_1, "id,v\n1,a")
    assert [cloud.worker.work_once(queue) for queue in ("events", "arrivals")] == [True, True]
    with cloud.host.queues.claimed("loads", cloud.host.queues.receive("loads")):
        pass
    assert cloud.drain().site.versions() == ""
    assert cloud.timer().drain().site.versions() == "a[1,-)"


def test_a_batch_window_gathers_files_into_one_load(cloud, statements):
    cloud.site.simple(source={"batchWindow": "6s"})
    cloud.push().timer()
    statements.clear()
    for name, value in ((DAY_1, "a"), (DAY_2, "b")):
        cloud.upload(name, f"id,v\n1,{value}").worker.work_once("events")
        assert not cloud.timer().worker.work_once("arrivals")
    assert statements == []
    assert cloud.drain().site.table("dwa.runs", "deliveries") == [(2,)]


def test_a_burst_costs_one_arrival_and_a_file_that_lands_during_it_gets_the_next(cloud, monkeypatch):
    cloud.site.simple()
    cloud.push()
    for name, value in ((DAY_1, "a"), (DAY_2, "b")):
        cloud.upload(name, f"id,v\n1,{value}").worker.work_once("events")
    assert cloud.host.queues.length("arrivals") == 1
    clear = Inbox.clear

    def clear_while_one_lands(inbox, notes):
        monkeypatch.setattr(Inbox, "clear", clear)
        cloud.upload("t_2026-01-03.csv", "id,v\n1,c").worker.work_once("events")
        clear(inbox, notes)

    monkeypatch.setattr(Inbox, "clear", clear_while_one_lands)
    assert cloud.drain().site.versions() == "a[1,2) b[2,3) c[3,-)"


def test_a_stream_of_files_gathers_while_one_arrival_waits(cloud, monkeypatch):
    cloud.site.simple()
    cloud.push().upload(DAY_1, "id,v\n1,a").worker.work_once("events")
    clear = Inbox.clear

    def land(day):
        cloud.upload(f"t_2026-01-0{day}.csv", f"id,v\n1,{day}").worker.work_once("events")

    def clear_while_two_land(inbox, notes):
        monkeypatch.setattr(Inbox, "clear", clear)
        land(2), land(3), clear(inbox, notes)

    monkeypatch.setattr(Inbox, "clear", clear_while_two_land)
    cloud.worker.work_once("arrivals")
    land(4)
    assert cloud.host.queues.length("arrivals") == 1
    assert cloud.drain().site.versions() == "a[1,2) 2[2,3) 3[3,4) 4[4,-)"


def test_a_scan_during_a_stream_adds_no_second_waiting_arrival(cloud, monkeypatch):
    cloud.site.simple()
    cloud.push().upload(DAY_1, "id,v\n1,a").worker.work_once("events")
    clear = Inbox.clear

    def clear_while_two_land(inbox, notes):
        monkeypatch.setattr(Inbox, "clear", clear)
        for day in (2, 3):
            cloud.upload(f"t_2026-01-0{day}.csv", f"id,v\n1,{day}").worker.work_once("events")
        clear(inbox, notes)

    monkeypatch.setattr(Inbox, "clear", clear_while_two_land)
    on_message(cloud.host, "arrivals", Arrival(source="t").model_dump_json())
    assert cloud.host.queues.length("arrivals") == 1
    assert cloud.drain().site.versions() == "a[1,2) 2[2,3) 3[3,-)"


@pytest.fixture
def still_time(monkeypatch):
    """Stop the clock by which bursts are told, and make three events one."""
    monkeypatch.setattr(bursts, "time", stopped := SimpleNamespace(monotonic=lambda: 1.0))
    monkeypatch.setattr(bursts, "FEWEST_EVENTS", 3)
    return stopped


def land_days(cloud, days):
    for day in days:
        cloud.upload(f"t_2026-01-{day:02}.csv", f"id,v\n1,{day}")
    assert cloud.worker.work_on_events() == len(days)


def test_the_events_of_a_fast_burst_cost_no_call_and_a_listing_finds_their_files(cloud, still_time, monkeypatch):
    cloud.site.simple()
    monkeypatch.setattr(triggers, "STREAM_SECONDS", 1)
    storage_time = datetime(2000, 1, 1, tzinfo=UTC)
    monkeypatch.setattr(azure_state, "parsedate_to_datetime", lambda _: storage_time)
    land_days(cloud.push(), [1, 2, 3])
    inbox = Inbox(cloud.host.state, "t")
    assert {note.path for note in inbox.notes()} == {DAY_1, DAY_2, None}
    # This arrival starts while events are still absorbed, so it asks for another.
    assert cloud.worker.work_once("arrivals")
    assert ([note.path for note in inbox.notes()], cloud.host.queues.length("arrivals")) == ([None], 1)
    cloud.upload("t_2026-01-04.csv", "id,v\n1,4", tells=False)
    with mock.patch.object(RequestsTransport, "send", side_effect=AssertionError):
        on_message(cloud.host, "events", blob_event("t_2026-01-04.csv"))
    storage_time = datetime(3000, 1, 1, tzinfo=UTC)
    assert (cloud.drain().site.versions(), inbox.notes()) == ("1[1,2) 2[2,3) 3[3,4) 4[4,-)", [])
    still_time.monotonic = lambda: 2.0 + 2 * bursts.SECONDS
    land_days(cloud, [5])
    assert [note.path for note in inbox.notes()] == ["t_2026-01-05.csv"]


def test_a_worker_whose_clock_is_ahead_leaves_the_request_for_a_listing_its_time(cloud, monkeypatch):
    cloud.site.simple()
    inbox = Inbox(cloud.push().upload(DAY_1, "id,v\n1,a", tells=False).host.state, "t")
    inbox.add_listing(600)
    monkeypatch.setattr(clock, "datetime", SimpleNamespace(now=lambda zone: datetime.now(zone) + timedelta(hours=1)))
    on_message(cloud.host, "arrivals", Arrival(source="t", scans=False).model_dump_json())
    assert cloud.site.table("dwa.files", "path") == [(DAY_1,)]
    assert [0 < note.seconds_left <= 601 for note in inbox.notes()] == [True]


def test_a_source_with_many_files_is_listed_only_for_a_larger_burst(still_time):
    told = bursts.Bursts(lambda: {"large": 1_000})
    assert [told.is_burst("small") for _ in range(5)] == [False, False, True, True, True]
    assert [told.is_burst("large") for _ in range(5)] == [False, False, False, False, True]
    told.cover(None, "small", lambda _: None)
    assert [told.absorb(names) for names in (["small"], ["small", "large"], [])] == [True, False, False]


def test_one_worker_fires_the_timer_and_another_takes_over_when_it_stops(cloud):
    fired = []
    timers = {name: SharedTimer(cloud.host.state, partial(fired.append, name)) for name in "ab"}
    for name in "ab" * 3 + "aaa":
        timers[name]()
    assert "".join(fired) == "abbbaa"


def test_a_permanent_failure_is_recorded_once_and_a_pushed_fix_mends_it(cloud, statements):
    cloud.site.simple()
    execute(cloud.push().timer().drain().site, "ALTER TABLE core.thing RENAME COLUMN v TO w")
    cloud.upload(DAY_1, "id,v\n1,a").drain().tell(blob_event(DAY_1)).drain()
    statements.clear()
    cloud.timer().drain()
    assert statements == []
    assert [run["status"] for run in cloud.get("/api/runs")] == ["failed"]
    execute(cloud.site, "ALTER TABLE core.thing RENAME COLUMN w TO v").simple(model={"description": "Mended."})
    assert cloud.push().timer().drain().get("/api/status")["problems"] == []
    assert cloud.site.versions() == "a[1,-)"


@pytest.mark.parametrize("error", [TransientError("the warehouse is away"), MemoryError()])
def test_a_poison_message_shows_in_status_until_a_rerun(cloud, monkeypatch, error):
    attempts = []

    def failing(*_):
        attempts.append(error)
        raise error

    cloud.site.simple()
    cloud.push().upload(DAY_1, "id,v\n1,a")
    with monkeypatch.context() as patch:
        patch.setattr(handlers, "load_group", failing)
        patch.setattr("dwa_core.hosting.azure_queues.INVISIBLE_SECONDS", 1)
        for _ in range(worker.MAX_DEQUEUE_COUNT if isinstance(error, MemoryError) else 0):
            with pytest.raises(MemoryError):
                cloud.drain()
        cloud.drain().timer().drain()
    (problem,) = cloud.get("/api/status")["problems"]
    assert (problem["kind"], problem["subject"], str(error) in problem["reason"]) == ("failed", "group things", True)
    assert len(attempts) == (5 if isinstance(error, MemoryError) else 4)
    response = cloud.http("POST", "/api/rerun/things")
    assert (response.status_code, cloud.get(response.headers["location"])["state"]) == (202, "waiting")
    current = {"name": "things", "state": "current", "problems": [], "waitsFor": []}
    assert cloud.drain().get(response.headers["location"]) == current
    assert cloud.site.versions() == "a[1,-)"


@pytest.mark.parametrize(
    ("queue", "body"), [("events", "{}"), ("events", "%%"), ("loads", '{"kind":"load","version":2}')]
)
def test_a_message_that_cannot_be_read_is_poison(cloud, queue, body):
    cloud.site.simple()
    cloud.push().host.queues.send(queue, body)
    assert [each["subject"] for each in cloud.drain().get("/api/status")["problems"]] == ["queues"]
    assert cloud.site.command("rerun", "t").exit_code == 0


def test_a_crashed_workers_lease_expires_and_a_living_workers_does_not(cloud, monkeypatch):
    monkeypatch.setattr(azure_state, "LEASE_SECONDS", 15)
    monkeypatch.setattr(triggers, "RETRY_POLICY", RetryPolicy(when_busy=1, after_failures=()))
    cloud.site.simple()
    with cloud.push().host.state.hold(["living"]):
        started = time.monotonic()
        cloud.host.state._lease("object Thing")
        cloud.upload(DAY_1, "id,v\n1,a").drain()
        assert time.monotonic() - started > 14
        with pytest.raises(BusyError), cloud.host.state.hold(["living"]):
            pass
    assert (cloud.site.versions(), cloud.get("/api/status")["problems"]) == ("a[1,-)", [])


def test_one_correlation_id_follows_a_file_through_the_logs_and_the_runs(cloud, caplog):
    caplog.set_level(logging.INFO, "dwa")
    cloud.site.simple()
    cloud.push().upload(DAY_1, "id,v\n1,a\n2,b").drain()
    records = {record.action: record for record in caplog.records if record.name == "dwa"}
    assert list(records) == ["deployed", "read", "loaded", "completed"]
    assert {record.correlation_id for record in records.values()} == {cloud.get("/api/runs")[0]["correlationId"]}
    loaded = records["loaded"]
    assert (loaded.source, loaded.group, loaded.rows) == ("t", "things", 2)
    assert loaded.latency_seconds >= loaded.duration_seconds > 0


def test_spans_and_metrics_reach_an_opentelemetry_sdk(cloud, monkeypatch):
    from opentelemetry import metrics
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    spans, reader, provider = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr("dwa_core.runtime.telemetry._tracer", provider.get_tracer("dwa"))
    metrics.set_meter_provider(MeterProvider([reader]))
    cloud.site.simple()
    cloud.push().upload(DAY_1, "id,v\n1,a\n2,b").drain()
    assert {span.name for span in spans.get_finished_spans()} >= {"events", "source t", "group things"}
    assert len({span.context.trace_id for span in spans.get_finished_spans()}) == 1
    found = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    (rows,) = (metric.data.data_points for metric in found if metric.name == "dwa.rows")
    assert {(point.attributes["action"], point.value) for point in rows} == {("read", 2), ("loaded", 2)}


def test_the_api_pages_its_lists_and_refuses_what_it_does_not_know(cloud):
    cloud.site.simple(group={"name": "blå/ting"})
    assert cloud.push().get("/api/deliveries") == []
    cloud.upload(DAY_1, "id,v\n1,a").upload(DAY_2, "id,v\nx,a").drain()
    assert [each["path"] for each in cloud.get("/api/deliveries?limit=1&offset=1")] == [DAY_1]
    assert [each["path"] for each in cloud.get("/api/deliveries?status=held&source=t")] == [DAY_2]
    assert cloud.get("/api/runs?group=x'%20OR%20'1'='1") == []
    calls = [("POST", f"/api/rerun/{quote('blå/ting')}"), ("POST", "/api/rerun/x"), ("GET", "/api/runs?limit=0")]
    assert [cloud.http(*call).status_code for call in calls] == [202, 404, 422]
    assert "/api/rerun/{name}" in cloud.get("/api/openapi.json")["paths"]
    assert cloud.functions["http"].get_trigger().auth_level.value == "function"


def test_an_app_in_azure_refuses_duckdb(cloud, monkeypatch, caplog):
    monkeypatch.setenv("WEBSITE_SKU", "FlexConsumption")
    cloud.site.simple()
    assert b"instances share no disk" in cloud.push().timer().http("GET", "/api/health").get_body()
    assert "instances share no disk" in caplog.text


def test_the_sample_settings_add_a_blob_trigger_that_takes_a_client(cloud, monkeypatch):
    sample = json.loads((ROOT / "local.settings.sample.json").read_text())["Values"]
    for name in sample.keys() - {"AzureWebJobsStorage"}:
        monkeypatch.setenv(name, sample[name])
    cloud.site.simple()
    trigger = cloud.restart().push().upload(DAY_1, "id,v\n1,a", tells=False).functions["blob_landed"]
    assert trigger.get_trigger().path == "published/{name}"
    trigger.get_user_function()(cloud.published.get_blob_client(DAY_1))
    assert cloud.drain().site.versions() == "a[1,-)"


def test_importing_the_app_needs_no_settings_and_no_heavy_library():
    code = "import sys, function_app; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert {"duckdb", "fastapi", "pydantic", "boto3", "azure.storage"}.isdisjoint(modules)


def test_the_host_is_set_up_as_the_code_expects():
    extensions = json.loads((ROOT / "host.json").read_text())["extensions"]
    assert (extensions["queues"]["messageEncoding"], extensions["http"]["routePrefix"]) == ("none", "")
    assert extensions["queues"]["maxDequeueCount"] == worker.MAX_DEQUEUE_COUNT
    # One message for each instance: a second would share its disk, or wait behind a long load with no new instance.
    assert (extensions["queues"]["batchSize"], extensions["queues"]["newBatchThreshold"]) == (1, 0)


def test_dwa_worker_finds_and_loads_files_and_stops_cleanly(cloud):
    cloud.site.simple()
    cloud.push().upload(DAY_1, "id,v\n1,a", tells=False)
    with subprocess.Popen([sys.executable, "-m", "dwa_core", "worker"], stderr=subprocess.PIPE, text=True) as process:
        assert any("completed" in line or "ERROR" in line for line in process.stderr)
        process.send_signal(signal.SIGTERM)
    assert (process.returncode, cloud.site.versions()) == (0, "a[1,-)")


def test_a_markers_event_takes_its_folder_in(cloud):
    cloud.site.simple(source={"path": "t/%Y-%m-%d/part-*", "completeWhen": "_SUCCESS"})
    cloud.push().upload("t/2026-01-01/part-0.csv", "id,v\n1,a").timer().drain()
    assert (cloud.site.versions(), cloud.upload("t/2026-01-01/_SUCCESS", "").drain().site.versions()) == ("", "a[1,-)")
