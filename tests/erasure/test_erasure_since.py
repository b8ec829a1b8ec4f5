"""An erasure gives the same versions whether it comes before or after the files of a group with `since`."""

import pytest

from tests.erasing import erase


@pytest.mark.parametrize("erases_first", [False, True])
def test_an_erased_version_comes_from_its_first_row_though_that_is_before_since(site, erases_first):
    site.simple(group={"since": "2026-01-02"}).deliver(1, "2,other", "1,a").load()
    if erases_first:
        erase(site, "Thing", "1")
    site.deliver(2, "1,b").load()
    if not erases_first:
        erase(site, "Thing", "1")
    assert site.table("core.thing", "id, v, dwa_content_id, dwa_row") == [(1, None, 1, 2), (2, "other", 1, 1)]
