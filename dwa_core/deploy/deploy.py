"""Deploys the project, in stages that each leave a warehouse which the next try can go on from."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from dwa_core.errors import InvalidCallError, RefusedError, UnknownNameError
from dwa_core.followups.runs import follow_erasures, run_followup
from dwa_core.ledger.ledger import Ledger, PausedError
from dwa_core.ledger.records import FORMAT_VERSION, Header
from dwa_core.ledger.services import Services
from dwa_core.ledger.standings import Standings
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.problems import suggestion
from dwa_core.project.spec.refs import PROJECT, Ref
from dwa_core.publish.arrival import take_in

# Most runs have nothing to deploy, so what a deploy needs is imported only then.
if TYPE_CHECKING:
    from dwa_core.deploy.changes import Consent
    from dwa_core.deploy.review import Review


def deploy(services: Services, *, asks_again: bool = False) -> None:
    """Apply renames, widenings and additions, and pause what would rewrite loaded values.

    The engine is asked about a project that is deployed already only if it has refused a part, or with `asks_again`.
    """
    with services.ledger() as ledger:
        if asks_again or not ledger.is_deployed(services.fingerprint):
            _deploy(services, ledger, ledger.header(), None)


def rebuild(services: Services, consent: "Consent") -> None:
    """Deploy, and also rewrite loaded values. Sources come first, as their files may have to be read again."""
    require_objects(services.project, consent.objects)
    with services.ledger() as ledger:
        _deploy(services, ledger, ledger.header(), consent, is_for_sources=True)
    project, needs = services.project, set()
    for group in project.groups.values():
        if consent.covers([target.entity.ref for target in group.targets]):
            needs |= {group.source.name, *(lookup.spec.source for lookup in group.lookups)}
    for name, published in project.sources.items():
        with suppress(PausedError):
            take_in(services, published, may_reject=name in needs or not consent.objects)
    with services.ledger() as ledger:
        # This comes first, as no task starts while an erasure has yet to be swept.
        if ledger.claim(PROJECT).erasures:
            follow_erasures(services, ledger)
    _run_pre_processing(services, needs)
    with services.ledger() as ledger:
        _deploy(services, ledger, ledger.header(), consent)


def _run_pre_processing(services: Services, sources: Collection[str]) -> None:
    """Run the pre-processing tasks that are ready, as a rebuild also loads what has only just arrived."""
    graph = services.project.graph
    for name in (name for name in graph.order if name in graph.nodes and graph.nodes[name].kind == "pre-processing"):
        run_followup(services, name)
    with services.ledger() as ledger:
        standings = Standings.read(ledger, services.project) if any(map(graph.upstream.get, sources)) else None
    if not standings:
        return
    for source in sorted(sources):
        if any(standings.flows[source].deliveries.values()) and (gates := standings.gates(source)):
            raise RefusedError(
                f"The task {gates[0]} has to succeed before {source} is loaded, so no object was rebuilt. "
                f"Mend it, run `dwa rerun {gates[0]}`, and rebuild again."
            )


def _deploy(
    services: Services,
    ledger: Ledger,
    header: Header | None,
    consent: "Consent | None",
    *,
    is_for_sources: bool = False,
) -> None:
    from dwa_core.deploy.deployment import Deployment
    from dwa_core.deploy.stages import finish_widening, remake_lost_marts, rename

    require_environment(services.project, header)
    with services.locks.hold([str(PROJECT)]), services.observer.working("rebuilding" if consent else "deploying"):
        # Another worker may have made or migrated the ledger just before the lock was taken.
        header = header if header and not is_outdated(header) else ledger.header()
        if not header:
            ledger.commit(ledger.create())
        elif is_outdated(header):
            from dwa_core.deploy.migration import migrate

            migrate(services, ledger)
        if services.dialect.can.ddl_commits and header and not header.fingerprint:
            finish_widening(ledger)
        if consent and consent.objects and is_for_sources:
            remake_lost_marts(ledger, consent.chosen)
        claim, review = ledger.claim(PROJECT), _review(services, ledger, consent)
        if consent and is_for_sources:
            _require_discardable(review, consent)
        changes, renamed = review.possible(), list[Ref]()
        if review.comparison.renames.rounds:
            renamed = rename(ledger, review.comparison)
            claim, review = ledger.claim(PROJECT), _review(services, ledger, consent)
            changes = review.possible()
        deployment = Deployment(
            ledger, changes.of_sources_first() if is_for_sources else changes, review.contents, consent, claim
        )
        if deployment.has_work or not header or header.fingerprint != services.fingerprint:
            deployment.run()
            event = deployment.summary(renamed)
            event = replace(event, paused={}) if is_for_sources else event
            if any(vars(event).values()):
                services.observer.report(event)
            for loaded in deployment.loads():
                services.observer.report(loaded)


def _review(services: Services, ledger: Ledger, consent: "Consent | None") -> "Review":
    from dwa_core.deploy.comparison import Comparison
    from dwa_core.deploy.review import Review

    return Review(Comparison(services, ledger, ledger.session), consent)


def require_possible(services: Services, consent: "Consent") -> None:
    """Raise at once what a rebuild of a deployed project would refuse, for a caller who does not wait for it."""
    require_objects(services.project, consent.objects)
    with services.ledger() as ledger:
        review = _review(services, ledger, consent)
        _require_discardable(review, consent)
        try:
            review.possible()
        except RefusedError as error:
            raise InvalidCallError(str(error)) from None


def is_outdated(header: Header) -> bool:
    """Return whether a ledger has an earlier format, or is on its way from one."""
    return header.format_version < FORMAT_VERSION or header.fingerprint is None


def require_objects(project: Project, names: Collection[str]) -> None:
    _require_known(names, [*project.entities, *project.marts], "object or mart")


def _require_discardable(review: "Review", consent: "Consent") -> None:
    """Refuse an unknown name in `--discard` if something is left to lose. It may have gone in an earlier try."""
    comparison = review.comparison
    known = (ref.name for ref in comparison.deployed | comparison.wanted if ref.kind in ("source", "object", "mart"))
    if consent.discarded and any(loss.subject.name not in consent.discarded for loss in review.losses(review.intended)):
        _require_known(consent.discarded, list(known), "source, object or mart")


def _require_known(names: Collection[str], known: Sequence[str], kind: str) -> None:
    if unknown := [name for name in names if name not in known]:
        raise UnknownNameError(f'There is no {kind} "{unknown[0]}". {suggestion(unknown[0], known)}')


def require_environment(project: Project, header: Header | None) -> None:
    environment = project.environment or "default"
    if header and header.environment not in (None, environment):
        raise InvalidCallError(
            f"This warehouse belongs to the environment {header.environment}, not to {environment}. "
            "Choose that one with --env, or give this one a target of its own in dwa.yaml. "
            "If it is a copy, take it over with `dwa adopt`."
        )
