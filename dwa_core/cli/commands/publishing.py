"""Declares the commands that describe the warehouse to other people and tools."""

from pathlib import Path

import click

from dwa_core.cli.calls import FOLDER, Call, command, dwa

_OUT = click.option("--out", type=FOLDER, required=True, metavar="DIR", help="The folder to write to.")


@command(reports=False)
@_OUT
def docs(call: Call, out: Path) -> None:
    """Write a site with the project's tables, columns, diagrams, lineage and checks. It needs no server."""
    from dwa_core.docsite.page import write_site

    click.echo(f"Wrote the site. Open {write_site(call.project(expands=False), out).resolve().as_uri()}")


@dwa.group()
def export() -> None:
    """Describe the warehouse to another tool."""


@command(reports=False, group=export)
@_OUT
def dbt(call: Call, out: Path) -> None:
    """Write a sources.yml for core, history and marts, with descriptions, keys and freshness."""
    from dwa_core.exports.dbt import export_sources
    from dwa_core.wording import counted

    project = call.project(expands=False)
    click.echo(f"Wrote {counted(export_sources(project, out), 'table')} to {out / 'sources.yml'}.")
    if project.settings.target.type != "duckdb":
        click.echo("For `dbt source freshness`, dbt's role must be able to read dwa.runs and dwa.task_runs.")
