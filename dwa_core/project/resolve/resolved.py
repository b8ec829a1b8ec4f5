"""Defines the resolved parts of a project: its tables, their columns and the rules that fill them."""

from collections.abc import Iterable
from dataclasses import field
from datetime import datetime
from functools import cached_property

from dwa_core.frozen import frozen
from dwa_core.project.resolve.published import Field, LookedUp, Provided, Published, Steps, is_within
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.mapping import LookupSpec, MappingGroup
from dwa_core.project.spec.model import LoadingPattern
from dwa_core.project.spec.problems import Place
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.source import Source
from dwa_core.project.spec.types import VARCHAR


@frozen
class Expression:
    """Represents SQL of the target over one Published row, with fields in place of their names."""

    parts: tuple[str | Field, ...]
    place: Place | None = field(default=None, compare=False)

    @property
    def fields(self) -> list[Field]:
        return [part for part in self.parts if isinstance(part, Field)]

    def __str__(self) -> str:
        return "".join(f"[{part.key}]" if isinstance(part, Field) else part for part in self.parts)


@frozen
class Value:
    """Represents what a mapping loads: a calculation, else a constant, else the field as it is."""

    field: Field | None
    constant: str | None = None
    calculation: Expression | None = None
    filter: Expression | None = None
    unchanged_when: Expression | None = None

    @property
    def fields(self) -> list[Field]:
        if self.calculation:
            return self.calculation.fields
        return [self.field] if self.field and self.constant is None else []

    @property
    def is_sensitive(self) -> bool:
        return any(field.is_sensitive for field in self.fields)

    @property
    def is_text(self) -> bool:
        return not self.calculation and self.field is not None and self.field.column.type == VARCHAR

    @property
    def label(self) -> str:
        return self.field.key if self.field else "a constant"

    def __str__(self) -> str:
        return str(self.calculation or (f"[{self.label}]" if self.constant is None else repr(self.constant)))


@frozen
class SequenceTable:
    """Describes the table that gives each key of an object its sequence number.

    No key ever leaves it, so one that returns has its old number.
    """

    table: str
    key: tuple[Column, ...]


@frozen
class HubOrLink:
    """Describes a hub or a link, which has each key, or pair of keys, that any version has mentioned."""

    table: str
    description: str
    hashes: dict[str, tuple[Column, ...]]
    """This has each hash column, with the business key that it is made from."""
    numbers: tuple[SequenceTable, ...] = ()
    """With sequence keys, each of those is looked up in one of these tables instead."""

    @property
    def columns(self) -> list[Column]:
        return list({column.name: column for key in self.hashes.values() for column in key}.values())


@frozen
class Reference:
    """Says which columns of one entity hold the key of another."""

    child: str
    parent: str
    role: str | None
    columns: tuple[Column, ...]
    """These are the child's columns, in the order of the parent's key."""
    link: HubOrLink | None = field(default=None, hash=False)
    """This is None for the two ends of a pair, which is a link itself."""


@frozen
class Entity:
    """Describes a core table: that of an object, or that of the pairs of a many-to-many relation."""

    name: str
    description: str
    table: str
    history: str
    key: tuple[Column, ...]
    columns: tuple[Column, ...]
    references: tuple[Reference, ...]
    hub: HubOrLink
    """For a pair, this is its link."""
    is_pair: bool = False

    @property
    def ref(self) -> Ref:
        return Ref("object", self.name)

    @property
    def values(self) -> list[Column]:
        return [column for column in self.columns if column not in self.key]

    def identifies(self, column: Column) -> bool:
        return column in self.key or any(column in reference.columns for reference in self.references)

    def is_in_key(self, reference: Reference) -> bool:
        return set(reference.columns) <= set(self.key)


@frozen
class Sort:
    value: Value
    is_descending: bool


@frozen
class Target:
    """Says how one group loads one entity, into one satellite."""

    group: MappingGroup
    entity: Entity
    role: str | None
    satellite: str
    """This is empty for an object that is only referred to, but whose rows say which lists speak for it."""
    pattern: LoadingPattern
    mapped: dict[str, Value]
    """This has the value of each column, the key included, by the column's name."""
    is_own: bool
    """This is false for a parent that the group's rows also describe."""
    key_filters: tuple[Expression, ...]
    own_filters: tuple[Expression, ...]
    """A key whose rows all fail one of these has left, and is deleted."""
    other_filters: tuple[Expression, ...]
    sorts: tuple[Sort, ...]
    span: Column | None = None
    span_days: int | None = None
    level: Steps = ()
    """Each element of this list gives one row."""
    owner: "Owner | None" = None
    replace_by: tuple[Column, ...] = ()

    @property
    def scope(self) -> tuple[Column, ...]:
        """Return the columns for which a partial delivery has all rows of each value that it mentions."""
        return (self.span,) if self.span else self.replace_by

    @property
    def keeping(self) -> list[Column]:
        """List the columns that a row can leave unchanged."""
        return [column for column in self.values if self.mapped[column.name].unchanged_when]

    @property
    def label(self) -> str:
        return f"{self.entity.name} ({self.role})" if self.role else self.entity.name

    @property
    def key(self) -> tuple[Column, ...]:
        return self.entity.key

    @cached_property
    def values(self) -> list[Column]:
        return [column for column in self.entity.values if column.name in self.mapped]

    @property
    def columns(self) -> list[Column]:
        return [*self.key, *self.values]

    @property
    def references(self) -> list[Reference]:
        return [
            reference
            for reference in self.entity.references
            if all(column.name in self.mapped for column in reference.columns)
        ]

    @property
    def owners(self) -> list["Target"]:
        """List the targets of the objects above its list, from the outermost."""
        return [*self.owner.target.owners, self.owner.target] if self.owner else []

    def sees(self, expression: Expression | None) -> bool:
        """Return whether a predicate applies to its rows. One on a list's fields says nothing of what is outside it."""
        return expression is not None and all(is_within(self.level, field.level) for field in expression.fields)

    def telling(self, columns: Iterable[Column]) -> list[Column]:
        """List those of the columns that a row can leave empty. A constant says nothing about what is missing."""
        return [column for column in columns if self.mapped[column.name].constant is None]

    def optional_parts(self, reference: Reference) -> list[Column]:
        """List the parts of a reference that are all empty when a row has no such parent."""
        return self.telling(column for column in reference.columns if column not in self.key)

    def is_complete(self, is_full: bool) -> bool:
        """Return whether a delivery lists all keys; `is_full` says that it came by `fullPath`."""
        return self.pattern == "full" or (is_full and self.pattern != "transaction")

    def covers(self, is_full: bool) -> bool:
        """Return whether a delivery can delete a key by leaving it out."""
        return bool(self.scope) or self.is_complete(is_full)


