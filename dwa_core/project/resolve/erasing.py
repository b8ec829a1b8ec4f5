"""Works out what erasing a key reaches: the columns that hold the key, and the fields of the records that have it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from dwa_core.frozen import frozen
from dwa_core.project.resolve.cascades import declared_cascade, is_named_for_people
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.field_uses import FieldId, field_id, fields_behind, mapped_fields, needed_fields, uses_of
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.published import Field, LookedUp, Provided, Published, Steps, deepest, is_within
from dwa_core.project.resolve.resolved import Entity, Expression, Group, Lookup, Reference, Target, Value
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.types import VARCHAR

Scope = Literal["key", "referring"]
Clears = Literal["all", "sensitive", "nothing"]


class KeyList(NamedTuple):
    """Names the keys of an object that are erased, or those whose rows refer to an erased key."""

    object: str
    scope: Scope = "key"


@frozen
class KeyHolder:
    """Names columns of an entity that have the keys of a list: its own key, or a reference, however indirect."""

    keys: KeyList
    entity: Entity
    columns: tuple[Column, ...]
    tokens: tuple[int, ...]
    """These are the positions of the parts that are sensitive, and so become a token."""
    clears: Clears
    """This says which attributes of its rows become NULL."""
    stands_for: tuple[Column, ...] = ()
    """A list of referring keys stands in for these references, in the groups that lack them."""
    relation: Reference | None = None
    """These columns are a part of this relation, if there is one."""

    @property
    def is_peer(self) -> bool:
        """Return whether it is a reference from other rows of the erased object."""
        return self.clears != "all" and self.entity.name == self.keys.object

    def concerns(self, names: Collection[str]) -> bool:
        """Return whether it says what is erased in the rows that have these columns."""
        is_needed = self.keys.scope == "key" or any(column.name not in names for column in self.stands_for)
        return is_needed and all(column.name in names for column in self.columns)


@dataclass(frozen=True, eq=False)
class Rule:
    """Says how the records of one source that have an erased key are found, and what becomes of them."""

    holder: KeyHolder
    published: Published
    key: tuple[Value, ...]
    group: Group | None = None
    target: Target | None = None
    """With none, the source is looked up by the key."""
    cleared: Sequence[Field] = ()

    @property
    def source(self) -> str:
        return self.published.source.name

    @property
    def key_fields(self) -> list[Field]:
        return [field for value in self.key for field in value.fields]

    @property
    def level(self) -> Steps:
        return deepest(self.key_fields)

    @property
    def changed(self) -> list[Field]:
        return [*self.cleared, *self.tokens]

    @property
    def token_fields(self) -> list[Field]:
        """List the fields behind the sensitive parts of the key. Once it has the token, the first finds a record."""
        parts = ([field for field in self.key[n].fields if not isinstance(field, Provided)] for n in self.holder.tokens)
        return [field for fields in parts for field in [own for own in fields if own.is_sensitive] or fields]

    @property
    def tokens(self) -> list[Field]:
        """List the source's own fields that take the token."""
        return list({field.key: field for field in self.token_fields if not isinstance(field, LookedUp)}.values())

    @property
    def lookups(self) -> list[Lookup]:
        """List the lookups that have to be joined to work the key out."""
        needed = self.group and any(isinstance(field, LookedUp) for field in self.key_fields)
        return self.group.lookups_at(self.level) if self.group and needed else []


class Copy(NamedTuple):
    """Names an attribute that a group fills from a field which a rule erases, and that no holder erases with it."""

    rule: Rule
    read: Field
    group: Group
    target: Target
    column: Column


