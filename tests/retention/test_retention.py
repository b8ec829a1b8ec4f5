"""`retain` drops old rows, versions and logs. What is loaded stays right, and what cannot be restated is said."""

import json
from datetime import date, timedelta

import pytest

from dwa_core.publish import sharing
from dwa_core.warehouse.duckdb import DuckDBSession
from tests.harness import dimension, fact, group, later, marts, model, source, task
from tests.retention.sealing import ROWS, declare, deliver, sealed

FULL = {"loadingPattern": "full"}


def stored(site):
    """Return the v of every stored row, those of replaced and retracted files too."""
    if site.settings["target"]["type"] == "duckdb":
        with site.opened(read_only=True) as embedded:
            folder = f"{embedded.services.warehouse.published_location}/t_rows"
        return sorted(v for (v,) in site.rows(f"SELECT v FROM read_parquet('{folder}/*', union_by_name = true)"))
    return [v for (v,) in site.table("published.t_rows", "v")]


@pytest.mark.engines
def test_published_keeps_the_last_row_of_each_key_and_history_stays(site):
    deliver(deliver(declare(site), 1, "1,replaced,p"), 2, "9,retracted,p", part="b").load()
    site.command("retract", "t_2026-01-02b.csv")
    sealed(site)
    assert site.table("published.t", "id, v") == [(1, "c"), (1, "d"), (2, "a"), (3, "a"), (4, "a")]
    assert stored(site) == ["a", "a", "a", "c", "d"]
    assert site.versions() == "a[1,2) b[2,3) c[3,7) d[7,-)"
    before = site.snapshot()
    assert site.command("rerun", "t").exit_code == site.command("doctor").exit_code == 0
    assert site.snapshot() == before


@pytest.mark.engines("duckdb", "postgres")
def test_files_within_the_horizon_are_late_and_retracted_as_ever_and_earlier_ones_are_held(site):
    deliver(sealed(site), 4, "1,late,p").load()
    assert site.versions() == "a[1,2) b[2,3) c[3,4) late[4,7) d[7,-)"
    site.command("retract", "t_2026-01-04.csv", "t_2026-01-07.csv")
    assert site.versions() == "a[1,2) b[2,3) c[3,-)"
    assert "t_2026-01-03.csv is sealed" in site.command("retract", "t_2026-01-03.csv").output

    deliver(site, 3, *ROWS[3]).load()  # The same bytes again.
    trouble = deliver(site, 3, "1,corrected,p").trouble()
    assert "retain has sealed the deliveries of t before 2026-01-04" in trouble.reason
    deliver(site, 3, *ROWS[3]).load()
    assert site.command(*deliver(site, 2, "5,new,p", part="b").trouble().command).exit_code == 0
    assert (site.load().versions(), site.versions(5), stored(site).count("new")) == ("a[1,2) b[2,3) c[3,-)", "", 0)


def test_the_horizon_passes_neither_a_held_file_nor_the_present(site):
    deliver(deliver(deliver(declare(site), 1, "1,a,p"), 2, "x,b,p"), 9, "1,c,p")
    site.land("t_2999-01-01.csv", "id,v,w\n2,a,p\n").run()
    site.command("approve", "t_2999-01-01.csv")
    assert deliver(site, 2, "1,b,p").load().versions() == "a[1,2) b[2,9) c[9,-)"
    assert [each.day for (each,) in site.table("dwa.deliveries WHERE sealed_at IS NOT NULL", "delivery_time")] == [1, 2]


@pytest.mark.engines
def test_an_addition_and_a_rebuild_start_at_the_horizon(site):
    declare(sealed(site), "w")
    assert "before 2026-01-04 00:00 UTC are sealed, so its history before then stays" in site.command("plan").output
    assert [site.load().versions(key, value="w") for key in (1, 2)] == [
        "NULL[1,2) NULL[2,3) NULL[3,4) p[4,7) r[7,-)",
        "NULL[1,4) q[4,-)",
    ]
    declare(site, "w", v={"from": "v", "to": "Thing.V", "optionalCalculation": "UPPER(v)"}).load(rebuild=True)
    assert (site.versions(), site.versions(3)) == ("a[1,2) b[2,3) c[3,4) C[4,7) D[7,-)", "a[1,4) A[4,-)")


