"""Finds what the warehouse really has, which may differ from the ledger after a script or an unfinished deploy."""

from collections.abc import Collection, Iterable
from functools import cached_property

from dwa_core.generate.dialect import Dialect
from dwa_core.generate.statements import Statement, of_kind
from dwa_core.generate.tables import Table
from dwa_core.project.spec.naming import SCHEMAS
from dwa_core.warehouse.interfaces import Session


class ExistingTables:
    """Asks the warehouse about its tables. It is good until the next DDL."""

    def __init__(self, session: Session, dialect: Dialect) -> None:
        self.session, self._dialect, self._macros = session, dialect, dialect.macros("ddl")

    def has(self, table: Table) -> bool:
        return table.full_name.lower() in self._tables

    def columns_of(self, table: Table) -> list[str]:
        """Return a table's column names in lower case, or none if there is no such table."""
        if not self.has(table):
            return []
        return [name.lower() for name in self.session.stream(self._macros.no_rows(table))[0]]

    def has_rows(self, tables: Iterable[Table]) -> bool:
        """Return whether any of the tables has a row that is not merely inferred."""
        own = list(tables)
        return bool(own and self.session.query(self._macros.any_row(own)))

    def count(self, sql: str) -> int:
        """Return the `row_count` that a query selects."""
        return int(self.session.query(sql)[0]["row_count"] or 0)

    def grants_on(self, tables: Collection[Table]) -> list[Statement]:
        """Return the statements that would give others their rights on these tables again."""
        if not tables:
            return []
        access = next(iter(tables)).access
        query = self._dialect.d.grants_on(tables, [*access.readers, *access.unmasked])
        return of_kind("structure", (row["statement"] for row in self.session.query(query))) if query else []

    @cached_property
    def _tables(self) -> set[str]:
        rows = self.session.query(self._macros.catalog(SCHEMAS))
        return {row["name"].removeprefix(self._dialect.schema_prefix) for row in rows}
