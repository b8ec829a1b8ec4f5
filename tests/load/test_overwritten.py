"""A log with no business key may grow at one path, but no row of it is dropped because its number has been used."""

import pytest

from tests.harness import group, model, source


@pytest.mark.engines
def test_an_overwritten_log_is_held_and_a_grown_one_adds_its_new_rows(site):
    site.declare(
        source("t", "v", path="log.csv"), model("Hit", "V", loadingPattern="transaction"), group("t", autoMap="Hit")
    )
    site.land("log.csv", "v\na\n").load().land("log.csv", "v\na\nb\n").load()
    assert site.table("core.hit", "v") == [("a",), ("b",)]

    assert "its row 2 differs" in site.land("log.csv", "v\na\nc\nd\n").trouble().reason
    assert site.table("core.hit", "v") == [("a",), ("b",)]
    site.command("retract", "log.csv", "--content", "2")
    assert site.load().table("core.hit", "v") == [("a",), ("c",), ("d",)]


def with_log(site, *fields, **options):
    hit = model("Hit", "V", "N:Integer", loadingPattern="transaction")
    return site.declare(source("t", "v", *fields, path="log.csv", **options), hit, group("t", autoMap="Hit"))


@pytest.mark.engines
def test_a_log_that_differs_only_in_which_values_are_empty_is_held(site):
    with_log(site, "n:Integer").land("log.csv", "v,n\na,\n").load()
    assert "its row 1 differs" in site.land("log.csv", "v,n\n,1\n").trouble().reason


def test_a_log_may_grow_though_a_field_is_new_and_a_rejected_row_is_corrected(site):
    with_log(site).land("log.csv", "v,n\na,1\n").load().land("log.csv", "v,n\na,1\nb,x\n")
    with_log(site, {"fieldKey": "n", "dataType": "Integer", "optional": True}, maxRejectedRows=1).load(rebuild=True)
    site.land("log.csv", "v,n\na,1\nb,2\nc,3\n").load()
    assert site.table("core.hit", "v, n") == [("a", None), ("b", 2), ("c", 3)]
