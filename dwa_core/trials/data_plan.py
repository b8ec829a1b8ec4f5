"""Works out what a change to the project would do to the loaded rows, for `dwa plan --data`.

The tables that it bears on are copied into a scratch warehouse. There it is deployed and rebuilt by the code that would
do so for real, and each history is compared with what it was.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from hashlib import sha256

from dwa_core.deploy.changes import Consent
from dwa_core.deploy.deploy import is_outdated, rebuild
from dwa_core.deploy.plan import Change, plan
from dwa_core.deploy.review import Review
from dwa_core.errors import RefusedError
from dwa_core.generate.ddl import Ddl
from dwa_core.generate.tables import Table
from dwa_core.hosting.interfaces import Files, StoredFile
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.masking import Masks
from dwa_core.ledger.messages import Arrival, Completion, FollowUp, Load
from dwa_core.ledger.records import Definition
from dwa_core.ledger.services import Services
from dwa_core.ledger.shapes import Shape
from dwa_core.project.reading import read_declarations
from dwa_core.project.spec.paths import PathPattern
from dwa_core.project.spec.problems import Problems
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.technical_columns import VALIDITY, names_of
from dwa_core.publish.discovery import Listing
from dwa_core.reports.status import Status, read_status
from dwa_core.trials.copying import UnsettledError, copy_others, copy_warehouse, without_grants
from dwa_core.trials.expectations import incomparable_columns
from dwa_core.trials.reach import Reach
from dwa_core.trials.scope import narrowed, tables_in
from dwa_core.trials.scratch import Scratch, open_scratch
from dwa_core.trials.table_changes import DataPlan, Sides, TableChange, TableComparison

_TRIES = 3
_BUSINESS_KEY = "models.attributes.businessKey"
_PATH_KEYS = ("sources.path", "sources.fullPath")


def plan_data(services: Services) -> DataPlan:
    """Try the project's changes out on a copy. The real warehouse and the files are only read."""
    return plan_with_data(services)[1]


def plan_with_data(services: Services) -> tuple[list[Change], DataPlan]:
    """Return the plan and what it would do to the rows, from one comparison of the project with the warehouse."""
    found: list[DataPlan] = []
    changes = plan(services, lambda review: found.append(_try_out(services, review)))
    return changes, found[0] if found else DataPlan([], [], [])


def _try_out(services: Services, review: Review) -> DataPlan:
    with services.ledger() as ledger:
        if not (header := ledger.header()) or is_outdated(header):
            reason = "The warehouse has an earlier format: deploy first" if header else "Nothing is deployed yet"
            return DataPlan([], [], [f"{reason}. No rows were compared."])
        trial = _Trial(services, ledger, review)
        for _ in range(_TRIES - 1):
            with suppress(UnsettledError):
                return trial.run()
        return trial.run()


