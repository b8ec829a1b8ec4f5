"""Holds what differs between the databases that are read: their types, and the SQL that loses no value."""

import re
from datetime import datetime
from typing import ClassVar, Literal

import pyarrow as pa

from dwa_core.extract.connection import Connection
from dwa_core.frozen import frozen
from dwa_core.project.spec.extract import NAME_PART, Extract

Kind = Literal[
    "integer", "number", "real", "float", "boolean", "text", "bytes", "date", "time", "timestamp", "instant", "other"
]
"""A `number` is exact, a `real` has 32 bits, and an `instant` is a timestamp that knows its zone."""
Position = int | datetime
"""A value of a cursor, in whole units or seconds. That of an instant is in UTC."""

_TYPES: dict[Kind, str] = {
    "integer": "tinyint|smallint|mediumint|int|integer|bigint|year",
    "number": "numeric|decimal|money|smallmoney",
    "real": "real",
    "float": "float|double|double precision",
    "boolean": "boolean|bit",
    "text": "n?(var)?char|character( varying)?|(n|tiny|medium|long)?text",
    "bytes": "bytea|(var)?binary|(tiny|medium|long)?blob|image",
    "date": "date",
    "time": "time( without time zone)?",
    "timestamp": "timestamp without time zone|(small)?datetime2?",
    "instant": "timestamp with time zone|datetimeoffset",
}
_ARROW_TYPES: dict[Kind, str] = {
    "integer": "u?int.*",
    "number": "decimal.*",
    "real": "float",
    "float": "double",
    "boolean": "bool",
    "text": ".*string",
    "bytes": ".*binary",
    "date": "date.*",
    "instant": "timestamp.*tz=.*",
    "timestamp": "timestamp.*",
    "time": "time.*",
}


@frozen
class Column:
    name: str
    kind: Kind
    type: str = ""
    """As the database names it, where it has been asked."""


