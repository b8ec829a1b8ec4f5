"""Writes the statements that bring tables from how they are deployed to how they are wanted."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from dwa_core.deploy.changes import Changes
from dwa_core.deploy.current_rows import relocations
from dwa_core.deploy.folders import rewritten_folder
from dwa_core.deploy.table_plan import TablePlan
from dwa_core.deploy.widening import altering, filling_stand_ins, orphaned_keys, stand_in, swapping_in
from dwa_core.errors import DwaError
from dwa_core.generate.ddl import Ddl
from dwa_core.generate.dialect import Dialect
from dwa_core.generate.statements import Statement, Statements, as_statement, of_kind
from dwa_core.generate.tables import ForeignKey, Table, constraint_name
from dwa_core.ledger.ledger import table_of
from dwa_core.ledger.records import CheckResult
from dwa_core.ledger.shapes import Shape
from dwa_core.ledger.views import with_views
from dwa_core.project.spec.engines import Access
from dwa_core.project.spec.naming import SCHEMAS
from dwa_core.project.spec.refs import Ref
from dwa_core.warehouse.interfaces import Folder

Fill = Callable[[Dialect], list[str]]


class SchemaChanges:
    def __init__(self, changes: Changes) -> None:
        self._changes, self._comparison, self.table_plan = changes, changes.comparison, TablePlan(changes)
        self._project, self._existing = self._comparison.project, self._comparison.existing
        deployed = self._comparison.deployed
        self._dialect = self._dialect_with({})
        self._ddl, self._macros, self._can = Ddl(self._dialect), self._dialect.macros("ddl"), self._dialect.can
        self._deployed_keys = {
            (table.schema, key.name): (table.name, key)
            for shape in deployed.values()
            for table in shape.tables
            for key in table.foreign
        }
        staying = {ref: shape for ref, shape in deployed.items() if ref not in changes.rebuilt}
        applied = {ref: self._continued_shape(ref, shape) for ref, shape in changes.applied.items()}
        self.shapes = with_views(staying | applied, self._dialect)
        """These are all shapes as they will be. The views of one that waits follow the tables of others."""
        disturbed = {*self.table_plan.dropped, *self.table_plan.lost_columns, *self.table_plan.detached}
        self.due = [
            ref
            for ref, shape in self.shapes.items()
            if shape.tables
            and (
                ref in changes.rebuilt
                or ref not in deployed
                or shape.tables != deployed[ref].tables
                or any(table.full_name in disturbed for table in shape.tables)
            )
        ]
        self._relocations = list(relocations(changes, self.shapes))
        self.remade = [widening for widening in self.table_plan.widened if widening.needs_stand_in(self._dialect)]

    def statements(self, fill: Fill | None = None, before_swap: Statements = ()) -> Iterator[str | Statement]:
        """Give the statements that change the tables, with those of `fill`, which writes the rebuilt ones.

        Where DDL commits, `fill` writes stand-ins, and `before_swap` follows it.
        """
        table_plan = self.table_plan
        if fill and self._can.ddl_commits:
            yield from self._aside(fill)
            yield from before_swap
            yield from self._swap()
        else:
            yield from self._changed({})
            yield from (
                self._macros.clear(table) for name, table in table_plan.refilled.items() if name in table_plan.kept
            )
            yield from fill(self._dialect) if fill else ()
        yield from (statement for own in self._relocations for statement in own.copying(self._dialect))
        yield from (
            statement for ref in self.due if ref not in self._changes.waiting for statement in self._new_defaults(ref)
        )

    def of(self, ref: Ref) -> list[str]:
        """Return the DDL of one definition, for a plan."""
        own = (
            {table.full_name for table in self._comparison.deployed[ref].tables}
            if ref in self._comparison.deployed
            else set()
        )
        widened = [
            widening
            for widening in self.table_plan.widened
            if widening.old.full_name in own and not widening.old.is_folder
        ]
        remade = [widening for widening in widened if widening in self.remade]
        statements = [
            *self._ddl.drop(table for name, table in self.table_plan.dropped.items() if name in own),
            *self._dropping_columns(own, is_checked=False),
            *altering([widening for widening in widened if widening not in remade], [], self._dialect),
            *filling_stand_ins(remade, self._dialect),
            *swapping_in([widening.new for widening in remade], [], self._dialect),
            *(self._ddl.statements(self.shapes[ref].tables, self.table_plan.kept) if ref in self.due else []),
        ]
        return [as_statement(statement).sql for statement in statements]

    def folders(self) -> list[Folder]:
        """Return the folders of Published as they are to be, on an engine that keeps those."""
        zoned, found = {widening.old.full_name: widening for widening in self.table_plan.widened if widening.zones}, []
        for ref in (ref for ref in self._changes.applied if ref.kind == "source" and self._can.keeps_files):
            own = [table for table in self.shapes[ref].tables if table.is_folder]
            for table in own:
                if widening := zoned.get(table.full_name):
                    found.append(
                        rewritten_folder(widening.old, widening.new, self._dialect, widening.values(self._dialect))
                    )
                else:
                    is_emptied = table.full_name in self.table_plan.dropped
                    found.append(Folder(table.name, own[0].name, None if is_emptied else table.name))
        return found

    def tidy(self, *, is_filled: bool) -> list[str | Statement]:
        """Return the statements that clear away what the ledger no longer names."""
        moved = (statement for own in self._relocations for statement in own.tidying(self._dialect))
        return [*moved, *self._ddl.drop(map(stand_in, self.table_plan.refilled.values() if is_filled else ()))]

    def _dialect_with(self, aside: dict[tuple[str, str], str]) -> Dialect:
        warehouse, unknown = self._comparison.services.warehouse, self._comparison.probes.unknown_types
        return (
            Dialect(
                warehouse.dialect, warehouse.published_location, aside, unknown, schema_prefix=warehouse.prefix.text
            )
            if aside or unknown
            else self._comparison.dialect
        )

    def _aside(self, fill: Fill) -> Iterator[str | Statement]:
        refilled = self.table_plan.refilled.values()
        yield from self._ddl.drop(map(stand_in, refilled))
        yield from self._ddl.statements(map(stand_in, refilled))
        yield from fill(self._dialect_with({(table.schema, table.name): stand_in(table).name for table in refilled}))

    def _swap(self) -> Iterator[str | Statement]:
        replaced = {
            name: stand_in(table) for name, table in self.table_plan.refilled.items() if name in self.table_plan.dropped
        }
        yield from self._changed(replaced)
        for name, table in self.table_plan.refilled.items():
            if not self._can.has_transactions:
                yield self._macros.copy_rows(table, stand_in(table), "OVERWRITE")
            elif name not in replaced:
                yield from (self._macros.clear(table), self._macros.copy_rows(table, stand_in(table), "INTO"))

    def _changed(self, made_from: dict[str, Table]) -> Iterator[str | Statement]:
        d, table_plan, access = self._dialect.d, self.table_plan, Access.of(self._project.settings.target)
        tables = [table for ref in self.due for table in self.shapes[ref].tables]
        orphans = orphaned_keys(table_plan.kept.values(), set(table_plan.dropped))
        replaces_views = bool(self._comparison.deployed) and not self._can.binds_views
        remade = [] if self._can.ddl_commits else [widening.new for widening in self.remade]
        grants = self._existing.grants_on(
            [
                *remade,
                *(
                    table
                    for table in tables
                    if table.full_name in table_plan.dropped or (table.query and replaces_views)
                ),
            ]
        )
        left_behind, stale = self._left_behind(tables)
        return iter(
            [
                *of_kind("structure", (d.drop_foreign_key(table, key.name) for table, key in orphans)),
                *of_kind("structure", map(self._detaching, table_plan.detached.values())),
                *self._ddl.drop(
                    [*(table for name, table in table_plan.dropped.items() if name not in made_from), *stale]
                ),
                *self._dropping_columns(table_plan.lost_columns, is_checked=self._can.ddl_commits),
                *self._widening(),
                *self._ddl.statements(tables, table_plan.kept | left_behind, made_from),
                *(
                    statement
                    for own in tables
                    if own.full_name in made_from
                    for statement in self._ddl.unmasking(own, table_plan.dropped[own.full_name])
                ),
                *of_kind("structure", (d.add_foreign_key(table, key.name, key, False) for table, key in orphans)),
                *self._ddl.schema_grants(SCHEMAS, (*access.readers, *access.unmasked)),
                *self._granting_check_results(access),
                *grants,
            ]
        )

    def _granting_check_results(self, access: Access) -> list[Statement]:
        """Return the grants on the checks' results. Their samples are masked, so every reader may have them."""
        results = table_of(CheckResult)
        earlier = [table.access for shape in self._comparison.deployed.values() for table in shape.tables]
        roles = {role for other in earlier for role in (*other.readers, *other.unmasked)}
        gone = sorted(roles - {*access.readers, *access.unmasked})
        revoked = (self._dialect.d.revoke(results, role) for role in gone)
        granted = (self._dialect.d.grant(results, role, None) for role in (*access.readers, *access.unmasked))
        return of_kind("structure", [*revoked, *granted])

    def _detaching(self, view: Table) -> str:
        """Return the statement that makes a view stand on nothing. It keeps its grants, and others' views on it."""
        return str(
            self._dialect.d.create_view(replace(view, query=self._dialect.macros("views").no_rows(view.columns)))
        )

    def _dropping_columns(self, names: Iterable[str], *, is_checked: bool) -> list[Statement]:
        """Return the statements that drop lost columns. Where DDL commits, an earlier try may have dropped some."""
        statements = []
        for name in (name for name in names if name in self.table_plan.lost_columns):
            table, lost = self.table_plan.kept[name], self.table_plan.lost_columns[name]
            present = self._existing.columns_of(table) if is_checked else [column.name.lower() for column in lost]
            statements += [
                self._dialect.d.drop_column(table, column) for column in lost if column.name.lower() in present
            ]
        return of_kind("once", statements)

    def _widening(self) -> Iterator[str | Statement]:
        """Give the statements that widen columns. Where DDL commits, an earlier stage has remade the tables."""
        altered = [
            widening
            for widening in self.table_plan.widened
            if widening not in self.remade and not widening.old.is_folder
        ]
        yield from altering(altered, self.table_plan.kept.values(), self._dialect)
        if self.remade and not self._can.ddl_commits:
            tables = [widening.new for widening in self.remade]
            yield from filling_stand_ins(self.remade, self._dialect)
            yield from swapping_in(tables, self.table_plan.kept.values(), self._dialect)
            yield from self._ddl.drop(map(stand_in, tables))

    def _new_defaults(self, ref: Ref) -> Iterator[str]:
        """Give each new `Target` column its default, as a refresh keeps whatever such a column has."""
        table = self.shapes[ref].table("mart")
        if table and (old := self.table_plan.kept.get(table.full_name)):
            known, default = {column.name for column in old.columns}, self._dialect.macros("marts").default
            new = (
                technical for technical in self._project.marts[ref.name].technical if technical.column.name not in known
            )
            if values := {technical.column.name: default(technical) for technical in new if technical.mode == "Target"}:
                yield self._macros.set_columns(table, values)

    def _continued_shape(self, ref: Ref, shape: Shape) -> Shape:
        """Return a wanted shape with its removed fields and lists, whose stored rows still need types and masks."""
        tables = [self._continued(self._with_free_key_names(table)) for table in shape.tables]
        old = self._comparison.deployed.get(ref)
        roles = {table.role for table in tables}
        idle = [table for table in old.tables if table.role not in roles and table.role[0] == "stored"] if old else []
        return shape.with_tables(tables + idle)

    def _with_free_key_names(self, table: Table) -> Table:
        """Return a table whose foreign keys have names that no others in its schema have.

        A key's name outlasts a rename, so a new table or column under the old name would give its own the same.
        """

        def named(key: ForeignKey) -> ForeignKey:
            while self._deployed_keys.get((table.schema, key.name), (table.name, key)) != (table.name, key):
                key = replace(key, name=constraint_name("fk", table.name, (key.name,)))
            return key

        return replace(table, foreign=tuple(map(named, table.foreign))) if table.foreign else table

    def _continued(self, table: Table) -> Table:
        """Return a wanted table with the columns that it has already first, and the names that its keys have."""
        old = self.table_plan.kept.get(table.full_name)
        if not old or (table.query and not self._can.binds_views):
            return table
        wanted = {column.name: column for column in table.columns}
        columns = tuple(({column.name: column for column in old.columns} | wanted).values())
        classes = {name: column_classes for name, column_classes in old.classes.items() if name not in wanted} | dict(
            table.classes
        )
        foreign = tuple(
            next(foreign_key for foreign_key in (*old.foreign, key) if foreign_key == key) for key in table.foreign
        )
        return replace(table, columns=columns, classes=classes, foreign=foreign)

    def _left_behind(self, tables: list[Table]) -> tuple[dict[str, Table], list[Table]]:
        """Find the tables that a script or an unfinished deploy has made: those to take over, and those to make again.

        A script has only estimates for a mart's types.
        """
        found, stale = {}, []
        for table in tables:
            if table.is_folder or table.full_name in self.table_plan.kept or table.full_name in self.table_plan.dropped:
                continue
            if not (names := self._existing.columns_of(table)):
                continue
            if names != [column.name.lower() for column in table.columns]:
                raise DwaError(f"The warehouse has a {table.full_name} that DWA did not make. Rename one of the two.")
            if (
                table.owner
                and self._comparison.probes.answers.get(table.owner.name)
                and table.owner.kind == "mart"
                and not self._existing.has_rows([table])
            ):
                stale.append(table)
            else:
                found[table.full_name] = Table(table.schema, table.name, "", table.columns, table.query)
        return found, stale
