"""Dimensions and facts that are built on objects."""

import json
from datetime import date, timedelta
from hashlib import sha1

import pytest

from dwa_core.ledger.records import TaskRun
from tests import chinook, star
from tests.harness import ALL_ENGINES, group, model, ran, source, task
from tests.star import DIMENSION, FACT, customers, sales, sold, versions

DATES = {"name": "DimDate", "kind": "date", "start": "2020-12-25", "end": "2026-01-05"}


@pytest.mark.engines(*ALL_ENGINES)
def test_a_late_or_retracted_file_points_the_facts_to_the_right_version(site):
    customers(star.declare(site), 1, "1,old@x,oslo")
    sales(site, 1, "1,1,2026-01-01,5", "2,1,2026-01-03,5", "3,1,2026-01-05,5", "4,,2026-01-05,5", "5,1,,5")
    customers(site, 5, "1,new@x,rome").load()
    assert versions(site, "city, email, row_is_current") == "oslo/new@x/False[1900,5) rome/new@x/True[5,9999)"
    before = site.table("mart.dim_customer", "dim_customer_key, city")
    customers(site, 2, "1,old@x,bern").load()
    assert versions(site) == "oslo[1900,2) bern[2,5) rome[5,9999)"
    assert [row[2] for row in sold(site)] == ["oslo", "bern", "rome", None, "rome"]
    site.command("retract", "customers_2026-01-02.csv")
    assert site.table("mart.dim_customer", "dim_customer_key, city") == before
    assert [row[2] for row in sold(site)] == ["oslo", "oslo", "rome", None, "rome"]
    assert [row[2] for row in sold(site, "today")] == ["rome", "rome", "rome", None, "rome"]


@pytest.mark.engines
def test_an_inferred_member_is_completed_in_place_and_a_deleted_one_stays(site):
    columns = "dim_customer_key, id, email, row_is_inferred, row_is_deleted"
    sales(star.declare(site, pattern="full"), 1, "1,7,2026-01-01,5").load()
    assert site.table("mart.dim_customer", columns) == [(-1, None, None, False, False), (1, 7, None, True, False)]
    customers(site, 2, "7,a@x,oslo").load()
    assert site.table("mart.dim_customer WHERE id = 7", columns) == [(1, 7, "a@x", False, False)]
    customers(site, 3, "8,b@x,oslo").load()
    assert site.table("mart.dim_customer WHERE id = 7", columns) == [(1, 7, "a@x", False, True)]
    assert sold(site) == [(1, 7, "oslo")]


def test_without_inferred_members_a_fact_has_the_unknown_one_until_its_own_comes(site):
    sales(star.declare(site, DIMENSION | {"inferMembers": False}, FACT), 1, "1,7,2026-01-01,5").load()
    assert site.table("mart.fact_sales", "dim_customer_key, net") == [(-1, 10)]
    assert site.command("query", "SELECT row_is_inferred FROM mart.dim_customer").exit_code == 2
    assert sold(customers(site, 2, "7,a@x,oslo").load()) == [(1, 7, "oslo")]


def test_a_lookup_by_a_plain_attribute_infers_its_members_and_lets_them_go(site):
    fact = FACT | {"dimensions": [{"dimension": "DimCustomer", "by": "Amount"}]}
    sales(star.declare(site, DIMENSION, fact), 1, "1,,2026-01-01,5").load()
    assert sold(site, columns="d.id, d.row_is_inferred") == [(5, True)]
    sales(site, 2, "1,,2026-01-01,6").load()
    assert (sold(site), site.table("mart.dim_customer", "id")) == ([(1, 6, None)], [(6,), (None,)])


@pytest.mark.engines(*ALL_ENGINES)
def test_a_date_dimension_agrees_with_the_calendar(site):
    fiscal = [{"name": "FiscalYear", "calculation": "CASE WHEN Month > 6 THEN Year + 1 ELSE Year END"}]
    fact = FACT | {"dimensions": [{"dimension": "DimDate", "by": "At", "name": "Sold"}]}
    sales(
        star.declare(site, DATES | {"columns": fiscal}, fact), 1, "1,1,2026-01-03 23:59:00,5", "2,1,2030-01-01,5"
    ).load()
    assert site.table("mart.fact_sales", "sold_key") == [(-1,), (20260103,)]
    days = [date(2020, 12, 25) + timedelta(n) for n in range(1838)]
    columns = "dim_date_key, date, iso_year, iso_week, day_of_week, day_name, month_name, is_weekend, fiscal_year"
    assert site.table("mart.dim_date WHERE dim_date_key > 0", columns) == [
        (int(f"{d:%Y%m%d}"), d, *d.isocalendar(), f"{d:%A}", f"{d:%B}", d.weekday() > 4, d.year + (d.month > 6))
        for d in days
    ]