class Database:
    """This reads a database with standard SQL, and its subclasses hold what differs.

    The driver would round each decimal to ten places, so those are fetched as text.
    """

    QUOTES = '""'
    TEXT = "VARCHAR(200)"
    AS_TEXT: tuple[Kind, ...] = ("number",)
    OWN_TYPES: ClassVar[dict[Kind, str]] = {}
    AS_TEXT_IF_ODD: tuple[Kind, ...] = ()
    """The times that are fetched again as text if one lies outside the years 1 to 9999."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def quoted(self, name: str) -> str:
        return f"{self.QUOTES[0]}{name.replace(self.QUOTES[1], self.QUOTES[1] * 2)}{self.QUOTES[1]}"

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def relation(self, extract: Extract) -> str:
        """Return what follows FROM. Its rows are called `q`."""
        # On lines of its own, as it may end in a comment.
        return f"{extract.table} q" if extract.table else f"(\n{(extract.query or '').rstrip('; ')}\n) q"

    def setup(self, extract: Extract, zone: str) -> list[str]:
        """Return the statements that keep the server's settings from changing how values are written."""
        return []

    def columns(self, extract: Extract) -> list[Column]:
        """List the columns of a table or query, and read none of its rows."""
        if extract.table and (listed := self.listed_columns(extract.table)):
            return listed
        (empty, *_) = self.connection.stream(f"SELECT * FROM {self.relation(extract)} WHERE 1 = 0")
        return [Column(field.name, _kind(str(field.type), _ARROW_TYPES)) for field in empty.schema]

    def listed_columns(self, table: str) -> list[Column]:
        """List a table's columns from the catalog, which knows more of their types than the driver does."""
        query = self.columns_query(table)
        return [self.column(*row) for row in self.connection.rows(query)] if query else []

    def columns_query(self, table: str) -> str | None:
        return None

    def column(self, name: str, type_name: str) -> Column:
        bare = re.sub(r"\(.*\)| unsigned| zerofill| /\*.*", "", type_name.lower())
        own = _kind(bare, self.OWN_TYPES)
        return Column(name, _kind(bare, _TYPES) if own == "other" else own, type_name.lower())

    def value(self, column: Column) -> str:
        """Return the expression by which a column is fetched."""
        return self.as_text(column) if column.kind in self.AS_TEXT else f"q.{self.quoted(column.name)}"

    def as_text(self, column: Column) -> str:
        return f"CAST(q.{self.quoted(column.name)} AS {self.TEXT})"

    def received(self, column: Column, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """Undo what `value` did only to get the values past the driver."""
        return values

    def cursor_kind(self, extract: Extract, column: Column) -> Kind:
        return column.kind

    def since(self, column: Column, start: Position) -> str:
        """Return a condition that holds for at least the rows from a position on, and for those that have none."""
        own = f"q.{self.quoted(column.name)}"
        return f"{own} >= {self.moment(column, start) if isinstance(start, datetime) else start} OR {own} IS NULL"

    def moment(self, column: Column, time: datetime) -> str:
        if column.kind == "date":
            return f"DATE '{time.date()}'"
        return f"TIMESTAMP '{time}{' +00:00' * (column.kind == 'instant')}'"


class BigQuery(Database):
    QUOTES = "``"
    TEXT = "STRING"


class Postgres(Database):
    TEXT = "TEXT"
    AS_TEXT = ("number", "time", "other")
    AS_TEXT_IF_ODD = ("date", "timestamp", "instant")

    def setup(self, extract: Extract, zone: str) -> list[str]:
        settings = ["DateStyle = ISO", "TimeZone = UTC", "extra_float_digits = 3", "default_transaction_read_only = on"]
        return [
            "SELECT " + ", ".join("set_config('{}', '{}', false)".format(*setting.split(" = ")) for setting in settings)
        ]

    def columns(self, extract: Extract) -> list[Column]:
        """List the columns by having the server name the types of one row of NULLs.

        The driver would report each type that it does not know as bytes.
        """
        nulls = f"FROM (SELECT 1) one LEFT JOIN (SELECT * FROM {self.relation(extract)} LIMIT 0) q ON true"
        keys = self.connection.rows(f"SELECT json_object_keys(to_json(r.*)) FROM (SELECT q.* {nulls}) r")
        names = [name for (name,) in keys]
        # COALESCE gives a domain's base type.
        asked = (f"pg_typeof(COALESCE(q.{self.quoted(name)}, NULL))::text" for name in names)
        (types,) = self.connection.rows(f"SELECT {', '.join(asked)} {nulls}")
        return list(map(self.column, names, types))

    def columns_query(self, table: str) -> str:
        return f"""
            SELECT a.attname::text, CASE t.typtype WHEN 'd' THEN format_type(t.typbasetype, t.typtypmod)
                ELSE format_type(a.atttypid, a.atttypmod) END
            FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
            WHERE a.attrelid = {self.literal(table)}::regclass AND a.attnum > 0 AND NOT a.attisdropped
            ORDER BY a.attnum"""

    def column(self, name: str, type_name: str) -> Column:
        is_other = type_name.startswith("bit") or type_name.endswith("[]")
        return Column(name, "other", type_name) if is_other else super().column(name, type_name)

    def value(self, column: Column) -> str:
        return f"q.{self.quoted(column.name)}::numeric::text" if column.type == "money" else super().value(column)

    def moment(self, column: Column, time: datetime) -> str:
        return f"'{time}'"


class MySQL(Database):
    QUOTES = "``"
    TEXT = "CHAR CHARACTER SET utf8mb4"
    # The driver fails on a zero date, and on a time of more than a day.
    AS_TEXT = ("number", "date", "time", "timestamp", "instant", "other")
    OWN_TYPES: ClassVar[dict[Kind, str]] = {"instant": "timestamp", "integer": "bit", "real": "float"}
    _SHAPES = r"(multi)?(point|linestring|polygon)|geom\w+"

    def literal(self, text: str) -> str:
        return super().literal(text.replace("\\", "\\\\"))

    def setup(self, extract: Extract, zone: str) -> list[str]:
        """Return the statements that set the session's time zone, and make it read-only.

        In a query, a TIMESTAMP cannot be told from a DATETIME. So there it is given in the source's zone too.
        """
        own = zone if extract.query and zone != "UTC" else "+00:00"
        return [f"SET time_zone = {self.literal(own)}, net_write_timeout = 600", "SET SESSION TRANSACTION READ ONLY"]

    def in_catalog(self, table: str, alias: str) -> str:
        """Return the condition that finds a table in a view of `information_schema`."""
        *schema, name = map(self.literal, parts_of(table))
        return f"{alias}.table_schema = {schema[-1] if schema else 'DATABASE()'} AND {alias}.table_name = {name}"

    def columns_query(self, table: str) -> str:
        return f"""
            SELECT CAST(c.column_name AS {self.TEXT}), CAST(c.column_type AS {self.TEXT})
            FROM information_schema.columns c WHERE {self.in_catalog(table, "c")} ORDER BY c.ordinal_position"""

    def value(self, column: Column) -> str:
        own = f"q.{self.quoted(column.name)}"
        if column.type.startswith("bit"):
            return f"CAST({own} AS UNSIGNED)"
        if column.kind == "instant":
            return f"CONCAT({super().value(column)}, '+00:00')"
        return f"ST_AsText({own})" if re.fullmatch(self._SHAPES, column.type) else super().value(column)

    def moment(self, column: Column, time: datetime) -> str:
        return f"'{time}'"


class SqlServer(Database):
    QUOTES = "[]"
    TEXT = "NVARCHAR(MAX)"
    AS_TEXT = ("other",)
    OWN_TYPES: ClassVar[dict[Kind, str]] = {"bytes": "timestamp|rowversion"}

    def literal(self, text: str) -> str:
        return f"N{super().literal(text)}"

    def columns(self, extract: Extract) -> list[Column]:
        """List the columns, and have the server name the type of each that the driver reports as a float.

        The driver makes one of `money` and `real` too, and no catalog has the types of a query.
        """
        columns = super().columns(extract)
        if not (floats := [column.name for column in columns if column.kind == "float" and not column.type]):
            return columns
        # ISNULL gives its zero the type of the column, so no row is read.
        zeros = (f"ISNULL(q.{self.quoted(name)}, 0)" for name in floats)
        asked = (f"CAST(SQL_VARIANT_PROPERTY({zero}, 'BaseType') AS NVARCHAR(128))" for zero in zeros)
        (types,) = self.connection.rows(
            f"SELECT {', '.join(f'{each} AS c{number}' for number, each in enumerate(asked))} "
            f"FROM (SELECT 1 AS one) one LEFT JOIN {self.relation(extract)} ON 1 = 0"
        )
        named = dict(zip(floats, map(self.column, floats, types), strict=True))
        return [named.get(column.name, column) for column in columns]

    def columns_query(self, table: str) -> str:
        return f"""
            SELECT CAST(c.name AS NVARCHAR(128)), CAST(CONCAT(
                COALESCE(TYPE_NAME(c.system_type_id), TYPE_NAME(c.user_type_id)), '(', c.precision, ',', c.scale, ')'
            ) AS NVARCHAR(200))
            FROM sys.columns c WHERE c.object_id = OBJECT_ID({self.literal(table)}) ORDER BY c.column_id"""

    def value(self, column: Column) -> str:
        own = f"q.{self.quoted(column.name)}"
        if column.kind == "number":
            # As text, money would keep only two of its four places.
            return f"CAST({f'CAST({own} AS DECIMAL(19, 4))' if 'money' in column.type else own} AS VARCHAR(50))"
        if column.kind == "instant":
            return f"CAST({own} AT TIME ZONE 'UTC' AS DATETIME2(7))"
        if column.type.startswith("uniqueidentifier"):
            # The server writes capitals. From a query, and from other databases, the same key has small letters.
            return f"LOWER({self.as_text(column)})"
        return super().value(column)

    def received(self, column: Column, values: pa.ChunkedArray) -> pa.ChunkedArray:
        # The driver widens a real, which gives it digits that it never had.
        own = {"instant": pa.timestamp("us", "UTC"), "real": pa.float32()}.get(column.kind)
        return values.cast(own) if own else values

    def moment(self, column: Column, time: datetime) -> str:
        """Return a time as a literal that means the same under every language setting."""
        if column.kind == "instant":
            return f"CAST('{time} +00:00' AS DATETIMEOFFSET)"
        return f"'{time:%Y%m%d}'" if column.kind == "date" else f"'{time.isoformat()}'"


class SQLite(Database):
    """This reads SQLite, where any column may hold any value, so all are fetched as text."""

    OWN_TYPES: ClassVar[dict[Kind, str]] = {"timestamp": "timestamp", "float": "real", "boolean": "bool"}

    def columns(self, extract: Extract) -> list[Column]:
        return [Column(column.name, "number") for column in super().columns(extract)]

    def columns_query(self, table: str) -> str:
        return f"SELECT name, type FROM pragma_table_xinfo({self.literal(parts_of(table)[-1])}) WHERE hidden <> 1"

    def value(self, column: Column) -> str:
        own = f"q.{self.quoted(column.name)}"
        # The driver fails on a column of nothing but NULLs, so those are empty and all others have a mark.
        return f"""CASE typeof({own}) WHEN 'null' THEN '' WHEN 'real' THEN '=' || quote({own})
            WHEN 'blob' THEN '=' || hex({own}) ELSE '=' || {own} END"""

    def received(self, column: Column, values: pa.ChunkedArray) -> pa.ChunkedArray:
        import pyarrow.compute as pc

        is_null = pc.invert(pc.starts_with(values, "="))
        return pc.if_else(is_null, pa.nulls(len(values), values.type), pc.utf8_slice_codeunits(values, 1))

    def cursor_kind(self, extract: Extract, column: Column) -> Kind:
        """Return the kind of the cursor's highest value. Text that is no time, such as '', is ignored."""
        own = f"q.{self.quoted(column.name)}"
        highest = f"max(CASE WHEN typeof({own}) <> 'text' OR julianday({own}) IS NOT NULL THEN {own} END)"
        ((found, has_values),) = self.connection.rows(
            f"SELECT typeof({highest}), count(nullif({own}, '')) > 0 FROM {self.relation(extract)}"
        )
        return (
            "number" if found in ("integer", "real") else "timestamp" if found == "text" or not has_values else "text"
        )

    def since(self, column: Column, start: Position) -> str:
        if not isinstance(start, datetime):
            return super().since(column, start)
        # As text, times with a T and times with a space would sort apart.
        return f"coalesce(julianday(q.{self.quoted(column.name)}) >= julianday('{start}'), 1)"


_BY_SCHEME = {"postgresql": Postgres, "mysql": MySQL, "mssql": SqlServer, "sqlite": SQLite, "bigquery": BigQuery}


def database_of(connection: Connection) -> Database:
    return _BY_SCHEME.get(connection.address.scheme, Database)(connection)


def parts_of(table: str) -> list[str]:
    """Return the parts of a table's name, without their quotes."""
    return [part[1:-1].replace('""', '"') if part[0] in '"`[' else part for part in re.findall(NAME_PART, table)]


def _kind(name: str, patterns: dict[Kind, str]) -> Kind:
    return next((kind for kind, pattern in patterns.items() if re.fullmatch(pattern, name)), "other")
