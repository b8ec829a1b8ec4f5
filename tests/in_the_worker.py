"""`function_app.py` in Microsoft's Python worker, on Azurite and PostgreSQL. `make test-host` runs it.

The app has the templates' settings, a read-only folder and a small disk. That needs leave to mount, by `unshare`.
"""

import gzip
import json
import os
import re
import shutil
import time
import uuid
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

import duckdb
import pytest
import requests
from azure.storage.blob import BlobServiceClient
from azure.storage.queue import QueueServiceClient

from dwa_core.cli.starter import copy_new
from tests import servers
from tests.cloud import blob_event
from tests.harness import ROOT
from tests.hosting.shop import SHOP, SHOP_FILES, embedded_shop
from tests.product.templates import bicep_settings, shared

pytestmark = pytest.mark.engines("postgres")

PYTHON = Path(os.environ.get("DWA_TEST_WORKER", servers.TOOLS / "worker")) / "bin/python"
DISK_MEGABYTES = int(os.environ.get("DWA_TEST_DISK_MB", 24))
"""Flex Consumption has 800. The tests' files grow with it."""
PLATFORM = {"WEBSITE_SKU": "FlexConsumption", "WEBSITE_SITE_NAME": "dwa-prod", "PYTHONDONTWRITEBYTECODE": "1"}
EXPORTER = {
    "APPLICATIONINSIGHTS_STATSBEAT_DISABLED_ALL": "true",
    "APPLICATIONINSIGHTS_CONTROLPLANE_DISABLED": "true",
    "APPLICATIONINSIGHTS_SDKSTATS_DISABLED": "true",
    "OTEL_EXPERIMENTAL_RESOURCE_DETECTORS": "azure_functions",
    "OTEL_BSP_SCHEDULE_DELAY": "200",
    "OTEL_BLRP_SCHEDULE_DELAY": "200",
    # Every span, so that their count does not depend on how fast they come.
    "OTEL_TRACES_SAMPLER": "always_on",
}
REQUEST_LOG = "azure.core.pipeline.policies.http_logging_policy"
_MOUNTS = f"""mount -t tmpfs -o size={DISK_MEGABYTES}m none "$TMPDIR" && mount --bind "$PWD" "$PWD" &&
    mount -o remount,ro,bind "$PWD" && cd "$PWD" && ! touch written 2>/dev/null && exec "$@" """


@contextmanager
def insights():
    """Stands in for Application Insights. Gives its connection string, and the items that it is sent."""
    items = []

    def answer(request):
        body = gzip.decompress(request.body) if request.body[:2] == b"\x1f\x8b" else request.body
        own = json.loads(body) if "track" in request.path else []
        items.extend(each["data"] for each in own)
        return 200, {}, {"itemsReceived": len(own), "itemsAccepted": len(own), "errors": []}

    with servers.answering(answer) as server:
        yield f"InstrumentationKey={uuid.uuid4()};IngestionEndpoint={server.url}/;LiveEndpoint={server.url}/", items


def until(holds):
    deadline = time.monotonic() + 240 + 2 * DISK_MEGABYTES
    while not holds():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.2)


class App:
    def __init__(self, site, connection, telemetry):
        self.site, self.telemetry, self.port = site, telemetry, servers.free_port()
        blobs, queues = (each.from_connection_string(connection) for each in (BlobServiceClient, QueueServiceClient))
        for name in shared("storage")["containers"]:
            blobs.create_container(name)
        self.published = blobs.create_container("published")
        self.queues = {name: queues.create_queue(name) for name in shared("storage")["queues"]}

    def push(self):
        result = self.site.configure(published="az://published", environments={"prod": {}}).command("push")
        assert result.exit_code == 0, result.output

    def land(self, name, content, *, tells=True):
        self.published.upload_blob(name, content, overwrite=True)
        if tells:
            self.queues["dwa-prod-events"].send_message(blob_event(name))

    def settle(self):
        def is_idle():
            return not any(each.get_queue_properties().approximate_message_count for each in self.queues.values())

        # Twice, as work may move to a queue that was just counted.
        until(lambda: is_idle() and is_idle())

    def call(self, path, method="GET", **options):
        return requests.request(method, f"http://127.0.0.1:{self.port}{path}", timeout=240, **options)

    def get(self, path):
        (response := self.call(path)).raise_for_status()
        return response.json()


@pytest.fixture
def app(site, azurite, tmp_path, monkeypatch):
    assert PYTHON.exists(), "Microsoft's worker is not installed: run `make test-host`"
    folder, disk = tmp_path / "app", tmp_path / "disk"
    shutil.copytree(ROOT / "dwa_core", folder / "dwa_core")
    for name in ("function_app.py", "host.json"):
        shutil.copy(ROOT / name, folder)
    disk.mkdir()
    monkeypatch.setenv("AzureWebJobsStorage", connection := azurite.new_account())
    monkeypatch.setenv("DWA_ENV", "prod")
    templates = {name: value[1:-1] for name, value in bicep_settings()[0].items() if re.match("PYTHON_|OTEL_", name)}
    with insights() as (address, telemetry):
        app = App(site, connection, telemetry)
        own = {"APPLICATIONINSIGHTS_CONNECTION_STRING": address, "TMPDIR": str(disk), "PYTHONPATH": ""}
        settings = os.environ | PLATFORM | EXPORTER | templates | own | {"AzureWebJobsScriptRoot": str(folder)}
        host = [PYTHON, "-P", ROOT / "tests/played_host.py", app.port]
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", _MOUNTS, "sh", *host]
        with servers.serving(command, app.port, cwd=folder, env=settings, stderr=None):
            yield app
            assert app.get("/admin/state")["failures"] == []


