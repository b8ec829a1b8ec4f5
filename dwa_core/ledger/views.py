"""Works out the queries of DWA's views from the tables that they stand on.

A hub reads the satellites of other objects, which may be deployed otherwise than the project now has them. So a view
follows from shapes alone.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from dwa_core.generate.dialect import Dialect
from dwa_core.generate.tables import Table, published_query
from dwa_core.ledger.shapes import Shape
from dwa_core.project.resolve.resolved import Satellite, SequenceTable
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.refs import Atoms, Ref
from dwa_core.project.spec.technical_columns import HUB_KEY, PARENT_KEY, PARTNER_KEY


class SurrogateKey(NamedTuple):
    """This is a business key, with the table of its numbers if it is not hashed."""

    columns: list[Column]
    numbers: SequenceTable | None


def with_views(shapes: Mapping[Ref, Shape], dialect: Dialect) -> dict[Ref, Shape]:
    """Return the shapes with the query that each of their views has among these tables."""
    views = _Views(shapes, dialect)
    return {
        ref: shape.with_tables(
            replace(table, query=views.query(ref, table)) if table.query else table for table in tables
        )
        if (tables := shape.tables)
        else shape
        for ref, shape in shapes.items()
    }


class _Views:
    def __init__(self, shapes: Mapping[Ref, Shape], dialect: Dialect) -> None:
        self._shapes, self._dialect, self._sql = shapes, dialect, dialect.macros("views")
        self._satellites: dict[Ref, dict[str, Satellite]] = {}
        """The satellites by object and name, the strongest first."""
        found = [entry for ref in shapes if ref.kind == "group" for entry in self._satellites_of(ref)]
        for *_, entity, satellite in sorted(found, key=lambda entry: (-entry[3].priority, *entry[:2])):
            self._satellites.setdefault(entity, {})[satellite.name] = satellite
        self._children: dict[Ref, list[tuple[Ref, Atoms]]] = {}
        for ref in sorted(owner for owner in shapes if owner.kind == "object"):
            for (parent, _), columns in self._relations(ref).items():
                self._children.setdefault(parent, []).append((ref, columns))

    def query(self, ref: Ref, view: Table) -> str:
        kind, entity, shape = view.role[0], view.owner or ref, self._shapes[ref]
        if kind == "masked":
            table = shape.table(*view.role[1:])
            assert table
            return str(self._dialect.macros("masks").view(view.columns, table))
        if kind == "published":
            stored = shape.table("stored", *view.role[1:])
            assert stored
            return published_query(self._dialect, view, stored)
        key, satellites = self._key(entity), self._satellites.get(entity, {})
        if kind == "satellite":
            return str(self._sql.satellite(view.columns, satellites[view.name], self._surrogates(entity, view)))
        own = [column for column in view.columns if column.identity]
        if kind == "history":
            retained = entity.name if shape.value_of("models.retain") else None
            values = [column for column in own if entity.column(column.identity) not in key]
            return str(
                self._sql.history(view.columns, _pick(own, key), values, list(satellites.values()), retained)
                if satellites
                else self._sql.no_rows(view.columns)
            )
        if mentions := list(self._mentions(entity, view, tuple(entity.column(column.identity) for column in own))):
            return str(self._sql.hub_or_link(view.columns, own, mentions, self._surrogates(entity, view)))
        return str(self._sql.no_rows(view.columns))

    def _satellites_of(self, group: Ref) -> Iterator[tuple[str, Atoms, Ref, Satellite]]:
        shape = self._shapes[group]
        (priority,) = shape.value_of("mappings.priority") or ("0",)
        for past in (table for table in shape.tables if table.role[0] == "past" and table.owner):
            entity, target = past.owner or group, past.role[1:]
            view, current = shape.table("satellite", *target), current_table(self._shapes, group, past)
            assert view
            columns = tuple(column for column in past.columns if column.identity)
            home = (current.schema, current.name)
            source, holds_keys = shape.needs[0].name, not shape.value_of("mappings.holdsKeys")
            satellite = Satellite(view.name, home, past.name, columns, source, int(str(priority)), holds_keys)
            yield group.name, target[1:], entity, satellite

    def _mentions(self, entity: Ref, view: Table, wanted: Atoms) -> Iterator[tuple[Satellite, list[Column]]]:
        """Give the satellites that have a hub's or a link's key, each with its columns for that."""
        children = self._children.get(entity, []) if view.role == ("hub",) else []
        for owner, refs in [(entity, wanted), *children]:
            for satellite in self._satellites.get(owner, {}).values():
                if len(columns := _pick(satellite.columns, refs)) == len(refs):
                    yield satellite, columns

    def _surrogates(self, entity: Ref, view: Table) -> dict[str, SurrogateKey]:
        """Return the keys of a view by the names of their columns. A pair has one for each of its ends."""
        relations, names = (
            self._relations(entity),
            [column.name for column in view.columns if column.name.endswith("_key")],
        )
        ends = [(entity, self._key(entity))]
        if view.role[0] == "link":
            ends += [(parent, refs) for (parent, role), refs in relations.items() if (parent, role) == view.role[1:]]
        elif PARTNER_KEY in names:
            ends = [(parent, refs) for (parent, _), refs in relations.items()]
        second = PARENT_KEY if view.role[0] == "link" else PARTNER_KEY
        return {
            name: SurrogateKey(_pick(view.columns, refs), self._numbers(end))
            for name, (end, refs) in zip((HUB_KEY, second), ends, strict=False)
        }

    def _numbers(self, entity: Ref) -> SequenceTable | None:
        table = self._shapes[entity].table("numbers") if entity in self._shapes else None
        return SequenceTable(table.name, tuple(_pick(table.columns, self._key(entity)))) if table else None

    def _key(self, entity: Ref) -> Atoms:
        return self._shapes[entity].value_of("models.attributes.businessKey") or ()

    def _relations(self, entity: Ref) -> dict[tuple[Ref, str], Atoms]:
        facts = (fact for fact in self._shapes[entity].facts if fact.key == "models.relations.to")
        return {(parent, str(fact.about[1])): fact.value for fact in facts if isinstance(parent := fact.about[0], Ref)}


def current_table(shapes: Mapping[Ref, Shape], group: Ref, past: Table) -> Table:
    """Return the table that has the current versions beside these past ones: the group's own, or else core."""
    assert past.owner
    found = shapes[group].table("current", *past.role[1:]) or shapes[past.owner].table("core")
    assert found
    return found


def _pick(columns: tuple[Column, ...] | list[Column], refs: Atoms) -> list[Column]:
    """List those of the columns that the references name, in the order of the references."""
    by_identity = {column.identity: column for column in columns}
    return [by_identity[ref.name] for ref in refs if isinstance(ref, Ref) and ref.name in by_identity]
