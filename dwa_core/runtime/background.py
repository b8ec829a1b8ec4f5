"""Lets slow work go on in the background, so that a server's loads need not wait for it."""

from collections.abc import Callable
from threading import Lock, Thread

PATIENCE_SECONDS = 0.5
"""Work that ends within this keeps its place in the order, which is all that most follow-ups need."""


class Background:
    def __init__(self, on_end: Callable[[BaseException | None], None]) -> None:
        """Take the function to call when work that was left to go on ends, with its error if it had one."""
        self._on_end, self._threads, self._mutex = on_end, dict[str, Thread](), Lock()

    @property
    def running(self) -> list[str]:
        with self._mutex:
            return list(self._threads)

    def start(self, name: str, work: Callable[[], None]) -> None:
        """Start the work, unless that of this name is still going on, and wait a moment for it."""
        outcome: list[BaseException | None] = []

        def run() -> None:
            error = None
            try:
                work()
            except BaseException as raised:
                error = raised
            with self._mutex:
                outcome.append(error)
                was_left = self._threads.pop(name, None)
            if was_left:
                self._on_end(error)

        if name in self.running:
            return
        # A daemon, as to stop anywhere is as safe as a crash.
        (thread := Thread(target=run, daemon=True)).start()
        thread.join(PATIENCE_SECONDS)
        with self._mutex:
            if not outcome:
                self._threads[name] = thread
        if outcome and outcome[0]:
            raise outcome[0]
