"""Chooses what a load replays: the owed deliveries, and all that were applied from the earliest of them on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from dwa_core.generate.batch import Batch, Replayed
from dwa_core.ledger.contents import JUDGED_AGAIN, Content, as_read, parts_in
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.owed import LookupWindows, Owed
from dwa_core.ledger.records import Applied, Delivery
from dwa_core.load.choices import Choice
from dwa_core.project.resolve.resolved import Group

# Above this, reading Published several times costs less than making one copy.
MOST_ROWS_TO_COPY = 100_000
_FEW_FILES = 100

Selection = Mapping[int, Sequence[Content]]
"""The contents to stage, by their delivery's place in a replay."""


class Earlier(NamedTuple):
    """This is a delivery that a group has applied, with the choices that it offers if it has not changed since."""

    applied: Applied
    offered: str | None
    lacks_files: bool


def applied_since(ledger: Ledger, group: Group, since: datetime) -> list[Earlier]:
    """Read what a group has applied from a time on, and one delivery that it loaded before, if there is any."""
    rows = ledger.session.query(ledger.macros.applied_since(group, since))
    of_deliveries = [(row.pop("offered"), row.pop("lacks_files")) for row in rows]
    return [Earlier(Applied(**row), *more) for row, more in zip(rows, of_deliveries, strict=True)]


def earliest_change(owed: list[Owed], earliest_effective: datetime | None, repair_from: datetime | None) -> datetime:
    """Return the earliest time at which the owed deliveries may change history."""
    times = [*(pending.loaded_from for pending in owed), earliest_effective, repair_from]
    if not earliest_effective:
        times += [pending.delivery_time for pending in owed]
    return min((time for time in times if time), default=datetime.min)


class Replay:
    """A replay is the deliveries that one load goes through, numbered from 1 in the order of their times."""

    def __init__(
        self,
        group: Group,
        owed: list[Owed],
        earlier: list[Earlier],
        windows: LookupWindows,
        start: Batch,
        sealed: Sequence[Delivery] | None = None,
    ) -> None:
        """Choose the deliveries. `start` says from when on history is worked out again, and whether that is a repair.

        `sealed` has the sealed deliveries to replay, if the source has any.
        """
        slots, self.windows, self.has_sealed = {pending.slot for pending in owed}, windows, sealed is not None
        later = [before for before in earlier if before.applied.last_at >= start.since]
        choices = [Choice.of(pending.accepted) for pending in owed if pending.accepted]
        choices += filter(None, (_again(before) for before in later if before.applied.slot not in slots))
        choices += map(Choice.of, sealed or ())
        in_order = sorted(choices, key=lambda choice: choice.slot)
        if group.has_timelines and slots:
            in_order = _since_last_timeline(group, in_order, min(slots))
        self.deliveries = dict(enumerate(in_order, 1))
        rewinds = start.is_repair or any(before.applied.status == "loaded" for before in later)
        is_first = not start.is_repair and not any(before.applied.status == "loaded" for before in earlier)
        if sealed is not None and not start.number:
            rewinds, is_first = rewinds or bool(start.horizon), False
        covers = any(target.covers(choice.is_full) for target in group.targets for choice in in_order)
        covers |= bool(start.horizon) or group.has_timelines or any(target.owner for target in group.targets)
        # The keys of a revision that is taken back are not at hand, so then any key may change.
        is_narrow = rewinds and not covers and not start.is_repair and not any(pending.loaded_from for pending in owed)
        rows = sum(content.rows_read for choice in in_order for content in choice.contents)
        streams = rows > MOST_ROWS_TO_COPY and not is_narrow and not _must_copy(group)
        self._batch = replace(
            start,
            rewinds=rewinds,
            is_first=is_first,
            is_narrow=is_narrow,
            streams_rows=streams,
            is_small=rows <= MOST_ROWS_TO_COPY and sum(len(choice.contents) for choice in in_order) <= _FEW_FILES,
            is_single=len(in_order) == 1,
        )

    @property
    def owed(self) -> set[int]:
        return {seq for seq, choice in self.deliveries.items() if choice.is_owed}

    @property
    def selection(self) -> Selection:
        """Return the contents that are chosen now. A delivery with none is left out."""
        return {seq: contents for seq, choice in self.deliveries.items() if (contents := choice.contents)}

    def batch(self, selection: Selection) -> Batch:
        deliveries = tuple(
            Replayed(
                seq,
                *own.slot,
                as_read(contents),
                own.is_owed,
                is_partial=own.is_partial,
                paths={content.id: content.path for content in contents},
            )
            for seq, contents in selection.items()
            if (own := self.deliveries[seq])
        )
        return replace(
            self._batch,
            deliveries=deliveries,
            looked_up=self.windows.deliveries([delivery.time for delivery in deliveries]),
        )


def _since_last_timeline(group: Group, in_order: list[Choice], first_owed: tuple[datetime, bool]) -> list[Choice]:
    """Leave out the deliveries that a later one has replaced in full, if nothing has changed up to that one."""
    whole = [
        number
        for number, choice in enumerate(in_order)
        if choice.slot < first_owed and choice.settled and choice.settled.clean_id is not None
        if all(target.is_complete(choice.is_full) for target in group.targets)
    ]
    return in_order[max(whole, default=0) :]


def _again(earlier: Earlier) -> Choice | None:
    """Return an applied delivery as it is replayed. Only some verdicts depend on those before it."""
    applied, offered, lacks_files = earlier
    # If the delivery has changed meanwhile, it is owed to the next load whatever this one makes of it.
    parts = parts_in(offered) if offered else [[[content]] for content in applied.loaded]
    choice = Choice(*applied.slot, applied.revision, parts, lacks_files)
    if any(hold.kind in JUDGED_AGAIN for hold in applied.held):
        return choice
    return (
        replace(choice, settled=applied, holds={hold.content_id: hold for hold in applied.held})
        if applied.loaded
        else None
    )


def _must_copy(group: Group) -> bool:
    """Return whether the rows must be copied into a work table, however many they are.

    Values that may fail are worked out before anything is written, so that their delivery can be held. The rows of a
    list come from a join, which is not worth repeating.
    """
    return any(
        target.level or target.mapped[column.name].calculation or column.type.custom
        for target in group.targets
        for column in target.columns
    ) or any(sort.value.calculation for target in group.targets for sort in target.sorts)
