"""Resolves each mapping group, and checks the groups against each other."""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations

from dwa_core.project.resolve.bindings import Binder, reported
from dwa_core.project.resolve.entities import Model
from dwa_core.project.resolve.expressions import Scope
from dwa_core.project.resolve.extractions import check_extracted
from dwa_core.project.resolve.history import with_history
from dwa_core.project.resolve.lookups import resolve_lookups
from dwa_core.project.resolve.published import Published, is_within
from dwa_core.project.resolve.resolved import Group, Target
from dwa_core.project.resolve.targets import TargetFinder
from dwa_core.project.spec.mapping import MappingGroup
from dwa_core.project.spec.model import ModelObject
from dwa_core.project.spec.problems import Declared, Problems


def check_spans(objects: dict[str, Declared[ModelObject]], problems: Problems) -> None:
    """Report each `spanAttribute` that is not a date or a timestamp of its object."""
    for declared in objects.values():
        model = declared.item
        days = [attribute.name for attribute in model.attributes if attribute.data_type.has_day]
        if model.span_attribute and model.span_attribute not in days:
            place = declared.place.at("spanAttribute")
            problems.unknown(place, "Date or Timestamp attribute", model.span_attribute, days)


def resolve_group(
    declared: Declared[MappingGroup], sources: dict[str, Published], model: Model, dialect: str, problems: Problems
) -> Group:
    spec, place = declared.item, declared.place
    published, lookups = sources[spec.source], tuple(resolve_lookups(declared, sources, problems))
    if len(lookups) < len(spec.lookups):
        return Group(spec, published, (), None, None, None)
    scope = Scope(
        [*published.fields, *(field for lookup in lookups for field in lookup.fields)], dialect, published.provided
    )
    bindings = Binder(declared, scope, model, problems).bind()
    if not spec.mappings and not spec.auto_map:
        problems.add(place.at("name"), f"the group {spec.name} maps nothing", "Add mappings, or autoMap.")
    elif spec.auto_map in model.objects and not any(binding.instance == (spec.auto_map, None) for binding in bindings):
        problems.add(
            place.at("autoMap"), f"no field has the name of an attribute of {spec.auto_map}", "Add mappings instead."
        )
    if published.source.is_fetched and spec.on_duplicate == "last":
        problems.add(place.at("onDuplicate"), "a table has no last row", "Choose between its rows with a sortOrder.")
    where = delete_when = effective_from = None
    with reported(problems, place.at("where")):
        where = scope.expression(spec.where, place.at("where")) if spec.where else None
    with reported(problems, place.at("deleteWhen")):
        delete_when = scope.expression(spec.delete_when, place.at("deleteWhen")) if spec.delete_when else None
    with reported(problems, place.at("effectiveFrom")):
        effective_from = Scope(published.fields, dialect).require(spec.effective_from) if spec.effective_from else None
    targets = TargetFinder(declared, bindings, model, problems).find()
    if effective_from:
        # Elements that have times of their own are no list of what their parent has at one time.
        targets = [
            replace(target, owner=None)
            if target.owner and not is_within(target.owner.target.level, effective_from.level)
            else target
            for target in targets
        ]
    group = Group(spec, published, tuple(targets), where, delete_when, effective_from, lookups)
    check_extracted(group, bindings, place, problems)
    return with_history(group, declared, scope, bindings, problems)


def check_sharing(
    groups: dict[str, Group], declared: dict[str, Declared[MappingGroup]], model: Model, problems: Problems
) -> None:
    """Report objects that several systems describe, unless they are `Combined` and it is clear which group wins."""
    by_object: dict[str, list[Target]] = defaultdict(list)
    for group in groups.values():
        for target in group.targets:
            if not target.entity.is_pair:
                by_object[target.entity.name].append(target)
    for name, targets in by_object.items():
        for first, second in combinations(targets, 2):
            systems = [groups[target.group.name].source.system for target in (first, second)]
            if systems[0] == systems[1]:
                continue
            place = declared[second.group.name].place
            shared = [column.name for column in first.values if column.name in second.mapped]
            if model.objects[name].object_type == "Specific":
                problems.add(
                    place.at("name"),
                    f"{name} is described by the systems {systems[0]} (group {first.group.name}) "
                    f"and {systems[1]} (group {second.group.name})",
                    f"If their keys mean the same, set objectType: Combined on {name}.",
                )
            elif shared and first.group.priority == second.group.priority:
                problems.add(
                    place.at("priority" if second.group.priority else "name"),
                    f'the groups {first.group.name} and {second.group.name} both map "{shared[0]}" of {name}, '
                    "with the same priority",
                    "Give the one that should win a higher priority.",
                )
