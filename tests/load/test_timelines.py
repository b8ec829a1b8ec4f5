"""History as sources give it: periods, change feeds, resent rows and hand-overs."""

import json

import duckdb
import pytest

from dwa_core.load import staging
from tests import star
from tests.console.client import Console, rename
from tests.harness import fields, group, model, source

HERE = pytest.mark.engines("duckdb", "postgres")
PERIODS, EVENTS = "id,v,starts,ends", "op,lsn,id,v"
TOAST = "__debezium_unavailable_value"


def periods(site, **more):
    own = {"fields": fields("id:Integer", "v", "starts:Date", "ends:Date")}
    return site.simple(source=own, group={"effectiveFrom": "starts", **more})


def period(key, value, start, end=None):
    return f"{key},{value},2026-01-{start:02},{f'2026-01-{end:02}' if isinstance(end, int) else end or ''}"


def events(site, value=None, **more):
    own = {
        "fields": fields(
            "op", "lsn:Integer", "id:Integer", "v", {"fieldKey": "at", "dataType": "Timestamp", "optional": True}
        )
    }
    return site.simple(source=own, value=value, group={"deleteWhen": "op = 'D'", "sequenceBy": "lsn", **more})


def live(site):
    return site.table("core.thing", "id, v")


def master_and_history(site, **more):
    columns = [{"name": "Name"}, {"name": "Title", "changeType": "type2"}]
    site.write("marts/all.yaml", {"name": "DimPerson", "kind": "dimension", "from": "Person", "columns": columns})
    return site.declare(
        [source("people", "id:Integer", "name"), source("jobs", "id:Integer", "title", "starts:Date")],
        [model("Person", "*Id:Integer", "Name", "Title", loadingPattern="full")],
        [group("people", autoMap="Person"), group("jobs", autoMap="Person", effectiveFrom="starts", **more)],
    )


@HERE
def test_a_history_table_dates_a_dimension_whose_keys_the_master_holds(site):
    master_and_history(site, holdsKeys=False).deliver(10, "1,Ann", "2,Bo", header="id,name", name="people")
    jobs = ["1,clerk,2026-01-02", "1,boss,2026-01-05", "2,cook,2026-01-12", "3,gone,2026-01-02"]
    site.deliver(12, *jobs, header="id,title,starts", name="jobs").load()
    assert star.versions(site, "name, title", "dim_person") == "Ann/clerk[1900,5) Ann/boss[5,9999)"
    assert star.versions(site, "name, title", "dim_person", 2) == "Bo/cook[1900,9999)"
    site.deliver(14, "2,Bo", header="id,name", name="people").load()
    assert site.table("core.person", "id, name, title") == [(2, "Bo", "cook")]
    assert site.table("mart.dim_person WHERE id > 0", "id, name, title, row_is_deleted") == [
        (1, "Ann", "boss", True),
        (1, "Ann", "clerk", True),
        (2, "Bo", "cook", False),
    ]
    assert "deleted at 2026-01-14" in site.command("why", "Person", "1").output
    assert "Only jobs has had this key" in site.command("why", "Person", "3").output


@HERE
def test_a_group_that_holds_no_keys_leaves_an_inferred_row_in_place(site):
    site.declare(
        [source("people", "id", "name"), source("jobs", "id", "title"), source("sales", "ref", "id")],
        [model("Person", "*Id", "Name", "Title"), model("Sale", "*Ref", relations=[{"to": "Person"}])],
        [
            group("people", autoMap="Person"),
            group("jobs", autoMap="Person", holdsKeys=False),
            group("sales", "ref>Sale.Ref", "id>Person.Id"),
        ],
    )
    site.deliver(1, "s,1", header="ref,id", name="sales").load()
    site.deliver(2, "1,cook", "2,clerk", header="id,title", name="jobs").load()
    assert site.table("core.person", "id, title, dwa_is_inferred") == [("1", None, True)]
    site.deliver(3, "1,Kim", header="id,name", name="people").load()
    assert site.table("core.person", "id, title, dwa_is_inferred") == [("1", "cook", False)]


