"""Makes Parquet files and workbooks, and publishes one file."""

import io

import duckdb
import openpyxl

from tests.harness import source


def publish(site, content, *fields, name="csv", **options):
    """The rows of one file, by a source that nothing maps; or the reason why it is held."""
    site.declare(source("t", *fields, **options)).land(f"t_2026-01-01.{name}", content)
    if problems := site.run().problems:
        return problems[0].reason
    return [row[: len(fields)] for row in site.rows("SELECT * FROM published.t ORDER BY dwa_row")]


def parquet(tmp_path, query):
    duckdb.connect().execute(f"COPY ({query}) TO '{tmp_path}/made.parquet'")
    return (tmp_path / "made.parquet").read_bytes()


def workbook(*rows, cells=()):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in rows:
        sheet.append(row)
    for cell in cells:
        sheet[cell] = "x"
    book.save(content)
    return content.getvalue()


def sheets(**tables):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in tables.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()
