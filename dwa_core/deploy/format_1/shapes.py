"""Reads the definitions of format 1, whose facts were English phrases with Python's text for their values."""

import re
from ast import literal_eval
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from dwa_core.generate.tables import Table
from dwa_core.ledger.facts import Fact, as_atom
from dwa_core.ledger.followup_facts import QUERY
from dwa_core.ledger.shapes import Shape
from dwa_core.project.marts.technical import technical_identity
from dwa_core.project.resolve.published import Level, label
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.naming import PLAIN, stored_name
from dwa_core.project.spec.refs import Atoms, Ref
from dwa_core.project.spec.source import lists_along
from dwa_core.project.spec.technical_columns import ORIGIN
from dwa_core.project.spec.types import VARCHAR, DataType

READING = "format 1"
"""The files that were read as their source was deployed get this stamp."""
_FORMAT = {"quote": '"', "header": "True", "skipRows": "0", "encoding": "utf-8", "nullValues": "()"}
"""These are the defaults of `format` that were not None."""
_TABLES = TypeAdapter(list[Table])


def ref_of(name: str) -> Ref:
    kind, _, own = name.partition(" ")
    return Ref(kind, own)  # type: ignore[arg-type]


class OldDefinition:
    """Holds one definition as format 1 stored it."""

    def __init__(self, ref: Ref, stored: dict[str, Any], prefix: str) -> None:
        """Read it. `prefix` is the project's `columnPrefix`, which format 1 did not record."""
        self.ref, self.stored, self.facts = ref, stored, dict[str, str](stored["facts"])
        self.tables, self.needs = _TABLES.validate_python(stored["tables"]), list(map(ref_of, stored["needs"]))
        names = [column.name for table in self.tables for column in table.columns if not column.name.startswith("dwa_")]
        self._prefix = prefix if all(name.startswith(prefix) for name in names) else ""

    def starting(self, words: str) -> dict[str, str]:
        """Return the facts that start with these words, by the rest."""
        return {name.removeprefix(words): value for name, value in self.facts.items() if name.startswith(words)}

    def identity(self, column: str) -> str:
        return "" if column.startswith("dwa_") else PLAIN.column(column.removeprefix(self._prefix))

    def columns(self, names: list[str], owner: Ref | None = None) -> Atoms:
        return tuple((owner or self.ref).column(self.identity(name)) for name in names)

    def relations(self) -> list[tuple[Ref, str, list[str]]]:
        """List an object's parents, each with its role and its columns."""
        found = zip(self.needs, self.starting("the relation to ").items(), strict=False)
        return [
            (parent, rest.removeprefix(parent.name).removeprefix(" as "), literal_eval(names))
            for parent, (rest, names) in found
        ]

    def shape(self, facts: Iterator[Fact], tables: list[Table], reading: str | None = None) -> Shape:
        return Shape(
            facts=list(facts), tables=tables, needs=list(dict.fromkeys(self.needs)), reading=reading, is_migrated=True
        )


def identified(table: Table, owner: Ref, role: Atoms, identity: Callable[[str], str | None]) -> Table:
    columns = tuple(replace(column, identity=identity(column.name) or "") for column in table.columns)
    return replace(table, owner=owner, role=role, columns=columns)


def source_shape(old: OldDefinition, keeps_files: bool) -> Shape:
    levels = {key: literal_eval(steps) for key, steps in old.starting("the level of ").items()}
    all_steps = sorted({level for steps in levels.values() for level in lists_along(steps)})
    types = {key: DataType.parse(text) for key, text in old.stored.get("stored_types", {}).items()}
    keys, tables = {stored_name(key): key for key in types}, []
    stored = {table.name: table for table in old.tables if not table.query}
    for steps, view in zip(all_steps, (table for table in old.tables if table.query), strict=True):
        below = tuple(inner for inner in all_steps if inner and lists_along(inner)[-2] == steps)
        level = Level(steps, view.name, stored_name(f"{old.ref.name} {label(steps)}".strip()) + "_rows", (), below)
        own = {column.name: column.identity for column in level.sizes} | keys
        if keeps_files:
            fields = (
                Column(stored_name(key), VARCHAR if kind.custom else kind)
                for key, kind in types.items()
                if levels.get(key, ()) == steps
            )
            primary = tuple(column.name for column in (*ORIGIN, *level.positions))
            table = Table(
                "published",
                level.stored,
                "",
                (*fields, *level.layout.values(), *ORIGIN),
                primary=primary,
                is_folder=True,
            )
        else:
            table = stored.pop(level.stored)
        shown = {
            name.lower(): keys[origin.lower()]
            for origin, name in re.findall(r'p\.["`](\w+)["`](?: AS [^"`]*\))? AS ["`](\w+)["`]', view.query or "")
        }
        role = old.ref.column(label(steps))
        tables.append(identified(table, old.ref, ("stored", role), own.get))
        tables.append(
            identified(
                view,
                old.ref,
                ("published", role),
                {column.name: shown.get(column.name.lower()) for column in view.columns}.get,
            )
        )
    tables += [identified(table, old.ref, ("stored", old.ref.column(name)), keys.get) for name, table in stored.items()]
    return old.shape(_source_facts(old, levels), tables, READING)


