"""Says what a mart is built on, and what the names in its declaration mean there."""

from collections.abc import Sequence
from dataclasses import replace

from dwa_core.project.marts.resolved import PERIOD, Hop, Origin, Term
from dwa_core.project.marts.types import EngineTypes
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.exposure import Exposure, TracedColumns
from dwa_core.project.resolve.expressions import ExpressionError
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Entity, Reference
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.mart import MartSpec
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.problems import suggestion
from dwa_core.project.spec.types import BOOLEAN, INTEGER, VARCHAR, DataType, Kind

ParentPath = tuple[Reference, ...]
"""The references that lead from a mart's own object to one of its ancestors."""
_MAX_PATHS = 5_000
SNAPSHOT_DATE = "SnapshotDate"
CALENDAR = {
    "date": DataType(Kind.DATE),
    **dict.fromkeys(("year", "quarter", "month"), INTEGER),
    "month_name": VARCHAR,
    **dict.fromkeys(("day_of_month", "day_of_year", "day_of_week"), INTEGER),
    "day_name": VARCHAR,
    **dict.fromkeys(("iso_year", "iso_week"), INTEGER),
    "is_weekend": BOOLEAN,
}


class Basis:
    """Represents what a mart is built on.

    This class has a date dimension's days, and the others override how a name is found.
    """

    def __init__(self, terms: dict[str, Term] | None = None) -> None:
        self.hops: list[Hop] = []
        self.terms = {name: Term("q", name, kind) for name, kind in CALENDAR.items()} if terms is None else terms

    def term(self, name: str, fallback: str | None = None) -> Term:
        """Return the column that a name means. `fallback` is the one to try where the columns are not known."""
        if found := self.terms.get(name) or next(
            (other for key, other in self.terms.items() if loose(key) == loose(name)), None
        ):
            return found
        raise ExpressionError(f'there is no column "{name}"', suggestion(name, self.terms))


class QueryBasis(Basis):
    """Finds names among the columns of a user's query."""

    def __init__(self, spec: MartSpec, sql: str, project: Project, catalog: Catalog, types: EngineTypes) -> None:
        from dwa_core.project.resolve.queries import Query
        from dwa_core.project.resolve.tracing import trace

        self.query, mart, self._catalog = Query(sql, project, catalog), spec.name, catalog
        self._vouched_for = set(map(loose, spec.not_sensitive))
        self._traced = (
            trace(sql, project.settings.target.sql_dialect, Exposure(project, catalog))
            if project.has_sensitive_data
            else TracedColumns(others=True)
        )
        columns = self.query.columns
        self._types = types.of_query(
            mart, sql, catalog, {name.lower(): column.type for name, column in columns.items()}
        )
        terms = {
            name: Term("q", column.sql, column.type, column.origins, column.classes, True, column.is_estimated)
            for name, column in columns.items()
        }
        super().__init__({name: self._confirmed(name, term) for name, term in terms.items()})
        for name in spec.not_sensitive:
            self.term(name)

    def term(self, name: str, fallback: str | None = None) -> Term:
        if self.query.is_whole or loose(name) in map(loose, self.terms):
            return super().term(name)
        term = Term("q", fallback or name, None, (), self.query.classes, not fallback and name.isidentifier(), True)
        return self._confirmed(term.name, term)

    def _confirmed(self, name: str, term: Term) -> Term:
        given = self._types.get(name.lower())
        term = replace(term, classes=replace(term.classes, is_sensitive=self._is_sensitive(name, term)))
        return replace(term, type=given, is_estimated=False) if given and term.is_estimated else term

    def _is_sensitive(self, name: str, term: Term) -> bool:
        """Return True unless a column is proved harmless, or is vouched for where it cannot be traced."""
        if loose(name) not in self._vouched_for:
            return not self._traced.shows(name)
        for origin in term.origins:
            listed = self._catalog.layers[origin.layer][origin.table]
            if listed.is_sensitive(listed.require(origin.column)):
                raise ExpressionError(
                    f"{name} comes from {origin.table}.{origin.column}, which is sensitive",
                    "Take it out of notSensitive.",
                )
        return False


