"""Sums up the ledger for a person: trends, and its newest rows a page at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, Literal

from dwa_core.frozen import frozen
from dwa_core.ledger.clock import now
from dwa_core.ledger.ledger import Ledger, R
from dwa_core.ledger.records import CheckResult, Delivery, Record, Run, TaskRun
from dwa_core.ledger.services import Services
from dwa_core.ledger.shown import shown
from dwa_core.project.resolve.project import Project
from dwa_core.warehouse.interfaces import Row

Unit = Literal["hour", "day"]
PERIODS: dict[Unit, tuple[timedelta, int]] = {"hour": (timedelta(hours=1), 24), "day": (timedelta(days=1), 30)}
TREND_LENGTH = 20
_ORDER: dict[type, str] = {
    CheckResult: "started_at DESC, name",
    TaskRun: "started_at DESC, name",
    Run: "run_id DESC, object_name",
    Delivery: "delivery_time DESC, is_full DESC, source",
}


@frozen
class Period:
    started_at: datetime
    loads: int = 0
    rows_loaded: int = 0
    rows_rejected: int = 0
    failures: int = 0
    seconds: float = 0


def loads_over_time(services: Services, unit: Unit, source: str | None) -> list[Period]:
    """Sum up the loads of every hour of the last day, or of every day of the last month."""
    step, count = PERIODS[unit]
    last = datetime.min + (now() - datetime.min) // step * step
    starts = [last - step * back for back in reversed(range(count))]
    groups = [group.name for group in services.project.groups_of(source)] if source else None
    with deployed_ledger(services) as ledger:
        rows = ledger.session.query(_sql(services).loads_over_time(unit, starts[0], groups)) if ledger else []
    found: dict[datetime, list[Row]] = {}
    for row in rows:
        found.setdefault(row["started_at"].replace(tzinfo=None), []).append(row)
    return [_period(start, found.get(start, []), services.project) for start in starts]


def _period(start: datetime, by_group: list[Row], project: Project) -> Period:
    """Sum up a period's loads. The groups of one source load the same rows, which count once."""

    def rows(name: str) -> int:
        most: dict[object, int] = {}
        for row in by_group:
            source = group.source.ref if (group := project.groups.get(row["mapping_group"])) else row["mapping_group"]
            most[source] = max(most.get(source, 0), row[name])
        return sum(most.values())

    loads, failures, seconds = (sum(row[name] for row in by_group) for name in ("loads", "failures", "seconds"))
    return Period(start, loads, rows("rows_loaded"), rows("rows_rejected"), failures, seconds)


def delivery_trends(services: Services) -> dict[str, list[tuple[Any, ...]]]:
    """Return the time, rows and status of each source's latest deliveries."""
    return _trends(services, Delivery, "source", "delivery_time", ["rows_read", "status"])


def check_trends(services: Services) -> dict[str, list[tuple[Any, ...]]]:
    """Return the time, value and status of each check's latest results."""
    return _trends(services, CheckResult, "name", "started_at", ["value", "status"])


def newest(services: Services, record: type[R], limit: int, offset: int, **conditions: str | None) -> list[R]:
    with deployed_ledger(services) as ledger:
        return shown(services.project, newest_in(ledger, record, limit, offset, **conditions)) if ledger else []


def newest_in(ledger: Ledger, record: type[R], limit: int, offset: int, **conditions: str | None) -> list[R]:
    """Return a page of records, the newest first and not yet masked. A condition that is None is left out."""
    given = {column: value for column, value in conditions.items() if value is not None}
    return ledger.page(record, _ORDER[record], limit, offset, **given)


def _trends(
    services: Services, record: type[Record], name: str, time: str, columns: list[str]
) -> dict[str, list[tuple[Any, ...]]]:
    sql = _sql(services).latest(record.TABLE, name, time, columns, TREND_LENGTH)
    trends: dict[str, list[tuple[Any, ...]]] = {}
    with deployed_ledger(services) as ledger:
        for row in ledger.session.query(sql) if ledger else []:
            trends.setdefault(row.pop(name), []).append(tuple(row.values()))
    return trends


def _sql(services: Services) -> Any:
    return services.dialect.macros("console")


@contextmanager
def deployed_ledger(services: Services, *, remembers: bool = True) -> Iterator[Ledger | None]:
    """Open the ledger, or give None if nothing has been deployed yet."""
    with services.ledger(remembers=remembers) as ledger:
        yield ledger if ledger.header() else None
