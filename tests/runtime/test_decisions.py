"""Taking files back, approving them, and asking why."""

import json
from getpass import getuser

import pytest

from tests.harness import day, fields, followed, group, model, source, task
from tests.star import execute

DAY_2 = "t_2026-01-02.csv"


def decide(site, *arguments):
    result = site.command(*arguments, "--json")
    report = json.loads(result.output)
    assert "error" not in report, report
    return report


@pytest.mark.engines
def test_a_retracted_file_stays_out_until_it_is_approved_or_corrected(site, other_site):
    site.simple().deliver(1, "1,a").deliver(2, "1,first").deliver(3, "1,a").load().deliver(2, "1,b", "2,b").load()
    with_it, without = site.snapshot(), other_site.simple().deliver(1, "1,a").deliver(3, "1,a").load().snapshot()
    assert decide(site, "retract", "*-02.csv")["retracted"] == [DAY_2]
    assert site.deliver(2, "1,b", "2,b").load().snapshot() == without
    decide(site, "approve", DAY_2)
    assert site.snapshot() == with_it
    decide(site, "retract", DAY_2)
    assert site.deliver(2, "1,c").load().versions() == "a[1,2) c[2,3) a[3,-)"
    assert set(site.table("dwa.decisions", "path, decision, decided_by")) == {
        (DAY_2, each, getuser()) for each in ("approved", "retracted")
    }


@pytest.mark.engines
def test_a_dry_run_counts_what_would_change_and_changes_nothing(site):
    site.simple(model={"loadingPattern": "full"}).deliver(1, "1,a", "2,a", "3,a").deliver(
        2, "1,b", "3,a", "4,a", "5,a"
    ).load()
    before = site.snapshot()
    (counts,) = decide(site, "retract", DAY_2, "--dry-run")["differences"]
    assert list(counts.values()) == ["things", "Thing", 1, 1, 2, 0, 3]
    assert (site.load().snapshot(), site.table("dwa.decisions")) == (before, [])


@pytest.mark.parametrize("rows", [["1,b", "x,b"], ["1,b", ",b"], []])
def test_approval_ends_a_hold_for_that_content_only_and_outlasts_a_rebuild(site, rows):
    site.simple(model={"loadingPattern": "full"}).deliver(1, "1,a").deliver(2, *rows)
    assert (
        decide(site, *site.trouble().command, "--dry-run")["differences"][0]["keysChanged" if rows else "keysRemoved"]
        == 1
    )
    assert decide(site, *site.trouble().command)["problems"] == []
    site.simple(model={"loadingPattern": "full"}, value={"optionalCalculation": "upper(v)"}).load(rebuild=True)
    assert site.versions() == "A[1,2)" + " B[2,-)" * bool(rows)
    assert site.deliver(2, *rows, header="ID,v").trouble().kind == "held"


def test_a_mass_deletion_can_be_approved(site):
    site.simple(model={"loadingPattern": "full"}).deliver(1, *(f"{key},a" for key in range(100))).deliver(
        2, "1,a"
    ).trouble()
    decide(site, "approve", DAY_2)
    assert len(site.table("core.thing")) == 1


def test_an_unreadable_file_cannot_be_approved_but_can_be_retracted(site):
    trouble = site.simple().deliver(2, "1", header="id").trouble()
    assert ("lacks the field" in site.command("approve", DAY_2).output, decide(site, *trouble.command)["problems"]) == (
        True,
        [],
    )


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"t_2026-02-30.csv": "id,v\n1,1"}, "no real date"),
        ({DAY_2: "id\n2"}, "as it lacks the field"),
        ({DAY_2: "id,v\n1,x"}, "calculation"),
    ],
)
@pytest.mark.engines("postgres")
def test_approval_is_refused_where_the_file_would_stay_held(site, files, words):
    site.simple(value={"optionalCalculation": "CAST(CAST(v AS INTEGER) AS VARCHAR)"})
    for name, content in files.items():
        site.land(name, content)
    site.trouble()
    result = site.command("approve", next(iter(files)))
    assert (result.exit_code, "cannot be approved" in result.output, words in result.output) == (2, True, True)
    assert (site.table("dwa.decisions"), site.table("core.thing")) == ([], [])