@pytest.mark.parametrize("rebuild", [False, True])
def test_a_file_dated_at_the_horizon_leaves_what_a_change_has_started_there(site, rebuild):
    v = {"from": "v", "to": "Thing.V", "optionalCalculation": "UPPER(v)"} if rebuild else "v"
    deliver(declare(sealed(site), "w", v=v).load(rebuild=rebuild), 4, "3,a,x").load()
    assert [site.versions(key, value="w") for key in (2, 3)] == ["NULL[1,4) q[4,-)", "NULL[1,4) x[4,-)"]
    assert site.command("retract", "t_2026-01-04*").exit_code == 0
    assert [site.versions(key, value="w") for key in (2, 3)] == ["NULL[1,4) q[4,-)", "NULL[1,4) p[4,-)"]


def test_a_file_that_lands_again_before_the_horizon_is_decided_on_by_the_number_of_its_repeat(site):
    def retract_newest(path):
        ((number,),) = site.rows(f"SELECT MAX(content_id) FROM dwa.files WHERE path = '{path}'")
        return site.command("retract", path, "--content", str(number))

    deliver(sealed(site), 2, "1,b,p").load()
    assert "is sealed" in retract_newest("t_2026-01-02.csv").output
    for _ in range(2):
        deliver(site, 3, "9,late,p").trouble()
    assert retract_newest("t_2026-01-03.csv").exit_code == 0
    assert site.load().versions() == "a[1,2) b[2,3) c[3,7) d[7,-)"
    for _ in range(2):
        deliver(site, 1, "9,late,p").trouble()
    assert site.command("retract", "t_2026-01-01.csv").exit_code == 0


def test_a_new_group_and_a_new_name_go_on_from_the_kept_rows(site):
    sealed(site).declare(
        source(
            "u",
            "id:Integer",
            {"fieldKey": "x", "renamedFrom": "v"},
            "w",
            path="t_%Y-%m-%d*",
            retain="3d",
            renamedFrom="t",
        ),
        [model("Item", "*Id:Integer", "V", renamedFrom="Thing"), model("Other", "*Id:Integer", "V")],
        [
            group("items", "id>Item.Id", "x>Item.V", source="u", renamedFrom="things"),
            group("u", "id>Other.Id", "x>Other.V"),
        ],
    )
    deliver(site, 8, "3,b,p").load().command("rerun", "u")
    assert (site.versions(3, "item"), site.versions(3, "other")) == ("a[1,8) b[8,-)", "a[4,8) b[8,-)")


def test_sealed_values_that_a_rebuild_cannot_take_along_go_only_by_name(site):
    length = {"from": "v", "to": "Thing.V", "optionalCalculation": "LENGTH(v)"}
    declare(sealed(site), v=length, kind="Integer")
    assert "would lose 5 values of v of Thing from before 2026-01-04" in site.command("deploy", "--rebuild").output
    assert site.command("deploy", "--discard", "Thing").exit_code == 0
    assert site.versions() == "NULL[1,4) 1[4,-)"


def test_sealed_rows_that_would_be_read_in_another_way_go_only_by_name(site):
    own = {"retain": "3d", "format": {"nullValues": ["d"]}}
    sealed(site).declare(source("t", "id:Integer", "v", "w", **own))
    assert "sealed, and cannot be read again: Published has the only copy of 3 rows" in site.command("plan").output
    assert site.command("deploy", "--discard", "t").exit_code == 0
    assert (site.load().versions(), site.versions(3)) == ("a[1,2) b[2,3) c[3,4) NULL[7,-)", "a[1,4)")


def test_an_addition_on_which_sealed_rows_disagree_takes_no_key_away(site):
    deliver(deliver(declare(site), 1, "1,a,p", "1,a,q"), 7, "2,a,p").load()
    assert "no longer give 1 of the keys of Thing" in declare(site, "w").trouble().reason
    assert site.versions() == "a[1,-)"


def test_a_source_that_is_declared_again_goes_on_from_its_kept_rows(site):
    assert sealed(site).declare([], [], []).command("deploy", "--discard", "Thing").exit_code == 0
    assert declare(site).load().table("core.thing", "id, v") == [(1, "d"), (2, "a"), (3, "a"), (4, "a")]


