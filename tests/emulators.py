"""Snowflake on fakesnow, and Databricks on Sail.

The product is written for the real Snowflake and Databricks. What their emulators lack is made up for here.
"""

import os
import re
import shutil
from contextlib import contextmanager, nullcontext
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from threading import Lock
from unittest import mock

import duckdb

from dwa_core.project.spec.naming import SCHEMAS

_ONE_AT_A_TIME = Lock()
_NO_VIEWS = "(VALUES ('information_schema', '', '')) AS views (table_schema, table_name, view_definition)"
_TABLES_AND_VIEWS = """(SELECT table_schema, table_name FROM information_schema.tables
    UNION SELECT table_schema, table_name FROM information_schema.views)"""


class Snowflake:
    """The connector's interface on fakesnow. `calls` has the statements of each round trip."""

    SKIPPED = (
        r"(CREATE|ALTER) MASKING POLICY",
        r"ALTER (TABLE|VIEW) \S+ (MODIFY COLUMN|ADD CONSTRAINT)",
        r"GRANT|REVOKE|CREATE TAG",
    )

    def __init__(self):
        self.calls, self.connections, self._fakes = [], [], {}

    @contextmanager
    def running(self):
        from fakesnow.info_schema import insert_table_comment_sql as keep_comment

        with (
            mock.patch("snowflake.connector.connect", self._connect),
            # fakesnow puts a table's comment into its own SQL unescaped.
            mock.patch(
                "fakesnow.info_schema.insert_table_comment_sql",
                lambda *given: keep_comment(*given[:-1], str(given[-1]).replace("'", "''")),
            ),
            mock.patch("fakesnow.transforms.merge", lambda expression: [expression]),
            mock.patch("fakesnow.transforms.numeric_agg_implicit_cast", lambda expression: expression),
            mock.patch("fakesnow.transforms.trim_cast_varchar", lambda expression: expression),
        ):
            yield self

    @contextmanager
    def empty(self):
        from fakesnow.instance import FakeSnow

        def offline(*arguments, config, connect=duckdb.connect, **options):
            return connect(*arguments, config=config | {"autoinstall_known_extensions": False, "threads": 1}, **options)

        with mock.patch("duckdb.connect", offline):
            fake = self._fakes[name := f"DW_{token_hex(4)}".upper()] = FakeSnow(nop_regexes=list(self.SKIPPED))
        self.calls.clear()
        yield {"type": "snowflake", "account": "none", "database": name, "authenticator": "workload_identity"}
        del self._fakes[name]
        fake.duck_conn.close()

    def _connect(self, **options):
        self.connections.append(options)
        return _SnowflakeConnection(self._fakes[options["database"]].connect(**options), self.calls)


class _SnowflakeConnection:
    session_id = 1

    def __init__(self, fake, calls):
        self._fake, self._calls, self.close = fake, calls, fake.close

    def cursor(self):
        cursor = self._fake.cursor()
        execute = cursor.execute

        def execute_all(command, num_statements=1):
            statements = command.split("\n;\n")
            assert len(statements) == num_statements
            self._calls.append(statements)
            for statement in statements:
                self._execute(execute, statement)
            cursor.multi_statement_savedIds, cursor.query_result = ["last"], lambda _: cursor
            return cursor

        cursor.execute = execute_all
        return cursor

    def _execute(self, execute, statement):
        from snowflake.connector import errors

        if "CANCEL_ALL_QUERIES" in statement:
            return self._fake._duck_conn.interrupt()
        if re.match("CREATE TABLE", statement):
            # Snowflake enforces no key.
            statement = re.sub(r",\n    (PRIMARY KEY|UNIQUE) \(.*\)\n", "\n", statement)
        if found := re.search(r"FROM (@\S+)\)\s+FILES = \('(.*?)'\)", statement):
            statement = statement.replace(found[0], f"FROM {found[1]}/{found[2]})")
        statement = statement.replace("information_schema.tables", _TABLES_AND_VIEWS)
        statement = re.sub(r"CLONE (\S+) COPY GRANTS", r"AS SELECT * FROM \1", statement)
        # fakesnow leaves out a sequence's schema where it is used.
        statement = re.sub(r"\w*ensemble\.dwa_keys", "dwa_keys", statement)
        # fakesnow's TO_CHAR ignores its format.
        statement = re.sub(
            r"TO_CHAR\(([^,]+), 'HH24:MI:SS.FF6'", r"STRFTIME(DATE '2000-01-01' + \1, '%H:%M:%S.%f'", statement
        )
        statement = re.sub(
            r"TO_CHAR\(([^,]+), 'YYYY-MM-DD HH24:MI:SS.FF6'", r"STRFTIME(\1, '%Y-%m-%d %H:%M:%S.%f'", statement
        )
        statement = statement.replace("METADATA$FILE_ROW_NUMBER", "ROW_NUMBER() OVER ()")
        try:
            # fakesnow notes each session's temporary tables in one catalog, where those of one name would clash.
            with _ONE_AT_A_TIME if "TEMPORARY TABLE" in statement[:40] else nullcontext():
                return execute(statement)
        except duckdb.TransactionException as error:
            raise errors.OperationalError(str(error), errno=625) from None
        except duckdb.Error as error:
            raise errors.ProgrammingError(str(error), errno=100000, sqlstate="22000") from None


