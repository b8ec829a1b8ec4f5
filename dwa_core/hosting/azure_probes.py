"""Keeps a probe's ticket and file, which `dwa doctor --end-to-end` and the app share in storage.

The doctor makes the ticket and removes it. The app only adds to one that exists, so a late message leaves nothing.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from secrets import token_hex

from azure.core.exceptions import ResourceNotFoundError
from pydantic import BaseModel

from dwa_core.hosting.azure_account import classified, published_account
from dwa_core.hosting.azure_state import ANY_VERSION, Container
from dwa_core.hosting.blob_events import BlobEvent
from dwa_core.hosting.interfaces import ConflictError
from dwa_core.project.spec.locations import Location

# A name that starts with _ is never data, and one with no folder leaves none behind in ADLS.
_START = "_dwa_probe_"
_NAME = re.compile(rf"(?:^|/){_START}([0-9a-f]{{16}})(\.csv)?$")


class Answer(BaseModel):
    is_ok: bool
    detail: str


class Ticket(BaseModel):
    """A ticket is the document in which the app answers each step of a probe."""

    wait_seconds: int
    """The seconds that the doctor waits for each step. The probe's messages expire after as long."""
    published: str = ""
    """Where the app expects files."""
    answers: dict[str, Answer] = {}
    """The app's answers so far, by the name of their step."""


class Probe:
    def __init__(self, state: Container, token: str | None = None) -> None:
        self.token = token or token_hex(8)
        self.ticket_name, self.file_name = f"{_START}{self.token}", f"{_START}{self.token}.csv"
        self._state = state

    @classmethod
    def named_in(cls, state: Container, event: BlobEvent) -> "tuple[Probe, bool] | None":
        """Return the probe that an event tells of, and whether it names the probe's file rather than its ticket."""
        found = _NAME.search(event.names[0])
        return (cls(state, found[1]), bool(found[2])) if found else None

    @contextmanager
    def opened(self, wait_seconds: int) -> Iterator[None]:
        try:
            self._state.write(self.ticket_name, Ticket(wait_seconds=wait_seconds).model_dump_json().encode(), None)
            yield
        finally:
            self._state.remove(self.ticket_name, ANY_VERSION)

    def ticket(self) -> Ticket | None:
        """Return the probe's ticket, or None once the doctor has finished."""
        return Ticket.model_validate_json(found[0]) if (found := self._state.read(self.ticket_name)) else None

    def answer(self, step: str, answer: Answer, published: str = "") -> bool:
        """Record how a step went. Return False if it has an answer already, or the doctor has finished."""
        while found := self._state.read(self.ticket_name):
            ticket = Ticket.model_validate_json(found[0])
            if step in ticket.answers:
                break
            ticket.answers[step], ticket.published = answer, published or ticket.published
            with suppress(ConflictError):
                self._state.write(self.ticket_name, ticket.model_dump_json().encode(), found[1])
                return True
        return False

    @contextmanager
    def landed(self, location: Location, content: bytes) -> Iterator[None]:
        """Keep the probe's file in the published location."""
        blob = published_account().blobs.get_blob_client(location.container, location.prefix + self.file_name)
        place, role = f'container "{location.container}"', "Storage Blob Data Contributor"
        with classified(place, role):
            blob.upload_blob(content)
        try:
            yield
        finally:
            with classified(place, role), suppress(ResourceNotFoundError):
                blob.delete_blob()


def created_event(container: str, name: str) -> str:
    """Return the message that Event Grid would send for a new blob."""
    subject = f"/blobServices/default/containers/{container}/blobs/{name}"
    return json.dumps({"eventType": "Microsoft.Storage.BlobCreated", "subject": subject})
