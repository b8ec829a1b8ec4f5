"""Follows a probe file through a deployed app, and names the first step that does not happen.

It needs only the app's storage. The app itself reads the project and signs in to the warehouse.
"""

import time
from collections.abc import Generator
from contextlib import ExitStack

from dwa_core.errors import DwaError
from dwa_core.hosting.azure_names import PUBLISHED_STORAGE, QUEUES, STORAGE, Names, is_configured
from dwa_core.hosting.azure_probes import Probe, Ticket, created_event
from dwa_core.project.spec.locations import Location
from dwa_core.runtime.doctor import Finding
from dwa_core.runtime.hosted import Host
from dwa_core.runtime.probe_load import CONTENT
from dwa_core.runtime.probe_steps import APP

_SUBJECTS = {
    APP: "the app",
    "events": "the event",
    "arrivals": "the arrival",
    "loads": "the load",
    "completions": "the completion",
    "followups": "the follow-up",
}
_FILE = "the probe file"
_PAUSE_SECONDS = 0.5


def follow_probe(environment: str | None, wait_seconds: int, *, sends_event: bool) -> Generator[Finding, None, None]:
    """Yield a finding for each step, up to the first that fails. `wait_seconds` is the limit for each step."""
    run = _ProbeRun(Host(environment), wait_seconds, sends_event)
    try:
        for finding in run.findings():
            yield finding
            if not finding.is_ok:
                break
    except DwaError as error:
        yield Finding(run.subject, False, str(error))
    finally:
        run.close()


class _ProbeRun(ExitStack):
    """This is one run of a probe. Closing it removes the probe's ticket and its file."""

    def __init__(self, host: Host, wait_seconds: int, sends_event: bool) -> None:
        super().__init__()
        self._host, self._wait_seconds, self._sends_event = host, wait_seconds, sends_event
        self._probe, self._ticket = Probe(host.state), Ticket(wait_seconds=wait_seconds)
        self.subject = "the app's storage"
        """What this command is at, should its own access fail."""

    def findings(self) -> Generator[Finding, None, None]:
        host, store, probe = self._host, self._host.store, self._probe
        # Reading makes nothing, where a message would make the queues of a mistyped environment.
        if not store.version():
            raise DwaError(f'"{store.container.name}" has no project. Check --env, or run `{store.push_command}`.')
        self.enter_context(probe.opened(self._wait_seconds))
        self._tell(host.state.name, probe.ticket_name)
        yield self._awaited(APP)
        yield self._land(Location.parse(self._ticket.published))
        yield from map(self._awaited, QUEUES)

    def _land(self, location: Location) -> Finding:
        self.subject = _FILE
        if location.scheme != "az":
            raise DwaError(f"{location} raises no events, so there is no way to follow. The timer finds its files.")
        try:
            self.enter_context(self._probe.landed(location, CONTENT))
        except DwaError as error:
            if is_configured(PUBLISHED_STORAGE):
                raise
            raise DwaError(f"{error} If it is in a lake, set {PUBLISHED_STORAGE}__accountName here too.") from None
        name = location.prefix + self._probe.file_name
        if self._sends_event:
            self._tell(location.container, name)
        sender = ", and this command sent its event" if self._sends_event else ""
        return Finding(_FILE, True, f"landed as {location.container}/{name}{sender}")

    def _tell(self, container: str, name: str) -> None:
        self._host.queues.send("events", created_event(container, name), lifetime=self._wait_seconds)

    def _awaited(self, step: str) -> Finding:
        self.subject, started = _SUBJECTS[step], time.monotonic()
        while step not in self._ticket.answers:
            if time.monotonic() - started > self._wait_seconds:
                return Finding(self.subject, False, f"no answer in {self._wait_seconds} s. {self._likely_cause(step)}")
            time.sleep(_PAUSE_SECONDS)
            self._ticket = self._probe.ticket() or self._ticket
        answer = self._ticket.answers[step]
        return Finding(self.subject, answer.is_ok, answer.detail)

    def _likely_cause(self, step: str) -> str:
        queue = "events" if step == APP else step
        name, length = Names(self._host.environment).of(queue), self._host.queues.length(queue)
        waiting = f' About {length:,} messages are in "{name}".' if length > 1 else ""
        if step == APP:
            return (
                f'Nothing answers on the queue "{name}". Check that this release of the code is published and running, '
                f"that the app's DWA_ENV and {STORAGE} are the same as here, and that its roles have had ten minutes "
                f"to take effect. Without Azure, start `dwa worker`.{waiting}"
            )
        if step == "events" and not self._sends_event:
            return (
                "The app runs, but Event Grid has not told it of the file, so files wait for the timer. Check that the "
                "event subscription exists and filters on this container, and that its topic has Storage Queue Data "
                f"Message Sender on the app's account. Where there is no Event Grid, add --send-event.{waiting}"
            )
        return (
            f"The function {queue} is disabled, has crashed, or is still at work: a warehouse may be starting, or a "
            f"long load may come first. See the app's logs, or allow more time with --timeout.{waiting}"
        )
