"""A name is not an identity: renames and changes of naming happen in place."""

import re

import pytest

from tests import star
from tests.deploy.changing import SCORE, on_a_query, planned, with_fields, without_files
from tests.harness import ALL_ENGINES, fields, followed, group, later, model, ran, source, task
from tests.load.sales import SALES
from tests.star import DIMENSION, FACT, customers, execute, sales

NAMINGS = [
    {"columnNameCasing": "upper"},
    {"columnNameCasing": "camel", "tableNameCasing": "camel"},
    {"columnNameCasing": "pascal", "tableNameCasing": "pascal"},
    {"tableNameCasing": "upper"},
    {"columnPrefix": "c_"},
    {},
]


@pytest.mark.engines(*ALL_ENGINES)
def test_each_naming_option_renames_a_loaded_warehouse_in_place(site, engine):
    site.configure(configurations=[SCORE])
    sales(customers(star.declare(site, DIMENSION, FACT, on_a_query()), 2, "2,b,oslo"), 2, "1,2,2026-01-02,5").load()
    customers(site, 3, "1,a,bern", "2,b,rome").load()
    execute(without_files(site), *(f"UPDATE mart.{each} SET score = 9" for each in ("seen", "dim_customer")))

    def state(joint="_"):
        marts = ("seen", f"dim{joint}customer", f"fact{joint}sales")
        tables = [*(f"mart.{each}" for each in marts), f"core.customer{joint}history", "published.customers"]
        return [site.table(each) for each in (*tables, "dwa.runs", "dwa.task_runs")]

    before = state()
    for naming in NAMINGS if engine in ("duckdb", "postgres") else NAMINGS[2:5:2]:
        is_joined = naming.get("columnNameCasing") in ("camel", "pascal")
        query = on_a_query(naming.get("columnPrefix", ""), "cityid" if is_joined else "city_id")
        star.declare(site.configure(naming=naming), DIMENSION, FACT, query)
        assert set(planned(site).values()) <= {"rename", "update"}
        assert site.command("deploy").exit_code == 0
        assert state("" if is_joined else "_") == before, naming
    prefix = naming.get("columnPrefix", "")
    customers(site, 4, "2,b,pisa").load()
    assert site.table(f"mart.seen WHERE {prefix}id = 2", f"{prefix}city, {prefix}score") == [
        ("oslo", 9),
        ("pisa", 5),
        ("rome", 9),
    ]


@pytest.mark.engines(*ALL_ENGINES)
def test_a_source_its_field_and_its_group_are_renamed_with_no_file_and_no_load(site):
    site.simple(source={"maxRejectedRows": 1}).deliver(1, "1,a", "x,y").deliver(2, "1,b").deliver(3, "1,c").load()
    assert site.command("retract", "t_2026-01-03.csv").exit_code == 0
    runs = without_files(site).table("dwa.runs", "run_id")
    site.declare(
        source("u", "id:Integer", {"fieldKey": "w", "renamedFrom": "v"}, renamedFrom="t", maxRejectedRows=1)
        | {"path": "t_%Y-%m-%d*"},
        mappings=group("stuff", "id>Thing.Id", "w>Thing.V", source="u", renamedFrom="things"),
    )
    assert set(planned(site).values()) == {"rename"}
    assert (site.load().versions(), site.table("published.u", "w")) == ("a[1,2) b[2,-)", [("a",), ("b",)])
    assert site.table("dwa.runs WHERE mapping_group = 'stuff'", "run_id") == runs == site.table("dwa.runs", "run_id")
    assert [site.table(f"dwa.{each}", "source") for each in ("decisions", "rejected_rows")] == [[("u",)]] * 2
    assert site.deliver(4, "1,d", header="id,w").load().versions() == "a[1,2) b[2,4) d[4,-)"
    assert site.table("ensemble.sat_thing_stuff", "v") == [("a",), ("b",), ("d",)]


@pytest.mark.engines
def test_a_renamed_mart_keeps_its_keys_and_is_not_refreshed(site):
    sales(customers(customers(star.declare(site), 1, "2,a,oslo").load(), 2, "1,b,rome"), 2, "1,1,2026-01-02,5").load()
    before = site.table("mart.dim_customer"), site.table("mart.fact_sales"), ran(site) and []
    roles = [each | {"dimension": "Buyer"} for each in FACT["dimensions"]]
    star.declare(
        site,
        DIMENSION | {"name": "Buyer", "renamedFrom": "DimCustomer"},
        FACT | {"name": "Deals", "renamedFrom": "FactSales", "dimensions": roles},
    ).load()
    assert (site.table("mart.buyer"), site.table("mart.deals"), ran(site)) == before
    assert site.table("mart.deals AS d JOIN mart.buyer AS b ON b.buyer_key = d.buyer_key", "city") == [("rome",)]


