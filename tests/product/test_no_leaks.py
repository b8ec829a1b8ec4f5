"""A marker is planted in every sensitive field. No command, route, alert, log or failure may show it.

A new command or route needs its line in COMMANDS or ROUTES. Only `dwa query` shows values, as it is there for that.
"""

import logging
import os
import re
import shlex
import sys

import click
import pytest

from dwa_core.cli.main import dwa
from dwa_core.ledger.clock import now
from dwa_core.ledger.messages import Cause
from dwa_core.project.reading import read_project
from dwa_core.runtime.embedded import open_embedded
from dwa_core.runtime.telemetry import Telemetry
from tests.console.client import Console
from tests.harness import ALL_ENGINES, group, model, secret, source, task

MARKER = re.compile("zqx|ZQX|90817263|1871-0")
"""In text, in a number and in a date."""
HEADER = "id,name,salary,born,city,age"
HELD, FOLDER = "people_2026-01-03.csv", "visits/email=***/2026-01-01.csv"
LANDED = [*(f"people_2026-01-0{day}.csv" for day in (1, 3, 4, 5)), "people_2026-01-06.json", "people_2026-01-07.xml"]
TABLES = [
    *("published.people", "published.visits", "core.person", "core.person_history", "core.visit", "mart.people"),
    *("mart.work", "mart.copy", "ensemble.sat_person_people", "ensemble.hub_visit", "dwa.erasure_secrets"),
]