def test_the_shop_loads_the_console_answers_and_only_dwas_own_telemetry_is_exported(app, other_site):
    copy_new(SHOP / "project", app.site.folder)
    app.push()
    lost, *names = SHOP_FILES
    for name in names:
        app.land(name, SHOP_FILES[name])
    app.settle()
    started = app.get("/admin/state")
    app.land(lost, SHOP_FILES[lost], tells=False)
    app.get("/admin/timer")
    app.settle()
    assert app.site.snapshot() == embedded_shop(other_site)

    assert (app.get("/api/health")["status"], app.get("/api/status")["problems"]) == ("ok", [])
    assert app.call("/api/retract", "POST", json={"paths": [lost], "dryRun": True}).ok
    assert app.call("/signed-in/api/status").status_code == 401
    static, files = re.search(r"/static/\w+", app.call("/").text)[0], ROOT / "dwa_core/console/static"
    for path in files.rglob("*.*"):
        assert app.call(f"{static}/{path.relative_to(files).as_posix()}").content == path.read_bytes()

    probed = app.site.command("doctor", "--end-to-end", "--send-event")
    assert (probed.exit_code, "the follow-up" in probed.output) == (0, True), probed.output
    app.queues["dwa-prod-events"].send_message("no event")
    app.settle()
    state = app.get("/admin/state")
    assert state["invoked"]["events_poison"] == 1

    def exported(kind):
        return [each["baseData"] for each in app.telemetry if each["baseType"] == kind]

    until(lambda: len(exported("MessageData")) >= state["logs"]["dwa"])
    loggers = Counter(each["properties"].get("logger_name") for each in exported("MessageData"))
    spans = Counter(each["name"] for each in exported("RemoteDependencyData") + exported("RequestData"))
    assert loggers == {"dwa": state["logs"]["dwa"]}
    assert state["logs"].get(REQUEST_LOG) == started["logs"].get(REQUEST_LOG)
    assert [name for name in spans if re.match("GET|POST|fastapi|.*Client", name)] == []
    assert "source orders" in spans
    assert spans.total() <= 2 * sum(count for name, count in state["invoked"].items() if name not in ("http", "pages"))


def written(path, megabytes):
    """Write rows of about 100 bytes. Return their number."""
    count = int(megabytes * 10_000)
    words = "(hash(i) % 1000000007) || ' ' || repeat(['carefully ', 'regular, ', 'deposits '][1 + i % 3], 8)"
    duckdb.sql(f"COPY (SELECT i AS id, {words} AS v FROM range({count}) AS r (i)) TO '{path}'")
    return count


def test_a_backlog_that_is_larger_than_the_disk_loads(app, tmp_path):
    app.site.simple().declare(models=[], mappings=[])
    app.push()
    count = written(path := tmp_path / "day.csv", DISK_MEGABYTES / 16)
    for day in range(1, 21):
        app.land(f"t_2026-01-{day:02}.csv", path.read_bytes(), tells=False)
    app.get("/admin/timer")
    app.settle()
    assert (app.site.rows("SELECT COUNT(*) FROM published.t"), app.get("/api/status")["problems"]) == (
        [(20 * count,)],
        [],
    )


def test_a_csv_far_larger_than_the_disk_loads_and_files_that_cannot_fit_are_held(app, tmp_path):
    app.site.simple().declare(models=[], mappings=[])
    app.push()
    count = written(path := tmp_path / "large.csv", 2.6 * DISK_MEGABYTES)
    with path.open("rb") as file:
        app.land("t_2026-01-01.csv", file, tells=False)
    app.land("t_2026-01-02.parquet", bytes(DISK_MEGABYTES * 2**20 + 1), tells=False)
    noise = "".join(f"1,{token_hex(500)}\n" for _ in range(DISK_MEGABYTES * 2500))
    app.land("t_2026-01-04.csv", f"id,v\n{noise}", tells=False)
    app.land("t_2026-01-03.csv", "id,v\n1,a", tells=False)
    app.get("/admin/timer")
    app.settle()
    held = {each["subject"]: "app's temporary disk" in each["reason"] for each in app.get("/api/status")["problems"]}
    assert held == {"t_2026-01-02.parquet": True, "t_2026-01-04.csv": True}
    assert app.site.rows("SELECT COUNT(*), SUM(dwa_row - id) FROM published.t") == [(count + 1, count)]
    assert app.get("/admin/state")["megabytes"] < 2048
