"""The T-SQL that DWA generates, checked with no server. `make test-live` runs it."""

import os
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import pytest
import sqlglot

from dwa_core import generate
from dwa_core.generate.dialect import Dialect
from dwa_core.generate.tsql import as_subquery
from dwa_core.generate.zone_offsets import offsets_of
from dwa_core.project.reading import read_project
from dwa_core.project.resolve.expressions import ExpressionError
from dwa_core.project.resolve.statements import single_query, task_statements
from dwa_core.project.spec.types import INTEGER, DataType
from dwa_core.reports.scripts import offline_dialect, scripts
from dwa_core.runtime.doctor import setup_sql
from dwa_core.warehouse.prefixes import SchemaPrefix
from tests import star
from tests.generate.parsing import unparsed
from tests.harness import group, model, source
from tests.tsql import refusals, twins

TARGET = {"host": "none", "database": "dw", "readerRoles": ["analyst"], "unmaskedRoles": ["h'r"]}
SECRET = {"fieldKey": "v", "classification": {"category": "it's", "sensitive": True}}
IS_THOROUGH = "DWA_TEST_ALL" in os.environ


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 'a' || 'b' AS x",
        "SELECT true AS x",
        "SELECT a FROM t GROUP BY 1",
        "SELECT CAST(a AS BOOLEAN) AS x FROM t",
        "SELECT md5(a) AS x FROM t",
        "SELECT now() AS x",
        "SELECT LEAST(a, b) AS x FROM t",
        "SELECT * FROM (SELECT a FROM t ORDER BY a) AS x",
        "SELECT * FROM (SELECT a + 1 FROM t) AS x",
        "SELECT * FROM (SELECT a, a FROM t) AS x",
        "SELECT * FROM (WITH c AS (SELECT a FROM t) SELECT * FROM c) AS x",
        "SELECT ROW_NUMBER() OVER () AS x FROM t",
        "SELECT MIN((SELECT 1)) AS x FROM t",
        "SELECT a IS NULL AS x FROM t",
        "SELECT a FROM t WHERE b = 1 AND NOT c",
        "SELECT CASE WHEN a THEN 1 END AS x FROM t",
        "SELECT a AS plan FROM t",
        "SELECT * FROM (VALUES (1, N'a')) AS v (a, b)",
        "CREATE TABLE t (\n    [a] NVARCHAR(MAX) NOT NULL,\n    UNIQUE CLUSTERED ([a])\n)",
    ],
)
def test_what_only_a_lenient_server_accepts_is_refused(sql):
    assert refusals(sql)


def test_no_shared_template_has_what_tsql_lacks():
    banned = (
        r"(?<![.\w])(TRUE|FALSE|LIMIT|BOOLEAN|NULLS LAST|DISTINCT FROM|GROUP BY \d|(LEAST|GREATEST|MOD|MD5)\()|\|\|"
    )
    found = [
        (path.name, each[0])
        for path in (Path(generate.__file__).parent / "templates").glob("*.j2")
        for each in re.finditer(banned, re.sub(r"(?s)\{#.*?#\}", "", path.read_text()))
    ]
    assert found == []


def not_parsed(sql):
    """sqlfluff knows neither Fabric's keys nor classifications, and a mask only in a column's definition.

    It also takes a word for reserved that is not.
    """
    sql = re.sub(r"\bdefinition\b(?!\])", "[definition]", sql)
    sql = re.sub(r" NOT ENFORCED|^ADD SENSITIVITY CLASSIFICATION .*", "", sql)
    return unparsed(re.sub(r"ALTER COLUMN (\S+) ADD MASKED", r"ADD \1 INT MASKED", sql), "tsql")


def assert_none(find, batches):
    found = [f"{problem[:250]} in {' '.join(sql.split())[:150]}" for sql in batches for problem in find(sql)]
    assert not found, "\n".join(found)


