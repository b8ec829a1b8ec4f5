"""Decides what becomes of each deployed table: whether it stays, is widened, loses columns, is filled anew or goes."""

from dataclasses import replace

from dwa_core.deploy.changes import Changes
from dwa_core.deploy.widening import Widening
from dwa_core.errors import DwaError
from dwa_core.generate.tables import Table
from dwa_core.ledger.shapes import Shape
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.source import EPOCH_UNITS
from dwa_core.project.spec.types import TIMESTAMP, DataType

_DISPOSABLE = ("log", "kept", "numbers")
"""Tables with these roles may be dropped with no rebuild of their definition."""


class TablePlan:
    """Sorts the deployed tables by what becomes of them.

    Only what cannot stay is dropped, as grants and users' views hang on a table.
    """

    def __init__(self, changes: Changes) -> None:
        self._changes, self._comparison, self._can = changes, changes.comparison, changes.comparison.dialect.can
        self.kept: dict[str, Table] = {}
        """These tables stay. Each is as it will be once it is widened and has lost its columns."""
        self.dropped: dict[str, Table] = {}
        self.lost_columns: dict[str, list[Column]] = {}
        self.widened: list[Widening] = []
        self.refilled: dict[str, Table] = {}
        for ref, shape in self._comparison.deployed.items():
            wanted = self._comparison.wanted.get(ref)
            if ref in changes.waiting or (ref.kind == "source" and not wanted):
                self.kept |= {table.full_name: table for table in shape.tables}
                continue
            for table in shape.tables:
                new = wanted.table(*table.role) if wanted else None
                # Current versions that move to core leave their table only afterwards.
                if new or table.role[0] != "current" or ref in changes.rebuilt:
                    self._decide(ref, table, new)
        # A masked view may stand on another view, so it goes first.
        self.dropped = dict(sorted(self.dropped.items(), key=lambda item: item[1].role[0] != "masked"))
        for ref, shape in changes.applied.items():
            if ref in changes.rebuilt and ref.kind in ("object", "group"):
                own = (table for table in shape.tables if not table.query and not self._keeps_rows(ref, table))
                self.refilled |= {table.full_name: table for table in own}
        self.detached = self._bound_views() if self._can.binds_views else {}
        """These views stay, but have to let go of their tables for a moment."""

    def is_loaded(self, entity: Ref, shapes: dict[Ref, Shape]) -> bool:
        """Return whether any group among the shapes fills an object."""
        return any(entity in shape.needs for ref, shape in shapes.items() if ref.kind == "group")

    def _decide(self, ref: Ref, old: Table, new: Table | None) -> None:
        if old.query:
            after = old if new and (_can_become(old, new) or not self._can.binds_views) else None
        elif ref.kind == "source":
            after = self._stored_rows(old, new) if new else old
        elif ref.kind == "mart":
            after = self._of_mart(ref, old, new) if new else None
        else:
            after = self._loaded(ref, old, new) if new else None
        if not after:
            if not old.query and ref not in self._changes.rebuilt and old.role[0] not in _DISPOSABLE:
                raise DwaError(
                    f"An earlier deploy changed {old.full_name} and did not finish. Deploy that project again."
                )
            self.dropped[old.full_name] = old
            return
        self.kept[old.full_name] = after
        before = replace(
            old,
            columns=tuple(column for column in old.columns if column not in self.lost_columns.get(old.full_name, ())),
        )
        if before.columns != after.columns:
            self.widened.append(Widening(before, after, self._zones(ref, before, after)))

    def _stored_rows(self, old: Table, new: Table) -> Table | None:
        """Return what a table of stored rows becomes, or None if it cannot stay. A removed field's column stays."""
        after, types = _widened(old, new), {column.name: column.type for column in new.columns}
        return after if all(types.get(column.name, column.type) == column.type for column in after.columns) else None

    def _loaded(self, ref: Ref, old: Table, new: Table) -> Table | None:
        """Return what an object's or a group's table becomes, or None. One that is filled anew is not widened."""
        is_refilled = ref in self._changes.rebuilt and not self._has_own_rows(ref, old)
        after = old if is_refilled else _widened(old, new)
        # Its columns may be stand-ins, or a rebuild that could not be rolled back may have replaced it.
        is_unknown = is_refilled and self._comparison.definitions[ref].stamp is None
        return after if _can_become(after, new) and not is_unknown else None

    def _of_mart(self, ref: Ref, old: Table, new: Table) -> Table | None:
        """Return what a mart's table becomes, or None. It is changed in place, so that its keys and versions last."""
        before, wanted = self._comparison.deployed[ref], self._comparison.wanted[ref]
        after = _widened(old, new, is_any_fit=True)
        if old.role == ("log",):
            return old if _can_become(old, new) else None
        types = {column.identity or column.name: column.type for column in new.columns}
        emptied = {
            difference.fact.column
            for difference in self._comparison.differences[ref]
            if difference.new
            and difference.new.guards_only_copy
            and difference.fact.key == "configurations.dimAttribute"
        }
        lost = [
            was
            for was, column in zip(old.columns, after.columns, strict=True)
            if types.get(column.identity or column.name) != column.type or ref.column(column.identity) in emptied
        ]
        if not _has_same_key(before, wanted):
            return None
        if lost:
            self.lost_columns[old.full_name] = lost
        names = {column.name for column in lost}
        classes = {name: column_classes for name, column_classes in after.classes.items() if name not in names}
        columns = tuple(column for column in after.columns if column.name not in names)
        foreign = tuple(
            foreign_key
            for foreign_key in after.foreign
            if foreign_key in new.foreign and names.isdisjoint(foreign_key.columns)
        )
        return replace(after, columns=columns, classes=classes, foreign=foreign)

    def _has_own_rows(self, ref: Ref, table: Table) -> bool:
        """Return whether a rebuild must keep a table's rows: keys' numbers, or a core table that no group fills."""
        comparison = self._comparison
        return table.is_numbers or (
            table.role == ("core",)
            and not self.is_loaded(ref, comparison.deployed)
            and not self.is_loaded(ref, comparison.wanted)
        )

    def _keeps_rows(self, ref: Ref, table: Table) -> bool:
        return table.full_name in self.kept and self._has_own_rows(ref, table)

    def _zones(self, ref: Ref, old: Table, new: Table) -> dict[str, str]:
        """Return the time zone of each column whose dates become timestamps at a local midnight.

        A source reads a day in its own zone, unless the value itself says where it is.
        """
        if ref.kind != "source" or (source := self._comparison.project.sources[ref.name].source).time_zone == "UTC":
            return {}
        local = {
            field.key
            for field in source.fields
            if field.parse_as not in EPOCH_UNITS and "%z" not in (field.parse_as or "")
        }
        pairs = zip(old.columns, new.columns, strict=True)
        return {
            was.name: source.time_zone
            for was, column in pairs
            if was.type != column.type == TIMESTAMP and column.identity in local
        }

    def _bound_views(self) -> dict[str, Table]:
        """Return the views that hold on to a table which is to be dropped or widened, and so stand in the way."""
        changed = [*self.dropped.values(), *(widening.old for widening in self.widened)]
        changed += [self.kept[name] for name in self.lost_columns]
        names = {self._comparison.dialect.table(table.schema, table.name) for table in changed}
        views = (table for table in self.kept.values() if table.query)
        return {table.full_name: table for table in views if any(name in str(table.query) for name in names)}


