"""Measures a check. Whatever happens, the result is a row that reports it."""

import time
from dataclasses import field
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from itertools import islice
from statistics import median
from typing import Any, Literal
from zoneinfo import ZoneInfo

from dwa_core.errors import DwaError, TransientError
from dwa_core.frozen import frozen
from dwa_core.ledger.clock import now
from dwa_core.ledger.json_text import as_json
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.masking import Masks, safe_error
from dwa_core.ledger.records import CheckResult, Delivery
from dwa_core.ledger.services import Services
from dwa_core.ledger.shown import shown
from dwa_core.project.marts.zones import zones_of_table
from dwa_core.project.resolve.catalog import Catalog, CatalogTable
from dwa_core.project.resolve.graph import Node
from dwa_core.project.resolve.statements import single_query
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.followup import Check, Subject
from dwa_core.project.spec.source import MASK
from dwa_core.project.spec.technical_columns import DELIVERY_TIME, PATH, ROW
from dwa_core.warehouse.interfaces import Row, Session
from dwa_core.wording import counted

SAMPLE_ROWS = 5
_SHOWN_CHARACTERS = 200


@frozen
class _Measure:
    value: Decimal
    """The size of the problem, such as a count of bad rows. It is zero if all is well."""
    detail: str
    total: Decimal = Decimal(0)
    """The total that a threshold in percent refers to."""
    sample: list[Row] = field(default_factory=list)
    is_secret: bool = False


def run_check(services: Services, node: Node, run_id: str, failure: str | None = None) -> CheckResult:
    """Measure a check and return its result. With `failure`, only return that as an error."""
    check, started, started_at = node.spec, time.monotonic(), now()
    assert isinstance(check, Check)
    status: Literal["passed", "warned", "failed", "error"] = "error"
    measure = _Measure(Decimal(0), failure or "", is_secret=True)
    if not failure:
        with services.warehouse.session() as session:
            try:
                with session.read_only(), session.limited(check.timeout):
                    measure = _CheckQueries(services, session, check).measure()
                status = check.verdict(measure.value, measure.total)
            except TransientError:
                raise
            except DwaError as error:
                measure = _Measure(Decimal(0), safe_error(services.project, error), is_secret=True)
    return CheckResult(
        run_id=run_id,
        name=check.name,
        layer=check.layer,
        started_at=started_at,
        seconds=round(time.monotonic() - started, 3),
        status=status,
        value=None if measure.is_secret else measure.value,
        detail=services.project.path_mask(measure.detail),
        sample_rows=as_json(measure.sample),
        correlation_id=services.correlation_id,
    )


