"""Changes the folders of Parquet files that hold Published on DuckDB.

Files cannot be rolled back. So new folders are made aside, the transaction records their token, and they take their
places only once that is committed: straight afterwards or, after a crash, when the database is next opened.
"""

import glob
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from secrets import token_hex

import duckdb

from dwa_core.local_engines import borrowed_engine
from dwa_core.local_sql import local_duckdb, text
from dwa_core.warehouse.interfaces import Folder, FolderChanges
from dwa_core.warehouse.prefixes import SchemaPrefix

_EMPTY, _ASIDE, _REMOVED = "0.parquet", "aside-", "removed.json"


class PublishedFolders:
    def __init__(self, root: Path, prefix: SchemaPrefix) -> None:
        self.root, self._home, self._prefix = root, root.parent, prefix

    def prepare(self, changes: FolderChanges) -> list[str]:
        """Make the new folders aside, and return the statement that lets them take their places."""
        token = token_hex(8)
        (aside := self._home / f"{_ASIDE}{token}").mkdir(parents=True)
        rewrites = any(folder.origin and folder.values and not folder.is_unchanged for folder in changes.folders)
        with local_duckdb() if rewrites else borrowed_engine(aside / "spill") as engine:
            engine.execute("SET TimeZone = 'UTC'")
            empty = engine.sql("SELECT '' AS dwa_rejected_fields LIMIT 0")
            empty.write_parquet(str(aside / _EMPTY))
            for folder in changes.folders:
                self._complete(self.root / folder.name, self.root / folder.records, aside / _EMPTY)
                if not folder.is_unchanged:
                    self._fill(engine, folder, aside)
        (aside / _EMPTY).unlink()
        if not changes.removed and not any(aside.iterdir()):
            aside.rmdir()
            return []
        (aside / _REMOVED).write_text(json.dumps(changes.removed))
        for path in (*aside.rglob("*"), aside, self._home):
            sync(path)
        return [f"CREATE OR REPLACE TABLE dwa.committed_folders AS SELECT '{token}' AS token"]

    def finish(self, database: duckdb.DuckDBPyConnection, made: Sequence[str] | None = None) -> None:
        """Move committed folders into place, and remove those of a transaction that did not commit."""
        for aside in self._home.glob(f"{_ASIDE}*"):
            token = aside.name.removeprefix(_ASIDE)
            if made is not None and not any(token in statement for statement in made):
                continue
            if token in _committed(database, self._prefix) and (aside / _REMOVED).exists():
                self._swap(aside)
            shutil.rmtree(aside)

    def _swap(self, aside: Path) -> None:
        """Move committed folders into place. Each step can be made again after a crash."""
        for path in (self.root / name for name in json.loads((aside / _REMOVED).read_text())):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        for folder in (entry for entry in aside.iterdir() if entry.is_dir()):
            shutil.rmtree(self.root / folder.name, ignore_errors=True)
            folder.rename(self.root / folder.name)
        sync(self.root)

    def _complete(self, folder: Path, records: Path, empty: Path) -> None:
        """Give a folder the empty files that it needs.

        A view over a pattern that matches no file is an error, and a new list has no elements in the files that were
        read without it. A file with no bytes is what a crash once left.
        """
        folder.mkdir(parents=True, exist_ok=True)
        missing = set(os.listdir(records)) - set(os.listdir(folder)) if records.is_dir() else set()
        is_whole = (folder / _EMPTY).exists() and (folder / _EMPTY).stat().st_size == empty.stat().st_size
        for name in missing | (set() if is_whole else {_EMPTY}):
            sync(copy := shutil.copy(empty, empty.with_suffix(".copy")))
            os.replace(copy, folder / name)

    def _fill(self, engine: duckdb.DuckDBPyConnection, folder: Folder, aside: Path) -> None:
        (new := aside / folder.name).mkdir()
        shutil.copy(aside / _EMPTY, new)
        schema = ", ".join(
            f"{text(name)}: {{name: {text(alias)}, type: {text(kind)}, default_value: NULL}}"
            for name, (alias, kind) in folder.columns.items()
        )
        for path in (self.root / folder.origin).glob("*.parquet") if folder.origin else ():
            if path.name == _EMPTY:
                continue
            if not folder.values:
                shutil.copy(path, new)
                continue
            rows = f"read_parquet({text(glob.escape(str(path)))}, hive_partitioning = false, schema = MAP {{{schema}}})"
            engine.execute(f"COPY (SELECT {', '.join(folder.values)} FROM {rows}) TO {text(new / path.name)}")


def _committed(database: duckdb.DuckDBPyConnection, prefix: SchemaPrefix) -> list[str]:
    try:
        return [
            token for (token,) in database.execute(prefix.applied("SELECT token FROM dwa.committed_folders")).fetchall()
        ]
    except duckdb.CatalogException:
        return []


def sync(path: str | Path) -> None:
    """Flush a file or a folder to disk. The ledger must never name rows that a power cut could still lose."""
    if os.name == "nt" and os.path.isdir(path):
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
