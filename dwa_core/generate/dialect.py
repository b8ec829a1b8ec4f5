"""Renders the templates for one engine."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from functools import cache
from glob import escape
from operator import contains
from pathlib import Path
from secrets import token_hex
from types import SimpleNamespace
from typing import Any

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined, pass_context

from dwa_core.generate import tsql
from dwa_core.generate.batch import Contents, Replayed
from dwa_core.generate.capabilities import CAPABILITIES
from dwa_core.generate.zone_offsets import days_with_two_ends, offsets_of
from dwa_core.project.marts.resolved import Formula
from dwa_core.project.resolve.published import BLOCK_ROWS, Field, size_of
from dwa_core.project.resolve.resolved import Expression
from dwa_core.project.spec import types
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.source import MASK
from dwa_core.project.spec.types import DataType

_TEMPLATES = Path(__file__).parent / "templates"
MOST_TOKENS, _TOKEN_DAYS = 10**15, 2_000_000
DIALECTS = sorted(CAPABILITIES)
# SQL in which no line can end inside quotes, in any dialect.
_PLAINLY_QUOTED = re.compile(r"""(?:[^'"`$\\/]++|/(?!\*)|'[^'\\\n]*+'|"[^"\\\n]*+"|`[^`\n]*+`)*+""")


class Dialect:
    """A dialect renders the templates for one engine.

    They reach what differs between engines through `d`: the base macros, overlaid by the dialect's.
    """

    def __init__(
        self,
        name: str,
        published_location: str,
        aside: Mapping[tuple[str, str], str] | None = None,
        unknown_types: Collection[DataType] = (),
        *,
        is_for_scripts: bool = False,
        schema_prefix: str = "",
    ) -> None:
        """Set up the templates for the engine of this name.

        `aside` names the tables in the schema `dwa` that stand in for others while those are rebuilt. Text stands in
        for the `unknown_types`, so that the tables of a paused object can be made all the same. Sessions add the
        `schema_prefix` to names. A template needs `prefixed` only to look a schema up in the catalog.
        """
        self._aside, self.can = aside or {}, CAPABILITIES[name]
        self.name, self.schema_prefix = name, schema_prefix
        self.d: Any = SimpleNamespace()
        self._environment = Environment(
            loader=FileSystemLoader(_TEMPLATES),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
            # Compiling the templates takes longer than a small load does.
            bytecode_cache=FileSystemBytecodeCache(pattern="dwa-%s.cache"),
        )
        self.quote = cache(lambda identifier: str(self.d.quote(identifier)))
        self._environment.globals.update(
            d=self.d,
            can=self.can,
            unknown_types=unknown_types,
            types=types,
            published_location=published_location,
            size_of=size_of,
            tsql=tsql,
            offsets_of=offsets_of,
            days_with_two_ends=days_with_two_ends,
            tokens_in=tokens_in,
            MASK=MASK,
            # A script has the same bytes each time.
            new_suffix=lambda: "" if is_for_scripts else f"_{token_hex(4)}",
            BLOCK_ROWS=BLOCK_ROWS,
            table=self.table,
        )
        self._add_filters()
        for layer in ("base", *self.can.extends, name):
            for part in (layer, f"{layer}_ddl"):  # A large dialect has its DDL in a second file.
                if (_TEMPLATES / "dialects" / f"{part}.sql.j2").exists():
                    vars(self.d).update(vars(self.macros(f"dialects/{part}")))

    def _add_filters(self) -> None:
        """Give the templates their filters, such as `q` for a name and `literal` for a value."""
        self._environment.filters.update(
            q=_never_folded(self.quote),
            literal=_never_folded(self.literal),
            names=self._names,
            quoted=lambda columns: self._qualified(columns, ""),
            equal=self._equal,
            differ=self._differ,
            are=self._are,
            sql=self._sql,
            formula=self._formula,
            pieces=self._pieces,
            row=_never_folded(self.row),
            values=_never_folded(self._values),
            glob_escape=escape,
            prefixed=_never_folded(lambda name: self.schema_prefix + name),
            indent=_indent,
            contents=_contents,
        )
        self._environment.tests.update(has=contains, list=lambda value: isinstance(value, list))

    def macros(self, template: str) -> Any:
        """Return a template's macros, each of which gives one statement or a part of one."""
        return self._environment.get_template(f"{template}.sql.j2").module

    def table(self, schema: str, name: str) -> str:
        if (schema, name) in self._aside:
            return f"dwa.{self.quote(self._aside[schema, name])}"
        return f"{schema}.{self.quote(name)}"

    def literal(self, value: object) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, bool):
            return str(self.d.TRUE if value else self.d.FALSE)
        if isinstance(value, int | float):
            return str(value).upper()
        if isinstance(value, Decimal):
            return format(value, "f")
        if isinstance(value, datetime):
            return str(self.d.timestamp(value.isoformat(" ")))
        return str(self.d.text(str(value)))

    def row(self, values: Iterable[object]) -> str:
        """Return values in brackets, for VALUES or IN. An empty list is NULL, which equals nothing."""
        return f"({', '.join(map(self.literal, values)) or 'NULL'})"

    def _values(self, rows: Iterable[Iterable[object]]) -> str:
        """Return the rows of a VALUES whose columns are compared with a table's."""

        def value(own: object) -> str:
            return str(self.d.collated(self.literal(own))) if isinstance(own, str) else self.literal(own)

        return ", ".join(f"({', '.join(map(value, row))})" for row in rows)

    def _qualified(self, columns: Iterable[Column], alias: str) -> list[str]:
        return [f"{alias}.{self.quote(column.name)}" if alias else self.quote(column.name) for column in columns]

    def _names(self, columns: Iterable[Column], alias: str = "") -> str:
        return ", ".join(self._qualified(columns, alias))

    def _equal(self, columns: list[Column], left: str, right: str, others: list[Column] | None = None) -> str:
        """Return the condition that joins two keys, which are never NULL. `others` are the right side's columns."""
        pairs = zip(self._qualified(columns, left), self._qualified(others or columns, right), strict=True)
        return " AND ".join(f"{one} = {other}" for one, other in pairs)

    def _differ(self, columns: list[Column], left: str, right: str) -> str:
        sides = self._qualified(columns, left), self._qualified(columns, right), (column.type for column in columns)
        return f"({' OR '.join(map(self.d.differs, *sides)) or '1 = 0'})"

    def _are(self, columns: Iterable[Column], state: str, joiner: str = "AND", alias: str = "") -> str:
        """Return a test of columns: `are('NULL')` holds if all are NULL, `are('NULL', 'OR')` if any is.

        With no columns, it never holds.
        """
        tests = [f"{name} IS {state}" for name in self._qualified(columns, alias)]
        return f"({f' {joiner} '.join(tests) or '1 = 0'})"

    def _sql(self, expression: Expression) -> str:
        """Return the user's SQL, over the Published row `p`."""
        return f"({''.join(sql for sql, _ in self._pieces(expression))})"

    def _formula(self, formula: Formula) -> str:
        text = "".join(sql for sql, _ in self._pieces(formula))
        return str(self.d.as_value(f"({text})")) if formula.text else text

    def _pieces(self, written: Expression | Formula) -> list[tuple[str, DataType | None]]:
        """Return the pieces of a user's SQL. One that names a column has its type."""
        return [
            (part, None)
            if isinstance(part, str)
            else (f"p.{self.quote(part.stored.name)}", part.column.type)
            if isinstance(part, Field)
            else (f"{part.alias}.{part.name if part.is_sql else self.quote(part.name)}", part.type)
            for part in written.parts
        ]


def tokens_in(data_type: DataType) -> int:
    """Return how many tokens of erased keys a type can tell apart."""
    if data_type.kind is types.Kind.DECIMAL:
        return min(MOST_TOKENS, int(10 ** (data_type.precision - data_type.scale)))
    if data_type.has_day:
        return _TOKEN_DAYS
    return MOST_TOKENS * (data_type in (types.VARCHAR, types.INTEGER) or data_type.custom == "UUID")


def _contents(deliveries: Iterable[Replayed] | None) -> Contents | None:
    return None if deliveries is None else Contents.joined(delivery.contents for delivery in deliveries)


def _never_folded(function: Callable[[Any], str]) -> Callable[[Any, Any], str]:
    """Keep Jinja from running a filter as it compiles, since all dialects share the compiled templates."""
    return pass_context(lambda _, value: function(value))


def _indent(sql: str, width: int = 4) -> str:
    """Indent SQL, unless that might change a user's text that has a line end in it."""
    return re.sub(r"\n(?=[^\n])", "\n" + " " * width, sql) if _PLAINLY_QUOTED.fullmatch(sql) else sql
