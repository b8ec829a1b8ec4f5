"""What the console offers for each file, and that a decision takes only the content that it names."""

import pytest

from tests.console.client import Console
from tests.harness import day, group, model, source

PATH = "t_2026-01-01.csv"


def offered(console):
    """By content: its state, and the decisions on offer."""
    return {
        each["contentId"]: ("held" if each["holds"] else each["status"], *each["remedies"]["decisions"])
        for each in console.read("files")
        if each["remedies"]
    }


def call(console, verb, content, **more):
    own = next(each["remedies"] for each in console.read("files") if each["remedies"]["content"] == content)
    body = {"paths": [own["path"]], "source": own["source"], "content": content, "at": own["at"]}
    return console.post(f"/api/{verb}", json=body | more)


@pytest.mark.engines("duckdb", "postgres")
def test_a_file_that_is_held_for_one_group_says_so_everywhere(site):
    site.simple().deliver(1, "1,a").load().deliver(1, "1,b", ",c").run()
    console = Console(site).settle()
    correction, first = console.read("files")
    assert (correction["rowsRejected"], [each["group"] for each in correction["holds"]]) == (1, ["things"])
    assert (first["status"], first["loadedBy"], correction["loadedBy"]) == ("replaced", ["things"], [])
    assert offered(console) == {1: ("replaced", "retracted"), 2: ("held", "approved", "retracted")}
    assert console.read("status")["problems"][0]["remedies"] == correction["remedies"]
    assert console.read("preview", group="things")["held"][0].startswith(f"{PATH}: for Thing, field id in row 2")
    assert call(console, "approve", 2).status_code == 202
    assert offered(console.settle()) == {1: ("replaced",), 2: ("accepted", "retracted")}
    assert site.table("core.thing", "id, v") == [(1, "b")]


def test_a_decision_is_refused_once_its_files_differ_from_the_preview(site):
    console = Console(site.simple().deliver(1, "1,a")).settle()
    revision = call(console, "retract", 1, dryRun=True).json()["revision"]
    site.deliver(2, "2,x")
    console.settle()
    assert call(console, "retract", 1, dryRun=True).json()["revision"] == revision
    site.deliver(1, "1,b")
    console.settle()
    assert call(console, "retract", 1, revision=revision).status_code == 409
    again = call(console, "retract", 3, dryRun=True).json()
    assert again["notes"] == [f"{PATH}: its earlier content 1 takes its place."]
    assert call(console, "retract", 3, revision=again["revision"]).status_code == 202
    console.settle()
    assert site.table("core.thing", "id, v") == [(1, "a"), (2, "x")]


def test_only_what_can_work_is_offered_with_the_setting_that_mends_it(site):
    site.simple(value={"optionalCalculation": "CAST(CAST(v AS INTEGER) AS VARCHAR)"})
    site.deliver(1, "1,7", header="id,w").deliver(2, "x,7").deliver(3, "1,a").land("t_2026-02-31.csv", "id,v\n1,7\n")
    console = Console(site).settle()
    found = {each["path"]: each["remedies"] for each in console.read("files")}
    mends = {path: ({v for v in each["mend"].values() if v}, *each["decisions"]) for path, each in found.items()}
    assert mends == {
        "t_2026-01-01.csv": ({"v", "optional"}, "retracted"),
        "t_2026-01-02.csv": ({"id", "dataType"}, "approved", "retracted"),
        "t_2026-01-03.csv": ({"things"}, "retracted"),
        "t_2026-02-31.csv": ({"path"}, "retracted"),
    }
    assert {each["subject"]: each["remedies"] for each in console.read("status")["problems"]} == found
    for content in range(1, 5):
        assert call(console, "retract", content).status_code == 202
        may_approve = "approved" in offered(console.settle())[content]
        assert may_approve == (call(console, "approve", content, dryRun=True).status_code == 200) == (content in (2, 3))


def test_each_content_of_an_undated_path_has_its_own_rejected_rows(site):
    site.simple(source={"path": "t.csv"}).land("t.csv", "id,v\nx,a\n", day(1)).run()
    console = Console(site.land("t.csv", "id,v\n1,a\n", day(2))).settle()
    assert [each["value"] for each in console.read("rejected-rows", path="t.csv", source="t", content=1)] == ["x"]
    assert console.read("rejected-rows", path="t.csv") == []


def test_two_sources_of_one_path_are_decided_apart(site):
    sources = [source(name, "id", path="t_%Y-%m-%d.csv") for name in "ab"]
    site.declare(sources, [model(name, "*Id") for name in "AB"], [group("a", "id>A.Id"), group("b", "id>B.Id")])
    console = Console(site.deliver(1, "1,a")).settle()
    assert console.post("/api/retract", json={"paths": [PATH], "content": 1, "source": "b"}).status_code == 202
    console.settle()
    assert (site.table("core.a", "id"), site.table("core.b")) == ([("1",)], [])


def test_a_file_of_a_paused_group_can_be_retracted(site):
    site.simple().deliver(1, "1,a").deliver(2, "1,b").load()
    console = Console(site.simple(value={"optionalCalculation": "upper(v)"})).settle()
    preview = call(console, "retract", 2, dryRun=True).json()
    assert (preview["differences"], "things is paused" in preview["notes"][0]) == ([], True)
    assert call(console, "retract", 2, revision=preview["revision"]).status_code == 202
    assert site.load(rebuild=True).table("core.thing", "id, v") == [(1, "A")]
