"""Shows the work as it goes: progress in a terminal, and a summary of each step."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import click

from dwa_core.cli.terminal import LiveLines, is_terminal
from dwa_core.cli.text import plain, some
from dwa_core.ledger.records import CheckResult, Run, TaskRun
from dwa_core.ledger.services import Deployed, Dropped, Event, Loaded, Observer, TakenIn, Undelivered
from dwa_core.warehouse.meters import Meter
from dwa_core.wording import counted

_COLOURS = {
    **dict.fromkeys(("held", "paused", "late", "warned", "finding", "rebuild", "removal"), "yellow"),
    **dict.fromkeys(("failed", "error", "discard", "break"), "red"),
    **dict.fromkeys(("note", "check"), "cyan"),
}


class Progress(Observer):
    """Prints each event as it happens, and keeps it for the command's report."""

    def __init__(self, *, prints: bool = True) -> None:
        self.events: list[Event] = []
        self._prints, self._live, self._is_watched = prints, LiveLines(), is_terminal(sys.stderr)

    @contextmanager
    def working(self, activity: str) -> Iterator[Meter]:
        meter = Meter(activity, self._is_watched)
        with self._live.showing(meter) if self._is_watched else nullcontext():
            yield meter

    def report(self, event: Event) -> None:
        self.events.append(event)
        if self._prints:
            with self._live.cleared():
                for verb, text in _lines(event):
                    say(verb, text)


def say(verb: str, text: str) -> None:
    """Print a line that starts with a coloured word, such as `loaded` or `held`."""
    colour = _COLOURS.get(verb, "green")
    click.echo(f"{click.style(f'{verb:<9}', fg=colour, bold=True)} {plain(text)}")


def _lines(event: Event) -> Iterator[tuple[str, str]]:
    match event:
        case Deployed():
            for verb, names in (("added", event.added), ("changed", event.changed), ("rebuilt", event.rebuilt)):
                if names:
                    yield verb, some(names) if len(names) <= 3 else _by_kind(names)
            yield from (("note", note) for note in event.notes)
        case TaskRun() if event.status == "succeeded":
            yield "ran", f"{event.name} in {event.seconds:.2f} s"
        case CheckResult():
            has_example = event.status != "passed" and event.sample_rows != "[]"
            example = (
                f", such as {json.dumps(json.loads(event.sample_rows)[0], ensure_ascii=False)}" if has_example else ""
            )
            yield {"failed": "finding"}.get(event.status, event.status), f"{event.name}: {event.detail}{example}"
        case Dropped():
            yield "dropped", f"{event.subject}: {event.detail}"
        case Undelivered():
            yield "note", f"an alert was not sent, and is tried again on the next run: {event.reason}"
        case TakenIn():
            yield from _taken_in(event)
        case Loaded():
            yield from (("loaded", _summary(run)) for run in event.runs if run.status == "loaded")
            if event.replayed:
                yield "note", f"{event.group}: history is repaired through {counted(event.replayed, 'later delivery')}"


def _by_kind(names: list[str]) -> str:
    kinds = [name.partition(" ")[0] for name in names]
    return ", ".join(counted(kinds.count(kind), kind) for kind in dict.fromkeys(kinds))


def _taken_in(event: TakenIn) -> Iterator[tuple[str, str]]:
    files = event.files
    what = files[0].path if len(files) == 1 else counted(len(files), "file")
    yield (
        "read",
        f"{event.source}: {what}, {counted(sum(file.rows_read for file in files), 'row')} in {event.seconds:.2f} s",
    )
    if ignored := list(dict.fromkeys(file.ignored_columns for file in files if file.ignored_columns)):
        yield "note", f"{event.source}: columns that are not declared are ignored: {some(ignored)[:300]}"


def _summary(run: Run) -> str:
    counts = {
        "read": run.rows_read,
        "new": run.keys_new,
        "changed": run.keys_changed,
        "deleted": run.keys_deleted,
        "rejected": run.rows_rejected,
    }
    counts |= {
        name: count for name, count in (("filtered", run.rows_filtered), ("duplicate", run.rows_collapsed)) if count
    }
    figures = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    return f"{run.mapping_group} → {run.object_name}: {figures} in {run.seconds:.2f} s"
