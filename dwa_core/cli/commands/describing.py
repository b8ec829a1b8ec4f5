"""Declares the commands that read the project, and need no warehouse."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dwa_core.cli.calls import FOLDER, Call, command

if TYPE_CHECKING:
    from dwa_core.reports.lineage import Kind


@command()
def validate(call: Call) -> None:
    """Check the project, and report every problem with its file, line and fix."""
    from dwa_core.ledger.clock import now
    from dwa_core.ledger.json_text import as_json
    from dwa_core.project.resolve.cautions import cautions
    from dwa_core.wording import counted

    project = call.project(is_strict=True)
    notes = cautions(project, now())
    objects = [entity for entity in project.entities.values() if not entity.is_pair]
    counts = {"source": len(project.sources), "object": len(objects), "group": len(project.groups)}
    counts |= Counter(node.kind if node.kind in ("check", "mart") else "task" for node in project.graph.nodes.values())
    if call.json:
        click.echo(as_json({"problems": [], "cautions": notes} | {f"{noun}s": count for noun, count in counts.items()}))
    else:
        for note in notes:
            click.secho(f"{note}\n", fg="yellow")
        click.echo(f"The project is valid: {', '.join(counted(count, noun) for noun, count in counts.items())}.")


@command()
@click.argument("name", required=False)
@click.option("--mermaid", is_flag=True, help="Write a Mermaid flowchart.")
@click.option(
    "--kind",
    type=click.Choice(["source", "group", "object", "mart"]),
    help="What NAME is, if several things have that name.",
)
def lineage(call: Call, name: str | None, mermaid: bool, kind: "Kind | None") -> None:
    """Show which fields each column comes from: all, or those around NAME, such as Order or Order.Status."""
    from dwa_core.cli.explanations import report_lineage
    from dwa_core.reports.lineage import lineage

    report_lineage(
        lineage(call.project(expands=False), name, kind), "json" if call.json else "mermaid" if mermaid else "text"
    )


@command()
@click.argument("mart", required=False)
def configurations(call: Call, mart: str | None) -> None:
    """Show the technical columns' settings as they hold for each mart, or for MART, and where each was set."""
    from dwa_core.cli.explanations import report_configurations

    report_configurations(call.project(expands=False), mart, json=call.json)


@command(reports=False)
@click.option("--dialect", metavar="NAME", help="The engine to write for.  [default: the project's target]")
@click.option("--out", type=FOLDER, required=True, metavar="DIR", help="The folder to write to.")
def sql(call: Call, dialect: str | None, out: Path) -> None:
    """Write all DDL and load SQL, with no connection."""
    from dwa_core.reports.scripts import offline_dialect, scripts
    from dwa_core.wording import counted

    project = call.project(expands=False)
    files = scripts(project, offline_dialect(project, dialect))
    for name, text in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text(text, encoding="utf-8", newline="\n")
    click.echo(f"Wrote {counted(len(files), 'script')} to {out}.")
