"""Resolves objects and their relations into core tables, hubs and links."""

from dataclasses import replace

from dwa_core.frozen import frozen
from dwa_core.project.resolve.resolved import Entity, HubOrLink, Reference, SequenceTable
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.model import Attribute, ModelObject
from dwa_core.project.spec.naming import PLAIN, Namespace
from dwa_core.project.spec.problems import Declared, Place, Problems
from dwa_core.project.spec.renames import refuse_swaps
from dwa_core.project.spec.settings import Settings
from dwa_core.project.spec.technical_columns import HUB_KEY, PARENT_KEY, PARTNER_KEY
from dwa_core.project.spec.types import Kind


@frozen
class _Edge:
    """Represents a relation, whichever end declared it.

    In a many-to-many one, `child` is the end that names the table.
    """

    child: ModelObject
    parent: ModelObject
    role: str | None
    is_many: bool
    description: str
    place: Place

    def __str__(self) -> str:
        return f"the relation {self.role or f'from {self.child.name} to {self.parent.name}'}"


class Model:
    """Holds the objects of a project, and builds the entities that they give."""

    def __init__(self, objects: dict[str, Declared[ModelObject]], settings: Settings, problems: Problems) -> None:
        self.naming, self._is_numbered = settings.naming, settings.surrogate_keys == "sequence"
        self.ensemble = Namespace(problems, "table")
        self._core = Namespace(problems, "table")
        self._problems = problems
        keyed = (replace(declared, item=declared.item.with_key()) for declared in objects.values())
        usable = [declared for declared in keyed if self._has_usable_key(declared)]
        self.objects = {declared.item.name: declared.item for declared in usable}
        edges: dict[str, list[_Edge]] = {name: [] for name in self.objects}
        for edge in self._edges(usable):
            edges[edge.child.name].append(edge)
        entities = [self._object(declared, edges[declared.item.name]) for declared in usable]
        self.pairs = [self._pair(edge) for own in edges.values() for edge in own if edge.is_many]
        self.entities = {entity.name: entity for entity in (*entities, *self.pairs)}

    def column_of(self, attribute: Attribute) -> Column:
        name, identity = self.naming.column(attribute.name), PLAIN.column(attribute.name)
        return Column(name, attribute.data_type, attribute.description, identity)

    def satellite(self, entity: Entity, group: str, role: str | None) -> str:
        return self.naming.ensemble_table("sat", entity.name, group, role or "")

    def _has_usable_key(self, declared: Declared[ModelObject]) -> bool:
        model = declared.item
        for index, attribute in enumerate(model.attributes):
            if attribute.business_key and attribute.data_type.kind is Kind.CUSTOM:
                self._problems.add(
                    declared.place.at("attributes", index),
                    f"the key {model.name}.{attribute.name} has the custom type {attribute.data_type}",
                    "Use Varchar or another built-in type, whose hash is the same on every engine.",
                )
        if not model.key:
            self._problems.add(
                declared.place.at("attributes"),
                f"{model.name} has no business key",
                "Set businessKey: true on the attributes that identify it or, for a log, loadingPattern: transaction.",
            )
            self._problems.broken.add(model.name)
        return bool(model.key)

    def _edges(self, objects: list[Declared[ModelObject]]) -> list[_Edge]:
        edges: dict[object, _Edge] = {}
        # By name, so that the order of files does not decide which end names a pair's table.
        for declared in sorted(objects, key=lambda declared: declared.item.name):
            for index, relation in enumerate(declared.item.relations):
                place = declared.place.at("relations", index)
                if relation.to not in self.objects:
                    self._problems.unknown(place.at("to"), "object", relation.to, self.objects)
                    continue
                if relation.to == declared.item.name and not relation.name:
                    self._problems.add(
                        place, f"the relation of {relation.to} to itself has no name", "Add one, such as name: Manager."
                    )
                    continue
                child, parent = declared.item, self.objects[relation.to]
                if relation.relation_role == "parent":
                    child, parent = parent, child
                is_many = relation.relation_role == "many"
                ends = frozenset([child.name, parent.name]) if is_many else (child.name, parent.name)
                edge = _Edge(child, parent, relation.name, is_many, relation.description, place)
                edges.setdefault((ends, relation.name), edge)
        return list(edges.values())

    def _object(self, declared: Declared[ModelObject], edges: list[_Edge]) -> Entity:
        model = declared.item
        names = Namespace(self._problems, "column")
        attributes: dict[str, Column] = {}
        for index, attribute in enumerate(model.attributes):
            column = self.column_of(attribute)
            names.claim(column.name, f"{model.name}.{attribute.name}", declared.place.at("attributes", index))
            attributes[column.name.lower()] = column
        places = (declared.place.at("attributes", index) for index in range(len(model.attributes)))
        named = zip(model.attributes, places, strict=True) if any(own.renamed_from for own in model.attributes) else ()
        refuse_swaps(((attribute.name, attribute.renamed_from, place) for attribute, place in named), self._problems)
        key = tuple(map(self.column_of, model.key))
        parent_names = Namespace(self._problems, "column")
        references = []
        for edge in edges:
            if not edge.is_many:
                columns = self._key_columns(edge.parent, edge.role, edge, parent_names)
                columns = tuple(self._shared(column, attributes, edge) for column in columns)
                link = self._link(edge, {HUB_KEY: key, PARENT_KEY: columns})
                references.append(Reference(model.name, edge.parent.name, edge.role, columns, link))
        all_columns = [*attributes.values(), *(column for reference in references for column in reference.columns)]
        hub = HubOrLink(
            self.naming.ensemble_table("hub", model.name),
            f"The business keys of {model.name}.",
            {HUB_KEY: key},
            self._numbers(model),
        )
        table, history = self._tables(model.name, declared.place.at("name"), model.name)
        return Entity(
            model.name,
            model.description,
            table,
            history,
            key,
            tuple(dict.fromkeys(all_columns)),
            tuple(references),
            hub,
        )

    def _pair(self, edge: _Edge) -> Entity:
        """Return the entity of a many-to-many relation, whose rows are pairs of keys."""
        names = Namespace(self._problems, "column")
        own = self._key_columns(edge.child, None, edge, names)
        partner = self._key_columns(edge.parent, edge.role, edge, names)
        other = edge.role or edge.parent.name
        name = f"{edge.child.name}-{other}"
        link = self._link(edge, {HUB_KEY: own, PARTNER_KEY: partner})
        ends = (Reference(name, edge.child.name, None, own), Reference(name, edge.parent.name, edge.role, partner))
        table, history = self._tables(str(edge), edge.place, edge.child.name, other)
        return Entity(name, link.description, table, history, own + partner, own + partner, ends, link, is_pair=True)

    def _key_columns(self, of: ModelObject, role: str | None, edge: _Edge, names: Namespace) -> tuple[Column, ...]:
        """Return an object's key as the columns of another table."""
        columns = tuple(
            Column(
                self.naming.parent_column(role, of.name, attribute.name),
                attribute.data_type,
                f"Refers to {of.name}.{attribute.name}{f' as {role}' if role else ''}.",
                PLAIN.parent_column(role, of.name, attribute.name),
            )
            for attribute in of.key
        )
        for column in columns:
            names.claim(column.name, str(edge), edge.place, "Give the relation another name.")
        return columns

    def _shared(self, column: Column, attributes: dict[str, Column], edge: _Edge) -> Column:
        """Return the attribute that has the name of a parent's key column, as the two are one; or else that column."""
        attribute = attributes.get(column.name.lower(), column)
        if attribute.type != column.type:
            self._problems.add(
                edge.place,
                f'{edge} shares the column "{column.name}" with an attribute of type {attribute.type}',
                f"Give that attribute the type of the key, {column.type}.",
            )
        return attribute

    def _link(self, edge: _Edge, hashes: dict[str, tuple[Column, ...]]) -> HubOrLink:
        table = self.naming.ensemble_table("link", edge.child.name, edge.role or edge.parent.name)
        self.ensemble.claim(table, str(edge), edge.place, "Give the relation another name.")
        role = f" as {edge.role}" if edge.role else ""
        return HubOrLink(
            table,
            f"{edge.child.name} {edge.description or 'relates to'} {edge.parent.name}{role}.",
            hashes,
            self._numbers(edge.child, edge.parent),
        )

    def _numbers(self, *models: ModelObject) -> tuple[SequenceTable, ...]:
        own = models if self._is_numbered else ()
        return tuple(
            SequenceTable(self.naming.ensemble_table("keys", model.name), tuple(map(self.column_of, model.key)))
            for model in own
        )

    def _tables(self, owner: str, place: Place, *names: str) -> tuple[str, str]:
        table, history = self.naming.table(*names), self.naming.table(*names, "history")
        if self._core.claim(table, owner, place):
            self._core.claim(history, f"the history of {owner}", place)
        return table, history
