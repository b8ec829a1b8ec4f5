"""Records trouble that keeps the app from the ledger, such as a failed deploy or a warehouse that is away."""

from contextlib import suppress

from dwa_core.errors import DwaError
from dwa_core.hosting.azure_state import Container
from dwa_core.ledger.shown import shown
from dwa_core.project.resolve.project import Project
from dwa_core.runtime.alerts import RECOVERED, Notification, announce

SUBJECT = "the app"
_NAME = "outage"


def outage(state: Container) -> str | None:
    return found[0].decode() if (found := state.read(_NAME)) else None


def note_outage(state: Container, project: Project, reason: str | None) -> None:
    """Alert when an outage starts or, with no reason, ends. An alert that fails is tried again next time."""
    found = state.read(_NAME)
    if bool(found) == bool(reason):
        return
    notification = (
        Notification("failed", SUBJECT, "failed", reason, ("doctor",))
        if reason
        else Notification("failed", SUBJECT, RECOVERED)
    )
    with suppress(DwaError):
        for alert in project.settings.alerts:
            announce(alert, shown(project, notification), project.environment)
        if found:
            state.remove(_NAME, found[1])
        else:
            state.write(_NAME, notification.cause.encode())
