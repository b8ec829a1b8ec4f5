"""`dwa`, with queues that double and drop messages, and leases that are short and now and then not renewed."""

import random

from azure.storage.blob import BlobLeaseClient

from dwa_core.__main__ import main
from dwa_core.hosting import azure_queues, azure_state

send, renew = azure_queues.StorageQueues.send, BlobLeaseClient.renew


def unreliably(queues, queue, body, *delay):
    """Send a message once, twice or not at all. A rebuild is an order, so it is never lost."""
    for _ in range(random.choices([0, 1, 2], ['"kind":"rebuild"' not in body, 8, 1])[0]):
        send(queues, queue, body, *delay)


if __name__ == "__main__":
    azure_queues.StorageQueues.send = unreliably
    BlobLeaseClient.renew = lambda lease: random.random() < 0.5 and renew(lease)
    azure_state.LEASE_SECONDS = azure_queues.INVISIBLE_SECONDS = 15
    main()