def test_renamed_tasks_and_checks_do_not_run_again_and_keep_their_history(site):
    def declare(first, check, **former):
        tasks = [task(first, "t", **former.get("task", {})), task("next", first)]
        site.write("tasks/t.yaml", tasks)
        site.write("checks/c.yaml", {"name": check, "type": "references", "table": "Thing", **former.get("test", {})})
        return site

    declare("old", "known").simple().deliver(1, "1,a").load()
    declare("new", "seen", task={"renamedFrom": "old"}, test={"renamedFrom": "known"}).load()
    assert followed(site) == {"new": 1, "next": 1, "seen": 1}
    assert followed(declare("new", "seen").deliver(2, "1,b").load()) == {"new": 2, "next": 2, "seen": 2}


def test_a_dependant_that_waited_for_a_task_goes_on_after_its_rename(site):
    site.declare([source("a", "id"), source("b", "id")], [], [])
    site.write("tasks/t.yaml", [task("old", "a"), task("both", "old", "b", waitFor="all")])
    site.deliver(1, "1", header="id", name="a").deliver(1, "1", header="id", name="b").load()
    assert followed(site.deliver(2, "2", header="id", name="a").load()) == {"old": 2, "both": 1}
    site.write("tasks/t.yaml", [task("new", "a", renamedFrom="old"), task("both", "new", "b", waitFor="all")])
    assert followed(site.deliver(2, "2", header="id", name="b").load()) == {"new": 2, "both": 2}


def test_a_renamed_task_stays_failed_and_never_repeats_an_idempotency_key(site, webhook):
    hook = {"runner": "webhook", "runCommand": webhook.url}
    site.simple().deliver(1, "1,a").write("tasks/t.yaml", task("old", "t", **hook))
    webhook.statuses = [200, 500]
    site.load().deliver(2, "1,b").trouble()
    site.write("tasks/t.yaml", task("new", "t", renamedFrom="old", **hook))
    assert (site.trouble().subject, len(webhook.calls)) == ("follow-up new", 2)
    site.write("tasks/t.yaml", task("old", "t", **hook))
    site.load()
    assert len({call.headers["Idempotency-Key"] for call in webhook.calls}) == len(webhook.calls) == 3


@pytest.mark.engines
def test_two_technical_columns_can_swap_their_names(site):
    def declare(first, second):
        own = [SCORE | {"columnName": first}, SCORE | {"name": "Tag", "columnName": second, "dimAttribute": "Default"}]
        return star.declare(site.configure(configurations=own), DIMENSION)

    execute(customers(declare("A", "B"), 1, "1,a,oslo").load(), "UPDATE mart.dim_customer SET a = 9")
    assert declare("B", "A").load().table("mart.dim_customer WHERE id = 1", "a, b") == [(5, 9)]


def test_a_changed_label_reads_no_file_and_reloads_nothing(site):
    def labelled(category):
        value = {"fieldKey": "v", "description": category, "classification": {"category": category}}
        return site.simple(source={"fields": fields("id:Integer", value), "system": category})

    labelled("one").deliver(1, "1,a").load()
    stored = sorted(site.folder.rglob("*.parquet")), site.table("dwa.files"), site.table("dwa.runs")
    labelled("two").load()
    assert (sorted(site.folder.rglob("*.parquet")), site.table("dwa.files"), site.table("dwa.runs")) == stored


def test_a_new_group_on_a_looked_up_source_leaves_the_group_that_looks_it_up_alone(site):
    sources = [source("t", "id:Integer", "v"), source("rates", "code", "rate")]
    objects = [model("Thing", "*Id:Integer", "V"), model("Rate", "*Code", "Rate")]
    things = group("t", "id>Thing.Id", "rates.rate>Thing.V", lookups=[{"source": "rates", "on": {"v": "code"}}])
    site.declare(sources, objects, [things]).deliver(3, "1,eur")
    site.deliver(1, "eur,10", header="code,rate", name="rates").deliver(2, "usd,9", header="code,rate", name="rates")
    assert site.load().versions() == "10[3,-)"
    site.declare(mappings=[things, group("rates", autoMap="Rate", loadingPattern="full")])
    assert (site.load().versions(), len(site.table("dwa.runs WHERE mapping_group = 't'"))) == ("10[3,-)", 1)


def test_a_renamed_schedule_does_not_fire_again(site, monkeypatch):
    site.simple().write("tasks/t.yaml", task("old", schedule="0 0 * * *"))
    site.load()
    later(monkeypatch, days=1)
    assert followed(site.load()) == {"old": 1}
    site.write("tasks/t.yaml", task("new", schedule="0 0 * * *", renamedFrom="old"))
    assert followed(site.load()) == {"new": 1}


