"""Lists the tables that users query, with the classification that follows each field into them."""

from collections.abc import Iterable
from functools import cached_property

from dwa_core.frozen import frozen
from dwa_core.project.marts.resolved import Mart
from dwa_core.project.resolve.classes import Classes
from dwa_core.project.resolve.expressions import ExpressionError, with_names
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Entity, HubOrLink
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.problems import suggestion
from dwa_core.project.spec.source import dotted
from dwa_core.project.spec.technical_columns import INFERRED, OF_PUBLISHED, VERSION, names_of


@frozen
class CatalogTable:
    """Describes one table that users can query, in Published, core or the marts."""

    layer: str
    name: str
    """This is the name of the source, object or mart."""
    table: str
    columns: dict[str, Column]
    """The columns are found by the names that the project gives them."""
    classes: dict[str, Classes]
    """The classifications are found by the columns' names in the warehouse."""
    origins: tuple[str, ...]
    """The table changes when these sources or marts complete."""
    technical: tuple[Column, ...] = ()
    """These are the columns that DWA adds."""
    estimated: frozenset[str] = frozenset()
    """The engine has yet to confirm the types of these columns."""

    def column(self, name: str) -> Column | None:
        named = (column for key, column in self.columns.items() if loose(name) in (loose(key), loose(column.name)))
        return next(named, None)

    def require(self, name: str) -> Column:
        if column := self.column(name):
            return column
        raise ExpressionError(f'{self.name} has no column "{name}"', suggestion(name, self.columns))

    def predicate(self, sql: str, dialect: str) -> tuple[str | Column, ...]:
        """Return the text of a check's `where`, with its columns in place of their names."""

        def resolve(name: str) -> str | Column:
            own = name.removeprefix(f"{self.table}.")
            return own if own.lower() in names_of(self.technical) else self.require(own)

        return with_names(sql, dialect, resolve, may_vary=True, may_query=True)

    def is_sensitive(self, column: Column) -> bool:
        return self.classes.get(column.name, Classes()).is_sensitive


class Catalog:
    """Finds the project's tables by layer and name."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def find(self, layer: str, name: str) -> CatalogTable | None:
        own = self.layers.get(layer, {})
        return own.get(name) or next((listed for listed in own.values() if listed.table == name), None)

    @cached_property
    def layers(self) -> dict[str, dict[str, CatalogTable]]:
        published = {
            (own := f"{name}.{dotted(steps)}" if steps else name): CatalogTable(
                "published",
                own,
                level.table,
                {field.key: field.column for field in level.fields},
                {field.column.name: Classes.of([field]) for field in (*level.fields, source.path_field)},
                (name,),
                (*OF_PUBLISHED, *level.positions),
            )
            for name, source in self._project.sources.items()
            for steps, level in source.levels.items()
        }
        return {
            "published": published,
            "core": {name: self._core(entity) for name, entity in self._project.entities.items()},
            "mart": {name: self.listing(mart) for name, mart in self._project.marts.items()},
        }

    def listing(self, mart: Mart) -> CatalogTable:
        columns = self._by_name(mart.columns)
        estimated = frozenset(output.column.name for output in (*mart.key, *mart.values) if output.is_estimated)
        return CatalogTable("mart", mart.name, mart.table, columns, mart.classes, (mart.name,), estimated=estimated)

    def _by_name(self, columns: Iterable[Column]) -> dict[str, Column]:
        return {column.name.removeprefix(self._project.settings.naming.column_prefix): column for column in columns}

    @property
    def has_sensitive_data(self) -> bool:
        return self._project.has_sensitive_data

    def classes_of(self, entity: Entity) -> dict[str, Classes]:
        return {column.name: self._classes.get((entity.name, column.name), Classes()) for column in entity.columns}

    def classes_with_hashes(self, entity: Entity, keys: HubOrLink) -> dict[str, Classes]:
        """Return the classes of an entity's columns, and of its keys' hashes: one gives away a key that is guessed."""
        known = self.classes_of(entity)
        return known | {name: Classes.joined(known[column.name] for column in key) for name, key in keys.hashes.items()}

    def _core(self, entity: Entity) -> CatalogTable:
        columns, classes = self._by_name(entity.columns), self.classes_of(entity)
        technical: tuple[Column, ...] = () if entity.is_pair else (INFERRED,)
        # Where several groups describe an object, a row of core is no one version, and these are NULL.
        technical += VERSION if len(self._project.targets_of(entity)) == 1 else ()
        return CatalogTable("core", entity.name, entity.table, columns, classes, self._origins[entity.name], technical)

    @cached_property
    def _origins(self) -> dict[str, tuple[str, ...]]:
        found: dict[str, dict[str, None]] = {name: {} for name in self._project.entities}
        for group in self._project.groups.values():
            for name in self._project.written_by(group):
                found[name][group.source.name] = None
        return {name: tuple(sources) for name, sources in found.items()}

    @cached_property
    def _classes(self) -> dict[tuple[str, str], Classes]:
        """Return the classes by entity and column. A key shares its classes with the columns that refer to it."""
        found: dict[tuple[str, str], Classes] = {}
        for target in (target for group in self._project.groups.values() for target in group.targets):
            for name, value in target.mapped.items():
                if classes := Classes.of(value.fields):
                    own = (target.entity.name, name)
                    found[own] = Classes.joined([classes, found.get(own, classes)])
        entities = self._project.entities
        shared = [
            [(reference.child, own.name), (reference.parent, other.name)]
            for entity in entities.values()
            for reference in entity.references
            for own, other in zip(reference.columns, entities[reference.parent].key, strict=True)
        ]
        while uneven := [ends for ends in shared if found.get(ends[0]) != found.get(ends[1])]:
            for ends in uneven:
                found |= dict.fromkeys(ends, Classes.joined(found[end] for end in ends if end in found))
        return found
