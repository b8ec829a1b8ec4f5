"""Collects what the site says of each source, object, mart and check: no rows, and no settings of `dwa.yaml`."""

from collections.abc import Iterator
from dataclasses import field

from dwa_core.exports.tables import PublicTable, checks_by_table, public_tables
from dwa_core.frozen import frozen
from dwa_core.generate.dialect import Dialect
from dwa_core.project.resolve.classes import Classes
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.published import Published
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.followup import Check
from dwa_core.project.spec.refs import Ref
from dwa_core.reports.lineage import KINDS, End

_PATTERNS = {
    "incremental": "A key stays until a source deletes it.",
    "full": "Each delivery lists all keys. One that it leaves out is deleted.",
    "dayspan": "Each delivery has all rows of its days.",
    "transaction": "Rows are added, and never change.",
    "none": "It is not loaded.",
}
_CHECK_SETTINGS = {
    "column": "Column",
    "columns": "Columns",
    "values": "Accepted values",
    "min": "At least",
    "max": "At most",
    "pattern": "Pattern",
    "where": "Where",
    "warn_above": "Warns above",
    "fail_above": "Fails above",
    "schedule": "Schedule",
    "dependencies": "Runs after",
}


@frozen
class ColumnEntry:
    name: str
    type: str
    """This is empty where only the engine knows the type."""
    description: str
    classes: Classes
    is_key: bool = False
    is_technical: bool = False
    note: str = ""
    stored: str = ""
    """For a source's field, this names its table and column."""


@frozen
class Relation:
    to: str
    columns: tuple[str, ...]
    text: str


@frozen
class Entry:
    """Describes one page of the site."""

    id: str
    kind: str
    name: str
    description: str
    section: str = ""
    """This is an object's subject area, a mart's kind, a source's system or a check's type."""
    facts: dict[str, str] = field(default_factory=dict)
    tables: dict[str, str] = field(default_factory=dict)
    """This says what each table holds, by its name in the warehouse."""
    columns: list[ColumnEntry] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    subject: str | None = None
    """For a built-in check, this is the id of the entry that it looks at."""
    sql: str | None = None


def id_of(thing: Ref | End) -> str:
    return f"{thing.kind}/{thing.name}" if isinstance(thing, Ref) else f"{KINDS[thing.layer]}/{thing.table}"


def entries_of(project: Project, dialect: Dialect) -> list[Entry]:
    tables: dict[Ref, list[PublicTable]] = {}
    for public in public_tables(project, dialect):
        tables.setdefault(public.owner, []).append(public)
    subjects = {check.name: id_of(owner) for owner, owned in checks_by_table(project).items() for check in owned}
    checks = (node.spec for node in project.graph.nodes.values() if isinstance(node.spec, Check))
    prefix = dialect.schema_prefix
    return [
        *(_mart(project, public[0], prefix) for owner, public in tables.items() if owner.kind == "mart"),
        *(_object(project, public[0], public[1], prefix) for owner, public in tables.items() if owner.kind == "object"),
        *(_source(published, prefix) for published in project.sources.values()),
        *(_check(check, subjects.get(check.name)) for check in checks),
    ]


def _object(project: Project, core: PublicTable, history: PublicTable, prefix: str) -> Entry:
    entity = project.entities[core.owner.name]
    spec, targets = project.objects.get(entity.name), project.targets_of(entity)
    verbs = {(relation.to, relation.name): relation.description for relation in spec.relations} if spec else {}
    for join in core.joins:
        parent = project.objects.get(join.parent.name)
        for relation in parent.relations if parent else ():
            if relation.relation_role == "parent" and relation.to == entity.name:
                verbs.setdefault((join.parent.name, relation.name), relation.description)
    in_core = {column.name for column in core.table.columns}
    in_history = {column.name for column in history.table.columns}
    columns = [
        *(
            _column(core, column, "" if column.name in in_history else "not in history")
            for column in core.table.columns
        ),
        *(
            _column(history, column, "only in history")
            for column in history.table.columns
            if column.name not in in_core
        ),
    ]
    return Entry(
        id_of(entity.ref),
        "object",
        entity.name,
        entity.description,
        (spec and spec.subject_area) or "",
        _given(
            {
                "Loading": " ".join(dict.fromkeys(_PATTERNS[target.pattern] for target in targets)),
                "Loaded by": ", ".join(dict.fromkeys(target.group.name for target in targets)) or "No group",
            }
        ),
        {
            prefix + core.table.full_name: "The current row of each key.",
            prefix + history.table.full_name: "Every version, from dwa_valid_from until dwa_valid_to.",
        },
        columns,
        [
            Relation(id_of(join.parent), join.columns, join.role or verbs.get((join.parent.name, join.role), ""))
            for join in core.joins
        ],
    )