class _Trial:
    """Tries one change on a copy of the tables that it bears on."""

    def __init__(self, services: Services, ledger: Ledger, review: Review) -> None:
        self._real, self._ledger, self._review = services, ledger, review
        self._comparison, self._project = review.comparison, review.comparison.project
        self._reach = Reach(self._review.intended)
        self._sources = [ref for ref in self._reach.changed & self._comparison.wanted.keys() if ref.kind == "source"]

    def run(self) -> DataPlan:
        real, project, comparison, needed = self._real, self._project, self._comparison, self._reach.needed
        if not self._reach.altered:
            return DataPlan([], [], [])
        written = narrowed(read_declarations(project.folder, project.environment, Problems(), expands=True), needed)
        stored = (comparison.stored[comparison.renames.former(ref)] for ref in needed & comparison.deployed.keys())
        shapes = {definition.ref: Shape.model_validate_json(definition.shape or "") for definition in stored}
        real.scratch.mkdir(parents=True, exist_ok=True)
        with open_scratch(written, project, _SeenFiles(real.files, self._files()), real.scratch) as scratch:
            with real.observer.working("copying the tables that the change bears on"):
                copy_warehouse(real, scratch.services, shapes)
                nodes = scratch.services.project.graph.nodes.values()
                texts = (f"{node.command} {getattr(node.spec, 'sql', '')}" for node in nodes)
                copy_others(real, scratch.services, tables_in(" ".join(texts)))
                before = self._keep(scratch.services)
            try:
                with real.observer.working("trying the change on the copy"):
                    status = self._apply(scratch)
            except RefusedError as refusal:
                return DataPlan([], [], [f"No rows were compared, as the rebuild would be refused. {refusal}"])
            with real.observer.working("comparing rows"):
                changes = list(self._compare(scratch.services, before, status))
        unchanged = [change.name for change in changes if change.is_unchanged]
        # The scratch warehouse masks messages as the project now asks, but its rows may have been sensitive before.
        classes = (column for shape in shapes.values() for table in shape.tables for column in table.classes.values())
        tells_why = scratch.services.project.has_sensitive_data or not any(column.is_sensitive for column in classes)
        notes = [f"{what}: {why}" if tells_why else f"{what}." for what, why in self._problems(status)]
        notes += [*self._left_out(status), *scratch.notes()]
        return DataPlan([change for change in changes if not change.is_unchanged], unchanged, notes)

    def _files(self) -> list[StoredFile]:
        """List the files that the change itself reads: those that a changed source has seen, or newly takes."""
        files, found = self._real.files, list[StoredFile]()
        for ref, known in self._comparison.files_of(self._sources).items():
            source = self._project.sources[ref.name].source
            seen = {file.path: file for file in sorted(known, key=lambda file: file.file_id)}
            former = self._former_patterns(ref)
            has_lost_marker = any(
                difference.fact.key == "sources.completeWhen" and difference.old
                for difference in self._comparison.differences.get(ref, ())
            )
            for found_file in Listing.under(files, [source]).of_source(source):
                last = seen.get(found_file.path)
                is_released = has_lost_marker and not last
                if (
                    is_released
                    or not any(pattern.matches(found_file.path) for pattern in former)
                    or (last and (last.etag == found_file.etag or last.digest == _digest(files, found_file.file)))
                ):
                    found += filter(None, (found_file.file, found_file.marker))
        return found

    def _former_patterns(self, ref: Ref) -> list[PathPattern]:
        """Return the patterns of a source's files as it is deployed. A new one has none."""
        if not (deployed := self._comparison.deployed.get(ref)):
            return []
        old, new = ([shape.value_of(key) for key in _PATH_KEYS] for shape in (deployed, self._comparison.wanted[ref]))
        if old == new:
            return self._project.sources[ref.name].source.patterns
        return [PathPattern.parse(str(value[0])) for value in old if value]

    def _keep(self, scratch: Services) -> dict[Ref, Table]:
        """Put the rows that may change aside, under the names that their columns are to have."""
        comparison, sql, kept = self._comparison, scratch.dialect.macros("trials"), {}
        with scratch.ledger() as ledger:
            for number, ref in enumerate(sorted(self._reach.altered & comparison.deployed.keys())):
                table = _shown_table(comparison.deployed[ref])
                name, access = f"before_{number}", without_grants(table).access
                kept[ref] = Table("dwa", name, "", table.columns, classes=table.classes, access=access)
                rows = sql.select_rows(comparison.renames.as_stored(ref, table), "1 = 1")
                ledger.commit([*Ddl(scratch.dialect).statements([kept[ref]]), f"{sql.insert_into(kept[ref])}\n{rows}"])
        return kept

    def _apply(self, scratch: Scratch) -> Status:
        """Rebuild the copy, whatever that discards.

        Nothing is fetched that is merely due, as it is no part of the change.
        """
        services, project = scratch.services, scratch.services.project
        lost = {
            loss.subject.name
            for loss in self._review.losses(self._review.intended)
            if loss.subject in self._reach.needed
        }
        rebuild(services, Consent(discarded=lost))
        for ref in self._sources:
            if ref not in self._comparison.deployed and project.sources[ref.name].source.table:
                services.send(Arrival(source=ref.name))
        for name in project.groups:
            services.send(Load(group=name))
        for name in project.graph.order:
            services.send(Completion(name=name) if name in project.sources else FollowUp(name=name))
        scratch.embedded.work()
        return read_status(services, Listing([]), counts_new_files=False)

    def _compare(self, scratch: Services, before: Mapping[Ref, Table], status: Status) -> Iterator[TableChange]:
        """Yield how each object and mart that the change reaches now differs from its rows before."""
        stopped = {followup.name for followup in status.followups if followup.state != "current"}
        with scratch.ledger() as ledger:
            masks = Masks.read(self._project, self._ledger)
            definitions = {definition.ref: definition for definition in ledger.read(Definition)}
            for ref in sorted(self._reach.altered, key=lambda ref: (ref.kind == "mart", ref.name)):
                old, new = before.get(ref), definitions.get(ref)
                if new and (new.pause or not new.shape or (ref.kind == "mart" and ref.name in stopped)):
                    continue
                table = _shown_table(Shape.model_validate_json(new.shape)) if new and new.shape else None
                if old and table:
                    may_show = partial(_may_show, masks, old, table)
                    yield TableComparison(ledger, self._sides(ref, old, table), may_show).change()
                elif only := old or table:
                    (found,) = ledger.session.query(scratch.dialect.macros("trials").count_rows(only))
                    name = (table or _shown_table(self._comparison.deployed[ref])).full_name
                    was, becomes = (found["row_count"], 0) if old else (0, found["row_count"])
                    yield TableChange(ref.name, name, was, becomes, None, None, None, [])

    def _sides(self, ref: Ref, old: Table, new: Table) -> Sides:
        """Return a table before and after, with its key, and without the columns that always differ."""
        deployed, wanted = self._comparison.deployed[ref], self._comparison.wanted[ref]
        if ref.kind == "mart":
            mart = self._project.marts[ref.name]
            key = tuple(column.name for column in mart.identity)
            shown = tuple(column.name for column in mart.key_columns)
            left_out = incomparable_columns(mart)
            is_same_key = _shown_table(deployed).primary == key
        else:
            key = shown = tuple(column.name for column in self._project.entities[ref.name].key)
            left_out = set(names_of(VALIDITY))
            is_same_key = deployed.value_of(_BUSINESS_KEY) == wanted.value_of(_BUSINESS_KEY)
        is_same_key &= set(key) <= {column.name for column in old.columns}
        old, new = (
            replace(table, columns=tuple(column for column in table.columns if column.name not in left_out))
            for table in (old, new)
        )
        shown = tuple(dict.fromkeys((*key, *shown)))
        return Sides(ref.name, old, new, key if is_same_key else (), shown, has_time=ref.kind != "mart")

    def _problems(self, status: Status) -> Iterator[tuple[str, str]]:
        """Yield what would fail, be paused or newly be held, each with its reason."""
        known = read_status(self._real, Listing([]), counts_new_files=False).problems if status.problems else []
        held = {problem.subject for problem in known if problem.kind == "held"}
        for problem in status.problems:
            if problem.kind != "held":
                fate = "be paused" if problem.kind == "paused" else "fail"
                yield f"{problem.subject} would {fate}, so its rows are not compared", problem.reason
            elif problem.subject not in held:
                yield f"{problem.subject} would be held", problem.reason

    def _left_out(self, status: Status) -> Iterator[str]:
        """Yield a note for each thing that the trial could not try."""
        for ref in sorted(self._sources):
            if ref not in self._comparison.deployed and self._project.sources[ref.name].source.extract:
                yield f"Nothing was extracted for the new {ref}."
        for followup in status.followups:
            if followup.kind == "mart" and followup.state in ("blocked", "waiting"):
                awaited = ", ".join(followup.waits_for)
                yield f"mart {followup.name} would wait for {awaited}, so its rows are not compared."


class _SeenFiles:
    """Gives a view of the published location that lists only some of its files."""

    def __init__(self, files: Files, listed: list[StoredFile]) -> None:
        self._files, self._listed = files, listed

    def list(self, prefix: str = "") -> Iterator[StoredFile]:
        return (file for file in self._listed if file.path.startswith(prefix))

    def stat(self, path: str) -> StoredFile | None:
        return self._files.stat(path)

    def read(self, file: StoredFile, start: int = 0) -> Iterator[bytes]:
        return self._files.read(file, start)


def _shown_table(shape: Shape) -> Table:
    """Return the table whose rows are compared: an object's history, or a mart."""
    table = shape.table("history") or shape.table("mart")
    assert table
    return table


def _may_show(masks: Masks, old: Table, new: Table, column: str) -> bool:
    """Return whether a column's values may be shown: only if it is harmless both before and after."""
    if column in old.classes and old.classes[column].is_sensitive:
        return False
    return masks.may_show(new.schema, new.name, column)


def _digest(files: Files, file: StoredFile) -> str:
    digest = sha256()
    for piece in files.read(file):
        digest.update(piece)
    return digest.hexdigest()
