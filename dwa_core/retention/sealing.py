"""Seals the deliveries of a source that are older than its `retain`, and then has their rows pruned."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from dwa_core.ledger.clock import now
from dwa_core.ledger.commit import Claim
from dwa_core.ledger.horizons import Horizons, horizon_of, just_after
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.owed import Accepted, LookupWindows, are_sealed_rows_owed, looked_up, owed_to
from dwa_core.ledger.records import Applied, Delivery, Epoch, File, Slot
from dwa_core.ledger.services import Dropped, Services
from dwa_core.project.resolve.published import Published
from dwa_core.project.spec.refs import PROJECT, Ref
from dwa_core.publish.deliveries import same_contents
from dwa_core.retention.pruning import Pruning


def seal(services: Services, published: Published, retain: timedelta) -> None:
    """Seal a source's deliveries that are older than `retain`, and drop their spare rows."""
    source = published.source
    with services.ledger() as ledger:
        if not (horizon := horizon_of(ledger, [source.name], retain)):
            return
        (due,) = ledger.session.query(ledger.dialect.macros("retention").count_due(source.name, horizon))
        if not any(due.values()):
            return
        sealing = _Sealing(services, published, ledger)
        objects = {Ref("object", name) for each in sealing.groups for name in services.project.written_by(each)}
        with (
            services.locks.hold(sorted(map(str, [source.ref, *objects]))),
            services.observer.working(f"sealing {source.name}"),
        ):
            event = sealing.run(horizon, is_unfinished=bool(due["unpruned"]))
    if event:
        services.observer.report(event)


class _Sealing:
    def __init__(self, services: Services, published: Published, ledger: Ledger) -> None:
        self._services, self._published, self._ledger = services, published, ledger
        self._name, self._sql = published.source.name, ledger.dialect.macros("retention")
        self.groups = [each for each in services.project.groups_of(self._name) if each.targets]

    def run(self, wanted: datetime, *, is_unfinished: bool) -> Dropped | None:
        """Move the horizon as near to `wanted` as it may go, and prune. Return the event to report, if any.

        Each commit leaves a warehouse that loads correctly, and that the next try can go on from.
        """
        ledger, claim = self._ledger, self._claim()
        is_mended = all(each.repair_from is None for each in claim.epochs.values())
        if not is_mended or ledger.paused().keys() & claim.epochs.keys():
            return None
        # A delivery moves the horizon only once it is loaded, so that its own rows meet the one before.
        accepted = looked_up(ledger, self.groups)
        if any(owed_to(ledger, self.groups, accepted).values()) or self._are_sealed_rows_owed(claim, accepted):
            return None
        files, deliveries = ledger.read(File, source=self._name), ledger.read(Delivery, source=self._name)
        applied = ledger.read(Applied, mapping_group=[each.name for each in self.groups]) if self.groups else []
        horizon = max(min([wanted, *self._held_times(files, deliveries, applied)]), claim.own.horizon or datetime.min)
        count = sum(each.delivery_time < horizon and not each.sealed_at for each in deliveries)
        applied = [each for each in applied if each.delivery_time < horizon]
        if count:
            ledger.commit(self._statements(claim, horizon, files, applied, accepted), claim)
        elif not is_unfinished:
            return None
        pruning = Pruning(self._services, self._published, ledger, self.groups, self._claim)
        rows = pruning.run(self._last_whole(applied))
        detail = f"{count:,} {'delivery' if count == 1 else 'deliveries'} before {horizon:%Y-%m-%d %H:%M} UTC sealed"
        return Dropped(self._name, f"{rows:,} row{'s' * (rows != 1)} of Published, with {detail}") if count else None

    def _claim(self) -> Claim:
        """Claim the source with its groups, which stops any load or rebuild that has begun and needs the rows."""
        others = [PROJECT, *(each.ref for each in self.groups)]
        return self._ledger.claim(self._published.source.ref, self._services.fingerprint, others)

    def _are_sealed_rows_owed(self, claim: Claim, accepted: Accepted) -> bool:
        """Return whether a group has yet to read the rows that are sealed already."""
        return any(
            are_sealed_rows_owed(
                Horizons(claim.own.horizon, own.horizon, lookups=own.lookups), LookupWindows(group, accepted)
            )
            for group in self.groups
            if (own := claim.epochs[group.ref])
        )

    def _held_times(self, files: list[File], deliveries: list[Delivery], applied: list[Applied]) -> Iterator[datetime]:
        """Yield the times that the horizon cannot pass, as what is held there could then never be loaded."""
        yield from (each.delivery_time for each in files if each.status == "held" and not each.sealed_at)
        yield from (each.delivery_time for each in deliveries if each.is_partial and not each.sealed_at)
        yield from (each.delivery_time for each in applied if each.held)

    def _statements(
        self, claim: Claim, horizon: datetime, files: list[File], applied: list[Applied], accepted: Accepted
    ) -> Iterator[str]:
        """Yield the statements that seal. The horizons come first, as loads go by those."""
        ledger, moment = self._ledger, now()
        yield ledger.update(Epoch, {"horizon": horizon}, kind="source", name=self._name)
        for group in self.groups:
            times = [just_after(each.last_at) for each in applied if each.mapping_group == group.name]
            reach = max([horizon, *times, claim.epochs[group.ref].horizon or horizon])
            read = {"horizon": reach, "lookups": LookupWindows(group, accepted).stamp_before(horizon)}
            yield ledger.update(Epoch, read, kind="group", name=group.name)
        # A repeat is sealed with the content that it repeats, whatever its own time.
        ranked = sorted(files, key=lambda each: (each.path, each.modified_at, each.file_id))
        runs = same_contents(each for each in ranked if each.status != "retracted")
        ids = {each.file_id for run in runs if run[0].delivery_time < horizon for each in run}
        old = (each for each in files if not each.sealed_at and (each.file_id in ids or each.delivery_time < horizon))
        yield from ledger.replace([replace(each, sealed_at=moment) for each in old])
        yield self._sql.seal_deliveries(self._name, horizon, moment)
        yield self._sql.forget_applied([each.name for each in self.groups], horizon)

    def _last_whole(self, applied: list[Applied]) -> Slot | None:
        """Return the last delivery that is known to give every target all of its keys, each in one row."""
        targets = [target for each in self.groups for target in each.staged]
        clean = [each.slot for each in applied if each.clean_id is not None]
        whole = (
            slot
            for slot in set(clean)
            if clean.count(slot) == len(self.groups)
            and all(each.is_complete(slot[1]) and not each.owner for each in targets)
        )
        return max(whole, default=None)