@pytest.mark.parametrize("optional", [True, False])
def test_a_file_is_read_again_by_the_names_that_it_was_first_read_by(site, optional):
    with_fields(site, {"fieldKey": "a", "optional": optional}, "b").deliver(1, "1,A,B,N", header="id,a,b,n").load()
    with_fields(site, {"fieldKey": "a", "optional": optional}, {"fieldKey": "c", "renamedFrom": "b"}).load()
    site.deliver(2, "2,A,B,N", header="id,a,b,n").load()
    with_fields(site, {"fieldKey": "b", "optional": optional, "renamedFrom": "a"}, "c").load()
    with_fields(site, {"fieldKey": "b", "optional": optional}, "c", "n").load()
    assert site.table("published.t", "b, c, n") == [("A", "B", "N")] * 2
    assert site.table("core.thing", "v") == [("A",)] * 2


def test_renames_that_could_be_read_in_two_ways_are_refused(site):
    chained = with_fields(site, {"fieldKey": "b", "renamedFrom": "a"}, {"fieldKey": "c", "renamedFrom": "b"})
    assert "Deploy this rename first" in chained.command("validate").output
    site.simple().write("tasks/t.yaml", [task("a", renamedFrom="b"), task("b", renamedFrom="a")])
    assert "swap their names" in site.command("validate").output


@pytest.mark.engines("duckdb", "postgres")
def test_a_renamed_from_that_was_forgotten_for_one_run_still_works(site):
    seen = {"name": "Seen", "kind": "dimension", "sql": "SELECT id, v FROM core.thing", "key": "id"}
    site.write("marts/m.yaml", seen)
    keys = without_files(site.simple().deliver(1, "2,a").load().deliver(2, "1,b").load()).table(
        "mart.seen", "seen_key, id"
    )
    assert site.simple(source={"name": "u"}, group={"source": "u"}).run().problems
    site.simple(source={"name": "u", "renamedFrom": "t"}, group={"source": "u"}).load()
    assert site.table("published.u", "v") == site.table("core.thing", "v") == [("a",), ("b",)]
    site.write("marts/m.yaml", seen | {"name": "Saw"})
    assert site.run().problems
    site.write("marts/m.yaml", seen | {"name": "Saw", "renamedFrom": "Seen"})
    assert site.command("deploy", "--discard", "Saw_duplicate_1").exit_code == 0
    assert site.table("mart.saw", "saw_key, id") == keys


def test_the_plan_names_a_mart_whose_query_a_rename_breaks(site):
    site.write("marts/m.yaml", {"name": "All", "kind": "fact", "sql": "SELECT id FROM core.thing", "key": "id"})
    site.simple().deliver(1, "1,a").load()
    site.declare(
        models=model("Item", "*Id:Integer", "V", renamedFrom="Thing"),
        mappings=group("things", source="t", autoMap="Item"),
    )
    assert planned(site)["mart All"] == "break"


@pytest.mark.engines("duckdb", "postgres")
def test_a_rejected_key_stays_unreadable_when_a_field_and_an_attribute_are_renamed_together(site, engine):
    limits = {"maxRejectedRows": 1}
    key = {"from": "id", "optionalCalculation": "coalesce(id, 0)"}
    site.simple(source=limits, model={"loadingPattern": "full"})
    site.declare(mappings=group("things", key | {"to": "Thing.Id"}, "v>Thing.V", source="t"))
    site.deliver(1, "1,a", "2,b", "3,c").deliver(2, "1,a", "x,b", "3,c").load()
    before = site.table("core.thing_history")
    code = {"name": "*Code", "dataType": "Integer", "renamedFrom": "Id"}
    site.declare(
        source("t", "id:Integer", {"fieldKey": "w", "renamedFrom": "v"}, **limits),
        model("Thing", code, "V", loadingPattern="full"),
        group("things", key | {"to": "Thing.Code"}, "w>Thing.V", source="t"),
    ).load()
    assert site.command("deploy", "--rebuild", "Thing").exit_code == 0
    assert site.table("core.thing_history") == before


@pytest.mark.engines("databricks")
def test_a_table_under_a_renamed_ones_old_name_has_a_foreign_key_of_another_name(site, engines):
    site.declare(*SALES).load()
    sale, customer = SALES[1]
    groups = [group("sales", "id>Deal.Id", "amount>Deal.Amount", "customer>Customer.Id"), SALES[2][1]]
    site.declare(models=[sale | {"name": "Deal", "renamedFrom": "Sale"}, customer], mappings=groups).load()
    site.declare(models=[sale | {"name": "Deal"}, sale, customer]).load()
    names = re.findall(r"core.`sale` ADD CONSTRAINT `(\w+)`", " ".join(engines["databricks"].statements))
    assert names[-1] != names[-2]
