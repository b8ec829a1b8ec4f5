"""Runs the handlers in this process, with its own queues and locks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from dwa_core.deploy.deploy import deploy, rebuild
from dwa_core.errors import DwaError
from dwa_core.followups.runs import run_checks_now
from dwa_core.frozen import frozen
from dwa_core.hosting.interfaces import BusyError, Inventory
from dwa_core.hosting.local import FileLocks, FolderShelf, MemoryQueues
from dwa_core.hosting.storage import files_at
from dwa_core.ledger import messages
from dwa_core.ledger.records import CheckResult, Verdict
from dwa_core.ledger.services import Observer, Services
from dwa_core.project.resolve.project import Project
from dwa_core.publish.discovery import PATHS_TO_NAME, Listing
from dwa_core.reports.status import Status, read_status
from dwa_core.runtime.alerts import send_alerts
from dwa_core.runtime.backlog import Backlog
from dwa_core.runtime.handlers import give_up, handle, rerun, resume
from dwa_core.runtime.parallel import handle_in_parallel, shares_nothing
from dwa_core.runtime.retries import RetryPolicy
from dwa_core.warehouse.engines import Throwaway, warehouse_for
from dwa_core.warehouse.interfaces import Warehouse

if TYPE_CHECKING:
    from dwa_core.runtime.decisions import Decided

_RETRY_POLICY = RetryPolicy(when_busy=0.5, after_failures=(0.05, 0.2, 0.5, 1))


@frozen
class Embedded:
    services: Services
    queues: MemoryQueues
    set_off: Callable[[messages.FollowUp, Callable[[], None]], None] = lambda _, work: work()
    """Runs a follow-up's work. A server has it go on in the background if it is slow."""

    def deploy(self) -> Status:
        deploy(self.services)
        return self.status()

    def rebuild(self, objects: Sequence[str] = (), discarded: Sequence[str] = (), who: str = "") -> Status:
        from dwa_core.deploy.changes import Consent

        rebuild(self.services, Consent(objects, discarded, who))
        return self.run()

    def decide(
        self,
        decision: Verdict,
        patterns: Sequence[str],
        who: str,
        at: str | None,
        content: int | None = None,
        *,
        dry_run: bool,
    ) -> "tuple[Decided, Status]":
        from dwa_core.runtime.decisions import decide

        if not dry_run:
            deploy(self.services)
        decided = decide(self.services, decision, patterns, who, at=at, content=content, dry_run=dry_run)
        self.work()
        return decided, self.status() if dry_run else self._alerted(self.status())

    def run(self, files: Inventory | None = None) -> Status:
        """Do all that is owed. `files` are those in storage, if they have just been listed."""
        services = self.services
        deploy(services)
        listing = self._listing(files)
        self._hint_new_files(listing)
        resume(services, retries_all=True)
        listing = self._work_and_follow_tasks(listing) or listing
        return self._alerted(read_status(services, listing, counts_new_files=False, has_deployed=True))

    def rerun(self, name: str) -> Status:
        deploy(self.services)
        rerun(self.services, name)
        self._work_and_follow_tasks()
        return self._alerted(self.status())

    def check(self, name: str | None) -> list[CheckResult]:
        deploy(self.services)
        return list(run_checks_now(self.services, name))

    def status(self, files: Inventory | None = None) -> Status:
        return read_status(self.services, self._listing(files))

    def _listing(self, files: Inventory | None = None) -> Listing:
        return Listing(files or self.services.files.list())

    def _hint_new_files(self, listing: Listing) -> None:
        services = self.services
        with services.ledger() as ledger:
            sources = [published.source for published in services.project.sources.values()]
            for name, files in listing.new_files(sources, ledger).items():
                paths = tuple(file.path for file in files) if len(files) <= PATHS_TO_NAME else None
                services.send(messages.Arrival(source=name, paths=paths))

    def _work_and_follow_tasks(self, listing: Listing | None = None) -> Listing | None:
        """Work, and then load the files that tasks have landed. Return the last listing, if one was made.

        Only a task's first run leads to another look, so one that feeds its own source cannot keep a run going.
        """
        nodes, followed = self.services.project.graph.nodes, set[str]()
        while tasks := {name for name in self.work() - followed if name in nodes and nodes[name].ref.kind == "task"}:
            followed |= tasks
            latest = self._listing()
            if not (listing and latest.has_same_files(listing)):
                self._hint_new_files(listing := latest)
        return listing

    def work(self) -> set[str]:
        """Handle messages until there are none. Return the follow-ups that were set off."""
        followups = set()
        with Backlog(self.services.observer, self.queues) as backlog:
            while body := self.queues.receive():
                taken = [messages.parse(body)]
                while body := self.queues.receive_if(partial(self._may_join, taken)):
                    taken.append(messages.parse(body))
                backlog.take(taken)
                if isinstance(first := taken[0], messages.FollowUp):
                    followups.add(first.name)
                    self.set_off(first, partial(_attempt, first, self.services))
                elif isinstance(first, messages.Completion):
                    _attempt(self._with_those_behind(first), self.services)
                elif taken[1:]:
                    handle_in_parallel(self.services, taken, _attempt)
                else:
                    _attempt(first, self.services)
            return followups

    def _with_those_behind(self, first: messages.Completion) -> messages.Completion:
        """Take the completions that are next in the queue, as one look at the ledger serves them all."""
        retaining, others = self.services.project.retaining, list(first.others or ())

        def joins(body: str) -> bool:
            # One that drops old data may fail or wait by itself, and one that is retried counts its own failures.
            message = messages.parse(body)
            return isinstance(message, messages.Completion) and not message.failures and message.name not in retaining

        while first.name not in retaining and (body := self.queues.receive_if(joins)):
            other = messages.Completion.model_validate_json(body)
            others += [other.name, *(other.others or ())]
        return first.model_copy(update={"others": tuple(others) or None})

    def _may_join(self, taken: list[messages.Message], body: str) -> bool:
        return shares_nothing(self.services, messages.parse(body), taken)

    def _alerted(self, status: Status) -> Status:
        with suppress(BusyError):
            send_alerts(self.services, status)
        return status


def _attempt(message: messages.Message, services: Services) -> None:
    try:
        if failed := _RETRY_POLICY.attempt(services.queues, message, partial(handle, services, message)):
            raise DwaError(failed.error)
    except DwaError as error:
        give_up(services, message, str(error))


def wire_embedded(
    project: Project,
    observer: Observer,
    *,
    read_only: bool = False,
    throwaway: Throwaway | None = None,
    warehouse: Warehouse | None = None,
) -> Embedded:
    warehouse = warehouse or warehouse_for(project, project.folder, read_only=read_only, throwaway=throwaway)
    files, queues = files_at(project.settings.published, project.folder), MemoryQueues()
    return Embedded(
        Services(
            project,
            files,
            queues,
            FileLocks(warehouse.folder / "locks"),
            warehouse,
            FolderShelf(warehouse.folder / "hashes"),
            observer,
            landing=files,
        ),
        queues,
    )


@contextmanager
def open_embedded(
    project: Project, observer: Observer, *, read_only: bool = False, warehouse: Warehouse | None = None
) -> Iterator[Embedded]:
    embedded = wire_embedded(project, observer, read_only=read_only, warehouse=warehouse)
    with ExitStack() as stack:
        with observer.working("waiting for the warehouse"):
            stack.enter_context(embedded.services.warehouse.kept_open())
        yield embedded