def test_in_a_dimension_the_group_nearest_in_time_gives_a_value_that_none_holds(site):
    columns = [{"name": "V", "changeType": "type2"}]
    site.write("marts/all.yaml", {"name": "DimThing", "kind": "dimension", "from": "Thing", "columns": columns})
    site.declare(
        [source("t", "id:Integer", "w"), source("a", "id:Integer", "v"), source("b", "id:Integer", "v")],
        [model("Thing", "*Id:Integer", "V", "W", loadingPattern="full")],
        [group("t", autoMap="Thing"), group("a", autoMap="Thing", priority=1), group("b", autoMap="Thing")],
    )
    site.deliver(1, "1,w", header="id,w").deliver(2, "1,b", name="b").deliver(3, "1,a", name="a").load()
    assert star.versions(site, "v", "dim_thing") == "b[1900,3) a[3,9999)"
    site.deliver(4, "2,a", name="a").deliver(5, "2,b", name="b").load()
    assert star.versions(site, "v", "dim_thing") == "b[1900,3) a[3,4) b[4,9999)"
    assert site.versions() == "NULL[1,2) b[2,3) a[3,4) b[4,5) NULL[5,-)"


def every_kind(site):
    columns = ("op", "lsn:Integer", "id:Integer", "v", "starts:Date", "ends:Date")
    unchanged = {"from": "v", "to": "Thing.V", "unchangedWhen": "= '-'"}
    feed = {"sequenceBy": "lsn", "truncateWhen": "op = 'T'", "effectiveFrom": "starts", "until": "2026-01-20"}
    timeline = {"effectiveFrom": "starts", "effectiveThrough": "ends", "replaceBy": "Id", "holdsKeys": False}
    lookup = {"source": "t", "name": "same", "on": {"lsn": "lsn"}, "whenMissing": "reject"}
    site.declare(
        [source("t", *columns)],
        [model("Thing", "*Id:Integer", "V", "W")],
        [
            group("t", "id>Thing.Id", unchanged, **feed),
            group(
                "w",
                "id>Thing.Id",
                "same.op>Thing.W",
                source="t",
                where="op <> 'T' AND dwa_path <> ''",
                lookups=[lookup],
                **timeline,
            ),
        ],
    )
    dimension = {"name": "Dim", "kind": "dimension", "from": "Thing", "columns": [{"name": "W", "changeType": "type2"}]}
    dimension["overrides"] = {"RowHashType2_DataType": "Binary(20)"}
    daily = {"name": "Daily", "kind": "snapshot", "from": "Thing", "every": "day", "start": "2026-01-02"}
    site.write("marts/all.yaml", [dimension, daily | {"dimensions": [{"dimension": "Dim"}]}])
    header = f"{EVENTS},starts,ends"
    site.deliver(2, "I,1,1,a,2026-01-01,", "I,2,2,b,2026-01-01,", header=header).load()
    site.deliver(4, "T,3,,,2026-01-03,", "U,4,1,-,2026-01-03,2026-01-03", header=header).load()
    return site


@pytest.mark.engines("snowflake", "databricks")
def test_one_project_with_every_kind_of_history(site):
    every_kind(site)
    assert (site.versions(value="w"), site.versions(2)) == ("NULL[1,3) U[3,4) NULL[4,20)", "b[1,3)")
    found = site.table("mart.daily f JOIN mart.dim d ON d.dim_key = f.dim_key", "f.snapshot_date, f.id, f.v, d.w")
    expected = [(2, 1, "a", "U"), (2, 2, "b", "I"), (3, 1, "a", "U"), (4, 1, "a", "U")]
    assert [(when.day, *rest) for when, *rest in found] == expected


def test_scripts_previews_and_renames_follow_every_kind_of_history(site, tmp_path):
    before = every_kind(site).snapshot()
    site.command("sql", "--out", str(tmp_path / "sql"))
    tables = [name for name in before if name.startswith(("ensemble.past_", "ensemble.current_"))]
    star.execute(site, *(f"DELETE FROM {name}" for name in tables))
    with duckdb.connect(site.folder / "warehouse.duckdb") as database:
        for script in (tmp_path / "sql/load").iterdir():
            database.execute(script.read_text())
    assert site.snapshot() == before
    console = Console(site).settle()
    assert ["2", "value", "1", "U"] in console.read("preview", group="w")["tables"][0]["rows"]
    rename(console, "Thing", Id="Code")
    assert console.item("mappings", "w")["values"]["replaceBy"] == ["Code"]
    assert console.settle().read("status")["problems"] == []


