"""Finds what each group is owed: the deliveries whose stamp differs from the one that it recorded for them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from datetime import datetime, time, timedelta
from hashlib import sha256
from itertools import accumulate
from typing import Any, NamedTuple

from dwa_core.frozen import frozen
from dwa_core.generate.batch import Replayed
from dwa_core.ledger.commit import Claim
from dwa_core.ledger.contents import as_read, first_choices
from dwa_core.ledger.horizons import Horizons
from dwa_core.ledger.ledger import Ledger, R
from dwa_core.ledger.records import Applied, Dated, Delivery
from dwa_core.project.resolve.resolved import Group

Accepted = Mapping[str, Sequence[Delivery]]
"""The accepted deliveries of each source that is looked up."""


@frozen
class Owed(Dated):
    """This is a delivery that a group has to apply, to apply again, or to take back."""

    delivery_time: datetime
    is_full: bool
    accepted: Delivery | None
    applied: Applied | None

    @property
    def loaded_from(self) -> datetime | None:
        """Return the first instant that the group's earlier result touched, if it loaded anything."""
        return self.applied.first_at if self.applied and self.applied.status == "loaded" else None

    def refilled(self, definition: int | None) -> list[int]:
        """List the loaded contents that an addition is to be filled into: for a new definition, or a new reading."""
        if not (self.accepted and self.applied):
            return []
        loaded = {content.origin: content.id for content in self.applied.loaded}
        offered = (
            content for part in self.accepted.parts for choice in part for content in choice if content.origin in loaded
        )
        return [
            content.id
            for content in offered
            if self.applied.definition != definition or content.id != loaded[content.origin]
        ]


class LookupWindow:
    """This tells which of another source's deliveries a lookup sees from each time."""

    def __init__(
        self, accepted: Iterable[Delivery], is_full: bool, undated: Sequence[bool], sees_later: bool = False
    ) -> None:
        """Order the deliveries. `is_full` and `sees_later` are the lookup's, and `undated` is the source's."""
        self._undated, self._sees_later = undated, sees_later
        self._deliveries = sorted(accepted, key=lambda delivery: delivery.slot)
        self._times = [delivery.delivery_time for delivery in self._deliveries]
        self._complete = [
            number
            for number, delivery in enumerate(self._deliveries)
            if (is_full or delivery.is_full) and not delivery.rows_rejected and not delivery.is_partial
        ]
        # Sums, so that the stamp of any run of deliveries takes one subtraction.
        digests = (
            sha256(repr((delivery.slot, delivery.revision)).encode()).digest()[:8] for delivery in self._deliveries
        )
        self._sums = list(accumulate(map(int.from_bytes, digests), initial=0))

    def stamp(self, moment: datetime) -> int:
        seen = self._seen(moment)
        return self._sums[seen.stop] - self._sums[seen.start]

    def stamp_before(self, horizon: datetime) -> int:
        return self._sums[self._seen(horizon - timedelta.resolution).stop]

    def deliveries(self, moments: Iterable[datetime]) -> tuple[Replayed, ...]:
        """Return those that count at any of these times, each numbered by its place among all."""
        seen = {number for window in set(map(self._seen, moments)) for number in window}
        return tuple(self._replayed(number) for number in sorted(seen))

    def _replayed(self, number: int) -> Replayed:
        own = self._deliveries[number]
        contents = as_read(first_choices(own.parts))
        return Replayed(number + 1, *own.slot, contents, False, own.rows_rejected > 0, own.is_partial)

    def _seen(self, moment: datetime) -> range:
        end = bisect_right(self._times, moment)
        last_complete = bisect_left(self._complete, end)
        start = self._complete[last_complete - 1] if last_complete else 0
        if self._sees_later:
            end = len(self._times)
        elif end < len(self._times) and self._deliveries[end].is_full in self._undated:
            end = bisect_right(self._times, datetime.combine(self._times[end], time.max))
        return range(start, end)


