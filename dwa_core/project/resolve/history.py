"""Resolves and checks the keys by which a group dates, orders, replaces and holds its rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from dwa_core.project.resolve.bindings import Binding, reported
from dwa_core.project.resolve.expressions import ExpressionError, Scope
from dwa_core.project.resolve.published import Field, is_within
from dwa_core.project.resolve.resolved import Group, Target
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.mapping import MappingGroup
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.problems import Declared, Problems, suggestion

Mistake = tuple[str, str, str]
"""A mistake is the key at fault, the problem and its fix."""


def with_history(
    group: Group, declared: Declared[MappingGroup], scope: Scope, bindings: list[Binding], problems: Problems
) -> Group:
    """Return the group with those keys resolved, and report the ones that do not go together."""
    spec, place, zone = declared.item, declared.place, group.source.time_zone
    own = Scope(group.published.fields, scope.dialect, scope.provided)
    group = replace(group, since=_in_utc(spec.since, zone), until=_in_utc(spec.until, zone))
    with reported(problems, place.at(end_key(spec))):
        if name := spec.effective_to or spec.effective_through:
            group = replace(group, effective_to=own.require(name))
    with reported(problems, place.at("sequenceBy")):
        group = replace(group, sequence=tuple(map(own.require, spec.sequence_by)))
    with reported(problems, place.at("truncateWhen")):
        if spec.truncate_when:
            group = replace(group, truncate_when=scope.expression(spec.truncate_when, place.at("truncateWhen")))
    with reported(problems, place.at("replaceBy")):
        if spec.replace_by and group.targets:
            group = replace(group, targets=_with_replace_by(group, bindings))
    for key, problem, fix in (*_pattern_mistakes(group), *_field_mistakes(group), *_other_mistakes(group)):
        problems.add(place.at(key), problem, fix)
    return group


def end_key(spec: MappingGroup) -> str:
    return "effectiveThrough" if spec.effective_through else "effectiveTo"


def check_holders(
    groups: Mapping[str, Group], declared: Mapping[str, Declared[MappingGroup]], problems: Problems
) -> None:
    """Report each object that groups describe, but whose keys none of them holds."""
    targets = [target for group in groups.values() for target in group.targets]
    held = {target.entity.name for target in targets if target.group.holds_keys is not False}
    for target in (target for target in targets if target.entity.name not in held):
        problems.add(
            declared[target.group.name].place.at("holdsKeys"),
            f"no group holds the keys of {target.entity.name}, so it would stay empty",
            "Remove holdsKeys, or add a group that lists its keys.",
        )


def _in_utc(time: datetime | None, zone: str) -> datetime | None:
    return time and time.replace(tzinfo=time.tzinfo or ZoneInfo(zone)).astimezone(UTC).replace(tzinfo=None)


def _with_replace_by(group: Group, bindings: list[Binding]) -> tuple[Target, ...]:
    """Give `replaceBy` to each target that has all of its attributes, as its own or as its parents' keys."""
    values = [_value_of(name, group, bindings) for name in group.spec.replace_by]

    def columns(target: Target) -> tuple[Column, ...]:
        by_value = {str(target.mapped[column.name]): column for column in reversed(target.columns)}
        return tuple(by_value[value] for value in values) if by_value.keys() >= set(values) else ()

    if not any(map(columns, group.targets)):
        raise ExpressionError("no object of the group has all of these attributes", "Name those of one object.")
    return tuple(replace(other, replace_by=columns(other)) for other in group.targets)


def _value_of(name: str, group: Group, bindings: list[Binding]) -> str:
    """Return what is mapped to `Attribute`, to `Object.Attribute`, or to the column of a parent's key."""
    named = [
        (f"{binding.instance.object}.{binding.attribute.name}", binding)
        for binding in bindings
        if binding.instance and binding.attribute
    ]
    matching = [
        (full, binding) for full, binding in named if name in (full, binding.attribute and binding.attribute.name)
    ]
    plain = [(full, binding) for full, binding in matching if binding.instance and not binding.instance.role]
    found = {str(binding.value): full for full, binding in plain or matching} or {
        str(target.mapped[column.name]): column.name
        for target in group.targets
        for column in target.columns
        if loose(column.identity) == loose(name)
    }
    if not found:
        raise ExpressionError(f'the group maps no attribute "{name}"', suggestion(name, dict(named)))
    if len(found) > 1:
        raise ExpressionError(f'"{name}" could be {" or ".join(found.values())}', "Write Object.Attribute.")
    return next(iter(found))


