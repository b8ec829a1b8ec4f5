"""A retraction can leave a source with only sealed deliveries. Its groups have loaded those all the same."""

import pytest

from tests.harness import group, model, source


def declare(site, *attributes, value=None, others=()):
    mappings = ["id>Thing.Id", {"from": "v", "to": "Thing.V", **(value or {})}]
    mappings += [f"w>Thing.{name}" for name in attributes]
    return site.declare(
        source("t", "id:Integer", "v", "w", retain="0d"),
        [model("Thing", "*Id:Integer", "V", *attributes), *(model(name, "*Id:Integer", "W") for name in others)],
        [group("t", *mappings), *(group(name.lower(), source="t", autoMap=name) for name in others)],
    )


@pytest.fixture
def sealed(site):
    daily = {"name": "Daily", "kind": "snapshot", "from": "Thing", "every": "day", "start": "2026-01-01"}
    site.write("marts/all.yaml", daily | {"columns": [{"name": "V"}]})
    for day, row in enumerate(("1,a,p", "1,b,q", "1,c,r"), 1):
        declare(site).deliver(day, row, header="id,v,w")
    assert site.load().command("retract", "t_2026-01-03.csv").exit_code == 0
    return site


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow_on("postgres")
def test_a_new_rule_waits_for_a_rebuild_which_keeps_the_sealed_history(sealed):
    declare(sealed, value={"optionalCalculation": "UPPER(v)"})
    assert {problem.kind for problem in sealed.run().problems} == {"paused"}
    assert sealed.versions() == "a[1,2) b[2,-)"
    assert sealed.load(rebuild=True).versions() == "a[1,2) b[2,3) B[3,-)"
    assert sealed.table("mart.daily", "v") == [("a",), ("b",)]


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow_on("postgres")
def test_a_new_attribute_and_a_new_group_are_filled_from_the_kept_rows(sealed):
    declare(sealed, "W", others=["Other"]).load()
    assert sealed.versions(value="w") == "NULL[1,2) NULL[2,3) q[3,-)"
    assert sealed.versions(table="other", value="w") == "q[3,-)"
    runs = sealed.table("dwa.runs", "run_id")
    assert sealed.load().table("dwa.runs", "run_id") == runs
