"""Drops the rows of sealed files that no replay needs, and that no other file shares."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from dwa_core.generate.tables import StoredLevel, Table
from dwa_core.ledger.commit import Claim, Restamp
from dwa_core.ledger.contents import NO_ROWS, first_choices, packed
from dwa_core.ledger.horizons import sealed_deliveries
from dwa_core.ledger.ledger import Ledger, R, in_parts
from dwa_core.ledger.records import Definition, Delivery, File, RejectedRow, SharedRows, Slot
from dwa_core.ledger.services import Services
from dwa_core.ledger.shapes import Shape
from dwa_core.project.resolve.published import Published
from dwa_core.project.resolve.resolved import Group
from dwa_core.retention.needs import NeededRowFinder, NeededRows
from dwa_core.warehouse.duckdb_folders import sync
from dwa_core.warehouse.interfaces import FolderChanges

_CONTENTS_PER_STATEMENT = 5_000


class Pruning:
    """Drops the spare rows of one source.

    Spare rows do no harm. So the ledger forgets them first, and a crash only leaves some for the next try.
    """

    def __init__(
        self,
        services: Services,
        published: Published,
        ledger: Ledger,
        groups: Sequence[Group],
        claim: Callable[[], Claim],
    ) -> None:
        self._services, self._ledger, self._groups, self._claim = services, ledger, groups, claim
        self._name, self._sql = published.source.name, ledger.dialect.macros("retention")
        self._needed, self._kept = (f"{ledger.dialect.can.work_prefix}dwa_{each}_0" for each in ("needed", "kept"))

    def run(self, last_whole: Slot | None) -> int:
        """Drop the rows, and return how many records the files have lost."""
        ledger, claim = self._ledger, self._claim()
        assert claim.own.horizon
        deliveries, files = sealed_deliveries(ledger, self._name), ledger.read(File, source=self._name)
        finder = NeededRowFinder(self._services, ledger, claim.own.horizon, claim.erasures)
        needs = finder.of(self._name, self._groups, deliveries, last_whole)
        ledger.session.run([ledger.dialect.d.work_table(self._needed, self._sql.all_needed(needs.tables))])
        # Files of two deliveries may have one content, which stays whole until both are sealed.
        stored = {each.content_id: each for each in files if each.rows_read and not each.is_discarded}
        present = {each.content_id for each in files if not each.is_discarded}
        live = {each.content_id for each in files if not each.is_discarded and not each.sealed_at}
        whole = live | {own.id for each in deliveries if each.slot in needs.whole for own in first_choices(each.parts)}
        whole &= stored.keys()
        counts = self._counts(self._needed) | {each: stored[each].rows_stored for each in whole}
        used = counts.keys() | {origin for each in counts for origin in stored[each].shares_with}
        cut, gone = sorted(used & stored.keys() - whole), sorted(present - used - live)
        # A content has no rows but its own and those of the one before it, so only the first of a series counts.
        sharers = [each for each in whole if (origins := stored[each].shares_with) and origins[-1] not in whole]
        levels = self._levels()
        before, after = self._count_stored(levels[0], cut), self._count_kept(levels[0], cut, sharers)
        shrunk = [each for each in cut if after.get(each, 0) < before.get(each, 0)]

        narrowed = _changed(deliveries, lambda each: _with_kept_contents(each, needs, counts))
        lowered = _changed(files, lambda each: each if each.rows_kept is None else _with_rows_kept(each, counts))
        unshared = sorted(stored.keys() - counts.keys())
        first = [
            *ledger.replace(narrowed),
            *ledger.replace(lowered),
            *self._delete_statements(levels, shrunk, gone, unshared),
        ]
        # An erasure finds a bad value by its row, so none may outlast that.
        first += (self._sql.mask_rejections(self._name, ids) for ids in in_parts(cut, _CONTENTS_PER_STATEMENT))
        ledger.commit(first, claim)
        claim, keeps_files = self._claim(), ledger.dialect.can.keeps_files
        self._rewrite(levels, shrunk if keeps_files else [])
        pruned = _changed(files, lambda each: _with_rows_kept(each, counts, gone) if each.sealed_at else each)
        removed = FolderChanges(removed=[f"{level.name}/{each}.parquet" for level in levels for each in gone])
        lost = sum(each.rows_stored - counts.get(number, 0) for number, each in stored.items())
        # What reads Published is owed a run, though nothing has been loaded.
        restamp = Restamp([claim.subject] * bool(lost))
        ledger.commit(ledger.replace(pruned), claim, folders=removed if keeps_files else None, restamp=restamp)
        return lost

    def _levels(self) -> list[Table]:
        """Read the source's stored tables as they are deployed, with any field or list that the project has dropped."""
        (definition,) = self._ledger.read(Definition, kind="source", name=self._name)
        return [each for each in Shape.model_validate_json(definition.shape or "").tables if each.role[0] == "stored"]

    def _counts(self, rows: str) -> dict[int, int]:
        """Count the rows of a relation by content."""
        found = self._ledger.session.query(self._sql.count_by_content(rows))
        return {row["content_id"]: row["row_count"] for row in found}

    def _count_stored(self, records: Table, ids: Sequence[int]) -> dict[int, int]:
        stored_rows, level = self._ledger.dialect.d.stored_rows, StoredLevel.of(records)
        parts = (self._counts(stored_rows(level, part)) for part in in_parts(ids, _CONTENTS_PER_STATEMENT))
        return {number: count for each in parts for number, count in each.items()}

    def _count_kept(self, records: Table, cut: Sequence[int], sharers: Sequence[int]) -> dict[int, int]:
        """Count the rows to keep in each content that is `cut`: the needed ones, and those that others share."""
        if not cut:
            return {}
        kept = self._sql.kept(self._name, StoredLevel.of(records), self._needed, cut, sharers)
        self._ledger.session.run([self._ledger.dialect.d.work_table(self._kept, kept)])
        return self._counts(self._kept)

    def _delete_statements(
        self, levels: list[Table], shrunk: list[int], gone: list[int], unshared: list[int]
    ) -> Iterator[str]:
        """Yield the statements that delete the spare rows, and what the ledger has on them."""
        ledger = self._ledger
        for ids in in_parts(unshared, _CONTENTS_PER_STATEMENT):
            yield from (ledger.delete(each, source=self._name, content_id=ids) for each in (SharedRows, RejectedRow))
        for table in () if ledger.dialect.can.keeps_files else levels:
            for ids in in_parts(gone, _CONTENTS_PER_STATEMENT):
                yield ledger.dialect.macros("published").delete_stored(StoredLevel.of(table), ids)
            yield from (
                self._sql.delete_others(table, ids, self._kept) for ids in in_parts(shrunk, _CONTENTS_PER_STATEMENT)
            )

    def _rewrite(self, levels: list[Table], ids: Collection[int]) -> None:
        """Write files of Published again with their kept rows. Records go before their lists, which they count."""
        root = Path(self._services.warehouse.published_location)
        self._services.scratch.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self._services.scratch) as scratch:
            new = Path(scratch) / "rows"
            for table in levels:
                for number in (each for each in ids if (root / table.name / f"{each}.parquet").exists()):
                    self._ledger.session.run(
                        [self._sql.export_kept(StoredLevel.of(table), number, self._kept, new.as_posix())]
                    )
                    sync(new)
                    os.replace(new, root / table.name / f"{number}.parquet")


def _changed(records: Sequence[R], change: Callable[[R], R]) -> list[R]:
    """Apply a change to each record, and return those that it alters."""
    return [new for each in records if (new := change(each)) != each]


def _with_kept_contents(delivery: Delivery, needs: NeededRows, counts: Mapping[int, int]) -> Delivery:
    """Return a sealed delivery that offers only the contents which have rows left, each with their number."""
    own = (each for each in first_choices(delivery.parts) if each.id in counts)
    contents = [each._replace(rows_read=counts[each.id], base_id=None) for each in own]
    is_replayed = delivery.slot in needs.deleting or delivery.slot in needs.whole
    return replace(delivery, choices=packed([[[each]] for each in contents or [NO_ROWS] * is_replayed]))


def _with_rows_kept(file: File, counts: Mapping[int, int], gone: Collection[int] = ()) -> File:
    """Return a sealed file with the number of its rows that are kept, and as expired if that is none."""
    kept = counts.get(file.content_id, 0)
    status = "expired" if file.status == "accepted" and not kept else file.status
    return replace(
        file,
        rows_kept=kept,
        status=status,
        first_rejection=None,
        is_discarded=file.is_discarded or file.content_id in gone,
    )
