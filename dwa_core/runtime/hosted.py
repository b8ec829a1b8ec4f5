"""Wires the handlers to Storage queues, blob leases and a stored project: in the function app, or in a worker."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from threading import Lock

from dwa_core.authoring.project_store import ProjectStore, require_cloud_files
from dwa_core.deploy.deploy import deploy
from dwa_core.errors import DwaError, InvalidCallError
from dwa_core.hosting import azure_names
from dwa_core.hosting.azure_account import Account
from dwa_core.hosting.azure_queues import StorageQueues
from dwa_core.hosting.azure_state import Container
from dwa_core.hosting.disk import ProcessFolder
from dwa_core.hosting.interfaces import BusyError
from dwa_core.hosting.storage import files_at
from dwa_core.ledger.ledger import OtherProjectError
from dwa_core.ledger.messages import Arrival, Cause, Review
from dwa_core.ledger.services import Services, post
from dwa_core.project.reading import read_project
from dwa_core.project.resolve.folders import PathMask
from dwa_core.project.spec.archive import digest, write_files
from dwa_core.runtime.bursts import Bursts
from dwa_core.runtime.outage import outage
from dwa_core.runtime.review import review
from dwa_core.runtime.summary import Summary
from dwa_core.runtime.telemetry import Telemetry, traced
from dwa_core.warehouse.engines import warehouse_for
from dwa_core.warehouse.interfaces import Warehouse

REVIEW_DELAY_SECONDS = 5
_ACTIVITY, _SUMMARY = "activity", "summary.json"


class Host:
    """A host is shared by all threads of a process. `home` is where a local DuckDB file lies."""

    def __init__(self, environment: str | None = None, home: Path = Path()) -> None:
        self.environment, self._home = environment or os.environ.get(azure_names.ENVIRONMENT) or None, home
        account, names = Account(azure_names.STORAGE), azure_names.Names(self.environment)
        self.queues, self.store = StorageQueues(account, names), ProjectStore(account, self.environment)
        self.state = Container(account, names.of("state"))
        self._copies, self._mutex = ProcessFolder(), Lock()
        self.bursts = Bursts(lambda: summary.last_file_ids if (summary := self.summary()) else {})
        self._version: str | None = None
        self._deployed: str | None = None
        self._warehouses: dict[object, Warehouse] = {}

    def services(self, cause: Cause | None = None) -> Services:
        """Return the services for the project as it is stored now."""
        version = self.store.version()
        with self._mutex:
            if not version or version != self._version:
                self._wire()
            wired = self._services
        if not cause:
            return wired
        return replace(wired, cause=cause, observer=Telemetry(self.environment, cause, wired.project))

    @contextmanager
    def working(self, name: str, earlier: Cause | None = None) -> Iterator[Services]:
        """Give the services for work that may change the ledger: deploy first, and ask for a review afterwards."""
        with traced(name, earlier) as cause:
            services, is_busy = self.services(cause), False
            try:
                if self._deployed != services.fingerprint:
                    deploy(services)
                    self._deployed = services.fingerprint
                yield services
            except BusyError:
                is_busy = True
                raise
            except OtherProjectError:
                self._deployed = None
                raise
            finally:
                if not is_busy:
                    services.send(Review(activity=self.state.write(_ACTIVITY, b"")), REVIEW_DELAY_SECONDS)

    def activity(self) -> str | None:
        """Return a mark that changes whenever the app may have changed the warehouse."""
        return self.state.version(_ACTIVITY)

    def wake(self, sources: Collection[str]) -> None:
        # The project is saved by now, and the timer finds whatever a lost hint leaves undone.
        with suppress(DwaError):
            for source in sources:
                post(self.queues, Arrival(source=source))

    def path_mask(self) -> PathMask | None:
        return self._services.project.path_mask if self._version else None

    def outage(self) -> str | None:
        return outage(self.state)

    def summary(self) -> Summary | None:
        with suppress(ValueError):
            return Summary.model_validate_json(found[0]) if (found := self.state.read(_SUMMARY)) else None
        return None

    def review(self, services: Services) -> Summary:
        activity = self.activity()
        summary = review(services, self.summary(), activity)
        # If there has been work meanwhile, its own review may have written a newer one.
        if self.activity() == activity:
            self.state.write(_SUMMARY, summary.model_dump_json().encode())
        return summary

    def _wire(self) -> None:
        files, version = self.store.read()
        folder = self._copies.path / digest(files)
        if not folder.exists():
            write_files(files, folder)
        project = read_project(folder, self.environment)
        require_cloud_files(project)
        target = project.settings.target
        if target.type == "duckdb" and azure_names.is_hosted_in_azure():
            raise InvalidCallError(
                "A function app in Azure cannot load DuckDB, as its instances share no disk. "
                "Give this environment a target of type sqlserver, fabric, snowflake, databricks or postgres."
            )
        # The app's own folder is read-only in Azure. A DuckDB file is shared with work that is still under way.
        warehouse = warehouse_for(project, self._home if target.type == "duckdb" else self._copies.path)
        if target.type == "duckdb":
            warehouse = self._warehouses.setdefault(target, warehouse)
        storage = files_at(project.settings.published, self._home)
        self._services, self._version = (
            Services(project, storage, self.queues, self.state, warehouse, self.state, landing=storage),
            version,
        )
