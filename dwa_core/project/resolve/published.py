"""A source once it is resolved: a table for its records, and one for the elements of each list."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from dwa_core.project.resolve.folders import sensitive_folders
from dwa_core.project.spec.columns import Column as Column
from dwa_core.project.spec.naming import Namespace, Naming, stored_name
from dwa_core.project.spec.problems import Declared, Problems
from dwa_core.project.spec.source import LIST, Classification, Source, SourceField, dotted, lists_along
from dwa_core.project.spec.technical_columns import DELIVERY_TIME, PATH, ROW, position_name
from dwa_core.project.spec.technical_columns import REJECTED_FIELDS as REJECTED_FIELDS
from dwa_core.project.spec.types import INTEGER, VARCHAR

Steps = tuple[str, ...]
BLOCK_ROWS = 60
"""Shared rows are recorded in blocks, with one bit of a signed 64-bit number for each row."""


@dataclass(frozen=True)
class Field:
    spec: SourceField
    column: Column
    time_zone: str

    @property
    def key(self) -> str:
        return self.spec.key

    @property
    def alias(self) -> str:
        return self.spec.field_alias or self.key

    @property
    def level(self) -> Steps:
        return self.spec.level

    @property
    def is_sensitive(self) -> bool:
        return self.spec.classification.sensitive

    @property
    def category(self) -> str | None:
        return self.spec.classification.category

    @cached_property
    def stored(self) -> Column:
        """A custom type is kept as text, as a value of one may fail, which must hold no more than its delivery."""
        kind = VARCHAR if self.column.type.custom else self.column.type
        return Column(stored_name(self.key), kind, self.column.description, self.key)


@dataclass(frozen=True)
class LookedUp(Field):
    """A field of another source, which a lookup adds to the rows of one level."""

    source: str
    original: Field
    joined_at: Steps

    @property
    def level(self) -> Steps:
        return self.joined_at


@dataclass(frozen=True)
class Provided(Field):
    """What DWA knows of each record besides its fields."""

    @cached_property
    def stored(self) -> Column:
        return self.column


PROVIDED = tuple(
    Provided(
        SourceField.model_construct(field_key=column.name, data_type=column.type),
        Column(column.name, column.type),
        "UTC",
    )
    for column in (DELIVERY_TIME, PATH, ROW)
)


@dataclass(frozen=True)
class Level:
    """The records, or the elements of one list. Each row has its record's number, and its position in each list."""

    steps: Steps
    table: str
    stored: str
    """The table, or folder, of the rows of every file."""
    fields: tuple[Field, ...]
    lists: tuple[Steps, ...]
    """The levels directly below it."""

    @property
    def label(self) -> str:
        return label(self.steps)

    @property
    def positions(self) -> list[Column]:
        return [
            Column(position_name(depth), INTEGER, f"The element's position in {label(steps)}, from 1.")
            for depth, steps in enumerate(lists_along(self.steps)[1:], 1)
        ]

    @property
    def sizes(self) -> list[Column]:
        return list(map(size_of, self.lists))

    @property
    def layout(self) -> dict[str, Column]:
        """The stored columns, by their names in the Parquet of one file. That has `dwa_row` only for a list."""
        technical = [
            *self.sizes,
            Column(REJECTED_FIELDS, VARCHAR, "The fields whose values got the record rejected, as ,a,b,"),
        ]
        return {each.spec.typed_name: each.stored for each in self.fields} | {
            each.name: each for each in (*technical, *self.positions)
        }


@dataclass(frozen=True)
class Published:
    source: Source
    levels: dict[Steps, Level]
    """Each after the one above it."""
    fields: tuple[Field, ...]

    @property
    def records(self) -> Level:
        return self.levels[()]

    @property
    def has_sensitive_data(self) -> bool:
        return any(each.is_sensitive for each in self.fields)

    @cached_property
    def has_sensitive_folders(self) -> bool:
        return bool(sensitive_folders(self.source))

    @cached_property
    def path_field(self) -> Field:
        """`dwa_path`, which is sensitive if the name of a folder may be."""
        field = next(each for each in PROVIDED if each.key == PATH.name)
        classification = Classification(sensitive=self.has_sensitive_folders)
        return replace(field, spec=field.spec.model_copy(update={"classification": classification}))

    @property
    def provided(self) -> list[Field]:
        return [self.path_field if each.key == self.path_field.key else each for each in PROVIDED]

    def down_to(self, steps: Steps) -> list[Level]:
        return [self.levels[each] for each in lists_along(steps)]


