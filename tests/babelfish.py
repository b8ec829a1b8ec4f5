"""Makes up for what Babelfish lacks, when `make test-live` is pointed at it. The product is written for SQL Server."""

import re
from collections import defaultdict
from contextlib import contextmanager, suppress
from functools import partial
from unittest import mock

import mssql_python

# It has no masks, classifications or foreign keys that are switched off.
_SKIPPED = re.compile(
    r"(?s)ALTER TABLE [^;]* (ADD MASKED WITH [^;]*|DROP MASKED|WITH NOCHECK ADD [^;]*|NOCHECK CONSTRAINT [^;]*)"
    r"|^(ADD SENSITIVITY|IF EXISTS \(SELECT 1 FROM sys.sensitivity_classifications).*"
    r"|IF CAST\(SERVERPROPERTY[^\n]*UNMASK[^\n]*"
    # It indexes text of any length.
    r"|ALTER TABLE [^;]* ALTER COLUMN [^;]* COLLATE \w+ NULL"
    # A comment on a view's column would outlast the view.
    r"|^IF EXISTS \(SELECT 1 FROM sys.extended_properties[^;]*'VIEW', N'\w+', 'COLUMN'.*"
)
_REPLACED = {
    # Its text is UTF-8 already.
    " COLLATE Latin1_General_100_BIN2_UTF8": "",
    "HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK')": "1",
    # It ignores a cast from one DECIMAL to another.
    "AS DECIMAL(": "AS NUMERIC(",
    # Its REPLACE takes a backslash for an escape.
    r"N'\', N'\\')": r"N'\', N'\\\\')",
    "compatibility_level < 130": "1 = 0",
}
_FORMATS = {"DATE": "YYYY-MM-DD", "TIME(6)": "HH24:MI:SS.US", "DATETIME2(6)": "YYYY-MM-DD HH24:MI:SS.US"}
_NAME = r"(\w+)\.(?:\[((?:[^\]]|\]\])+)\]|(\w+))"
_UPSETS_VIEWS = re.compile(
    rf"(?m)^(?:DROP (?:TABLE|VIEW)(?: IF EXISTS)?|CREATE OR ALTER VIEW|ALTER TABLE(?=.* DROP COLUMN)) {_NAME}"
)
_BAD_VALUE = re.compile(r"invalid input syntax|out of range|overflow|invalid value|cannot take|negative substring")
_NOTHING = "SET NOCOUNT ON"
_UNNUMBERED = 33557097


@contextmanager
def made_up_for():
    """Adapts the statements of each connection that turns out to be to Babelfish."""
    connect, idle = mssql_python.connect, defaultdict(list)

    def adapted(*arguments, **options):
        # Its parser takes seconds to warm up on each connection, so those are used again.
        own, another = idle[repr((arguments, options))], partial(connect, *arguments, **options)
        with suppress(IndexError):
            return _Connection(own.pop(), own, another)
        connection = another()
        ((version,),) = connection.cursor().execute("SELECT @@VERSION").fetchall()
        return _Connection(connection, own, another) if "Babelfish" in version else connection

    with mock.patch("mssql_python.connect", adapted):
        yield


class _Connection:
    def __init__(self, connection, idle, another):
        self._connection, self._idle, self._cursor = connection, idle, _Cursor(connection.cursor())
        ((process,),) = self._cursor.execute("SELECT @@SPID").fetchall()

        def cancel():
            """It reads the driver's request to stop only once the statement has ended."""
            with another() as other:
                other.cursor().execute(f"KILL {process}", use_prepare=False)

        self._cursor.cancel = cancel

    def cursor(self):
        return self._cursor

    def close(self):
        self._cursor.execute("IF @@TRANCOUNT > 0 ROLLBACK", use_prepare=False)
        self._cursor.close()
        self._idle.append(self._connection)


