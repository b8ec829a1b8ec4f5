"""`dwa adopt` and `dwa decisions`: one environment follows another."""

import json
import shutil
import stat

import pytest

from tests.harness import Site, group, model, source


def as_test(site, target):
    """The same project, whose environment `test` has this target."""
    return site.configure(environments={"test": {"target": target}})


def test_a_duckdb_copy_is_adopted_and_then_stands_alone(site, tmp_path):
    as_test(site.simple().deliver(1, "1,a").load(), {"path": "copy.duckdb"})
    assert "has no warehouse" in site.command("adopt", "--env", "test").output
    shutil.copy(site.folder / "warehouse.duckdb", site.folder / "copy.duckdb")
    assert "dwa adopt" in site.command("run", "--env", "test").output
    assert "lacks its Published rows" in site.command("adopt", "--env", "test").output
    shutil.copytree(*(site.folder / f"{each}.duckdb.files" for each in ("warehouse", "copy")), dirs_exist_ok=True)
    assert json.loads(site.command("adopt", "--env", "test", "--json").output)["takenFrom"] == "default"
    assert "already belongs" in site.command("adopt", "--env", "test").output
    shutil.rmtree(site.folder / "warehouse.duckdb.files")
    assert site.command("query", "SELECT v FROM published.t", "--env", "test").output.split() == ["v", "a"]
    assert site.command("plan", "--env", "test").output == "The warehouse matches the project.\n"


@pytest.mark.engines
def test_the_original_is_taken_only_by_force(site):
    target = site.simple().deliver(1, "1,a").load().settings["target"]
    as_test(site, target | ({"url": target["url"].replace("unused", "other")} if "url" in target else {}))
    result = site.command("adopt", "--env", "test")
    assert (result.exit_code, "no copy" in result.output) == (2, True)
    assert site.command("adopt", "--env", "test", "--force").exit_code == 0
    assert [site.deliver(2, "1,b").command("run", *each).exit_code for each in ((), ("--env", "test"))] == [2, 0]
    assert site.versions() == "a[1,2) b[2,-)"


@pytest.mark.engines("postgres")
def test_the_originals_readers_lose_a_copy(site):
    def run(*statements):
        with site.opened() as embedded, embedded.services.warehouse.session() as session:
            session.run(statements)

    target, roles = site.settings["target"], ["of_both", "of_original", "of_another_server"]
    run(*(f"CREATE ROLE {each}" for each in roles))
    as_test(site.configure(target=target | {"readerRoles": roles}), target | {"readerRoles": roles[:1]}).simple().load()
    run("DROP OWNED BY of_both, of_another_server", "DROP ROLE of_another_server")
    assert "of_another_server" in site.command("adopt", "--env", "test", "--force").output
    may_read = (
        "SELECT HAS_TABLE_PRIVILEGE('{0}', 'core.thing', 'SELECT') AND HAS_SCHEMA_PRIVILEGE('{0}', 'core', 'USAGE')"
    )
    assert [site.rows(may_read.format(each))[0][0] for each in roles[:2]] == [True, False]
    assert site.command("run", "--env", "test").exit_code == 0


def follow(origin, follower):
    file = origin.folder / "decisions.json"
    assert origin.command("decisions", "export", str(file)).exit_code == 0
    return json.loads(follower.command("decisions", "import", str(file), "--json").stdout)["imported"]


@pytest.mark.engines
@pytest.mark.parametrize("has_landed", [True, False])
def test_decisions_hold_in_another_environment_whenever_its_files_land(site, other_site, has_landed):
    def land(own):
        own.deliver(1, "1,a").deliver(2, "1,wrong").deliver(3, "2,b", "x,c").deliver(4, "3,d").run()

    land(other_site.simple())
    other_site.command("retract", "t_2026-01-0[24].csv")
    other_site.command("approve", "t_2026-01-03.csv")
    site.simple()
    if has_landed:
        land(site)
    imported = follow(other_site, site)
    assert [len(imported[each]) for each in ("retracted", "approved", "waiting")] == (
        [2, 1, 0] if has_landed else [0, 0, 3]
    )
    other_site.command("approve", "t_2026-01-04.csv")
    follow(other_site, site)
    land(site)
    assert site.table("core.thing_history") == other_site.table("core.thing_history")
    assert site.table("core.thing", "v") == [("a",), ("b",), ("d",)]
    assert not any(follow(other_site, site).values())
    assert has_landed or site.table("dwa.runs", "SUM(keys_changed)") == [(0,)]


def test_a_decision_is_about_one_coming_of_some_bytes(site, other_site, tmp_path):
    for own in (site, other_site):
        own.simple(source={"path": "t.csv"})
        for value in "aba":
            own.land("t.csv", f"id,v\n1,{value}\n").load()
    other_site.command("retract", "t.csv", "--at", "2026-06-01T00:00:01")
    assert follow(other_site, site)["retracted"] == ["t.csv"]
    assert site.table("dwa.files", "file_id, status") == [(1, "retracted"), (2, "accepted"), (3, "accepted")]
    corrected = Site(tmp_path / "corrected").simple(source={"path": "t.csv"})
    other_site.command("retract", "t.csv")
    follow(other_site, corrected)
    assert corrected.land("t.csv", "id,v\n1,c\n").load().table("core.thing", "id, v") == [(1, "c")]


def test_erasures_follow_and_their_file_is_private(site, other_site):
    for own in (site, other_site):
        own.simple().deliver(1, "1,a", "2,b").load()
    other_site.command("erase", "Thing", "1")
    assert [follow(other_site, site)["erasures"] for _ in range(2)] == [1, 0]
    assert site.table("core.thing", "id, v") == [(1, None), (2, "b")]
    assert stat.S_IMODE((other_site.folder / "decisions.json").stat().st_mode) == 0o600


@pytest.mark.parametrize("content", ["", "[]", '{"version": 1, "environment": "", "files": [{}], "erasures": []}'])
def test_another_file_is_refused(site, content):
    result = site.command("decisions", "import", str(site.write("other.json", content)))
    assert (result.exit_code, "dwa decisions export" in result.output) == (2, True)


def test_a_sealed_file_is_not_retracted_by_an_import(site, other_site):
    for own, more in ((site, {"retain": "2d"}), (other_site, {})):
        own.simple(source=more).deliver(1, "1,a").deliver(5, "2,b").deliver(6, "3,c").load()
    other_site.command("retract", "t_2026-01-0[15].csv")
    imported = follow(other_site, site)
    assert (imported["retracted"], "01.csv is sealed" in imported["notes"][0]) == (["t_2026-01-05.csv"], True)
    assert site.table("published.t", "id") == site.table("core.thing", "id") == [(1,), (3,)]


def test_erasures_follow_an_object_to_its_new_name(site, other_site):
    other_site.simple().deliver(1, "1,a", "2,b").load().command("erase", "Thing", "1")
    item = model("Item", "*Id:Integer", "V", renamedFrom="Thing")
    site.declare(source("t", "id:Integer", "v"), item, group("t", "id>Item.Id", "v>Item.V"))
    assert follow(other_site, site)["erasures"] == 1
    assert site.deliver(1, "1,a", "2,b").load().table("core.item", "id, v") == [(1, None), (2, "b")]
