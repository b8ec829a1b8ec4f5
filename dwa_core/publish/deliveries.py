"""Settles which files make which deliveries. That depends on the set of files and the time, never on their order."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

from dwa_core.ledger.contents import Content, Part, first_choices, packed, revision_of
from dwa_core.ledger.records import Delivery, File, Slot
from dwa_core.project.spec.source import Source

AHEAD = timedelta(days=1)
"""How far ahead a delivery may be dated before it has to wait."""

Marking = tuple[str | None, datetime]
"""One marker of one folder, by its path and time."""


def dated(source: Source, file: File) -> tuple[File, str | None]:
    """Return the file with its delivery time, and what is wrong with its name, if anything.

    A file that the source's patterns no longer match keeps the time that it was given.
    """
    if not (pattern := source.pattern_of(file.path)):
        return file, None
    try:
        time, problem = pattern.time_in(file.path, ZoneInfo(source.path_zone)), None
    except (ValueError, OverflowError):
        fix = "Rename it and retract this name, or change the pattern."
        time, problem = None, f"its name spells no real date under {pattern}. {fix}"
    return replace(file, delivery_time=time or file.modified_at, is_full=source.is_snapshot(pattern)), problem


def settle(source: Source, files: Iterable[File], moment: datetime) -> tuple[list[File], list[Delivery]]:
    """Give each file its status, and make the deliveries. It needs all versions of each path, and all paths of each."""
    ranked = sorted(files, key=lambda file: (file.path.encode(), file.modified_at, file.file_id))
    retracted, standing = _without_retracted([file for file in ranked if not file.sealed_at])
    # A sealed file stays as it is, and so does its delivery. One that came too late can still be retracted.
    settled = [
        replace(file, status="retracted", reason=None) if file.decision == "retracted" else file
        for file in ranked
        if file.sealed_at
    ]
    settled += [replace(dated(source, file)[0], status="retracted", reason=None) for file in retracted]
    settled += [replace(file, status="discarded", reason=None) for file in standing if file.is_discarded]
    judge, slots = _Judge(source, ranked, retracted, moment), dict[Slot, list[File]]()
    for run in same_contents(file for file in standing if not file.is_discarded):
        is_approved = any(file.decision for file in run)
        for position, stored in enumerate(run):
            file, misnamed = dated(source, replace(stored, decision="approved") if is_approved else stored)
            judge.problems[file.file_id] = misnamed or file.problem
            if position:
                settled.append(replace(file, status="repeat", reason=None))
            elif stored.status in ("held", "ignored") and not source.pattern_of(file.path):
                settled.append(replace(file, status="ignored", reason=None))
            else:
                slots.setdefault(file.slot, []).append(file)
    deliveries = []
    for own in slots.values():
        members, delivery = judge.deliver(own)
        settled += members
        deliveries.append(delivery)
    return settled, deliveries


def same_contents(in_order: Iterable[File]) -> list[list[File]]:
    """Group each content of a path with its repeats. A marker makes its files count anew."""
    return [
        list(run)
        for _, run in groupby(in_order, lambda file: (file.path, file.digest, file.marker and file.modified_at))
    ]


def origins_of(files: Iterable[File]) -> dict[tuple[str, str], int]:
    """Return the number of the first file that had each path's bytes."""
    return {(file.path, file.digest): file.file_id for file in sorted(files, key=lambda file: -file.file_id)}


def content_of(file: File, origins: Mapping[tuple[str, str], int]) -> Content:
    origin = origins[file.path, file.digest]
    return Content(
        file.path,
        file.content_id,
        origin,
        (file.rows_kept or 0) if file.sealed_at else file.rows_read,
        file.rows_rejected,
        bool(file.decision),
        file.shares_with,
        file.base_id,
    )


def delivery_of(file: File, parts: list[Part], is_partial: bool) -> Delivery:
    """Return the delivery of a file's source and time that offers these parts."""
    contents = first_choices(parts)
    return Delivery(
        source=file.source,
        delivery_time=file.delivery_time,
        is_full=file.is_full,
        revision=revision_of(contents, is_partial),
        path=contents[0].path if contents else file.path,
        file_count=len(contents),
        rows_read=sum(content.rows_read for content in contents),
        rows_rejected=sum(content.rows_rejected for content in contents),
        status="accepted" if contents else "held",
        reason=None,
        is_partial=is_partial,
        choices=packed(parts),
    )


def _without_retracted(in_order: list[File]) -> tuple[list[File], list[File]]:
    """Part the retracted files from the others. The same bytes again do not bring one back."""
    retracted: list[File] = []
    standing: list[File] = []
    for run in same_contents(in_order):
        (retracted if any(file.decision == "retracted" for file in run) else standing).extend(run)
    return retracted, standing


