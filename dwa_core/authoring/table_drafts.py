"""Turns the columns and keys of tables into sources, objects, relations and groups."""

import re
from dataclasses import dataclass, field

from dwa_core.authoring.draft_names import (
    attribute_name,
    attribute_values,
    field_values,
    pascal,
    singular,
    unused_name,
    with_aliases,
)
from dwa_core.authoring.drafting import Draft
from dwa_core.authoring.values import Values
from dwa_core.extract.databases import Column, parts_of
from dwa_core.extract.keys import ForeignKey, Keys
from dwa_core.intake.column_types import Profiled
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.naming import Naming, words
from dwa_core.project.spec.types import MAX_PRECISION, DataType

_TYPES = {"boolean": "Boolean", "date": "Date", "time": "Time", "timestamp": "Timestamp", "instant": "Timestamp"}
_CHANGE_WORDS = {"modified", "updated", "changed", "update"}


@dataclass
class SourceTable:
    """Pairs a table of another database with the draft that is made from it."""

    draft: Draft
    table: str
    columns: list[Column]
    keys: Keys


@dataclass
class _Object:
    name: str
    table: str
    key: dict[str, str]
    """This gives the attribute of each key column."""
    types: dict[str, str]
    """This gives the type of each column."""
    item: Values = field(default_factory=dict)
    """This is the declaration, which is empty for an object that the project has already."""
    relations: list["_Relation"] = field(default_factory=list)


@dataclass
class _Relation:
    """Describes a foreign key to the table of another object."""

    parent: _Object
    columns: dict[str, str]
    """This gives the parent's column for each of the child's."""
    role: str | None = None

    def name_of(self, column: str) -> str:
        """Return the name that a column has as a reference."""
        return pascal(Naming().parent_column(self.role, self.parent.name, self.parent.key[self.columns[column]]))

    @property
    def mappings(self) -> list[Values]:
        via = {"via": self.role} if self.role else {}
        parent = self.parent
        return [
            {"from": column, "to": f"{parent.name}.{parent.key[other]}"} | via for column, other in self.columns.items()
        ]


def draft_tables(tables: list[SourceTable], url: str, project: Project) -> list[Draft]:
    """Draft the tables. Relations are found among them, and to the objects that the project has from that URL."""
    objects, names = _existing(project, url), {name.lower() for name in project.objects}
    drafters = [_Drafter(table, url, names) for table in tables]
    objects += [drafter.object for drafter in drafters if drafter.object.key]
    for drafter in drafters:
        drafter.find_relations(objects)
    # A key that is a reference is named after its parent's, which may be one too. That is repeated until none changes.
    for _ in drafters:
        if not sum(drafter.name_key() for drafter in drafters):
            break
    referred = [relation.parent for drafter in drafters for relation in drafter.object.relations]
    for drafter in drafters:
        drafter.map_columns(is_referred=any(other is drafter.object for other in referred))
    return [drafter.draft for drafter in drafters]


def _existing(project: Project, url: str) -> list[_Object]:
    """List the project's objects that are extracted from a table at this URL."""
    found = []
    for group in project.groups.values():
        extract = group.source.extract
        fields = {mapping.to: mapping.from_ for mapping in group.spec.mappings if mapping.from_ and not mapping.via}
        for model in filter(None, (project.objects.get(target.entity.name) for target in group.targets)):
            key = {fields.get(f"{model.name}.{part.name}") or "": part for part in model.key}
            if extract and extract.table and extract.url == url and "" not in key:
                names = {column: part.name for column, part in key.items()}
                types = {column: str(part.data_type) for column, part in key.items()}
                found.append(_Object(model.name, extract.table, names, types))
    return found


