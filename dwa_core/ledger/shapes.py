"""Works out what is remembered of each deployed source, object, group and follow-up: its facts and tables."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from pydantic import BaseModel, ConfigDict

from dwa_core.generate.dialect import Dialect
from dwa_core.generate.tables import Table, Tables
from dwa_core.ledger.facts import Fact
from dwa_core.ledger.followup_facts import mart_facts, node_facts, table_ref
from dwa_core.ledger.load_facts import entity_facts, group_facts
from dwa_core.ledger.source_facts import reading_stamp, source_facts
from dwa_core.project.marts.resolved import Mart
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.refs import Atoms, Ref, renamed_atoms


class Shape(BaseModel):
    """A shape is a definition's facts and tables. It is stored, so a change here is a change of format."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    facts: list[Fact]
    tables: list[Table] = []
    needs: list[Ref] = []
    """The definitions that this one reads or writes. A group's source comes first."""
    reading: str | None = None
    """The stamp that a source's file has once it is read."""
    aside: list[str] = []
    """The tables whose rows wait in stand-ins, while they are made again with wider columns."""
    renamed_from: str | None = None
    """The earlier name that a source or a mart was last deployed with."""
    is_migrated: bool = False
    """An earlier format recorded it, with fewer facts. So one that it lacks need not be new."""

    def value_of(self, key: str, about: Atoms = ()) -> Atoms | None:
        return next((fact.value for fact in self.facts if (fact.key, fact.about) == (key, about)), None)

    def table(self, *role: str | Ref) -> Table | None:
        return next((table for table in self.tables if table.role == role), None)

    def with_tables(self, tables: Iterable[Table]) -> "Shape":
        return self.model_copy(update={"tables": list(tables)})

    def renamed(self, names: Mapping[Ref, str]) -> "Shape":
        """Return it as it speaks of things under their new names. Its tables and columns keep theirs."""
        return self.model_copy(
            update={
                "facts": [fact.renamed(names) for fact in self.facts],
                "tables": [_renamed(table, names) for table in self.tables],
                "needs": [ref.renamed(names) for ref in self.needs],
            }
        )


def _renamed(table: Table, names: Mapping[Ref, str]) -> Table:
    owner = table.owner
    assert owner

    def renamed(column: Column) -> Column:
        identity = names.get(owner.column(column.identity))
        return replace(column, identity=identity) if identity else column

    columns = tuple(map(renamed, table.columns))
    return replace(table, role=renamed_atoms(table.role, names), owner=owner.renamed(names), columns=columns)


def wanted_shapes(project: Project, dialect: Dialect) -> dict[Ref, Shape]:
    """Return the shapes that a project asks for, each after those that it needs, relations aside.

    `with_views` gives their views their queries.
    """
    tables, wanted = Tables(project, dialect), {}
    for published in project.sources.values():
        source = published.source
        wanted[source.ref] = _shape(
            source_facts(source, project), tables.of_source(published), [], reading_stamp(source), source.renamed_from
        )
    for entity in project.entities.values():
        parents = (Ref("object", reference.parent) for reference in entity.references)
        wanted[entity.ref] = _shape(entity_facts(entity, project), tables.of_entity(entity), parents)
    for group in project.groups.values():
        needs = [group.source.ref, *(target.entity.ref for target in group.targets)]
        needs += [lookup.published.source.ref for lookup in group.lookups]
        wanted[group.ref] = _shape(group_facts(group, project), tables.of_group(group), needs)
    nodes = (node for node in project.graph.nodes.values() if node.kind != "mart")
    return (
        wanted | mart_shapes(project, dialect) | {node.ref: _shape(node_facts(node, project), [], []) for node in nodes}
    )


def mart_shapes(project: Project, dialect: Dialect) -> dict[Ref, Shape]:
    tables = Tables(project, dialect)
    return {
        mart.ref: _shape(
            mart_facts(mart, project), tables.of_mart(mart), _needs_of(mart, project), None, mart.spec.renamed_from
        )
        for mart in project.marts.values()
    }


def _shape(
    facts: Iterable[Fact],
    tables: list[Table],
    needs: Iterable[Ref],
    reading: str | None = None,
    renamed_from: str | None = None,
) -> Shape:
    unique = {(fact.key, fact.about): fact for fact in facts}
    return Shape.model_construct(
        facts=list(unique.values()),
        tables=tables,
        needs=list(dict.fromkeys(needs)),
        reading=reading,
        renamed_from=renamed_from,
    )


def _needs_of(mart: Mart, project: Project) -> list[Ref]:
    searched = [fact for search in project.searched_by(mart) for fact in search.marts]
    hops = [hop for reader in (mart, *searched) for hop in reader.hops]
    dimensions = (role.dimension.ref for role in mart.roles)
    return [*(hop.entity.ref for hop in hops), *dimensions, *(table_ref(*read) for read in mart.reads)]
