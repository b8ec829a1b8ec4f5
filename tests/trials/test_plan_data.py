"""`dwa plan --data`, `--markdown` and `--exit-code`."""

import json
import random
import shutil

import pytest
import yaml

from dwa_core.cli.starter import EXAMPLES
from tests.erasing import erase
from tests.harness import Site, day, group, model, secret, source, task
from tests.retention import sealing
from tests.star import execute

UPPER = {"optionalCalculation": "UPPER(v)"}


def planned(site):
    result = site.command("plan", "--data", "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["data"]


def counts(table):
    return {each["name"]: (each["kind"], each["values"], each["current"], each["keys"]) for each in table["columns"]}


def keys(table):
    return table["keysAdded"], table["keysRemoved"], table["keysChanged"]


@pytest.mark.engines
def test_it_counts_the_values_that_would_change_in_all_history_and_changes_nothing(site):
    site.simple().deliver(1, "1,a", "2,B", "3,c").deliver(2, "1,A", "3,d").load().deliver(3, "4,new")
    before = site.snapshot(), site.table("dwa.definitions"), site.table("dwa.epochs")
    (table,) = planned(site.simple(value=UPPER))["tables"]
    assert (table["table"], table["rowsBefore"], table["rowsAfter"]) == ("core.thing_history", 5, 4)
    assert (counts(table), keys(table)) == ({"v": ("altered", 3, 1, 2)}, (0, 0, 2))
    first = {"key": {"id": 1}, "validFrom": "2026-01-01T00:00:00", "before": "a", "after": "A"}
    assert table["columns"][0]["samples"][0] == first
    assert (site.snapshot(), site.table("dwa.definitions"), site.table("dwa.epochs")) == before
    assert not site.rows("SELECT table_name FROM information_schema.tables WHERE LOWER(table_schema) LIKE '%scratch%'")


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize("seed", range(2))
def test_the_counts_are_those_of_the_real_rebuild(site, seed):
    def declare(value, condition):
        return site.simple(
            value={"optionalCalculation": value},
            group={"where": condition, "loadingPattern": "full"},
            source={"maxDeletedShare": 1},
        )

    def history():
        rows = site.table("core.thing_history", "id, v, dwa_valid_from, dwa_valid_to")
        return {(id, n): v for id, v, start, end in rows for n in range(1, 7) if start <= day(n) < (end or day(31))}

    chance = random.Random(seed)
    site.configure(
        surrogateKeys=("hash", "sequence")[seed], target=site.settings["target"] | {"schemaPrefix": "a_" * seed}
    )
    declare("NULLIF(v, 'c')", "id <> 1")
    for number in range(1, 7):
        site.deliver(number, *(f"{id},{chance.choice('aAbc')}" for id in range(12) if chance.random() < 0.8))
    site.load()
    before = history()
    (table,) = planned(declare("LOWER(v)", "id <> 2 AND v <> 'b'"))["tables"]
    site.load(rebuild=True)
    after = history()
    altered = {each for each in before.keys() & after.keys() if before[each] != after[each]}
    for name, places in (("v", altered), ("(row)", before.keys() ^ after.keys())):
        assert counts(table)[name][2:] == (sum(n == 6 for _, n in places), len({id for id, _ in places}))
    old, new, changed = ({id for id, _ in each} for each in (before, after, altered | (before.keys() ^ after.keys())))
    assert keys(table) == (len(new - old), len(old - new), len(changed & old & new))


@pytest.mark.engines("duckdb", "postgres")
def test_it_follows_renames_new_types_new_columns_and_files_that_are_read_again(site):
    site.declare(
        source("t", "id:Integer", "v", "w"),
        model("Thing", "*Id:Integer", "V", "W"),
        group("t", "id>Thing.Id", "v>Thing.V", "w>Thing.W"),
    )
    site.deliver(1, "1,07,a,x", "2,8,b,", header="id,v,w,z").load().deliver(2, "3,9,c,y", header="id,v,w,z")
    value = {"name": "Value", "dataType": "Integer", "renamedFrom": "V"}
    site.declare(
        source("t", "id:Integer", "v:Integer", "z"),
        [model("Item", "*Id:Integer", value, "Z", renamedFrom="Thing"), model("Other", "*Id")],
        [
            group("t", "id>Item.Id", "v>Item.Value", "z>Item.Z"),
            group("u", "z>Other.Id", source="t", where="z IS NOT NULL"),
        ],
    )
    item, other = planned(site)["tables"]
    assert counts(item) == {"value": ("altered", 1, 1, 1), "z": ("added", 1, 1, 1), "w": ("removed", 2, 2, 2)}
    assert (item["rowsAfter"], other["table"], other["rowsBefore"], other["rowsAfter"]) == (
        2,
        "core.other_history",
        0,
        1,
    )


def test_it_tells_of_files_that_would_be_held_and_of_changes_that_alter_nothing(site):
    assert "Nothing is deployed" in planned(site.simple())["notes"][0]
    site.deliver(1, "1,A").load()
    assert planned(site.simple(value=UPPER)) == {"tables": [], "unchanged": ["Thing"], "notes": []}
    data = planned(site.simple(value={"optionalCalculation": "CAST(CAST(v AS INTEGER) AS VARCHAR)"}))
    assert (keys(data["tables"][0]), data["notes"][0][:32]) == ((0, 1, 0), "t_2026-01-01.csv would be held: ")


def test_sensitive_values_and_keys_are_masked_whichever_side_says_so(site):
    def declare(is_sensitive, **more):
        secret = {"classification": {"sensitive": True}} if is_sensitive else {}
        return site.simple(
            source={"fields": [{"fieldKey": "id"} | secret, {"fieldKey": "v"} | secret]}, key_type="Varchar", **more
        )

    declare(True).deliver(1, "secret-key,secret-value").load()
    for is_sensitive in (True, False):
        declare(is_sensitive, value=UPPER)
        for form in ((), ("--json",), ("--markdown",)):
            output = site.command("plan", "--data", *form).output
            assert ("***" in output, "secret" in output.lower()) == (True, False)


@pytest.mark.engines("duckdb", "postgres")
def test_marts_are_compared_too(site, tmp_path):
    shutil.copytree(EXAMPLES / "shop/project", tmp_path / "shop")
    shutil.copytree(EXAMPLES / "shop/on_time", tmp_path / "shop/published")
    shop = Site(tmp_path / "shop").configure(target=site.settings["target"])
    shop.write("tasks/revenue.yaml", yaml.safe_load((shop.folder / "tasks/revenue.yaml").read_text()))
    before = shop.load().table("mart.dim_customer", "dim_customer_key, city")
    path = shop.folder / "mappings/customers.yaml"
    path.write_text(path.read_text() + "  - {from: city, to: Customer.City, optionalCalculation: UPPER(city)}\n")
    data = planned(shop)
    after = shop.load(rebuild=True).table("mart.dim_customer", "dim_customer_key, city")
    assert ([each["table"] for each in data["tables"]], data["notes"]) == (
        ["core.customer_history", "mart.dim_customer"],
        [],
    )
    assert counts(data["tables"][1]).keys() == {"city"}
    assert counts(data["tables"][1])["city"][1] == len(set(before) - set(after)) > 0


@pytest.mark.engines("duckdb", "postgres")
def test_a_mart_may_read_what_tasks_and_people_have_made(site):
    made = "CREATE TABLE IF NOT EXISTS mart.made AS SELECT 1 AS id"
    sql = "SELECT t.id, v, rate FROM core.thing t JOIN mart.made m ON m.id = t.id JOIN own.rates r ON r.id = t.id"
    site.simple().write("tasks/all.yaml", task("make", "t", runCommand=made))
    site.write("marts/all.yaml", {"name": "Rated", "kind": "fact", "key": "id", "sql": sql, "dependencies": ["make"]})
    # On a live target, this schema outlasts the test.
    execute(site, "CREATE SCHEMA IF NOT EXISTS own", "DROP TABLE IF EXISTS own.rates")
    execute(site, "CREATE TABLE own.rates AS SELECT 1 AS id, 5 AS rate UNION SELECT 2, 6")
    execute(site.deliver(1, "1,a", "2,b").load(), "INSERT INTO mart.made VALUES (2)").command("rerun", "Rated")
    data = planned(site.simple(value=UPPER))
    assert (counts(data["tables"][1]), data["notes"]) == ({"v": ("altered", 2, 2, 2)}, [])


@pytest.mark.engines("postgres")
def test_readers_get_nothing_of_the_copy_and_the_erased_stay_erased(site, monkeypatch):
    execute(site, "CREATE ROLE reads_no_copy").configure(
        target=site.settings["target"] | {"readerRoles": ["reads_no_copy"]}
    )
    own = {"fields": [{"fieldKey": "id", "dataType": "Integer"}, secret("v")]}
    site.simple(source=own).deliver(1, "1,a", "2,b").load().command("erase", "Thing", "1")
    monkeypatch.setattr("dwa_core.trials.scratch._drop", lambda _: None)
    (table,) = planned(site.simple(source=own, value={"optionalCalculation": "'same'"}))["tables"]
    assert [each["key"] for each in table["columns"][0]["samples"]] == [{"id": 2}]
    granted = site.rows(
        "SELECT DISTINCT table_schema FROM information_schema.column_privileges WHERE grantee = 'reads_no_copy'"
    )
    copies = site.rows("SELECT schema_name FROM information_schema.schemata WHERE schema_name LIKE 'dwa_scratch%'")
    assert (("core",) in granted, len(copies), set(granted) & set(copies)) == (True, 5, set())


def test_markdown_keeps_text_as_code_and_the_exit_code_says_what_waits(site):
    site.simple().deliver(1, "1,a|`b` @x <img>").load()
    assert site.simple(model={"description": "New."}).command("plan", "--exit-code").exit_code == 0
    assert site.simple(value={"optionalCalculation": "no_such(v)"}).command("plan", "--exit-code").exit_code == 1
    assert site.simple(value=UPPER).command("plan").exit_code == 0
    result = site.command("plan", "--data", "--markdown", "--exit-code")
    assert (result.exit_code, "| **rebuild** | `group things` |" in result.output) == (1, True)
    assert "| `v` | `id = 1` | `2026-01-01` | `` a\\|`b` @x <img> `` | `` A\\|`B` @X <IMG> `` |" in result.output


def test_it_counts_what_a_removal_another_key_and_a_discard_would_take(site):
    def declare(models, groups, **more):
        return site.declare([source("t", "id", "v", **more), source("u", "id", "w")], models, groups)

    def rows(data):
        return {each["name"]: (each["rowsBefore"], each["rowsAfter"], each["keysRemoved"]) for each in data["tables"]}

    thing, other = model("Thing", "*Id", "V", "W"), model("Other", "*Id", relations=[{"to": "Thing"}])
    t, u = group("t", "id>Thing.Id", "v>Thing.V"), group("u", "id>Thing.Id", "w>Thing.W")
    others = group("others", "w>Other.Id", "id>Thing.Id", source="u")
    declare([thing, other], [t, u, others]).deliver(1, "1,a", "2,c").deliver(1, "3,b", name="u", header="id,w").load()
    assert rows(planned(declare([thing], [t, u]))) == {"Other": (1, 0, None)}
    assert rows(planned(declare([thing], [t]))) == {"Other": (1, 0, None), "Thing": (3, 2, 1)}
    assert rows(planned(declare([model("Thing", "Id", "*V", "W")], [t])))["Thing"] == (3, 2, None)
    (site.folder / "published/t_2026-01-01.csv").unlink()
    assert rows(planned(declare([thing, other], [t, u, others], format={"nullValues": ["a"]}))) == {"Thing": (3, 1, 2)}


def test_it_reads_the_files_that_only_a_wider_path_matches(site):
    site.simple().deliver(1, "1,a").deliver(2, "1,b", "2,b", name="old_t").load().deliver(3, "3,merely new")
    (table,) = planned(site.simple(source={"path": "*t_%Y-%m-%d*"}))["tables"]
    assert (table["rowsBefore"], table["rowsAfter"], keys(table)) == (1, 3, (1, 0, 1))
    assert site.table("dwa.files", "path") == [("t_2026-01-01.csv",)]


def test_a_file_that_only_the_change_reads_shows_nothing_of_an_erased_key(site):
    erase(site.simple().deliver(1, "1,a", "2,a").deliver(2, "1,forgotten", "2,b", name="old_t").load(), "Thing", "1")
    (table,) = planned(site.simple(source={"path": "*t_%Y-%m-%d*"}))["tables"]
    assert [(each["key"], each["after"]) for each in table["columns"][0]["samples"]] == [({"id": 2}, "b")]


def test_it_counts_the_versions_that_a_new_retain_would_drop(site):
    site.simple().deliver(1, "1,a", "2,a").deliver(2, "1,b").deliver(5, "1,c").load()
    (table,) = planned(site.simple(model={"retain": "2d"}))["tables"]
    assert site.versions() == "a[1,2) b[2,5) c[5,-)"
    assert (table["rowsBefore"], table["rowsAfter"]) == (4, len(site.load().table("core.thing_history"))) == (4, 3)


@pytest.mark.engines("duckdb", "postgres")
def test_sealed_history_and_erased_keys_stay_as_in_the_real_rebuild(site):
    erase(sealing.sealed(site), "Thing", "2")
    before = site.snapshot(), site.table("published.t")
    (table,) = planned(sealing.declare(site, v={"from": "v", "to": "Thing.V", **UPPER}, retain="1d"))["tables"]
    assert (site.snapshot(), site.table("published.t")) == before
    after = site.load(rebuild=True).table("core.thing_history")
    assert (table["rowsAfter"], counts(table)) == (len(after), {"v": ("altered", 4, 3, 3)})
    assert table["columns"][0]["samples"][0]["validFrom"] == "2026-01-04T00:00:00"


def test_it_does_not_advise_a_deploy_that_would_be_refused_or_paused(site):
    def advice():
        return site.command("plan").output.splitlines()[-1]

    site.simple().deliver(1, "1,a").load().simple(value={"optionalCalculation": "no_such(v)"})
    assert advice().startswith("Mend each error first")
    (site.simple(source={"format": {"nullValues": ["a"]}}).folder / "published/t_2026-01-01.csv").unlink()
    assert advice().startswith("`dwa deploy --rebuild` would refuse it")


def test_it_counts_the_files_that_no_longer_wait_for_a_marker(site):
    site.simple(source={"path": "t/%Y-%m-%d/*.csv", "completeWhen": "_SUCCESS"})
    site.land("t/2026-01-01/a.csv", "id,v\n1,a\n").land("t/2026-01-01/_SUCCESS", "")
    site.land("t/2026-01-02/a.csv", "id,v\n2,b\n").run()
    (table,) = planned(site.simple(source={"path": "t/%Y-%m-%d/*.csv"}))["tables"]
    assert keys(table) == (1, 0, 0)
