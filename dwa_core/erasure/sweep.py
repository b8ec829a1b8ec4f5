"""Applies the recorded erasures to what is stored. That is a sweep.

The tables, and each source, record a stamp of what they were last swept for: the erasures, the project and a source's
last file. Whoever is about to read them first sweeps those whose stamp differs. Loads then keep erased keys erased.
"""

import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from hashlib import sha256

from dwa_core.erasure.deployed import DeployedTables
from dwa_core.erasure.handovers import inherited_values
from dwa_core.erasure.hashes import discard_strays
from dwa_core.erasure.marts import MartErasure, core_origin
from dwa_core.erasure.published import SourceErasure
from dwa_core.erasure.referring import list_referring_keys
from dwa_core.erasure.sealed import SealedCopies
from dwa_core.erasure.tables import TableChange, changes_of, erase_statements, find_keys
from dwa_core.generate.load import derive_again
from dwa_core.hosting.interfaces import BusyError
from dwa_core.ledger.clock import now
from dwa_core.ledger.erasure_records import Erasure, Swept
from dwa_core.ledger.erasures import Erasures
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.messages import Completion, FollowUp, Load
from dwa_core.ledger.records import CheckResult, Failure, Progress, Run, TaskRun
from dwa_core.ledger.services import Services
from dwa_core.ledger.standings import Standings
from dwa_core.project.marts.resolved import Origin
from dwa_core.project.resolve.resolved import Entity
from dwa_core.project.spec.refs import PROJECT, Ref
from dwa_core.warehouse.interfaces import WarehouseError
from dwa_core.warehouse.purging import request_purge

ERASED = "(erased)"
_WITHOUT_MESSAGE = "its message was removed in an erasure. Run it again to see why"


def take_up_erasures(services: Services, ledger: Ledger, sources: Collection[str] | None = None) -> bool:
    """Sweep the tables, and these sources or all, if they need it. Return whether any did."""
    list_referring_keys(services, ledger)
    if not _Sweep(services, ledger).owed(sources):
        return False
    with services.locks.hold(["erasure"]), services.observer.working("erasing"):
        sweep = _Sweep(services, ledger)
        for ref in sweep.owed(sources):
            for affected in sweep.run(ref):
                hint = Load(group=affected.name) if affected.kind == "group" else FollowUp(name=affected.name)
                services.send(Completion(name=affected.name) if affected.kind == "source" else hint)
    return True


def has_work(services: Services, ledger: Ledger) -> bool:
    """Return whether an erasure has yet to be swept, or to be finished."""
    sweep = _Sweep(services, ledger)
    return bool(sweep.owed(None)) or not all(erasure.finished_at for erasure in sweep.erasures.all)


def finish_erasures(services: Services, ledger: Ledger) -> None:
    """Mark the erasures as finished once every load and mart has followed, and have free space purged."""
    if not (unfinished := [erasure.erasure_id for erasure in Erasures.read(ledger).all if not erasure.finished_at]):
        return
    is_swept = not _Sweep(services, ledger).owed(None, with_paused=True)
    if is_swept and Standings.read(ledger, services.project).is_caught_up:
        if ledger.dialect.can.keeps_files:
            request_purge(services.warehouse.folder)
        ledger.commit([ledger.update(Erasure, {"finished_at": now()}, erasure_id=unfinished)])


def purge_after_task(services: Services, ledger: Ledger, progress: Progress) -> None:
    """Have free space purged if a task last completed before an erasure, as it may now replace a copy of the values."""
    if not (ledger.dialect.can.keeps_files and progress.ran_at):
        return
    completed = ledger.read(TaskRun, name=progress.name, run_id=progress.stamp)
    last = completed[0].started_at if completed else datetime.min
    if any(erasure.erased_at >= last for erasure in Erasures.read(ledger).all):
        request_purge(services.warehouse.folder)


