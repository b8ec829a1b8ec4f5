"""Shows how far a process has come with many sources or groups, of which each may take only a moment."""

from collections.abc import Sequence
from contextlib import ExitStack

from dwa_core.hosting.local import MemoryQueues
from dwa_core.ledger import messages
from dwa_core.ledger.services import Observer
from dwa_core.warehouse.meters import Meter

_ACTIVITIES: dict[type, str] = {messages.Arrival: "sources read", messages.Load: "groups loaded"}
# Of fewer, one may take as long as all the others.
_FEWEST = 20


class Backlog(ExitStack):
    """A backlog follows the messages of one kind that were waiting when the first of them was taken."""

    def __init__(self, observer: Observer, queues: MemoryQueues) -> None:
        super().__init__()
        self._observer, self._queues = observer, queues
        self._kind: type | None = None
        self._meter, self._done, self._total = Meter(), 0, 0

    def take(self, taken: Sequence[messages.Message]) -> None:
        """Note the messages that are worked on next. Those before them are done."""
        if (kind := type(taken[0])) is not self._kind or self._done >= self._total:
            self.close()
            self._kind, self._done, self._total = kind, 0, 0
            if kind in _ACTIVITIES and len(waiting := self._queues.waiting()) + len(taken) >= _FEWEST:
                self._meter = self.enter_context(self._observer.working(_ACTIVITIES[kind]))
                others = waiting if self._meter.is_watched else ()
                self._total = len(taken) + sum(type(messages.parse(body)) is kind for body in others)
        if self._total >= _FEWEST:
            self._meter.activity = f"{self._done:,} of {self._total:,} {_ACTIVITIES[kind]}"
            self._meter.share = self._done / self._total
        self._done += len(taken)
