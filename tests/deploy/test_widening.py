"""A lossless widening is done in place, in every layer, with no file."""

from datetime import date, datetime
from decimal import Decimal

import pytest

from tests.deploy.changing import planned, without_files
from tests.harness import ALL_ENGINES, fields, group, model, source
from tests.star import execute

NARROW, WIDE = ("Decimal(9,2)", "Integer", "Date"), ("Decimal(19,4)", "Decimal(22,2)", "Timestamp")
HEADER = "id,a,b,c"


def typed(site, types, key="Integer"):
    columns = [f"{name}:{each}" for name, each in zip("abc", types, strict=True)]
    site.write(
        "marts/all.yaml",
        [
            {"name": "Dim", "kind": "dimension", "from": "Thing", "columns": [{"name": "A", "changeType": "type2"}]},
            {"name": "Fact", "kind": "fact", "from": "Thing", "dimensions": [{"dimension": "Dim"}]},
        ],
    )
    attributes = [each[0].upper() + each[1:] for each in columns]
    return site.declare(
        source("t", f"id:{key}", *columns), model("Thing", f"*Id:{key}", *attributes), group("t", autoMap="Thing")
    )


@pytest.mark.engines(*ALL_ENGINES)
@pytest.mark.slow_on("databricks")
def test_wider_types_keep_every_value_and_take_new_ones(site):
    typed(site, NARROW).deliver(2, "2,1.25,7,2026-03-01", header=HEADER).load()
    site.deliver(3, "1,9,9,2026-03-01", "2,2.50,7,2026-03-01", header=HEADER).load()
    keys = without_files(site).table("mart.dim", "dim_key, id, a")
    assert set(planned(typed(site, WIDE)).values()) == {"widening"}
    assert site.load().table("mart.dim", "dim_key, id, a") == keys
    old = (2, Decimal("2.5"), 7, datetime(2026, 3, 1))
    new = (3, Decimal("123456789012.1234"), Decimal("0.5"), datetime(2026, 3, 1, 12, 30))
    site.deliver(4, "2,2.5,7,2026-03-01", "3,123456789012.1234,0.5,2026-03-01 12:30:00", header=HEADER).load()
    for table in ("core.thing", "mart.fact"):
        assert site.table(f"{table} WHERE id > 1", "id, a, b, c") == [old, new]
    assert site.table("published.t WHERE a > 2 AND id > 1", "id, a, b, c") == [old, old, new]
    assert (len(site.table("core.thing_history WHERE id = 2")), len(site.table("mart.dim WHERE id = 2"))) == (2, 2)


@pytest.mark.engines
def test_a_wider_key_needs_no_file_and_its_members_keep_their_keys(site, other_site):
    for each, key in ((site, "Integer"), (other_site, "Decimal(22,2)")):
        typed(each, NARROW, key).deliver(1, "2,1,1,2026-03-01", header=HEADER).load()
        each.deliver(2, "1,1,1,2026-03-01", header=HEADER).load()
    keys = without_files(site).table("mart.dim", "dim_key, id")
    assert typed(site, NARROW, "Decimal(22,2)").load(rebuild=True).snapshot() == other_site.snapshot()
    assert site.table("mart.dim", "dim_key, id") == keys


def test_a_file_that_was_held_for_its_digits_loads_once_they_fit(site):
    typed(site, NARROW).deliver(1, "1,1.2345,1,2026-03-01", header=HEADER).trouble()
    assert typed(site, WIDE).load().table("core.thing", "a") == [(Decimal("1.2345"),)]


@pytest.mark.engines
def test_a_source_that_is_a_table_can_widen(site):
    def declare(data_type):
        table = {"name": "t", "table": "mart.stock", "fields": fields("id:Integer", f"a:{data_type}")}
        return site.declare(table, model("Thing", "*Id:Integer", f"A:{data_type}"), group("t", autoMap="Thing"))

    execute(site.declare([], [], []).load(), "CREATE TABLE mart.stock (id INT, a DECIMAL(19,4))")
    execute(site, "INSERT INTO mart.stock VALUES (1, 1.5)")
    execute(declare("Decimal(9,2)").load(), "UPDATE mart.stock SET a = 1.2345")
    assert declare("Decimal(19,4)").command("rerun", "t").exit_code == 0
    assert site.table("core.thing_history", "a") == [(Decimal("1.2345"),), (Decimal("1.5"),)]


def test_a_date_becomes_the_start_of_its_day_in_the_zone_of_its_source(site, other_site):
    def declare(each, data_type):
        own = {"fields": fields("id:Integer", f"v:{data_type}"), "timeZone": "Europe/Oslo"}
        return each.simple(source=own, model=model("Thing", "*Id:Integer", f"V:{data_type}"))

    assert declare(site, "Date").deliver(2, "1,2026-07-01").load().table("core.thing", "v") == [(date(2026, 7, 1),)]
    declare(without_files(site), "Timestamp").load(rebuild=True)
    assert site.snapshot() == declare(other_site, "Timestamp").deliver(2, "1,2026-07-01").load().snapshot()


@pytest.mark.parametrize("narrower", ["Decimal(9,1)", "Decimal(9,3)", "Integer"])
def test_a_type_that_could_lose_digits_is_no_widening(site, narrower):
    without_files(typed(site, NARROW).deliver(1, "1,1234567.25,1,2026-03-01", header=HEADER).load())
    refusal = typed(site, (narrower, *NARROW[1:])).command("deploy", "--rebuild")
    assert (refusal.exit_code, "no longer in storage" in refusal.output) == (1, True)
    assert site.table("core.thing", "a") == [(Decimal("1234567.25"),)]
