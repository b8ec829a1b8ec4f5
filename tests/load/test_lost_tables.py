"""A table that was dropped from outside is named, with the fix."""

import pytest

from tests.harness import fact, marts


def drop(site, name):
    with site.opened() as embedded, embedded.services.ledger() as ledger:
        ledger.session.run([f"DROP TABLE {name}" + " CASCADE" * (ledger.dialect.name == "postgres")])


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow_on("postgres")
def test_a_load_and_an_erasure_name_a_dropped_core_table(site):
    drop(site.simple().deliver(1, "1,a").load(), "core.thing")
    for result in (site.command("erase", "Thing", "1"), site.deliver(2, "1,b").command("run")):
        said = " ".join(result.output.split())
        assert result.exit_code
        assert "core.thing is missing" in said
        assert "restore a backup" in said


def test_a_refresh_names_the_rebuild_of_its_dropped_table(site):
    drop(marts(site.simple(), fact("Fact", **{"from": "Thing"})).deliver(1, "1,a").load(), "mart.fact")
    assert "run `dwa deploy --rebuild Fact`" in site.deliver(2, "1,b").trouble().reason
