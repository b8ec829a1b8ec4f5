"""`dwa doctor --end-to-end`, against the function app on Azurite."""

import json
import signal
from contextlib import suppress
from types import SimpleNamespace

import pytest

from dwa_core.hosting.azure_names import QUEUES
from dwa_core.runtime import end_to_end, probe_load, probe_steps
from tests.cloud import ALL_QUEUES, blob_event
from tests.servers import free_port

STEPS = ["the app", "the probe file", "the event", "the arrival", "the load", "the completion", "the follow-up"]


@pytest.fixture
def doctor(cloud, monkeypatch):
    """Runs the command. In each of its pauses a minute passes, in which Event Grid and the app do their work."""

    def run(*options, queues=ALL_QUEUES, has_event_grid=True):
        pauses, told = [], set()

        def pause(_):
            pauses.append(1)
            for name in set(cloud.published.list_blob_names() if has_event_grid else ()) - told:
                # Twice, as Event Grid may.
                told.add(name)
                cloud.tell(blob_event(name)).tell(blob_event(name))
            for queue in queues:
                while cloud.worker.work_once(queue):
                    pass

        monkeypatch.setattr(end_to_end, "time", SimpleNamespace(sleep=pause, monotonic=lambda: 60 * len(pauses)))
        result = cloud.site.command("doctor", "--end-to-end", "--json", *options)
        findings = json.loads(result.stdout)["findings"]
        assert [each["isOk"] for each in findings] == [True] * (len(findings) - 1) + [result.exit_code == 0]
        assert probes_in(cloud) == []
        return SimpleNamespace(failed=findings[-1]["subject"] if result.exit_code else None, findings=findings)

    cloud.site.simple()
    return run


def probes_in(cloud):
    containers = (cloud.blobs.get_container_client(each) for each in cloud.blobs.list_containers())
    on_disk = [path.name for path in cloud.site.folder.rglob("*probe_*")]
    return [name for each in containers for name in each.list_blob_names() if "probe" in name] + on_disk


def published_tables(site):
    with site.opened(read_only=True) as embedded:
        query = embedded.services.dialect.macros("ddl").catalog(["published"])
    return sorted(site.rows(query))


@pytest.mark.engines("duckdb", "postgres", "snowflake", "databricks")
def test_a_probe_passes_every_step_and_leaves_nothing_behind(cloud, doctor):
    cloud.site.configure(published="az://published/in")
    before = published_tables(cloud.push().timer().drain().site)
    result = doctor()
    assert (result.failed, [each["subject"] for each in result.findings]) == (None, STEPS), result.findings[-1]
    assert "az://published/in" in result.findings[0]["detail"]
    assert (published_tables(cloud.site), cloud.site.table("dwa.files")) == (before, [])
    assert [cloud.host.queues.length(name) for name in ALL_QUEUES] == [0] * len(ALL_QUEUES)


def test_a_missing_event_is_told_from_an_app_that_does_not_run(cloud, doctor):
    assert "dwa push" in doctor().findings[-1]["detail"]
    assert [each.name for each in cloud.blobs.list_containers()] == ["published"]
    cloud.push()
    stopped, unsubscribed = doctor(queues=()), doctor(has_event_grid=False)
    assert (stopped.failed, "published and running" in stopped.findings[-1]["detail"]) == ("the app", True)
    assert (unsubscribed.failed, "Message Sender" in unsubscribed.findings[-1]["detail"]) == ("the event", True)
    assert doctor("--send-event", has_event_grid=False).failed is None


def test_a_function_that_does_not_run_is_named_and_its_message_expires_or_does_nothing(cloud, doctor, statements):
    cloud.push()
    result = doctor(queues=[name for name in QUEUES if name != "loads"])
    assert (result.failed, "function loads" in result.findings[-1]["detail"]) == ("the load", True)
    (message,) = cloud.host.queues._client("loads").peek_messages(32)
    assert (message.expires_on - message.inserted_on).total_seconds() == 180
    assert (probes_in(cloud.drain()), statements) == ([], [])


def test_the_apps_own_errors_come_back_without_its_secrets(cloud, doctor, monkeypatch):
    cloud.site.configure(target={"type": "postgres", "url": "${WAREHOUSE}"})
    result = cloud.push() and doctor()
    assert (result.failed, "WAREHOUSE" in result.findings[-1]["detail"]) == ("the app", True)
    monkeypatch.setenv("WAREHOUSE", f"postgresql://dwa:hunter2@127.0.0.1:{free_port()}/dw")
    result = doctor()
    assert (result.failed, "PostgreSQL" in result.findings[-1]["detail"]) == ("the load", True)
    assert "hunter2" not in str(result.findings)


def test_a_doctor_that_is_terminated_removes_its_probe(cloud, doctor, monkeypatch):
    def terminate(*_):
        assert len(probes_in(cloud)) == 2
        signal.raise_signal(signal.SIGTERM)

    def pause(_):
        cloud.worker.work_once("events") or terminate()

    monkeypatch.setattr(end_to_end, "time", SimpleNamespace(sleep=pause, monotonic=lambda: 0))
    assert "Aborted" in cloud.push().site.command("doctor", "--end-to-end").output
    assert probes_in(cloud) == []


def test_a_value_that_the_load_changes_fails_the_probe(cloud, doctor, monkeypatch):
    monkeypatch.setattr(end_to_end, "CONTENT", probe_load.CONTENT.replace(b"\\N", b""))
    result = cloud.push() and doctor()
    assert (result.failed, "changed the file's values" in result.findings[-1]["detail"]) == ("the load", True)


def test_a_probe_that_crashes_its_function_is_no_failure_of_the_project(cloud, doctor, monkeypatch):
    def crashing(*_):
        raise MemoryError

    def work_once(queue, work=cloud.worker.work_once):
        with suppress(MemoryError):
            return work(queue)
        cloud.host.queues.send(f"{queue}-poison", taken[-1].content)
        return False

    taken, receive = [], cloud.host.queues.receive
    monkeypatch.setattr(cloud.host.queues, "receive", lambda queue: taken.append(receive(queue)) or taken[-1])
    monkeypatch.setattr(probe_steps, "load_probe", crashing)
    monkeypatch.setattr(cloud.worker, "work_once", work_once)
    result = cloud.push() and doctor()
    assert (result.failed, "crashed each time" in result.findings[-1]["detail"]) == ("the load", True)
    assert cloud.get("/api/status")["problems"] == []