def _widened(old: Table, new: Table, *, is_any_fit: bool = False) -> Table:
    """Return the old table with those of the new one's types that hold all of its values."""
    wanted = {candidate.identity: candidate.type for candidate in new.columns if candidate.identity}

    def widened(column: Column) -> Column:
        other = wanted.get(column.identity, column.type)
        return replace(column, type=other) if _holds(other, column.type, is_any_fit) else column

    return replace(old, columns=tuple(map(widened, old.columns)))


def _holds(new: DataType, old: DataType, is_any_fit: bool) -> bool:
    return old.fits(new) if is_any_fit else old.widens_to(new)


def _has_same_key(old: Shape, new: Shape) -> bool:
    """Return whether a mart's rows are told apart as before, though perhaps in a wider type."""
    key = old.value_of("marts.key") or ()
    types = [
        [DataType.parse(str((shape.value_of("marts.columns.dataType", (part,)) or ("Varchar",))[0])) for part in key]
        for shape in (old, new)
    ]
    is_same = all(old.value_of(fact) == new.value_of(fact) for fact in ("marts.kind", "marts.key"))
    return is_same and all(one.fits(other) for one, other in zip(*types, strict=True))


def _can_become(old: Table, new: Table) -> bool:
    """Return whether additions alone lead from one table to the other."""
    columns = {(column.name, column.type) for column in new.columns}
    has_columns = all((column.name, column.type) in columns for column in old.columns)
    return (
        has_columns and (old.primary, old.unique) == (new.primary, new.unique) and set(old.foreign) <= set(new.foreign)
    )
