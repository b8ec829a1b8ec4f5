"""Searches a group's source for the rows of one key, whether or not they gave it a version."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import field, replace
from datetime import datetime
from typing import NamedTuple

from dwa_core.frozen import frozen
from dwa_core.generate.batch import Batch, Replayed
from dwa_core.generate.key_rows import key_rows
from dwa_core.generate.load import LoadSql
from dwa_core.ledger.contents import Content, as_read
from dwa_core.ledger.erasures import overlays_of
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.owed import LookupWindows, looked_up
from dwa_core.ledger.records import Applied, File, RejectedRow
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Target
from dwa_core.warehouse.interfaces import DataError, Row, WarehouseError

_ROWS_AT_ONCE, _DELIVERIES_AT_ONCE = 2_000_000, 500
_SUPERSEDED = ("replaced", "repeat", "ignored")
_WHY_NOT_LOADED = {"accepted": "waiting", "held": "held", "retracted": "retracted"}


class Place(NamedTuple):
    source: str
    path: str
    row: int | None


@frozen
class SearchedDelivery:
    """This is a delivery that the group has loaded, or one file that it has not."""

    time: datetime
    is_full: bool
    contents: Sequence[Content]
    state: str
    """`loaded`, `waiting`, `held` or `retracted`."""
    span: tuple[datetime, datetime] | None = None
    """The times that the rows of a loaded one speak of."""


@frozen
class KeyRow:
    delivery: SearchedDelivery
    content_id: int
    place: Place
    at: datetime | None
    outcome: str
    """The row's outcome, as `rows.sql.j2` names it."""
    looked_up: dict[str, Place] = field(default_factory=dict)
    """The row that each lookup matched, by the lookup's name."""
    kept: frozenset[str] = frozenset()
    """The columns that it leaves unchanged."""


