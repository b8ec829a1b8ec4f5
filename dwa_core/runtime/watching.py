"""Runs the handlers in this process for as long as it lives: whenever a file lands, or the project changes."""

import logging
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from secrets import token_hex
from threading import Event, Lock

from dwa_core.authoring.folder_store import FolderStore
from dwa_core.deploy.deploy import deploy
from dwa_core.errors import DwaError
from dwa_core.hosting.interfaces import Files, StoredFile
from dwa_core.hosting.local import MemoryQueues
from dwa_core.ledger.clock import now
from dwa_core.ledger.messages import Arrival
from dwa_core.ledger.services import Failed, Observer, Services
from dwa_core.project.reading import read_project
from dwa_core.project.resolve.folders import PathMask
from dwa_core.project.spec.problems import ProjectError
from dwa_core.project.spec.variables import hidden
from dwa_core.publish.discovery import Listing
from dwa_core.reports.status import Status
from dwa_core.runtime.alerts import send_alerts
from dwa_core.runtime.background import Background
from dwa_core.runtime.embedded import Embedded, wire_embedded
from dwa_core.runtime.handlers import resume
from dwa_core.runtime.review import review
from dwa_core.runtime.summary import Summary
from dwa_core.warehouse.engines import database_file

_SHORTEST_PAUSE, _CLOUD_PAUSE, _LONGEST_RETRY = 0.2, 5.0, 300.0
_WRITING_TIME = timedelta(seconds=0.4)

logger = logging.getLogger("dwa")