def test_periods_end_and_a_whole_timeline_corrects_them(site):
    periods(site, effectiveTo="ends", loadingPattern="full")
    rest = [period(2, "old", 1, 3), period(3, "ending", 1, 12), period(4, "open", 1, "9999-12-31")]
    site.deliver(10, period(1, "a", 1, 4), period(1, "b", 6), *rest, header=PERIODS).load()
    assert (site.versions(), live(site)) == ("a[1,4) b[6,-)", [(1, "b"), (3, "ending"), (4, "open")])
    site.deliver(12, period(1, "a", 1, 4), period(1, "b", 4), *rest, header=PERIODS).load()
    assert (site.versions(), live(site)) == ("a[1,4) b[4,-)", [(1, "b"), (4, "open")])
    site.deliver(13, period(1, "a", 1), *rest, header=PERIODS).load()
    assert site.versions() == "a[1,-)"
    site.command("retract", "t_2026-01-1[23].csv")
    assert (site.versions(), site.versions(3)) == ("a[1,4) b[6,-)", "ending[1,-)")


def test_a_later_delivery_ends_a_period_that_it_does_not_mention(site):
    periods(site, effectiveThrough="ends").deliver(2, period(1, "a", 1, 4), header=PERIODS).load()
    site.deliver(4, period(2, "b", 1), header=PERIODS).load()
    assert site.versions() == "a[1,-)"
    site.deliver(5, period(2, "b", 1), header=PERIODS).load()
    assert site.versions() == "a[1,5)"
    assert "ended at 2026-01-05 00:00:00: its period in things is over" in site.command("why", "Thing", "1").output
    assert "is before the start" in site.deliver(6, period(1, "c", 4, 1), header=PERIODS).trouble().reason


def test_a_timeline_that_lacks_too_many_keys_is_held(site, monkeypatch):
    monkeypatch.setattr(staging, "FEWEST_KEYS_TO_GUARD", 4)
    periods(site, loadingPattern="full").deliver(5, *(period(key, "a", 1) for key in range(4)), header=PERIODS).load()
    assert "delete 3 of the 4" in site.deliver(6, period(1, "a", 1), header=PERIODS).trouble().reason
    assert len(live(site)) == 4


def test_an_import_hands_its_keys_over(site):
    site.declare(
        [source("old", "id:Integer", "v", "starts:Date", "ends:Date"), source("t", "id:Integer", "v")],
        [model("Thing", "*Id:Integer", "V", loadingPattern="full")],
        [
            group("old", autoMap="Thing", effectiveFrom="starts", effectiveTo="ends", until="2026-01-06"),
            group("t", autoMap="Thing", since="2026-01-06"),
        ],
    )
    site.deliver(5, period(1, "a", 1, 3), period(1, "b", 3), period(2, "c", 1), header=PERIODS, name="old")
    site.deliver(4, "1,early").deliver(6, "1,b").load().deliver(8, "1,d").load()
    assert (site.versions(), site.versions(2), live(site)) == ("a[1,3) b[3,8) d[8,-)", "c[1,6)", [(1, "d")])
    assert "ended at 2026-01-06 00:00:00: old holds keys only until then" in site.command("why", "Thing", "2").output


def test_replayed_events_change_nothing(site):
    events(site).deliver(1, "I,1,1,Oslo", "U,2,1,Rome", "U,3,1,Pisa", "I,4,2,Bern", "D,5,2,", header=EVENTS).load()
    site.deliver(2, "U,2,1,Rome", "I,4,2,Bern", header=EVENTS).load()
    assert (live(site), site.versions(), site.versions(2)) == ([(1, "Pisa")], "Pisa[1,-)", "")


def test_a_feed_follows_its_sequence_keeps_unsent_values_and_truncates(site):
    events(site, {"unchangedWhen": f"= '{TOAST}'"}, effectiveFrom="at", truncateWhen="op = 'T'")
    rows = [
        "I,1,1,Oslo,2026-01-01",
        "U,2,1,Rome,2026-01-02 00:00:00.010",
        "U,3,1,Pisa,2026-01-02",
        "I,4,2,Bern,2026-01-02",
    ]
    site.deliver(2, *rows, header=f"{EVENTS},at").load()
    site.deliver(3, f"U,5,1,{TOAST},2026-01-03", header=f"{EVENTS},at").load()
    assert site.versions() == "Oslo[1,2) Pisa[2,-)"
    site.deliver(4, "T,6,,,2026-01-04", "I,7,3,Riga,2026-01-04", header=f"{EVENTS},at").load()
    assert (live(site), site.versions(2)) == ([(3, "Riga")], "Bern[2,4)")
    site.command("retract", "t_2026-01-04.csv")
    assert live(site) == [(1, "Pisa"), (2, "Bern")]


