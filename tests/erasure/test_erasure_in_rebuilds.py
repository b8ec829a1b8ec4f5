"""A change of the project has the erasures swept again, which a rebuild must take in its stride."""

from tests.erasing import erase, places_with
from tests.harness import followed, task


def test_pre_processing_runs_for_the_files_that_come_with_a_rebuild(site):
    site.write("tasks/all.yaml", task("prepare", type="pre-processing", before=["t"]))
    erase(site.simple().deliver(1, "1,Zygoma", "2,a").load(), "Thing", "1")
    site.simple(value={"optionalCalculation": "UPPER(v)"}).deliver(2, "1,Zygoma", "2,b").load(rebuild=True)
    assert (followed(site), site.versions(2)) == ({"prepare": 2}, "A[1,2) B[2,-)")
    assert places_with(site, "Zygoma") == []


def test_a_dimension_that_waits_for_another_basis_is_swept_as_it_stands(site):
    dimension = {"name": "Dim", "kind": "dimension", "columns": [{"name": "V", "changeType": "type2"}]}
    site.write("marts/all.yaml", dimension | {"sql": "SELECT id, v FROM core.thing", "key": "id"})
    erase(site.simple().deliver(1, "1,Zygoma", "2,a").load(), "Thing", "1")
    site.write("marts/all.yaml", dimension | {"from": "Thing"})
    assert {problem.kind for problem in site.run().problems} == {"paused"}
    assert places_with(site.load(rebuild=True), "Zygoma") == []
