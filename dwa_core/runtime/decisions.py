"""Retracts and approves files. Both only change which deliveries are accepted, and the loads do the rest."""

import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from hashlib import sha256

from dwa_core.errors import InvalidCallError, UnknownNameError
from dwa_core.frozen import frozen
from dwa_core.hosting.interfaces import ConflictError
from dwa_core.ledger.clock import now
from dwa_core.ledger.contents import BEYOND_APPROVAL, Hold
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import Applied, Decision, File, Slot, Verdict
from dwa_core.ledger.services import Services
from dwa_core.load.dry_runs import Difference, differences, readers_of
from dwa_core.project.spec.paths import PathPattern
from dwa_core.project.spec.problems import suggestion
from dwa_core.project.spec.source import Source
from dwa_core.publish.deliveries import same_contents
from dwa_core.publish.settlement import Settlement, claim_source
from dwa_core.reports.masked_paths import unmasked_path
from dwa_core.runtime.handlers import hint_loads


@frozen
class Decided:
    decision: Verdict
    paths: list[str]
    differences: list[Difference] | None
    """What would change, if it is a dry run."""
    notes: list[str]
    revision: str
    """The stamp of the files that the decision bears on, as they were before it."""


def decide(
    services: Services,
    decision: Verdict,
    patterns: Sequence[str],
    who: str,
    *,
    at: str | None = None,
    content: int | None = None,
    source: str | None = None,
    revision: str | None = None,
    dry_run: bool = False,
) -> Decided:
    """Retract or approve the files that the patterns match.

    `at` is the start of a delivery time, as ISO text, and chooses among the deliveries of an undated path. `content`
    chooses one content alone, by its `content_id` in `dwa.files`, and `source` one of several that read a path.
    With the `revision` of a dry run, the decision is made only if those files are still as that saw them.
    """
    with services.ledger() as ledger:
        if dry_run and (header := ledger.header()) and header.fingerprint != services.fingerprint:
            raise InvalidCallError("The project has changes that a dry run would have to deploy. Run `dwa deploy`.")
        real = [unmasked_path(services.project, ledger, pattern, source, content) for pattern in patterns]
        matching = _matching(services, ledger, real, source)
        changes = [
            _Change(services, ledger, services.project.sources[name].source, paths, decision, at, content)
            for name, paths in matching.items()
        ]
        if content is not None and len(own := [change for change in changes if content in change.content_ids]) != 1:
            known = ", ".join(map(str, sorted({number for change in changes for number in change.content_ids})[-20:]))
            problem = (
                "several sources have such a content. Name one path"
                if own
                else f"there is no such content. Use one of: {known}"
            )
            raise InvalidCallError(f"For --content {content} of {', '.join(patterns)}, {problem}.")
        seen = sha256(repr([change.state for change in changes]).encode()).hexdigest()[:16]
        if revision not in (None, seen):
            raise ConflictError(f"The files of {', '.join(patterns)} have changed since the preview. Look again.")
        changes = [change for change in changes if change.chosen]
        notes = [note for change in changes for note in change.notes()]
        found = [difference for change in changes for difference in change.differences()] if dry_run else None
        for change in changes if not dry_run else ():
            change.commit(who)
    paths = sorted({file.path for change in changes for file in change.chosen})
    return Decided(decision, paths, found, notes, seen)


def _matching(services: Services, ledger: Ledger, patterns: Sequence[str], only: str | None) -> dict[str, set[str]]:
    """Return the known paths that the patterns match, by source. A path that is known as it stands is no glob."""
    known: dict[str, list[str]] = {}
    sources = [name for name in services.project.sources if only in (None, name)]
    for row in ledger.select(File, ["DISTINCT source", "path"], source=sources) if ledger.header() else []:
        known.setdefault(row["path"], []).append(row["source"])
    found: dict[str, set[str]] = {}
    for text in patterns:
        try:
            paths = [text] if text in known else list(filter(PathPattern.parse(text.replace("%", "%%")).matches, known))
        except ValueError as error:
            raise InvalidCallError(f'"{text}" is not a path. {error}') from None
        if not paths:
            fix = suggestion(text, list(known)[-1000:]) if known else "Nothing has been delivered yet."
            raise UnknownNameError(f'No file that has been seen matches "{text}", below the published location. {fix}')
        for path in paths:
            for source in known[path]:
                found.setdefault(source, set()).add(path)
    return dict(sorted(found.items()))


