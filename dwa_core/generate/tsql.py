"""Works out what T-SQL needs to know from the text of SQL. The templates know this module as `tsql`."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from dwa_core.project.resolve.parsing import parse_one
from dwa_core.project.spec.types import DataType, Kind

if TYPE_CHECKING:
    from sqlglot import exp
    from sqlglot.tokenizer_core import Token

_PIECES = re.compile(r"""'[^']*+'|"[^"]*+"|\[(?:[^\]]++|\]\])*+\]|--[^\n]*|/\*.*?\*/|[()]|\bSELECT\b""", re.DOTALL)
# The server drops a backslash with the line end after it. sqlcmd fills in $(name), and obeys a line that starts so.
_MISREAD = re.compile(r"(?i)(?<=\\)(?=[\r\n])|(?<=\$)(?=\()|(?<=[\r\n])(?=[ \t]*(?:GO\b|:|!!))")
_ENDS_SELECT_LIST = ("FROM", "WHERE", "UNION", "EXCEPT", "INTERSECT", "ORDER_BY", "GROUP_BY")


def text_pieces(text: str) -> list[str]:
    """Cut a text wherever a single literal would not give it as it is."""
    return _MISREAD.split(text)


def without_collation(sql: str, name: str) -> str:
    """Take a collation out of an expression that is to get another, as the server refuses two at once."""
    return re.sub(rf"('[^']*+')| COLLATE {name}\b", lambda found: found[1] or "", sql)


def wide_operands(pieces: Sequence[tuple[str, DataType | None]]) -> dict[str, int]:
    """Return the scale of each decimal of more than 18 digits in a calculation that multiplies or divides."""
    if not any(re.search("[*/]", sql) for sql, own in pieces if not own):
        return {}
    return {
        sql: own.scale for sql, own in pieces if own and own.kind is Kind.DECIMAL and own.scale < 18 < own.precision
    }


def split_with(query: str) -> tuple[str, str]:
    """Return the WITH clause of one of DWA's own queries, and the rest of it."""
    query, depth = query.strip(), 0
    for piece in _PIECES.finditer(query) if query.startswith("WITH") else ():
        depth += (piece[0] == "(") - (piece[0] == ")")
        if piece[0] == "SELECT" and not depth:
            return query[: piece.start()], query[piece.start() :]
    return "", query


@lru_cache(maxsize=4096)
def is_predicate(sql: str) -> bool:
    """Return whether an expression is a predicate, which T-SQL does not take as a value."""
    from sqlglot import exp

    tree = _parsed(sql)
    return tree is not None and isinstance(tree.unnest(), exp.Predicate | exp.Connector | exp.Not)


@lru_cache(maxsize=256)
def as_subquery(query: str) -> str:
    """Return a user's query in a form that can stand in brackets, and change no other character of it.

    There, T-SQL takes no WITH, no column without a name, and no ORDER BY without an OFFSET or a TOP.
    """
    import sqlglot
    from sqlglot import exp

    if not isinstance(tree := _parsed(query), exp.Query):
        return query
    tokens = _outermost(sqlglot.tokenize(query, read="tsql"))
    kinds = [token.token_type.name for token in tokens]
    if "SELECT" not in kinds:
        return query
    main = tokens[kinds.index("SELECT") :]
    if kinds[0] == "WITH":
        return as_subquery(_Inliner(query, tree, tokens[: -len(main)]).text(main[0].start, len(query)))
    if "ORDER_BY" in kinds and not {"TOP", "OFFSET"} & set(kinds):
        query = f"{query[: tokens[-1].end + 1]} OFFSET 0 ROWS"
    for end, number in reversed(_unnamed(main, tree)):
        query = f"{query[:end]} AS column_{number}{query[end:]}"
    return query


class _Definition(NamedTuple):
    name: str
    head: str
    """Its name and its list of columns, as they are written."""
    has_columns: bool
    start: int
    end: int


class _Inliner:
    """This puts each common table expression where it is read, as the server itself would."""

    def __init__(self, query: str, tree: "exp.Query", clause: "list[Token]") -> None:
        from sqlglot import exp

        self._query, self._definitions = query, list[_Definition]()
        commas = [number for number, token in enumerate(clause) if token.token_type.name == "COMMA"]
        for before, after in pairwise([0, *commas, len(clause)]):
            *head, _, opening, closing = clause[before + 1 : after]
            written = query[head[0].start : head[-1].end + 1]
            self._definitions.append(
                _Definition(head[0].text.lower(), written, len(head) > 1, opening.end + 1, closing.start)
            )
        tables = (table for table in tree.find_all(exp.Table) if not table.db and "start" in table.this.meta)
        self._reads = sorted(
            (table.this.meta["start"], table.this.meta["end"] + 1, table.name.lower(), bool(table.alias))
            for table in tables
        )

    def text(self, start: int, end: int) -> str:
        """Return a part of the query. One that reads itself is left for the server to refuse."""
        earlier, pieces = (
            {definition.name: definition for definition in self._definitions if definition.end <= start},
            [],
        )
        for first, last, name, has_alias in self._reads:
            if start <= first < end and (own := earlier.get(name)):
                rows = f"({self.text(own.start, own.end)})"
                rows = f"(SELECT * FROM {rows} AS {own.head})" if own.has_columns else rows
                pieces += [self._query[start:first], rows, "" if has_alias else f" AS {self._query[first:last]}"]
                start = last
        return "".join([*pieces, self._query[start:end]])


def _parsed(sql: str) -> "exp.Expr | None":
    import sqlglot

    try:
        return parse_one(sql, read="tsql")
    except sqlglot.errors.SqlglotError:
        return None


def _outermost(tokens: "list[Token]") -> "list[Token]":
    """Leave out all that is inside brackets."""
    kept, depth = [], 0
    for token in tokens:
        depth -= token.token_type.name == "R_PAREN"
        if not depth:
            kept.append(token)
        depth += token.token_type.name == "L_PAREN"
    return kept


def _unnamed(tokens: "list[Token]", tree: "exp.Query") -> list[tuple[int, int]]:
    """List where each column without a name ends in the first select list, with its number."""
    from sqlglot import exp

    ends = []
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        kind = following.token_type.name if following else "FROM"
        if kind in ("COMMA", *_ENDS_SELECT_LIST):
            ends.append(token.end + 1)
        if kind in _ENDS_SELECT_LIST:
            break
    return [
        (end, number)
        for number, (end, column) in enumerate(zip(ends, tree.selects, strict=False), 1)
        if not isinstance(column.unnest(), exp.Alias | exp.Column | exp.Star)
    ]
