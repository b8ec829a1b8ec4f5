"""Stages a replay until it is clean, holding each content that the group cannot load."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import count
from typing import TypeVar

from dwa_core.generate.batch import Batch, Effect
from dwa_core.generate.load import LoadSql
from dwa_core.generate.steps import Step
from dwa_core.ledger.contents import Content
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import File
from dwa_core.ledger.services import Services
from dwa_core.load.bases import beside_its_base
from dwa_core.load.overwritten import hold_overwritten
from dwa_core.load.replay import Replay, Selection
from dwa_core.project.resolve.resolved import Group
from dwa_core.project.spec.types import Kind
from dwa_core.publish.deliveries import too_many_rejected
from dwa_core.warehouse.interfaces import DataError, Row, WarehouseError

T = TypeVar("T")

# With fewer live keys than this, a large share of deletions is no sign of a broken extract.
FEWEST_KEYS_TO_GUARD = 100
_REJECTED_BY_GROUP = ("no_key", "no_time", "bad_end", "part_key", "no_match", "conflict")
_COUNTED_AS = {
    **dict.fromkeys(("value", "delete", "truncate"), "loaded"),
    **dict.fromkeys(("left", "dropped", "filtered", "unseen"), "filtered"),
    **dict.fromkeys(("invalid", "unreadable", *_REJECTED_BY_GROUP), "rejected"),
    "collapsed": "collapsed",
}


@dataclass
class Staged:
    """This is a batch that is ready to be written, with its counts."""

    sql: LoadSql
    selection: Selection
    outcomes: list[Row]
    changes: list[Row] = field(default_factory=list)
    shared: Counter[int] = field(default_factory=Counter)
    """By step: how many rows of each delivery were not staged, as each says what it said in the base."""

    def with_shared_rows(self) -> "Staged":
        """Return it with the rows counted that were not staged. Each step has keys of its own, so those may differ."""
        first, (content,) = next(iter(self.selection.items()))
        staged = replace(self, outcomes=[row for row in self.outcomes if row["outcome"] != "doubt"])
        numbers = [step.number for step in self.sql.steps]
        shared = Counter({step: content.rows_read - staged.rows(step, {first}).total() for step in numbers})
        values = [
            {"step": step, "seq": seq, "outcome": "value", "row_count": rows, "first_at": None}
            for step, rows in shared.items()
            for seq in self.selection
            if rows
        ]
        return replace(self, outcomes=staged.outcomes + values, shared=shared)

    def clean_content(self, seq: int) -> int | None:
        """Return a delivery's only content, if each of its rows speaks for a key of its own."""
        contents, outcomes = self.selection.get(seq, ()), {row["outcome"] for row in self.outcomes if row["seq"] == seq}
        return contents[0].id if len(contents) == 1 and outcomes == {"value"} else None

    def unmatched(self, seq: int) -> int:
        """Count a delivery's rows that a lookup finds nothing for, in the step that has most."""
        counts: Counter[int] = Counter()
        for row in (row for row in self.outcomes if row["seq"] == seq):
            counts[row["step"]] += row.get("unmatched", 0)
        return max(counts.values(), default=0)

    def rows(self, step: int, seqs: set[int]) -> Counter[str]:
        counts: Counter[str] = Counter()
        for row in self.outcomes:
            if row["step"] == step and row["seq"] in seqs:
                counts[_COUNTED_AS[row["outcome"]]] += row["row_count"]
        return counts

    def effect(self, step: int, seqs: set[int]) -> Effect:
        rows = [row for row in self.changes if row["step"] == step and row["seq"] in seqs]
        return Effect(*(sum(row[name] for row in rows) for name in ("new_keys", "changed_keys", "deleted_keys")))