class ObjectBasis(Basis):
    """Finds names among the attributes of an object and its parents: `Order.Customer.City`, or just `Customer.City`."""

    def __init__(self, entity: Entity, project: Project, catalog: Catalog, *, is_dimension: bool = False) -> None:
        super().__init__({})
        self._entities, self._listed, self._root = project.entities, catalog.layers["core"], entity
        self._project, self._is_dimension = project, is_dimension
        self._by_path: dict[ParentPath, Hop] = {(): self._add_hop(entity)}

    def term(self, name: str, fallback: str | None = None) -> Term:
        *steps, last = name.split(".")
        path = self.path(steps)
        if not (column := self._listed[self.end(path).name].column(last)):
            own = self._listed[self.end(path).name]
            above = [
                f"{onward[-1].role or onward[-1].parent}.{last}"
                for onward in self._paths(path)
                if self._listed[onward[-1].parent].column(last)
            ]
            fix = suggestion(above[0], above) if above else suggestion(last, own.columns)
            if (model := self._project.objects.get(own.name)) and (renamed := model.new_name(last)):
                fix = f"It is renamed to {renamed}. A column keeps its name with `from: {'.'.join([*steps, renamed])}`."
            raise ExpressionError(f'{own.name} has no attribute "{last}"', fix)
        return self.term_at(path, column)

    def term_at(self, path: ParentPath, column: Column) -> Term:
        """Return a column of the entity at the end of a path. A parent's key is read from its child, to save a join."""
        entity = self.end(path)
        if path and column in entity.key:
            return self.term_at(path[:-1], path[-1].columns[entity.key.index(column)])
        origin, classes = Origin("core", entity.name, column.name), self._listed[entity.name].classes[column.name]
        return Term(self._hop(path).alias, column.name, column.type, (origin,), classes)

    def end(self, path: ParentPath) -> Entity:
        return self._entities[path[-1].parent] if path else self._root

    def path(self, steps: Sequence[str]) -> ParentPath:
        """Return the one path that these names of parents or roles spell."""
        path: ParentPath = ()
        for step in steps[bool(steps) and loose(steps[0]) == loose(self._root.name) :]:
            paths, wanted = self._paths(path), loose(step)
            named = [candidate for candidate in paths if loose(candidate[-1].role or candidate[-1].parent) == wanted]
            direct = [candidate for candidate in named if len(candidate) == len(path) + 1]
            if not (
                found := direct or named or [candidate for candidate in paths if loose(candidate[-1].parent) == wanted]
            ):
                known = dict.fromkeys(candidate[-1].role or candidate[-1].parent for candidate in paths)
                fix = suggestion(step, known) if known else "Declare a relation to it."
                raise ExpressionError(f'{self.end(path).name} has no parent "{step}"', fix)
            path = _only(found, step, "Write")
        return path

    def path_to(self, entity: Entity, role: str | None) -> ParentPath:
        """Return the one path to an entity, preferring one that ends in the given role."""
        if entity.name == self._root.name and not role:
            return ()
        paths = [path for path in self._paths(()) if path[-1].parent == entity.name]
        if named := [path for path in paths if role and loose(path[-1].role or "") == loose(role)]:
            return _only(named, entity.name, "Set by to")
        if entity.name == self._root.name:
            return ()
        if not paths:
            raise ExpressionError(
                f"no parent of {self._root.name} leads to {entity.name}",
                "Declare a relation, or name an attribute in by.",
            )
        return _only(paths, entity.name, "Set by to")

    def _paths(self, start: ParentPath) -> list[ParentPath]:
        """List the paths that go on from this one. Only a first step may lead back to an object that is on the path."""
        found = [(*start, reference) for reference in self.end(start).references]
        for path in found:
            seen = {self.end(start).name, *(reference.parent for reference in path[len(start) :])}
            if len(found) < _MAX_PATHS and len(seen) > len(path) - len(start):
                found += [(*path, reference) for reference in self.end(path).references if reference.parent not in seen]
        return found

    def _hop(self, path: ParentPath) -> Hop:
        if path not in self._by_path:
            start, columns, entity = path[:-1], path[-1].columns, self.end(path)
            # A reference within a parent's key is read from its child. That parent may be inferred, with no history.
            while start and set(columns) <= set(key := self.end(start).key):
                start, columns = start[:-1], tuple(start[-1].columns[key.index(column)] for column in columns)
            child = self._hop(start)
            self._by_path[path] = self._add_hop(entity, child, columns)
        return self._by_path[path]

    def _add_hop(self, entity: Entity, child: Hop | None = None, columns: tuple[Column, ...] = ()) -> Hop:
        satellites = tuple(self._project.satellites_of(entity))
        self.hops.append(Hop(len(self.hops), entity, bool(satellites), child, columns, satellites * self._is_dimension))
        return self.hops[-1]


class SnapshotBasis(ObjectBasis):
    """Finds names in an object at the end of each period, whose last day is `SnapshotDate`."""

    def term(self, name: str, fallback: str | None = None) -> Term:
        return PERIOD if loose(name) == loose(SNAPSHOT_DATE) else super().term(name, fallback)


def _only(paths: list[ParentPath], name: str, verb: str) -> ParentPath:
    if len(paths) > 1:
        choices = [".".join(reference.role or reference.parent for reference in path) for path in paths[:5]]
        raise ExpressionError(f"there are several ways to {name}", f"{verb} {' or '.join(choices)}.")
    return paths[0]