def test_an_unchanged_value_is_not_calculated_and_outlasts_snapshots(site):
    value = {"unchangedWhen": "= '-'", "optionalCalculation": "CAST(v AS INTEGER) * 2"}
    site.simple(value=value, model={"loadingPattern": "full"})
    site.deliver(1, "1,4", "2,5").deliver(3, "1,-").load().deliver(2, "1,6", "2,-").load()
    assert (site.versions(), site.versions(2)) == ("8[1,2) 12[2,-)", "10[1,3)")


@pytest.mark.parametrize("name", ["Order.Id", "OrderId"])
def test_a_resent_order_loses_the_lines_that_it_lacks(site, name):
    site.declare(
        [source("t", "id:Integer", "line:Integer", "amount:Integer")],
        [
            model("Order", "*Id:Integer"),
            model("Line", "*OrderId:Integer", "*No:Integer", "Amount:Integer", relations=[{"to": "Order"}]),
        ],
        [group("t", "id>Order.Id", "id>Line.OrderId", "line>Line.No", "amount>Line.Amount", replaceBy=[name])],
    )
    site.deliver(1, "1,1,10", "1,2,90", "2,1,5", header="id,line,amount").load()
    site.deliver(2, "1,1,10", header="id,line,amount").load()
    assert site.table("core.line", "order_id, amount") == [(1, 10), (2, 5)]


@pytest.mark.parametrize(
    ("when_missing", "rows", "unmatched"),
    [
        ("empty", [(1, None), (2, "B"), (3, None)], 1),
        ("later", [(1, "A"), (2, "B"), (3, None)], 0),
        ("reject", [(2, "B"), (3, None)], 1),
    ],
)
def test_a_lookup_says_what_becomes_of_a_key_that_comes_a_day_late(site, when_missing, rows, unmatched):
    lookup = {"source": "vendors", "on": {"v": "code"}, "whenMissing": when_missing}
    site.declare(
        [source("t", "id:Integer", "v", maxRejectedRows=1), source("vendors", "code", "name")],
        [model("Thing", "*Id:Integer", "V")],
        [group("t", "id>Thing.Id", "vendors.name>Thing.V", lookups=[lookup])],
    )
    site.deliver(1, "b,B", header="code,name", name="vendors").deliver(2, "1,a", "2,b", "3,").load()
    assert "t: a lookup has no match for 1 row" in site.command("status").output
    site.deliver(4, "a,A4", header="code,name", name="vendors").load()
    site.deliver(3, "a,A", "b,B3", header="code,name", name="vendors").load()
    assert live(site) == rows
    assert json.loads(site.command("status", "--json").output)["groups"][0]["rowsUnmatched"] == unmatched
    assert site.table("dwa.rejected_rows", "field, reason") == [("v", "has no match in the lookup vendors")] * (
        when_missing == "reject"
    )


@HERE
def test_a_log_needs_no_key_and_can_map_its_delivery(site):
    site.declare(
        [source("t", "v")],
        [model("Hit", "V", "SeenAt:Timestamp", loadingPattern="transaction")],
        [group("t", "v>Hit.V", "dwa_delivery_time>Hit.SeenAt", where="dwa_row < 3 AND dwa_path LIKE 't%'")],
    )
    site.deliver(1, "a", "a", "b", header="v").load().deliver(2, "a", header="v").load()
    found = [
        (v, seen.day, path[10:12], row)
        for v, seen, path, row in site.table("core.hit", "v, seen_at, source_path, source_row")
    ]
    assert found == [("a", 1, "01", 1), ("a", 1, "01", 2), ("a", 2, "02", 1)]
    site.deliver(1, "c", header="v").load()
    assert site.table("core.hit", "v") == [("a",), ("c",)]
    assert "dwa_delivery_time" in site.command("lineage").output
    console = Console(site)
    mapper = console.post("/api/mapper", json={"values": console.item("mappings", "t")["values"]}).json()
    assert (len(mapper["links"]), mapper["orphans"], mapper["missingKeys"]) == (2, [], [])


