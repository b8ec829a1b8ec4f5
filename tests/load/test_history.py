"""Versions under each loading pattern, whatever the order of arrival."""

from datetime import date, datetime

import pytest

from dwa_core.ledger.services import Loaded
from tests.harness import day, fields, group, model, source

pytestmark = pytest.mark.engines

FULL = {"loadingPattern": "full"}


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ("1a 3a 2b", "a[1,2) b[2,3) a[3,-)"),
        ("1a 3b 2b", "a[1,2) b[2,-)"),
        ("1a 2b+3a", "a[1,2) b[2,3) a[3,-)"),
        ("1a 2a+3a", "a[1,-)"),
        ("1 2x 3", "NULL[1,2) x[2,3) NULL[3,-)"),
        ("1oslo 2Oslo", "oslo[1,2) Oslo[2,-)"),
        ("3c 2b 1a", "a[1,2) b[2,3) c[3,-)"),
    ],
)
def test_each_change_of_value_opens_a_version(site, runs, expected):
    site.simple()
    for run in runs.split():
        for delivery in run.split("+"):
            site.deliver(int(delivery[0]), f"1,{delivery[1:]}")
        site.load()
    assert site.versions() == expected
    assert site.table("core.thing", "id, v") == site.table("core.thing_history WHERE dwa_valid_to IS NULL", "id, v")


def test_a_file_that_comes_again_changes_nothing(site):
    site.simple().deliver(1, "1,a").load().deliver(2, "1,b").load()
    before, loads = site.snapshot(), len(site.recorder.of(Loaded))
    site.deliver(1, "1,a").load()
    assert (site.snapshot(), len(site.recorder.of(Loaded))) == (before, loads)


def test_a_key_that_a_full_delivery_omits_leaves_a_gap_and_may_return(site):
    site.simple(model=FULL)
    for number, rows in enumerate([["1,a", "2,b"], ["2,b"], ["2,b"], ["1,a", "2,b"]], 1):
        site.deliver(number, *rows).load()
    assert (site.versions(1), site.versions(2)) == ("a[1,2) a[4,-)", "b[1,-)")


def test_an_empty_full_delivery_is_held(site):
    site.simple(model=FULL).deliver(1, "1,a", "2,b").load().deliver(2)
    assert "would delete every Thing" in site.trouble().reason
    assert site.table("core.thing", "id") == [(1,), (2,)]


def test_a_rejected_row_never_deletes_its_key(site):
    spec = {"fields": fields("id:Integer", "v", "n:Integer"), "maxRejectedRows": 1}
    site.simple(model=FULL, source=spec).deliver(1, "1,a,0", "2,b,0", "3,c,0", header="id,v,n").load()
    site.deliver(2, "1,c,0", "2,x,bad", header="id,v,n").load()
    assert [site.versions(key) for key in (1, 2, 3)] == ["a[1,2) c[2,-)", "b[1,-)", "c[1,2)"]


def test_a_delivery_with_an_unreadable_key_deletes_nothing(site):
    site.simple(model=FULL, source={"maxRejectedRows": 1}).deliver(1, "1,a", "2,b").deliver(2, "1,c", "two,b").load()
    assert (site.versions(1), site.versions(2)) == ("a[1,2) c[2,-)", "b[1,-)")


def test_a_key_that_leaves_its_filter_is_deleted(site):
    site.simple(value={"filter": "<> 'test'"}).deliver(1, "1,open").load().deliver(2, "1,test").load()
    assert (site.versions(), site.table("core.thing")) == ("open[1,2)", [])


def test_rows_that_fail_where_are_not_in_the_file(site):
    site.simple(group={"where": "v <> 'test'"}).deliver(1, "1,open").deliver(2, "1,test").load()
    assert site.versions() == "open[1,-)"


def test_each_new_content_of_an_undated_file_is_a_delivery(site):
    site.simple(source={"path": "stock.csv"})
    for number, value in enumerate("abba", 1):
        site.land("stock.csv", f"id,v\n1,{value}\n", modified=day(number)).load()
    assert site.versions() == "a[1,2) b[2,4) a[4,-)"


def test_a_source_is_not_skipped_because_another_has_later_files(site):
    sources = [source(name, "id:Integer", "v", path=f"{name}_%Y-%m-%d_%H.csv") for name in "xy"]
    site.declare(sources, model("Thing", "*Id:Integer", "V"), [group(name, autoMap="Thing") for name in "xy"])
    site.deliver(1, "1,a", name="x", part="_10").load().deliver(1, "2,b", name="y", part="_09").load()
    assert site.table("core.thing", "id, v") == [(1, "a"), (2, "b")]