class _Drafter:
    """Fills in the draft of one table."""

    def __init__(self, table: SourceTable, url: str, taken: set[str]) -> None:
        self._table, self.draft = table, table.draft
        self._fields = {column.name: Profiled((column.name,), data_type=self._type(column)) for column in table.columns}
        items = [field_values(profiled) for profiled in self._fields.values()]
        self.draft.source = {"name": self.draft.name, "extract": {"url": url, "table": table.table}}
        self.draft.source["fields"] = with_aliases(items, list(self._fields.values()))
        name = singular(self.draft.name)
        while name.lower() in taken:
            name += "Draft"
        taken.add(name.lower())
        key = table.keys.primary or next(iter(table.keys.unique), ())
        types = {column: profiled.data_type for column, profiled in self._fields.items()}
        self.object = _Object(name, table.table, dict.fromkeys(key, ""), types, {"name": name})
        self.name_key()
        if not key:
            self._ask("It has no key, so it is only a source. What tells its rows apart?")
        elif not table.keys.primary:
            self._ask(f"It has no primary key. Is {' and '.join(key)}, which is unique, never NULL?")
        times = (column.name for column in table.columns if column.kind in ("timestamp", "instant"))
        if cursor := next((name for name in times if _CHANGE_WORDS & set(words(name))), None):
            self._ask(f"Does each change set {cursor}, and is no row ever deleted? Then make it the extract's cursor.")
        if any(column.kind == "timestamp" for column in table.columns):
            self._ask("Its timestamps have no zone, and are read as UTC. If they are local, set timeZone.")

    def find_relations(self, objects: list[_Object]) -> None:
        """Turn the foreign keys into relations. One to itself, or one of several to the same parent, gets a role."""
        names, relations = list(self._fields), self.object.relations
        for foreign in sorted(self._table.keys.foreign, key=lambda constraint: names.index(constraint.columns[0])):
            if relation := next(filter(None, (self._relation(foreign, candidate) for candidate in objects)), None):
                if not any(
                    known.columns == relation.columns and known.parent is relation.parent for known in relations
                ):
                    relations.append(relation)
            else:
                self._ask(
                    f"{' and '.join(foreign.columns)} refers to {foreign.table}, but to the key of no object here. "
                    "Infer both tables together, or add the relation by hand."
                )
        for relation in relations:
            if relation.parent is self.object or sum(other.parent is relation.parent for other in relations) > 1:
                spare = {"id", *words(relation.parent.name)}
                columns = [ours for ours, theirs in relation.columns.items() if ours != theirs] or [*relation.columns]
                role = pascal(*(word for word in words(*columns) if word not in spare)) or "Main"
                relation.role = unused_name(role, [other.role for other in relations if other.role])

    def _relation(self, foreign: ForeignKey, parent: _Object) -> _Relation | None:
        *schema, name = (part.lower() for part in parts_of(parent.table))
        spelled = {column.lower(): column for column in parent.key}
        targets = [spelled.get(column.lower(), "") for column in foreign.targets or parent.key]
        is_it = name == foreign.table.lower() and (not foreign.schema or schema[-1:] in ([], [foreign.schema.lower()]))
        if not is_it or sorted(targets) != sorted(parent.key) or len(targets) != len(foreign.columns):
            return None
        columns = dict(zip(foreign.columns, targets, strict=True))
        fits = (
            DataType.parse(self.object.types[column]).fits(DataType.parse(parent.types[other]))
            for column, other in columns.items()
        )
        return _Relation(parent, columns) if all(fits) else None

    def name_key(self) -> bool:
        """Name the parts of the key. Return whether that changed any name."""
        names: list[str] = []
        to_others = [relation for relation in self.object.relations if relation.parent is not self.object]
        for column in self.object.key:
            references = (relation.name_of(column) for relation in to_others if column in relation.columns)
            names.append(unused_name(next(references, None) or attribute_name(self._fields[column], ()), names))
        before, self.object.key = self.object.key, dict(zip(self.object.key, names, strict=True))
        return before != self.object.key

    def map_columns(self, *, is_referred: bool) -> None:
        """Write the object and the group into the draft."""
        relations, draft = self.object.relations, self.draft
        if not self.object.key:
            return
        mappings = [mapping for relation in relations for mapping in relation.mappings]
        if self._is_many_to_many() and not is_referred:
            first, second = sorted((relation.parent for relation in relations), key=lambda parent: not parent.item)
            first.item.setdefault("relations", []).append({"to": second.name, "relationRole": "many"})
        else:
            names = self._attribute_names()
            mappings[:0] = [{"from": column, "to": f"{self.object.name}.{name}"} for column, name in names.items()]
            draft.objects.append(self._declare_object(names))
        draft.group = {"name": draft.name, "description": f"Loads {draft.name}.", "source": draft.name}
        draft.group["mappings"] = mappings

    def _attribute_names(self) -> dict[str, str]:
        """Return the attribute of each column. One that only refers to a parent has none."""
        names, relations = dict(self.object.key), self.object.relations
        references = {column: relation.name_of(column) for relation in relations for column in relation.columns}
        for column, profiled in self._fields.items():
            if column not in names and column not in references:
                names[column] = unused_name(attribute_name(profiled, ()), [*names.values(), *references.values()])
        return names

    def _declare_object(self, names: dict[str, str]) -> Values:
        item, key, types = self.object.item, self.object.key, self.object.types
        relations = [
            {"to": relation.parent.name} | ({"name": relation.role} if relation.role else {})
            for relation in self.object.relations
        ]
        relations += item.pop("relations", [])
        item["description"] = f"From the table {self.object.table}."
        item["attributes"] = [
            attribute_values(name, types[column]) | ({"businessKey": True} if column in key else {})
            for column, name in names.items()
        ]
        item |= {"relations": relations} if relations else {}
        return item

    def _is_many_to_many(self) -> bool:
        """Return whether the table has nothing but the keys of two others, of which one is being drafted."""
        relations = self.object.relations
        columns = [column for relation in relations for column in relation.columns]
        is_all = sorted(columns) == sorted(self._fields) == sorted(self.object.key)
        return (
            is_all
            and len(relations) == 2
            and not relations[0].role
            and not relations[1].role
            and any(relation.parent.item for relation in relations)
        )

    def _type(self, column: Column) -> str:
        if column.type in ("tinyint(1)", "bit(1)") and column.kind == "integer":
            return "Boolean"
        if column.kind == "integer":
            return "Decimal(20,0)" if re.match(r"bigint.*unsigned|bit\(64", column.type) else "Integer"
        if column.kind not in ("number", "real", "float"):
            return _TYPES.get(column.kind, "Varchar")
        digits = re.search(r"\((\d+)(?:, ?(\d+))?\)", column.type) if column.kind == "number" else None
        if digits and int(digits[2] or 0) <= int(digits[1]) <= MAX_PRECISION:
            return f"Decimal({digits[1]},{digits[2] or 0})"
        self._ask(f"{column.name} has no fixed number of decimals. If 18 may be too few, give it round: true.")
        return "Decimal(38,18)"

    def _ask(self, question: str) -> None:
        self.draft.questions.append(question)
