"""Loads all that one mapping group is owed, in one transaction."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from hashlib import sha256

from dwa_core.generate.statements import Statement
from dwa_core.ledger.clock import now
from dwa_core.ledger.commit import Claim, Restamp
from dwa_core.ledger.ledger import Ledger, claim_in
from dwa_core.ledger.lost_tables import lost_table
from dwa_core.ledger.masking import safe_error
from dwa_core.ledger.messages import Load
from dwa_core.ledger.owed import Owed, Stamps, looked_up, owed_to
from dwa_core.ledger.records import Failure, Progress
from dwa_core.ledger.services import Loaded, Services
from dwa_core.ledger.standings import awaits_tasks
from dwa_core.load.choices import SealedRowsError
from dwa_core.load.pace import expect_load
from dwa_core.load.passes import Clock, MissingRowsError, Pass
from dwa_core.project.resolve.resolved import Group
from dwa_core.project.spec.refs import Ref
from dwa_core.warehouse.interfaces import WarehouseError

_MICROSECOND = timedelta(microseconds=1)


def load_group(services: Services, group: Group) -> None:
    """Load what a group is owed. A failure that trying again cannot mend is recorded once, and the load stays owed."""
    written = [Ref("object", name) for name in services.project.written_by(group)]
    with services.locks.hold(list(map(str, written))), services.ledger() as ledger:
        marts = sorted({mart for ref in written for mart in services.project.readers.get(ref.name, ())})
        claimed, *readers = ledger.query_all(
            ledger.claim_query(group.ref, [*written, group.source.ref]),
            *([ledger.query_of(Progress, name=marts)] if marts else []),
        )
        claim = claim_in(claimed, group.ref, services.fingerprint, [group.source.ref])
        accepted = looked_up(ledger, [group])
        owed = owed_to(ledger, [group], accepted)[group.name]
        stamps = Stamps.of(claim, group, accepted)
        if not owed and claim.own.repair_from is None and not stamps.owes_sealed_rows:
            if claim.has_failed:
                ledger.commit(ledger.forget_failure(claim))
            return
        if claim.erasures and _takes_up_erasures(services, ledger, group):
            services.send(Load(group=group.name))
            return
        inputs = sorted(
            repr((pending.slot, pending.accepted, stamps.windows.stamp(pending.delivery_time))) for pending in owed
        )
        attempted = sha256(repr((inputs, stamps[:2], stamps.sealed_lookups)).encode()).hexdigest()[:16]
        if claim.attempted == attempted or awaits_tasks(ledger, services.project, group.source.name):
            return
        load = _Load(services, group, ledger, claim)
        try:
            with services.observer.working(f"loading {group.name}") as meter:
                expect_load(meter, ledger, group.name, owed)
                loaded = load.run(owed, stamps, [Progress(**row) for rows in readers for row in rows])
        except WarehouseError as error:
            loaded = load.fail(error, attempted)
    services.observer.report(loaded)


def _takes_up_erasures(services: Services, ledger: Ledger, group: Group) -> bool:
    """Apply the erasures that the group's sources are owed, and return whether there were any.

    It comes after the deliveries are read, so that none of those is left unerased.
    """
    from dwa_core.erasure.sweep import take_up_erasures

    return take_up_erasures(services, ledger, [group.source.name, *(lookup.spec.source for lookup in group.lookups)])


class _Load:
    def __init__(self, services: Services, group: Group, ledger: Ledger, claim: Claim) -> None:
        self._services, self._group, self._ledger, self._claim = services, group, ledger, claim
        self._clock = Clock(services, group)

    def run(self, owed: list[Owed], stamps: Stamps, readers: list[Progress]) -> Loaded:
        ledger, claim = self._ledger, self._claim
        repair_from = None if claim.own.repair_from is None else datetime.min + claim.own.repair_from * _MICROSECOND
        own = Pass(self._services, self._group, ledger, owed, stamps, repair_from=repair_from, readers=readers)
        self._refuse_losses(owed, own, stamps)
        own.count_net_effects()
        changed, logging = own.log_keys(claim.epochs)
        results: list[Loaded] = []

        def statements() -> Iterator[str | Statement]:
            """Yield the rows' statements and then the ledger's, so that a crash leaves the load owed."""
            yield from (statement for own_statements in logging.values() for statement in own_statements)
            yield from own.staged.sql.write(own.effects, own.audit)
            yield from own.staged.sql.add_keys(own.effects)
            yield from own.record()
            yield from ledger.forget_failure(claim)
            results.append(own.result())
            yield from ledger.insert(results[0].runs)

        is_news = own.is_news or bool(repair_from) or stamps.owes_sealed_rows
        restamp = Restamp([*changed, *[claim.subject] * is_news], logging)
        ledger.commit(statements(), claim, repair_from=(own.since - datetime.min) // _MICROSECOND, restamp=restamp)
        return results[0]

    def fail(self, error: WarehouseError, attempted: str) -> Loaded:
        """Record a failure behind the fence, so that an error which another writer caused is tried again instead."""
        if isinstance(error, MissingRowsError | SealedRowsError):
            reason = f"{error}."
        elif lost := lost_table(self._ledger, error):
            reason = f"{lost}."
        else:
            reason = f"the warehouse refuses the load: {safe_error(self._services.project, error)}."
            reason += " Check the types in the group's filters and calculations." if self._group.expressions else ""
        run = replace(self._clock.run(None, "failed"), error=reason)
        failure = Failure("group", self._group.name, reason, now(), attempted=attempted)
        self._ledger.commit(self._ledger.replace_failure(failure) + self._ledger.insert([run]), self._claim)
        return Loaded(self._group.name, [run], [], 0)

    def _refuse_losses(self, owed: list[Owed], own: Pass, stamps: Stamps) -> None:
        """Pause the group if filling in an addition would take a loaded row away."""
        holds = [hold for choice in own.replay.deliveries.values() for hold in choice.holds.values()]
        if not holds and not own.stager.rejected:
            return
        # Where the lookups see other rows too, the addition may well be blameless.
        same = (
            pending
            for pending in owed
            if pending.applied and pending.applied.lookups == stamps.windows.stamp(pending.delivery_time)
        )
        refills = {number for pending in same for number in pending.refilled(self._claim.definition)}
        for held in holds:
            if held.content_id in refills and held.kind != "deletions":
                raise self._ledger.pause(self._claim, f"{held.path} would be held, as {held.reason}")
        if rejected := sum(count for number, (count, _) in own.stager.rejected.items() if number in refills):
            (before,) = self._ledger.session.query(
                self._ledger.macros.count_rejected(self._group.name, sorted(refills))
            )
            if rejected > before["row_count"]:
                raise self._ledger.pause(self._claim, "more rows would be rejected, as they disagree on it.")
