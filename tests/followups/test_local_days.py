"""Marts and checks where a day meets an instant, for sources that are not in UTC."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.harness import group, model, source
from tests.tsql import refusals, twins

ZONES = ["America/New_York", "Asia/Tokyo"]
DATES = {"name": "DimDate", "kind": "date", "start": "2026-01-01", "end": "2026-01-09"}
DIMENSION = {
    "name": "DimThing",
    "kind": "dimension",
    "from": "Thing",
    "columns": [{"name": "V", "changeType": "type2"}],
}
FACT = {"name": "Sold", "kind": "fact", "from": "Sale"}


def declare(site, zone):
    site.declare(
        [
            source("t", "id", "v", "began:Date", timeZone=zone),
            source("s", "id", "thing", "day:Date", "paid:Timestamp", timeZone=zone),
        ],
        [
            model("Thing", "*Id", "V", "Began:Date"),
            model("Sale", "*Id", "Day:Date", "Paid:Timestamp", relations=[{"to": "Thing"}]),
        ],
        [
            group("t", "id>Thing.Id", "v>Thing.V", "began>Thing.Began"),
            group("s", "id>Sale.Id", "thing>Thing.Id", "day>Sale.Day", "paid>Sale.Paid"),
        ],
    )
    rows = ["1,1,2026-01-04,2026-01-04 23:30:00", "2,1,2026-01-05,2026-01-05 00:30:00"]
    rows += ["3,1,2026-01-05,2026-01-05 23:30:00", "4,1,,"]
    site.deliver(4, *rows, header="id,thing,day,paid", name="s")
    return things(things(site, 1, "a"), 6, "c")


def things(site, day, value):
    return site.deliver(day, f"1,{value},2026-01-0{day}", header="id,v,began")


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize(
    ("zone", "override"),
    [
        ("Asia/Tokyo", {"RowStartDate_DataType": "Date"}),
        ("Asia/Tokyo", {"RowStartDate_SqlSourceExpression": "Began"}),
        ("America/New_York", {"RowStartDate_DataType": "Date"}),
    ],
)
def test_versions_that_start_on_days_start_on_their_sources_days(site, zone, override):
    uses = [{"dimension": "DimThing", "name": f"By{time}", "asOf": time} for time in ("Day", "Paid")]
    daily = FACT | {"name": "Daily", "kind": "snapshot", "every": "day", "start": "2026-01-04"}
    marts = [DIMENSION | {"overrides": override}, FACT | {"dimensions": uses}]
    declare(site, zone).write("marts/all.yaml", [*marts, daily | {"dimensions": [{"dimension": "DimThing"}]}])
    site.deliver(6, "5,1,0001-01-01,0001-01-02 00:00:00", header="id,thing,day,paid", name="s").load()
    things(site, 5, "b").load()
    starts = site.table("mart.dim_thing WHERE v > 'a'", "CAST(row_start_date AS DATE)")
    assert starts == [(date(2026, 1, 5),), (date(2026, 1, 6),)]
    for key in ("by_day_key", "by_paid_key"):
        found = site.table(f"mart.sold s JOIN mart.dim_thing d ON d.dim_thing_key = {key}", "s.id, d.v")
        assert "".join(v for _, v in found) == "abbca"
    joined = "mart.daily s JOIN mart.dim_thing d ON d.dim_thing_key = s.dim_thing_key"
    found = site.table(f"{joined} WHERE s.id = '1'", "snapshot_date, d.v")
    assert "".join(v for _, v in found) == "abc"


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize(("zone", "in_utc"), [(ZONES[0], [5, 5, 6]), (ZONES[1], [4, 4, 5])])
def test_a_timestamp_has_the_date_key_of_its_sources_day_unless_the_fact_names_a_zone(site, zone, in_utc):
    fact = FACT | {"dimensions": [{"dimension": "DimDate", "by": "Paid"}]}
    declare(site, zone)
    for more, days in (({}, [4, 5, 5]), ({"timeZone": "UTC"}, in_utc)):
        site.write("marts/all.yaml", [DATES, fact | more])
        site.load()
        assert [key for _, key in site.table("mart.sold", "id, dim_date_key")] == [*(20260100 + n for n in days), -1]


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize("zones", [("Africa/Abidjan", "Europe/London"), ("Australia/Adelaide", "Australia/Brisbane")])
def test_versions_keep_their_days_where_summer_time_changes_whose_day_starts_first(site, zones):
    site.declare(
        [source(name, "id", "v", timeZone=zone) for name, zone in zip("ts", zones, strict=True)],
        [model("Thing", "*Id", "V")],
        [group(name, "id>Thing.Id", "v>Thing.V") for name in "ts"],
    ).write("marts/all.yaml", DIMENSION | {"overrides": {"RowStartDate_DataType": "Date"}})
    days = [date(2025, 1, 5), date(2026, 1, 5), date(2026, 7, 5)]
    for name in "ts":
        for day in days:
            site.land(f"{name}_{day}.csv", f"id,v\n{name},{day}\n")
    starts = site.load().table("mart.dim_thing WHERE v > '2026'", "id, CAST(row_start_date AS DATE)")
    assert starts == [(name, day) for name in "st" for day in days[1:]]


def test_the_freshness_of_a_day_counts_from_its_sources_midnight(site):
    declare(site, "Asia/Tokyo").write("marts/all.yaml", [FACT])
    tables = {"published": "s", "core": "Sale", "mart": "Sold"}
    check = {"type": "freshness", "column": "day", "failAbove": "1h"}
    checks = [check | {"name": layer, "layer": layer, "table": table} for layer, table in tables.items()]
    site.write("checks/all.yaml", checks)
    site.load()
    results = site.table("dwa.check_results", "started_at, value")
    midnight = datetime(2026, 1, 5, tzinfo=ZoneInfo("Asia/Tokyo"))
    assert [round(((at.replace(tzinfo=UTC) - midnight).total_seconds() - int(age)) / 3600) for at, age in results] == [
        0
    ] * 3


def test_a_plan_names_a_changed_as_of_without_the_aliases_of_its_sql(site):
    declare(site, "UTC").write(
        "marts/all.yaml", [DIMENSION, FACT | {"dimensions": [{"dimension": "DimThing", "asOf": "Day"}]}]
    )
    site.load()
    site.write("marts/all.yaml", [DIMENSION, FACT | {"dimensions": [{"dimension": "DimThing", "asOf": "Thing.Began"}]}])
    assert "asOf (the column dim_thing_key) has changed from day to Thing.began" in " ".join(
        site.command("plan").output.split()
    )


def test_sql_server_takes_the_statements_that_turn_days_into_instants_and_back(site):
    in_days = DIMENSION | {"name": "DimDaily", "overrides": {"RowStartDate_DataType": "Date"}}
    uses = [{"dimension": "DimThing", "asOf": "Day"}, {"dimension": "DimDate", "by": "Paid"}]
    uses += [{"dimension": "DimDaily", "asOf": "Paid"}, {"dimension": "DimDaily", "name": "AtEnd"}]
    daily = FACT | {"kind": "snapshot", "every": "day", "start": "2026-01-04", "dimensions": uses}
    declare(site, "Asia/Tokyo").write("marts/all.yaml", [DATES, DIMENSION, in_days, daily])
    with twins("sqlserver") as found:
        site.load()
    zoned = [sql for label, sql in found.values() if label in ("marts.rows", "dimensions.states") and "32400" in sql]
    assert len(zoned) >= 2
    assert [problem for sql in zoned for problem in refusals(sql)] == []


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize("first", [date(2023, 3, 11), date(2023, 11, 4)], ids=["skipped", "repeated"])
def test_a_snapshot_has_each_days_own_file_where_the_clocks_change_at_midnight(site, first):
    daily = {"name": "Daily", "kind": "snapshot", "from": "Thing", "every": "day", "start": str(first)}
    site.simple(source={"timeZone": "America/Havana"}).write("marts/all.yaml", daily)
    days = [first + timedelta(days=number) for number in range(3)]
    for day in days:
        site.land(f"t_{day}.csv", f"id,v\n1,{day}\n")
    assert site.load().table("mart.daily", "snapshot_date, v") == [(day, str(day)) for day in days]
