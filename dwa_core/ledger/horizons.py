"""Tracks the horizons: times before which `retain` has dropped something. None of them ever moves back."""

from collections.abc import Iterable, Mapping
from dataclasses import field
from datetime import datetime, timedelta

from dwa_core.frozen import frozen
from dwa_core.generate.batch import Carried
from dwa_core.ledger.clock import now
from dwa_core.ledger.commit import Claim
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import Delivery
from dwa_core.project.resolve.resolved import Group


@frozen
class Horizons:
    """These are the horizons that bear on one group."""

    sealed: datetime | None = None
    """Its source's deliveries before this are sealed."""
    reach: datetime | None = None
    """Their rows give it no version that starts at this time or later. None if it has yet to read them."""
    dropped: datetime | None = None
    """The versions of its objects that had ended by then may be gone."""
    carried: Mapping[str, Carried] = field(default_factory=dict)
    """In a rebuild, by the label of each target: the sealed versions that it takes along."""
    lookups: str | None = None
    """The stamp of the deliveries that its lookups saw when it last read the sealed rows."""

    @property
    def is_unread(self) -> bool:
        """Return whether there are sealed rows that the group, as it is defined now, has yet to read."""
        return self.sealed is not None and self.reach is None

    @classmethod
    def of(cls, claim: Claim, group: Group) -> "Horizons":
        """Read them from a claim that has the epochs of the group and its objects, and has watched its source."""
        dropped = filter(None, (claim.epochs[target.entity.ref].horizon for target in group.targets))
        sealed = claim.watched[group.source.ref].horizon
        return cls(sealed, claim.own.horizon, max(dropped, default=None), lookups=claim.own.lookups)


def just_after(time: datetime) -> datetime:
    return min(time, datetime.max - timedelta.resolution) + timedelta.resolution


def horizon_of(ledger: Ledger, sources: Iterable[str], retain: timedelta) -> datetime | None:
    """Return the time that lies `retain` before the newest delivery. One that is dated ahead does not count."""
    (row,) = ledger.session.query(ledger.dialect.macros("retention").newest_delivery(sorted(sources), now()))
    newest: datetime | None = row["newest"]
    return newest - retain if newest and newest - datetime.min > retain else None


def sealed_deliveries(ledger: Ledger, source: str) -> list[Delivery]:
    """Read those of a source's sealed deliveries that a replay still needs, oldest first."""
    rows = ledger.session.query(ledger.dialect.macros("retention").sealed_deliveries(source))
    return sorted((Delivery(**row) for row in rows), key=lambda delivery: delivery.slot)
