"""Technical columns and their overrides, and marts that are built on a query."""

import json
from datetime import date
from hashlib import md5

import pytest

from tests import star
from tests.harness import ALL_ENGINES, day, later
from tests.star import DIMENSION, FACT, customers, execute, sales, versions

FROM_CORE = {
    "name": "DimCustomer",
    "kind": "dimension",
    "sql": "SELECT id, email, city_id AS city FROM core.customer WHERE NOT dwa_is_inferred",
    "key": ["Id"],
    "columns": [{"name": "Email"}, {"name": "City", "changeType": "type2"}],
}


@pytest.mark.engines
def test_each_of_the_six_modes_fills_its_column(site):
    own = {
        "Ignored": {"default": "x"},
        "Tenant": {"default": "it's", "dimAttribute": "Default", "factAttribute": "Default"},
        "Loud": {"sqlSourceExpression": "upper(Email)", "dimAttribute": "Derived"},
        "Whole": {"dimAttribute": "Hash"},
        "Amount": {"dataType": "Integer", "factAttribute": "Source"},
        "Score": {"dataType": "Integer", "default": 5, "dimAttribute": "Target", "factAttribute": "Target"},
    }
    site.configure(configurations=[{"name": name, **values} for name, values in own.items()])
    sales(customers(star.declare(site), 1, "1,a|b,oslo"), 1, "1,1,2026-01-01,7").load()
    assert site.table(
        "mart.dim_customer WHERE id = 1", "tenant, loud, whole, row_hash_type1, row_hash_type2, score"
    ) == [("it's", "A|B", *(md5(text).hexdigest() for text in (rb"a\|b|oslo|\N", rb"a\|b", rb"oslo|\N")), 5)]
    execute(site, "UPDATE mart.dim_customer SET score = 9", "UPDATE mart.fact_sales SET score = 8")
    sales(customers(site, 2, "1,c,rome"), 2, "1,1,2026-01-01,6").load()
    assert versions(site, "city, loud, score") == "oslo/A|B/9[1900,2) rome/C/5[2,9999)"
    assert site.table("mart.fact_sales", "tenant, amount, score") == [("it's", 6, 8)]
    assert site.command("query", "SELECT ignored FROM mart.dim_customer").exit_code == 2


def test_the_narrowest_override_wins_and_a_command_says_where_each_was_set(site):
    def tag(level):
        return {"Tag_Default": level}

    levels = {
        "connection": tag("connection"),
        "batches": {"night": tag("batch")},
        "projects": {"sales": tag("project")},
    }
    site.configure(configurations=[{"name": "Tag", "default": "global", "dimAttribute": "Default"}], overrides=levels)
    scopes = [
        {},
        {"batch": "night"},
        {"batch": "night", "project": "sales"},
        {"project": "sales", "overrides": tag("object")},
    ]
    customers(
        star.declare(site, *(DIMENSION | {"name": f"D{n}"} | each for n, each in enumerate(scopes))), 1, "1,a,b"
    ).load()
    assert [site.rows(f"SELECT tag FROM mart.d{n} WHERE id = 1")[0][0] for n in range(4)] == [
        "connection",
        "batch",
        "project",
        "object",
    ]
    shown = json.loads(site.command("configurations", "--json").output)["configurations"]
    assert [
        (each["level"], each["place"].partition(":")[0])
        for each in shown
        if (each["configuration"], each["field"]) == ("Tag", "Default")
    ] == [
        ("connection", "dwa.yaml"),
        ("batch night", "dwa.yaml"),
        ("project sales", "dwa.yaml"),
        ("object", "marts/all.yaml"),
    ]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"connection": {"RowStartDate_SqlExpression": "x"}}, 'Did you mean "RowStartDate_SqlSourceExpression"?'),
        ({"connection": {"RowStartDate_DimAttribute": "Sorce"}}, 'Did you mean "Source"?'),
        ({"connection": {"RowStartDate_DimAttribute": "Source"}}, 'Customer has no attribute "RowStartDate"'),
        ({"connection": {"RowEndDate_Default": "never"}}, "is not a value of Timestamp"),
        ({"batches": {"night": {"RowEndDate_Default": "2999-01-01"}}}, 'no mart is in the batch "night"'),
    ],
)
def test_a_wrong_override_is_an_error(site, overrides, message):
    output = star.declare(site.configure(overrides=overrides)).command("validate").output
    assert (output.startswith("dwa.yaml:"), message in output) == (True, True), output


@pytest.mark.engines("duckdb", "postgres")
def test_technical_columns_take_other_names_types_and_expressions_in_place(site):
    customers(customers(star.declare(site, DIMENSION), 1, "1,a,oslo"), 2, "1,a,rome").load()
    overrides = {
        "RowStartDate_ConfigurationValue": "Since",
        "RowStartDate_DataType": "Date",
        "RowEndDate_SqlSourceExpression": "CASE WHEN NOT RowIsCurrent THEN RowEndDate END",
        "RowIsCurrent_ConfigurationDataType": "Integer",
    }
    assert star.declare(site, DIMENSION | {"overrides": overrides}).load().table(
        "mart.dim_customer WHERE id = 1", "dim_customer_key, since, row_end_date, row_is_current"
    ) == [(1, date(1900, 1, 1), day(2), 0), (2, date(2026, 1, 2), None, 1)]