def test_a_change_feed_dates_rows_by_their_own_time(site):
    site.simple(
        source={"fields": fields("id:Integer", "v", "op", "at:Date")},
        group={"effectiveFrom": "at", "deleteWhen": "op = 'D'"},
    )
    for number, row in enumerate(["1,a,U,2026-01-01", "1,,D,2026-01-05", "1,b,U,2026-01-04"], 10):
        site.deliver(number, row, header="id,v,op,at").load()
    assert (site.versions(), site.table("core.thing")) == ("a[1,4) b[4,5)", [])


def test_full_path_files_are_snapshots_that_follow_the_same_days_changes(site):
    site.simple(source={"fullPath": "all_%Y-%m-%d.csv"}).deliver(1, "1,a", "2,b")
    site.deliver(2, "1,snapshot", name="all").load().deliver(2, "1,change", "3,c").load()
    assert [site.versions(key) for key in (1, 2, 3)] == ["a[1,2) snapshot[2,-)", "b[1,2)", ""]


def test_the_earliest_delivery_of_a_transaction_stands(site):
    site.simple(model={"loadingPattern": "transaction"}).deliver(2, "1,b").load().deliver(3, "1,c").load()
    assert site.versions() == "b[2,-)"
    assert site.deliver(1, "1,a").load().versions() == "a[1,-)"


@pytest.mark.parametrize(("span_days", "left"), [(None, [1, 2, 4]), (2, [1, 4])])
def test_dayspan_deletes_absent_keys_of_the_days_that_it_covers(site, span_days, left):
    site.declare(
        source("t", "id:Integer", "v:Date"),
        model("Thing", "*Id:Integer", "V:Date", loadingPattern="dayspan", spanAttribute="V", spanDays=span_days),
        group("t", autoMap="Thing"),
    )
    site.deliver(3, "1,2026-01-01", "2,2026-01-03", "3,2026-01-04").load().deliver(4, "4,2026-01-04").load()
    assert [key for (key,) in site.table("core.thing", "id")] == left


def test_the_pattern_none_gives_tables_and_loads_nothing(site):
    site.simple(model={"loadingPattern": "none"}).deliver(1, "1,a").load()
    assert (site.table("core.thing"), site.table("published.t", "id, v")) == ([], [(1, "a")])


def test_a_snapshot_that_deletes_most_keys_is_held_until_an_earlier_one_explains_it(site):
    site.simple(model=FULL).deliver(1, *(f"{key},a" for key in range(200))).load()
    site.deliver(3, *(f"{key},a" for key in range(80)))
    assert "would delete 120 of the 200 live keys" in site.trouble().reason
    site.deliver(2, *(f"{key},a" for key in range(130))).load()
    assert site.rows("SELECT COUNT(*) FROM core.thing") == [(80,)]


def test_the_sources_time_zone_applies_to_its_paths_and_its_timestamps(site):
    site.declare(
        source("t", "id:Integer", "at:Timestamp", "born:Date", timeZone="Europe/Oslo"),
        model("Thing", "*Id:Integer", "At:Timestamp", "Born:Date"),
        group("t", autoMap="Thing"),
    )
    site.deliver(2, "1,2026-07-01 12:00:00,2000-01-01", header="id,at,born").load()
    assert site.table("core.thing_history") == [
        (1, datetime(2026, 7, 1, 10), date(2000, 1, 1), datetime(2026, 1, 1, 23), None)
    ]


def test_a_date_in_a_timestamp_is_midnight_in_the_sources_zone(site):
    site.declare(
        source("t", "id:Integer", "v:Date", timeZone="America/New_York"),
        model("Thing", "*Id:Integer", "V:Timestamp", loadingPattern="dayspan", spanAttribute="V", spanDays=2),
        group("t", autoMap="Thing"),
    )
    site.deliver(4, "1,2026-01-04").deliver(5, "2,2026-01-05").load()
    assert site.table("core.thing", "id, v") == [(2, datetime(2026, 1, 5, 5))]


def test_a_snapshot_is_not_held_for_what_the_same_days_changes_delete(site):
    site.simple(source={"fullPath": "all_%Y-%m-%d.csv"}, group={"deleteWhen": "v = 'D'"})
    site.deliver(1, *(f"{key},a" for key in range(100))).deliver(2, *(f"{key},D" for key in range(60)))
    assert len(site.deliver(2, *(f"{key},a" for key in range(60, 100)), name="all").load().table("core.thing")) == 40
