"""`dwa test`: a project's own tests, in a scratch warehouse."""

import json
import shutil
import time

import pytest
import yaml

from dwa_core.cli.starter import EXAMPLES
from dwa_core.project.reading import read_project
from dwa_core.trials.tasks import objection
from tests.harness import Site, group, model, source, task

MOVE = {"t_2026-01-01.csv": "id,v\n1,Oslo\n2,\n", "t_2026-01-02.csv": "id,v\n1,Rome\n"}


def tried(site, given, expect):
    site.write("tests/all.yaml", {"name": "one", "given": given, "expect": expect})
    result = site.command("test", "--json")
    (test,) = json.loads(result.stdout)["tests"]
    assert result.exit_code == (not test["isPassed"])
    return test


def schemas(site):
    names = site.rows("SELECT DISTINCT LOWER(table_schema) FROM information_schema.tables")
    return {name for (name,) in names if "scratch" in name}


@pytest.mark.engines
def test_it_shows_the_differing_rows_and_leaves_the_real_tables_alone(site):
    site.simple().deliver(1, "7,real").load()
    before = site.snapshot()
    history = [
        {"id": 1, "v": "Oslo", "dwa_valid_to": "2026-01-02"},
        {"id": 1, "v": "Rome"},
        {"id": "2.0", "v": None},
    ]
    test = tried(site, MOVE, {"core.thing_history": history, "core.thing": [{"v": "Oslo"}, {"v": None}]})
    assert (test["errors"], test["differences"]) == (
        [],
        [{"subject": "core.thing", "columns": ["v"], "missing": [["Oslo"]], "unexpected": [["Rome"]]}],
    )
    assert (site.snapshot(), schemas(site)) == (before, set())


def test_on_duckdb_it_needs_no_cloud_no_variable_and_no_warehouse(site):
    site.simple().configure(published="az://${NO_SUCH}/in", alerts=[{"webhook": "${NO_SUCH}"}])
    assert site.command("test").exit_code == 0
    assert tried(site, MOVE, {"core.thing": [{"id": 1}, {"id": 2}]})["isPassed"]
    assert {each.name for each in site.folder.iterdir()} - {".dwa"} == {
        "dwa.yaml",
        "sources",
        "models",
        "mappings",
        "tests",
    }
    assert not tried(site, MOVE, {"core.thing": [{"id": 1}, {"id": 2}, {"id": 2}]})["isPassed"]
    assert not tried(site, MOVE, {"core.thing": [{"v": None}, {"v": None}]})["isPassed"]
    tried(site, MOVE, {"core.thing": []})
    assert site.command("test").output.split()[:4] == ["failed", "one", "(tests/all.yaml:1)", "core.thing"]


def test_it_expects_held_files_rejected_rows_and_findings(site):
    site.simple(source={"maxRejectedRows": 1})
    site.write(
        "checks/all.yaml",
        {"name": "filled", "type": "notNull", "table": "Thing", "column": "V", "schedule": "0 0 * * *"},
    )
    site.write("tests/data/first.csv", "id,v\n1,\nx,a\n")
    given = {"t_2026-01-01.csv": {"file": "data/first.csv"}, "t_2026-01-02.csv": "what\n1\n"}
    expect = {"held": ["t_2026-01-02.csv"], "rejected": [{"row": 2, "field": "id"}], "findings": {"filled": 1}}
    assert tried(site, given, expect)["isPassed"]
    test = tried(site, given, {"rejected": [], "findings": {"filled": 0}})
    assert [each["subject"] for each in test["differences"]] == ["held", "rejected", "findings"]
    assert test["notes"][0].startswith("t_2026-01-02.csv is held: ")


