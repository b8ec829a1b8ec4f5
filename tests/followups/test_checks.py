"""Checks report, and never block."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from dwa_core.project.spec.technical_columns import VERSION
from tests.harness import ALL_ENGINES, followed, group, model, problems, source, task

TODAY = datetime.now(UTC).date()
SECRET = {"fieldKey": "email", "classification": {"sensitive": True}}


def shop(site, *checks):
    site.declare(
        source("t", "id:Integer", "kind", "amount:Decimal(6,2)", "day:Date", "owner", SECRET, "spare"),
        [
            model(
                "Sale", "*Id:Integer", "Kind", "Amount:Decimal(6,2)", "Day:Date", "Email", relations=[{"to": "Owner"}]
            ),
            model("Owner", "*Id", "Name"),
        ],
        group("t", "owner>Owner.Id", autoMap="Sale"),
    )
    site.write("checks/all.yaml", [{"name": f"c{number}", **check} for number, check in enumerate(checks)])
    header = "id,kind,amount,day,owner,email,spare"
    site.deliver(1, "1,web,5,2026-01-01,ann,hush@x,", header=header)
    rows = ["1,web,10,2026-01-01,ann,hush@x,", f"2,web,-1.5,{TODAY - timedelta(days=3)},,hush@y,", "3,,4,,,hush@z,"]
    return site.deliver(2, *rows, header=header).load()


def results(site, columns="status, value"):
    return site.rows(f"SELECT {columns} FROM dwa.check_results ORDER BY name, started_at")


PUBLISHED = {"layer": "published", "table": "t"}
CASES = {
    "sql": (
        {"table": None, "sql": "SELECT * FROM core.sale WHERE amount < 0; -- why"},
        1,
        {"sql": "SELECT 1 AS n WHERE FALSE"},
    ),
    "notNull": ({"columns": ["Kind", "Amount"]}, 1, {"where": "id < 3"}),
    "unique": ({"columns": ["Kind"]}, 1, {"columns": ["Kind", "Amount"]}),
    "acceptedValues": ({"column": "Kind", "values": ["it's"]}, 2, {"values": ["web", "shop"]}),
    "range": ({"column": "Amount", "min": 0, "max": 9.99}, 2, {"min": -1.5, "max": 10}),
    "pattern": ({"column": "Kind", "pattern": "we"}, 2, {"pattern": r"\w+"}),
    "references": ({"table": "Owner"}, 1, {"table": "Sale"}),
    "freshness": ({"column": "Day", "failAbove": "2d"}, None, {"failAbove": "5d"}),
    "rowCount": ({"min": 5}, 2, {"min": 3, "max": 3}),
    "volume": (PUBLISHED, 2, {"failAbove": "200%"}),
    "reconciliation": (
        {"column": "Amount", "against": PUBLISHED | {"column": "amount"}},
        5,
        {"against": PUBLISHED | {"column": "amount", "where": "dwa_delivery_time > DATE '2026-01-01'"}},
    ),
    "mappingCoverage": (PUBLISHED, 1, {"layer": "core", "table": "Sale"}),
}


@pytest.mark.engines(*ALL_ENGINES)
def test_each_type_finds_what_is_there_and_nothing_else(site):
    finding = {kind: {"type": kind, "table": "Sale", **own} for kind, (own, _, _) in CASES.items()}
    mended = {kind: finding[kind] | own for kind, (_, _, own) in CASES.items()}
    shop(
        site,
        *(each | {"name": kind} for kind, each in finding.items()),
        *(each | {"name": f"no {kind}"} for kind, each in mended.items()),
    )
    found = {name: rest for name, *rest in results(site, "name, status, value, detail")}
    for kind, (_, value, _) in CASES.items():
        assert (found[kind][0], found[f"no {kind}"][0]) == ("failed", "passed"), found[kind]
        assert found[kind][1] == value if value else 3 * 86400 <= found[kind][1] < 5 * 86400


@pytest.mark.engines("postgres")
def test_where_names_columns_as_column_does(site):
    wheres = [
        "OwnerId IS NULL AND Amount > 0 -- why",
        "day < CURRENT_DATE AND NOT dwa_is_inferred",
        "OwnerId IN (SELECT o.id FROM core.owner AS o WHERE name IS NULL)",
    ]
    checks = [{"type": "rowCount", "table": "Sale", "max": 0, "where": each} for each in wheres]
    shop(site, *checks)
    assert results(site) == [("failed", 1), ("failed", 2), ("failed", 1)]


def test_thresholds_warn_and_fail(site):
    check = {"type": "notNull", "table": "Sale", "column": "owner_id"}
    limits = [{"warnAbove": 1}, {"warnAbove": 0, "failAbove": "70%"}, {"failAbove": "60%"}, {"failAbove": 2}]
    shop(site, *(check | each for each in limits))
    assert results(site) == [("warned", 2), ("warned", 2), ("failed", 2), ("passed", 2)]


@pytest.mark.engines("duckdb", "postgres")
def test_findings_and_errors_stop_nothing_and_change_only_the_exit_status_of_dwa_check(site):
    site.write("tasks/all.yaml", task("last", "c1"))
    shop(
        site,
        {"sql": "SELECT 1 AS n"},
        {"sql": "SELECT * FROM missing", "dependencies": ["c0"]},
        {"sql": "SELECT 1 AS n WHERE FALSE"},
    )
    assert (results(site), followed(site)["last"]) == ([("failed", 1), ("error", None), ("passed", 0)], 1)
    calls = [("run",), ("status",), ("check", "c2"), ("check", "c0"), ("check", "c1"), ("check",), ("check", "c")]
    assert [site.command(*call).exit_code for call in calls] == [0, 0, 0, 1, 1, 1, 2]
    assert followed(site) == {"c0": 3, "c1": 3, "c2": 3, "last": 1}


@pytest.mark.engines("duckdb", "postgres")
def test_a_check_cannot_write(site):
    with shop(site).opened() as embedded, embedded.services.warehouse.session() as session:
        session.run(["CREATE SEQUENCE mart.numbers"])
    shop(site, {"sql": "SELECT * FROM core.sale WHERE id = NEXTVAL('mart.numbers')"})
    ((status, detail),) = results(site, "status, detail")
    assert (status, "read-only" in detail) == ("error", True)


@pytest.mark.parametrize(
    ("sql", "shown"),
    [
        (
            "SELECT * FROM core.sale",
            {*(each.name for each in VERSION), "id", "kind", "amount", "day", "owner_id", "dwa_is_inferred"},
        ),
        ("SELECT id, upper(email) AS kind FROM core.sale_history", {"id"}),
        ("WITH a (kind, n) AS (SELECT email, id FROM published.t) SELECT * FROM a", {"n"}),
        ("SELECT kind, id FROM core.sale WHERE FALSE UNION ALL SELECT email, id FROM core.sale", {"id"}),
        ("SELECT id, (SELECT max(email) FROM core.sale) AS kind FROM core.sale", {"id"}),
        ("SELECT id, (SELECT s.email) AS kind FROM core.sale AS s", {"id"}),
        ("SELECT s AS kind FROM core.sale AS s", set()),
        ("SELECT s.id, CAST(s AS VARCHAR) || s.kind AS kind FROM core.sale AS s", {"id"}),
        ("SELECT COLUMNS('mail') AS kind FROM core.sale", set()),
        ("SELECT email AS kind FROM ensemble.sat_sale_t", set()),
        ("SELECT kind FROM core.sale AS s (id, a, b, c, kind)", set()),
        ("SELECT email, COUNT(*) AS n FROM core.sale GROUP BY email", {"n"}),
    ],
)
def test_a_sample_shows_only_what_comes_from_nothing_sensitive(site, sql, shown):
    ((sample,),) = results(shop(site, {"sql": sql}), "sample_rows")
    assert "hush" not in sample
    assert {name for name, value in json.loads(sample)[0].items() if value != "***"} == shown


@pytest.mark.engines("duckdb", "postgres")
def test_a_name_that_two_columns_have_is_masked(site):
    assert "hush" not in str(results(shop(site, {"sql": "SELECT kind, email AS kind FROM core.sale"}), "sample_rows"))


def test_a_built_in_check_shows_the_keys_of_its_findings_and_no_sensitive_value(site):
    shop(site, {"type": "pattern", "table": "Sale", "column": "Email", "pattern": ".*[xy]"})
    assert results(site, "sample_rows") == [('[{"id": 3, "email": "***"}]',)]


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ({"sql": "DELETE FROM core.thing"}, "not one query"),
        ({"sql": "WITH gone AS (DELETE FROM core.thing RETURNING id) SELECT * FROM gone"}, "not one query"),
        ({"sql": "SELECT 1; DROP TABLE core.thing"}, "not one query"),
        ({"type": "unique", "table": "Thing"}, "needs column or columns"),
        ({"type": "unique", "table": "Thin", "column": "V"}, 'Did you mean "Thing"?'),
        ({"type": "unique", "table": "Thing", "column": "vv"}, 'Did you mean "v"?'),
        ({"type": "range", "table": "Thing", "column": "Id", "min": "a"}, "not a value of id"),
        ({"type": "unique", "table": "Thing", "column": "V", "where": "vv = 'a'"}, 'Did you mean "v"?'),
        ({"type": "unique", "table": "Thing", "column": "V", "where": "dwa_path > ''"}, 'no column "dwa_path"'),
        ({"type": "unique", "table": "Thing", "column": "V", "where": "V = = 1"}, "not one SQL expression"),
        ({"type": "unique", "table": "Thing", "column": "V", "where": "COUNT(V) > 1"}, "beyond its own row"),
        ({"type": "volume", "table": "Thing"}, "Set layer: published"),
        ({"type": "freshness", "layer": "published", "table": "t", "failAbove": 5}, "as ages"),
        ({"type": "notNull", "table": "Thing", "column": "V", "min": 1}, "no use for min"),
    ],
)
def test_a_mistake_in_a_check_is_a_problem(site, check, words):
    site.simple().write("checks/c.yaml", {"name": "c", **check})
    (problem,) = problems(site)
    assert words in problem
