"""Takes a source's new files into Published, and settles the deliveries that they belong to."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from dwa_core.hosting.disk import room
from dwa_core.intake.reader import Reader
from dwa_core.ledger.clock import now
from dwa_core.ledger.commit import Claim
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import File
from dwa_core.ledger.services import Services, TakenIn
from dwa_core.ledger.source_facts import reading_stamp
from dwa_core.project.resolve.published import Published
from dwa_core.publish.batches import Batch, Batches
from dwa_core.publish.deliveries import dated
from dwa_core.publish.discovery import ListedFile, Listing
from dwa_core.publish.imported_decisions import decide_on_arrival
from dwa_core.publish.progress import ReadingProgress
from dwa_core.publish.ranking import Ranking
from dwa_core.publish.settlement import Settlement, claim_source
from dwa_core.publish.sharing import Sharing
from dwa_core.publish.stored_rows import forgetting
from dwa_core.publish.versions import Versions
from dwa_core.warehouse.interfaces import DataError


def take_in(
    services: Services, published: Published, paths: Sequence[str] = (), *, may_reject: bool = False
) -> list[str]:
    """Take in a source's new files, or those of `paths`. Return the ones that changed while they were read.

    Reading a file again may reject rows that are loaded only with `may_reject`, which a rebuild gives.
    """
    source, started, taken, changed = published.source, time.monotonic(), [], []
    with services.locks.hold([str(source.ref)]), services.ledger() as ledger:
        claim = claim_source(services, ledger, source)
        # Files that are named are compared with the ledger later anyway, so that query is saved.
        listing = Listing.of(services.files, source, paths)
        new = listing.new_files([source], None if paths and not source.is_listed_whole else ledger).get(source.name, [])
        if not new and not paths and claim.has_failed:
            ledger.commit(ledger.forget_failure(claim))
        services.scratch.mkdir(parents=True, exist_ok=True)
        with services.observer.working(f"reading {source.name}") as meter:
            progress = ReadingProgress(meter, source.name, new)
            for number, part in enumerate(batches := Batches(new, services.scratch)):
                claim = claim_source(services, ledger, source) if number else claim
                with (
                    batches.trying(part),
                    TemporaryDirectory(dir=services.scratch) as scratch,
                    Reader(Path(scratch)) as reader,
                ):
                    arrival = partial(_Arrival, services, published, ledger, reader, claim)
                    done = arrival(may_leave=services.warehouse.reads_storage)
                    try:
                        taken += done.commit(part, may_reject, progress)
                    except DataError:
                        if all(publication.rows for publication in done.versions.publications):
                            raise
                        # The warehouse could not read a file, so intake has to say what is wrong with it.
                        done = arrival(may_leave=False)
                        taken += done.commit(part, may_reject, progress)
                    changed += done.versions.changed
    if taken:
        services.observer.report(TakenIn(source.name, taken, time.monotonic() - started))
    return changed


class _Arrival:
    """This reads some of a source's files, and commits them together."""

    def __init__(
        self, services: Services, published: Published, ledger: Ledger, reader: Reader, claim: Claim, *, may_leave: bool
    ) -> None:
        self._published, self._ledger, self._claim = published, ledger, claim
        self._scratch = reader.scratch
        self._source, self._contract = published.source, reading_stamp(published.source)
        self._sharing = Sharing(services, published, ledger, reader)
        self.versions = Versions(services, published, self._sharing, reader, claim.own.horizon, may_leave=may_leave)

    def commit(self, batch: Batch, may_reject: bool, progress: ReadingProgress) -> list[File]:
        """Read and commit a batch. Return the files that were new, with their statuses."""
        listed_files, claim = batch.listed_files, self._claim
        seen = [self._seen(listed, file_id) for file_id, listed in enumerate(listed_files, claim.last_file_id + 1)]
        before = self._ledger.related_files(self._source.name, seen)
        ranking = Ranking(self._source, before, now())
        ranked = list(map(ranking.ranked, listed_files, seen))
        if [file.slot for file in ranked] != [file.slot for file in seen]:
            # Those are other deliveries than the ones whose files are at hand.
            before = self._ledger.related_files(self._source.name, [*seen, *ranked])
            ranking = Ranking(self._source, before, now())
            ranked = list(map(ranking.ranked, listed_files, seen))
        arrived = self.versions.add_all(
            list(zip(listed_files, ranked, strict=True)), ranking, batch.objection, progress
        )
        # A folder is taken whole or not at all.
        if not arrived or (self.versions.changed and self._source.complete_when):
            return []
        if not {file.slot for file in arrived} <= {file.slot for file in ranked}:
            # A file that has grown joins an earlier delivery, whose other files are needed too.
            others = [file for file in self._ledger.related_files(self._source.name, arrived) if file not in before]
            before += others
            for other in others:
                ranking.histories.setdefault(other.path, []).append(other)
        if not may_reject and (cause := _loss(before, arrived)):
            raise self._ledger.pause(claim, cause)
        decided = list(decide_on_arrival(self._ledger, arrived, ranking.histories)) if claim.awaits_files else []
        settlement = Settlement.of_some(
            self._source, before, [file for own in ranking.histories.values() for file in own]
        )
        self._record(settlement, claim, decided)
        return sorted(
            (file for file in settlement.files if file.file_id > claim.last_file_id), key=lambda file: file.file_id
        )

    def _record(self, settlement: Settlement, claim: Claim, decided: list[str]) -> None:
        """Commit the files and their rows. A content that is read again has a new number, and its earlier rows go."""
        ledger = self._ledger
        read_again = {
            earlier.content_id: file.content_id
            for file in settlement.files
            if (earlier := settlement.before.get(file.file_id, file)).content_id != file.content_id
        }
        files = ledger.read(File, source=self._source.name) if read_again else []
        new = [file for file in settlement.files if file.content_id > claim.last_file_id]
        last, folders = forgetting(ledger, self._published, read_again, [*files, *new])
        last = [ledger.macros.renumber_rejections(self._source.name, read_again), *last] if read_again else []
        free = room(self._scratch)
        publications = [replace(publication, room=free) for publication in self.versions.publications]
        settlement.commit(ledger, claim, [], [*last, *decided, *ledger.forget_failure(claim)], publications, folders)
        self._sharing.keep()

    def _seen(self, file: ListedFile, file_id: int) -> File:
        at = file.modified_at
        unread = File(
            source=self._source.name,
            file_id=file_id,
            path=file.path,
            modified_at=at,
            etag=file.etag,
            arrived_at=now(),
            delivery_time=at,
            is_full=False,
            digest="",
            contract=self._contract,
            content_id=file_id,
            size=file.file.size,
            marker=file.marker.path if file.marker else None,
        )
        return dated(self._source, unread)[0]


def _loss(before: list[File], arrived: list[File]) -> str | None:
    """Say what accepted files would lose, now that they are read with more fields, if anything."""
    accepted = {(file.path, file.digest): file for file in before if file.status == "accepted" and not file.sealed_at}
    for file in arrived:
        if (earlier := accepted.get((file.path, file.digest))) and file.problem:
            return f"{file.path} would be held, as {file.problem}"
        if earlier and file.rows_rejected > earlier.rows_rejected:
            return f"{file.path}, {file.first_rejection}. onInvalid: empty on the field would load that as NULL."
    return None
