"""Declares the commands that take files back, and accept them."""

from collections.abc import Callable
from typing import Any, Literal

import click

from dwa_core.cli.calls import Call, command


def _decision(function: Callable[..., int]) -> click.Command:
    paths = click.argument("paths", nargs=-1, required=True)
    at = click.option(
        "--at", metavar="TIME", help="For a path with no date, the delivery of this time or day.  [default: the newest]"
    )
    dry_run = click.option("--dry-run", is_flag=True, help="Only count what would change.")
    content = click.option("--content", type=click.IntRange(1), metavar="N", help="Only this content_id of dwa.files.")
    return command()(paths(at(content(dry_run(function)))))


@_decision
def retract(call: Call, **arguments: Any) -> int:
    """Take files back, as if they had never come. PATHS are below the published location, and may be globs."""
    return _decide(call, "retracted", **arguments)


@_decision
def approve(call: Call, **arguments: Any) -> int:
    """Accept held or retracted files. PATHS are below the published location, and may be globs."""
    return _decide(call, "approved", **arguments)


def _decide(
    call: Call,
    decision: Literal["approved", "retracted"],
    paths: tuple[str, ...],
    at: str | None,
    content: int | None,
    dry_run: bool,
) -> int:
    from getpass import getuser

    from dwa_core.cli.explanations import report_decision

    with call.opened() as (embedded, progress):
        decided, status = embedded.decide(decision, paths, getuser(), at, content, dry_run=dry_run)
    return report_decision(decided, progress, status, json=call.json)
