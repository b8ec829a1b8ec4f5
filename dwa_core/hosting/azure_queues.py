"""Sends and receives messages through Storage queues, as plain text, which `host.json` asks for."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache

from azure.core.exceptions import HttpResponseError, ResourceNotFoundError
from azure.storage.queue import QueueMessage

from dwa_core.hosting.azure_account import Account, classified, creating
from dwa_core.hosting.azure_names import Names
from dwa_core.hosting.azure_state import repeatedly

INVISIBLE_SECONDS = 60
MOST_AT_ONCE = 32
_NEVER_EXPIRES = -1
_LONGEST_DELAY_SECONDS = 7 * 24 * 3600 - 1


class StorageQueues:
    def __init__(self, account: Account, names: Names) -> None:
        self._names = names
        self._client = cache(lambda queue: account.queues.get_queue_client(names.of(queue)))
        self.sent: Counter[str] = Counter()
        """How many messages this process has put in each queue."""

    def send(self, queue: str, body: str, delay: float = 0, *, lifetime: int | None = None) -> None:
        """Send a message. With a `lifetime`, storage removes it that many seconds after its delay."""
        client, seconds = self._client(queue), min(math.ceil(max(delay, 0)), _LONGEST_DELAY_SECONDS)
        time_to_live = seconds + lifetime if lifetime else _NEVER_EXPIRES
        with self._classified(queue):
            creating(
                client.create_queue,
                lambda: client.send_message(body, visibility_timeout=seconds, time_to_live=time_to_live),
            )
        self.sent[queue] += 1

    def length(self, queue: str) -> int:
        """Return about how many messages a queue holds, including those that are delayed or being handled."""
        with self._classified(queue), suppress(ResourceNotFoundError):
            return self._client(queue).get_queue_properties().approximate_message_count or 0
        return 0

    def receive(self, queue: str) -> QueueMessage | None:
        with self._classified(queue), suppress(ResourceNotFoundError):
            return self._client(queue).receive_message(visibility_timeout=INVISIBLE_SECONDS)
        return None

    def receive_many(self, queue: str) -> list[QueueMessage]:
        """Take as many messages as one call can give. They must be quick to handle, as they wait for each other."""
        with self._classified(queue), suppress(ResourceNotFoundError):
            found = self._client(queue).receive_messages(
                messages_per_page=MOST_AT_ONCE, visibility_timeout=INVISIBLE_SECONDS
            )
            return list(next(found.by_page(), []))
        return []

    @contextmanager
    def claimed(self, queue: str, message: QueueMessage) -> Iterator[None]:
        """Keep a message from other workers, and delete it unless the work raises."""
        client = self._client(queue)

        def extend() -> None:
            extended = client.update_message(message.id, message.pop_receipt, visibility_timeout=INVISIBLE_SECONDS)
            message.pop_receipt = extended.pop_receipt

        with repeatedly(INVISIBLE_SECONDS / 3, extend):
            yield
        with self._classified(queue):
            try:
                client.delete_message(message)
            except HttpResponseError as error:
                # Another worker has it now, and will find nothing owed.
                if error.status_code not in (400, 404):
                    raise

    def _classified(self, queue: str) -> AbstractContextManager[None]:
        return classified(f'queue "{self._names.of(queue)}"', "Storage Queue Data Contributor")
