"""Finds the follow-ups, and the views of others, that name a table or a column which a deploy takes away."""

import re
from collections.abc import Iterator

from dwa_core.deploy.changes import Changes
from dwa_core.deploy.table_plan import TablePlan
from dwa_core.frozen import frozen
from dwa_core.generate.tables import Table
from dwa_core.project.spec.followup import Task
from dwa_core.project.spec.refs import Ref


@frozen
class Breakage:
    """Names a table or a column as SQL knows it today, and says what happens to it."""

    definition: Ref
    table: str
    column: str | None
    change: str
    is_gone: bool
    """If this is true, the name means nothing afterwards."""
    is_rename: bool = False

    def is_named_in(self, sql: str, prefix: str = "") -> bool:
        text = re.sub(r'["`\[\]]', "", sql.lower())
        has_table = re.search(rf"\b{re.escape(prefix + self.table.lower())}\b", re.sub(r"\s*\.\s*", ".", text))
        return bool(has_table and (not self.column or re.search(rf"\b{re.escape(self.column.lower())}\b", text)))

    def __str__(self) -> str:
        return f"{self.table}{f'.{self.column}' if self.column else ''}, which {self.change}"


class Dependents:
    def __init__(self, changes: Changes, table_plan: TablePlan) -> None:
        self._comparison, self._table_plan = changes.comparison, table_plan
        self._widened = {
            widening.old.full_name: {old.name for old, _ in widening.columns} for widening in table_plan.widened
        }
        self._wanted = {
            (table.full_name.lower(), name.lower())
            for shape in self._comparison.wanted.values()
            for table in shape.tables
            for name in ("", *(column.name for column in table.columns))
        }
        """This has each table with each of its columns, and with an empty name for the table itself."""
        self._breakages = list(self._find())

    def follow_ups(self) -> Iterator[tuple[Ref, Breakage]]:
        """Give each task, check and mart whose SQL would break, with the first cause."""
        for node in self._comparison.project.graph.nodes.values():
            if isinstance(node.spec, Task):
                sql = node.command if node.spec.runner == "sql" else None
            else:
                sql = getattr(node.spec, "sql", None)
            named = (breakage for breakage in self._breakages if sql and breakage.is_gone and breakage.is_named_in(sql))
            if first := next(named, None):
                yield node.ref, first

    def views(self) -> Iterator[tuple[str, Breakage]]:
        """Give each view of others that would break or, where views hold on to their tables, stand in the way."""
        comparison, binds = self._comparison, self._comparison.dialect.can.binds_views
        breakages = [
            breakage for breakage in self._breakages if (not breakage.is_rename if binds else breakage.is_gone)
        ]
        if not breakages:
            return
        prefix = comparison.dialect.schema_prefix
        own = {prefix + table.full_name.lower() for ref in comparison.deployed for table in comparison.as_stored(ref)}
        for row in comparison.existing.session.query(comparison.dialect.d.views()):
            if (name := f"{row['view_schema']}.{row['view_name']}").lower() not in own:
                yield from (
                    (name, breakage)
                    for breakage in breakages
                    if breakage.is_named_in(row["view_definition"] or "", prefix)
                )

    def blocking(self) -> dict[Ref, str]:
        """Say why for each definition that the engine would refuse to change."""
        views = self.views() if self._comparison.dialect.can.binds_views else ()
        return {
            breakage.definition: f"in {breakage.definition}, the view {name} stands on {breakage}. "
            "Drop that view, deploy, and make it again."
            for name, breakage in views
        }

    def _find(self) -> Iterator[Breakage]:
        comparison, table_plan = self._comparison, self._table_plan
        changed = {*table_plan.dropped, *table_plan.lost_columns, *self._widened}
        for ref, shape in comparison.deployed.items():
            if comparison.renames.rounds or any(table.full_name in changed or table.query for table in shape.tables):
                for table, stored in zip(shape.tables, comparison.as_stored(ref), strict=True):
                    yield from self._of_table(ref, table, stored)

    def _of_table(self, ref: Ref, table: Table, stored: Table) -> Iterator[Breakage]:
        """Yield what happens to one table and its columns. `stored` is that table under the names that it has now."""
        comparison, name, is_dropped = self._comparison, stored.full_name, table.full_name in self._table_plan.dropped
        if is_dropped:
            is_gone = (name.lower(), "") not in self._wanted
            yield Breakage(ref, name, None, "is dropped" if is_gone else "is made again", is_gone)
        elif table.name.lower() != stored.name.lower():
            yield Breakage(ref, name, None, f"becomes {table.full_name}", is_gone=True, is_rename=True)
        is_replaced_view = table.query and comparison.differences.get(ref) and not comparison.dialect.can.binds_views
        lost = self._table_plan.lost_columns.get(table.full_name, ())
        for column, was in zip(table.columns, stored.columns, strict=True):
            is_gone = (table.full_name.lower(), column.name.lower()) not in self._wanted
            if column.name.lower() != was.name.lower():
                yield Breakage(ref, name, was.name, f"becomes {column.name}", is_gone=True, is_rename=True)
            if column in lost or (is_gone and (is_dropped or is_replaced_view)):
                yield Breakage(ref, name, was.name, "is dropped" if is_gone else "is made again", is_gone)
            elif column.name in self._widened.get(table.full_name, ()):
                yield Breakage(ref, name, was.name, "gets a wider type", is_gone=False)
