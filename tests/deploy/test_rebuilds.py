"""Plans, renames, rebuilds and sequence keys."""

import json
import re
from contextlib import suppress
from dataclasses import replace

import pytest

from dwa_core.deploy.deploy import deploy
from dwa_core.ledger.messages import Arrival, Load
from dwa_core.load.staging import Stager
from dwa_core.project.reading import read_project
from dwa_core.runtime.embedded import wire_embedded
from dwa_core.runtime.handlers import handle
from dwa_core.warehouse.interfaces import FencedError
from tests.harness import ALL_ENGINES, group, model, source
from tests.runtime.crashing import NO_LOCKS, Crash


def shop(site, *, shop="Shop", key="Id", note="Note", sale=None, name=None, kind="Varchar", old=False):
    """Sales of shops, with tags. `old` says that the default names are former ones."""

    def was(given, default):
        return {"renamedFrom": default} if old and given != default else {}

    shop_attributes = [{"name": f"*{key}", **was(key, "Id")}, f"Name:{kind}"]
    relations = [{"to": shop}, {"to": "Tag", "relationRole": "many"}]
    return site.declare(
        [source("sales", "id", "v", "shop", "tag"), source("shops", "id", "v")],
        [
            model(shop, *shop_attributes, **was(shop, "Shop")),
            model("Sale", "*Id", {"name": note, **was(note, "Note")}, relations=relations),
            model("Tag", "*Name"),
        ],
        [
            group(
                "sales",
                "id>Sale.Id",
                {"from": "v", "to": f"Sale.{note}", **(sale or {})},
                f"shop>{shop}.{key}",
                "tag>Tag.Name",
            ),
            group("shops", f"id>{shop}.{key}", {"from": "v", "to": f"{shop}.Name", **(name or {})}),
        ],
    )


def trade(site, number=1):
    site.deliver(number, f"s{number},a,p,x", f"t{number},b,q,y", header="id,v,shop,tag", name="sales")
    return site.deliver(number, f"p,{number}", name="shops")


def planned(site):
    return {
        each["name"]: (each["kind"], each["rows"])
        for each in json.loads(site.command("plan", "--json").output)["changes"]
    }


AS_NUMBER = {"name": {"optionalCalculation": "CAST(v AS BIGINT)"}, "kind": "Integer"}


def test_a_plan_shows_each_change_with_its_rows_and_sql_and_makes_none(site):
    assert set(planned(shop(site)).values()) == {("addition", 0)}
    assert planned(trade(site).load()) == {}
    shop(site, note="Remark", old=True, **AS_NUMBER).write("models/more.yaml", model("Extra", "*Id"))
    assert planned(site) == {
        "object Shop": ("rebuild", 0),
        "group shops": ("rebuild", 1),
        "object Sale": ("rename", 0),
        "group sales": ("rename", 0),
        "object Extra": ("addition", 0),
    }
    assert 'ALTER TABLE core."sale" RENAME COLUMN "note" TO "remark";' in site.command("plan", "--sql").output
    assert site.table("core.sale", "note") == [("a",), ("b",)]


@pytest.mark.engines(*ALL_ENGINES)
def test_a_rename_is_made_in_place_and_may_stay_in_the_project(site, other_site):
    names = {"shop": "Store", "key": "Code", "note": "Remark", "old": True}
    trade(shop(site)).load().recorder.events.clear()
    assert [type(each).__name__ for each in shop(site, **names).load().recorder.events] == ["Deployed"]
    trade(trade(shop(other_site, **names)), 2).load()
    assert (trade(site, 2).load().snapshot(), planned(site)) == (other_site.snapshot(), {})


@pytest.mark.engines(*ALL_ENGINES)
def test_a_change_pauses_only_its_own_groups_and_a_rebuild_equals_a_fresh_build(site, other_site):
    trade(shop(site)).load()
    assert trade(shop(site, **AS_NUMBER), 2).trouble().subject == "group shops"
    assert len(site.table("core.sale")) == 4
    assert site.load(rebuild=True).snapshot() == trade(trade(shop(other_site, **AS_NUMBER)), 2).load().snapshot()


@pytest.mark.engines("duckdb", "postgres")
def test_a_renamed_source_keeps_its_decisions_and_finds_files_that_were_put_back(site):
    site.simple().deliver(1, "1,a").deliver(2, "1,wrong").deliver(3, "1,b", "x,bad").run()
    site.command("retract", "t_2026-01-02.csv")
    site.command("approve", "t_2026-01-03.csv")
    site.deliver(1, "1,a").simple(source={"name": "renamed"}, group={"source": "renamed"})
    assert site.load(rebuild=True).versions() == "a[1,3) b[3,-)"


def test_a_rebuild_can_be_limited_to_some_objects(site):
    shop(trade(shop(site)).load(), sale={"filter": "<> 'b'"}, **AS_NUMBER)
    assert [
        each["subject"] for each in json.loads(site.command("deploy", "--rebuild", "Sale", "--json").output)["problems"]
    ] == ["group shops"]
    assert site.table("core.shop") == [("p", "1", False)]