def test_an_erasure_reaches_sealed_history_and_the_kept_rows(site):
    assert sealed(site).command("erase", "Thing", "1").exit_code == 0
    site.command("rerun", "t")
    assert (site.load().versions(), site.versions(2)) == ("NULL[1,-)", "a[1,-)")
    assert site.table("published.t WHERE id = 1", "v, w") == [(None, None)] * 2


def test_a_transaction_keeps_its_time_through_an_addition_and_a_rebuild(site):
    declare(sealed(site, pattern="transaction"), "w", pattern="transaction").load()
    upper = {"from": "v", "to": "Thing.V", "optionalCalculation": "UPPER(v)"}
    assert site.versions(value="w") == "p[1,-)"
    assert declare(site, "w", v=upper, pattern="transaction").load(rebuild=True).versions() == "A[1,-)"


@pytest.mark.engines("duckdb", "postgres")
def test_records_with_lists_are_kept_while_they_give_or_delete_an_element(site):
    site.declare(
        source("t", "id:Integer", {"fieldKey": "n", "path": "lines[]", "dataType": "Integer"}, retain="0d"),
        [model("Sale", "*Id:Integer"), model("Line", "*SaleId:Integer", "*N:Integer", relations=[{"to": "Sale"}])],
        group("t", "id>Sale.Id", "id>Line.SaleId", "lines.n>Line.N"),
    )
    for number, lines in enumerate([[1, 2], [1, 2], [1, 3], None, [], None], 1):
        records = [{"id": 1 + (number > 4), "lines": lines and [{"n": each} for each in lines]}]
        site.land(f"t_2026-01-{number:02}.json", json.dumps(records)).load()
    before = site.snapshot()
    assert site.command("rerun", "t").exit_code == 0
    assert (site.snapshot(), site.table("core.line", "n")) == (before, [(1,), (3,)])
    assert [each.day for (each,) in site.table("published.t", "dwa_delivery_time")] == [2, 3, 4, 5, 6]


def test_a_source_that_is_looked_up_keeps_its_accepted_rows(site):
    names = source("names", "v", "name", retain="0d")
    lookup = {"source": "names", "on": {"v": "v"}}
    site.declare(
        [source("t", "id:Integer", "v"), names],
        model("Thing", "*Id:Integer", "V"),
        group("t", "id>Thing.Id", "names.name>Thing.V", lookups=[lookup]),
    )
    for number in (1, 2, 3):
        site.deliver(number, "1,k").deliver(number, f"k,n{number}", name="names", header="v,name").load()
    assert site.command("rerun", "t").exit_code == 0
    assert site.versions() == "n1[1,2) n2[2,3) n3[3,-)"


def test_bytes_that_come_back_to_an_undated_path_are_read_anew(site):
    site.simple(source={"path": "t.csv", "retain": "0d"}, model=FULL)
    for value in "aabca":
        site.land("t.csv", f"id,v\n1,{value}\n").load()
    assert [v for _, v in site.table("core.thing_history", "dwa_valid_from, v")] == list("abca")
    assert stored(site) == ["a", "c"]


@pytest.mark.engines("duckdb", "postgres")
def test_daily_snapshots_that_share_rows_stop_growing(site, monkeypatch):
    monkeypatch.setattr(sharing, "FEWEST_ROWS_TO_SHARE", 1)
    site.simple(source={"retain": "3d"}, model=FULL | {"retain": "3d"})
    values, sizes = dict.fromkeys(range(200), 0), []
    for number in range(1, 13):
        values |= dict.fromkeys(range(number * 10, number * 10 + 10), number)
        path = f"t_{date(2026, 1, 1) + timedelta(number)}.csv"
        site.land(path, "id,v\n" + "".join(f"{key},{v}\n" for key, v in values.items())).load()
        sizes.append((len(stored(site)), len(site.table("core.thing_history", "id"))))
    assert set(sizes[5:]) == {(240, 230)}
    assert site.table(f"published.t WHERE dwa_path = '{path}'", "id, v") == [(k, str(v)) for k, v in values.items()]
    before = site.snapshot()
    assert (site.command("rerun", "t").exit_code, site.snapshot()) == (0, before)


