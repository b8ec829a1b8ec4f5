"""docs/runbook.md explains every state and alert, and its backup and restore work."""

import json
import os
import re
from typing import get_args, get_type_hints

import pytest

from dwa_core.ledger.records import CheckResult, Delivery, FileStatus, Run, TaskRun
from dwa_core.ledger.standings import Standing
from dwa_core.project.spec.settings import AlertEvent
from dwa_core.reports.status import State
from tests.harness import ROOT, later
from tests.product.manual import run

RUNBOOK = (ROOT / "docs/runbook.md").read_text()


def choices(record, field="status"):
    return get_args(get_type_hints(record)[field])


def console_states(script):
    text = (ROOT / "dwa_core/console/static/js" / script).read_text()
    return json.loads(re.search(r"WORST_FIRST = (\[.*?\]);", text)[1])


def azure_rules():
    rules = json.loads((ROOT / "infra/shared/alerts.json").read_text())
    return [rule["name"] for rule in (*rules["logs"], rules["undelivered"])]


def explained(*headings):
    """Return the words that head a row of a table in these sections."""
    sections = "".join(re.search(rf"(?ms)^## {heading}\n.*?^## ", RUNBOOK)[0] for heading in headings)
    return set(re.findall(r"`(.*?)`", "".join(re.findall(r"(?m)^\| (.*?) \| .+ \| .+ \|$", sections))))


def test_every_state_and_alert_has_its_meaning_and_what_to_do():
    assert explained("Alerts") == {*get_args(AlertEvent), *azure_rules()}
    assert explained("Files") >= set(get_args(FileStatus))
    assert explained("Deliveries and loads") == {*choices(Delivery), *choices(Run)}
    assert explained("Sources and groups") == set(console_states("operations/overview.js"))
    assert explained("Marts, tasks and checks") >= {
        *choices(Standing, "state"),
        *choices(TaskRun),
        *choices(CheckResult),
        *console_states("checks.js"),
    }
    assert explained("Sources and groups", "Marts, tasks and checks") >= set(get_args(State))


def follow(heading):
    """Run the page's commands that start with this comment."""
    exit_code, output = run(re.search(rf"(?s)```sh\n(# {heading}\..*?)```", RUNBOOK)[1])
    assert exit_code == 0, output


def succeed(*commands):
    for command in commands:
        exit_code, output = run(command)
        assert exit_code == 0, output


@pytest.mark.engines("duckdb", "postgres")
def test_a_restored_backup_catches_up_with_files_decisions_and_erasures(site, engine, engines, monkeypatch):
    name = {"duckdb": "DuckDB", "postgres": "PostgreSQL"}.get(engine) or pytest.skip("the page has no commands for it")
    monkeypatch.chdir(site.folder)
    if engine == "postgres":
        monkeypatch.setenv("PATH", os.path.dirname(engines[engine].program("initdb")), prepend=os.pathsep)
        monkeypatch.setenv("DWA_PG", site.settings["target"]["url"])
        site.configure(target={"type": "postgres", "url": "${DWA_PG}"})
    columns = [{"name": "V", "changeType": "type2"}]
    site.simple().write("marts/all.yaml", {"name": "Dim", "kind": "dimension", "from": "Thing", "columns": columns})
    site.deliver(1, "1,a", "2,secret").deliver(2, "1,typo").load()
    keys = site.table("mart.dim", "id, row_start_date, dim_key")
    follow(f"Back up {name}")

    (site.folder / "published/t_2026-01-01.csv").unlink()
    site.deliver(2, "1,b").deliver(3, "1,c", "2,secret", "3,secret").deliver(4, "1,wrong").deliver(5, "4,d", "x,e")
    site.run()
    succeed("dwa approve t_2026-01-05.csv", "dwa retract t_2026-01-04.csv", "dwa erase Thing 2 3")
    succeed("dwa decisions export decisions.json")
    expected = site.snapshot()

    with engines[engine].empty() as target:
        monkeypatch.setenv("DWA_PG", target.get("url", ""))
        follow(f"Restore {name}")
        assert site.table("core.thing", "id, v") == [(1, "typo"), (2, "secret")]
        succeed("dwa decisions import decisions.json", "dwa run")
        assert site.versions() == "a[1,2) b[2,3) c[3,-)"
        assert site.table("core.thing", "id, v") == [(1, "c"), (2, None), (3, None), (4, "d")]
        assert site.snapshot() == expected
        for table in ("published.t", "mart.dim"):
            assert not {("secret",), ("wrong",)} & set(site.table(table, "v"))
        assert set(keys) <= set(site.table("mart.dim", "id, row_start_date, dim_key"))


@pytest.mark.parametrize("news", ["the timer has missed a tick", "a file lands"])
def test_the_app_notices_a_restore_and_loads_the_newer_files(site, cloud, statements, monkeypatch, news):
    site.simple()
    cloud.push().upload("t_2026-01-01.csv", "id,v\n1,a\n").drain()
    follow("Back up DuckDB")
    cloud.upload("t_2026-01-02.csv", "id,v\n1,b\n").drain().timer().drain()
    follow("Restore DuckDB")
    assert site.versions() == "a[1,-)"
    if news == "a file lands":
        # It takes the number that the lost file had.
        cloud.restart().upload("t_2026-01-03.csv", "id,v\n1,b\n").drain()
    else:
        later(monkeypatch, minutes=10)
    cloud.restart().timer().drain()
    assert site.versions() == "a[1,2) b[2,-)"
    statements.clear()
    cloud.timer().drain()
    assert statements == []