class Databricks:
    """The connector's interface on Sail, with a session for each warehouse. `grants` has those on tables and views."""

    SKIPPED = (
        r"GRANT|REVOKE|COMMENT ON|CREATE VOLUME|CREATE OR REPLACE FUNCTION|ALTER "
        r"TABLE \S+ (ALTER COLUMN|ADD CONSTRAINT|DROP PRIMARY KEY)"
    )

    def __init__(self):
        self.statements, self.connections, self._warehouses, self.is_loader = [], [], {}, True

    @contextmanager
    def running(self):
        from pysail.spark import SparkConnectServer

        os.environ.update(RUST_LOG="error", SPARK_HOME=os.devnull)  # The client asks for a home that it never uses.
        server = SparkConnectServer(ip="127.0.0.1")
        server.start()
        self._address = f"sc://127.0.0.1:{server.listening_address[1]}"
        with mock.patch("databricks.sql.connect", self._connect):
            yield self
        server.stop()

    @contextmanager
    def empty(self):
        from pyspark.sql import SparkSession

        spark = SparkSession.builder.remote(self._address).create()
        spark.conf.set("spark.sql.session.timeZone", "UTC")
        self.statements.clear()
        self.grants = set()
        with TemporaryDirectory() as folder:
            self._warehouses[name := f"dw_{token_hex(4)}"] = spark, Path(folder)
            yield {"type": "databricks", "host": "none", "httpPath": "/none", "catalog": name, "token": "none"}
            del self._warehouses[name]
            spark.stop()

    def _connect(self, **options):
        self.connections.append(options)
        return _SailCursor(self, *self._warehouses[options["catalog"]])


def _described(field):
    """A column as the connector describes it."""
    name = re.match("[a-z]+", str(field.type))[0]
    kind = {"bool": "boolean", "int": "bigint", "large": "string"}.get(name, name)
    return (
        field.name,
        kind,
        None,
        None,
        getattr(field.type, "precision", None),
        getattr(field.type, "scale", None),
        None,
    )


