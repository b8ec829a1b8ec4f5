"""Brings a ledger of an earlier format to today's, in steps that can each be made again after a crash.

1. The header takes the new format, with no fingerprint. That stops the earlier release, and marks this as begun.
2. Where DDL cannot be rolled back, the tables that are to be made anew are copied or set aside.
3. They are made anew from those, and the header gets an empty fingerprint, so that a deploy follows.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import MISSING, fields, replace
from pathlib import Path

from dwa_core.deploy.existing import ExistingTables
from dwa_core.deploy.format_1.ensemble import EnsembleConversion
from dwa_core.deploy.format_1.records import TABLES, LedgerUpgrade
from dwa_core.deploy.format_1.shapes import READING, ref_of
from dwa_core.generate.ddl import Ddl
from dwa_core.generate.dialect import Dialect
from dwa_core.generate.statements import Statement, of_kind
from dwa_core.generate.tables import Table
from dwa_core.ledger.ledger import RECORDS, Ledger, table_of
from dwa_core.ledger.records import FORMAT_VERSION, Delivery, Epoch, Failure, File, Header, Record, RejectedRow, Run
from dwa_core.ledger.services import Services
from dwa_core.local_sql import local_duckdb
from dwa_core.warehouse.duckdb import DuckDBSession
from dwa_core.warehouse.interfaces import Row
from dwa_core.warehouse.prefixes import SchemaPrefix


def migrate(services: Services, ledger: Ledger) -> None:
    dialect, ddl, existing = ledger.dialect, Ddl(ledger.dialect), ExistingTables(ledger.session, ledger.dialect)
    if ledger.read(Header)[0].format_version < FORMAT_VERSION:
        ledger.commit(
            [ledger.update(Header, {"format_version": FORMAT_VERSION, "fingerprint": None}), ledger.macros.stop_all()]
        )
    upgrade, rows = _upgrade(services, ledger)
    ensemble = EnsembleConversion(upgrade.shapes, dialect)
    missing = [name for name in TABLES if not existing.has(_copy(name))]
    # The copies come last, so once they are there, all that is to be set aside is.
    first = ensemble.setting_aside(existing) if missing else []
    if dialect.can.ddl_commits:
        copies = (dialect.macros("ddl").copy_table(_copy(name), _table(name)) for name in missing)
        ledger.commit([*first, *of_kind("once", copies)])
        first, existing = [], ExistingTables(ledger.session, dialect)
    remade = [table_of(record) for record in RECORDS if record.TABLE in TABLES or not existing.has(table_of(record))]
    statements = [
        *first,
        *ensemble.statements(existing),
        *ddl.drop(map(_table, TABLES)),
        *ddl.statements(remade),
        *_with_new_columns(ledger, existing),
        *_filling(ledger, upgrade, rows),
        ledger.update(Header, {"fingerprint": ""}),
    ]
    ledger.commit(statements)
    ledger.commit(ddl.drop(map(_copy, TABLES if dialect.can.ddl_commits else ())))


@contextmanager
def migrated_copy(services: Services, ledger: Ledger) -> Iterator[Ledger]:
    """Give a ledger in memory that has what a plan and the status read, as the migration would leave it."""
    upgrade, rows = _upgrade(services, ledger)
    runs = [
        Run(0, row["mapping_group"], None, row["started_at"], 0, "loaded")
        for row in ledger.session.query(ledger.macros.latest_runs())
    ]
    bad = ledger.distinct(RejectedRow, ["DISTINCT source", "content_id", "field", "mapping_group"])
    with local_duckdb() as connection:
        copy = Ledger(DuckDBSession(connection, Path("nowhere"), SchemaPrefix()), Dialect("duckdb", ""))
        header = replace(ledger.read(Header)[0], format_version=FORMAT_VERSION, fingerprint="")
        rejected = [
            RejectedRow(source, number, "", 0, field, None, "", group, None) for source, number, field, group in bad
        ]
        copied = [*copy.insert([header]), *copy.insert(_files(ledger)), *copy.insert(runs), *copy.insert(rejected)]
        copy.commit([*copy.create(), copy.delete(Header), copy.delete(Epoch), *copied, *_filling(copy, upgrade, rows)])
        yield copy


def _upgrade(services: Services, ledger: Ledger) -> tuple[LedgerUpgrade, dict[str, list[Row]]]:
    existing, select = ExistingTables(ledger.session, ledger.dialect), ledger.macros.select
    rows = {
        name: ledger.session.query(select(_copy(name).name if existing.has(_copy(name)) else name, ["*"]))
        for name in TABLES
    }
    return LedgerUpgrade(services, rows, _files(ledger), ledger.read(Header)[0].environment), rows


def _files(ledger: Ledger) -> list[File]:
    """Read the ledger's files. A column that was only just added, or that a script left out, has its default."""
    defaults = _defaults(File)
    return [
        File(**row | {name: default for name, default in defaults.items() if row.get(name) is None})
        for row in ledger.select(File, ["*"])
    ]


def _with_new_columns(ledger: Ledger, existing: ExistingTables) -> Iterator[str | Statement]:
    """Give the statements that add columns to the tables which stay, as views stand on them."""
    added = {
        record: [column for column in table_of(record).columns if column.name not in present]
        for record in RECORDS
        if record.TABLE not in TABLES and (present := existing.columns_of(table_of(record)))
    }
    yield from of_kind(
        "structure",
        (ledger.dialect.d.add_column(table_of(record), column) for record, own in added.items() for column in own),
    )
    yield ledger.macros.fill_defaults(File.TABLE, _defaults(File))


def _filling(ledger: Ledger, upgrade: LedgerUpgrade, rows: dict[str, list[Row]]) -> Iterator[str]:
    for source, contracts in upgrade.current.items():
        yield ledger.update(File, {"contract": READING}, source=source, contract=sorted(contracts))
        if approved := sorted(upgrade.approved[source]):
            yield ledger.update(File, {"decision": "approved"}, source=source, file_id=approved)
    failures = [
        Failure(*ref_of(row["subject"])[:2], row["reason"], row["failed_at"], row["retry_at"])
        for row in rows["failures"]
    ]
    yield ledger.delete(Delivery)
    for records in (
        upgrade.deliveries,
        upgrade.definitions,
        upgrade.epochs,
        upgrade.applied,
        upgrade.progress,
        failures,
    ):
        yield from ledger.insert(records)


def _defaults(record: type[Record]) -> Row:
    return {field.name: field.default for field in fields(record) if field.default not in (MISSING, None)}


def _table(name: str) -> Table:
    return Table("dwa", name, "", ())


def _copy(name: str) -> Table:
    return _table(f"format_1_{name}")
