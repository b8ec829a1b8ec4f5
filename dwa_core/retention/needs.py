"""Works out which rows of a source's sealed deliveries its groups still need. `retention.sql.j2` has the rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from dwa_core.generate.batch import Batch
from dwa_core.generate.load import LoadSql
from dwa_core.generate.steps import Step
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.owed import LookupWindows, looked_up
from dwa_core.ledger.records import Delivery, Slot
from dwa_core.ledger.services import Services
from dwa_core.load.replay import Replay
from dwa_core.project.resolve.erasing import ErasureReach, KeyList
from dwa_core.project.resolve.handovers import possible_handovers
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Group, Target


@dataclass
class NeededRows:
    """Says which rows of a source's sealed deliveries have to stay."""

    whole: set[Slot] = field(default_factory=set)
    """The deliveries that keep all of their rows."""
    deleting: set[Slot] = field(default_factory=set)
    """Those that are replayed even with no rows, as they delete what they lack."""
    tables: list[str] = field(default_factory=list)
    """Work tables with the content and the number of each record that is needed of the others."""


def keeps_all_rows(project: Project, source: str) -> str | None:
    """Return the reason why no accepted row of a source can be dropped, or None if some can."""
    for group in project.looking_up(source):
        return f"the group {group.name} looks it up"
    for group in project.groups_of(source):
        if any(_needs_every_row(group, each) for each in group.staged):
            return f"the group {group.name} needs each of its rows to tell what a later delivery deletes"
    return None


def _needs_every_row(group: Group, target: Target) -> bool:
    """Return whether a target combines events and deletions in a way that no rule for dropping rows covers."""
    has_events = bool(group.effective_from or group.needs_all_events)
    if target.owner:
        return has_events or any(each.scope for each in (target, *target.owners))
    covers = target.covers(group.source.snapshot_pattern is not None)
    return has_events and covers and bool(target.span or target.keeping or not group.effective_from)


class NeededRowFinder:
    """Finds the needed rows by staging sealed deliveries as each group reads them. It writes only work tables."""

    def __init__(self, services: Services, ledger: Ledger, horizon: datetime, erasures: int) -> None:
        self._services, self._ledger, self._horizon, self._erasures = services, ledger, horizon, erasures
        self._sql, self._needs = ledger.dialect.macros("retention"), NeededRows()

    def of(
        self, source: str, groups: Sequence[Group], deliveries: list[Delivery], last_whole: Slot | None
    ) -> NeededRows:
        """Return what the groups need of some sealed deliveries.

        `last_whole` is a snapshot that is known to be complete and clean, so that none before it has to be staged.
        """
        if keeps_all_rows(self._services.project, source):
            return NeededRows(whole={each.slot for each in deliveries})
        deliveries = [each for each in deliveries if not last_whole or each.slot >= last_whole]
        if [each.slot for each in deliveries] == [last_whole]:
            return NeededRows(whole={deliveries[0].slot})
        # A version's end comes with a delivery that is dated after it, whatever that has.
        self._needs.deleting |= {each.slot for each in deliveries[-1:] if groups}
        for number, group in enumerate(groups if deliveries else (), 1):
            self._stage(number, group, deliveries)
        return self._needs

    def _stage(self, number: int, group: Group, deliveries: list[Delivery]) -> None:
        """Stage the deliveries for one group, and note what each of its targets needs."""
        ledger, project, start = self._ledger, self._services.project, Batch(horizon=self._horizon, number=number)
        if self._erasures:
            from dwa_core.ledger.erasures import overlays_of

            start = replace(start, overlays=overlays_of(ledger, project, group))
        replay = Replay(group, [], [], LookupWindows(group, looked_up(ledger, [group])), start, deliveries)
        sql = LoadSql(ledger.dialect, project, group, replay.batch(replay.selection))
        ledger.session.query(sql.count_outcomes(), sql.stage_rows())
        slots = {seq: each.slot for seq, each in replay.deliveries.items()}
        for step in sql.steps:
            self._note(step, slots)
            if step.target.keeping:
                self._note_handovers(step)

    def _note_handovers(self, step: Step) -> None:
        """Put the records into work tables that say whose an unchanged value is, as a later erasure needs them."""
        project, dialect = self._services.project, self._ledger.dialect
        reach = ErasureReach(project, map(KeyList, project.entities))
        for number, handover in enumerate(possible_handovers(reach, step.group, step.target)):
            name = step.work(f"handed_{number}")
            self._ledger.session.run([dialect.d.work_table(name, dialect.macros("handovers").needed(step, handover))])
            self._needs.tables.append(name)

    def _note(self, step: Step, slots: dict[int, Slot]) -> None:
        """Put the records that one target needs into a work table, and note the deliveries that delete."""
        session, target, name = self._ledger.session, step.target, step.work("needed")
        doubts = sorted({row["dwa_seq"] for row in session.query(self._sql.doubtful(step))})
        # A complete delivery with no rejected row makes all before it irrelevant.
        first = max(
            (seq for seq, slot in slots.items() if target.is_complete(slot[1]) and seq not in doubts), default=0
        )
        session.run([self._ledger.dialect.d.work_table(name, self._sql.needed(step, first, doubts, self._horizon))])
        self._needs.tables.append(name)
        self._needs.deleting |= {
            slot
            for seq, slot in slots.items()
            if seq >= first and any(each.is_complete(slot[1]) or each.span_days for each in (target, *target.owners))
        }