class LookupWindows:
    """This tells which deliveries each of a group's lookups sees."""

    def __init__(self, group: Group, accepted: Accepted) -> None:
        self._by_name = {
            lookup.name: LookupWindow(
                accepted.get(lookup.spec.source, ()),
                lookup.is_full,
                lookup.published.source.undated,
                lookup.spec.when_missing == "later",
            )
            for lookup in group.lookups
        }

    def stamp(self, moment: datetime) -> str | None:
        """Return the stamp of the deliveries that the lookups see from a time, or None if they see none."""
        total = sum(window.stamp(moment) for window in self._by_name.values())
        return f"{total:x}" if total else None

    def stamp_before(self, horizon: datetime | None) -> str | None:
        """Return the stamp of all that the lookups see from any sealed time, or None if they see nothing."""
        total = sum(window.stamp_before(horizon) for window in self._by_name.values()) if horizon else 0
        return f"{total:x}" if total else None

    def deliveries(self, moments: Sequence[datetime]) -> dict[str, tuple[Replayed, ...]]:
        return {name: window.deliveries(moments) for name, window in self._by_name.items()}


class Stamps(NamedTuple):
    """These are all that a group's result for a delivery depends on, besides that delivery."""

    definition: int | None
    requests: int
    windows: LookupWindows
    erasures: int = 0
    horizons: Horizons = Horizons()

    @classmethod
    def of(cls, claim: Claim, group: Group, accepted: Accepted) -> "Stamps":
        """Read them from a claim that has the epochs of the group and its objects, and has watched its source."""
        windows = LookupWindows(group, accepted)
        return cls(claim.definition, claim.own.requests, windows, claim.erasures, Horizons.of(claim, group))

    @property
    def sealed_lookups(self) -> str | None:
        return self.windows.stamp_before(self.horizons.sealed)

    @property
    def owes_sealed_rows(self) -> bool:
        return are_sealed_rows_owed(self.horizons, self.windows)


def are_sealed_rows_owed(horizons: Horizons, windows: LookupWindows) -> bool:
    """Return whether a group has to read the sealed rows: for a new definition, or as its lookups see other rows."""
    if horizons.sealed is None:
        return False
    return horizons.is_unread or windows.stamp_before(horizons.sealed) != horizons.lookups


def looked_up(ledger: Ledger, groups: Iterable[Group]) -> dict[str, list[Delivery]]:
    """Read the accepted deliveries of the sources that these groups look up."""
    found: dict[str, list[Delivery]] = {lookup.spec.source: [] for group in groups for lookup in group.lookups}
    for delivery in ledger.read(Delivery, source=list(found), status="accepted") if found else ():
        found[delivery.source].append(delivery)
    return found


def owed_to(
    ledger: Ledger, groups: Sequence[Group], accepted: Accepted, *, from_nothing: bool = False
) -> dict[str, list[Owed]]:
    """Return what each group is owed. The warehouse compares all but the lookups' stamps, which are worked out here."""
    windows, found = (
        {group.name: LookupWindows(group, accepted) for group in groups},
        {group.name: list[Owed]() for group in groups},
    )
    columns = {prefix: [column.name for column in fields(kind)] for prefix, kind in (("d", Delivery), ("a", Applied))}
    for row in ledger.session.query(ledger.macros.owed(groups, columns, from_nothing)) if groups else ():
        name, moment = row["mapping_group"], row["delivery_time"]
        if row["differs"] or row["a_lookups"] != windows[name].stamp(moment):
            found[name].append(Owed(moment, row["is_full"], _within(row, "d_", Delivery), _within(row, "a_", Applied)))
    return found


def owed_for_lookups(ledger: Ledger, groups: Iterable[Group], accepted: Accepted) -> dict[str, list[Owed]]:
    """Return what is owed to those groups whose lookups now see other deliveries than at a load.

    For any other group, the warehouse's own comparison is the whole answer. That is told from one plain query.
    """
    if not (looking := {group.name: group for group in groups if group.lookups}):
        return {}
    windows = {name: LookupWindows(group, accepted) for name, group in looking.items()}
    applied = ledger.distinct(Applied, ["mapping_group", "delivery_time", "lookups"], mapping_group=list(looking))
    behind = {name for name, moment, stamp in applied if stamp != windows[name].stamp(moment)}
    return owed_to(ledger, [looking[name] for name in sorted(behind)], accepted)


def _within(row: dict[str, Any], prefix: str, record: type[R]) -> R | None:
    """Take one side of an outer join out of its row."""
    values = {name.removeprefix(prefix): value for name, value in row.items() if name.startswith(prefix)}
    return record(**values) if values["delivery_time"] else None
