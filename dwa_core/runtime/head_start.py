"""Uses a second core while a command reads its project: to list a large folder, and to start DuckDB.

Both need no more than `dwa.yaml`. Whatever goes wrong here is left for the command to meet in its turn, and to report.
The rest of DWA is imported only once the listing is under way.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING

from dwa_core.errors import DwaError
from dwa_core.hosting.interfaces import Inventory
from dwa_core.hosting.local import Folder, FolderScan

if TYPE_CHECKING:
    from dwa_core.project.resolve.project import Project
    from dwa_core.project.spec.settings import Settings
    from dwa_core.warehouse.duckdb import DuckDBWarehouse

_USUAL_FOLDER = "published"


class HeadStart:
    def __init__(self, folder: Path, environment: str | None) -> None:
        self._folder, self._environment = folder.resolve(), environment
        self._settings: Settings | None = None
        self._scan: FolderScan | None = None
        self._warehouse: DuckDBWarehouse | None = None

    @contextmanager
    def listing(self) -> Iterator[None]:
        """Read the settings, and list the published folder during the block if it is local and large."""
        with ExitStack() as stack:
            # Importing what reads the settings takes a third as long as listing 100,000 files.
            self._start_scan(stack, _USUAL_FOLDER)
            from dwa_core.project.reading import read_settings

            self._settings = settings = read_settings(self._folder, self._environment)
            if not settings or settings.published.text != _USUAL_FOLDER:
                stack.close()
                self._scan = None
                if settings and not settings.published.scheme:
                    self._start_scan(stack, settings.published.text)
            yield

    def _start_scan(self, stack: ExitStack, published: str) -> None:
        with suppress(OSError):
            if (files := Folder.at(self._folder, published)).is_large():
                self._scan = stack.enter_context(files.scanning())

    @contextmanager
    def opening(self, *, read_only: bool) -> Iterator[None]:
        """Open a DuckDB file that exists, and keep it open during the block. For a run, start the files' reader too."""
        from dwa_core.local_engines import start_one_ahead
        from dwa_core.warehouse.engines import database_file, duckdb_for

        settings, is_open, is_over = self._settings, Event(), Event()
        keeper = Thread(target=self._keep_open, args=(is_open, is_over), daemon=True)
        with suppress(DwaError, OSError):
            if settings and settings.target.type == "duckdb" and database_file(settings, self._folder).exists():
                self._warehouse = duckdb_for(settings, self._folder, read_only=read_only)
                keeper.start()
        if not read_only:
            start_one_ahead()
        try:
            yield
        finally:
            is_over.set()
            # One that still waits for its turn must not hold up an error. It lets go as soon as it has that.
            if is_open.is_set():
                keeper.join()

    def _keep_open(self, is_open: Event, is_over: Event) -> None:
        # Both at once would take the core of the command itself.
        if self._scan:
            self._scan.process.wait()
        if self._warehouse and not is_over.is_set():
            with suppress(Exception), self._warehouse.kept_open():
                is_open.set()
                is_over.wait()

    def warehouse(self, project: "Project") -> "DuckDBWarehouse | None":
        """Return the warehouse that is being opened, unless `dwa.yaml` has changed since."""
        return self._warehouse if project.settings == self._settings else None

    @property
    def has_waited(self) -> bool:
        """Return whether another command had the warehouse, for which time the listing is out of date."""
        return bool(self._warehouse and self._warehouse.has_waited)

    def files(self, project: "Project") -> Inventory | None:
        """Wait for the listing and return it, unless there is none or `dwa.yaml` has changed since."""
        return self._scan.result() if self._scan and project.settings == self._settings else None
