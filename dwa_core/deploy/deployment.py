"""Runs the last stage of a deploy: tables, rebuilt rows and the ledger, in one transaction where the engine allows."""

from collections.abc import Iterator
from dataclasses import replace

from dwa_core.deploy.changes import Changes, Consent
from dwa_core.deploy.contents import SourceContents
from dwa_core.deploy.masks import masking, newly_hidden
from dwa_core.deploy.sealed import SealedHistory
from dwa_core.deploy.sources import SourceChanges
from dwa_core.deploy.stages import stopping, widen_aside
from dwa_core.deploy.stamps import new_definitions, tracking_statements
from dwa_core.deploy.structure import SchemaChanges
from dwa_core.generate.dialect import Dialect
from dwa_core.generate.load import derive_again
from dwa_core.generate.statements import as_statement
from dwa_core.ledger.clock import now
from dwa_core.ledger.commit import Claim
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.owed import LookupWindows, Stamps, looked_up, owed_to
from dwa_core.ledger.places import place_of
from dwa_core.ledger.records import Applied, Epoch, Failure, Header, RejectedRow
from dwa_core.ledger.services import Deployed, Event
from dwa_core.load.pace import expect_load
from dwa_core.load.passes import Pass
from dwa_core.project.resolve.resolved import Reference
from dwa_core.project.spec.refs import PROJECT, Ref
from dwa_core.warehouse.interfaces import FolderChanges
from dwa_core.warehouse.meters import Meter


