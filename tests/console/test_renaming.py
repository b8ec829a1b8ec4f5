"""What follows an attribute or a task that is renamed in the console."""

import pytest

from dwa_core.authoring.renamed_sql import with_renamed_columns
from tests.console.client import Console, rename
from tests.harness import group, model, source, task


def test_marts_and_checks_follow_a_renamed_attribute_and_need_no_rebuild(site):
    mappings = ("id>Sale.Id", "v>Sale.V", "shop>Shop.Id", "city>Shop.V", "day>Shop.Day")
    site.declare(
        source("t", "id", "v", "shop", "city", "day:Date"),
        [model("Sale", "*Id", "V", relations=[{"to": "Shop"}]), model("Shop", "*Id", "V", "Day:Date")],
        group("t", *mappings),
    )
    site.write(
        "marts/all.yaml",
        """
- {name: DimShop, kind: dimension, from: Shop, columns: [{name: V, changeType: type2}]}
- {name: DimDate, kind: date, start: 2026-01-01, end: 2026-01-02}
- {name: Cities, kind: fact, sql: "SELECT v FROM core.shop", key: v}
- name: FactSale
  kind: fact
  from: Sale
  columns: [{name: V}, {name: City, from: Shop.V}, {name: Both, calculation: "V || 'Shop.V' || shop.v"}]
  dimensions: [{dimension: DimShop, by: Shop, asOf: Shop.Day}, {dimension: DimDate, by: Shop.Day}]
""",
    )
    shop = {"table": "Shop", "where": "v <> 'v'"}
    checks = [
        {"name": "filled", "type": "notNull", "columns": ["V", "day"], **shop},
        {"name": "other", "type": "unique", "table": "Sale", "column": "V"},
        {"name": "equal", "type": "reconciliation", "table": "Sale", "against": shop},
        {"name": "query", "sql": "SELECT * FROM core.shop_history WHERE v IS NULL"},
    ]
    site.write("checks/all.yaml", checks)
    site.deliver(1, "1,a,s,Oslo,2026-01-01", header="id,v,shop,city,day")
    console = Console(site).settle()
    assert rename(console, "Shop", V="Town", Day="Opened") == []
    site.deliver(2, "2,b,s,Rome,2026-01-02", header="id,v,shop,city,day")
    assert (console.settle().read("plan")["changes"], console.read("status")["problems"]) == ([], [])
    assert {each["status"] for each in console.read("check-results") if each["name"] != "equal"} == {"passed"}
    assert console.read("check-results", name="equal")[0]["detail"] == "core.sale has 2, and core.shop has 1"
    assert site.table("mart.dim_shop WHERE id = 's'", "v") == [("Oslo",), ("Rome",)]
    assert site.table("mart.cities", "v") == [("Rome",)]
    assert site.table("mart.fact_sale", 'v, city, "both", dim_date_key')[1] == ("b", "Rome", "bShop.VRome", 20260102)


def test_sql_that_is_not_rewritten_is_named(site):
    nested = "v IN (SELECT v FROM core.thing)"
    site.simple().write("tasks/all.yaml", [task("reads", runCommand="SELECT v FROM core.thing"), task("other")])
    checks = [
        {"name": "nested", "sql": f"FROM core.thing WHERE {nested}"},
        {"name": "limited", "type": "unique", "table": "Thing", "column": "Id", "where": nested},
    ]
    site.write("checks/all.yaml", checks)
    assert sorted(rename(Console(site), "Thing", V="Worth")) == ["limited", "nested", "reads"]


def test_a_groups_span_and_a_marts_key_follow_too(site):
    site.declare(
        source("t", "id", "day:Date"),
        model("Thing", "*Id", "Day:Date"),
        group("t", autoMap="Thing", loadingPattern="dayspan", spanAttribute="Day"),
    )
    site.write("marts/a.yaml", {"name": "Dim", "kind": "dimension", "from": "Thing", "columns": [{"name": "Id"}]})
    rename(console := Console(site), "Thing", Id="Code", Day="Sold")
    assert console.item("mappings", "t")["values"]["spanAttribute"] == "Sold"
    assert console.item("marts", "Dim")["values"]["columns"] == [{"name": "Code"}]


def test_a_key_that_children_share_is_renamed_in_them_too(site):
    site.declare(
        source("t", "id", "v"),
        [model("Order", "*OrderId"), model("Line", "*OrderId", "*V", relations=[{"to": "Order"}])],
        group("t", "id>Order.OrderId", "id>Line.OrderId", "v>Line.V"),
    )
    rename(console := Console(site.deliver(1, "1,a").load()), "Order", OrderId="Code")
    assert console.item("models", "Line")["values"]["attributes"][0]["name"] == "OrderCode"
    assert site.load().table("core.line", "order_code, v") == [("1", "a")]


def test_what_waits_for_a_renamed_task_follows_it(site):
    console = Console(site.simple())
    site.write("tasks/all.yaml", [task("a"), task("b", "t", "a")])
    assert console.change("tasks", "a", {"name": "first"}).status_code == 200
    assert console.item("tasks", "b")["values"]["dependencies"] == ["t", "first"]
    assert console.item("tasks", "first")["values"]["renamedFrom"] == "a"


@pytest.mark.parametrize(
    ("sql", "rewritten"),
    [
        ("SELECT V, 'v' FROM core.a -- v\nORDER BY \"v\"", "SELECT w AS V, 'v' FROM core.a -- v\nORDER BY \"w\""),
        ("SELECT b.v FROM core.a x JOIN b ON x.v = b.v", "SELECT b.v FROM core.a x JOIN b ON x.w = b.v"),
        ("SELECT max(v) FROM core.a, b", "SELECT max(a.w) FROM core.a, b"),
        ("SELECT v FROM published.a", "SELECT v FROM published.a"),
        ("SELECT -v AS v FROM core.a ORDER BY v", None),
        ("SELECT 1 FROM core.a JOIN b USING (v)", None),
        ("SELECT v FROM core.a UNION SELECT v FROM b", None),
        ("SELECT * EXCLUDE (v) FROM core.a", None),
        ("SELECT reserved FROM core.a", None),
    ],
)
def test_a_query_is_rewritten_only_where_that_is_certain(sql, rewritten):
    assert with_renamed_columns(sql, "duckdb", {"a"}, {"v": "w", "reserved": "order"}) == rewritten
