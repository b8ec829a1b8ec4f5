"""Tells an observer how many rows a load has, and how long it should take."""

from collections.abc import Iterable
from math import log

from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.owed import Owed
from dwa_core.ledger.records import Run
from dwa_core.warehouse.meters import Meter

_FEWEST_ROWS, _RUNS, _MOST_TIMES = 50_000, 50, 20


def expect_load(meter: Meter, ledger: Ledger, group: str, owed: Iterable[Owed]) -> None:
    """Add a group's load to a meter. The ledger is asked only for a large load that someone watches."""
    rows = sum(pending.accepted.rows_read for pending in owed if pending.accepted)
    meter.rows += rows
    if meter.is_watched and rows >= _FEWEST_ROWS:
        own = ledger.page(Run, "started_at DESC", _RUNS, 0, status="loaded", mapping_group=group)
        seconds = _scaled(own, rows) or _scaled(ledger.page(Run, "started_at DESC", _RUNS, 0, status="loaded"), rows)
        if seconds:
            meter.expected_seconds = (meter.expected_seconds or 0) + seconds


def _scaled(runs: list[Run], rows: int) -> float | None:
    """Return the time of the run that is nearest in size, scaled to these rows. A far smaller run says too little."""
    telling = [run for run in runs if run.rows_read * _MOST_TIMES >= rows]
    nearest = min(telling, key=lambda run: abs(log(run.rows_read / rows)), default=None)
    return float(nearest.seconds) * rows / nearest.rows_read if nearest else None
