"""A Delta table's folder is read by its log, and each version is a complete snapshot."""

import os

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

from tests.authoring.inferring import infer
from tests.harness import Site

DELTA = {"path": "lake/t", "format": {"type": "delta"}}


def write(folder, rows, mode="overwrite"):
    write_deltalake(folder, pa.table({"id": list(rows), "v": list(rows.values())}), mode=mode, partition_by=["v"])


def test_each_version_is_a_snapshot_even_where_a_copy_gave_all_files_one_time(site):
    write(folder := site.folder / "published/lake/t", {1: "a b", 2: "50%"})
    write(folder, {3: "c"}, "append")
    DeltaTable(folder).create_checkpoint()
    DeltaTable(folder).delete("id = 2")
    for path in folder.rglob("*"):
        os.utime(path, (1772323200, 1772323200))
    site.simple(source=DELTA, model={"loadingPattern": "incremental"}).load()
    assert [rows for _, rows in site.table("dwa.deliveries", "delivery_time, rows_read")] == [2, 3, 2]
    assert site.table("core.thing", "id, v") == [(1, "a b"), (3, "c")]
    write(folder, {1: "z", 3: "c"})
    assert site.load().table("core.thing", "id, v") == [(1, "z"), (3, "c")]
    assert "parquet" not in site.command("status").output


def test_a_vacuumed_version_is_passed_over_unless_it_is_the_newest(site):
    write(folder := site.folder / "published/lake/t", {1: "a"})
    write(folder, {2: "b"})
    DeltaTable(folder).vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert site.simple(source=DELTA).load().table("core.thing_history", "id") == [(2,)]
    assert site.table("dwa.files", "file_id, status")[0] == (1, "discarded")
    write(folder, {3: "c"})
    next(folder.glob("v=c/*.parquet")).unlink()
    assert "is not in its folder" in site.trouble().reason


def test_its_files_are_never_read_as_loose_parquet(site):
    write(site.folder / "published/lake/t", {1: "a"})
    assert "path: lake/t and format: {type: delta}" in site.simple(source={"path": "**/*.parquet"}).trouble().reason


def test_infer_drafts_one_source_for_the_folder(tmp_path):
    write(tmp_path / "things", {1: "a", 2: "b"})
    write(tmp_path / "things", {1: "c", 3: "c"})
    infer(site := Site(tmp_path / "project"), tmp_path / "things")
    assert site.load().table("core.thing", "id, v") == [(1, "c"), (3, "c")]


def test_a_vacuumed_version_is_an_only_copy(site):
    site.simple(source=DELTA)
    for value in ("old", "new"):
        write(folder := site.folder / "published/lake/t", {1: value})
        site.load()
    DeltaTable(folder).vacuum(0, dry_run=False, enforce_retention_duration=False)
    site.simple(source=DELTA | {"format": {"type": "delta", "nullValues": ["NA"]}})
    assert "--discard t" in site.command("deploy", "--rebuild").output
    assert site.table("core.thing_history", "v") == [("new",), ("old",)]
