"""Finds the records of erased keys in one source's contents, whatever their status."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import count
from typing import NamedTuple

from dwa_core.frozen import frozen
from dwa_core.generate.batch import Batch, Contents, Replayed
from dwa_core.generate.dialect import Dialect
from dwa_core.generate.searches import Searches
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.owed import LookupWindows, looked_up
from dwa_core.ledger.records import File
from dwa_core.project.resolve.erasing import Rule
from dwa_core.project.resolve.published import Level, Provided
from dwa_core.project.resolve.resolved import Group
from dwa_core.warehouse.interfaces import DataError

_MOST_FAILING_ROWS = 20
_NUMBERS = count(1_000)
"""Keeps work tables apart from each other, and from those of a rebuild in the same session."""


class FoundRecords(NamedTuple):
    """Names the work table of the records that one rule has found."""

    rule: Rule
    table: str
    """A work table, with the place and the token of each record."""


@frozen
class SearchResult:
    """Holds the result of searching one source."""

    found: list[FoundRecords]
    unsearched: set[int]
    """The contents in which the key's calculation fails on some rows, which may be anyone's."""


def work_name(dialect: Dialect, kind: str) -> str:
    """Return a new name for a work table."""
    return f"{dialect.can.work_prefix}dwa_{kind}_{next(_NUMBERS)}"


def new_batch(ledger: Ledger, group: Group, deliveries: Sequence[Replayed]) -> Batch:
    """Return a batch of some deliveries, with what the group's lookups see and with work tables of its own."""
    seen = LookupWindows(group, looked_up(ledger, [group])).deliveries([delivery.time for delivery in deliveries])
    prefix = ledger.dialect.can.work_prefix
    return Batch(deliveries=tuple(deliveries), looked_up=seen, number=next(_NUMBERS), work_prefix=prefix)


def as_deliveries(content_ids: Sequence[int], files: Iterable[File]) -> list[Replayed]:
    """Return each content's own rows as a delivery, with the time and the path of its file if the ledger has one."""
    by_content, deliveries = {file.content_id: file for file in files}, []
    for seq, number in enumerate(content_ids, 1):
        file = by_content.get(number)
        slot, path = (file.slot, file.path) if file else ((datetime.min, False), "")
        deliveries.append(Replayed(seq, *slot, Contents((number,)), True, paths={number: path}))
    return deliveries


def stored_contents(ledger: Ledger, level: Level) -> list[int]:
    """List all contents that have rows of their own, even if the ledger has let go of them."""
    return sorted(
        row["content_id"] for row in ledger.session.query(ledger.dialect.macros("erasure").stored_contents(level))
    )


def find_records(
    ledger: Ledger, searches: Searches, rules: Sequence[Rule], content_ids: Sequence[int], files: Sequence[File]
) -> SearchResult:
    """Search some contents of one source. `files` are those that the ledger has of them."""
    finders = [_Finder(ledger, searches, rule, content_ids, files) for rule in rules if content_ids]
    return SearchResult(
        [finder.find() for finder in finders], {number for finder in finders for number in finder.unsearched}
    )


class _Finder:
    """Searches some contents by one rule."""

    def __init__(
        self, ledger: Ledger, searches: Searches, rule: Rule, content_ids: Sequence[int], files: Sequence[File]
    ) -> None:
        self._ledger, self._searches, self._rule, self._ids = ledger, searches, rule, content_ids
        self._files, self._level = {file.content_id: file for file in files}, rule.published.levels[rule.level]
        self._dialect, self._sql = ledger.dialect, ledger.dialect.macros("erasure")
        self._batch: Batch | None = None
        self.unsearched: set[int] = set()

    def find(self) -> FoundRecords:
        """Fill a work table with the records that have an erased key.

        A record that a filter leaves out is the person's too, so the key is first calculated on all rows. If that
        fails, the search is repeated without the rows on which it does.
        """
        table, session = work_name(self._dialect, "found"), self._ledger.session
        self._stage_deliveries()

        def stage(condition: str) -> None:
            search = self._searches.in_records(self._rule, condition)
            query = self._sql.found_records(self._relation(self._ids), self._level, search)
            session.query(self._sql.contents_in(table), [self._dialect.d.work_table(table, query)])

        try:
            stage("1 = 1")
        except DataError:
            failing = {number: self._failing_rows(number) for number in self._failing_contents(self._ids)}
            self.unsearched = set(failing)
            stage(self._sql.unless_failing(self._searches.shield(self._rule), failing))
        return FoundRecords(self._rule, table)

    def _stage_deliveries(self) -> None:
        """Stage each content as a delivery of its own, if the key needs a lookup, or the file's path or time."""
        rule, group = self._rule, self._rule.group
        if not (group and (rule.lookups or any(isinstance(field, Provided) for field in rule.key_fields))):
            return
        deliveries = as_deliveries(self._ids, self._files.values())
        self._batch = batch = new_batch(self._ledger, group, deliveries)
        work_table, lookups = self._dialect.d.work_table, self._dialect.macros("lookups")
        work = [work_table(batch.work("batch"), self._dialect.macros("batches").batch(group.source, deliveries, group))]
        for number, lookup in enumerate(group.lookups if rule.lookups else ()):
            work.append(work_table(f"{batch.work('lookup')}_{number}", lookups.matches(group, batch, lookup)))
        self._ledger.session.query(self._sql.contents_in(batch.work("batch")), work)

    def _relation(self, content_ids: Sequence[int]) -> str:
        """Return the SQL for the rows of some contents, with all that the key is calculated from."""
        rows, rule, batch, contents = (
            self._dialect.macros("batches"),
            self._rule,
            self._batch,
            Contents(tuple(content_ids)),
        )
        if not batch:
            return str(rows.published(rule.published, rule.level, contents))
        return str(rows.joined(rule.group, batch, rule.level, rule.lookups, batch.deliveries, contents))

    def _fails(self, content_ids: Sequence[int], condition: str) -> bool:
        """Return whether the key's calculation fails on a row that meets a condition."""
        search = self._searches.in_records(self._rule, condition)
        try:
            self._ledger.session.query(self._sql.count_found(self._relation(content_ids), self._level, search))
        except DataError:
            return True
        return False

    def _failing_contents(self, content_ids: Sequence[int]) -> Iterator[int]:
        """Yield the contents on which the key's calculation fails, by halving the list."""
        if self._fails(content_ids, "1 = 1"):
            half = len(content_ids) // 2
            halves = (content_ids[:half], content_ids[half:])
            yield from (number for own in halves for number in self._failing_contents(own)) if half else content_ids

    def _failing_rows(self, content_id: int) -> list[int] | None:
        """List the rows that fail though no filter leaves them out. Return None if they are too many to find."""
        file, shield, found = self._files.get(content_id), self._searches.shield(self._rule), list[int]()
        ranges = [(1, file.rows_read if file else 2**31)]
        while ranges and len(found) <= _MOST_FAILING_ROWS:
            first, last = ranges.pop()
            if self._fails([content_id], self._sql.within(first, last, shield)):
                middle = (first + last) // 2
                found += [first] * (first == last)
                ranges += [(first, middle), (middle + 1, last)] * (first < last)
        return None if ranges else found
