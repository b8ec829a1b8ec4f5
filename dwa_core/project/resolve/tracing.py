"""Proves which columns of a user's query have nothing sensitive in them.

It follows only the SQL that it knows. Whatever else it meets is taken to be sensitive: a table that the project does
not describe, a function that may be the user's own, a pivot. Where a name could mean several things, all count.
"""

from collections.abc import Sequence

from sqlglot import exp
from sqlglot.errors import SqlglotError

from dwa_core.project.resolve.exposure import UNKNOWN, Exposure, TracedColumns
from dwa_core.project.resolve.parsing import parse_one

_SELECT_PARTS = {
    *("expressions", "from_", "joins", "with_", "distinct", "where", "group", "having", "qualify", "windows"),
    *("order", "limit", "offset"),
}
_PLAIN = (
    *(exp.Condition, exp.Alias, exp.Tuple, exp.Interval, exp.AtTimeZone, exp.Var, exp.JSONPath, exp.JSONPathPart),
    *(exp.WindowSpec, exp.Order, exp.Ordered, exp.Distinct, exp.Filter, exp.Where, exp.WithinGroup),
    *(exp.IgnoreNulls, exp.RespectNulls, exp.Slice, exp.Escape),
)
_UNNAMED_FUNCTIONS = (exp.Anonymous, exp.AnonymousAggFunc)
_UNTRACED = (exp.Dot, exp.Placeholder, exp.Parameter, exp.SessionParameter, exp.Columns)
_MANY_COLUMNS = (exp.Columns, exp.Explode, exp.Inline, exp.Unnest, exp.Aliases)
# Functions of the engines that the parser has no class for.
_BUILT_IN = {"age", "now", "today", "make_date", "make_time", "to_char", "to_date", "date_part", "hash", "sysdate"}

_Scope = list[tuple[str, TracedColumns]]
"""A scope has what a query selects from, by alias. The columns that it has named so far have an empty alias."""


def trace(sql: str, dialect: str, exposure: Exposure) -> TracedColumns:
    """Return what is proved about the columns of a query."""
    try:
        tree, tracer = parse_one(sql, read=dialect), _Tracer(exposure)
        return TracedColumns(others=True) if tracer.reads_nothing_sensitive(tree) else tracer.of(tree, [])
    except (SqlglotError, RecursionError):
        return UNKNOWN


