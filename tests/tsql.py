"""Gets T-SQL with no server, and finds in it what SQL Server 2019 refuses but sqlfluff or Babelfish accepts."""

import logging
import re
from contextlib import contextmanager, suppress
from unittest import mock

import sqlglot
from sqlglot import exp

from dwa_core.generate.dialect import Dialect

_QUOTED = re.compile(r"'(?:[^']|'')*'|\[(?:[^\]]|\]\])*\]|\"[^\"]*\"|--[^\n]*")
_FOREIGN = re.compile(
    r"(?i)\|\||::|\b(TRUE|FALSE|BOOLEAN|LIMIT|USING|QUALIFY|ILIKE|NULLS LAST|DISTINCT FROM|GROUP BY \d|CASCADE)\b"
)
# Each word that may stand right before a bracket.
_CALLS = """
    ABS CAST CHAR CHARINDEX COALESCE COL_LENGTH COLUMNPROPERTY CONCAT CONVERT COUNT DATABASE_PRINCIPAL_ID DATALENGTH
    DATEADD DATEDIFF DATEPART DB_NAME DENSE_RANK EXEC FIRST_VALUE FLOOR HAS_PERMS_BY_NAME HASHBYTES IS_MEMBER LAG LEAD
    LOWER MAX MIN NCHAR NULLIF OBJECT_ID OBJECT_NAME OBJECT_SCHEMA_NAME OPENJSON POWER QUOTENAME RANK REPLACE
    ROW_NUMBER SCHEMA_ID SCHEMA_NAME SERVERPROPERTY SIGN STRING_AGG SUM SWITCHOFFSET SYSUTCDATETIME TRIM TRY_CAST
    UPPER USER_NAME BINARY DATETIME2 DATETIMEOFFSET DECIMAL NVARCHAR TIME VARBINARY VARCHAR"""
_RESERVED = """
    BACKUP BREAK BROWSE BULK CHECK CLOSE COLUMN COMMIT COMPUTE CONTAINS CONTINUE CURRENT CURSOR DATABASE DEFAULT DISK
    DOUBLE DUMP END ESCAPE EXIT EXTERNAL FILE FULL FUNCTION GROUP IDENTITY INDEX KEY LINENO LOAD MERGE OFF OFFSETS
    OPEN OPTION ORDER PERCENT PIVOT PLAN PRECISION PRIMARY PRINT PUBLIC READ REFERENCES RESTORE RETURN ROWCOUNT RULE
    SAVE SCHEMA STATISTICS TABLE TOP TRAN TRIGGER TRUNCATE UNIQUE USER VALUES VIEW"""
_HAS_SQL = re.compile(r"sql|runCommand|calculation|optionalCalculation|where|\w+Expression")
_NOT_TSQL = re.compile(
    r"(?i)\b(DATE|TIMESTAMP|INTERVAL) '|SUBSTRING\(\w+, \d+\)|IF NOT EXISTS|CREATE (OR REPLACE|TABLE \S+ AS)"
)
_NO_FORMAT_1 = "release 0.1 had no such target"
_PREDICATES = (exp.Predicate, exp.Connector, exp.Not)
LEFT_OUT = {
    "test_a_mart_may_read_what_tasks_and_people_have_made": "a scratch warehouse runs no task with IF or INTO",
    "test_a_format_1_warehouse_keeps_all_through_a_migration_that_is_killed_at_each_step": _NO_FORMAT_1,
    "test_what_was_owed_or_paused_before_the_migration_still_is": _NO_FORMAT_1,
    "test_a_project_may_change_along_with_the_upgrade": _NO_FORMAT_1,
    "test_results_that_no_table_has_keep_their_digits_and_names": "it needs arrays, intervals and EXPLAIN",
    "test_a_sql_task_runs_its_statements_from_a_file_with_its_variables": "its file has CREATE TABLE AS",
    "test_a_check_cannot_write": "T-SQL has no function that writes; test_tsql.py has what follows a query",
    "test_any_value_that_a_calculation_fails_on_only_holds_its_delivery": "it needs PostgreSQL's timezone()",
    "test_a_member_keeps_such_a_value_in_a_dimension_that_joins_tables[live-using]": "T-SQL has no USING",
}
"""The shared tests that a live T-SQL target does not get, each with the reason."""


