"""Exports and imports retractions, approvals and erasures, so that one environment can follow another.

A file is named by its source, its path and the digest of its bytes, as its numbers differ between warehouses.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, NaiveDatetime, ValidationError

from dwa_core.deploy.deploy import deploy, is_outdated, require_environment
from dwa_core.errors import InvalidCallError
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import Decision, File, Verdict
from dwa_core.ledger.services import Services
from dwa_core.project.spec.base import Spec
from dwa_core.project.spec.source import Source
from dwa_core.publish.deliveries import same_contents
from dwa_core.publish.imported_decisions import naming, waiting_decisions
from dwa_core.publish.settlement import Settlement, claim_source
from dwa_core.runtime.erasing import export_erasures, import_erasures
from dwa_core.runtime.handlers import hint_loads

MAX_FILE_BYTES = 500_000_000


class FileDecision(Spec):
    source: str
    path: str
    digest: str
    comings_since: Annotated[int, Field(ge=0)] = 0
    """How often the same bytes have come to that path again, after others. Each coming is decided by itself."""
    decision: Verdict | None
    """None says that an earlier one was lifted."""
    decided_by: str
    decided_at: NaiveDatetime


class Decisions(Spec):
    version: Literal[1]
    environment: str
    files: list[FileDecision]
    erasures: list[dict[str, Any]]

    @classmethod
    def parse(cls, content: bytes, name: str) -> "Decisions":
        try:
            return cls.model_validate_json(content)
        except ValidationError as invalid:
            first = invalid.errors()[0]
            problem = ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
            raise InvalidCallError(
                f"{name} is no file of decisions ({problem}). Write one with `dwa decisions export`."
            ) from None

    def as_text(self) -> str:
        return json.dumps(self.model_dump(mode="json", by_alias=True, exclude_defaults=True), indent=1) + "\n"


@dataclass
class Imported:
    """This lists the paths whose decisions have changed, and counts the new erasures."""

    retracted: list[str] = field(default_factory=list)
    approved: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    """Those bytes have not landed here. They get their decision when they do."""
    erasures: int = 0
    notes: list[str] = field(default_factory=list)


def export_decisions(services: Services) -> Decisions:
    """Return the decisions as they stand."""
    with services.ledger() as ledger:
        require_environment(services.project, header := ledger.header())
        if header and is_outdated(header):
            raise InvalidCallError("The warehouse has an earlier format. Run `dwa deploy` first.")
        files, erasures = (list(_standing(ledger)), export_erasures(ledger)) if header else ([], [])
    environment = services.project.environment or "default"
    return Decisions.model_construct(version=1, environment=environment, files=files, erasures=erasures)


def import_decisions(services: Services, decisions: Decisions) -> Imported:
    """Make the decisions here too, and hint the loads. Those of this warehouse on other files stay."""
    deploy(services)
    imported, by_source = Imported(), dict[str, list[FileDecision]]()
    imported.erasures = import_erasures(services, decisions.erasures) if decisions.erasures else 0
    for entry in decisions.files:
        by_source.setdefault(entry.source, []).append(entry)
    sources = {name: published.source for name, published in services.project.sources.items()}
    sources = {source.renamed_from: source for source in sources.values() if source.renamed_from} | sources
    for name, own in by_source.items():
        if name not in sources:
            imported.notes.append(f"The project has no source {name}, so the decisions on its files are left out.")
            continue
        with services.ledger() as ledger:
            _import(services, ledger, sources[name], own, imported)
    return imported


def _standing(ledger: Ledger) -> Iterator[FileDecision]:
    log = sorted(ledger.read(Decision, decision=["approved", "retracted"]), key=lambda decision: decision.decided_at)
    # A content that was read again has a new number, and then the path's last decision stands for it.
    last: dict[tuple[object, ...], Decision] = {(decision.source, decision.path): decision for decision in log}
    last |= {(decision.source, decision.path, decision.content_id): decision for decision in log}
    decided = ledger.distinct(File, ["DISTINCT source", "path"], decision=["approved", "retracted"])
    paths = decided | {(decision.source, decision.path) for decision in log}
    files = ledger.read(File, path=sorted({path for _, path in paths})) if paths else []
    for (source, path, digest), comings in _comings(files).items():
        own = last.get((source, path, comings[0][0].content_id))
        if own or any(map(_verdict, comings)):
            own = own or last.get((source, path))
            who, when = (own.decided_by, own.decided_at) if own else ("", comings[0][0].arrived_at)
            for since, coming in enumerate(reversed(comings)):
                yield _entry(source, path, digest, since, _verdict(coming), who, when)
    for key, waiting in waiting_decisions(ledger).items():
        yield _entry(
            *key,
            0,
            "approved" if waiting.decision == "approved" else "retracted",
            waiting.decided_by,
            waiting.decided_at,
        )


def _entry(
    source: str, path: str, digest: str, since: int, decision: Verdict | None, who: str, when: datetime
) -> FileDecision:
    return FileDecision.model_construct(
        source=source, path=path, digest=digest, comings_since=since, decision=decision, decided_by=who, decided_at=when
    )


def _comings(files: Sequence[File]) -> dict[tuple[str, str, str], list[list[File]]]:
    """Return each time that some bytes came to a path, with its repeats, oldest first."""
    found: dict[tuple[str, str, str], list[list[File]]] = {}
    for source in sorted({file.source for file in files}):
        own = (file for file in files if file.source == source)
        for run in same_contents(sorted(own, key=lambda file: (file.path, file.modified_at, file.file_id))):
            found.setdefault((source, run[0].path, run[0].digest), []).append(run)
    return found


def _verdict(coming: list[File]) -> Verdict | None:
    verdicts = {file.decision for file in coming}
    return "retracted" if "retracted" in verdicts else "approved" if "approved" in verdicts else None


def _import(
    services: Services, ledger: Ledger, source: Source, entries: list[FileDecision], imported: Imported
) -> None:
    claim, waiting = claim_source(services, ledger, source), waiting_decisions(ledger, source=source.name)
    own = ledger.read(File, source=source.name, path=sorted({wanted.path for wanted in entries}))
    comings, decided, log, dropped = _comings(own), dict[int, Verdict | None](), list[Decision](), list[str]()
    for entry in {(wanted.path, wanted.digest, wanted.comings_since): wanted for wanted in entries}.values():
        key, verdict = (source.name, entry.path, entry.digest), entry.decision or "approved"
        record = Decision(
            source.name, entry.path, Decision.NOT_LANDED, verdict, entry.decided_by, entry.decided_at, entry.digest
        )
        if coming := next(iter(comings.get(key, [])[::-1][entry.comings_since :]), None):
            if _verdict(coming) == entry.decision:
                continue
            if any(file.sealed_at and file.status != "held" for file in coming):
                imported.notes.append(
                    f"{entry.path} is sealed here, as it is older than the retain of {source.name}, so it was not "
                    f"{verdict}. To follow that decision, adopt a new copy, or import before the first run."
                )
                continue
            decided |= {file.file_id: entry.decision for file in coming}
            log.append(replace(record, content_id=coming[0].content_id))
            (imported.retracted if verdict == "retracted" else imported.approved).append(entry.path)
        elif not entry.comings_since:
            dropped += [ledger.delete(Decision, **naming(record))] * (key in waiting)
            log += [record] * bool(entry.decision)
            imported.waiting += [entry.path] * bool(entry.decision)
    if log or dropped:
        changed = [file for file in own if file.file_id in decided]
        before = ledger.related_files(source.name, changed) if changed else []
        after = [replace(file, decision=decided.get(file.file_id, file.decision)) for file in before]
        Settlement.of_some(source, before, after).commit(ledger, claim, last=[*dropped, *ledger.insert(log)])
    if decided:
        hint_loads(services, source.name)
