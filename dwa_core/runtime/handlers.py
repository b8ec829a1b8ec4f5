"""Handles each message: an arrival, a load of one mapping group, a completion, or a follow-up.

Each handler does all that is owed, and ends by hinting what follows. Any of them may run twice, late
or never: `resume` finds whatever a lost message left undone.
"""

from collections.abc import Sequence
from contextlib import suppress

from dwa_core.deploy.deploy import deploy, rebuild
from dwa_core.errors import TransientError, UnknownNameError
from dwa_core.followups.runs import follow_erasures, run_followup
from dwa_core.hosting.interfaces import BusyError
from dwa_core.ledger.clock import now
from dwa_core.ledger.ledger import Ledger, PausedError
from dwa_core.ledger.messages import Arrival, Completion, FollowUp, Load, Message, Rebuild
from dwa_core.ledger.records import Definition, Failure
from dwa_core.ledger.services import FlowCompleted, Services
from dwa_core.ledger.standings import Standings
from dwa_core.load.load import load_group
from dwa_core.project.resolve.graph import Node
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.problems import suggestion
from dwa_core.project.spec.refs import QUEUES, Ref
from dwa_core.publish.kinds import kind_of
from dwa_core.runtime.retries import RETRY_AFTER, record_failure


def handle(services: Services, message: Message, paths: Sequence[str] = ()) -> None:
    """Do a message's work, or drop it if its name is gone. `paths` limit an arrival to those files."""
    # The ledger says why work is paused, and it stays owed.
    with suppress(PausedError):
        match message:
            case Arrival() if message.source in services.project.sources:
                _arrive(services, message.source, paths or message.paths or ())
            case Load() if message.group in services.project.groups:
                _load(services, message)
            case Rebuild() if message.fingerprint == services.fingerprint:
                from dwa_core.deploy.changes import Consent

                rebuild(services, Consent(message.objects, message.discarded, message.who))
                resume(services, retries_all=False)
            case Completion():
                names = [
                    name for name in (message.name, *(message.others or ())) if name in services.project.graph.upstream
                ]
                try:
                    _drop_old_data(services, message.name)
                finally:
                    _complete(services, names)
            case FollowUp() if message.name in services.project.graph.nodes:
                _confirm_types(services, message.name)
                run_followup(services, message.name)
                services.send(Completion(name=message.name))


def give_up(services: Services, message: Message, reason: str) -> None:
    """Record that a message's work cannot be done for now. Some follow-ups go on without it."""
    project = services.project
    match message:
        case FollowUp() if message.name in project.graph.nodes:
            run_followup(services, message.name, reason)
            services.send(Completion(name=message.name))
        case Load() if message.group in project.groups:
            record_failure(services, Ref("group", message.group), reason)
            services.send(Completion(name=project.groups[message.group].source.name))
        case Arrival() if message.source in project.sources:
            record_failure(services, Ref("source", message.source), reason)
        case Completion() | Rebuild():
            record_failure(services, QUEUES, reason)


def _confirm_types(services: Services, name: str) -> None:
    """Ask the engine for the types of a mart that reads what a task makes, once that task has run."""
    graph = services.project.graph
    if graph.nodes[name].kind == "mart" and graph.follows_a_task(name):
        with services.ledger() as ledger:
            is_unasked = any(
                row["types"] is None for row in ledger.select(Definition, ["types"], kind="mart", name=name)
            )
            is_due = is_unasked and Standings.about(ledger, services.project, name).of[name].state == "ready"
        if is_due:
            deploy(services, asks_again=True)


def _arrive(services: Services, source: str, paths: Sequence[str]) -> None:
    if services.project.graph.upstream[source]:
        # Each arrival asks for pre-processing anew, so a steady stream would keep the loads from ever starting.
        with services.ledger() as ledger:
            if Standings.about(ledger, services.project, source).of[source].state == "waiting":
                hint_loads(services, source)
                raise BusyError(str(Ref("source", source)))
    changed = kind_of(services, services.project.sources[source]).arrive(paths)
    hint_loads(services, source)
    if changed:
        raise TransientError(f"{changed[0]} changed while it was read. It is taken in once it is no longer written to.")


def hint_loads(services: Services, source: str) -> None:
    groups = [group for group in services.project.groups_of(source) if group.targets]
    for group in (*groups, *services.project.looking_up(source)):
        services.send(Load(group=group.name))
    if not groups:
        services.send(Completion(name=source))


def _load(services: Services, message: Load) -> None:
    group = services.project.groups[message.group]
    if group.targets:
        with suppress(PausedError):
            load_group(services, group)
        services.send(Completion(name=group.source.name))


def _drop_old_data(services: Services, name: str) -> None:
    """Drop what `retain` lets go. This comes before the follow-ups, so that they see what is left."""
    if name in services.project.retaining:
        from dwa_core.retention.ageing import drop_old_data

        drop_old_data(services, name)


