"""An erasure reaches the values that sealed history and dimensions on queries are the only copy of."""

import pytest

from dwa_core.erasure.hashes import discard_strays
from dwa_core.hosting.azure_account import Account
from dwa_core.hosting.azure_state import Container
from tests.erasing import erase, places_with, sensitive
from tests.harness import group, model, source


def dimension(name, key, sql, *versioned):
    columns = [{"name": each, "changeType": "type2"} for each in versioned]
    return {"name": name, "kind": "dimension", "key": key, "sql": sql, "columns": columns}


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow_on("postgres")
def test_bad_values_do_not_outlast_their_sealed_rows(site):
    site.declare(
        source("t", "id:Integer", "v:Date", retain="2d", maxRejectedRows=1),
        model("Thing", "*Id:Integer", "V:Date"),
        group("t", autoMap="Thing"),
    )
    site.deliver(1, "1,Zygoma", "2,2000-01-01").deliver(2, "1,Zygomas", "4,never")
    site.deliver(3, "1,Zygomata", "5,never", "6,2000-01-01").deliver(4, "1,2000-01-01").run()
    site.command("retract", "t_2026-01-02.csv")
    site.command("approve", "t_2026-01-03.csv")
    erase(site.deliver(9, "3,2000-01-01").load(), "Thing", "1")
    assert places_with(site, "Zygoma") == []


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow_on("postgres")
def test_copies_in_the_sealed_versions_of_other_objects_go(site):
    site.declare(
        source("t", "id:Integer", "v", "sale:Integer", retain="2d"),
        [
            model("Thing", "*Id:Integer", "V"),
            model("Sale", "*Id:Integer", "Label", relations=[{"to": "Thing"}]),
            model("Parcel", "*Id:Integer", "Label"),
        ],
        [
            group("t", "id>Thing.Id", "v>Thing.V", "sale>Sale.Id", "v>Sale.Label"),
            group("parcels", "sale>Parcel.Id", "v>Parcel.Label", source="t"),
        ],
    )
    site.write("marts/all.yaml", dimension("Labels", "id", "SELECT id, label FROM core.sale", "label"))
    for day, *rows in ((1, "1,Zygoma,1", "2,Bob,3"), (2, "1,Zygomas,1"), (9, "2,Bob,4")):
        site.deliver(day, *rows, header="id,v,sale")
    erase(site.load(), "Thing", "1")
    assert site.table("core.sale_history", "id, label") == [(1, None), (3, "Bob"), (4, "Bob")]
    assert site.table("core.parcel", "id, label") == [(1, None), (3, "Bob"), (4, "Bob")]
    assert places_with(site, "Zygoma") == []


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow_on("postgres")
def test_dimensions_on_queries_lose_calculated_values_numbers_and_the_values_of_a_second_person(site):
    site.declare(
        source("t", "id:Integer", "given", sensitive("family"), "pay:Integer", "boss:Integer"),
        model("Thing", "*Id:Integer", "Given", "Family", "Pay:Integer", relations=[{"to": "Thing", "name": "Boss"}]),
        group("t", {"from": "boss", "to": "Thing.Id", "via": "Boss"}, autoMap="Thing"),
    )
    name = "given || ' ' || family AS name"
    staff = "SELECT e.id, e.given, e.boss_thing_id, b.given AS boss FROM core.thing AS e"
    site.write(
        "marts/all.yaml",
        [
            dimension("Coded", "code", f"SELECT id + 100 AS code, {name}, pay FROM core.thing", "name", "pay"),
            dimension("Named", "name", "SELECT family || '!' AS name FROM core.thing WHERE family IS NOT NULL"),
            dimension("Total", "code", "SELECT 1 AS code, MAX(pay) AS pay FROM core.thing", "pay"),
            dimension("Staff", "id", f"{staff} LEFT JOIN core.thing AS b ON b.id = e.boss_thing_id", "given", "boss"),
        ],
    )
    for day, first in enumerate(("1,Zygoma,Zygomat,77,", "1,Zygomas,Zygomat,78,"), 1):
        site.deliver(day, first, "2,Eve,Eng,5,1", "3,Bob,Berg,6,", header="id,given,family,pay,boss").load()
    erase(site, "Thing", "1")
    assert places_with(site, "Zygoma") == []
    coded = {(None, None, None), (101, None, None), (102, "Eve Eng", 5), (103, "Bob Berg", 6)}
    assert set(site.table("mart.coded", "code, name, pay")) == coded
    assert site.table("mart.named WHERE name NOT LIKE 'erased-%'", "name") == [("Berg!",), ("Eng!",)]
    assert site.table("mart.total WHERE code = 1", "pay") == [(6,), (77,), (78,)]
    assert site.table("mart.staff WHERE id = 2", "given, boss") == [("Eve", None)]


