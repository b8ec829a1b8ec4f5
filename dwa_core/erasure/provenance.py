"""Works out which columns of a mart say whose value another column has.

A mart's row joins rows of other tables. If it has a value of one of those, and that row's key too, an erasure finds the
value by the key. It then need not search for the value itself, which another member may once have had as well.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, build_scope

from dwa_core.project.marts.resolved import Mart, Origin, OutputColumn, Term
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.queries import Query

Path = tuple[str, ...]
Companions = set[tuple[Origin, str]]
"""These are other origins in the row that a value comes from, each with a column of the mart that shows it."""

_OF_OTHER_ROWS = (exp.Window, exp.AggFunc, exp.Anonymous, exp.Query, exp.Star, exp.Columns)


class Cell(NamedTuple):
    """Names a column in one of the rows that a mart's row is made of."""

    row: Path
    """These aliases lead to its table. So a table that is read twice gives two rows."""
    origin: Origin


class Reading(NamedTuple):
    """Says which cells a column is worked out from."""

    cells: frozenset[Cell]
    is_copy: bool


class Provenance:
    """Follows the columns of a project's marts to the rows that they come from."""

    def __init__(self, project: Project) -> None:
        self._project, self._found = project, dict[str, dict[str, dict[Origin, Companions]]]()

    def of(self, mart: Mart) -> dict[str, dict[Origin, Companions]]:
        """Return the companions of each origin of each column. A column that cannot be followed has none."""
        if mart.name not in self._found:
            joins = _QueryJoins(mart, self._project) if mart.query else _ObjectJoins(mart)
            outputs = [(output, joins.reading(output)) for output in _stored_outputs(mart)]
            shown = [(output, joins.equal_to(own.cells)) for output, own in outputs if own and own.is_copy]
            found = self._found.setdefault(mart.name, {})
            for output, reading in outputs:
                beside = [(other, cells) for other, cells in shown if _change_together(mart, other, output)]
                by_origin = found.setdefault(output.column.name, {})
                for cell in reading.cells if reading else ():
                    in_row = {
                        (own.origin, other.column.name)
                        for other, cells in beside
                        for own in cells
                        if own.row == cell.row
                    }
                    for origin, companions in self._followed(cell.origin, in_row):
                        by_origin[origin] = by_origin.get(origin, companions) & companions
        return self._found[mart.name]

    def _followed(self, origin: Origin, companions: Companions) -> Iterator[tuple[Origin, Companions]]:
        """Follow an origin and its companions through another mart, if that is where they are."""
        if origin.layer != "mart":
            yield origin, companions
            return
        inner = self.of(self._project.marts[origin.table]).get(origin.column)
        for deeper, theirs in (inner or {origin: set()}).items():
            yield (
                deeper,
                {(own, name) for own, column in theirs for shown, name in companions if shown.column == column},
            )


def calculated_columns(mart: Mart, project: Project) -> set[str]:
    """Return the columns of a mart's query that are no plain copy, as SQL names them."""
    return _QueryJoins(mart, project).calculated()


def _stored_outputs(mart: Mart) -> list[OutputColumn]:
    """List the columns that come from a row of a mart's source. A carried one goes with its version, as type 2 does."""
    carried = (OutputColumn(own.column, own.formula, is_versioned=True) for own in mart.carried if own.formula)
    return [*mart.key, *mart.values, *carried]


def _change_together(mart: Mart, one: OutputColumn, other: OutputColumn) -> bool:
    """Return whether a past version has two columns as of one time. It may not, if only one of them is overwritten."""
    return one in mart.key or one.is_versioned == other.is_versioned


class _Joins(ABC):
    """Says which cells a mart's terms are, and which cells its joins make equal."""

    def __init__(self) -> None:
        self._equal: list[frozenset[Cell]] = []

    @abstractmethod
    def _of_term(self, term: Term) -> Reading | None:
        """Return the cells that a term is, or None if it cannot be followed."""

    def reading(self, output: OutputColumn) -> Reading | None:
        return _combined([self._of_term(term) for term in output.formula.terms], is_copy=not output.formula.text)

    def equal_to(self, cells: frozenset[Cell]) -> frozenset[Cell]:
        """Return some cells together with all that equal them, wherever both have a value."""
        wider = cells.union(*(pair for pair in self._equal if pair & cells))
        return cells if wider == cells else self.equal_to(wider)


def _combined(parts: list[Reading | None], *, is_copy: bool) -> Reading | None:
    """Return the reading of what is made of some parts, or None if any of those is unknown."""
    known = [part for part in parts if part]
    cells = frozenset(cell for part in known for cell in part.cells)
    return Reading(cells, is_copy and all(part.is_copy for part in known)) if len(known) == len(parts) else None


class _ObjectJoins(_Joins):
    def __init__(self, mart: Mart) -> None:
        super().__init__()
        for hop, child in ((hop, hop.child) for hop in mart.hops if hop.child):
            for own, theirs in zip(hop.entity.key, hop.columns, strict=True):
                sides = ((hop, own), (child, theirs))
                cells = (Cell((side.alias,), Origin("core", side.entity.name, column.name)) for side, column in sides)
                self._equal.append(frozenset(cells))

    def _of_term(self, term: Term) -> Reading | None:
        return Reading(frozenset(Cell((term.alias,), origin) for origin in term.origins), is_copy=True)


