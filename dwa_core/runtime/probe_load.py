"""Takes a probe's file the way of every file, through intake and the engine's bulk load, into a table that it drops."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

from dwa_core.errors import DwaError
from dwa_core.generate.ddl import Ddl
from dwa_core.generate.tables import Table, Tables
from dwa_core.intake.reader import Reader
from dwa_core.ledger.commit import Commit
from dwa_core.ledger.services import Services
from dwa_core.project.reading import read_project
from dwa_core.project.resolve.project import Project
from dwa_core.warehouse.interfaces import Publication, Session

_FIELDS = {"id": "Integer", "label": "Varchar", "amount": "Decimal(18,2)", "moment": "Timestamp"}
# Values that a bulk load gets wrong when one of its options is: \N is Snowflake's NULL, and clocks skip that hour.
_ROWS = [
    (1, "\\N", Decimal("0.10"), datetime(2026, 3, 8, 2, 30, 0, 123456)),
    (2, "blå 日本", Decimal("-1234567890123456.78"), datetime(1999, 12, 31, 23, 59, 59)),
]
CONTENT = "".join(",".join(map(str, row)) + "\n" for row in [tuple(_FIELDS), *_ROWS]).encode()
_CONTENT_ID = 1


def load_probe(services: Services, token: str, content: bytes) -> None:
    """Raise unless the rows come back as they were written. No table of the project or the ledger changes."""
    with services.warehouse.session() as session, _scratch(services) as folder, Reader(folder) as reader:
        project = _project(folder / "project", f"probe_{token}")
        (published,) = project.sources.values()
        (copy := folder / "copy").write_bytes(content)
        typed = reader.read(published.source, "probe.csv", copy, ())
        tables = [table for table in Tables(project, services.dialect).of_source(published) if not table.query]
        with _made(services, session, tables):
            publication = Publication(published, _CONTENT_ID, "probe.csv", typed.rows, None)
            Commit(session, services.dialect, None, [publication]).run([])
            query = services.dialect.macros("probes").stored_values(published.records, _CONTENT_ID)
            found = sorted(tuple(row.values()) for row in session.query(query))
    if found != _ROWS:
        raise DwaError(f"the warehouse changed the file's values. It was sent {_ROWS}, and has {found}")


@contextmanager
def _scratch(services: Services) -> Iterator[Path]:
    services.scratch.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=services.scratch) as folder:
        yield Path(folder)


def _project(folder: Path, name: str) -> Project:
    fields = [{"fieldKey": key, "dataType": data_type} for key, data_type in _FIELDS.items()]
    (folder / "sources").mkdir(parents=True)
    (folder / "dwa.yaml").write_text("{}")
    (folder / "sources/probe.json").write_text(json.dumps({"name": name, "path": "probe.csv", "fields": fields}))
    return read_project(folder)


@contextmanager
def _made(services: Services, session: Session, tables: list[Table]) -> Iterator[None]:
    ddl = Ddl(services.dialect)
    folders = [Path(services.warehouse.published_location, table.name) for table in tables if table.is_folder]
    session.run(statement.sql for statement in ddl.statements(tables))
    for folder in folders:
        folder.mkdir(parents=True)
    try:
        yield
    finally:
        session.run(statement.sql for statement in ddl.drop(tables))
        for folder in folders:
            shutil.rmtree(folder)
