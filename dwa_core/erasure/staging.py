"""Stages stored rows as a group maps them, so that an erasure can see which values they gave."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dwa_core.erasure.records import new_batch
from dwa_core.generate.batch import Replayed
from dwa_core.generate.load import LoadSql
from dwa_core.generate.searches import Searches
from dwa_core.ledger.ledger import Ledger
from dwa_core.project.resolve.resolved import Group
from dwa_core.warehouse.interfaces import DataError


class StagedRows(NamedTuple):
    """Names the work tables of some deliveries' rows."""

    sql: LoadSql
    has_values: bool
    """The rows of erased keys have the values that Published still has for them."""


def stage(ledger: Ledger, searches: Searches, group: Group, deliveries: Sequence[Replayed]) -> StagedRows | None:
    """Stage some deliveries for a group. Return None if one of its calculations fails on them."""
    overlays = searches.overlays(group)
    with_values = {label: overlay._replace(cleared={}) for label, overlay in overlays.items()}
    # A calculation may fail on the fields that are erased already. A load never runs it there.
    for applied in (with_values, overlays):
        batch = replace(new_batch(ledger, group, deliveries), overlays=applied)
        sql = LoadSql(ledger.dialect, searches.reach.project, group, batch)
        try:
            ledger.session.query(sql.count_outcomes(), sql.stage_rows())
        except DataError:
            continue
        return StagedRows(sql, applied is with_values)
    return None
