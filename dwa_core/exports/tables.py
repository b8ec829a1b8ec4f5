"""Lists the tables that are there to be queried: each object's core and history, and each mart."""

from collections.abc import Iterator

from dwa_core.frozen import frozen
from dwa_core.generate.dialect import Dialect
from dwa_core.generate.tables import Table, Tables
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.followup import Check
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.technical_columns import VALID_FROM

Names = tuple[str, ...]


@frozen
class Join:
    """Names columns that hold the key of another table in the same schema."""

    columns: Names
    parent: Ref
    parent_table: str
    parent_columns: Names
    role: str | None = None


@frozen
class PublicTable:
    """Describes a table that users query, with its key and its joins."""

    owner: Ref
    table: Table
    key: Names
    joins: tuple[Join, ...] = ()
    estimated: frozenset[str] = frozenset()
    """Only the engine knows the types of these columns for certain."""

    @property
    def is_history(self) -> bool:
        return self.table.role == ("history",)

    def is_sensitive(self, column: str) -> bool:
        return column in self.table.classes and self.table.classes[column].is_sensitive


def public_tables(project: Project, dialect: Dialect) -> Iterator[PublicTable]:
    """Yield each table with its key and joins, whether or not the engine declares those as constraints."""
    tables, catalog = Tables(project, dialect), Catalog(project)
    for entity in project.entities.values():
        by_role = {table.role: table for table in tables.of_entity(entity)}
        key = tuple(column.name for column in entity.key)
        joins = tuple(
            Join(
                tuple(column.name for column in reference.columns),
                parent.ref,
                parent.table,
                tuple(column.name for column in parent.key),
                reference.role,
            )
            for reference in entity.references
            if (parent := project.entities[reference.parent])
        )
        yield PublicTable(entity.ref, by_role["core",], key, joins)
        yield PublicTable(entity.ref, by_role["history",], (*key, VALID_FROM.name))
    for mart in project.marts.values():
        table = tables.of_mart(mart)[0]
        joins = tuple(
            Join((role.column.name,), other.ref, other.table, tuple(column.name for column in other.identity))
            for role in mart.roles
            if (other := role.dimension)
        )
        yield PublicTable(mart.ref, table, table.primary, joins, catalog.listing(mart).estimated)


def checks_by_table(project: Project) -> dict[Ref, list[Check]]:
    """Return the built-in checks by the source, object or mart that each looks at."""
    catalog, found = Catalog(project), dict[Ref, list[Check]]()
    for check in (node.spec for node in project.graph.nodes.values() if isinstance(node.spec, Check)):
        if listed := catalog.find(check.layer, check.table or ""):
            source = Ref("source", listed.origins[0]) if listed.layer == "published" else None
            owner = source or Ref("mart" if listed.layer == "mart" else "object", listed.name)
            found.setdefault(owner, []).append(check)
    return found


def stored_as(dialect: Dialect, name: str) -> str:
    """Return the name of a table or a column in the case that the engine keeps it in."""
    return dialect.quote(name)[1:-1]