class _SailCursor:
    def __init__(self, engine, spark, folder):
        self._engine, self._spark, self._folder, self._schema = engine, spark, folder, "default"

    def cursor(self):
        return self

    def close(self):
        pass

    def cancel(self):
        self._spark.interruptAll()

    def fetchone(self):
        return self.fetchmany(1)[0]

    def fetchmany(self, size):
        batch, self._rows = self._rows[:size], self._rows[size:]
        return batch

    def execute(self, operation):
        from databricks import sql
        from pyspark.errors import ArithmeticException, DateTimeException, NumberFormatException, PySparkException

        self._engine.statements.append(operation)
        self.description, self._rows = None, []
        try:
            if statement := self._adapted(operation.strip()):
                table = self._sql(statement)
                if fence := re.match(r"(?s)MERGE INTO (\w*dwa\.epochs) .* SET epoch = .*?(writer = '\w+')", statement):
                    # Databricks counts the rows that a MERGE has matched, and Sail all that it has written again.
                    table = self._sql(f"SELECT COUNT(*) AS num_affected_rows FROM {fence[1]} WHERE {fence[2]}")
                self.description = list(map(_described, table.schema))
                self._rows = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
        except PySparkException as error:
            is_data = isinstance(
                error, ArithmeticException | DateTimeException | NumberFormatException
            ) or "Cannot cast" in str(error)
            raise sql.ServerOperationError(f"{error} SQLSTATE: {'22018' if is_data else '42000'}") from None
        return self

    def _sql(self, statement):
        # The session is shared, so each connection's schema is written into its statements, but not before a CTE.
        own = re.findall(r"(?:WITH|,)\s+(dwa_\w+) AS \(", statement)
        statement = re.sub(
            r"\b((?:FROM|JOIN|TABLE|EXISTS) )(dwa_[a-z_]+_\d+(?:_\d+)?\b)",
            lambda found: found[0] if found[2] in own else f"{found[1]}{self._schema}.{found[2]}",
            statement,
        )
        # Databricks keeps a table's name in lower case.
        statement = re.sub(rf"(?:{'|'.join(SCHEMAS)})\.`[^`]+`", lambda name: name[0].lower(), statement)
        # Sail leaves a dropped table's files, and would find them again.
        statement = statement.replace(" USING DELTA", f" USING DELTA LOCATION '{self._folder}/{token_hex(6)}'")
        return self._spark.sql(statement).toArrow()

    def _adapted(self, statement):
        statement = re.sub(r"/Volumes/\w+/\w*dwa/intake", str(self._folder), statement)
        self._follow_grants(statement.replace("`", ""))
        if re.match(self._engine.SKIPPED, statement):
            return None
        if found := re.fullmatch(r"USE SCHEMA (\w+)", statement):
            self._schema = found[1]
        elif found := re.fullmatch(r"PUT '(.*)' INTO '(.*)' OVERWRITE", statement):
            shutil.copy(*found.groups())
        elif found := re.fullmatch(r"REMOVE '(.*)'", statement):
            os.remove(found[1])
        elif found := re.fullmatch(r"ALTER TABLE (\S+) ADD COLUMN (\S+) (.*)", statement):
            self._remake(found[1], f"*, CAST(NULL AS {found[3]}) AS {found[2]}")
        elif found := re.fullmatch(r"ALTER TABLE (\S+) DROP COLUMN (\S+)", statement):
            self._remake(found[1], ", ".join(each for each in self._columns(found[1]) if each != found[2]))
        elif found := re.fullmatch(r"ALTER TABLE (\S+) RENAME TO (\S+)", statement):
            self._sql(f"CREATE TABLE {found[2]} USING DELTA AS SELECT * FROM {found[1]}")
            return f"DROP TABLE {found[1]}"
        elif found := re.fullmatch(r"ALTER TABLE (\S+) RENAME COLUMN (\S+) TO (\S+)", statement):
            self._remake(
                found[1],
                ", ".join(f"{each} AS {found[3]}" if each == found[2] else each for each in self._columns(found[1])),
            )
        elif found := re.fullmatch(
            r"(?s)INSERT INTO (\w*(?:core|dwa)\.\S+) \((.*?)\)\nSELECT \S[^\n]*, TRUE FROM \(.*", statement
        ):
            # Sail wants a value for every column.
            others = [
                each for each in self._columns(found[1]) if each not in found[2] and "dwa_is_inferred" not in each
            ]
            statement = statement.replace("dwa_is_inferred)", ", ".join(["dwa_is_inferred", *others]) + ")", 1)
            nulls = "".join(f", NULL AS {each}" for each in others)
            return statement.replace(", TRUE FROM (", f", TRUE{nulls} FROM (", 1)
        elif (found := re.fullmatch(r"(?s)INSERT INTO (\w*core\.\S+) \((.*?)\)\n(SELECT .*)", statement)) and (
            others := [each for each in self._columns(found[1]) if each.strip("`") not in re.findall(r"\w+", found[2])]
        ):
            nulls = "".join(f", NULL AS {each}" for each in others)
            return (
                f"INSERT INTO {found[1]} ({found[2]}, {', '.join(others)}) SELECT *{nulls} FROM ({found[3]}) AS given"
            )
        elif found := re.match(r"CREATE OR REPLACE (TABLE (\S+))", statement):
            self._sql(f"DROP TABLE IF EXISTS {found[2]}")
            return self._adapted(statement.replace("OR REPLACE ", "", 1))
        elif found := re.fullmatch(r"CREATE SCHEMA (?:IF NOT EXISTS )?(\w+)", statement):
            return f"{statement} LOCATION '{self._folder}/{found[1]}'"
        else:
            if "information_schema.tables" in statement:
                statement = statement.replace("information_schema.tables", self._catalog())
            if "information_schema.schemata" in statement:
                names = ", ".join(f"('{name}')" for name in self._sql("SHOW SCHEMAS").column(0).to_pylist())
                schemata = f"(SELECT * FROM (VALUES {names}) AS schemata (schema_name))"
                statement = statement.replace("information_schema.schemata", schemata)
            statement = statement.replace("information_schema.views", _NO_VIEWS)
            # On Databricks a table is Delta unless it says otherwise.
            statement = re.sub(r"^(CREATE TABLE \S+ \(.*\))$", r"\1 USING DELTA", statement)
            statement = re.sub(r"^(CREATE TABLE \S+) AS\b", r"\1 USING DELTA AS", statement)
            statement = statement.replace("information_schema.table_privileges", self._privileges())
            if statement.startswith("DELETE"):
                # Sail keeps no statistics for booleans, and fails where it would skip files by them.
                statement = re.sub(r"(is_full = \w+|dwa_is_inferred)", r"CAST(\1 AS INT) = 1", statement)
            statement = re.sub(r"IS_ACCOUNT_GROUP_MEMBER\(.*?\)", str(self._engine.is_loader), statement)
            # Sail fails on a union of columns that have comments.
            statement = re.sub(r"(?m)^(    `.*?) COMMENT '(?:[^'\\]|\\.)*'(,?)$", r"\1\2", statement)
            return re.sub(r",\n    CONSTRAINT .*\n| TBLPROPERTIES \(.*\)|(?<!IS) NOT NULL", "\n", statement)
        return None

    def _follow_grants(self, statement):
        if found := re.fullmatch(r"GRANT (.+) ON TABLE (\w+)\.(\w+) TO (.+)", statement):
            self._engine.grants.add((found[1].replace(" ", "_"), *found.groups()[1:]))
        elif found := re.match(r"(?:CREATE OR REPLACE VIEW|DROP \w+ IF EXISTS) (\w+)\.(\w+)", statement):
            self._engine.grants -= {each for each in self._engine.grants if each[1:3] == found.groups()}

    def _privileges(self):
        rows = [(*each, "NONE") for each in self._engine.grants] + [("SELECT", "core", "thing_history", "x", "SCHEMA")]
        names = "privilege_type, table_schema, table_name, grantee, inherited_from"
        return f"(VALUES {', '.join(map(repr, rows))}) AS privileges ({names})"

    def _columns(self, table):
        return [f"`{name}`" for name in self._sql(f"SELECT * FROM {table} LIMIT 0").column_names]

    def _remake(self, table, columns):
        self._sql(f"CREATE TABLE default.remade USING DELTA AS SELECT {columns} FROM {table}")
        self._sql(f"DROP TABLE {table}")
        self._sql(f"CREATE TABLE {table} USING DELTA AS SELECT * FROM default.remade")
        self._sql("DROP TABLE default.remade")

    def _catalog(self):
        schemas = [each for each in self._sql("SHOW SCHEMAS").column(0).to_pylist() if each.endswith(SCHEMAS)]
        rows = [
            f"('{schema}', '{name}')"
            for schema in schemas
            for name in self._sql(f"SHOW TABLES IN {schema}").column("tableName").to_pylist()
        ]
        return f"(VALUES {', '.join([*rows, repr(('', ''))])}) AS tables (table_schema, table_name)"
