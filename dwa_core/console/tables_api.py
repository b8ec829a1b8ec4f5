"""Declares the routes under /api that show the rows of the warehouse's tables."""

from fastapi import APIRouter

from dwa_core.console.api import Backend, Json, Limit, Offset
from dwa_core.reports.table_rows import RowSelection, list_tables, table_rows


def table_routes(backend: Backend) -> APIRouter:
    api = APIRouter(prefix="/api", default_response_class=Json)

    @api.get("/tables")
    def tables() -> Json:
        """List the tables and views of Published, the ensemble, core and the marts."""
        return Json(list_tables(backend.services()))

    @api.get("/rows")
    def rows(
        table: str,
        limit: Limit = 100,
        offset: Offset = 0,
        column: str | None = None,
        value: str | None = None,
        sort: str | None = None,
        descending: bool = False,
    ) -> Json:
        """Show a page of one table, with sensitive values masked.

        With `column`, only rows that have `value` there are shown.
        """
        return Json(table_rows(backend.services(), table, RowSelection(limit, offset, column, value, sort, descending)))

    return api
