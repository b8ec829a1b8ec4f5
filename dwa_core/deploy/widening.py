"""Gives columns a wider type in place, with their rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256

from dwa_core.frozen import frozen
from dwa_core.generate.ddl import Ddl
from dwa_core.generate.dialect import Dialect
from dwa_core.generate.statements import Statement, of_kind
from dwa_core.generate.tables import ForeignKey, Table
from dwa_core.project.spec.columns import Column


@frozen
class Widening:
    """Holds one table, before and after its columns are widened."""

    old: Table
    new: Table
    zones: Mapping[str, str]
    """This has, by column, the zone whose midnight a day becomes, where that is not UTC."""

    @property
    def columns(self) -> list[tuple[Column, Column]]:
        return [(old, new) for old, new in zip(self.old.columns, self.new.columns, strict=True) if old.type != new.type]

    def values(self, dialect: Dialect) -> dict[str, str]:
        """Return the SQL that converts each column."""
        converted = dialect.macros("ddl").converted
        return {old.name: converted(old, new.type, self.zones.get(old.name, "UTC")) for old, new in self.columns}

    def needs_stand_in(self, dialect: Dialect) -> bool:
        """Return whether the engine can only make the table again."""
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
    d, widened = (
        dialect.d,
        {(widening.old.full_name, old.name) for widening in widenings for old, _ in widening.columns},
    )
    keys = [
        (table, key)
        for table in tables
        for key in table.foreign
        if any((table.full_name, name) in widened for name in key.columns)
    ]
    retyped = (
        d.retype_column(widening.old, new, values[old.name])
        for widening in widenings
        for values in [widening.values(dialect)]
        for old, new in widening.columns
    )
    dropped = [d.drop_foreign_key(table, key.name) for table, key in keys]
    added = [d.add_foreign_key(table, key.name, key, False) for table, key in keys]
    return of_kind("structure", [*dropped, *retyped, *added])


def filling_stand_ins(widenings: Sequence[Widening], dialect: Dialect) -> Iterator[str | Statement]:
    """Give the statements that copy tables' rows aside, in their new types."""
    ddl, aside = Ddl(dialect), [stand_in(widening.new) for widening in widenings]
    yield from ddl.drop(aside)
    yield from ddl.statements(aside)
    for widening, table in zip(widenings, aside, strict=True):
        yield dialect.macros("ddl").copy_rows(table, widening.old, "INTO", widening.values(dialect))


def swapping_in(tables: Sequence[Table], others: Iterable[Table], dialect: Dialect) -> Iterator[str | Statement]:
    """Give the statements that make tables again from their stand-ins. They can be sent any number of times."""
    d, ddl, can = dialect.d, Ddl(dialect), dialect.can
    orphans = orphaned_keys((table for table in others if table not in tables), {table.full_name for table in tables})
    yield from of_kind("structure", (d.drop_foreign_key(table, key.name) for table, key in orphans))
    yield from [] if can.ddl_commits else ddl.drop(tables)
    yield from ddl.statements(tables, None, {table.full_name: stand_in(table) for table in tables if can.ddl_commits})
    yield from of_kind("structure", (d.add_foreign_key(table, key.name, key, False) for table, key in orphans))
    # A table that replaces another behind a transaction is a clone, and has its rows already.
    if not (can.ddl_commits and can.has_transactions):
        verb = "INTO" if can.has_transactions else "OVERWRITE"
        yield from (dialect.macros("ddl").copy_rows(table, stand_in(table), verb) for table in tables)


def orphaned_keys(tables: Iterable[Table], parents: set[str]) -> list[tuple[Table, ForeignKey]]:
    """List the foreign keys to these parents, which stand in the way of dropping them, or go with them."""
    return [(table, key) for table in tables for key in table.foreign if f"{table.schema}.{key.parent}" in parents]
