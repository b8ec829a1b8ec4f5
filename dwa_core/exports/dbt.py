"""Describes core, history and marts as dbt sources."""

import math
import re
from datetime import timedelta
from pathlib import Path, PurePath
from typing import Any

import yaml

from dwa_core.exports.files import write_generated
from dwa_core.exports.tables import PublicTable, checks_by_table, public_tables, stored_as
from dwa_core.generate.dialect import Dialect
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.followup import Threshold
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.types import TIMESTAMP
from dwa_core.project.spec.variables import replaced
from dwa_core.warehouse.prefixes import SchemaPrefix

_MARK = "Written by `dwa export dbt`"
_SOURCES = {
    "core": "The current row of each key, and in the _history tables every version.",
    "mart": "Dimensions and facts.",
}
_PERIODS = (("day", 1440), ("hour", 60), ("minute", 1))
_ANY_PREFIX = "dwaprefix_"

Values = dict[str, Any]


def export_sources(project: Project, folder: Path) -> int:
    """Write `sources.yml` into a folder, and return how many tables it describes."""
    sources = _Sources(project).all()
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    text = yaml.dump({"version": 2, "sources": sources}, Dumper=dumper, sort_keys=False, allow_unicode=True, width=120)
    write_generated(folder / "sources.yml", f"# {_MARK}. Change the DWA project, and export again.\n{text}", _MARK)
    return sum(len(source["tables"]) for source in sources)


class _Sources:
    def __init__(self, project: Project) -> None:
        self._project, self._target = project, project.settings.target
        self._dialect, self._catalog = Dialect(self._target.type, ""), Catalog(project)
        self._checks, self._prefix = checks_by_table(project), _with_variables(self._target.schema_prefix)

    def all(self) -> list[Values]:
        tables = list(public_tables(self._project, self._dialect))
        return [
            _given(
                name=schema,
                description=description,
                loader="DWA",
                database=self._database(),
                schema=self._prefix + schema,
                # Names such as `order` are reserved words. DWA does not quote its schemas.
                quoting={"identifier": True},
                tables=described,
            )
            for schema, description in _SOURCES.items()
            if (described := [self._table(table) for table in tables if table.table.schema == schema])
        ]

    def _database(self) -> str | None:
        """Return the database's name, or None where dbt's own is meant, as PostgreSQL sees no other."""
        target = self._target
        if target.type == "duckdb":
            return None if "${" in target.path else _literal(PurePath(target.path).name.lstrip(".").partition(".")[0])
        return _with_variables(getattr(target, "database", None) or getattr(target, "catalog", "")) or None

    def _table(self, public: PublicTable) -> Values:
        table, stored = public.table, stored_as(self._dialect, public.table.name)
        meta = {public.owner.kind: _literal(public.owner.name), "primary_key": self._names(public.key)}
        keys = [
            {"columns": self._names(join.columns), "to": join.parent_table, "fields": self._names(join.parent_columns)}
            for join in public.joins
        ]
        return _given(
            name=table.name,
            identifier=stored if stored != table.name else None,
            description=_literal(table.description),
            config={**self._freshness(public), "meta": _given(**meta, foreign_keys=keys)},
            columns=[self._column(public, column) for column in table.columns],
        )

    def _column(self, public: PublicTable, column: Column) -> Values:
        classes = public.table.classes.get(column.name)
        meta = classes and _given(sensitive=classes.is_sensitive, categories=list(map(_literal, classes.categories)))
        return _given(
            name=stored_as(self._dialect, column.name),
            quote=True,
            description=_literal(column.description),
            data_type=None if column.name in public.estimated else str(self._dialect.d.type(column.type)),
            config=meta and {"meta": meta},
            data_tests=self._tests(public, column.name),
        )

    def _tests(self, public: PublicTable, name: str) -> list[str | Values]:
        """Return dbt's tests for a column.

        A sensitive key gets none, as it would fail them when masked. Nor does a history, which is costly to read whole.
        """
        if public.is_history or public.is_sensitive(name):
            return []
        tests: list[str | Values] = [*["not_null"] * (name in public.key), *["unique"] * (public.key == (name,))]
        for join in (join for join in public.joins if join.columns == (name,)):
            to = f"source('{public.table.schema}', '{join.parent_table}')"
            tests.append(
                {"relationships": {"arguments": {"to": to, "field": self._dialect.quote(*join.parent_columns)}}}
            )
        return tests

    def _freshness(self, public: PublicTable) -> Values:
        """Return the thresholds of the table's own freshness check, or else what its sources are expected to keep."""
        listed = self._catalog.find(public.table.schema, public.owner.name)
        for check in self._checks.get(public.owner, ()):
            column = listed and check.type == "freshness" and not check.where and listed.column(check.column or "")
            if column and not public.is_history and not public.is_sensitive(column.name):
                field = str(self._dialect.d.cast(self._dialect.quote(column.name), TIMESTAMP))
                limits = _given(warn_after=_age(check.warn_above), error_after=_age(check.fail_above))
                return {"loaded_at_field": field, "freshness": limits}
        if not (query := self._last_load(public.owner)):
            return {}
        expected = (self._project.sources[name].source.expect_every for name in self._sources_of(public.owner))
        soonest = min(filter(None, expected), default=None)
        return _given(loaded_at_query=query, freshness=soonest and {"warn_after": _period(soonest)})

    def _last_load(self, owner: Ref) -> str | None:
        """Return a query of the ledger for the time of the last load.

        A row's own time would call a table stale whose deliveries change nothing.
        """
        sql = self._dialect.macros("freshness")
        if owner.kind == "mart":
            query = sql.last_refresh(owner.name) if self._sources_of(owner) else None
        else:
            labels = sorted({target.label for target in self._project.targets_of(self._project.entities[owner.name])})
            query = sql.last_load(labels) if labels else None
        marked = query and SchemaPrefix(_ANY_PREFIX, self._target.sql_dialect).applied(str(query))
        return marked and _literal(marked).replace(f"{_ANY_PREFIX}dwa.", f"{self._prefix}dwa.", 1)

    def _sources_of(self, owner: Ref) -> set[str]:
        project = self._project
        if owner.kind != "mart":
            return {target.group.source for target in project.targets_of(project.entities[owner.name])}
        inputs = project.marts[owner.name].dependencies
        marts = (self._sources_of(Ref("mart", name)) for name in inputs if name in project.marts)
        return {name for name in inputs if name in project.sources}.union(*marts)

    def _names(self, names: tuple[str, ...]) -> list[str]:
        return [stored_as(self._dialect, name) for name in names]


def _given(**values: Any) -> Values:
    """Return the values that are not empty."""
    return {key: value for key, value in values.items() if value}


def _literal(text: str) -> str:
    """Return a text as dbt must have it written to leave it as it is: all of this file is a Jinja template."""
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", text)


def _with_variables(text: str) -> str:
    """Return a setting whose variables dbt reads itself, so that one file serves each developer."""
    return replaced(text, lambda name: f"{{{{ env_var('{name}') }}}}")


def _age(threshold: Threshold | None) -> Values | None:
    return _period(timedelta(seconds=float(threshold.amount))) if threshold else None


def _period(age: timedelta) -> Values:
    minutes = max(1, math.ceil(age.total_seconds() / 60))
    return next({"count": minutes // size, "period": unit} for unit, size in _PERIODS if minutes % size == 0)
