"""What is not proved harmless is masked, and what is proved harmless is shown."""

import json

import pytest

from dwa_core.ledger.masking import Masks
from dwa_core.project.reading import read_project
from tests.harness import Site, dimension, fact, group, marts, model, secret, source, task
from tests.project.sensitive import sampled, with_secret

T = "core.thing"
# Each query, with the names of the columns that are to be shown. `v` is sensitive.
TRACED = {
    f"SELECT id, v, w FROM {T}": "id w",
    f"SELECT * EXCLUDE (dwa_valid_from, dwa_valid_to) FROM {T}_history": "id w",
    f"SELECT w FROM (SELECT * REPLACE (v AS w) FROM {T})": "",
    f"SELECT x FROM (SELECT * RENAME (v AS x) FROM {T})": "",
    f"SELECT v AS w, w AS v FROM {T}": "v",
    f"SELECT v AS a, a || '' AS b, w AS c, c || '' AS d FROM {T}": "c d",
    f"SELECT upper(w), count(*), max(v) FROM {T} GROUP BY w": "upper(w) count_star()",
    f"SELECT id, v.upper() AS x FROM {T}": "id",
    f"SELECT id, CASE WHEN v = 'a' THEN 1 END AS x, CAST(w AS VARCHAR(9)) AS y FROM {T}": "id y",
    f"SELECT lag(w) OVER (ORDER BY id) AS a, max(v) OVER () AS b FROM {T}": "a",
    f"SELECT t AS a, t.w, to_json(t) AS b FROM {T} AS t": "w",
    f"SELECT (SELECT t.v) AS a, (SELECT v) AS b, (SELECT max(w) FROM {T}) AS c FROM {T} AS t": "c",
    f"SELECT id, w FROM {T} UNION ALL SELECT id, v FROM {T}": "id",
    f"SELECT id, v, w FROM {T} UNION ALL BY NAME SELECT id, v AS w, w AS v FROM {T}": "id",
    f"SELECT a, b FROM (SELECT v, w FROM {T}) AS t (a, b)": "b",
    f"SELECT w FROM {T} AS t (a, w)": "",
    f"WITH a AS (SELECT id, v AS x, w FROM {T}), b AS (SELECT * FROM a) SELECT * FROM b": "id w",
    f"WITH RECURSIVE r (a, b, n) AS (SELECT w, v, 1 FROM {T} "
    "UNION ALL SELECT b, a, 2 FROM r WHERE n = 1) SELECT a FROM r": "",
    "WITH work AS (SELECT w FROM work) SELECT w FROM work": "",
    f"SELECT t.w, k.w AS x FROM {T} AS t JOIN work AS k USING (id)": "w",
    f"SELECT id, peek(id) AS x FROM {T}": "id",
    "SELECT peek('1') AS x": "",
    f"SELECT w FROM query_table('{T}')": "",
    f"SELECT COLUMNS('^v$') AS w FROM {T}": "",
    f"SELECT w FROM (SELECT unnest({{'w': v}}), w FROM {T})": "",
    f"SELECT #2 AS w FROM {T}": "",
    f"SELECT w, x FROM {T}, unnest([v]) AS u (x)": "",
    f"SELECT list_transform([w], lambda w: v) AS x FROM {T}": "",
    f"SELECT * FROM (PIVOT (SELECT v FROM {T}) ON v USING count(*))": "",
    f"SELECT * FROM (UNPIVOT (SELECT id, v, w FROM {T}) ON v, w INTO NAME k VALUE x)": "",
    "SELECT * FROM (PIVOT (SELECT colour FROM core.paint) ON colour USING count(*))": "red",
    "SELECT w, dwa_key, v, dwa_valid_to FROM ensemble.sat_thing_t": "w dwa_key dwa_valid_to",
    "SELECT status, output FROM dwa.task_runs": "status",
    "SELECT n FROM generate_series(1, 2) AS s (n)": "n",
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    site = with_secret(Site(tmp_path_factory.mktemp("masking")))
    site.write("sources/p.yaml", source("p", "colour"))
    site.write("models/p.yaml", model("Paint", "*Colour"))
    site.write("mappings/p.yaml", group("p", "colour>Paint.Colour"))
    made = f"CREATE TABLE work AS SELECT id, v AS w FROM {T}; CREATE MACRO peek(k) AS (SELECT max(v) FROM {T})"
    site.write("tasks/t.yaml", task("work", "t", runCommand=made))
    with site.deliver(1, "red", name="p", header="colour").load().opened(read_only=True) as embedded:
        yield embedded.services


@pytest.mark.parametrize("sql", TRACED)
def test_a_query_shows_the_columns_that_are_proved_harmless(loaded, sql):
    with loaded.ledger() as ledger:
        names, batches = ledger.session.stream(sql)
        rows = Masks(loaded.project).of_query(sql, names, [row for batch in batches for row in batch])
    assert "hush" not in str(rows).lower()
    assert [name for name, value in rows[0].items() if value != "***"] == TRACED[sql].split()


def test_a_column_of_any_table_is_shown_only_if_the_project_accounts_for_it(site):
    masks = Masks(read_project(marts(with_secret(site), dimension("D", **{"from": "Thing"})).folder))
    for table in ("published.t", T, "core.thing_history", "ensemble.sat_thing_t", "mart.d", "MART.D"):
        assert [masks.may_show(*table.split("."), each) for each in ("w", "v", "other")] == [True, False, False]
    assert masks.rows("main", "work", [{"w": 1}]) == [{"w": "***"}]
    assert Masks(read_project(site.simple().folder)).may_show("main", "work", "w")


@pytest.mark.engines
def test_a_finding_on_a_dimension_shows_what_is_harmless(site):
    marts(with_secret(site), dimension("D", **{"from": "Thing"}))
    site.write("checks/c.yaml", {"name": "c", "type": "unique", "layer": "mart", "table": "D", "columns": ["v", "w"]})
    site.deliver(2, "2,hush,plain", header="id,v,w").load()
    assert json.loads(site.table("dwa.check_results", "sample_rows")[0][0]) == [
        {"v": "***", "w": "plain", "dwa_rows": 2}
    ]


def test_a_mart_on_a_tasks_table_is_sensitive_but_for_the_columns_that_are_vouched_for(site):
    with_secret(site).write("tasks/t.yaml", task("work", "t", runCommand=f"CREATE TABLE work AS FROM {T}"))
    marts(site, fact("F", sql="SELECT id, v, w FROM work", key="id", dependencies=["work"], notSensitive=["w"]))
    assert json.loads(sampled(site, "SELECT id, v, w FROM mart.f")) == [{"id": "***", "v": "***", "w": "plain"}]
    marts(site, fact("F", sql=f"SELECT id, upper(v) AS x FROM {T}", key="id", notSensitive=["x"]))
    assert "x comes from Thing.v, which is sensitive" in site.command("validate").output


@pytest.mark.engines("duckdb", "postgres")
def test_an_engines_error_keeps_the_names_in_the_sql_and_dwa_query_has_all_of_it(site):
    with_secret(site).write("tasks/t.yaml", task("typo", "t", runCommand=f"SELECT colour FROM {T}"))
    assert 'column "colour"' in site.trouble().reason
    assert "hush" in site.command("query", f"SELECT CAST(v AS INTEGER) FROM {T}").output


def test_a_file_in_a_masked_folder_is_decided_on_by_its_content(site):
    own = {"path": "v=*/%Y-%m-%d.csv", "fields": [{"fieldKey": "id", "dataType": "Integer"}, secret("v")]}
    site.simple(source=own).land("v=ann/2026-01-01.csv", "id\n1\nx\n").land("v=bob/2026-01-01.csv", "id\n2\nx\n")
    first, second = site.run().problems
    assert second.command == ("approve", "v=***/2026-01-01.csv", "--content", "2")
    assert "Choose one with --content: 1, 2" in site.command(*first.command[:2]).output
    site.command(*second.command)
    assert site.table(T) == [(2, "bob", False)]