class _Change:
    """This is a decision about some of one source's files."""

    def __init__(
        self,
        services: Services,
        ledger: Ledger,
        source: Source,
        paths: set[str],
        decision: Verdict,
        at: str | None,
        content: int | None,
    ) -> None:
        self._services, self._ledger, self._source, self._decision = services, ledger, source, decision
        self._at, self._content, self._claim = at, content, claim_source(services, ledger, source)
        own = sorted(
            ledger.read(File, source=source.name, path=sorted(paths)),
            key=lambda file: (file.path, file.modified_at, file.file_id),
        )
        self.content_ids, slots = {file.content_id for file in own}, {file.slot for file in own}
        self._before = ledger.related_files(source.name, own)
        groups = [group.name for group in services.project.groups_of(source.name)]
        self._holds: dict[Slot, list[Hold]] = {}
        for applied in ledger.read(Applied, mapping_group=groups, delivery_time=[time for time, _ in slots]):
            self._holds.setdefault(applied.slot, []).extend(applied.held)
        by_path: dict[str, list[list[File]]] = {}
        for run in same_contents(own):
            by_path.setdefault(run[0].path, []).append(run)
        decided = dict(pair for contents in by_path.values() for pair in self._decided(contents))
        self.chosen = [
            file for file in self._before if file.file_id in decided and decided[file.file_id] != file.decision
        ]
        # A file that came too late has given nothing, and neither have its repeats.
        held = {(file.path, file.digest) for file in self.chosen if file.status == "held"}
        if sealed := [file for file in self.chosen if file.sealed_at and (file.path, file.digest) not in held]:
            raise InvalidCallError(
                f"{sealed[0].path} is sealed, as it is older than the retain of {source.name}, "
                f"so it cannot be {decision}. "
                "Deliver a correction under a later date, or use `dwa erase` for a person's data."
            )
        after = [replace(file, decision=decided.get(file.file_id, file.decision)) for file in self._before]
        self._settlement = Settlement.of_some(source, self._before, after, slots)
        if decision == "approved":
            self._require_loadable({number for number, verdict in decided.items() if verdict}, paths)

    @property
    def state(self) -> list[tuple[int, int, str, Verdict | None]]:
        """Return all that the outcome depends on, of the files that it bears on."""
        return sorted((file.file_id, file.content_id, file.status, file.decision) for file in self._before)

    def notes(self) -> Iterator[str]:
        """Tell what the decision does to other contents, and which groups do not follow it yet."""
        yield from self._taken_along()
        chosen = {file.file_id for file in self.chosen}
        for file in self._settlement.files:
            was = self._settlement.before[file.file_id].status
            if self._decision == "retracted" and (was, file.status) == ("replaced", "accepted"):
                yield f"{file.path}: its earlier content {file.content_id} takes its place."
            elif self._decision == "approved" and file.file_id in chosen and file.status == "replaced":
                is_held = any(hold.path == file.path for hold in self._holds.get(file.slot, ()))
                unless = ", except in a group that holds that one" if is_held else ""
                yield f"{file.path}: a newer content stays in its place{unless}. Retract that one to load this."
        paused = self._ledger.paused()
        for group in (reader for reader in readers_of(self._services.project, self._source) if reader.ref in paused):
            yield f"The group {group.name} is paused. Its rows follow this once it loads again."

    def _taken_along(self) -> Iterator[str]:
        """Tell where a retraction takes out more than a path's newest content."""
        by_path: dict[str, dict[int, None]] = {}
        for file in self.chosen if self._decision == "retracted" else ():
            by_path.setdefault(file.path, {})[file.content_id] = None
        for path, (*earlier, _) in by_path.items():
            if earlier:
                numbers = ", ".join(map(str, earlier))
                command = f"dwa approve {shlex.quote(path)} --content {earlier[-1]}"
                yield f"{path}: that takes out its earlier content {numbers} too. `{command}` brings that back."

    def commit(self, who: str) -> None:
        moment = now()
        log = {
            Decision(self._source.name, file.path, file.content_id, self._decision, who, moment): None
            for file in self.chosen
        }
        self._settlement.commit(self._ledger, self._claim, last=self._ledger.insert(list(log)))
        hint_loads(self._services, self._source.name)

    def differences(self) -> Iterator[Difference]:
        return differences(
            self._services, self._ledger, self._source, self._settlement.slots, self._settlement.deliveries
        )

    def _require_loadable(self, approved: Collection[int], paths: set[str]) -> None:
        """Refuse an approval that would not help. It lifts limits, and mends nothing else that holds a file."""
        settled = self._settlement.before | {file.file_id: file for file in self._settlement.files}
        for file in (settled[file_id] for file_id in sorted(approved) if settled[file_id].path in paths):
            holds = self._holds_of(file)
            if holds and all(hold.kind in BEYOND_APPROVAL for hold in holds):
                raise InvalidCallError(f"{file.path} cannot be approved, as {holds[0].reason}")
            if file.status in ("held", "discarded"):
                raise InvalidCallError(
                    f"{file.path} cannot be approved, as {file.reason or 'its rows were discarded.'}"
                )

    def _holds_of(self, file: File) -> list[Hold]:
        return [hold for hold in self._holds.get(file.slot, ()) if hold.content_id == file.content_id]

    def _decided(self, contents: list[list[File]]) -> Iterator[tuple[int, Verdict | None]]:
        """Decide on files of one path: the chosen content, or the newest with all that it has corrected."""
        wanted = (self._at or "").replace("T", " ")
        candidates = [run for run in contents if run[0].delivery_time.isoformat(" ").startswith(wanted)]
        if not candidates:
            times = [run[0].delivery_time.isoformat(" ", "seconds") for run in contents]
            raise InvalidCallError(
                f"{contents[0][0].path} has no delivery at {self._at}. {suggestion(wanted, times[::-1])}"
            )
        if self._content is None:
            chosen = candidates[-1]
            versions = [file for run in contents if run[0].slot == chosen[0].slot for file in run]
        else:
            # The repeat of a sealed file has a number of its own.
            named = (run for run in candidates if any(file.content_id == self._content for file in run))
            chosen = versions = [file for run in named for file in run]
        if chosen and self._decision == "retracted":
            yield from (
                (file.file_id, "retracted")
                for file in (chosen if self._content else self._taken_back(chosen, versions))
            )
        elif chosen:
            yield from self._approved(chosen, versions)

    def _approved(self, chosen: list[File], versions: list[File]) -> Iterator[tuple[int, Verdict | None]]:
        file, holds = chosen[0], self._holds_of(chosen[0])
        # Only a path's newest content has its holds recorded, so any earlier one may be over a limit.
        is_passed_over = self._content is not None and file.status == "replaced"
        if file.status not in ("held", "retracted", "discarded") and not holds and not is_passed_over:
            return
        if file.problem:
            raise InvalidCallError(f"{file.path} cannot be approved, as {file.problem}")
        yield from ((version.file_id, None) for version in versions if version.decision == "retracted")
        yield from ((version.file_id, "approved") for version in chosen)
        # What a delivery would delete is approved for the whole of it, with the files that it has now.
        if any(hold.kind in ("empty", "deletions") for hold in holds):
            others = (other for other in self._before if other.slot == file.slot and other.status == "accepted")
            yield from ((other.file_id, "approved") for other in others)

    def _taken_back(self, newest: list[File], versions: list[File]) -> list[File]:
        """List the files to retract. A correction that is held goes alone, so that what it was to replace stays."""
        file = newest[0]
        if file.reason or (file.status == "accepted" and self._holds_of(file)):
            return newest
        # The faulty files of a folder's marking take all of that marking with them.
        marking = [
            other for other in self._before if (other.marker, other.modified_at) == (file.marker, file.modified_at)
        ]
        return [] if file.marker and file.status == "replaced" and any(other.reason for other in marking) else versions
