"""Runs one pass of a mapping group over what it is owed, until that is staged, judged and ready to be written."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Literal

from dwa_core.generate.batch import Audit, Batch, Effect
from dwa_core.generate.load import earliest_effective_time
from dwa_core.generate.steps import Step
from dwa_core.generate.tables import Tables
from dwa_core.ledger.clock import new_run_id, now
from dwa_core.ledger.contents import as_read, first_choices, packed
from dwa_core.ledger.horizons import just_after, sealed_deliveries
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.owed import Owed, Stamps
from dwa_core.ledger.records import Applied, Epoch, Progress, RejectedRow, Run
from dwa_core.ledger.services import Loaded, Services
from dwa_core.load.choices import Choice, SealedRowsError
from dwa_core.load.replay import Earlier, Replay, applied_since, earliest_change
from dwa_core.load.staging import Stager
from dwa_core.project.resolve.resolved import Group
from dwa_core.project.spec.refs import Ref
from dwa_core.publish.stored_rows import incomplete_contents
from dwa_core.warehouse.interfaces import WarehouseError


class MissingRowsError(WarehouseError):
    """Published lacks rows that were read, so a replay would take loaded ones away."""


class Clock:
    """This gives a load its number and its times in `dwa.runs`."""

    def __init__(self, services: Services, group: Group) -> None:
        self._services, self._group, self._started = services, group, time.monotonic()
        self.run_id, self.started_at = new_run_id(), now()

    def run(self, label: str | None, status: Literal["loaded", "held", "failed"]) -> Run:
        seconds, cause = round(time.monotonic() - self._started, 3), self._services.correlation_id
        return Run(self.run_id, self._group.name, label, self.started_at, seconds, status, correlation_id=cause)


class Pass:
    """A pass replays a group's deliveries into work tables, and has the statements that then record the result.

    Making one stages it, and changes nothing but work tables.
    """

    def __init__(
        self,
        services: Services,
        group: Group,
        ledger: Ledger,
        owed: list[Owed],
        stamps: Stamps,
        *,
        rebuild: int = 0,
        repair_from: datetime | None = None,
        readers: Iterable[Progress] = (),
    ) -> None:
        """Stage what is owed. A rebuild starts from nothing, and numbers its passes from 1.

        `readers` has the progress of the marts that read the group's objects.
        """
        self._taken_up = {mart.name: mart.taken_up for mart in readers}
        self._services, self._group, self._ledger, self._owed, self._stamps = services, group, ledger, owed, stamps
        self.clock = Clock(services, group)
        self.since = earliest_change(owed, self._earliest_effective(), repair_from)
        earlier = self._go_back(is_rebuild=bool(rebuild), is_repair=repair_from is not None)
        horizons = stamps.horizons
        horizon = horizons.sealed if self.since == datetime.min else None
        sealed = sealed_deliveries(ledger, group.source.name) if horizon else [] if horizons.sealed else None
        self._before = {before.applied.slot: before.applied for before in earlier}
        self._before |= {pending.slot: pending.applied for pending in owed if pending.applied}
        start = Batch(
            since=self.since,
            is_repair=repair_from is not None,
            number=rebuild,
            horizon=horizon,
            carried=horizons.carried,
        )
        if stamps.erasures:
            from dwa_core.ledger.erasures import overlays_of

            start = replace(start, overlays=overlays_of(ledger, services.project, group))
        self.replay = Replay(group, owed, earlier, stamps.windows, start, sealed)
        self._require_rows()
        self.stager = Stager(services, group, self.replay, ledger)
        self.staged = self.stager.stage()
        # A row that no longer finds its match loses its key, as it would if it were not sealed.
        has_new_matches = stamps.owes_sealed_rows and not horizons.is_unread
        if horizon and not (rebuild or has_new_matches or group.effective_from or group.needs_all_events):
            self._require_sealed_keys()
        self.fresh = self.staged.selection.keys() & self.replay.owed
        self.audit = Audit(self.clock.run_id, self.clock.started_at)
        self.verdicts = list(self._verdicts())
        self._net: dict[int, Effect] = {}

    def count_net_effects(self) -> None:
        """Compare with the satellites, before they are written, if a loaded delivery is loaded again or taken back.

        What that delivery does in its own time would then say nothing of what this load changes.
        """
        sql = self.staged.sql
        if any(pending.loaded_from for pending in self._owed):
            for step in sql.steps:
                self._net[step.number] = Effect(*self._ledger.session.query(sql.count_net(step))[0].values())

    @property
    def effects(self) -> list[Effect]:
        seqs = set(self.staged.selection)
        return [Effect() if step.is_joined else self.staged.effect(step.number, seqs) for step in self.staged.sql.steps]

    @property
    def is_news(self) -> bool:
        """Return whether the group has loaded or taken back anything. A correction that it holds changes nothing."""
        after = {verdict.slot: verdict for verdict in self.verdicts}
        slots = after.keys() | {pending.slot for pending in self._owed}
        return any(_outcome(after.get(slot)) != _outcome(self._before.get(slot)) for slot in slots)

    def log_keys(self, epochs: Mapping[Ref, Epoch]) -> tuple[list[Ref], dict[Ref, list[str]]]:
        """Return the objects that change and, for those whose keys can be logged for the marts, the statements."""
        project, sql = self._services.project, self.staged.sql
        changed = {Ref("object", name): steps for name, steps in sql.changed_entities(self.effects).items()}
        logging = {}
        for ref in (ref for ref in changed if ref.name in project.readers):
            seen_by_all = min(self._taken_up.get(mart, {}).get(ref, 0) for mart in project.readers[ref.name])
            if statements := sql.log_keys(project.entities[ref.name], changed[ref], epochs[ref].stamp + 1, seen_by_all):
                logging[ref] = statements
        return list(changed), logging

    def record(self) -> list[str]:
        """Return the statements that put the verdicts, and the rejected rows, in the ledger."""
        ledger, owed = self._ledger, [choice for choice in self.replay.deliveries.values() if choice.is_owed]
        judged = sorted({content.id for own in owed for part in own.parts for choice in part for content in choice})
        by_attempt: dict[int, list[int]] = {}
        for content_id, (_, attempt) in self.stager.rejected.items():
            by_attempt.setdefault(attempt, []).append(content_id)
        return [
            ledger.delete(RejectedRow, mapping_group=self._group.name, content_id=judged),
            *(self.staged.sql.keep_rejections(*pair) for pair in by_attempt.items()),
            *ledger.replace(self.verdicts, [pending.applied for pending in self._owed if pending.applied]),
            *self._record_reach(),
        ]

    def result(self) -> Loaded:
        """Return this load's counts and holds, timed up to now."""
        runs = list(map(self._run_of, self.staged.sql.steps))
        held = [hold for verdict in self.verdicts for hold in verdict.held]
        first = min((pending.slot for pending in self._owed), default=(datetime.max, True))
        later = [seq for seq in self.staged.selection.keys() - self.fresh if self.replay.deliveries[seq].slot > first]
        return Loaded(self._group.name, runs, held, len(later))

    def _go_back(self, *, is_rebuild: bool, is_repair: bool) -> list[Earlier]:
        """Return what was applied from `since` on, after moving that to the very start if a replay needs it."""
        group, horizons = self._group, self._stamps.horizons
        is_restated = horizons.sealed is not None and (is_rebuild or self._reaches_sealed())
        if is_restated or group.needs_all_events or group.is_bounded_from(self.since):
            self.since = datetime.min
        earlier = [] if is_rebuild else applied_since(self._ledger, group, self.since)
        # A replay goes on from the versions that were open before it, so it cannot start among dropped ones.
        rewinds = is_repair or any(before.applied.last_at >= self.since for before in earlier)
        if horizons.dropped and datetime.min < self.since <= horizons.dropped and rewinds:
            self.since = datetime.min
            return applied_since(self._ledger, group, self.since)
        return earlier

    def _reaches_sealed(self) -> bool:
        """Return whether the state at the horizon may change, or a sealed row speaks of a time that is replayed."""
        stamps, reach = self._stamps, self._stamps.horizons.reach
        applied = [pending.applied for pending in self._owed if pending.applied]
        is_redefined = any(
            (record.definition, record.requests) != (stamps.definition, stamps.requests) for record in applied
        )
        return reach is None or self.since < reach or is_redefined or stamps.owes_sealed_rows

    def _record_reach(self) -> Iterator[str]:
        if (horizon := self._stamps.horizons.sealed) and self.since == datetime.min:
            rows = (
                row for row in self.staged.outcomes if row["first_at"] and self.replay.deliveries[row["seq"]].is_sealed
            )
            # Sealed rows may now give versions that start at the horizon, which a replay from there would take away.
            reach = just_after(max([horizon, *(row["last_at"] for row in rows)]))
            read = {"horizon": reach, "lookups": self._stamps.sealed_lookups}
            yield self._ledger.update(Epoch, read, kind="group", name=self._group.name)

    def _require_sealed_keys(self) -> None:
        """Refuse to end a key at the horizon, which only a rebuild may do.

        That happens if a new attribute makes the key's rows disagree.
        """
        for step in (step for step in self.staged.sql.steps if step.is_joined):
            (lost,) = self._ledger.session.query(self._services.dialect.macros("sealed").count_lost(step))
            if count := lost["row_count"]:
                raise SealedRowsError(
                    f"the kept rows of sealed deliveries no longer give {count:,} of the keys of {step.target.label}, "
                    "as when rows disagree on a new attribute. Undo that, or choose among the rows with onDuplicate"
                )

    def _require_rows(self) -> None:
        """Raise if Published lacks rows that were loaded, as a replay would then take them away."""
        loaded = {content.id for own in self._before.values() for content in own.loaded}
        loaded |= {content.id for own in self.replay.deliveries.values() if own.is_sealed for content in own.contents}
        again = {
            content.id: content for own in self.replay.selection.values() for content in own if content.id in loaded
        }
        source, services = self._group.source.name, self._services
        tables = Tables(services.project, services.dialect).of_source(self._group.published) if again else []
        if missing := incomplete_contents(self._ledger, source, tables, again.values()):
            raise MissingRowsError(missing_rows(source, again[min(missing)].path))

    def _verdicts(self) -> Iterator[Applied]:
        times: dict[int, list[datetime]] = {}
        for row in self.staged.outcomes:
            if row["first_at"]:
                times.setdefault(row["seq"], []).extend((row["first_at"], row["last_at"]))
        for seq, choice in self.replay.deliveries.items():
            if choice.is_owed:
                yield self._verdict(choice, times.get(seq, [choice.delivery_time]), seq)

    def _verdict(self, choice: Choice, times: list[datetime], seq: int) -> Applied:
        stamps, contents = self._stamps, choice.contents
        paths = {content.path for content in contents}
        # Of a path's contents, only the newest is worth a word: mending that one ends the hold.
        offered = {content.id for part in choice.parts for content in part[0]}
        holds = [
            hold._replace(reason=f"{hold.reason} Its earlier content stays in place.") if hold.path in paths else hold
            for hold in sorted(choice.holds.values(), key=lambda hold: hold.path)
            if hold.content_id in offered or hold.kind == "deletions"
        ]
        return Applied(
            self._group.name,
            *choice.slot,
            choice.revision,
            stamps.definition,
            stamps.requests,
            stamps.windows.stamp(choice.delivery_time),
            min(times),
            max(times),
            "loaded" if contents else "held",
            packed(contents),
            choice.is_partial,
            packed(holds) if choice.holds else None,
            packed(choice.parts) if choice.holds else None,
            self.clock.run_id,
            None if choice.is_partial else self.staged.clean_content(seq),
            self.staged.unmatched(seq),
        )

    def _earliest_effective(self) -> datetime | None:
        if not self._group.effective_from or self._group.needs_all_events:
            return None
        parts = (part for pending in self._owed if pending.accepted for part in pending.accepted.parts)
        contents = as_read(content for part in parts for choice in part for content in choice)
        (row,) = self._ledger.session.query(earliest_effective_time(self._services.dialect, self._group, contents))
        earliest: datetime | None = row["earliest"]
        return earliest

    def _run_of(self, step: Step) -> Run:
        rows, effect = self.staged.rows(step.number, self.fresh), self.staged.effect(step.number, self.fresh)
        effect, files = self._net.get(step.number, effect), self._files
        is_held = any(verdict.holds for verdict in self.verdicts) and not self.is_news
        return replace(
            self.clock.run(step.target.label, "held" if is_held else "loaded"),
            deliveries=len(self.fresh),
            rows_read=rows.total(),
            rows_loaded=rows["loaded"],
            rows_filtered=rows["filtered"],
            rows_collapsed=rows["collapsed"],
            rows_rejected=rows["rejected"],
            keys_new=effect.new,
            keys_changed=effect.changed,
            keys_deleted=effect.deleted,
            file_id=files[0] if files else None,
            file_count=len(files),
        )

    @cached_property
    def _files(self) -> list[int]:
        """List the files that have come to the owed deliveries, else those that have left them, else all of theirs."""
        owed = sorted(self._owed, key=lambda pending: pending.slot)
        offered = [one.origin for pending in owed if pending.accepted for one in first_choices(pending.accepted.parts)]
        loaded = [one.origin for pending in owed if pending.applied for one in pending.applied.loaded]
        differing = set(offered) ^ set(loaded)
        return (
            [file_id for file_id in offered if file_id in differing]
            or [file_id for file_id in loaded if file_id in differing]
            or offered
        )


def missing_rows(source: str, path: str) -> str:
    return (
        f"Published lacks rows that were read from {path}. Restore them, or put that file back and "
        f"run `dwa rerun {source}`, or give them up with `dwa deploy --rebuild --discard {source}`"
    )


def _outcome(applied: Applied | None) -> tuple[object, ...] | None:
    """Return all that the rows which a group has of a delivery depend on."""
    if not applied or applied.status != "loaded":
        return None
    return (
        [content.id for content in applied.loaded],
        applied.is_partial,
        applied.definition,
        applied.requests,
        applied.lookups,
    )
