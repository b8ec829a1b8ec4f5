"""Splits users' T-SQL, in which a statement needs no semicolon, and a variable or a block spans several."""

import re
from collections.abc import Iterator

from dwa_core.project.resolve.expressions import ExpressionError

_WORDS = re.compile(
    r"""'[^']*+'|"[^"]*+"|\[(?:[^\]]++|\]\])*+\]|--[^\n]*|/\*.*?\*/
    |(?P<go>^[ \t]*GO[ \t]*\r?$)|(?P<word>[\w@#$]+)""",
    re.IGNORECASE | re.DOTALL | re.MULTILINE | re.VERBOSE,
)
# All are reserved, so none is a name.
_WRITES = frozenset(
    {
        *("INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "INTO", "BULK", "CREATE", "ALTER", "DROP"),
        *("GRANT", "REVOKE", "DENY", "EXEC", "EXECUTE", "COMMIT", "ROLLBACK", "TRAN", "TRANSACTION", "SET", "USE"),
        *("BACKUP", "RESTORE", "DBCC", "KILL", "SHUTDOWN", "RECONFIGURE", "UPDATETEXT", "WRITETEXT", "TRIGGER"),
    }
)


def batches(sql: str) -> list[str] | None:
    """Return the parts between a task's GO lines, or None if it is plain statements, which can go one by one."""
    words = set(_words(sql))
    if words & {"COMMIT", "ROLLBACK", "TRAN", "TRANSACTION"}:
        raise ExpressionError("the SQL begins or ends a transaction", "Leave that out: a task is one transaction.")
    ends = [match.span() for match in _WORDS.finditer(sql) if match["go"]]
    if not ends and not words & {"DECLARE", "BEGIN", "MERGE", "PRINT", "EXEC", "EXECUTE"}:
        return None
    starts, stops = [0, *(end for _, end in ends)], [*(start for start, _ in ends), len(sql)]
    return [part for start, stop in zip(starts, stops, strict=True) if any(_words(part := sql[start:stop].strip()))]


def only_reads(sql: str) -> bool:
    """Return whether no statement that could change anything follows the query."""
    return _WRITES.isdisjoint(_words(sql))


def _words(sql: str) -> Iterator[str]:
    return (match["word"].upper() for match in _WORDS.finditer(sql) if match["word"])
