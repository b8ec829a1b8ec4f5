"""Tables, and what happens to them when the project changes."""

import shutil
from dataclasses import replace

import duckdb
import pytest

from dwa_core.deploy.deployment import Deployment
from dwa_core.ledger.commit import Commit
from dwa_core.ledger.ledger import OtherProjectError
from dwa_core.project.reading import read_project
from dwa_core.publish.arrival import take_in
from dwa_core.runtime.decisions import decide
from tests.harness import ALL_ENGINES, Site, day, fields, group, model, source


def with_w(site, **field):
    return site.declare(
        source("t", "id:Integer", "v", {"fieldKey": "w", **field}),
        model("Thing", "*Id:Integer", "V", "W"),
        group("things", source="t", autoMap="Thing"),
    )


@pytest.mark.engines
def test_a_new_optional_field_adds_versions_only_where_it_has_a_value(site):
    site.simple().deliver(1, "1,a", "2,b").load()
    with_w(site, optional=True).deliver(2, "1,a,x", "2,b,", header="id,v,w").load()
    assert (site.versions(1, value="w"), site.versions(2)) == ("NULL[1,2) x[2,-)", "b[1,-)")


@pytest.mark.engines
def test_a_new_field_is_filled_in_from_the_files_that_are_still_in_storage(site):
    site.simple()
    for number, value in enumerate("xyz", 1):
        site.deliver(number, f"1,a,{value}", header="id,v,w")
    site.load()
    (site.folder / "published/t_2026-01-01.csv").unlink()
    assert with_w(site).load().versions(value="w") == "NULL[1,2) y[2,3) z[3,-)"


def overtake_next_deploy(site, monkeypatch, work):
    """Have a worker with the project as it is now do some work, after the next deploy has looked at the files."""
    earlier, run = read_project(site.folder), Deployment.run

    def overtaken(deployment):
        monkeypatch.setattr(Deployment, "run", run)
        work(replace(deployment._services, project=earlier))
        run(deployment)

    monkeypatch.setattr(Deployment, "run", overtaken)


@pytest.mark.engines(*ALL_ENGINES)
def test_a_new_field_is_filled_in_from_a_file_that_is_taken_in_during_its_deploy(site, monkeypatch):
    def arrive(services):
        site.deliver(3, "1,b,y", header="id,v,w")
        take_in(services, services.project.sources["t"])

    overtake_next_deploy(site.simple().deliver(2, "1,a,x", header="id,v,w").load(), monkeypatch, arrive)
    assert with_w(site).load().versions(value="w") == "x[2,3) y[3,-)"
    assert site.table("dwa.epochs WHERE repair_from IS NOT NULL") == []


def retract(services):
    decide(services, "retracted", ["t_2026-01-03.csv"], "someone")


def test_a_file_that_is_retracted_during_a_deploy_stays_so(site, monkeypatch):
    overtake_next_deploy(site.simple().deliver(2, "1,a").deliver(3, "1,b").load(), monkeypatch, retract)
    assert site.simple(source={"maxRejectedRows": 5}).load().versions() == "a[2,-)"


@pytest.mark.engines(*ALL_ENGINES)
def test_a_held_file_that_is_retracted_during_the_deploy_that_accepts_it_stays_out(site, monkeypatch):
    assert site.simple().deliver(2, "1,a").deliver(3, "1,b", "bad,c").run().problems
    overtake_next_deploy(site, monkeypatch, retract)
    assert site.simple(source={"maxRejectedRows": 5}).load().versions() == "a[2,-)"


@pytest.mark.engines("databricks")
def test_without_transactions_no_decision_gets_into_the_end_of_a_deploy(site, monkeypatch):
    assert site.simple().deliver(2, "1,a").deliver(3, "1,b", "bad,c").run().problems
    one_by_one, earlier = Commit._one_by_one, []

    def overtaken(commit, statements):
        monkeypatch.setattr(Commit, "_one_by_one", one_by_one)
        *most, last = statements
        one_by_one(commit, most)
        with pytest.raises(OtherProjectError):
            retract(*earlier)
        one_by_one(commit, [last])

    overtake_next_deploy(site, monkeypatch, earlier.append)
    monkeypatch.setattr(Commit, "_one_by_one", overtaken)
    assert site.simple(source={"maxRejectedRows": 5}).load().versions() == "a[2,3) b[3,-)"


