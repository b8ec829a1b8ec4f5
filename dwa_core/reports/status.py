"""Reports what is loaded, held and waiting."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from typing import Any, Literal, get_args

from dwa_core.deploy.reading import readable_ledger
from dwa_core.followups.runs import running_among
from dwa_core.frozen import frozen
from dwa_core.ledger.clock import now
from dwa_core.ledger.contents import BEYOND_APPROVAL, Hold
from dwa_core.ledger.ledger import Ledger, names_of, paused_in
from dwa_core.ledger.messages import follow_up
from dwa_core.ledger.queries import Query
from dwa_core.ledger.records import Applied, Failure, File, Header
from dwa_core.ledger.services import Services
from dwa_core.ledger.standings import Standings
from dwa_core.project.resolve.cautions import why_idle
from dwa_core.project.resolve.graph import Kind, Node
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.source import Source
from dwa_core.publish.discovery import Listing, Stray
from dwa_core.publish.remedies import Remedies, is_readable, remedies_of
from dwa_core.warehouse.interfaces import Row

State = Literal["idle", "current", "held", "ready", "running", "waiting", "blocked", "paused", "failed"]


@frozen
class SourceStatus:
    name: str
    new_files: int
    expected_by: datetime | None
    is_late: bool
    deliveries: int = 0
    rows_read: int = 0
    rows_rejected: int = 0
    latest: datetime | None = None
    new_columns: str | None = None
    """The columns of its newest file that are not declared."""


@frozen
class GroupStatus:
    name: str
    source: str
    state: State
    loaded: int
    waiting: int
    waits_for: tuple[str, ...]
    last_run: datetime | None
    rows_unmatched: int = 0
    """The rows that name a key which a lookup does not find."""


@frozen
class FollowUpStatus:
    name: str
    kind: Kind
    state: State
    waits_for: tuple[str, ...]
    last_run: datetime | None
    outcome: str | None
    detail: str | None
    next_run: datetime | None


@frozen
class StatusProblem:
    """This is something held, paused or failed, with the command that gets it going again."""

    kind: Literal["held", "paused", "failed"]
    subject: str
    """A file's path if it is held; else the sources, objects, groups or follow-ups concerned."""
    reason: str
    command: tuple[str, ...]
    """The arguments of the `dwa` command that takes the work up again, or ends a hold."""
    group: str | None = None
    """The group, if the delivery is held for that one only."""
    source: str | None = None
    """The source, if the file is held for all groups."""
    remedies: Remedies | None = None
    """What can be done about a held file."""


@frozen
class NamedStatus:
    name: str
    state: State
    problems: list[StatusProblem]
    waits_for: tuple[str, ...]


@frozen
class Status:
    is_deployed: bool
    """False while the project has changes that the warehouse has not seen."""
    sources: list[SourceStatus]
    groups: list[GroupStatus]
    followups: list[FollowUpStatus]
    problems: list[StatusProblem]
    stray_files: list[Stray]

    def of(self, name: str) -> NamedStatus:
        """Return the least advanced state among the source, groups or follow-up that a name stands for."""
        groups = [group for group in self.groups if name in (group.name, group.source)]
        subjects = {str(Ref("source", name)), follow_up(name), *(str(Ref("group", group.name)) for group in groups)}
        problems = [
            problem
            for problem in self.problems
            if problem.subject in subjects or str(Ref("group", problem.group or "")) in subjects
        ]
        states: list[State] = ["current", *(group.state for group in groups), *(problem.kind for problem in problems)]
        followups = [followup for followup in self.followups if followup.name == name]
        states += [followup.state for followup in followups]
        awaited = [
            *(own for group in groups for own in group.waits_for),
            *(own for followup in followups for own in followup.waits_for),
        ]
        return NamedStatus(name, max(states, key=get_args(State).index), problems, tuple(dict.fromkeys(awaited)))


