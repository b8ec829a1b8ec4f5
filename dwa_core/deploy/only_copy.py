"""Counts what a deploy would take from marts and from tables that no group loads, and that nothing could give again."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from dwa_core.deploy.changes import Changes
from dwa_core.deploy.table_plan import TablePlan
from dwa_core.frozen import frozen
from dwa_core.generate.tables import Table
from dwa_core.ledger.followup_facts import QUERY
from dwa_core.project.marts.technical import is_technical, technical_identity
from dwa_core.project.spec.configurations import IS_DELETED
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.types import BOOLEAN
from dwa_core.wording import counted


@frozen
class Loss:
    """Describes the only copy of something, which goes only if a person names its subject."""

    subject: Ref
    what: str
    fix: str

    def __str__(self) -> str:
        return f"{self.what}. {self.fix}, or give them up with `dwa deploy --rebuild --discard {self.subject.name}`."


def lost_rows(changes: Changes, table_plan: TablePlan) -> Iterator[Loss]:
    """Yield what the rebuilt marts and objects would lose for good."""
    comparison = changes.comparison
    for ref in sorted(changes.rebuilt & comparison.deployed.keys()):
        if ref.kind == "mart":
            yield from _MartLosses(changes, table_plan, ref).find()
        elif ref.kind == "object" and not table_plan.is_loaded(ref, comparison.deployed):
            yield from _filled_by_other_means(changes, table_plan, ref)


def _filled_by_other_means(changes: Changes, table_plan: TablePlan, ref: Ref) -> Iterator[Loss]:
    comparison = changes.comparison
    table = comparison.deployed[ref].table("core")
    if table and (table.full_name in table_plan.dropped or table.full_name in table_plan.refilled):
        sql = comparison.dialect.macros("ddl").count_rows(comparison.renames.as_stored(ref, table))
        if count := comparison.existing.count(sql):
            yield Loss(
                ref,
                f"{table.full_name} has {counted(count, 'row')} that no group could load again",
                "Copy them aside and empty it first",
            )


class _Question(NamedTuple):
    """Pairs a query that counts what would be lost with the words to tell of it."""

    sql: str
    noun: str
    what: str
    fix: str = "Undo that change (a new name needs renamedFrom)"


class _MartLosses:
    def __init__(self, changes: Changes, table_plan: TablePlan, ref: Ref) -> None:
        self._comparison, self._table_plan, self._ref = changes.comparison, table_plan, ref
        self._shape, self._sql = self._comparison.deployed[ref], self._comparison.dialect.macros("only_copy")
        self._stored = {table.role[0]: table for table in self._comparison.as_stored(ref)}
        self._mart, self._members = self._stored["mart"], self._stored.get("members")
        self._unguarded = {
            (difference.fact.key, difference.fact.column)
            for difference in self._comparison.differences.get(ref, ())
            if difference.old and difference.old.guards_only_copy
        }
        """These settings kept an only copy safe, and now change."""

    def find(self) -> Iterator[Loss]:
        for sql, noun, what, fix in self._questions():
            if count := self._comparison.existing.count(sql):
                yield Loss(self._ref, f"{self._ref} would lose {counted(count, noun)} {what}", fix)

    def _questions(self) -> Iterator[_Question]:
        is_dropped = self._shape.tables[0].full_name in self._table_plan.dropped
        yield from self._of_target_columns(is_dropped=is_dropped)
        if not self._members or self._shape.value_of("marts.kind") == ("date",):
            return
        if is_dropped:
            yield _Question(self._sql.keys(self._members), "version", "with the keys that facts and reports refer to")
        else:
            yield from self._of_past_values()

    def _of_target_columns(self, *, is_dropped: bool) -> Iterator[_Question]:
        shape, lost, mode = self._shape, self._lost("mart"), "configurations.dimAttribute"
        for column in self._mart.columns:
            ref = self._ref.column(column.identity)
            is_lost = is_dropped or column.identity in lost or (mode, ref) in self._unguarded
            if is_lost and shape.value_of(mode, (ref,)) == ("Target",):
                (default,) = shape.value_of("configurations.default", (ref,)) or ("[null]",)
                sql = self._sql.written(self._mart, column, json.loads(str(default))[0])
                yield _Question(sql, "value", f"that tasks wrote to {column.name}")

    def _of_past_values(self) -> Iterator[_Question]:
        is_query, lost = self._shape.value_of("marts.from") == QUERY, self._lost("mart")
        for column in (column for column in self._mart.columns if is_query and not is_technical(column.identity)):
            if column.identity in lost:
                sql = self._sql.past_values(self._mart, self._members, column, self._deleted_flag())
                yield _Question(sql, "past value", f"of {column.name}")
            elif ("marts.columns.changeType", self._ref.column(column.identity)) in self._unguarded:
                sql = self._sql.overwritten(self._mart, self._members, column)
                yield _Question(sql, "past value", f"of {column.name}", "Keep it of type 2")
        if kept := self._stored.get("kept"):
            for column in kept.columns:
                if column.identity in self._lost("kept") and not is_technical(column.identity):
                    yield _Question(self._sql.values(kept, column), "past value", f"of {column.name}")

    def _lost(self, role: str) -> set[str]:
        table: Table | None = self._shape.table(role)
        return (
            {column.identity for column in self._table_plan.lost_columns.get(table.full_name, ())} if table else set()
        )

    def _deleted_flag(self) -> str | None:
        flags = (column for column in self._mart.columns if column.identity == technical_identity(IS_DELETED))
        return next((column.name for column in flags if column.type == BOOLEAN), None)