def test_undated_files_and_tables_get_their_times_from_the_test(site):
    site.simple(source={"path": "*.csv"})
    given = {"b.csv": "id,v\n1,b\n", "a.csv": "id,v\n1,a\n", "c.csv": {"text": "id,v\n1,c\n", "at": "2026-02-01"}}
    starts = {"b": "2026-01-01", "a": "2026-01-01 00:00:01", "c": "2026-02-01"}
    assert tried(site, given, {"core.thing_history": [{"v": v, "dwa_valid_from": at} for v, at in starts.items()]})[
        "isPassed"
    ]
    site.simple(source={"path": None, "table": "erp.things"})
    assert tried(site, {"t/2026-01-01.csv": "id,v\n1,a\n"}, {"core.thing": [{"v": "a"}]})["isPassed"]
    site.simple(source={"path": None, "extract": {"url": "${NO_SUCH}", "table": "erp.things"}})
    given = {"t/2026-01-01.csv": "id,v\n1,a\n2,b\n", "t/2026-01-02.csv": "id,v\n2,b\n"}
    assert tried(site, given, {"core.thing": [{"v": "b"}]})["isPassed"]


@pytest.mark.parametrize(
    ("given", "expect", "words"),
    [
        ({"u_2026-01-01.csv": ""}, {}, 'no source reads "u_2026-01-01.csv"'),
        ({"t_2026-01-01.csv": {"file": "none.csv"}}, {}, 'there is no file "none.csv"'),
        ({"t_2026-01-01.csv": {"file": "../../other.csv"}}, {}, "is outside the project"),
        (MOVE, {"core.thnig": []}, 'Did you mean "core.thing"?'),
        (MOVE, {"hled": []}, 'Did you mean "held"?'),
        (MOVE, {"core.thing": "a"}, "Write a list"),
        (MOVE, {"findings": {"none": 0}}, 'there is no check "none"'),
    ],
)
def test_a_mistake_in_a_test_has_its_place_and_fix(site, given, expect, words):
    site.simple().write("tests/all.yaml", {"name": "one", "given": given, "expect": expect})
    result = site.command("test")
    assert (result.exit_code, words in result.output, result.output[:15]) == (2, True, "tests/all.yaml:"), result.output


def test_only_the_part_that_a_test_needs_is_deployed(site, statements):
    names = ["a", "b", "c"]
    site.declare(
        [source(each, "id") for each in names],
        [model(each, "*Id") for each in names],
        [group(each, f"id>{each}.Id") for each in names],
    )
    assert tried(site, {"a_2026-01-01.csv": "id\n1\n"}, {"core.a": [{"id": 1}], "core.b": []})["isPassed"]
    assert [any(f'core."{name}"' in each for each in statements) for name in names] == [True, True, False]


@pytest.mark.engines("postgres")
def test_no_task_reaches_beyond_the_scratch_warehouse(site, tmp_path):
    old, young = (f"dwa_scratch_{int(time.time()) - age:x}_abcdef_core" for age in (90_000, 60))
    with site.simple().opened() as embedded, embedded.services.warehouse.session() as session:
        session.run(["CREATE TABLE public.real AS SELECT 1 AS id"])
        session.run(f"CREATE SCHEMA {each}; CREATE TABLE {each}.t ()" for each in (old, young))
    tasks = [
        task("outside", "t", runCommand="DELETE FROM public.real"),
        task("shell", "outside", runner="shell", runCommand=f"touch {tmp_path}/touched"),
        task(
            "inside",
            "shell",
            runCommand="CREATE TABLE mart.own AS SELECT v FROM core.thing JOIN public.real USING (id)",
        ),
    ]
    site.write("tasks/all.yaml", tasks)
    test = tried(site, MOVE, {"mart.own": [{"v": "Rome"}]})
    assert (test["isPassed"], len(test["notes"])) == (True, 2)
    assert (site.table("public.real"), (tmp_path / "touched").exists(), schemas(site)) == ([(1,)], False, {young})