def read_status(
    services: Services, listing: Listing, *, counts_new_files: bool = True, has_deployed: bool = False
) -> Status:
    """Return the status. A caller that `has_deployed` knows that there is a ledger, which spares a query."""
    project = services.project
    sources = [published.source for published in project.sources.values()]
    with ExitStack() as stack:
        if has_deployed:
            ledger, has_ledger = stack.enter_context(services.ledger()), True
        else:
            ledger, header = stack.enter_context(readable_ledger(services, remembers=True))
            has_ledger = header is not None
        new = listing.new_files(sources, ledger if has_ledger else None) if counts_new_files else {}
        state = _LedgerState(services, ledger, has_ledger)
    return Status(
        is_deployed=state.header is not None and state.header.fingerprint == services.fingerprint,
        sources=[state.of_source(source, len(new.get(source.name, []))) for source in sources],
        groups=[state.of_group(name, group.source.name) for name, group in project.groups.items()],
        followups=[
            state.of_followup(node) for node in sorted(project.graph.nodes.values(), key=lambda node: node.rank)
        ],
        problems=list(state.problems()),
        stray_files=listing.strays(sources),
    )


def _queries(ledger: Ledger, project: Project) -> dict[str, Query]:
    """Return the queries that every status needs, which an engine may be sent as one."""
    macros = ledger.macros
    summary = ["source", "deliveries", "rows_read", "rows_rejected", "latest", "new_columns"]
    queries = {
        "header": ledger.query_of(Header),
        "sources": Query(macros.source_summaries(), summary),
        "loaded": Query(macros.loaded_counts(), ["mapping_group", "delivery_count", "rows_unmatched"]),
        "runs": Query(macros.latest_runs(), ["mapping_group", "started_at"]),
        "failures": ledger.query_of(Failure, ["kind", "name", "reason"]),
        "paused": ledger.paused_query(),
        "held_files": ledger.query_of(File, status="held", source=list(project.sources)),
        "held": Query(macros.holding(list(project.groups)), names_of(Applied)),
    }
    if any(published.source.expect_every for published in project.sources.values()):
        queries["latest_files"] = Query(macros.latest_files(), ["source", "modified_at"])
    return queries


