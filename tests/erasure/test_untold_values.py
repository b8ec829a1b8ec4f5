"""Where no key says whose a dimension's past value is, an erasure goes by who has ever had that value."""

import pytest

from tests.erasing import erase, sensitive
from tests.harness import dimension, group, marts, model, source

SALES = "core.sale AS s JOIN core.buyer AS b ON b.id = s.buyer_id"
HEADER = "id,buyer,v"


def on_query(site, sql, *versioned, **more):
    columns = [{"name": name, "changeType": "type2"} for name in versioned]
    return marts(site, dimension("Dim", key="id", sql=sql, columns=columns, **more))


def buyers(site, kind="Varchar", **mapping):
    return site.declare(
        source("t", "id:Integer", "buyer:Integer", f"v:{kind}"),
        [model("Buyer", "*Id:Integer", f"V:{kind}"), model("Sale", "*Id:Integer", relations=[{"to": "Buyer"}])],
        group("t", "id>Sale.Id", "buyer>Buyer.Id", {"from": "v", "to": "Buyer.V", **mapping}),
    )


def visits(site, field=None, unchanged="= 0", **more):
    return site.declare(
        source("t", "id:Integer", "buyer:Integer", field or sensitive("v", "Integer"), **more),
        [model("Buyer", "*Id:Integer"), model("Visit", "*Id:Integer", "V:Integer", relations=[{"to": "Buyer"}])],
        group(
            "t",
            "id>Visit.Id",
            "buyer>Buyer.Id",
            {"from": "v", "to": "Visit.V"} | ({"unchangedWhen": unchanged} if unchanged else {}),
        ),
    )


def load(site, *deliveries):
    for day, *rows in deliveries:
        site.deliver(day, *rows, header=HEADER).load()
    return site


def members(site, column="v"):
    return set(site.table("mart.dim WHERE id > 0", f"id, {column}"))


@pytest.mark.engines
@pytest.mark.slow_on("postgres", "snowflake", "databricks")
@pytest.mark.parametrize("key", ["", "s.buyer_id, "], ids=["no key", "overwritten key"])
def test_a_member_keeps_a_corrected_text_that_the_erased_has_too(site, key):
    on_query(buyers(site), f"SELECT s.id, {key}b.v FROM {SALES}", "v")
    load(site, (1, "1,1,Oslo", "2,2,Oslo"), (1, "1,1,Rome", "2,2,Oslo"))
    report = erase(site, "Buyer", "2")
    assert members(site) == {(1, "Oslo"), (1, "Rome"), (2, None)}
    assert "dimension Dim" in " ".join(report["outOfReach"])


def test_it_keeps_one_that_a_mapping_has_calculated_though_a_held_file_fails_in_that(site):
    on_query(
        buyers(site, optionalCalculation="CAST(CAST(v AS INTEGER) // 10 AS VARCHAR)"),
        f"SELECT s.id, b.v FROM {SALES}",
        "v",
    )
    load(site, (1, "1,1,71", "2,2,72"), (1, "1,1,81", "2,2,72"))
    site.deliver(2, "3,3,bad", header=HEADER).run()
    site.command("erase", "Buyer", "2")
    assert members(site) == {(1, "7"), (1, "8"), (2, None)}


def test_it_keeps_one_that_came_from_another_table(site):
    site.declare(
        [source("t", "id:Integer", "v"), source("shops", "id:Integer", "v")],
        [model("Thing", "*Id:Integer", "V"), model("Shop", "*Id:Integer", "V")],
        [group("t", autoMap="Thing"), group("shops", autoMap="Shop")],
    )
    on_query(site, "SELECT id + 10 AS id, v FROM core.thing UNION ALL SELECT id + 20, v FROM core.shop", "v")
    site.deliver(1, "1,Oslo").deliver(1, "1,Oslo", name="shops").load().deliver(2, "1,Rome", name="shops").load()
    erase(site, "Thing", "1")
    assert members(site) == {(11, None), (21, "Oslo"), (21, "Rome")}


def test_a_number_that_only_the_erased_had_goes_from_a_member_that_has_passed_to_another(site):
    on_query(buyers(site, "Integer"), f"SELECT s.id, s.buyer_id, b.v FROM {SALES}", "v")
    erase(load(site, (1, "1,1,71"), (2, "1,2,72")), "Buyer", "1")
    assert members(site) == {(1, None), (1, 72)}


@pytest.mark.engines
@pytest.mark.slow_on("postgres", "snowflake", "databricks")
def test_a_number_that_a_row_kept_goes_though_another_row_has_it_too(site):
    on_query(visits(site), "SELECT id, buyer_id, v FROM core.visit", "buyer_id", "v")
    load(site, (1, "1,1,71", "2,2,71"), (2, "1,2,0"), (3, "1,2,72", "2,2,73"))
    report = erase(site, "Buyer", "1")
    assert members(site) == {(1, None), (1, 72), (2, 71), (2, 73)}
    assert "dimension Dim" not in " ".join(report["outOfReach"])


@pytest.mark.engines
@pytest.mark.slow_on("postgres", "snowflake", "databricks")
def test_what_was_calculated_or_carried_from_a_former_owners_number_goes(site):
    site.configure(configurations=[{"name": "Score", "dataType": "Integer", "dimAttribute": "Source"}])
    sql = "SELECT id, buyer_id, v * 2 AS twice, ABS(v) AS size, v AS score FROM core.visit"
    on_query(visits(site, unchanged=""), sql, "twice", "size")
    erase(load(site, (1, "1,1,71", "2,2,71"), (2, "1,2,72", "2,2,73")), "Buyer", "1")
    assert members(site, "size, score") == {(1, None, None), (1, 72, 72), (2, 71, 71), (2, 73, 73)}
    assert members(site, "twice") == {(1, None), (1, 144), (2, 142), (2, 146)}


def history(site):
    rows = site.table("core.visit_history WHERE id = 1", "dwa_valid_from, buyer_id, v")
    return [(start.day, buyer, value) for start, buyer, value in rows]


def test_a_value_that_becomes_sensitive_after_sealing_is_followed_to_its_new_owner(site):
    load(visits(site, "v:Integer", retain="2d"), (1, "1,1,71"), (2, "1,2,0"), (3, "1,2,72"), (9, "2,2,5"))
    erase(visits(site, retain="2d").load(), "Buyer", "1")
    assert history(site) == [(1, 1, None), (2, 2, None), (3, 2, 72)]


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow_on("postgres")
def test_an_erased_value_is_not_taken_to_be_unchanged_for_being_empty(site):
    load(visits(site, unchanged="IS NULL"), (1, "1,2,72"), (2, "1,1,71"), (3, "1,3,"))
    erase(site, "Buyer", "1")
    assert history(site) == [(1, 2, 72), (2, 1, None), (3, 3, None)]
