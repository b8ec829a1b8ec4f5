"""A warehouse that release 0.1 has made goes on in this one, on every engine, whatever stops its migration.

That release is taken from the repository's history. `test_releases.py` needs no history, but has only DuckDB.
"""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests import star
from tests.deploy.changing import SCORE, on_a_query, planned, without_files
from tests.harness import ALL_ENGINES, followed, task
from tests.runtime.crashing import failing_after, places
from tests.star import DIMENSION, FACT, cities, customers, sales

RELEASE = "8e77695"
KEPT = [
    *("mart.dim_customer", "mart.fact_sales", "mart.seen", "core.customer", "core.customer_history", "core.sale"),
    *("ensemble.hub_customer", "ensemble.sat_customer_customers", "ensemble.link_sale_customer", "published.customers"),
    *("dwa.decisions", "dwa.runs", "dwa.check_results"),
]


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    folder, root = tmp_path_factory.mktemp("release"), Path(__file__).parents[2]
    if not shutil.which("git") or subprocess.call(
        ["git", "archive", "-o", folder / "a.tar", RELEASE, "dwa_core"], cwd=root
    ):
        pytest.skip("needs the repository's history")
    shutil.unpack_archive(folder / "a.tar", folder)
    return folder


@contextmanager
def running(release):
    """Gives the release's command. It runs in this process, as the emulators do."""

    def take_out():
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "dwa_core"}

    def command(site, *arguments):
        main = import_module("dwa_core.cli.main")
        assert Path(main.__file__).is_relative_to(release)
        # The release did not ask how to sign in to Snowflake.
        target = {key: value for key, value in site.settings["target"].items() if key != "authenticator"}
        site.write("dwa.yaml", site.settings | {"target": target})
        result = CliRunner().invoke(main.dwa, [*arguments, "--project", str(site.folder)], catch_exceptions=False)
        site.configure()
        return result

    ours = take_out()
    sys.path.insert(0, str(release))
    try:
        yield command
    finally:
        sys.path.remove(str(release))
        take_out()
        sys.modules.update(ours)


def with_a_past(site, command):
    """Keys that are out of order, history by load time, a task's values, a retraction and a held file."""
    site.write("tasks/t.yaml", task("score", "Seen", runCommand="UPDATE mart.seen SET score = score + 1"))
    site.write("checks/c.yaml", {"name": "known", "type": "references", "table": "Customer"})
    star.declare(site.configure(configurations=[SCORE]), DIMENSION, FACT, on_a_query())
    cities(sales(customers(site, 3, "2,b,oslo"), 3, "1,2,2026-01-03,5", "2,9,2026-01-03,5"), 1, "oslo,NO")
    assert command(site, "run").exit_code == 0
    customers(customers(customers(site, 4, "1,a,bern", "2,b,rome"), 5, "1,wrong,bern"), 6, "x,held,pisa")
    assert [command(site, *each).exit_code for each in (["run"], ["retract", "customers_2026-01-05.csv"])] == [1, 1]
    return site


def kept(site):
    """Returns the columns that format 1 had. Core, runs and decisions have gained more."""
    hub = "dwa_key, id, dwa_record_source"
    columns = {
        "core.customer": "id, email, city_id, dwa_is_inferred",
        "core.sale": "id, amount, customer_id",
        "ensemble.hub_customer": hub,
        "dwa.decisions": "source, path, content_id, decision, decided_by, decided_at",
        "dwa.runs": "run_id, mapping_group, object_name, started_at, seconds, status, deliveries, rows_read, "
        "rows_loaded, rows_filtered, rows_collapsed, rows_rejected, "
        "keys_new, keys_changed, keys_deleted, error, correlation_id",
    }
    return [site.table(each, columns.get(each, "*")) for each in KEPT]


@pytest.mark.engines(*ALL_ENGINES)
@pytest.mark.slow_on("snowflake", "databricks")
def test_a_format_1_warehouse_keeps_all_through_a_migration_that_is_killed_at_each_step(
    site, other_site, release, engine, monkeypatch
):
    with running(release) as command:
        without_files(with_a_past(site, command))
    if engine == "postgres":
        star.execute(site, "CREATE VIEW public.mine AS SELECT id, email FROM ensemble.sat_customer_customers")
    before, runs = kept(site), followed(site)
    assert set(planned(site).values()) == {"update"}
    assert "customers_2026-01-06.csv" in site.command("status").output
    assert site.table("dwa.warehouse", "format_version") == [(1,)]

    # Each try gets further than the one before, and starts from what that left. `make faults` leaves out no step.
    with site.opened() as embedded, embedded.services.warehouse.session() as session:
        sending = (type(session), "_execute" if engine == "duckdb" else "_send")
    for last in places(11 if engine == "duckdb" else 5):
        with failing_after(last, monkeypatch, sending) as failures:
            site.command("deploy")
        if not failures:
            break
    assert last > 10
    assert site.trouble().subject == "customers_2026-01-06.csv"
    # Format 1 did not record what fills a mart, so each is compared once, and found the same.
    assert (kept(site), followed(site)) == (before, runs | dict.fromkeys(("DimCustomer", "FactSales", "Seen"), 4))

    with_a_past(other_site, lambda own, *arguments: own.command(*arguments))
    for each in (site, other_site):
        customers(customers(each, 2, "2,b,graz"), 6, "1,a,pisa").load()
    assert site.snapshot() == other_site.snapshot()
    for table, columns in (("dim_customer", "id, city, row_start_date"), ("seen", "id, city, score")):
        assert site.table(f"mart.{table}", columns) == other_site.table(f"mart.{table}", columns)
    assert star.sold(site) == star.sold(other_site)
    assert engine != "postgres" or site.table("public.mine") == site.table(
        "ensemble.sat_customer_customers", "id, email"
    )
    with running(release) as command:
        assert "Upgrade DWA" in command(site, "run").output


@pytest.mark.engines("duckdb", "postgres")
def test_what_was_owed_or_paused_before_the_migration_still_is(site, release):
    with running(release) as command:
        assert command(site.simple().deliver(1, "1,a"), "run").exit_code == 0
        assert command(site.simple(value={"optionalCalculation": "upper(v)"}).deliver(2, "1,b"), "run").exit_code == 1
    assert (without_files(site).trouble().kind, site.versions()) == ("paused", "a[1,-)")
    assert site.load(rebuild=True).versions() == "A[1,2) B[2,-)"


@pytest.mark.engines("duckdb", "postgres")
def test_a_project_may_change_along_with_the_upgrade(site, release):
    with running(release) as command:
        assert command(site.simple().deliver(1, "1,a"), "run").exit_code == 0
    without_files(site).simple(group={"name": "stuff", "renamedFrom": "things"}).configure(
        naming={"columnPrefix": "c_"}
    )
    assert site.deliver(2, "1,b").load().versions(value="c_v", by="c_id") == "a[1,2) b[2,-)"
    assert site.table("dwa.runs", "mapping_group, deliveries") == [("stuff", 1)] * 2
