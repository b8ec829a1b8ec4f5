"""What a deploy means for sealed history, which no replay can give again."""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property

from dwa_core.deploy.changes import Changes
from dwa_core.deploy.only_copy import Loss, counted
from dwa_core.generate.batch import Carried
from dwa_core.generate.tables import Table
from dwa_core.ledger.horizons import Horizons, horizon_of
from dwa_core.ledger.needs import Need
from dwa_core.ledger.records import Delivery
from dwa_core.ledger.views import current_table
from dwa_core.project.resolve.resolved import Group, Satellite
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.refs import Ref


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
        for ref in sorted(each for each in self._changes.rebuilt & comparison.deployed.keys() if each.kind == "group"):
            shape = comparison.deployed[ref]
            horizon = self._sealed(shape.needs[0])
            for past in (each for each in shape.tables if each.role[0] == "past" and horizon):
                assert past.owner
                kept = {each.identity for each in self._carried(ref, past).values()}
                satellite = self._satellite(ref, past)
                lost = [each for each in satellite.columns if each.identity not in kept]
                for column in lost if kept else [] if self._is_replayed_whole(ref, past) else lost[:1]:
                    if count := comparison.existing.session.query(sql.count_values(satellite, column, horizon))[0][
                        "row_count"
                    ]:
                        what = f"{counted(count, 'value')} of {column.name}" if kept else counted(count, "version")
                        what = f"the {ref} would lose {what} of {past.owner.name} from before {_shown(horizon)}"
                        yield Loss(past.owner, f"{what}, whose deliveries are sealed", "Undo that change")

    def notes(self) -> Iterator[tuple[Ref, str]]:
        """Tell what a change cannot restate, and what a new `retain` will drop."""
        comparison = self._comparison
        for group in (each for each in comparison.project.groups.values() if each.targets):
            ref, is_new = group.ref, group.ref not in comparison.deployed
            if not (is_new or ref in self._changes.rebuilt or comparison.need(ref) >= Need.REFILL):
                continue
            if horizon := self._sealed(group.source.ref):
                before = "its history starts then" if is_new else "its history before then stays as it is"
                yield (
                    ref,
                    (
                        f"the deliveries of {group.source.name} before {_shown(horizon)} are sealed, so {before}. "
                        "Of those it "
                        "reads only the rows that were kept, in which a field that was declared later is empty"
                    ),
                )
            for lookup in group.lookups:
                if self._is_newly_looked_up(lookup.published.source.ref) and (
                    horizon := self._sealed(lookup.published.source.ref)
                ):
                    yield (
                        ref,
                        f"before {_shown(horizon)}, the lookup {lookup.name} finds only the rows that were kept",
                    )
        yield from self._new_retains()

    def _new_retains(self) -> Iterator[tuple[Ref, str]]:
        comparison, ledger = self._comparison, self._comparison.ledger
        for ref, differences in comparison.differences.items():
            if not ledger or not any(each.new and each.fact.key.endswith("s.retain") for each in differences):
                continue
            if ref.kind == "object":
                yield ref, "the next run drops its versions that ended before its retain, and their versions in marts"
                continue
            name, retain = comparison.renames.former(ref).name, comparison.project.sources[ref.name].source.retain
            horizon = horizon_of(ledger, [name], retain) if retain is not None else None
            unsealed = [each for each in ledger.read(Delivery, source=name) if not each.sealed_at]
            if count := sum(each.delivery_time < (horizon or datetime.min) for each in unsealed):
                sealed = f"{count:,} {'delivery' if count == 1 else 'deliveries'} before {_shown(horizon)}"
                yield ref, f"the next run seals {sealed} for good, and drops the rows that no open version needs"

    def _is_newly_looked_up(self, source: Ref) -> bool:
        return not any(
            source in each.needs[1:] for ref, each in self._comparison.deployed.items() if ref.kind == "group"
        )

    def _sealed(self, source: Ref) -> datetime | None:
        return self._horizons.get(source)

    @cached_property
    def _horizons(self) -> dict[Ref, datetime]:
        comparison = self._comparison
        return {each.ref.renamed(comparison.renames.names): each.horizon for each in comparison.epochs if each.horizon}

    def _satellite(self, group: Ref, past: Table) -> Satellite:
        """Return a satellite under the names that it has now."""
        comparison = self._comparison
        current = current_table(comparison.deployed, group, past)
        home = comparison.renames.as_stored(past.owner if current.role == ("core",) and past.owner else group, current)
        stored = comparison.renames.as_stored(group, past)
        return Satellite(
            "",
            (home.schema, home.name),
            stored.name,
            tuple(each for each in stored.columns if each.identity),
            "",
            0,
            True,
        )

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
        was = {each.identity: each for each in past.columns if each.identity}
        pairs = [(was[each.identity], each) for each in table.columns if each.identity in was]
        # A value that was sensitive does not go into a column that is not.
        found = {
            after.name: before
            for before, after in pairs
            if before.type.fits(after.type) and _is_sensitive(past, before) <= _is_sensitive(table, after)
        }
        key, wanted_key = (each[past.owner].value_of("models.attributes.businessKey") or () for each in (old, new))
        has_key = {past.owner.column(each.identity) for each in found.values()} >= set(key)
        return found if has_key and set(key) == set(wanted_key) else {}

    def _is_replayed_whole(self, group: Ref, past: Table) -> bool:
        """Return whether all versions come from rows that are kept, as those of transactions do."""
        old, new = self._comparison.deployed, self._comparison.wanted
        return all(self._is_transaction(group, past)) and old[group].needs[0] == new[group].needs[0]

    def _is_transaction(self, group: Ref, past: Table) -> list[bool]:
        """Return whether a satellite has that pattern, before and after."""
        shapes = (each.get(group) for each in (self._comparison.deployed, self._comparison.wanted))
        patterns = (each and each.value_of("mappings.loadingPattern", past.role[1:]) for each in shapes)
        return [bool(each and each[0] == "transaction") for each in patterns]


def _is_sensitive(table: Table, column: Column) -> bool:
    return column.name in table.classes and table.classes[column.name].is_sensitive


def _shown(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"