@pytest.mark.engines("postgres")
def test_a_correction_of_a_file_that_a_calculation_fails_on_can_be_approved(site):
    site.simple(value={"optionalCalculation": "CAST(CAST(v AS INTEGER) AS VARCHAR)"}).deliver(2, "1,x").trouble()
    site.deliver(2, "1,1", "x,2").run()
    assert (decide(site, "approve", DAY_2)["problems"], site.versions()) == ([], "1[2,-)")


def test_of_an_undated_path_the_newest_content_is_meant_unless_a_time_is_given(site):
    site.simple(source={"path": "stock.csv"})
    for number, value in enumerate("abc", 1):
        site.land("stock.csv", f"id,v\n1,{value}\n", modified=day(number)).load()
    assert [decide(site, "retract", "stock.csv")["retracted"] for _ in range(2)] == [["stock.csv"], []]
    decide(site, "retract", "stock.csv", "--at", "2026-01-01")
    assert site.versions() == "b[2,-)"
    assert 'Did you mean "stock.csv"?' in site.command("retract", "published/stock.csv").output


def test_decisions_plans_and_rebuilds_work_over_http_and_set_off_the_follow_ups(cloud, monkeypatch):
    site = cloud.site.simple()
    site.write("tasks/t.yaml", task("after", "t"))
    cloud.push().upload("t_2026-01-01.csv", "id,v\n1,a").upload(DAY_2, "id,v\n1,b").drain()
    runs, signed = followed(site)["after"], {"x_ms_client_principal_name": "analyst@example.test"}
    assert json.loads(cloud.http("POST", "/api/retract", {"paths": [DAY_2], "dryRun": True}).get_body())["differences"]
    assert cloud.http("POST", "/api/retract", {"paths": [DAY_2]}, **signed).status_code == 202
    assert (cloud.drain().site.versions(), followed(site)["after"]) == ("a[1,-)", runs + 1)
    monkeypatch.setenv("WEBSITE_AUTH_ENABLED", "True")
    cloud.http("POST", "/api/approve", {"paths": ["t_*"]}, **signed)
    assert site.table("dwa.decisions", "decided_by") == [("analyst@example.test",), ("the API",)]
    cloud.drain().site.simple(value={"optionalCalculation": "upper(v)"})
    assert {each["kind"] for each in cloud.push().get("/api/plan")["changes"]} == {"rebuild"}
    assert cloud.http("POST", "/api/deploy?rebuild=true&object=Thing").status_code == 202
    assert [
        each["values"][0]["winner"]["value"] for each in cloud.drain().get("/api/why?object=Thing&key=1")["versions"]
    ] == ["A", "B"]
    assert (cloud.get("/api/validate"), len(cloud.get("/api/lineage")["edges"])) == ({"problems": []}, 2)


@pytest.mark.engines
def test_why_names_the_file_and_row_of_each_value_and_whom_it_beat(site):
    secret = {"fieldKey": "phone", "classification": {"sensitive": True}}
    site.declare(
        [source("crm", "id", "v", secret), source("erp", "id", "v")],
        model("Thing", "*Id", "V", "Phone"),
        [
            group("crm", autoMap="Thing", loadingPattern="full"),
            group("erp", autoMap="Thing", priority=1, loadingPattern="full"),
        ],
    )
    site.deliver(1, "x,,", "k,weak,hush", header="id,v,phone", name="crm").deliver(2, "k,strong", name="erp")
    site.deliver(3, "x,,", header="id,v,phone", name="crm").deliver(3, "x,", name="erp").load()
    output = " ".join(site.command("why", "Thing", " k").output.split())
    assert (
        "v strong erp: erp_2026-01-02.csv, row 1 weak from crm: crm_2026-01-01.csv, row 2: its priority is higher"
        in output
    )
    assert (
        "phone *** crm: crm_2026-01-01.csv, row 2" in output,
        "deleted at 2026-01-03 00:00:00 by erp: erp_2026-01-03.csv" in output,
    ) == (True, True)
    assert "hush" not in site.command("why", "Thing", "k", "--json").output
    assert site.command("why", "Thing", "k", "extra").exit_code == 2


