"""Decides what becomes of a file that is dated before its source's horizon, or that repeats a sealed one."""

from dataclasses import replace
from datetime import datetime

from dwa_core.ledger.clock import now
from dwa_core.ledger.records import File
from dwa_core.project.spec.source import Source


def as_sealed(source: Source, file: File, history: list[File], horizon: datetime | None) -> File | None:
    """Return such a file as it is recorded, unread; or None for any other. `history` is its path's."""
    is_late = horizon is not None and file.delivery_time < horizon
    earlier = (
        [version for version in history if version.slot == file.slot]
        if is_late
        else []
        if file.marker
        else history[-1:]
    )
    same = next((version for version in reversed(earlier) if version.sealed_at and version.digest == file.digest), None)
    if not (is_late or same):
        return None
    file = replace(file, sealed_at=now(), rows_kept=0, is_discarded=True)
    if same and not (is_late and same.status == "replaced"):
        # The file is back as it was, so a correction that came too late is no longer there to be held.
        history[:] = history if same.status == "held" or same is history[-1] else map(_replaced, history)
        return replace(file, status="repeat")
    history[:] = map(_replaced, history)
    problem = (
        f"it is dated {file.delivery_time:%Y-%m-%d %H:%M} UTC, and retain has sealed the deliveries of {source.name} "
        f"before {horizon:%Y-%m-%d %H:%M}. Retract it, and deliver what still holds under a later date."
    )
    return replace(file, status="held", problem=problem, reason=problem)


def _replaced(file: File) -> File:
    return replace(file, status="replaced", reason=None) if file.sealed_at and file.status == "held" else file
