"""Users' text stays text, and what is secret stays so."""

import csv
import io
import json
import logging

import pytest

from tests.harness import ALL_ENGINES, group, model, source, task

ODD = "a'b\"c`;--d{{ 1 }}{% e %}%s%(f)s\\'\n..$$g/*<i>"
SECRET, VALUE = "s3cr3t-t0ken", "p3rs0nal"


@pytest.mark.engines(*ALL_ENGINES)
def test_odd_names_descriptions_paths_and_data_stay_text(site, tmp_path):
    name, field = ODD.replace("..", ""), ODD.replace("..", "").replace("/*", "")
    described = {"description": ODD}
    site.declare(
        source(
            name,
            "id",
            {"fieldKey": field, "classification": {"category": ODD}, **described},
            path="*_%Y-%m-%d.csv",
            **described,
        ),
        model(name, "*Id", {"name": field, **described}, "Fixed", **described),
        group(name, {"value": ODD, "to": f"{name}.Fixed"}, autoMap=name, **described),
    )
    own = [{"name": "Tag", "default": ODD, "dimAttribute": "Default"}]
    site.configure(configurations=own).write(
        "marts/m.yaml", {"name": f"dim {name}", "kind": "dimension", "from": name, **described}
    )
    site.write("tasks/t.yaml", task(f"task {ODD}", name))
    site.write(
        "checks/c.yaml",
        {"name": f"check {ODD}", "type": "acceptedValues", "table": name, "column": "Id", "values": [ODD]},
    )
    csv.writer(text := io.StringIO()).writerows([["id", field], [ODD, ODD]])
    path = f"{ODD.replace('/', '')}_2026-01-01.csv"
    site.land(path, text.getvalue()).load()
    table = "a_b_c_d_1_e_s_f_s_g_i"
    assert site.table(f"mart.dim_{table} WHERE id IS NOT NULL", f"id, {table}, fixed, tag") == [(ODD,) * 4]
    assert site.table("dwa.check_results", "name, status") == [(f"check {ODD}", "passed")]
    (version,) = json.loads(site.command("why", name, ODD, "--json").output)["versions"]
    assert version["values"][0]["winner"]["path"] == path
    assert "<i>" not in site.command("lineage", "--mermaid").output
    assert site.command("sql", "--out", str(tmp_path / "sql")).exit_code == 0
    assert {each.parent.name for each in tmp_path.rglob("*.sql")} == {"ddl", "load"}
    assert site.command("retract", path).exit_code == 0
    assert site.table(f"core.{table}") == []


@pytest.mark.engines("duckdb", "postgres")
def test_no_error_shows_a_secret_or_a_sensitive_value(cloud, webhook, monkeypatch, caplog):
    site, hidden = cloud.site, {"classification": {"sensitive": True}}
    monkeypatch.setenv("TOKEN", SECRET)
    site.configure(alerts=[{"webhook": f"{webhook.url}/${{TOKEN}}"}, {"webhook": "http://127.0.0.1:1/${TOKEN}"}])
    lookups = [{"source": "t", "name": "same", "on": {"key": "key"}}]
    site.declare(
        [
            source(
                "t",
                {"fieldKey": "key", **hidden},
                {"fieldKey": "n", "dataType": "Integer", **hidden},
                "v",
                path="t_%Y-%m-%d.*",
            ),
            {"name": "copy", "table": "core.person", "fields": [{"fieldKey": "key", "dataType": "Integer", **hidden}]},
        ],
        [model("Person", "*Key", "V"), model("Number", "*N:Integer"), model("Twin", "*Key", "V")],
        [
            group("t", autoMap="Person"),
            group(
                "numbers", {"from": "key", "to": "Number.N", "optionalCalculation": "CAST(key AS BIGINT)"}, source="t"
            ),
            group("twins", "key>Twin.Key", "same.v>Twin.V", source="t", lookups=lookups),
        ],
    )
    cast, twice = (
        "SELECT CAST(key AS BIGINT) AS n FROM core.person",
        "SELECT key FROM core.person UNION ALL SELECT key FROM core.person",
    )
    site.write(
        "marts/m.yaml",
        [
            {"name": f"f{n}", "kind": "fact", "sql": sql, "key": key}
            for n, (sql, key) in enumerate([(cast, "n"), (twice, "key")])
        ],
    )
    site.write(
        "checks/c.yaml",
        [
            {"name": "errs", "sql": cast},
            {"name": "finds", "sql": "SELECT upper(key) AS k, p AS whole FROM core.person AS p"},
            {"name": "built", "type": "pattern", "table": "Person", "column": "Key", "pattern": "x"},
        ],
    )
    site.write(
        "tasks/t.yaml",
        [
            task("casts", runCommand=cast),
            task("quotes", runCommand='SELECT * FROM "${TOKEN}"'),
            task("shell", runner="shell", runCommand="echo $TOKEN; exit 1"),
            task("hook", runner="webhook", runCommand=f"{webhook.url}/${{TOKEN}}", headers={"Key": "${TOKEN}"}),
            task("away", runner="webhook", runCommand="http://127.0.0.1:1/${TOKEN}"),
        ],
    )
    files = [
        f"key,n,v\n{VALUE},1,a",
        f"key,n,v\n{VALUE},1,a\n{VALUE},1,b",
        f"key,n,v\nx,{VALUE},a",
        f"key,n,v\n{VALUE},1,a,b",
        f'key,n,v\n"{VALUE},1',
        f"{VALUE},1,a",
    ]
    caplog.set_level(logging.DEBUG, "dwa")
    cloud.push()
    for number, content in enumerate(files, 1):
        cloud.upload(f"t_2026-01-0{number}.csv", content)
    cloud.upload("t_2026-01-09.json", f'{{"key": "{VALUE}" oops').drain()
    commands = [
        ["run"],
        ["rerun", "copy"],
        ["status", "--json"],
        ["check"],
        ["plan", "--sql"],
        ["doctor"],
        ["why", "Person", VALUE],
    ]
    said = [site.command(*each).output for each in commands]
    paths = [
        "status",
        "runs",
        "deliveries",
        "task-runs",
        "check-results",
        "health",
        "plan",
        "files",
        "rejected-rows",
        "flow",
        "preview?group=t",
        "project/tasks",
        "project/settings",
    ]
    said += [cloud.http("GET", f"/api/{each}").get_body().decode() for each in paths]
    ledger = [
        "files",
        "deliveries",
        "applied",
        "runs",
        "failures",
        "rejected_rows",
        "followups",
        "task_runs",
        "check_results",
        "alerts",
        "definitions",
    ]
    said += [
        caplog.text,
        repr([each.body for each in webhook.calls]),
        *(repr(site.table(f"dwa.{each}")) for each in ledger),
    ]
    assert len(json.loads(said[2])["problems"]) >= 15
    assert [text for text in said if SECRET in text or VALUE in text.lower()] == []
