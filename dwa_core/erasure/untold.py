"""Erases values from the rows that do not say whose they are, by who has ever had each value.

A dimension on a query may be the only table with a version, so core alone cannot say that. The replaced and retracted
rows of Published count too, as their groups map them.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from dwa_core.erasure.deployed import DeployedTables
from dwa_core.erasure.recording import new_tokens
from dwa_core.erasure.records import as_deliveries, stored_contents, work_name
from dwa_core.erasure.staging import stage
from dwa_core.generate.batch import Replayed
from dwa_core.generate.searches import Searches
from dwa_core.generate.steps import Step
from dwa_core.generate.tables import StoredLevel, Table
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import File
from dwa_core.project.marts.resolved import Origin
from dwa_core.project.resolve.erasing import KeyHolder
from dwa_core.project.resolve.handovers import holders_of
from dwa_core.project.resolve.published import Field
from dwa_core.project.resolve.resolved import Entity, Group
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.source import dotted
from dwa_core.project.spec.types import VARCHAR


def published_origin(source: str, field: Field) -> Origin:
    """Return the origin that stands for a field's column in Published."""
    return Origin("published", f"{source}.{dotted(field.level)}" if field.level else source, field.key)


class UntoldValues:
    """Makes the statements that erase such values. It fills each work table when that is first needed."""

    def __init__(self, ledger: Ledger, searches: Searches, deployed: DeployedTables) -> None:
        self._ledger, self._searches, self._deployed, self._reach = ledger, searches, deployed, searches.reach
        self._sql, self._tables = ledger.dialect.macros("untold"), dict[str, str]()
        self._steps: dict[str, list[Step]] = {}
        self._first_tokens: dict[str, int] = {}

    def by_value(
        self,
        table: Table,
        column: Column,
        origins: Collection[Origin],
        values: Mapping[Origin, Sequence[str]],
        *,
        is_key: bool = False,
        is_copy: bool = False,
        told_by: Sequence[Column] = (),
    ) -> Iterator[str]:
        """Yield the statements for those `values` of a column's origins that no one else has had in any of them.

        In a key, each becomes a token. The rows that have all columns of `told_by` do say whose they are.
        """
        queries = [query for origin in sorted(origins) for query in values.get(origin, ())]
        # A number that is worked out, as a total is, may equal a person's by chance.
        is_telling = column.type == VARCHAR or column.type.has_day or (is_copy and not is_key)
        if not (queries and is_telling) or (told_by and not self._has_untold(table, column, told_by)):
            return
        owners = [found for origin in sorted(origins) if (found := self._owners(origin))]
        for query in (self._sql.only_theirs(query, owners) for query in queries):
            # All tables of a dimension give a value the same token.
            found = self._filled(self._sql.with_tokens(query, self._first_tokens.setdefault(query, *new_tokens(1))))
            yield self._sql.clear_values(table, column, found, is_key, told_by)

    def by_row(
        self, table: Table, column: Column, origin: Origin, row_key: Sequence[Column], new: Sequence[str], is_copy: bool
    ) -> Iterator[str]:
        """Yield the statement for the values that a row of core has had only from the keys of the `new` erasures.

        `row_key` are the table's columns with that row's key. What is no copy goes in all of the row's versions.
        """
        if owners := self._owners(origin):
            found = self._filled(self._sql.theirs_by_row(owners, row_key, new))
            if not is_copy:
                found = self._filled(self._sql.calculated_by_row(table, column, found, owners, row_key))
            yield self._sql.clear_in_rows(table, column, found, row_key)

    def _has_untold(self, table: Table, column: Column, told_by: Sequence[Column]) -> bool:
        """Return whether any row lacks the key that says whose its value is. If none does, nothing is staged."""
        return bool(self._ledger.session.query(self._sql.any_untold(table, column, told_by)))

    def _filled(self, query: str) -> str:
        """Return the name of a work table with a query's rows."""
        if query not in self._tables:
            dialect = self._ledger.dialect
            self._tables[query] = name = work_name(dialect, "values")
            self._ledger.session.query(dialect.macros("erasure").count_rows(name), [dialect.d.work_table(name, query)])
        return self._tables[query]

    def _owners(self, origin: Origin) -> str | None:
        """Return a work table of an origin's values, with the token of each erased key that has had one."""
        entity = self._reach.project.entities.get(origin.table) if origin.layer == "core" else None
        queries = list(self._in_core(entity, origin.column) if entity else self._in_published(origin))
        return self._filled(self._sql.united(queries)) if queries else None

    def _in_published(self, origin: Origin) -> Iterator[str]:
        """Yield the query for the values of a field that no erasure changes, which are all someone else's."""
        if any(origin == published_origin(rule.source, field) for rule in self._reach.rules for field in rule.changed):
            return
        for name, published in self._reach.project.sources.items():
            if published.source.ref in self._deployed.paused:
                continue
            for field in (field for field in published.fields if published_origin(name, field) == origin):
                stored = published.levels[field.level].stored
                for table in (own for _, own in self._deployed.tables_of(published.source.ref) if own.name == stored):
                    rows = self._ledger.dialect.d.stored_rows(StoredLevel.of(table), None)
                    yield self._sql.owners(rows, [], field.stored, [])

    def _in_core(self, entity: Entity, name: str) -> Iterator[str]:
        """Yield the queries for an attribute's values in all versions, and in all rows that its groups have stored."""
        reach, project = self._reach, self._reach.project
        column = next((column for column in entity.columns if column.name == name), None)
        own = [holder for holder in reach.holders if holder.entity is entity]
        holders = [holder for holder in own if column in reach.cleared_by(holder)]
        copies = [copy for copy in reach.copies if copy.target.entity is entity and copy.column == column]
        # Where it is erased for another cause than a key in its row, the person's value would pass for another's.
        is_token = any(holder.columns[place] == column for holder in own for place in holder.tokens)
        is_told = all(any(holder in holders for holder in holders_of(reach, copy)) for copy in copies)
        if not column or is_token or not is_told:
            return
        for target in (target for target in project.targets_of(entity) if name in target.mapped):
            group = project.groups[target.group.name]
            if {entity.ref, group.ref, group.source.ref} & self._deployed.paused.keys():
                continue
            concerned = [holder for holder in holders if holder.concerns(target.mapped)]
            for step in (step for step in self._staged(group) if step.target is target):
                yield self._owned(self._sql.given(step), entity, column, concerned)
            # A version may have kept this from a row of someone else, so only the row that gave it says whose it is.
            if column not in target.keeping:
                versions = self._ledger.dialect.macros("versions").all_of(project.satellite_of(target))
                yield self._owned(versions, entity, column, concerned)

    def _owned(self, rows: str, entity: Entity, column: Column, holders: Sequence[KeyHolder]) -> str:
        searches = [self._searches.in_columns(holder, holder.columns, n) for n, holder in enumerate(holders, 1)]
        return str(self._sql.owners(rows, entity.key, column, searches))

    def _staged(self, group: Group) -> list[Step]:
        """Stage all contents of a group's source, whatever their status, and return the steps that have the rows."""
        if group.name not in self._steps:
            ledger = self._ledger
            ids, files = stored_contents(ledger, group.published.records), ledger.read(File, source=group.source.name)
            is_usable = group.name not in self._deployed.unusable_groups(self._reach.project)
            self._steps[group.name] = list(self._stage(group, as_deliveries(ids, files))) if ids and is_usable else []
        return self._steps[group.name]

    def _stage(self, group: Group, deliveries: Sequence[Replayed]) -> Iterator[Step]:
        """Stage some contents, less those on which a calculation fails, which are found by halving the list."""
        if staged := stage(self._ledger, self._searches, group, deliveries):
            yield from staged.sql.steps
        elif half := len(deliveries) // 2:
            yield from self._stage(group, deliveries[:half])
            yield from self._stage(group, deliveries[half:])
