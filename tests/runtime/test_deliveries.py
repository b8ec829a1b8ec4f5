"""Which files count, and what holds them."""

from datetime import datetime

import pytest

from tests.harness import day

pytestmark = pytest.mark.engines


def test_new_bytes_at_a_dated_path_replace_that_file_in_history(site):
    site.simple().deliver(1, "1,a").deliver(2, "1,wrong", "2,stray").deliver(3, "1,c").load()
    site.deliver(2, "1,b").load()
    assert site.versions() == "a[1,2) b[2,3) c[3,-)"
    assert site.table("ensemble.hub_thing", "id") == [(1,)]
    assert site.table("published.t", "v") == [("a",), ("b",), ("c",)]


def test_what_is_in_storage_is_the_newest_content_whatever_its_modification_time(site):
    site.simple().land("t_2026-01-01.csv", "id,v\n1,first\n", modified=day(9)).load()
    assert site.land("t_2026-01-01.csv", "id,v\n1,restored\n", modified=day(8)).load().versions() == "restored[1,-)"


def test_an_unreadable_correction_leaves_the_earlier_content(site):
    site.simple().deliver(1, "1,a").load().deliver(1, "1", header="id")
    assert "Its earlier content stays in place" in site.trouble().reason
    assert site.versions() == "a[1,-)"


def test_removing_a_file_changes_nothing(site):
    site.simple().deliver(1, "1,a").deliver(3, "1,a").load()
    for path in (site.folder / "published").iterdir():
        path.unlink()
    assert site.deliver(2, "1,b").load().versions() == "a[1,2) b[2,3) a[3,-)"


def test_a_held_delivery_blocks_no_later_one_and_takes_its_place_once_corrected(site):
    trouble = site.simple().deliver(1, "1,a").deliver(2, "1,b", "x,c").deliver(3, "1,c").trouble()
    assert 'row 2, field id: "x" is not a whole number' in trouble.reason
    assert site.table("dwa.rejected_rows", "path, row_number, field, value") == [("t_2026-01-02.csv", 2, "id", "x")]
    assert site.versions() == "a[1,3) c[3,-)"
    assert site.deliver(2, "1,b").load().versions() == "a[1,2) b[2,3) c[3,-)"


def test_while_one_file_is_held_the_others_load_and_nothing_is_deleted_by_absence(site):
    site.simple(model={"loadingPattern": "full"}).deliver(1, "1,a", "2,a")
    site.deliver(2, "1,b", part="a").deliver(2, "x,b", part="b")
    assert (site.trouble().subject, site.versions(1), site.versions(2)) == (
        "t_2026-01-02b.csv",
        "a[1,2) b[2,-)",
        "a[1,-)",
    )
    site.deliver(2, "3,b", part="b").load()
    assert (site.versions(1), site.versions(2), site.versions(3)) == ("a[1,2) b[2,-)", "a[1,2)", "b[2,-)")


@pytest.mark.parametrize(("limit", "loaded"), [("25%", 3), ("24.9%", 0), (1, 3), (0, 0)])
def test_the_limit_on_rejected_rows_is_a_count_or_a_share(site, limit, loaded):
    site.simple(source={"maxRejectedRows": limit}).deliver(1, "1,a", "2,a", "3,a", "x,a").run()
    assert len(site.table("core.thing")) == loaded


def test_raising_the_limit_lets_a_held_delivery_in(site):
    site.simple().deliver(1, "1,a", "x,a").trouble()
    assert site.simple(source={"maxRejectedRows": 1}).load().versions() == "a[1,-)"


def test_names_that_start_with_an_underscore_or_a_dot_are_never_data(site):
    site.simple(source={"path": "**/*.csv"})
    for number, name in enumerate(["a/b/ok.csv", "_ok.csv", ".ok.csv", "_temporary/ok.csv"]):
        site.land(name, f"id,v\n{number},a\n")
    assert (site.run().stray_files, site.table("core.thing", "id")) == ([], [(0,)])


def test_date_codes_may_be_spread_over_the_path(site):
    site.simple(source={"path": "y=%Y/%m/%d/at %H%M 100%%*.csv"}).land(
        "y=2026/02/03/at 0405 100% é'[1].csv", "id,v\n1,a"
    )
    assert site.load().table("core.thing_history", "dwa_valid_from") == [(datetime(2026, 2, 3, 4, 5),)]


def test_a_name_that_spells_no_date_is_held(site):
    assert "no real date" in site.simple().land("t_2026-02-30.csv", "id,v\n1,a").trouble().reason


def test_a_burst_is_one_load(site):
    site.simple()
    for number in range(1, 21):
        site.deliver(number, f"1,v{number}")
    assert site.load().table("dwa.runs", "deliveries, keys_new, keys_changed") == [(20, 1, 19)]


def test_a_folder_that_is_written_again_counts_only_its_new_parts(site):
    site.simple(source={"path": "t/%Y-%m-%d/**/part-*.csv", "completeWhen": "_SUCCESS"})
    folder = "t/2026-01-01"
    site.land(f"{folder}/part-a.csv", "id,v\n1,a").land(f"{folder}/x=1/part-b.csv", "id,v\n2,a")
    assert (site.run().stray_files[0].reason, site.table("core.thing")) == (
        "it waits for a newer _SUCCESS in its folder",
        [],
    )
    site.land(f"{folder}/_SUCCESS", "").load()
    (site.folder / f"published/{folder}/part-a.csv").unlink()
    site.land(f"{folder}/part-c.csv", "id,v\nbad,c")
    assert site.load().table("core.thing_history", "id") == [(1,), (2,)]
    assert "earlier content stays" in site.land(f"{folder}/_SUCCESS", "").trouble().reason
    assert site.table("core.thing_history", "id") == [(1,), (2,)]
    site.land(f"{folder}/part-c.csv", "id,v\n3,c").land(f"{folder}/_SUCCESS", "")
    assert site.load().table("core.thing_history", "id") == [(2,), (3,)]


def test_each_marker_of_an_undated_folder_is_a_delivery_of_all_its_parts(site):
    site.simple(source={"path": "t/part-*", "completeWhen": "_SUCCESS"}, model={"loadingPattern": "full"})
    site.land("t/part-a.csv", "id,v\n1,a", day(1)).land("t/part-b.csv", "id,v\n2,a", day(1)).land(
        "t/_SUCCESS", "", day(2)
    ).load()
    (site.folder / "published/t/part-a.csv").unlink()
    site.land("t/part-c.csv", "id,v\n3,a", day(3)).land("t/_SUCCESS", "", day(4)).load()
    assert [site.versions(key) for key in (1, 2, 3)] == ["a[2,4)", "a[2,-)", "a[4,-)"]


def test_status_shows_new_columns_and_the_nearest_pattern_of_a_stray_file(site):
    site.simple().deliver(1, "1,a,x", header="id,v,extra").land("T_2026-1-2.csv", "").load()
    output = site.command("status").output
    assert ("not declared: extra" in output, 'the nearest is "t_%Y-%m-%d*"' in output) == (True, True)
