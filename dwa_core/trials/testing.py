"""Runs a project's tests, each in a scratch warehouse of its own."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dwa_core.errors import DwaError, UnknownNameError
from dwa_core.followups.runs import run_checks_now
from dwa_core.frozen import frozen
from dwa_core.ledger.records import RejectedRow
from dwa_core.ledger.services import Observer
from dwa_core.project.reading import read_declarations, resolve_project
from dwa_core.project.spec.naming import SCHEMAS
from dwa_core.project.spec.problems import Declared, Place, Problems, suggestion
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.tests import Expectation, ProjectTest, Rows
from dwa_core.publish.discovery import Listing
from dwa_core.reports.status import Status
from dwa_core.trials.cases import read_tests
from dwa_core.trials.expectations import Result, RowDifference, difference
from dwa_core.trials.given_files import GivenFiles, given_files, with_files_only
from dwa_core.trials.scope import Dependencies, closure, narrowed
from dwa_core.trials.scratch import Scratch, open_scratch
from dwa_core.warehouse.interfaces import WarehouseError

_SMALL_BYTES = 1_000_000
_KINDS = ("held", "rejected", "findings")


@frozen
class TestResult:
    name: str
    file: str
    line: int
    seconds: float
    is_passed: bool
    differences: list[RowDifference]
    errors: list[str]
    """These kept the test from giving rows, or from comparing them."""
    notes: list[str]


@frozen
class Outcome:
    """Holds the scratch warehouse after a test's files have been loaded."""

    scratch: Scratch
    status: Status

    def errors(self) -> list[str]:
        problems = (problem for problem in self.status.problems if problem.kind != "held")
        return [
            f"{problem.subject} {'is paused' if problem.kind == 'paused' else 'failed'}: {problem.reason}"
            for problem in problems
        ]

    def held(self) -> dict[str, str]:
        return {problem.subject: problem.reason for problem in self.status.problems if problem.kind == "held"}

    def table(self, name: str) -> Result:
        services = self.scratch.services
        with services.warehouse.session() as session:
            try:
                columns, batches = session.stream(services.dialect.macros("trials").all_rows(*name.lower().split(".")))
                return Result(columns, [tuple(row) for batch in batches for row in batch])
            except WarehouseError as error:
                raise DwaError(f"it cannot be read: {error}") from None

    def rejected(self) -> Result:
        with self.scratch.services.ledger() as ledger:
            rows = {(row.path, row.row_number, row.field, row.value, row.reason) for row in ledger.read(RejectedRow)}
        return Result(["path", "row", "field", "value", "reason"], list(rows))

    def findings(self, checks: list[str]) -> Result:
        results = [result for name in checks for result in run_checks_now(self.scratch.services, name)]
        if broken := [result for result in results if result.status == "error"]:
            raise DwaError(f"the check {broken[0].name} could not be run: {broken[0].detail}")
        return Result(["check", "value"], [(result.name, result.value) for result in results])