class Deployment:
    def __init__(
        self, ledger: Ledger, changes: Changes, contents: SourceContents, consent: Consent | None, claim: Claim
    ) -> None:
        self._ledger, self._changes, self._consent, self._claim = ledger, changes, consent, claim
        self._comparison = comparison = changes.comparison
        self._project, self._services = comparison.project, comparison.services
        self._structure, self._sources = SchemaChanges(changes), SourceChanges(changes, contents)
        rebuilt = changes.rebuilt & comparison.wanted.keys()
        self._entities = [name for name, entity in self._project.entities.items() if entity.ref in rebuilt]
        groups = [group for group in self._project.groups.values() if group.ref in rebuilt and group.targets]
        self._groups = [group for group in groups if group.ref in changes.consented and group.ref not in changes.paused]
        written = {name for group in groups if self._entities for name in self._project.written_by(group)}
        self._parents = sorted(
            name for name in written - set(self._entities) if Ref("object", name) in comparison.deployed
        )
        self._references = list(self._new_references())
        self._rederived = {
            Ref("object", name) for name in (*self._parents, *(reference.parent for reference in self._references))
        }
        self._definitions = new_definitions(changes, self._structure.shapes, claim.own.epoch + 1, self._rederived)
        self._passes: list[Pass] = []

    @property
    def has_work(self) -> bool:
        return self._definitions != self._comparison.stored

    def run(self) -> None:
        with self._services.observer.working("rebuilding" if self._groups else "deploying") as meter:
            self._run(meter)

    def _run(self, meter: Meter) -> None:
        ledger, structure, comparison = self._ledger, self._structure, self._comparison
        claim, can = self._claim, ledger.dialect.can
        if structure.remade and can.ddl_commits:
            widen_aside(ledger, comparison, structure.remade)
            claim = ledger.claim(PROJECT)
        self._stage_groups(meter)
        hidden, fill = newly_hidden(comparison), self._fill if self._entities else None
        unfinished = [
            replace(comparison.stored[ref], stamp=None)
            for ref in self._changes.rebuilt & comparison.deployed.keys()
            if ref.kind in ("object", "group")
        ]
        objects = [Ref("object", name) for name in self._entities]
        statements = [
            # First, where that is safe: it waits for the loads that are writing, and stops all that have yet to.
            *([] if can.ddl_commits else [ledger.macros.stop_writers()]),
            *structure.statements(fill, ledger.replace(unfinished)),
            *self._rows_that_follow(),
            *masking(ledger, comparison, hidden),
            *self._redefined_groups(),
            *self._rebuilt_groups(),
            *tracking_statements(ledger, self._changes, self._definitions),
            # Only a transaction would keep a writer from coming between the next check and the end.
            *([] if can.has_transactions else stopping(ledger)),
            *self._sources.overtaken(ledger),
            *self._sources.statements(ledger, self._consent, hidden),
            *ledger.restamp([*(group.ref for group in self._groups), *self._rederived, *objects]),
            *self._recorded(),
            *([] if can.ddl_commits else structure.tidy(is_filled=False)),
        ]
        folders = FolderChanges(structure.folders(), self._sources.removed_files) if can.keeps_files else None
        ledger.commit(statements, claim, folders=folders)
        if can.ddl_commits:
            ledger.session.run(as_statement(statement).sql for statement in structure.tidy(is_filled=bool(fill)))

    def summary(self, renamed: list[Ref]) -> Deployed:
        deployed, due = self._comparison.deployed, self._structure.due
        rebuilt = sorted(ref for ref in self._changes.rebuilt & deployed.keys() if deployed[ref].tables)
        changed = dict.fromkeys([*renamed, *(ref for ref in due if ref in deployed)])
        return Deployed(
            added=[str(ref) for ref in due if ref not in deployed],
            changed=[str(ref) for ref in changed if ref not in rebuilt],
            rebuilt=list(map(str, rebuilt)),
            paused={str(ref): pause.reason for ref, pause in self._changes.paused.items()},
            notes=[f"{ref}: {note}" for ref, note in self._sources.notes()],
        )

    def loads(self) -> list[Event]:
        return [load_pass.result() for load_pass in self._passes]

    def _stage_groups(self, meter: Meter) -> None:
        """Stage all that each rebuilt group is owed if it starts from nothing."""
        ledger, groups = self._ledger, self._groups
        accepted = looked_up(ledger, groups)
        owed = owed_to(ledger, groups, accepted, from_nothing=True)
        requests = {epoch.name: epoch.requests for epoch in self._comparison.epochs if epoch.kind == "group"}
        sealed = SealedHistory(self._changes)
        for group in groups:
            expect_load(meter, ledger, group.name, owed[group.name])
        for number, group in enumerate(groups, 1):
            definition, windows = self._definitions[group.ref].stamp, LookupWindows(group, accepted)
            stamps = Stamps(
                definition, requests.get(group.name, 0), windows, self._claim.erasures, sealed.horizons(group)
            )
            self._passes.append(Pass(self._services, group, ledger, owed[group.name], stamps, rebuild=number))

    def _fill(self, dialect: Dialect) -> list[str]:
        """Return the statements that write the rebuilt satellites, and derive core from them."""
        satellites = [
            statement for own in self._passes for statement in own.staged.sql.under(dialect).write_satellites(own.audit)
        ]
        return satellites + derive_again(dialect, self._project, self._entities)

    def _new_references(self) -> Iterator[Reference]:
        """Give the new relations of deployed objects, and those beyond them along which rows are inferred."""
        for entity in self._project.entities.values():
            added = {
                difference.fact.about
                for difference in self._comparison.differences.get(entity.ref, ())
                if not difference.old and difference.fact.key == "models.relations.to"
            }
            if new := [
                reference
                for reference in entity.references
                if (Ref("object", reference.parent), reference.role or "") in added
            ]:
                for reference in (*new, *self._project.ancestry(entity)):
                    if not {Ref("object", reference.child), Ref("object", reference.parent)} & self._changes.waiting:
                        yield reference

    def _rows_that_follow(self) -> Iterator[str]:
        """Give the statements for rows that no load writes: inferred parents, and a dimension's earlier versions."""
        dialect, project = self._ledger.dialect, self._project
        yield from derive_again(dialect, project, self._parents, keeps_held=True)
        yield from (dialect.macros("core").infer_parents(reference, project.entities) for reference in self._references)
        for mart in project.marts.values():
            if not mart.may_keep_versions or mart.ref in self._changes.waiting:
                continue
            differences = self._comparison.differences.get(mart.ref, ())
            has_new_basis = any(difference.fact[:2] == ("marts.from", ()) for difference in differences)
            if has_new_basis and f"mart.{mart.table}" in self._structure.table_plan.kept:
                yield dialect.macros("dimensions").forget_versions(mart)
                yield dialect.macros("dimensions").keep_versions(mart)

    def _redefined_groups(self) -> Iterator[str]:
        """Give the statement that has changed groups read the sealed rows again, even if they are owed no delivery."""
        comparison = self._comparison
        readers = (epoch.ref for epoch in comparison.epochs if epoch.kind == "group" and epoch.horizon)
        refs = {ref.renamed(comparison.renames.names) for ref in readers} & self._definitions.keys()
        if names := sorted(
            ref.name for ref in refs if self._definitions[ref].stamp != comparison.definitions[ref].stamp
        ):
            yield self._ledger.update(Epoch, {"horizon": None}, kind="group", name=names)

    def _rebuilt_groups(self) -> Iterator[str]:
        ledger = self._ledger
        if names := sorted(ref.name for ref in self._changes.rebuilt if ref.kind == "group"):
            yield from (ledger.delete(record, mapping_group=names) for record in (Applied, RejectedRow))
        for own in self._passes:
            yield from (*own.record(), *ledger.insert(own.result().runs))

    def _recorded(self) -> Iterator[str]:
        """Give the statements for the definitions and the header, which come last as they say that the rest is done."""
        ledger, stored = self._ledger, self._comparison.stored
        changed = [definition for ref, definition in self._definitions.items() if definition != stored.get(ref)]
        yield ledger.delete(Failure)
        yield from ledger.replace(
            changed, [definition for ref, definition in stored.items() if ref not in self._definitions]
        )
        yield ledger.macros.stop_writers()
        header = {"fingerprint": self._services.fingerprint, "environment": self._project.environment or "default"}
        yield ledger.update(Header, header | {"deployed_at": now(), "place": place_of(self._services)})
