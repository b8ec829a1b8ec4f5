"""Declares the routes that erase keys, and list the erasures."""

from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from dwa_core.console.access import caller
from dwa_core.console.api import Backend, Json, Limit, Offset, accepted
from dwa_core.ledger.erasure_records import Erasure
from dwa_core.runtime.erasing import MOST_KEYS, erase


class ErasureRequest(BaseModel):
    model_config = ConfigDict(
        extra="forbid", alias_generator=to_camel, coerce_numbers_to_str=True, hide_input_in_errors=True
    )
    object: str
    keys: Annotated[list[str | list[str]], Field(min_length=1, max_length=MOST_KEYS)]
    dry_run: bool = False
    withdraw: bool = False


def erasure_routes(backend: Backend) -> APIRouter:
    api = APIRouter(prefix="/api", default_response_class=Json)

    @api.post("/erase", status_code=202)
    def erase_keys(request: Request, body: ErasureRequest) -> Json:
        """Erase keys of an object. Give a list for a key of several parts. It is done once it has `finishedAt`."""
        keys = [[key] if isinstance(key, str) else key for key in body.keys]
        with backend.working("erase") as services:
            erased = erase(
                services, body.object, keys, caller(request).name, dry_run=body.dry_run, withdraw=body.withdraw
            )

        report = {to_camel(name): value for name, value in vars(erased).items()}
        return Json(report) if body.dry_run else accepted(report, "/api/erasures")

    @api.get("/erasures")
    def erasures(limit: Limit = 100, offset: Offset = 0) -> Json:
        """List who erased how many keys of which object, newest first."""
        with backend.services().ledger(remembers=True) as ledger:
            return Json(ledger.page(Erasure, "number DESC", limit, offset) if ledger.header() else [])

    return api
