"""What a task has copied of an erased key leaves DuckDB's file once the task has replaced that copy."""

from tests.erasing import erase, files_with
from tests.harness import task
from tests.star import execute

COPY = "CREATE OR REPLACE TABLE main.copied AS SELECT id, v FROM core.thing"
NEEDED = "CREATE TABLE main.needed AS SELECT 1 AS one"


def test_a_copy_that_a_task_replaces_only_after_the_erasure_leaves_no_trace(site):
    site.simple().write("tasks/all.yaml", [task("Copy", type="pre-processing", before=["t"], runCommand=COPY)])
    site.deliver(1, "1,Ingeborg", "2,b").load().deliver(2, "2,c").load()
    erase(site, "Thing", "1")
    assert site.table("main.copied") == [(1, "Ingeborg"), (2, "b")]
    assert site.deliver(3, "2,d").load().table("main.copied") == [(1, None), (2, "c")]
    assert files_with(site, "Ingeborg") == []


def test_a_copy_leaves_no_trace_if_its_task_fails_before_it_replaces_it(site):
    copy = task("Copy", type="pre-processing", before=["t"], runCommand=f"{COPY}, main.needed")
    execute(site.simple().load(), NEEDED)
    site.write("tasks/all.yaml", [copy])
    site.deliver(1, "1,Ingeborg", "2,b").load().deliver(2, "2,c").load()
    erase(site, "Thing", "1")
    execute(site, "DROP TABLE main.needed")
    assert site.deliver(3, "2,d").run().problems
    execute(site, NEEDED)
    assert site.command("rerun", "Copy").exit_code == 0
    assert site.table("main.copied") == [(1, None), (2, "c")]
    assert files_with(site, "Ingeborg") == []
