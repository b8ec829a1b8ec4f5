"""Works out what a deploy means for sealed history, which no replay can give again."""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property

from dwa_core.deploy.changes import Changes
from dwa_core.deploy.only_copy import Loss
from dwa_core.generate.batch import Carried
from dwa_core.generate.tables import Table
from dwa_core.ledger.horizons import Horizons, horizon_of
from dwa_core.ledger.needs import Need
from dwa_core.ledger.records import Delivery
from dwa_core.ledger.views import current_table
from dwa_core.project.resolve.resolved import Group, Satellite
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.refs import Ref
from dwa_core.wording import counted


class SealedHistory:
    def __init__(self, changes: Changes) -> None:
        self._changes, self._comparison = changes, changes.comparison

    def horizons(self, group: Group) -> Horizons:
        """Return what a rebuild of a group starts from."""
        carried, sealed = {}, self._sealed(group.source.ref)
        for target in group.targets if sealed and group.ref in self._comparison.deployed else ():
            past = self._comparison.deployed[group.ref].table("past", target.entity.ref, target.role or "")
            if past and (columns := self._carried(group.ref, past)):
                carried[target.label] = Carried(self._satellite(group.ref, past), columns)
        return Horizons(sealed, carried=carried)

    def losses(self) -> Iterator[Loss]:
        """Give the sealed versions, and their values, that a rebuild cannot take along."""
        comparison, sql = self._comparison, self._comparison.dialect.macros("sealed")
        for ref in sorted(ref for ref in self._changes.rebuilt & comparison.deployed.keys() if ref.kind == "group"):
            shape = comparison.deployed[ref]
            horizon = self._sealed(shape.needs[0])
            for past in (table for table in shape.tables if table.role[0] == "past" and horizon):
                assert past.owner
                kept = {column.identity for column in self._carried(ref, past).values()}
                satellite = self._satellite(ref, past)
                lost = [column for column in satellite.columns if column.identity not in kept]
                if not kept:
                    # Whole versions go, so any one column counts them.
                    lost = [] if self._is_replayed_whole(ref, past) else lost[:1]
                for column in lost:
                    if count := comparison.existing.count(sql.count_values(satellite, column, horizon)):
                        what = f"{counted(count, 'value')} of {column.name}" if kept else counted(count, "version")
                        what = f"the {ref} would lose {what} of {past.owner.name} from before {_shown(horizon)}"
                        yield Loss(past.owner, f"{what}, whose deliveries are sealed", "Undo that change")

    def notes(self) -> Iterator[tuple[Ref, str]]:
        """Tell what a change cannot restate, and what a new `retain` will drop."""
        comparison = self._comparison
        for group in (group for group in comparison.project.groups.values() if group.targets):
            ref, is_new = group.ref, group.ref not in comparison.deployed
            if not (is_new or ref in self._changes.rebuilt or comparison.need(ref) >= Need.REFILL):
                continue
            if horizon := self._sealed(group.source.ref):
                before = "its history starts then" if is_new else "its history before then stays as it is"
                note = (
                    f"the deliveries of {group.source.name} before {_shown(horizon)} are sealed, so {before}. "
                    "Of those it reads only the rows that were kept, in which a field that was declared later is empty"
                )
                yield ref, note
            for lookup in group.lookups:
                other = lookup.published.source.ref
                if self._is_newly_looked_up(other) and (horizon := self._sealed(other)):
                    yield ref, f"before {_shown(horizon)}, the lookup {lookup.name} finds only the rows that were kept"
        yield from self._new_retains()

    def _new_retains(self) -> Iterator[tuple[Ref, str]]:
        comparison, ledger = self._comparison, self._comparison.ledger
        for ref, differences in comparison.differences.items():
            if not ledger or not any(
                difference.new and difference.fact.key.endswith("s.retain") for difference in differences
            ):
                continue
            if ref.kind == "object":
                yield ref, "the next run drops its versions that ended before its retain, and their versions in marts"
                continue
            name, retain = comparison.renames.former(ref).name, comparison.project.sources[ref.name].source.retain
            horizon = horizon_of(ledger, [name], retain) if retain is not None else None
            unsealed = [delivery for delivery in ledger.read(Delivery, source=name) if not delivery.sealed_at]
            if count := sum(delivery.delivery_time < (horizon or datetime.min) for delivery in unsealed):
                sealed = f"{count:,} {'delivery' if count == 1 else 'deliveries'} before {_shown(horizon)}"
                yield ref, f"the next run seals {sealed} for good, and drops the rows that no open version needs"
            else:
                yield ref, "from the next run on, deliveries that are older than its retain are sealed for good"

    def _is_newly_looked_up(self, source: Ref) -> bool:
        return not any(
            source in shape.needs[1:] for ref, shape in self._comparison.deployed.items() if ref.kind == "group"
        )

    def _sealed(self, source: Ref) -> datetime | None:
        return self._horizons.get(source)

    @cached_property
    def _horizons(self) -> dict[Ref, datetime]:
        comparison = self._comparison
        return {
            epoch.ref.renamed(comparison.renames.names): epoch.horizon for epoch in comparison.epochs if epoch.horizon
        }

    def _satellite(self, group: Ref, past: Table) -> Satellite:
        """Return a satellite under the names that it has now."""
        comparison = self._comparison
        current = current_table(comparison.deployed, group, past)
        home = comparison.renames.as_stored(past.owner if current.role == ("core",) and past.owner else group, current)
        stored = comparison.renames.as_stored(group, past)
        columns = tuple(column for column in stored.columns if column.identity)
        return Satellite("", (home.schema, home.name), stored.name, columns, source="", priority=0)

    def _carried(self, group: Ref, past: Table) -> dict[str, Column]:
        """Return the old column that fills each new one. There are none unless the source and the key stay."""
        old, new = self._comparison.deployed, self._comparison.wanted
        table = new[group].table(*past.role) if group in new else None
        if (
            not table
            or not past.owner
            or old[group].needs[0] != new[group].needs[0]
            or self._is_transaction(group, past)[1]
        ):
            return {}
        was = {column.identity: column for column in past.columns if column.identity}
        pairs = [(was[column.identity], column) for column in table.columns if column.identity in was]
        # A value that was sensitive does not go into a column that is not.
        found = {
            after.name: before
            for before, after in pairs
            if before.type.fits(after.type) and _is_sensitive(past, before) <= _is_sensitive(table, after)
        }
        key, wanted_key = (shapes[past.owner].value_of("models.attributes.businessKey") or () for shapes in (old, new))
        has_key = {past.owner.column(column.identity) for column in found.values()} >= set(key)
        return found if has_key and set(key) == set(wanted_key) else {}

    def _is_replayed_whole(self, group: Ref, past: Table) -> bool:
        """Return whether all versions come from rows that are kept, as those of transactions do."""
        old, new = self._comparison.deployed, self._comparison.wanted
        return all(self._is_transaction(group, past)) and old[group].needs[0] == new[group].needs[0]

    def _is_transaction(self, group: Ref, past: Table) -> list[bool]:
        """Return whether a satellite has that pattern, before and after."""
        shapes = (shapes.get(group) for shapes in (self._comparison.deployed, self._comparison.wanted))
        patterns = (shape and shape.value_of("mappings.loadingPattern", past.role[1:]) for shape in shapes)
        return [bool(shape and shape[0] == "transaction") for shape in patterns]


def _is_sensitive(table: Table, column: Column) -> bool:
    return column.name in table.classes and table.classes[column.name].is_sensitive


def _shown(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"
