"""Works out what a deploy means for the files that a source has already taken in."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from dwa_core.deploy.changes import Changes, Consent
from dwa_core.deploy.contents import SourceContents
from dwa_core.deploy.only_copy import Loss
from dwa_core.deploy.sealed import SealedHistory
from dwa_core.errors import RefusedError
from dwa_core.ledger.clock import now
from dwa_core.ledger.contents import packed
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.needs import Need
from dwa_core.ledger.records import Decision, Delivery, File
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.source import Source
from dwa_core.publish.settlement import Settlement
from dwa_core.publish.stored_rows import forgetting
from dwa_core.wording import counted

_UNREAD = "it was read before the source changed, and has not been read since. Put it back in storage."


class SourceChanges:
    def __init__(self, changes: Changes, contents: SourceContents) -> None:
        self._changes, self._comparison, self._contents = changes, changes.comparison, contents
        self._applied = {
            ref: self._comparison.project.sources[ref.name].source for ref in changes.applied if ref.kind == "source"
        }
        self.removed_files: list[str] = []
        """`statements` leaves these to be removed from the folders of Published."""

    def require_possible(self) -> None:
        """Refuse the changes that no consent could make right."""
        files, deployed = self._comparison.files, self._comparison.deployed
        with_files = {ref.name.lower(): ref for ref, own in files.items() if own}
        for ref, source in self._applied.items():
            if ref not in deployed and (other := with_files.get(ref.name.lower(), ref)) != ref:
                raise RefusedError(
                    f"The {ref} differs only by case from the {other}, whose rows it would replace. "
                    f"If it is that source, set renamedFrom: {other.name}. Nothing was changed."
                )
            accepted = (file for file in files.get(ref, ()) if file.status == "accepted")
            if source.undated and any(bool(file.marker) != bool(source.complete_when) for file in accepted):
                raise RefusedError(
                    f"The {ref} has accepted undated files, which a change of completeWhen would date anew. "
                    "Undo that, or give the source a new name to have them taken in again. Nothing was changed."
                )

    def losses(self) -> Iterator[Loss]:
        """Give the rows that a rebuild needs, and that neither Published nor storage has."""
        contents, comparison = self._contents, self._comparison
        groups = [
            ref
            for ref in self._changes.rebuilt
            if ref.kind == "group" and ref in comparison.wanted and ref in self._changes.consented
        ]
        needed = {need for ref in groups for need in comparison.wanted[ref].needs if need in self._applied}
        for ref in sorted((needed | self._changes.rebuilt) & self._applied.keys() & comparison.deployed.keys()):
            reread = contents.affected(ref, Need.REREAD)
            if gone := [
                file for file in contents.in_use(ref) if file.content_id in reread and not contents.is_stored(file)
            ]:
                why = (
                    "its snapshots cannot be taken again"
                    if self._applied[ref].table
                    else f"{_first(gone)} sealed, and cannot be read again"
                    if all(file.sealed_at for file in gone)
                    else f"{_first(gone)} no longer in storage as it was accepted"
                )
                what = f"The {ref} now reads values in another way, but {why}: "
                what += f"Published has the only copy of {_rows(gone)}"
                yield Loss(
                    ref, what, "Put the files back, or undo that and convert the values in an optionalCalculation"
                )
            elif short := [
                file for file in contents.in_use(ref) if file.content_id in contents.incomplete(ref) - reread
            ]:
                what = (
                    f"Published lacks some of the {_rows(short)} that the {ref} read from {short[0].path}{_more(short)}"
                )
                yield Loss(ref, what, f"Restore them, or put the files back and run `dwa rerun {ref.name}`")
            yield from self._spare_contents(ref, reread)
            yield from self._replaced_fields(ref)
        yield from self._left_sources(groups)
        yield from SealedHistory(self._changes).losses()

    def _spare_contents(self, ref: Ref, reread: set[int]) -> Iterator[Loss]:
        """Yield the loss of contents that are not in use, as a decision or a change could bring them into use."""
        contents = self._contents
        in_use, newest = {file.content_id for file in contents.in_use(ref)}, _newest(contents.files(ref))
        spare = (newest[content_id] for content_id in sorted(reread - in_use))
        if gone := [
            file for file in spare if file.rows_stored and not file.is_discarded and not contents.is_stored(file)
        ]:
            what = f"The {ref} now reads values in another way, and Published has the only copy of {_rows(gone)} "
            what += f"of replaced, retracted or held files: {gone[0].path}{_more(gone)}"
            yield Loss(ref, what, "Undo that and convert the values in an optionalCalculation")

    def _replaced_fields(self, ref: Ref) -> Iterator[Loss]:
        """Yield the loss where a field takes the place of another, and has no values in the files that are gone."""
        typed = [
            difference
            for difference in self._comparison.differences[ref]
            if difference.fact.is_type and difference.fact.column
        ]
        removed, added = (
            [
                str(difference.fact.column and difference.fact.column.name)
                for difference in typed
                if not difference[side]
            ]
            for side in (1, 0)
        )
        if removed and added and ref in self._changes.rebuilt:
            had = (file for file in self._contents.in_use(ref) if removed[0] in json.loads(file.fields_found or "[]"))
            if gone := [file for file in had if not self._contents.is_stored(file)]:
                what = f"The {ref} loses the field {removed[0]} and gains {added[0]}, which would be empty in "
                what += f"{_rows(gone)}: {_first(gone)} no longer in storage"
                yield Loss(ref, what, f"If that is its new name, set renamedFrom: {removed[0]}")

    def notes(self) -> Iterator[tuple[Ref, str]]:
        """Tell of the loaded files that a source's new patterns no longer match."""
        for ref, source in self._applied.items():
            is_narrowed = any(
                difference.fact.key in ("sources.path", "sources.fullPath") and difference.old
                for difference in self._comparison.differences.get(ref, ())
            )
            files = self._comparison.files.get(ref, []) if is_narrowed else []
            if stray := [file.path for file in files if file.status == "accepted" and not source.pattern_of(file.path)]:
                shown = ", ".join(stray[:10]) + (f" and {len(stray) - 10:,} more" if stray[10:] else "")
                yield (
                    ref,
                    f"its patterns no longer match {counted(len(stray), 'loaded file')}, "
                    f"whose rows stay until you `dwa retract` them: {shown}",
                )

    def statements(self, ledger: Ledger, consent: Consent | None, masked: set[Ref]) -> Iterator[str]:
        """Settle each changed source's files again. Those of `masked` sources no longer quote a value."""
        for ref, source in self._applied.items():
            if ref in self._comparison.files or ref in self._changes.rebuilt:
                before = self._contents.files(ref)
                files = (
                    self._read_again(ref, before)
                    if ref in self._comparison.deployed
                    else before or self._inherited(source)
                )
                files = list(map(_without_values, files)) if ref in masked else files
                known = self._deliveries.get(source.name, [])
                yield from Settlement.of_all(source, before, files, known).statements(
                    ledger, self._discarding(ledger, ref, before, files, consent)
                )
                yield from self._carried(ledger, ref)

    def overtaken(self, ledger: Ledger) -> Iterator[str]:
        """Have each source settled again that has changed, under the old project, since its files were read here.

        Its new files are then read again too. A stamp tells of a decision, until the deploy itself gives a new one.
        """
        files, deployed = self._comparison.files, self._comparison.deployed
        stamps = {epoch.ref: epoch.stamp for epoch in self._comparison.epochs}
        for ref in (ref for ref in self._applied if ref in files and ref in deployed):
            start = 1 + max((file.file_id for file in files[ref]), default=0)
            yield ledger.macros.owe_repair_if_changed(ref, start, stamps.get(ref))

    def _left_sources(self, groups: list[Ref]) -> Iterator[Loss]:
        """Yield the loss where a source has a new name but no `renamedFrom`, and some of its files are gone."""
        comparison = self._comparison
        for group in (ref for ref in groups if ref in comparison.deployed):
            old, new = (
                {ref for ref in own[group].needs if ref.kind == "source"}
                for own in (comparison.deployed, comparison.wanted)
            )
            for ref in sorted(old - comparison.wanted.keys()) if new - old else ():
                if gone := [file for file in self._contents.in_use(ref) if not self._contents.is_stored(file)]:
                    what = f"The {group} has left the {ref}, and would lose {_rows(gone)}: "
                    what += f"{_first(gone)} no longer in storage"
                    yield Loss(ref, what, f"If that source has a new name, set renamedFrom: {ref.name}")

    def _read_again(self, ref: Ref, files: list[File]) -> list[File]:
        """Mark as unread the files whose rows can no longer be used, and as discarded those that are gone too."""
        if ref not in self._changes.rebuilt:
            return files
        stale = self._contents.affected(ref, Need.REREAD)
        stale |= self._contents.incomplete(ref) if ref in self._changes.causes else set()
        newest = _newest(files)
        gone = {content_id for content_id in stale if not self._contents.is_stored(newest[content_id])}
        return [
            file
            if file.content_id not in stale
            else replace(file, is_discarded=True, rows_kept=0)
            if file.sealed_at
            else replace(file, contract=None, problem=file.problem or _UNREAD, is_discarded=file.content_id in gone)
            for file in files
        ]

    def _discarding(
        self, ledger: Ledger, ref: Ref, before: list[File], after: list[File], consent: Consent | None
    ) -> list[str]:
        ids = {file.content_id for file in after if file.is_discarded} - {
            file.content_id for file in before if file.is_discarded
        }
        if not ids:
            return []
        statements, folders = forgetting(ledger, self._comparison.project.sources[ref.name], ids, before)
        self.removed_files += folders.removed if folders else []
        who = consent.who if consent else ""
        log = [
            Decision(ref.name, file.path, file.content_id, "discarded", who, now())
            for file in _newest(before).values()
            if file.content_id in ids and file.rows_read
        ]
        sealed = (delivery for delivery in self._deliveries.get(ref.name, []) if delivery.sealed_at)
        left = [
            replace(delivery, choices=packed([part for part in delivery.parts if part[0][0].id not in ids]))
            for delivery in sealed
        ]
        return [*ledger.replace(left), *statements, *ledger.insert(log)]

    def _carried(self, ledger: Ledger, ref: Ref) -> Iterator[str]:
        """Give the new stamp to the contents that the change could not have read otherwise."""
        old, new = self._comparison.deployed.get(ref), self._comparison.wanted[ref]
        if old and old.reading != new.reading:
            yield ledger.macros.carry_stamp(ref.name, old.reading, new.reading, sorted(self._contents.affected(ref)))

    def _inherited(self, source: Source) -> list[File]:
        """Return the files that a new source takes over from another, with what was decided about them."""
        sources = self._comparison.project.sources
        decided = {
            (file.path, file.digest, file.modified_at): file
            for file in self._decided
            if source.pattern_of(file.path)
            and (file.decision == "retracted" or (file.source not in sources and self._contents.is_stored(file)))
        }
        return [
            replace(
                file,
                source=source.name,
                file_id=number,
                content_id=number,
                contract=None,
                problem=_UNREAD,
                sealed_at=None,
                rows_kept=None,
                is_discarded=file.is_discarded and not file.sealed_at,
            )
            for number, file in enumerate(decided.values(), 1)
        ]

    @cached_property
    def _decided(self) -> list[File]:
        assert self._comparison.ledger
        return sorted(
            self._comparison.ledger.read(File, decision=["approved", "retracted"]),
            key=lambda file: (file.source, file.file_id),
        )

    @cached_property
    def _deliveries(self) -> dict[str, list[Delivery]]:
        assert self._comparison.ledger
        found: dict[str, list[Delivery]] = {}
        names = [ref.name for ref in self._applied if ref in self._comparison.files or ref in self._changes.rebuilt]
        for delivery in self._comparison.ledger.read(Delivery, source=names):
            found.setdefault(delivery.source, []).append(delivery)
        return found


def _newest(files: list[File]) -> dict[int, File]:
    """Return each content's newest file. That is likeliest to have today's ETag, which spares reading it."""
    return {file.content_id: file for file in sorted(files, key=lambda file: file.file_id)}


def _without_values(file: File) -> File:
    """Return a file with nothing that may quote a value. One that could not be read is read again, to say why."""
    file = replace(file, first_rejection=file.first_rejection and "a value is not valid")
    return (
        replace(file, problem="it could not be read. Put it back in storage to learn why.", contract=None)
        if file.problem
        else file
    )


def _first(files: list[File]) -> str:
    return f"{files[0].path}{_more(files)} {'are' if files[1:] else 'is'}"


def _more(files: list[File]) -> str:
    return f" and {len(files) - 1:,} more" if files[1:] else ""


def _rows(files: list[File]) -> str:
    return counted(sum(file.rows_stored for file in files), "row")
