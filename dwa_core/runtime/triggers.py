"""Does what a hosted DWA must when a blob lands, a message comes or the timer fires."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from dwa_core.deploy.deploy import deploy
from dwa_core.errors import DiskFullError, DwaError, TransientError
from dwa_core.hosting.azure_names import POISON
from dwa_core.hosting.blob_events import BlobEvent, parse_events
from dwa_core.hosting.disk import is_disk_full
from dwa_core.hosting.interfaces import BusyError
from dwa_core.ledger import messages
from dwa_core.ledger.masking import safe_error
from dwa_core.ledger.messages import Arrival, Cause, Message, Review
from dwa_core.ledger.services import Failed, Services, post
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.refs import QUEUES
from dwa_core.project.spec.source import Source
from dwa_core.publish.discovery import Listing
from dwa_core.runtime.handlers import give_up, handle, resume
from dwa_core.runtime.hosted import Host
from dwa_core.runtime.inbox import Inbox, Note, lower_flags
from dwa_core.runtime.outage import note_outage
from dwa_core.runtime.probe_steps import on_probe_event, on_probe_message
from dwa_core.runtime.retries import RetryPolicy, record_failure
from dwa_core.runtime.summary import Summary
from dwa_core.runtime.telemetry import Telemetry, traced
from dwa_core.runtime.ticks import Tick

RETRY_POLICY = RetryPolicy(when_busy=2, after_failures=(1, 5, 15, 60, 180, 600))
# While files keep coming, each arrival waits this long for more. Idle workers would take them in a few at a time.
STREAM_SECONDS = 3
_CRASHED = "its message was tried several times, and never finished. See the logs: memory may have run out."
_UNREADABLE = "a message could not be handled. No file is lost, as the timer finds all that is owed."


def on_message(host: Host, queue: str, body: str) -> None:
    """Handle a queue's message. It raises only if the queue itself should try again."""
    if on_probe_message(host, queue, body):
        return None
    if queue.endswith(POISON):
        return _on_poison(host, body)
    try:
        content = parse_events(body) if queue == "events" else messages.parse(body)
    except ValueError:
        return host.queues.send(queue + POISON, body)
    if isinstance(content, list):
        return on_events(host, content)
    with _logged(host, content.subject, content.cause):
        if failed := RETRY_POLICY.attempt(host.queues, content, partial(_work, host, content)):
            post(host.queues, failed, suffix=POISON)
    return None


def on_events(host: Host, events: list[BlobEvent]) -> None:
    """Note the files that events name. The warehouse sleeps until the source's `batchWindow` is over."""
    if not (events := [event for event in events if not (on_probe_event(host, event) or _is_absorbed(host, event))]):
        return
    with _logged(host, "events") as cause:
        services = host.services(cause)
        for event in events:
            for source, paths in _concerned(services.project, event):
                if paths:
                    _note(host, services, source, paths)
                else:
                    services.send(Arrival(source=source.name), source.batch_window.total_seconds())


def _is_absorbed(host: Host, event: BlobEvent) -> bool:
    """Return whether an event is part of a burst whose listing is still to come. Telling that takes no call."""
    project = host.bursts.project
    return bool(project and host.bursts.absorb([source.name for source, _ in _concerned(project, event)]))


def _concerned(project: Project, event: BlobEvent) -> Iterator[tuple[Source, list[str]]]:
    """Yield each source that an event concerns, with its paths; or with none, if only a listing can tell them."""
    location = project.settings.published
    if (location.scheme, location.container) != ("az", event.container):
        return
    paths = [name.removeprefix(location.prefix) for name in event.names if name.startswith(location.prefix)]
    for source in (published.source for published in project.sources.values()):
        if event.is_folder or source.complete_when:
            if _needs_listing(source, paths, event):
                yield source, []
        elif own := list(filter(source.pattern_of, paths)):
            yield source, own


def _note(host: Host, services: Services, source: Source, paths: list[str]) -> None:
    inbox = Inbox(host.state, source.name)

    def request_listing(seconds: float) -> None:
        inbox.add_listing(seconds)
        _hint_arrival(services, source, inbox)

    if host.bursts.is_burst(source.name):
        host.bursts.cover(services.project, source.name, request_listing)
        return
    for path in paths:
        inbox.add(path)
    _hint_arrival(services, source, inbox)


def _needs_listing(source: Source, paths: list[str], event: BlobEvent) -> bool:
    """Return whether only a listing can tell an event's files, as for a renamed folder or a marker."""
    if event.is_folder:
        return any(map(source.may_have_files_in, paths))
    return any(source.is_marker(path) and source.may_have_files_in(path.rpartition("/")[0]) for path in paths)


