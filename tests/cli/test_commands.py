"""The `dwa` command, as people and scripts call it."""

import json
import re
import subprocess
import sys

import duckdb
import pytest
from click.testing import CliRunner

from dwa_core.cli.main import dwa
from tests.harness import Site


def test_the_demo_shows_a_late_file_repairing_history(tmp_path):
    result = CliRunner().invoke(dwa, ["demo", str(tmp_path / "demo")], catch_exceptions=False)
    before, after = result.output.split("The history has repaired itself")
    assert result.exit_code == 0
    assert "finding   known_customers: 1 finding" in before
    assert "Coffee" in after
    assert (re.findall(r"1002  (\w+)", before), re.findall(r"1002  (\w+)", after)) == (
        ["placed", "delivered"],
        ["placed", "shipped", "delivered"] * 2,
    )


def test_the_examples_of_a_new_project_load_once_uncommented(tmp_path):
    assert CliRunner().invoke(dwa, ["init", str(tmp_path)]).exit_code == 0
    assert CliRunner().invoke(dwa, ["init", str(tmp_path)]).exit_code == 2
    for path in tmp_path.glob("*/*.yaml"):
        path.write_text(re.sub(r"(?m)^# ", "", path.read_text()))
    site = Site(tmp_path).deliver(1, "1,Ada,Oslo", header="id,name,city", name="customers").load()
    assert site.table("core.customer") == [(1, "Ada", "Oslo", False)]


def test_run_sums_up_each_load(site):
    site.simple(model={"loadingPattern": "full"}).deliver(1, "1,a", "2,b", "3,c").load()
    result = site.deliver(2, "1,a", "2,x", "4,d").land("stray.csv", "").command("run")
    assert "3 read, 1 new, 1 changed, 1 deleted, 0 rejected" in result.output
    assert "stray.csv" in result.output
    assert site.command("run").output.startswith("Nothing new to load.")


@pytest.mark.parametrize("name", ["run", "status"])
def test_the_exit_status_is_1_for_as_long_as_something_is_held(site, name):
    site.simple().deliver(1, "x,a").run()
    result = site.command(name, "--json")
    assert (result.exit_code, [each["kind"] for each in json.loads(result.output)["problems"]]) == (1, ["held"])
    assert site.deliver(1, "1,a").load().command(name).exit_code == 0


def test_status_counts_new_files_and_creates_no_warehouse(site):
    status = json.loads(site.simple().deliver(1, "1,a").command("status", "--json").output)
    assert (status["isDeployed"], status["sources"][0]["newFiles"]) == (False, 1)
    assert not (site.folder / "warehouse.duckdb").exists()


def test_query_keeps_digits_and_lets_no_control_character_through(site):
    site.simple().deliver(1, "1,\x1b[2J").load()
    sql = "SELECT v, 12345678901234567890.12 AS n FROM core.thing"
    assert site.command("query", sql).output.split()[2:] == ["\\x1b[2J", "12345678901234567890.12"]
    assert site.command("query", sql, "--json").output == '[{"v": "\\u001b[2J", "n": 12345678901234567890.12}]\n'


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["query", "SELECT * FROM core.thin"], "thing"),
        (["query", "DELETE FROM core.thing"], "read-only"),
        (["rerun", "thing"], 'Did you mean "things"?'),
        (["sql", "--dialect", "duck", "--out", "x"], 'Did you mean "duckdb"?'),
        (["run", "--env", "prod"], 'no environment "prod"'),
    ],
)
def test_an_invalid_call_exits_with_2_and_says_why(site, arguments, words):
    result = site.simple().load().command(*arguments)
    assert (result.exit_code, words in result.output) == (2, True), result.output


def test_rerun_mends_tables_that_were_changed_by_hand(site):
    before = site.simple().deliver(1, "1,a").deliver(2, "1,b").load().snapshot()
    with duckdb.connect(site.folder / "warehouse.duckdb") as database:
        database.execute("DELETE FROM core.thing; UPDATE ensemble.past_thing_things SET v = 'x'")
    assert site.command("rerun", "t").exit_code == 0
    assert site.snapshot() == before


def test_the_scripts_build_the_tables_and_load_the_same_rows(site, tmp_path):
    before = site.simple(model={"loadingPattern": "full"}).deliver(1, "1,a", "2,b").deliver(2, "1,b").load().snapshot()
    site.command("sql", "--out", str(tmp_path / "sql"))
    with duckdb.connect() as empty:
        for path in sorted((tmp_path / "sql/ddl").iterdir()):
            empty.execute(path.read_text())
        assert empty.execute("SELECT count(*) FROM core.thing_history").fetchall() == [(0,)]
    with duckdb.connect(site.folder / "warehouse.duckdb") as database:
        database.execute("DELETE FROM core.thing; DELETE FROM ensemble.past_thing_things")
        database.execute((tmp_path / "sql/load/things.sql").read_text())
    assert site.snapshot() == before == site.load().snapshot()


def test_several_runs_at_once_wait_their_turn_and_import_nothing_that_they_do_not_use(site):
    site.simple().deliver(1, "1,a")
    command = [sys.executable, "-X", "importtime", "-m", "dwa_core", "run", "--project", site.folder]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) for _ in range(3)]
    output = "".join(run.communicate()[0] for run in runs)
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert output.count("1 new") == 1
    assert (
        re.findall(r"\| +(azure|boto3|fastapi|snowflake|psycopg|sqlglot|requests|opentelemetry|pandas)\b", output) == []
    )
