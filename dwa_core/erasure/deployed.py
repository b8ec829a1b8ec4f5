"""Describes the tables as they are deployed.

An erasure goes by those, and not by the project, as a removed or paused object still has its values.
"""

from collections.abc import Iterator
from functools import cached_property

from dwa_core.generate.tables import Table
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.load_facts import KEY_FACT
from dwa_core.ledger.records import Definition
from dwa_core.ledger.shapes import Shape
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Entity
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.refs import Ref


class DeployedTables:
    """Reads the deployed definitions from the ledger, once."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self.dialect = ledger, ledger.dialect
        self.paused = ledger.paused()

    @cached_property
    def shapes(self) -> dict[Ref, Shape]:
        """Return each deployed definition with its tables."""
        return {
            definition.ref: Shape.model_validate_json(definition.shape)
            for definition in self._ledger.read(Definition)
            if definition.shape
        }

    def unusable_groups(self, project: Project) -> list[str]:
        """List the groups whose SQL the engine refuses, or that look up a paused source."""
        refused = {
            ref for ref, definition in self.paused.items() if ref.kind == "source" or definition.pause == "engine"
        }
        return [
            name
            for name, group in project.groups.items()
            if refused & {group.ref, *(lookup.published.source.ref for lookup in group.lookups)}
        ]

    def key_of(self, entity: Entity) -> list[Column]:
        """Return the columns of an object's key as it is deployed. The project may have changed it since."""
        shape = self.shapes.get(entity.ref)
        core, key = shape and shape.table("core"), (shape and shape.value_of(KEY_FACT)) or ()
        return [column for column in core.columns if entity.ref.column(column.identity) in key] if core else []

    def tables_of(self, owner: Ref) -> Iterator[tuple[Shape, Table]]:
        """Yield the tables that store the rows of a source, an object or a mart, each with its definition."""
        for shape in self.shapes.values():
            yield from ((shape, table) for table in shape.tables if table.owner == owner and not table.query)
