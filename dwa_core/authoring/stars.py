"""Describes a mart while it is being designed, and proposes the dimensions of a fact."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from dwa_core.authoring.values import Values, as_read
from dwa_core.errors import UnknownNameError
from dwa_core.frozen import frozen
from dwa_core.ledger.clock import now
from dwa_core.project.marts.resolve import with_marts
from dwa_core.project.marts.resolved import Mart, OutputColumn
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Entity, Reference
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.configurations import Configurations
from dwa_core.project.spec.documents import declare
from dwa_core.project.spec.mart import MartSpec
from dwa_core.project.spec.problems import Declared, Place, Problem, Problems, suggestion

RelationPath = tuple[Reference, ...]
Purpose = Literal["key", "business key", "value", "reference", "technical"]
_MOST_STEPS, _MOST_PATHS = 3, 40
_FIRST_YEAR, _YEARS_AHEAD = 2000, 10


@frozen
class MartColumn:
    name: str
    type: str | None
    """This is None while only the engine knows the type."""
    purpose: Purpose
    is_versioned: bool
    is_sensitive: bool
    dimension: str | None
    """This names the dimension that the column refers to."""


@frozen
class MartShape:
    name: str
    kind: str
    table: str
    columns: list[MartColumn]


@frozen
class ReachableAttribute:
    """Describes an attribute that a mart can name: its object's own, or a parent's."""

    name: str
    is_key: bool
    is_own: bool
    has_day: bool


@frozen
class MartDraft:
    """Describes a mart that need not be saved, for the marts page."""

    marts: list[MartShape]
    """The drafted mart comes first, if it is valid. Its dimensions, or the facts that use it, follow."""
    problems: list[Problem]
    attributes: list[ReachableAttribute]
    parents: list[str]


@frozen
class DimensionOption:
    """Describes a dimension that a fact could have."""

    label: str
    use: Values
    """This is its entry in the fact's `dimensions`."""
    dimension: Values | None
    """This declares the dimension, or is None if the project has it already."""


def shape_of(mart: Mart) -> MartShape:
    """Return a mart's columns, each with what it is for."""
    classes, uses = mart.classes, {role.column.name: role.dimension.name for role in mart.roles}

    def column(shown: Column, purpose: Purpose, output: OutputColumn | None = None) -> MartColumn:
        data_type = None if output and output.is_estimated else str(shown.type)
        is_sensitive = shown.name in classes and classes[shown.name].is_sensitive
        is_versioned = bool(output and output.is_versioned)
        return MartColumn(shown.name, data_type, purpose, is_versioned, is_sensitive, uses.get(shown.name))

    columns = [
        *([column(mart.surrogate, "key")] if mart.surrogate else []),
        *(column(output.column, "business key", output) for output in mart.key),
        *(column(role.column, "reference") for role in mart.roles),
        *(column(output.column, "value", output) for output in mart.values),
        *(column(technical.column, "technical") for technical in mart.technical),
    ]
    return MartShape(mart.name, mart.spec.kind, mart.table, columns)


def describe_mart(project: Project, values: Values, saved_as: str | None) -> MartDraft:
    """Resolve a mart that need not be saved, among the project's others."""
    problems, marts = Problems(), dict[str, Mart]()
    drafted = declare(MartSpec, as_read(values | {"name": values.get("name") or "New mart"}), Place(""), problems)
    if drafted:
        name, elsewhere = drafted.item.name, Place("elsewhere")
        others = {other.name: Declared(other.spec, elsewhere) for other in _related(project, drafted.item, saved_as)}
        settings = project.settings
        configurations = Configurations(
            Declared(settings.configurations, elsewhere), Declared(settings.overrides, elsewhere), problems
        )
        marts = with_marts(others | {name: drafted}, replace(project, marts={}), configurations, problems).marts
    found = sorted({problem for problem in problems.found if not problem.file})
    shown = []
    if drafted and not found and (mart := marts.get(drafted.item.name)):
        users = [other for other in marts.values() if any(role.dimension.name == mart.name for role in other.roles)]
        shown = list({shape.name: shape for shape in (mart, *(role.dimension for role in mart.roles), *users)}.values())
    entity = project.entities.get(str(values.get("from")))
    paths = _paths_to_parents(project, entity) if entity else []
    attributes = (
        [attribute for path in [(), *paths] for attribute in _attributes(project, entity, path)] if entity else []
    )
    return MartDraft(list(map(shape_of, shown)), found, attributes, list(map(_path_name, paths)))