def _pattern_mistakes(group: Group) -> Iterator[Mistake]:
    for target in group.targets:
        needs = (
            ("deleteWhen", group.delete_when, ["incremental"]),
            ("sequenceBy", group.sequence, ["incremental"]),
            ("truncateWhen", group.truncate_when, ["incremental"]),
            ("replaceBy", target.replace_by, ["incremental"]),
            ("effectiveFrom", group.effective_from, ["incremental", "full"]),
            ("unchangedWhen", target.keeping, ["incremental", "full", "dayspan"]),
        )
        for key, is_set, patterns in needs:
            if is_set and target.pattern not in patterns:
                loaded = f"{target.entity.name} is loaded as {target.pattern}"
                problem = f"{key} needs the {' or '.join(patterns)} pattern, but {loaded}"
                yield key, problem, f"Set loadingPattern: {' or '.join(patterns)} on the group."
    for key, is_set in (("sequenceBy", group.sequence), ("truncateWhen", group.truncate_when)):
        if is_set and (group.source.gives_snapshots or group.spec.replace_by):
            problem = f"{key} orders events, but a key that a snapshot or replaceBy leaves out has no place among them"
            yield (
                key,
                problem,
                "Load a first snapshot by the source's path, as events, and remove fullPath or replaceBy.",
            )


def _field_mistakes(group: Group) -> Iterator[Mistake]:
    times = (("effectiveFrom", group.effective_from, "from"), (end_key(group.spec), group.effective_to, "to"))
    fields: list[tuple[str, Field]] = [("sequenceBy", field) for field in group.sequence]
    for key, field, side in times:
        if not field:
            continue
        fields.append((key, field))
        if field.is_sensitive:
            yield (
                key,
                f"{field.key} is sensitive, but would show as dwa_valid_{side}",
                "Date the rows by another field.",
            )
        if not field.column.type.has_day:
            yield key, f"{field.key} is not a time", "Set that field's dataType to Timestamp or Date."
    for key, field in fields:
        if above := [target for target in group.targets if not is_within(target.level, field.level)]:
            verb = "order" if key == "sequenceBy" else "date"
            problem = f"{field.key} is in a list, and so cannot {verb} {above[0].label}"
            yield key, problem, "Load that by a group of its own."


def _other_mistakes(group: Group) -> Iterator[Mistake]:
    if group.since and group.until and group.since >= group.until:
        yield "until", "until is not after since, so the group would never hold a key", "Correct one of them."
    without_lists = (
        ("sequenceBy", group.sequence),
        ("truncateWhen", group.truncate_when),
        (end_key(group.spec), group.effective_to),
        ("effectiveFrom", group.has_timelines),
    )
    for target in group.targets:
        for key in (key for key, is_set in without_lists if is_set and target.owner):
            what = "a delivery that is a whole timeline" if key == "effectiveFrom" else key
            problem = f"{what} cannot load {target.label}, which is a list within each record"
            yield key, problem, "Load the list by a group of its own: incremental, with effectiveFrom and a sortOrder."
        if group.effective_from and not set(target.replace_by) <= set(target.key):
            problem = f"a timeline belongs to a key, but replaceBy names more than the key of {target.label}"
            yield "replaceBy", problem, "Name only parts of its business key."
        for column in target.columns:
            if target.mapped[column.name].unchanged_when and target.entity.identifies(column):
                problem = f"{column.name} of {target.label} is a key, which each row has to give"
                yield "mappings", problem, "Remove unchangedWhen from its mapping."