def busy_life(site):
    """Loads of each kind, late and wrong files, marts, checks, a change of the project, and an erasure."""
    marts = [
        {"name": "Day", "kind": "date", "start": "2026-01-01", "end": "2026-01-09"},
        {"name": "Stock", "kind": "snapshot", "from": "Customer", "every": "week", "start": "2026-01-01"},
        {
            "name": "Place",
            "kind": "dimension",
            "sql": "SELECT DISTINCT city FROM core.customer WHERE city > ''",
            "key": "city",
        },
    ]
    star.declare(site).write("marts/more.yaml", marts)
    feed = source("t", "id", SECRET, "day:Date", "op", "n:Integer", "w", maxRejectedRows=1, timeZone="Asia/Kathmandu")
    site.write("sources/more.yaml", feed)
    site.write("models/more.yaml", model("Thing", "*Id", "V", "W"))
    events = {"effectiveFrom": "day", "sequenceBy": ["n"], "deleteWhen": "op = 'D'", "truncateWhen": "op = 'T'"}
    lookups = [{"name": "l", "source": "t", "on": {"id": "id"}}]
    kept = {"from": "v", "to": "Thing.V", "unchangedWhen": "= '?'"}
    groups = [
        group("t", "id>Thing.Id", kept, **events),
        group("u", "id>Thing.Id", "l.w>Thing.W", source="t", lookups=lookups, loadingPattern="full"),
    ]
    check = {"name": "c", "type": "pattern", "table": "Thing", "column": "W", "pattern": "a"}
    site.write("mappings/more.yaml", groups)
    site.write("checks/more.yaml", check)
    for number in (3, 1):
        site.deliver(number, f"1,a,2026-01-0{number},I,{number},b", ",a,2026-01-01,I,1,b", header="id,v,day,op,n,w")
        star.sales(star.customers(site, number, f"1,x,c{number}"), number, "1,1,2026-01-02,5").run()
    for command in (["status"], ["why", "Thing", "1"], ["erase", "Thing", "1"], ["plan"]):
        assert site.command(*command).exit_code in (0, 1), command


def test_each_statement_of_a_busy_life_is_one_that_sql_server_takes(site, statements):
    with twins("sqlserver") as found:
        busy_life(site)
    sent = {found[each.strip()] for each in statements if each.strip() in found and not each.startswith("COPY")}
    # Where queries do not nest, these parts are work tables.
    sent = {each for each in sent if each[0] != "why.with_parts"}
    sent |= {each for each in found.values() if each[0].startswith("views.")}
    sent = sorted(
        ((label, sql) for label, sql in sent if not label.startswith("d.create")), key=lambda each: len(each[1])
    )
    longest = dict(sent)
    assert {"changes.changes", "dimensions.versions", "lookups.matches", "ledger.owed"} <= longest.keys()
    assert_none(refusals, longest.values())
    # sqlfluff takes a second for each 2,000 characters.
    parsed = sent if IS_THOROUGH else dict(reversed(sent)).items()
    assert_none(not_parsed, (sql for _, sql in parsed))


def batches_of(site, engine):
    parent = model("Thing", "*Id", "V", "At:Time", "Is:Boolean", relations=[{"to": "Thing", "name": "Boss"}])
    mappings = group("t", {"from": "boss", "to": "Thing.Id", "via": "Boss"}, autoMap="Thing")
    site.declare(source("t", "id", SECRET, "boss", "at:Time", "is:Boolean"), parent, mappings)
    project = read_project(site.configure(target={"type": engine, **TARGET}).folder)
    files = scripts(project, offline_dialect(project, None))
    return project, [
        each.strip() for name, text in files.items() for each in text.partition("\n\n")[2].split(";\nGO\n")
    ]