def test_a_refresh_looks_only_at_what_has_changed_and_datamart_tasks_follow_it(site):
    site.write("tasks/t.yaml", task("after", type="datamart"))
    customers(star.declare(site), 1, *(f"{n},a@x,city{n}" for n in range(50)))
    star.cities(sales(site, 1, *(f"{n},{n % 50},2026-01-09,5" for n in range(200))), 1, "city0,NO").load()
    assert ran(site) == ["DimCustomer", "FactSales", "after"]
    star.cities(site, 2, "city1,CH").load()
    assert [run.output for run in site.recorder.of(TaskRun)][:2] == [
        "Refreshed 1 of its keys.",
        "Refreshed 4 of its keys.",
    ]
    assert site.table("mart.fact_sales WHERE country = 'CH'", "id") == [(1,), (51,), (101,), (151,)]
    star.cities(site, 3, "city2,IT").load()
    assert site.table("dwa.changed_city", "id") == [("city2",)]


@pytest.mark.engines("duckdb", "postgres", "snowflake")
@pytest.mark.slow_on("snowflake")
def test_a_column_is_added_at_once_and_dropped_by_a_rebuild_and_the_keys_stay(site):
    customers(customers(star.declare(site, DIMENSION), 1, "2,a@x,oslo").load(), 2, "1,b@x,rome").load()
    keys, shouted = (
        site.table("mart.dim_customer", "dim_customer_key, id"),
        {"name": "Shouted", "calculation": "upper(Email)"},
    )
    star.declare(site, DIMENSION | {"columns": [*DIMENSION["columns"], shouted]}).load()
    assert site.table("mart.dim_customer WHERE id > 0", "shouted") == [("A@X",), ("B@X",)]
    assert "the column email was removed" in star.declare(site, DIMENSION | {"columns": [shouted]}).trouble().reason
    assert [each.state for each in site.run().followups] == ["paused"]
    assert site.load(rebuild=True).table("mart.dim_customer", "dim_customer_key, id") == keys
    assert site.command("query", "SELECT email FROM mart.dim_customer").exit_code == 2


def test_a_renamed_column_of_a_dimension_on_a_query_keeps_its_past_values(site):
    def declared(city, key, column):
        columns = [key, {"changeType": "type2", **column}]
        sql = f"SELECT 1 AS {key['name']}, '{city}' AS {column['name']}"
        site.write(
            "marts/d.yaml", {"name": "D", "kind": "dimension", "sql": sql, "key": key["name"], "columns": columns}
        )
        return site

    for city in ("Oslo", "Rome"):
        declared(city, {"name": "Id"}, {"name": "City"}).load()
    assert "renamedFrom" in declared("Rome", {"name": "Id"}, {"name": "Town"}).trouble().reason
    renamed = {"name": "Code", "renamedFrom": "Id"}, {"name": "Town", "renamedFrom": "City"}
    assert "town was city" in declared("Rome", *renamed).command("plan").output
    site.load()
    assert declared("Pisa", *renamed).load(rebuild=True).table("mart.d WHERE d_key > 0", "d_key, code, town") == [
        (1, 1, "Oslo"),
        (2, 1, "Rome"),
        (3, 1, "Pisa"),
    ]


def test_a_rebuild_of_an_object_reaches_its_marts_and_a_plan_lists_what_is_no_longer_owned(site):
    sales(customers(star.declare(site), 1, "1,a@x,oslo"), 1, "1,1,2026-01-01,5").load()
    path = site.folder / "mappings/all.yaml"
    path.write_text(path.read_text().replace("to: City.Id", "to: City.Id\n    optionalCalculation: upper(city)"))
    assert site.trouble().kind == "paused"
    assert sold(site.load(rebuild=True)) == [(1, 1, "OSLO")]
    site.write("marts/all.yaml", [DIMENSION])
    assert "no longer owns mart.fact_sales" in site.command("plan").output
    assert site.load(rebuild=True).command("query", "SELECT * FROM mart.fact_sales").exit_code == 2


