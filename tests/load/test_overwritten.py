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