class KeySearch:
    """This finds a key's rows in the deliveries that it is asked to read, and reads each only once.

    Reading all of them may take as long as a rebuild.
    """

    def __init__(self, project: Project, ledger: Ledger, target: Target, key: Sequence[str]) -> None:
        self._project, self._ledger, self._target, self._key = project, ledger, target, key
        self.group = project.groups[target.group.name]
        self._windows = LookupWindows(self.group, looked_up(ledger, [self.group]))
        self._overlays = overlays_of(ledger, project, self.group)
        files = ledger.read(File, source=self.group.source.name)
        self.deliveries = _deliveries(files, ledger.read(Applied, mapping_group=self.group.name))
        """All that can be searched, the newest first."""
        self.unread = list(self.deliveries)
        self.rows: list[KeyRow] = []
        self.unsearched = {file.path for file in files if not _is_whole(file) and file.status not in _SUPERSEDED}
        """The files whose rows are gone, could not be read, or make the group's SQL fail."""

    def read(self, is_wanted: Callable[[SearchedDelivery], bool]) -> None:
        wanted = list(filter(is_wanted, self.unread))
        self.unread = [delivery for delivery in self.unread if not is_wanted(delivery)]
        for part in _in_parts(wanted):
            self._read(part)

    def read_newest(self) -> None:
        """Read the newest unread deliveries, as many as take about a second."""
        newest = set(map(id, next(_in_parts(self.unread), [])))
        self.read(lambda delivery: id(delivery) in newest)

    def rejection(self, row: KeyRow) -> str:
        """Return why intake rejected a row, without the value."""
        where = {"source": row.place.source, "content_id": row.content_id, "row_number": row.place.row}
        found = [rejected for rejected in self._ledger.read(RejectedRow, **where) if not rejected.mapping_group]
        return (
            "; ".join(sorted(f"its {rejected.field} {rejected.reason}" for rejected in found))
            or "a value of it is not valid"
        )

    def _read(self, deliveries: list[SearchedDelivery]) -> None:
        try:
            self.rows += self._query(deliveries)
        except WarehouseError as error:
            # A file may be held because a calculation fails on it. That must not hide the rows of the others.
            if isinstance(error, DataError) and (half := len(deliveries) // 2):
                self._read(deliveries[:half])
                self._read(deliveries[half:])
            else:
                self.unsearched |= {content.path for delivery in deliveries for content in delivery.contents}

    def _query(self, deliveries: list[SearchedDelivery]) -> list[KeyRow]:
        replayed = tuple(
            Replayed(seq, delivery.time, delivery.is_full, as_read(delivery.contents), True, paths=paths)
            for seq, delivery in enumerate(deliveries, 1)
            if (paths := {content.id: content.path for content in delivery.contents})
        )
        seen = self._windows.deliveries([delivery.time for delivery in deliveries])
        batch = Batch(deliveries=replayed, looked_up=seen, overlays=self._overlays)
        steps = LoadSql(self._ledger.dialect, self._project, self.group, batch).steps
        step = next(step for step in steps if step.target.label == self._target.label)
        found = self._ledger.session.query(*key_rows(self._ledger.dialect, step, self._key))
        theirs = self._their_paths(found)
        return [self._row(row, deliveries[row["seq"] - 1], replayed[row["seq"] - 1], theirs) for row in found]

    def _their_paths(self, found: list[Row]) -> dict[tuple[str, int], str]:
        paths: dict[tuple[str, int], str] = {}
        for number, lookup in enumerate(self.group.lookups):
            if ids := sorted({content_id for row in found if (content_id := row.get(f"their_content_{number}"))}):
                files = self._ledger.read(File, source=lookup.spec.source, content_id=ids)
                paths |= {(file.source, file.content_id): file.path for file in files}
        return paths

    def _row(
        self, row: Row, delivery: SearchedDelivery, replayed: Replayed, paths: dict[tuple[str, int], str]
    ) -> KeyRow:
        theirs = {
            lookup.name: Place(lookup.spec.source, paths[lookup.spec.source, content], row[f"their_row_{number}"])
            for number, lookup in enumerate(self.group.lookups)
            if (content := row.get(f"their_content_{number}"))
        }
        kept = (column.name for number, column in enumerate(self._target.keeping, 1) if not row[f"gives_{number}"])
        place = Place(self.group.source.name, replayed.paths[row["content_id"]], row["row_number"])
        return KeyRow(delivery, row["content_id"], place, row["true_at"], row["outcome"], theirs, frozenset(kept))


def _is_whole(file: File) -> bool:
    """Return whether Published has all of a file's rows."""
    return not (file.problem or file.is_discarded or file.sealed_at)


def _deliveries(files: list[File], applied: list[Applied]) -> list[SearchedDelivery]:
    stored = {file.content_id for file in files if _is_whole(file)}
    found = [
        SearchedDelivery(*record.slot, contents, "loaded", (record.first_at, record.last_at))
        for record in applied
        if (contents := [content for content in record.loaded if content.id in stored])
    ]
    others = stored - {content.id for delivery in found for content in delivery.contents}
    held = {hold.content_id for record in applied for hold in record.held}
    for file in {file.content_id: file for file in files if file.status in _WHY_NOT_LOADED}.values():
        if file.content_id in others:
            content = Content(file.path, file.content_id, file.file_id, file.rows_read, 0, False, file.shares_with)
            waiting = SearchedDelivery(*file.slot, [content], _WHY_NOT_LOADED[file.status])
            found.append(replace(waiting, state="held") if file.content_id in held else waiting)
    return sorted(found, key=lambda delivery: (delivery.time, delivery.is_full), reverse=True)


def _in_parts(deliveries: list[SearchedDelivery]) -> Iterator[list[SearchedDelivery]]:
    part: list[SearchedDelivery] = []
    rows = 0
    for delivery in deliveries:
        own = sum(content.rows_read for content in delivery.contents)
        if part and (rows + own > _ROWS_AT_ONCE or len(part) == _DELIVERIES_AT_ONCE):
            yield part
            part, rows = [], 0
        part.append(delivery)
        rows += own
    if part:
        yield part
