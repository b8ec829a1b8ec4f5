"""Defines the three kinds of source: files that others land, a table in the warehouse, and an extraction."""

from collections.abc import Sequence
from contextlib import suppress
from typing import ClassVar, Protocol

from dwa_core.frozen import frozen
from dwa_core.ledger.clock import now
from dwa_core.ledger.ledger import Ledger, PausedError
from dwa_core.ledger.records import File
from dwa_core.ledger.services import Services
from dwa_core.project.resolve.published import Published
from dwa_core.publish.arrival import take_in
from dwa_core.publish.discovery import Listing
from dwa_core.publish.repair import read_missing_again
from dwa_core.publish.rounds import fetched, is_due
from dwa_core.publish.settlement import claim_source


class SourceKind(Protocol):
    REPLAYS: ClassVar[bool]
    """Whether `dwa rerun` replays its groups. Otherwise it fetches once more."""

    def arrive(self, paths: Sequence[str]) -> list[str]:
        """Take what is new into Published. `paths` may limit the look. Return the files that changed meanwhile."""

    def repair(self, ledger: Ledger) -> None:
        """Have the rows that Published has lost read again, where that can be done."""


@frozen
class LandedFiles:
    services: Services
    published: Published
    REPLAYS: ClassVar[bool] = True

    def arrive(self, paths: Sequence[str]) -> list[str]:
        return take_in(self.services, self.published, paths)

    def repair(self, ledger: Ledger) -> None:
        with suppress(PausedError):
            read_missing_again(self.services, ledger, self.published)


@frozen
class WarehouseTable:
    services: Services
    published: Published
    REPLAYS: ClassVar[bool] = False

    def arrive(self, paths: Sequence[str]) -> list[str]:
        from dwa_core.publish.snapshots import take_snapshot

        take_snapshot(self.services, self.published)
        return []

    def repair(self, ledger: Ledger) -> None:
        """Do nothing, as a table's past cannot be read again."""


class Extraction(LandedFiles):
    """An extraction lands its own files, which are then like any others."""

    REPLAYS = False

    def arrive(self, paths: Sequence[str]) -> list[str]:
        if not self._extract_if_due():
            # It goes on from the last file, so one that was landed just before a crash is taken in first.
            super().arrive(())
            self._extract_if_due()
        return super().arrive(())

    def _extract_if_due(self) -> bool:
        """Extract if that is due. Return False if it must wait, as the ledger lacks some of its files."""
        services, source = self.services, self.published.source
        with services.locks.hold([str(source.ref)]):
            with services.ledger() as ledger:
                claim, started_at = claim_source(services, ledger, source), now()
                if not is_due(ledger, claim, source):
                    return True
                if Listing.of(services.files, source).new_files([source], ledger):
                    return False
                files = ledger.read(File, source=source.name)
            if services.landing:
                from dwa_core.publish.extraction import extract

                extract(services, services.landing, source, files)
            with services.ledger() as ledger:
                ledger.commit(fetched(ledger, claim, source, started_at))
        return True


def kind_of(services: Services, published: Published) -> SourceKind:
    source = published.source
    return (WarehouseTable if source.table else Extraction if source.extract else LandedFiles)(services, published)
