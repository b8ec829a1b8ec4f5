"""Applies `retain` wherever the project sets it: on sources, on objects, and for the logs."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from dwa_core.ledger.clock import now
from dwa_core.ledger.horizons import horizon_of
from dwa_core.ledger.ledger import Ledger, PausedError
from dwa_core.ledger.records import CheckResult, Epoch, Run, TaskRun
from dwa_core.ledger.services import Dropped, Services
from dwa_core.project.resolve.resolved import Entity, Satellite
from dwa_core.project.spec.technical_columns import VALIDITY
from dwa_core.retention.sealing import seal


def drop_old_data(services: Services, source: str) -> None:
    """Drop what is older than `retain` of a source, and of the objects that it loads."""
    project = services.project
    published = project.sources[source]
    if (retain := published.source.retain) is not None:
        with suppress(PausedError):
            seal(services, published, retain)
    entities = {target.entity.name: target.entity for group in project.groups_of(source) for target in group.targets}
    for entity in entities.values():
        if (retain := project.retain_of(entity)) is not None:
            with suppress(PausedError):
                _drop_versions(services, entity, retain)


def _drop_versions(services: Services, entity: Entity, retain: timedelta) -> None:
    """Delete an object's versions that ended before its horizon."""
    project, sql = services.project, services.dialect.macros("retention")
    groups = [project.groups[name] for name in dict.fromkeys(each.group.name for each in project.targets_of(entity))]
    satellites, refs = project.satellites_of(entity), [each.ref for each in groups]
    with services.locks.hold([str(entity.ref)]), services.ledger() as ledger:
        claim = ledger.claim(entity.ref, services.fingerprint, refs)
        times = [claim.own.horizon, horizon_of(ledger, {each.source.name for each in groups}, retain)]
        if not (horizon := max(filter(None, times), default=None)) or ledger.paused().keys() & set(refs):
            return
        ended = sql.ended(entity, satellites, horizon)
        count = ledger.session.query(services.dialect.macros("checks").count(ended))[0]["amount"]
        # A merged version can also end where another group's begins.
        is_merged = len(satellites) > 1
        if not count and not (is_merged and horizon != claim.own.horizon):
            return
        logging = [] if is_merged else _log_for_marts(services, entity, ended, claim.own.stamp + 1)
        starts = _stage_true_starts(ledger, entity, satellites, horizon) if is_merged else None
        statements = [
            *logging,
            ledger.update(Epoch, {"horizon": horizon}, kind="object", name=entity.name),
            *(sql.empty_bounding(entity.key, each, horizon, starts) for each in satellites if starts),
            *(sql.delete_ended(entity.key, each, horizon, starts) for each in satellites),
            *ledger.restamp([entity.ref, *refs], [entity.ref] * bool(logging)),
        ]
        ledger.commit(statements, claim)
    if count:
        detail = f"{count:,} version{'s' * (count != 1)} that had ended by {horizon:%Y-%m-%d %H:%M} UTC"
        services.observer.report(Dropped(entity.name, detail))


def _stage_true_starts(ledger: Ledger, entity: Entity, satellites: Sequence[Satellite], horizon: datetime) -> str:
    """Fill a work table with the merged versions whose start only an ended version tells, and return its name.

    Once a group has let go of a key, say, the other groups' versions alone would date that change too early.
    """
    sql, work_table = ledger.dialect.macros("retention"), ledger.dialect.d.work_table
    columns = (*entity.key, *VALIDITY)
    before, after, starts = (f"{ledger.dialect.can.work_prefix}dwa_starts_{number}" for number in range(3))
    ledger.session.run(
        [
            work_table(before, sql.starts(entity, columns, satellites, horizon, is_dropped=False)),
            work_table(after, sql.starts(entity, columns, satellites, horizon, is_dropped=True)),
            work_table(starts, sql.true_starts(entity.key, before, after)),
        ]
    )
    return starts


def _log_for_marts(services: Services, entity: Entity, keys: str, stamp: int) -> list[str]:
    """Return the statement that tells the marts whose history changes."""
    project, dialect = services.project, services.dialect
    if entity.name not in project.readers:
        return []
    return [
        dialect.macros("marts").log(project.change_log(entity), entity.key, keys, stamp, dialect.literal(datetime.min))
    ]


def prune_logs(ledger: Ledger, retain: timedelta) -> None:
    """Delete the runs and check results that are older than `retain`, but for the last of each name."""
    if now() - datetime.min > retain:
        logs = {Run.TABLE: "mapping_group", TaskRun.TABLE: "name", CheckResult.TABLE: "name"}
        delete = ledger.dialect.macros("retention").delete_logged
        ledger.commit([delete(table, subject, now() - retain) for table, subject in logs.items()])
