"""Describes a change to a table of stored rows for an engine that keeps those as files."""

from collections.abc import Mapping

from dwa_core.generate.dialect import Dialect
from dwa_core.generate.tables import StoredLevel, Table
from dwa_core.project.spec.technical_columns import REJECTED_FIELDS, ROW
from dwa_core.warehouse.interfaces import Folder


def rewritten_folder(
    old: Table,
    new: Table,
    dialect: Dialect,
    values: Mapping[str, str] | None = None,
    renamed: Mapping[str, str] | None = None,
) -> Folder:
    """Return the folder that has the old table's rows as the new one wants them. Its columns are in the same order.

    `values` has the SQL of the columns that are converted, and `renamed` the new keys of the source's fields.
    """
    before, after = StoredLevel.of(old), StoredLevel.of(new)
    if not values and not renamed and list(before.layout) == list(after.layout):
        return Folder(new.name, new.name, old.name)
    rejected = REJECTED_FIELDS
    for key, other in (renamed or {}).items():
        rejected = f"REPLACE({rejected}, {dialect.literal(f',{key},')}, {dialect.literal(f',{other},')})"
    sql = {REJECTED_FIELDS: rejected, **(values or {})}
    columns = {name: (column.name, str(dialect.d.type(column.type))) for name, column in before.layout.items()}
    selected = [
        f"{sql.get(column.name, dialect.quote(column.name))} AS {dialect.quote(name)}"
        for column, name in zip(before.layout.values(), after.layout, strict=True)
    ]
    return Folder(new.name, new.name, old.name, columns | {ROW.name: (ROW.name, "BIGINT")}, [*selected, ROW.name])
