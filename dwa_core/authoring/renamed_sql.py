"""Gives columns new names in a user's SQL, and leaves every other character as it is."""

from collections.abc import Callable, Collection, Mapping

from sqlglot import exp
from sqlglot.errors import SqlglotError

from dwa_core.project.resolve.parsing import parse_one

_AFTER_SELECT = (exp.Order, exp.Group, exp.Having, exp.Qualify, exp.Distinct)


def with_renamed_names(expression: str, dialect: str, rename: Callable[[str], str]) -> str:
    """Return a calculation or a predicate with new names. `rename` may change the last part of each dotted name."""
    edits = []
    for column in parse_one(expression, read=dialect, into=exp.Condition).find_all(exp.Column):
        if column.find_ancestor(exp.Select):
            continue  # A subquery is the target's own SQL.
        new = rename(".".join(part.name for part in column.parts)).rpartition(".")[2]
        if new != column.name:
            edits.append((column.this, exp.to_identifier(new, quoted=not _is_plain(new, dialect)).sql(dialect)))
    return _edited(expression, edits)


def with_renamed_columns(sql: str, dialect: str, tables: Collection[str], renamed: Mapping[str, str]) -> str | None:
    """Return a query over core with new column names, or None unless the meaning of each name is certain.

    The columns of its result keep their names. The tables and the old names are given in lower case.

    The tables and the old names are in lower case.
    """
    try:
        tree = parse_one(sql, read=dialect)
    except SqlglotError:
        return None
    joins = tree.args.get("joins") or []
    if list(tree.find_all(exp.Query)) != [tree] or any(join.args.get("using") or join.method for join in joins):
        return None
    sources = [node for node in tree.find_all(exp.Table) if node.db.lower() == "core" and node.name.lower() in tables]
    aliases = {alias.alias.lower() for alias in tree.find_all(exp.Alias)}
    edits = []
    for column in tree.find_all(exp.Column):
        name, table = column.name.lower(), column.table.lower()
        owners = [candidate for candidate in sources if table in ("", candidate.alias_or_name.lower())]
        if not owners or not (new := renamed.get(name)):
            continue
        may_be_alias = not table and bool(column.find_ancestor(*_AFTER_SELECT)) and aliases & {name, new.lower()}
        if may_be_alias or not _is_plain(new, dialect) or column.find_ancestor(exp.Star):
            return None
        text = exp.to_identifier(new, quoted=column.this.quoted).sql(dialect)
        # Another table may have a column of the new name.
        if joins and not table:
            text = f"{(owners[0].args.get('alias') or owners[0]).this.sql(dialect)}.{text}"
        if column.parent is tree and column.arg_key == "expressions":
            text += f" AS {column.this.sql(dialect)}"
        edits.append((column.this, text))
    return _edited(sql, edits)


def _is_plain(name: str, dialect: str) -> bool:
    """Return whether a name can stand unquoted.

    sqlglot lists no reserved words for some engines, so DuckDB's count for all.
    """
    return all(exp.to_identifier(name).sql(engine) == name for engine in ("duckdb", dialect))


def _edited(sql: str, edits: list[tuple[exp.Identifier, str]]) -> str:
    for identifier, text in sorted(edits, key=lambda edit: -edit[0].meta["start"]):
        sql = sql[: identifier.meta["start"]] + text + sql[identifier.meta["end"] + 1 :]
    return sql
