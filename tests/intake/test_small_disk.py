"""Files and backlogs that are large for the local disk. `in_the_worker.py` has a disk that is really small."""

import bz2
import errno
import gzip
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from dwa_core.hosting import disk
from dwa_core.hosting.local import Folder
from dwa_core.intake import streams
from dwa_core.intake.reader import Reader
from dwa_core.ledger.commit import Commit
from dwa_core.warehouse import bulk
from tests.reading import Intake

LINES = 'id,v\r\n1,"a\r\nb"\r\n\r\n2,5" nail\r\n3,"blå ""日本"""\r\nid,v\r\n4,\r\n5,a,b\r\nx,c\r\n'
ROWS = "id,v\n" + "".join(f"{number},{number}.500\n" for number in range(200))


@pytest.mark.parametrize(
    ("content", "value", "options"),
    [
        (LINES, "v", {}),
        (
            f"Report\n\n{LINES}Total: 5\n\x1a".encode("utf-16"),
            "v",
            {"format": {"encoding": "utf-16", "skipLastRows": 1}},
        ),
        ("\ufeff1|a\\|b~2|c~", "v", {"format": {"header": False, "quote": "", "escape": "\\", "lineEnd": "~"}}),
        # Only the last row tells what the marks in all the others mean.
        (ROWS.replace(",", ";") + "7;1,25\n", "v:Decimal(18,3)", {}),
        (gzip.compress(ROWS.encode()), "v", {"name": "csv.gz"}),
        (bz2.compress(ROWS.encode()), "v", {"name": "csv.bz2"}),
        (gzip.compress(ROWS.encode())[:-20], "v", {"name": "csv.gz"}),
        (ROWS, "v", {"name": "csv.gz"}),
        (ROWS + '7,"open\n8,a\n', "v", {}),
        (ROWS.encode() + b"7,\xe5\n", "v", {}),
        (ROWS, "other", {}),
    ],
    ids=lambda each: None if isinstance(each, dict) else repr(each[-12:]),
)
def test_a_streamed_file_reads_as_its_copy_does(tmp_path, monkeypatch, content, value, options):
    def outcome(name, piece_bytes):
        (tmp_path / name).mkdir()
        intake = Intake(tmp_path / name, piece_bytes)
        if isinstance(rows := intake.rows(content, "id:Integer", value, **options), str):
            return rows
        invalid = intake.content.invalid_values
        details = invalid and sorted(intake.reader.engine.execute(f"FROM read_parquet('{invalid}')").fetchall())
        return rows, details, replace(intake.content, rows={}, invalid_values=None)

    monkeypatch.setattr(streams, "HEAD_BYTES", 700)
    monkeypatch.setattr(streams, "_CHARACTERS_AT_ONCE", 5)
    assert outcome("streamed", 13) == outcome("copied", None)


def with_room(monkeypatch, size):
    for module in ("batches", "arrival", "versions"):
        monkeypatch.setattr(f"dwa_core.publish.{module}.room", lambda folder: size)


@pytest.fixture
def commits(monkeypatch):
    """For each commit of rows: its files, and the number of files that it finds on the disk."""
    found, run = [], Commit.run

    def noting(commit, statements):
        if own := commit.publications:
            found.append(([each.path for each in own], len(list(own[0].rows[()].parents[1].glob("[0-9]*/*")))))
        run(commit, statements)

    monkeypatch.setattr(Commit, "run", noting)
    return found


def test_files_are_committed_by_their_bytes_and_only_their_rows_wait_on_the_disk(site, monkeypatch, commits):
    with_room(monkeypatch, 80)
    for day, value in enumerate("abcde", 1):
        site.deliver(day, f"1,{value}")
    assert site.simple().load().versions() == "a[1,2) b[2,3) c[3,4) d[4,5) e[5,-)"
    assert [(len(paths), on_disk) for paths, on_disk in commits] == [(2, 2), (2, 2), (1, 1)]


