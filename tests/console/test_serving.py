"""What `dwa serve` does by itself, and what the console is told of the warehouse."""

import random
import re
import socket
from datetime import timedelta
from itertools import combinations

import pytest

from dwa_core.console.layout import Diagram, lay_out
from dwa_core.ledger.clock import now
from dwa_core.runtime import watching
from tests.console.client import Console
from tests.harness import fields, followed, later, source, task

SENSITIVE = {"fields": fields("id:Integer", {"fieldKey": "v", "classification": {"sensitive": True}})}


def test_an_idle_server_with_an_open_page_sends_no_query_and_lets_go_of_the_file(site, statements):
    console = Console(site.simple().deliver(1, "1,a")).settle()
    pulse = console.read("pulse")
    assert (console.read("status")["problems"], site.versions()) == ([], "a[1,-)")
    statements.clear()
    assert (console.settle().read("pulse"), statements) == (pulse, [])
    site.deliver(2, "1,b")
    assert console.settle().read("pulse")["activity"] != pulse["activity"]
    assert site.versions() == "a[1,2) b[2,-)"


def test_a_page_hears_of_what_another_command_did(site):
    console = Console(site.simple().deliver(1, "1,a")).settle()
    pulse = console.read("pulse")
    assert site.command("retract", "t_*").exit_code == 0
    assert console.read("pulse")["activity"] != pulse["activity"]


def test_a_file_that_is_still_being_written_waits(site, monkeypatch):
    monkeypatch.setattr(watching, "_WRITING_TIME", timedelta(hours=1))
    console = Console(site.simple().land("t_2026-01-01.csv", "id,v\n1,a", modified=now())).settle()
    assert site.versions() == ""
    later(monkeypatch, hours=2)
    assert console.settle().site.versions() == "a[1,-)"


def test_a_schedule_fires_with_no_file(site, monkeypatch):
    site.simple().write("tasks/a.yaml", task("a", schedule="0 0 * * *"))
    console = Console(site).settle()
    later(monkeypatch, days=1)
    assert followed(console.settle().site) == {"a": 1}


def test_loading_stops_while_the_project_has_problems_and_goes_on_once_it_is_mended(site):
    console = Console(site.simple(group={"source": "u"}).deliver(1, "1,a"))
    console.watcher.look()
    assert 'no source "u"' in console.watcher.outage()
    assert console.change("mappings", "things", {"source": "t"}).status_code == 200
    assert console.settle().site.versions() == "a[1,-)"


