"""`schemaPrefix`: several environments in one database, with the same SQL in each."""

import pytest

from dwa_core.warehouse.prefixes import SchemaPrefix, as_written
from tests.harness import Site, task

# A ^ marks each place where the prefix belongs.
STATEMENTS = {
    "postgres": [
        'SELECT ^core.t.a, t.core, x.core.b FROM ^core.t JOIN "^mart" . m USING (a), ^dwa.files',
        "SELECT 'core.t', E'\\' core.t', $$core.t$$, \"core.t\", hardcore.t, core_2.t FROM ^core.t -- core.t",
        "SELECT * FROM -- It's here.\n ^core.t /* ' */ JOIN ^mart.m ON TRUE",
        "DELETE /* a /* b */ it's */ FROM ^core.t WHERE v = 'a'",
        "SELECT * FROM dw.^core.t, other.core.t",
        "WITH published AS (SELECT * FROM ^published.t) SELECT published.id FROM published",
        'SELECT core.id, "core".v, core.*, ^core.u.v FROM ^core.t AS core JOIN ^core.u ON u.id = core.id',
        "SELECT mart.id, published FROM ^core.mart JOIN ^mart.m ON TRUE, ^published.t",
        "CREATE SCHEMA IF NOT EXISTS ^core; GRANT USAGE ON SCHEMA ^mart TO core; SET search_path = a, ^core",
        "DO $x$ BEGIN EXECUTE 'DELETE FROM ^core.t WHERE v = ''core.t'''; DELETE FROM ^mart.m; END $x$",
        "SELECT NEXTVAL('^ensemble.dwa_keys'), '^core.t'::regclass, LOWER('core.t')",
        "what is this ^core.t, core (",
    ],
    "snowflake": [
        "COPY INTO ^published.t FROM @^dwa.intake/a/b // core.t",
        "SELECT 'it\\'s core.t' FROM \"^CORE\".T, DW.^CORE.T, IDENTIFIER('^mart.m')",
    ],
    "databricks": [
        'SELECT "core.t \\" core.t" FROM `^core`.t, parquet.`/core.t`',
        "SELECT r'\\' FROM ^core.t WHERE v = ''",
    ],
}


@pytest.mark.parametrize(("dialect", "marked"), [(name, each) for name, own in STATEMENTS.items() for each in own])
def test_only_the_names_of_schemas_get_the_prefix(dialect, marked):
    prefix, expected = SchemaPrefix("dev_", dialect, "dw"), marked.replace("^CORE", "DEV_CORE").replace("^", "dev_")
    assert prefix.applied(marked.replace("^", "")) == expected
    assert prefix.applied(expected) == expected
    assert prefix.applied(as_written(marked)).endswith(marked)


def declare(site):
    site.simple()
    site.write(
        "marts/all.yaml",
        {
            "name": "Seen",
            "kind": "fact",
            "sql": "SELECT core.id, core.v FROM core.thing AS core",
            "key": ["id"],
        },
    )
    site.write(
        "tasks/all.yaml",
        task("note", "t", runCommand="CREATE TABLE IF NOT EXISTS mart.notes AS SELECT v FROM core.thing"),
    )
    site.write("checks/all.yaml", {"name": "own", "sql": "SELECT id FROM core.thing WHERE v = 'core.a'"})
    return site


@pytest.mark.engines
def test_two_environments_share_a_database_and_their_sql(site, tmp_path, engine):
    target = site.settings["target"] | ({"path": str(tmp_path / "shared.duckdb")} if engine == "duckdb" else {})
    other = Site(tmp_path / "dev").configure(target=target | {"schemaPrefix": "Dev_"})
    declare(site.configure(target=target)).deliver(1, "1,core.a").load()
    declare(other).deliver(1, "2,core.b").load()
    other.simple(value={"optionalCalculation": "UPPER(v)"}).load(rebuild=True)
    assert other.table("core.thing", "id, v") == site.table("dev_core.thing", "id, v") == [(2, "CORE.B")]
    assert other.table("mart.seen", "id, v") == [(2, "CORE.B")]
    assert other.table("mart.notes") == other.table("published.t", "v") == [("core.b",)]
    assert site.table("mart.seen", "id, v") == site.table("core.thing", "id, v") == [(1, "core.a")]
    assert [set(each.table("dwa.check_results", "status")) for each in (site, other)] == [{("failed",)}, {("passed",)}]


@pytest.mark.engines("postgres")
def test_only_views_on_its_own_schemas_stand_in_an_environments_way(site, tmp_path):
    settings = {"target": site.settings["target"] | {"schemaPrefix": "dev_"}, "surrogateKeys": "sequence"}
    other = Site(tmp_path / "dev").configure(**settings).simple().deliver(1, "1,a").load()
    site.simple().load()
    with site.opened() as embedded, embedded.services.warehouse.session() as session:
        session.run(f"CREATE VIEW public.on_{each} AS SELECT id FROM {each}.thing" for each in ("core", "dev_core"))
    plan = other.simple(key_type="Varchar").command("plan").output
    assert "view public.on_dev_core" in plan
    assert plan.count("view ") == plan.count("view public.on_dev_core") + plan.count("view is dropped")


def test_scripts_have_the_prefix_and_a_bad_one_is_refused(site, tmp_path):
    site.simple().configure(target={"schemaPrefix": "dev_"}).command("sql", "--out", str(tmp_path / "sql"))
    assert 'dev_core."thing"' in (text := (tmp_path / "sql/load/things.sql").read_text())
    assert " dwa." not in text
    assert "Start with a letter" in site.configure(target={"schemaPrefix": "a-b"}).command("validate").output