class _Cursor:
    """A view holds on to its tables there, so it is set aside while one of them changes."""

    def __init__(self, cursor):
        self._cursor, self._aside, self._views, self._in_transaction = cursor, {}, None, False

    def __getattr__(self, name):
        return getattr(self._cursor, name)

    def execute(self, statement, *parameters, **options):
        statement, self._views = _adapted(statement), self._views if self._in_transaction else None
        if found := _UPSETS_VIEWS.search(statement):
            name = _full_name(found)
            self._set_aside(name)
            if "VIEW" in found[0]:
                self._aside.pop(name, None)
                self._views.pop(name, None)
            if "CREATE OR ALTER" in found[0]:
                self._run(f"DROP VIEW IF EXISTS {found[0].partition('VIEW ')[2]}")
                self._views[name] = statement = statement.replace("OR ALTER ", "", 1)
        elif found := re.match(r"DECLARE @schema INT = SCHEMA_ID\(N'(\w+)'", statement):
            self._set_aside((found[1], None))
            self._aside = {}
        elif "sp_rename" in statement or statement.startswith(("CREATE VIEW", "BEGIN TRANSACTION")):
            self._views = None
        elif self._aside and not self._in_transaction:
            self._restore()
        if statement == "BEGIN TRANSACTION":
            self._in_transaction = True
        elif statement in ("COMMIT", "IF @@TRANCOUNT > 0 ROLLBACK"):
            self._run(statement)
            self._in_transaction, self._views, self._aside = False, None, self._aside if statement == "COMMIT" else {}
            self._restore()
            statement = _NOTHING
        self._is_sent = statement != _NOTHING
        with _numbered_errors():
            return self._cursor.execute(statement, *parameters, **options) if self._is_sent else self

    @property
    def description(self):
        return self._cursor.description if self._is_sent else None

    def nextset(self):
        with _numbered_errors():
            return self._is_sent and self._cursor.nextset()

    def fetchmany(self, size):
        with _numbered_errors():
            return self._cursor.fetchmany(size)

    def _run(self, statement):
        return self._cursor.execute(statement, use_prepare=False)

    def _set_aside(self, table):
        """Drops the views that stand on a table or, if its name is None, on any in its schema."""
        if self._views is None:
            query = """SELECT schema_name, object_name, definition FROM sys.babelfish_view_def WHERE dbid = DB_ID()"""
            self._views = {(schema, name.lower()): text for schema, name, text in self._run(query).fetchall()}
        for name, text in list(self._views.items()):
            named = {own for each in map(_full_name, re.finditer(_NAME, text)) for own in (each, (each[0], None))}
            if name != table and name in self._views and table in named:
                self._set_aside(name)
                self._run(f"DROP VIEW {name[0]}.[{name[1]}]")
                self._aside[name] = self._views.pop(name)

    def _restore(self):
        for text in reversed(self._aside.values()):
            with suppress(mssql_python.Error):
                self._run(text)
        self._aside = {}


def _full_name(found):
    return found[1].lower(), (found[2] or found[3]).lower()


@contextmanager
def _numbered_errors():
    try:
        yield
    except mssql_python.Error as error:
        if error.native_error == _UNNUMBERED and _BAD_VALUE.search(error.ddbc_error):
            error.native_error = 245
        raise


def _adapted(statement):
    if '{"facts":' in statement:
        return statement  # A definition has its views' SQL as text.
    statement = re.sub(r" MASKED WITH \(FUNCTION = '[^']*'\)", "", _SKIPPED.sub(_NOTHING, statement))
    for old, new in _REPLACED.items():
        statement = statement.replace(old, new)
    if "OPENJSON(?)" in statement:
        # It leaves JSON's escapes in a text.
        unescaped = """JSONB_ARRAY_ELEMENT_TEXT(CAST('["' + {} + '"]' AS JSONB), 0)"""
        columns = re.findall(r"(?m)^    (c\d+) (NVARCHAR)?", statement)
        listed = ", ".join(unescaped.format(name) if is_text else name for name, is_text in columns)
        statement = statement.replace("SELECT * FROM OPENJSON", f"SELECT {listed} FROM OPENJSON")
    # DATEADD refuses a DATETIME2 that lies outside the range of DATETIME, even to add nothing.
    for found in reversed(list(re.finditer(r"(?s)DATEADD\(SECOND, (-?CASE .*? ELSE 0 END), ", statement))):
        end, seconds = _closing(statement, found.end()), f"MAKE_INTERVAL(0, 0, 0, 0, 0, 0, {found[1]})"
        call = f"CAST(TIMESTAMP_PL_INTERVAL({statement[found.end() : end]}, {seconds}) AS DATETIME2(6))"
        statement = statement[: found.start()] + call + statement[end + 1 :]
    # CONVERT ignores its style.
    for found in reversed(list(re.finditer(r"CONVERT\((CHAR\(32\)|VARBINARY\(20\)|VARCHAR\(26\)), ", statement))):
        end = _closing(statement, found.end())
        value = statement[found.end() : end].rpartition(",")[0]
        if found[1] == "CHAR(32)":
            call = f"ENCODE(CAST({value} AS BYTEA), 'hex')"
        elif found[1] == "VARBINARY(20)":
            call = f"CAST(DECODE({value}, 'hex') AS VARBINARY(20))"
        else:
            call = f"TO_CHAR(CAST({value} AS DATETIME2(6)), '{_FORMATS[value.rpartition(' AS ')[2][:-1]]}')"
        statement = statement[: found.start()] + call + statement[end + 1 :]
    return statement


def _closing(statement, start):
    depth = 1
    for found in re.compile(r"'[^']*'|\[[^\]]*\]|[()]").finditer(statement, start):
        if not (depth := depth + (found[0] == "(") - (found[0] == ")")):
            return found.start()
    raise AssertionError(statement)
