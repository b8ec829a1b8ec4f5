"""Works out where each source and follow-up stands, from the ledger's stamps alone, so no message matters."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from typing import Literal, NamedTuple

from dwa_core.frozen import frozen
from dwa_core.ledger.clock import now
from dwa_core.ledger.horizons import Horizons
from dwa_core.ledger.ledger import Ledger, names_of
from dwa_core.ledger.owed import LookupWindows, are_sealed_rows_owed, looked_up, owed_for_lookups
from dwa_core.ledger.queries import Query
from dwa_core.ledger.records import Progress
from dwa_core.project.resolve.graph import Node
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Group
from dwa_core.project.spec.refs import PROJECT, Ref
from dwa_core.warehouse.interfaces import Row

_MOVING, _STOPPED = ("ready", "running", "waiting"), ("blocked", "paused", "failed")


class Stamps(NamedTuple):
    """This is what the ledger says of one source, object, group or follow-up."""

    stamp: int = 0
    requests: int = 0
    definition: int | None = None
    needs_repair: bool = False
    is_paused: bool = False
    has_failed: bool = False
    owed: int = 0
    due_at: datetime | None = None
    logged_since: int = 0
    horizon: datetime | None = None
    """A source has one if it has sealed deliveries, and a group if it has read those."""
    lookups: str | None = None

    @property
    def is_stopped(self) -> bool:
        return self.is_paused or self.has_failed


@dataclass
class Flow:
    """A flow is a source with its groups."""

    own: Stamps
    groups: dict[str, Stamps] = field(default_factory=dict)

    @property
    def deliveries(self) -> dict[str, int]:
        """Return how many deliveries each group is owed, whether it can load or not.

        A repair counts as one, and so do sealed rows that it has yet to read.
        """
        return {
            name: max(group.owed, group.needs_repair, bool(self.own.horizon and not group.horizon))
            for name, group in self.groups.items()
        }

    @property
    def owed(self) -> list[str]:
        """List the groups that can load, and have something to load."""
        return [name for name, count in self.deliveries.items() if count and not self.groups[name].is_stopped]

    @property
    def is_stopped(self) -> bool:
        return self.own.is_stopped or any(
            self.groups[name].is_stopped for name, count in self.deliveries.items() if count
        )

    @property
    def arrived(self) -> str:
        """Return the stamp of what there is to load."""
        return _digest([self.own.stamp, self.own.requests + sum(group.requests for group in self.groups.values())])

    def loaded(self, *, with_published: bool) -> str:
        """Return the stamp of what its groups have loaded and, if asked or if it has none, of its Published rows."""
        stamps = sorted((group.definition or 0, group.stamp) for group in self.groups.values() if group.stamp)
        return _digest([*stamps, self.own.stamp if with_published or not self.groups else 0])


@frozen
class Standing:
    state: Literal["current", "ready", "running", "waiting", "blocked", "paused", "failed"]
    """`waiting` is for work that is under way, and `blocked` for work that has failed or is paused."""
    waits_for: tuple[str, ...] = ()
    """The dependencies that a current one's next round still lacks, once that has begun."""


