"""Sums up the ledger when work comes to rest, so that an idle timer need not ask the warehouse.

It is disposable: one that is missing or out of date only costs a look at the ledger.
"""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from hashlib import blake2b

from pydantic import BaseModel

from dwa_core.ledger.clock import now
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import Epoch, Failure
from dwa_core.ledger.services import Services
from dwa_core.ledger.source_facts import reading_stamp
from dwa_core.ledger.standings import Standings
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.source import Source
from dwa_core.publish.discovery import ListedFile, Listing
from dwa_core.runtime.retries import RETRY_AFTER
from dwa_core.warehouse.interfaces import Row

# ADLS and SFTP show a file with no bytes from the start of its upload. A finished one has its own event.
_UPLOAD_TIME = timedelta(hours=1)


class Summary(BaseModel):
    fingerprint: str
    activity: str | None
    """The version of the activity mark, from before the ledger was read."""
    deploys: int
    last_file_ids: dict[str, int]
    last_files: dict[str, str]
    """By source: a digest of that last file. A ledger that lacks it has been restored from a backup."""
    settled: dict[str, str]
    """By a digest of each source and path: one of the ETag that it was last read with."""
    stalled: set[str]
    """The sources that are paused or have failed."""
    due_at: datetime | None
    """When the ledger next needs a look, even if no file comes."""

    def is_idle(self, services: Services, activity: str | None) -> bool:
        is_current = (self.fingerprint, self.activity) == (services.fingerprint, activity)
        return is_current and (self.due_at is None or now() < self.due_at)

    def unsettled(self, source: Source, listing: Listing) -> list[ListedFile]:
        """List a source's files that the ledger lacks."""
        files = listing.of_source(source)
        return [file for file in files if self.settled.get(_digest(source.name, file.path)) != _digest(file.etag)]

    def is_due(self, source: Source, unsettled: list[ListedFile]) -> bool:
        """Return whether a source has gathered its new files for long enough."""
        moment = now()
        times = [
            file.modified_at + (timedelta() if file.file.size or file.marker else _UPLOAD_TIME) for file in unsettled
        ]
        # Storage's clock may be a little ahead.
        is_ripe = bool(times) and min(times) + source.batch_window <= moment + timedelta(seconds=2)
        return is_ripe and source.name not in self.stalled


def summarise(
    services: Services,
    earlier: Summary | None,
    activity: str | None,
    also_due: Iterable[datetime],
    running: Collection[str] = (),
) -> Summary:
    """Return a new summary of the ledger.

    Files are read before what is owed, so any file that counts as settled has no work left that this misses.
    """
    project = services.project
    contracts = {name: reading_stamp(published.source) for name, published in project.sources.items()}
    with services.ledger() as ledger:
        deploys = ledger.read(Epoch, kind="project")[0].epoch
        is_restored = bool(earlier and deploys < earlier.deploys)
        last_ids, last_files, settled, rows = dict.fromkeys(project.sources, 0), {}, {}, None
        if earlier and (earlier.fingerprint, earlier.deploys) == (services.fingerprint, deploys):
            rows = _files_since(ledger, earlier)
            if not (is_restored := rows is None):
                last_ids, last_files = dict(earlier.last_file_ids), dict(earlier.last_files)
                settled = dict(earlier.settled)
        unread: set[str] = set()
        for row in _files_after(ledger, last_ids) if rows is None else rows:
            # A file with no contract has yet to be read, so the next summary looks at it again.
            if not row["contract"]:
                unread.add(row["source"])
            if row["source"] not in unread:
                last_ids[row["source"]], last_files[row["source"]] = row["file_id"], _file_digest(row)
            is_read = row["contract"] == contracts[row["source"]]
            settled[_digest(row["source"], row["path"])] = _digest(row["etag"]) if is_read else ""
        failures, paused = ledger.read(Failure), set(ledger.paused())
        standings = Standings.read(ledger, project, running)
    stopped = paused | {failure.ref for failure in failures}
    times = [failure.retry_at for failure in failures if failure.retry_at]
    # A rebuild by command ends a pause with no word to the app.
    times += [now() + RETRY_AFTER] if paused else []
    # A backup may have been taken while work was owed, whose messages are long gone.
    times += [now()] if is_restored else []
    times += [time for time in (standings.next_due(), *also_due) if time]
    return Summary(
        fingerprint=services.fingerprint,
        activity=activity,
        deploys=deploys,
        last_file_ids=last_ids,
        last_files=last_files,
        settled=settled,
        stalled={name for name in project.sources if Ref("source", name) in stopped},
        due_at=min(times, default=None),
    )


def _files_after(ledger: Ledger, last_ids: dict[str, int]) -> list[Row]:
    return ledger.session.query(ledger.macros.files_after(last_ids)) if last_ids else []


def _files_since(ledger: Ledger, earlier: Summary) -> list[Row] | None:
    """List the files that are new since a summary. Return None if the ledger no longer has its last ones."""
    last_ids = earlier.last_file_ids
    rows = _files_after(ledger, {source: file_id - 1 for source, file_id in last_ids.items()})
    found = {row["source"]: _file_digest(row) for row in rows if row["file_id"] == last_ids[row["source"]]}
    return [row for row in rows if row["file_id"] > last_ids[row["source"]]] if found == earlier.last_files else None


def _file_digest(row: Row) -> str:
    return _digest(row["path"], row["etag"])


def _digest(*parts: str) -> str:
    return blake2b(repr(parts).encode(), digest_size=8).hexdigest()
