"""Declares the commands by which one environment follows another."""

import os
from pathlib import Path

import click

from dwa_core.cli.calls import Call, command, dwa


@command()
@click.option("--force", is_flag=True, help="Take it even if it may be the original and not a copy.")
def adopt(call: Call, force: bool) -> None:
    """Take a copy of another environment's warehouse as this one's, with its rows, keys and decisions."""
    from dwa_core.cli.progress import say
    from dwa_core.deploy import adoption
    from dwa_core.ledger.json_text import as_json

    with call.opened() as (embedded, _):
        adopted = adoption.adopt(embedded.services, force=force)
    if call.json:
        click.echo(as_json(adopted))
    elif not adopted.taken_from:
        click.echo(f"The warehouse already belongs to {adopted.environment}.")
    else:
        say("adopted", f"This copy of {adopted.taken_from} now belongs to {adopted.environment}.")
        for note in adopted.notes:
            say("note", note)


@dwa.group()
def decisions() -> None:
    """Carry retractions, approvals and erasures from one environment to another."""


@command(group=decisions)
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def export(call: Call, file: Path) -> None:
    """Write the retractions, approvals and erasures to FILE. With erasures in it, keep it secret."""
    from dwa_core.ledger.json_text import as_json
    from dwa_core.runtime.shared_decisions import export_decisions
    from dwa_core.wording import counted

    with call.opened(read_only=True) as (embedded, _):
        found = export_decisions(embedded.services)
    file.parent.mkdir(parents=True, exist_ok=True)
    with open(file, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as writer:
        if found.erasures and file.is_file():
            file.chmod(0o600)
        writer.write(found.as_text())
    files, erasures = len(found.files), len(found.erasures)
    if call.json:
        click.echo(as_json({"files": files, "erasures": erasures}))
        return
    click.echo(f"Wrote {counted(files, 'decision')} on files and {counted(erasures, 'erasure')} to {file}.")
    if erasures:
        click.echo("Keep it secret: whoever has it can test whether a key was erased.")


@command(group=decisions)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def import_command(call: Call, file: Path) -> int:
    """Make the decisions in FILE here too. One on a file that has yet to land holds when it does."""
    from dwa_core.cli.explanations import report_imported
    from dwa_core.cli.reports import report_work
    from dwa_core.errors import InvalidCallError
    from dwa_core.runtime.shared_decisions import MAX_FILE_BYTES, Decisions, import_decisions

    if file.stat().st_size > MAX_FILE_BYTES:
        raise InvalidCallError(f"{file} is larger than {MAX_FILE_BYTES:,} bytes. Name a file of decisions.")
    given = Decisions.parse(file.read_bytes(), str(file))
    with call.opened() as (embedded, progress):
        imported = import_decisions(embedded.services, given)
        has_news = report_imported(imported, json=call.json)
        embedded.work()
        status = embedded.status()
    idle = "" if has_news else "All of those decisions hold here already."
    return report_work(progress, status, json=call.json, idle=idle, imported=imported)