@pytest.mark.parametrize("dialect", ["sqlserver", "fabric"])
def test_the_scripts_and_the_set_up_parse(site, dialect):
    project, batches = batches_of(site, dialect)
    d, *ddl, load = offline_dialect(project, None).d, *batches
    assert_none(refusals, [*ddl, *load.split(";\n\n")])
    kinds = {re.sub(r"\[.*?\]|'.*?'|\w+\.", "", each)[:60]: each for each in ddl}
    more = [
        setup_sql(project),
        d.missing_grant(),
        d.views(),
        d.drop_schema("core"),
        d.work_table("#a", "SELECT 1 AS a"),
    ]
    assert_none(not_parsed, [*kinds.values(), *more])


def test_sql_server_masks_and_classifies_a_sensitive_column_and_withholds_it_from_readers(site):
    batches = batches_of(site, "sqlserver")[1]
    mask = batches.index(
        """ALTER TABLE core.[thing] ALTER COLUMN [v] ADD MASKED WITH (FUNCTION = 'partial(0, "***", 0)')"""
    )
    (grant,) = (each for each in batches if each.startswith("GRANT SELECT (") and " ON core.[thing] " in each)
    assert mask < batches.index(grant)
    assert grant.endswith("TO [analyst]")
    assert "[v]" not in grant
    classified = (
        "ADD SENSITIVITY CLASSIFICATION TO core.[thing].[v] WITH (LABEL = 'Confidential', INFORMATION_TYPE = 'it''s')"
    )
    assert classified in batches
    assert any("N'GRANT UNMASK ON core.[thing] TO [h''r]'" in each for each in batches)


def test_a_sensitive_key_is_made_with_its_mask_as_its_index_may_refuse_one_later(site):
    site.declare(source("t", SECRET), model("Thing", "*V"), group("t", "v>Thing.V"))
    project = read_project(site.configure(target={"type": "sqlserver", **TARGET}).folder)
    batches = "".join(scripts(project, offline_dialect(project, None)).values()).split(";\nGO\n\n")
    (made,) = (each for each in batches if each.startswith("CREATE TABLE core.[thing] "))
    (altered,) = (each for each in batches if "ALTER TABLE core.[thing] ALTER COLUMN [v] ADD MASKED" in each)
    assert """_BIN2 MASKED WITH (FUNCTION = 'partial(0, "***", 0)') NOT NULL,""" in made
    assert re.match(r"IF NOT EXISTS .* is_masked = 1\)\nALTER", altered)
    assert_none(not_parsed, [made, altered])


def test_fabric_gets_none_of_what_it_lacks(site):
    *ddl, load = batches_of(site, "fabric")[1]
    text = "\n".join([*ddl, load])
    assert "XACT_ABORT" not in text
    assert load.startswith("BEGIN TRY")
    assert not not_parsed(f"BEGIN TRY BEGIN TRANSACTION; {load[load.index('COMMIT;') :]}")
    assert not re.search(r"NVARCHAR|CREATE (CLUSTERED )?INDEX|extendedproperty|SENSITIVITY|NOCHECK| CLUSTERED", text)
    assert text.count("NOT ENFORCED") == len(re.findall("PRIMARY KEY|UNIQUE NON|FOREIGN KEY", text)) == 3
    assert "Fabric has no sequences" in site.configure(surrogateKeys="sequence").command("validate").output


@pytest.mark.parametrize(
    "query",
    [
        "WITH a AS (SELECT n FROM t WHERE n > 1), b (m) AS (SELECT n * 2 FROM a) SELECT m, n FROM b x, a ORDER BY 1",
        "WITH t AS (SELECT n + 1 AS n FROM t) /* WITH ( */ SELECT n, ')' FROM t UNION ALL SELECT n, 'a' FROM t",
        "SELECT DISTINCT 1, COUNT(*), MAX(n) AS most FROM t",
        "SELECT (SELECT MAX(n) FROM t)",
    ],
)
def test_a_users_query_gives_the_same_rows_as_a_subquery(query):
    nested = f"SELECT * FROM ({as_subquery(query)}) AS q"
    assert refusals(nested) == []
    with duckdb.connect() as engine:
        engine.execute("CREATE TABLE t AS SELECT range AS n FROM range(4)")
        rows = [sorted(engine.sql(each).fetchall()) for each in (query, sqlglot.transpile(nested, "tsql", "duckdb")[0])]
    assert rows[0] == rows[1]


