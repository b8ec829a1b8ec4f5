"""Resolves each name in a user's calculation or predicate to a field.

The SQL is only parsed to find the names and to check that it looks at one row. It reaches the
warehouse as it was written.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from dwa_core.frozen import frozen
from dwa_core.project.resolve.parsing import parse_one
from dwa_core.project.resolve.published import PROVIDED, Field, deepest, is_within
from dwa_core.project.resolve.resolved import Expression
from dwa_core.project.spec.problems import Place, suggestion
from dwa_core.project.spec.source import LIST

if TYPE_CHECKING:
    from sqlglot import exp

T = TypeVar("T")

MAX_EXPRESSION_LENGTH = 100_000
_SUBJECT = "dwa_subject"
_CHANGING_FUNCTIONS = frozenset(
    {
        *("now", "today", "getdate", "sysdate", "get_current_timestamp", "get_current_time", "localtime"),
        *("localtimestamp", "transaction_timestamp", "statement_timestamp", "clock_timestamp"),
        *("rand", "randn", "random", "uuid", "uuidv4", "uuidv7", "uuid_string", "gen_random_uuid"),
        *("nextval", "currval", "getenv", "getvariable", "session_user", "version"),
    }
)


class ExpressionError(Exception):
    """A declaration is wrong. `reported` gives the problem its place."""

    def __init__(self, problem: str, fix: str) -> None:
        self.problem, self.fix = problem, fix


@frozen
class Scope:
    """Holds the fields that a group's SQL may name."""

    fields: Sequence[Field]
    dialect: str
    provided: Sequence[Field] = PROVIDED

    def find(self, name: str, near: Field | None = None) -> Field | None:
        """Return the field that a name means: a sibling of `near`, else by its path, its alias or a unique fieldKey.

        An exact match wins over one in another case.
        """
        candidates = self._by_spelling.get(name.replace(LIST, "").casefold(), [])
        if len(candidates) <= 1:
            return next(iter(candidates), None)
        for spelling in (str, str.casefold):
            wanted = spelling(name.replace(LIST, ""))
            named = [field for field in candidates if spelling(field.spec.field_key.replace(LIST, "")) == wanted]
            siblings = [field for field in named if near and field.spec.path == near.spec.path]
            by_key = [field for field in candidates if spelling(field.key) == wanted]
            by_alias = [field for field in candidates if spelling(field.alias) == wanted]
            if found := siblings or by_key or by_alias or (named if len(named) == 1 else []):
                return found[0]
        return None

    @cached_property
    def _by_spelling(self) -> dict[str, list[Field]]:
        found: dict[str, list[Field]] = {}
        for field in self.fields:
            for name in {own.casefold() for own in (field.spec.field_key.replace(LIST, ""), field.key, field.alias)}:
                found.setdefault(name, []).append(field)
        return found

    def find_provided(self, name: str) -> Field | None:
        """Return the value that DWA provides under a name, such as `dwa_path`."""
        return next((field for field in self.provided if field.key.lower() == name.replace(LIST, "").lower()), None)

    def require(self, name: str, near: Field | None = None) -> Field:
        if field := self.find(name, near) or self.find_provided(name):
            return field
        if rivals := [other.key for other in self.fields if other.spec.field_key == name]:
            raise ExpressionError(f'"{name}" could be {" or ".join(rivals)}', "Write its path.")
        keys = [field.key for field in self.fields]
        raise ExpressionError(f'the source has no field "{name}"', suggestion(name, keys))

    def filter(self, subject: Field, predicate: str, place: Place) -> Expression:
        return self.expression(f"{_SUBJECT} {predicate}", place, subject, is_filter=True)

    def expression(
        self, sql: str, place: Place, subject: Field | None = None, *, is_filter: bool = False
    ) -> Expression:
        def field(name: str) -> Field:
            return subject if subject and name == _SUBJECT else self.require(name, subject)

        expression = Expression(with_names(sql, self.dialect, field, is_filter=is_filter), place)
        if apart := [other for other in expression.fields if not is_within(deepest(expression.fields), other.level)]:
            raise ExpressionError(f"{apart[0].key} is in another list than the SQL's other fields", "Use one list.")
        return expression


def with_names(
    sql: str,
    dialect: str,
    resolve: Callable[[str], T],
    *,
    is_filter: bool = False,
    may_vary: bool = False,
    may_query: bool = False,
) -> tuple[str | T, ...]:
    """Split one row's expression into its text and what each name in it stands for. A subquery stays as it is."""
    from sqlglot import exp

    tree, position, end = _parse(sql, dialect, is_filter=is_filter, may_vary=may_vary, may_query=may_query)
    parts: list[str | T] = []
    for column in sorted(tree.find_all(exp.Column), key=lambda found: found.parts[0].meta["start"]):
        parts += [sql[position : column.parts[0].meta["start"]], resolve(".".join(part.name for part in column.parts))]
        position = column.parts[-1].meta["end"] + 1
    return tuple(part for part in [*parts, sql[position:end]] if part)


def _parse(sql: str, dialect: str, *, is_filter: bool, may_vary: bool, may_query: bool) -> "tuple[exp.Expr, int, int]":
    """Return the syntax tree, and where its text starts and ends once the comments around it are cut."""
    import sqlglot
    from sqlglot import exp

    if len(sql) > MAX_EXPRESSION_LENGTH:
        raise ExpressionError(f"the SQL is longer than {MAX_EXPRESSION_LENGTH:,} characters", "Shorten it.")
    invalid = ExpressionError(
        "this is not one SQL expression",
        'Write what follows the column, such as "<> \'test\'" or "IS NOT NULL".'
        if is_filter
        else "Write one expression, such as upper(status), and check its quotes and brackets.",
    )
    try:
        tokens = sqlglot.tokenize(sql, read=dialect)
        tree = parse_one(sql, read=dialect, into=exp.Condition)
    except sqlglot.errors.SqlglotError:
        raise invalid from None
    # Of some garbled text, sqlglot makes a name that stands nowhere in it.
    is_odd = any("end" not in part.meta for column in tree.find_all(exp.Column) for part in column.parts)
    if is_odd or any(token.token_type is sqlglot.TokenType.SEMICOLON for token in tokens):
        raise invalid
    if may_query:
        tree = tree.transform(lambda node: exp.null() if isinstance(node, exp.Query) else node)
    if tree.find(exp.Query, exp.Window, exp.AggFunc, exp.Star, exp.Columns, exp.Explode, exp.Placeholder):
        raise ExpressionError(
            "the SQL looks beyond its own row", "Leave out subqueries, aggregates, windows and parameters."
        )
    for function in () if may_vary else tree.find_all(exp.Func):
        name = (function.name if isinstance(function, exp.Anonymous) else function.sql_name()).lower()
        if name in _CHANGING_FUNCTIONS or name.startswith("current_"):
            raise ExpressionError(
                f"{name} gives another value on each run, so history could not be rebuilt",
                "Calculate from the row's fields only.",
            )
    return tree, tokens[0].start, tokens[-1].end + 1