def test_a_new_object_and_group_are_filled_from_published(site):
    site.simple().deliver(1, "1,a").deliver(2, "2,b").load()
    shutil.rmtree(site.folder / "published")
    site.write("models/more.yaml", model("Letter", "*V", "Id:Integer"))
    site.write("mappings/more.yaml", group("letters", source="t", autoMap="Letter"))
    assert site.load().table("core.letter", "v, id") == [("a", 1), ("b", 2)]


@pytest.mark.parametrize(
    "change",
    [
        {"value": {"optionalCalculation": "upper(v)"}},
        {"value": {"filter": "<> 'a'"}},
        {"model": {"loadingPattern": "full"}},
        {"key_type": "Varchar"},
    ],
)
@pytest.mark.engines
def test_a_change_that_rewrites_values_waits_for_a_rebuild_which_equals_a_fresh_build(site, other_site, change):
    site.simple().deliver(1, "01,a", "2,b").load()
    before = site.snapshot()
    problems = site.simple(**change).deliver(2, "2,c").run().problems
    assert {(each.kind, "dwa deploy --rebuild" in each.reason) for each in problems} == {("paused", True)}
    assert site.snapshot() == before
    other_site.simple(**change).deliver(1, "01,a", "2,b").deliver(2, "2,c").load()
    assert site.load(rebuild=True).snapshot() == other_site.snapshot()


def test_undoing_a_change_ends_the_pause(site):
    site.simple().deliver(1, "1,a").load().simple(value={"filter": "<> 'a'"}).deliver(2, "1,b").trouble()
    assert site.simple().load().versions() == "a[1,2) b[2,-)"


def test_a_rebuild_that_would_lose_accepted_rows_is_refused(site):
    site.simple(key_type="Varchar").deliver(1, "1,a").load()
    (site.folder / "published/t_2026-01-01.csv").unlink()
    result = site.simple().command("deploy", "--rebuild")
    assert (result.exit_code, "no longer in storage" in result.output) == (1, True)
    assert site.versions("1") == "a[1,-)"


def test_a_held_file_is_read_again_when_its_contract_changes(site):
    site.simple().deliver(1, "1,a", header="id,value").trouble()
    site.simple(source={"fields": fields("id:Integer", {"fieldKey": "v", "alsoKnownAs": ["value"]})})
    assert site.load().versions() == "a[1,-)"


def test_descriptions_and_the_business_key_are_in_the_ddl(site):
    site.simple().load().simple(model={"description": "It's new; {{ really }}."}).deliver(1, "1,a").load()
    assert site.rows("SELECT comment FROM duckdb_tables() WHERE table_name = 'thing'") == [("It's new; {{ really }}.",)]
    with duckdb.connect(site.folder / "warehouse.duckdb") as database, pytest.raises(duckdb.ConstraintException):
        database.execute("INSERT INTO core.thing (id) VALUES (1)")


def test_a_table_whose_index_would_not_fit_in_memory_does_without_and_loads_as_any_other(site, monkeypatch):
    monkeypatch.setattr("dwa_core.project.spec.engines._INDEX_BYTES_PER_KEY", 10**9)
    site.simple().deliver(1, "1,a", "2,b").load().deliver(2, "2,c").load()
    assert site.table("core.thing", "id, v") == [(1, "a"), (2, "c")]
    made = "duckdb_tables() WHERE schema_name = 'core'"
    assert site.table(made, "comment, index_count") == [("A thing.", 0)]
    assert with_w(site, optional=True).load().versions(2) == "b[1,2) c[2,-)"


def test_names_follow_the_naming_settings_and_aliases(site):
    site.write("dwa.yaml", {"naming": {"tableNameCasing": "pascal", "columnNameCasing": "upper", "columnPrefix": "C_"}})
    site.declare(
        source("t", {"fieldKey": "Nr.", "fieldAlias": "number"}, "Größe"),
        model("order line", "*LineID", "Größe"),
        group("t", "number>order line.LineID", autoMap="order line"),
    )
    site.deliver(1, "1,L", header="Nr.,Größe").load()
    columns = "SELECT column_name FROM information_schema.columns WHERE table_name = '{}' AND column_name LIKE 'C%'"
    assert site.rows(columns.format("OrderLineHistory")) == [("C_LINE_ID",), ("C_GROSSE",)]
    assert site.rows("SELECT c_number, c_grosse FROM published.t") == [("1", "L")]


