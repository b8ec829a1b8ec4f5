"""Lists a time zone's offsets through history, for an engine that knows only Windows' zones.

Those have few rules from before 2007, and each stands for several of IANA's, so they would give other instants.
"""

from bisect import bisect_left
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

_FIRST, _LAST = datetime(1840, 1, 1), datetime(2038, 1, 1)
_STEP = timedelta(days=3)


class Change(NamedTuple):
    utc: datetime
    seconds: int
    """The offset from then on."""

    @property
    def local(self) -> datetime:
        """Return the local time of the change. A repeated hour then has its later offset, a skipped one the earlier."""
        return self.utc + timedelta(seconds=self.seconds)


class ZoneOffsets(NamedTuple):
    first: int
    changes: tuple[Change, ...]
    """The newest first."""
    windows_name: str | None
    """The Windows zone that has its present rules, if it goes on changing after the last of those."""


@cache
def offsets_of(name: str) -> ZoneOffsets:
    from tzlocal.windows_tz import tz_win

    zone = ZoneInfo(name)

    def offset(utc: datetime) -> int:
        return int((utc.replace(tzinfo=UTC).astimezone(zone).replace(tzinfo=None) - utc).total_seconds())

    def change_after(start: datetime, before: int) -> Change:
        seconds = range(int(_STEP.total_seconds()) + 1)
        found = bisect_left(seconds, True, key=lambda second: offset(start + timedelta(seconds=second)) != before)
        return Change(at := start + timedelta(seconds=found), offset(at))

    changes, day, current = list[Change](), _FIRST, offset(_FIRST)
    while day < _LAST:
        if offset(day + _STEP) != current:
            changes.append(change_after(day, current))
            day, current = changes[-1]
        else:
            day += _STEP
    goes_on = bool(changes) and changes[-1].utc.year == _LAST.year - 1
    return ZoneOffsets(offset(_FIRST), tuple(reversed(changes)), tz_win.get(name) if goes_on else None)


def days_with_two_ends(name: str, first: date, last: date) -> dict[date, datetime]:
    """Return the days whose closing midnight comes twice as the clocks go back, each with the first one in UTC."""
    zone, found = ZoneInfo(name), {}
    for number in range(min((last - first).days + 1, (date.max - first).days)):
        day = first + timedelta(days=number)
        midnight = datetime.combine(day + timedelta(days=1), time(), zone)
        if midnight.timestamp() < midnight.replace(fold=1).timestamp():
            found[day] = midnight.astimezone(UTC).replace(tzinfo=None)
    return found
