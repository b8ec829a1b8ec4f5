"""Business keys, duplicates and hashes."""

from hashlib import md5

import pytest

from tests.harness import ALL_ENGINES, fields, group, model, source

pytestmark = pytest.mark.engines

PAIR = (source("t", "a", "b", "v", maxRejectedRows=9), model("Thing", "*A", "*B", "V"), group("t", autoMap="Thing"))


def test_rows_that_agree_collapse_on_a_first_load_and_on_a_later_one(site):
    site.simple().deliver(1, "1,a", "1,a").load().deliver(2, "1,b", "1,b").load()
    assert site.versions() == "a[1,2) b[2,-)"
    assert site.table("dwa.runs", "rows_read, rows_loaded, rows_collapsed") == [(2, 1, 1)] * 2


def test_rows_that_disagree_hold_the_delivery_and_name_the_fix(site):
    reason = site.simple().deliver(1, "1,a", "2,x", "1,b").trouble().reason
    assert "id = 1 is the key of rows 1 and 3" in reason
    assert "sortOrder" in reason
    assert site.table("core.thing") == []
    assert site.table("dwa.rejected_rows", "row_number, field, value") == [(1, "id", "1"), (3, "id", "1")]


def test_on_duplicate_last_takes_the_last_row(site):
    assert site.simple(group={"onDuplicate": "last"}).deliver(1, "1,b", "1,a").load().versions() == "a[1,-)"


def test_the_bytewise_later_path_wins_within_a_delivery(site):
    site.simple().deliver(1, "1,lower", part="a").load().deliver(1, "1,upper", part="B").load()
    assert site.versions() == "lower[1,-)"


@pytest.mark.parametrize(("second", "winner"), [(2, "b"), (-2, "a")])
def test_sort_orders_rank_in_turn_and_nulls_lose(site, second, winner):
    mappings = group(
        "t", "id>Thing.Id", "v>Thing.V", {"from": "n", "sortOrder": second}, {"from": "at", "sortOrder": 1}
    )
    site.simple(source={"fields": fields("id:Integer", "v", "at:Time", "n:Integer")}, group=mappings)
    site.deliver(1, "1,b,10:00,2", "1,a,10:00,1", "1,c,09:00,3", "1,d,,9", "1,e,10:00,", header="id,v,at,n").load()
    assert site.versions() == f"{winner}[1,-)"


def test_no_separator_makes_two_keys_one(site):
    marks = ["||", "|", "\\", "\\|", ";", "^^", " ", "\t"]
    keys = [key for mark in marks for key in [(f"a{mark}b", "c"), ("a", f"b{mark}c")]] + [("a\\", "b"), ("a", "\\b")]
    site.declare(*PAIR).deliver(1, *(f"{a},{b},x" for a, b in keys), header="a,b,v").load()
    assert site.table("core.thing", "a, b") == sorted(keys)
    assert site.rows("SELECT COUNT(DISTINCT dwa_key) FROM ensemble.hub_thing") == [(len(keys),)]


def test_an_empty_key_part_is_rejected_however_often_it_is_sent(site):
    site.declare(*PAIR)
    for number in (1, 2):
        site.deliver(number, ",,x", "p,,x", " ,q,x", "p,q,x", header="a,b,v").load()
    assert site.table("ensemble.hub_thing", "a, b") == [("p", "q")]
    assert site.table("dwa.rejected_rows", "row_number, field") == sorted([(1, "a"), (2, "b"), (3, "a")] * 2)


def test_text_keys_are_trimmed_and_otherwise_exact(site):
    site.simple(key_type="Varchar").deliver(1, "007,a", "7,b", " 7\t,b", "k,c", "K,d").load()
    assert site.table("core.thing", "id") == [("007",), ("7",), ("K",), ("k",)]


@pytest.mark.parametrize(
    ("types", "row", "encoded"),
    [
        (["Varchar"], "Åse|東京🙂", "Åse|東京🙂"),
        (["Varchar", "Integer"], "a|b\\,-7", "a\\|b\\\\|-7"),
        (["Decimal(9,2)", "Decimal(9,2)", "Boolean", "Date"], "1,-.5,yes,2026-01-02", "1.00|-0.50|true|2026-01-02"),
        (["Timestamp", "Time"], "2026-01-02T03:04:05,6:07", "2026-01-02 03:04:05.000000|06:07:00.000000"),
    ],
)
@pytest.mark.engines(*ALL_ENGINES)
def test_hashes_have_known_answers(site, types, row, encoded):
    parts = [f"k{number}:{each}" for number, each in enumerate(types)]
    site.declare(source("t", *parts), model("Thing", *(f"*{part}" for part in parts)), group("t", autoMap="Thing"))
    site.deliver(1, row, header=",".join(f"k{number}" for number in range(len(types)))).load()
    ((key,),) = site.table("ensemble.hub_thing", "dwa_key")
    assert str(key).replace("-", "") == md5(encoded.encode()).hexdigest()


@pytest.mark.engines("duckdb", "postgres")
def test_a_calculated_text_sorts_by_its_bytes_on_every_engine(site):
    site.simple(value={"sortOrder": 1, "optionalCalculation": "trim(v)"}).deliver(1, "1,a", "1,B")
    assert site.load().versions() == "a[1,-)"