def _mart(project: Project, public: PublicTable, prefix: str) -> Entry:
    mart = project.marts[public.owner.name]
    spec, technical = mart.spec, {output.column.name for output in mart.technical}
    notes = {output.column.name: "business key" for output in mart.key if mart.surrogate}
    notes |= {output.column.name: "type 2" for output in mart.values if output.is_versioned}
    has_versions = any(output.is_versioned for output in mart.values)
    grain = "version of a member" if has_versions else {"dimension": "member", "date": "day"}.get(spec.kind)
    return Entry(
        id_of(mart.ref),
        "mart",
        mart.name,
        spec.description,
        spec.kind,
        _given({"Built on": spec.from_, "Period": spec.every, "From": spec.start, "Through": spec.end}),
        {prefix + public.table.full_name: f"One row for each {grain or ' and '.join(public.key)}."},
        [_column(public, column, notes.get(column.name, ""), column.name in technical) for column in mart.columns],
        [Relation(id_of(join.parent), join.columns, "") for join in public.joins],
        sql=spec.sql,
    )


def _column(public: PublicTable, column: Column, note: str, is_technical: bool = False) -> ColumnEntry:
    is_dwa_column = column.name.startswith("dwa_")
    return ColumnEntry(
        column.name,
        "" if column.name in public.estimated else str(column.type),
        column.description,
        public.table.classes.get(column.name, Classes()),
        column.name in public.key and not is_dwa_column,
        is_technical or is_dwa_column,
        note,
    )


def _source(published: Published, prefix: str) -> Entry:
    source, levels = published.source, published.levels
    hours = source.expect_every and f"{source.expect_every.total_seconds() / 3600:g}"
    return Entry(
        id_of(source.ref),
        "source",
        source.name,
        source.description,
        "" if source.system == "default" else source.system,
        _given(
            {
                "Files": source.path,
                "Snapshots": source.full_path,
                "Table": source.table,
                "Extracted from": source.extract and source.extract.origin,
                "Expected every": hours and ("hour" if hours == "1" else f"{hours} hours"),
            }
        ),
        {
            f"{prefix}published.{level.table}": f"The elements of {level.label}." if steps else "The accepted rows."
            for steps, level in levels.items()
        },
        [
            ColumnEntry(
                source_field.key,
                str(source_field.column.type),
                source_field.column.description,
                Classes.of([source_field]),
                stored=f"{levels[source_field.level].table}.{source_field.column.name}"
                if source_field.column.name != source_field.key
                else "",
            )
            for source_field in published.fields
        ],
    )


def _check(check: Check, subject: str | None) -> Entry:
    def facts() -> Iterator[tuple[str, object]]:
        for key, label in _CHECK_SETTINGS.items():
            yield label, ", ".join(value) if isinstance(value := getattr(check, key), tuple) else value
        if other := check.against:
            yield "Against", ".".join(filter(None, (other.layer, other.table, other.column)))

    ref = Ref("check", check.name)
    return Entry(
        id_of(ref),
        "check",
        check.name,
        check.description,
        check.type,
        _given(dict(facts())),
        subject=subject,
        sql=check.sql,
    )


def _given(facts: dict[str, object]) -> dict[str, str]:
    return {label: str(value) for label, value in facts.items() if value}
