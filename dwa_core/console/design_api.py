"""Declares the routes under /api that draft sources, objects and marts, and try them before they are saved."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Base64Bytes, Field

from dwa_core.authoring.editing import Editor
from dwa_core.authoring.proposals import propose_objects, propose_sources
from dwa_core.authoring.samples import LandedFiles, Upload, land, uploaded
from dwa_core.authoring.source_previews import preview_source
from dwa_core.authoring.stars import describe_mart, dimension_options, shape_of
from dwa_core.console.api import Backend, Json
from dwa_core.console.project_api import Body, Values
from dwa_core.errors import UnknownNameError
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.published import Published
from dwa_core.project.spec.problems import suggestion


class UploadedFile(Body):
    name: str
    content: Base64Bytes

    @property
    def upload(self) -> Upload:
        return Upload(self.name, self.content)


class SourceRequest(Body):
    sample: UploadedFile | str
    """This is a file, a landed path, or the pattern of some files that no source reads."""
    format: Values = Field(default_factory=dict)
    """These keys of `format` are known already."""


class UnsavedItem(Body):
    values: Values
    name: str | None = None
    """This is the name that the item is saved under, if it is."""


class UnsavedSource(UnsavedItem):
    sample: UploadedFile | str | None = None
    """This is a file or a landed path. By default it is the newest file that the source matches."""


class LandingRequest(Body):
    source: str
    file: UploadedFile


class ObjectsRequest(Body):
    source: str
    object: Annotated[str, Field(max_length=200)] | None = None
    key: list[str] | None = None


def design_routes(backend: Backend, editor: Editor) -> APIRouter:
    api = APIRouter(prefix="/api", default_response_class=Json)

    @api.get("/samples")
    def samples() -> Json:
        """List the kinds of landed file that no source reads."""
        services = backend.services()
        unread = [
            {
                "pattern": dataset.pattern,
                "newest": dataset.pattern if dataset.is_delta else dataset.paths[0],
                "count": len(dataset.paths),
            }
            for dataset in LandedFiles(services.project, services.files).unread()
        ]
        return Json(unread)

    @api.post("/samples/source")
    def infer(asked: SourceRequest) -> Json:
        """Propose the source that `dwa infer` would draft. Nothing is saved."""
        services, given = backend.services(), asked.sample
        landed = LandedFiles(services.project, services.files)
        with landed.sample_like(given) if isinstance(given, str) else uploaded(given.upload) as sample:
            return Json(propose_sources(services.project, sample, asked.format))

    @api.post("/samples/preview")
    def preview(tried: UnsavedSource) -> Json:
        """Show what a source, which need not be saved, makes of a file. Sensitive values are masked."""
        services = backend.services()
        sample = tried.sample.upload if isinstance(tried.sample, UploadedFile) else tried.sample
        return Json(preview_source(services.project, services.files, tried.values, tried.name, sample))

    @api.post("/samples/objects")
    def objects(asked: ObjectsRequest) -> Json:
        """Propose the objects and the group that `dwa infer` would draft for a saved source. Nothing is saved."""
        services = backend.services()
        published, name = _source(services.project, asked.source), (asked.object or "").strip() or None
        return Json(propose_objects(services.project, services.files, published, name, asked.key))

    @api.post("/samples/land", status_code=201)
    def deliver(delivered: LandingRequest) -> Json:
        """Put a file where its source reads it, if that is a local folder. It never replaces one."""
        project = backend.services().project
        return Json({"path": land(project, _source(project, delivered.source).source, delivered.file.upload)}, 201)

    @api.get("/marts")
    def marts() -> Json:
        """List each mart's columns, with the dimensions that they refer to."""
        return Json(list(map(shape_of, editor.snapshot().project.marts.values())))

    @api.post("/marts/draft")
    def mart(tried: UnsavedItem) -> Json:
        """Show a mart's columns, and the attributes that it could name. It need not be saved."""
        return Json(describe_mart(editor.snapshot().project, tried.values, tried.name))

    @api.get("/marts/dimensions")
    def dimensions(name: str) -> Json:
        """List the dimensions that a fact on this object could have."""
        return Json(dimension_options(editor.snapshot().project, name))

    return api


def _source(project: Project, name: str) -> Published:
    if name not in project.sources:
        raise UnknownNameError(f'There is no source "{name}". {suggestion(name, project.sources)}')
    return project.sources[name]