class Suite:
    """Runs a project's tests. Of the variables in `dwa.yaml`, they need only those of a target that is a server."""

    def __init__(self, folder: Path, environment: str | None) -> None:
        problems = Problems()
        self._written = with_files_only(read_declarations(folder, environment, problems, expands=False))
        self.project = resolve_project(self._written, problems)
        self.needs, self.tests = Dependencies(self.project), read_tests(self.project.folder)

    def named(self, name: str) -> list[Declared[ProjectTest]]:
        """List the test of this name, or else those in the file of this name."""
        found = [test for test in self.tests if test.item.name == name]
        found = found or [test for test in self.tests if name in (test.place.file, Path(test.place.file).stem)]
        if not found:
            fix = suggestion(name, [test.item.name for test in self.tests]) if self.tests else "Write it in tests/."
            raise UnknownNameError(f'There is no test "{name}". {fix}')
        return found

    def run(self, name: str | None = None, observer: Observer | None = None) -> Iterator[TestResult]:
        """Run all tests, or those of a name. A mistake in any of them is raised before one runs."""
        tests, problems = self.named(name) if name else self.tests, Problems()
        prepared = [(test, *self.prepare(test, problems)) for test in tests]
        problems.raise_any()
        for test, files, parts in prepared:
            started, expect = time.monotonic(), test.item.expect
            expect = expect if expect and expect.model_fields_set else None
            with (observer or Observer()).working(f"testing {test.item.name}"):
                differences, errors, notes = self._compare(expect, files, parts) if expect else ([], [], [])
            if not expect:
                errors = [f"It expects nothing yet. `dwa test --record {test.item.name}` writes what happens."]
            place, seconds = test.place, round(time.monotonic() - started, 3)
            is_passed = not differences and not errors
            yield TestResult(test.item.name, place.file, place.line, seconds, is_passed, differences, errors, notes)

    def prepare(self, test: Declared[ProjectTest], problems: Problems) -> tuple[GivenFiles, set[Ref]]:
        """Return a test's files, and the parts of the project that they and its expectation name."""
        project, files = self.project, given_files(test, self.project.folder, problems)
        listing, sources = Listing(files.list()), [published.source for published in project.sources.values()]
        given = [source for source in sources if any(source.pattern_of(file.path) for file in files.list())]
        for stray in listing.strays(sources):
            if not any(source.pattern_of(stray.path) for source in given):
                fix = f"Rename it: {stray.reason or 'no path matches it'}."
                problems.add(test.place.at("given", stray.path), f'no source reads "{stray.path}"', fix)
        parts = {source.ref for source in given} | {
            group.ref for source in given for group in project.groups_of(source.name)
        }
        expect, place = test.item.expect or Expectation(), test.place.at("expect")
        for name in expect.tables:
            parts.update(self._makers(name, place.at(name), problems))
        for name in expect.findings:
            if name not in self._written.checks:
                problems.unknown(place.at("findings", name), "check", name, self._written.checks)
            parts.add(Ref("check", name))
        return files, parts

    @contextmanager
    def outcome(self, files: GivenFiles, parts: set[Ref]) -> Iterator[Outcome]:
        """Load the files, and run each mart and task among the parts and what they need, whatever it waits for."""
        written = narrowed(self._written, closure(parts, self.needs.of))
        is_small = sum(file.size for file in files.list()) < _SMALL_BYTES
        with open_scratch(written, self.project, files, is_small=is_small) as scratch:
            status, graph = scratch.embedded.run(), scratch.services.project.graph
            for name in graph.order:
                if any(
                    followup.name == name and followup.kind != "check" and not followup.last_run
                    for followup in status.followups
                ):
                    status = scratch.embedded.rerun(name)
            yield Outcome(scratch, status)

    def _makers(self, name: str, place: Place, problems: Problems) -> list[Ref]:
        parts = re.fullmatch(r"(\w+)\.(\w+)", name.lower(), re.ASCII)
        makers = self.needs.makers_of(parts[1], parts[2]) if parts else []
        if not parts or not (makers or parts[1] == "dwa"):
            problems.unknown(place, "table", name, [*self.needs.tables, *_KINDS])
        elif parts[1] not in SCHEMAS and self.project.settings.target.type != "duckdb":
            problems.add(place, f"{name} is a real table", f"Have its task write in one of {', '.join(SCHEMAS)}.")
        return makers

    def _compare(
        self, expect: Expectation, files: GivenFiles, parts: set[Ref]
    ) -> tuple[list[RowDifference], list[str], list[str]]:
        wanted: dict[str, Rows | None] = {
            "held": tuple({"path": path} for path in expect.held),
            "rejected": expect.rejected,
            **expect.tables,
            "findings": tuple({"check": name, "value": str(value)} for name, value in expect.findings.items()),
        }
        with self.outcome(files, parts) as outcome:
            differences, errors, held = list[RowDifference](), outcome.errors(), outcome.held()
            readers: dict[str, Callable[[], Result]] = {
                "held": lambda: Result(["path"], [(path,) for path in held]),
                "rejected": outcome.rejected,
                "findings": lambda: outcome.findings(list(expect.findings)),
            }
            for subject, rows in wanted.items() if not errors else ():
                try:
                    if rows is not None:
                        found = readers[subject]() if subject in readers else outcome.table(subject)
                        differences += filter(None, [difference(subject, rows, found)])
                except DwaError as error:
                    errors.append(f"{subject}: {error}")
        notes = [f"{path} is held: {reason}" for path, reason in held.items() if path not in expect.held]
        return differences, errors, notes + outcome.scratch.notes()
