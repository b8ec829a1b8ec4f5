"""Dropping the versions of several groups moves no start of their merged history back."""

import pytest

from tests.harness import group, model, source


@pytest.mark.engines("duckdb", "postgres")
def test_the_oldest_version_of_several_groups_keeps_its_start_though_what_ended_then_is_dropped(site):
    site.declare(
        [source("t", "id:Integer", "v"), source("u", "id:Integer", "w")],
        model("Thing", "*Id:Integer", "V", "W", retain="1d"),
        [group("t", "id>Thing.Id", "v>Thing.V"), group("u", "id>Thing.Id", "w>Thing.W", loadingPattern="full")],
    )

    def history_after(number, *rows):
        site.deliver(number, *rows, name="u", header="id,w").load()
        return [(*row[:2], row[2].day) for row in site.table("core.thing_history", "id, w, dwa_valid_from")]

    site.deliver(1, "1,a", "2,a", "3,a").deliver(1, "1,old", "2,old", "3,old", name="u", header="id,w")
    # The group lets go of 1, and empties 2.
    history_after(3, "2,", "3,new")
    expected = [(1, None, 3), (2, None, 3), (3, "new", 3)]
    assert history_after(6, "2,", "3,new") == history_after(7, "2,", "3,new") == expected
    assert site.command("rerun", "u").exit_code == 0
    assert history_after(8, "2,", "3,new") == expected
    assert site.table("ensemble.past_thing_u", "id, w") == [(1, None), (2, None)]
    history_after(9, "1,back", "2,back", "3,new")
    assert history_after(12, "1,back", "2,back", "3,new") == [(1, "back", 9), (2, "back", 9), (3, "new", 3)]
    assert site.table("ensemble.past_thing_u", "id") == []


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow_on("postgres")
@pytest.mark.parametrize("sealed_after", ["1d", "3d"])
def test_the_mark_of_a_start_does_not_merge_with_an_empty_version_after_it(site, sealed_after):
    def declare(w):
        return site.declare(
            [source("t", "id:Integer", "v"), source("u", "id:Integer", "w", retain=sealed_after)],
            model("Thing", "*Id:Integer", "V", "W", retain="1d"),
            [group("t", "id>Thing.Id", "v>Thing.V"), group("u", "id>Thing.Id", w)],
        )

    def history():
        return [(*row[:2], row[2].day) for row in site.table("core.thing_history", "id, w, dwa_valid_from")]

    declare("w>Thing.W").deliver(1, "1,a")
    for day, row in ((1, "1,old"), (3, "1,"), (6, "1,")):
        site.deliver(day, row, name="u", header="id,w").load()
    assert history() == [(1, None, 3)]
    assert site.command("rerun", "u").exit_code == 0
    assert history() == [(1, None, 3)]
    declare({"from": "w", "to": "Thing.W", "optionalCalculation": "UPPER(w)"})
    assert site.command("deploy", "--rebuild").exit_code == 0
    site.load()
    assert history() == [(1, None, 3)]
    assert site.command("erase", "Thing", "1").exit_code == 0
    assert history() == [(1, None, 3)]
