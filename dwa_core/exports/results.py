"""Saves the result of a query as CSV, Parquet or an Excel workbook."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import duckdb

from dwa_core.errors import InvalidCallError
from dwa_core.frozen import frozen
from dwa_core.ledger.services import Services
from dwa_core.local_sql import quoted, text
from dwa_core.reports.query import user_session
from dwa_core.warehouse.downloads import local_engine, reading, writing
from dwa_core.warehouse.engines import database_file
from dwa_core.warehouse.meters import share_of_query

FileFormat = Literal["csv", "parquet", "xlsx"]
# What a spreadsheet works out when it opens a CSV. A number with a sign is no formula.
_FORMULA = r"^(\s*[=+@\-]|[\t\r])"
_SIGNED_NUMBER = r"[+\-]\d+([.,]\d+)?"


@frozen
class Saved:
    rows: int
    guarded: int = 0
    """This counts the texts that were given an apostrophe, so that no spreadsheet takes them for formulas."""


def format_of(path: Path | None, given: FileFormat | None) -> FileFormat:
    """Return the format that was asked for, or else the one that the file's extension names."""
    known: tuple[FileFormat, ...] = get_args(FileFormat)
    named = next((form for form in known if path and path.suffix.lower() == f".{form}"), None)
    if not (chosen := given or named):
        raise InvalidCallError(f"The name {path} has no known extension. Add --format csv, parquet or xlsx.")
    if named and named != chosen:
        raise InvalidCallError(f"{path} is not the name of a {chosen} file. Rename it, or leave out --format.")
    if not path and chosen != "csv":
        raise InvalidCallError(f"Name the file to write, such as --out rows.{chosen}.")
    return chosen


def require_no_warehouse(services: Services, path: Path) -> None:
    """Refuse to write over the warehouse's own files."""
    project, resolved = services.project, path.resolve()
    if resolved == database_file(project.settings, project.folder) or resolved.is_relative_to(
        services.warehouse.folder
    ):
        raise InvalidCallError(f"{path} is part of the warehouse. Name another file.")


def save_result(services: Services, sql: str, form: FileFormat, path: Path, *, is_verbatim: bool = False) -> Saved:
    """Write all rows of a query, in its order. The file's folder is used for scratch files."""
    rows = path if form == "parquet" else path.with_name("rows.parquet")
    with user_session(services, sql) as (session, query), services.observer.working("running the query") as meter:
        session.download(query, rows, meter)
    with local_engine(path.parent) as engine, services.observer.working(f"writing {form}") as meter:
        result = engine.sql(f"FROM {reading(rows)}")
        (meter.rows,) = result.count("*").fetchall()[0]
        if form == "xlsx":
            from dwa_core.exports.workbooks import write_workbook

            write_workbook(engine, result, path, meter)
        elif form == "csv":
            query, guarded = _as_csv(engine, result, rows, is_verbatim=is_verbatim)
            meter.follow(share_of_query(engine))
            engine.execute(writing(query, path, "FORMAT csv, HEADER"))
            return Saved(meter.rows, guarded)
        return Saved(meter.rows)


def _as_csv(
    engine: duckdb.DuckDBPyConnection, result: duckdb.DuckDBPyRelation, rows: Path, *, is_verbatim: bool
) -> tuple[str, int]:
    """Return the query of the values to write, and how many texts it guards, the header's too."""
    values = [
        # The text of any other type starts with a digit, a letter, a bracket or a number's sign.
        (f"CAST({quoted(name)} AS VARCHAR)" if kind.id == "blob" else quoted(name), kind.id in ("varchar", "blob"))
        for name, kind in zip(result.columns, result.types, strict=True)
    ]
    texts = [] if is_verbatim else [value for value, is_text in values if is_text]
    guarded = dict(zip(texts, _count_formulas(result, texts), strict=True))
    names = result.columns if is_verbatim else _guarded_names(engine, result.columns)
    selected = ", ".join(
        f"{_guarded(value) if guarded.get(value) else value} AS {quoted(name)}"
        for (value, _), name in zip(values, names, strict=True)
    )
    renamed = sum(one != other for one, other in zip(names, result.columns, strict=True))
    return f"SELECT {selected} FROM {reading(rows)}", sum(guarded.values()) + renamed


def _count_formulas(result: duckdb.DuckDBPyRelation, texts: Sequence[str]) -> Sequence[int]:
    counts = ", ".join(f"count(*) FILTER ({_is_formula(value)})" for value in texts)
    return result.aggregate(counts).fetchall()[0] if texts else ()


def _guarded_names(engine: duckdb.DuckDBPyConnection, names: Sequence[str]) -> list[str]:
    return list(engine.execute(f"SELECT {', '.join(_guarded(text(name)) for name in names)}").fetchall()[0])


def _is_formula(value: str) -> str:
    return f"regexp_matches({value}, '{_FORMULA}') AND NOT regexp_full_match({value}, '{_SIGNED_NUMBER}')"


def _guarded(value: str) -> str:
    return f"CASE WHEN {_is_formula(value)} THEN '''' || {value} ELSE {value} END"