def test_lineage_classification_and_checks_reach_the_marts(site):
    secret = {"fieldKey": "email", "classification": {"sensitive": True}}
    star.declare(site).write(
        "sources/all.yaml",
        (site.folder / "sources/all.yaml")
        .read_text()
        .replace("fieldKey: email", f"fieldKey: email\n    classification: {json.dumps(secret['classification'])}"),
    )
    check = {"layer": "mart", "table": "DimCustomer", "column": "Email"}
    site.write(
        "checks/c.yaml",
        [check | {"name": "at", "type": "pattern", "pattern": ".*@.*"}, check | {"name": "set", "type": "notNull"}],
    )
    sales(customers(site, 1, "1,secret,oslo"), 1, "1,9,2026-01-01,5").load()
    assert site.table("dwa.check_results", "name, status, sample_rows") == [
        ("at", "failed", '[{"id": 1, "email": "***"}]'),
        ("set", "passed", "[]"),
    ]
    edges = json.loads(site.command("lineage", "FactSales.country", "--json").output)["edges"]
    assert ("cities", "country") in {(each["origin"]["table"], each["origin"]["column"]) for each in edges}


def test_where_there_are_several_ways_to_a_dimension_by_chooses(site):
    site.declare(
        source("t", "id", "buyer", "seller"),
        [
            model("Person", "*Id"),
            model("Deal", "*Id", relations=[{"to": "Person", "name": each} for each in ("Buyer", "Seller")]),
        ],
        group(
            "t", "id>Deal.Id", *({"from": each.lower(), "to": "Person.Id", "via": each} for each in ("Buyer", "Seller"))
        ),
    )

    def star_with(*uses):
        fact = {
            "name": "Deals",
            "kind": "fact",
            "from": "Deal",
            "dimensions": [{"dimension": "People", **each} for each in uses],
        }
        site.write("marts/m.yaml", [{"name": "People", "kind": "dimension", "from": "Person"}, fact])
        return site

    assert "Set by to Buyer or Seller." in star_with({}).command("validate").output
    star_with({"by": "Seller"}, {"name": "Buyer"}).deliver(1, "1,ann,bob", header="id,buyer,seller").load()
    joined = "mart.deals d JOIN mart.people s USING (people_key) JOIN mart.people b ON b.people_key = d.buyer_key"
    assert site.table(joined, "b.id, s.id") == [("ann", "bob")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"from": "Sales"}, 'Did you mean "Sale"?'),
        ({"columns": [{"name": "Email"}]}, 'Did you mean "Customer.Email"?'),
        ({"columns": [{"name": "At", "dataType": "Date"}]}, "could lose information"),
        ({"columns": [{"name": "At"}, {"name": "Amount", "renamedFrom": "At"}]}, "Deploy the rename first"),
        ({"dimensions": [{"dimension": "DimCustomers"}]}, 'Did you mean "DimCustomer"?'),
        ({"dimensions": [{"dimension": "DimCustomer", "asOf": "Amount"}]}, "Amount is not a time"),
        ({"dimensions": [{"dimension": "DimCustomer"}] * 2}, "Give this use of it a name."),
        ({"dimensions": [{"dimension": "DimDate"}]}, "Name it in by."),
        ({"name": "sales"}, "share their names"),
    ],
)
def test_a_mistake_in_a_mart_is_named_with_its_fix(site, change, message):
    result = star.declare(site, DIMENSION, DATES, FACT | change).command("validate")
    assert (result.exit_code, "marts/all.yaml:" in result.output, message in result.output) == (2, True, True), (
        result.output
    )


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
def test_a_fact_as_of_a_day_finds_the_version_of_that_days_file_in_any_zone(site, zone):
    site.declare(
        [source("t", "id", "v", timeZone=zone), source("s", "id", "thing", "day:Date")],
        [model("Thing", "*Id", "V"), model("Sale", "*Id", "Day:Date", relations=[{"to": "Thing"}])],
        [group("t", "id>Thing.Id", "v>Thing.V"), group("s", "id>Sale.Id", "thing>Thing.Id", "day>Sale.Day")],
    )
    uses = [
        {"dimension": "DimThing", "asOf": "Day"},
        {"dimension": "DimThing", "name": "Calculated", "asOf": "COALESCE(Day, Day)"},
    ]
    dimension = {"kind": "dimension", "from": "Thing", "columns": [{"name": "V", "changeType": "type2"}]}
    fact = {"name": "Sold", "kind": "fact", "from": "Sale", "dimensions": uses}
    site.write("marts/all.yaml", [{"name": "DimThing"} | dimension, fact])
    days = ["0001-01-01", "2026-01-04", "2026-01-05", "2026-01-06", "9999-12-31", ""]
    site.land("s_2026-01-06.csv", "id,thing,day\n" + "".join(f"{n},1,{day}\n" for n, day in enumerate(days)))
    site.deliver(1, "1,a").deliver(5, "1,b").deliver(6, "1,c").load()
    joined = "mart.sold s JOIN mart.dim_thing d ON d.dim_thing_key = s.dim_thing_key"
    joined += " WHERE s.calculated_key = s.dim_thing_key"
    assert "".join(v for _, v in site.table(joined, "s.id, d.v")) == "aabccc"


