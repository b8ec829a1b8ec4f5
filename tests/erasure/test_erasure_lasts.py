"""An erasure holds through crashes, races, later files and changes of the project."""

import json
import re
from contextlib import suppress

import duckdb
import pytest

from dwa_core.errors import InvalidCallError
from dwa_core.load.passes import Pass
from dwa_core.runtime import erasing
from dwa_core.warehouse.databricks import DatabricksSession
from dwa_core.warehouse.duckdb import DuckDBSession
from tests import star
from tests.console.client import Console
from tests.erasing import erase, places_with, sensitive
from tests.harness import followed, group, model, source
from tests.runtime.crashing import Crash


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow_on("postgres")
def test_snapshots_go_on_sharing_rows_but_no_hash_of_an_erased_row_is_kept(site, monkeypatch):
    def hashes():
        return {
            row[:2] for each in site.folder.rglob("hashes/*/*") for row in duckdb.read_parquet(str(each)).fetchall()
        }

    monkeypatch.setattr("dwa_core.publish.sharing.FEWEST_ROWS_TO_SHARE", 10)
    rows = ["1,Zygoma", *(f"{n},other {n}" for n in range(2, 300))]
    site.simple(model={"loadingPattern": "full"}).deliver(1, *rows).load().deliver(2, "0,new", *rows).load()
    before = hashes()
    assert erase(site, "Thing", "1")["files"] == ["t_2026-01-01.csv", "t_2026-01-02.csv"]
    (gone,) = before - hashes()
    site.deliver(3, *rows).load()
    assert gone not in hashes()
    site.deliver(4, *rows[1:]).load()
    assert (site.versions(1), site.versions(2)) == ("NULL[1,4)", "other 2[1,-)")
    assert site.table("dwa.files", "base_id") == [(1,), (2,), (3,), (None,)]
    assert places_with(site, "Zygoma") == []


def test_it_holds_through_a_rename_a_reread_an_addition_and_a_removal(site):
    def declare(name, *fields, **more):
        site.declare(
            source("t", "id:Integer", *fields), model(name, "*Id:Integer", *fields, **more), group("t", autoMap=name)
        )

    declare("Thing", "v", "old")
    site.deliver(1, "1,Zygoma,Zygoma,Zygoma", "2,a,b,c", header="id,v,old,new").load()
    declare("Thing", "v")
    result = site.command("erase", "Thing", "1")
    assert (result.exit_code, "The source t is paused" in result.output) == (1, True)
    assert site.table("core.thing", "v, old") == [("a", "b"), (None, None)]
    site.load(rebuild=True)
    assert places_with(site, "Zygoma") == []
    assert site.table("dwa.erasures WHERE finished_at IS NOT NULL", "key_count") == [(1,)]
    declare("Person", "v", "new", renamedFrom="Thing")
    site.load()
    assert site.table("core.person", "id, v, new") == [(1, None, None), (2, "a", "c")]
    assert places_with(site, "Zygoma") == []


def test_a_load_that_began_before_the_erasure_does_not_bring_the_values_back(site, monkeypatch):
    site.simple().deliver(1, "1,a").load().deliver(2, "1,Zygoma")
    log_keys, raced = Pass.log_keys, []

    def racing(own, epochs):
        if not raced:
            raced.append(erasing.erase(embedded.services, "Thing", [["1"]], "ann"))
        return log_keys(own, epochs)

    monkeypatch.setattr(Pass, "log_keys", racing)
    with site.opened() as embedded:
        assert not embedded.run().problems
    assert (site.versions(), places_with(site, "Zygoma")) == ("NULL[1,-)", [])


def test_erasures_move_to_another_warehouse_that_has_its_own(site, other_site):
    for each, key in ((site, "1"), (other_site, "2")):
        erase(each.simple().deliver(1, "1,Zygoma", "2,Zygomas", "3,Cat").load(), "Thing", key)
    with site.opened() as embedded, embedded.services.ledger() as ledger:
        exported = json.loads(json.dumps(erasing.export_erasures(ledger)))
    with other_site.opened() as embedded:
        assert [erasing.import_erasures(embedded.services, exported) for _ in range(2)] == [1, 0]
        embedded.work()
        with pytest.raises(InvalidCallError, match=r"damaged at 0\.secret"):
            erasing.import_erasures(embedded.services, [exported[0] | {"secret": "'"}])
    other_site.deliver(2, "1,Zygomata", "2,Zygomata").load()
    assert other_site.table("core.thing_history", "id, v") == [(1, None), (2, None), (3, "Cat")]
    assert places_with(other_site, "Zygoma") == []