class Watcher:
    """A watcher does the work of `dwa serve`. `watch` runs in one thread, and all else may be called from any."""

    def __init__(self, folder: Path, environment: str | None, observer: Observer) -> None:
        self.environment, self.store = environment or None, FolderStore(folder)
        self._folder, self._observer, self._queues = folder, observer, MemoryQueues()
        self._wiring, self._deploying, self._woken = Lock(), Lock(), Event()
        self._version: str | None = None
        self._wired: Services | None = None
        self._invalid: ProjectError | None = None
        self._summary: Summary | None = None
        self._tried: object = None
        self._outage: str | None = None
        self._activity, self._is_stopping = token_hex(8), False
        self._retry_at, self._retry_after = 0.0, 0.0
        # The end of a slow alert wakes nothing, or a webhook that hangs would be tried without a pause.
        self._background, self._alerts = Background(self._on_end), Background(_log)

    def services(self) -> Services:
        """Return the services for the project as it is now."""
        seen = self.store.version()  # Outside the lock, so that requests which come together can share the answer.
        with self._wiring:
            if seen != self._version and (version := self.store.version()) != self._version:
                try:
                    self._wired, self._invalid = self._wire(), None
                except ProjectError as error:
                    self._invalid = error
                self._version, self._outage, self._retry_at = version, None, 0
            if self._invalid or not self._wired:
                raise ProjectError(self._invalid.problems if self._invalid else [])
            return self._wired

    @contextmanager
    def working(self, name: str) -> Iterator[Services]:
        services = self.services()
        try:
            with self._deploying:
                deploy(services)
            yield services
        finally:
            self._activity = token_hex(8)
            self._woken.set()

    def activity(self) -> str:
        """Return a mark that changes whenever the warehouse may have: on DuckDB, by another command too."""
        changed = 0
        with suppress(OSError):
            changed = database_file(self._wired.project.settings, self._folder).stat().st_mtime_ns if self._wired else 0
        return f"{self._activity}-{changed}"

    def wake(self, sources: Collection[str]) -> None:
        """Have the next look come at once. It finds out for itself what has changed."""
        self._woken.set()

    def path_mask(self) -> PathMask | None:
        return self._wired.project.path_mask if self._wired else None

    def outage(self) -> str | None:
        return self._outage

    def watch(self) -> None:
        while not self._is_stopping:
            self._woken.wait(self.look())

    def stop(self) -> None:
        self._is_stopping = True
        self._woken.set()

    def look(self) -> float:
        """Do all that is owed, and return the seconds until the next look. With nothing owed it sends no query."""
        is_woken, started, pause = self._woken.is_set(), time.thread_time(), _SHORTEST_PAUSE
        self._woken.clear()
        try:
            services = self.services()
            if is_woken or time.monotonic() >= self._retry_at:
                sources = [published.source for published in services.project.sources.values()]
                listing = Listing.under(services.files, sources)
                due = self._due(services, listing)
                # A large folder is looked at less often, so that an idle server stays idle.
                spent = min(1.0, 10 * (time.thread_time() - started))
                pause = _CLOUD_PAUSE if services.project.settings.published.scheme else max(pause, spent)
                if due or is_woken or not self._is_idle(services):
                    self._work(services, due)
                self._outage, self._retry_after = None, 0
        except (DwaError, OSError) as error:
            self._fail(str(error))
            pause = 1.0
        except Exception:
            logger.exception("The work failed for a reason that DWA does not know.")
            self._fail("The work failed for a reason that DWA does not know. See the log of `dwa serve`.")
        return pause

    def _is_idle(self, services: Services) -> bool:
        return bool(self._summary and self._summary.is_idle(services, self.activity()))

    def _due(self, services: Services, listing: Listing) -> list[str]:
        """List the sources whose new files are due. The same files are tried only once, as a bad one stays due."""
        sources, summary = [published.source for published in services.project.sources.values()], self._summary
        due = [source for source in sources if summary and summary.is_due(source, summary.unsettled(source, listing))]
        files = (services.fingerprint, [file for source in due for file in listing.of_source(source)])
        is_new, self._tried = files != self._tried, files
        return [source.name for source in due] if is_new else []

    def _work(self, services: Services, due: list[str]) -> None:
        try:
            with services.warehouse.kept_open():
                with self._deploying:
                    deploy(services)
                for name in due:
                    services.send(Arrival(source=name))
                resume(services, retries_all=self._summary is None)
                Embedded(
                    services, self._queues, lambda message, work: self._background.start(message.name, work)
                ).work()
                summary = review(services, self._summary, None, self._background.running, self._alert)
        finally:
            self._activity = token_hex(8)
        if self._summary is None or self._summary.fingerprint != summary.fingerprint:
            self._woken.set()  # Only now is it known which files are new.
        self._summary = summary.model_copy(update={"activity": self.activity()})

    def _alert(self, services: Services, status: Status) -> bool:
        """Send the alerts that are owed. Those that are still on their way count as not sent."""
        sent: list[bool] = []
        self._alerts.start("alerts", lambda: sent.append(send_alerts(services, status)))
        return all(sent) and bool(sent)

    def _on_end(self, error: BaseException | None) -> None:
        _log(error)
        self._activity = token_hex(8)
        self._woken.set()

    def _fail(self, reason: str) -> None:
        if self._wired:
            reason = self._wired.project.path_mask(hidden(reason, self._wired.project.variables))
        if reason != self._outage:
            self._observer.report(Failed("the server", reason))
        # The same failure again is tried less and less often, as each try may wake a warehouse.
        self._retry_after = min(_LONGEST_RETRY, 1.5 * self._retry_after) if reason == self._outage else 1
        self._outage, self._tried, self._retry_at = reason, None, time.monotonic() + self._retry_after

    def _wire(self) -> Services:
        with self.store.at_rest():
            project = read_project(self._folder, self.environment)
        services = wire_embedded(project, self._observer).services
        # A DuckDB file is shared with work that is still under way.
        if self._wired and self._wired.project.settings.target == project.settings.target:
            warehouse = self._wired.warehouse if project.settings.target.type == "duckdb" else services.warehouse
            services = replace(services, warehouse=warehouse)
        return replace(services, files=_FinishedFiles(services.files), queues=self._queues)


def _log(error: BaseException | None) -> None:
    if error:
        logger.error("Work in the background failed.", exc_info=error)


class _FinishedFiles:
    """This leaves a file that has only just changed out of a listing, as it may still be being written."""

    def __init__(self, files: Files) -> None:
        self._files, self.stat, self.read = files, files.stat, files.read

    def list(self, prefix: str = "") -> Iterator[StoredFile]:
        return (file for file in self._files.list(prefix) if abs(now() - file.modified_at) > _WRITING_TIME)
