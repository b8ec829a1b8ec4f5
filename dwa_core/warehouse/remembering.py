"""Answers a report's queries from memory for as long as the warehouse is known not to have changed.

Opening a DuckDB file reads its whole catalog, which takes far longer than any query of a page.
"""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import timedelta
from functools import cached_property
from threading import Lock
from typing import Any, cast
from weakref import WeakKeyDictionary

from dwa_core.warehouse.interfaces import Row, Session, Warehouse

Answer = tuple[list[str], list[tuple[Any, ...]]]
_MOST_ROWS = 100_000


class _AnswerCache:
    """This keeps the answers that were given at one version of a warehouse. The least recently used go first."""

    def __init__(self) -> None:
        self._mutex, self._answers = Lock(), OrderedDict[str, Answer]()
        self._version: object = None

    def find(self, version: object, sql: str) -> Answer | None:
        with self._mutex:
            if version != self._version:
                self._answers.clear()
                self._version = version
            if sql in self._answers:
                self._answers.move_to_end(sql)
            return self._answers.get(sql)

    def keep(self, version: object, sql: str, answer: Answer) -> None:
        with self._mutex:
            if version == self._version:
                self._answers[sql] = answer
            # An answer with no rows takes room too.
            while sum(len(rows) + 100 for _, rows in self._answers.values()) > _MOST_ROWS:
                self._answers.popitem(last=False)


_memories: WeakKeyDictionary[Warehouse, _AnswerCache] = WeakKeyDictionary()


@contextmanager
def remembering_session(warehouse: Warehouse) -> Iterator[Session]:
    """Give a session that is opened only for a query whose answer is not known.

    It is for queries whose answers depend on nothing but the stored rows: not on the time, nor on a work table.
    """
    if warehouse.version() is None:
        with warehouse.session() as session:
            yield session
        return
    with ExitStack() as stack:
        yield cast(Session, _CachedSession(warehouse, _memories.setdefault(warehouse, _AnswerCache()), stack))


class _CachedSession:
    def __init__(self, warehouse: Warehouse, memory: _AnswerCache, stack: ExitStack) -> None:
        self._warehouse, self._memory, self._stack = warehouse, memory, stack
        self._limit: timedelta | None = None

    def query(self, sql: str) -> list[Row]:
        columns, rows = self._answer(sql)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def stream(self, sql: str) -> tuple[list[str], Iterator[Sequence[tuple[Any, ...]]]]:
        columns, rows = self._answer(sql)
        return list(columns), iter([tuple(rows)] if rows else [])

    @contextmanager
    def limited(self, time: timedelta) -> Iterator[None]:
        self._limit = time
        try:
            yield
        finally:
            self._limit = None

    @cached_property
    def _session(self) -> Session:
        return self._stack.enter_context(self._warehouse.session())

    def _answer(self, sql: str) -> Answer:
        version = self._warehouse.version()
        if known := self._memory.find(version, sql):
            return known
        with self._session.limited(self._limit) if self._limit else nullcontext():
            columns, batches = self._session.stream(sql)
            answer = columns, [tuple(row) for batch in batches for row in batch]
        if version is not None and version == self._warehouse.version():
            self._memory.keep(version, sql, answer)
        return answer