@pytest.mark.parametrize("name", ["Europe/London", "Australia/Lord_Howe", "Asia/Kolkata"])
def test_a_zone_has_the_offsets_of_its_whole_history(name):
    zone, own = ZoneInfo(name), offsets_of(name)
    times = [each.local + timedelta(minutes=step) for each in own.changes for step in (-61, -1, 0, 1, 61)]
    for local in [*times, datetime(1700, 1, 1)]:
        seconds = next((each.seconds for each in own.changes if local >= each.local), own.first)
        later = max(local.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        assert local - timedelta(seconds=seconds) == later.replace(tzinfo=None)


def test_a_hash_is_made_from_utf8_under_one_collation():
    sql = Dialect("sqlserver", "")
    hashed = sql.d.sha1(sql.d.as_text("k", INTEGER))
    assert "CAST((CAST(k AS NVARCHAR(MAX))) COLLATE Latin1_General_100_BIN2_UTF8 AS VARCHAR(MAX))" in hashed


def test_a_product_of_wide_decimals_has_narrow_operands_where_they_fit():
    d, wide = Dialect("sqlserver", "").d, DataType.parse("Decimal")
    assert d.calculated("(a * n)", [("a", wide), (" * ", None), ("n", INTEGER)], wide) == (
        "CASE WHEN ABS(a) >= 1000000000 THEN CAST((a * n) AS DECIMAL(38,9)) "
        "ELSE CAST((CAST(a AS DECIMAL(18, 9)) * n) AS DECIMAL(38,9)) END"
    )
    assert d.calculated("(a + 1)", [("a", wide), (" + 1", None)], wide) == "CAST((a + 1) AS DECIMAL(38,9))"


def test_text_stays_text_for_the_server_and_for_sqlcmd():
    literal = Dialect("sqlserver", "").literal("it's \\\nGO\n:r x $(name)")
    assert "".join(re.findall(r"N'((?:[^']|'')*)'", literal)) == "it''s \\\nGO\n:r x $(name)"
    assert not re.search(r"(?m)\\$|^GO|^:r|\$\(", literal)


@pytest.mark.parametrize(
    "sql", ["SELECT 1 DELETE FROM t", "SELECT * INTO u FROM t", "SELECT 1 COMMIT", "SELECT 1 exec('drop table t')"]
)
def test_a_query_may_not_go_on_to_a_change(sql):
    assert single_query("SELECT [delete], 'drop' FROM t -- update", "tsql")
    with pytest.raises(ExpressionError, match="not one query"):
        single_query(sql, "tsql")


def test_a_task_with_variables_or_blocks_is_cut_only_at_go():
    def parts(sql):
        return [text for text, _ in task_statements(sql, "tsql")]

    block = "DECLARE @n INT = 1; IF @n = 1 BEGIN DELETE FROM t; SELECT '\nGO\n'; END;"
    assert parts(f"{block}\ngo\nCREATE VIEW v AS SELECT 1 AS a\nGO\n") == [block, "CREATE VIEW v AS SELECT 1 AS a"]
    assert parts("DROP VIEW v; CREATE VIEW v AS SELECT 1 AS a") == ["DROP VIEW v", "CREATE VIEW v AS SELECT 1 AS a"]
    with pytest.raises(ExpressionError, match="begins or ends a transaction"):
        parts("DELETE FROM t COMMIT")


def test_a_prefix_reaches_names_in_brackets_and_in_dynamic_sql():
    sql = "IF OBJECT_ID(N'{0}mart.x') IS NULL EXEC('SELECT [core.a], ''core.b'' FROM [dw].[{0}core].t, [other].core.u')"
    assert SchemaPrefix("dev_", "tsql", "dw").applied(sql.format("")) == sql.format("dev_")
