"""Splits and classifies users' SQL statements, which reach the warehouse as they were written."""

from itertools import groupby, pairwise

from dwa_core.project.resolve.expressions import ExpressionError
from dwa_core.project.resolve.tsql_batches import batches, only_reads

_TRANSACTION_WORDS = ("BEGIN", "COMMIT", "ROLLBACK", "START", "END", "ABORT")
_CHANGES = {("INSERT", "INTO"), ("INSERT", "OVERWRITE"), ("MERGE", "INTO"), ("DELETE", "FROM"), ("UPDATE", "VAR")}
_QUERY_WORDS = ("SELECT", "WITH", "FROM", "VALUES", "(")
_ROW_WORDS = (*_QUERY_WORDS, "INSERT", "UPDATE", "DELETE", "MERGE", "COPY", "TRUNCATE")


def task_statements(sql: str, dialect: str) -> list[tuple[str, bool]]:
    """Return each statement, and whether it only reads or changes rows."""
    statements = _split(sql, dialect)
    if dialect == "tsql" and (whole := batches(sql)):
        return [(batch, False) for batch in whole]
    if any(word in _TRANSACTION_WORDS for word, _ in statements):
        raise ExpressionError(
            "the SQL begins or ends a transaction",
            "Leave that out: a task is one transaction. Put a block inside EXECUTE IMMEDIATE or DO.",
        )
    return [(statement, word in _ROW_WORDS) for word, statement in statements]


def single_query(sql: str, dialect: str, also: tuple[str, ...] = ()) -> str:
    """Return one query without its semicolon and the comments around it, so that it can stand inside brackets."""
    statements = _split(sql, dialect)
    if (
        len(statements) != 1
        or statements[0][0] not in _QUERY_WORDS + also
        or (dialect == "tsql" and not only_reads(sql))
    ):
        raise ExpressionError("the SQL is not one query", "Write one SELECT.")
    return statements[0][1]


def _split(sql: str, dialect: str) -> list[tuple[str, str]]:
    """Return each statement, with its first word."""
    import sqlglot

    try:
        tokens = sqlglot.tokenize(sql, read=dialect)
    except sqlglot.errors.SqlglotError:
        raise ExpressionError("the SQL has a quote or a comment that is not closed", "Close it.") from None
    statements = []
    for is_end, run in groupby(tokens, key=lambda token: token.token_type is sqlglot.TokenType.SEMICOLON):
        if not is_end:
            own = list(run)
            words = [token for token in own[1:] if own[0].text.upper() in ("WITH", "FROM")]
            # WITH can lead up to a change, as in WITH a AS (…) INSERT INTO.
            changes = [
                one for one, other in pairwise(words) if (one.token_type.name, other.token_type.name) in _CHANGES
            ]
            statements.append(((changes or own)[0].text.upper(), sql[own[0].start : own[-1].end + 1]))
    if not statements:
        raise ExpressionError("the SQL has no statement", "Write one.")
    return statements
