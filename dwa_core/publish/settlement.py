"""Records a change to a source's files, with the deliveries that follow. Nothing else writes either."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from dwa_core.frozen import frozen
from dwa_core.ledger.clock import now
from dwa_core.ledger.commit import Claim, Restamp
from dwa_core.ledger.ledger import Ledger, LedgerSql
from dwa_core.ledger.records import Delivery, File, Slot
from dwa_core.ledger.services import Services
from dwa_core.project.spec.source import Source
from dwa_core.publish.deliveries import settle
from dwa_core.warehouse.interfaces import FolderChanges, Publication


@frozen
class Settlement:
    """A settlement is a change to a source's files, with the deliveries that follow from it."""

    source: Source
    before: dict[int, File]
    files: list[File]
    """The files that are new or have changed."""
    deliveries: list[Delivery]
    slots: set[Slot]
    """The times whose deliveries are replaced by those."""

    @classmethod
    def of_some(
        cls, source: Source, before: Iterable[File], after: Sequence[File], also: Collection[Slot] = ()
    ) -> "Settlement":
        """Settle the deliveries of the files that differ, and `also` those. The others' files are not all at hand."""
        old, (files, deliveries) = {file.file_id: file for file in before}, settle(source, after, now())
        altered = {file.file_id for file in after if file != old.get(file.file_id)}
        slots = {*also, *(file.slot for file in (*files, *old.values()) if file.file_id in altered)}
        changed = [file for file in files if file.slot in slots and file != old.get(file.file_id)]
        slots -= _sealed_slots(files)
        return cls(source, old, changed, [delivery for delivery in deliveries if delivery.slot in slots], slots)

    @classmethod
    def of_all(
        cls, source: Source, before: Iterable[File], after: Iterable[File], known: Iterable[Delivery]
    ) -> "Settlement":
        """Settle all of a source's deliveries, of which the ledger has `known`."""
        old, (files, deliveries) = {file.file_id: file for file in before}, settle(source, after, now())
        slots = {delivery.slot for delivery in set(known) ^ set(deliveries)} - _sealed_slots(files)
        changed = [file for file in files if file != old.get(file.file_id)]
        return cls(source, old, changed, [delivery for delivery in deliveries if delivery.slot in slots], slots)

    @property
    def _is_news(self) -> bool:
        return any(_effect(file) != _effect(self.before.get(file.file_id)) for file in self.files)

    def statements(self, ledger: LedgerSql, last: Iterable[str] = ()) -> list[str]:
        """Return the statements that record it, as part of a larger commit.

        That has no claim on the source, so it must not undo a decision that was made since the files were read.
        """
        known = [(self.before[file.file_id], file) for file in self.files if file.file_id in self.before]
        rest = replace(self, files=[file for file in self.files if file.file_id not in self.before])
        return [*ledger.amend(known), *rest._records(ledger), *last, *ledger.restamp([self.source.ref] * self._is_news)]

    def _records(self, ledger: LedgerSql) -> list[str]:
        """Return the statements that record it. Files come first, so that no delivery names a number that is free."""
        is_new = ledger.dialect.can.has_transactions and not any(file.file_id in self.before for file in self.files)
        gone = [Delivery(self.source.name, *slot, "", "", 0, 0, 0, "held", None) for slot in self.slots]
        return [
            *(ledger.insert(self.files) if is_new else ledger.replace(self.files)),
            *ledger.replace(self.deliveries, gone),
        ]

    def commit(
        self,
        ledger: Ledger,
        claim: Claim,
        first: Iterable[str] = (),
        last: Iterable[str] = (),
        publications: Sequence[Publication] = (),
        folders: FolderChanges | None = None,
    ) -> None:
        """Commit it, between the statements `first` and `last`."""
        repair_from = claim.own.repair_from
        ledger.commit(
            [*first, *self._records(ledger), *last],
            claim,
            publications=publications,
            folders=folders,
            repair_from=claim.last_file_id + 1 if repair_from is None else repair_from,
            restamp=Restamp([self.source.ref] * (self._is_news or repair_from is not None)),
        )


def _sealed_slots(files: Iterable[File]) -> set[Slot]:
    return {file.slot for file in files if file.sealed_at and file.status != "repeat"}


def _effect(file: File | None) -> tuple[object, ...]:
    """Return all that a file means to those who read its source."""
    accepted = (file.content_id, file.slot) if file and file.status == "accepted" else None
    return accepted, file.decision if file else None


def claim_source(services: Services, ledger: Ledger, source: Source) -> Claim:
    """Claim a source, after settling what an unfinished commit has left, or what time has changed."""
    claim = ledger.claim(source.ref, services.fingerprint)
    if (start := claim.own.repair_from) is None and not claim.has_due_delivery:
        return claim
    before = ledger.read(File, source=source.name)
    # Two writers may have used the same numbers, so the rows under those are not to be trusted.
    after = [
        replace(file, contract=None) if start and file.content_id >= start and not file.sealed_at else file
        for file in before
    ]
    Settlement.of_all(source, before, after, ledger.read(Delivery, source=source.name)).commit(ledger, claim)
    return ledger.claim(source.ref, services.fingerprint)