class Standings:
    def __init__(
        self,
        project: Project,
        stamps: dict[Ref, Stamps],
        progress: Iterable[Progress],
        running: Collection[str] = (),
        part: Collection[str] | None = None,
    ) -> None:
        """Work out each standing. `running` are the follow-ups that are known to be under way.

        With `part`, it tells only of those sources and follow-ups. All that they wait for must be among them.
        """
        self._project, self._graph, self._stamps, self._moment = project, project.graph, stamps, now()
        names = self._graph.upstream if part is None else part
        self.progress = {name: Progress(name, "") for name in self._graph.nodes if name in names}
        self.progress |= {followup.name: followup for followup in progress}
        self.flows = {name: Flow(self.stamps_of(name)) for name in project.sources if name in names}
        for group in _loading(project, names):
            self.flows[group.source.name].groups[group.name] = stamps.get(group.ref, Stamps())
        self.of: dict[str, Standing] = {}
        for name in filter(names.__contains__, self._graph.order):
            found = self._of_flow(name) if name in self.flows else self._of_followup(self._graph.nodes[name])
            self.of[name] = Standing("running") if name in running else found

    @classmethod
    def read(cls, ledger: Ledger, project: Project, running: Collection[str] = ()) -> "Standings":
        return cls.read_with(ledger, project, [], running)[0]

    @classmethod
    def about(cls, ledger: Ledger, project: Project, name: str) -> "Standings":
        """Read only what is needed to tell of one source or follow-up."""
        return cls.read_with(ledger, project, [], part=project.graph.deciding(name))[0]

    @classmethod
    def around(cls, ledger: Ledger, project: Project, names: Iterable[str]) -> "Standings":
        """Read only what is needed to tell of some sources and follow-ups, and of all that waits for them."""
        graph = project.graph
        return cls.read_with(ledger, project, [], part=graph.deciding(*graph.after(*names)))[0]

    @classmethod
    def read_with(
        cls,
        ledger: Ledger,
        project: Project,
        others: Sequence[Query],
        running: Collection[str] = (),
        part: Collection[str] | None = None,
        also: Iterable[Ref] = (),
    ) -> tuple["Standings", list[list[Row]]]:
        """Read the standings, and the rows of some other queries, which are no later than those.

        With `part`, only the stamps and progress of those names are read, and of what is in `also`.
        """
        groups = _loading(project, project.sources if part is None else part)
        accepted = looked_up(ledger, groups)
        owed = owed_for_lookups(ledger, groups, accepted)
        has_progress = project.graph.nodes or any(published.source.is_fetched for published in project.sources.values())
        columns = names_of(Progress) if has_progress else []
        refs = [PROJECT, *map(project.ref_of, sorted(part)), *(group.ref for group in groups), *also] if part else None
        names = [*(f"own_{name}" for name in columns), "kind", "name", *Stamps._fields]
        *answers, rows = ledger.query_all(*others, Query(ledger.macros.standings(groups, columns, refs), names))
        runs = ([row.pop(f"own_{name}") for name in columns] for row in rows)
        progress = [Progress(*values) for values in runs if any(values)]
        stamps = {Ref(row.pop("kind"), row.pop("name")): Stamps(**row) for row in rows}
        for group in (group for group in groups if group.lookups and group.ref in stamps):
            own, horizon = stamps[group.ref], stamps.get(group.source.ref, Stamps()).horizon
            horizons = Horizons(horizon, own.horizon, lookups=own.lookups)
            owes_sealed_rows = are_sealed_rows_owed(horizons, LookupWindows(group, accepted))
            stamps[group.ref] = own._replace(owed=max(own.owed, len(owed.get(group.name, ())), int(owes_sealed_rows)))
        return cls(project, stamps, progress, running, part), answers

    @property
    def has_erasures(self) -> bool:
        return self._stamps.get(PROJECT, Stamps()).stamp > 0

    @property
    def has_pauses(self) -> bool:
        return any(stamp.is_paused for stamp in self._stamps.values())

    @property
    def is_caught_up(self) -> bool:
        """Return whether no group is owed a load and every mart is current, among those that it tells of."""
        is_loaded = not any(any(flow.deliveries.values()) for flow in self.flows.values())
        return is_loaded and all(own.state == "current" for name, own in self.of.items() if name in self._project.marts)

    def stamps_of(self, subject: str | Ref) -> Stamps:
        """Return the stamps of anything. A plain name is that of a source or a follow-up."""
        return self._stamps.get(self._project.ref_of(subject) if isinstance(subject, str) else subject, Stamps())

    def ready(self, after: str | None = None) -> list[Node]:
        """List the follow-ups that can run: all, or those that wait for one name."""
        concerned = self._graph.after(after) if after else self._graph.upstream
        nodes = (self._graph.nodes[name] for name in concerned if name in self._graph.nodes)
        return sorted((node for node in nodes if self.of[node.name].state == "ready"), key=lambda node: node.rank)

    def due_arrivals(self) -> list[str]:
        """List the sources that have work though no file has landed: a snapshot, a repair, or a delivery's time."""
        return [name for name, due_at in self._arrivals().items() if due_at <= self._moment]

    def loadable(self, source: str) -> list[str]:
        return [] if self.gates(source) else self.flows[source].owed

    def gates(self, source: str) -> list[str]:
        """List the pre-processing tasks that have not succeeded since the source last had something new."""
        return [
            name
            for name in self._graph.upstream[source]
            if self.progress[name].outcome == "failed"
            or self.is_asked(name)
            or self.progress[name].seen.get(source, "") != self.flows[source].arrived
        ]

    def inputs(self, node: Node) -> dict[str, str]:
        """Return the stamps of what a run that starts now follows."""
        if node.kind == "pre-processing":
            return {source: self.flows[source].arrived for source in node.before}
        return {
            name: self.flows[name].loaded(with_published=name in node.published)
            if name in self.flows
            else self.progress[name].stamp
            for name in node.dependencies
        }

    def is_asked(self, name: str) -> bool:
        """Return whether a follow-up is owed a run whatever its inputs say: on request, or because it has changed."""
        node, own, stamps = self._graph.nodes[name], self.progress[name], self.stamps_of(name)
        if own.requests != stamps.requests or (stamps.needs_repair and own.outcome != "failed"):
            return True
        if own.definition == stamps.definition:
            return False
        if own.inputs is None:
            # A new mart is built at once, unless it may read what a task has yet to make.
            return node.kind == "mart" and all(
                self._project.ref_of(dependency).kind in ("source", "mart") for dependency in node.dependencies
            )
        # A task acts on the world, so a change alone repeats only one that had failed.
        return node.ref.kind != "task" or own.outcome == "failed"

    def next_due(self) -> datetime | None:
        """Return when time alone next gives work."""
        idle = (self.progress[name] for name in self._graph.nodes if self.of[name].state in ("current", "failed"))
        times = [
            time for time in (*(own.due_at for own in idle), *self._arrivals().values()) if time and time > self._moment
        ]
        is_owed = bool(self.ready() or self.due_arrivals()) or any(map(self.loadable, self.flows))
        return self._moment if is_owed else min(times, default=None)

    def _arrivals(self) -> dict[str, datetime]:
        found = {}
        for name, flow in self.flows.items():
            table = self.progress.get(name)
            is_owed = flow.own.needs_repair or (
                table and snapshot_differs(table, flow.own.definition, flow.own.requests)
            )
            times = [
                time
                for time in (flow.own.due_at, table and table.due_at, is_owed and self._moment)
                if isinstance(time, datetime)
            ]
            if times and not flow.own.is_stopped:
                found[name] = min(times)
        return found

    def _of_flow(self, name: str) -> Standing:
        flow = self.flows[name]
        if not flow.owed:
            return Standing("failed" if flow.is_stopped else "current")
        gates = tuple(self.gates(name))
        if any(self.of[gate].state in _STOPPED for gate in gates):
            return Standing("blocked", gates)
        return Standing("waiting", gates)

    def _of_followup(self, node: Node) -> Standing:
        own = self.progress[node.name]
        if self.stamps_of(node.name).is_paused:
            return Standing("paused")
        stopped = () if node.is_lenient else self._among(node, _STOPPED)
        if stopped:
            return Standing("failed" if own.outcome == "failed" and node.kind != "check" else "blocked", stopped)
        if moving := self._among(node, _MOVING):
            return Standing("waiting", moving)
        seen, inputs = own.seen, self.inputs(node)
        fresh = {name for name, stamp in inputs.items() if stamp != seen.get(name, "")}
        if node.kind == "pre-processing":
            is_triggered = any(any(self.flows[source].deliveries.values()) for source in fresh)
        else:
            is_triggered = bool(fresh) and (len(fresh) == len(inputs) or not node.needs_all)
        if is_triggered or self.is_asked(node.name) or own.is_scheduled(self._moment):
            return Standing("ready")
        if own.outcome == "failed" and node.kind != "check":
            return Standing("failed")
        return Standing("current", tuple(name for name in node.dependencies if fresh and name not in fresh))

    def _among(self, node: Node, states: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in node.dependencies if self.of[name].state in states)


def snapshot_differs(progress: Progress, definition: int | None, requests: int) -> bool:
    """Return whether a table's source has changed, or has been asked for, since its last snapshot."""
    return (progress.definition, progress.requests) != (definition, requests)


def awaits_tasks(ledger: Ledger, project: Project, source: str) -> bool:
    return bool(project.graph.upstream[source] and Standings.about(ledger, project, source).gates(source))


def _loading(project: Project, sources: Collection[str]) -> list[Group]:
    return [group for group in project.groups.values() if group.targets and group.source.name in sources]


def _digest(stamps: list[object]) -> str:
    """Return a digest of stamps. With none it is empty, which a follow-up that has never run counts as seen."""
    return sha256(repr(stamps).encode()).hexdigest()[:16] if any(stamps) else ""