def test_a_version_that_its_source_has_ended_is_not_current(site):
    rows = "('a', DATE '2020-01-01'), ('b', DATE '9999-12-31'), ('c', NULL)"
    query = f"SELECT * FROM (VALUES {rows}) AS old (id, row_end_date)"
    overrides = {"RowEndDate_DimAttribute": "Source"}
    site.write(
        "marts/all.yaml", {"name": "Dim", "kind": "dimension", "sql": query, "key": "id", "overrides": overrides}
    )
    assert site.load().table("mart.dim WHERE dim_key > 0", "id, row_is_current") == [
        ("a", False),
        ("b", True),
        ("c", True),
    ]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"effectiveFrom": None, "effectiveTo": "ends"}, "Set effectiveFrom too"),
        ({"effectiveTo": "v"}, "v is not a time"),
        ({"sequenceBy": "id", "loadingPattern": "full"}, "sequenceBy needs the incremental pattern"),
        ({"sequenceBy": "id", "replaceBy": "Id"}, "has no place among them"),
        ({"replaceBy": "V"}, "Name only parts of its business key"),
        ({"replaceBy": "Idd"}, 'maps no attribute "Idd"'),
        ({"holdsKeys": False}, "no group holds the keys of Thing"),
        ({"since": "2026-01-02", "until": "2026-01-02"}, "would never hold a key"),
    ],
)
def test_validate_refuses_keys_that_do_not_go_together(site, settings, said):
    result = periods(site, **settings).command("validate")
    assert result.exit_code
    assert said in result.output


def test_validate_explains_set_ups_that_are_likely_to_go_wrong(site):
    def said():
        result = site.command("validate")
        assert result.exit_code == 0
        return result.output.partition("The project is valid")[0]

    events(site, {"sortOrder": 1}, sequenceBy=[])
    assert "write sequenceBy" in said()
    periods(site, effectiveTo="ends")
    assert "Set loadingPattern: full" in said()
    periods(site, until="2999-01-01")
    assert "until lies ahead" in said()
    master_and_history(site)
    assert "Set holdsKeys: false" in said()
    master_and_history(site, holdsKeys=False)
    assert not said()


def test_the_end_of_a_period_leaves_the_parent_that_its_row_describes(site):
    site.declare(
        source("t", "id", "code", "name", "starts:Date", "ends:Date"),
        [model("Person", "*Id", relations=[{"to": "Team"}]), model("Team", "*Code", "Name")],
        group("t", "id>Person.Id", "code>Team.Code", "name>Team.Name", effectiveFrom="starts", effectiveTo="ends"),
    )
    site.deliver(9, period(1, "P,Sales", 1), period(2, "P,Sales", 2, 4), header="id,code,name,starts,ends").load()
    assert (site.table("core.team"), site.table("core.person", "id")) == ([("P", "Sales", False)], [("1",)])


def test_rows_that_differ_only_in_their_end_disagree(site):
    periods(site, effectiveTo="ends").deliver(9, period(1, "a", 1, 3), period(1, "a", 1), header=PERIODS)
    assert "disagree" in site.trouble().reason


def test_a_period_that_is_resent_as_empty_is_taken_back_unless_another_starts_then(site):
    periods(site, effectiveTo="ends").deliver(5, period(1, "a", 1), header=PERIODS)
    site.deliver(6, period(1, "a", 1, 1), period(2, "a", 2, 2), period(2, "b", 2), header=PERIODS)
    assert live(site.load()) == [(2, "b")]


def test_a_known_end_counts_before_a_hand_over_though_no_delivery_has_reached_it(site):
    periods(site, effectiveTo="ends", until="2026-01-08").deliver(2, period(1, "a", 1, 4), header=PERIODS)
    assert site.load().versions() == "a[1,4)"


def test_a_deleted_member_takes_no_later_value_from_a_group_that_holds_no_keys(site):
    master_and_history(site, holdsKeys=False).deliver(1, "1,kim", "2,al", header="id,name", name="people")
    site.deliver(2, "1,kim", header="id,name", name="people")
    site.deliver(4, "2,cook,2026-01-01", "2,chef,2026-01-03", header="id,title,starts", name="jobs").load()
    assert site.table("mart.dim_person WHERE id = 2", "title, row_is_deleted") == [("cook", True)]