def _hint_arrival(services: Services, source: Source, inbox: Inbox) -> None:
    if inbox.raise_flag():
        try:
            services.send(Arrival(source=source.name, scans=False), source.batch_window.total_seconds())
        except DwaError:
            inbox.lower_flag()
            raise


def on_timer(host: Host) -> None:
    """Reconcile storage with the ledger. With nothing owed, the warehouse is sent nothing."""
    with _logged(host, "timer") as cause, suppress(BusyError):
        services, summary, tick = host.services(cause), host.summary(), Tick.after_last(host.state)
        if not summary or tick.follows_stop or not summary.is_idle(services, host.activity()) or host.outage():
            summary = _look_at_ledger(host, services)
        tick.record(host.state)
        sources = [published.source for published in services.project.sources.values()]
        listing = Listing.under(services.files, sources)
        unsettled = {source.name: summary.unsettled(source, listing) for source in sources}
        for source in sources:
            if summary.is_due(source, unsettled[source.name]):
                services.send(Arrival(source=source.name))
        lower_flags(host.state, (name for name, files in unsettled.items() if not files))


def _look_at_ledger(host: Host, services: Services) -> Summary:
    try:
        deploy(services)
        resume(services, retries_all=False)
        summary = host.review(services)
    except DwaError as error:
        if not isinstance(error, BusyError):
            note_outage(host.state, services.project, safe_error(services.project, error))
        raise
    note_outage(host.state, services.project, None)
    return summary


def _work(host: Host, message: Message) -> None:
    if isinstance(message, Arrival):
        _arrive(host, message)
    elif not isinstance(message, Review):
        _handle(host, message)
    elif message.activity == host.activity():
        host.review(host.services(message.cause))


def _arrive(host: Host, message: Arrival) -> None:
    inbox = Inbox(host.state, message.source)
    notes = inbox.notes()
    paths = [note.path for note in notes if note.path]
    if notes or message.scans:
        try:
            _handle(host, message, [] if message.scans or len(paths) < len(notes) else paths)
        except DwaError as error:
            # This message may be long in coming back, or never come. The next file need not wait for that.
            if not isinstance(error, BusyError):
                inbox.lower_flag()
            raise
        inbox.clear([note for note in notes if note.seconds_left <= 0])
    services = host.services(message.cause)
    published = services.project.sources.get(message.source)
    if published and (pause := _stream_pause(notes, inbox.notes())) is not None:
        window = max(pause, published.source.batch_window.total_seconds())
        # The flag is not a scan's own. A second waiting arrival would halve each batch for as long as files come.
        if not message.scans or inbox.raise_flag():
            services.send(Arrival(source=message.source, scans=False), window)
        return
    # In this order: a file that is noted after this look finds the flag down, and hints its own arrival.
    inbox.lower_flag()
    if published and inbox.notes():
        _hint_arrival(services, published.source, inbox)


def _stream_pause(before: list[Note], left: list[Note]) -> float | None:
    """Return how long the next arrival waits if files keep coming, from the notes before and after this one."""
    if not left or (len(left) == 1 and left[0].path):
        return None
    if len(left) == 1 and left[0] in before:
        # No one has asked for the listing again, so the burst is over once that note's time is.
        return min(STREAM_SECONDS, left[0].seconds_left)
    return STREAM_SECONDS


def _handle(host: Host, message: Message, paths: Sequence[str] = ()) -> None:
    with host.working(message.subject, message.cause) as services:
        try:
            handle(services, message, paths)
        except (TransientError, BusyError):
            raise
        except DwaError as error:
            give_up(services, message, str(error))
        except OSError as error:
            if is_disk_full(error):
                raise DiskFullError("The temporary disk is full. The work goes on once it has room.") from None
            raise


def _on_poison(host: Host, body: str) -> None:
    """Record that a message was given up.

    A transient fault is not raised: nothing is behind this queue, and the timer resumes the work anyway.
    """
    try:
        message = messages.parse(body)
    except ValueError:
        message = None
    if isinstance(message, Review):
        return
    if isinstance(message, Arrival):
        with suppress(TransientError):
            Inbox(host.state, message.source).lower_flag()
    subject, cause = (message.subject, message.cause) if message else (str(QUEUES), None)
    with suppress(TransientError, BusyError), _logged(host, subject, cause), host.working(subject, cause) as services:
        if message:
            give_up(services, message, message.error or _CRASHED)
        else:
            record_failure(services, QUEUES, _UNREADABLE)


@contextmanager
def _logged(host: Host, subject: str, earlier: Cause | None = None) -> Iterator[Cause]:
    """Log a failure that the ledger cannot record, such as a project that is not valid. The timer resumes the work."""
    with traced(subject, earlier) as cause:
        try:
            yield cause
        except BusyError:
            raise
        except DwaError as error:
            Telemetry(host.environment, cause).report(Failed(subject, str(error)))
            if isinstance(error, TransientError):
                raise
