"""Changes to a project that meet each other, or meet rows that no group could load again."""

import shutil

import pytest

from tests.harness import dimension, fact, fields, group, marts, model, ran, source, task
from tests.star import execute

KEEPS_DELETED = {"RowIsDeleted_FactAttribute": "Derived"}


def with_inferred_orders(site, *, is_related=True):
    """An order has its customer's key in its own."""
    site.declare(
        [source("c", "id", "name"), source("l", "id", "customer", "no")],
        [
            model("Customer", "*Id", "Name"),
            model("Order", "*CustomerId", "*No", relations=[{"to": "Customer"}] * is_related),
            model("Line", "*Id", relations=[{"to": "Order"}]),
        ],
        [group("c", autoMap="Customer"), group("l", "id>Line.Id", "customer>Order.CustomerId", "no>Order.No")],
    )
    return site.deliver(1, "c1,old", header="id,name", name="c").deliver(
        1, "l1,c1,1", "l2,c2,1", header="id,customer,no", name="l"
    )


@pytest.mark.engines
def test_a_rename_beside_a_change_that_pauses_leaves_history_readable_and_can_be_rebuilt(site):
    site.simple().deliver(1, "1,a").load().declare(
        models=model("Thing", "*Id:Integer", {"name": "W", "renamedFrom": "V"}),
        mappings=group("things", "id>Thing.Id", "v>Thing.W", source="t", where="v <> 'a'"),
    )
    assert (site.trouble().kind, site.versions(value="w")) == ("paused", "a[1,-)")
    assert site.load(rebuild=True).versions(value="w") == ""


def test_a_rebuild_does_not_drop_rows_that_were_filled_in_by_other_means(site):
    site.declare(models=model("Own", "*A", "B", loadingPattern="none")).load()
    execute(site, "INSERT INTO core.own (a, b, dwa_is_inferred) VALUES ('a', 'b', FALSE)")
    site.declare(models=model("Own", "*A", loadingPattern="none"))
    assert "Copy them aside" in site.command("deploy", "--rebuild").output
    assert site.table("core.own", "a, b") == [("a", "b")]


def test_a_source_that_is_looked_up_cannot_be_renamed_without_its_files(site):
    def declare(name):
        lookups = [{"source": name, "name": "found", "on": {"v": "code"}}]
        return site.declare(
            [source("t", "id", "v"), source(name, "code", "rate", path="r_%Y-%m-%d*")],
            model("Thing", "*Id", "V"),
            group("t", "id>Thing.Id", "found.rate>Thing.V", lookups=lookups),
        )

    declare("r").deliver(1, "eur,10", header="code,rate", name="r").deliver(2, "1,eur").load()
    shutil.rmtree(site.folder / "published")
    assert "no longer in storage" in declare("rates").command("deploy", "--rebuild").output
    assert site.table("core.thing", "v") == [("10",)]


def test_undated_files_cannot_be_given_a_marker_afterwards(site):
    site.simple(source={"path": "t/*"}).land("t/a.csv", "id,v\n1,a").load()
    assert "a new name" in site.simple(source={"path": "t/*", "completeWhen": "_SUCCESS"}).command("run").output


def test_the_zone_of_a_table_with_no_times_can_change(site):
    table = {"name": "t", "table": "main.own", "fields": fields("id")}
    execute(site.declare(table), "CREATE TABLE main.own AS SELECT 'a' AS id").load()
    assert site.declare(table | {"timeZone": "Europe/Oslo"}).load().table("published.t", "DISTINCT id") == [("a",)]


@pytest.mark.engines
def test_a_new_relation_infers_the_parents_of_inferred_rows(site):
    with_inferred_orders(site, is_related=False).load()
    assert with_inferred_orders(site).load().table("core.customer", "id") == [("c1",), ("c2",)]


def test_marts_reach_a_grandparent_through_an_inferred_parent(site):
    line = {"from": "Line", "columns": [{"name": "Name", "from": "Order.Customer.Name"}]}
    marts(with_inferred_orders(site), fact("F", **line, overrides=KEEPS_DELETED), dimension("D", **line))
    site.load().deliver(2, "c1,new", header="id,name", name="c").load()
    assert [site.table(f"mart.{name} WHERE id = 'l1'", "name") for name in "fd"] == [[("new",)]] * 2


def test_follow_ups_miss_no_round_when_a_source_gains_or_loses_a_group(site):
    groups = [group(name.lower(), source="t", autoMap=name) for name in "AB"]
    site.declare(source("t", "id", "v"), [model(name, "*Id", "V") for name in "AB"], [])
    site.write("tasks/all.yaml", task("after", "t"))
    assert ran(site.deliver(1, "1,a").load()) == ["after"]
    assert ran(site.declare(mappings=groups[:1]).load()) == ["after"]
    assert ran(site.declare(mappings=groups[1:]).load(rebuild=True)) == ["after"]
    assert ran(site.load()) == []


def test_a_dimension_infers_what_a_changed_fact_now_refers_to(site):
    site.simple(model={"loadingPattern": "full"}).deliver(1, "1,a", "2,b").deliver(2, "1,a")
    for overrides in ({}, KEEPS_DELETED):
        uses = {"from": "Thing", "dimensions": [{"dimension": "D", "by": "V"}], "overrides": overrides}
        marts(site, dimension("D", sql="SELECT 'a' AS v", key="v"), fact("F", **uses)).load()
    assert site.table("mart.f JOIN mart.d AS d USING (d_key)", "id, d.v") == [(1, "a"), (2, "b")]


def test_a_mart_on_published_has_a_delivery_that_the_groups_hold(site):
    marts(site.simple(), fact("F", sql="SELECT DISTINCT v FROM published.t", key="v"))
    site.deliver(1, "1,a").load().deliver(2, "1,a", "1,b").trouble()
    assert site.table("mart.f", "v") == [("a",), ("b",)]


def test_a_change_at_the_end_of_time_leaves_one_current_version(site):
    site.simple(source={"fields": fields("id:Integer", "v", "at:Timestamp")}, group={"effectiveFrom": "at"})
    marts(site, dimension("D", **{"from": "Thing"}, columns=[{"name": "V", "changeType": "type2"}]))
    site.deliver(1, "1,a,2020-01-01", "1,b,9999-12-31 23:59:59.999999", header="id,v,at").load()
    assert site.table("mart.d WHERE id = 1 AND row_is_current", "v") == [("b",)]


@pytest.mark.engines("duckdb", "postgres")
def test_taking_out_a_new_field_that_paused_its_source_ends_the_pause(site):
    site.simple().deliver(1, "1,a,text", header="id,v,w").load()
    site.simple(source={"fields": fields("id:Integer", "v", "w:Date")}).deliver(2, "1,b,more", header="id,v,w")
    assert "does not suit" in site.command("run").output
    assert site.simple().load().versions() == "a[1,2) b[2,-)"
    site.simple(source={"fields": fields("id:Integer", "v", "w")}).load()
    assert site.table("published.t", "w") == [("more",), ("text",)]
    assert "the field w was removed" in site.simple().command("run").output
