"""Remembers when the timer last fired, to tell that the app has been stopped, as it is for a restore.

A new process says nothing of that, as Azure starts and ends those all the time.
"""

from contextlib import suppress
from datetime import datetime, timedelta

from pydantic import BaseModel

from dwa_core.hosting.azure_state import Container
from dwa_core.ledger.clock import now

_NAME = "timer.json"
_DEFAULT_PACE, _FASTEST_PACE = timedelta(minutes=5), timedelta(minutes=1)


class Tick(BaseModel):
    """A tick is one firing of the timer."""

    at: datetime
    pace: timedelta = _DEFAULT_PACE
    """The time since the tick before it."""
    follows_stop: bool = False

    @classmethod
    def after_last(cls, state: Container) -> "Tick":
        """Return the present tick. It follows a stop if the timer has missed one at its latest pace."""
        with suppress(ValueError):
            if found := state.read(_NAME):
                last = cls.model_validate_json(found[0])
                pace = now() - last.at
                return cls(at=now(), pace=pace, follows_stop=pace > 1.75 * max(last.pace, _FASTEST_PACE))
        return cls(at=now())

    def record(self, state: Container) -> None:
        state.write(_NAME, self.model_dump_json().encode())