class ErasureReach:
    """Finds the holders and the rules of some lists of keys."""

    def __init__(self, project: Project, lists: Iterable[KeyList], without: Collection[str] = ()) -> None:
        """Work them out, leaving out the groups that `without` names, whose SQL cannot be run."""
        self.project, self._catalog = project, Catalog(project)
        self._groups = [group for group in project.groups.values() if group.targets and group.name not in without]
        known = [keys for keys in lists if keys.object in project.entities]
        self.holders = [holder for keys in known if keys.scope == "key" for holder in self._holders(keys)]
        self.holders += [self._of_referring(keys) for keys in known if keys.scope == "referring"]
        self.kept: dict[FieldId, str] = {}
        """The fields that would be erased, but that loads cannot do without, each with the reason."""
        self.rules = [self._completed(rule) for holder in self.holders for rule in self._rules(holder)]

    def cleared_by(self, holder: KeyHolder) -> list[Column]:
        """List the attributes that become NULL in a holder's rows."""
        classes = self._catalog.classes_of(holder.entity)
        attributes = (column for column in holder.entity.values if not holder.entity.identifies(column))
        return [
            column
            for column in attributes
            if holder.clears == "all" or (holder.clears == "sensitive" and classes[column.name].is_sensitive)
        ]

    def spared(self) -> list[KeyHolder]:
        """List the references whose rows have sensitive attributes, and keep them."""
        kept = (holder for holder in self.holders if holder.clears == "nothing")
        return [holder for holder in kept if self.cleared_by(replace(holder, clears="sensitive"))]

    def texts_kept(self) -> dict[str, list[str]]:
        """Name, by object, the texts that stay in the rows which are erased with their parent, as none is sensitive."""
        found = {}
        for holder in (holder for holder in self.holders if holder.clears == "sensitive"):
            kept = set(self.cleared_by(replace(holder, clears="all"))) - set(self.cleared_by(holder))
            found[holder.entity.name] = sorted(column.name for column in kept if column.type == VARCHAR)
        return {name: columns for name, columns in found.items() if columns}

    def in_doubt(self, erased_objects: Collection[str]) -> list[Reference]:
        """List the relations that cascade only by default, though their children seem to be other people.

        A child seems to be a person if its name says so, if keys of it have been erased, or if rows with sensitive
        attributes refer to it. A child whose key includes its parent's is only a part of that parent.
        """

        def is_person(entity: Entity) -> bool:
            classes = (
                self._catalog.classes_of(child)[column.name]
                for child, columns, _ in self._children(entity)
                if child is not entity and not set(columns) <= set(child.key)
                for column in child.values
                if not child.identifies(column)
            )
            is_referred_to = any(column_classes.is_sensitive for column_classes in classes)
            return is_named_for_people(entity) or entity.name in erased_objects or is_referred_to

        return [
            holder.relation
            for holder in self.holders
            if holder.relation and declared_cascade(self.project, holder.relation) is None and self.cleared_by(holder)
            if not set(holder.columns) <= set(holder.entity.key) and is_person(holder.entity)
        ]

    def rules_of(self, target: Target) -> list[Rule]:
        return [rule for rule in self.rules if rule.target is target]

    def changing(self, group: Group, read: Field) -> list[Rule]:
        """List the rules that change a field which a group reads."""
        return self._by_field.get(field_id(group, read), [])

    def indirect(self) -> list[KeyHolder]:
        """List the references that some group lacks, though it loads sensitive attributes of their rows."""
        return [
            holder
            for holder in self.holders
            if (holder.keys.scope, holder.clears) == ("key", "sensitive")
            and any(
                not holder.concerns(target.mapped)
                and any(column.name in target.mapped for column in self.cleared_by(holder))
                for target in self.project.targets_of(holder.entity)
            )
        ]

    def replaying(self, source: str) -> list[Group]:
        """List the groups whose rows change otherwise than by erasing them in place, when a source's records do.

        With `since`, a version may merge with one from before that time, which no table has.
        """
        return [
            group
            for group in self._groups
            if any(
                rule.source == source
                and (group.since or not (target and column and self._covers(rule, target, column)))
                for read, target, column in uses_of(group)
                for rule in self.changing(group, read)
            )
        ]

    @cached_property
    def copies(self) -> list[Copy]:
        """List the attributes that lose an erased value only when their group replays."""
        return [
            Copy(rule, read, group, target, column)
            for group in self._groups
            for read, target, column in uses_of(group)
            if target and column and not target.entity.identifies(column)
            for rule in self.changing(group, read)
            if not self._covers(rule, target, column)
        ]

    def _covers(self, rule: Rule, target: Target, column: Column) -> bool:
        """Return whether a column is erased anyway in the rows of the records that a rule finds."""
        return not target.keeping and any(
            column in (*self.cleared_by(own.holder), *(own.holder.columns[place] for place in own.holder.tokens))
            for own in self.rules_of(target)
            if (own.holder.keys, own.source, own.key) == (rule.holder.keys, rule.source, rule.key)
        )

    @cached_property
    def _by_field(self) -> dict[FieldId, list[Rule]]:
        found: dict[FieldId, list[Rule]] = {}
        for rule in self.rules:
            for field in rule.changed:
                found.setdefault(FieldId(rule.source, field.key), []).append(rule)
        return found

    def _holders(self, keys: KeyList) -> list[KeyHolder]:
        entity = self.project.entities[keys.object]
        classes, borrowed = (
            self._catalog.classes_of(entity),
            {column for reference in entity.references for column in reference.columns},
        )
        borrowed |= {
            column for target in self.project.targets_of(entity) if target.owner for column in target.owner.columns
        }
        # A part that is a parent's key is that parent's to erase.
        tokens = tuple(
            n for n, column in enumerate(entity.key) if classes[column.name].is_sensitive and column not in borrowed
        )
        found = [KeyHolder(keys, entity, entity.key, tokens, "all")]
        for holder in found:
            key = holder.entity.key
            for child, referring, relation in self._children(holder.entity) if set(holder.columns) <= set(key) else ():
                columns = tuple(referring[key.index(column)] for column in holder.columns)
                if not any((other.entity.name, other.columns) == (child.name, columns) for other in found):
                    declared = declared_cascade(self.project, relation) if relation else None
                    # Rows of the erased object itself are other people, such as a manager's staff.
                    cascades = holder.clears != "nothing" and (child is not entity if declared is None else declared)
                    clears: Clears = "sensitive" if cascades else "nothing"
                    found.append(KeyHolder(keys, child, columns, tokens, clears, relation=relation))
        return found

    def _of_referring(self, keys: KeyList) -> KeyHolder:
        entity = self.project.entities[keys.object]
        own = (holder for holder in self.holders if holder.entity is entity and holder.clears == "sensitive")
        return KeyHolder(
            keys, entity, entity.key, (), "sensitive", tuple(column for holder in own for column in holder.columns)
        )

    def _children(self, entity: Entity) -> Iterator[tuple[Entity, tuple[Column, ...], Reference | None]]:
        """Give each entity with its columns for this one's key: by a relation, or as the elements of its list."""
        for reference in self.project.references_to(entity):
            yield self.project.entities[reference.child], reference.columns, reference
        for target in (target for group in self.project.groups.values() for target in group.targets):
            if target.owner and target.owner.target.entity.name == entity.name:
                yield target.entity, target.owner.columns, None

    def _rules(self, holder: KeyHolder) -> Iterator[Rule]:
        for group in self._groups:
            for target in group.staged:
                if target.entity.name == holder.entity.name and holder.concerns(target.mapped):
                    key = tuple(target.mapped[column.name] for column in holder.columns)
                    yield Rule(holder, group.published, key, group, target)
                    yield from (rule for lookup in group.lookups for rule in self._looked_up(holder, key, lookup))

    def _looked_up(self, holder: KeyHolder, key: tuple[Value, ...], lookup: Lookup) -> Iterator[Rule]:
        """Yield a rule for another source's record if the key alone looks it up, or if it gives the key."""
        theirs = {own.key: other for own, other in lookup.on}
        given = {field.key: field.original for field in lookup.fields}
        read = {field.key for value in key for field in value.fields}
        if read and (known := theirs if read == theirs.keys() else given if read <= given.keys() else None):
            own = next(other for other in self.holders if other.keys == holder.keys)
            yield Rule(own, lookup.published, tuple(_over(value, known) for value in key))

    def _completed(self, rule: Rule) -> Rule:
        holder, own = rule.holder, {field.key: field for field in rule.published.fields}
        if rule.group and rule.target:
            values = (rule.target.mapped.get(column.name) for column in self.cleared_by(holder))
            behind = {field.key for value in values if value for field in fields_behind(rule.group, value.fields)}
        else:
            behind = {
                field.original.key
                for group in self._groups
                for lookup in group.lookups
                for field in group.used_of(lookup)
                if lookup.spec.source == rule.source
            } - self._mapped_directly(rule.source)
        is_personal = holder.clears == "all" or bool(behind)
        unmapped = {
            field.key
            for field in own.values()
            if FieldId(rule.source, field.key) not in self._mapped and is_within(field.level, rule.level)
            if is_personal or (holder.clears == "sensitive" and field.is_sensitive)
        }
        cleared, wanted = [], (behind | unmapped) - {field.key for field in rule.key_fields}
        for field in (field for field in own.values() if field.key in wanted):
            if not (reason := self._needed.get(FieldId(rule.source, field.key))):
                cleared.append(field)
            elif field.key in behind or field.is_sensitive:
                self.kept[FieldId(rule.source, field.key)] = reason
        return replace(rule, cleared=cleared)

    def _mapped_directly(self, source: str) -> set[str]:
        """Return the fields that the source's own groups load, and so have rules of their own for."""
        groups = (group for group in self._groups if group.source.name == source)
        return {read.key for group in groups for read, _, column in uses_of(group) if column}

    @cached_property
    def _mapped(self) -> set[FieldId]:
        return mapped_fields(self.project)

    @cached_property
    def _needed(self) -> dict[FieldId, str]:
        return needed_fields(self.project)


def _over(value: Value, fields: dict[str, Field]) -> Value:
    """Return a value as it is worked out from the fields of another source."""
    if not value.calculation:
        return Value(fields.get(value.field.key) if value.field else None, value.constant)
    parts = tuple(fields[part.key] if isinstance(part, Field) else part for part in value.calculation.parts)
    return Value(None, calculation=Expression(parts))
