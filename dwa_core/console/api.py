"""Declares the routes under /api that do what the commands do."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Annotated, Any, Protocol
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from dwa_core import __version__
from dwa_core.authoring.editing import Store
from dwa_core.console.access import caller
from dwa_core.deploy.changes import Consent
from dwa_core.deploy.deploy import require_possible
from dwa_core.deploy.plan import plan
from dwa_core.followups.runs import run_checks_now
from dwa_core.hosting.interfaces import ConflictError
from dwa_core.ledger.json_text import as_json
from dwa_core.ledger.messages import Arrival, Rebuild
from dwa_core.ledger.records import CheckResult, Delivery, TaskRun, Verdict
from dwa_core.ledger.services import Services
from dwa_core.project.resolve.folders import PathMask
from dwa_core.project.spec.refs import QUEUES
from dwa_core.publish.discovery import Listing
from dwa_core.reports.lineage import Kind, lineage
from dwa_core.reports.overview import newest
from dwa_core.reports.runs import runs_with_paths
from dwa_core.reports.status import read_status
from dwa_core.reports.why import why
from dwa_core.runtime import handlers
from dwa_core.runtime.decisions import decide
from dwa_core.runtime.retries import forget_failure
from dwa_core.warehouse.interfaces import WarehouseError

Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
ContentId = Annotated[int, Field(ge=1, lt=2**63)]


class Backend(Protocol):
    """Gives the API what it needs from the process that serves it: `dwa serve`, or the function app."""

    @property
    def environment(self) -> str | None: ...

    @property
    def store(self) -> Store: ...

    def activity(self) -> str | None:
        """Return a text that changes whenever the warehouse may have. Asking costs the warehouse nothing."""

    def services(self) -> Services: ...

    def wake(self, sources: Collection[str]) -> None:
        """Have the project deployed and these sources loaded, without waiting for that."""

    def path_mask(self) -> PathMask | None:
        """Return the path mask of the project that was read last, without reading it again."""

    def outage(self) -> str | None: ...

    def working(self, name: str) -> AbstractContextManager[Services]:
        """Yield the services for a call that changes the ledger. Its messages are handled after the response."""


class DecisionRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=to_camel)
    paths: Annotated[list[str], Field(min_length=1, max_length=1000)]
    at: str | None = None
    content: ContentId | None = None
    source: str | None = None
    """This chooses one source, where several read a path."""
    revision: str | None = None
    """With the revision of a dry run, the decision is refused with 409 if its files have changed since."""
    dry_run: bool = False


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return as_json(content).encode()


def status_routes(backend: Backend) -> APIRouter:
    """Return the routes that show the status, the logs, timelines and lineage."""
    api = APIRouter(prefix="/api", default_response_class=Json)

    @api.get("/health")
    def health() -> Json:
        """Say whether the project can be read, and the last look at the ledger succeeded. It wakes no warehouse."""
        environment, error = backend.services().project.environment, backend.outage()
        report = {
            "status": "failed" if error else "ok",
            "error": error,
            "version": __version__,
            "environment": environment,
        }
        return Json(report, 503 if error else 200)

    @api.get("/status")
    def status(name: str | None = None, files: bool = True) -> Json:
        """Show what is loaded, held and waiting, or the state of one name. `files=false` skips listing storage."""
        services = backend.services()
        if name is None:
            return Json(read_status(services, Listing(services.files.list() if files else []), counts_new_files=files))
        handlers.require_name(services.project, name)
        return Json(read_status(services, Listing([])).of(name))

    @api.get("/runs")
    def runs(group: str | None = None, limit: Limit = 100, offset: Offset = 0) -> Json:
        """List the loads, one row for each object, newest first."""
        return Json(runs_with_paths(backend.services(), group, limit, offset))

    @api.get("/deliveries")
    def deliveries(
        source: str | None = None, status: str | None = None, limit: Limit = 100, offset: Offset = 0
    ) -> Json:
        """List the deliveries, newest first."""
        return Json(newest(backend.services(), Delivery, limit, offset, source=source, status=status))

    @api.get("/task-runs")
    def task_runs(name: str | None = None, limit: Limit = 100, offset: Offset = 0) -> Json:
        """List the runs of tasks with their output, newest first."""
        return Json(newest(backend.services(), TaskRun, limit, offset, name=name))

    @api.get("/check-results")
    def check_results(name: str | None = None, limit: Limit = 100, offset: Offset = 0) -> Json:
        """List the results of checks, newest first."""
        return Json(newest(backend.services(), CheckResult, limit, offset, name=name))

    @api.get("/why")
    def timeline(name: Annotated[str, Query(alias="object")], key: Annotated[list[str], Query()]) -> Json:
        """Show a key's versions, with where each value came from. Repeat `key` for each part."""
        return Json(why(backend.services(), name, key))

    @api.get("/lineage")
    def edges(name: str | None = None, kind: Kind | None = None) -> Json:
        """Show which fields each column comes from. `kind` says which of several things of that name is meant."""
        return Json({"edges": lineage(backend.services().project, name, kind)})

    return api