def test_the_files_under_one_marker_stay_together(site, monkeypatch, commits):
    with_room(monkeypatch, 40)
    site.simple(source={"path": "t/%Y-%m-%d/*.csv", "completeWhen": "_SUCCESS"})
    for folder in ("t/2026-01-01", "t/2026-01-02"):
        site.land(f"{folder}/a.csv", "id,v\n1,a").land(f"{folder}/b.csv", "id,v\n2,b").land(f"{folder}/_SUCCESS", "")
    site.load()
    assert [[path[10:] for path in paths] for paths, _ in commits] == [
        ["01/a.csv", "01/b.csv"],
        ["02/a.csv", "02/b.csv"],
    ]


@pytest.mark.engines("postgres", "snowflake", "databricks")
def test_a_streamed_file_is_uploaded_in_parts(site, monkeypatch):
    with_room(monkeypatch, 4000)
    monkeypatch.setattr(bulk, "_SMALLEST_PART", 1500)
    on_disk, upload = [], bulk.Upload

    def noting(*values):
        on_disk.append(len(list(values[-1].parent.glob("t_rows*"))))
        return upload(*values)

    monkeypatch.setattr(bulk, "Upload", noting)
    site.simple().declare(models=[], mappings=[]).land("t_2026-01-01.csv", ROWS).load()
    assert site.table("published.t", "dwa_row, v") == [(number + 1, f"{number}.500") for number in range(200)]
    assert len(on_disk) > 2 >= max(on_disk)  # One is sent while the next is written.


def test_a_streamed_file_that_changes_between_two_readings_is_read_again(site, monkeypatch):
    with_room(monkeypatch, 1)
    read, readings = Folder.read, []

    def replaced_at_last(folder, file, start=0):
        readings.append(file)
        if len(readings) == 5:
            site.deliver(1, "1,new")
        return read(folder, file, start)

    monkeypatch.setattr(Folder, "read", replaced_at_last)
    assert site.simple().deliver(1, "1,old").load().versions() == "new[1,-)"
    assert len(site.table("dwa.files")) == 1


def filling_the_disk(monkeypatch, name):
    def reading(reader, source, path, *others, read=Reader.read):
        if path == name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return read(reader, source, path, *others)

    monkeypatch.setattr(Reader, "read", reading)


def test_in_azure_a_file_that_cannot_fit_is_held_and_its_parts_can_take_its_place(site, monkeypatch):
    monkeypatch.setenv("WEBSITE_SKU", "FlexConsumption")
    filling_the_disk(monkeypatch, name := "t_2026-01-02.csv")
    problem = site.simple().deliver(1, "1,a").deliver(2, "1,b").deliver(3, "1,c").trouble()
    assert (problem.subject, "temporary disk (800 MB)" in problem.reason) == (name, True)
    assert site.versions() == "a[1,3) c[3,-)"
    assert site.deliver(2, "1,b", part="_1").command("retract", name).exit_code == 0
    assert site.load().versions() == "a[1,2) b[2,3) c[3,-)"


def test_a_workers_full_disk_is_named_and_holds_nothing(cloud, monkeypatch):
    filling_the_disk(monkeypatch, name := "t_2026-01-01.csv")
    cloud.site.simple()
    (problem,) = cloud.push().upload(name, "id,v\n1,a").drain().get("/api/status")["problems"]
    assert (problem["kind"], "disk is full" in problem["reason"], cloud.site.table("dwa.files")) == ("failed", True, [])


def test_the_folder_of_a_killed_process_is_removed_and_a_living_ones_is_not(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    script = "import os; from dwa_core.hosting.disk import ProcessFolder; folder = ProcessFolder(); os._exit(0)"
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)
    living = disk.ProcessFolder()
    assert len(list(tmp_path.iterdir())) == 2
    disk.remove_abandoned_folders()
    assert list(tmp_path.iterdir()) == [living.path]
