"""One alert per change of state, and one on recovery."""

import json
from unittest.mock import Mock

import pytest

from dwa_core.errors import DwaError
from tests.harness import later, task


def told(webhook):
    news = [
        (call.body["event"], call.body["subject"], call.body["state"], call.body["command"]) for call in webhook.calls
    ]
    webhook.calls.clear()
    return news


def test_each_kind_of_trouble_is_told_once_with_its_command_and_once_on_recovery(site, webhook):
    site.configure(alerts=[{"webhook": webhook.url}]).simple()
    site.write("checks/c.yaml", {"name": "no b", "sql": "SELECT * FROM core.thing WHERE v = 'b'"})
    site.write("tasks/t.yaml", task("job", runner="shell", runCommand="test -e mended"))
    site.deliver(1, "1,b").deliver(2, "x,a").run()
    assert "is not a whole number" in webhook.calls[1].body["cause"]
    site.run()
    assert told(webhook) == [
        ("failed", "follow-up job", "failed", "dwa rerun job"),
        ("held", "t_2026-01-02.csv", "held", "dwa approve t_2026-01-02.csv"),
        ("finding", "check no b", "failed", "dwa check 'no b'"),
    ]
    site.write("mended", "")
    site.deliver(2, "1,a").load().load()
    assert [state for _, _, state, _ in told(webhook)] == ["recovered"] * 3
    site.simple(value={"filter": "<> 'a'"}).run()
    assert told(webhook) == [("paused", "group things", "paused", "dwa deploy --rebuild")]


def test_an_alert_that_cannot_be_sent_stays_owed_and_changes_no_exit_status(site, webhook):
    site.configure(alerts=[{"webhook": f"{webhook.url}/s3cret", "events": ["finding"]}]).simple().deliver(1, "1,a")
    site.write("checks/c.yaml", {"name": "c", "sql": "SELECT 1 AS n"})
    webhook.statuses = [500]
    result = site.command("run")
    assert (result.exit_code, "was not sent" in result.output, "s3cret" in result.output) == (0, True, False)
    site.load().deliver(2, "x,held").run()
    assert [event for event, *_ in told(webhook)] == ["finding", "finding"]


@pytest.mark.parametrize("form", ["slack", "teams"])
def test_data_stays_text_in_the_forms_for_slack_and_teams(site, webhook, form):
    site.configure(alerts=[{"webhook": webhook.url, "format": form}]).simple().deliver(1, "<!channel>,a").run()
    (call,) = webhook.calls
    if form == "slack":
        assert "&lt;!channel&gt;" in call.body["text"]
    else:
        blocks = call.body["attachments"][0]["content"]["body"]
        assert ({block["type"] for block in blocks}, "<!channel>" in json.dumps(blocks)) == ({"RichTextBlock"}, True)


def test_the_app_wakes_when_a_source_turns_late_and_not_before(cloud, webhook, statements, monkeypatch):
    cloud.site.configure(alerts=[{"webhook": webhook.url}]).simple(source={"expectEvery": "26h"})
    cloud.push().upload("t_2026-01-01.csv", "id,v\n1,a").drain()
    statements.clear()
    later(monkeypatch, hours=25)
    assert (cloud.timer().drain(), statements, told(webhook)) == (cloud, [], [])
    with monkeypatch.context() as patch:
        later(patch, hours=27)
        cloud.timer().timer().drain()
    assert told(webhook) == [("late", "source t", "late", "dwa run")]
    cloud.upload("t_2026-01-02.csv", "id,v\n1,a").drain()
    assert told(webhook) == [("late", "source t", "recovered", None)]


def test_a_failure_that_the_timer_retries_in_vain_is_told_once(cloud, webhook, monkeypatch):
    cloud.site.configure(alerts=[{"webhook": webhook.url}]).simple()
    with monkeypatch.context() as patch:
        patch.setattr("dwa_core.publish.kinds.take_in", Mock(side_effect=DwaError("no access")))
        cloud.push().upload("t_2026-01-01.csv", "id,v\n1,a").drain()
        later(patch, hours=2)
        cloud.timer().drain()
    assert [state for _, _, state, _ in told(webhook)] == ["failed"]
    later(monkeypatch, hours=4)
    assert cloud.timer().drain().site.versions() == "a[1,-)"
    assert [state for _, _, state, _ in told(webhook)] == ["recovered"]


@pytest.mark.engines("postgres")
def test_a_deploy_that_fails_is_told_although_the_ledger_cannot_record_it(cloud, webhook):
    target = cloud.site.settings["target"]
    cloud.site.configure(alerts=[{"webhook": webhook.url}], target=target | {"readerRoles": ["nobody"]}).simple()
    assert b"nobody" in cloud.push().timer().timer().http("GET", "/api/health").get_body()
    cloud.site.configure(target=target)
    assert cloud.push().timer().get("/api/health")["status"] == "ok"
    assert told(webhook) == [("failed", "the app", "failed", "dwa doctor"), ("failed", "the app", "recovered", None)]