def refusals(sql):
    """Say what is wrong with a batch."""
    bare = _QUOTED.sub("_", sql)
    found = [each[0] for each in _FOREIGN.finditer(bare)]
    found += [f"{name}()" for name in re.findall(r"(\w+)\(", bare) if name.upper() not in _CALLS.split()]
    found += [
        f"the name {name}"
        for name in re.findall(r"(?:\bAS |\w\.)([a-z]+)\b", bare)
        if name.upper() in _RESERVED.split()
    ]
    if key := re.search(r"CLUSTERED \((.*)\)", sql) if sql.startswith("CREATE TABLE") else None:
        found += [f"a key on {name}" for name in key[1].split(", ") if re.search(rf"{re.escape(name)} \w+\(MAX\)", sql)]
    if re.search(r"\(VALUES \((?:[^()']|\(\w*\))*N'[^']*'(?! COLLATE|'| AS)", sql):
        found.append("text in VALUES without a collation")
    logging.getLogger("sqlglot").setLevel(logging.CRITICAL)
    # Its T-SQL parser would mend some of these.
    query = re.sub(r"(?s)^DROP TABLE IF EXISTS \S+;\s*|^CREATE OR ALTER VIEW .*? AS\n", "", sql.strip())
    if query.startswith(("SELECT", "WITH", "INSERT", "UPDATE", "DELETE")) and "OPENJSON" not in query:
        for tree in sqlglot.parse(query, read="tsql"):
            found += (problem for node in tree.walk() for problem in _of_node(node))
    return sorted(set(found))


def _of_node(node):
    if isinstance(node, exp.Select):
        if any(isinstance(each.unalias().unnest(), _PREDICATES) for each in node.selects):
            yield "a selected predicate"
        outer = node.find_ancestor(exp.Subquery, exp.CTE, exp.Exists, exp.Insert)
        if outer and (node.args.get("order") and not (node.args.get("limit") or node.args.get("offset"))):
            yield "ORDER BY in a subquery"
    if isinstance(node, exp.With) and node.parent.parent:
        yield "WITH in a subquery"
    if isinstance(node, exp.CTE | exp.Subquery) and node.alias and isinstance(node.this, exp.Query):
        columns = [each for each in node.this.selects if not each.is_star and not node.alias_column_names]
        if not all(isinstance(each, exp.Alias | exp.Column) for each in columns):
            yield f"a column without a name in {node.alias}"
        elif len({each.alias_or_name.lower() for each in columns}) < len(columns):
            yield f"two columns of one name in {node.alias}"
    if isinstance(node, exp.Window) and not node.args.get("order") and not isinstance(node.this, _PLAIN_AGGREGATES):
        yield "a window without an order"
    if isinstance(node, _PLAIN_AGGREGATES) and not isinstance(node.parent, exp.Window) and node.find(exp.Select):
        yield "a subquery in an aggregate"
    for tested in _tested(node):
        if not isinstance(tested.unnest(), _PREDICATES):
            yield f"the bare predicate {tested.sql()[:40]}"


_PLAIN_AGGREGATES = (exp.Count, exp.Sum, exp.Min, exp.Max)


def _tested(node):
    if isinstance(node, exp.Where | exp.Having | exp.Not) or (isinstance(node, exp.If) and not node.parent.this):
        return [node.this]
    if isinstance(node, exp.Connector):
        return [node.left, node.right]
    return [node.args["on"]] if isinstance(node, exp.Join) and node.args.get("on") else []