def _related(project: Project, spec: MartSpec, saved_as: str | None) -> list[Mart]:
    """List the other marts that bear on one: those that use it, and all that any of them needs."""
    others = {name: mart for name, mart in project.marts.items() if name != saved_as}
    if spec.sql:
        return list(others.values())
    names = [*spec.dependencies, *(use.dimension for use in spec.dimensions)]
    names += [name for name, mart in others.items() if saved_as in mart.dependencies]
    for name in names:
        names += [needed for needed in others[name].dependencies if needed not in names] if name in others else []
    return [mart for name, mart in others.items() if name in names]


def dimension_options(project: Project, name: str) -> list[DimensionOption]:
    """List the dimensions that a fact on an object could have: one for each parent, and for each date."""
    if not (entity := project.entities.get(name)):
        raise UnknownNameError(f'There is no object "{name}". {suggestion(name, project.entities)}')
    paths, marts = _paths_to_parents(project, entity), project.marts.values()
    dimensions = {mart.hops[0].entity.name: mart.name for mart in marts if mart.surrogate and mart.hops}
    options = []
    for path in paths:
        parent = path[-1].parent
        use: Values = {"dimension": dimensions.get(parent) or _unused(project, f"Dim{parent}")}
        if parent == name or sum(other[-1].parent == parent for other in paths) > 1:
            use |= {"name": _path_name(path).replace(".", ""), "by": _path_name(path)}
        new = {"name": use["dimension"], "kind": "dimension", "from": parent}
        options.append(DimensionOption(_path_name(path), use, None if parent in dimensions else new))
    return [*options, *_date_options(project, entity, paths)]


def _date_options(project: Project, entity: Entity, paths: list[RelationPath]) -> Iterator[DimensionOption]:
    """Yield a date dimension for each date of an object, and of the parents that are in its key."""
    calendar = next((mart.name for mart in project.marts.values() if mart.spec.kind == "date"), None)
    days = {"start": f"{_FIRST_YEAR}-01-01", "end": f"{now().year + _YEARS_AHEAD}-12-31"}
    new = {"name": calendar or _unused(project, "DimDate"), "kind": "date", **days}
    for path in [
        (),
        *(
            candidate_path
            for candidate_path in paths
            if len(candidate_path) == 1 and entity.is_in_key(candidate_path[0])
        ),
    ]:
        for attribute in (candidate for candidate in _attributes(project, entity, path) if candidate.has_day):
            use = {"dimension": new["name"], "name": attribute.name.replace(".", ""), "by": attribute.name}
            yield DimensionOption(attribute.name, use, None if calendar else new)


def _paths_to_parents(project: Project, entity: Entity) -> list[RelationPath]:
    """List the chains of relations to an object's parents, and to theirs, the shortest first."""
    found: list[RelationPath] = [(reference,) for reference in entity.references]
    for path in found:
        seen = {entity.name, *(step.parent for step in path)}
        if len(path) < _MOST_STEPS and len(found) < _MOST_PATHS and path[-1].parent != entity.name:
            found += [
                (*path, reference)
                for reference in project.entities[path[-1].parent].references
                if reference.parent not in seen
            ]
    return found


def _path_name(path: RelationPath) -> str:
    return ".".join(step.role or step.parent for step in path)


def _attributes(project: Project, entity: Entity, path: RelationPath) -> Iterator[ReachableAttribute]:
    end = project.entities[path[-1].parent] if path else entity
    naming, declared = project.settings.naming, project.objects.get(end.name)
    names = {naming.column(attribute.name): attribute.name for attribute in (declared.attributes if declared else ())}
    for column in end.columns:
        last = names.get(column.name, column.name.removeprefix(naming.column_prefix))
        name = ".".join(filter(None, (_path_name(path), last)))
        yield ReachableAttribute(name, not path and column in end.key, not path, column.type.has_day)


def _unused(project: Project, name: str) -> str:
    while name in project.graph.upstream:
        name += "Draft"
    return name
