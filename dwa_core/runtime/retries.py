"""Decides what becomes of a message whose work does not succeed."""

from collections.abc import Callable
from datetime import timedelta

from dwa_core.errors import TransientError
from dwa_core.frozen import frozen
from dwa_core.hosting.interfaces import BusyError, Queues
from dwa_core.ledger.clock import now
from dwa_core.ledger.messages import Message
from dwa_core.ledger.records import Failure
from dwa_core.ledger.services import Failed, Services, post
from dwa_core.project.spec.refs import Ref

RETRY_AFTER = timedelta(hours=1)
"""An outage or a missing grant may be mended with no word to DWA, so such work is tried again now and then."""


@frozen
class RetryPolicy:
    """This has the delays, in seconds, before a message is tried again."""

    when_busy: float
    after_failures: tuple[float, ...]

    def attempt(self, queues: Queues, message: Message, work: Callable[[], None]) -> Message | None:
        """Do a message's work, and put it back if that should be tried again. Return it once it is given up."""
        try:
            work()
        except BusyError:
            post(queues, message, self.when_busy)
        except TransientError as error:
            failed = message.model_copy(update={"failures": message.failures + 1, "error": str(error)[:1000]})
            if message.failures >= len(self.after_failures):
                return failed
            post(queues, failed, self.after_failures[message.failures])
        return None


def record_failure(services: Services, subject: Ref, reason: str) -> None:
    with services.ledger() as ledger:
        ledger.commit(ledger.replace_failure(Failure(subject.kind, subject.name, reason, now(), now() + RETRY_AFTER)))
    services.observer.report(Failed(str(subject), reason))


def forget_failure(services: Services, subject: Ref) -> None:
    """Remove the failure of work that is asked for anew, so that any failure from now on is that of the new try."""
    with services.ledger() as ledger:
        ledger.commit([ledger.delete_named(Failure, [subject])])
