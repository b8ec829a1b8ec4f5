"""Copies a part of the real warehouse, as it is deployed, into an empty scratch warehouse."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path

from dwa_core.deploy.existing import ExistingTables
from dwa_core.errors import TransientError
from dwa_core.generate.ddl import Ddl
from dwa_core.generate.statements import Statement
from dwa_core.generate.tables import Table
from dwa_core.ledger import records
from dwa_core.ledger.ledger import RECORDS, Ledger, table_of
from dwa_core.ledger.records import Epoch, Record
from dwa_core.ledger.services import Services
from dwa_core.ledger.shapes import Shape
from dwa_core.ledger.views import with_views
from dwa_core.project.spec.naming import SCHEMAS
from dwa_core.project.spec.refs import PROJECT, Ref
from dwa_core.warehouse.prefixes import as_written

# Logs, and what would tell the copy that it is deployed or has failed.
_LEFT_OUT = (
    *(records.Header, records.Run, records.Failure, records.TaskRun),
    *(records.CheckResult, records.Decision, records.Announced),
)


class UnsettledError(TransientError):
    """A load changed the tables while they were being copied."""

    def __init__(self) -> None:
        super().__init__("Loads changed the tables while they were copied. Try again when fewer files land.")


def without_grants(table: Table) -> Table:
    return replace(table, access=replace(table.access, readers=(), unmasked=()))


def copy_warehouse(real: Services, scratch: Services, shapes: Mapping[Ref, Shape]) -> None:
    """Copy the tables of these definitions with their part of the ledger, all as of one moment."""
    dialect = scratch.dialect
    sql = dialect.macros("trials")
    tables = [without_grants(table) for shape in with_views(shapes, dialect).values() for table in shape.tables]
    with real.ledger() as origin, scratch.ledger() as copy:
        copy.commit([*copy.create(), copy.delete(Epoch)])
        queries = [
            (table, sql.select_rows(table, "1 = 1")) for table in tables if not table.query and not table.is_folder
        ]
        for record in (record for record in RECORDS if record not in _LEFT_OUT):
            queries.append((table_of(record), sql.select_rows(table_of(record), _rows_about(origin, record, shapes))))
        epochs = _epochs(origin, shapes)
        if dialect.can.keeps_files:
            _link_folders(real, scratch, [table.name for table in tables if table.is_folder])
        copy.commit([*_sequence(origin, tables), *Ddl(dialect).statements(tables)])
        copy.commit(list(_copy_statements(real, scratch, origin, queries)))
        copy.session.run(filter(None, (dialect.d.analyze(dialect.d.named(table)) for table, _ in queries)))
        # The epochs are copied last. Every writer advances them, so no other table can be newer than they are.
        if _epochs(copy, shapes) != epochs:
            raise UnsettledError


def _copy_statements(
    real: Services, scratch: Services, origin: Ledger, queries: list[tuple[Table, str]]
) -> Iterator[str]:
    """Yield the statements that fill the copies: directly on a server, and through Parquet files on DuckDB."""
    sql, d = scratch.dialect.macros("trials"), scratch.dialect.d
    queries = sorted(queries, key=lambda query: query[0] == table_of(Epoch))
    if not scratch.dialect.can.keeps_files:
        yield from filter(None, [d.one_snapshot()])
        ours, theirs = scratch.warehouse.prefix, real.warehouse.prefix
        yield from (
            as_written(f"{ours.applied(sql.insert_into(table))}\n{theirs.applied(rows)}") for table, rows in queries
        )
        return
    scratch.scratch.mkdir(parents=True, exist_ok=True)
    with origin.session.read_only():
        for number, (table, rows) in enumerate(queries):
            origin.session.run([sql.export(rows, path := (scratch.scratch / f"copy_{number}.parquet").as_posix())])
            yield f"{sql.insert_into(table)}\n{sql.exported(path)}"


def _rows_about(ledger: Ledger, record: type[Record], refs: Mapping[Ref, Shape]) -> str:
    """Return the condition on the rows of a ledger table that are about these definitions."""
    columns = {field.name for field in fields(record)}
    if issubclass(record, records.Named):
        return str(ledger.macros.named([PROJECT, *refs]))
    for column, kinds in (("source", ["source"]), ("mapping_group", ["group"]), ("name", ["source", "mart", "task"])):
        if column in columns:
            return str(ledger.macros.matching({column: [ref.name for ref in refs if ref.kind in kinds]}))
    return "1 = 1"


def _epochs(ledger: Ledger, refs: Mapping[Ref, Shape]) -> set[Epoch]:
    return {epoch for epoch in ledger.read(Epoch) if epoch.ref in refs}


def _sequence(origin: Ledger, tables: list[Table]) -> Iterator[Statement]:
    """Yield the statement that lets the copy's surrogate keys go on from the highest real one."""
    if numbers := [table for table in tables if table.is_numbers]:
        sql = origin.dialect.macros("trials")
        (highest,) = origin.session.query(sql.highest_number(numbers))
        yield Statement(sql.continue_sequence(highest["number"] or 0), "structure")


def _link_folders(real: Services, scratch: Services, names: list[str]) -> None:
    """Link the Published files into the scratch warehouse. They are never changed in place, so links will do."""

    def link(origin: str, copy: str) -> None:
        try:
            os.link(origin, copy)
        except OSError:
            shutil.copy(origin, copy)

    origin, copy = (Path(services.warehouse.published_location) for services in (real, scratch))
    for name in (name for name in names if (origin / name).is_dir()):
        shutil.copytree(origin / name, copy / name, copy_function=link)


def copy_others(real: Services, scratch: Services, named: Collection[tuple[str, str]]) -> None:
    """Copy those of the named tables that tasks or people have made, where the scratch warehouse cannot see them."""
    dialect, is_apart = scratch.dialect, scratch.dialect.can.keeps_files
    named = {name for name in named if name[0] != "dwa" and (is_apart or name[0] in SCHEMAS)}
    if not named:
        return
    sql, ddl = dialect.macros("trials"), dialect.macros("ddl")
    with real.ledger() as origin, scratch.ledger() as copy:
        existing, prefix = ExistingTables(copy.session, dialect), real.dialect.schema_prefix
        # The schema and name that each has in the real warehouse, by those that SQL gives it.
        places = {name: (prefix * (name[0] in SCHEMAS) + name[0], name[1]) for name in named}
        rows = origin.session.query(sql.tables_in(sorted({schema for schema, _ in places.values()})))
        views = {
            (row["view_schema"].lower(), row["view_name"].lower()) for row in origin.session.query(dialect.d.views())
        }
        found = {(row["table_schema"], row["table_name"]) for row in rows} - views
        for number, (name, place) in enumerate(sorted(places.items())):
            if place not in found or existing.has(table := Table(*name, "", ())):
                continue
            if is_apart:
                path = (scratch.scratch / f"other_{number}.parquet").as_posix()
                origin.session.run([sql.export(sql.all_rows(*name), path)])
                copy.session.run([ddl.create_schema(table.schema), sql.import_table(table, path)])
            else:
                table = replace(table, schema=dialect.schema_prefix + table.schema)
                copy.session.run([as_written(ddl.copy_table(table, Table(*place, "", ())))])