@pytest.mark.engines("duckdb", "postgres")
def test_chinooks_sales_star_needs_no_sql(site, public_data):
    folder = public_data("chinook")
    names = [
        {"name": "Album", "from": "Album.Title"},
        *({"name": each, "from": f"{each}.Name"} for each in ("Artist", "Genre")),
    ]
    uses = [
        {"dimension": "DimCustomer", "asOf": "Invoice.InvoiceDate"},
        {"dimension": "DimTrack"},
        {"dimension": "DimDate", "by": "Invoice.InvoiceDate"},
    ]
    site.write(
        "marts/sales.yaml",
        [
            {
                "name": "DimCustomer",
                "kind": "dimension",
                "from": "Customer",
                "columns": [{"name": "Country", "changeType": "type2"}],
            },
            {"name": "DimTrack", "kind": "dimension", "from": "Track", "columns": [{"name": "Name"}, *names]},
            DATES | {"start": "2000-01-01"},
            {
                "name": "FactSales",
                "kind": "fact",
                "from": "InvoiceLine",
                "columns": [{"name": "Amount", "calculation": "UnitPrice * Quantity"}],
                "dimensions": uses,
            },
        ],
    )
    chinook.land(chinook.declare(site, folder), folder, *chinook.TABLES).load()
    joined = "mart.fact_sales AS f " + " ".join(
        f"JOIN mart.dim_{each} AS {each[0]} ON {each[0]}.dim_{each}_key = f.dim_{each}_key"
        for each in ("customer", "track", "date")
    )
    known = "country IS NOT NULL AND artist IS NOT NULL AND genre IS NOT NULL AND album IS NOT NULL AND year > 0"
    assert site.rows(f"SELECT SUM(amount), COUNT(*) FROM {joined} WHERE {known}") == [(chinook.TOTAL, 2240)]


def test_a_mart_follows_an_object_that_a_task_fills(site):
    site.simple().write("models/more.yaml", model("Copy", "*Id:Integer", "V", loadingPattern="none"))
    fill = "DELETE FROM core.copy; INSERT INTO core.copy SELECT * FROM core.thing"
    site.write("tasks/all.yaml", task("fill", "t", runCommand=fill))
    site.write("marts/all.yaml", {"name": "DimCopy", "kind": "dimension", "from": "Copy", "dependencies": ["fill"]})
    site.deliver(1, "1,a").load().deliver(2, "1,c", "2,b").load()
    assert site.table("mart.dim_copy WHERE id > 0", "id, v") == [(1, "c"), (2, "b")]


@pytest.mark.engines("duckdb", "postgres")
def test_a_binary_hash_is_sha1(site, engine):
    overrides = {"RowHashType1_DataType": "Binary(20)"}
    site.simple().write("marts/all.yaml", {"name": "Dim", "kind": "dimension", "from": "Thing", "overrides": overrides})
    site.deliver(1, "1,Åse")
    if engine == "postgres":
        assert "CREATE EXTENSION pgcrypto" in site.trouble().reason
        star.execute(site, "CREATE EXTENSION pgcrypto")
    found = [bytes(each) for _, each in site.load().table("mart.dim", "dim_key, row_hash_type1")]
    assert found == [bytes(20), sha1("Åse".encode()).digest()]