def test_a_crash_at_any_step_of_sealing_is_made_up_for(site, other_site, monkeypatch):
    expected, execute = (
        (sealed(other_site).snapshot(), other_site.table("published.t", "id, v")),
        DuckDBSession._execute,
    )
    declare(sealed(site, retain=None))
    assert "the next run seals 3 deliveries before 2026-01-04" in site.command("plan").output
    for word in ("sealed_at = ", "dwa_needed_0", "COPY (", "'expired'"):

        def failing(session, sql, word=word):
            if word in sql:
                raise KeyboardInterrupt
            return execute(session, sql)

        monkeypatch.setattr(DuckDBSession, "_execute", failing)
        with pytest.raises(KeyboardInterrupt):
            site.run()
    monkeypatch.undo()
    assert (site.load().snapshot(), site.table("published.t", "id, v")) == expected


@pytest.mark.engines
def test_an_object_drops_its_past_versions_and_its_dimension_follows(site):
    site.simple(model={"retain": "0d"})
    columns = [{"name": "V", "changeType": "type2"}]
    marts(
        site,
        dimension("D", columns=columns, **{"from": "Thing"}),
        fact("F", dimensions=[{"dimension": "D"}], **{"from": "Thing"}),
    )
    for number, value in ((1, "a"), (3, "b"), (5, "c")):
        site.deliver(number, f"1,{value}").load()
    assert site.deliver(2, "1,late", "2,late").load().versions() == "c[5,-)"
    assert site.table("mart.f AS f JOIN mart.d AS d ON d.d_key = f.d_key", "f.id, d.v") == [(1, "c"), (2, "late")]
    assert site.table("mart.d WHERE id = 1", "v") == [("c",)]
    site.command("retract", "t_2026-01-05.csv")
    assert site.versions() == "b[3,-)"


def test_the_history_of_several_groups_has_no_version_that_never_was(site):
    site.declare(
        [source("t", "id:Integer", "v"), source("u", "id:Integer", "w")],
        model("Thing", "*Id:Integer", "V", "W", retain="1d"),
        [group("t", "id>Thing.Id", "v>Thing.V"), group("u", "id>Thing.Id", "w>Thing.W")],
    )
    for number, value in ((1, "p"), (3, "q"), (6, "r")):
        site.deliver(1, "1,a").deliver(number, f"1,{value}", name="u", header="id,w").load()
    assert site.versions(value="w") == "q[3,6) r[6,-)"


def test_a_snapshot_mart_is_refused_on_an_object_that_drops_its_history(site):
    marts(
        site.simple(model={"retain": "9d"}),
        {"name": "S", "kind": "snapshot", "from": "Thing", "every": "day", "start": "2026-01-01"},
    )
    assert "Thing drops its past versions" in site.command("validate").output


@pytest.mark.engines
def test_logs_are_pruned_but_for_the_last_of_each_name(site, monkeypatch):
    site.configure(retain="30d").simple().write("tasks/t.yaml", task("job", "t"))
    site.write("checks/c.yaml", {"name": "c", "sql": "SELECT id FROM core.thing WHERE id = 0"})
    site.deliver(1, "1,a").load().deliver(2, "1,b").load().load()
    for days, count in ((29, 2), (31, 1)):
        later(monkeypatch, days=days)
        site.load()
        assert {len(site.table(f"dwa.{each}", "run_id")) for each in ("runs", "task_runs", "check_results")} == {count}


def test_without_retain_nothing_is_asked_about_it(site, statements):
    sealed(site, retain=None).command("rerun", "t")
    assert not [each for each in statements if "AS newest FROM dwa.deliveries" in each or "sealed_at IS NOT" in each]
    assert len(stored(site)) == 8


def test_a_plan_tells_of_a_new_retain_that_only_files_yet_to_load_make_drop_rows(site):
    site.simple().deliver(1, "1,a").deliver(2, "1,b").load()
    site.simple(source={"retain": "5d"}).deliver(20, "1,c")
    assert "older than its retain are sealed for good" in site.command("plan").output
    assert site.load().table("published.t", "v") == [("b",), ("c",)]


@pytest.mark.engines("duckdb", "postgres")
def test_a_mart_on_published_follows_when_a_new_retain_drops_rows_with_no_load(site):
    marts(site.simple(), fact("F", sql="SELECT v FROM published.t", key="v"))
    assert site.deliver(1, "1,a").deliver(2, "1,b").deliver(9, "1,c").load().table("mart.f", "v")[0] == ("a",)
    assert site.simple(source={"retain": "1d"}).load().table("mart.f", "v") == [("b",), ("c",)]
