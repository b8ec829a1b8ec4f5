"""Moves current versions between core and a table of their own, as an object gains and loses groups."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from dwa_core.deploy.changes import Changes
from dwa_core.generate.ddl import Ddl
from dwa_core.generate.dialect import Dialect
from dwa_core.generate.statements import Statement
from dwa_core.generate.tables import Table
from dwa_core.ledger.shapes import Shape
from dwa_core.ledger.views import current_table
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.technical_columns import INFERRED, VERSION


class Relocation(NamedTuple):
    """Moves a satellite's current versions from the table that has them to the one that is to have them."""

    old: Table
    new: Table
    past: Table
    key: tuple[str, ...]

    def copying(self, dialect: Dialect) -> Iterator[str]:
        sql, columns = dialect.macros("ensemble"), [column for column in self.past.columns if column.identity]
        if self.new.role == ("core",):
            yield sql.clear_for(self.new, self.old, [column for column in columns if column.identity in self.key])
        else:
            yield dialect.macros("ddl").clear(self.new)
        values = {INFERRED.name: False} if INFERRED in self.new.columns else {}
        yield sql.copy_current(self.new, self.old, [*columns, *VERSION], values)

    def tidying(self, dialect: Dialect) -> list[str | Statement]:
        """Return the statements that take the versions out of their old place, once the ledger has the new one."""
        if self.old.role == ("core",):
            return [
                dialect.macros("ddl").set_columns(
                    self.old, {column.name: dialect.d.null(column.type) for column in VERSION}
                )
            ]
        return [*Ddl(dialect).drop([self.old])]


def relocations(changes: Changes, shapes: Mapping[Ref, Shape]) -> Iterator[Relocation]:
    """Yield the moves that `shapes`, as they will be, call for. What is rebuilt needs none, as it is loaded again."""
    deployed = changes.comparison.deployed
    for ref in (ref for ref in deployed if ref.kind == "group" and ref in shapes and ref not in changes.rebuilt):
        for past in (table for table in deployed[ref].tables if table.role[0] == "past" and table.owner):
            old, new = current_table(deployed, ref, past), current_table(shapes, ref, past)
            if old.role != new.role and past.owner:
                key = shapes[past.owner].value_of("models.attributes.businessKey") or ()
                yield Relocation(old, new, past, tuple(other.name for other in key if isinstance(other, Ref)))
