"""Runs `dwa demo`, a guided tour of the example shop."""

import shlex
from itertools import chain, count
from pathlib import Path
from textwrap import dedent

import click

from dwa_core.cli.progress import Progress
from dwa_core.cli.reports import report_rows, report_work
from dwa_core.cli.starter import EXAMPLES, copy_new, write_project
from dwa_core.errors import InvalidCallError
from dwa_core.project.reading import read_project
from dwa_core.reports.query import user_query
from dwa_core.runtime.embedded import Embedded, open_embedded

_SHOP = EXAMPLES / "shop"
_WRONG = "shop/orders_2026-03-05.csv"
_HISTORY = """
    SELECT order_id, status, dwa_valid_from::DATE AS valid_from, dwa_valid_to::DATE AS valid_to
    FROM core.order_history WHERE order_id = 1002 ORDER BY dwa_valid_from"""
_REVENUE = "SELECT * FROM mart.revenue_by_category ORDER BY revenue DESC"
_STAR = """
    SELECT c.city, p.category, SUM(f.amount) AS revenue
    FROM mart.fact_sales AS f
    JOIN mart.dim_customer AS c USING (dim_customer_key)
    JOIN mart.dim_product AS p USING (dim_product_key)
    GROUP BY ALL ORDER BY ALL"""


def run_demo(folder: Path | None) -> int:
    names = chain(["dwa-demo"], (f"dwa-demo-{number}" for number in count(2)))
    folder = folder or next(path for path in map(Path, names) if not path.exists())
    if folder.exists() and any(folder.iterdir()):
        raise InvalidCallError(f"{folder} is not empty. Name a new folder for the demo.")
    write_project(_SHOP / "project", folder)
    progress = Progress()
    with open_embedded(read_project(folder), progress) as embedded:
        _heading(f"1. A coffee roaster's files land in {folder / 'published'}. The orders of 3 March are missing.")
        copy_new(_SHOP / "on_time", folder / "published")
        embedded.run()
        _heading("2. Order 1002 seems to go straight from placed to delivered.")
        _show(embedded, _HISTORY)
        _heading("3. The file of 3 March lands, after that of 4 March.")
        copy_new(_SHOP / "late", folder / "published")
        embedded.run()
        _heading("4. The history has repaired itself, and the newest day is still the current one.")
        _show(embedded, _HISTORY)
        _heading("5. A file from the shop's test system lands by mistake, and `dwa retract` takes it back.")
        copy_new(_SHOP / "wrong", folder / "published")
        embedded.run()
        click.echo(f"\n$ dwa retract {_WRONG}")
        _, status = embedded.decide("retracted", [_WRONG], "the demo", None, dry_run=False)
        click.echo()
        _show(embedded, _HISTORY)
        _heading("6. A task keeps a report up to date, and a check has found a customer whom the CRM lacks.")
        _show(embedded, _REVENUE)
        _heading("7. The star schema has followed it all. Each sale counts in the city that its customer was in then.")
        click.echo(f"{dedent(_STAR).strip()}\n")
        _show(embedded, _STAR)
    _heading("Next")
    click.echo(f"cd {shlex.quote(str(folder))}\ndwa status\ndwa why Order 1002")
    click.echo('dwa query "SELECT * FROM core.customer_history"')
    return report_work(progress, status, json=False, idle="")


def _heading(text: str) -> None:
    click.secho(f"\n{text}\n", bold=True)


def _show(embedded: Embedded, sql: str) -> None:
    with user_query(embedded.services, sql) as (names, batches):
        report_rows(names, batches, json=False)
