"""Consumes the Storage queues as the Functions host does, for containers and for Azurite."""

import logging
import time
from collections.abc import Callable
from functools import partial
from threading import Event, Thread

from azure.storage.queue import QueueMessage

from dwa_core.errors import DwaError
from dwa_core.hosting.azure_names import POISON, QUEUES
from dwa_core.hosting.azure_queues import MOST_AT_ONCE, StorageQueues
from dwa_core.hosting.azure_state import Container

MAX_DEQUEUE_COUNT = 5
_ALL_QUEUES = [*QUEUES, *(name + POISON for name in QUEUES)]
_TIMER, _EVENTS = "timer", "events"
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_GATHERING_PAUSE = 1.0
"""Events that come together and set nothing off are in a burst. This pause lets each call take many of those."""

logger = logging.getLogger("dwa")


class SharedTimer:
    """This lets one of several workers fire the timer, as the Functions host does. Each firing lists all files.

    A worker skips its turn if another has fired since its last one, so their clocks need not agree.
    """

    def __init__(self, state: Container, on_timer: Callable[[], None]) -> None:
        self._state, self._on_timer = state, on_timer
        self._seen: str | None = None

    def __call__(self) -> None:
        version = self._state.version(_TIMER)
        if self._seen and version and version != self._seen:
            self._seen = version
            return
        self._seen = self._state.write(_TIMER, b"")
        self._on_timer()


class Worker:
    def __init__(self, queues: StorageQueues, on_message: Callable[[str, str], None]) -> None:
        self._queues, self._on_message = queues, on_message
        self.stopping = Event()

    def run(self, threads: int, on_timer: Callable[[], None], every: float) -> None:
        """Consume the queues and fire the timer until `stopping` is set. The work in hand is finished first."""
        workers = [Thread(target=self._consume) for _ in range(threads)]
        for worker in workers:
            worker.start()
        try:
            while not self.stopping.is_set():
                started = time.monotonic()
                _survive(on_timer)
                self.stopping.wait(every - (time.monotonic() - started))
        finally:
            self.stopping.set()
            for worker in workers:
                worker.join()

    def work_once(self, queue: str) -> bool:
        """Handle one message of a queue. Return False if it had none."""
        if not (message := self._queues.receive(queue)):
            return False
        self._handle(queue, message)
        return True

    def work_on_events(self) -> int:
        """Handle the events that one call gives, and return how many those are."""
        events = self._queues.receive_many(_EVENTS)
        for event in events:
            _survive(partial(self._handle, _EVENTS, event))
        return len(events)

    def _handle(self, queue: str, message: QueueMessage) -> None:
        with self._queues.claimed(queue, message):
            if (message.dequeue_count or 0) <= MAX_DEQUEUE_COUNT:
                self._on_message(queue, message.content or "")
            elif not queue.endswith(POISON):
                self._queues.send(queue + POISON, message.content)

    def _consume(self) -> None:
        """Poll each queue: less often for as long as it is empty, and at once when the work has added to it."""
        pauses, due = dict.fromkeys(_ALL_QUEUES, _SHORTEST_PAUSE), dict.fromkeys(_ALL_QUEUES, 0.0)
        while not self.stopping.wait(max(0, min(due.values()) - time.monotonic())):
            queue = min(due, key=due.__getitem__)
            sent = self._queues.sent.copy()
            if count := _survive(self.work_on_events if queue == _EVENTS else partial(self.work_once, queue)):
                for target in (targets := self._queues.sent.copy() - sent):
                    pauses[target], due[target] = _SHORTEST_PAUSE, min(due[target], time.monotonic())
                pause = _GATHERING_PAUSE if 1 < count < MOST_AT_ONCE and not targets else 0
                pauses[queue], due[queue] = pause or _SHORTEST_PAUSE, time.monotonic() + pause
            else:
                due[queue] = time.monotonic() + pauses[queue]
                pauses[queue] = min(2 * pauses[queue], _LONGEST_PAUSE)


def _survive(work: Callable[[], int | None]) -> int | None:
    """Do some work, and only log its error. A message whose work raises comes back by itself."""
    try:
        return work()
    except DwaError as error:
        logger.warning("%s", error)
    except Exception:
        logger.exception("The work failed for a reason that DWA does not know.")
    return False