def test_a_query_that_fails_on_the_erased_rows_does_not_stop_the_erasure(site):
    sql = "SELECT id + 0 AS code, CAST(COALESCE(v, 'none') AS INTEGER) AS n FROM core.thing"
    site.simple().write("marts/all.yaml", dimension("Coded", "code", sql))
    result = site.deliver(1, "1,5", "2,6").load().command("erase", "Thing", "1")
    assert (result.exit_code, "has yet to follow" in result.output) == (1, True)
    assert site.table("core.thing", "id, v") == site.table("published.t", "id, v") == [(1, None), (2, "6")]


def test_the_report_names_folders_and_sources_that_no_group_reads(site):
    site.declare(
        [source("t", sensitive("id"), "v", path="id=*/%Y-%m-%d.csv"), source("old", "id", "v")],
        model("Thing", "*Id", "V"),
        group("t", autoMap="Thing"),
    )
    site.land("id=ann/2026-01-01.csv", "v\na\n").deliver(1, "ann,a", name="old").load()
    lines = " ".join(erase(site, "Thing", "ann", "--dry-run")["outOfReach"])
    assert "Paths of t have sensitive values. Delete those landed files" in lines
    assert "No group reads the source old" in lines


def test_row_hashes_in_azure_storage_are_listed_and_discarded(azurite, monkeypatch, tmp_path):
    monkeypatch.setenv("AzureWebJobsStorage", azurite.new_account())
    shelf, file = Container(Account("AzureWebJobsStorage"), "state"), tmp_path / "index"
    assert shelf.names("") == []
    shelf.discard("t/1")
    shelf.write("other", b"")
    file.write_bytes(b"hashes")
    for name in ("t/1", "t/2", "t2/1"):
        shelf.keep(name, file)
    assert shelf.names("t/") == ["t/1", "t/2"]
    discard_strays(shelf, ["t"])
    shelf.discard("t/1")
    assert (shelf.names(""), shelf.fetch("t/1", file), shelf.read("other")[0]) == (["t/2"], False, b"")


def visits(site, note=None):
    """Visits are events, whose note may be left unchanged. Those before the 7th are sealed once the 9th has come."""
    return site.declare(
        source("t", "id:Integer", "guest:Integer", "step:Integer", sensitive("note"), retain="2d"),
        [model("Guest", "*Id:Integer"), model("Visit", "*Id:Integer", "Note", relations=[{"to": "Guest"}])],
        group(
            "t",
            "id>Visit.Id",
            "guest>Guest.Id",
            {"from": "note", "to": "Visit.Note", "unchangedWhen": "= 'same'"} | (note or {}),
            sequenceBy=["step"],
        ),
    )


def notes(site, visit):
    rows = site.table(f"core.visit_history WHERE id = {visit}", "dwa_valid_from, guest_id, note")
    return [(start.day, guest, note) for start, guest, note in rows]


@pytest.mark.engines("duckdb", "postgres")
def test_a_value_that_a_row_kept_as_it_passed_to_someone_else_goes_from_sealed_versions(site):
    days = {
        1: ["1,1,1,Zygoma", "2,2,1,own", "3,1,1,shared", "4,1,1,Zygomas"],
        # The first event of 2 is never a version.
        2: ["1,2,2,same", "2,1,2,Zygomat", "2,2,3,same", "3,2,2,shared"],
        3: ["1,2,3,", "2,2,4,later"],
        8: ["4,2,2,same"],
        9: ["5,2,1,last"],
    }
    visits(site).write("marts/all.yaml", dimension("Notes", "id", "SELECT * FROM core.visit", "guest_id", "note"))
    for day, rows in days.items():
        site.deliver(day, *rows, header="id,guest,step,note").load()
    erase(site, "Guest", "1")
    assert notes(site, 1) == [(1, 1, None), (2, 2, None)]
    assert notes(site, 2) == [(1, 2, "own"), (2, 2, None), (3, 2, "later")]
    assert notes(site, 3) == [(1, 1, None), (2, 2, "shared")]
    assert notes(site, 4) == [(1, 1, None), (8, 2, None)]
    assert places_with(site, "Zygoma") == []


def test_such_a_value_goes_though_its_calculation_fails_on_those_that_are_erased_already(site):
    visits(site, {"optionalCalculation": "CAST(COALESCE(note, 'none') AS INTEGER)"})
    for day, *rows in ((1, "1,1,1,71", "2,3,1,73"), (2, "1,2,2,same", "2,2,2,same"), (9, "3,2,1,72")):
        site.deliver(day, *rows, header="id,guest,step,note")
    erase(site.load(), "Guest", "1")
    erase(site, "Guest", "3")
    assert site.table("core.visit_history WHERE note IS NOT NULL", "id, note") == [(3, "72")]