def test_a_warehouse_without_erasures_is_asked_nothing_about_them(site, statements):
    star.customers(star.declare(site), 1, "1,a,oslo").load()
    statements.clear()
    star.customers(site, 2, "1,b,oslo").load()
    assert [each for each in statements if re.search(r"dwa\.(eras|swept)|dwa_erased", each)] == []


def test_another_key_ends_the_erasures_only_if_the_object_is_named_and_erases_no_one_else(site):
    def declare(*attributes):
        site.declare(
            source("t", "a:Integer", "b:Integer", "v"), model("Thing", *attributes), group("t", autoMap="Thing")
        )

    declare("*A:Integer", "B:Integer", "V")
    erase(site.deliver(1, "2,1,Bob", header="a,b,v").load(), "Thing", "1")
    declare("A:Integer", "*B:Integer", "V")
    assert "The key of Thing has changed" in site.command("erase", "Thing", "5").output
    site.run()
    assert "Thing would lose the erasures of 1 key" in site.command("deploy", "--rebuild").output
    assert site.command("deploy", "--rebuild", "--discard", "Thing").exit_code == 0
    assert site.table("core.thing", "b, v") == site.load().table("published.t", "b, v") == [(1, "Bob")]


def test_a_key_that_is_calculated_in_another_way_does_not_end_its_erasures_unasked(site):
    erase(site.simple(key_type="Varchar").deliver(1, "a,Zygoma").load(), "Thing", "a")
    site.declare(
        mappings=group(
            "things", {"from": "id", "to": "Thing.Id", "optionalCalculation": "UPPER(id)"}, "v>Thing.V", source="t"
        )
    )
    assert "the erasures of 1 key may no longer match" in site.command("deploy", "--rebuild").output
    assert site.command("deploy", "--rebuild", "--discard", "Thing").exit_code == 0
    erase(site, "Thing", "A")
    assert site.deliver(2, "a,Zygoma").load().table("core.thing", "id, v") == [("A", None)]


def test_the_database_that_is_written_anew_has_all_else_that_it_had(site):
    site.configure(surrogateKeys="sequence").simple().deliver(1, "1,Zygoma", "2,Bob").load()
    star.execute(
        site,
        "CREATE SCHEMA own; CREATE TABLE own.gone (n INT)",
        "CREATE TABLE own.t (n INT PRIMARY KEY); INSERT INTO own.t VALUES (7)",
        "CREATE VIEW own.broken AS SELECT * FROM own.gone; DROP TABLE own.gone",
        "CREATE MACRO own.twice(n) AS 2 * n; CREATE VIEW own.v AS SELECT own.twice(n) FROM own.t",
    )
    catalog = (
        "SELECT table_name, comment FROM duckdb_columns() WHERE NOT internal AND schema_name <> 'dwa' ORDER BY ALL"
    )
    before = site.rows(catalog), site.rows("SELECT COUNT(*) FROM duckdb_constraints()")
    erase(site, "Thing", "1")
    assert (site.rows(catalog), site.rows("SELECT COUNT(*) FROM duckdb_constraints()")) == before
    assert site.table("own.v") == [(14,)]
    assert len(set(site.deliver(2, "3,Cat").load().table("ensemble.hub_thing", "dwa_key"))) == 3


def test_the_api_records_an_erasure_and_the_server_finishes_it(site):
    console = Console(site.simple().deliver(1, "1,Zygoma", "2,Bob")).settle()
    assert console.post("/api/erase", json={"object": "Thing", "keys": [["x"]]}).status_code == 400
    dry = console.post("/api/erase", json={"object": "Thing", "keys": [1, "9"], "dryRun": True})
    assert (dry.status_code, dry.json()["unknown"], console.read("erasures")) == (200, ["9"], [])
    assert console.post("/api/erase", json={"object": "Thing", "keys": ["1"]}).status_code == 202
    (erasure,) = console.settle().read("erasures")
    assert (erasure["erasedBy"], erasure["keyCount"], bool(erasure["finishedAt"])) == ("tester", 1, True)
    assert places_with(site, "Zygoma") == []


