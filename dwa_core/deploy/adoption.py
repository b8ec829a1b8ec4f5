"""Takes a copy of another environment's warehouse as this environment's."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from dwa_core.deploy.deploy import is_outdated
from dwa_core.deploy.stamps import packed_shape
from dwa_core.errors import InvalidCallError
from dwa_core.frozen import frozen
from dwa_core.generate.ddl import Ddl
from dwa_core.generate.statements import Statement, of_kind
from dwa_core.generate.tables import Table
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.places import place_of
from dwa_core.ledger.records import Announced, Definition, File, Header
from dwa_core.ledger.services import Services
from dwa_core.ledger.shapes import Shape
from dwa_core.ledger.views import with_views
from dwa_core.project.spec.engines import Access
from dwa_core.project.spec.naming import SCHEMAS
from dwa_core.project.spec.refs import PROJECT
from dwa_core.warehouse.interfaces import WarehouseError


@frozen
class Adopted:
    """Says which environment has the warehouse now, and which had it before."""

    environment: str
    taken_from: str | None
    """This is None if the warehouse was this environment's already."""
    notes: list[str]


def adopt(services: Services, *, force: bool = False) -> Adopted:
    """Make the warehouse this environment's, with its rows, keys and decisions. The project is not deployed."""
    environment, place = services.project.environment or "default", place_of(services)
    with services.locks.hold([str(PROJECT)]), services.ledger() as ledger:
        if not (header := ledger.header()):
            raise InvalidCallError(f"The target of {environment} has no warehouse. Copy one there, or run `dwa run`.")
        if header.environment in (None, environment):
            return Adopted(environment, None, [])
        if header.place in (None, place) and not force:
            raise InvalidCallError(
                f"This {'is' if header.place else 'may be'} where {header.environment} itself deploys, and no copy. "
                f"Give {environment} a target of its own. If {header.environment} is to lose it, add --force."
            )
        _require_files(services, ledger)
        if is_outdated(header):
            ledger.commit([ledger.update(Header, {"environment": environment})])
            return Adopted(environment, header.environment, [])
        with services.observer.working("adopting"):
            notes = _take_over(services, ledger, {"environment": environment, "place": place, "fingerprint": ""})
    return Adopted(environment, header.environment, notes)


def _require_files(services: Services, ledger: Ledger) -> None:
    folder = Path(services.warehouse.published_location)
    if ledger.dialect.can.keeps_files and not folder.is_dir() and ledger.select(File, ["DISTINCT source"]):
        raise InvalidCallError(f"The copy lacks its Published rows. Copy the original's folder to {folder} too.")


def _take_over(services: Services, ledger: Ledger, header: dict[str, str]) -> list[str]:
    """Make the views again that may read the original, and grant anew, as a copy may have its grants or none."""
    claim, access = ledger.claim(PROJECT), Access.of(services.project.settings.target)
    stored = {definition.ref: definition for definition in ledger.read(Definition) if definition.shape}
    shapes = {ref: Shape.model_validate_json(definition.shape or "") for ref, definition in stored.items()}
    before = [table for shape in shapes.values() for table in shape.tables]
    notes = list(_revoke(ledger, before, access))
    shapes = {
        ref: shape.with_tables(_granted_within(table, access) for table in shape.tables)
        for ref, shape in with_views(shapes, ledger.dialect).items()
    }
    queries, can = {table.full_name: table.query for table in before}, ledger.dialect.can
    # Where views are bound, or the copy is another file, a table's name cannot mean the original's.
    tables = [
        table
        for shape in shapes.values()
        for table in shape.tables
        if table.access.readers
        or table.access.unmasked
        or table.query != queries[table.full_name]
        or (table.query and not can.binds_views and not can.keeps_files)
    ]
    ddl = Ddl(ledger.dialect)
    roles = {role for table in tables for role in (*table.access.readers, *table.access.unmasked)}
    definitions = (replace(stored[ref], shape=packed_shape(shape)) for ref, shape in shapes.items())
    statements: list[str | Statement] = [
        *ddl.schema_grants(SCHEMAS[:-1], sorted(roles)),
        *ddl.statements(tables, {table.full_name: _granted_within(table, Access()) for table in before}),
        *ledger.replace([definition for definition in definitions if definition != stored[definition.ref]]),
        ledger.delete(Announced),
        ledger.macros.stop_writers(),
        # With no project deployed, the original's commands and workers can write here no more.
        ledger.update(Header, header),
    ]
    ledger.commit(statements, claim)
    return notes


def _granted_within(table: Table, access: Access) -> Table:
    readers = tuple(reader for reader in table.access.readers if reader in access.readers)
    unmasked = tuple(role for role in table.access.unmasked if role in access.unmasked)
    return replace(table, access=replace(table.access, readers=readers, unmasked=unmasked))


def _revoke(ledger: Ledger, tables: Collection[Table], access: Access) -> Iterator[str]:
    """Take the rights of the original's roles away. One of those may not exist here, so each is tried by itself."""
    granted: dict[str, list[Table]] = {}
    for table in tables:
        for role in {*table.access.readers} - {*access.readers} | {*table.access.unmasked} - {*access.unmasked}:
            granted.setdefault(role, []).append(table)
    for role, own in sorted(granted.items()):
        try:
            ledger.commit(of_kind("structure", (ledger.dialect.d.revoke(table, role) for table in own)))
        except WarehouseError as error:
            yield f"Nothing was revoked from {role}, a role of the original: {error}"
