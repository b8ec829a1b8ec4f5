"""Tells when a source's events come so fast that listing its files costs less than noting each one.

This is kept in one process's memory. As an event is only a hint, a mistake here can only leave a file to the timer.
"""

import time
from collections import deque
from collections.abc import Callable, Collection, Mapping
from threading import Lock

from dwa_core.project.resolve.project import Project

SECONDS = 2
"""Events are counted over this time, and one request for a listing stands for all events of the next."""
FEWEST_EVENTS = 12
_LISTED_FOR_EACH_EVENT = 200
"""A source with many files takes long to list, so its burst needs an event for every so many."""
_SIZES_LAST_SECONDS = 300


class Bursts:
    def __init__(self, count_files: Callable[[], Mapping[str, int]]) -> None:
        """Start with no burst. `count_files` says about how many files each source has, and may be slow."""
        self.project: Project | None = None
        """The project as it was at the latest request for a listing."""
        self._count_files, self._mutex = count_files, Lock()
        self._events: dict[str, deque[float]] = {}
        self._covered_until: dict[str, float] = {}
        self._sizes: Mapping[str, int] = {}
        self._sizes_until = 0.0

    def absorb(self, sources: Collection[str]) -> bool:
        """Count an event and return True, if each of its sources is yet to be listed anyway."""
        if not (sources and all(time.monotonic() < self._covered_until.get(source, 0) for source in sources)):
            return False
        for source in sources:
            self._count(source)
        return True

    def is_burst(self, source: str) -> bool:
        """Count an event, and return whether it is part of a burst."""
        count = self._count(source)
        # Workers get uneven shares of the events, so a burst that has begun goes on with a third as many.
        if source in self._covered_until and time.monotonic() < self._covered_until[source] + SECONDS:
            count *= 3
        if count < FEWEST_EVENTS:
            return False
        if time.monotonic() > self._sizes_until:
            self._sizes, self._sizes_until = self._count_files(), time.monotonic() + _SIZES_LAST_SECONDS
        return count * _LISTED_FOR_EACH_EVENT >= self._sizes.get(source, 0)

    def cover(self, project: Project, source: str, request: Callable[[float], None]) -> None:
        """Request that a source is listed after the given seconds, and absorb its events until then."""
        until = time.monotonic() + SECONDS
        request(SECONDS)
        self.project, self._covered_until[source] = project, until

    def _count(self, source: str) -> int:
        with self._mutex:
            times = self._events.setdefault(source, deque())
            times.append(moment := time.monotonic())
            while times[0] < moment - SECONDS:
                times.popleft()
            return len(times)