class _QueryJoins(_Joins):
    def __init__(self, mart: Mart, project: Project) -> None:
        super().__init__()
        self._query, self._readings = Query(mart.query, project, Catalog(project)), dict[str, Reading | None]()
        if self._query.tree and (root := build_scope(self._query.tree)):
            self._readings = {own.sql: self._output(root, name, ()) for name, own in self._query.columns.items()}
            self._note_joins(root, ())

    def calculated(self) -> set[str]:
        # The parser has to estimate the type of all that is no copy, and of a column that USING joins by.
        estimated = (own.sql for own in self._query.columns.values() if own.is_estimated)
        return {name for name in estimated if not ((reading := self._readings.get(name)) and reading.is_copy)}

    def _of_term(self, term: Term) -> Reading | None:
        return self._readings.get(term.name)

    def _output(self, scope: Scope, name: str, path: Path) -> Reading | None:
        """Follow a column that a query or a subquery selects."""
        query = scope.expression
        if not isinstance(query, exp.Query) or query.named_selects.count(name) != 1:
            return None
        return self._output_at(scope, query.named_selects.index(name), path)

    def _output_at(self, scope: Scope, place: int, path: Path) -> Reading | None:
        query = scope.expression
        if isinstance(query, exp.SetOperation) and not query.args.get("by_name"):
            branches = [self._output_at(own, place, (*path, str(n))) for n, own in enumerate(_branches(scope))]
            return _combined(branches if branches[1:] else [None], is_copy=True)
        if not isinstance(query, exp.Select) or query.is_star or place >= len(query.selects):
            return None
        return self._value(scope, query.selects[place].unalias(), path)

    def _value(self, scope: Scope, value: exp.Expr, path: Path) -> Reading | None:
        """Follow an expression, unless it may read other rows than those that are joined."""
        if value.find(*_OF_OTHER_ROWS):
            return None
        if not isinstance(value, exp.Column):
            parts = [self._value(scope, own, path) for own in value.find_all(exp.Column)]
            return _combined(parts, is_copy=_is_joined_key(value, scope))
        source, row = scope.sources.get(value.table), (*path, value.table)
        if isinstance(source, Scope):
            return None if _is_recursive(source) else self._output(source, value.name, row)
        origin = self._query.origin_of(source, value.name) if isinstance(source, exp.Table) else None
        return Reading(frozenset([Cell(row, origin)]), is_copy=True) if origin else None

    def _note_joins(self, scope: Scope, path: Path) -> None:
        """Note the cells that a query's conditions make equal, and those of all that it reads."""
        for number, branch in enumerate(_branches(scope)):
            self._note_joins(branch, (*path, str(number)))
        if not isinstance(scope.expression, exp.Select):
            return
        for alias, (_, source) in scope.selected_sources.items():
            if isinstance(source, Scope) and not _is_recursive(source):
                self._note_joins(source, (*path, alias))
        for sides in _equated(scope.expression):
            pair = _combined([self._value(scope, side, path) for side in sides], is_copy=True)
            if pair and pair.is_copy:
                self._equal.append(pair.cells)


def _branches(scope: Scope) -> list[Scope]:
    """List the two sides of a UNION or the like. Any other query has none."""
    query = scope.expression
    sides = (query.left.unnest(), query.right.unnest()) if isinstance(query, exp.SetOperation) else ()
    return [own for side in sides for own in scope.traverse() if own.expression is side]


def _is_recursive(scope: Scope) -> bool:
    clause = scope.expression.find_ancestor(exp.With)
    return bool(clause and clause.recursive)


def _is_joined_key(value: exp.Expr, scope: Scope) -> bool:
    """Return whether a value is the first of some columns that are joined by, which is what USING gives."""
    if not (isinstance(value, exp.Coalesce) and isinstance(scope.expression, exp.Select)):
        return False
    parts, pairs = [value.this, *value.expressions], list(_equated(scope.expression))
    return all(any(part in pair and all(side in parts for side in pair) for pair in pairs) for part in parts)


def _equated(select: exp.Select) -> Iterator[list[exp.Column]]:
    """Yield the pairs of columns that are equal in each row that has both."""
    where, joins = select.args.get("where"), select.args.get("joins") or []
    conditions = [(join.args.get("on"), join.alias_or_name if join.side else "") for join in joins]
    for condition, optional in (*conditions, (where and where.this, "")):
        whole = condition and condition.unnest()
        for part in whole.flatten() if isinstance(whole, exp.And) else [whole]:
            sides = [part.left, part.right] if isinstance(part, exp.EQ) else []
            columns = [side for side in sides if isinstance(side, exp.Column)]
            # An outer join keeps the rows that fail its condition, but never with both of its sides.
            if columns[1:] and (not optional or [column.table for column in columns].count(optional) == 1):
                yield columns
