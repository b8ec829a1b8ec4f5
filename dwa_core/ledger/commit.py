"""Commits a change. Only this module knows in which order a change, its fence and its repair reach each engine."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import field
from itertools import groupby
from secrets import token_hex
from typing import NamedTuple

from dwa_core.frozen import frozen
from dwa_core.generate.dialect import Dialect
from dwa_core.generate.statements import Statement, Statements, as_statement
from dwa_core.ledger.records import Epoch
from dwa_core.project.spec.refs import Ref
from dwa_core.warehouse.interfaces import (
    AlreadyThereError,
    FencedError,
    FolderChanges,
    Publication,
    Session,
    WarehouseError,
)

_MANY_BYTES = 4 * 2**20


@frozen
class Claim:
    """A claim is what a writer read first. It can commit only if no one has advanced these epochs since."""

    subject: Ref
    epochs: dict[Ref, Epoch]
    """The subject's epoch, and those of all else that it writes."""
    definition: int | None
    """The stamp of the subject's definition."""
    has_failed: bool
    attempted: str | None
    """The stamp of the work that it failed on."""
    last_file_id: int
    has_due_delivery: bool
    """The time has come for a delivery of this source that was dated ahead."""
    erasures: int = 0
    """How many erasures are recorded."""
    watched: dict[Ref, Epoch] = field(default_factory=dict)
    """Epochs that were read with these, but that the writer does not advance."""
    awaits_files: bool = False
    """An imported decision waits for a file of this source."""
    writer: str = field(default_factory=lambda: token_hex(8))

    @property
    def own(self) -> Epoch:
        return self.epochs[self.subject]


class Restamp(NamedTuple):
    """This names what a commit gives new stamps to. All of it is in the claim, so that the fence can do that."""

    refs: Collection[Ref] = ()
    logged: Collection[Ref] = ()
    """The objects and dimensions whose changed keys are in their logs."""


