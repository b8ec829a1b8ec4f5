"""Declares the routes under /api that try the project out in a scratch warehouse. The real one is only read."""

from fastapi import APIRouter

from dwa_core.console.api import Backend, Json


def trial_routes(backend: Backend) -> APIRouter:
    api = APIRouter(prefix="/api", default_response_class=Json)

    @api.get("/tests")
    def tests() -> Json:
        """List the tests in the project's folder. An app in Azure has none, as `tests/` is not pushed."""
        from dwa_core.trials.cases import read_tests

        found = read_tests(backend.services().project.folder)
        return Json(
            [{"name": case.item.name, "description": case.item.description, "place": str(case.place)} for case in found]
        )

    @api.post("/test")
    def test(name: str | None = None) -> Json:
        """Run one test, or all, and show the rows that differ."""
        from dwa_core.trials.testing import Suite

        project = backend.services().project
        return Json({"tests": list(Suite(project.folder, project.environment).run(name))})

    @api.post("/plan/data")
    def data() -> Json:
        """Count the values that a deploy would alter, with masked samples. It rebuilds a copy, so it takes as long."""
        from dwa_core.trials.data_plan import plan_data

        return Json(plan_data(backend.services()))

    return api
