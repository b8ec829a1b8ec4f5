"""Does the app's part of `dwa doctor --end-to-end`: one step in each function, with the app's own identity."""

from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, Field

from dwa_core import __version__
from dwa_core.errors import DwaError
from dwa_core.hosting.azure_names import POISON, has_sign_in
from dwa_core.hosting.azure_probes import Answer, Probe
from dwa_core.hosting.blob_events import BlobEvent
from dwa_core.hosting.interfaces import BusyError
from dwa_core.ledger.masking import safe_error
from dwa_core.ledger.standings import Standings
from dwa_core.runtime.hosted import Host
from dwa_core.runtime.probe_load import load_probe

APP = "app"
"""The first step. Each of the others is named after its queue."""
_BUSY_SECONDS = 2


class _Message(BaseModel):
    kind: Literal["probe"]
    token: str = Field(pattern="^[0-9a-f]{16}$")


def on_probe_event(host: Host, event: BlobEvent) -> bool:
    """Take a probe's step for this event. Return False if the event is not a probe's."""
    if not (found := Probe.named_in(host.state, event)):
        return False
    probe, is_file = found
    _take_step(host, probe, "events" if is_file else APP)
    return True


def on_probe_message(host: Host, queue: str, body: str) -> bool:
    """Take a probe's step for this message. Return False if the message is not a probe's."""
    try:
        probe = Probe(host.state, _Message.model_validate_json(body).token)
    except ValueError:
        return False
    step = queue.removesuffix(POISON)
    if step != queue:
        probe.answer(step, Answer(is_ok=False, detail="the function crashed each time. See the app's logs."))
    else:
        _take_step(host, probe, step)
    return True


def _take_step(host: Host, probe: Probe, step: str) -> None:
    if not (ticket := probe.ticket()) or step in ticket.answers:
        return
    work, following = _STEPS[step]
    message = _Message(kind="probe", token=probe.token).model_dump_json()
    try:
        answer = Answer(is_ok=True, detail=work(host, probe))
        published = host.services().project.settings.published.text if step == APP else ""
        # Only the first to answer goes on, so an event that comes twice loads once.
        if probe.answer(step, answer, published) and following:
            step = following
            host.queues.send(following, message, lifetime=ticket.wait_seconds)
    except BusyError:
        host.queues.send(step, message, _BUSY_SECONDS, lifetime=ticket.wait_seconds)
    except (DwaError, OSError) as error:
        probe.answer(step, Answer(is_ok=False, detail=_without_secrets(host, error)))


def _without_secrets(host: Host, error: Exception) -> str:
    with suppress(DwaError):
        return f"{safe_error(host.services().project, DwaError(error))}."
    return str(error)


def _introduce(host: Host, probe: Probe) -> str:
    settings = host.services().project.settings
    way_in = "Entra sign-in" if has_sign_in() else "a key"
    return f"DWA {__version__} loads {settings.published} into {settings.target.type}, and its console takes {way_in}"


def _read(host: Host, probe: Probe) -> bytes:
    files = host.services().files
    if not (file := next(files.list(probe.file_name), None)):
        raise DwaError(
            "the app does not find the file, so it reads another storage account than this command wrote to. "
            "Give both the same DWA_PUBLISHED_STORAGE"
        )
    return b"".join(files.read(file))


def _arrive(host: Host, probe: Probe) -> str:
    _read(host, probe)
    return "the app lists and reads the file"


def _load(host: Host, probe: Probe) -> str:
    with host.working("probe") as services:
        load_probe(services, probe.token, _read(host, probe))
    return "the project is deployed, and the file's rows came back unchanged from a table of their own"


def _follow_up(host: Host, probe: Probe) -> str:
    services = host.services()
    with services.ledger() as ledger:
        Standings.read(ledger, services.project)
    return "the app signs in again, and reads from the ledger which follow-ups are owed"


_STEPS: dict[str, tuple[Callable[[Host, Probe], str], str | None]] = {
    APP: (_introduce, None),
    "events": (lambda *_: "the app has the file's event", "arrivals"),
    "arrivals": (_arrive, "loads"),
    "loads": (_load, "completions"),
    "completions": (lambda *_: "the app has the message that the load is complete", "followups"),
    "followups": (_follow_up, None),
}
"""By step: its work, and the step that it sets off."""
