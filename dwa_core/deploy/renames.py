"""Gives tables and columns the names that the project now has for them, and has the ledger follow."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from hashlib import sha256

from dwa_core.deploy.existing import ExistingTables
from dwa_core.frozen import frozen
from dwa_core.generate.ddl import Ddl
from dwa_core.generate.dialect import Dialect
from dwa_core.generate.statements import Statement, of_kind
from dwa_core.generate.tables import ForeignKey, Names, Table
from dwa_core.ledger.shapes import Shape
from dwa_core.ledger.views import with_views
from dwa_core.project.spec.refs import Ref

Shapes = Mapping[Ref, Shape]


@frozen
class Move:
    """Holds one table or view, before and after a round of renames. Its columns keep their order."""

    definition: Ref
    old: Table
    new: Table

    @property
    def columns(self) -> dict[str, str]:
        pairs = zip(self.old.columns, self.new.columns, strict=True)
        return {old.name: new.name for old, new in pairs if old.name != new.name}

    @property
    def changes_identities(self) -> bool:
        """Return whether the project has renamed one of its columns, though that may keep its name in the table."""
        return [column.identity for column in self.old.columns] != [column.identity for column in self.new.columns]


@frozen
class Round:
    """Holds renames that can be made in any order, or found made, as no name in them is both given up and taken."""

    shapes: dict[Ref, Shape]
    """These are the shapes as they are afterwards."""
    moves: list[Move]


class Renames:
    """Works out the rounds of renames that lead from what is deployed to the project's names."""

    def __init__(self, deployed: Shapes, wanted: Shapes, names: Mapping[Ref, str], dialect: Dialect) -> None:
        self.names, self._dialect, self._wanted = names, dialect, wanted
        self._was = {ref.renamed(names): ref for ref in deployed}
        stored = {ref.renamed(names): shape for ref, shape in deployed.items()}
        self.shapes = {ref: shape.renamed(names) if names else shape for ref, shape in stored.items()}
        self.rounds: list[Round] = []
        self._stored, before = stored, stored
        # A name that is wanted for something else, or in another case, is given up in a round of its own.
        for step in (self._making_way, self._as_wanted):
            targets = step()
            if targets or (step == self._as_wanted and names and not self.rounds):
                self.shapes = self._with_names(targets)
                pairs = (
                    Move(ref, old, new)
                    for ref, shape in self.shapes.items()
                    for old, new in zip(before[ref].tables, shape.tables, strict=True)
                )
                moves = [move for move in pairs if move.old != move.new or move.changes_identities]
                self.rounds.append(Round(before := self.shapes, moves))

    def former(self, ref: Ref) -> Ref:
        """Return the name that the ledger has for a definition until the renames are made."""
        return self._was.get(ref, ref)

    def former_key(self, column: Ref) -> str:
        """Return the identity that a column has until the renames are made."""
        return next((old.name for old in self.names if old.renamed(self.names) == column), column.name)

    def as_stored(self, definition: Ref, table: Table) -> Table:
        """Return a table under the names that it has until the renames are made, and with its present identities."""
        stored = self._stored[definition].tables[self.shapes[definition].tables.index(table)]
        columns = (replace(new, name=old.name) for old, new in zip(stored.columns, table.columns, strict=True))
        return replace(table, name=stored.name, columns=tuple(columns))

    def _targets(self) -> Iterator[tuple[Table, str, dict[str, str]]]:
        """Give each deployed table with its wanted name, and the wanted names of its columns."""
        for ref, shape in self.shapes.items():
            wanted = {table.role: table for table in self._wanted[ref].tables} if ref in self._wanted else {}
            for table in shape.tables:
                new = wanted.get(table.role, table)
                # A satellite that is on its way out is still read together with its object's other tables.
                core = self._wanted[table.owner].table("core") if table.owner in self._wanted and table.owner else None
                named = (*new.columns, *(core.columns if core else ()))
                by_identity = {column.identity: column.name for column in named if column.identity}
                columns = {column.name: by_identity.get(column.identity, column.name) for column in table.columns}
                yield table, new.name, {old: name for old, name in columns.items() if old != name}

    def _as_wanted(self) -> dict[str, tuple[str, dict[str, str]]]:
        return {
            table.full_name: (name, columns)
            for table, name, columns in self._targets()
            if columns or name != table.name
        }

    def _making_way(self) -> dict[str, tuple[str, dict[str, str]]]:
        """Return spare names for the tables and columns whose names others are to take."""
        quote, targets, found = self._dialect.quote, list(self._targets()), {}
        taken = {(table.schema, name.lower()) for table, name, _ in targets if quote(name) != quote(table.name)}
        for table, _, columns in targets:
            wanted = {new.lower() for old, new in columns.items() if quote(new) != quote(old)}
            if table.role[0] == "stored" and table.owner and table.owner in self._wanted:
                new = self._wanted[table.owner].table(*table.role)
                own = {column.identity for column in table.columns}
                wanted |= {column.name for column in new.columns if column.identity not in own} if new else set()
            in_the_way = {column.name: _aside(column.name) for column in table.columns if column.name.lower() in wanted}
            if (is_taken := (table.schema, table.name.lower()) in taken) or in_the_way:
                found[table.full_name] = (_aside(table.name) if is_taken else table.name, in_the_way)
        return found

    def _with_names(self, targets: Mapping[str, tuple[str, dict[str, str]]]) -> dict[Ref, Shape]:
        renamed = {
            ref: shape.with_tables(_renamed(table, targets) for table in shape.tables)
            for ref, shape in self.shapes.items()
        }
        return with_views(renamed, self._dialect)


