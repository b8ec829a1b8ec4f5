"""Holds a valid project as a whole, and answers how its parts relate."""

from collections.abc import Callable
from dataclasses import field, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path

from dwa_core.frozen import frozen
from dwa_core.project.marts.resolved import Mart, Role
from dwa_core.project.marts.searches import Search, searches
from dwa_core.project.marts.types import EngineTypes
from dwa_core.project.resolve.folders import PathMask
from dwa_core.project.resolve.graph import Graph
from dwa_core.project.resolve.published import Published
from dwa_core.project.resolve.resolved import Entity, Group, Reference, Satellite, SequenceTable, Target
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.model import ModelObject
from dwa_core.project.spec.problems import Place, Problems
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.settings import Settings
from dwa_core.project.spec.source import Source


@frozen
class Project:
    """Represents a valid project, with every name resolved."""

    folder: Path
    environment: str | None
    settings: Settings
    sources: dict[str, Published]
    objects: dict[str, ModelObject]
    entities: dict[str, Entity]
    groups: dict[str, Group]
    fingerprint: str
    """This digest changes with any declaration."""
    graph: Graph = field(default_factory=Graph)
    variables: frozenset[str] = frozenset()
    """These are the names of the environment variables that it reads."""
    marts: dict[str, Mart] = field(default_factory=dict)
    """Each mart comes after those that it reads."""
    readers: dict[str, list[str]] = field(default_factory=dict)
    """For each entity, these marts are told which of its keys a load has changed."""
    places: dict[Ref, Place] = field(default_factory=dict)
    """This says where each source, object, group, mart and check is declared."""
    resolve_marts: Callable[[EngineTypes, Problems], dict[str, Mart]] = lambda *_: {}
    """Resolves the marts again, with the types that the engine gives."""

    def with_types(self, types: EngineTypes, problems: Problems) -> "Project":
        """Return the project whose marts have the engine's types. A mart that those do not suit stays as it is."""
        return replace(self, marts=self.marts | self.resolve_marts(types, problems))

    @cached_property
    def has_sensitive_data(self) -> bool:
        return any(source.has_sensitive_data for source in self.sources.values())

    @cached_property
    def path_mask(self) -> PathMask:
        return PathMask(source.source for source in self.sources.values())

    def ref_of(self, name: str) -> Ref:
        """Return the reference to a source or a follow-up, which share their names."""
        return self.graph.nodes[name].ref if name in self.graph.nodes else Ref("source", name)

    def retain_of(self, entity: Entity) -> timedelta | None:
        """Return how long an entity's past versions are kept. Pairs take the shorter time of their objects."""
        names = [reference.parent for reference in entity.references] if entity.is_pair else [entity.name]
        return min((own for name in names if (own := self.objects[name].retain) is not None), default=None)

    @cached_property
    def retaining(self) -> set[str]:
        """Return the sources that have a `retain`, or load an object that has one."""
        own = {name for name, source in self.sources.items() if source.source.retain is not None}
        targets = (target for group in self.groups.values() for target in group.targets)
        return own | {target.group.source for target in targets if self.retain_of(target.entity) is not None}

    def change_log(self, entity: Entity) -> str:
        """Return the name of the table that logs an entity's changed keys for the marts."""
        return self.settings.naming.ensemble_table("changed", entity.name)

    def uses_of(self, dimension: Mart) -> list[tuple[Mart, Role]]:
        return [
            (fact, role) for fact in self.marts.values() for role in fact.roles if role.dimension.name == dimension.name
        ]

    def searched_by(self, dimension: Mart) -> list[Search]:
        return searches(dimension, self.uses_of(dimension), self.marts)

    def groups_of(self, source: str) -> list[Group]:
        return [group for group in self.groups.values() if group.source.name == source]

    def looking_up(self, source: str) -> list[Group]:
        """List the groups that have a lookup of this source."""
        return [
            group
            for group in self.groups.values()
            if group.targets and any(lookup.spec.source == source for lookup in group.lookups)
        ]

    def table_of(self, source: Source) -> str:
        return self.settings.tables.get(source.name) or source.table or ""

    def targets_of(self, entity: Entity) -> list[Target]:
        """List the targets that load an entity, by priority from the highest, and then by name."""
        return self._targets.get(entity.name, [])

    def references_to(self, entity: Entity) -> list[Reference]:
        return [
            reference
            for child in self.entities.values()
            for reference in child.references
            if reference.parent == entity.name
        ]

    def satellite_of(self, target: Target) -> Satellite:
        entity, group, name = target.entity, target.group, self.settings.naming.ensemble_table
        current, past = (name(kind, entity.name, group.name, target.role or "") for kind in ("current", "past"))
        home = ("ensemble", current) if self.targets_of(entity)[1:] else ("core", entity.table)
        columns, holds_keys = tuple(target.columns), group.holds_keys is not False
        return Satellite(target.satellite, home, past, columns, group.source, group.priority, holds_keys)

    def satellites_of(self, entity: Entity) -> list[Satellite]:
        return list(map(self.satellite_of, self.targets_of(entity)))

    def numbered_by(self, target: Target) -> list[tuple[SequenceTable, tuple[Column, ...]]]:
        """List the tables of numbers whose keys a target mentions, each with its columns for that key."""
        own = [] if target.entity.is_pair else [(target.entity, target.key)]
        keys = [*own, *((self.entities[reference.parent], reference.columns) for reference in target.references)]
        return [(numbers, columns) for entity, columns in keys for numbers in entity.hub.numbers]

    def ancestry(self, entity: Entity) -> list[Reference]:
        """List the references beyond an entity's own along which a change of it adds or removes inferred rows.

        An inferred row has nothing but its key, so these are the references inside its parents' keys.
        """
        found: list[Reference] = []
        parents: list[tuple[str, ...]] = [(reference.parent,) for reference in entity.references]
        for line in parents:
            parent = self.entities[line[-1]]
            for reference in filter(parent.is_in_key, parent.references):
                found.append(reference)
                if reference.parent not in line:
                    parents.append((*line, reference.parent))
        return found

    def written_by(self, group: Group) -> list[str]:
        """List the names of the entities that a load of this group may change."""
        own = [target.entity for target in group.targets]
        parents = {reference.parent for entity in own for reference in (*entity.references, *self.ancestry(entity))}
        return sorted(parents | {entity.name for entity in own})

    @cached_property
    def _targets(self) -> dict[str, list[Target]]:
        targets = [target for group in self.groups.values() for target in group.targets]
        by_entity: dict[str, list[Target]] = {}
        for target in sorted(
            targets, key=lambda target: (-target.group.priority, target.group.name, target.role or "")
        ):
            by_entity.setdefault(target.entity.name, []).append(target)
        return by_entity