# The first of each is also run with --json, if it has that.
# OUT is a new folder, whose files are searched too.
# KEPT is a file that has to name the real paths, for another warehouse to find them.
COMMANDS = {
    "adopt": [""],
    "advise": [""],
    "approve": [f"{HELD} --dry-run", "people_2026-01-04.csv", f"'{FOLDER}'", f"'{FOLDER}' --content 2", "visit"],
    "check": ["", "method"],
    "configurations": [""],
    "decisions export": ["KEPT"],
    "decisions import": ["KEPT"],
    "demo": ["--help"],
    "deploy": ["", "--rebuild"],
    "docs": ["--out OUT"],
    "doctor": [""],
    "erase": ["Visit zqx1@example.com --dry-run", "Visit zqx9@example.com", "Person x"],
    "export dbt": ["--out OUT"],
    "infer": ["PLAIN"],
    "init": ["OUT"],
    "lineage": ["", "--mermaid"],
    "plan": ["", "--sql"],
    "pull": [""],
    "push": [""],
    "query": ["'SELECT * FROM dwa.check_results'", "'SELECT name, error FROM dwa.task_runs'"],
    "rerun": ["duplicate"],
    "retract": ["'visits/**/*.csv' --dry-run", f"{HELD} --dry-run"],
    "run": [""],
    "serve": ["--help"],  # Its routes are below.
    "sql": ["--out OUT"],
    "status": [""],
    "test": [""],
    "validate": [""],
    "why": ["Person 1", "Visit zqx1@example.com"],
    "worker": ["--help"],  # What it logs is below.
}
# By method and path: the query or the body of each call.
ROUTES = {
    "GET /api/catalog": [{}],
    "GET /api/check-results": [{}],
    "GET /api/configurations": [{}],
    "GET /api/deliveries": [{}],
    "GET /api/dependents": [{"kind": "models", "name": "Person"}],
    "GET /api/erasures": [{}],
    "GET /api/files": [{}],
    "GET /api/flow": [{}],
    "GET /api/health": [{}],
    "GET /api/lineage": [{}],
    "GET /api/marts": [{}],
    "GET /api/marts/dimensions": [{"name": "Person"}],
    "GET /api/plan": [{}],
    "GET /api/preview": [{"group": each} for each in ("people", "visits", "odd")],
    "GET /api/project/{kind}": [{"kind": "sources"}],
    "GET /api/pulse": [{}],
    "GET /api/rejected-rows": [{"path": HELD}, {"path": FOLDER, "content": 2}],
    "GET /api/rows": [{"table": each} for each in TABLES],
    "GET /api/runs": [{}],
    "GET /api/samples": [{}],
    "GET /api/sql": [{"name": "Person"}],
    "GET /api/status": [{}, {"name": "visits"}],
    "GET /api/tables": [{}],
    "GET /api/task-runs": [{}],
    "GET /api/tests": [{}],
    "GET /api/text": [{"path": "dwa.yaml"}],
    "GET /api/trends/checks": [{}],
    "GET /api/trends/deliveries": [{}],
    "GET /api/trends/loads": [{}],
    "GET /api/validate": [{}],
    "GET /api/why": [{"object": "Person", "key": "1"}, {"object": "Visit", "key": "zqx1@example.com"}],
    "POST /api/approve": [{"paths": [HELD], "dryRun": True}, {"paths": ["visit"]}],
    "POST /api/check": [{}],
    "POST /api/deploy": [{}],
    "POST /api/erase": [{"object": "Visit", "keys": ["zqx1@example.com"], "dryRun": True}],
    "POST /api/layout": [{"boxes": [], "lines": []}],
    "POST /api/mapper": [{"values": {"name": "people", "source": "people"}}],
    "POST /api/marts/draft": [{"values": {"kind": "fact", "from": "Person"}}],
    "POST /api/project": [{"items": []}],
    "POST /api/plan/data": [{}],
    "POST /api/rerun/{name}": [{"name": "prints"}],
    "POST /api/retract": [{"paths": ["visits/**/*.csv"], "dryRun": True}],
    "POST /api/samples/land": [{"source": "people", "file": {"name": HELD, "content": ""}}],
    "POST /api/samples/objects": [{"source": "people"}, {"source": "visits"}],
    "POST /api/samples/preview": [
        *({"values": source("people", "id:Integer", *HEADER.split(",")[1:]), "sample": each} for each in LANDED),
        {"values": source("renamed", "email", "pages:Integer", path="visits/email=*/%Y-%m-%d.csv")},
        {"values": source("shifted", *"abcdef", path="people_%Y-%m-01.csv", format={"header": False})},
    ],
    "POST /api/samples/source": [{"sample": each} for each in LANDED],
    "POST /api/test": [{}],
    "PUT /api/project/{kind}": [{"kind": "tasks", "values": {"name": "prints"}}],
    "PUT /api/text": [{"path": "dwa.yaml", "revision": "old", "text": ""}],
}
QUERIES = {
    "method": "SELECT id, name.upper() AS found FROM core.person",
    "by_name": "SELECT name, city FROM core.person "
    "UNION ALL BY NAME SELECT name AS city, city AS name FROM core.person",
    "pivoted": "SELECT * FROM (PIVOT core.person ON name USING count(*))",
    "unpivoted": "SELECT * FROM (UNPIVOT core.person ON name, city INTO NAME k VALUE v) t",
    "bindings": "SELECT zq FROM (PIVOT core.person ON name USING count(*))",
    "whole_row": "SELECT CAST(p AS VARCHAR(999)) AS city FROM core.person AS p",
    "converted": "SELECT CAST(name AS INTEGER) AS n FROM core.person",
    "copied": "SELECT * FROM mart.work",
    "stored": "SELECT * FROM ensemble.sat_person_people",
    "paths": "SELECT dwa_path, pages FROM published.visits",
    "files": "SELECT path FROM dwa.files WHERE source = 'visits'",
    "outputs": "SELECT output FROM dwa.task_runs WHERE name = 'prints'",
}
if "sqlserver" in os.environ.get("DWA_TEST_TARGET", ""):
    del QUERIES["unpivoted"]  # There, a query with INTO is refused before it can run.