def test_a_fact_can_keep_its_deleted_rows(site):
    fact = {"name": "F", "kind": "fact", "from": "Customer", "overrides": {"RowIsDeleted_FactAttribute": "Derived"}}
    customers(customers(star.declare(site, fact, pattern="full"), 1, "1,a,x", "2,b,x").load(), 2, "2,b,x").load()
    assert site.table("mart.f", "id, email, row_is_deleted") == [(1, "a", True), (2, "b", False)]


@pytest.mark.engines
@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("begins", {"RowStartDate_SqlSourceExpression": "begins"}),
        ("row_start_date", {"RowStartDate_DimAttribute": "Source"}),
    ],
)
def test_start_dates_are_taken_from_the_source(site, name, overrides):
    sql = f"SELECT id, 'e' AS email, CAST(amount AS VARCHAR(9)) AS city, s.at AS {name} FROM core.sale AS s"
    star.declare(site, FROM_CORE | {"sql": sql, "overrides": overrides})
    sales(sales(site, 20, "1,,2026-01-03,10").load(), 21, "1,,2026-01-07,11").load()
    assert versions(site, "city, row_is_current") == "10/False[3,7) 11/True[7,9999)"
    assert versions(sales(site, 22, "1,,2026-01-05,12").load()) == "10[3,5) 12[5,9999)"


def test_an_objects_dimension_can_be_dated_by_an_attribute(site):
    dated = {"name": "D", "kind": "dimension", "from": "Sale", "columns": [{"name": "Amount", "changeType": "type2"}]}
    star.declare(site, dated | {"overrides": {"RowStartDate_SqlSourceExpression": "At"}})
    sales(sales(site, 21, "1,,2026-01-07,11").load(), 20, "1,,2026-01-03,10").load()
    assert versions(site, "amount", "d") == "10[3,7) 11[7,9999)"


@pytest.mark.engines(*ALL_ENGINES)
def test_an_existing_dimensions_history_is_loaded_once_and_ordinary_loads_follow(site, monkeypatch):
    rows = "(1, 'a', 'oslo', '2019-05-01'), (1, 'b', 'bern', '2021-02-01'), (2, 'c', 'rome', '2020-01-01')"
    once = {
        "sql": f"SELECT * FROM (VALUES {rows}) AS old (id, email, city, began)",
        "columns": [{"name": "Id", "dataType": "Integer"}, *FROM_CORE["columns"]],
        "overrides": {"RowStartDate_SqlSourceExpression": "began"},
    }
    assert versions(star.declare(site, FROM_CORE | once).load(), "city, email") == "oslo/b[2019,2021) bern/b[2021,9999)"
    later(monkeypatch, days=(date(2040, 6, 1) - date.today()).days)
    fact = FACT | {"dimensions": [{"dimension": "DimCustomer", "by": "Customer.Id", "asOf": "At"}]}
    sales(star.declare(site, FROM_CORE, fact), 1, "1,1,2010-01-01,5", "2,1,2026-01-01,5", "3,4,2026-01-01,5")
    customers(site, 1, "1,z,pisa", "3,d,graz").load()
    assert versions(site, "city, email") == "oslo/z[2019,2021) bern/z[2021,2040) pisa/z[2040,9999)"
    assert [versions(site, "city, row_is_deleted", key=key) for key in (2, 3)] == [
        "rome/True[2020,9999)",
        "graz/False[1900,9999)",
    ]
    assert star.sold(site) == [(1, 1, "oslo"), (2, 1, "bern"), (3, 4, None)]
    assert "from has changed from a query to Customer" in star.declare(site, DIMENSION, fact).trouble().reason


@pytest.mark.engines
def test_a_fact_on_a_query_takes_its_types_from_that_and_writes_only_what_differs(site):
    totals = (
        "SELECT customer_id AS id, SUM(amount) AS total, MAX(s.at) AS latest FROM core.sale AS s GROUP BY customer_id"
    )
    fact = {"name": "Totals", "kind": "fact", "sql": totals, "key": "id", "dimensions": [{"dimension": "DimCustomer"}]}
    sales(star.declare(site, DIMENSION, fact), 1, "1,1,2026-01-01,5", "2,2,2026-01-01,5", "3,3,2026-01-01,5").load()
    before = site.table("mart.totals WHERE id = 2")
    sales(site, 2, "3,1,2026-01-04,1").load()
    assert site.table("mart.totals", "id, total, latest, dim_customer_key") == [(1, 6, day(4), 1), (2, 5, day(1), 2)]
    assert site.table("mart.totals WHERE id = 2") == before


@pytest.mark.parametrize(
    ("rows", "message"), [(["1,a,x", "2,b,x"], "more than one row for city = x"), (["1,a,"], "a row with no city")]
)
def test_a_query_with_a_repeated_or_empty_key_fails_and_changes_nothing(site, rows, message):
    star.declare(site, FROM_CORE | {"key": "City", "columns": []}).load()
    assert message in customers(site, 1, *rows).trouble().reason
    assert site.table("mart.dim_customer", "dim_customer_key") == [(-1,)]
