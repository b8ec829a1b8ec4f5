"""Tasks that fetch files."""

import os
import sys
from pathlib import Path

import pytest

from tests.harness import ROOT, later, task
from tests.product.manual import FILE
from tests.servers import answering

FETCH = "mkdir -p published; printf 'id,v\\n1,a\\n' > published/t_2026-01-01_$DWA_RUN_ID.csv"


@pytest.mark.parametrize("kind", ["pre-processing", "post-processing"])
def test_a_file_that_a_scheduled_task_fetches_loads_in_the_same_run(site, monkeypatch, kind):
    once = f"test -e fetched || {{ touch fetched; {FETCH}; }}"
    site.simple().write("tasks/t.yaml", task("fetch", type=kind, runner="shell", runCommand=once, schedule="0 * * * *"))
    assert site.load().table("core.thing", "id") == []
    later(monkeypatch, hours=1)
    assert site.load().table("core.thing", "id") == [(1,)]


def test_a_task_that_feeds_its_own_source_does_not_keep_a_run_going(site):
    site.simple(group={"onDuplicate": "last"}).write(
        "tasks/t.yaml", task("more", "t", runner="shell", runCommand=FETCH)
    )
    assert site.command("rerun", "more").exit_code == 0
    assert (len(site.table("dwa.files", "path")), len(list(site.folder.glob("published/*")))) == (1, 2)


def test_a_pre_processing_task_that_nothing_sets_off_is_idle_and_says_why(site):
    site.simple().write("tasks/t.yaml", task("fetch", type="pre-processing"))
    assert [each.state for each in site.run().followups] == ["idle"]
    assert "To fetch files, give it a schedule" in " ".join(site.command("status").output.split())
    assert [each.state for each in site.deliver(1, "1,a").run().followups] == ["current"]


def test_so_is_one_whose_sources_no_group_loads(site):
    site.simple().declare(models=[], mappings=[]).write("tasks/t.yaml", task("fetch", type="pre-processing"))
    (status,) = site.deliver(1, "1,a").run().followups
    assert (status.state, "no group loads its sources" in status.detail) == ("idle", True)


def api(request):
    second = f"http://{request.headers['Host']}/customers?page=2"
    pages = [{"results": [{"id": 1, "city": "Oslo"}], "next": second}, {"results": [{"id": 2, "city": None}]}]
    return 200, {}, pages["page=2" in request.path]


def test_the_manuals_recipe_has_dlt_fetch_an_api(site, monkeypatch, tmp_path):
    recipe = (ROOT / "docs/databases.md").read_text().partition("## A REST API")[2]
    for name, text in FILE.findall(recipe):
        site.write(name, text)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", "false")
    monkeypatch.setenv("DLT_DATA_DIR", str(tmp_path / "dlt"))
    with answering(api) as server:
        monkeypatch.setenv("SHOP_API", server.url)
        result = site.command("rerun", "fetch")
    assert result.exit_code == 0, site.table("dwa.task_runs", "output")
    assert site.table("published.customers", "id, city") == [(1, "Oslo"), (2, None)]
    assert site.run().stray_files == []
