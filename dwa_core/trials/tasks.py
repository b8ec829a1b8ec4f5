"""Tells which tasks may run in a scratch warehouse: those that are known to change nothing outside it."""

import logging

import sqlglot
from sqlglot import exp

from dwa_core.errors import DwaError
from dwa_core.project.resolve.expressions import ExpressionError
from dwa_core.project.resolve.graph import Node
from dwa_core.project.resolve.parsing import parse_one
from dwa_core.project.resolve.statements import task_statements
from dwa_core.project.spec.engines import AnyTarget
from dwa_core.project.spec.followup import Task
from dwa_core.project.spec.naming import SCHEMAS
from dwa_core.project.spec.variables import expanded


def objection(node: Node, target: AnyTarget) -> str | None:
    """Return why a task may not run, or None if it may."""
    assert isinstance(node.spec, Task)
    if node.spec.runner != "sql":
        return f"it is a {node.spec.runner} task"
    try:
        statements = task_statements(expanded(node.command), target.sql_dialect)
    except (DwaError, ExpressionError):
        return "its variables are not set"
    if target.type == "duckdb" and not target.external_access:
        return None  # The scratch warehouse is a database of its own, which SQL cannot leave.
    temporary: set[str] = set()
    is_confined = all(_is_confined(statement, target.sql_dialect, temporary) for statement, _ in statements)
    return None if is_confined else "it may write outside DWA's schemas"


def idle(task: Task) -> Task:
    """Return a task that keeps this one's place among the follow-ups, and does nothing."""
    return task.model_copy(update={"runner": "sql", "run_command": "SELECT 1", "run_file": None, "headers": {}})


def _is_confined(statement: str, dialect: str, temporary: set[str]) -> bool:
    """Return whether a statement writes only to DWA's schemas, or to temporary tables.

    `temporary` has the temporary tables that the task has made so far, and gets the one that this makes.
    """
    logging.getLogger("sqlglot").setLevel(logging.ERROR)  # It would log each statement that it does not know.
    try:
        tree = parse_one(statement, read=dialect)
    except sqlglot.errors.SqlglotError:
        return False
    # A function that the parser does not know may be the user's own, which may write anywhere.
    if tree.find(exp.Anonymous, exp.Command, exp.Into, exp.LocationProperty, exp.NextValueFor):
        return False
    if isinstance(tree, exp.Create | exp.Drop) and tree.kind not in ("TABLE", "VIEW"):
        return False
    if isinstance(tree, exp.Create) and any(not _is_in_dwa_schema(table) for table in _underlying_tables(tree)):
        return False
    if isinstance(tree, exp.Create) and tree.find(exp.TemporaryProperty) and (made := tree.this.find(exp.Table)):
        temporary.add(made.sql(dialect))
    changes = list(tree.find_all(exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Create))
    # The branches of a MERGE name no table of their own.
    written = [change.this for change in changes if not isinstance(change.parent, exp.When)]
    if isinstance(tree, exp.Drop | exp.TruncateTable):
        written += tree.find_all(exp.Table)
    elif not isinstance(tree, exp.Query) and tree not in changes:
        return False
    tables = (target.this if isinstance(target, exp.Schema) else target for target in written)
    names = {table.sql(dialect) if table else "" for table in tables if not _is_in_dwa_schema(table)}
    is_confined = names <= temporary
    temporary -= names if isinstance(tree, exp.Drop) else set()
    return is_confined


def _underlying_tables(creation: exp.Create) -> list[exp.Table]:
    """List the tables that a later write to the new table or view could reach."""
    if creation.kind != "VIEW":
        parts = creation.find_all(exp.Properties, exp.Reference)
        return [table for part in parts for table in part.find_all(exp.Table)]
    local = {cte.alias for cte in creation.find_all(exp.CTE)}
    return [table for table in creation.find_all(exp.Table) if table.db or table.name not in local]


def _is_in_dwa_schema(table: exp.Expr | None) -> bool:
    return isinstance(table, exp.Table) and not table.catalog and table.db.lower() in SCHEMAS
