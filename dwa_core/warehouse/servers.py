"""Holds what the adapters of database servers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Lock

from filelock import FileLock

from dwa_core.errors import DwaError
from dwa_core.warehouse.prefixes import SchemaPrefix
from dwa_core.warehouse.sessions import BaseSession


class ServerSession(BaseSession):
    @abstractmethod
    def close(self) -> None: ...

    def tidy(self) -> None:
        """Remove its work tables, so that the next user of the connection finds none."""


class ServerWarehouse(ABC):
    """This connects each session as it starts, and so after its locks: an older one may miss a commit."""

    published_location = ""
    reads_storage = False

    def __init__(self, folder: Path, prefix: SchemaPrefix, *, read_only: bool) -> None:
        self.folder, self.prefix, self._read_only = folder, prefix, read_only
        self._idle: list[ServerSession] | None = None
        self._mutex = Lock()
        self._turn = FileLock(folder / "turn.lock", thread_local=False)

    @abstractmethod
    def _connect(self) -> ServerSession: ...

    @contextmanager
    def kept_open(self) -> Iterator[None]:
        """Reuse connections within the block. Commands that write from one folder take turns."""
        with ExitStack() as stack:
            if not self._read_only:
                stack.enter_context(self._turn)
            idle: list[ServerSession] = []
            self._idle = idle
            try:
                yield
            finally:
                with self._mutex:
                    self._idle = None
                for session in idle:
                    session.close()

    def version(self) -> None:
        return None

    def let_go(self) -> None:
        return

    @contextmanager
    def session(self, *, is_private: bool = False) -> Iterator[ServerSession]:
        with self._mutex:
            session = self._idle.pop() if self._idle and not is_private else None
        session = session or self._connect()
        session.prefix = self.prefix
        with ExitStack() as ending:
            ending.callback(session.close)
            yield session
            if session.is_reusable and not is_private and self._idle is not None:
                with suppress(DwaError):
                    session.tidy()
                    if self._give_back(session):
                        ending.pop_all()

    def _give_back(self, session: ServerSession) -> bool:
        with self._mutex:
            if self._idle is None:
                return False
            self._idle.append(session)
            return True
