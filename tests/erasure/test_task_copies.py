"""What a task has copied of an erased key leaves DuckDB's file once the task has replaced that copy."""

from tests.erasing import erase, files_with
from tests.harness import task

COPY = "CREATE OR REPLACE TABLE main.copied AS SELECT id, v FROM core.thing"


def test_a_copy_that_a_task_replaces_only_after_the_erasure_leaves_no_trace(site):
    site.simple().write("tasks/all.yaml", [task("Copy", type="pre-processing", before=["t"], runCommand=COPY)])
    site.deliver(1, "1,Ingeborg", "2,b").load().deliver(2, "2,c").load()
    erase(site, "Thing", "1")
    assert site.table("main.copied") == [(1, "Ingeborg"), (2, "b")]
    assert site.deliver(3, "2,d").load().table("main.copied") == [(1, None), (2, "c")]
    assert files_with(site, "Ingeborg") == []
