"""Notices files that are in no delivery. They set off no work, so nothing else tells an open page of them."""

import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from threading import Lock, Thread

from dwa_core.errors import DwaError
from dwa_core.ledger.services import Services
from dwa_core.publish.discovery import Listing

_CLOUD_PAUSE = 30.0
# A listing is followed by a pause of this many times its length, so that a large folder is seldom listed.
_PAUSE_PER_SECOND = 20


class StrayWatch:
    """Lists storage in the background, and only while it is being asked. It sends the warehouse nothing."""

    def __init__(self, services: Callable[[], Services]) -> None:
        self._services, self._listing = services, Lock()
        self._stamp, self._due = "", 0.0

    def stamp(self) -> str:
        """Return a text that changes with the stray files, as they were last seen. It is empty if there are none."""
        if time.monotonic() >= self._due and self._listing.acquire(blocking=False):
            Thread(target=self._look, daemon=True).start()
        return self._stamp

    def _look(self) -> None:
        started, least_pause = time.monotonic(), 0.0
        try:
            # A broken project and storage that is away are reported by those who depend on them.
            with suppress(DwaError, OSError):
                services = self._services()
                started = time.monotonic()
                least_pause = _CLOUD_PAUSE if services.project.settings.published.scheme else 0
                sources = [published.source for published in services.project.sources.values()]
                strays = Listing(services.files.list()).strays(sources)
                paths = [services.project.path_mask(stray.path) for stray in strays]
                self._stamp = sha256(repr(paths).encode()).hexdigest()[:12] if paths else ""
        finally:
            self._due = time.monotonic() + max(least_pause, _PAUSE_PER_SECOND * (time.monotonic() - started))
            self._listing.release()
