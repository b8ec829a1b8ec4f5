"""Finds what needs a declaration, and what a change to the project leaves behind."""

import re
from collections.abc import Iterator
from typing import Any

from dwa_core.authoring.snapshot import Item, Snapshot
from dwa_core.authoring.values import Values, as_list, entries_in
from dwa_core.frozen import frozen
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.mapping import split_target

FOLLOW_UPS = ("marts", "tasks", "checks")
LAYERS = {"sources": "published", "models": "core", "marts": "mart"}
"""This gives the layer by which a check names the table of each kind of item."""


@frozen
class Dependent:
    """Points to a declaration that names another one."""

    kind: str
    name: str
    need: str
    """This says what it does with the other, such as "waits for it"."""


def dependents_of(snapshot: Snapshot, kind: str, name: str) -> list[Dependent]:
    """List the declarations that name this one, and so could not stay as they are without it."""
    return [
        Dependent(item_kind, item.name, need)
        for item_kind in ("models", "mappings", *FOLLOW_UPS)
        for item in snapshot.items(item_kind)
        if (item_kind, item.name) != (kind, name)
        and (need := next(_needs(snapshot, item_kind, item.values, kind, name), None))
    ]


def _needs(snapshot: Snapshot, item_kind: str, values: Values, kind: str, name: str) -> Iterator[str]:
    """Yield each way in which an item of `item_kind` names the item `name` of `kind`."""
    if kind in ("sources", *FOLLOW_UPS) and name in as_list(values.get("dependencies")):
        yield "waits for it"
    if kind == "sources" and name in as_list(values.get("before")):
        yield "runs before it"
    if (kind, item_kind) == ("sources", "mappings"):
        if values.get("source") == name:
            yield "loads it"
        if any(lookup.get("source") == name for lookup in entries_in(values.get("lookups"))):
            yield "looks it up"
    if (kind, item_kind) == ("models", "mappings"):
        targets = (str(mapping.get("to")) for mapping in entries_in(values.get("mappings")))
        if values.get("autoMap") == name or any(split_target(to, snapshot.model.objects)[0] == name for to in targets):
            yield "maps to it"
    if (kind, item_kind) == ("models", "models") and any(
        relation.get("to") == name for relation in entries_in(values.get("relations"))
    ):
        yield "has a relation to it"
    if (kind, item_kind) == ("models", "marts") and values.get("from") == name:
        yield "is built from it"
    if (kind, item_kind) == ("marts", "marts"):
        uses = as_list(values.get("dimensions"))
        if any(name == (use.get("dimension") if isinstance(use, dict) else use) for use in uses):
            yield "has it as a dimension"
    if item_kind == "checks":
        subjects = entries_in([values, values.get("against")])
        if any(
            (subject.get("layer", "core"), subject.get("table")) == (LAYERS.get(kind), name) for subject in subjects
        ):
            yield "looks at it"


def without_mappings_to(snapshot: Snapshot, group: Values, model: Item, kept: Values | None) -> Values:
    """Return a group without its mappings to the attributes that are not kept. Their filters and sorts stay."""
    attributes = entries_in((kept or {}).get("attributes"))
    names = [attribute.get("name") for attribute in attributes]

    def remains(mapping: Any) -> list[Any]:
        if not isinstance(mapping, dict):
            return [mapping]
        name, attribute = split_target(str(mapping.get("to")), snapshot.model.objects)
        if name != model.name or attribute in names:
            return [mapping]
        keys = ("from", "filter", *(("sortOrder", "optionalCalculation") if "sortOrder" in mapping else ()))
        rule = {key: mapping[key] for key in keys if key in mapping}
        return [rule] if "from" in rule and len(rule) > 1 else []

    values = {key: value for key, value in group.items() if kept or (key, value) != ("autoMap", model.name)}
    if isinstance(values.get("mappings"), list):
        values["mappings"] = [remaining for mapping in values["mappings"] for remaining in remains(mapping)]
    return values


def left_behind(before: Snapshot, after: Snapshot) -> list[str]:
    """List the follow-ups whose SQL mentions a table or a column that a change takes away."""
    if before.problems or after.problems:
        return []
    scripts = dict(_followup_sql(before.project, after.project))
    gone = _sql_names(before) - _sql_names(after) if scripts else set()
    mentioned = {name: set(re.findall(r"\w+", sql.lower())) for name, sql in scripts.items()}
    return sorted(name for name, words in mentioned.items() if any(words.issuperset(name_parts) for name_parts in gone))


def _followup_sql(before: Project, after: Project) -> Iterator[tuple[str, str]]:
    """Yield the SQL of each follow-up, except a query that the change has itself rewritten."""
    queries = {getattr(node.spec, "sql", None) for node in before.graph.nodes.values()}
    for name, node in after.graph.nodes.items():
        values = node.spec.model_dump()
        predicates = (subject.get("where") or "" for subject in (values, values.get("against") or {}))
        query = values.get("sql") if values.get("sql") in queries else None
        parts = [query or "", node.command if values.get("runner") == "sql" else ""]
        if sql := " ".join(
            [*parts, *(predicate for predicate in predicates if re.search(r"(?i)\bfrom\b", predicate))]
        ).strip():
            yield name, sql


def _sql_names(snapshot: Snapshot) -> set[tuple[str, ...]]:
    """Return the words by which SQL names each table and each column."""
    project = snapshot.project
    return {
        tuple(word.lower() for word in (layer, table, *column))
        for layer, tables in snapshot.catalog.layers.items()
        for listed in tables.values()
        for table in ([listed.table, project.entities[listed.name].history] if layer == "core" else [listed.table])
        for column in ([], *([known.name] for known in listed.columns.values()))
    }
