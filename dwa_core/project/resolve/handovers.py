"""Finds the attributes that `unchangedWhen` can hand over: a row that passes to another person keeps their value."""

from typing import NamedTuple

from dwa_core.project.resolve.erasing import Copy, ErasureReach, KeyHolder
from dwa_core.project.resolve.resolved import Group, Target
from dwa_core.project.spec.columns import Column


class Handover(NamedTuple):
    """Names such an attribute, and the reference that says whose each row is."""

    group: Group
    target: Target
    column: Column
    holder: KeyHolder


def holders_of(reach: ErasureReach, copy: Copy) -> list[KeyHolder]:
    """List the holders whose columns say whose value a copy is."""
    return [
        own.holder
        for own in reach.rules_of(copy.target)
        if own.holder.keys == copy.rule.holder.keys
        if not copy.rule.group or (own.source, own.key) == (copy.rule.source, copy.rule.key)
    ]


def possible_handovers(reach: ErasureReach, group: Group, target: Target) -> list[Handover]:
    """List each attribute that a row can keep with each reference that can change, whatever is sensitive today."""
    holders = {rule.holder.columns: rule.holder for rule in reach.rules_of(target)}
    return [
        Handover(group, target, column, holder)
        for column in target.keeping
        for columns, holder in holders.items()
        if not set(columns) <= set(target.key)
    ]


def handovers_of(reach: ErasureReach) -> list[Handover]:
    """List the erased attributes that a row can keep while its reference to the key changes."""
    found = {
        (copy.group.name, copy.target.label, copy.column, holder.keys, holder.columns): Handover(
            copy.group, copy.target, copy.column, holder
        )
        for copy in reach.copies
        if copy.column in copy.target.keeping
        for holder in holders_of(reach, copy)
        if not set(holder.columns) <= set(copy.target.key)
    }
    return list(found.values())
