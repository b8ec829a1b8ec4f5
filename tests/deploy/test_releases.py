"""A warehouse and a project that a release saved open, whole, in every later one.

`python -m tests.deploy.test_releases` saves those of today's format. One that has been released is never saved again.
"""

import shutil
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from dwa_core.cli.demo import run_demo
from dwa_core.ledger.records import FORMAT_VERSION
from tests.harness import Site

RELEASES = Path(__file__).parents[1] / "releases"
RETRACTED = "shop/orders_2026-03-05.csv"
KEPT = ("dwa.runs", "dwa.decisions", "dwa.check_results", "published.orders", "mart.dim_customer", "mart.fact_sales")
SALES = """
    SELECT c.city, p.category, f.amount FROM mart.fact_sales AS f
    JOIN mart.dim_customer AS c USING (dim_customer_key) JOIN mart.dim_product AS p USING (dim_product_key)
    ORDER BY ALL"""


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_saved_warehouse_opens_unchanged_and_loads_on(tmp_path, version):
    with tarfile.open(RELEASES / f"format-{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    shutil.copytree(tmp_path / "shop", tmp_path / "fresh", ignore=shutil.ignore_patterns("warehouse.*"))
    saved, fresh = Site(tmp_path / "shop"), Site(tmp_path / "fresh")
    assert fresh.load().command("retract", RETRACTED).exit_code == 0

    assert saved.command("deploy").exit_code == 0
    kept = [saved.table(name) for name in KEPT]
    assert all(kept)
    assert saved.load().snapshot() == fresh.snapshot()
    assert [saved.table(name) for name in KEPT] == kept

    sales = saved.rows(SALES)
    customers = (saved.folder / "published/crm/customers_2026-03-01.csv").read_text()
    for site in (saved, fresh):
        site.land("crm/customers_2026-03-02.csv", customers.replace("Bergen", "Oslo")).load()
    assert saved.snapshot() == fresh.snapshot()
    assert sales != saved.rows(SALES) == fresh.rows(SALES)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, tarfile.open(RELEASES / f"format-{FORMAT_VERSION}.tar.xz", "x:xz") as archive:
        run_demo(folder := Path(scratch) / "shop")
        archive.add(folder, "shop", filter=lambda member: None if "/." in member.name else member)