def test_lineage_follows_fields_through_calculations_and_filters(site):
    site.simple(
        source={"fields": fields("id:Integer", "v", 'w"]')},
        value={"optionalCalculation": 'v || "w""]"', "filter": "<> ''"},
    )
    edges = decide(site, "lineage", "Thing.V")["edges"]
    assert [(each["origin"]["column"], each["kind"]) for each in edges] == [
        ("v", "calculation"),
        ('w"]', "calculation"),
    ]
    assert [line.split()[:3] for line in site.command("lineage", "t.v").output.splitlines()[1:]] == [
        ["t.v", "Thing.v", "calculation"],
        ["t.v", "Thing.id", "filter"],
    ]
    assert '["w#34;#93;"]' in site.command("lineage", "--mermaid").output


def test_retracting_a_held_correction_leaves_what_it_did_not_replace(site):
    trouble = site.simple().deliver(2, "1,a").load().deliver(2, "1", header="id").trouble()
    assert (decide(site, *trouble.command)["problems"], site.versions()) == ([], "a[2,-)")
    decide(site, *trouble.command)
    assert site.versions() == ""


def test_a_dry_run_deploys_nothing(site):
    site.simple().deliver(2, "1,a").load().write("models/more.yaml", model("Other", "*Id"))
    assert "dwa deploy" in site.command("retract", DAY_2, "--dry-run").output
    assert "core.other" not in site.snapshot()


@pytest.mark.parametrize("order", ["ASC", "DESC"])
def test_an_approval_outlasts_a_new_marker_however_the_ledger_lies_on_disk(site, order):
    site.simple(source={"path": "%Y-%m-%d/p*.csv", "completeWhen": "_SUCCESS"})

    def write(rows):
        return site.land("2026-01-01/p.csv", f"id,v\n{rows}").land("2026-01-01/_SUCCESS", "")

    write("1,a").load()
    decide(site, *write("1,b\nx,c").trouble().command)
    execute(site, f"CREATE OR REPLACE TABLE dwa.files AS FROM dwa.files ORDER BY file_id {order}")
    assert write("1,b\nx,c").load().versions() == "b[1,-)"


@pytest.mark.parametrize("path", ["2026-01-01/p2.csv", "2026-01-01/*"])
def test_retracting_a_held_correction_of_a_folder_leaves_the_earlier_folder_whole(site, path):
    def write(second):
        return site.land("2026-01-01/p2.csv", second).land("2026-01-01/_SUCCESS", "")

    site.simple(source={"path": "%Y-%m-%d/p*.csv", "completeWhen": "_SUCCESS"}).land("2026-01-01/p1.csv", "id,v\n1,a")
    write("id,v\n2,b").load()
    write("id\n2").trouble()
    assert (decide(site, "retract", path)["problems"], site.table("core.thing", "v")) == ([], [("a",), ("b",)])
    assert write("id,v\n2,c").load().table("core.thing", "v") == [("a",), ("c",)]


def test_a_correction_goes_alone_when_a_group_or_another_file_holds_its_delivery(site):
    site.simple(value={"optionalCalculation": "CAST(v AS INTEGER)"}).deliver(1, "1,1").load()
    decide(site, *site.deliver(1, "1,x").trouble().command)
    assert site.versions() == "1[1,-)"
    for problem in site.deliver(1, "2", header="id", part="b").deliver(1, "1", header="id").run().problems:
        decide(site, *problem.command)
    assert site.versions() == "1[1,-)"
    assert "cannot be approved" in site.command("approve", "t_2026-01-01.csv").output


def test_approval_releases_one_group_though_another_fails_on_the_file(site):
    failing = {"from": "v", "to": "B.V", "optionalCalculation": "CAST(v AS INTEGER)"}
    site.declare(
        source("t", "id", "v"),
        [model(name, "*Id", "V") for name in "AB"],
        [group("a", source="t", autoMap="A"), group("b", failing, source="t", autoMap="B")],
    )
    decide(site, *site.deliver(1, "1,x", ",2").run().problems[0].command)
    assert site.table("core.a", "id") == [("1",)]
