"""Declares the routes under /api that read and change the project, even while it has problems.

They work while it has problems, and need no warehouse.
"""

import json
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import AfterValidator, BaseModel, ConfigDict, JsonValue

from dwa_core.authoring.dependents import dependents_of
from dwa_core.authoring.editing import Editor
from dwa_core.authoring.mapper import describe_group
from dwa_core.authoring.protection import protection_of, with_secrets_masked
from dwa_core.authoring.snapshot import Item
from dwa_core.console.access import caller
from dwa_core.console.api import Backend, Json
from dwa_core.console.strays import StrayWatch
from dwa_core.generate.dialect import DIALECTS
from dwa_core.project.spec.configurations import FIELDS, Mode
from dwa_core.project.spec.problems import ProjectError
from dwa_core.reports.scripts import object_sql
from dwa_core.reports.technical_columns import built_in, technical_columns


def _storable(value: Any) -> Any:
    try:
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeError:
        raise ValueError("The text is not valid Unicode") from None
    return value


Values = Annotated[dict[str, JsonValue], AfterValidator(_storable)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ItemEdit(Body):
    name: str | None = None
    revision: str | None = None
    values: Values | None
    renames: dict[str, str] = {}
    unmap: bool = False
    """If true, the mappings to what an object loses are removed with it."""
    force: bool = False
    tentative: bool = False
    """If true, problems are an answer and not an error. Nothing is saved then either."""


class NewItem(Body):
    kind: Literal["sources", "models", "mappings", "marts"]
    values: Values


class NewItems(Body):
    items: list[NewItem]


class TextEdit(Body):
    path: str
    revision: str
    text: Annotated[str, AfterValidator(_storable)]
    force: bool = False


class GroupDraft(Body):
    values: Values
    objects: list[str] = []


def project_routes(backend: Backend, editor: Editor) -> APIRouter:
    api = APIRouter(prefix="/api", default_response_class=Json)
    strays = StrayWatch(backend.services)

    @api.get("/pulse")
    def pulse(request: Request) -> Json:
        """Tell an open page who is signed in, and whether anything has changed. This wakes no warehouse."""
        snapshot, who = editor.snapshot(), caller(request)
        return Json(
            {
                "user": who.name,
                "mayEdit": who.may_edit,
                "environment": backend.environment,
                "target": None if snapshot.problems else snapshot.project.settings.target.type,
                "dialects": DIALECTS,
                "problems": snapshot.problems,
                "outage": None if snapshot.problems else backend.outage(),
                "activity": f"{backend.activity()} {editor.version} {strays.stamp()}",
            }
        )

    @api.get("/project/{kind}")
    def items(kind: str) -> Response:
        """List the sources, models, mappings, marts, tasks, checks or settings, as they are written."""
        return JSONResponse([_shown(kind, item) for item in editor.snapshot().items(kind)])

    @api.put("/project/{kind}")
    def save(kind: str, edit: ItemEdit) -> Response:
        """Add, replace or delete one item.

        It gives 400 if the project would get problems, and 409 if the item has changed.
        """
        try:
            saved = editor.save(
                kind, edit.name, edit.revision, edit.values, renames=edit.renames, unmap=edit.unmap, force=edit.force
            )
        except ProjectError as error:
            if not edit.tentative:
                raise
            return Json({"item": None, "problems": error.problems})
        return Json({"item": saved.item and _shown(kind, saved.item), "problems": [], "leftBehind": saved.left_behind})

    @api.post("/project", status_code=201)
    def add(new: NewItems) -> Json:
        """Add items that belong together, such as an object and its group: all of them, or none."""
        editor.add((item.kind, item.values) for item in new.items)
        return Json({}, 201)

    @api.get("/text")
    def text(path: str) -> Json:
        """Show one file of the project, unless it may hold secrets."""
        content, revision = editor.text(path)
        return Json({"text": content, "revision": revision})

    @api.put("/text")
    def save_text(edit: TextEdit) -> Json:
        """Replace one file's text. It gives 409 if the file has changed since its revision was read."""
        return Json({"revision": editor.save_text(edit.path, edit.revision, edit.text, force=edit.force)})

    @api.get("/dependents")
    def dependents(kind: str, name: str) -> Json:
        """List what needs an item, and so stands in the way of deleting it."""
        return Json(dependents_of(editor.snapshot(), kind, name))

    @api.get("/catalog")
    def catalog() -> Response:
        """List the columns that a check can name, by layer and table. It is empty while the project has problems."""
        snapshot = editor.snapshot()
        layers = {} if snapshot.problems else snapshot.catalog.layers
        return JSONResponse(
            {layer: {name: list(tables[name].columns) for name in tables} for layer, tables in layers.items()}
        )

    @api.post("/mapper")
    def mapper(draft: GroupDraft) -> Json:
        """Show what a group connects, lacks and could map. It need not be saved."""
        return Json(describe_group(editor.snapshot(), draft.values, draft.objects))

    @api.get("/configurations")
    def configurations() -> Json:
        """Show the built-in configurations, and the technical columns that each mart ends up with."""
        snapshot = editor.snapshot()
        marts = {} if snapshot.problems else technical_columns(snapshot.project)
        return Json({"builtIn": built_in(), "fields": FIELDS, "modes": get_args(Mode), "marts": marts})

    @api.get("/sql")
    def sql(name: str, dialect: str | None = None) -> Json:
        """Show the DDL and the loads of one object."""
        return Json(object_sql(editor.snapshot().project, name, dialect))

    return api


def _shown(kind: str, item: Item) -> dict[str, Any]:
    shown = {"name": item.name, "file": item.file, "revision": item.revision, "values": item.values}
    if kind == "tasks":
        return shown | {"values": with_secrets_masked(item.values), "protection": protection_of(item.values)}
    return shown