def _complete(services: Services, names: Sequence[str]) -> None:
    """Hint what waited for a name, in a fixed number of queries whatever the size of the graph."""
    graph = services.project.graph
    if not (names := [name for name in names if name not in graph.nodes or graph.downstream[name]]):
        return
    with services.ledger() as ledger:
        standings = Standings.around(ledger, services.project, names)
        if standings.has_erasures and follow_erasures(services, ledger, standings):
            standings = Standings.around(ledger, services.project, names)
    for name in names:
        _hint_after(services, standings, name)


def _hint_after(services: Services, standings: Standings, name: str) -> None:
    graph, ready = services.project.graph, standings.ready(name)
    if name in standings.flows:
        ready += [graph.nodes[gate] for gate in standings.gates(name) if standings.of[gate].state == "ready"]
        if standings.of[name].state == "current":
            services.observer.report(FlowCompleted(name))
    else:
        # Failed groups too, as they may have been given something new while they waited.
        for source in (gated for gated in graph.nodes[name].before if not standings.gates(gated)):
            for group in (owing for owing, count in standings.flows[source].deliveries.items() if count):
                services.send(Load(group=group))
    _hint_followups(services, ready)


def hint_erasures(services: Services) -> None:
    """Send one source's completion, as any of those takes up all erasures."""
    for name in list(services.project.sources)[:1]:
        services.send(Completion(name=name))


def resume(services: Services, *, retries_all: bool) -> None:
    """Hint all that the ledger owes. What has failed waits for its time to retry, unless all is to be retried."""
    project = services.project
    with services.ledger() as ledger:
        standings, (rows,) = Standings.read_with(ledger, project, [ledger.query_of(Failure)])
        is_unpaused = retries_all and standings.has_pauses and _retry_additions(ledger)
        failures = [Failure(**row) for row in rows]
        due = {failure.ref for failure in failures if retries_all or (failure.retry_at and failure.retry_at <= now())}
        # A failure that is being retried stands until its work succeeds, so that no one is told of a recovery.
        known = {*(Ref("source", name) for name in project.sources), *(Ref("group", name) for name in project.groups)}
        retried = [] if retries_all else sorted(due & known)
        if due:
            later = (
                ledger.update(Failure, {"retry_at": now() + RETRY_AFTER}, kind=ref.kind, name=ref.name)
                for ref in retried
            )
            ledger.commit([*later, ledger.delete_named(Failure, due.difference(retried))])
        if project.settings.retain is not None:
            from dwa_core.retention.ageing import prune_logs

            prune_logs(ledger, project.settings.retain)
        if due or is_unpaused:
            standings = Standings.read(ledger, project)
        if standings.has_erasures:
            from dwa_core.erasure.sweep import has_work

            if has_work(services, ledger):
                hint_erasures(services)
    for ref in retried:
        services.send(Arrival(source=ref.name) if ref.kind == "source" else Load(group=ref.name))
    for source in standings.due_arrivals():
        services.send(Arrival(source=source))
    for source in standings.flows:
        for group in standings.loadable(source):
            services.send(Load(group=group))
    for source in sorted(project.retaining):
        services.send(Completion(name=source))
    _hint_followups(services, standings.ready())


def _retry_additions(ledger: Ledger) -> bool:
    """End the pause of additions that did not suit, as a file may have been corrected. Return whether any had one."""
    if paused := ledger.select(Definition, ["name"], pause="addition"):
        ledger.commit([ledger.update(Definition, {"pause": None, "reason": None}, pause="addition")])
    return bool(paused)


def _hint_followups(services: Services, nodes: list[Node]) -> None:
    for node in sorted(nodes, key=lambda node: node.rank):
        services.send(FollowUp(name=node.name))


def require_name(project: Project, name: str) -> None:
    if name not in (known := [*project.groups, *project.graph.upstream]):
        raise UnknownNameError(f'There is no group, source or follow-up "{name}". {suggestion(name, known)}')


def rerun(services: Services, name: str) -> None:
    """Forget the name's failures, and run a follow-up, fetch a source, or replay a group or a source's groups."""
    project = services.project
    require_name(project, name)
    groups = [group for group in project.groups.values() if name in (group.name, group.source.name) and group.targets]
    named = [project.ref_of(name)] if name in project.graph.upstream else []
    kind = kind_of(services, project.sources[name]) if name in project.sources else None
    replayed = groups if not kind or kind.REPLAYS else []
    with services.ledger() as ledger:
        _retry_additions(ledger)
        if kind:
            kind.repair(ledger)
        forgotten = ledger.delete_named(Failure, [QUEUES, *named, *(group.ref for group in groups)])
        ledger.commit([forgotten, ledger.macros.request([*named, *(group.ref for group in replayed)])])
    # Files first, as some may have to be read again before their rows are replayed.
    if name in project.sources:
        services.send(Arrival(source=name))
    for group in replayed:
        services.send(Load(group=group.name))
    if name in project.graph.nodes:
        services.send(FollowUp(name=name))
