"""Measures how far a piece of work has come. The work writes it, and a display may read it from another thread."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import duckdb


@dataclass(eq=False)
class Meter:
    activity: str = ""
    is_watched: bool = False
    """Whether anyone sees it. If not, nothing should be spent on measuring."""
    rows: int = 0
    share: float = 0
    """How much of the work is done, from 0 to 1."""
    expected_seconds: float | None = None
    """How long all of it should take, going by earlier work."""
    gauge: Callable[[], float] | None = None

    def follow(self, gauge: Callable[[], float]) -> None:
        """Have the share read from a function, for work that is one long call."""
        self.gauge = gauge


def share_of_query(connection: "duckdb.DuckDBPyConnection") -> Callable[[], float]:
    """Have DuckDB measure a connection's statements, and return the gauge of the one that is running."""
    connection.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
    return lambda: max(0, connection.query_progress()) / 100
