"""Works out what a group loads: the objects it describes, the ones it only refers to, and the relations."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from dwa_core.project.resolve.bindings import Binding, Instance
from dwa_core.project.resolve.entities import Model
from dwa_core.project.resolve.published import Steps, deepest, is_within, label
from dwa_core.project.resolve.resolved import Entity, Expression, Owner, Reference, Sort, Target, Value
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.mapping import MappingGroup
from dwa_core.project.spec.model import LoadingPattern
from dwa_core.project.spec.problems import Declared, Problems, suggestion


@dataclass(frozen=True)
class _Tie:
    """A relation whose two keys the group maps. A pair has a tie to each end, and no child."""

    child: Instance | None
    parent: Instance
    reference: Reference


class TargetFinder:
    def __init__(
        self, group: Declared[MappingGroup], bindings: list[Binding], model: Model, problems: Problems
    ) -> None:
        self._group, self._place = group.item, group.place
        self._bindings, self._model, self._problems = bindings, model, problems
        self._instances: dict[Instance, dict[str, Binding]] = {}
        for binding in bindings:
            if binding.instance and binding.attribute:
                self._instances.setdefault(binding.instance, {})[binding.attribute.name] = binding

    def find(self) -> list[Target]:
        # Every instance is checked, so that all missing key parts are reported.
        if not all([self._has_whole_key(instance) for instance in self._instances]):  # noqa: C419
            return []
        ties = self._parent_ties()
        pairs = self._pair_ties()
        pair_ties = [tie for ends in pairs.values() for tie in ends]
        described = self._described(ties, pair_ties)
        ties = [tie for tie in ties if tie.child in described]
        parents = {tie.parent for tie in ties + pair_ties}
        targets = []
        for instance in described:
            own_ties = [tie for tie in ties if tie.child == instance]
            if self._is_loadable(instance, own_ties, instance in parents):
                targets.append(self._target(self._model.entities[instance.object], instance, own_ties))
        targets += [self._target(self._model.entities[name], None, ends) for name, ends in pairs.items()]
        # A row's own object is one that nothing else of the same row refers to.
        levels = {(each.entity.name, each.role): each.level for each in targets}
        others = {
            tie.parent
            for tie in ties + pair_ties
            if levels.get(tie.child or (tie.reference.child, None)) == levels.get(tie.parent)
        }
        targets = [replace(each, is_own=Instance(each.entity.name, each.role) not in others) for each in targets]
        return self._with_owners([target for target in targets if target.pattern != "none"])

    def _with_owners(self, targets: list[Target]) -> list[Target]:
        """A list's elements belong to the deepest object above it whose whole key is in theirs."""
        found: list[Target] = []
        for target in sorted(targets, key=lambda each: len(each.level)):
            above = [
                each for each in reversed(found) if each.level != target.level and is_within(target.level, each.level)
            ]
            candidates = [each for each in above if each.is_own] or above or self._referred_above(target)
            owner = next(filter(None, (_owner(target, each) for each in candidates)), None)
            if owner and "transaction" in (owner.target.pattern, target.pattern):
                target, owner = (
                    replace(
                        target,
                        pattern="transaction",
                        own_filters=(),
                        other_filters=target.own_filters + target.other_filters,
                    ),
                    None,
                )
            found.append(replace(target, owner=owner))
        return found

    def _referred_above(self, target: Target) -> list[Target]:
        """Stand-ins for the parents in its key, where the group describes nothing above the list."""
        found = []
        for reference in filter(target.entity.is_in_key, target.references):
            parent = self._model.entities[reference.parent]
            mapped = {key.name: target.mapped[own.name] for key, own in zip(parent.key, reference.columns, strict=True)}
            if (level := deepest(each for value in mapped.values() for each in value.fields)) != target.level:
                filters = (*target.key_filters, *target.other_filters)
                stand_in = Target(
                    self._group, parent, reference.role, "", "incremental", mapped, True, (), (), (), (), level=level
                )
                sorts = tuple(each for each in target.sorts if is_within(level, deepest(each.value.fields)))
                found.append(replace(stand_in, key_filters=tuple(filter(stand_in.sees, filters)), sorts=sorts))
        return found

    def _has_whole_key(self, instance: Instance) -> bool:
        mapped = self._instances[instance]
        missing = [part for part in self._model.objects[instance.object].key if part.name not in mapped]
        via = f", via: {instance.role}" if instance.role else ""
        for part in missing:
            name = f"{instance.object}.{part.name}"
            self._problems.add(
                next(iter(mapped.values())).place,
                f"nothing is mapped to {name}{f' via {instance.role}' if instance.role else ''}",
                f"Rows are identified by their whole business key. Add {{from: <field>, to: {name}{via}}}.",
            )
        return not missing

    def _parent_ties(self) -> list[_Tie]:
        """An object in a role has only the parents that are mapped in the same role."""
        ties = []
        for child in self._instances:
            for reference in self._model.entities[child.object].references:
                parent = Instance(reference.parent, reference.role or child.role)
                if parent in self._instances and not (reference.role and child.role):
                    ties.append(_Tie(child, parent, reference))
        return ties

    def _pair_ties(self) -> dict[str, list[_Tie]]:
        pairs = {
            entity.name: [_Tie(None, Instance(end.parent, end.role), end) for end in entity.references]
            for entity in self._model.entities.values()
            if entity.is_pair
        }
        return {name: ends for name, ends in pairs.items() if all(end.parent in self._instances for end in ends)}

    def _described(self, ties: list[_Tie], pair_ties: list[_Tie]) -> list[Instance]:
        """All but those that are only referred to: mapped by key alone, as a parent or a partner."""
        referred = {tie.parent for tie in ties + pair_ties}
        described = {each for each in self._instances if each not in referred or self._has_attributes(each)}
        # A grandparent's key has no use unless the parent's relation to it is loaded.
        while True:
            used = described | {tie.parent for tie in ties + pair_ties if tie.child is None or tie.child in described}
            unused = [tie for tie in ties if tie.parent not in used]
            children = [tie.child for tie in unused if tie.child]
            if not children:
                return [each for each in self._instances if each in described]
            described.add(next((child for child in children if child in used), children[0]))

    def _has_attributes(self, instance: Instance) -> bool:
        return len(self._instances[instance]) > len(self._model.objects[instance.object].key)

    def _is_loadable(self, instance: Instance, ties: list[_Tie], is_parent: bool) -> bool:
        place = next(iter(self._instances[instance].values())).place
        references = (each for entity in self._model.entities.values() for each in entity.references)
        if instance.role and not is_parent:
            roles = {each.role: each.child for each in references if each.role and each.parent == instance.object}
            if instance.role not in roles:
                self._problems.add(
                    place.at("via"),
                    f'no relation to {instance.object} is named "{instance.role}"',
                    suggestion(instance.role, roles),
                )
                return False
        entity = self._model.entities[instance.object]
        if ties or self._has_attributes(instance) or not entity.values:
            return True
        roles_here = [
            each.role for each in references if each.role and each.parent == instance.object and not instance.role
        ]
        self._problems.add(
            place,
            f"only the key of {instance} is mapped, so there is nothing to load",
            f"Add via: {roles_here[0]} to load that relation, or map an attribute."
            if roles_here
            else "Map an attribute too, or declare a relation to another object that this group maps.",
        )
        return False

    def _target(self, entity: Entity, instance: Instance | None, ties: list[_Tie]) -> Target:
        own = list(self._instances[instance].values()) if instance else []
        columns = self._columns(entity, own, ties)
        keys = [columns[column.name] for column in entity.key]
        pattern = self._group.loading_pattern or (
            self._model.objects[entity.name].loading_pattern if instance else "incremental"
        )
        level = deepest(field for each in columns.values() for field in each.fields)
        for each in columns.values():
            if not is_within(level, deepest(each.fields)):
                self._problems.add(
                    each.place,
                    f"{entity.name} takes {each.value.label} and fields of "
                    f"{label(level)}, which are in different lists",
                    "Map each list to an object of its own.",
                )
        seen = [each for each in self._bindings if is_within(level, deepest(each.fields))]
        leaving = [each for each in own if each not in keys and pattern != "transaction"]
        role = instance.role if instance else None
        satellite = self._model.satellite(entity, self._group.name, role)
        self._model.ensemble.claim(satellite, f"the group {self._group.name}", self._place.at("name"))
        return Target(
            group=self._group,
            entity=entity,
            role=role,
            satellite=satellite,
            pattern=pattern,
            mapped={name: binding.value for name, binding in columns.items()},
            is_own=True,
            level=level,
            key_filters=_filters(keys, level),
            own_filters=_filters(leaving, level),
            other_filters=_filters((each for each in seen if each.value.filter and each not in keys + leaving), level),
            sorts=self._sorts(own, seen),
            span=self._span(entity, pattern, columns),
            span_days=self._span_days(entity) if pattern == "dayspan" else None,
        )

    def _columns(self, entity: Entity, own: list[Binding], ties: list[_Tie]) -> dict[str, Binding]:
        columns = {self._model.column_of(each.attribute).name: each for each in own if each.attribute}
        for tie in ties:
            for column, part in zip(tie.reference.columns, self._model.objects[tie.parent.object].key, strict=True):
                binding = self._instances[tie.parent][part.name]
                first = columns.setdefault(column.name, binding)
                if _differ(first.value, binding.value):
                    self._problems.add(
                        binding.place,
                        f'{first.value} and {binding.value} are both mapped to the column "{column.name}" '
                        f"of {entity.name}, which is an attribute and also the key of {tie.parent}",
                        "Map both in the same way, or rename the attribute.",
                    )
        for reference in entity.references:
            parts = [column.name for column in reference.columns if column not in entity.key]
            missing = [name for name in parts if name not in columns]
            if missing and missing != parts:
                self._problems.add(
                    next(columns[name].place for name in parts if name in columns),
                    f'{entity.name} refers to {reference.parent}, but nothing is mapped to its column "{missing[0]}"',
                    f"Map the whole key of {reference.parent}.",
                )
        return columns

    def _sorts(self, own: list[Binding], seen: list[Binding]) -> tuple[Sort, ...]:
        """An object's own sort orders and those of no object; if it has none of its own, the group's."""
        ranked = [each for each in seen if each.sort_order]
        if any(each.sort_order for each in own):
            ranked = [each for each in ranked if each in own or not each.instance]
        ranked.sort(key=lambda each: abs(each.sort_order or 0))
        return tuple(Sort(each.value, (each.sort_order or 0) > 0) for each in ranked)

    def _span(self, entity: Entity, pattern: LoadingPattern, columns: dict[str, Binding]) -> Column | None:
        if pattern != "dayspan":
            return None
        model = self._model.objects.get(entity.name)
        name = self._group.span_attribute or (model.span_attribute if model else None)
        attribute = model.attribute(name) if model and name else None
        if attribute and attribute.data_type.has_day and self._model.column_of(attribute).name in columns:
            return self._model.column_of(attribute)
        self._problems.add(
            self._place.at("spanAttribute" if self._group.span_attribute else "name"),
            f"{entity.name} is loaded by dayspan, but the group maps no spanAttribute of it",
            f"Set spanAttribute to a Date or Timestamp attribute of {entity.name}, and map it.",
        )
        return None

    def _span_days(self, entity: Entity) -> int | None:
        model = self._model.objects.get(entity.name)
        return self._group.span_days or (model.span_days if model else None)


def _filters(bindings: Iterable[Binding], level: Steps) -> tuple[Expression, ...]:
    filters = (binding.value.filter for binding in bindings)
    return tuple(each for each in filters if each and is_within(level, deepest(each.fields)))


def _owner(target: Target, candidate: Target) -> Owner | None:
    by_value = {str(target.mapped[column.name]): column for column in target.key}
    columns = [by_value.get(str(candidate.mapped[column.name])) for column in candidate.key]
    is_whole = all(own and own.type == key.type for own, key in zip(columns, candidate.key, strict=True))
    return Owner(candidate, tuple(filter(None, columns))) if is_whole else None


def _differ(one: Value, other: Value) -> bool:
    return bool(one.field or one.constant) and bool(other.field or other.constant) and str(one) != str(other)