def deploy_routes(backend: Backend) -> APIRouter:
    """Return the routes that plan and deploy the project, and run things again."""
    api = APIRouter(prefix="/api", default_response_class=Json)

    @api.post("/check")
    def check(name: str | None = None) -> Json:
        """Run one check, or all, now. For a long one use `rerun`, which does not wait."""
        with backend.working("check") as services:
            return Json({"checks": list(run_checks_now(services, name))})

    @api.post("/rerun/{name:path}", status_code=202)
    def rerun(name: str) -> Json:
        """Run a group, source or follow-up again. The status URL says `current` once that is done."""
        with backend.working("rerun") as services:
            handlers.rerun(services, name)
        return accepted({}, f"/api/status?{urlencode({'name': name})}")

    @api.get("/validate")
    def validate() -> Json:
        """Validate the stored project. If it has problems, the answer is 400 and lists them."""
        backend.services()
        return Json({"problems": []})

    @api.get("/plan")
    def show_plan() -> Json:
        """Show what a deploy would change, and the revision of the project that it is about."""
        services = backend.services()
        try:
            changes = plan(services)
        except WarehouseError:
            changes = plan(services)  # A deploy that ended meanwhile may have replaced what it was reading.
        return Json({"changes": changes, "revision": services.fingerprint})

    @api.post("/deploy", status_code=202)
    def deploy(
        request: Request,
        rebuild: bool = False,
        objects: Annotated[list[str] | None, Query(alias="object")] = None,
        discard: Annotated[list[str] | None, Query()] = None,
        revision: str | None = None,
    ) -> Json:
        """Deploy the project. Additions are made before the answer; filling them in, and a rebuild, follow it.

        With the `revision` of a plan, it is refused with 409 if the project has changed since.
        """
        with backend.working("deploy") as services:
            if revision not in (None, services.fingerprint):
                raise ConflictError("The project has changed since that plan was made. Review the plan again.")
            if rebuild or discard:
                consent = Consent(tuple(objects or ()), tuple(discard or ()), caller(request).name)
                require_possible(services, consent)
                forget_failure(services, QUEUES)
                services.send(Rebuild(fingerprint=services.fingerprint, **vars(consent)))
            handlers.resume(services, retries_all=False)
            for name in services.project.sources:
                services.send(Arrival(source=name))
        return accepted({}, "/api/status")

    return api


def decision_routes(backend: Backend) -> APIRouter:
    """Return the routes that retract and approve files."""
    api = APIRouter(prefix="/api", default_response_class=Json)

    @api.post("/retract", status_code=202)
    def retract(request: Request, files: DecisionRequest) -> Json:
        """Take files back, as if they had never come."""
        return decision(request, "retracted", files)

    @api.post("/approve", status_code=202)
    def approve(request: Request, files: DecisionRequest) -> Json:
        """Accept held or retracted files."""
        return decision(request, "approved", files)

    def decision(request: Request, verdict: Verdict, files: DecisionRequest) -> Json:
        with backend.working(verdict) as services:
            decided = decide(
                services,
                verdict,
                files.paths,
                caller(request).name,
                at=files.at,
                content=files.content,
                source=files.source,
                revision=files.revision,
                dry_run=files.dry_run,
            )
        return (
            Json(decided)
            if files.dry_run
            else accepted({verdict: decided.paths, "notes": decided.notes}, "/api/status")
        )

    return api


def accepted(body: dict[str, object], url: str) -> Json:
    """Return 202, with the URL at which to follow the work."""
    return Json({**body, "statusUrl": url}, 202, {"Location": url})
