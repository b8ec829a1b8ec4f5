"""From the horizon on, the kept rows of sealed deliveries follow what their lookups see."""

import pytest

from tests.harness import fact, group, marts, model, source


def names(site, number, *rows):
    return site.deliver(number, *rows, name="names", header="v,name")


def sealed(site, **lookup):
    """Seal a row of day 1 that looks up k. The horizon is day 3, and the rows after it see only later names."""
    lookup = {"source": "names", "on": {"v": "v"}, "loadingPattern": "full", **lookup}
    site.declare(
        [source("t", "id:Integer", "v", retain="1d"), source("names", "v", "name")],
        model("Thing", "*Id:Integer", "V"),
        group("t", "id>Thing.Id", "names.name>Thing.V", lookups=[lookup]),
    )
    marts(site, fact("Things", **{"from": "Thing"}, columns=[{"name": "V"}]))
    return names(site, 4, "m,other").deliver(1, "1,k").deliver(4, "2,m")


@pytest.mark.engines
def test_a_corrected_lookup_reaches_a_sealed_row_from_the_horizon_on(site):
    names(sealed(site), 1, "k,old").load()
    assert names(site, 1, "k,new").load().versions() == "old[1,3) new[3,-)"
    assert site.table("mart.things", "v") == [("new",), ("other",)]
    runs = site.table("dwa.runs")
    assert site.load().table("dwa.runs") == runs


def test_a_load_that_a_lookup_owes_to_sealed_rows_alone_shows_and_outlasts_a_lost_message(site, monkeypatch):
    names(sealed(site), 1, "k,old").load()
    assert "1" in site.command("retract", "names_2026-01-01.csv", "--dry-run").output.partition("Thing")[2]
    with monkeypatch.context() as patched:
        patched.setattr("dwa_core.runtime.handlers.hint_loads", lambda *_: None)
        patched.setattr("dwa_core.runtime.handlers.load_group", lambda *_: None)
        names(site, 1, "k,new").run()
    assert site.versions() == "old[1,-)"
    assert site.load().versions() == "old[1,3) new[3,-)"


def test_a_sealed_row_gets_the_match_that_comes_later(site):
    sealed(site, whenMissing="later").load()
    assert names(site, 5, "k,found").load().versions() == "NULL[1,3) found[3,-)"


@pytest.mark.engines("duckdb", "postgres")
def test_a_sealed_row_that_loses_its_match_ends_at_the_horizon_and_a_rerun_leaves_it_so(site):
    names(sealed(site, join="inner"), 1, "k,old").load()
    assert names(site, 1, "x,new").load().versions() == "old[1,3)"
    assert site.command("rerun", "t").exit_code == 0
    assert site.load().versions() == "old[1,3)"
    assert names(site, 1, "k,old").load().versions() == "old[1,-)"
