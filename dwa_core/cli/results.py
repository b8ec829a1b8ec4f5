"""Saves the rows of `dwa query` to a file, or pipes them on as CSV."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from dwa_core.cli.calls import Call
from dwa_core.cli.terminal import is_terminal
from dwa_core.cli.text import plain
from dwa_core.exports.files import replacing
from dwa_core.exports.results import FileFormat, format_of, require_no_warehouse, save_result
from dwa_core.ledger.json_text import as_json
from dwa_core.wording import counted


def save_query(call: Call, sql: str, out: Path | None, form: FileFormat | None, *, is_verbatim: bool) -> None:
    form = format_of(out, form)
    if call.json and not out:
        raise click.UsageError("Give either --format or --json, or name a file with --out.")
    if out:
        with call.opened(read_only=True) as (embedded, _):
            require_no_warehouse(embedded.services, out)
            with replacing(out) as draft:
                saved = save_result(embedded.services, sql, form, draft, is_verbatim=is_verbatim)
        # Where the file is standard output itself, this must not end up among its rows.
        said = as_json(saved) if call.json else f"Wrote {counted(saved.rows, 'row')} to {out}."
        click.echo(said, err=not out.is_file())
    else:
        with TemporaryDirectory() as scratch:
            with call.opened(read_only=True) as (embedded, _):
                saved = save_result(
                    embedded.services, sql, form, draft := Path(scratch) / "draft", is_verbatim=is_verbatim
                )
            _print(draft)
    if saved.guarded and not call.json:
        texts = counted(saved.guarded, "text")
        click.echo(
            f"Put a ' before {texts} that a spreadsheet would run. --verbatim leaves them as they are.", err=True
        )


def _print(path: Path) -> None:
    """Copy a file to standard output. A terminal is sent no control character."""
    with path.open("rb") as file:
        if is_terminal(sys.stdout):
            for line in file:
                click.echo(plain(line.decode().removesuffix("\n")))
        else:
            shutil.copyfileobj(file, sys.stdout.buffer)
