"""Handles messages that share nothing side by side, with the same outcome as taking them in turn."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from threading import Semaphore, Thread

from dwa_core.hosting.interfaces import BUSY_THREADS
from dwa_core.ledger.messages import Arrival, Load, Message
from dwa_core.ledger.services import Event, Observer, Services
from dwa_core.warehouse.meters import Meter


def shares_nothing(services: Services, message: Message, others: Sequence[Message]) -> bool:
    """Return whether a message can be handled beside the others.

    None can on an engine without transactions, where writers would meet in the ledger's tables.
    """
    can = services.dialect.can
    if not (can.has_transactions and can.writes_side_by_side):
        return False
    if message.kind != others[0].kind or len(others) >= 8 * BUSY_THREADS:
        return False
    own = _touched(services, message)
    return bool(own) and all(own.isdisjoint(_touched(services, other)) for other in others)


def _touched(services: Services, message: Message) -> set[str]:
    project = services.project
    if isinstance(message, Arrival):
        return {message.source, *(group.name for group in project.looking_up(message.source))}
    if isinstance(message, Load) and message.group in project.groups:
        return set(project.written_by(project.groups[message.group]))
    return set()


def handle_in_parallel(
    services: Services, messages: Sequence[Message], handle: Callable[[Message, Services], None]
) -> None:
    """Handle messages in threads, and pass on what each reports and sends in the order of the messages."""
    slots, failures = Semaphore(BUSY_THREADS), []
    for job in [_Job(services, partial(handle, message), slots) for message in messages]:
        failures.append(job.done.exception())
        for step in job.deferred:
            step()
    for failure in filter(None, failures):
        raise failure


class _Job(Observer):
    """A job handles one message in a daemon thread, so that Ctrl-C need not wait. That is as safe as a crash."""

    def __init__(self, services: Services, work: Callable[[Services], None], slots: Semaphore) -> None:
        self._services = services
        self.deferred: list[Callable[[], None]] = []
        self.done: Future[None] = Future()
        Thread(target=self._run, args=(work, slots), daemon=True).start()

    def _run(self, work: Callable[[Services], None], slots: Semaphore) -> None:
        try:
            with slots:
                work(replace(self._services, queues=self, observer=self))
            self.done.set_result(None)
        except BaseException as error:
            self.done.set_exception(error)

    def working(self, activity: str) -> AbstractContextManager[Meter]:
        return self._services.observer.working(activity)

    def report(self, event: Event) -> None:
        self.deferred.append(partial(self._services.observer.report, event))

    def send(self, queue: str, body: str, delay: float = 0) -> None:
        self.deferred.append(partial(self._services.queues.send, queue, body, delay))
