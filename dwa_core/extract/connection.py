"""Streams the results of queries from the driver's process, and turns its failures into safe messages."""

import os
import pickle
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from importlib.util import find_spec
from queue import Empty, Queue
from threading import Thread, Timer
from typing import Any, Self

import pyarrow as pa

from dwa_core.errors import DwaError, TransientError
from dwa_core.extract.addresses import Address, UnreachableError
from dwa_core.extract.driver import SIGN_IN

_BYTES_AHEAD = 16 * 2**20
# Without the last two, each batch's memory is given back to the system and asked for again.
_ENVIRONMENT = {"RUST_LOG": "error", "RUST_BACKTRACE": "0", "PGCLIENTENCODING": "UTF8"} | dict.fromkeys(
    ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), str(_BYTES_AHEAD)
)
_LONGEST_MESSAGE = 400
# ConnectorX's pool logs each failure to connect, and then repeats it for half a minute, even a wrong password.
_POOL_ERROR = re.compile(r"ERROR r2d2\] (.*)")
_IS_AWAY = re.compile(
    r"(?i)error connecting|could not connect|connection (refused|reset|closed)|timed out|kind: (Closed|Io)\b|Io ?Error"
    r"|I/O|communicating|terminating connection|starting up|shutting down|too many (clients|connections)"
    r"|was killed|not currently available|database is locked|timeout expired|closed the connection|translate host"
    r"|unreachable|no route to host|SSL SYSCALL"
)
_PREAMBLE = r"^(.*?(ERROR|FATAL):  |.*port \d+ failed: |.*Failed to connect: |cx writer failed: )"
_CHECK_SIGN_IN = "Check the URL's user, password and database."
_ENDED = "the driver ended early. Memory may have run out"


class QueryError(DwaError):
    """The database refused a query, or failed on it."""

    def __init__(self, reason: str, *, has_begun: bool) -> None:
        fix = "Check the names, the SQL and the grants, and cast any unusual type to text in a query."
        super().__init__(f"the database answered: {reason}. {fix}")
        self.has_begun = has_begun
        """Whether it failed among the rows, so that the message may quote a value."""


class Connection:
    """A connection runs queries in the driver's process, each in a session of its own.

    It cannot be used again after a failure, or after a result that was left unread.
    """

    def __init__(self, address: Address, timeout: timedelta) -> None:
        self.address, self._timeout = address, timeout
        self._answers: Queue[list[Any]] = Queue(1)
        self._failure: DwaError | None = None

    def __enter__(self) -> Self:
        if not (find_spec("connectorx") and find_spec("adbc_driver_postgresql")):
            raise DwaError("its driver is not installed. Run: pip install 'dwa-core[extract]'")
        self.address.require_listening()
        paths = os.pathsep.join(map(os.path.abspath, sys.path))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "dwa_core.extract.driver"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={"PGCONNECT_TIMEOUT": "30", **os.environ, **_ENVIRONMENT, "PYTHONPATH": paths},
            pipesize=2**18,
            # The system ends a paused group of processes whose parent is killed.
            process_group=0 if os.name == "posix" else None,
        )
        late = f"it took longer than {self._timeout}. Raise extract.timeout, or name a cursor that has an index."
        self._timer = Timer(self._timeout.total_seconds(), self._fail, [DwaError(late)])
        self._threads = [Thread(target=self._receive), Thread(target=self._watch), self._timer]
        for thread in self._threads:
            thread.daemon = True
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._process.kill()
        for thread in self._threads:
            while thread.is_alive():
                with suppress(Empty):
                    self._answers.get_nowait()
                thread.join(0.01)
        with suppress(BrokenPipeError), self._process:
            pass

    def stream(self, query: str, setup: Sequence[str] = ()) -> Iterator[pa.RecordBatch]:
        """Yield the batches of a query, of which the first is empty. It raises if any batch is missing."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            pickle.dump((self.address.url, query, list(setup)), self._process.stdin)
            self._process.stdin.flush()
        has_begun = False
        while True:
            for answer in self._answers.get():
                if answer is None:
                    return
                if isinstance(answer, str):
                    raise self._failure or self._error(answer, has_begun)
                has_begun = True
                is_schema = isinstance(answer, pa.Schema)
                yield pa.record_batch([pa.nulls(0, field.type) for field in answer], answer) if is_schema else answer

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """Return all rows of a query whose result is small."""
        batches = ([column.to_pylist() for column in batch.columns] for batch in self.stream(query))
        return [row for columns in batches for row in zip(*columns, strict=True)]

    def _receive(self) -> None:
        """Take the driver's answers as fast as they come, and pause it while they are not being used up."""
        assert self._process.stdout
        answers, size = [], 0
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                answers.append(answer := pickle.load(self._process.stdout))
                size += answer.get_total_buffer_size() if isinstance(answer, pa.RecordBatch) else _BYTES_AHEAD
                if size >= _BYTES_AHEAD:
                    self._hand_over(answers)
                    answers, size = [], 0
        self._answers.put([_ENDED])

    def _hand_over(self, answers: list[Any]) -> None:
        if must_pause := self._answers.full() and os.name == "posix":
            self._process.send_signal(signal.SIGSTOP)
        self._answers.put(answers)
        if must_pause:
            self._process.send_signal(signal.SIGCONT)

    def _watch(self) -> None:
        """Fail as soon as the driver's pool logs that it cannot connect."""
        assert self._process.stderr
        for line in self._process.stderr:
            if found := _POOL_ERROR.search(line.decode(errors="replace")):
                self._fail(self._error(f"{SIGN_IN}{found[1]}", has_begun=False))

    def _fail(self, failure: DwaError) -> None:
        self._failure = self._failure or failure
        self._process.kill()

    def _error(self, message: str, has_begun: bool) -> DwaError:
        if message == _ENDED:
            return DwaError(f"{message}.")
        message = message.partition("\nLINE ")[0].partition("\nQuery was")[0]
        reason = self._reason(message.removeprefix(SIGN_IN))
        if "Timed out in bb8" in message:
            # The pool for SQL Server gives no reason. A serverless database that is resuming looks the same.
            return TransientError(
                f"the sign-in failed. {_CHECK_SIGN_IN} A self-signed certificate needs ?trust_server_certificate=true."
            )
        if _IS_AWAY.search(message):
            return UnreachableError("the connection was lost" if has_begun else reason)
        if message.startswith(SIGN_IN):
            return DwaError(f"the sign-in failed: {reason}. {_CHECK_SIGN_IN}")
        return QueryError(reason, has_begun=has_begun)

    def _reason(self, message: str) -> str:
        """Return the server's own words, which the driver wraps in the names of its types."""
        said = re.search(r'message: "((?:[^"\\]|\\.)*)"|MySqlError \{ (.*) \}|Token error: .(.*). on server', message)
        reason = "".join(said.groups("")).replace('\\"', '"') if said else message
        reason = self.address.hidden(re.sub(_PREAMBLE, "", reason.partition("\n")[0]))
        return " ".join(reason.split())[:_LONGEST_MESSAGE].rstrip(".")
