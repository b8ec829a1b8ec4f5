"""Assembles the console's pages and its API into one web application."""

import re
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from dwa_core import __version__
from dwa_core.authoring.editing import Editor
from dwa_core.authoring.protection import ProtectedError
from dwa_core.authoring.snapshot import without_secrets
from dwa_core.console.access import STATIC, Authenticator, Guard
from dwa_core.console.api import Backend, Json, decision_routes, deploy_routes, status_routes
from dwa_core.console.design_api import design_routes
from dwa_core.console.erasure_api import erasure_routes
from dwa_core.console.masks import MaskedPaths
from dwa_core.console.overview_api import overview_routes
from dwa_core.console.project_api import project_routes
from dwa_core.console.tables_api import table_routes
from dwa_core.console.trials_api import trial_routes
from dwa_core.errors import DwaError, InvalidCallError, TransientError, UnknownNameError
from dwa_core.hosting.interfaces import BusyError, ConflictError
from dwa_core.ledger.ledger import PausedError
from dwa_core.project.spec.problems import ProjectError

PAGES = {
    "/": ("operations", "Operations"),
    "/sources": ("sources", "Sources"),
    "/models": ("models", "Models"),
    "/mappings": ("mappings", "Mappings"),
    "/marts": ("marts", "Marts"),
    "/additional-tasks": ("tasks", "Additional tasks"),
    "/qpi": ("checks", "QPI checks"),
    "/settings": ("settings", "Settings"),
}
"""This gives, for each path, the name of the page's script and icon, and its title."""
_HERE = Path(__file__).parent
_IMPORT = re.compile(r'from "(\.[^"]+)";$', re.MULTILINE)
_STATUSES = {
    UnknownNameError: 404,
    ProtectedError: 403,
    InvalidCallError: 400,
    ConflictError: 409,
    PausedError: 409,
    TransientError: 503,
    BusyError: 503,
    DwaError: 500,
}


def create_app(backend: Backend, authenticator: Authenticator) -> FastAPI:
    # The stock documentation pages load scripts from a CDN, so only the schema is served.
    app = FastAPI(
        title="DWA",
        version=__version__,
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        # The Functions host reports each request already, and an open page asks again and again.
        telemetry={"tracing": False, "metrics": False, "logs": False, "operation_spans": False},
    )
    app.add_middleware(MaskedPaths, mask=backend.path_mask)
    app.add_middleware(Guard, authenticator=authenticator)
    editor = Editor(backend.store, backend.environment, backend.wake)
    for routes in (
        status_routes(backend),
        deploy_routes(backend),
        decision_routes(backend),
        overview_routes(backend),
        table_routes(backend),
        erasure_routes(backend),
        trial_routes(backend),
        project_routes(backend, editor),
        design_routes(backend, editor),
    ):
        app.include_router(routes)
    static = f"{STATIC}{_digest(_HERE / 'static')}"
    app.mount(static, StaticFiles(directory=_HERE / "static"))
    templates = Environment(loader=FileSystemLoader(_HERE / "templates"), autoescape=True, undefined=StrictUndefined)

    def page(name: str, title: str) -> Callable[[Request], HTMLResponse]:
        template = templates.get_template(
            "page.html", globals={"pages": PAGES, "static": static, "version": __version__, "modules": _modules}
        )
        return lambda request: HTMLResponse(
            template.render(page=name, title=title, way_in=authenticator.way_in(request))
        )

    for path, (name, title) in PAGES.items():
        app.add_route(path, page(name, title), include_in_schema=False)

    @app.exception_handler(DwaError)
    def refuse(_: Request, error: DwaError) -> Json:
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        problems = list(map(without_secrets, error.problems)) if isinstance(error, ProjectError) else []
        body = {"error": "\n".join(map(str, problems)) or str(error), "problems": problems}
        return Json(body, status, {"Retry-After": "5"} if status == 503 else {})

    @app.exception_handler(RequestValidationError)
    def refuse_call(_: Request, error: RequestValidationError) -> Json:
        first = error.errors()[0]
        return Json({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}.", "problems": []}, 422)

    return app


@cache
def _modules(page: str) -> list[str]:
    """List a page's script and all that it imports, so that a browser need not fetch them level by level."""
    root = (_HERE / "static").resolve()
    found = [root / "js" / f"{page}.js"]
    for path in found:
        imported = ((path.parent / name).resolve() for name in _IMPORT.findall(path.read_text(encoding="utf-8")))
        found += [module for module in dict.fromkeys(imported) if module not in found]
    return [module.relative_to(root).as_posix() for module in found]


def _digest(folder: Path) -> str:
    """Return a digest of the static files. It is part of their addresses, so a browser may keep them for ever."""
    return sha256(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.*")))).hexdigest()[:12]
