"""Erases the copies of erased fields in sealed history.

A group may copy an erased field into another object. Replaying the group erases that copy, but sealed versions are
never replayed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from dwa_core.erasure.deployed import DeployedTables
from dwa_core.erasure.tables import TableChange
from dwa_core.erasure.untold import UntoldValues
from dwa_core.generate.searches import Searches
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import Epoch
from dwa_core.project.marts.resolved import Origin
from dwa_core.project.resolve.erasing import Copy
from dwa_core.project.resolve.field_uses import field_id
from dwa_core.project.resolve.handovers import holders_of


class SealedCopies:
    """Lists the attributes that have such copies, and makes the statements that erase them."""

    def __init__(self, ledger: Ledger, searches: Searches, deployed: DeployedTables) -> None:
        self._reach = reach = searches.reach
        self._deployed, self._untold = deployed, UntoldValues(ledger, searches, deployed)
        sealed = {epoch.name for epoch in ledger.read(Epoch, kind="source") if epoch.horizon} if reach.copies else ()
        self.all = [copy for copy in reach.copies if copy.group.source.name in sealed]

    def added_to(self, change: TableChange) -> TableChange:
        """Return a change that also clears the copies in the rows that refer to the key which they came with."""
        names = {copy.column.name for copy in self.all if change.holder in holders_of(self._reach, copy)}
        more = [column for column in change.tables[-1].columns if column.name in names and column not in change.cleared]
        return replace(change, cleared=[*change.cleared, *more])

    def without_key(self) -> list[Copy]:
        """List the copies whose rows do not say whose they are."""
        return [copy for copy in self.all if not holders_of(self._reach, copy)]

    def by_value(self, values: Mapping[Origin, Sequence[str]]) -> Iterator[str]:
        """Yield the statements for the copies without a key. They erase the values that no one else had."""
        for copy in self.without_key():
            for _, table in self._deployed.tables_of(copy.target.entity.ref):
                for column in (column for column in table.columns if column.name == copy.column.name):
                    yield from self._untold.by_value(table, column, self._originals(copy), values)

    def _originals(self, copy: Copy) -> set[Origin]:
        """Return the erased columns of core that are filled from the same field as a copy."""
        field = field_id(copy.group, copy.read)
        return {
            Origin("core", rule.holder.entity.name, name)
            for rule in self._reach.changing(copy.group, copy.read)
            if rule.group and rule.target
            for name, value in rule.target.mapped.items()
            if any(field_id(rule.group, own_field) == field for own_field in value.fields)
        }
