"""Prints a plan, with what it would do to the rows, as text, JSON or Markdown."""

import re
from collections.abc import Iterator, Sequence
from textwrap import indent

import click

from dwa_core.cli.progress import say
from dwa_core.cli.text import cell, plain, some, table, visible
from dwa_core.deploy.plan import Change
from dwa_core.ledger.json_text import as_json
from dwa_core.trials.table_changes import DataPlan, Sample, TableChange
from dwa_core.wording import counted

# GitHub takes 65,536 characters in a comment.
_MOST_CHARACTERS = 60_000
_LONGEST_VALUE = 60
_SERIOUS = ("error", "discard", "break", "rebuild", "removal")
_COUNTS = ("column", "change", "values", "current", "keys")
_SAMPLES = ("column", "key", "from", "before", "after")


def needs_rebuild(changes: Sequence[Change]) -> bool:
    """Return whether some change waits for a rebuild or a discard."""
    return any(change.kind in ("rebuild", "discard") or (change.kind == "removal" and change.sql) for change in changes)


def report_plan(changes: list[Change], data: DataPlan | None, *, shows_sql: bool, json: bool) -> None:
    if json:
        click.echo(as_json({"changes": changes} | ({"data": data} if data else {})))
        return
    for change in changes:
        say(change.kind, f"{change.name}: {_detail(change)}")
        for statement in change.sql if shows_sql else ():
            click.echo("".join(f"    {plain(line)}\n" for line in f"{statement};".splitlines()))
    for changed in data.tables if data else ():
        say("data", f"{changed.table}: {_summary(changed)}")
        for names, rows in _tables(changed):
            click.echo(indent(table(names, rows), "    "))
    for note in _notes(data) if data and changes else ():
        say("note", note)
    click.echo(_advice(changes))


def plan_as_markdown(changes: list[Change], data: DataPlan | None, environment: str | None, *, shows_sql: bool) -> str:
    """Return a pull request's comment. The project's and the data's text is only ever code in it."""
    lines = [f"### DWA plan{f' for {_code(environment)}' if environment else ''}", "", _advice(changes)]
    if changes:
        lines += ["", "| change | of | why |", "|---|---|---|"]
    for change in sorted(changes, key=lambda change: change.kind not in _SERIOUS):
        kind = f"**{change.kind}**" if change.kind in _SERIOUS else change.kind
        lines.append(f"| {kind} | {_code(change.name)} | {_code(_detail(change))} |")
    blocks = list(map(_table_as_markdown, data.tables)) if data else []
    if data and changes:
        blocks += (f"\n- {_code(note, in_table=False)}" for note in _notes(data))
    if shows_sql:
        blocks += (_sql_as_markdown(change) for change in changes if change.sql)
    return _within_limit([*lines, *blocks], len(lines))


def _table_as_markdown(change: TableChange) -> str:
    lines = ["", f"#### {_code(change.table)}", "", f"{_summary(change).capitalize()}."]
    for names, rows in _tables(change):
        lines += ["", f"| {' | '.join(names)} |", "|" + "---|" * len(names)]
        lines += (f"| {' | '.join(map(_markdown_cell, names, row))} |" for row in rows)
    return "\n".join(lines)


def _sql_as_markdown(change: Change) -> str:
    sql = "\n".join(f"    {plain(line)}" for statement in change.sql for line in f"{statement};".splitlines())
    return f"\n#### SQL of {_code(change.name)}\n\n{sql}"


def _within_limit(parts: list[str], listed: int) -> str:
    """Join as many parts as fit in a comment. The first `listed` of them list the changes."""
    size = 0
    for number, part in enumerate(parts):
        if (size := size + len(part) + 1) > _MOST_CHARACTERS:
            what = "changes and tables" if number < listed else "tables"
            return "\n".join([*parts[:number], "", f"More {what} follow. `dwa plan` shows them all."])
    return "\n".join(parts)


def _code(text: str, *, in_table: bool = True) -> str:
    """Return text as a code span, in which no markup, link or mention takes effect."""
    text = plain(text).replace("|", "\\|") if in_table else plain(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if len(fence) > 1 or not text.strip() or text.endswith("\\") else f"`{text}`"


def _markdown_cell(heading: str, value: object) -> str:
    if heading in _COUNTS[1:]:
        return f"{value:,}" if isinstance(value, int) else str(value)
    return _code(cell(value))


def _advice(changes: Sequence[Change]) -> str:
    kinds = {change.kind for change in changes}
    if "error" in kinds:
        return "Mend each error first: a deploy would pause what has one."
    if "discard" in kinds:
        return (
            "`dwa deploy --rebuild` would refuse it. Each discard says how to keep what it would lose, or give that up."
        )
    if not changes:
        return "The warehouse matches the project."
    return f"Apply it with `dwa deploy{' --rebuild' * needs_rebuild(changes)}`."


def _detail(change: Change) -> str:
    return change.detail + (f" (reads {counted(change.rows, 'row')})" if change.rows else "")


def _summary(change: TableChange) -> str:
    before, after = change.rows_before, change.rows_after
    rows = counted(after, "row") if before == after else f"{before:,} → {counted(after, 'row')}"
    if change.keys_added is None:
        return f"{rows}; its key changes, so they cannot be paired" if before and after else rows
    counts = {"changed": change.keys_changed, "added": change.keys_added, "removed": change.keys_removed}
    keys = ", ".join(f"{counted(count, 'key')} {verb}" for verb, count in counts.items() if count)
    return f"{rows}; {keys}" if keys else rows


def _tables(change: TableChange) -> Iterator[tuple[Sequence[str], list[Sequence[object]]]]:
    if change.columns:
        yield (
            _COUNTS,
            [(column.name, column.kind, column.values, column.current, column.keys) for column in change.columns],
        )
    if samples := [(column.name, *_sample(sample)) for column in change.columns for sample in column.samples]:
        places = [place for place in range(len(_SAMPLES)) if place != 2 or samples[0][2]]
        yield [_SAMPLES[place] for place in places], [[row[place] for place in places] for row in samples]


def _sample(sample: Sample) -> list[str]:
    key = ", ".join(f"{name} = {_short(value)}" for name, value in sample.key.items())
    return [key, str(sample.valid_from or "").removesuffix(" 00:00:00"), _short(sample.before), _short(sample.after)]


def _short(value: object) -> str:
    text = cell(visible(value))
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…"


def _notes(data: DataPlan) -> Iterator[str]:
    yield from data.notes
    if data.unchanged:
        yield f"No value would change in {some(data.unchanged, 10)}."
    elif not data.tables and not data.notes:
        yield "No value would change."
