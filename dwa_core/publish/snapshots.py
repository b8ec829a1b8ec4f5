"""Takes a snapshot of a source that is a table. Its rows never leave the warehouse."""

import json
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from dwa_core.errors import DwaError
from dwa_core.ledger.clock import now
from dwa_core.ledger.commit import Claim
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.masking import safe_error
from dwa_core.ledger.records import File
from dwa_core.ledger.services import Services, TakenIn
from dwa_core.ledger.source_facts import reading_stamp
from dwa_core.project.resolve.published import Field, Published
from dwa_core.project.spec.columns import column_for, missing_column
from dwa_core.publish.rounds import fetched, is_due
from dwa_core.publish.settlement import Settlement, claim_source
from dwa_core.warehouse.interfaces import Publication, WarehouseError


def take_snapshot(services: Services, published: Published) -> None:
    """Take a snapshot if one is due, so that a repeated message takes no second one."""
    source, started = published.source, time.monotonic()
    with services.locks.hold([str(source.ref)]), services.ledger() as ledger:
        claim = claim_source(services, ledger, source)
        if not is_due(ledger, claim, source):
            return
        try:
            with services.observer.working(f"reading {source.name}"):
                file = _Snapshot(services, published, ledger, claim).commit()
        except WarehouseError as error:
            reason = safe_error(services.project, error)
            raise DwaError(f"its table cannot be read: {reason}. Check its name, its types and the grants.") from None
    services.observer.report(TakenIn(source.name, [file], time.monotonic() - started))


class _Snapshot:
    def __init__(self, services: Services, published: Published, ledger: Ledger, claim: Claim) -> None:
        self._services, self._published, self._source = services, published, published.source
        self._ledger, self._session, self._claim = ledger, ledger.session, claim
        self._sql, self._d, self._id = services.dialect.macros("snapshots"), services.dialect.d, claim.last_file_id + 1
        self._rows = f"{services.dialect.can.work_prefix}dwa_snapshot_0"

    def commit(self) -> File:
        ledger, source, level, at = self._ledger, self._source, self._published.records, now()
        path, found = f"{source.name}/{at:%Y-%m-%dT%H:%M:%S.%f}", json.dumps([field.key for field in source.fields])
        file = File(source.name, self._id, path, at, "", at, at, False, path, reading_stamp(source), self._id)
        file = replace(file, rows_read=self._stage(), fields_found=found, status="accepted")
        claim, settlement = self._claim, Settlement.of_some(source, [], [file])
        last = fetched(ledger, claim, source, at)
        if not self._services.dialect.can.keeps_files:
            settlement.commit(
                ledger,
                claim,
                [self._sql.unpublish(level, self._id), self._sql.publish(level, self._rows, self._id)],
                last,
            )
            return file
        self._services.scratch.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self._services.scratch) as scratch:
            self._session.run([self._sql.export(level, self._rows, (rows := Path(scratch) / "rows").as_posix())])
            settlement.commit(ledger, claim, [], last, [Publication(self._published, self._id, path, {(): rows}, None)])
        return file

    def _stage(self) -> int:
        """Copy the table into a work table, and return the number of rows."""
        sql, origin = self._sql, self._services.project.table_of(self._source)
        synonym = self._services.project.settings.naming.ensemble_table("synonym", self._source.name)
        names, _ = self._session.stream(sql.no_rows(origin))
        rows = self._d.work_table(
            self._rows, sql.typed(synonym, [(field, _column(field, names)) for field in self._published.fields])
        )
        (summary,) = self._session.query(
            sql.summary(self._rows), [sql.drop_synonym(synonym), sql.create_synonym(synonym, origin), rows]
        )
        if rounded := summary["rounded"]:
            raise DwaError(
                f"a value of {rounded} would be rounded or cut. Give it a dataType that holds it, or round: true."
            )
        return int(summary["row_count"])


def _column(field: Field, names: list[str]) -> str:
    if not (name := column_for(field.spec.spellings, names)):
        raise missing_column(field.key, names)
    return name