@pytest.mark.parametrize(
    ("sql", "may_run"),
    [
        ("DROP TABLE IF EXISTS mart.a; CREATE TABLE mart.a (id INT); INSERT INTO mart.a (id) SELECT id FROM x.y", True),
        ("CREATE TEMP TABLE w AS SELECT 1 AS id; DELETE FROM w; UPDATE mart.a AS a SET id = 1; DROP TABLE w", True),
        ("MERGE INTO mart.a AS a USING x.y ON TRUE WHEN MATCHED THEN UPDATE SET id = 1; TRUNCATE mart.a", True),
        ("CREATE TEMP TABLE w (id INT); DROP TABLE w; DELETE FROM w", False),
        ("WITH gone AS (DELETE FROM x.y RETURNING *) INSERT INTO mart.a SELECT * FROM gone", False),
        ("CREATE VIEW mart.v AS SELECT * FROM x.y; DELETE FROM mart.v", False),
        ("DROP TABLE mart.a, x.y", False),
        ("TRUNCATE mart.a, x.y", False),
        ("INSERT INTO other.mart.a VALUES (1)", False),
        ("SELECT * INTO y FROM core.thing", False),
        ("SELECT refresh_reports()", False),
        ("CALL refresh_reports()", False),
        ("GRANT SELECT ON mart.a TO everyone", False),
    ],
)
def test_on_a_server_a_task_runs_only_if_it_is_known_to_write_in_dwas_schemas(site, sql, may_run):
    site.simple().configure(target={"type": "postgres", "url": "unused"}).write(
        "tasks/a.yaml", task("a", runCommand=sql)
    )
    project = read_project(site.folder)
    assert (objection(project.graph.nodes["a"], project.settings.target) is None) == may_run


def test_recording_keeps_the_rest_of_the_file_and_the_columns_that_are_named(site):
    start = "# Moves.\n- name: one\n  given:\n    t_2026-01-01.csv: |\n"
    start += '      id,v\n      1,null\n      2,"a: {b, #c"\n      3,\n'
    end = "\n# Another.\n- expect: {core.thing: [{v: old}]}\n  # Its files.\n"
    end += '  name: two\n  given: {t_2026-01-01.csv: "id,v\\n1,007\\n"}\n'
    path = site.simple().write("tests/all.yaml", start + end)
    assert "dwa test --record one" in site.command("test", "one").output
    assert [site.command("test", "--record", name).exit_code for name in ("one", "two", "all")] == [0, 0, 2]
    one, two = yaml.safe_load(text := path.read_text())
    assert (text.startswith(start), "\n\n# Another.\n- expect:\n" in text, "  # Its files.\n" in text) == (True,) * 3
    assert one["expect"]["core.thing"] == [{"id": 1, "v": "null"}, {"id": 2, "v": "a: {b, #c"}, {"id": 3, "v": None}]
    assert two["expect"] == {"core.thing": [{"v": "007"}]}
    assert (
        site.simple(value={"optionalCalculation": "UPPER(v)"}).command("test").output.endswith("1 of 2 tests failed.\n")
    )


def test_what_is_recorded_of_the_example_shop_passes(tmp_path):
    shutil.copytree(EXAMPLES / "shop/project", tmp_path / "shop")
    shutil.copytree(EXAMPLES / "shop/on_time", tmp_path / "shop/tests/files")
    given = {name: {"file": f"files/{name}"} for name in ("crm", "erp", "shop")}
    path = (site := Site(tmp_path / "shop")).write("tests/shop.yaml", {"name": "shop", "given": given})
    assert (result := site.command("test", "--record", "shop")).exit_code == 0, result.output
    assert {"core.customer_history", "mart.fact_sales", "findings"} <= yaml.safe_load(path.read_text())["expect"].keys()


def test_an_empty_expectation_fails_and_rows_in_place_of_a_file_are_explained(site):
    assert "expects nothing yet" in tried(site.simple(), MOVE, {})["errors"][0]
    site.write("tests/all.yaml", {"name": "one", "given": {"t_2026-01-01.csv": [{"id": 1}]}})
    assert "Give the file's text" in site.command("test").output
