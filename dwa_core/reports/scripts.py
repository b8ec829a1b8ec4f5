"""Writes all DDL and load SQL of a project as scripts, with no connection to the warehouse."""

from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from dwa_core.errors import InvalidCallError, UnknownNameError
from dwa_core.generate.batch import Audit, Batch, Effect
from dwa_core.generate.ddl import Ddl
from dwa_core.generate.dialect import DIALECTS, Dialect
from dwa_core.generate.load import LoadSql
from dwa_core.generate.statements import Statements, as_statement
from dwa_core.ledger.ledger import LedgerSql
from dwa_core.ledger.records import Applied
from dwa_core.ledger.shapes import wanted_shapes
from dwa_core.ledger.views import with_views
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Group
from dwa_core.project.spec.engines import Access, sql_dialect
from dwa_core.project.spec.naming import SCHEMAS, stored_name, words
from dwa_core.project.spec.problems import suggestion
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.variables import expanded
from dwa_core.warehouse.engines import database_file, files_folder
from dwa_core.warehouse.prefixes import SchemaPrefix


def offline_dialect(project: Project, name: str | None) -> Dialect:
    name = name or project.settings.target.type
    if name not in DIALECTS:
        raise InvalidCallError(f'There is no dialect "{name}". {suggestion(name, DIALECTS)}')
    prefix = expanded(project.settings.target.schema_prefix).lower()
    location = files_folder(database_file(project.settings, project.folder), prefix) / "published"
    return Dialect(name, location.as_posix(), is_for_scripts=True, schema_prefix=prefix)


def scripts(project: Project, dialect: Dialect) -> dict[str, str]:
    """Return the scripts by file name. They are to be run in the order of those names."""
    ddl, access = Ddl(dialect), Access.of(project.settings.target)
    tables = [
        table for shape in with_views(wanted_shapes(project, dialect), dialect).values() for table in shape.tables
    ]
    views = [table for table in tables if table.query and table.schema != "published"]
    ddl_script = partial(_ddl_script, dialect)
    files = {"ddl/0_ledger.sql": ddl_script("The schemas, and the ledger's tables.", LedgerSql(dialect).create())}
    for number, schema in enumerate(SCHEMAS, 1):
        if own := [table for table in tables if table.schema == schema and not table.is_folder and table not in views]:
            statements = [*ddl.statements(own), *ddl.schema_grants([schema], (*access.readers, *access.unmasked))]
            files[f"ddl/{number}_{schema}.sql"] = ddl_script(f"The {schema} layer.", statements)
    if views:
        files["ddl/6_views.sql"] = ddl_script("Satellites, hubs, links and histories.", ddl.statements(views))
    flat = [source for source in project.sources.values() if len(source.levels) == 1]
    if flat and (registration := dialect.d.registration(flat)):
        files["ddl/9_register.sql"] = script("Registers rows that are copied in by other means.", [registration])
    for group in project.groups.values():
        name = f"load/{'_'.join(words(group.name))}"
        while f"{name}.sql" in files:
            name += "_"
        if group.targets:
            files[f"{name}.sql"] = load_script(project, dialect, group)
    return _prefixed(files, dialect)


def load_script(project: Project, dialect: Dialect, group: Group) -> str:
    """Return a script that replays all accepted deliveries of a group."""
    is_atomic = dialect.can.has_transactions
    sql, ledger = LoadSql(dialect, project, group, Batch(is_repair=not is_atomic)), LedgerSql(dialect)
    statements = [
        dialect.d.script_start(stored_name(group.name)),
        *sql.stage_rows(),
        *sql.stage_changes(),
        dialect.d.BEGIN * is_atomic,
        *sql.write([Effect()] * len(sql.steps), Audit(None, None)),
        ledger.delete(Applied, mapping_group=group.name, status="loaded"),
        ledger.macros.mark_scripted(
            group.name, Batch(work_prefix=dialect.can.work_prefix).work("batch"), datetime.min, datetime.max
        ),
        *ledger.restamp([group.ref, *(Ref("object", name) for name in project.written_by(group))]),
        ledger.macros.stop_all(),
        "COMMIT" * is_atomic,
        dialect.d.script_end(stored_name(group.name)),
    ]
    title = (
        f"The group {' '.join(group.name.split())}: replays every accepted delivery that it does not hold.\n"
        "-- Rejected rows are left out, but no delivery is held here; the next `dwa run` gives those verdicts."
    )
    return script(title, statements)


def object_sql(project: Project, name: str, dialect: str | None) -> dict[str, str]:
    """Return the DDL of an object's tables, and the load of each group that describes it, by title."""
    if not (entity := project.entities.get(name)):
        raise UnknownNameError(f'There is no object "{name}". {suggestion(name, project.entities)}')
    sql = offline_dialect(replace(project, folder=Path()), dialect)
    groups = [
        project.groups[group_name]
        for group_name in dict.fromkeys(target.group.name for target in project.targets_of(entity))
    ]
    shapes = with_views(wanted_shapes(project, sql), sql).values()
    own = [table for shape in shapes for table in shape.tables if table.owner == entity.ref]
    loads = {f"Load by {group.name}": load_script(project, sql, group) for group in groups}
    tables = _ddl_script(sql, f"The tables of {' '.join(name.split())}.", Ddl(sql).statements(own))
    return _prefixed({"Tables": tables} | loads, sql)


def _prefixed(texts: dict[str, str], dialect: Dialect) -> dict[str, str]:
    prefix = SchemaPrefix(dialect.schema_prefix, sql_dialect(dialect.name))
    return {name: prefix.applied(text) for name, text in texts.items()}


def _ddl_script(dialect: Dialect, title: str, statements: Statements) -> str:
    """Return a script of DDL, in which each statement is a batch of its own if the engine has batches.

    A load's script is one batch as a whole, so that an error stops it.
    """
    end = dialect.d.END_OF_BATCH
    return script(title, [dialect.d.SETTINGS if end else "", *statements], end)


def script(title: str, statements: Statements, end: str = "") -> str:
    texts = (as_statement(statement).sql.strip() for statement in statements if statement)
    return f"-- {title}\n\n" + "".join(f"{text};{end}\n\n" for text in texts).removesuffix("\n")
