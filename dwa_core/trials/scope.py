"""Finds the part of a project that a trial needs, so that its cost does not grow with the rest."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from dwa_core.ledger.followup_facts import table_ref
from dwa_core.project.reading import Declarations
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.graph import Node
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.followup import Check
from dwa_core.project.spec.naming import SCHEMAS
from dwa_core.project.spec.refs import Ref, RefKind

T = TypeVar("T")
_TABLE = re.compile(r"\b(?=(\w+)\s*\.\s*(\w+))")


def tables_in(sql: str) -> set[tuple[str, str]]:
    """Return all that may be the schema and the name of a table in some SQL, in lower case."""
    return set(_TABLE.findall(re.sub(r'["`\[\]]', "", sql.lower())))


def closure(start: Iterable[Ref], step: Callable[[Ref], Iterable[Ref]]) -> set[Ref]:
    """Return all that can be reached from the start by such steps."""
    found, waiting = set[Ref](), list(start)
    while waiting:
        if (ref := waiting.pop()) not in found:
            found.add(ref)
            waiting += step(ref)
    return found


class Dependencies:
    """Says which other parts each part of a project needs, to give the same rows as in the whole."""

    def __init__(self, project: Project) -> None:
        self._project, self._catalog = project, Catalog(project)

    def of(self, ref: Ref) -> Iterator[Ref]:
        """Yield what a part needs directly."""
        project, name = self._project, ref.name
        if ref.kind == "source" and name in project.sources:
            yield from map(project.ref_of, project.graph.upstream[name])
        elif ref.kind == "object" and name in project.entities:
            yield from self._of_object(name)
        elif ref.kind == "group" and (group := project.groups.get(name)):
            yield from (group.source.ref, *(target.entity.ref for target in group.targets))
            yield from (lookup.published.source.ref for lookup in group.lookups)
        elif (node := project.graph.nodes.get(name)) and node.ref == ref:
            yield from self.read_by(node)
            yield from map(project.ref_of, (*node.spec.dependencies, *getattr(node.spec, "before", ())))

    def read_by(self, node: Node) -> Iterator[Ref]:
        """Yield the sources, objects, marts and tasks on whose rows a follow-up's result depends."""
        project, spec = self._project, node.spec
        texts = [node.command if getattr(spec, "runner", "") == "sql" else "", getattr(spec, "sql", None)]
        if node.kind == "mart":
            mart = project.marts[node.name]
            yield from (*(hop.entity.ref for hop in mart.hops), *(role.dimension.ref for role in mart.roles))
            yield from (table_ref(*read) for read in mart.reads)
            yield from (fact.ref for search in project.searched_by(mart) for fact in search.marts)
        for subject in filter(None, (spec, spec.against)) if isinstance(spec, Check) else ():
            texts.append(subject.where)
            if listed := self._catalog.find(subject.layer, subject.table or ""):
                yield table_ref(listed.layer, listed.name)
                yield from self.writers_of(listed.name) if listed.layer == "core" else ()
        for schema, table in tables_in(" ".join(filter(None, texts))):
            yield from self.makers_of(schema, table) if schema in SCHEMAS else ()

    def makers_of(self, schema: str, table: str) -> list[Ref]:
        """List what may make a table that is named in lower case: its definition, or else the tasks that name it."""
        if found := self._owners.get((schema, table)):
            return [found]
        if schema == "ensemble":
            return [entity.ref for entity in self._project.entities.values() if entity.table.lower() in table] or [
                entity.ref for entity in self._project.entities.values()
            ]
        return [ref for ref, named in self._named_by_tasks.items() if (schema, table) in named and schema != "dwa"]

    @property
    def tables(self) -> list[str]:
        return [".".join(name) for name in self._owners]

    def writers_of(self, entity: str) -> list[Ref]:
        """List the groups that give an object rows, the inferred ones too."""
        return self._writers.get(entity, [])

    def _of_object(self, name: str) -> Iterator[Ref]:
        project, entity = self._project, self._project.entities[name]
        related = {relation.to for relation in project.objects[name].relations} if name in project.objects else set()
        yield from (
            Ref("object", other) for other in (*related, *(reference.parent for reference in entity.references))
        )
        yield from (pair for pair, ends in self._pairs.items() if name in ends and ends <= {name, *related})
        yield from (Ref("group", target.group.name) for target in project.targets_of(entity))

    @cached_property
    def _pairs(self) -> dict[Ref, set[str]]:
        pairs = (entity for entity in self._project.entities.values() if entity.is_pair)
        return {pair.ref: {reference.parent for reference in pair.references} for pair in pairs}

    @cached_property
    def _writers(self) -> dict[str, list[Ref]]:
        found: dict[str, list[Ref]] = {}
        for group in self._project.groups.values():
            for name in self._project.written_by(group):
                found.setdefault(name, []).append(group.ref)
        return found

    @cached_property
    def _owners(self) -> dict[tuple[str, str], Ref]:
        listed = (table for layer in self._catalog.layers.values() for table in layer.values())
        found = {(table.layer, table.table.lower()): table_ref(table.layer, table.name) for table in listed}
        for published in self._project.sources.values():
            found |= {("published", level.table.lower()): published.source.ref for level in published.levels.values()}
        return found | {("core", entity.history.lower()): entity.ref for entity in self._project.entities.values()}

    @cached_property
    def _named_by_tasks(self) -> dict[Ref, set[tuple[str, str]]]:
        return {node.ref: tables_in(node.command) for node in self._project.graph.nodes.values() if node.command}


def narrowed(written: Declarations, kept: Collection[Ref]) -> Declarations:
    """Return the declarations of these parts alone."""

    def only(kind: RefKind, items: Mapping[str, T]) -> dict[str, T]:
        return {name: item for name, item in items.items() if Ref(kind, name) in kept}

    marts, overrides = only("mart", written.marts), written.settings.overrides
    batches, projects = ({getattr(mart.item, key) for mart in marts.values()} for key in ("batch", "project"))
    used = {
        "batches": {name: override for name, override in overrides.batches.items() if name in batches},
        "projects": {name: override for name, override in overrides.projects.items() if name in projects},
    }
    settings = {"overrides": overrides.model_copy(update=used), "tables": only("source", written.settings.tables)}
    return replace(
        written,
        settings=written.settings.model_copy(update=settings),
        sources=only("source", written.sources),
        objects=only("object", written.objects),
        mappings=only("group", written.mappings),
        marts=marts,
        tasks=only("task", written.tasks),
        checks=only("check", written.checks),
    )
