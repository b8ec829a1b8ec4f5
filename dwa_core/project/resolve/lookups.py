"""Resolves a group's lookups: the other sources whose fields it can map."""

from collections.abc import Iterator, Mapping

from dwa_core.project.resolve.bindings import reported
from dwa_core.project.resolve.expressions import ExpressionError, Scope
from dwa_core.project.resolve.published import Field, LookedUp, Published, deepest, is_within
from dwa_core.project.resolve.resolved import Lookup
from dwa_core.project.spec.mapping import LookupSpec, MappingGroup
from dwa_core.project.spec.problems import Declared, Problems
from dwa_core.project.spec.source import SourceField
from dwa_core.project.spec.types import Kind


def resolve_lookups(
    declared: Declared[MappingGroup], sources: Mapping[str, Published], problems: Problems
) -> Iterator[Lookup]:
    """Yield a group's lookups in order, as each may join on the fields of those before it."""
    fields = list(sources[declared.item.source].fields)
    for index, spec in enumerate(declared.item.lookups):
        place = declared.place.at("lookups", index)
        if spec.source not in sources:
            problems.unknown(place.at("source"), "source", spec.source, sources)
            continue
        with reported(problems, place):
            lookup = _lookup(spec, sources[spec.source], fields)
            fields += lookup.fields
            yield lookup


def _lookup(spec: LookupSpec, other: Published, fields: list[Field]) -> Lookup:
    name = spec.name or spec.source
    if "." in name or "[" in name or any(candidate.spec.steps[0].lower() == name.lower() for candidate in fields):
        raise ExpressionError(
            f'"{name}" cannot stand before the looked-up fields', "Give the lookup a name of its own."
        )
    on = tuple(
        (Scope(fields, "").require(own), Scope(other.records.fields, "").require(theirs))
        for own, theirs in spec.on.items()
    )
    level = deepest(own for own, _ in on)
    for own, theirs in on:
        kinds = {own.column.type.kind, theirs.column.type.kind}
        if Kind.CUSTOM in kinds or (len(kinds) > 1 and kinds != {Kind.INTEGER, Kind.DECIMAL}):
            raise ExpressionError(
                f"{own.key} is {own.column.type}, and {theirs.key} is {theirs.column.type}",
                "Give both the same built-in dataType.",
            )
        if not is_within(level, own.level):
            raise ExpressionError(f"{own.key} is in another list than the lookup's other fields", "Use one list.")

    def looked_up(field: Field) -> LookedUp:
        values = {key: getattr(field.spec, key) for key in SourceField.model_fields}
        values |= {"path": ".".join(filter(None, [name, field.spec.path])), "field_alias": None}
        return LookedUp(
            SourceField.model_construct(**values), field.column, field.time_zone, other.source.name, field, level
        )

    is_full = spec.loading_pattern == "full" if spec.loading_pattern else bool(other.source.table)
    return Lookup(spec, other, on, tuple(map(looked_up, other.records.fields)), level, is_full)
