"""Shows long work on a terminal, a line for each piece, with its rows and the time that is left."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TextIO

from dwa_core.cli.text import plain
from dwa_core.warehouse.meters import Meter
from dwa_core.wording import counted

_QUIET_SECONDS, _TICK_SECONDS = 1.0, 0.25
_LEAST_SHARE = 0.02
_CLEAR_LINE, _UP = "\r\x1b[K", "\x1b[A"
# Without wrapping, each line takes one row of the screen, however wide its letters are.
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"


@dataclass
class Work:
    """Follows a piece of work on display: its meter, and when that was last seen to move."""

    meter: Meter
    started: float
    thread: int = field(default_factory=threading.get_ident)
    share: float = 0
    moved: float = 0

    def line(self, moment: float) -> str:
        """Return the line to show: the activity, its rows, the time taken and an estimate of the time left."""
        meter, elapsed = self.meter, moment - self.started
        if (share := self._measured()) > self.share:
            self.share, self.moved = share, elapsed
        whole = self.moved / self.share if self.share >= _LEAST_SHARE else meter.expected_seconds
        # An estimate that has run out is no longer shown.
        left = f"about {duration(whole - elapsed)} left" if whole and whole - elapsed >= 0.5 else ""
        figures = [counted(meter.rows, "row") if meter.rows else "", duration(elapsed), left]
        return f"{plain(meter.activity)} … {', '.join(filter(None, figures))}"

    def _measured(self) -> float:
        # A gauge asks an engine that the work may close at any time. That must not end the display.
        with suppress(Exception):
            return self.meter.gauge() if self.meter.gauge else self.meter.share
        return 0


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 100:
        return f"{round(seconds)} s"
    return f"{minutes} min" if minutes < 100 else f"{minutes // 60} h {minutes % 60} min"


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


class LiveLines:
    """Keeps a line for each piece of work at the foot of standard error.

    Work that ends within a second gets none. Any thread may add work.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._mutex = clock, threading.RLock()
        self._work: list[Work] = []
        self._drawn, self._is_ticking = 0, False

    @contextmanager
    def showing(self, meter: Meter) -> Iterator[None]:
        with self._mutex:
            self._work.append(work := Work(meter, self._clock()))
            if not self._is_ticking:
                self._is_ticking = True
                threading.Thread(target=self._tick, daemon=True).start()
        try:
            yield
        except KeyboardInterrupt:
            # Other threads' work goes on until the process ends, and its lines would stay on the screen.
            with self._mutex:
                self._work = [work]
            raise
        finally:
            with self._mutex:
                self._work = [other for other in self._work if other is not work]
                if self._drawn:
                    self.draw()

    @contextmanager
    def cleared(self) -> Iterator[None]:
        """Make way for other output, which then stands above the lines."""
        with self._mutex:
            was_drawn = self._drawn
            self._write([])
            yield
            if was_drawn:
                self.draw()

    def draw(self) -> None:
        with self._mutex:
            moment = self._clock()
            lines = [(work, work.line(moment)) for work in self._work]
            lines = [(work, line) for work, line in lines if moment - work.started >= _QUIET_SECONDS]
            # Work that has no figures of its own gives way to the work within it.
            innermost = {work.thread: work for work, _ in lines}
            self._write(
                [line for work, line in lines if work.meter.rows or work.share or innermost[work.thread] is work]
            )

    def _tick(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._mutex:
                if not self._work:
                    self._is_ticking = False
                    return
                self.draw()

    def _write(self, lines: list[str]) -> None:
        if lines or self._drawn:
            erased = _UP.join([_CLEAR_LINE] * self._drawn)
            sys.stderr.write(erased + (_NO_WRAP + "\n".join(lines) + _WRAP if lines else ""))
            sys.stderr.flush()
            self._drawn = len(lines)
