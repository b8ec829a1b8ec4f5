"""Gives each file that is seen its rank among the contents of its path: what is in storage now is the newest."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from dwa_core.ledger.records import File
from dwa_core.project.spec.source import Source
from dwa_core.publish.deliveries import AHEAD, dated
from dwa_core.publish.discovery import ListedFile

_INSTANT = timedelta(microseconds=1)


class Ranking:
    """This gives files their `modified_at`, which ranks contents and dates undated files, and never goes back."""

    def __init__(self, source: Source, known: Sequence[File], moment: datetime) -> None:
        self._source, self._latest = source, moment + AHEAD
        self.histories: dict[str, list[File]] = {}
        """The known versions of each path, oldest first."""
        self._markings: dict[str, tuple[File, datetime]] = {}
        """By each marker's path: the file that was last seen with it, and its latest time."""
        for file in known:
            self.histories.setdefault(file.path, []).append(file)
            if file.marker:
                last, newest = self._markings.get(file.marker, (file, file.modified_at))
                self._markings[file.marker] = (
                    max(last, file, key=lambda version: version.file_id),
                    max(newest, file.modified_at),
                )
        self._paths = {(file.slot, file.path) for file in known}

    def is_known(self, listed: ListedFile, contract: str) -> bool:
        """Return whether another worker has taken the file in since it was listed."""
        last = self._last_seen(listed.path)
        return bool(last and (last.etag, last.contract) == (listed.etag, contract))

    def ranked(self, listed: ListedFile, file: File) -> File:
        """Return the file with its time, and with whether its delivery lacks a file that waits."""
        time = self._marker_time(listed) if listed.marker else self._own_time(listed)
        file = dated(self._source, replace(file, modified_at=time))[0]
        return replace(file, is_partial=any((file.slot, path) not in self._paths for path in listed.waiting))

    def _last_seen(self, path: str) -> File | None:
        return max(self.histories.get(path, ()), key=lambda version: version.file_id, default=None)

    def _own_time(self, listed: ListedFile) -> datetime:
        last, history = self._last_seen(listed.path), self.histories.get(listed.path, [])
        if last and last.etag == listed.etag:
            return last.modified_at
        if listed.modified_at <= self._latest:
            history[:] = map(self._as_it_came, history)
        newest = max((version.modified_at for version in history), default=datetime.min)
        return listed.modified_at if listed.modified_at >= newest else newest + _INSTANT

    def _as_it_came(self, file: File) -> File:
        """Date a content by its arrival if its modification time was far ahead, and another has followed it."""
        return (
            replace(file, modified_at=file.arrived_at)
            if file.modified_at > self._latest and not file.decision
            else file
        )

    def _marker_time(self, listed: ListedFile) -> datetime:
        assert listed.marker
        last, newest = self._markings.get(listed.marker.path, (None, datetime.min))
        if last and last.etag.endswith(f" {listed.marker.etag}"):
            return last.modified_at
        return listed.modified_at if listed.modified_at >= newest else newest + _INSTANT
