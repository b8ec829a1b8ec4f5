"""`run` and `status` list a large folder, and open DuckDB, while they read the project."""

import json
import os
import shutil

import pytest
from filelock import FileLock

from dwa_core.hosting import local
from dwa_core.hosting.local import Folder


@pytest.fixture
def listings(monkeypatch):
    """Make every folder count as large, and note each listing that this process makes itself."""
    made, listed = [], Folder.list
    monkeypatch.setattr(local, "_MANY_FILES", 0)
    monkeypatch.setattr(Folder, "list", lambda folder, prefix="": made.append(prefix) or listed(folder, prefix))
    return made


def new_files(site):
    return json.loads(site.command("status", "--json").stdout)["sources"][0]["newFiles"]


def test_another_process_lists_the_same_files_as_this_one(tmp_path):
    for name in ("b/2.csv", "b/1.csv", "a/å ø\n.csv", "_hidden/1.csv", os.fsdecode(b"odd\xff.csv"), "open.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("id")
    os.utime(tmp_path / "b/1.csv", (-5, -5))
    (tmp_path / "b/up").symlink_to(tmp_path)
    for name, target in {"loop": "loop", "through_a_file": "open.csv/1.csv", "dangling": "gone"}.items():
        (tmp_path / name).symlink_to(target)
    folder = Folder(tmp_path)
    with (tmp_path / "open.csv").open("a"), folder.scanning() as scan:
        etags, describe = scan.result()
        listed = sorted(Folder(tmp_path).list())
    assert sorted(describe(*entry) for entry in etags.items()) == listed
    assert [file.path for file in listed] == ["a/å ø\n.csv", "b/1.csv", "b/2.csv", "odd\\xff.csv"]
    assert (listed[1].modified_at.isoformat(), listed[1].size) == ("1969-12-31T23:59:55", 2)
    assert b"".join(folder.read(listed[-1])) == b"id"


@pytest.mark.parametrize("published", ["published", "elsewhere"])
def test_a_large_folder_is_listed_meanwhile(site, listings, published):
    site.simple().deliver(1, "1,a").deliver(2, "1,b")
    if published == "elsewhere":
        shutil.copytree(site.folder / "published", site.folder / published)
        site.deliver(3, "1,not in that folder").configure(published=published)
    assert new_files(site) == 2
    assert site.command("run").exit_code == 0
    assert (new_files(site), listings, site.versions()) == (0, [], "a[1,2) b[2,-)")


def test_the_command_lists_the_files_itself_if_the_other_process_fails(site, listings, monkeypatch):
    monkeypatch.setattr(local, "_SCAN", "raise SystemExit(1)")
    assert (new_files(site.simple().deliver(1, "1,a")), listings) == (1, [""])


def test_files_that_land_while_a_run_waits_for_its_turn_are_loaded(site, listings, monkeypatch):
    def land_while_waiting(lock, **options):
        if not options and lock.lock_file == other.lock_file and other.is_locked:
            site.deliver(2, "1,b")
            other.release()
        return acquire(lock, **options)

    site.simple().deliver(1, "1,a").load()
    other, acquire = FileLock(site.folder / "warehouse.duckdb.files/turn.lock", thread_local=False), FileLock.acquire
    with other:
        monkeypatch.setattr(FileLock, "acquire", land_while_waiting)
        assert site.command("run").exit_code == 0
    assert site.versions() == "a[1,2) b[2,-)"


def test_a_mistake_in_the_project_makes_no_warehouse_and_waits_for_none(site):
    assert site.simple(group={"source": "unknown"}).command("run").exit_code == 2
    assert not list(site.folder.glob("warehouse.duckdb*"))
    site.simple().deliver(1, "1,a").load()
    with FileLock(site.folder / "warehouse.duckdb.files/turn.lock"):
        assert site.simple(group={"source": "unknown"}).command("run").exit_code == 2
    assert site.simple().deliver(2, "1,b").command("run").exit_code == 0
    assert site.versions() == "a[1,2) b[2,-)"


def test_a_tilde_that_names_no_user_is_part_of_a_folders_name(site):
    site.simple().deliver(1, "1,a").configure(published="~landed")
    (site.folder / "published").rename(site.folder / "~landed")
    assert site.command("run").exit_code == 0
    assert site.versions() == "a[1,-)"
