"""`dwa why` names the right file for each value and deletion, and accounts for the rows that gave no version."""

import json

import pytest

from tests.harness import group, model, source


def why(site, *key, name="Thing"):
    result = site.command("why", name, *map(str, key), "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.output)


def unloaded(site, *key, **options):
    return [
        (each["path"][-6:-4], each["row"], each["outcome"], each["reason"])
        for each in why(site, *key, **options)["unloadedRows"]
    ]


def deletions(site, *key, **options):
    versions = why(site, *key, **options)["versions"]
    return [(each["path"], each["row"], each["reason"]) for version in versions for each in version["deletedBy"]]


@pytest.mark.engines
def test_a_key_without_a_version_shows_the_rows_that_have_it(site):
    site.declare(
        source("t", "id:Integer", "v", "n:Integer", maxRejectedRows=3),
        model("Thing", "*Id:Integer", "V"),
        group("t", "id>Thing.Id", {"from": "v", "to": "Thing.V", "filter": "<> 'test'"}, where="v <> 'other'"),
    )
    rows = ["1,a,", "2,test,", "3,other,", "4,a,x", "5,a,", "5,b,", "6,a,", "6,a,"]
    site.deliver(1, *rows, header="id,v,n").deliver(2, "7,a,", header="id,v,n").load()
    site.command("retract", "t_2026-01-02.csv")
    site.deliver(3, "1,b,", *["8,a,x"] * 4, header="id,v,n").run()
    assert unloaded(site, 2) == [("01", 2, "filtered", "it does not pass the filter [v] <> 'test'")]
    assert unloaded(site, 3) == [("01", 3, "filtered", "it does not pass where [v] <> 'other'")]
    assert [(*each[:3], each[3][:12]) for each in unloaded(site, 4)] == [("01", 4, "rejected", "its n is not")]
    assert [each[1:3] for each in unloaded(site, 5)] == [(6, "rejected"), (5, "rejected")]
    assert unloaded(site, 6) == []
    assert unloaded(site, 7) == [("02", 1, "retracted", "its file is retracted")]
    assert unloaded(site, 1) == [("03", 1, "held", "its file is held")]
    assert why(site, 2)["notes"] == ["This key has no version."]
    assert why(site, 9)["notes"] == ["This key has no version, and no row that was searched has it."]
    assert "t: t_2026-01-01.csv, row 2  filtered" in site.command("why", "Thing", "2").output


def test_it_says_what_it_has_not_searched_and_goes_on_for_a_key_that_no_group_has(site, monkeypatch):
    monkeypatch.setattr("dwa_core.reports.key_search._ROWS_AT_ONCE", 4)
    site.simple(value={"filter": "<> '0'", "optionalCalculation": "CAST(v AS INTEGER)"})
    site.deliver(1, "1,1", "2,0", "3,3").deliver(2, "4,4", "1,0").deliver(3, "1,x").run()
    assert [each[:3] for each in unloaded(site, 2)] == [("01", 2, "filtered")]
    assert why(site, 1)["notes"] == [
        "Of things, rows up to 2026-01-01 00:00:00 that gave no version were not looked for.",
        "Of things, t_2026-01-03.csv could not be searched.",
    ]


@pytest.mark.engines
def test_a_looked_up_value_is_credited_to_the_file_that_has_it(site):
    site.declare(
        [source("t", "id:Integer", "kind"), source("kinds", "kind", "label")],
        model("Thing", "*Id:Integer", "Kind", "Label", "Both"),
        group(
            "t",
            *("id>Thing.Id", "kind>Thing.Kind", "kinds.label>Thing.Label"),
            {"from": "kind", "to": "Thing.Both", "optionalCalculation": "CONCAT(kind, kinds.label)"},
            lookups=[{"source": "kinds", "on": {"kind": "kind"}}],
        ),
    )
    for day, *rows in [(1, "b,Big", "a,Ant"), (3, "a,Ape"), (5, "a,Later")]:
        site.deliver(day, *rows, header="kind,label", name="kinds")
    site.deliver(2, "1,a", header="id,kind").deliver(4, "2,b", "1,a", "3,z", header="id,kind").load()

    def origins(key):
        winners = (each["winner"] for version in why(site, key)["versions"] for each in version["values"])
        return [(each["source"], f"{each['path']}, row {each['row']}", *each["alsoFrom"]) for each in winners]

    assert origins(1) == [
        ("t", first := "t_2026-01-02.csv, row 1"),
        ("kinds", "kinds_2026-01-01.csv, row 2", first),
        ("t", first, "kinds_2026-01-01.csv, row 2"),
        ("t", second := "t_2026-01-04.csv, row 2"),
        ("kinds", "kinds_2026-01-03.csv, row 1", second),
        ("t", second, "kinds_2026-01-03.csv, row 1"),
    ]
    assert set(origins(3)) == {("t", "t_2026-01-04.csv, row 3")}


def test_a_value_that_a_row_leaves_unchanged_is_credited_to_the_row_that_gave_it(site):
    kept = {"from": "v", "to": "Thing.V", "unchangedWhen": "IS NULL"}
    site.declare(
        source("t", "id", "v", "w"), model("Thing", "*Id", "V", "W"), group("t", "id>Thing.Id", kept, "w>Thing.W")
    )
    site.deliver(1, "1,a,x", header="id,v,w").deliver(2, "1,,y", header="id,v,w").load()
    winners = [each["winner"] for each in why(site, 1)["versions"][1]["values"]]
    assert [(each["value"], each["path"]) for each in winners] == [("a", "t_2026-01-01.csv"), ("y", "t_2026-01-02.csv")]


@pytest.mark.parametrize(
    ("settings", "row", "reason"),
    [
        ({"model": {"loadingPattern": "full"}}, None, "this file lists all keys, and not this one"),
        ({"group": {"deleteWhen": "v = 'gone'"}}, 2, "deleteWhen holds for this row"),
        ({"group": {"truncateWhen": "v = 'gone'"}}, 2, "truncateWhen holds for this row"),
        ({"value": {"filter": "<> 'gone'"}}, 2, "this row fails a filter on the object"),
    ],
)
def test_a_deletion_names_its_file(site, settings, row, reason):
    site.simple(**settings).deliver(1, "1,a", "2,a").deliver(2, "2,b", *["1,gone"] * bool(row)).deliver(3, "2,c").load()
    assert (deletions(site, 1), unloaded(site, 1)) == ([("t_2026-01-02.csv", row, reason)], [])


def test_a_change_feeds_deletion_is_found_by_its_own_time(site):
    site.declare(
        source("t", "id", "v", "at:Date"),
        model("Thing", "*Id", "V"),
        group("t", "id>Thing.Id", "v>Thing.V", effectiveFrom="at", deleteWhen="v = 'gone'"),
    )
    for day, row in [(5, "1,a,2026-01-01"), (6, "2,a,2026-01-06"), (9, "1,gone,2026-01-06")]:
        site.deliver(day, row, header="id,v,at")
    assert deletions(site.load(), 1) == [("t_2026-01-09.csv", 1, "deleteWhen holds for this row")]


@pytest.mark.engines("duckdb", "postgres")
def test_an_element_that_its_list_drops_names_the_file(site):
    site.declare(
        source("t", "id", {"fieldKey": "n", "path": "lines[]"}),
        [model("Order", "*Id"), model("Line", "*OrderId", "*N", relations=[{"to": "Order"}])],
        group("t", "id>Order.Id", "id>Line.OrderId", "lines[].n>Line.N"),
    )
    for day, numbers in [(1, "12"), (2, "1")]:
        site.land(f"t_2026-01-0{day}.json", json.dumps([{"id": "a", "lines": [{"n": each} for each in numbers]}]))
    reason = "this file deletes its Order, or has that without it"
    assert deletions(site.load(), "a", 2, name="Line") == [("t_2026-01-02.json", None, reason)]


def test_a_rival_that_comes_later_is_shown_though_it_opens_no_version(site):
    names = {"weak": 0, "own": 1, "strong": 2}
    site.declare(
        [source(name, "id", "v") for name in names],
        model("Thing", "*Id", "V"),
        [group(name, autoMap="Thing", priority=priority) for name, priority in names.items()],
    )
    for day, name, value in [(1, "own", "a"), (2, "weak", "b"), (3, "weak", "c"), (4, "strong", "a")]:
        site.deliver(day, f"1,{value}", name=name)
    ((origin,),) = (each["values"] for each in why(site.load(), 1)["versions"])
    assert [(each["group"], each["value"], each["since"][:10], each["reason"]) for each in origin["beaten"]] == [
        ("weak", "b", "2026-01-02", "its priority is higher"),
        ("weak", "c", "2026-01-03", "its priority is higher"),
    ]
    assert [(each["group"], each["since"][:10]) for each in origin["confirmedBy"]] == [("strong", "2026-01-04")]


def test_lineage_tells_a_source_a_group_and_an_object_of_one_name_apart(site):
    site.declare(
        [source("thing", "id", "kind"), source("kinds", "kind", "label"), source("more", "id", "w")],
        model("Thing", "*Id", "Label", "Fixed", "W"),
        [
            group(
                "thing",
                *("id>Thing.Id", "kinds.label>Thing.Label", {"value": "x", "to": "Thing.Fixed"}),
                lookups=[{"source": "kinds", "on": {"kind": "kind"}}],
            ),
            group("more", autoMap="Thing"),
        ],
    )

    def origins(*arguments):
        edges = json.loads(site.command("lineage", *arguments, "--json").output)["edges"]
        return {"{table}.{column}".format(**each["origin"]) if each["origin"] else each["detail"] for each in edges}

    of_group = {"thing.id", "thing.kind", "kinds.kind", "kinds.label", "'x'"}
    assert origins("thing") == origins("thing", "--kind", "source") == {"thing.id", "thing.kind"}
    assert origins("thing", "--kind", "group") == of_group
    assert origins("Thing") == origins("thing", "--kind", "object") == {*of_group, "more.id", "more.w"}
