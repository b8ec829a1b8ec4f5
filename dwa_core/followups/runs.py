"""Runs a follow-up once for each round, and records that with what it followed."""

from collections.abc import Iterable, Iterator
from secrets import token_hex

from dwa_core.errors import UnknownNameError
from dwa_core.followups.recording import FollowUpRun, outcome_of
from dwa_core.hosting.interfaces import BusyError
from dwa_core.ledger.engine_types import types_query, with_deployed_types
from dwa_core.ledger.ledger import Ledger, claim_in
from dwa_core.ledger.messages import FollowUp, follow_up
from dwa_core.ledger.records import CheckResult, Progress, TaskRun
from dwa_core.ledger.services import Services
from dwa_core.ledger.standings import Standings
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.followup import Task
from dwa_core.project.spec.problems import suggestion
from dwa_core.project.spec.refs import Ref


def run_followup(services: Services, name: str, failure: str | None = None) -> None:
    """Run a follow-up if it is ready. With `failure`, it is not run but recorded as having failed."""
    project = services.project
    node = project.graph.nodes[name]
    with services.locks.hold([follow_up(name)]):
        with services.ledger() as ledger:
            queries = [ledger.claim_query(node.ref), types_query(ledger)]
            standings, (claimed, types) = Standings.read_with(
                ledger, project, queries, part=project.graph.deciding(name), also=_sharing_logs(project, name)
            )
            claim = claim_in(claimed, node.ref, services.fingerprint)
            if standings.of[name].state != "ready":
                return
            if claim.erasures and follow_erasures(services, ledger, standings):
                services.send(FollowUp(name=name))
                return
            if claim.erasures and isinstance(node.spec, Task) and node.spec.runner == "sql":
                from dwa_core.erasure.sweep import purge_after_task

                purge_after_task(services, ledger, standings.progress[name])
            typed = services if node.ref.kind == "task" else with_deployed_types(services, types)
        run = FollowUpRun(typed, node, claim, standings)
        with services.observer.working(f"running {name}"):
            result = _run(run, failure)
    services.observer.report(result)
    if claim.erasures and node.kind == "mart":
        with services.ledger() as ledger:
            follow_erasures(services, ledger)


def _sharing_logs(project: Project, name: str) -> list[Ref]:
    """List the objects and dimensions whose changed keys a mart follows, and the facts that follow its own."""
    if not (mart := project.marts.get(name)):
        return []
    followed = [*(hop.entity.ref for hop in mart.hops), *(role.dimension.ref for role in mart.roles)]
    return [*followed, *(fact.ref for fact, _ in project.uses_of(mart))]


def follow_erasures(services: Services, ledger: Ledger, standings: Standings | None = None) -> bool:
    """Apply the erasures that are owed, and finish those that are complete. Return whether any was owed.

    None is complete if `standings`, which the caller has just read, show work that is left.
    """
    from dwa_core.erasure.sweep import finish_erasures, take_up_erasures

    was_owed = take_up_erasures(services, ledger)
    if was_owed or not standings or standings.is_caught_up:
        finish_erasures(services, ledger)
    return was_owed


def running_among(services: Services, names: Iterable[str]) -> list[str]:
    """List those of the follow-ups that are under way, in this process or another."""
    running = []
    for name in names:
        try:
            with services.locks.hold([follow_up(name)]):
                continue
        except BusyError:
            running.append(name)
    return running


def _run(run: FollowUpRun, failure: str | None) -> TaskRun | CheckResult:
    """Run a follow-up of any kind. Each is imported when it runs, which spares a plain load the time."""
    if run.node.kind == "mart":
        from dwa_core.followups.marts import run_mart

        return run_mart(run, failure)
    if run.node.kind != "check":
        from dwa_core.followups.tasks import run_task

        return run_task(run, failure)
    from dwa_core.followups.checks import run_check

    result = run_check(run.services, run.node, run.run_id, failure)
    run.record(result)
    return result


def run_checks_now(services: Services, name: str | None) -> Iterator[CheckResult]:
    """Run one check or all, whatever they wait for, and without setting off what follows them."""
    from dwa_core.followups.checks import run_check

    checks = {own: node for own, node in services.project.graph.nodes.items() if node.kind == "check"}
    if name and name not in checks:
        raise UnknownNameError(f'There is no check "{name}". {suggestion(name, checks)}')
    with services.ledger() as ledger:
        services = with_deployed_types(services, ledger.session.query(types_query(ledger).sql))
    for node in [checks[name]] if name else sorted(checks.values(), key=lambda check: check.rank):
        with services.observer.working(f"running {node.name}"):
            result = run_check(services, node, token_hex(16))
        with services.ledger() as ledger:
            ledger.commit([*ledger.insert([result]), ledger.update(Progress, outcome_of(result), name=node.name)])
        services.observer.report(result)
        yield result
