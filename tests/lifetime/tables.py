"""Reads a whole warehouse in two queries, and says how two sets of rows differ."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

LAYERS = ("published", "ensemble", "core", "mart")
_SCHEMAS = ", ".join(f"'{schema}'" for schema in (*LAYERS, "dwa", "own"))
_COLUMNS = {
    "duckdb": f"""SELECT schema_name, table_name, column_name, data_type, comment
        FROM duckdb_columns() WHERE schema_name IN ({_SCHEMAS})""",
    "postgres": f"""SELECT nspname, relname, attname, format_type(atttypid, atttypmod), col_description(c.oid, attnum)
        FROM pg_attribute JOIN pg_class AS c ON c.oid = attrelid JOIN pg_namespace AS n ON n.oid = relnamespace
        WHERE nspname IN ({_SCHEMAS}) AND relkind IN ('r', 'v', 'p') AND attnum > 0 AND NOT attisdropped""",
    "sqlserver": f"""SELECT own.name, TABLE_NAME, COLUMN_NAME, CONCAT(DATA_TYPE, NUMERIC_PRECISION, NUMERIC_SCALE), ''
        FROM INFORMATION_SCHEMA.COLUMNS JOIN (VALUES ({_SCHEMAS.replace(", ", "), (")})) AS own (name)
        ON TABLE_SCHEMA = CASE own.name WHEN 'own' THEN '' ELSE '{{prefix}}' END + own.name""",
}
_LOGS = ("dwa.files", "dwa.runs", "dwa.task_runs", "dwa.check_results", "dwa.decisions", "dwa.erasures")
# The manual names neither the tables under Published's views nor those that keep numbered keys.
_INTERNAL = re.compile(r"published\..*rows|ensemble\.keys.*|dwa\..*")


@dataclass(frozen=True)
class Tables:
    columns: dict
    """By table and column in lower case: both as they are spelled, the type and the comment."""
    rows: dict
    """By table, its rows as dictionaries. Times are text."""
    internal: dict
    """Likewise for those tables that the manual does not describe."""

    def __getitem__(self, table):
        assert table in self.all_rows(), f"There is no table {table}, only {sorted(self.rows)}."
        return self.all_rows()[table]

    def all_rows(self):
        return self.rows | self.internal

    def pick(self, table, *columns):
        missing = set(columns) - set(self.columns.get(table, columns))
        assert not missing, f"{table} lacks {sorted(missing)}, and has {sorted(self.columns[table])}."
        return [tuple(row[column] for column in columns) for row in self[table]]


def read_tables(site, erased=()):
    """`erased` has the erased keys in their order. Each one's token is given as the key's negative."""
    columns, target = {}, site.settings["target"]
    with site.opened(read_only=True) as embedded, embedded.services.warehouse.session() as session:

        def rows_of(sql):
            return [row for batch in session.stream(sql)[1] for row in batch]

        for schema, table, column, *details in rows_of(
            _COLUMNS[target["type"]].format(prefix=target.get("schemaPrefix", ""))
        ):
            columns.setdefault(f"{schema}.{table}".lower(), {})[column.lower()] = (table, column, *details)
        # Only an erasure has all of the internal tables searched.
        names = [name for name in columns if erased or name in (*_LOGS, "dwa.epochs") or not _INTERNAL.fullmatch(name)]
        if target["type"] == "sqlserver":
            found = {name: session.query(f"SELECT * FROM {name}") for name in names}
        else:
            found = {name: [] for name in names}
            queries = [f"SELECT '{name}', CAST(to_json(whole) AS TEXT) FROM {name} AS whole" for name in names]
            for name, text in rows_of(" UNION ALL ".join(queries)):
                found[name].append(json.loads(text, parse_float=Decimal))
    keys = _keys_by_token(found, erased)
    found = {name: [{key.lower(): _plain(row[key], keys) for key in row} for row in own] for name, own in found.items()}
    internal = {name: found.pop(name) for name in names if _INTERNAL.fullmatch(name) and name not in _LOGS}
    return Tables({name: columns[name] for name in found if name not in _LOGS}, found, internal)


def _keys_by_token(found, erased):
    tokens = {row["erasure_id"]: row["token"] for row in found.get("dwa.erased_keys", ())}
    erasures = sorted(found["dwa.erasures"], key=lambda row: row["erased_at"]) if erased else ()
    return {-tokens[row["erasure_id"]]: -key for row, key in zip(erasures, erased, strict=False)}


def _plain(value, keys_by_token):
    if isinstance(value, int | Decimal):
        return keys_by_token.get(value, value)
    return value.isoformat() if isinstance(value, date) else value


def assert_same(what, found, expected):
    """Compare two collections of rows, in any order."""
    found, expected = Counter(map(_hashable, found)), Counter(map(_hashable, expected))
    lines = [f"{what}:"]
    for label, rows in (("unexpected", found - expected), ("missing", expected - found)):
        lines += [f"  {label}: {_shown(row)}" for row in sorted(rows.elements(), key=repr)[:6]]
    assert found == expected, "\n".join(lines)


def _hashable(row):
    return tuple(sorted(row.items())) if isinstance(row, dict) else row


def _shown(row):
    return re.sub(r"Decimal\('(.*?)'\)", r"\1", repr(row))