class Stager:
    def __init__(self, services: Services, group: Group, replay: Replay, ledger: Ledger) -> None:
        self._services, self._group, self._replay = services, group, replay
        self._ledger, self._session = ledger, ledger.session
        self._attempts = count(1)
        self.rejected: dict[int, tuple[int, int]] = {}
        """By content: how many of its rows the group rejects, and the attempt that has them in its work table."""

    def stage(self) -> Staged:
        """Stage the replay again and again until nothing more is held. Each round holds a content, so this ends."""
        self._hold_cut_keys()
        while True:
            if staged := self._with_changes(self._stage_sound_rows()):
                return staged

    def _hold_cut_keys(self) -> None:
        """Hold each content in which a key has lost digits below a microsecond, as two keys may have become one."""
        values = (
            target.mapped[column.name]
            for target in self._group.targets
            for column in target.key
            if column.name in target.mapped
        )
        fields = (field for value in values for field in value.fields)
        if not (keys := {field.key for field in fields if field.column.type.kind in (Kind.TIME, Kind.TIMESTAMP)}):
            return
        found = self._ledger.distinct(File, ["content_id", "fields_cut"], source=self._group.source.name)
        cut = {number: min(own) for number, names in found if (own := keys & set(json.loads(names or "[]")))}
        for delivery in (self._replay.deliveries[seq] for seq in self._replay.owed):
            while held := [content for content in delivery.contents if content.id in cut and not content.is_approved]:
                reason = f"{cut[held[0].id]} is part of a key, and has times finer than a microsecond."
                delivery.hold(held[:1], "rows", f"{reason} Make it a Varchar, or approve the file to cut them.")

    def _with_changes(self, staged: Staged) -> Staged | None:
        """Return the batch with its changes staged, or None if a delivery is held for what it would delete."""
        deliveries, selection = self._replay.deliveries, staged.selection
        # A snapshot hides what the delivery of its own instant would delete, so that one is judged without it.
        is_full = any(target.pattern == "full" for target in self._group.targets)
        hidden = [
            seq
            for seq in selection
            if is_full and seq + 1 in selection and deliveries[seq].delivery_time == deliveries[seq + 1].delivery_time
        ]
        for last in [*hidden, len(deliveries)]:
            if (part := {seq: own for seq, own in selection.items() if seq <= last}) != staged.selection:
                staged = self._stage_rows(part)
            staged.changes = self._stage_changes(staged)
            if self._hold_first_mass_deletion(staged):
                return None
        return staged

    def _stage_sound_rows(self) -> Staged:
        while True:
            try:
                staged = self._stage_rows(self._replay.selection)
            except DataError as error:
                self._hold_failing(error)
                continue
            is_held = self._hold_multiplied(staged) or self._hold_bad_rows(staged) or self._hold_empty(staged)
            if not (is_held or hold_overwritten(self._services.project, self._ledger, self._group, self._replay)):
                return staged

    def _stage_rows(self, selection: Selection) -> Staged:
        batch = self._replay.batch(selection)
        if narrow := beside_its_base(self._ledger, self._group, batch, selection, self._replay.has_sealed):
            # It also maps rows that the batch has left out. One of a held or retracted snapshot may fail.
            with suppress(DataError):
                staged = self._staged(narrow, selection)
                if not any(row["row_count"] for row in staged.outcomes if row["outcome"] == "doubt"):
                    return staged.with_shared_rows()
        return self._staged(batch, selection)

    def _staged(self, batch: Batch, selection: Selection) -> Staged:
        sql = LoadSql(self._services.dialect, self._services.project, self._group, batch)
        # Where a statement is billed, the second one would cost more than the first saves.
        is_rough = batch.streams_rows and not self._services.dialect.can.pays_per_statement
        outcomes = self._session.query(sql.count_outcomes(is_rough=is_rough), sql.stage_rows())
        if not all(row["outcome"] for row in outcomes):
            outcomes = self._session.query(sql.count_outcomes())
        return Staged(sql, selection, outcomes)

    def _stage_changes(self, staged: Staged) -> list[Row]:
        odd = {row["step"] for row in staged.outcomes if row["outcome"] != "value"}
        staged.sql = staged.sql.knowing(frozenset({row["step"] for row in staged.outcomes} - odd))
        if all(step.is_all_new for step in staged.sql.steps):
            self._session.run(staged.sql.stage_changes())
            none = {"new_keys": 0, "changed_keys": 0, "deleted_keys": 0}
            new = [row | none | {"new_keys": row["row_count"]} for row in staged.outcomes]
            return [*new, *(row | none | {"seq": 0} for row in staged.outcomes)]
        changes = self._session.query(staged.sql.count_changes(), staged.sql.stage_changes())
        return [
            row if row["seq"] else row | {"new_keys": row["new_keys"] + staged.shared[row["step"]]} for row in changes
        ]

    def _hold_failing(self, error: DataError) -> None:
        # What fails on no rows at all is the project's fault, and fails the group.
        self._stage_rows({})
        if not (failures := _culprits(self._replay.selection, self._failure)):
            raise WarehouseError(self._shown(error))
        for seq, content, failure in failures:
            reason = f"a calculation or filter fails on it: {self._shown(failure)}."
            self._replay.deliveries[seq].hold(
                [content], "calculation", f"{reason} Correct the file, or make the group's SQL take that value."
            )

    def _failure(self, selection: Selection) -> DataError | None:
        try:
            self._stage_rows(selection)
        except DataError as error:
            return error
        return None

    def _shown(self, error: DataError) -> str:
        """Return an engine's error, unless a source is sensitive: the value in it may have slipped from any cell."""
        sources = [self._group.published, *(lookup.published for lookup in self._group.lookups)]
        if any(published.has_sensitive_data for published in sources):
            return "the engine's message is left out, as it may show a sensitive value"
        return " ".join(error.unmasked.split())[:300].rstrip(".")

    def _hold_multiplied(self, staged: Staged) -> bool:
        found = {row["seq"]: row for row in self._multiplied(staged)}
        for seq, first in found.items():
            contents = staged.selection[seq]
            culprits = (
                _culprits({seq: contents}, self._first_multiplied) if contents[1:] else [(seq, contents[0], first)]
            )
            for _, content, row in culprits:
                lookup = self._group.lookups[row["number"]]
                key = f"{', '.join(theirs.key for _, theirs in lookup.on)} = {row['value'][:80]}"
                reason = (
                    f"the lookup {lookup.name} would multiply its rows, as {lookup.spec.source} has several that "
                    f"differ for {key}. Correct that source's file, or look it up on more fields."
                )
                self._replay.deliveries[seq].hold([content], "lookup", reason)
        return bool(found)

    def _multiplied(self, staged: Staged) -> list[Row]:
        return self._session.query(staged.sql.find_multiplying()) if self._group.lookups else []

    def _first_multiplied(self, selection: Selection) -> Row | None:
        return next(iter(self._multiplied(self._stage_rows(selection))), None)

    def _hold_bad_rows(self, staged: Staged) -> bool:
        owed, source, is_held = self._replay.owed, self._group.source, False
        for content in (rejected_content for seq in owed for rejected_content in staged.selection.get(seq, ())):
            self.rejected.pop(content.id, None)
        if not any(row["outcome"] in _REJECTED_BY_GROUP and row["seq"] in owed for row in staged.outcomes):
            return False
        attempt = next(self._attempts)
        rows = self._session.query(staged.sql.count_rejections(attempt), [staged.sql.stage_rejections(attempt)])
        found = {row["content_id"]: row for row in rows}
        self.rejected |= {number: (row["row_count"], attempt) for number, row in found.items()}
        for delivery in (self._replay.deliveries[seq] for seq in {row["seq"] for row in rows}):
            for contents in delivery.together:
                judged = [content for content in contents if not content.is_approved]
                faulty = [content for content in judged if content.id in found]
                rejected = sum(content.rows_rejected for content in judged) + sum(
                    found[content.id]["row_count"] for content in faulty
                )
                read = sum(content.rows_read for content in contents)
                for content in () if source.max_rejected_rows.allows(rejected, read) else faulty:
                    delivery.hold(
                        [content], "rows", too_many_rejected(source, rejected, read, _first(found[content.id]))
                    )
                    is_held = True
        return is_held

    def _hold_empty(self, staged: Staged) -> bool:
        with_rows, is_held = {row["seq"] for row in staged.outcomes if row["outcome"] != "unseen"}, False
        for seq in (staged.selection.keys() & self._replay.owed) - with_rows:
            delivery = self._replay.deliveries[seq]
            complete = [target for target in self._group.targets if target.is_complete(delivery.is_full)]
            if complete and not delivery.is_partial and not delivery.is_approved:
                has_rows = any(content.rows_read for content in delivery.contents)
                what = "no rows that pass the group's where" if has_rows else "no rows"
                reason = f"it is a complete snapshot with {what}, which would delete every {complete[0].label}."
                delivery.hold(delivery.suspects(), "empty", f"{reason} Deliver it again with its rows, or approve it.")
                is_held = True
        return is_held

    def _hold_first_mass_deletion(self, staged: Staged) -> bool:
        """Hold the first delivery that would delete too much. That changes what the later ones would delete."""
        limit, found = self._group.source.max_deleted_share, []
        for step in (step for step in staged.sql.steps if step.has_snapshots):
            for seq, before, deleted in self._deletions(staged, step):
                delivery = self._replay.deliveries[seq]
                is_guarded = (
                    step.target.is_complete(delivery.is_full)
                    and before >= FEWEST_KEYS_TO_GUARD
                    and not delivery.is_partial
                    and not delivery.is_approved
                    and bool(self._group.effective_from or delivery.delivery_time < (self._group.until or datetime.max))
                )
                if is_guarded and deleted / before > limit:
                    found.append(
                        (seq, f"it would delete {deleted:,} of the {before:,} live keys of {step.target.label}")
                    )
        if found:
            seq, reason = min(found)
            fix = "Deliver it again with all rows or, if that is right, approve it."
            delivery = self._replay.deliveries[seq]
            delivery.hold(delivery.suspects(), "deletions", f"{reason}, and maxDeletedShare is {limit:g}. {fix}")
        return bool(found)

    def _deletions(self, staged: Staged, step: Step) -> Iterator[tuple[int, int, int]]:
        """Give each delivery with how many keys there were before it, and how many of those it deletes."""
        if self._group.effective_from:
            lost = self._session.query(staged.sql.count_lost_timelines(step))
            yield from ((row["seq"], row["known_keys"], row["lost_keys"]) for row in lost)
            return
        changes = {row["seq"]: row for row in staged.changes if row["step"] == step.number}
        live = changes[0]["new_keys"]
        before, time = live, None
        for seq in staged.selection:
            if (own := self._replay.deliveries[seq].delivery_time) != time:
                before, time = live, own
            row = changes.get(seq, {})
            live += row.get("new_keys", 0) - row.get("deleted_keys", 0)
            yield seq, before, row.get("deleted_keys", 0)


def _culprits(selection: Selection, fault_of: Callable[[Selection], T | None]) -> list[tuple[int, Content, T]]:
    """Halve the contents until each that has the fault stands alone."""
    contents = [(seq, content) for seq, own in selection.items() for content in own]
    if not contents or not (fault := fault_of(selection)):
        return []
    if len(contents) == 1:
        return [(*contents[0], fault)]
    halves: tuple[dict[int, list[Content]], ...] = ({}, {})
    for number, (seq, content) in enumerate(contents):
        halves[number >= len(contents) // 2].setdefault(seq, []).append(content)
    return [culprit for half in halves for culprit in _culprits(half, fault_of)]


def _first(rejection: Row) -> str:
    """Describe the first of a content's rejected rows."""
    name, field, value, reason = (rejection[column] for column in ("object_name", "field", "value", "reason"))
    if value is None:
        return f"for {name}, field {field} in row {rejection['row_number']} {reason}"
    return f"for {name}, {field} = {value[:80]} {reason}"
