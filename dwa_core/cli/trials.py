"""Prints the results of `dwa test`, as text or JSON."""

from collections.abc import Iterable
from textwrap import indent

import click

from dwa_core.cli.progress import say
from dwa_core.cli.text import plain, table, visible
from dwa_core.ledger.json_text import as_json
from dwa_core.trials.expectations import RowDifference
from dwa_core.trials.testing import TestResult
from dwa_core.wording import counted

_MOST_ROWS = 20


def report_tests(results: Iterable[TestResult], *, json: bool) -> int:
    """Print each result as it comes, and return the exit status."""
    done = []
    for result in results:
        done.append(result)
        if not json:
            _report_test(result)
    failed = sum(not result.is_passed for result in done)
    if json:
        click.echo(as_json({"tests": done, "passed": len(done) - failed, "failed": failed}))
    elif not done:
        click.echo("There are no tests. Write them in tests/, as docs/teams.md shows.")
    else:
        click.echo(
            f"{failed:,} of {counted(len(done), 'test')} failed." if failed else f"{counted(len(done), 'test')} passed."
        )
    return int(bool(failed))


def _report_test(result: TestResult) -> None:
    if result.is_passed:
        say("passed", result.name)
    else:
        say("failed", f"{result.name} ({result.file}:{result.line})")
    for text in [*map(plain, result.errors), *map(_rows, result.differences), *map(plain, result.notes)]:
        click.echo(indent(text, "    "))


def _rows(difference: RowDifference) -> str:
    sides = {"expected": difference.missing, "found": difference.unexpected}
    rows = [(side, *map(visible, row)) for side, side_rows in sides.items() for row in side_rows[:_MOST_ROWS]]
    more = [
        f"and {len(side_rows) - _MOST_ROWS:,} more {side}"
        for side, side_rows in sides.items()
        if side_rows[_MOST_ROWS:]
    ]
    return "\n".join([table([difference.subject, *difference.columns], rows), *more])
