"""Gives the time, and the ids that follow from it."""

import time
from datetime import UTC, datetime
from itertools import count
from secrets import randbits

_RUNS = count(randbits(9))


def now() -> datetime:
    """Return the time in UTC, without a zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def new_run_id() -> int:
    """Return an id in order of time: distinct in a process, nearly always between them, and exact in JSON."""
    return time.time_ns() // 1_000_000 * 1_000 + next(_RUNS) % 1_000
