"""Pages through the masked rows of any table that users can query. The ledger's own are not among them."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from decimal import Decimal

from dwa_core.errors import InvalidCallError, UnknownNameError
from dwa_core.frozen import frozen
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.masking import Masks, safe_error
from dwa_core.ledger.services import Services
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.problems import suggestion
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.source import MASK
from dwa_core.project.spec.technical_columns import DELIVERY_TIME, ORIGIN, VALID_FROM
from dwa_core.project.spec.types import VARCHAR
from dwa_core.reports.overview import deployed_ledger
from dwa_core.warehouse.interfaces import WarehouseError

_SCHEMAS = ("published", "core", "mart", "ensemble")
_TIME_LIMIT = timedelta(seconds=30)
_LONGEST_VALUE = 500


@frozen
class RowSelection:
    """This says which of a table's rows are wanted, and in which order."""

    limit: int
    offset: int
    column: str | None = None
    value: str | None = None
    """The value that `column` must have, as text."""
    sort: str | None = None
    is_descending: bool = False


@frozen
class TableRows:
    columns: list[str]
    masked: list[str]
    rows: list[list[str | None]]
    """The values are text, since a browser would round large numbers."""


@frozen
class _Table:
    schema: str
    name: str
    order: list[str]
    """The columns that tell its rows apart, as far as that is known."""
    owner: Ref | None = None
    """The source, object or mart whose main table this is, if any."""


def list_tables(services: Services) -> list[dict[str, str | None]]:
    """List the tables and views that the warehouse has, each as `schema.table` and with what it is the table of."""
    with deployed_ledger(services) as ledger:
        tables = _tables(services.project, ledger) if ledger else {}
    return [{"name": name, "of": str(table.owner) if table.owner else None} for name, table in tables.items()]


def table_rows(services: Services, table: str, selection: RowSelection) -> TableRows:
    """Return a page of a table's rows. No masked column is read, searched or sorted by."""
    project, sql = services.project, services.dialect.macros("browsing")
    # What a task has made may be a view of anything.
    is_declared = any(f"{declared.schema}.{declared.name}".lower() == table for declared in _declared(project))
    with deployed_ledger(services, remembers=is_declared) as ledger:
        known = _tables(project, ledger) if ledger else {}
        if not ledger or table not in known:
            fix = suggestion(table, known) if known else "Nothing is deployed yet."
            raise UnknownNameError(f'There is no table "{table}". {fix}')
        schema, name, masks = known[table].schema, known[table].name, Masks.read(project, ledger)
        try:
            with ledger.session.limited(_TIME_LIMIT):
                columns, batches = ledger.session.stream(sql.columns(schema, name))
                list(batches)
                shown = [column for column in columns if masks.may_show(schema, name, column)]
                order = _order(selection, shown, known[table].order)
                wanted = (
                    (selection.column, selection.value) if selection.column and selection.value is not None else None
                )
                query = sql.rows(schema, name, shown, wanted, order, VARCHAR, selection.limit, selection.offset)
                found = [
                    dict(zip(shown, row[1:], strict=True)) for own in ledger.session.stream(query)[1] for row in own
                ]
        except WarehouseError as error:
            raise InvalidCallError(f"{table} could not be read: {safe_error(project, error)}.") from None
    rows = [[_as_text(row.get(column, MASK)) for column in columns] for row in found]
    # Of a table that is wholly unknown, the columns may be named after values, as a pivot's are.
    labels = columns if shown else [f"{MASK} {number}" for number, _ in enumerate(columns, 1)]
    return TableRows(
        labels, [label for label, column in zip(labels, columns, strict=True) if column not in shown], rows
    )


def _tables(project: Project, ledger: Ledger) -> dict[str, _Table]:
    """Return the tables by their full names. How Published and the ensemble store their rows is left to their views."""
    own = {f"{table.schema}.{table.name}".lower(): table for table in _declared(project)}
    rows = ledger.session.query(ledger.dialect.macros("ddl").catalog(_SCHEMAS))
    names = sorted(row["name"].removeprefix(ledger.dialect.schema_prefix) for row in rows)
    return {
        name: own.get(name) or _Table(name.partition(".")[0], name.partition(".")[2], [])
        for name in names
        if name in own or name.startswith(("core.", "mart."))
    }


def _declared(project: Project) -> Iterator[_Table]:
    for name, source in project.sources.items():
        for steps, level in source.levels.items():
            order = _named([DELIVERY_TIME, *ORIGIN, *level.positions])
            yield _Table("published", level.table, order, None if steps else Ref("source", name))
    for entity in project.entities.values():
        key, links = _named(entity.key), [reference.link for reference in entity.references if reference.link]
        yield _Table("core", entity.table, key, Ref("object", entity.name))
        yield _Table("core", entity.history, [*key, VALID_FROM.name])
        yield from (_Table("ensemble", keyed.table, list(keyed.hashes)) for keyed in (entity.hub, *links))
        yield from (
            _Table("ensemble", target.satellite, [*key, VALID_FROM.name]) for target in project.targets_of(entity)
        )
    yield from (_Table("mart", mart.table, _named(mart.identity), mart.ref) for mart in project.marts.values())


def _named(columns: Iterable[Column]) -> list[str]:
    return [column.name for column in columns]


def _order(selection: RowSelection, shown: list[str], key: list[str]) -> list[tuple[str, str]]:
    if unknown := [name for name in (selection.column, selection.sort) if name and name not in shown]:
        raise InvalidCallError(f'There is no column "{unknown[0]}" that may be shown. {suggestion(unknown[0], shown)}')
    by_folded = {name.lower(): name for name in shown}
    ties = [by_folded[name.lower()] for name in key if name.lower() in by_folded]
    first = [(selection.sort, "DESC" if selection.is_descending else "ASC")] if selection.sort else []
    return [*first, *((name, "ASC") for name in ties if name != selection.sort)]


def _as_text(value: object) -> str | None:
    if isinstance(value, bytes | memoryview):
        return value.hex()
    if isinstance(value, bool):
        return str(value).lower()
    return (
        None if value is None else (format(value, "f") if isinstance(value, Decimal) else str(value))[:_LONGEST_VALUE]
    )
