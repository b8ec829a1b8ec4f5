"""Shows the rows that a group would load, without changing anything."""

from datetime import timedelta

from dwa_core.errors import InvalidCallError, UnknownNameError
from dwa_core.frozen import frozen
from dwa_core.generate.batch import Batch, Replayed
from dwa_core.generate.load import LoadSql
from dwa_core.ledger.contents import as_read, first_choices
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.masking import safe_error
from dwa_core.ledger.owed import LookupWindows, looked_up
from dwa_core.ledger.records import Applied, Delivery
from dwa_core.ledger.services import Services
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.resolved import Group
from dwa_core.project.spec.problems import suggestion
from dwa_core.reports.overview import deployed_ledger
from dwa_core.warehouse.interfaces import WarehouseError

PREVIEW_ROWS = 20
_TIME_LIMIT = timedelta(seconds=60)
_LONGEST_VALUE = 200


@frozen
class PreviewTable:
    object: str
    columns: list[str]
    rows: list[list[str | None]]
    """Each starts with its row number and its outcome. As text, since a browser would round large numbers."""


@frozen
class Preview:
    path: str | None
    """The path of the latest accepted delivery, if there is one."""
    tables: list[PreviewTable]
    held: list[str]
    """Why the group does not load those rows, if it does not."""


def preview(services: Services, name: str) -> Preview:
    """Stage the latest delivery into work tables, with the SQL that loads it, and return its first rows."""
    project, catalog = services.project, Catalog(services.project)
    if not (group := project.groups.get(name)):
        raise UnknownNameError(f'There is no group "{name}". {suggestion(name, project.groups)}')
    with deployed_ledger(services, remembers=False) as ledger:
        newest, conditions = "delivery_time DESC, is_full DESC", {"source": group.source.name, "status": "accepted"}
        if not ledger or not (found := ledger.page(Delivery, newest, 1, 0, **conditions)):
            return Preview(None, [], [])
        delivery, tables = found[0], []
        applied = ledger.read(
            Applied, mapping_group=name, delivery_time=delivery.delivery_time, is_full=delivery.is_full
        )
        shown = {content.id for content in first_choices(delivery.parts)}
        held = [f"{own.path}: {own.reason}" for record in applied for own in record.held if own.content_id in shown]
        sql = LoadSql(services.dialect, project, group, _batch_of(delivery, group, ledger))
        try:
            with ledger.session.limited(_TIME_LIMIT):
                ledger.session.query(sql.count_outcomes(), sql.stage_rows())
                for step in sql.steps:
                    classes = catalog.classes_of(step.target.entity)
                    sensitive = [column for column, own in classes.items() if own.is_sensitive]
                    rows = ledger.session.query(
                        services.dialect.macros("console").preview(step, sensitive, PREVIEW_ROWS)
                    )
                    columns = [column.name for column in step.target.columns]
                    tables.append(
                        PreviewTable(step.target.label, columns, [list(map(_shown, row.values())) for row in rows])
                    )
        except WarehouseError as error:
            raise InvalidCallError(f"The preview failed: {safe_error(project, error)}.") from None
    return Preview(delivery.path, tables, held)


def _batch_of(delivery: Delivery, group: Group, ledger: Ledger) -> Batch:
    # The user's SQL runs on every row, so that a value that would hold the delivery fails here too.
    contents = list(first_choices(delivery.parts))
    paths = {content.id: content.path for content in contents}
    return Batch(
        deliveries=(Replayed(1, *delivery.slot, as_read(contents), True, paths=paths),),
        streams_rows=not group.expressions,
        looked_up=LookupWindows(group, looked_up(ledger, [group])).deliveries([delivery.delivery_time]),
    )


def _shown(value: object) -> str | None:
    return None if value is None else str(value)[:_LONGEST_VALUE]
