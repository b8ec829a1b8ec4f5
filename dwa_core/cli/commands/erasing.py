"""Declares the command that erases what is known of a key."""

import csv
from itertools import islice
from typing import TextIO

import click

from dwa_core.cli.calls import Call, command
from dwa_core.errors import InvalidCallError


@command()
@click.argument("name", metavar="OBJECT")
@click.argument("parts", metavar="[KEY]...", nargs=-1)
@click.option(
    "--from-file",
    type=click.File(encoding="utf-8-sig"),
    metavar="FILE",
    help="A CSV with one key on each line, and no header. Use - for standard input.",
)
@click.option("--dry-run", is_flag=True, help="Only show where the keys are.")
@click.option("--withdraw", is_flag=True, help="Take back the erasure of mistyped keys, which no row has had.")
def erase(
    call: Call, name: str, parts: tuple[str, ...], from_file: TextIO | None, dry_run: bool, withdraw: bool
) -> int:
    """Forget what is known of each KEY, in all history and in files that come later. This cannot be undone.

    Give the parts of a key that has several one after another.
    """
    from getpass import getuser

    from dwa_core.cli.explanations import report_erased
    from dwa_core.cli.reports import report_work
    from dwa_core.deploy.deploy import deploy
    from dwa_core.ledger.json_text import as_json
    from dwa_core.runtime import erasing

    if not parts and not from_file:
        raise click.UsageError("Give the keys, or --from-file.")
    with call.opened() as (embedded, progress):
        width = len(erasing.entity_named(embedded.services.project, name).key)
        keys = [list(parts[start : start + width]) for start in range(0, len(parts), width)]
        keys += _read(from_file, erasing.MOST_KEYS + 1) if from_file else []
        if not dry_run:
            deploy(embedded.services)
        erased = erasing.erase(embedded.services, name, keys, getuser(), dry_run=dry_run, withdraw=withdraw)
        embedded.work()
        status = None if dry_run else embedded.status()
        is_finished = erasing.are_finished(embedded.services)
    if not call.json:
        report_erased(erased, withdraw=withdraw, is_finished=is_finished or dry_run)
    if status:
        exit_status = report_work(progress, status, json=call.json, idle="", erased=erased, isFinished=is_finished)
        return exit_status or int(not is_finished)
    if call.json:
        click.echo(as_json(erased))
    return 0


def _read(file: TextIO, most: int) -> list[list[str]]:
    try:
        return list(islice(filter(None, csv.reader(file, strict=True)), most))
    except (csv.Error, UnicodeDecodeError):
        raise InvalidCallError(f"{file.name} is not a CSV file in UTF-8. Save it so, with one key a line.") from None
