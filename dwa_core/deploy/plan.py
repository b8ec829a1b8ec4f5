"""Lists what a deploy would change, why, and what that would break or lose."""

from collections.abc import Callable, Iterator
from typing import Literal

from dwa_core.deploy.changes import Changes, Consent
from dwa_core.deploy.comparison import Comparison
from dwa_core.deploy.dependents import Breakage
from dwa_core.deploy.deploy import require_environment
from dwa_core.deploy.reading import readable_ledger
from dwa_core.deploy.renames import moving
from dwa_core.deploy.review import Review
from dwa_core.deploy.sealed import SealedHistory
from dwa_core.deploy.sources import SourceChanges
from dwa_core.deploy.structure import SchemaChanges
from dwa_core.frozen import frozen
from dwa_core.ledger.needs import Need
from dwa_core.ledger.services import Services
from dwa_core.project.spec.refs import Ref

Kind = Literal["addition", "rename", "widening", "update", "rebuild", "removal", "error", "discard", "break", "note"]
_MOST_REASONS = 5


@frozen
class Change:
    name: str
    kind: Kind
    """`rebuild` and `removal` wait for `dwa deploy --rebuild`. The last four tell what else a deploy would meet: SQL
    that the engine refuses, the only copy of something, a task, check or view that stops working, and files."""
    detail: str
    rows: int
    """This counts the rows that it reads from Published, or from files."""
    sql: list[str]


def plan(services: Services, then: Callable[[Review], None] = lambda _: None) -> list[Change]:
    """List the changes. `then` gets the review that found them, if one was needed, while its sessions are open."""
    with readable_ledger(services) as (ledger, header), services.warehouse.session() as session:
        require_environment(services.project, header)
        if header and header.fingerprint == services.fingerprint and not ledger.paused():
            return []
        summaries = ledger.session.query(ledger.macros.source_summaries()) if header else []
        review = Review(Comparison(services, ledger if header else None, session), Consent())
        changes = list(_Plan(review, {summary["source"]: summary["rows_read"] for summary in summaries}).changes())
        then(review)
        return changes


class _Plan:
    def __init__(self, review: Review, rows: dict[str, int]) -> None:
        self._review, self._comparison, self._rows = review, review.comparison, rows
        # Without consent, an addition is only that: it takes no rebuild unless it has been found not to suit.
        self._changes: Changes = review.intended
        self._unasked = Review(self._comparison, None).intended
        self._structure = SchemaChanges(self._changes)

    def changes(self) -> Iterator[Change]:
        comparison, review = self._comparison, self._review
        for ref in comparison.wanted | comparison.deployed:
            if found := self._change(ref):
                yield Change(str(ref), *found, self._sql(ref))
        broken = {
            ref: f"its SQL names {breakage}"
            for ref, breakage in review.dependents.follow_ups()
            if ref.kind == "task" or not breakage.column
        }
        broken |= comparison.probes.broken_checks()
        others: list[tuple[object, Kind, object]] = [
            *((loss.subject, "discard", loss) for loss in review.losses(self._changes)),
            *((ref, "break", why) for ref, why in broken.items() if ref not in self._changes.paused),
            *(
                (f"view {name}", "break", self._of_view(breakage))
                for name, breakage in dict(review.dependents.views()).items()
            ),
            *((ref, "note", note) for ref, note in SourceChanges(self._changes, review.contents).notes()),
            *((ref, "note", note) for ref, note in SealedHistory(self._changes).notes()),
            *(
                (ref, "note", f"{why} That is no fault if a task makes what it needs.")
                for ref, why in comparison.probes.unasked.items()
            ),
        ]
        yield from (
            Change(str(name), kind, str(detail).removeprefix(f"in {name}, "), 0, []) for name, kind, detail in others
        )

    def _change(self, ref: Ref) -> tuple[Kind, str, int] | None:
        comparison, changes = self._comparison, self._changes
        old, new = comparison.deployed.get(ref), comparison.wanted.get(ref)
        source = ref if ref.kind == "source" else new.needs[0] if new and ref.kind == "group" else None
        rows = self._rows.get(comparison.renames.former(source).name, 0) if source else 0
        if pause := changes.paused.get(ref):
            return "error", pause.reason.removeprefix(f"in {ref}, "), 0
        if not new:
            tables = ", ".join(table.full_name for table in old.tables) if old else ""
            detail = "its rows stay in Published" if source else f"the project no longer owns {tables}, to be dropped"
            return ("removal", detail, 0) if tables else ("update", "it was removed", 0)
        if not old:
            return ("addition", "it is new", rows) if new.tables else None
        paused = comparison.definitions[ref]
        if paused.pause == "addition":
            return "rebuild", (paused.reason or "").removeprefix(f"in {ref}, "), rows
        if ref in self._unasked.waiting & changes.rebuilt:
            cause = self._unasked.paused[ref].reason.partition(", which")[0]
            together = f"it is affected by another change: {cause}"
            return "rebuild", changes.causes.get(ref, together), rows
        return self._in_place(ref, rows)

    def _in_place(self, ref: Ref, rows: int) -> tuple[Kind, str, int] | None:
        comparison = self._comparison
        differences = [
            difference
            for difference in comparison.differences[ref]
            if difference.need > Need.METADATA and not difference.is_new_name
        ]
        is_migrated = comparison.deployed[ref].is_migrated
        differences = [
            difference for difference in differences if difference.old or difference.fact.is_type or not is_migrated
        ]
        renames = self._renames(ref)
        reasons = [*renames, *map(str, sorted(differences, key=lambda difference: not difference.fact.is_type))]
        detail = "; ".join(reasons[:_MOST_REASONS]) + (
            f"; and {len(reasons) - _MOST_REASONS} more" if reasons[_MOST_REASONS:] else ""
        )
        if any(difference.need >= Need.REFILL for difference in differences):
            return "update" if all(difference.old for difference in differences) else "addition", detail, rows
        if differences or any(
            widening.new in comparison.wanted[ref].tables
            or widening.old.full_name in {own.full_name for own in comparison.deployed[ref].tables}
            for widening in self._structure.table_plan.widened
        ):
            return "widening", detail or "its columns get wider types", 0
        if renames:
            return "rename", detail, 0
        if is_migrated:
            return "update", "it moves to the new format" + ", and its rows are compared once" * (ref.kind == "mart"), 0
        return ("update", "descriptions, classifications, grants or views", 0) if ref in self._structure.due else None

    def _renames(self, ref: Ref) -> list[str]:
        renames = self._comparison.renames
        own = [f"it was {renames.former(ref).name}"] if renames.former(ref) != ref else []
        own += [f"{new} was {old.name}" for old, new in renames.names.items() if old.owner == renames.former(ref)]
        moves = (move for round_ in renames.rounds for move in round_.moves if move.definition == ref)
        is_moved = any(
            move.columns or (move.old.name != move.new.name and move.old.role[0] not in ("current", "past"))
            for move in moves
        )
        return own or ["its tables follow a new name, or the naming settings"] * is_moved

    def _sql(self, ref: Ref) -> list[str]:
        comparison = self._comparison
        moves = ([move for move in own.moves if move.definition == ref] for own in comparison.renames.rounds)
        return [
            *(statement.sql for own in moves for statement in moving(own, comparison.dialect)),
            *self._structure.of(ref),
        ]

    def _of_view(self, breakage: Breakage) -> str:
        blocks = " The change waits until that view is dropped." if self._comparison.dialect.can.binds_views else ""
        return f"it stands on {breakage}.{blocks}"
