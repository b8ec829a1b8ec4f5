"""Gives columns a wider type in place, with their rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

from dwa_core.generate.ddl import Ddl
from dwa_core.generate.dialect import Dialect
from dwa_core.generate.statements import Statement, of_kind
from dwa_core.generate.tables import ForeignKey, Table
from dwa_core.project.spec.columns import Column


@dataclass(frozen=True)
class Widening:
    """One table, before and after."""

    old: Table
    new: Table
    zones: Mapping[str, str]
    """By column name: the zone whose midnight a day becomes, where that is not UTC."""

    @property
    def columns(self) -> list[tuple[Column, Column]]:
        return [(old, new) for old, new in zip(self.old.columns, self.new.columns, strict=True) if old.type != new.type]

    def values(self, dialect: Dialect) -> dict[str, str]:
        """Return the SQL that converts each column."""
        converted = dialect.macros("ddl").converted
        return {old.name: converted(old, new.type, self.zones.get(old.name, "UTC")) for old, new in self.columns}

    def needs_stand_in(self, dialect: Dialect) -> bool:
        """Whether the engine can only make the table again."""
        is_in_key = any(old.name in self.old.unique for old, _ in self.columns)
        return not self.old.is_folder and (
            not dialect.can.alters_types or (is_in_key and not dialect.can.alters_key_types)
        )


def stand_in(table: Table) -> Table:
    """Return the table that is filled in place of another: masked like it, and granted to no one."""
    name = f"aside_{sha256(table.full_name.encode()).hexdigest()[:12]}"
    return replace(table, schema="dwa", name=name, foreign=(), access=replace(table.access, readers=()))


def altering(widenings: Sequence[Widening], tables: Iterable[Table], dialect: Dialect) -> list[Statement]:
    """Return the statements that widen columns where they are. A foreign key needs one type at both of its ends."""
    d, widened = dialect.d, {(each.old.full_name, old.name) for each in widenings for old, _ in each.columns}
    keys = [
        (table, key)
        for table in tables
        for key in table.foreign
        if any((table.full_name, name) in widened for name in key.columns)
    ]
    retyped = (
        d.retype_column(each.old, new, values[old.name])
        for each in widenings
        for values in [each.values(dialect)]
        for old, new in each.columns
    )
    dropped, added = (
        [d.drop_foreign_key(table, key.name) for table, key in keys],
        [d.add_foreign_key(table, key.name, key, False) for table, key in keys],
    )
    return of_kind("structure", [*dropped, *retyped, *added])


def filling_stand_ins(widenings: Sequence[Widening], dialect: Dialect) -> Iterator[str | Statement]:
    """Give the statements that copy tables' rows aside, in their new types."""
    ddl, aside = Ddl(dialect), [stand_in(each.new) for each in widenings]
    yield from ddl.drop(aside)
    yield from ddl.statements(aside)
    for each, table in zip(widenings, aside, strict=True):
        yield dialect.macros("ddl").copy_rows(table, each.old, "INTO", each.values(dialect))


def swapping_in(tables: Sequence[Table], others: Iterable[Table], dialect: Dialect) -> Iterator[str | Statement]:
    """Give the statements that make tables again from their stand-ins. They can be sent any number of times."""
    d, ddl, can = dialect.d, Ddl(dialect), dialect.can
    orphans = orphaned_keys((each for each in others if each not in tables), {each.full_name for each in tables})
    yield from of_kind("structure", (d.drop_foreign_key(table, key.name) for table, key in orphans))
    yield from [] if can.ddl_commits else ddl.drop(tables)
    yield from ddl.statements(tables, None, {each.full_name: stand_in(each) for each in tables if can.ddl_commits})
    yield from of_kind("structure", (d.add_foreign_key(table, key.name, key, False) for table, key in orphans))
    # A table that replaces another behind a transaction is a clone, and has its rows already.
    if not (can.ddl_commits and can.has_transactions):
        verb = "INTO" if can.has_transactions else "OVERWRITE"
        yield from (dialect.macros("ddl").copy_rows(each, stand_in(each), verb) for each in tables)


def orphaned_keys(tables: Iterable[Table], parents: set[str]) -> list[tuple[Table, ForeignKey]]:
    """List the foreign keys to these parents, which stand in the way of dropping them, or go with them."""
    return [(each, key) for each in tables for key in each.foreign if f"{each.schema}.{key.parent}" in parents]
