"""Snapshot marts, and facts that read other facts."""

from datetime import date

import pytest

from dwa_core.ledger.records import TaskRun
from tests.harness import group, model, source

DIMENSION = {
    "name": "DimThing",
    "kind": "dimension",
    "from": "Thing",
    "columns": [{"name": "V", "changeType": "type2"}],
}
USES = [{"dimension": "DimThing"}]
DAILY = {"name": "Stock", "kind": "snapshot", "from": "Thing", "every": "day", "start": "2026-01-01"}


def test_a_daily_file_costs_one_days_rows_and_a_late_one_those_from_its_day_on(site):
    def refreshed():
        return [each.output for each in site.recorder.of(TaskRun) if each.name == "Stock"][-1]

    site.simple().write("marts/all.yaml", [DIMENSION, DAILY | {"dimensions": USES}])
    site.deliver(1, "1,a", "2,a", "3,a").deliver(20, "1,b").load()
    site.deliver(21, "1,c", "2,c", "3,c").load()
    assert (refreshed(), len(site.table("mart.stock"))) == ("Refreshed 3 of its keys.", 63)
    site.deliver(18, "2,late").load()
    assert refreshed() == "Refreshed 4 of its keys."
    joined = "mart.stock s JOIN mart.dim_thing d USING (dim_thing_key) WHERE s.id = 2 AND d.v = s.v AND s.v = 'late'"
    assert [each.day for (each,) in site.table(joined, "snapshot_date")] == [18, 19, 20]
    site.deliver(22, "1,c").load()
    assert (refreshed(), len(site.table("mart.stock"))) == ("Refreshed 3 of its keys.", 66)


@pytest.mark.parametrize(
    ("every", "rows"),
    [
        ("week", [(date(2026, 1, 18), "a"), (date(2026, 1, 25), "a"), (date(2026, 2, 1), "b")]),
        ("month", [(date(2026, 1, 31), "a")]),
    ],
)
def test_a_period_ends_at_midnight_in_the_marts_zone(site, every, rows):
    site.simple(source={"timeZone": "Europe/Oslo"})
    site.write("marts/all.yaml", DAILY | {"every": every, "start": "2026-01-14", "timeZone": "Europe/Oslo"})
    site.deliver(2, "1,a").load().land("t_2026-02-01.csv", "id,v\n1,b\n").load()
    assert site.table("mart.stock", "snapshot_date, v") == rows


def test_periods_end_in_the_zone_of_the_sources_by_default(site):
    site.simple(source={"timeZone": "Europe/Oslo"}).write("marts/all.yaml", DAILY | {"start": "2026-01-01"})
    site.deliver(2, "1,of 2nd").deliver(3, "1,of 3rd").load()
    assert site.table("mart.stock", "snapshot_date, v") == [(date(2026, 1, 2), "of 2nd"), (date(2026, 1, 3), "of 3rd")]


def test_a_snapshot_of_sources_in_several_zones_names_its_own(site):
    site.declare(
        [source("t", "id", "v", timeZone="Europe/Oslo"), source("u", "id", "w")],
        model("Thing", "*Id", "V", "W"),
        [group("t", "id>Thing.Id", "v>Thing.V"), group("u", "id>Thing.Id", "w>Thing.W")],
    )
    site.write("marts/all.yaml", DAILY)
    assert "Europe/Oslo and UTC\n    Give the mart a timeZone." in site.command("validate").output
    site.write("marts/all.yaml", DAILY | {"timeZone": "UTC"})
    assert site.command("validate").exit_code == 0


def facts_on_facts(site, columns):
    def fact(name, query):
        uses = [{"dimension": "DimThing", "by": "v"}]
        return {"name": name, "kind": "fact", "key": "id", "sql": query, "dimensions": uses}

    first = {"name": "F1", "kind": "fact", "from": "Thing", "dimensions": USES}
    second = fact("F2", f"SELECT {columns} FROM mart.f1")
    site.write("marts/all.yaml", [DIMENSION, first, second, fact("F3", "SELECT id, v || '0' AS v FROM mart.f2")])
    return site.simple(key_type="Varchar")


def test_a_fact_that_reads_another_infers_members(site):
    facts_on_facts(site, "id, v").deliver(1, "1,9").load().deliver(2, "2,8").load()
    for table, keys in (("f2", ["8", "9"]), ("f3", ["80", "90"])):
        found = site.table(f"mart.{table} JOIN mart.dim_thing d USING (dim_thing_key)", "d.id, d.row_is_inferred")
        assert found == [(key, True) for key in keys]


def test_validate_says_where_a_fact_cannot_infer(site):
    result = facts_on_facts(site, "id, v, dim_thing_key AS first_key").command("validate")
    assert "F2 reads what is known only after DimThing is refreshed" in result.output
