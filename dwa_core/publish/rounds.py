"""Tells when a source that DWA fetches itself is due, and records that it has been fetched."""

from datetime import datetime

from dwa_core.ledger.clock import now
from dwa_core.ledger.commit import Claim
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import Progress
from dwa_core.ledger.standings import snapshot_differs
from dwa_core.project.spec.source import Source


def is_due(ledger: Ledger, claim: Claim, source: Source) -> bool:
    """Return whether its time has come, or it has changed or been asked for. A repeated message finds that not so."""
    (progress,) = ledger.read(Progress, name=source.name)
    return progress.is_scheduled(now()) or snapshot_differs(progress, claim.definition, claim.own.requests)


def fetched(ledger: Ledger, claim: Claim, source: Source, at: datetime) -> list[str]:
    """Return the statements that record a round which began at this time."""
    values = {"definition": claim.definition, "requests": claim.own.requests, "due_at": source.next_run(at)}
    return [ledger.update(Progress, values | {"ran_at": at}, name=source.name), *ledger.forget_failure(claim)]