def test_a_project_folder_can_be_moved(site, tmp_path):
    site.simple().deliver(1, "1,a").deliver(3, "1,a").load()
    moved = Site(site.folder.rename(tmp_path / "it's [moved]"))
    assert moved.deliver(2, "1,b").load().versions() == "a[1,2) b[2,3) a[3,-)"
    assert len(moved.table("published.t")) == 3


def test_a_warehouse_of_a_later_format_is_refused(site):
    site.simple().load()
    with duckdb.connect(site.folder / "warehouse.duckdb") as database:
        database.execute("UPDATE dwa.warehouse SET format_version = format_version + 1")
    result = site.command("run")
    assert (result.exit_code, "Upgrade DWA" in result.output) == (1, True)


def test_a_new_field_that_would_reject_loaded_rows_pauses_its_source(site):
    site.simple().deliver(1, "1,a,n/a", header="id,v,w").load()
    spec = {"fieldKey": "w", "dataType": "Integer"}
    trouble = site.simple(source={"fields": fields("id:Integer", "v", spec)}).trouble()
    assert (trouble.kind, "onInvalid: empty" in trouble.reason, site.versions()) == ("paused", True, "a[1,-)")
    site.simple(source={"fields": fields("id:Integer", "v", spec | {"onInvalid": "empty"})})
    assert site.load().versions() == "a[1,-)"


@pytest.mark.parametrize(("limit", "mapping"), [(0, {"optionalCalculation": "CAST(w AS BIGINT)"}), (0, {}), (9, {})])
def test_a_new_attribute_that_would_take_loaded_rows_away_waits_for_a_rebuild(site, limit, mapping):
    spec = {"fields": fields("id:Integer", "v", "w"), "maxRejectedRows": limit}
    site.simple(source=spec).deliver(1, "1,a,x", "1,a,y", header="id,v,w").load()
    site.declare(
        models=model("Thing", "*Id:Integer", "V", "W"),
        mappings=group("things", {"from": "w", "to": "Thing.W", **mapping}, source="t", autoMap="Thing"),
    )
    assert (site.trouble().kind, site.versions()) == ("paused", "a[1,-)")
    assert ("paused" in {each.kind for each in site.run(rebuild=True).problems}, site.versions()) == (False, "")


def test_a_field_that_becomes_sensitive_is_masked_in_what_the_ledger_already_quotes(site):
    site.simple().deliver(1, "hush,a").deliver(2, "40404,a", "40404,b").run()
    shutil.rmtree(site.folder / "published")
    secret = {"fieldKey": "id", "dataType": "Integer", "classification": {"sensitive": True}}
    assert len(site.simple(source={"fields": fields(secret, "v")}).run().problems) == 2
    quoted = str([site.table(f"dwa.{name}") for name in ("rejected_rows", "files", "deliveries", "applied")])
    assert ("hush" in quoted, "40404" in quoted) == (False, False)


@pytest.mark.parametrize(
    "change", [{"source": {"format": {"nullValues": ["a"]}}}, {"source": {"name": "u"}, "group": {"source": "u"}}]
)
def test_a_rebuild_that_needs_files_which_are_gone_is_refused(site, change):
    site.simple().deliver(1, "1,a").load()
    shutil.rmtree(site.folder / "published")
    assert "no longer in storage" in site.simple(**change).command("deploy", "--rebuild").output
    assert site.versions() == "a[1,-)"


def test_a_time_zone_that_no_field_depends_on_dates_the_deliveries_anew_without_their_files(site):
    site.simple().deliver(2, "1,a").load()
    shutil.rmtree(site.folder / "published")
    site.simple(source={"timeZone": "Asia/Tokyo"}).load(rebuild=True)
    assert site.table("core.thing_history", "v, dwa_valid_from") == [("a", day(1).replace(hour=15))]


def with_another(site, *, declares_w=True, maps_w=True, **more):
    return site.declare(
        [source("t", "id:Integer", "v", *["w"] * declares_w, **more), source("u", "id")],
        [model("Thing", "*Id:Integer", "V", *["W"] * maps_w), model("Other", "*Id")],
        [group("t", autoMap="Thing"), group("u", autoMap="Other")],
    )


@pytest.mark.parametrize(
    ("is_declared", "command"),
    [(False, ["run"]), (False, ["rerun", "t"]), (True, ["rerun", "t"]), (True, ["deploy", "--rebuild", "Other"])],
)
def test_only_its_own_rebuild_lets_an_addition_take_loaded_rows_away(site, is_declared, command):
    with_another(site, declares_w=is_declared, maps_w=False).deliver(1, "1,a,x", "1,a,y", header="id,v,w").load()
    with_another(site).command(*command)
    assert (site.trouble().kind, site.versions()) == ("paused", "a[1,-)")
    site.command("deploy", "--rebuild", "Thing")
    assert (site.trouble().kind, site.versions()) == ("held", "")


