"""Declares the cron schedules of follow-ups, and of sources that DWA fetches."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from pydantic import field_validator

from dwa_core.project.spec.base import Spec, Text, Zone


class Scheduled(Spec):
    schedule: Text | None = None
    """A cron expression. It is due at the first `dwa run` or timer after that time, and runs once however many were
    missed."""
    time_zone: Zone = "UTC"
    """The schedule's time zone. For a source, it is also that of its path's date and of timestamps without an
    offset."""

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, schedule: str) -> str:
        from cronsim import CronSim, CronSimError

        try:
            next(CronSim(schedule, datetime(2000, 1, 1)))
        except (CronSimError, StopIteration):
            raise ValueError('Write cron that can come true, such as "0 6 * * 1-5": 06:00 on weekdays.') from None
        return schedule

    def next_run(self, after: datetime) -> datetime | None:
        """Return the first scheduled time after the given one. Both are in UTC."""
        if not self.schedule:
            return None
        from cronsim import CronSim

        due = next(CronSim(self.schedule, after.replace(tzinfo=UTC).astimezone(ZoneInfo(self.time_zone))), None)
        return due.astimezone(UTC).replace(tzinfo=None) if due else None