def label(steps: Steps) -> str:
    return ".".join(steps).replace(f".{LIST}", LIST)


def size_of(steps: Steps) -> Column:
    name = stored_name(f"size of {label(steps)}")
    description = f"The number of elements in {label(steps)}; NULL if that list is missing."
    return Column(f"dwa_{name}", INTEGER, description, label(steps))


def is_within(inner: Steps, outer: Steps) -> bool:
    """Whether a row of one level sees the fields of the other."""
    return inner[: len(outer)] == outer


def deepest(fields: Iterable[Field]) -> Steps:
    return max((each.level for each in fields), key=len, default=())


def resolve_sources(sources: dict[str, Declared[Source]], naming: Naming, problems: Problems) -> dict[str, Published]:
    tables = Namespace(problems, "table")
    resolved = {name: _resolve(declared, naming, tables, problems) for name, declared in sources.items()}
    levels = [(name, level) for name, each in resolved.items() for level in each.levels.values()]
    taken = {level.table.lower() for _, level in levels}
    for name, level in levels:
        if level.stored in taken:
            tables.claim(level.stored, f"the stored rows of {name}", sources[name].place.at("name"))
    return resolved


def _resolve(declared: Declared[Source], naming: Naming, tables: Namespace, problems: Problems) -> Published:
    source, fields = declared.item, _fields(declared, naming, problems)
    all_steps = sorted({steps for each in fields for steps in lists_along(each.level)})
    aliases = {each.steps: each.level_alias for each in source.levels}
    for index, each in enumerate(source.levels):
        if each.steps not in all_steps:
            problems.unknown(declared.place.at("levels", index), "list", each.path, map(label, all_steps[1:]))
    levels = {}
    for steps in all_steps:
        name = aliases.get(steps) or dotted(steps) + " item" * (steps[-2:] == (LIST, LIST))
        table = naming.table(source.name, name)
        tables.claim(table, f"the source {source.name} {label(steps)}".strip(), declared.place.at("name"))
        stored = stored_name(f"{source.name} {label(steps)}".strip())
        below = tuple(each for each in all_steps if each and lists_along(each)[-2] == steps)
        levels[steps] = Level(
            steps, table, f"{stored}_rows", tuple(each for each in fields if each.level == steps), below
        )
    return Published(source, levels, fields)


def _fields(declared: Declared[Source], naming: Naming, problems: Problems) -> tuple[Field, ...]:
    """A nested field's column has its own name, or its path's too if another of its level has that name."""
    specs = declared.item.fields
    names = Counter((spec.level, naming.column(spec.field_alias or spec.field_key)) for spec in specs)
    declared_keys = {(each.path, each.field_key) for each in specs}
    fields: dict[str, Field] = {}
    columns: dict[Steps, Namespace] = {}
    for index, spec in enumerate(specs):
        place = declared.place.at("fields", index)
        if spec.key.lower() in fields:
            problems.add(place, f'the field "{spec.key}" is declared twice', "Remove one of them.")
            continue
        if spec.renamed_from != spec.field_key and (spec.path, spec.renamed_from) in declared_keys:
            problems.add(
                place.at("renamedFrom"),
                f'a column "{spec.renamed_from}" in a file could be that field, or "{spec.key}"',
                "Deploy this rename first. Then remove its renamedFrom, and use the name again.",
            )
        name = naming.column(spec.field_alias or spec.field_key)
        if names[spec.level, name] > 1 and not spec.field_alias:
            name = naming.column(dotted(spec.steps[len(spec.level) :]) or spec.field_key)
        namespace = columns.setdefault(spec.level, Namespace(problems, "column"))
        namespace.claim(name, f'the field "{spec.key}"', place, "Give it another fieldAlias.")
        column = Column(name, spec.data_type, spec.description, spec.key)
        fields[spec.key.lower()] = Field(spec, column, declared.item.time_zone)
    return tuple(fields.values())
