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
    """The table that has a satellite's current versions, and the one that is to have them."""

    old: Table
    new: Table
    past: Table
    key: tuple[str, ...]

    def copying(self, dialect: Dialect) -> Iterator[str]:
        sql, columns = dialect.macros("ensemble"), [each for each in self.past.columns if each.identity]
        if self.new.role == ("core",):
            yield sql.clear_for(self.new, self.old, [each for each in columns if each.identity in self.key])
        else:
            yield dialect.macros("ddl").clear(self.new)
        values = {INFERRED.name: False} if INFERRED in self.new.columns else {}
        yield sql.copy_current(self.new, self.old, [*columns, *VERSION], values)

    def tidying(self, dialect: Dialect) -> list[str | Statement]:
        """Return the statements that take the versions out of their old place, once the ledger has the new one."""
        if self.old.role == ("core",):
            return [
                dialect.macros("ddl").set_columns(self.old, {each.name: dialect.d.null(each.type) for each in VERSION})
            ]
        return [*Ddl(dialect).drop([self.old])]


def relocations(changes: Changes, shapes: Mapping[Ref, Shape]) -> Iterator[Relocation]:
    """`shapes` are as they will be. What is rebuilt needs no move, as it is loaded again."""
    deployed = changes.comparison.deployed
    for ref in (each for each in deployed if each.kind == "group" and each in shapes and each not in changes.rebuilt):
        for past in (each for each in deployed[ref].tables if each.role[0] == "past" and each.owner):
            old, new = current_table(deployed, ref, past), current_table(shapes, ref, past)
            if old.role != new.role and past.owner:
                key = shapes[past.owner].value_of("models.attributes.businessKey") or ()
                yield Relocation(old, new, past, tuple(each.name for each in key if isinstance(each, Ref)))