def _aside(name: str) -> str:
    return f"{name[:50]}_{sha256(name.encode()).hexdigest()[:6]}"


def _renamed(table: Table, targets: Mapping[str, tuple[str, dict[str, str]]]) -> Table:
    """Apply new names to what is remembered of a table."""
    name, columns = targets.get(table.full_name, (table.name, {}))

    def foreign(key: ForeignKey) -> ForeignKey:
        parent, parent_columns = targets.get(f"{table.schema}.{key.parent}", (key.parent, {}))
        return ForeignKey(_mapped(key.columns, columns), parent, _mapped(key.parent_columns, parent_columns), key.name)

    return replace(
        table,
        name=name,
        columns=tuple(replace(column, name=columns.get(column.name, column.name)) for column in table.columns),
        primary=_mapped(table.primary, columns),
        unique=_mapped(table.unique, columns),
        foreign=tuple(map(foreign, table.foreign)),
        indexes=tuple(_mapped(index, columns) for index in table.indexes),
        classes={columns.get(own, own): classes for own, classes in table.classes.items()},
    )


def _mapped(names: Names, renamed: Mapping[str, str]) -> Names:
    return tuple(renamed.get(name, name) for name in names)


def moving(moves: Iterable[Move], dialect: Dialect, existing: ExistingTables | None = None) -> list[Statement]:
    """Return the statements of a round. With `existing`, those that an earlier try has made are left out."""
    d, ddl, own = dialect.d, Ddl(dialect), [move for move in moves if not move.old.is_folder]
    views = [move for move in own if move.old.query]
    # A view that follows its tables is renamed like them. Any other is made again.
    altered = own if dialect.can.binds_views else [move for move in own if move not in views]
    statements = ddl.drop(move.old for move in views if move not in altered and move.old.name != move.new.name)
    for move in altered:
        old, new, quote = move.old, move.new, dialect.quote
        is_moved = quote(old.name) == quote(new.name) or (existing is not None and not existing.columns_of(old))
        columns = {name: other for name, other in move.columns.items() if quote(name) != quote(other)}
        if existing and columns:
            present = existing.columns_of(new if is_moved else old)
            columns = {name: other for name, other in columns.items() if name.lower() in present}
        statements += of_kind("once", [] if is_moved else [d.rename_table(old, new.name)])
        statements += of_kind("once", (d.rename_column(new, *pair) for pair in columns.items()))
    return statements + ddl.statements(move.new for move in views)
