"""Describes the tables and views that a project gives, with their keys and classifications."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from hashlib import sha256
from typing import NamedTuple

from dwa_core.frozen import frozen
from dwa_core.generate.dialect import Dialect
from dwa_core.project.marts.resolved import Mart
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.classes import Classes
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.published import Level, Published
from dwa_core.project.resolve.resolved import Entity, Group, HubOrLink, Target
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.engines import Access
from dwa_core.project.spec.refs import Atoms, Ref
from dwa_core.project.spec.source import typed_name
from dwa_core.project.spec.technical_columns import (
    AUDIT,
    CHANGE_LOG,
    INFERRED,
    MEMBER_KEY,
    MEMBER_START,
    MEMBER_TIMES,
    OF_PUBLISHED,
    ORIGIN,
    PATH,
    VALID_TO,
    VALIDITY,
    VERSION,
    names_of,
)
from dwa_core.project.spec.types import INTEGER, DataType, Kind

A_VIEW = "SELECT"
"""Stands for a view's query until that is worked out from the other tables."""

Names = tuple[str, ...]


@frozen
class ForeignKey:
    columns: Names
    parent: str
    """The table that it refers to, in the same schema."""
    parent_columns: Names
    name: str = field(compare=False)
    """The constraint's name, which outlasts a rename."""