def planted(site, webhook):
    """Return a site in which all that can go wrong does, each time on a sensitive value."""
    site.configure(alerts=[{"webhook": webhook.url}])
    hidden = [secret("name"), secret("salary", dataType="Integer"), secret("born", dataType="Date")]
    attributes = ("*Id:Integer", "Name", "Salary:Integer", "Born:Date", "City", "Age:Integer")
    mapped = [f"{each}>Person.{each.title()}" for each in HEADER.split(",")]
    site.declare(
        [
            source("people", "id:Integer", *hidden, "city", "age:Integer"),
            source("visits", secret("email"), "pages:Integer", path="visits/email=*/%Y-%m-%d.csv"),
        ],
        [model("Person", *attributes), model("Visit", "*Email", "Pages:Integer", "File"), model("Odd", "*N:Integer")],
        [
            group("people", *mapped),
            group("visits", "email>Visit.Email", "pages>Visit.Pages", "dwa_path>Visit.File"),
            group(
                "odd",
                {"from": "email", "to": "Odd.N", "optionalCalculation": "CAST(email AS INTEGER)"},
                source="visits",
            ),
        ],
    )
    prints = shlex.join([sys.executable, "-c", "print(open('published/people_2026-01-01.csv').read()); exit(1)"])
    twice = "SELECT name FROM core.person"
    site.write(
        "tasks/all.yaml",
        [
            task(
                "work",
                "people",
                runCommand="DROP TABLE IF EXISTS mart.work; CREATE TABLE mart.work AS SELECT id, name FROM core.person",
            ),
            task(
                "duplicate",
                "people",
                runCommand="CREATE TABLE mart.once (name VARCHAR(99) PRIMARY KEY); "
                f"INSERT INTO mart.once {twice} UNION ALL {twice}",
            ),
            task("unbound", "people", runCommand=QUERIES["bindings"]),
            task("prints", "people", runner="shell", runCommand=prints),
        ],
    )
    site.write(
        "marts/all.yaml",
        [
            {"name": "People", "kind": "dimension", "from": "Person"},
            {
                "name": "Copy",
                "kind": "fact",
                "key": "id",
                "sql": "SELECT id, name FROM mart.work",
                "dependencies": ["work"],
            },
            {"name": "Twice", "kind": "fact", "key": "name", "sql": f"{twice} UNION ALL {twice}"},
        ],
    )
    after = {"dependencies": ["work"]}
    site.write(
        "checks/all.yaml",
        [
            *({"name": name, "sql": sql, **after} for name, sql in QUERIES.items()),
            *(
                {
                    "name": f"{layer} {table}",
                    "type": "pattern",
                    "layer": layer,
                    "table": table,
                    "column": column,
                    "pattern": "-",
                }
                for layer, table, column in (
                    ("mart", "Copy", "name"),
                    ("mart", "People", "name"),
                    ("core", "Visit", "File"),
                    ("published", "visits", "email"),
                )
            ),
            {"name": "fresh", "type": "freshness", "table": "Person", "column": "Born", "warnAbove": "1h"},
            {"name": "volume", "type": "volume", "layer": "published", "table": "visits"},
            {
                "name": "sums",
                "type": "reconciliation",
                "table": "Person",
                "column": "Salary",
                "against": {"table": "Visit", "column": "Pages"},
            },
        ],
    )
    row = "1,zqx one,90817263,1871-01-01,Oslo,30"
    site.deliver(1, row, name="people", header=HEADER)
    site.deliver(3, "zqx@example.com,2,zqx,zqx,1871-01-02,90817263.5", name="people", header=HEADER)  # Shifted.
    site.deliver(4, f"{row},zqx", '2,"zqx', name="people", header=HEADER)
    site.deliver(5, row, name="people", header=row)
    site.land("people_2026-01-06.json", '[{"id": 1, "name": zqx}]').land("people_2026-01-07.xml", "<a><zqx></a>")
    site.land("visits/email=zqx1@example.com/2026-01-01.csv", "pages\n1\n")
    site.land("visits/email=zqx2@example.com/2026-01-01.csv", "pages\nzqx\n")
    site.land("visits/email=zqx3 zqx/2026-01-02.csv", "pages\n1\n2\n").land("visits/email=zqx4/stray.csv", "")
    return site.land("visits/email=zqx5/2026-01-03.csv", "pages\n5\n")


