"""Refreshes a mart: the keys that its inputs have logged, or all of it."""

from collections.abc import Iterator
from dataclasses import replace

from dwa_core.errors import DwaError, TransientError
from dwa_core.followups.recording import FollowUpRun
from dwa_core.generate.marts import MartSql, Refresh
from dwa_core.ledger.commit import Restamp
from dwa_core.ledger.contents import packed
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.masking import safe_error
from dwa_core.ledger.records import TaskRun
from dwa_core.project.marts.resolved import Mart
from dwa_core.project.spec.source import MASK
from dwa_core.warehouse.interfaces import Row


def run_mart(run: FollowUpRun, failure: str | None) -> TaskRun:
    """Refresh a mart, and record how that went. With `failure`, only record that."""
    services = run.services
    if not failure:
        try:
            with services.ledger() as ledger, ledger.session.limited(run.node.spec.timeout):
                return _MartRefresh(run, services.project.marts[run.node.name], ledger).commit()
        except TransientError:
            raise
        except DwaError as error:
            failure = safe_error(services.project, error)
    result = run.task_run("", failure)
    run.record(result, {"logs": None} if _must_rewrite(run) else {})
    return result


def _must_rewrite(run: FollowUpRun) -> bool:
    """Return whether every row must be written anew, whatever the inputs have logged."""
    before, claim = run.before, run.claim
    is_redefined = before.definition not in (None, claim.definition)
    return (
        before.logs is None
        or is_redefined
        or before.requests != claim.own.requests
        or claim.own.repair_from is not None
    )


class _MartRefresh:
    """This is one refresh of a mart. It works out first which keys need looking at."""

    def __init__(self, run: FollowUpRun, mart: Mart, ledger: Ledger) -> None:
        self._run, self._mart, self._project, self._ledger = run, mart, run.services.project, ledger
        logs = {hop.entity.ref: self._project.change_log(hop.entity) for hop in mart.hops}
        logs |= {role.dimension.ref: role.dimension.moved for role in mart.roles}
        # These were read before any row is: a load that commits later has a later stamp.
        self._inputs, taken_up = {ref: run.standings.stamps_of(ref) for ref in logs}, run.before.taken_up
        seen_of = {
            ref: taken_up.get(ref, 0) for ref, stamps in self._inputs.items() if stamps.stamp != taken_up.get(ref, 0)
        }
        is_whole = _must_rewrite(run) or any(stamp < self._inputs[ref].logged_since for ref, stamp in seen_of.items())
        seen = {logs[ref]: stamp for ref, stamp in seen_of.items()}
        # Where it is not known which definition gave its rows, as after an upgrade, they are all compared.
        is_narrow = (
            bool(mart.hops)
            and not is_whole
            and run.before.definition is not None
            and all(hop.is_loaded for hop in mart.hops)
            and all(role.hop or role.dimension.moved not in seen for role in mart.roles)
        )
        self._refresh = Refresh(run.run_id, run.started_at, is_whole, is_narrow, seen)
        # With nothing logged, only a dimension's inferred members can differ.
        self._is_idle = is_narrow and not seen and not mart.is_snapshot
        if self._is_idle and mart.surrogate:
            sql = MartSql(ledger.dialect, self._project, mart, self._refresh)
            (counts,) = ledger.session.query(sql.forecast(), sql.stage_wanted())
            self._is_idle, has_kept = not counts["keys_count"], bool(counts["kept_count"])
        else:
            has_kept = mart.may_keep_versions and bool(
                ledger.session.query(ledger.dialect.macros("dimensions").any_kept(mart))
            )
        self._refresh = replace(self._refresh, has_kept_versions=has_kept)
        if mart.is_snapshot:
            groups = [target.group for target in self._project.targets_of(mart.hops[0].entity)]
            (reach,) = ledger.session.query(ledger.dialect.macros("periods").reach(mart, groups, is_whole))
            self._refresh = replace(self._refresh, **reach)
        self._sql = MartSql(run.services.dialect, self._project, mart, self._refresh)

    def commit(self) -> TaskRun:
        ledger, run, is_whole = self._ledger, self._run, self._refresh.is_whole
        if source := self._sql.stage_source():
            bad_keys = ledger.session.query(self._sql.first_bad_key(), source)
            if bad_keys:
                raise DwaError(self._bad_key(bad_keys[0]))
        nothing = [{"keys_count": 0, "moved_count": 0}]
        (counts,) = nothing if self._is_idle else ledger.session.query(self._sql.counts(), list(self._sql.stage()))
        has_moved = bool(counts["moved_count"]) or run.claim.own.repair_from is not None
        stamps = [(ref.kind, ref.name, stamps.stamp) for ref, stamps in self._inputs.items()]
        progress: dict[str, object] = {"logs": packed(stamps)}
        if not (
            is_whole or counts["keys_count"] or run.inputs != run.before.seen or run.before.is_scheduled(run.started_at)
        ):
            progress["stamp"] = run.before.stamp  # Nothing has come and nothing differs, so nothing need follow.
        logging = self._log_members() if has_moved and not is_whole else []
        results: list[TaskRun] = []

        def statements() -> Iterator[str]:
            yield from logging
            if counts["moved_count"]:
                yield from self._sql.write_members()
            if is_whole or counts["keys_count"]:
                yield from self._sql.write_rows()
            results.append(
                run.task_run(f"Refreshed {'all' if is_whole else format(counts['keys_count'], ',')} of its keys.")
            )
            yield from run.recording(results[0], progress)

        restamp = Restamp([self._mart.ref] * has_moved, [self._mart.ref] * bool(logging))
        ledger.commit(statements(), run.claim, repair_from=0, restamp=restamp)
        return results[0]

    def _log_members(self) -> list[str]:
        """Return the statements that tell the dimension's facts which members' versions change."""
        mart, progress = self._mart, self._run.standings.progress
        if not (seen := [progress[fact.name].taken_up.get(mart.ref, 0) for fact, _ in self._project.uses_of(mart)]):
            return []
        return self._sql.log(self._run.claim.own.stamp + 1, min(seen))

    def _bad_key(self, row: Row) -> str:
        mart = self._mart
        names = ", ".join(column.name for column in mart.key_columns)
        if None in row.values():
            return f"its query gives a row with no {names}. Leave such rows out with WHERE"
        shown = ", ".join(
            MASK if part.classes.is_sensitive else text[:80] for part, text in zip(mart.key, row.values(), strict=True)
        )
        if mart.start:
            return f"its query gives {names} = {shown} twice with one start date. Keep one of those rows"
        hint = ", or override RowStartDate so that they are versions" if mart.surrogate else ""
        return f"its query gives more than one row for {names} = {shown}. Keep one, or add to the key{hint}"
