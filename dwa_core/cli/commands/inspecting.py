"""Declares the commands that read the warehouse."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from dwa_core.cli.calls import Call, command

if TYPE_CHECKING:
    from dwa_core.exports.results import FileFormat


@command()
def status(call: Call) -> int:
    """Show what is loaded, held and waiting."""
    with call.opened_and_listed(read_only=True) as (embedded, _, files):
        from dwa_core.cli.reports import report_status

        found = embedded.status(files)
    return report_status(found, json=call.json)


@command()
@click.argument("name", metavar="OBJECT")
@click.argument("key", nargs=-1, required=True)
def why(call: Call, name: str, key: tuple[str, ...]) -> None:
    """Show a KEY's timeline, with the group, file and row that gave each value."""
    from dwa_core.cli.explanations import report_timeline
    from dwa_core.reports.why import why

    with call.opened(read_only=True) as (embedded, _):
        report_timeline(why(embedded.services, name, key), json=call.json)


@command(shows_values=True)
@click.argument("sql")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Save the rows there.")
@click.option(
    "--format", "form", type=click.Choice(["csv", "parquet", "xlsx"]), help="[default: by the extension of --out]"
)
@click.option("--verbatim", is_flag=True, help="In CSV, put no ' before a text that a spreadsheet would run.")
def query(call: Call, sql: str, out: Path | None, form: "FileFormat | None", verbatim: bool) -> None:
    """Run a query, and show its rows or save them. The warehouse is opened read-only."""
    from dwa_core.cli.reports import report_rows
    from dwa_core.reports.query import user_query

    if out or form:
        from dwa_core.cli.results import save_query

        save_query(call, sql, out, form, is_verbatim=verbatim)
        return
    with call.opened(read_only=True) as (embedded, _), user_query(embedded.services, sql) as (names, batches):
        report_rows(names, batches, json=call.json)