def _marking(file: File) -> Marking:
    return file.marker, file.modified_at


def _attempts(files: list[File]) -> list[list[list[File]]]:
    """Group a delivery's files by path, or by folder where that has a marker, and then by each time that it came."""
    units: dict[str, dict[object, dict[str, File]]] = {}
    for file in sorted(files, key=lambda file: (file.modified_at, file.file_id)):
        attempt = _marking(file) if file.marker else file.file_id
        units.setdefault(file.marker or file.path, {}).setdefault(attempt, {})[file.path] = file
    return [[[own[path] for path in sorted(own)] for own in units[name].values()] for name in sorted(units)]


class _Judge:
    """This decides which of a delivery's files are accepted.

    Each path, or each folder with a marker, is judged by itself. So a bad file never takes another's rows away.
    """

    def __init__(self, source: Source, files: list[File], retracted: list[File], moment: datetime) -> None:
        self._source, self._latest, self._origins = source, moment + AHEAD, origins_of(files)
        self.problems: dict[int, str | None] = {}
        self._is_partial = {_marking(file): file.is_partial for file in sorted(files, key=lambda file: file.file_id)}
        # A marking whose faulty file is retracted lacks that file's rows, so it replaces no other.
        self._withdrawn = {_marking(file) for file in retracted if file.marker and (file.problem or file.rows_rejected)}

    def deliver(self, files: list[File]) -> tuple[list[File], Delivery]:
        """Return the files of one time with their statuses, and their delivery."""
        accepted: list[File] = []
        held: dict[int, str] = {}
        parts, is_partial = [], False
        for attempts in _attempts(files):
            whole = [attempt for attempt in attempts if _marking(attempt[0]) not in self._withdrawn] or attempts
            if choices := [attempt for attempt in reversed(whole) if not self._faults(attempt)]:
                faults = self._faults(attempts[-1])
                held |= {number: f"{fault} Its earlier content stays in place." for number, fault in faults.items()}
            else:
                held |= (faults := self._faults(whole[-1]))
                choices = list(filter(None, [[file for file in whole[-1] if file.file_id not in faults]]))
                is_partial = True
            if choices:
                accepted += choices[0]
                is_partial |= bool(choices[0][0].marker and self._is_partial[_marking(choices[0][0])])
                parts.append([[content_of(file, self._origins) for file in choice] for choice in choices])
        numbers = {file.file_id for file in accepted}
        members = [
            replace(
                file,
                status="accepted" if file.file_id in numbers else "held" if file.file_id in held else "replaced",
                reason=held.get(file.file_id),
            )
            for file in files
        ]
        return members, self._with_holds(delivery_of(files[0], parts, is_partial), members)

    def _with_holds(self, delivery: Delivery, members: list[File]) -> Delivery:
        held = [file for file in members if file.status == "held"]
        if any(map(self._is_early, held)):
            delivery = replace(delivery, due_at=delivery.delivery_time - AHEAD)
        if delivery.status == "held":
            read, rejected = sum(file.rows_read for file in held), sum(file.rows_rejected for file in held)
            delivery = replace(delivery, file_count=len(held), rows_read=read, rows_rejected=rejected)
        return (
            replace(delivery, reason=f"{held[0].path}: {held[0].reason}") if held and delivery.is_partial else delivery
        )

    def _is_early(self, file: File) -> bool:
        return file.delivery_time > self._latest and not file.decision

    def _faults(self, files: Sequence[File]) -> dict[int, str]:
        """Say why each faulty one of the files that came together cannot be accepted."""
        faults = {file.file_id: problem for file in files if (problem := self.problems[file.file_id])}
        readable = [file for file in files if file.file_id not in faults]
        read = sum(file.rows_read for file in readable)
        rejected = sum(file.rows_rejected for file in readable if not file.decision)
        is_over = not self._source.max_rejected_rows.allows(rejected, read)
        for file in readable:
            if is_over and file.rows_rejected and not file.decision:
                faults[file.file_id] = too_many_rejected(self._source, rejected, read, file.first_rejection)
            elif self._is_early(file):
                faults[file.file_id] = (
                    f"it is dated {file.delivery_time:%Y-%m-%d %H:%M} UTC, more than a day ahead, "
                    "and waits for its time. "
                    "If that date is wrong, retract it and deliver it under the right one."
                )
        return faults


def too_many_rejected(source: Source, rejected: int, read: int, first: str | None) -> str:
    return (
        f"{first}. {rejected:,} of {read:,} rows {'is' if rejected == 1 else 'are'} rejected (see dwa.rejected_rows), "
        f"and maxRejectedRows is {source.max_rejected_rows}. Correct the file or "
        f"the project, or approve it to load the other rows."
    )
