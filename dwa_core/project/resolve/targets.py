"""Works out what a group loads: the objects it describes, the ones it only refers to, and the relations."""

from collections.abc import Iterable
from dataclasses import replace

from dwa_core.frozen import frozen
from dwa_core.project.resolve.bindings import Binding, Instance
from dwa_core.project.resolve.entities import Model
from dwa_core.project.resolve.published import Steps, deepest, is_within, label
from dwa_core.project.resolve.resolved import Entity, Expression, Owner, Reference, Sort, Target, Value
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.mapping import MappingGroup
from dwa_core.project.spec.model import LoadingPattern
from dwa_core.project.spec.problems import Declared, Problems, suggestion


@frozen
class _MappedRelation:
    """Represents a relation whose two keys the group maps. A many-to-many one has one for each end, with no child."""

    child: Instance | None
    parent: Instance
    reference: Reference


class TargetFinder:
    """Turns a group's bindings into its targets."""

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
        relations = self._parent_relations()
        pairs = self._pair_ends()
        pair_ends = [relation for ends in pairs.values() for relation in ends]
        described = self._described(relations, pair_ends)
        relations = [relation for relation in relations if relation.child in described]
        parents = {relation.parent for relation in relations + pair_ends}
        targets = []
        for instance in described:
            own_relations = [relation for relation in relations if relation.child == instance]
            if self._is_loadable(instance, own_relations, instance in parents):
                targets.append(self._target(self._model.entities[instance.object], instance, own_relations))
        targets += [self._target(self._model.entities[name], None, ends) for name, ends in pairs.items()]
        # A row's own object is one that nothing else of the same row refers to.
        levels = {(target.entity.name, target.role): target.level for target in targets}
        others = {
            relation.parent
            for relation in relations + pair_ends
            if levels.get(relation.child or (relation.reference.child, None)) == levels.get(relation.parent)
        }
        targets = [
            replace(target, is_own=Instance(target.entity.name, target.role) not in others) for target in targets
        ]
        return self._with_owners([target for target in targets if target.pattern != "none"])

    def _with_owners(self, targets: list[Target]) -> list[Target]:
        """Give each list's elements their owner: the deepest object above them whose whole key is in theirs."""
        found: list[Target] = []
        for target in sorted(targets, key=lambda target: len(target.level)):
            above = [
                other
                for other in reversed(found)
                if other.level != target.level and is_within(target.level, other.level)
            ]
            candidates = [other for other in above if other.is_own] or above or self._referred_above(target)
            owner = next(filter(None, (_owner(target, other) for other in candidates)), None)
            if owner and "transaction" in (owner.target.pattern, target.pattern):
                filters = target.own_filters + target.other_filters
                target, owner = replace(target, pattern="transaction", own_filters=(), other_filters=filters), None
            found.append(replace(target, owner=owner))
        return found

    def _referred_above(self, target: Target) -> list[Target]:
        """Return stand-ins for the parents in a target's key, for a group that describes nothing above its list."""
        found = []
        for reference in filter(target.entity.is_in_key, target.references):
            parent = self._model.entities[reference.parent]
            mapped = {key.name: target.mapped[own.name] for key, own in zip(parent.key, reference.columns, strict=True)}
            if (level := deepest(field for value in mapped.values() for field in value.fields)) != target.level:
                filters = (*target.key_filters, *target.other_filters)
                stand_in = Target(
                    self._group, parent, reference.role, "", "incremental", mapped, True, (), (), (), (), level=level
                )
                sorts = tuple(sort for sort in target.sorts if is_within(level, deepest(sort.value.fields)))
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

    def _parent_relations(self) -> list[_MappedRelation]:
        """List the mapped relations to parents. An object in a role has only those that are mapped in that role."""
        relations = []
        for child in self._instances:
            for reference in self._model.entities[child.object].references:
                parent = Instance(reference.parent, reference.role or child.role)
                if parent in self._instances and not (reference.role and child.role):
                    relations.append(_MappedRelation(child, parent, reference))
        return relations

    def _pair_ends(self) -> dict[str, list[_MappedRelation]]:
        pairs = {
            entity.name: [_MappedRelation(None, Instance(end.parent, end.role), end) for end in entity.references]
            for entity in self._model.pairs
        }
        return {name: ends for name, ends in pairs.items() if all(end.parent in self._instances for end in ends)}

    def _described(self, relations: list[_MappedRelation], pair_ends: list[_MappedRelation]) -> list[Instance]:
        """List the objects that get a satellite.

        One that is mapped by key alone, as a parent or a partner, does not.
        """
        referred = {relation.parent for relation in relations + pair_ends}
        described = {
            instance for instance in self._instances if instance not in referred or self._has_attributes(instance)
        }
        # A grandparent's key has no use unless the parent's relation to it is loaded.
        while True:
            used = described | {
                relation.parent
                for relation in relations + pair_ends
                if relation.child is None or relation.child in described
            }
            unused = [relation for relation in relations if relation.parent not in used]
            children = [relation.child for relation in unused if relation.child]
            if not children:
                return [instance for instance in self._instances if instance in described]
            described.add(next((child for child in children if child in used), children[0]))

    def _has_attributes(self, instance: Instance) -> bool:
        return len(self._instances[instance]) > len(self._model.objects[instance.object].key)

    def _is_loadable(self, instance: Instance, relations: list[_MappedRelation], is_parent: bool) -> bool:
        place = next(iter(self._instances[instance].values())).place
        references = (reference for entity in self._model.entities.values() for reference in entity.references)
        if instance.role and not is_parent:
            roles = {
                reference.role: reference.child
                for reference in references
                if reference.role and reference.parent == instance.object
            }
            if instance.role not in roles:
                self._problems.add(
                    place.at("via"),
                    f'no relation to {instance.object} is named "{instance.role}"',
                    suggestion(instance.role, roles),
                )
                return False
        entity = self._model.entities[instance.object]
        if relations or self._has_attributes(instance) or not entity.values:
            return True
        roles_here = [
            reference.role
            for reference in references
            if reference.role and reference.parent == instance.object and not instance.role
        ]
        self._problems.add(
            place,
            f"only the key of {instance} is mapped, so there is nothing to load",
            f"Add via: {roles_here[0]} to load that relation, or map an attribute."
            if roles_here
            else "Map an attribute too, or declare a relation to another object that this group maps.",
        )
        return False

    def _target(self, entity: Entity, instance: Instance | None, relations: list[_MappedRelation]) -> Target:
        own = list(self._instances[instance].values()) if instance else []
        columns = self._columns(entity, own, relations)
        keys = [columns[column.name] for column in entity.key]
        pattern = self._group.loading_pattern or (
            self._model.objects[entity.name].loading_pattern if instance else "incremental"
        )
        level = deepest(field for binding in columns.values() for field in binding.fields)
        for binding in columns.values():
            if not is_within(level, deepest(binding.fields)):
                self._problems.add(
                    binding.place,
                    f"{entity.name} takes {binding.value.label} and fields of "
                    f"{label(level)}, which are in different lists",
                    "Map each list to an object of its own.",
                )
        seen = [binding for binding in self._bindings if is_within(level, deepest(binding.fields))]
        leaving = [binding for binding in own if binding not in keys and pattern != "transaction"]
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
            other_filters=_filters(
                (binding for binding in seen if binding.value.filter and binding not in keys + leaving), level
            ),
            sorts=self._sorts(own, seen),
            span=self._span(entity, pattern, columns),
            span_days=self._span_days(entity) if pattern == "dayspan" else None,
        )

    def _columns(self, entity: Entity, own: list[Binding], relations: list[_MappedRelation]) -> dict[str, Binding]:
        columns = {self._model.naming.column(binding.attribute.name): binding for binding in own if binding.attribute}
        for relation in relations:
            for column, part in zip(
                relation.reference.columns, self._model.objects[relation.parent.object].key, strict=True
            ):
                binding = self._instances[relation.parent][part.name]
                first = columns.setdefault(column.name, binding)
                if _differ(first.value, binding.value):
                    self._problems.add(
                        binding.place,
                        f'{first.value} and {binding.value} are both mapped to the column "{column.name}" '
                        f"of {entity.name}, which is an attribute and also the key of {relation.parent}",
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
        """Return an object's own sort orders and those of no object or, if it has none of its own, the group's."""
        ranked = [binding for binding in seen if binding.sort_order]
        if any(binding.sort_order for binding in own):
            ranked = [binding for binding in ranked if binding in own or not binding.instance]
        ranked.sort(key=lambda binding: abs(binding.sort_order or 0))
        return tuple(Sort(binding.value, (binding.sort_order or 0) > 0) for binding in ranked)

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
    return tuple(expression for expression in filters if expression and is_within(level, deepest(expression.fields)))


def _owner(target: Target, candidate: Target) -> Owner | None:
    by_value = {str(target.mapped[column.name]): column for column in target.key}
    columns = [by_value.get(str(candidate.mapped[column.name])) for column in candidate.key]
    is_whole = all(own and own.type == key.type for own, key in zip(columns, candidate.key, strict=True))
    return Owner(candidate, tuple(filter(None, columns))) if is_whole else None


def _differ(one: Value, other: Value) -> bool:
    return bool(one.field or one.constant) and bool(other.field or other.constant) and str(one) != str(other)