@pytest.mark.engines("duckdb", "databricks")
@pytest.mark.slow_on("databricks")
def test_a_crash_after_any_statement_of_an_erasure_is_mended(site, engine, monkeypatch):
    """Each try is stopped one change later than the one before. Databricks keeps all that was sent until then."""
    site.simple(source={"fields": [sensitive("id"), {"fieldKey": "v"}]}, key_type="Varchar")
    site.deliver(1, "zygoma,Zygoma 1", "bob,a").deliver(2, "zygoma,Zygoma 2", "bob,b").deliver(
        3, "zygoma,Zygoma 3"
    ).load()
    session, sent, crashes = DuckDBSession if engine == "duckdb" else DatabricksSession, [], 0
    execute = session._execute

    def crashing(own, statement):
        cursor = execute(own, statement)
        if re.match(r"\s*(UPDATE|MERGE|DELETE|COPY)", statement) and "dwa." not in statement[:20]:
            change = re.sub(r"_\d+|'/[^']*'", "", statement)
            if change not in sent:
                sent.append(change)
                raise Crash
        return cursor

    monkeypatch.setattr(session, "_execute", crashing)
    with site.opened() as embedded:
        erasing.erase(embedded.services, "Thing", [["zygoma"]], "ann")
    while True:
        with suppress(Crash):
            site.load()
            break
        crashes += 1
    token = site.table("core.thing", "id")[1][0]
    assert (crashes >= 8, site.versions(token), site.versions("bob")) == (True, "NULL[1,-)", "a[1,2) b[2,-)")
    assert places_with(site, "Zygoma") == []


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow_on("postgres")
def test_what_a_mart_calculates_for_an_erased_key_outlasts_later_changes_and_erasures(site):
    sql, columns = "SELECT id, COALESCE(v, 'none') AS w FROM core.thing", [{"name": "w", "changeType": "type2"}]
    site.write("marts/all.yaml", {"name": "Dim", "kind": "dimension", "sql": sql, "key": "id", "columns": columns})
    site.simple().deliver(1, "1,Zygoma", "2,a").load().deliver(2, "2,Xyster").load().deliver(3, "2,b").load()
    erase(site, "Thing", "1")
    runs, versions = followed(site), site.table("mart.dim WHERE id = 1", "dim_key, w")
    site.simple(model={"description": "Reworded."}).load()
    assert followed(site) == runs
    erase(site, "Thing", "2")
    assert site.table("mart.dim WHERE id = 1", "dim_key, w") == versions
    assert places_with(site, "Zygoma", "Xyster") == []


def test_a_field_that_becomes_sensitive_in_a_rebuild_takes_along_what_a_mart_had_calculated_from_it(site):
    def declare(note, priority):
        site.declare(
            source("t", "id:Integer", "owner", note),
            [model("Person", "*Id"), model("Thing", "*Id:Integer", "V", relations=[{"to": "Person"}])],
            group("t", "id>Thing.Id", "owner>Person.Id", "v>Thing.V", priority=priority),
        )

    sql = "SELECT id, person_id, UPPER(v) AS w FROM core.thing"
    columns = [{"name": "person_id"}, {"name": "w", "changeType": "type2"}]
    site.write("marts/all.yaml", {"name": "Dim", "kind": "dimension", "sql": sql, "key": "id", "columns": columns})
    declare("v", 1)
    site.deliver(1, "1,p,Zygoma", header="id,owner,v").load().deliver(2, "1,p,Xyster", header="id,owner,v").load()
    erase(site, "Person", "p")
    assert "mart.dim" in places_with(site, "Zygoma")
    declare(sensitive("v"), 2)
    assert places_with(site.load(rebuild=True), "Zygoma", "Xyster") == []


def test_an_erased_row_that_a_group_still_rejects_is_not_loaded_again_for_each_change(site):
    def declare(**labels):
        return site.declare(
            source("t", "id", "buyer:Integer", "v", sensitive("note"), maxRejectedRows=5),
            [model("Buyer", "*Id:Integer"), model("Sale", "*Id", "V", relations=[{"to": "Buyer"}], **labels)],
            group("t", "id>Sale.Id", "buyer>Buyer.Id", "v>Sale.V"),
        )

    declare()
    site.deliver(1, "s1,1,a,x", "s1,1,b,x", "s2,2,c,y", header="id,buyer,v,note").run()
    erase(site, "Buyer", "1")
    runs = site.table("dwa.runs", "run_id")
    declare(description="Something that was sold.").run()
    assert site.table("dwa.runs", "run_id") == runs
