"""Works out which deployed things the project now knows by other names."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import count, product

from dwa_core.ledger.shapes import Shape
from dwa_core.project.marts.resolved import Mart
from dwa_core.project.marts.technical import is_technical
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.published import Published, label
from dwa_core.project.resolve.resolved import Entity
from dwa_core.project.spec.naming import PLAIN
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.source import LIST, dotted

FormerNames = Iterator[tuple[str, str]]
"""This yields present names, each with one that it may have had."""


def new_names(project: Project, deployed: Mapping[Ref, Shape], wanted: Mapping[Ref, Shape]) -> dict[Ref, str]:
    """Return the new name of each deployed thing that has one, in an order in which each name is free when it is taken.

    A thing is renamed if its earlier name is deployed and its own is not. So `renamedFrom` can stay in the project.
    """
    return _NameFinder(project, deployed, wanted).names


def _matched(present: Collection[str], former: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the new names by the old ones. A name is free once the thing that had it is renamed itself."""
    found: dict[str, str] = {}
    pending = [(new, old) for new, old in former if old in present and old != new]
    while free := next(((new, old) for new, old in pending if new not in present or new in found), None):
        found[free[1]] = free[0]
        pending = [(new, old) for new, old in pending if new != free[0] and old != free[1]]
    return found


class _NameFinder:
    def __init__(self, project: Project, deployed: Mapping[Ref, Shape], wanted: Mapping[Ref, Shape]) -> None:
        self._project, self._deployed, self._wanted = project, deployed, wanted
        self.names: dict[Ref, str] = {}
        self._was: dict[Ref, Ref] = {}
        declared = [
            *((source.source.ref, source.source.renamed_from) for source in project.sources.values()),
            *((Ref("object", name), model.renamed_from) for name, model in project.objects.items()),
            *((group.ref, group.spec.renamed_from) for group in project.groups.values()),
            *((node.ref, node.spec.renamed_from) for node in project.graph.nodes.values()),
        ]
        former = [(ref, old) for ref, old in declared if old]
        self._rename_definitions([*self._duplicates(former), *former])
        self._rename_definitions(
            [(entity.ref, self._former_pair(entity)) for entity in project.entities.values() if entity.is_pair]
        )
        for published in project.sources.values():
            self._rename_fields(published)
        for entity in project.entities.values():
            self._rename_columns(entity.ref, self._former_attributes(entity), self._former_references(entity))
        for mart in project.marts.values():
            named = (
                (PLAIN.column(column.name), PLAIN.column(column.renamed_from))
                for column in mart.spec.columns
                if column.renamed_from
            )
            self._rename_columns(mart.ref, named, self._following(mart))

    def _duplicates(self, former: list[tuple[Ref, str]]) -> Iterator[tuple[Ref, str]]:
        """Give a spare name to what was deployed as new because its `renamedFrom` was forgotten. It is then removed."""
        for ref, old in former:
            earlier, shape = Ref(ref.kind, old), self._deployed.get(ref)
            is_left = (
                earlier in self._deployed
                and earlier not in self._wanted
                and all(other == ref or own != old for other, own in former)
            )
            if ref.kind in ("source", "mart") and is_left and shape and shape.renamed_from != old:
                spare = (Ref(ref.kind, f"{ref.name}_duplicate_{number}") for number in count(1))
                yield next(other for other in spare if other not in self._deployed), ref.name

    def _rename_definitions(self, former: list[tuple[Ref, str]]) -> None:
        for kind in dict.fromkeys(ref.kind for ref, _ in former):
            present = {ref.name for ref in self._deployed if ref.kind == kind}
            for old, new in _matched(present, ((ref.name, old) for ref, old in former if ref.kind == kind)).items():
                self.names[Ref(kind, old)], self._was[Ref(kind, new)] = new, Ref(kind, old)

    def _old(self, ref: Ref) -> Ref:
        return self._was.get(ref, ref)

    def _shape(self, ref: Ref) -> Shape | None:
        """Return what is deployed of a thing. Its name may be one that another has just given up."""
        return None if ref in self.names and ref not in self._was else self._deployed.get(self._old(ref))

    def _former_pair(self, pair: Entity) -> str:
        own, other = pair.references
        return (
            f"{self._old(Ref('object', own.parent)).name}-{other.role or self._old(Ref('object', other.parent)).name}"
        )

    def _rename_columns(self, owner: Ref, declared: FormerNames, implied: FormerNames) -> dict[str, str]:
        """Record and return the new names of an owner's columns. An `implied` rename never takes one that is wanted."""
        if not (shape := self._shape(owner)):
            return {}
        present, wanted = (_columns(other) for other in (shape, self._wanted[owner]))
        if wanted <= present:
            return {}
        # Last, a column that keeps its name in the warehouse is the same column, however the project now spells it.
        main = shape.table("core") if owner.kind == "object" else shape.tables[0]
        stored = {column.name.lower(): column.identity for column in main.columns} if main else {}
        same = (
            (column.identity, old)
            for table in self._wanted[owner].tables
            for column in table.columns
            if column.identity in wanted
            and (old := stored.get(column.name.lower()))
            and not is_technical(column.identity)
            and not is_technical(old)
        )
        found = _matched(present, [*declared, *((new, old) for new, old in (*implied, *same) if old not in wanted)])
        self.names |= {self._old(owner).column(old): new for old, new in found.items()}
        return found

    def _rename_fields(self, published: Published) -> None:
        owner, specs = published.source.ref, [field.spec for field in published.fields]

        def key(steps: tuple[str, ...], name: str) -> str:
            return dotted((*steps, name.replace(LIST, "")))

        if not (shape := self._shape(owner)):
            return
        self._make_way_for_new_fields(owner, shape)
        declared = ((field.key, key(_path(field.steps), field.renamed_from)) for field in specs if field.renamed_from)
        implied = ((field.key, key(_path(field.steps), name)) for field in specs for name in field.also_known_as)
        for old, new in self._rename_columns(owner, declared, implied).items():
            steps = next(field.steps for field in specs if field.key == new)
            self._rename_removed_field(owner, shape, new)
            # A list of plain values is a level of its own, and is named after its field.
            path = _path(steps)
            for end in range(len(path) + 2, len(steps) + 1):
                former = (*path, old.rpartition(".")[2], *steps[len(path) + 1 : end])
                self.names[self._old(owner).column(label(former))] = label(steps[:end])

    def _make_way_for_new_fields(self, owner: Ref, shape: Shape) -> None:
        """Rename the stored column of a removed field, if a new field has its key and a type that does not suit."""
        wanted = {
            column.identity: column.type
            for table in self._wanted[owner].tables
            if not table.query
            for column in table.columns
        }
        for column in (column for table in shape.tables if not table.query for column in table.columns):
            new = wanted.get(column.identity, column.type)
            if column.identity and new != column.type and not column.type.widens_to(new):
                self._rename_removed_field(owner, shape, column.identity)

    def _rename_removed_field(self, owner: Ref, shape: Shape, key: str) -> None:
        stored = {column.identity for table in shape.tables for column in table.columns}
        if key in stored - _columns(shape):
            self.names[self._old(owner).column(key)] = next(
                name for number in range(1, len(stored) + 1) if (name := f"{key} (removed {number})") not in stored
            )

    def _former_attributes(self, entity: Entity) -> FormerNames:
        attributes = () if entity.is_pair else self._project.objects[entity.name].attributes
        return (
            (PLAIN.column(attribute.name), PLAIN.column(attribute.renamed_from))
            for attribute in attributes
            if attribute.renamed_from
        )

    def _former_references(self, entity: Entity) -> FormerNames:
        """Give the earlier names of the columns for parents' keys, which follow the parent and its attribute."""
        for reference in entity.references:
            parent = self._project.objects[reference.parent]
            for column, part in zip(reference.columns, parent.key, strict=True):
                for name, attribute in product((parent.renamed_from, parent.name), (part.renamed_from, part.name)):
                    if name and attribute:
                        yield column.identity, PLAIN.parent_column(reference.role, name, attribute)

    def _following(self, mart: Mart) -> FormerNames:
        """Give the columns of a mart that are named after something else which is renamed."""
        if mart.surrogate:
            yield mart.surrogate.identity, PLAIN.column(self._old(mart.ref).name, "key")
        for role in mart.roles:
            yield role.column.identity, PLAIN.column(role.dimension.spec.renamed_from or "", "key")
        for output in (output for output in (*mart.key, *mart.values) if not output.formula.text):
            for origin in (origin for origin in output.formula.terms[0].origins if origin.layer == "core"):
                entity = self._project.entities[origin.table]
                former = (*self._former_attributes(entity), *self._former_references(entity))
                yield from (pair for pair in former if pair[0] == output.column.identity)
        shape, wanted = self._shape(mart.ref), self._wanted[mart.ref]
        if shape and shape.renamed(self.names).value_of("marts.from") != wanted.value_of("marts.from"):
            # Another basis has its own names for the parts of the same key.
            old = [ref.name for ref in shape.value_of("marts.key") or () if isinstance(ref, Ref)]
            yield from zip((column.identity for column in mart.key_columns), old, strict=False)


def _columns(shape: Shape) -> set[str]:
    """Return the identities of a definition's columns, the removed ones of a source aside."""
    declared = {column.name for fact in shape.facts if fact.is_type and (column := fact.column)}
    mart = shape.table("mart")
    return declared | ({mart.columns[0].identity} if mart else set())


def _path(steps: tuple[str, ...]) -> tuple[str, ...]:
    """Return the steps to a field without its own key."""
    return steps[: max(number for number, step in enumerate(steps) if step != LIST)]
