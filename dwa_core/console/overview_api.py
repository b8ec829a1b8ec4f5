"""Declares the routes under /api that sum things up for the console's charts and diagrams."""

from fastapi import APIRouter

from dwa_core.console.api import Backend, ContentId, Json, Limit, Offset
from dwa_core.console.layout import Diagram, lay_out
from dwa_core.reports import overview
from dwa_core.reports.files import rejected_rows, seen_files
from dwa_core.reports.flow import flow_of
from dwa_core.reports.previews import preview


def overview_routes(backend: Backend) -> APIRouter:
    api = APIRouter(prefix="/api", default_response_class=Json)

    @api.get("/trends/loads")
    def loads(unit: overview.Unit = "hour", source: str | None = None) -> Json:
        """Sum up the rows and seconds of each hour of the last day, or of each day of the last month."""
        return Json(overview.loads_over_time(backend.services(), unit, source))

    @api.get("/trends/deliveries")
    def deliveries() -> Json:
        """List the time, rows and status of each source's latest deliveries."""
        return Json(overview.delivery_trends(backend.services()))

    @api.get("/trends/checks")
    def checks() -> Json:
        """List the time, value and status of each check's latest results."""
        return Json(overview.check_trends(backend.services()))

    @api.get("/files")
    def files(source: str | None = None, limit: Limit = 100, offset: Offset = 0) -> Json:
        """List all files that were seen, even retracted ones, newest first, with what their groups made of them."""
        return Json(seen_files(backend.services(), source, limit, offset))

    @api.get("/rejected-rows")
    def rejected(path: str, source: str | None = None, content: ContentId | None = None) -> Json:
        """Show the first rejected rows of a file's newest content, or of another. Sensitive values are masked."""
        return Json(rejected_rows(backend.services(), path, source, content))

    @api.get("/flow")
    def flow() -> Json:
        """List the sources, groups, objects and follow-ups, each with what comes before it."""
        return Json(flow_of(backend.services().project))

    @api.get("/preview")
    def rows(group: str) -> Json:
        """Show the first rows of the latest delivery as a group maps them, with sensitive values masked."""
        return Json(preview(backend.services(), group))

    @api.post("/layout")
    def layout(diagram: Diagram) -> Json:
        """Work out where to draw the boxes and lines of a diagram."""
        return Json(lay_out(diagram))

    return api