class _Tracer:
    def __init__(self, exposure: Exposure) -> None:
        self._exposure = exposure
        self._ctes: dict[int, TracedColumns] = {}

    def reads_nothing_sensitive(self, tree: exp.Expr) -> bool:
        """Return whether all that a query can reach is harmless, in which case it may do anything with that."""
        sources = (expression.this for expression in tree.find_all(exp.From, exp.Join))
        return (
            all(
                isinstance(source, exp.Table | exp.Subquery | exp.Values | exp.Unnest | exp.Lateral)
                for source in sources
            )
            and not any(_is_foreign(node) for node in tree.walk())
            and all(
                _cte_of(table) or isinstance(table.this, exp.GenerateSeries) or self._stored(table).is_harmless
                for table in tree.find_all(exp.Table)
            )
        )

    def of(self, node: exp.Expr, outer: Sequence[_Scope]) -> TracedColumns:
        """Trace a query, or anything that one can select from."""
        if node.args.get("pivots") or (node.args.get("joins") and not isinstance(node, exp.Select)):
            return UNKNOWN
        alias = node.args.get("alias")
        return self._unaliased(node, outer).renamed(node.alias_column_names if alias else [])

    def _unaliased(self, node: exp.Expr, outer: Sequence[_Scope]) -> TracedColumns:
        match node:
            case exp.Select() if _parts(node) <= _SELECT_PARTS:
                return self._select(node, outer)
            case exp.SetOperation():
                left, right = self.of(node.left, outer), self.of(node.right, outer)
                return left.by_name(right) if _parts(node) & {"by_name", "side", "kind"} else left.by_position(right)
            case exp.Subquery() | exp.CTE() | exp.Lateral():
                return self.of(node.this, outer)
            case exp.Values() | exp.Unnest():
                return TracedColumns(
                    others=all(self._is_harmless(expression, outer) for expression in node.expressions)
                )
            case exp.Table() if isinstance(node.this, exp.GenerateSeries):
                return TracedColumns(others=self._is_harmless(node.this, outer))
            case exp.Table() if cte := _cte_of(node):
                if id(cte) not in self._ctes:
                    self._ctes[id(cte)] = UNKNOWN  # That is what it finds if it reads itself.
                    self._ctes[id(cte)] = self.of(cte, [])
                return self._ctes[id(cte)]
            case exp.Table():
                return self._stored(node)
        return UNKNOWN

    def _stored(self, table: exp.Table) -> TracedColumns:
        is_plain = isinstance(table.this, exp.Identifier) and not table.catalog
        return self._exposure.of(table.db, table.name) if is_plain else UNKNOWN

    def _select(self, select: exp.Select, outer: Sequence[_Scope]) -> TracedColumns:
        joins, sources = select.args.get("joins") or [], _Scope()
        for clause in filter(None, [select.args.get("from_"), *joins]):
            sources.append((clause.this.alias_or_name.lower() or "?", self.of(clause.this, [sources, *outer])))
        merges_columns = any(join.args.get("using") or join.method for join in joins)
        result = TracedColumns(is_ordered=True)
        for item in select.expressions:
            scopes = [[*sources, ("", TracedColumns(result.columns))], *outer]
            if isinstance(star := item.this if isinstance(item, exp.Column) else item, exp.Star):
                own = [source for alias, source in sources if item is star or alias == item.text("table").lower()]
                for source in own or [UNKNOWN]:
                    result = result.beside(self._starred(star, source, scopes))
                result = TracedColumns(result.columns, result.others, result.is_ordered and not merges_columns)
            elif any(map(_gives_many_columns, item.walk(prune=lambda node: isinstance(node, exp.Query)))):
                return UNKNOWN
            else:
                column = item.output_name.lower(), self._is_harmless(item, scopes)
                result = result.beside(TracedColumns((column,), is_ordered=True))
        return result

    def _starred(self, star: exp.Star, source: TracedColumns, scopes: Sequence[_Scope]) -> TracedColumns:
        if _parts(star) - {"except_", "replace"}:
            return UNKNOWN
        left_out = {column.name.lower() for column in star.args.get("except_") or () if not column.text("table")}
        replaced = [(alias.alias.lower(), self._is_harmless(alias, scopes)) for alias in star.args.get("replace") or ()]
        columns = (*(column for column in source.columns if column[0] not in left_out), *replaced)
        return TracedColumns(columns, source.others, source.is_ordered and not _parts(star))

    def _is_harmless(self, node: exp.Expr, scopes: Sequence[_Scope]) -> bool:
        if isinstance(node, exp.Column):
            return isinstance(node.this, exp.Identifier) and _resolves_harmless(node, scopes)
        if isinstance(node, exp.Query):
            return self.of(node, scopes).is_harmless
        if isinstance(node, exp.DataType) or _is_counted(node):
            return True
        if not isinstance(node, _PLAIN) or isinstance(node, _UNTRACED) or _is_foreign(node):
            return False
        return all(self._is_harmless(child, scopes) for child in node.iter_expressions() if child.arg_key != "alias")


def _resolves_harmless(column: exp.Column, scopes: Sequence[_Scope]) -> bool:
    name, table, found = column.name.lower(), column.table.lower(), list[bool]()
    for scope in scopes:
        sources = [source for alias, source in scope if alias and table in ("", alias)]
        found += [source.shows(name) for source in sources if source.has(name) or source.others is not None]
        if any(source.has(name) for source in sources) or (table and sources):
            break
        # A table's name stands for its whole row.
        found += [source.is_harmless for alias, source in scope if alias == name]
        found += [source.shows(name) for alias, source in scope if not alias and not table and source.has(name)]
    return bool(found) and all(found)


def _cte_of(table: exp.Table) -> exp.CTE | None:
    """Find the common table expression that a name means. Inside its own query, the name may mean a real table."""
    node: exp.Expr = table
    while not table.db and (parent := node.parent):
        visible: list[exp.CTE] = []
        if isinstance(parent, exp.With):
            visible = parent.expressions if parent.recursive else parent.expressions[: node.index or 0]
        elif (clause := parent.args.get("with_")) and clause is not node:
            visible = clause.expressions
        if found := [cte for cte in visible if cte.alias.lower() == table.name.lower()]:
            # Two names that differ only in their case are not told apart.
            return found[0] if len(found) == 1 and found[0].alias == table.name else None
        node = parent
    return None


def _is_foreign(node: exp.Expr) -> bool:
    """Return whether a node may read what the query does not name, as a function that a task has made can."""
    if isinstance(node, _UNNAMED_FUNCTIONS):
        return node.name.lower() not in _BUILT_IN
    is_in_schema = isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func)
    return is_in_schema or isinstance(node, exp.Command | exp.Parameter | exp.SessionParameter)


def _gives_many_columns(node: exp.Expr) -> bool:
    return isinstance(node, _MANY_COLUMNS) or (isinstance(node, exp.Star) and not _is_counted(node))


def _is_counted(node: exp.Expr) -> bool:
    return isinstance(node, exp.Star) and isinstance(node.parent, exp.Count)


def _parts(node: exp.Expr) -> set[str]:
    return {name for name, part in node.args.items() if part}