def commands_of(parent, context):
    for name in parent.list_commands(context):
        if isinstance(own := parent.get_command(context, name), click.Group):
            yield from ((f"{name} {below}", each) for below, each in commands_of(own, context))
        else:
            yield name, own


def called(site, tmp_path):
    """Give all that each command prints and writes."""
    plain, commands = site.write("../plain.csv", "key,colour\n1,red\n"), dict(commands_of(dwa, click.Context(dwa)))
    for number, (name, line) in enumerate((name, line) for name, lines in COMMANDS.items() for line in lines):
        has_json = line == COMMANDS[name][0] and any(each.name == "json" for each in commands[name].params)
        for more in ([], ["--json"])[: 1 + has_json]:
            out = tmp_path / f"out{number}{len(more)}"
            places = {"OUT": out, "PLAIN": plain, "KEPT": tmp_path / "decisions.json"}
            arguments = [str(places.get(each, each)) for each in shlex.split(line)]
            result = site.command(*name.split(), *arguments, *more, input="1\n" * 9)
            assert "Usage:" not in result.output or line == "--help", result.output
            yield f"dwa {name} {line}", result.output
            yield from (
                (f"{name}: {each.name}", each.read_text(errors="replace")) for each in out.rglob("*") if each.is_file()
            )


def asked(console):
    """Give each route's answers."""
    for route, calls in ROUTES.items():
        method, path = route.split()
        for values in calls:
            rest = {name: value for name, value in values.items() if f"{{{name}}}" not in path}
            response = console.request(method, path.format(**values), **{"params" if method == "GET" else "json": rest})
            assert response.status_code not in (405, 422), (route, response.text)
            yield route, response.text


def test_every_command_and_route_is_driven(site):
    assert {name for name, _ in commands_of(dwa, click.Context(dwa))} == COMMANDS.keys()
    paths = Console(site).get("/api/openapi.json").json()["paths"]
    assert {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods} == ROUTES.keys()


@pytest.mark.parametrize("engine", ALL_ENGINES)
@pytest.mark.slow_on("postgres", "snowflake", "databricks")
def test_a_sensitive_value_is_in_no_output(site, webhook, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "dwa")
    project = read_project(planted(site, webhook).folder)
    telemetry = Telemetry(None, Cause(traceparent=f"00-{'1' * 32}-{'1' * 16}-01", at=now()), project)
    with open_embedded(project, telemetry) as embedded:
        embedded.run()
    outputs = [*called(site, tmp_path), *asked(Console(site).settle())]
    # A change of the project has more to say of the loaded values.
    mappings = site.folder / "mappings/all.yaml"
    mappings.write_text(
        mappings.read_text().replace("from: name", "from: city").replace("from: dwa_path", "from: email")
    )
    outputs += [(each, site.command(*each.split()).output) for each in ("plan --data", "why Person 1", "run", "check")]
    outputs += [("log", repr(vars(each))) for each in caplog.records if each.name == "dwa"]
    outputs += [("alert", repr(each.body)) for each in webhook.calls]
    outputs += [("event", repr(each)) for each in site.recorder.events]
    leaks = {
        (name, text[max(0, found.start() - 90) : found.end() + 20])
        for name, text in outputs
        for found in MARKER.finditer(text)
    }
    assert not leaks, "\n".join(map(repr, sorted(leaks)))

    # The values are there, the failures did happen, and what is harmless is still shown.
    assert len(MARKER.findall(site.command("query", "SELECT name, salary, born FROM core.person").output)) == 3
    assert {"held", "failed", "finding"} <= {each.body["event"] for each in webhook.calls}
    said = {name: "\n".join(text for own, text in outputs if own == name) for name, _ in outputs}
    assert "Oslo" in said["dwa why Person 1"]
    assert all(FOLDER in said[each] for each in ("GET /api/files", "log", "alert"))
    assert all(name in said["dwa status "] for name in ("duplicate", "unbound", "prints", "Twice", HELD))
