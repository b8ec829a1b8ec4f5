"""Reads the ledger, and makes the statements that change it. Those are committed with the data."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar, get_args

from dwa_core.errors import DwaError, TransientError
from dwa_core.generate.ddl import Ddl
from dwa_core.generate.dialect import Dialect
from dwa_core.generate.statements import Statement, Statements, of_kind
from dwa_core.generate.tables import Table
from dwa_core.ledger.clock import now
from dwa_core.ledger.commit import Claim, Commit, Restamp
from dwa_core.ledger.erasure_records import ErasedKey, Erasure, ErasureSecret, Swept
from dwa_core.ledger.queries import Query, query_all
from dwa_core.ledger.records import (
    FORMAT_VERSION,
    Announced,
    Applied,
    CheckResult,
    Decision,
    Definition,
    Delivery,
    Epoch,
    Failure,
    File,
    Header,
    PauseKind,
    Progress,
    Record,
    RejectedRow,
    Run,
    SharedRows,
    TaskRun,
)
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.naming import SCHEMAS
from dwa_core.project.spec.refs import PROJECT, Ref
from dwa_core.project.spec.types import BOOLEAN, INTEGER, TIMESTAMP, VARCHAR, DataType, Kind
from dwa_core.warehouse.interfaces import FolderChanges, Publication, Row, Session, WarehouseError

RECORDS = (
    *(Header, Epoch, Definition, File, SharedRows, Delivery, Applied, Run, Failure, RejectedRow),
    *(Progress, TaskRun, CheckResult, Decision, Announced),
    *(Erasure, ErasedKey, ErasureSecret, Swept),
)
"""Lists the record of each of the ledger's tables."""
R = TypeVar("R", bound=Record)

_ROWS_PER_INSERT = 1_000
_CLAIMED = (
    *("format_version", "fingerprint", "definition", "reason", "failed_at", "attempted"),
    *("last_file_id", "due_count", "waiting_count", "erasure_count"),
)
_TYPES = {
    int: INTEGER,
    bool: BOOLEAN,
    datetime: TIMESTAMP,
    float: DataType(Kind.DECIMAL, 12, 3),
    Decimal: DataType(Kind.DECIMAL),
}


class PausedError(DwaError):
    """The work waits until its definition is mended or rebuilt."""


class OtherProjectError(TransientError):
    """Another version of the project is deployed than the one that the work was planned with."""