def test_a_port_that_is_taken_is_named(site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = site.command("serve", "--port", str(taken.getsockname()[1]))
    assert (result.exit_code, "Choose another --port" in result.output) == (2, True)


@pytest.mark.engines("duckdb", "postgres", "snowflake", "databricks")
def test_trends_rejected_rows_and_previews_come_from_the_warehouse(site):
    site.simple(source=SENSITIVE, value={"filter": "<> 'skip'", "optionalCalculation": "upper(v)"})
    site.write("checks/a.yaml", {"name": "a", "sql": "SELECT id FROM core.thing"})
    console = Console(site.deliver(1, "1,secret", "2,skip", "1,secret").deliver(2, "x,secret")).settle()
    loads = console.read("trends/loads", unit="day", source="t")
    assert (len(loads), sum(each["loads"] for each in loads), sum(each["rowsLoaded"] for each in loads)) == (30, 1, 1)
    assert [each[1:] for each in console.read("trends/deliveries")["t"]] == [[3, "accepted"], [1, "held"]]
    assert [each[1:] for each in console.read("trends/checks")["a"]] == [[1, "failed"]]
    assert [each["status"] for each in console.read("files")] == ["held", "accepted"]
    rejected = console.read("rejected-rows", path="t_2026-01-02.csv")
    assert [(each["rowNumber"], each["field"], each["value"]) for each in rejected] == [(1, "id", "***")]
    rows = [["1", "collapsed", "1", "***"], ["2", "left", "2", "***"], ["3", "value", "1", "***"]]
    assert console.read("preview", group="things") == {
        "path": "t_2026-01-01.csv",
        "tables": [{"object": "Thing", "columns": ["id", "v"], "rows": rows}],
        "held": [],
    }


def test_a_preview_that_fails_on_a_sensitive_value_does_not_repeat_it(site):
    site.simple(source=SENSITIVE, value={"optionalCalculation": "CAST(v AS INTEGER)"}).deliver(1, "1,secret")
    response = Console(site).settle().get("/api/preview?group=things")
    assert (response.status_code, "secret" in response.text) == (400, False)


def test_looked_up_fields_are_in_the_mapper_the_preview_and_the_flow(site):
    lookups = [{"source": "rates", "on": {"v": "code"}}]
    site.simple(value={"from": "rates.rate"}, group={"lookups": lookups}).deliver(2, "1,eur")
    site.write("sources/rates.yaml", source("rates", "code", "rate"))
    console = Console(site.deliver(1, "eur,10", header="code,rate", name="rates")).settle()
    values = console.change("mappings", "things", {"description": "Changed."}).json()["item"]["values"]
    mapper = console.post("/api/mapper", json={"values": values}).json()
    assert ([each["field"] for each in mapper["links"]], mapper["orphans"]) == (["id", "rates.rate"], [])
    assert console.read("preview", group="things")["tables"][0]["rows"] == [["1", "value", "1", "10"]]
    assert console.read("flow")[0]["after"] == ["source t", "source rates"]


def test_the_flow_leads_from_sources_through_objects_to_follow_ups(site):
    site.simple().write("tasks/a.yaml", [task("after", "t"), task("first", type="pre-processing")])
    site.write("marts/a.yaml", {"name": "DimThing", "kind": "dimension", "from": "Thing"})
    assert {each["id"]: each["after"] for each in Console(site).read("flow")} == {
        "follow-up first": [],
        "source t": ["follow-up first"],
        "group things": ["source t"],
        "object Thing": ["group things"],
        "follow-up after": ["object Thing"],
        "follow-up DimThing": ["object Thing"],
    }


@pytest.mark.parametrize("size", [0, 1, 2, 5, 12, 40, 300])
def test_no_two_boxes_of_a_diagram_overlap_whatever_its_loops(size):
    chance = random.Random(size)
    boxes = [{"width": chance.randint(80, 300), "height": chance.randint(30, 500)} for _ in range(size)]
    boxes = [box | {"area": "ab"[number % 7 == 6]} for number, box in enumerate(boxes)]
    lines = [(chance.randrange(size), chance.randrange(size)) for _ in range(2 * size)]
    layout = lay_out(Diagram(boxes=boxes, lines=lines))
    spans = [(x, y, x + boxes[box]["width"], y + boxes[box]["height"]) for box, (x, y) in layout.corners.items()]
    assert sorted(layout.corners) == list(range(size))
    assert all(a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1] for a, b in combinations(spans, 2))


def test_an_editors_sql_reaches_no_file_outside_the_warehouse_unless_the_target_allows_it(site):
    planted, copy = site.write("notes.txt", "planted"), site.folder / "copy.csv"
    console, query = Console(site.simple().deliver(1, "1,a")), f"SELECT content FROM read_text('{planted}')"
    for kind, values in (
        ("checks", {"name": "peek", "sql": query}),
        ("marts", {"name": "Peek", "kind": "fact", "sql": query, "key": "content"}),
        ("tasks", task("write", runCommand=f"COPY (SELECT 1) TO '{copy}'")),
        ("tasks", task("unlock", runCommand="SET lock_configuration = false")),
    ):
        assert console.add(kind, values).status_code == 200
    reasons = {each["name"]: each["error"] or "" for each in console.settle().read("task-runs")}
    (reasons["Peek"],) = (each["reason"] for each in console.read("status")["problems"] if each["kind"] == "paused")
    reasons["peek"] = console.read("check-results")[0]["detail"]
    assert {name for name, reason in reasons.items() if "externalAccess" in reason} == {"peek", "Peek", "write"}
    assert "has been locked" in reasons["unlock"]
    assert (site.command("query", "FROM mart.peek").exit_code, copy.exists(), site.versions()) == (2, False, "a[1,-)")
    assert "planted" in site.command("query", query).output

    site.configure(target={"type": "duckdb", "externalAccess": True})
    assert "planted" in console.post("/api/check").json()["checks"][0]["sampleRows"]


