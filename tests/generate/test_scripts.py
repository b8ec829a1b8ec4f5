"""`dwa sql` for the engines that cannot run here, and what the model puts into their DDL."""

import re
import subprocess
import sys

import pytest
from snowflake.connector.wif_util import DEFAULT_ENTRA_SNOWFLAKE_RESOURCE

from dwa_core.cli.starter import EXAMPLES, copy_new
from dwa_core.project.reading import read_project
from dwa_core.reports.scripts import offline_dialect, scripts
from tests import star
from tests.generate.parsing import unparsed
from tests.harness import group, model, source

TARGETS = {
    "snowflake": {"type": "snowflake", "account": "${UNSET}", "database": "DW", "stage": "DW.PUBLIC.LAKE"},
    "databricks": {"type": "databricks", "host": "${UNSET}", "httpPath": "/x", "catalog": "dw"},
}


def rich(site, dialect):
    """The demo, and one of everything that it lacks."""
    copy_new(EXAMPLES / "shop/project", site.folder)
    site.configure(
        target=TARGETS[dialect] | {"readerRoles": ["analyst"], "unmaskedRoles": ["hr"]}, published="az://lake/in"
    )
    secret = {"fieldKey": "id", "classification": {"category": "it's \\", "sensitive": True}}
    columns = ["day:Date", "at:Time", "tag", "boss", "op"]
    site.write("sources/more.yaml", source("more", secret, *columns, timeZone="Europe/Oslo"))
    relations = [{"to": "Tag", "relationRole": "many"}, {"to": "Shift", "name": "Boss"}]
    shift = model("Shift", "*Id", "*At:Time", "Day:Date", spanAttribute="Day", spanDays=2, relations=relations)
    site.write("models/more.yaml", [shift, model("Tag", "*Name")])
    boss = [{"from": "boss", "to": "Shift.Id", "via": "Boss"}, {"from": "at", "to": "Shift.At", "via": "Boss"}]
    site.write(
        "mappings/more.yaml",
        [
            group("shifts", *boss, source="more", autoMap="Shift", loadingPattern="dayspan"),
            group("feed", "tag>Tag.Name", source="more", autoMap="Shift", effectiveFrom="day", deleteWhen="op = 'D'"),
        ],
    )
    assert site.command("sql", "--out", str(site.folder / "sql")).exit_code == 0
    return {path.relative_to(site.folder).as_posix(): path.read_text() for path in sorted(site.folder.glob("sql/*/*"))}


@pytest.mark.parametrize("dialect", TARGETS)
def test_every_script_parses_in_sqlfluff(site, dialect):
    assert {name: found for name, sql in rich(site, dialect).items() if (found := unparsed(sql, dialect))} == {}


@pytest.mark.engines("snowflake", "databricks")
def test_every_kind_of_statement_that_a_run_sends_parses_in_sqlfluff(site, engines, engine):
    secret = {"fieldKey": "v", "classification": {"category": "a", "sensitive": True}}
    site.write("checks/c.yaml", {"name": "c", "type": "pattern", "table": "Thing", "column": "V", "pattern": "\\d"})
    site.simple(source={"maxRejectedRows": 2, "fields": [{"fieldKey": "id", "dataType": "Integer"}, secret]})
    site.deliver(2, "1,a", "x,b", ",c").load().deliver(1, "1,b").load()
    site.simple(source={"maxRejectedRows": 2}).declare(
        models=model("Thing", "*Id:Integer", "V", "W", description="New.")
    ).load()
    sent = (
        engines[engine].statements
        if engine == "databricks"
        else [each for call in engines[engine].calls for each in call]
    )
    # sqlfluff does not know the connector's own PUT and REMOVE.
    kinds = {
        re.sub(r"\d+|_rows|'[^']*'", "", each)[:70]: each
        for each in sent
        if engine == "snowflake" or not re.match("PUT|REMOVE", each)
    }
    # It knows an empty NULL_IF only for CSV and JSON.
    assert unparsed("\n;\n".join(kinds.values()).replace("NULL_IF = ()", "NULL_IF = ('')"), engine) == []


