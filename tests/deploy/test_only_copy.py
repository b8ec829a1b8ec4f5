"""What nothing could give again is kept by a deploy, or else named, counted and refused."""

import pytest

from tests import star
from tests.deploy.changing import SCORE, on_a_query, planned, with_fields, without_files
from tests.harness import fields, model, source
from tests.star import DIMENSION, customers, execute, versions

IMPORTED = {
    "name": "DimCustomer",
    "kind": "dimension",
    "sql": "SELECT 1 AS id, 'pisa' AS city, DATE '2019-05-01' AS began UNION ALL SELECT 7, 'graz', DATE '2020-01-01'",
    "key": ["Id"],
    "columns": [{"name": "City", "changeType": "type2"}],
    "overrides": {"RowStartDate_SqlSourceExpression": "began"},
}
ON_THE_OBJECT = DIMENSION | {"columns": [{"name": "City", "from": "City.Id", "changeType": "type2"}]}


def refused(site, name, *words):
    """Asserts that the plan tells of a loss, and that a rebuild refuses it."""
    plan, rebuild = site.command("plan").output, site.command("deploy", "--rebuild")
    for output in (plan, rebuild.output):
        assert all(each in " ".join(output.split()) for each in (*words, f"--discard {name}")), output
    assert rebuild.exit_code == 1
    return site


def discarding(site, name):
    result = site.command("deploy", "--rebuild", "--discard", name)
    assert result.exit_code == 0, result.output
    return site


@pytest.mark.engines
def test_imported_history_and_its_keys_survive_a_change_of_basis(site):
    customers(customers(star.declare(site, IMPORTED), 2, "1,a,oslo"), 4, "1,a,rome").load()
    imported = site.table("mart.dim_customer WHERE id > 0", "dim_customer_key, id, city")
    star.declare(site, ON_THE_OBJECT).load(rebuild=True)
    assert versions(site) == "pisa[2019,2) oslo[2,4) rome[4,9999)"
    customers(site, 3, "1,a,bern").load()
    assert site.command("deploy", "--rebuild", "Customer", "DimCustomer").exit_code == 0
    assert versions(site) == "pisa[2019,2) oslo[2,3) bern[3,4) rome[4,9999)"
    assert site.table("mart.dim_customer WHERE city IN ('pisa', 'graz')", "dim_customer_key, id, city") == imported


@pytest.mark.engines
def test_a_dimension_is_removed_only_by_name(site):
    customers(star.declare(site, DIMENSION, on_a_query()), 1, "1,a,oslo", "2,b,rome").load()
    refused(star.declare(site, DIMENSION), "Seen", "Seen would lose 2 versions")
    assert site.table("mart.seen WHERE id > 0", "city") == [("oslo",), ("rome",)]
    assert discarding(site, "Seen").command("query", "SELECT * FROM mart.seen").exit_code == 2


def test_the_past_values_of_a_dimension_on_a_query_are_counted_before_their_column_goes(site):
    customers(customers(star.declare(site, on_a_query()), 1, "1,a,oslo").load(), 2, "1,a,rome").load()
    bare = on_a_query() | {"sql": "SELECT id, email FROM core.customer", "columns": [{"name": "Email"}]}
    refused(star.declare(site, bare), "Seen", "1 past value of city")
    assert discarding(site, "Seen").table("mart.seen WHERE id = 1", "seen_key, email") == [(1, "a")]


@pytest.mark.engines
def test_values_that_tasks_wrote_start_as_their_default_and_go_only_by_name(site):
    customers(star.declare(site, DIMENSION), 1, "1,a,oslo", "2,b,rome").load()
    assert site.configure(configurations=[SCORE]).load().table("mart.dim_customer", "score") == [(5,)] * 3
    execute(site, "UPDATE mart.dim_customer SET score = 9 WHERE id = 1")
    assert site.command("deploy", "--rebuild", "Customer", "DimCustomer").exit_code == 0
    refused(site.configure(configurations=[]), "DimCustomer", "1 value that tasks wrote to score")
    assert site.table("mart.dim_customer", "score") == [(5,), (5,), (9,)]
    assert len(discarding(site, "DimCustomer").table("mart.dim_customer WHERE id > 0")) == 2


@pytest.mark.engines
def test_a_stricter_reading_of_a_file_that_is_gone_is_refused_or_discards_its_rows(site):
    def declare(**lenience):
        own = fields("id:Integer", {"fieldKey": "v", "dataType": "Integer", **lenience})
        return site.simple(source={"fields": own}, model=model("Thing", "*Id:Integer", "V:Integer"))

    without_files(declare(onInvalid="empty").deliver(1, "1,x", "2,5").deliver(2, "3,7").load())
    refused(declare(), "t", "t_2026-01-01.csv is no longer in storage", "only copy of 2 rows")
    assert len(site.table("core.thing")) == 3
    assert discarding(site, "t").table("core.thing", "id, v") == [(3, 7)]
    assert site.table("dwa.decisions", "path, decision") == [("t_2026-01-01.csv", "discarded")]


@pytest.mark.engines
def test_a_rebuild_refuses_if_published_lacks_rows_and_a_rerun_restores_them(site, engine):
    site.simple().deliver(1, "1,a", "2,b").deliver(2, "3,c").load()
    if engine == "duckdb":
        next(site.folder.rglob("1.parquet")).unlink()
    else:
        execute(site, "DELETE FROM published.t_rows WHERE id = 1")
    refusal = site.command("deploy", "--rebuild", "Thing")
    assert (refusal.exit_code, "t_2026-01-01.csv" in refusal.output, len(site.table("core.thing"))) == (1, True, 3)
    assert "Published lacks" in site.command("doctor").output
    assert [site.command(*each).exit_code for each in (["rerun", "t"], ["deploy", "--rebuild", "Thing"])] == [0, 0]
    assert site.table("core.thing", "id") == site.table("published.t", "id") == [(1,), (2,), (3,)]


