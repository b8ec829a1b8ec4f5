"""Says which columns of the warehouse's tables are known to have nothing sensitive in them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from dwa_core.frozen import frozen
from dwa_core.project.resolve.catalog import Catalog, CatalogTable
from dwa_core.project.resolve.classes import Classes
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Entity, HubOrLink
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.technical_columns import AUDIT, VALIDITY, VERSION, names_of

_LOGS = ("files", "deliveries", "runs", "rejected_rows", "check_results", "task_runs", "decisions", "failures")


@frozen
class TracedColumns:
    """Lists the columns of a table or a query, each with whether it is proved harmless."""

    columns: tuple[tuple[str, bool], ...] = ()
    """Names are in lower case, and may be empty or repeated."""
    others: bool | None = None
    """This says whether the columns that cannot be named are harmless. It is None if there are none."""
    is_ordered: bool = False
    """`columns` has all of them, in their order. That of a stored table depends on when each was added."""

    @property
    def is_harmless(self) -> bool:
        return self.others is not False and all(is_harmless for _, is_harmless in self.columns)

    def has(self, name: str) -> bool:
        return any(own == name for own, _ in self.columns)

    def shows(self, name: str) -> bool:
        """Return whether the column of this name is proved harmless."""
        found = [is_harmless for own, is_harmless in self.columns if own == name.lower()]
        return all(found) and self.others is not False if found else bool(self.others)

    def beside(self, other: "TracedColumns") -> "TracedColumns":
        """Return the columns of both, as a join has them."""
        others = [source.others for source in (self, other) if source.others is not None]
        return TracedColumns(
            self.columns + other.columns, all(others) if others else None, self.is_ordered and other.is_ordered
        )

    def by_name(self, other: "TracedColumns") -> "TracedColumns":
        """Return the union of two tables whose columns are matched by name."""
        both = self.beside(other)
        return TracedColumns(both.columns, both.others)

    def by_position(self, other: "TracedColumns") -> "TracedColumns":
        """Return the union of two tables whose columns are matched by position."""
        if self.is_ordered and other.is_ordered and len(self.columns) == len(other.columns):
            pairs = zip(self.columns, other.columns, strict=True)
            return TracedColumns(tuple((name, one and two) for (name, one), (_, two) in pairs), is_ordered=True)
        columns = tuple((name, is_harmless and other.is_harmless) for name, is_harmless in self.columns)
        return TracedColumns(columns, self.others and other.is_harmless, self.is_ordered)

    def renamed(self, names: Sequence[str]) -> "TracedColumns":
        """Return it with these names for its first columns."""
        if not names:
            return self
        if not self.is_ordered:
            return TracedColumns(others=self.is_harmless)
        first = ((name.lower(), is_harmless) for name, (_, is_harmless) in zip(names, self.columns, strict=False))
        return TracedColumns((*first, *self.columns[len(names) :]), is_ordered=True)


UNKNOWN = TracedColumns(others=False)


class Exposure:
    """Tells which columns of any table in the warehouse may be shown."""

    def __init__(self, project: Project, catalog: Catalog, hidden: Collection[str] = ()) -> None:
        """Treat the columns that `hidden` names as sensitive in any table, whatever the project says."""
        self._project, self._catalog, self._hidden = project, catalog, {name.lower() for name in hidden}

    def of(self, schema: str, table: str) -> TracedColumns:
        """Return the columns of a table. Of one that the project does not describe, none is harmless."""
        schema, table = schema.lower(), table.lower()
        if schema == "dwa":
            quotes_paths = any(source.has_sensitive_folders for source in self._project.sources.values())
            # A program may print anything.
            output = (("output", False),) if table == "task_runs" else ()
            return TracedColumns(output, True) if table in _LOGS and not quotes_paths else UNKNOWN
        for listed in self._catalog.layers.get(schema, {}).values():
            if listed.table.lower() == table:
                return self._listed(listed, *(VERSION if schema == "core" else ()), *listed.technical)
        return self._of_objects.get((schema, table), UNKNOWN)

    @cached_property
    def _of_objects(self) -> dict[tuple[str, str], TracedColumns]:
        found = {}
        for entity in self._project.entities.values():
            found["core", entity.history.lower()] = self._listed(self._catalog.layers["core"][entity.name], *VALIDITY)
            for own in (entity.hub, *(reference.link for reference in entity.references if reference.link)):
                found["ensemble", own.table.lower()] = self._in_ensemble(entity, own, own.columns)
            for target in self._project.targets_of(entity):
                found["ensemble", target.satellite.lower()] = self._in_ensemble(
                    entity, entity.hub, target.columns, *VALIDITY, *VERSION
                )
        return found

    def _listed(self, listed: CatalogTable, *technical: Column) -> TracedColumns:
        return self._relation(names_of([*listed.columns.values(), *technical]), listed.classes)

    def _in_ensemble(
        self, entity: Entity, keys: HubOrLink, columns: Sequence[Column], *technical: Column
    ) -> TracedColumns:
        names = [*keys.hashes, *names_of([*columns, *technical, *AUDIT])]
        return self._relation(names, self._catalog.classes_with_hashes(entity, keys))

    def _relation(self, names: Iterable[str], classes: Mapping[str, Classes]) -> TracedColumns:
        hidden = self._hidden | {
            name.lower() for name, column_classes in classes.items() if column_classes.is_sensitive
        }
        return TracedColumns(tuple((name.lower(), name.lower() not in hidden) for name in dict.fromkeys(names)))