def test_doctor_prints_set_up_sql_that_parses(site, engines, monkeypatch):
    monkeypatch.setattr("dwa_core.runtime.doctor.examine", lambda project: [])
    monkeypatch.setenv("UNSET", "none")
    rich(site, "snowflake")
    setup = site.command("doctor").output.partition("with:")[2]
    assert all(words in setup for words in ("CREATE ROLE", "WORKLOAD_IDENTITY", "STORAGE INTEGRATION", "CREATE STAGE"))
    assert 'GRANT ROLE "DWA_LOADER" TO ROLE SYSADMIN' in setup
    assert f"client_id={DEFAULT_ENTRA_SNOWFLAKE_RESOURCE.removeprefix('api://')}&" in setup
    assert unparsed(setup, "snowflake") == []


@pytest.mark.parametrize("location", [None, "abfss://dw@lake.dfs.core.windows.net/tables"])
def test_the_set_up_of_databricks_has_a_managed_location_and_the_steps_that_are_no_sql(site, monkeypatch, location):
    monkeypatch.setattr("dwa_core.runtime.doctor.examine", lambda project: [])
    target = {"type": "databricks", "host": "none", "httpPath": "/none", "catalog": "dw", "managedLocation": location}
    setup = site.configure(target=target).command("doctor").output.partition("with:")[2]
    assert f"MANAGED LOCATION '{location or 'abfss://<container>@<account>.dfs.core.windows.net/dw'}';" in setup
    assert all(words in setup for words in ("service principal", "CAN USE"))
    assert unparsed(setup.partition("GRANT")[0], "databricks") == []


def test_the_model_gives_comments_keys_tags_and_masks_in_every_layer(site):
    ddl = "".join(text for name, text in rich(site, "snowflake").items() if "/ddl/" in name)
    assert ddl.count('FOREIGN KEY ("CUSTOMER_ID")') == 1
    for words in [
        'UNIQUE ("ORDER_ID", "LINE_NUMBER")',
        'PRIMARY KEY ("DWA_KEY")',
        'PRIMARY KEY ("DWA_CONTENT_ID", "DWA_ROW")',
    ]:
        assert words in ddl
    assert "\"ORDER_ID\" BIGINT NOT NULL COMMENT 'The shop''s order number.'" in ddl
    masked = set(re.findall(r'ALTER \w+ \w+."(\w+)" MODIFY COLUMN "(\w+)" SET MASKING', ddl))
    assert masked == set(re.findall(r'ALTER \w+ \w+."(\w+)" MODIFY COLUMN "(\w+)" SET TAG .*sensitivity', ddl))
    assert {table for table, column in masked if column == "EMAIL"} == {
        *(
            "CUSTOMERS",
            "CUSTOMERS_ROWS",
            "SAT_CUSTOMER_CUSTOMERS",
            "PAST_CUSTOMER_CUSTOMERS",
            "CUSTOMER",
            "CUSTOMER_HISTORY",
        )
    }
    assert {("HUB_SHIFT", "DWA_KEY"), ("SHIFT_TAG", "SHIFT_ID"), ("SHIFT", "BOSS_SHIFT_ID")} <= masked
    granted = set(re.findall(r'GRANT SELECT ON VIEW ensemble."(\w+)" TO ROLE "(?!HR)', ddl))
    assert ("HUB_CUSTOMER" in granted, "HUB_SHIFT" in granted) == (True, False)
    assert "CURRENT_ROLE() = 'DWA_LOADER' OR IS_ROLE_IN_SESSION('HR')" in ddl


def test_the_scripts_are_the_same_bytes_in_another_process(site):
    first = rich(site, "databricks")
    subprocess.run([sys.executable, "-m", "dwa_core", "sql", "--out", "sql"], cwd=site.folder, check=True)
    assert {name: (site.folder / name).read_text() for name in first} == first


def test_a_fact_has_foreign_keys_to_its_dimensions_where_those_are_not_enforced(site):
    def references(dialect):
        texts = scripts(project := read_project(star.declare(site).folder), offline_dialect(project, dialect)).values()
        return re.findall(
            r"FOREIGN KEY \((\w+)\)\s+REFERENCES mart\.(\w+) \((\w+)\)", re.sub('["`]', "", "".join(texts)), re.I
        )

    expected = [(own, "dim_customer", "dim_customer_key") for own in ("dim_customer_key", "today_key")]
    assert references("databricks") == [tuple(map(str.lower, each)) for each in references("snowflake")] == expected
    assert references("postgres") == []


@pytest.mark.parametrize("dialect", [*TARGETS, "tsql"])
@pytest.mark.parametrize("sql", ["SELECT a FROM t WHERE", "SELECT (a FROM t", "SELECT 1; CREATE TABEL t (a INT)"])
def test_the_parser_refuses_broken_sql(sql, dialect):
    assert unparsed(sql, dialect)