def test_a_table_is_loaded_when_it_is_declared_on_a_rerun_and_on_its_schedule(site, monkeypatch):
    def run(sql):
        with site.opened() as embedded, embedded.services.warehouse.session() as session:
            session.run([sql])

    table = {"table": "mart.origin", "path": None, "schedule": "0 0 1 1 *"}
    console = Console(site.simple(source=table)).settle()
    (trouble,) = console.read("status")["problems"]
    assert ("its table cannot be read" in trouble["reason"], trouble["command"]) == (True, ["rerun", "t"])
    run("CREATE TABLE mart.origin AS SELECT 1 AS id, 'a' AS v")
    assert console.post("/api/rerun/t").status_code == 202
    assert console.settle().read("preview", group="things")["tables"][0]["rows"] == [["1", "value", "1", "a"]]
    run("UPDATE mart.origin SET v = 'b'")
    assert console.settle().site.table("core.thing", "v") == [("a",)]
    later(monkeypatch, days=367)
    assert console.settle().site.table("core.thing", "v") == [("b",)]
    newest = console.read("files")[0]
    assert console.post("/api/retract", json={"paths": [newest["path"]], "at": newest["deliveryTime"]}).is_success
    assert (console.settle().read("status")["problems"], site.table("core.thing", "v")) == ([], [("a",)])


def test_a_follow_up_that_hangs_holds_up_no_load_and_shows_as_running(site, webhook):
    site.simple().write("tasks/a.yaml", task("slow", "t", runner="webhook", runCommand=webhook.url))
    webhook.answers.clear()
    console = Console(site.deliver(1, "1,a")).settle()
    site.deliver(2, "1,b")
    status = console.settle().read("status")
    assert [each["state"] for each in status["followups"]] == ["running"]
    assert ([each["loaded"] for each in status["groups"]], len(webhook.calls)) == ([2], 1)
    webhook.answers.set()
    while [each["state"] for each in console.settle().read("status")["followups"]] != ["current"]:
        pass
    assert len(webhook.calls) == 2


def test_an_alert_that_hangs_holds_up_no_load(site, webhook):
    webhook.answers.clear()
    console = Console(site.configure(alerts=[{"webhook": webhook.url}]).simple().deliver(1, "x,a")).settle()
    site.deliver(2, "1,b")
    assert ([each["loaded"] for each in console.settle().read("status")["groups"]], len(webhook.calls)) == ([1], 1)
    webhook.answers.set()


def test_pages_do_not_open_an_unchanged_duckdb_file_and_see_each_change(site, statements, monkeypatch):
    monkeypatch.setattr("dwa_core.warehouse.duckdb.SETTLING_SECONDS", 0)
    console = Console(site.simple().deliver(1, "1,a")).settle()

    def look():
        rows = console.read("rows", table="core.thing")["rows"]
        return rows[0][1], len(console.read("files")), console.read("status")["sources"][0]["deliveries"]

    assert look() == ("a", 1, 1)
    statements.clear()
    assert (look(), statements) == (("a", 1, 1), [])
    site.deliver(2, "1,b").load()
    assert look() == ("b", 2, 2)
    # A commit that is still in the write-ahead log leaves the file as it is.
    with console.watcher.services().warehouse.session() as session:
        session.run(["UPDATE core.thing SET v = 'c'"])
        assert look() == ("c", 2, 2)


def test_a_page_names_all_of_its_modules_at_once(site):
    console = Console(site.simple())
    modules = re.findall(r'rel="modulepreload" href="(.+?)"', console.get("/qpi").text)
    assert {"checks.js", "shared/format.js", "shared/merging.js"} <= {each.partition("/js/")[2] for each in modules}
    assert [console.get(each).status_code for each in modules] == [200] * len(set(modules))
