import pytest

from tests import chinook

pytestmark = pytest.mark.engines


@pytest.mark.slow_on("snowflake", "databricks")
def test_chinook_gives_its_totals_with_children_before_parents_too(site, other_site, public_data):
    folder = public_data("chinook")
    assert chinook.land(chinook.declare(site, folder), folder, *chinook.TABLES).command("run").exit_code == 0
    chinook.check_totals(site)
    chinook.declare(other_site, folder)
    for name in reversed(chinook.TABLES):
        assert chinook.land(other_site, folder, name).command("run").exit_code == 0
    assert other_site.snapshot() == site.snapshot()
