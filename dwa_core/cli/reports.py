"""Prints the results of commands, as text or JSON."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click

from dwa_core.cli.progress import Progress, say
from dwa_core.cli.text import some, table
from dwa_core.ledger.json_text import as_json, json_object
from dwa_core.ledger.records import CheckResult, TaskRun
from dwa_core.ledger.services import Deployed, Loaded, TakenIn
from dwa_core.reports.status import FollowUpStatus, Status
from dwa_core.wording import counted

if TYPE_CHECKING:
    from dwa_core.authoring.draft_files import Inferred
    from dwa_core.runtime.doctor import Finding

_MOST_PROBLEMS = 20
_MOST_STRAYS = 5
_MOST_TABLE_ROWS = 10_000


def report_work(progress: Progress, status: Status, *, json: bool, idle: str, **more: object) -> int:
    """Print what needs attention after some work, and return the exit status.

    `idle` is printed if nothing happened, and `more` is added to the JSON.
    """
    events = progress.events
    if json:
        report = {
            "deployed": next((event for event in reversed(events) if isinstance(event, Deployed)), None),
            "files": [file for event in events if isinstance(event, TakenIn) for file in event.files],
            "loads": [run for event in events if isinstance(event, Loaded) for run in event.runs],
            "tasks": [event for event in events if isinstance(event, TaskRun)],
            "checks": [event for event in events if isinstance(event, CheckResult)],
            "problems": status.problems,
            "strayFiles": status.stray_files,
        }
        click.echo(as_json(report | more))
    else:
        if idle and not events and not status.problems:
            click.echo(idle)
        _report_problems(status)
    return int(bool(status.problems))


def report_status(status: Status, *, json: bool) -> int:
    """Print the state of each source, group and follow-up, and return the exit status."""
    if json:
        click.echo(as_json(status))
    else:
        for text in _status_tables(status):
            click.echo(f"{text}\n")
        for note in _status_notes(status):
            say("note", note)
        _report_problems(status)
    return int(bool(status.problems))


def _status_tables(status: Status) -> Iterator[str]:
    sources, groups, followups = [], [], []
    for source in status.sources:
        counts = source.deliveries, source.rows_read, source.rows_rejected
        sources.append((source.name, *counts, _minute(source.latest), source.new_files))
    yield table(["source", "deliveries", "rows", "rejected", "latest (UTC)", "new files"], sources)
    for group in status.groups:
        state = _with_causes(group.state, group.waits_for)
        groups.append((group.name, group.source, state, group.loaded, group.waiting, _minute(group.last_run)))
    yield table(["group", "source", "state", "loaded", "waiting", "last run (UTC)"], groups)
    for followup in status.followups:
        last = followup.outcome or "-", _minute(followup.last_run)
        followups.append((followup.name, followup.kind, followup.state, _awaited(followup), *last))
    if followups:
        yield table(["follow-up", "kind", "state", "waits for", "last result", "last run (UTC)"], followups)


def _status_notes(status: Status) -> Iterator[str]:
    for source in status.sources:
        if source.new_columns:
            yield f"{source.name}: its newest file has columns that are not declared: {source.new_columns}"[:400]
    for followup in status.followups:
        if followup.state == "idle":
            yield f"{followup.name}: {followup.detail}"
    for group in status.groups:
        if group.rows_unmatched:
            rows = counted(group.rows_unmatched, "row")
            yield f"{group.name}: a lookup has no match for {rows}. Its whenMissing says what becomes of those."
    if not status.is_deployed:
        yield "the project has changes that are not deployed. `dwa run` deploys them."


def report_checks(results: list[CheckResult], *, json: bool) -> int:
    if json or not results:
        click.echo(as_json({"checks": results}) if json else "The project has no checks.")
    return int(any(result.status in ("failed", "error") for result in results))


def _with_causes(state: str, causes: Sequence[str]) -> str:
    return f"{state} ({some(causes)})" if causes else state


def _awaited(followup: FollowUpStatus) -> str:
    return some([*followup.waits_for, *([_minute(followup.next_run)] if followup.next_run else [])]) or "-"


def _minute(moment: datetime | None) -> str:
    return moment.isoformat(" ", "minutes") if moment else "-"


def _report_problems(status: Status) -> None:
    for stray in status.stray_files[:_MOST_STRAYS]:
        say("note", f"{stray.path}: {stray.reason}")
    if (others := len(status.stray_files) - _MOST_STRAYS) > 0:
        say("note", f"and {counted(others, 'more file')} in no delivery; `dwa status --json` lists them all")
    for source in status.sources:
        if source.is_late:
            say("late", f"{source.name}: a file was expected by {_minute(source.expected_by)} UTC")
    for problem in status.problems[:_MOST_PROBLEMS]:
        group = f" (for the group {problem.group})" if problem.group else ""
        lead = {"failed": "Then", "held": f"To {problem.command[0]} it"}.get(problem.kind)
        way_out = f" {lead}: {shlex.join(['dwa', *problem.command])}" if lead else ""
        say(problem.kind, f"{problem.subject}{group}: {' '.join(problem.reason.split())}{way_out}")
    if (more := len(status.problems) - _MOST_PROBLEMS) > 0:
        say("note", f"and {counted(more, 'more problem')}; `dwa status --json` lists them all")


def report_inferred(inferred: "Inferred", *, json: bool) -> None:
    if json:
        click.echo(as_json(inferred))
        return
    for verb, names in (("wrote", inferred.written), ("copied", inferred.copied)):
        if names:
            say(verb, some(names, 6) + (" into the published folder" if verb == "copied" else ""))
    if inferred.skipped:
        say("note", f"a source matches {some(inferred.skipped)} already")
    if inferred.left_out:
        say("note", f"left out {some(inferred.left_out, 6)}, as no extension names a known format")
    for question in inferred.questions:
        say("check", question)
    click.echo("Next: dwa run")


def report_findings(findings: "Iterable[Finding]", setup: str, *, json: bool) -> int:
    seen = []
    for finding in findings:
        seen.append(finding)
        if not json:
            say("ok" if finding.is_ok else "failed", f"{finding.subject}: {finding.detail}")
    if json:
        click.echo(as_json({"findings": seen, "setupSql": setup or None}))
    elif setup:
        click.echo(f"\nThe warehouse is set up once, with:\n\n{setup}")
    return int(not all(finding.is_ok for finding in seen))


def report_rows(names: list[str], batches: Iterator[Sequence[tuple[Any, ...]]], *, json: bool) -> None:
    if json:
        separator = ""
        click.echo("[", nl=False)
        for batch in batches:
            click.echo(separator + ",\n".join(json_object(zip(names, row, strict=True)) for row in batch), nl=False)
            separator = ",\n"
        click.echo("]")
        return
    rows = list(islice(chain.from_iterable(batches), _MOST_TABLE_ROWS + 1))
    click.echo(table(names, rows[:_MOST_TABLE_ROWS]))
    if len(rows) > _MOST_TABLE_ROWS:
        click.echo(f"These are the first {_MOST_TABLE_ROWS:,} rows; --json gives them all.", err=True)