@pytest.mark.engines
def test_rows_that_were_rejected_before_a_new_field_neither_pause_it_nor_are_listed_twice(site):
    with_another(site, declares_w=False, maps_w=False, maxRejectedRows=1)
    site.deliver(1, "1,a,x", ",a,y", header="id,v,w").load()
    assert with_another(site, maxRejectedRows=1).load().versions(value="w") == "x[1,-)"
    assert site.table("dwa.rejected_rows", "row_number") == [(2,)]


def test_reading_a_file_again_keeps_the_files_of_its_delivery_that_are_gone(site):
    site.simple(source={"path": "t_*.csv"}).land("t_a.csv", "id,v\n1,a", day(1)).land("t_b.csv", "id,v\n2,b", day(1))
    site.load().land("t_a.csv", "id,v\n1,a", day(2)).load()
    (site.folder / "published/t_b.csv").unlink()
    site.simple(source={"path": "t_*.csv", "fields": fields("id:Integer", "v", "w")}).load()
    assert site.table("core.thing", "id") == [(1,), (2,)]


def test_a_source_cannot_take_the_stored_rows_of_one_whose_name_differs_by_case(site):
    site.simple().deliver(1, "1,a").load()
    shutil.rmtree(site.folder / "published")
    assert "differs only by case" in site.simple(source={"name": "T"}, group={"source": "T"}).command("run").output
    assert site.simple().load().table("published.t", "v") == [("a",)]


def test_a_number_cannot_become_text_without_its_file_which_may_have_spelled_it_otherwise(site):
    site.simple().deliver(1, "007,a").load()
    shutil.rmtree(site.folder / "published")
    assert "no longer in storage" in site.simple(key_type="Varchar").command("deploy", "--rebuild").output


@pytest.mark.parametrize(("parts", "kinds", "value"), [("a", [], "z"), ("ab", ["paused"], "b")])
def test_a_new_sort_order_waits_for_a_rebuild_if_it_could_choose_other_rows(site, parts, kinds, value):
    for part, row in zip(parts, ["1,z", "1,b"], strict=False):
        site.simple().deliver(1, row, part=part).load()
    problems = site.simple(value={"sortOrder": 1}).run().problems
    assert ([each.kind for each in problems], site.versions()) == (kinds, f"{value}[1,-)")
    assert site.load(rebuild=True).versions() == "z[1,-)"


def test_a_key_that_another_source_makes_sensitive_is_not_quoted(site):
    def declare(**classification):
        return site.declare(
            [source("t", "id", "v"), source("u", {"fieldKey": "id", "classification": classification}, "w")],
            model("Thing", "*Id", "V", "W"),
            [group("t", autoMap="Thing"), group("u", autoMap="Thing")],
        )

    assert "hush" in declare().deliver(1, "hush,a", "hush,b").trouble().reason
    assert "hush" not in declare(sensitive=True).trouble().reason + str(site.table("dwa.rejected_rows"))


def test_a_hidden_folder_is_no_part_of_the_project(site):
    site.simple().write("models/.old/all.yaml", model("Thing", "*Id"))
    assert site.deliver(1, "1,a").load().versions() == "a[1,-)"


def test_correcting_the_file_ends_the_pause_of_an_addition(site):
    with_another(site, maps_w=False).deliver(1, "1,a,x", "1,a,y", header="id,v,w").load()
    assert with_another(site).trouble().kind == "paused"
    assert site.deliver(1, "1,a,x", header="id,v,w").load().versions(value="w") == "x[1,-)"


def test_a_new_sensitive_field_masks_nothing_that_was_rejected_before(site):
    site.simple(source={"maxRejectedRows": 2}).deliver(1, "1,a", "1,b").load()
    secret = {"fieldKey": "w", "classification": {"sensitive": True}}
    site.simple(source={"maxRejectedRows": 2, "fields": fields("id:Integer", "v", secret)}).load()
    assert site.table("dwa.rejected_rows", "value") == [("1",), ("1",)]


def test_a_project_file_that_cannot_be_stored_everywhere_is_a_problem(site):
    site.write("models/a: b.yaml", model("Thing", "*Id"))
    assert "models/a: b.yaml" in site.command("validate").output