@frozen
class Table:
    """This describes a table or a view. It is stored with each definition, so it is part of the warehouse's format."""

    schema: str
    name: str
    description: str
    columns: tuple[Column, ...]
    query: str | None = None
    """Its query, if it is a view."""
    primary: Names = ()
    unique: Names = ()
    foreign: tuple[ForeignKey, ...] = ()
    indexes: tuple[Names, ...] = ()
    """What loads look rows up by, on an engine that needs telling."""
    classes: Mapping[str, Classes] = field(default_factory=dict)
    access: Access = field(default_factory=Access)
    role: Atoms = ()
    """What it is to its definition, such as `("satellite", object, role)`. Unlike its name, this outlasts a rename."""
    owner: Ref | None = None
    """The source, object or mart whose columns it has."""
    compares_sensitive_keys: bool = False
    """It is a view that joins or groups by a masked key, so it would give wrong rows to those who see masks."""
    is_folder: bool = False
    """Its rows are files, which the engine's adapter keeps."""

    @property
    def full_name(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def is_numbers(self) -> bool:
        """Return whether it has an object's keys with their numbers, which a rebuild keeps."""
        return self.role == ("numbers",)


class StoredLevel(NamedTuple):
    """This is what a dialect needs to know to read a level's stored rows, taken from their table."""

    stored: str
    layout: dict[str, Column]
    steps: bool
    """It is a list, whose rows carry their record's number."""

    @classmethod
    def of(cls, table: Table) -> "StoredLevel":
        columns = (column for column in table.columns if column not in ORIGIN)
        layout = {
            column.name if column.name.startswith("dwa_") else typed_name(column.identity): column for column in columns
        }
        return cls(table.name, layout, len(table.primary) > len(ORIGIN))


def published_query(dialect: Dialect, view: Table, stored: Table) -> str:
    """Return the query of a source's view, which follows from the two tables alone."""
    by_identity = {column.identity: column for column in stored.columns if column.identity}
    columns = [(column, by_identity.get(column.identity)) for column in view.columns]
    return str(dialect.macros("published").view(view.owner, StoredLevel.of(stored), columns))


class Tables:
    def __init__(self, project: Project, dialect: Dialect) -> None:
        self._project, self._dialect = project, dialect
        self._catalog, self._access = Catalog(project), Access.of(project.settings.target)

    def of_source(self, published: Published) -> list[Table]:
        own = [table for level in published.levels.values() for table in self._of_level(published, level)]
        return self._with_masked_views(own)

    def _with_masked_views(self, tables: list[Table]) -> list[Table]:
        """Add a masked view of each table whose sensitive columns are withheld, as `SELECT *` fails on those."""
        views = [
            Table(
                table.schema,
                masked_name(table.name),
                f"{table.full_name}, with its sensitive columns masked.",
                table.columns,
                A_VIEW,
                access=self._access,
                role=("masked", *table.role),
                owner=table.owner,
            )
            for table in (tables if self._access.readers and self._dialect.can.grants_columns else ())
            if table.role[0] in ("published", "core", "history", "mart")
            and not self._dialect.can.has_sound_masks
            and any(own.is_sensitive for own in table.classes.values())
        ]
        return tables + views

    def _of_level(self, published: Published, level: Level) -> list[Table]:
        classes, columns = [Classes.of([field]) for field in level.fields], [field.column for field in level.fields]
        owner = published.source.ref
        name = (
            f"{level.label} in the source {published.source.name}"
            if level.steps
            else f"the source {published.source.name}"
        )
        view = Table(
            "published",
            level.table,
            (not level.steps and published.source.description) or f"The accepted rows of {name}.",
            (*columns, *OF_PUBLISHED, *level.positions),
            classes=_classified([*columns, PATH], [*classes, Classes.of([published.path_field])]),
            access=self._access,
            role=("published", owner.column(level.label)),
            owner=owner,
        )
        stored = Table(
            "published",
            level.stored,
            f"The rows of every file of {name}: those of held and replaced files, and rejected ones, too.",
            (*level.layout.values(), *ORIGIN),
            primary=names_of([*ORIGIN, *level.positions]),
            classes=_classified([field.stored for field in level.fields], classes),
            access=self._access,
            role=("stored", owner.column(level.label)),
            owner=owner,
            is_folder=self._dialect.can.keeps_files,
        )
        return [stored, replace(view, query=published_query(self._dialect, view, stored))]

    def of_entity(self, entity: Entity) -> list[Table]:
        classes = {name: classified for name, classified in self._catalog.classes_of(entity).items() if classified}
        foreign = tuple(
            ForeignKey(
                names_of(reference.columns),
                parent.table,
                names_of(parent.key),
                constraint_name("fk", entity.table, names_of(reference.columns)),
            )
            for reference in entity.references
            if (parent := self._project.entities[reference.parent])
        )
        has_constraints, key = self._project.settings.constraints, names_of(entity.key)
        core = Table(
            "core",
            entity.table,
            entity.description,
            (*entity.columns, *[INFERRED] * (not entity.is_pair), *VERSION),
            unique=key if has_constraints else (),
            foreign=foreign if has_constraints else (),
            indexes=(
                key,
                *(reference_key.columns for reference_key in foreign),
                *([] if entity.is_pair else [(INFERRED.name,)]),
            ),
            classes=classes,
            access=self._access,
            role=("core",),
            owner=entity.ref,
        )
        history = Table(
            "core",
            entity.history,
            f"{entity.description} One row per version.",
            (*entity.columns, *VALIDITY),
            A_VIEW,
            classes=classes,
            access=self._access,
            role=("history",),
            owner=entity.ref,
            compares_sensitive_keys=len(self._project.targets_of(entity)) > 1
            and any(classes.get(name, Classes()).is_sensitive for name in key),
        )
        tables = [*self._hub_and_links(entity), core, history]
        if entity.name in self._project.readers:
            tables.append(self._log(self._project.change_log(entity), entity.ref, entity.key, classes))
        return self._with_masked_views(tables)

    def _hub_and_links(self, entity: Entity) -> list[Table]:
        """Return an object's hub, the links of its references, and the table that numbers its keys if it has one."""
        hub = self._hub_or_link(entity.hub, entity, ("hub",))
        links = [
            self._hub_or_link(reference.link, entity, ("link", Ref("object", reference.parent), reference.role or ""))
            for reference in entity.references
            if reference.link
        ]
        numbers = [
            replace(
                hub,
                name=numbered.table,
                description=f"Each key that {entity.name} has ever had, with its number.",
                columns=hub.columns[: -len(AUDIT)],
                query=None,
                primary=("dwa_key",),
                indexes=(names_of(entity.key),),
                role=("numbers",),
            )
            for numbered in entity.hub.numbers
            if not entity.is_pair
        ]
        return [hub, *links, *numbers]

    def of_mart(self, mart: Mart) -> list[Table]:
        key, own = names_of(mart.key_columns), mart.spec.description or f"The {mart.spec.kind} {mart.name}."
        table = Table(
            "mart",
            mart.table,
            own,
            tuple(mart.columns),
            primary=names_of(mart.identity),
            foreign=tuple(self._to_dimensions(mart)),
            indexes=(key,),
            classes=mart.classes,
            access=self._access,
            role=("mart",),
            owner=mart.ref,
        )
        if not mart.surrogate:
            return self._with_masked_views([table])
        members = replace(
            self._log(mart.members, mart.ref, mart.key_columns, mart.classes),
            description=f"The key and the times of each version that {mart.name} has had.",
            columns=member_columns(mart),
            primary=(MEMBER_KEY.name,),
            indexes=(key, (INFERRED.name,)),
            role=("members",),
        )
        kept = replace(
            self._log(mart.kept, mart.ref, mart.state_columns, mart.classes),
            description=f"The versions that {mart.name} had before it was built on its present object.",
            columns=(*mart.state_columns, MEMBER_START),
            role=("kept",),
        )
        moved = self._log(mart.moved, mart.ref, mart.key_columns, mart.classes)
        return self._with_masked_views([table, members, moved, *[kept] * mart.may_keep_versions])

    def _to_dimensions(self, fact: Mart) -> Iterator[ForeignKey]:
        """Yield a fact's foreign keys, unless the engine would enforce them.

        A dimension commits before its facts, so an enforced key would keep it from dropping a version.
        """
        for role in fact.roles if self._project.settings.constraints and not self._dialect.can.enforces_keys else ():
            own, dimension = (role.column.name,), role.dimension
            yield ForeignKey(own, dimension.table, names_of(dimension.identity), constraint_name("fk", fact.table, own))

    def _log(self, name: str, owner: Ref, key: Sequence[Column], classes: Mapping[str, Classes]) -> Table:
        return Table(
            "dwa",
            name,
            f"The keys of {owner.name} that have changed, until the marts that read it have seen them.",
            (*key, *CHANGE_LOG),
            role=("log",),
            owner=owner,
            classes={column: classes[column] for column in names_of(key) if column in classes},
            access=replace(self._access, readers=()),
        )

    def of_group(self, group: Group) -> list[Table]:
        return [table for target in group.targets for table in self.of_target(target)]

    def of_target(self, target: Target) -> list[Table]:
        satellite, entity, group = self._project.satellite_of(target), target.entity, target.group
        view = self._view(
            entity,
            entity.hub,
            satellite.name,
            f"The versions of {target.label} in the group {group.name}: {group.description}",
            (*target.columns, *VALIDITY, *ORIGIN),
            ("satellite", entity.ref, target.role or ""),
        )
        current, past = version_tables(view, names_of(target.key), satellite.current[1], satellite.past)
        return [past, view] if satellite.is_core else [current, past, view]

    def _hub_or_link(self, register: HubOrLink, entity: Entity, role: Atoms) -> Table:
        view = self._view(entity, register, register.table, register.description, register.columns, role)
        return replace(
            view, compares_sensitive_keys=any(classified.is_sensitive for classified in view.classes.values())
        )

    def _view(
        self, entity: Entity, register: HubOrLink, name: str, description: str, columns: Sequence[Column], role: Atoms
    ) -> Table:
        known, kind = self._catalog.classes_with_hashes(entity, register), "number" if register.numbers else "hash"
        key_type = INTEGER if register.numbers else DataType(Kind.CUSTOM, custom=self._dialect.d.HASH_TYPE)
        hashes = [
            Column(own, key_type, f"The {kind} of {', '.join(names_of(key))}.") for own, key in register.hashes.items()
        ]
        return Table(
            "ensemble",
            name,
            description,
            (*hashes, *columns, *AUDIT),
            A_VIEW,
            classes={column.name: known[column.name] for column in (*hashes, *columns) if known.get(column.name)},
            access=self._access,
            role=role,
            owner=entity.ref,
        )


def version_tables(satellite: Table, key: Names, current: str, past: str) -> tuple[Table, Table]:
    """Return the tables, with these names, of a satellite's current and past versions. Readers use the view."""
    columns, ends = tuple(column for column in satellite.columns if column.identity), VALID_TO

    def table(kind: str, name: str, own: tuple[Column, ...], indexes: tuple[Names, ...]) -> Table:
        return Table(
            satellite.schema,
            name,
            f"The {kind} versions in one satellite of {satellite.owner.name if satellite.owner else ''}.",
            own,
            indexes=indexes,
            classes={column: satellite.classes[column] for column in names_of(columns) if column in satellite.classes},
            access=replace(satellite.access, readers=()),
            role=(kind, *satellite.role[1:]),
            owner=satellite.owner,
        )

    return (
        table("current", current, (*columns, *VERSION), (key,)),
        table("past", past, (*columns, *VERSION, ends), (key, (ends.name,))),
    )


def member_columns(mart: Mart) -> tuple[Column, ...]:
    return (MEMBER_KEY, *mart.key_columns, *MEMBER_TIMES, INFERRED)


def masked_name(table: str) -> str:
    """Return the name of the view that masks a table. No name of the project has two underscores in a row."""
    start = table if len(table) <= 55 else f"{table[:48]}_{sha256(table.encode()).hexdigest()[:6]}"
    return f"{start}__masked"


def constraint_name(kind: str, table: str, columns: Names) -> str:
    return f"{kind}_{table[:48]}_{sha256(repr((table, columns)).encode()).hexdigest()[:8]}"


def _classified(columns: Iterable[Column], classes: Iterable[Classes]) -> dict[str, Classes]:
    return {column.name: own for column, own in zip(columns, classes, strict=True) if own}
