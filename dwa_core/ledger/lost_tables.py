"""Recognizes an engine's error about a table that was dropped from outside, and names the fix."""

import re
from contextlib import suppress

from dwa_core.errors import DwaError
from dwa_core.ledger.followup_facts import QUERY
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import Definition
from dwa_core.ledger.shapes import Shape
from dwa_core.warehouse.interfaces import WarehouseError

_SCHEMAS = ("core", "ensemble", "mart")


def can_be_made_again(shape: Shape) -> bool:
    """Return whether a rebuild can fill a mart's table. Only a backup has the versions of a dimension on a query."""
    return not (shape.table("members") and shape.value_of("marts.from") == QUERY)


def lost_table(ledger: Ledger, error: WarehouseError) -> str | None:
    """Return what to say in place of an error, if that names a deployed table which the warehouse lacks."""
    # Any narrower kind has a known cause. And if the ledger cannot be read either, the first error stands.
    with suppress(DwaError):
        if type(error) is WarehouseError and (header := ledger.header()) and header.fingerprint:
            return _describe(ledger, set(re.findall(r"\w+", error.unmasked.lower())))
    return None


def _describe(ledger: Ledger, words: set[str]) -> str | None:
    shapes = [Shape.model_validate_json(definition.shape) for definition in ledger.read(Definition) if definition.shape]
    tables = [(shape, table) for shape in shapes for table in shape.tables if table.schema in _SCHEMAS]
    if not any(table.name.lower() in words for _, table in tables):
        return None
    rows = ledger.session.query(ledger.dialect.macros("ddl").catalog(_SCHEMAS))
    existing = {row["name"].removeprefix(ledger.dialect.schema_prefix) for row in rows}
    lost = [(shape, table) for shape, table in tables if table.full_name.lower() not in existing]
    owners = {table.owner for _, table in lost if table.name.lower() in words}
    # A view may have gone with its table, which is then the one to name.
    if not (named := sorted((pair for pair in lost if pair[1].owner in owners), key=lambda pair: bool(pair[1].query))):
        return None
    shape, table = named[0]
    mart = table.owner if table.schema == "mart" and can_be_made_again(shape) else None
    fix = f"run `dwa deploy --rebuild {mart.name}`" if mart else "restore a backup of the warehouse"
    return f"{table.full_name} is missing, or this login may not see it. If it was dropped, {fix}"