def _source_facts(old: OldDefinition, levels: Mapping[str, tuple[str, ...]]) -> Iterator[Fact]:
    if old.facts["recordsAt"] != "None":
        yield Fact("sources.recordsAt", (), (old.facts["recordsAt"],))
    for key, value in old.starting("format.").items():
        if value != _FORMAT.get(key, "None"):
            yield Fact(
                f"sources.format.{key}",
                (),
                (as_atom(literal_eval(value)) if key in ("header", "nullValues") else value,),
            )
    for key, data_type in old.starting("the type of ").items():
        own = old.ref.column(key)
        yield Fact("sources.fields.dataType", (own,), (data_type,))
        # Only a dotted key tells its own name, so this one may go without a word if it is wrong.
        yield Fact("sources.fields.alsoKnownAs", (own, key.rpartition(".")[2]), ("renamedFrom",))
        if levels[key]:
            yield Fact("sources.fields.path", (own,), (old.ref.column(label(levels[key])),))
        if DataType.parse(data_type).has_day:
            yield Fact("sources.timeZone", (own,), (old.facts["timeZone"],))
        if (parse_as := old.facts[f"parseAs of {key}"]) != "None":
            yield Fact("sources.fields.parseAs", (own,), (parse_as,))
        if f"onInvalid of {key}" in old.facts:
            yield Fact("sources.fields.onInvalid", (own,), ("empty",))
        if position := old.facts.get(f"the position of {key}"):
            yield Fact("sources.fields.path", (own, "position"), (position,))
        names = (
            phrase.removesuffix(f" for {key}") for phrase in old.starting("the name ") if phrase.endswith(f" for {key}")
        )
        yield from (Fact("sources.fields.alsoKnownAs", (own, name), ()) for name in names)


def entity_shape(old: OldDefinition) -> Shape:
    links, tables = iter([("hub",), *(("link", parent, role) for parent, role, _ in old.relations())]), []
    for table, stored in zip(old.tables, old.stored["tables"], strict=True):
        role: Atoms = ("log",) if table.schema == "dwa" else ("history",) if table.query else ("core",)
        if table.schema == "ensemble":
            role = ("numbers",) if stored.get("is_numbers") else next(links)
        tables.append(identified(table, old.ref, role, old.identity))
    return old.shape(_entity_facts(old), tables)


def _entity_facts(old: OldDefinition) -> Iterator[Fact]:
    yield Fact("surrogateKeys", (), ("sequence" if old.facts["surrogateKeys"] == "True" else "hash",))
    yield Fact("models.attributes.businessKey", (), old.columns(literal_eval(old.facts["its business key"])))
    for name, data_type in old.starting("the column ").items():
        yield Fact("models.attributes.dataType", old.columns([name]), (data_type,))
    for parent, role, names in old.relations():
        yield Fact("models.relations.to", (parent, role), old.columns(names))


def mart_shape(old: OldDefinition) -> Shape:
    technical = {
        name: technical_identity(configuration) for configuration, name in old.stored.get("technical", {}).items()
    }
    if old.facts["its kind"] != "fact":
        technical[old.tables[0].columns[0].name] = PLAIN.column(old.ref.name, "key")
    roles = zip(old.tables, ("mart", "members", "log"), strict=False)
    tables = [
        identified(table, old.ref, (role,), lambda name: technical.get(name) or old.identity(name))
        for table, role in roles
    ]
    return old.shape(_mart_facts(old, tables[0]), tables)


def _mart_facts(old: OldDefinition, table: Table) -> Iterator[Fact]:
    """Yield a mart's facts. Format 1 did not record what fills a column, so the first deploy has its rows compared."""
    kind, is_query = old.facts["its kind"], "the query as its basis" in old.facts
    key = list(dict(literal_eval(old.facts["its key"])))[kind != "fact" :]
    yield Fact("marts.kind", (), (kind,))
    yield Fact("marts.key", (), old.columns(key))
    if kind == "dimension":
        yield Fact("marts.from", (), QUERY if is_query else (old.needs[0],), is_query)
    configurations = {name: configuration for configuration, name in old.stored.get("technical", {}).items()}
    for column in table.columns[kind != "fact" :]:
        own, configuration = (old.ref.column(column.identity),), configurations.get(column.name)
        is_only_copy = f"the column of {configuration}" in old.facts
        yield Fact(
            "configurations.dataType" if configuration else "marts.columns.dataType",
            own,
            (str(column.type),),
            is_only_copy,
        )
        if is_only_copy and not (is_query and configuration == "RowStartDate"):
            yield Fact("configurations.dimAttribute", own, ("Target",), True)
        if f"type 2 of {column.name}" in old.facts:
            yield Fact("marts.columns.changeType", own, ("type2",), True)
        if f"the mask on the past values of {column.name}" in old.facts:
            yield Fact("sources.fields.classification.sensitive", (*own, "mask"), (), True)