class _Sweep:
    def __init__(self, services: Services, ledger: Ledger) -> None:
        self._services, self._ledger, self._project = services, ledger, services.project
        self._sql, self.erasures, self._deployed = (
            ledger.dialect.macros("erasure"),
            Erasures.read(ledger),
            DeployedTables(ledger),
        )
        self._searches = self.erasures.searches(ledger, self._project, self._deployed.unusable_groups(self._project))
        self._before = {swept.ref: swept for swept in ledger.read(Swept)}
        self._last = {row["source"]: row["file_id"] for row in ledger.session.query(self._sql.last_files())}

    def owed(self, sources: Collection[str] | None, *, with_paused: bool = False) -> list[Ref]:
        """List what needs a sweep. `PROJECT` stands for core, the ensemble and the marts.

        It comes first, so that no source is loaded into tables that still have a key.
        """
        names = dict.fromkeys(rule.source for rule in self._searches.reach.rules)
        refs = [PROJECT, *(Ref("source", name) for name in names if sources is None or name in sources)]
        return [
            ref
            for ref in refs
            if (with_paused or ref not in self._deployed.paused) and self._before.get(ref) != self._stamp(ref)
        ]

    def run(self, ref: Ref) -> list[Ref]:
        """Sweep the tables or one source. Return the sources, groups and marts that have work to do afterwards."""
        stamp, before = self._stamp(ref), self._before.get(ref)
        if ref == PROJECT:
            return self._sweep_tables(stamp, before)
        is_same = before and (before.erasures, before.definition) == (stamp.erasures, stamp.definition)
        with self._services.locks.hold([str(ref)]):
            published = self._project.sources[ref.name]
            source = SourceErasure(self._services, self._ledger, self._searches, self._deployed, published)
            return [*source.run(stamp, before.reached if before and is_same else None), ref]

    def _stamp(self, ref: Ref) -> Swept:
        """Return the stamp that a sweep would record now."""
        rules = (rule for rule in self._searches.reach.rules if Ref("source", rule.source) == ref)
        # Where a lookup gives the key, a record may be known as the person's only once another source's file has come.
        looked_up = sorted(self._last.get(lookup.spec.source, 0) for rule in rules for lookup in rule.lookups)
        inputs = (self._services.fingerprint, sorted(self._deployed.paused), looked_up)
        definition = sha256(repr(inputs).encode()).hexdigest()[:16] + self._extent()
        return Swept(ref.kind, ref.name, len(self.erasures.all), definition, self._last.get(ref.name, 0))

    def _extent(self) -> str:
        """Return the end of a stamp, which counts the attributes that go for being sensitive."""
        reach = self._searches.reach
        return f" {sum(len(reach.cleared_by(holder)) for holder in reach.holders if holder.clears == 'sensitive')}"

    def _sweep_tables(self, stamp: Swept, before: Swept | None) -> list[Ref]:
        """Sweep core, the ensemble and the marts in one commit. `before` is the stamp of the last sweep."""
        ledger, project, new = self._ledger, self._project, self.erasures.all[before.erasures if before else 0 :]
        claim = ledger.claim(PROJECT, self._services.fingerprint)
        holders = self._searches.reach.holders
        copies = SealedCopies(ledger, self._searches, self._deployed)
        changes = [change for holder in holders for change in changes_of(self._deployed, holder)]
        # Only a new erasure finds copies: a calculation may since have given them a value that is no one's.
        changes = [change for change in (map(copies.added_to, changes) if new else changes) if change.has_effect]
        changes += inherited_values(ledger, self._searches, self._deployed) if copies.all else ()
        found = find_keys(ledger, self._searches, changes)
        # After a crash, the versions of a new erasure's keys may have yet to be merged, though their values are gone.
        fresh = {(erasure.object_name, erasure.scope) for erasure in new}
        changes = [
            change
            for change in changes
            if change.found in found and (found[change.found] or change.holder.keys in fresh)
        ]
        in_marts = MartErasure(ledger, self._searches, self._deployed, list(project.marts.values()))
        # A changed project may erase more of the earlier keys, as when a field has become sensitive.
        owed = new if before and before.definition.endswith(self._extent()) else self.erasures.all
        of_marts, has_changed_marts = in_marts.by_key([erasure.erasure_id for erasure in owed])
        values = self._values(changes)
        by_value, of_copies = list(in_marts.by_value(values)), list(copies.by_value(values))
        by_row = list(in_marts.by_row([erasure.erasure_id for erasure in owed]))
        by_difference = list(in_marts.by_difference()) if any(found.values()) else []
        changed = [
            *(change.holder.entity for change in changes),
            *(copy.target.entity for copy in copies.all if of_copies),
        ]
        entities = list({entity.name: entity for entity in changed}.values())
        groups = {Ref("group", target.group.name) for entity in entities for target in project.targets_of(entity)}
        sources = sorted({project.groups[ref.name].source.ref for ref in groups})
        after = {name for ref in sources for name in project.graph.after(ref.name)}
        marts = [mart.ref for name, mart in project.marts.items() if has_changed_marts or name in after]
        analyzed = {ledger.dialect.table(table.schema, table.name) for change in changes for table in change.tables}
        if new:
            self._delete_leftover_files()
        if ledger.dialect.can.keeps_files and (new or changes or of_marts):
            request_purge(self._services.warehouse.folder)
        # A member's difference is found only while it has its key. But a crash must not lose the values to look for.
        early, late = ([], by_value) if ledger.dialect.can.has_transactions else (by_value, [])
        first = [
            *(self._blank_logs() if any(erasure.scope == "key" for erasure in new) or any(found.values()) else ()),
            *([ledger.macros.request(marts)] if marts else []),
            *by_row,
            *of_marts,
            *early,
            *of_copies,
            *erase_statements(ledger, changes),
            *derive_again(ledger.dialect, project, self._to_merge_again(entities)),
        ]
        last = [
            *late,
            *filter(None, map(ledger.dialect.d.analyze, sorted(analyzed))),
            *ledger.restamp([*(entity.ref for entity in entities), *sorted(groups)]),
            *ledger.replace([stamp]),
        ]
        try:
            ledger.commit([*first, *by_difference, *last], claim)
        except WarehouseError:
            if not by_difference:
                raise
            # A query that fails on the erased rows must not keep all else from being erased.
            ledger.commit([*first, *last], ledger.claim(PROJECT, self._services.fingerprint))
        return [*sources, *marts]

    def _to_merge_again(self, entities: list[Entity]) -> list[str]:
        """List the objects of several groups whose core table has to be merged again.

        Which group's value core shows depends on when their versions start, and an erasure may change that.
        """
        paused, targets_of = self._deployed.paused, self._project.targets_of
        return [
            entity.name
            for entity in entities
            if targets_of(entity)[1:] and entity.ref not in paused
            if not any(Ref("group", target.group.name) in paused for target in targets_of(entity))
        ]

    def _values(self, changes: list[TableChange]) -> dict[Origin, list[str]]:
        """Return, by origin, the queries for the values that only the erased keys have."""
        values: dict[Origin, list[str]] = {}
        for change in changes:
            for column in (*change.cleared, *change.tokens):
                query = self._sql.values_in_table(change, column)
                values.setdefault(core_origin(change.holder, column), []).append(query)
        return values

    def _blank_logs(self) -> Iterator[str]:
        """Yield the statements that empty all samples, outputs and errors, as nothing says whose values they have."""
        blank = self._sql.blank
        yield blank(CheckResult.TABLE, "sample_rows", "[]")
        yield blank(CheckResult.TABLE, "detail", ERASED, "status", ["error"])
        yield blank(TaskRun.TABLE, "output", ERASED)
        yield blank(TaskRun.TABLE, "error", ERASED)
        yield blank(Run.TABLE, "error", ERASED)
        # The reason of a check that has findings only counts them.
        checks = {name for name, node in self._project.graph.nodes.items() if node.kind == "check"}
        rows = self._ledger.select(Progress, ["name", "outcome"], outcome=["failed", "error"])
        names = [row["name"] for row in rows if row["outcome"] == "error" or row["name"] not in checks]
        yield blank(Progress.TABLE, "reason", _WITHOUT_MESSAGE, "name", names)
        yield blank(Failure.TABLE, "reason", _WITHOUT_MESSAGE)

    def _delete_leftover_files(self) -> None:
        """Remove what a killed process left in the scratch folder, unless a file is being read."""
        services = self._services
        discard_strays(services.shelf, self._project.sources)
        with suppress(BusyError), services.locks.hold([str(Ref("source", name)) for name in self._project.sources]):
            shutil.rmtree(services.scratch, ignore_errors=True)