class _CheckQueries:
    """This runs the queries of one check, with a method for each type that counts no bad rows."""

    def __init__(self, services: Services, session: Session, check: Check) -> None:
        self._services, self._project, self._session, self._check = services, services.project, session, check
        self._sql, self._catalog = services.dialect.macros("checks"), Catalog(services.project)

    def measure(self) -> _Measure:
        if self._check.sql:
            query = single_query(self._check.sql, self._project.settings.target.sql_dialect)
            return self._findings(query, None, None)
        particular = {
            "freshness": self._freshness,
            "rowCount": self._row_count,
            "volume": self._volume,
            "reconciliation": self._reconciliation,
            "mappingCoverage": self._coverage,
        }
        return particular.get(self._check.type, self._bad_rows)(self._listed(self._check))

    def _bad_rows(self, listed: CatalogTable) -> _Measure:
        check = self._check
        columns = [column for name in (check.column, *check.columns) if name and (column := listed.column(name))]
        mart = self._project.marts[listed.name] if listed.layer == "mart" else None
        identity = (
            self._project.entities[listed.name].key if listed.layer == "core" else mart.key_columns if mart else ()
        )
        selected = dict.fromkeys([*((PATH, ROW) if listed.layer == "published" else identity), *columns])
        rows = self._rows(check)
        return self._findings(self._sql.findings(check, rows, columns, list(selected)), rows, listed)

    def _findings(self, query: str, among: str | None, listed: CatalogTable | None) -> _Measure:
        """Count and sample a query's rows. DWA's own queries look `among` some rows of the table `listed`."""
        if self._check.type == "pattern" and among and not self._services.dialect.can.matches_patterns:
            total, (count, names, rows) = self._amount(self._sql.count(among)), self._mismatches(query)
        else:
            total, count, names, rows = self._counted(query, among)
        found = self._masked(query, names, rows, listed) if rows else []
        sample = [{name: _shown(value) for name, value in row.items()} for row in found]
        detail = counted(count, "finding") + ("" if total is None else f" in {counted(total, 'row')}")
        return _Measure(Decimal(count), detail, Decimal(total or 0), sample)

    def _counted(self, query: str, among: str | None) -> tuple[int | None, int, list[str], list[tuple[Any, ...]]]:
        """Return the number of the rows `among` and of a query's rows, the names of its columns, and a sample."""
        rows = f"({self._services.dialect.d.subquery(query)}\n)"
        (counts,) = self._session.query(self._sql.count(rows, among))
        count = counts["amount"]
        names, batches = self._session.stream(self._sql.sample(rows, SAMPLE_ROWS)) if count else ([], iter([]))
        return counts.get("total"), count, names, [row for batch in batches for row in batch]

    def _mismatches(self, query: str) -> tuple[int, list[str], list[tuple[Any, ...]]]:
        """Count and sample the rows whose last column does not match, for an engine with no regular expressions."""
        import re2

        pattern, (names, batches) = re2.compile(self._check.pattern), self._session.stream(query)
        found = (row[:-1] for batch in batches for row in batch if not pattern.fullmatch(row[-1]))
        sample = list(islice(found, SAMPLE_ROWS))
        return len(sample) + sum(1 for _ in found), names[:-1], sample

    def _masked(
        self, query: str, names: list[str], rows: list[tuple[Any, ...]], listed: CatalogTable | None
    ) -> list[Row]:
        if not listed:
            return self._masks.of_query(query, names, rows)
        named = [dict(zip(names, row, strict=True)) for row in rows]
        # These two are the check's own, and a path needs no more than its folders masked.
        own = [{name: row[name] for name in ("dwa_rows", "dwa_path") if name in row} for row in named]
        masked = self._masks.rows(listed.layer, listed.table, named)
        return [row | shown(self._project, more) for row, more in zip(masked, own, strict=True)]

    @cached_property
    def _masks(self) -> Masks:
        return Masks.read(self._project, Ledger(self._session, self._services.dialect))

    def _is_secret(self, listed: CatalogTable, column: Column) -> bool:
        return not self._masks.may_show(listed.layer, listed.table, column.name)

    def _freshness(self, listed: CatalogTable) -> _Measure:
        column = listed.column(self._check.column or "") or DELIVERY_TIME
        if (latest := self._amount(self._sql.aggregate("MAX", column, self._rows(self._check)))) is None:
            return _Measure(Decimal("Infinity"), "there are no rows with a time", is_secret=True)
        if isinstance(latest, datetime):
            moment = latest.replace(tzinfo=UTC)
        else:
            zones = zones_of_table(self._project, listed) or {"UTC"}
            moment = max(datetime.combine(latest, datetime.min.time(), ZoneInfo(zone)) for zone in zones)
        age = max(0, int((now().replace(tzinfo=UTC) - moment).total_seconds()))
        if self._is_secret(listed, column):
            return _Measure(Decimal(age), "the age is left out, as the column is sensitive", is_secret=True)
        return _Measure(Decimal(age), f"the latest is {age / 3600:,.1f} hours old", sample=[{"latest": latest}])

    def _row_count(self, _: CatalogTable) -> _Measure:
        check, count = self._check, self._amount(self._sql.count(self._rows(self._check)))
        nearest = max(count, int(check.min or 0))
        if check.max:
            nearest = min(nearest, int(check.max))
        detail = counted(count, "row") + (f", where {nearest:,} is the limit" if nearest != count else "")
        return _Measure(Decimal(abs(count - nearest)), detail, Decimal(nearest), [{"rows": count}])

    def _volume(self, listed: CatalogTable) -> _Measure:
        """Compare the latest delivery's row count with the median of earlier ones, snapshots and changes apart."""
        ledger, order = Ledger(self._session, self._services.dialect), "delivery_time DESC, is_full DESC"
        accepted = {"source": listed.origins[0], "status": "accepted"}
        latest = next(iter(ledger.page(Delivery, order, 1, 0, **accepted)), None)
        earlier = latest and ledger.page(Delivery, order, self._check.deliveries, 1, **accepted, is_full=latest.is_full)
        if not (latest and earlier):
            return _Measure(Decimal(0), "there is no earlier delivery to compare with")
        usual = median(Decimal(delivery.rows_read) for delivery in earlier)
        detail = f"{latest.path} has {counted(latest.rows_read, 'row')}, and the median before it is {usual:,}"
        return _Measure(abs(latest.rows_read - usual), detail, usual, [{"rows": latest.rows_read, "usual": usual}])

    def _reconciliation(self, _: CatalogTable) -> _Measure:
        amounts, is_secret = [], False
        for subject in (self._check, self._check.against or self._check):
            listed, rows = self._listed(subject), self._rows(subject)
            column = listed.column(subject.column or "")
            amount = self._amount(self._sql.aggregate("SUM", column, rows) if column else self._sql.count(rows))
            amounts.append((f"{listed.layer}.{listed.table}", Decimal(str(amount or 0))))
            is_secret |= bool(column and self._is_secret(listed, column))
        own, other = (amount for _, amount in amounts)
        detail = ", and ".join(f"{name} has {MASK if is_secret else f'{amount:,f}'}" for name, amount in amounts)
        return _Measure(abs(own - other), detail, abs(other), is_secret=is_secret)

    def _coverage(self, listed: CatalogTable) -> _Measure:
        """Count the columns of a source or an object that no mapping uses."""
        if listed.layer == "published":
            read = {field.key for group in self._project.groups_of(listed.origins[0]) for field in group.fields}
            for group in self._project.looking_up(listed.origins[0]):
                for lookup in (lookup for lookup in group.lookups if lookup.spec.source == listed.origins[0]):
                    read |= {
                        *(field.original.key for field in group.used_of(lookup)),
                        *(field.key for _, field in lookup.on),
                    }
            used = {column.name for key, column in listed.columns.items() if key in read}
        else:
            used = {
                name
                for target in self._project.targets_of(self._project.entities[listed.name])
                for name in target.mapped
            }
        unmapped = [name for name, column in listed.columns.items() if column.name not in used]
        detail = f"{len(unmapped)} of {len(listed.columns)} columns are not mapped"
        sample = [{"column": name} for name in unmapped[:SAMPLE_ROWS]]
        return _Measure(Decimal(len(unmapped)), detail, Decimal(len(listed.columns)), sample)

    def _listed(self, subject: Subject) -> CatalogTable:
        listed = self._catalog.find(subject.layer, subject.table or "")
        assert listed
        return listed

    def _rows(self, subject: Subject) -> str:
        listed = self._listed(subject)
        where = listed.predicate(subject.where, self._project.settings.target.sql_dialect) if subject.where else ()
        if listed.layer == "mart" and (mart := self._project.marts[listed.name]).surrogate:
            return str(self._sql.held_members(listed, where, mart))
        is_object = listed.layer == "core" and not self._project.entities[listed.name].is_pair
        return str(self._sql.held_rows(listed, where, is_object and self._check.type != "references"))

    def _amount(self, sql: str) -> Any:
        return self._session.query(sql)[0]["amount"]


def _shown(value: object) -> object:
    is_short = len(str(value)) <= _SHOWN_CHARACTERS
    return value if is_short else f"{str(value)[:_SHOWN_CHARACTERS]}…"