@pytest.mark.engines("duckdb", "postgres", "snowflake")
@pytest.mark.parametrize("change", [{"sale": {"filter": "<> 'b'"}}, AS_NUMBER])
def test_a_crash_while_a_rebuild_is_made_leaves_the_old_tables(site, other_site, monkeypatch, change):
    before = trade(shop(site)).load().snapshot()
    with shop(site, **change).opened() as embedded, embedded.services.warehouse.session() as session:
        kind = type(session)
    execute = kind._submit if hasattr(kind, "_submit") else kind._execute

    def crashing(session, sent):
        if re.search(r"INSERT INTO \S+ \([^)]*dwa_is_inferred", str(sent)):
            with suppress(Exception):
                execute(session, sent[: len(sent) // 2] if isinstance(sent, list) else sent)
            raise Crash
        return execute(session, sent)

    with monkeypatch.context() as patch:
        patch.setattr(kind, execute.__name__, crashing)
        with pytest.raises(Crash):
            site.run(rebuild=True)
    assert site.snapshot() == before
    assert site.load(rebuild=True).snapshot() == trade(shop(other_site, **change)).load().snapshot()


@pytest.mark.engines("postgres")
def test_a_rebuild_keeps_grants_and_users_views(site):
    with trade(shop(site)).load().opened() as embedded, embedded.services.warehouse.session() as session:
        session.run(
            [
                "GRANT SELECT ON core.shop, core.shop_history TO PUBLIC",
                "CREATE VIEW mart.mine AS TABLE core.sale_history",
            ]
        )
    shop(site, sale={"filter": "<> 'b'"}, **AS_NUMBER).load(rebuild=True)
    granted = site.table(
        "information_schema.table_privileges WHERE grantee = 'PUBLIC' AND table_schema = 'core'", "table_name"
    )
    assert (granted, len(site.table("mart.mine"))) == ([("shop",), ("shop_history",)], 1)


@pytest.mark.engines("postgres")
def test_a_worker_that_holds_an_older_project_cannot_commit_after_a_deploy(site, monkeypatch):
    stage = Stager.stage
    old = replace(wire_embedded(read_project(trade(shop(site).load()).folder), site.recorder).services, locks=NO_LOCKS)
    handle(old, Arrival(source="sales"))

    def overtaken(stager):
        site.write("models/more.yaml", model("Extra", "*Id"))
        deploy(wire_embedded(read_project(site.folder), site.recorder).services)
        return stage(stager)

    monkeypatch.setattr(Stager, "stage", overtaken)
    with pytest.raises(FencedError):
        handle(old, Load(group="sales"))
    assert site.table("core.sale") == []


@pytest.mark.engines("duckdb", "postgres", "snowflake")
def test_a_key_keeps_its_number_through_a_retraction_a_rebuild_and_a_rename(site):
    def numbers(name="shop"):
        joined = f"ensemble.link_sale_{name} l JOIN ensemble.sat_sale_sales s ON s.dwa_key = l.dwa_key"
        return site.table(
            f"{joined} JOIN ensemble.hub_{name} h ON h.dwa_key = l.dwa_parent_key",
            "s.id AS sale, s.dwa_key AS number, h.id, h.dwa_key",
        )

    trade(shop(site.configure(surrogateKeys="sequence"))).load()
    before = numbers()
    assert len({number for row in before for number in row[1::2] if isinstance(number, int)}) == 4
    site.command("retract", "*")
    assert site.table("ensemble.hub_sale") == []
    site.command("approve", "*")
    shop(site, sale={"optionalCalculation": "upper(v)"}, **AS_NUMBER).load(rebuild=True)
    shop(site, shop="Store", old=True, sale={"optionalCalculation": "upper(v)"}, **AS_NUMBER).load()
    assert numbers("store") == before
    trade(site, 2).load()
    assert len({row[1] for row in numbers("store")}) == 4


@pytest.mark.engines("duckdb", "postgres")
def test_a_mart_whose_table_was_dropped_by_hand_is_rebuilt_by_its_name(site):
    columns = [{"name": "V", "changeType": "type2"}]
    marts = [
        {"name": "Dim", "kind": "dimension", "from": "Thing", "columns": columns},
        {"name": "Days", "kind": "date", "start": "2026-01-01", "end": "2026-01-03"},
        {"name": "Fact", "kind": "fact", "from": "Thing", "dimensions": [{"dimension": "Dim", "by": "Id"}]},
    ]
    site.simple(model={"loadingPattern": "full"}).write("marts/all.yaml", marts)
    site.deliver(1, "1,a", "2,a", "3,a").deliver(2, "1,b", "2,a").load()
    tables = {
        "mart.dim": "dim_key, id, v, row_start_date, row_is_current, row_is_deleted",
        "mart.days": "days_key",
        "mart.fact": "id, v, dim_key",
    }
    before = [site.table(*table) for table in tables.items()]
    with site.opened() as embedded, embedded.services.ledger() as ledger:
        ledger.session.run([f"DROP TABLE {name}" for name in tables])
    result = site.command("deploy", "--rebuild", "Dim", "Days", "Fact")
    assert result.exit_code == 0, result.output
    assert [site.table(*table) for table in tables.items()] == before