class LedgerSql:
    """This makes the ledger's statements. Conditions are columns, each with its value or a list of values."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.macros = dialect.macros("ledger")

    def create(self) -> list[str | Statement]:
        """Return the statements that make the ledger. The header comes last, as it says that all the rest is there."""
        schemas = map(self.dialect.macros("ddl").create_schema, SCHEMAS)
        return [
            *of_kind("structure", [*schemas, self.dialect.d.create_stage()]),
            *Ddl(self.dialect).statements(map(table_of, RECORDS)),
            self.delete(Epoch),
            *self.insert([Epoch(PROJECT.kind, PROJECT.name, 0)]),
            *self.insert([Header(FORMAT_VERSION, "")]),
        ]

    def replace(self, records: Sequence[Record], gone: Iterable[Record] = ()) -> list[str]:
        """Return the statements that write records over those of the same key, and delete the others in `gone`."""
        written = set(map(_key, records))
        removed = [record for record in gone if _key(record) not in written]
        if self.dialect.can.has_transactions or not records:
            return self._delete_keys([*records, *removed]) + self.insert(records)
        return self._delete_keys(removed) + self._merge(records, records[0].KEY)

    def amend(self, changes: Iterable[tuple[R, R]]) -> Iterator[str]:
        """Yield the statements that write only what differs between each record as it was read, and as it should be.

        So what another writer has since put in its other columns stays.
        """
        alike: dict[frozenset[str], list[R]] = {}
        for old, new in changes:
            differing = frozenset(name for name, value in vars(new).items() if value != getattr(old, name))
            alike.setdefault(differing, []).append(new)
        for names, records in alike.items():
            kind = type(records[0])
            columns = [column for column in _columns(kind) if column.name in names or column.name in kind.KEY]
            for part in in_parts(records, _ROWS_PER_INSERT):
                rows = [[getattr(record, column.name) for column in columns] for record in part]
                yield self.macros.amend(kind.TABLE, columns, kind.KEY, rows)

    def insert_once(self, record: Record, key: Sequence[str]) -> list[str]:
        """Insert a record. Without transactions, an earlier try may have left it there already."""
        return self.insert([record]) if self.dialect.can.has_transactions else self._merge([record], key)

    def _merge(self, records: Sequence[Record], key: Sequence[str]) -> list[str]:
        kind = type(records[0])
        return [
            self.macros.merge(kind.TABLE, _columns(kind), key, [vars(record).values() for record in part])
            for part in in_parts(records, _ROWS_PER_INSERT)
        ]

    def _delete_keys(self, records: Sequence[Record]) -> list[str]:
        by_start: dict[tuple[object, ...], list[object]] = {}
        for key in map(_key, records):
            by_start.setdefault(key[:-1], []).append(key[-1])
        return [
            self.delete(type(records[0]), **dict(zip(records[0].KEY, (*start, list(part)), strict=True)))
            for start, ends in by_start.items()
            for part in in_parts(ends, 10 * _ROWS_PER_INSERT)
        ]

    def insert(self, records: Sequence[Record]) -> list[str]:
        return [
            self.macros.insert(records[0].TABLE, list(vars(records[0])), [vars(record).values() for record in part])
            for part in in_parts(records, _ROWS_PER_INSERT)
        ]

    def delete(self, record: type[Record], **conditions: object) -> str:
        return str(self.macros.delete(record.TABLE, **conditions))

    def restamp(self, refs: Collection[Ref], logged: Collection[Ref] = ()) -> list[str]:
        """Give new stamps to what a commit changes. `logged` are those whose changed keys are in their logs.

        This comes last in a commit: every writer takes the epochs last, as Snowflake locks whole tables.
        """
        return [self.macros.restamp(refs, logged)] if refs else []

    def replace_failure(self, failure: Failure) -> list[str]:
        return [self.delete_named(Failure, [failure.ref]), *self.insert([failure])]

    def forget_failure(self, claim: Claim) -> list[str]:
        return [self.delete_named(Failure, [claim.subject])] if claim.has_failed else []

    def delete_named(self, record: type[Record], refs: Collection[Ref]) -> str:
        return str(self.macros.delete_named(record.TABLE, refs))

    def update(self, record: type[Record], values: Mapping[str, object], **conditions: object) -> str:
        return str(self.macros.update(record.TABLE, values, **conditions))

    def query_of(self, record: type[Record], columns: Sequence[str] = (), **conditions: object) -> Query:
        """Return the query for some columns of a record, or for all."""
        names = columns or names_of(record)
        return Query(self.macros.select(record.TABLE, names, **conditions), names)

    def paused_query(self) -> Query:
        return self.query_of(Definition, ["kind", "name", "pause", "reason"], pause=list(get_args(PauseKind)))

    def claim_query(self, subject: Ref, others: Sequence[Ref] = ()) -> Query:
        return Query(self.macros.claim(subject, [subject, *others], now()), [*names_of(Epoch), *_CLAIMED])


class Ledger(LedgerSql):
    """This reads the ledger, and commits changes to it, through one session."""

    def __init__(self, session: Session, dialect: Dialect) -> None:
        super().__init__(dialect)
        self.session = session

    def header(self) -> Header | None:
        """Return the header, which may be of an earlier format; or None for a warehouse that has no ledger yet."""
        try:
            rows = self.select(Header, ["*"])
        except WarehouseError:
            # The catalog is slow to ask, so that waits for a doubt. The ledger may also have been made just now.
            rows = self.select(Header, ["*"]) if self.session.query(self.macros.exists()) else []
        if rows:
            _check_format(rows[0]["format_version"])
        return Header(**rows[0]) if rows else None

    def is_deployed(self, fingerprint: str) -> bool:
        """Return whether a project is known to be deployed whole, with no part that the engine has refused."""
        with suppress(WarehouseError):  # There may be no ledger, or one of an earlier format.
            return bool(self.session.query(self.macros.deployed(FORMAT_VERSION, fingerprint)))
        return False

    def query_all(self, *queries: Query) -> list[list[Row]]:
        """Return the rows of each query, with one statement where that costs less."""
        return query_all(self.session, self.dialect, queries)

    def claim(
        self, subject: Ref, fingerprint: str | None = None, others: Sequence[Ref] = (), watched: Sequence[Ref] = ()
    ) -> Claim:
        """Read the epochs that a writer needs. It does so before any other read, and commits with the result."""
        rows = self.session.query(self.claim_query(subject, [*others, *watched]).sql)
        return claim_in(rows, subject, fingerprint, watched)

    def commit(
        self,
        statements: Statements,
        claim: Claim | None = None,
        *,
        publications: Sequence[Publication] = (),
        folders: FolderChanges | None = None,
        repair_from: int | None = None,
        restamp: Restamp | None = None,
        is_idempotent: bool = False,
    ) -> None:
        """Make a change, as `Commit` describes."""
        commit = Commit(self.session, self.dialect, claim, publications, folders, repair_from, restamp, is_idempotent)
        commit.run(statements)

    def select(self, record: type[Record], columns: list[str], **conditions: object) -> list[Row]:
        return self.session.query(self.macros.select(record.TABLE, columns, **conditions))

    def distinct(self, record: type[Record], columns: list[str], **conditions: object) -> set[tuple[Any, ...]]:
        _, batches = self.session.stream(self.macros.select(record.TABLE, columns, **conditions))
        return {row for batch in batches for row in map(tuple, batch)}

    def read(self, record: type[R], **conditions: object) -> list[R]:
        return [record(**row) for row in self.select(record, ["*"], **conditions)]

    def pause(self, claim: Claim, cause: str) -> PausedError:
        """Pause a source or a group whose addition turns out to take loaded rows away."""
        reason = (
            f"in {claim.subject}, an addition does not suit what is loaded: {cause} "
            "Mend that and rerun it, or run `dwa deploy --rebuild`."
        )
        subject = claim.subject
        self.commit(
            [self.update(Definition, {"pause": "addition", "reason": reason}, kind=subject.kind, name=subject.name)],
            claim,
        )
        return PausedError(reason)

    def paused(self) -> dict[Ref, Definition]:
        """Read the definitions that are paused, without their shapes."""
        return paused_in(self.session.query(self.paused_query().sql))

    def page(self, record: type[R], order: str, limit: int, offset: int, **conditions: object) -> list[R]:
        sql = self.macros.page(record.TABLE, order, limit, offset, **conditions)
        return [record(**row) for row in self.session.query(sql)]

    def related_files(self, source: str, files: Sequence[File]) -> list[File]:
        """Read all versions of these paths, and of each path in a delivery that they can change, oldest first."""
        paths, times = [file.path for file in files], {file.delivery_time for file in files}
        since = min(file.modified_at for file in files)
        sql = self.macros.related_files(source, paths, times, since, files[0].contract)
        return [File(**row) for row in self.session.query(sql)]


def claim_in(rows: list[Row], subject: Ref, fingerprint: str | None, watched: Sequence[Ref] = ()) -> Claim:
    """Return the claim that the rows of `claim_query` give."""
    first = rows[0]
    _check_format(first["format_version"])
    if fingerprint and first["fingerprint"] != fingerprint:
        raise OtherProjectError("Another version of the project is deployed than the one in use here.")
    if first["reason"]:
        raise PausedError(first["reason"])
    epochs = [Epoch(**{column.name: row[column.name] for column in fields(Epoch)}) for row in rows]
    return Claim(
        subject,
        {epoch.ref: epoch for epoch in epochs if epoch.ref not in watched},
        first["definition"],
        first["failed_at"] is not None,
        first["attempted"],
        first["last_file_id"],
        first["due_count"] > 0,
        first["erasure_count"] or 0,
        {epoch.ref: epoch for epoch in epochs if epoch.ref in watched},
        first["waiting_count"] > 0,
    )


def paused_in(rows: list[Row]) -> dict[Ref, Definition]:
    """Return the definitions that the rows of `paused_query` give."""
    return {Ref(row["kind"], row["name"]): Definition(shape=None, **row) for row in rows}


def names_of(record: type[Record]) -> list[str]:
    return [field.name for field in fields(record)]


def table_of(record: type[Record]) -> Table:
    indexes = tuple(filter(None, (record.KEY, *record.INDEXES)))
    return Table("dwa", record.TABLE, " ".join((record.__doc__ or "").split()), _columns(record), indexes=indexes)


def in_parts(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _key(record: Record) -> tuple[object, ...]:
    return tuple(getattr(record, name) for name in record.KEY)


def _columns(record: type[Record]) -> tuple[Column, ...]:
    return tuple(Column(field.name, _type_of(field.type)) for field in fields(record))


def _type_of(annotation: Any) -> DataType:
    return next((_TYPES[kind] for kind in (annotation, *get_args(annotation)) if kind in _TYPES), VARCHAR)


def _check_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise DwaError(
            f"The warehouse has format version {version}, and this DWA knows version {FORMAT_VERSION}. Upgrade DWA."
        )
