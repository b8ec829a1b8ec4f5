"""Prints decisions, erasures, timelines, lineage and the marts' settings, as text or JSON."""

import re
from typing import TYPE_CHECKING, Literal

import click

from dwa_core.cli.progress import Progress, say
from dwa_core.cli.reports import report_work
from dwa_core.cli.text import cell, plain, some, table
from dwa_core.ledger.json_text import as_json
from dwa_core.project.resolve.project import Project
from dwa_core.reports.configurations import effective_settings
from dwa_core.reports.key_accounts import Deletion, UnloadedRow
from dwa_core.reports.lineage import Edge, End
from dwa_core.reports.status import Status
from dwa_core.reports.why import Offer, Origin, Timeline
from dwa_core.runtime.decisions import Decided
from dwa_core.wording import counted

if TYPE_CHECKING:
    from dwa_core.runtime.erasing import Erased
    from dwa_core.runtime.shared_decisions import Imported


def report_decision(decided: Decided, progress: Progress, status: Status, *, json: bool) -> int:
    """Print what a retraction or an approval did or would do, and return the exit status."""
    if decided.differences is None:
        if decided.paths and not json:
            say(decided.decision, some(decided.paths))
            for note in decided.notes:
                say("note", note)
        idle = "" if decided.paths else f"There is nothing to be {decided.decision}."
        return report_work(
            progress, status, json=json, idle=idle, notes=decided.notes, **{decided.decision: decided.paths}
        )
    if json:
        click.echo(as_json(decided))
        return 0
    click.echo(f"Would be {decided.decision}: {plain(some(decided.paths, 10)) or 'nothing'}.")
    for note in decided.notes:
        say("note", note)
    if decided.differences:
        names = ["group", "object", "keys added", "changed", "removed", "versions added", "removed"]
        click.echo(table(names, [list(vars(difference).values()) for difference in decided.differences]))
    return 0


def report_imported(imported: "Imported", *, json: bool) -> bool:
    """Print the decisions that an import has made, unless the report is JSON. Return whether there were any."""
    decided = {"retracted": imported.retracted, "approved": imported.approved}
    lines = [(verb, some(paths)) for verb, paths in decided.items() if paths]
    if imported.waiting:
        lines.append(("waiting", f"{some(imported.waiting)}: decided on arrival"))
    if imported.erasures:
        lines.append(("erased", counted(imported.erasures, "erasure")))
    if not json:
        for verb, text in [*lines, *(("note", note) for note in imported.notes)]:
            say(verb, text)
    return bool(lines)


def report_erased(erased: "Erased", *, withdraw: bool, is_finished: bool) -> None:
    """Print what an erasure did or would do, and what is out of its reach."""
    keys = f"{counted(erased.keys, 'key')} of {erased.object}"
    if withdraw:
        click.echo(f"{'Would withdraw' if erased.is_dry_run else 'Withdrew'} the erasure of {keys}.")
        return
    before = f", of which {erased.already_erased:,} had been before" if erased.already_erased else ""
    click.echo(f"{'Would erase' if erased.is_dry_run else 'Erased'} {keys}{before}.")
    if erased.tables:
        click.echo(table(["table", "rows"], [(found.table, found.rows) for found in erased.tables]))
    if erased.unknown:
        fix = "Check the spelling" if erased.is_dry_run else "If it is mistyped, run this again with --withdraw"
        say(
            "unknown", f"{some(erased.unknown, 20)}: no row has such a key yet. It is erased in files that come. {fix}."
        )
    if not is_finished:
        say("waiting", "A load or a mart that is stopped has yet to follow. Mend it, and the next run finishes this.")
    click.echo("Out of DWA's reach:")
    for line in (*(f"The landed file {path}" for path in erased.files), *erased.out_of_reach):
        click.echo(f"  {plain(line)}")


