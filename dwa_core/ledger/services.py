"""Defines what the handlers are given, and the events that they report."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import field
from functools import cached_property, lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from dwa_core import __version__
from dwa_core.frozen import frozen
from dwa_core.generate.dialect import Dialect
from dwa_core.hosting.interfaces import Files, Landing, Locks, Queues, Shelf
from dwa_core.ledger.contents import Hold
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.lost_tables import lost_table
from dwa_core.ledger.messages import Cause, Message
from dwa_core.ledger.records import CheckResult, File, Run, TaskRun
from dwa_core.ledger.shown import shown
from dwa_core.project.resolve.project import Project
from dwa_core.warehouse.error_masks import MaskedWarehouse
from dwa_core.warehouse.interfaces import Warehouse, WarehouseError
from dwa_core.warehouse.meters import Meter
from dwa_core.warehouse.remembering import remembering_session


@frozen
class Deployed:
    added: list[str]
    changed: list[str]
    rebuilt: list[str]
    paused: dict[str, str]
    notes: list[str]


@frozen
class TakenIn:
    source: str
    files: list[File]
    seconds: float


@frozen
class Loaded:
    group: str
    runs: list[Run]
    held: list[Hold]
    replayed: int
    """How many later deliveries were applied again."""


@frozen
class FlowCompleted:
    """Every group of a source has loaded what has arrived."""

    source: str


@frozen
class Dropped:
    """Old rows of a source, or old versions of an object, have gone as its `retain` asks."""

    subject: str
    detail: str


@frozen
class Failed:
    """Some work is given up for now. It is still owed."""

    subject: str
    reason: str


@frozen
class Undelivered:
    """An alert could not be sent. It is tried again."""

    reason: str


Event = TaskRun | CheckResult | Undelivered | Deployed | TakenIn | Loaded | Dropped | FlowCompleted | Failed


class Observer:
    """An observer follows the work. This base class does nothing."""

    def working(self, activity: str) -> AbstractContextManager[Meter]:
        """Give the meter of a piece of work, for as long as that goes on. Any thread may call this."""
        return nullcontext(Meter(activity))

    def report(self, event: Event) -> None:
        return


class _MaskedObserver(Observer):
    """This passes on only what may be shown, as an observer prints or logs it."""

    def __init__(self, observer: Observer, project: Project) -> None:
        self.unmasked, self._project = observer, project

    def working(self, activity: str) -> AbstractContextManager[Meter]:
        return self.unmasked.working(self._project.path_mask(activity))

    def report(self, event: Event) -> None:
        self.unmasked.report(shown(self._project, event))


@frozen
class Services:
    """These are all that a handler needs: the project, its storage, queues, locks and warehouse."""

    project: Project
    files: Files
    queues: Queues
    locks: Locks
    warehouse: Warehouse
    shelf: Shelf
    observer: Observer = field(default_factory=Observer)
    cause: Cause | None = None
    landing: Landing | None = None
    """Where extractions land. None for a trial, which reads no other database."""

    def __post_init__(self) -> None:
        """Mask the engine's errors and all events, as this project asks. A warehouse may outlast a project."""
        for name, masked in (("warehouse", MaskedWarehouse), ("observer", _MaskedObserver)):
            own: Any = getattr(self, name)
            own = own.unmasked if isinstance(own, masked) else own
            object.__setattr__(self, name, masked(own, self.project) if self.project.has_sensitive_data else own)

    @property
    def dialect(self) -> Dialect:
        return dialect_of(self.warehouse)

    @property
    def scratch(self) -> Path:
        """Return a local folder for files that are being read."""
        return self.warehouse.folder / "scratch"

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self.project, self.warehouse)

    @property
    def correlation_id(self) -> str | None:
        return self.cause.correlation_id if self.cause else None

    @contextmanager
    def ledger(self, *, remembers: bool = False, is_private: bool = False) -> Iterator[Ledger]:
        """Open the ledger on a session of its own. One that `remembers` caches a report's plain queries."""
        with (
            remembering_session(self.warehouse)
            if remembers
            else self.warehouse.session(is_private=is_private) as session
        ):
            ledger = Ledger(session, self.dialect)
            try:
                yield ledger
            except WarehouseError as error:
                if reason := lost_table(ledger, error):
                    raise WarehouseError(f"{reason}.") from error
                raise

    def send(self, message: Message, delay: float = 0) -> None:
        post(self.queues, message.model_copy(update={"cause": self.cause}), delay)


def post(queues: Queues, message: Message, delay: float = 0, suffix: str = "") -> None:
    queues.send(message.QUEUE + suffix, message.model_dump_json(exclude_none=True), delay)


def fingerprint_of(project: Project, warehouse: Warehouse) -> str:
    """Return a digest that changes with anything that could change what is deployed."""
    parts = (__version__, project.environment, project.fingerprint, warehouse.published_location)
    return sha256(repr(parts).encode()).hexdigest()


def dialect_of(warehouse: Warehouse) -> Dialect:
    return _dialect(warehouse.dialect, warehouse.published_location, schema_prefix=warehouse.prefix.text)


_dialect = lru_cache(maxsize=8)(Dialect)
