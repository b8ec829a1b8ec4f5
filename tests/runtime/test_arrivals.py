"""Bad arrivals never take loaded rows away, and what is released is followed up like any other file."""

import pytest

from tests.harness import later, ran, task
from tests.star import execute

FULL = {"loadingPattern": "full"}


@pytest.mark.engines
@pytest.mark.parametrize("loads_between", [True, False])
def test_a_group_takes_the_newest_content_that_it_can_load(site, loads_between):
    site.simple(model=FULL).deliver(1, "1,a", "2,a")
    if loads_between:
        site.load()
    else:
        site.simple(model=FULL, group={"name": "other"}).load().simple(model=FULL).load(rebuild=True)
    assert "1,a" not in site.deliver(1, "1,b", "1,c").trouble().reason
    assert site.table("core.thing", "id, v") == [(1, "a"), (2, "a")]
    assert site.command("deploy", "--rebuild", "Thing").exit_code == 1
    assert site.table("core.thing", "id, v") == [(1, "a"), (2, "a")]
    assert site.deliver(1, "1,b").load().table("core.thing", "id, v") == [(1, "b")]


def test_a_file_that_waits_for_its_marker_keeps_its_delivery_from_deleting(site):
    site.simple(source={"path": "%Y-%m-%d/*.csv", "completeWhen": "_SUCCESS"}, model=FULL)
    for name, text in (("01/a.csv", "id,v\n1,a\n2,a\n"), ("01/_SUCCESS", ""), ("02/a.csv", "id,v\n1,b\n")):
        site.land(f"2026-01-{name}", text)
    site.land("2026-01-02/_SUCCESS", "").land("2026-01-02/b.csv", "id,v\n3,b\n").load()
    assert site.table("core.thing", "id, v") == [(1, "b"), (2, "a")]
    assert site.land("2026-01-02/_SUCCESS", "").load().table("core.thing", "id, v") == [(1, "b"), (3, "b")]


@pytest.mark.parametrize("release", ["time", "approve"])
def test_a_delivery_from_the_future_waits_for_its_time_or_for_approval(site, monkeypatch, release):
    site.simple().deliver(1, "1,a").land("t_2126-01-02.csv", "id,v\n1,z\n")
    assert "waits for its time" in site.trouble().reason
    assert "waits for its time" in " ".join(site.command("status").output.split())
    site.deliver(3, "1,c").run()
    assert site.table("core.thing", "v") == [("c",)]
    later(monkeypatch, days=40_000) if release == "time" else site.command("approve", "t_2126*")
    assert site.load().table("core.thing", "v") == [("z",)]


@pytest.mark.engines
def test_retracting_one_content_brings_back_the_one_before_it(site):
    site.simple().deliver(1, "1,a").load().deliver(1, "1,b").load()
    assert site.command("retract", "t_*", "--content", "2").exit_code == 0
    assert site.load().versions() == "a[1,-)"
    assert site.command("approve", "t_*", "--content", "2").exit_code == 0
    assert site.versions() == "b[1,-)"
    assert "takes out its earlier content 1 too" in " ".join(site.command("retract", "t_*").output.split())
    assert site.versions() == ""
    assert site.command("retract", "t_*", "--content", "9").exit_code == 2


def test_an_earlier_content_can_be_approved_while_a_group_holds_it_and_its_correction(site):
    site.simple().deliver(1, ",x", "1,a").trouble()
    site.deliver(1, ",y", "1,b").trouble()
    said = " ".join(site.command("approve", "t_*", "--content", "1").output.split())
    assert "except in a group that holds that one" in said
    assert site.versions() == "a[1,-)"


def test_a_file_that_a_higher_limit_releases_is_prepared_for_and_followed(site):
    site.write("tasks/t.yaml", task("before", type="pre-processing", before=["t"]))
    site.write("marts/m.yaml", {"name": "Raw", "kind": "fact", "sql": "SELECT id, v FROM published.t", "key": "id"})
    site.simple().deliver(1, "1,a").load().deliver(2, "2,b", "x,c").trouble()
    ran(site)
    site.simple(source={"maxRejectedRows": 1}).load()
    assert (ran(site), site.table("mart.raw", "id"), len(site.table("core.thing"))) == (
        ["before", "Raw"],
        [(1,), (2,)],
        2,
    )


def test_a_rebuild_loads_a_new_file_only_after_its_pre_processing_task(site):
    site.write("tasks/t.yaml", task("before", type="pre-processing", before=["t"], runCommand="FROM mart.gate"))
    execute(site.simple().load(), "CREATE TABLE mart.gate (n INT)").deliver(1, "1,a").load()
    execute(site, "DROP TABLE mart.gate").simple(value={"optionalCalculation": "upper(v)"}).deliver(2, "1,b")
    assert ("before has to succeed" in site.command("deploy", "--rebuild").output, site.versions()) == (True, "a[1,-)")
    execute(site, "CREATE TABLE mart.gate (n INT)").command("rerun", "before")
    assert site.load(rebuild=True).versions() == "A[1,2) B[2,-)"
