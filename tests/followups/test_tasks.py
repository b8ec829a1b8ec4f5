"""The runners of tasks."""

import json
import sys
import time

import pytest

from tests.harness import fields, task

RUNS = "dwa.task_runs", "status, attempts, output"


def with_task(site, **spec):
    site.write("tasks/all.yaml", task("job", "t", retryDelay="0s") | spec)
    return site.simple().deliver(1, "1,a;b")


@pytest.mark.engines
def test_a_sql_task_runs_its_statements_from_a_file_with_its_variables(site, monkeypatch):
    monkeypatch.setenv("COPY", "copied")
    site.write(
        "tasks/job.sql",
        "-- a; b\nCREATE TABLE mart.${COPY} AS SELECT v FROM core.thing;\nINSERT INTO mart.copied VALUES (';%');",
    )
    assert with_task(site, runCommand=None, runFile="job.sql").load().table("mart.copied") == [(";%",), ("a;b",)]
    assert site.table(*RUNS) == [("succeeded", 1, "Ran 2 statements.")]


@pytest.mark.engines("duckdb", "postgres")
def test_a_sql_task_that_fails_leaves_nothing_and_runs_again_once_changed(site):
    trouble = with_task(site, runCommand="DELETE FROM core.thing; SELECT * FROM missing", retries=2).trouble()
    assert ("missing" in trouble.reason.lower(), len(site.table("core.thing"))) == (True, 1)
    assert site.table(*RUNS) == [("failed", 3, "Statement 2 of 2 did not succeed.")]
    assert len(with_task(site).load().table(*RUNS)) == 2


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize(
    "spec",
    [
        {"runCommand": "SELECT max(a + b) FROM generate_series(1, 999999) x (a), generate_series(1, 999999) y (b)"},
        {"runner": "shell", "runCommand": "(sleep 1.5; touch survived) & sleep 60"},
    ],
)
def test_a_task_is_stopped_at_its_timeout(site, spec):
    assert "timeout of 1 s" in with_task(site, timeout="1s", **spec).trouble().reason
    time.sleep(1)
    assert not (site.folder / "survived").exists()


def test_a_shell_task_gets_its_context_from_the_environment_and_keeps_its_id_across_tries(site, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret; touch hacked")
    command = 'echo "$DWA_RUN_ID" >> ids; echo "${TOKEN}" "$DWA_TASK"; test "$DWA_ATTEMPT" = 2'
    with_task(site, name="$(touch hacked)", runner="shell", runCommand=command, retries=1).load()
    assert site.table(*RUNS) == [("succeeded", 2, "${TOKEN} $(touch hacked)\n")]
    assert (site.folder / "ids").read_text().split() == [site.table("dwa.task_runs", "run_id")[0][0]] * 2
    assert not (site.folder / "hacked").exists()


def test_a_shell_task_can_open_the_warehouse(site):
    with_task(
        site,
        runner="shell",
        runCommand=f"{sys.executable} -m dwa_core query --json 'SELECT v FROM core.thing' 2>errors",
        timeout="30s",
    )
    assert json.loads(site.load().table(*RUNS)[0][2]) == [{"v": "a;b"}]


def test_shell_is_off_in_azure_unless_a_setting_allows_it(site, monkeypatch):
    monkeypatch.setenv("WEBSITE_SKU", "FlexConsumption")
    assert "DWA_ALLOW_SHELL" in with_task(site, runner="shell", runCommand="true").trouble().reason
    monkeypatch.setenv("DWA_ALLOW_SHELL", "true")
    assert site.command("rerun", "job").exit_code == 0


def test_a_webhook_is_tried_again_with_the_same_id_and_follows_no_redirect(site, webhook, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret")
    webhook.statuses = [500, 307]
    with_task(site, runner="webhook", runCommand=webhook.url + "/${KEY}", headers={"X-Key": "${KEY}"}, retries=2).load()
    ((run_id,),) = site.table("dwa.task_runs", "run_id")
    assert [(call.path, call.headers["X-Key"], call.body["runId"]) for call in webhook.calls] == [
        ("/s3cret", "s3cret", run_id)
    ] * 3
    assert site.table(*RUNS) == [("succeeded", 3, "heard /${KEY}")]


def test_a_webhook_that_does_not_answer_fails_without_showing_its_url(site, webhook):
    webhook.delay = 2
    reason = with_task(site, runner="webhook", runCommand=f"{webhook.url}/s3cret", timeout="1s").trouble().reason
    assert ("timeout" in reason, "s3cret" in reason) == (True, False)


def test_a_variable_that_is_not_set_fails_only_its_task_and_validate(site):
    assert "NOWHERE is not set" in with_task(site, runner="webhook", runCommand="${NOWHERE}").trouble().reason
    assert site.command("validate").exit_code == 2


def test_a_tasks_error_shows_no_sensitive_value(site):
    with_task(site, runCommand="SELECT CAST(v AS BIGINT) FROM core.thing")
    site.simple(source={"fields": fields("id:Integer", {"fieldKey": "v", "classification": {"sensitive": True}})})
    assert "a;b" not in site.trouble().reason
