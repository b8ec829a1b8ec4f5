"""Explains what a key's versions do not show: the rows that gave no version, and the file that ended one."""

from collections.abc import Iterator
from datetime import datetime

from dwa_core.frozen import frozen
from dwa_core.project.resolve.resolved import Group, Target
from dwa_core.reports.key_search import KeyRow, KeySearch, SearchedDelivery

_REJECTIONS = {
    "no_time": "effectiveFrom is empty in it",
    "bad_end": "its version would end before it starts",
    "part_key": "the key of a parent is partly empty in it",
    "no_match": "a lookup that rejects finds nothing for it",
    "conflict": "another row of this key in the delivery disagrees with it",
}
_STATES = {
    "waiting": "the group has yet to load its file",
    "held": "its file is held",
    "retracted": "its file is retracted",
}
_DELETIONS = {
    "delete": "deleteWhen holds for this row",
    "left": "this row fails a filter on the object",
    "truncate": "truncateWhen holds for this row",
}


@frozen
class UnloadedRow:
    """This is a row that has the key, but gave it no version."""

    group: str
    source: str
    path: str
    row: int | None
    delivery_time: datetime
    outcome: str
    """`filtered`, `rejected`, `duplicate`, `waiting`, `held`, `retracted` or `no effect`."""
    reason: str


@frozen
class Deletion:
    """This is the row or the delivery that deleted a key."""

    group: str
    source: str
    path: str
    row: int | None
    """None where the key was left out."""
    reason: str


def unloaded_rows(target: Target, search: KeySearch, *, has_versions: bool) -> Iterator[UnloadedRow]:
    for row in search.rows:
        if found := _outcome(target, search, row, has_versions=has_versions):
            yield UnloadedRow(search.group.name, *row.place, row.delivery.time, *found)


def _outcome(target: Target, search: KeySearch, row: KeyRow, *, has_versions: bool) -> tuple[str, str] | None:
    """Return a row's outcome and its reason in words, or None if the versions account for the row."""
    group, state = search.group, row.delivery.state
    if row.outcome == "truncate":
        return None
    if row.outcome in ("invalid", *_REJECTIONS):
        reason = _REJECTIONS.get(row.outcome) or search.rejection(row)
        return "rejected", reason if state == "loaded" else f"{reason}; and {_STATES[state]}"
    if state != "loaded":
        return state, _STATES[state]
    if row.outcome in ("left", "dropped", "filtered", "unseen"):
        return "filtered", _filter_of(group, target, row.outcome)
    if row.outcome == "collapsed":
        # The rows of an order's lines all repeat the order, and none of those is missed.
        return None if has_versions else ("duplicate", "another row of the delivery speaks in its place")
    if has_versions:
        return None
    if row.outcome == "delete":
        return "no effect", "it deletes the key, which was not there"
    return "no effect", "a later row, timeline or truncation took it back, or it is outside the group's since and until"


def _filter_of(group: Group, target: Target, outcome: str) -> str:
    """Return the conditions of which the row fails one. The load's SQL does not tell them apart."""
    if outcome == "unseen":
        tests = [f"where {group.where}"] * target.sees(group.where)
        tests += [
            f"the inner lookup {lookup.name}"
            for lookup in group.lookups_at(target.level)
            if lookup.spec.join == "inner"
        ]
    else:
        unsure = (*target.key_filters, *target.own_filters, *target.other_filters)
        filters = {"left": target.own_filters, "dropped": target.other_filters}.get(outcome, unsure)
        tests = [f"the filter {predicate}" for predicate in filters]
    others = ["its period is empty"] * bool(outcome != "unseen" and group.effective_to)
    others += [f"it deletes another object than {target.label}"] * bool(
        outcome == "filtered" and group.delete_when and not target.is_own
    )
    reasons = [f"it does not pass {' or '.join(dict.fromkeys(tests))}"] * bool(tests) + others
    return ", or ".join(reasons) or f"it says nothing of {target.label}"


def may_end(delivery: SearchedDelivery, time: datetime) -> bool:
    """Return whether a loaded delivery can be the one that ended a version at this time."""
    return delivery.span is not None and (delivery.time == time or delivery.span[0] <= time <= delivery.span[1])


def deletion(target: Target, search: KeySearch, time: datetime) -> Deletion | None:
    """Return what ended a group's version with no other to follow it: a row, or a delivery that left the key out."""
    group = search.group
    rows = [row for row in search.rows if row.at == time and row.delivery.span and row.outcome in _DELETIONS]
    if rows:
        row = max(rows, key=lambda row: (row.delivery.time, row.place))
        return Deletion(group.name, *row.place, _DELETIONS[row.outcome])
    own = [delivery for delivery in search.deliveries if delivery.span and delivery.time == time]
    covering = [delivery for delivery in own if target.covers(delivery.is_full) or target.owner]
    # In a change feed, the record that leaves an element out has its own time.
    dated = (
        [delivery for delivery in search.deliveries if may_end(delivery, time)]
        if target.owner and group.effective_from
        else []
    )
    if not (found := covering[:1] or dated) or found[1:]:
        return None
    first, *others = found[0].contents
    what = "this file" if not others else f"the delivery of this file and {len(others):,} more"
    if target.is_complete(found[0].is_full):
        reason = f"{what} lists all keys, and not this one"
    elif target.owner:
        reason = f"{what} deletes its {target.owner.target.label}, or has that without it"
    else:
        reason = f"{what} has all rows of its {' and '.join(column.name for column in target.scope)}, and not this one"
    return Deletion(group.name, group.source.name, first.path, None, reason)
