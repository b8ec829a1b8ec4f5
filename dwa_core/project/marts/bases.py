"""What a mart is built on, and what the names in its declaration mean there."""

from collections.abc import Sequence
from dataclasses import replace

from dwa_core.project.marts.resolved import PERIOD, Hop, Origin, Term
from dwa_core.project.marts.types import EngineTypes
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.exposure import Exposure, Relation
from dwa_core.project.resolve.expressions import ExpressionError
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Entity, Reference
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.mart import MartSpec
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.problems import suggestion
from dwa_core.project.spec.types import BOOLEAN, INTEGER, VARCHAR, DataType, Kind

Way = tuple[Reference, ...]
_MOST_WAYS = 5_000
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
    """The days of a date dimension. The other kinds override how a name is found."""

    def __init__(self, terms: dict[str, Term] | None = None) -> None:
        self.hops: list[Hop] = []
        self.terms = {name: Term("q", name, kind) for name, kind in CALENDAR.items()} if terms is None else terms

    def term(self, name: str, fallback: str | None = None) -> Term:
        """`fallback` is the column to try where the names of the columns are not known."""
        if found := self.terms.get(name) or next(
            (each for key, each in self.terms.items() if loose(key) == loose(name)), None
        ):
            return found
        raise ExpressionError(f'there is no column "{name}"', suggestion(name, self.terms))


class QueryBasis(Basis):
    """The columns of a user's query."""

    def __init__(self, spec: MartSpec, sql: str, project: Project, catalog: Catalog, types: EngineTypes) -> None:
        from dwa_core.project.resolve.queries import Query
        from dwa_core.project.resolve.tracing import trace

        self.query, mart, self._catalog = Query(sql, project, catalog), spec.name, catalog
        self._vouched_for = set(map(loose, spec.not_sensitive))
        self._traced = (
            trace(sql, project.settings.target.sql_dialect, Exposure(project, catalog))
            if project.has_sensitive_data
            else Relation(others=True)
        )
        columns = self.query.columns
        self._types = types.of_query(mart, sql, catalog, {name.lower(): each.type for name, each in columns.items()})
        terms = {
            name: Term("q", each.sql, each.type, each.origins, each.classes, True, each.is_estimated)
            for name, each in columns.items()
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
        """A column is sensitive unless it is proved harmless, or vouched for where it cannot be traced."""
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
    """A name is an attribute, after any parents that lead to it: `Order.Customer.City`, or just `Customer.City`."""

    def __init__(self, entity: Entity, project: Project, catalog: Catalog, *, is_dimension: bool = False) -> None:
        super().__init__({})
        self._entities, self._listed, self._root = project.entities, catalog.layers["core"], entity
        self._project, self._is_dimension = project, is_dimension
        self._by_way: dict[Way, Hop] = {(): self._add_hop(entity)}

    def term(self, name: str, fallback: str | None = None) -> Term:
        *steps, last = name.split(".")
        way = self.way(steps)
        if not (column := self._listed[self.end(way).name].column(last)):
            own = self._listed[self.end(way).name]
            above = [
                f"{each[-1].role or each[-1].parent}.{last}"
                for each in self._ways(way)
                if self._listed[each[-1].parent].column(last)
            ]
            raise ExpressionError(
                f'{own.name} has no attribute "{last}"',
                suggestion(above[0], above) if above else suggestion(last, own.columns),
            )
        return self.term_at(way, column)

    def term_at(self, way: Way, column: Column) -> Term:
        """A parent's key is read from its child, which saves a join."""
        entity = self.end(way)
        if way and column in entity.key:
            return self.term_at(way[:-1], way[-1].columns[entity.key.index(column)])
        origin, classes = Origin("core", entity.name, column.name), self._listed[entity.name].classes[column.name]
        return Term(self._hop(way).alias, column.name, column.type, (origin,), classes)

    def end(self, way: Way) -> Entity:
        return self._entities[way[-1].parent] if way else self._root

    def way(self, steps: Sequence[str]) -> Way:
        way: Way = ()
        for step in steps[bool(steps) and loose(steps[0]) == loose(self._root.name) :]:
            ways, wanted = self._ways(way), loose(step)
            named = [each for each in ways if loose(each[-1].role or each[-1].parent) == wanted]
            direct = [each for each in named if len(each) == len(way) + 1]
            if not (found := direct or named or [each for each in ways if loose(each[-1].parent) == wanted]):
                known = dict.fromkeys(each[-1].role or each[-1].parent for each in ways)
                fix = suggestion(step, known) if known else "Declare a relation to it."
                raise ExpressionError(f'{self.end(way).name} has no parent "{step}"', fix)
            way = _only(found, step, "Write")
        return way

    def way_to(self, entity: Entity, role: str | None) -> Way:
        if entity.name == self._root.name and not role:
            return ()
        ways = [each for each in self._ways(()) if each[-1].parent == entity.name]
        if named := [each for each in ways if role and loose(each[-1].role or "") == loose(role)]:
            return _only(named, entity.name, "Set by to")
        if entity.name == self._root.name:
            return ()
        if not ways:
            raise ExpressionError(
                f"no parent of {self._root.name} leads to {entity.name}",
                "Declare a relation, or name an attribute in by.",
            )
        return _only(ways, entity.name, "Set by to")

    def _ways(self, start: Way) -> list[Way]:
        """Onwards from there. Only a first step may lead to an object that is on the way already."""
        found = [(*start, each) for each in self.end(start).references]
        for way in found:
            seen = {self.end(start).name, *(each.parent for each in way[len(start) :])}
            if len(found) < _MOST_WAYS and len(seen) > len(way) - len(start):
                found += [(*way, each) for each in self.end(way).references if each.parent not in seen]
        return found

    def _hop(self, way: Way) -> Hop:
        if way not in self._by_way:
            start, columns, entity = way[:-1], way[-1].columns, self.end(way)
            # A reference within a parent's key is read from its child. That parent may be inferred, with no history.
            while start and set(columns) <= set(key := self.end(start).key):
                start, columns = start[:-1], tuple(start[-1].columns[key.index(each)] for each in columns)
            child = self._hop(start)
            self._by_way[way] = self._add_hop(entity, child, columns)
        return self._by_way[way]

    def _add_hop(self, entity: Entity, child: Hop | None = None, columns: tuple[Column, ...] = ()) -> Hop:
        satellites = tuple(self._project.satellites_of(entity))
        self.hops.append(Hop(len(self.hops), entity, bool(satellites), child, columns, satellites * self._is_dimension))
        return self.hops[-1]


class SnapshotBasis(ObjectBasis):
    """An object at the end of each period, whose last day is `SnapshotDate`."""

    def term(self, name: str, fallback: str | None = None) -> Term:
        return PERIOD if loose(name) == loose(SNAPSHOT_DATE) else super().term(name, fallback)


def _only(ways: list[Way], name: str, verb: str) -> Way:
    if len(ways) > 1:
        choices = [".".join(each.role or each.parent for each in way) for way in ways[:5]]
        raise ExpressionError(f"there are several ways to {name}", f"{verb} {' or '.join(choices)}.")
    return ways[0]
