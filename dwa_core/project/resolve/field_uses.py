"""Works out what the groups use each field for: to give a column its value, or to choose, date or identify a row."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.published import Field, LookedUp, Provided
from dwa_core.project.resolve.resolved import Expression, Group, Target
from dwa_core.project.spec.columns import Column


class FieldId(NamedTuple):
    source: str
    key: str


def mapped_fields(project: Project) -> set[FieldId]:
    """Return the fields that give any column its value."""
    return {
        field_id(group, field)
        for group in project.groups.values()
        for target in group.staged
        for value in target.mapped.values()
        for field in fields_behind(group, value.fields)
    }


def needed_fields(project: Project) -> dict[FieldId, str]:
    """Return the fields without which a record would no longer load as the same row, at the same time."""
    found: dict[FieldId, str] = {}
    for group in project.groups.values():
        steering = [field for own in _steering(group) for field in own if not field.is_sensitive]
        dating = [group.effective_from, group.effective_to, *group.sequence]
        for field in fields_behind(group, [*steering, *filter(None, dating)]):
            found[field_id(group, field)] = f"the group {group.name} chooses or dates its rows by it"
        for lookup in group.lookups:
            is_strict = lookup.spec.join == "inner" or lookup.spec.when_missing == "reject"
            for own, other in lookup.on:
                ids = [FieldId(lookup.spec.source, other.key), *[field_id(group, own)] * is_strict]
                found |= dict.fromkeys(ids, f"the group {group.name} looks rows up by it")
        for target in group.staged:
            for column in (
                column for column in target.columns if target.entity.identifies(column) or column in target.scope
            ):
                for candidate in fields_behind(group, target.mapped[column.name].fields):
                    found[field_id(group, candidate)] = f"it identifies {target.entity.name} in the group {group.name}"
    return found


def field_id(group: Group, read: Field) -> FieldId:
    """Return where a field that a group reads is stored."""
    return (
        FieldId(read.source, read.original.key) if isinstance(read, LookedUp) else FieldId(group.source.name, read.key)
    )


def conditions_of(group: Group, target: Target) -> list[Expression]:
    """List the predicates that a record must pass to give a target's values, in the order in which they are tested."""
    where = [group.where] if group.where and target.sees(group.where) else []
    return [*where, *target.key_filters, *target.own_filters, *target.other_filters]


def fields_behind(group: Group, fields: Iterable[Field]) -> list[Field]:
    """List the fields, with those by which any of them is looked up."""
    found = [field for field in fields if not isinstance(field, Provided)]
    for read in found:
        found += [own for lookup in group.lookups if read in lookup.fields for own, _ in lookup.on if own not in found]
    return found


def _steering(group: Group) -> Iterator[list[Field]]:
    """Give the fields of each predicate and sort order."""
    predicates = [group.where, group.delete_when, group.truncate_when]
    for target in group.staged:
        predicates += [*conditions_of(group, target), *(value.unchanged_when for value in target.mapped.values())]
        yield from (sort.value.fields for sort in target.sorts)
    yield from (expression.fields for expression in predicates if expression)


def uses_of(group: Group) -> Iterator[tuple[Field, Target | None, Column | None]]:
    """Give each field that a group reads, with the column that it gives a value, if it does."""
    for target in group.targets:
        for column in target.columns:
            yield from ((field, target, column) for field in fields_behind(group, target.mapped[column.name].fields))
    yield from ((field, None, None) for own in _steering(group) for field in fields_behind(group, own))