@frozen
class Owner:
    """Represents the object above a list, whose key is part of the key of each element."""

    target: Target
    columns: tuple[Column, ...]
    """These columns of the element hold that key."""


@frozen
class Lookup:
    """Represents a group's resolved join to another source."""

    spec: LookupSpec
    published: Published
    on: tuple[tuple[Field, Field], ...]
    fields: tuple[LookedUp, ...]
    level: Steps
    is_full: bool
    """Each of the other source's deliveries has all of its rows."""

    @property
    def name(self) -> str:
        return self.spec.name or self.spec.source


@frozen
class Group:
    """Represents a resolved mapping group: one source, and the targets that it loads."""

    spec: MappingGroup
    published: Published
    targets: tuple[Target, ...]
    where: Expression | None
    delete_when: Expression | None
    effective_from: Field | None
    lookups: tuple[Lookup, ...] = ()
    effective_to: Field | None = None
    """This also holds the field of `effectiveThrough`."""
    sequence: tuple[Field, ...] = ()
    truncate_when: Expression | None = None
    since: datetime | None = None
    until: datetime | None = None
    """Like `since`, this is in UTC."""

    @cached_property
    def has_timelines(self) -> bool:
        """Return whether a delivery can replace the dated rows of earlier ones."""
        has_snapshots = self.source.snapshot_pattern is not None
        return bool(self.effective_from) and any(target.covers(has_snapshots) for target in self.targets)

    @cached_property
    def needs_all_events(self) -> bool:
        """Return whether a key's versions say too little to go on from, so that a load reads all of its rows again."""
        keeps = any(target.keeping for target in self.targets)
        return bool(self.sequence or self.truncate_when or self.effective_to or self.has_timelines or keeps)

    def is_bounded_from(self, time: datetime) -> bool:
        """Return whether `since` or `until` cuts any version at or after a time."""
        return any(time <= bound for bound in (self.since, self.until) if bound)

    def reads(self, provided: str) -> bool:
        return any(isinstance(field, Provided) and field.key == provided for field in self.fields)

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def ref(self) -> Ref:
        return Ref("group", self.name)

    @property
    def source(self) -> Source:
        return self.published.source

    @property
    def staged(self) -> list[Target]:
        """List the targets and their owners, each owner first."""
        found = {
            (other.entity.name, other.role): other for target in self.targets for other in (*target.owners, target)
        }
        return list(found.values())

    @property
    def fields(self) -> list[Field]:
        """List all fields that a load of this group reads."""
        values = [
            value
            for target in self.targets
            for value in (*target.mapped.values(), *(sort.value for sort in target.sorts))
        ]
        found = [self.effective_from, self.effective_to, *self.sequence, *(value.field for value in values)]
        found += [own for lookup in self.lookups for own, _ in lookup.on]
        return [*filter(None, found), *(field for expression in self.expressions for field in expression.fields)]

    def used_of(self, lookup: Lookup) -> list[LookedUp]:
        used = {field.key for field in self.fields}
        return [field for field in lookup.fields if field.key in used]

    def lookups_at(self, level: Steps) -> list[Lookup]:
        return [lookup for lookup in self.lookups if is_within(level, lookup.level)]

    @property
    def expressions(self) -> list[Expression]:
        """List all of the user's SQL that a load of this group runs."""
        found = [self.where, self.delete_when, self.truncate_when]
        for target in self.targets:
            found += [*target.key_filters, *target.own_filters, *target.other_filters]
            found += [
                expression
                for value in target.mapped.values()
                for expression in (value.calculation, value.unchanged_when)
            ]
            found += [sort.value.calculation for sort in target.sorts]
        return [expression for expression in found if expression]


@frozen
class Satellite:
    """Describes one group's versions of one entity, as a view of a current table and a past one."""

    name: str
    current: tuple[str, str]
    """This is the current table's schema and name. It is the core table if no other satellite describes the entity."""
    past: str
    columns: tuple[Column, ...]
    source: str
    priority: int
    holds_keys: bool = True

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def is_core(self) -> bool:
        return self.current[0] == "core"
