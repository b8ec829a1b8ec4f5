"""The engine is asked about types and SQL before any file comes, and what it refuses pauses only its own object."""

from datetime import datetime

import pytest

from tests import star
from tests.deploy.changing import planned
from tests.harness import ALL_ENGINES, group, model, source
from tests.star import DIMENSION, customers, execute


def two_flows(site, data_type="Varchar", **mapping):
    return site.declare(
        [source("t", "id:Integer", "v"), source("u", "id")],
        [model("Thing", "*Id:Integer", "V", f"W:{data_type}"), model("Other", "*Id")],
        [group("t", "id>Thing.Id", {"from": "v", "to": "Thing.V", **mapping}), group("u", autoMap="Other")],
    )


def pauses(site):
    return {each.subject: each.reason for each in site.run().problems}


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize(
    ("mistake", "place"),
    [
        ({"data_type": "Decmal(12,2)"}, "models/all.yaml:10"),
        ({"optionalCalculation": "uppper(v)"}, "mappings/all.yaml:9"),
    ],
)
def test_a_mistake_is_located_before_a_file_comes_and_stops_no_other_source(site, mistake, place):
    assert place in two_flows(site, **mistake).command("plan").output
    deployed = site.command("deploy")
    assert (deployed.exit_code, place in deployed.output) == (1, True)
    site.deliver(1, "1,a").deliver(1, "7", header="id", name="u")
    assert all(place in each for each in pauses(site).values())
    assert site.table("core.other", "id") == [("7",)]
    assert two_flows(site).load().versions() == "a[1,-)"


@pytest.mark.engines
def test_a_mistake_in_a_loaded_group_leaves_its_rows_even_in_a_rebuild(site):
    two_flows(site).deliver(1, "1,a").load()
    assert planned(two_flows(site, optionalCalculation="uppper(v)"))["group t"] == "error"
    assert (site.command("deploy", "--rebuild").exit_code, site.versions()) == (1, "a[1,-)")


@pytest.mark.engines("duckdb", "postgres")
def test_an_override_that_cannot_work_pauses_its_mart_and_keeps_the_column(site):
    customers(star.declare(site, DIMENSION), 1, "1,a,oslo").load()
    star.declare(site, DIMENSION | {"overrides": {"RowIsCurrent_SqlSourceExpression": "odd(RowIsCurrent)"}})
    assert planned(site) == {"mart DimCustomer": "error"}
    assert "marts/all.yaml:" in site.command("deploy", "--rebuild").output
    assert site.table("mart.dim_customer WHERE id = 1", "row_is_current") == [(True,)]


@pytest.mark.engines("duckdb", "postgres")
def test_a_calculated_column_has_the_type_that_the_engine_gives_it(site):
    columns = [
        {"name": "Days", "calculation": "Shipped - Ordered"},
        {"name": "Month", "calculation": "date_trunc('month', CAST(Shipped AS TIMESTAMP))"},
    ]
    site.write("marts/all.yaml", {"name": "Lead", "kind": "fact", "from": "Thing", "columns": columns})
    site.declare(
        source("t", "id", "ordered:Date", "shipped:Date"),
        model("Thing", "*Id", "Ordered:Date", "Shipped:Date"),
        group("t", autoMap="Thing"),
    )
    site.deliver(1, "a,2026-01-30,2026-02-02", header="id,ordered,shipped").load()
    assert site.table("mart.lead", "days, month") == [(3, datetime(2026, 2, 1))]
    assert planned(site) == {}


@pytest.mark.engines(*ALL_ENGINES)
def test_a_number_from_a_table_of_the_users_stays_a_number(site):
    site.simple().deliver(1, "1,a", "2,b").load()
    execute(site, "CREATE TABLE mart.ranks (id INT, n INT)", "INSERT INTO mart.ranks VALUES (1, 9), (2, 10)")
    query = "SELECT t.id, r.n FROM core.thing AS t JOIN mart.ranks AS r ON r.id = t.id"
    site.write("marts/all.yaml", {"name": "Ranked", "kind": "fact", "sql": query, "key": "id"})
    assert site.load().rows("SELECT MAX(n) FROM mart.ranked") == [(10,)]


def test_a_mart_may_read_a_table_that_a_task_has_yet_to_make(site):
    make = "CREATE OR REPLACE TABLE mart.ranks AS SELECT id, id + 8 AS n FROM core.thing"
    site.write("tasks/t.yaml", {"name": "rank", "dependencies": ["t"], "runCommand": make})
    ranked = {"name": "Ranked", "kind": "fact", "sql": "SELECT id, n FROM mart.ranks", "key": "id"}
    site.write("marts/all.yaml", ranked | {"dependencies": ["rank"]})
    assert site.simple().deliver(1, "1,a", "2,b").load().rows("SELECT MAX(n) FROM mart.ranked") == [(10,)]