def report_timeline(timeline: Timeline, *, json: bool) -> None:
    if json:
        click.echo(as_json(timeline))
        return
    click.secho(
        plain(f"{timeline.object} {', '.join(f'{name} = {value}' for name, value in timeline.key.items())}"), bold=True
    )
    for version, following in zip(timeline.versions, [*timeline.versions[1:], None], strict=False):
        click.secho(
            f"\nfrom {version.valid_from}" + (f" until {version.valid_to}" if version.valid_to else ""), fg="cyan"
        )
        rows = [
            (origin.column, cell(origin.winner.value), _place(origin.winner), _rivals(origin))
            for origin in version.values
        ]
        width = 3 + any(row[3] for row in rows)
        click.echo(table(["column", "value", "from", "won against"][:width], [row[:width] for row in rows]))
        if version.valid_to and (not following or following.valid_from != version.valid_to):
            causes = "; ".join(f"{_file(cause)}: {cause.reason}" for cause in version.deleted_by)
            ended = f"ended at {version.valid_to}: {version.ended_by}"
            deleted = f"deleted at {version.valid_to}" + f" by {causes}" * bool(causes)
            click.secho(f"\n{plain(ended if version.ended_by else deleted)}", fg="yellow")
    if timeline.unloaded_rows:
        click.secho("\nrows that gave no version", fg="cyan")
        unloaded = [
            (_file(unloaded_row), unloaded_row.outcome, unloaded_row.reason) for unloaded_row in timeline.unloaded_rows
        ]
        click.echo(table(["from", "outcome", "as"], unloaded))
    if timeline.notes:
        click.echo("\n" + "\n".join(map(plain, timeline.notes)))


def _file(origin: Offer | Deletion | UnloadedRow) -> str:
    return f"{origin.group}: {origin.path}" + f", row {origin.row}" * (origin.row is not None)


def _place(offer: Offer) -> str:
    others = f" (with {'; '.join(offer.also_from)})" * bool(offer.also_from)
    return _file(offer) + others + f", since {offer.since}" * bool(offer.since)


def _rivals(origin: Origin) -> str:
    beaten = [f"{cell(offer.value)} from {_place(offer)}: {offer.reason}" for offer in origin.beaten]
    return "; ".join([*beaten, *(f"then given by {_place(offer)}" for offer in origin.confirmed_by)])


def report_lineage(edges: list[Edge], form: Literal["text", "json", "mermaid"]) -> None:
    if form == "json":
        click.echo(as_json({"edges": edges}))
    elif form == "text":
        rows = [
            (str(edge.origin or "-"), str(edge.destination), edge.kind, edge.via, edge.detail or "") for edge in edges
        ]
        click.echo(table(["from", "to", "how", "via", ""], rows))
    else:
        click.echo(_mermaid(edges))


def _mermaid(edges: list[Edge]) -> str:
    ends = dict.fromkeys(end for edge in edges for end in (edge.origin, edge.destination) if end)
    ids, tables = {end: f"c{number}" for number, end in enumerate(ends)}, dict[tuple[str, str], list[End]]()
    for end in ends:
        tables.setdefault((end.layer, end.table), []).append(end)
    lines = ["flowchart LR"]
    for number, ((_, name), columns) in enumerate(tables.items()):
        lines += [
            f"  subgraph t{number}[{_label(name)}]",
            *(f"    {ids[end]}[{_label(end.column)}]" for end in columns),
            "  end",
        ]
    for edge in edges:
        if edge.origin:
            arrow = {"copy": "-->", "calculation": "-->|calculation|"}.get(edge.kind, f"-.->|{edge.kind}|")
            lines.append(f"  {ids[edge.origin]} {arrow} {ids[edge.destination]}")
    return "\n".join(lines)


def _label(text: str) -> str:
    """Return a quoted label. Anything that Mermaid or HTML could take for markup is written by its number."""
    return '"' + re.sub(r"[^\w .-]", lambda found: f"#{ord(found[0])};", text) + '"'


def report_configurations(project: Project, mart: str | None, *, json: bool) -> None:
    settings = effective_settings(project, mart)
    if json:
        click.echo(as_json({"configurations": settings}))
    elif not settings:
        click.echo("The project has no marts.")
    else:
        rows = [
            (
                setting.mart,
                f"{setting.configuration}_{setting.field}",
                setting.value,
                setting.level,
                setting.place or "",
            )
            for setting in settings
        ]
        click.echo(table(["mart", "setting", "value", "level", "set in"], rows))