@frozen
class Commit:
    """A commit is a change that is made whole or not at all, and only by the first writer to pass the fence.

    An engine without transactions cannot promise that. There, the subject is marked as needing a repair from
    `repair_from` on for as long as the change is under way, and stays so if it does not end well.
    """

    session: Session
    dialect: Dialect
    claim: Claim | None
    publications: Sequence[Publication] = ()
    folders: FolderChanges | None = None
    repair_from: int | None = None
    restamp: Restamp | None = None
    is_idempotent: bool = False
    """A rival that makes the same change meanwhile does no harm, so there is no need to learn of one."""

    def run(self, statements: Statements) -> None:
        """Make the change, or raise FencedError if another writer came first.

        The statements are taken one at a time where possible.
        """
        can, own = self.dialect.can, map(as_statement, statements)
        write = self._stepwise if not can.has_transactions else self._after_ddl if can.ddl_commits else self._at_once
        write(own)

    @property
    def _mended(self) -> dict[str, None]:
        """Return the mark that ends a repair, if the subject was owed one."""
        is_owed = self.claim and self.claim.own.repair_from is not None
        return {"repair_from": None} if is_owed and self.repair_from is not None else {}

    def _at_once(self, statements: Iterable[Statement]) -> None:
        """Commit in one transaction, with the fence first, so that a rival stops before it touches a row or a file."""
        session, later = self.session, list[str]()
        with ExitStack() as stack:
            changing = stack.enter_context(session.changing_folders(self.folders)) if self.folders else []
            try:
                self._pass(["BEGIN"], self._mended, self.restamp)
                self._publish()
                session.run(_without_later(statements, later))
                owing = stack.enter_context(session.putting_off(later)) if later else []
                session.run([*changing, *owing, "COMMIT"])
            except BaseException:
                session.roll_back()
                raise

    def _publish(self) -> None:
        """Send the files' rows. An empty table that gets very many has its indexes made afterwards."""
        d, session = self.dialect.d, self.session
        large = {
            self.dialect.table("published", publication.published.levels[steps].stored)
            for publication in self.publications
            for steps, rows in publication.rows.items()
            if rows.stat().st_size > _MANY_BYTES
        }
        session.run(filter(None, map(d.set_indexes_aside, sorted(large))))
        session.run(session.publish(self.publications) if self.publications else [])
        session.run(filter(None, [d.restore_indexes()] if large else []))

    def _after_ddl(self, statements: Iterable[Statement]) -> None:
        """Commit on an engine where DDL ends a transaction, by running the DDL before it.

        The fence locks a whole table there, so it comes last.
        """
        own = list(statements)
        end = max((number for number, statement in enumerate(own, 1) if statement.kind != "rows"), default=0)
        try:
            self._one_by_one(own[:end])
            body = ["BEGIN", *self.session.publish(self.publications), *(statement.sql for statement in own[end:])]
            if self.claim:
                self._pass(body, self._mended, self.restamp)
            for publication in self.publications:
                publication.verify()
            self.session.run(["COMMIT"] if self.claim else [*body, "COMMIT"])
        except BaseException:
            self.session.roll_back()
            raise

    def _stepwise(self, statements: Iterable[Statement]) -> None:
        """Commit on an engine without transactions, with the fence both before and after.

        The first keeps a writer that is behind from writing anything, and the second tells of a rival.
        """
        is_marked = self.repair_from is not None
        self._pass([], {"repair_from": self.repair_from} if is_marked else {})
        self.session.run(self.session.publish(self.publications) if self.publications else [])
        self._one_by_one(statements)
        if self.is_idempotent and not is_marked and not self.restamp:
            return
        try:
            self._pass([], {"repair_from": None} if is_marked else {}, self.restamp)
        except FencedError:
            # This writer may have written older rows over those of its rival, even after that one had finished.
            if self.claim and self.repair_from is not None:
                # A load may even have removed a version that began before its own start, so all history is replayed.
                start = 0 if self.claim.subject.kind == "group" else self.repair_from
                self.session.run([self.dialect.macros("ledger").owe_repair(self.claim.subject, start)])
            raise

    def _pass(
        self, before: list[str], marks: Mapping[str, int | None] | None = None, restamp: Restamp | None = None
    ) -> None:
        """Run some statements and then the fence, which sets the `marks` on the subject's epoch."""
        assert not restamp or (self.claim and self.claim.epochs.keys() >= set(restamp.refs))
        if not (claim := self.claim):
            self.session.run(before)
            return
        epochs = [(epoch.kind, epoch.name, epoch.epoch) for epoch in claim.epochs.values()]
        fence = self.dialect.macros("ledger").fence(epochs, claim.writer, claim.subject, marks or {}, restamp)
        if self.session.changed_rows([*before, fence]) != len(epochs):
            raise FencedError

    def _one_by_one(self, statements: Iterable[Statement]) -> None:
        """Run statements that each take effect by themselves. Some of the DDL may be left from an earlier try."""
        for may_repeat, run in groupby(statements, lambda statement: statement.kind in ("structure", "later", "mask")):
            if not may_repeat:
                self.session.run(step.sql for step in run)
                continue
            own = list(run)
            with suppress(WarehouseError):
                self.session.run(step.sql for step in own)
                continue
            for statement in own:
                self._repeat(statement)

    def _repeat(self, statement: Statement) -> None:
        try:
            self.session.run([statement.sql])
        except AlreadyThereError:
            return
        except WarehouseError as error:
            if statement.kind == "mask":
                raise WarehouseError(
                    f"Sensitive columns cannot be masked ({error}). {self.dialect.can.masking_advice}"
                ) from None
            raise


def _without_later(statements: Iterable[Statement], later: list[str]) -> Iterator[str]:
    """Give the statements of the transaction itself, and add those that follow it to `later`."""
    for statement in statements:
        if statement.kind == "later":
            later.append(statement.sql)
        else:
            yield statement.sql
