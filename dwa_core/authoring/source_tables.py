"""Drafts a project from the columns and keys of a database's tables, for `dwa infer URL TABLE…`."""

import os
import re
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote, unquote

from dwa_core.authoring.draft_files import Inferred, name_apart, write_valid
from dwa_core.authoring.drafting import Draft
from dwa_core.authoring.table_drafts import SourceTable, draft_tables
from dwa_core.errors import DwaError, InvalidCallError
from dwa_core.extract.addresses import Address
from dwa_core.extract.connection import Connection
from dwa_core.extract.databases import Database, database_of, parts_of
from dwa_core.extract.keys import keys_of
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.extract import Extract, has_password, table_name
from dwa_core.project.spec.naming import words
from dwa_core.project.spec.variables import names_in

_VARIABLE = "SOURCE_URL"
_TIMEOUT = timedelta(minutes=10)


def infer_tables(project: Project, url: str, names: Sequence[str]) -> Inferred:
    """Write a source, an object and a group for each table. It reads no rows, and overwrites nothing."""
    if not names:
        raise InvalidCallError('Name the tables after the URL, as in: dwa infer "$ERP_URL" sales.customer')
    try:
        names = list(dict.fromkeys(map(table_name, names)))
    except ValueError as error:
        raise InvalidCallError(f"That is not a valid table name. {error}") from None
    try:
        address = Address.parse(url, Path())
        written = _as_written(url, address, project.folder)
        extracts = [published.source.extract for published in project.sources.values() if published.source.extract]
        known = [extract.table for extract in extracts if extract.url == written]
        with Connection(address, _TIMEOUT) as connection:
            tables = [_read(database_of(connection), name) for name in names if name not in known]
    except DwaError as error:
        raise InvalidCallError(f"Nothing was drafted, as {error}") from None
    name_apart([table.draft for table in tables], project)
    drafts = draft_tables(tables, written, project)
    files = write_valid(project.folder, drafts)
    questions = [f"{draft.name}: {question}" for draft in drafts for question in draft.questions]
    if drafts:
        questions.append("Give each source a schedule. Without one, it is extracted once, and on `dwa rerun NAME`.")
    if drafts and written != url and names_in(written) == [_VARIABLE] and os.environ.get(_VARIABLE) != url:
        questions.append(f"The URL is not written into the project. Set the variable {_VARIABLE} to it.")
    return Inferred(files, [], [name for name in names if name in known], [], questions)


def _read(database: Database, table: str) -> SourceTable:
    columns = database.listed_columns(table) or database.columns(Extract.model_construct(table=table))
    name = "_".join(words(parts_of(table)[-1]))[:40].rstrip("_") or "table"
    return SourceTable(Draft(name), table, columns, keys_of(database, table))


def _as_written(url: str, address: Address, home: Path) -> str:
    """Return what the project is to have in place of the URL: a variable that holds it, or a SQLite file's path."""
    if names_in(url) and not has_password(url):
        return url
    if holders := sorted(
        name for name, value in os.environ.items() if value == url and re.fullmatch(r"[^\W_]\w*", name)
    ):
        return f"${{{holders[0]}}}"
    if address.scheme != "sqlite":
        return f"${{{_VARIABLE}}}"
    path = Path(unquote(address.url.removeprefix("sqlite://")))
    return f"sqlite://{quote((path.relative_to(home) if path.is_relative_to(home) else path).as_posix())}"
