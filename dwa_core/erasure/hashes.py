"""Erases the row hashes by which a snapshot is compared with the one before it.

Whoever has the hash of a row can test a guess at its values.
"""

import json
from collections.abc import Collection, Sequence
from pathlib import Path

import duckdb

from dwa_core.hosting.interfaces import Shelf
from dwa_core.intake.differences import label_of
from dwa_core.local_sql import local_duckdb, text
from dwa_core.project.spec.naming import stored_name
from dwa_core.project.spec.technical_columns import ORIGIN, names_of
from dwa_core.warehouse.interfaces import Row


def erase_hashes(
    shelf: Shelf, source: str, places: Sequence[Row], stored: Collection[int] | None, scratch: Path
) -> None:
    """Take some rows out of a source's index files, and delete the index of any content that is not `stored`.

    `places` has the content and the number of each row.
    """
    if not (names := shelf.names(f"{stored_name(source)}/")):
        return
    with local_duckdb() as engine:
        for name in names:
            index, erased = scratch / "shelved.index", scratch / "erased.index"
            if not shelf.fetch(name, index):
                continue
            label = label_of(engine, index)
            if not label or (stored is not None and json.loads(label)[0] not in stored):
                shelf.discard(name)
            elif places and _write_without(engine, index, label, places, erased):
                shelf.keep(name, erased)


def discard_strays(shelf: Shelf, sources: Collection[str]) -> None:
    """Discard the indexes of sources that were renamed or removed."""
    folders = {stored_name(source) for source in sources}
    for name in (name for name in shelf.names("") if name.partition("/")[0] not in folders):
        shelf.discard(name)


def _write_without(
    engine: duckdb.DuckDBPyConnection, index: Path, label: str, places: Sequence[Row], erased: Path
) -> bool:
    """Write an index in which these rows have hashes that match nothing. Return False if it has none of them.

    They stay in it, so that the next snapshot is known to have left them out.
    """
    ids, numbers = ([row[name] for row in places] for name in names_of(ORIGIN))
    engine.execute(
        f"CREATE OR REPLACE TABLE places AS SELECT unnest({ids}) AS origin_id, unnest({numbers}) AS origin_row"
    )
    rows = f"""read_parquet({text(index)}, hive_partitioning = false)
        LEFT JOIN (SELECT *, 1 AS found FROM places) USING (origin_id, origin_row)"""
    if not engine.execute(f"SELECT count(found) FROM {rows}").fetchall()[0][0]:
        return False
    hashes = ", ".join(
        f"if(found IS NULL, {alias}, hash({text(alias)}, origin_id, origin_row)) AS {alias}"
        for alias in ("one", "other")
    )
    engine.execute(f"""COPY (SELECT * EXCLUDE (found) REPLACE ({hashes}) FROM {rows})
        TO {text(erased)} (FORMAT parquet, COMPRESSION uncompressed, KV_METADATA {{dwa: {text(label)}}})""")
    return True