def in_tsql(written):
    """Translates the SQL that tests have written for the other engines: a query, or each in a part of a project."""
    if isinstance(written, list):
        return [each if isinstance(each, str) else in_tsql(each) for each in written]
    if isinstance(written, dict):
        return {
            key: each if isinstance(each, str) and not _HAS_SQL.fullmatch(str(key)) else in_tsql(each)
            for key, each in written.items()
        }
    with suppress(sqlglot.errors.SqlglotError):
        is_whole = re.match(r"(?i)\s*(SELECT|WITH|INSERT|UPDATE|DELETE|CREATE|DROP|ALTER|GRANT)\b", str(written))
        query = written if is_whole else f"SELECT 1 AS n WHERE ({written}) IS NULL"
        if isinstance(written, str) and (_NOT_TSQL.search(written) or refusals(query)):
            trees = (each.transform(_for_tsql) for each in sqlglot.parse(written, read="duckdb"))
            return "; ".join(map(_as_tsql, trees))
    return written


def _as_tsql(tree):
    if isinstance(tree, exp.Create) and tree.kind == "TABLE" and tree.args.pop("exists", None):
        return f"IF OBJECT_ID('{tree.find(exp.Table).sql()}') IS NULL {tree.sql('tsql')}"
    return tree.sql("tsql", unsupported_level=sqlglot.ErrorLevel.RAISE)


def _for_tsql(node):
    if isinstance(node, exp.Select):
        for each in node.args["group"].expressions if node.args.get("group") else ():
            each.replace(node.selects[int(each.name) - 1].unalias().copy() if each.is_int else each)
        for each in (each.unalias() for each in node.selects):
            if isinstance(each, _PREDICATES):
                each.replace(exp.cast(exp.case().when(each.copy(), "1").when(exp.not_(each.copy()), "0"), "BOOLEAN"))
    if isinstance(node, exp.Substring) and not node.args.get("length"):
        node.set("length", exp.Literal.number(4000))
    if isinstance(node, exp.Rand):
        return exp.cast(exp.func("NEWID"), "CHAR(36)")
    if isinstance(node, exp.Ordered):
        node.set("nulls_first", not node.args.get("desc"))
    return node


@contextmanager
def twins(name):
    """While DuckDB runs, has each macro that Python calls rendered in another dialect too.

    Gives those texts by what DuckDB got, each with the name of its macro.
    """
    other, found, make, macros = Dialect(name, ""), {}, Dialect.__init__, Dialect.macros

    def translated(value):
        if isinstance(value, list | dict):
            return (
                list(map(translated, value))
                if isinstance(value, list)
                else {k: translated(v) for k, v in value.items()}
            )
        if not isinstance(value, str):
            return value
        if value.strip() in found:
            return found[value.strip()][1]
        for text in sorted((each for each in list(found) if len(each) > 20 and each in value), key=len, reverse=True):
            value = value.replace(text, found[text][1])
        return value

    class Both:
        def __init__(self, label, own, twin):
            vars(self).update(vars(own))
            for key, macro in vars(own).items():
                if callable(macro) and hasattr(twin, key) and key not in ("text", "quote", "timestamp"):
                    setattr(self, key, self._calling(f"{label}.{key}", macro, getattr(twin, key)))

        def _calling(self, label, macro, twin):
            def call(*arguments, **options):
                text, own = macro(*arguments, **options), twin(*map(translated, arguments), **options).strip()
                # A work table is known by its query.
                inner = found.get(arguments[1].strip(), ("",))[0] if label.startswith("d.work_") else ""
                # The searches for erased keys carry SQL of their own.
                found[text.strip()] = inner or label, translated(own) if "dwa_hash_" in own else own
                return text

            return call

    def made(dialect, *arguments, **options):
        make(dialect, *arguments, **options)
        dialect.d = Both("d", dialect.d, other.d)
        dialect.macros = lambda template: Both(template, macros(dialect, template), other.macros(template))

    from dwa_core.ledger.services import _dialect

    _dialect.cache_clear()
    with mock.patch.object(Dialect, "__init__", made):
        yield found
    _dialect.cache_clear()
