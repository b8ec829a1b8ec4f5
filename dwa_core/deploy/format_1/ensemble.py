"""Turns the satellites, hubs and links of format 1, which were tables, into views of current and past versions."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from hashlib import sha256

from dwa_core.deploy.existing import ExistingTables
from dwa_core.generate.ddl import Ddl
from dwa_core.generate.dialect import Dialect
from dwa_core.generate.statements import Statement, of_kind
from dwa_core.generate.tables import A_VIEW, Table, version_tables
from dwa_core.ledger.shapes import Shape
from dwa_core.project.spec.refs import Ref

_NOW_VIEWS = ("satellite", "hub", "link")


def with_version_tables(shape: Shape, shapes: Mapping[Ref, Shape]) -> Shape:
    """Give each satellite a current table of its own. The deploy that follows names them, and moves rows into core."""
    tables: list[Table] = []
    for table in shape.tables:
        if table.role[0] == "satellite" and table.owner:
            refs = shapes[table.owner].value_of("models.attributes.businessKey") or ()
            key = tuple(
                column.name for ref in refs for column in table.columns if table.owner.column(column.identity) == ref
            )
            tables += version_tables(table, key, _named("current", table), _named("past", table))
        tables.append(replace(table, query=A_VIEW, primary=(), indexes=()) if table.role[0] in _NOW_VIEWS else table)
    return shape.with_tables(tables)


class EnsembleConversion:
    """Sets the old tables aside first, and drops them last. Each step can be made again after a crash."""

    def __init__(self, shapes: Mapping[Ref, Shape], dialect: Dialect) -> None:
        self._dialect, self._ddl, self._shapes = dialect, Ddl(dialect), shapes
        self._tables = [table for shape in shapes.values() for table in shape.tables]
        self._views = [table for table in self._tables if table.role[0] in _NOW_VIEWS]

    def setting_aside(self, existing: ExistingTables) -> list[Statement]:
        due = (replace(table, query=None) for table in self._views if not existing.has(_aside(table)))
        return of_kind("once", (self._dialect.d.rename_table(table, _aside(table).name) for table in due))

    def statements(self, existing: ExistingTables) -> Iterator[str | Statement]:
        """Give the statements that replace the old tables.

        `existing` is asked at once: where DDL commits, after the tables are set aside, and elsewhere before.
        """
        can, views = self._dialect.can, [table for table in self._tables if table.query and table.schema != "published"]
        rebinding = self._dialect.d.rebinding(self._views) if self._views else None
        others = [row["statement"] for row in existing.session.query(rebinding)] if rebinding else []
        aside = [table for table in self._views if not can.ddl_commits or existing.has(_aside(table))]
        granted = [replace(table, query=None, name=_aside(table).name) if can.ddl_commits else table for table in aside]
        grants = existing.grants_on([*granted, *(table for table in views if table.role == ("history",))])
        names = {_aside(table).name: table.name for table in aside}
        return iter(
            [
                *(statement for view in aside if view.role[0] == "satellite" for statement in self._splitting(view)),
                *self._ddl.statements(table for table in views if table in self._views),
                *of_kind("structure", others),
                *self._ddl.statements(table for table in views if table not in self._views),
                *(statement._replace(sql=_with_names(statement.sql, names)) for statement in grants),
                *self._ddl.drop(map(_aside, aside)),
            ]
        )

    def _splitting(self, view: Table) -> Iterator[str | Statement]:
        for kind, state in (("current", "NULL"), ("past", "NOT NULL")):
            table = next(other for other in self._tables if other.name == _named(kind, view))
            yield from self._ddl.drop([table])
            yield from self._ddl.statements([table])
            yield f"{self._dialect.macros('ddl').copy_rows(table, _aside(view), 'INTO')} WHERE dwa_valid_to IS {state}"


def _named(kind: str, table: Table) -> str:
    return f"{kind}_{sha256(table.name.encode()).hexdigest()[:12]}"


def _aside(view: Table) -> Table:
    return Table(view.schema, _named("format_1", view), "", ())


def _with_names(sql: str, names: Mapping[str, str]) -> str:
    for old, new in names.items():
        sql = sql.replace(old, new)
    return sql
