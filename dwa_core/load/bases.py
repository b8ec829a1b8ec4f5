"""Narrows a batch of snapshots to the keys that can differ from an earlier snapshot, with which they share rows."""

from dataclasses import replace
from datetime import datetime

from dwa_core.generate.batch import Base, Batch, Contents
from dwa_core.ledger.contents import Content, as_read
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import File
from dwa_core.load.replay import Selection
from dwa_core.project.resolve.published import Provided
from dwa_core.project.resolve.resolved import Group
from dwa_core.warehouse.interfaces import Row

# Over more snapshots than this, so many keys change that it is quicker to replay all of them.
_MOST_SNAPSHOTS = 20


def beside_its_base(ledger: Ledger, group: Group, batch: Batch, selection: Selection, has_sealed: bool) -> Batch | None:
    """Return the batch of only those keys that can differ from a base, or None if it has no base.

    A base is a snapshot from before the batch that all of the batch's snapshots descend from. Each of its rows spoke
    for a key, and no other key was live then. So a row that all of them share changes nothing.
    """
    deliveries, contents = batch.deliveries or (), [content for own in selection.values() for content in own]
    if batch.is_first or batch.is_repair or not deliveries or len(contents) > len(deliveries):
        return None
    if not _has_plain_rows(group) or any(delivery.is_partial for delivery in deliveries):
        return None
    if not all(target.is_complete(delivery.is_full) for target in group.staged for delivery in deliveries):
        return None
    ancestors = set.intersection(*(set(content.shares_with if content.base_id else ()) for content in contents))
    if not (ancestors and (found := _applied(ledger, group, ancestors, batch.since, has_sealed))):
        return None
    base_id, read = found["clean_id"], as_read(contents)
    between = tuple(origin for origin in read.origins if origin > base_id)
    left_out = Contents(tuple(dict.fromkeys((*read.ids, *between))), read.origins, are_left_out=True)
    base = Base(found["delivery_time"], not found["later"], Contents(read.ids, between), left_out)
    if [content.base_id for content in contents] == [base_id]:
        deliveries = (replace(deliveries[0], contents=base.new_rows),)
    elif _differences_are_stored(ledger, group, contents, between, base_id):
        base = base._replace(stages_shared_rows=True)
    else:
        return None
    return replace(batch, deliveries=deliveries, base=base, is_narrow=True, streams_rows=False)


def _has_plain_rows(group: Group) -> bool:
    """Return whether a row means the same whenever and wherever it comes, and is a version from then on."""
    has_own_times = group.effective_from or group.needs_all_events or group.until
    has_context = group.lookups or any(isinstance(field, Provided) for field in group.fields)
    return not (has_own_times or has_context or any(target.level for target in group.staged))


def _applied(ledger: Ledger, group: Group, ancestors: set[int], since: datetime, has_sealed: bool) -> Row | None:
    """Return the newest of the ancestors that the group has applied before a time, if it then had no other keys."""
    for base in ledger.session.query(ledger.macros.clean_delivery(group, sorted(ancestors), since)):
        was_complete = all(target.is_complete(base["is_full"]) for target in group.targets)
        is_alone = base["at_once"] == 1
        was_all = (was_complete and (base["is_full"] or is_alone)) or (
            is_alone and not base["earlier"] and not has_sealed
        )
        if was_all and base["delivery_time"] >= (group.since or datetime.min):
            return base
    return None


def _differences_are_stored(
    ledger: Ledger, group: Group, contents: list[Content], between: tuple[int, ...], base_id: int
) -> bool:
    """Return whether Published still has the base, and how each content since differs from the one before it."""
    if len({*between, *(content.id for content in contents)}) > _MOST_SNAPSHOTS:
        return False
    files = ledger.read(File, source=group.source.name, content_id=[base_id, *between])
    whole = [file for file in files if not (file.is_discarded or file.sealed_at)]
    return {file.content_id for file in whole if file.base_id or file.content_id == base_id} == {base_id, *between}
