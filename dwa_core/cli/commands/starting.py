"""Declares the commands that start a project."""

from pathlib import Path

import click

from dwa_core.cli.calls import FOLDER, Call, command


@command(reports=False)
@click.argument("folder", type=FOLDER, required=False)
def demo(call: Call, folder: Path | None) -> int:
    """Load the example shop in a new FOLDER, land a late file, take a wrong one back, and query the star schema."""
    from dwa_core.cli.demo import run_demo

    return run_demo(folder or call.folder)


@command(reports=False)
@click.argument("folder", type=FOLDER, required=False)
def init(call: Call, folder: Path | None) -> None:
    """Start an empty project in FOLDER, or here, with a .gitignore, a sample test and a GitHub Actions workflow."""
    from dwa_core.cli.repository import WORKFLOW, write_workflow
    from dwa_core.cli.starter import write_starter

    folder = folder or call.folder or Path()
    write_starter(folder)
    click.echo(
        f"Started a project in {folder.resolve()}.\n"
        "Draft it from sample files with `dwa infer FILE…`, or uncomment the example in each folder. Then `dwa run`."
    )
    if proper := write_workflow(folder):
        click.echo(f"GitHub finds {WORKFLOW} only as {proper}. Move it there, and set its working-directory.")


@command()
@click.argument("given", metavar="FILES... | URL TABLES...", nargs=-1, required=True)
@click.option("--encoding", default="utf-8", show_default=True, help="What the CSV and JSON files are saved as.")
@click.option("--header", metavar="NAME", multiple=True, help="A column's name, where the header is in doubt.")
@click.option("--key", metavar="NAME", multiple=True, help="A field of the key, in the files that have all of them.")
def infer(call: Call, given: tuple[str, ...], encoding: str, header: tuple[str, ...], key: tuple[str, ...]) -> None:
    """Draft sources, objects, relations and groups from sample FILES or folders, or from a database's TABLES.

    Files are copied into a local published folder. Tables are drafted from their columns and keys. Nothing is
    overwritten, and what only you can know is listed.
    """
    from dwa_core.cli.reports import report_inferred

    # A URL may have a password, so no message repeats one.
    if "://" in given[0] or given[0].startswith("${"):
        from dwa_core.authoring.source_tables import infer_tables

        if key:
            raise click.UsageError("--key is for files. A table is drafted with the key that its database declares.")
        inferred = infer_tables(call.project(expands=False), given[0], given[1:])
    elif any("://" in name or ("@" in name and not Path(name).exists()) for name in given):
        raise click.UsageError("Name files that exist, or first a URL such as postgresql://user@host/database.")
    else:
        from dwa_core.authoring import inferring

        files = [click.Path(exists=True).convert(name, None, None) for name in given]
        inferred = inferring.infer(
            call.project(expands=False), [Path(str(file)) for file in files], encoding, header, key
        )
    report_inferred(inferred, json=call.json)


@command(reports=False)
def advise(call: Call) -> None:
    """Choose a loading pattern, by answering a few questions."""
    from dwa_core.cli import advice

    advice.advise()
