"""Reads the primary, unique and foreign keys of a table from its database's catalog."""

from itertools import groupby

from dwa_core.extract.databases import Database, MySQL, Postgres, SQLite, SqlServer, parts_of
from dwa_core.frozen import frozen


@frozen
class ForeignKey:
    columns: tuple[str, ...]
    schema: str
    table: str
    targets: tuple[str, ...]
    """The other table's columns. Empty where its primary key is meant."""


@frozen
class Keys:
    primary: tuple[str, ...]
    unique: list[tuple[str, ...]]
    foreign: list[ForeignKey]


def keys_of(database: Database, table: str) -> Keys:
    query = _query(database, table)
    found = []
    for (kind, _), own in groupby(database.connection.rows(query) if query else [], lambda row: row[:2]):
        _, _, columns, schemas, tables, targets = zip(*own, strict=True)
        found.append((kind.strip(), ForeignKey(columns, schemas[0], tables[0], tuple(filter(None, targets)))))
    return Keys(
        next((key.columns for kind, key in found if kind == "p"), ()),
        [key.columns for kind, key in found if kind == "u" and all(key.columns)],
        [key for kind, key in found if kind == "f"],
    )


def _query(database: Database, table: str) -> str | None:
    """Return the catalog query for a table's keys, or None if this database has none.

    Each row has a key's kind and name, one of its columns, and the schema, table and column that it refers to.
    """
    if isinstance(database, Postgres):
        return _postgres_query(database, table)
    if isinstance(database, MySQL):
        return _mysql_query(database, table)
    if isinstance(database, SqlServer):
        return _sqlserver_query(database, table)
    if isinstance(database, SQLite):
        return _sqlite_query(database, table)
    return None


def _postgres_query(database: Postgres, table: str) -> str:
    return f"""
        SELECT c.contype::text, c.conname::text, a.attname::text, n.nspname::text, t.relname::text, r.attname::text
        FROM pg_constraint c CROSS JOIN unnest(c.conkey) WITH ORDINALITY k (number, place)
        JOIN pg_attribute a ON a.attrelid = c.conrelid AND a.attnum = k.number
        LEFT JOIN pg_attribute r ON r.attrelid = c.confrelid AND r.attnum = c.confkey[k.place]
        LEFT JOIN pg_class t ON t.oid = c.confrelid LEFT JOIN pg_namespace n ON n.oid = t.relnamespace
        WHERE c.conrelid = {database.literal(table)}::regclass AND c.contype IN ('p', 'u', 'f')
            AND NOT (c.contype = 'f' AND t.relispartition)
        ORDER BY 1, 2, k.place"""


def _mysql_query(database: MySQL, table: str) -> str:
    names = "constraint_name column_name referenced_table_schema referenced_table_name referenced_column_name"
    return f"""
        SELECT CASE WHEN k.referenced_table_name IS NOT NULL THEN 'f' WHEN k.constraint_name = 'PRIMARY' THEN 'p'
            ELSE 'u' END, {", ".join(f"CAST(k.{name} AS {database.TEXT})" for name in names.split())}
        FROM information_schema.key_column_usage k WHERE {database.in_catalog(table, "k")}
        ORDER BY 1, 2, k.ordinal_position"""


def _sqlserver_query(database: SqlServer, table: str) -> str:
    own = f"OBJECT_ID({database.literal(table)})"
    names, none = "kind name own other_schema other_table other", "CAST(NULL AS NVARCHAR(128))"
    return f"""
        SELECT {", ".join(f"CAST(k.{name} AS NVARCHAR(128)) AS {name}" for name in names.split())} FROM (
            SELECT CASE WHEN i.is_primary_key = 1 THEN 'p' ELSE 'u' END AS kind, i.index_id AS name, c.name AS own,
                {none} AS other_schema, {none} AS other_table, {none} AS other,
                p.key_ordinal AS place
            FROM sys.indexes i JOIN sys.index_columns p ON p.object_id = i.object_id AND p.index_id = i.index_id
            JOIN sys.columns c ON c.object_id = p.object_id AND c.column_id = p.column_id
            WHERE i.object_id = {own} AND i.is_unique = 1 AND i.has_filter = 0 AND p.key_ordinal > 0
            UNION ALL
            SELECT 'f', f.constraint_object_id, c.name, OBJECT_SCHEMA_NAME(f.referenced_object_id),
                OBJECT_NAME(f.referenced_object_id), r.name, f.constraint_column_id
            FROM sys.foreign_key_columns f
            JOIN sys.columns c ON c.object_id = f.parent_object_id AND c.column_id = f.parent_column_id
            JOIN sys.columns r ON r.object_id = f.referenced_object_id AND r.column_id = f.referenced_column_id
            WHERE f.parent_object_id = {own}
        ) k ORDER BY k.kind, k.name, k.place"""


def _sqlite_query(database: SQLite, table: str) -> str:
    own = database.literal(parts_of(table)[-1])
    return f"""
        SELECT kind, name, own, '', other_table, other FROM (
            SELECT 'p' AS kind, '' AS name, name AS own, '' AS other_table, '' AS other, pk AS place
            FROM pragma_table_info({own}) WHERE pk > 0
            UNION ALL
            SELECT 'u', i.name, coalesce(c.name, ''), '', '', c.seqno
            FROM pragma_index_list({own}) i, pragma_index_info(i.name) c WHERE i."unique" AND NOT i.partial
            UNION ALL
            SELECT 'f', id || '', "from", "table", coalesce("to", ''), seq FROM pragma_foreign_key_list({own})
        ) ORDER BY kind, name, place"""
