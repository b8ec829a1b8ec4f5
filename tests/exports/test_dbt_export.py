"""What `dwa export dbt` writes. `with_dbt.py` has dbt itself read it."""

import pytest
import yaml

from tests.harness import group, later, model, source

DIMENSION = {"name": "DimThing", "kind": "dimension", "from": "Thing"}


def exported(site):
    """Each source by its name, and each table by `source.table`."""
    result = site.command("export", "dbt", "--out", str(site.folder / "dbt"))
    assert result.exit_code == 0, result.output
    sources = yaml.safe_load((site.folder / "dbt/sources.yml").read_text())["sources"]
    tables = {f"{each['name']}.{table['name']}": table for each in sources for table in each["tables"]}
    return tables | {each["name"]: each for each in sources}


@pytest.mark.engines
def test_each_table_and_column_is_there_under_its_name_and_a_delivery_that_changes_nothing_is_fresh(site, monkeypatch):
    site.configure(naming={"tableNameCasing": "pascal", "columnNameCasing": "camel"})
    site.simple(source={"expectEvery": "26h"}, model={"loadingPattern": "full"}).write("marts/m.yaml", DIMENSION)
    site.deliver(1, "1,a").load()
    mark = "`" if site.settings["target"]["type"] == "databricks" else '"'
    tables = {name: each for name, each in exported(site).items() if "." in name}
    assert list(tables) == ["core.Thing", "core.ThingHistory", "mart.DimThing"]
    for name, table in tables.items():
        columns = ", ".join(f"{mark}{each['name']}{mark}" for each in table["columns"])
        place = f"{name.partition('.')[0]}.{mark}{table.get('identifier', table['name'])}{mark}"
        assert site.rows(f"SELECT {columns} FROM {place}") == site.rows(f"SELECT * FROM {place}")
        assert table["config"]["freshness"] == {"warn_after": {"count": 26, "period": "hour"}}

    def loaded():
        return [site.rows(each["config"]["loaded_at_query"])[0][0] for each in tables.values()]

    before = loaded()
    later(monkeypatch, days=3)
    site.deliver(2, "1,a").load()
    assert [(new - old).days for old, new in zip(before, loaded(), strict=True)] == [3, 3, 3]


def test_keys_become_tests_unless_they_are_masked_or_have_several_parts(site):
    email = {"fieldKey": "email", "classification": {"sensitive": True, "category": "contact"}}
    site.declare(
        source("t", "id", "n", email),
        [
            model("Person", "*Email"),
            model("Order", "*Id", relations=[{"to": "Person"}]),
            model("Line", "*OrderId", "*N", relations=[{"to": "Order"}]),
        ],
        group("t", "id>Order.Id", "email>Person.Email", "id>Line.OrderId", "n>Line.N"),
    )
    tables = exported(site)
    tests = {
        f"{name}.{column['name']}": column["data_tests"]
        for name, table in tables.items()
        for column in table.get("columns", ())
        if "data_tests" in column
    }
    to_order = {"relationships": {"arguments": {"to": "source('core', 'order')", "field": '"id"'}}}
    assert tests == {
        "core.order.id": ["not_null", "unique"],
        "core.line.order_id": ["not_null", to_order],
        "core.line.n": ["not_null"],
    }
    assert tables["core.line"]["config"]["meta"]["primary_key"] == ["order_id", "n"]
    assert tables["core.order"]["columns"][1]["config"]["meta"] == {"sensitive": True, "categories": ["contact"]}


def test_a_freshness_check_gives_its_column_and_thresholds(site):
    site.declare(
        source("t", "id", "at:Date"), model("Thing", "*Id", "At:Date"), group("t", "id>Thing.Id", "at>Thing.At")
    )
    check = {"name": "c", "type": "freshness", "table": "Thing", "column": "At", "warnAbove": "90m", "failAbove": "2d"}
    site.write("checks/c.yaml", check)
    config = exported(site)["core.thing"]["config"]
    assert config["loaded_at_field"] == 'CAST("at" AS TIMESTAMP)'
    assert config["freshness"] == {
        "warn_after": {"count": 90, "period": "minute"},
        "error_after": {"count": 2, "period": "day"},
    }


@pytest.mark.parametrize(
    ("target", "database", "prefix"),
    [
        ({"path": "data/dw.duckdb", "schemaPrefix": "Test_"}, "dw", "test_"),
        (
            {"type": "postgres", "url": "postgresql://u:hunter2@h/d", "schemaPrefix": "${WHO}_"},
            None,
            "{{ env_var('WHO') }}_",
        ),
        (
            {"type": "snowflake", "account": "a", "database": "${DB}", "privateKey": "hunter2"},
            "{{ env_var('DB') }}",
            "",
        ),
        ({"type": "databricks", "host": "h", "httpPath": "p", "catalog": "dw", "token": "hunter2"}, "dw", ""),
    ],
)
def test_it_names_the_database_and_the_prefixed_schemas_with_no_connection_or_secret(site, target, database, prefix):
    found = exported(site.simple().configure(target=target))
    assert (found["core"].get("database"), found["core"]["schema"]) == (database, f"{prefix}core")
    assert f" FROM {prefix}dwa.runs " in found["core.thing"]["config"]["loaded_at_query"]
    assert "hunter2" not in str(found)


def test_a_sources_file_that_someone_wrote_is_left_alone(site):
    own = site.simple().write("dbt/sources.yml", "version: 2\n")
    assert site.command("export", "dbt", "--out", str(own.parent)).exit_code == 2
    assert own.read_text() == "version: 2\n"
