"""Erases the values that `unchangedWhen` has handed over to another person's sealed versions.

A replay does that from the horizon on. For the time before it, the kept rows say which versions have such a value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dwa_core.erasure.deployed import DeployedTables
from dwa_core.erasure.staging import stage
from dwa_core.erasure.tables import TableChange, changes_of
from dwa_core.generate.batch import Replayed
from dwa_core.generate.load import LoadSql
from dwa_core.generate.searches import Searches
from dwa_core.ledger.contents import as_read, first_choices
from dwa_core.ledger.horizons import sealed_deliveries
from dwa_core.ledger.ledger import Ledger
from dwa_core.project.resolve.handovers import Handover, handovers_of
from dwa_core.project.resolve.resolved import Group
from dwa_core.project.spec.technical_columns import VALID_FROM


def inherited_values(ledger: Ledger, searches: Searches, deployed: DeployedTables) -> Iterator[TableChange]:
    """Yield a change for each attribute that may have been handed over. This stages the kept rows of its group."""
    handovers = handovers_of(searches.reach)
    for group in {handover.group.name: handover.group for handover in handovers}.values():
        own = [handover for handover in handovers if handover.group is group]
        deliveries = _kept_deliveries(ledger, group)
        # If they cannot be staged, the group's replay fails too, and the erasure stays unfinished for as long.
        if deliveries and (staged := stage(ledger, searches, group, deliveries)):
            yield from _changes(searches, deployed, staged.sql, own, has_values=staged.has_values)


def _kept_deliveries(ledger: Ledger, group: Group) -> list[Replayed]:
    """List the sealed deliveries that have kept rows, as a batch takes them."""
    return [
        Replayed(
            seq,
            *delivery.slot,
            as_read(contents),
            is_owed=False,
            is_partial=delivery.is_partial,
            paths={content.id: content.path for content in contents},
        )
        for seq, delivery in enumerate(sealed_deliveries(ledger, group.source.name), 1)
        if (contents := first_choices(delivery.parts))
    ]


def _changes(
    searches: Searches, deployed: DeployedTables, sql: LoadSql, handovers: Sequence[Handover], *, has_values: bool
) -> Iterator[TableChange]:
    """Yield the changes for one group, whose kept rows are staged."""
    for handover, step in ((own, step) for own in handovers for step in sql.steps if step.target is own.target):
        holder = handover.holder
        for whole in changes_of(deployed, holder):
            cleared = [column for column in whole.tables[-1].columns if column.name == handover.column.name]
            if cleared and whole.satellite and whole.satellite.past == step.satellite.past:
                version = [*whole.row_key, VALID_FROM]
                change = replace(whole, holder=replace(holder, tokens=()), key=version, cleared=cleared)
                search = searches.in_columns(holder, holder.columns)
                query = searches.dialect.macros("handovers").inheriting(step, handover, change, search, has_values)
                yield replace(change, query=query)
