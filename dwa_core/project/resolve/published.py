"""Resolves a source into a table for its records, and one for the elements of each list."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from dwa_core.frozen import frozen
from dwa_core.project.resolve.folders import sensitive_folders
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.naming import Namespace, Naming, stored_name
from dwa_core.project.spec.problems import Declared, Problems
from dwa_core.project.spec.source import LIST, Classification, Source, SourceField, dotted, lists_along
from dwa_core.project.spec.technical_columns import DELIVERY_TIME, PATH, REJECTED_FIELDS, ROW, position_name
from dwa_core.project.spec.types import INTEGER, VARCHAR

Steps = tuple[str, ...]
BLOCK_ROWS = 60
"""Shared rows are recorded in blocks, with one bit of a signed 64-bit number for each row."""


@frozen
class Field:
    """Represents a source's field, with its column in Published."""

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
        """Return the column that stores it. A custom type is kept as text, so a bad value holds only its delivery."""
        kind = VARCHAR if self.column.type.custom else self.column.type
        return Column(stored_name(self.key), kind, self.column.description, self.key)


@frozen
class LookedUp(Field):
    """Represents a field of another source, which a lookup adds to the rows of one level."""

    source: str
    original: Field
    joined_at: Steps

    @property
    def level(self) -> Steps:
        return self.joined_at


@frozen
class Provided(Field):
    """Represents a value that DWA knows of each record besides its fields, such as `dwa_path`."""

    @cached_property
    def stored(self) -> Column:
        return self.column


@frozen
class Position(Provided):
    """Represents an element's position in its list, which mappings name as `lines.dwa_position_1`."""

    of_list: Steps

    @property
    def level(self) -> Steps:
        return self.of_list


PROVIDED = tuple(
    Provided(
        SourceField.model_construct(field_key=column.name, data_type=column.type),
        Column(column.name, column.type),
        "UTC",
    )
    for column in (DELIVERY_TIME, PATH, ROW)
)


@frozen
class Level:
    """Stands for a source's records, or for the elements of one list.

    Each row has its record's number, and its position in each list.
    """

    steps: Steps
    table: str
    stored: str
    """This names the table, or the folder, with the rows of every file."""
    fields: tuple[Field, ...]
    lists: tuple[Steps, ...]
    """These are the levels directly below it."""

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
        """Return the stored columns by their names in one file's Parquet, which has `dwa_row` only for a list."""
        technical = [
            *self.sizes,
            Column(REJECTED_FIELDS, VARCHAR, "The fields whose values got the record rejected, as ,a,b,"),
        ]
        return {field.spec.typed_name: field.stored for field in self.fields} | {
            column.name: column for column in (*technical, *self.positions)
        }


@frozen
class Published:
    """Represents a resolved source: its fields, and its tables in the Published layer."""

    source: Source
    levels: dict[Steps, Level]
    """Each level comes after the one above it."""
    fields: tuple[Field, ...]

    @property
    def records(self) -> Level:
        return self.levels[()]

    @property
    def has_sensitive_data(self) -> bool:
        return any(field.is_sensitive for field in self.fields)

    @cached_property
    def has_sensitive_folders(self) -> bool:
        return bool(sensitive_folders(self.source))

    @cached_property
    def path_field(self) -> Field:
        """Return the field `dwa_path`, which is sensitive if the name of a folder may be."""
        field = next(other for other in PROVIDED if other.key == PATH.name)
        if not self.has_sensitive_folders:
            return field
        return replace(field, spec=field.spec.model_copy(update={"classification": Classification(sensitive=True)}))

    @property
    def provided(self) -> list[Field]:
        of_records = [self.path_field if field.key == self.path_field.key else field for field in PROVIDED]
        return [*of_records, *(position_in(steps) for steps in self.levels if steps)]

    def down_to(self, steps: Steps) -> list[Level]:
        return [self.levels[level] for level in lists_along(steps)]


def label(steps: Steps) -> str:
    """Return a level's path as users write it, such as `lines[]`."""
    return ".".join(steps).replace(f".{LIST}", LIST)


def position_in(steps: Steps) -> Position:
    """Return the field that has an element's position in a list."""
    column = Column(position_name(steps.count(LIST)), INTEGER)
    spec = SourceField.model_construct(field_key=column.name, path=label(steps), data_type=INTEGER)
    return Position(spec, column, "UTC", steps)


def size_of(steps: Steps) -> Column:
    """Return the column that has the number of elements in a list."""
    name = stored_name(f"size of {label(steps)}")
    description = f"The number of elements in {label(steps)}; NULL if that list is missing."
    return Column(f"dwa_{name}", INTEGER, description, label(steps))


def is_within(inner: Steps, outer: Steps) -> bool:
    """Return whether a row of one level sees the fields of the other."""
    return inner[: len(outer)] == outer


def deepest(fields: Iterable[Field]) -> Steps:
    """Return the level of the field that is nested in the most lists."""
    return max((field.level for field in fields), key=len, default=())


def resolve_sources(sources: dict[str, Declared[Source]], naming: Naming, problems: Problems) -> dict[str, Published]:
    tables = Namespace(problems, "table")
    resolved = {name: _resolve(declared, naming, tables, problems) for name, declared in sources.items()}
    levels = [(name, level) for name, source in resolved.items() for level in source.levels.values()]
    taken = {level.table.lower() for _, level in levels}
    for name, level in levels:
        if level.stored in taken:
            tables.claim(level.stored, f"the stored rows of {name}", sources[name].place.at("name"))
    return resolved


def _resolve(declared: Declared[Source], naming: Naming, tables: Namespace, problems: Problems) -> Published:
    source, fields = declared.item, _fields(declared, naming, problems)
    all_steps = sorted({steps for field in fields for steps in lists_along(field.level)})
    aliases = {level.steps: level.level_alias for level in source.levels}
    for index, level in enumerate(source.levels):
        if level.steps not in all_steps:
            problems.unknown(declared.place.at("levels", index), "list", level.path, map(label, all_steps[1:]))
    levels = {}
    for steps in all_steps:
        name = aliases.get(steps) or dotted(steps) + " item" * (steps[-2:] == (LIST, LIST))
        table = naming.table(source.name, name)
        tables.claim(table, f"the source {source.name} {label(steps)}".strip(), declared.place.at("name"))
        stored = stored_name(f"{source.name} {label(steps)}".strip())
        below = tuple(inner for inner in all_steps if inner and lists_along(inner)[-2] == steps)
        levels[steps] = Level(
            steps, table, f"{stored}_rows", tuple(field for field in fields if field.level == steps), below
        )
    return Published(source, levels, fields)


def _fields(declared: Declared[Source], naming: Naming, problems: Problems) -> tuple[Field, ...]:
    """Resolve a source's fields. A nested one's column is named by its path only if its own name is not unique."""
    specs = declared.item.fields
    names = Counter((spec.level, naming.column(spec.field_alias or spec.field_key)) for spec in specs)
    declared_keys = {(field.path, field.field_key) for field in specs}
    fields: dict[str, Field] = {}
    columns = {level: Namespace(problems, "column") for level in {spec.level for spec in specs}}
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
        columns[spec.level].claim(name, f'the field "{spec.key}"', place, "Give it another fieldAlias.")
        column = Column(name, spec.data_type, spec.description, spec.key)
        fields[spec.key.lower()] = Field(spec, column, declared.item.time_zone)
    return tuple(fields.values())
