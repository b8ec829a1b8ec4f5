"""Traces which fields each column of the warehouse comes from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from dwa_core.errors import UnknownNameError
from dwa_core.frozen import frozen
from dwa_core.project.marts.resolved import Formula, Mart
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.published import Field, LookedUp
from dwa_core.project.resolve.resolved import Group, Target
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.problems import suggestion

Kind = Literal["source", "group", "object", "mart"]
KINDS: dict[str, Kind] = {"published": "source", "core": "object", "mart": "mart"}
"""What has the tables of each layer."""


@dataclass(frozen=True, order=True)
class End:
    """An end is the column at which an edge starts or stops."""

    layer: str
    table: str
    """The source, object or mart."""
    column: str

    def __str__(self) -> str:
        return f"{self.table}.{self.column}"


@frozen
class Edge:
    origin: End | None
    """None for a constant."""
    destination: End
    kind: Literal["copy", "calculation", "constant", "filter", "sort", "lookup"]
    """A filter or a sort decides which rows count, and leads to the object's first key column."""
    via: str
    """The group or mart."""
    detail: str | None = None


def lineage(project: Project, name: str | None = None, kind: Kind | None = None) -> list[Edge]:
    """Return all edges; or those upstream and downstream of a table or of one of its columns; or those of a group.

    A source, a group and an object may share a name. `kind` then says which is meant. Without it, the table that is
    spelt exactly so is, or else each whose name matches.
    """
    edges = list(
        dict.fromkeys(
            edge for group in project.groups.values() for target in group.targets for edge in _edges(group, target)
        )
    )
    levels = Catalog(project).layers["published"] if any(mart.query for mart in project.marts.values()) else {}
    sources = {level: listed.origins[0] for level, listed in levels.items()}
    edges += dict.fromkeys(edge for mart in project.marts.values() for edge in _mart_edges(mart, sources))
    if name is None:
        return edges
    ends = {end for edge in edges for end in (edge.origin, edge.destination) if end}
    ends = {end for end in ends if not kind or KINDS[end.layer] == kind}
    start = {end for end in ends if name in (end.table, str(end))}
    if not start and kind in (None, "group") and name in project.groups:
        return [edge for edge in edges if edge.via == name and edge.destination.layer == "core"]
    if not (start := start or {end for end in ends if loose(name) in (loose(end.table), loose(str(end)))}):
        names = {*map(str, ends), *(end.table for end in ends), *(project.groups if kind in (None, "group") else ())}
        raise UnknownNameError(f'Nothing in the lineage is called "{name}". {suggestion(name, sorted(names))}')
    above, below = set(start), set(start)
    while more := {edge.origin for edge in edges if edge.origin and edge.destination in above} - above:
        above |= more
    while more := {edge.destination for edge in edges if edge.origin in below} - below:
        below |= more
    return [edge for edge in edges if edge.destination in above or edge.origin in below]


def _edges(group: Group, target: Target) -> Iterator[Edge]:
    def origin(field: Field) -> End:
        if isinstance(field, LookedUp):
            return End("published", field.source, field.original.key)
        return End("published", group.source.name, field.key)

    for column, value in target.mapped.items():
        end = End("core", target.entity.name, column)
        if not value.fields:
            yield Edge(None, end, "constant", group.name, str(value))
        for field in value.fields:
            detail = str(value.calculation) if value.calculation else None
            yield Edge(origin(field), end, "calculation" if detail else "copy", group.name, detail)
        for field in value.unchanged_when.fields if value.unchanged_when else ():
            yield Edge(origin(field), end, "filter", group.name, str(value.unchanged_when))
    key = End("core", target.entity.name, target.key[0].name)
    predicates = [*target.key_filters, *target.own_filters, *target.other_filters]
    predicates += [
        predicate
        for predicate in (group.where, group.delete_when, group.truncate_when)
        if predicate and target.sees(predicate)
    ]
    yield from (
        Edge(origin(field), key, "filter", group.name, str(predicate))
        for predicate in predicates
        for field in predicate.fields
    )
    for lookup in group.lookups_at(target.level):
        for own, theirs in lookup.on:
            for end in (origin(own), End("published", lookup.spec.source, theirs.key)):
                yield Edge(end, key, "lookup", group.name, lookup.name)
    fields = [*(field for sort in target.sorts for field in sort.value.fields), *group.sequence]
    fields += filter(None, [group.effective_from, group.effective_to])
    yield from (Edge(origin(field), key, "sort", group.name) for field in fields)


def _mart_edges(mart: Mart, sources: dict[str, str]) -> Iterator[Edge]:
    """Yield the edges that lead to a mart's columns.

    `sources` names the source of each table in Published: a list has a table, but its fields are its source's.
    """

    def edges(column: Column, formula: Formula, kind: Literal["calculation", "lookup"] | None = None) -> Iterator[Edge]:
        how = kind or ("calculation" if formula.text else "copy")
        for read in (origin for term in formula.terms for origin in term.origins):
            start = End(read.layer, sources[read.table] if read.layer == "published" else read.table, read.column)
            yield Edge(start, End("mart", mart.name, column.name), how, mart.name, formula.text or None)

    for output in (*mart.key, *mart.values):
        yield from edges(output.column, output.formula)
    for own in mart.technical:
        for formula in filter(None, [own.formula, *(hashed.formula for hashed in own.hashed)]):
            yield from edges(own.column, formula, "calculation" if own.hashed else None)
    for role in mart.roles:
        for formula in filter(None, [*(part.formula for part in role.by), role.as_of]):
            yield from edges(role.column, formula, "lookup")
        key = End("mart", role.dimension.name, role.dimension.columns[0].name)
        yield Edge(key, End("mart", mart.name, role.column.name), "lookup", mart.name)