def test_an_empty_file_in_published_is_found_by_the_doctor_and_mended_by_a_rerun(site):
    site.simple().deliver(1, "1,a").load()
    next(site.folder.rglob("0.parquet")).write_bytes(b"")
    examined = site.command("doctor")
    assert (examined.exit_code, "dwa rerun t" in examined.output) == (1, True)
    assert (site.command("rerun", "t").exit_code, site.table("published.t", "v")) == (0, [("a",)])


def test_the_plan_lists_loaded_files_that_a_narrowed_path_no_longer_matches(site):
    site.simple().deliver(1, "1,a").deliver(2, "2,b", part="_test").load()
    plan = site.simple(source={"path": "t_%Y-%m-%d.csv"}).command("plan").output
    assert ("t_2026-01-02_test.csv" in plan, "t_2026-01-01.csv" in plan, "dwa retract" in plan) == (True, False, True)


def test_the_plan_lists_the_tasks_and_checks_that_a_rename_breaks(site):
    site.write("tasks/t.yaml", {"name": "copy", "dependencies": ["t"], "runCommand": "SELECT v FROM core.thing"})
    site.write("checks/c.yaml", {"name": "empty", "sql": "SELECT id FROM core.thing WHERE v = ''"})
    site.simple().deliver(1, "1,a").load()
    site.simple(model=model("Thing", "*Id:Integer", {"name": "W", "renamedFrom": "V"}), value={"to": "Thing.W"})
    assert {name for name, kind in planned(site).items() if kind == "break"} == {"task copy", "check empty"}


@pytest.mark.engines("postgres")
def test_a_view_that_blocks_a_rebuild_is_named_in_the_plan_and_in_the_refusal(site):
    execute(site.simple().deliver(1, "1,a").load(), "CREATE VIEW public.report AS SELECT v FROM core.thing")
    site.simple(model=model("Thing", "*Id:Integer", "W"), value={"to": "Thing.W"})
    assert planned(site)["view public.report"] == "break"
    refusal = site.command("deploy", "--rebuild")
    assert (refusal.exit_code, "public.report" in refusal.output, site.table("public.report")) == (1, True, [("a",)])
    assert execute(site, "DROP VIEW public.report").load(rebuild=True).table("core.thing", "w") == [("a",)]


@pytest.mark.engines
def test_a_version_that_is_dated_anew_keeps_its_key_and_what_tasks_wrote(site):
    dimension = {"name": "Dim", "kind": "dimension", "from": "Thing", "columns": [{"name": "V", "changeType": "type2"}]}
    site.configure(configurations=[SCORE]).write("marts/m.yaml", dimension)
    site.simple().deliver(2, "1,a").deliver(3, "1,b").deliver(4, "1,a").deliver(5, "1,b").load()
    before = execute(site, "UPDATE mart.dim SET score = 100 + dim_key").table("mart.dim", "dim_key, v, score")
    site.simple(source={"timeZone": "Asia/Tokyo"}).load(rebuild=True)
    assert site.table("mart.dim", "dim_key, v, score") == before
    assert versions(site, "dim_key", "dim") == "1[1900,2) 2[2,3) 3[3,4) 4[4,9999)"


def test_a_field_that_takes_the_place_of_another_does_not_empty_history_unasked(site):
    without_files(site.simple().deliver(1, "1,a").load())
    refused(with_fields(site, "w"), "t", "loses the field v and gains w", "renamedFrom: v")
    assert with_fields(site, {"fieldKey": "w", "renamedFrom": "v"}).load().versions() == "a[1,-)"


def test_the_earlier_content_of_a_corrected_file_goes_only_by_name(site):
    site.simple().deliver(1, "1,a").load().deliver(1, "1,b").load()
    refused(site.simple(source={"format": {"nullValues": ["x"]}}), "t", "1 row of replaced, retracted or held files")
    assert discarding(site, "t").table("dwa.decisions", "content_id, decision") == [(1, "discarded")]
    assert site.versions() == "b[1,-)"


def test_a_decimal_mark_can_be_named_though_files_are_gone(site):
    def declare(**more):
        own = {"fields": fields("id:Integer", "v:Decimal(9,3)"), **more}
        return site.simple(source=own, model=model("Thing", "*Id:Integer", "V:Decimal(9,3)"))

    without_files(declare().deliver(1, "1;1.25", header="id;v").load()).deliver(2, "1;2.500", header="id;v").trouble()
    assert declare(format={"decimal": "."}).load().versions() == "1.250[1,2) 2.500[2,-)"


def test_a_source_with_only_retracted_rows_to_lose_pauses_and_stops_no_other(site):
    site.simple().deliver(1, "1,a").load()
    assert site.command("retract", "t_2026-01-01.csv").exit_code == 0
    (site.folder / "published/t_2026-01-01.csv").unlink()
    site.declare([source("t", "id:Integer", "v", format={"nullValues": ["a"]}), source("u", "id")])
    site.deliver(1, "7", header="id", name="u")
    assert (site.trouble().kind, site.table("published.u", "id")) == ("paused", [("7",)])
    assert "--discard t" in site.command("deploy", "--rebuild").output
    assert site.command("deploy", "--rebuild", "--discard", "t").exit_code == 0
    assert site.deliver(2, "1,a").load().table("core.thing", "id, v") == [(1, None)]