class _LedgerState:
    def __init__(self, services: Services, ledger: Ledger, has_ledger: bool) -> None:
        self._project = project = services.project

        queries = _queries(ledger, project)
        self._standings, answers = (
            Standings.read_with(ledger, project, list(queries.values()))
            if has_ledger
            else (Standings(project, {}, []), [])
        )
        found = defaultdict(list, zip(queries, answers, strict=False))
        self.header = Header(**found["header"][0]) if found["header"] else None

        def by(key: str, rows: list[Row]) -> dict[str, dict[str, Any]]:
            return {row.pop(key): row for row in rows}

        macros = ledger.macros
        self._sources, self._latest_files = by("source", found["sources"]), by("source", found["latest_files"])
        self._loaded, self._runs = by("mapping_group", found["loaded"]), by("mapping_group", found["runs"])
        self._failures = {Ref(row["kind"], row["name"]): row["reason"] for row in found["failures"]}
        self._paused = paused_in(found["paused"])
        self._held_files = [File(**row) for row in found["held_files"]]
        self._held = [Applied(**row) for row in found["held"]]
        self._holding = {applied.mapping_group for applied in self._held if applied.held}
        paths = {
            *(file.path for file in self._held_files),
            *(own.path for applied in self._held for own in applied.held),
        }
        rows = ledger.session.query(macros.newest_files(sorted(paths))) if paths else []
        self._newest = {(row["source"], row["path"]): row["delivery_time"] for row in rows}
        contents = sorted({own.content_id for applied in self._held for own in applied.held})
        files = ledger.read(File, content_id=contents, status=["accepted", "replaced"]) if contents else []
        self._held_by_groups = {(file.source, file.content_id, file.slot): file for file in files}
        self._running = running_among(services, (node.name for node in self._standings.ready()))

    def of_source(self, source: Source, new_files: int) -> SourceStatus:
        """Return a source's status. One that has never delivered is expected from the latest deploy on."""
        since = self._latest_files.get(source.name, {}).get("modified_at") or (self.header and self.header.deployed_at)
        expected_by = since + source.expect_every if since and source.expect_every else None
        is_late = bool(expected_by and expected_by <= now() and not new_files)
        return SourceStatus(source.name, new_files, expected_by, is_late, **self._sources.get(source.name, {}))

    def of_group(self, name: str, source: str) -> GroupStatus:
        waiting, flow = self._standings.flows[source].deliveries.get(name, 0), self._standings.of[source]
        state: State = "current"
        if Ref("group", name) in self._paused:
            state = "paused"
        elif Ref("group", name) in self._failures:
            state = "failed"
        elif waiting:
            state = "blocked" if flow.state == "blocked" else "waiting"
        elif name in self._holding:
            state = "held"
        loaded, last_run = (
            self._loaded.get(name, {}).get("delivery_count", 0),
            self._runs.get(name, {}).get("started_at"),
        )
        unmatched = self._loaded.get(name, {}).get("rows_unmatched") or 0
        return GroupStatus(name, source, state, loaded, waiting, flow.waits_for if waiting else (), last_run, unmatched)

    def of_followup(self, node: Node) -> FollowUpStatus:
        own, standing = self._standings.progress[node.name], self._standings.of[node.name]
        state: State = "running" if node.name in self._running else standing.state
        detail = own.reason
        if state == "current" and (reason := why_idle(node, self._project, has_run=bool(own.ran_at))):
            state, detail = "idle", reason
        return FollowUpStatus(
            node.name, node.kind, state, standing.waits_for, own.ran_at, own.outcome, detail, own.due_at
        )

    def problems(self) -> Iterator[StatusProblem]:
        by_pause: dict[tuple[str | None, str], list[Ref]] = {}
        for ref, paused in sorted(self._paused.items()):
            by_pause.setdefault((paused.pause, paused.reason or ""), []).append(ref)
        for (kind, reason), refs in by_pause.items():
            # The groups among them, as those are what users see waiting.
            subject = ", ".join(map(str, [ref for ref in refs if ref.kind == "group"] or refs))
            yield StatusProblem("paused", subject, reason, ("run",) if kind == "engine" else ("deploy", "--rebuild"))
        for ref, reason in sorted(self._failures.items()):
            yield StatusProblem("failed", str(ref), reason, ("rerun", ref.name) if ref.name else ("run",))
        for name, node in self._project.graph.nodes.items():
            own = self._standings.progress[name]
            if own.outcome == "failed" and node.kind != "check" and not self._standings.is_asked(name):
                yield StatusProblem("failed", follow_up(name), f"{own.reason}.", ("rerun", name))
        for file in sorted(self._held_files, key=lambda file: (file.path, file.file_id)):
            source = self._project.sources[file.source].source
            reason, command = self._way_out(
                source, file.path, file.content_id, file.delivery_time, file.reason or "", is_readable(source, file)
            )
            remedies = remedies_of(source, file, [], is_paused=source.ref in self._paused)
            yield StatusProblem("held", file.path, reason, command, source=file.source, remedies=remedies)
        holds = [(hold, applied) for applied in self._held for hold in applied.held]
        for hold, applied in sorted(holds, key=lambda pair: (pair[0].path, pair[1].mapping_group)):
            source, may_approve = self._project.groups[applied.mapping_group].source, hold.kind not in BEYOND_APPROVAL
            reason, command = self._way_out(
                source, hold.path, hold.content_id, applied.delivery_time, hold.reason, may_approve
            )
            yield StatusProblem(
                "held",
                hold.path,
                reason,
                command,
                applied.mapping_group,
                remedies=self._remedies(source, applied, hold),
            )

    def _remedies(self, source: Source, applied: Applied, hold: Hold) -> Remedies | None:
        """Return what can be done about a hold, or None if the file is retracted and its group is only paused."""
        if not (file := self._held_by_groups.get((source.name, hold.content_id, applied.slot))):
            return None
        return remedies_of(source, file, [(applied.mapping_group, hold)], is_paused=source.ref in self._paused)

    def _way_out(
        self, source: Source, path: str, content_id: int, time: datetime, reason: str, may_approve: bool
    ) -> tuple[str, tuple[str, ...]]:
        """Return a hold's reason, and the command that ends it short of correcting the file."""
        verb = "approve" if may_approve else "retract"
        if (masked := self._project.path_mask(path)) != path:
            return reason, (verb, masked, "--content", str(content_id))
        if (pattern := source.pattern_of(path)) is None or pattern.is_dated:
            return reason, (verb, path)
        if self._newest.get((source.name, path), time) <= time:
            return reason, (verb, path, "--at", time.isoformat("T", "seconds"))
        # At an undated path new bytes are a new delivery, and only a person knows whether they correct this one.
        note = "A newer file has since taken its place, as a delivery of its own. "
        note += "If that has made up for it, retract this one."
        return f"{reason} {note}", ("retract", path, "--content", str(content_id))
