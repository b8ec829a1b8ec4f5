"""Needs leave to mount a file system, which many containers lack. So only `make faults` runs it."""

import subprocess
import sys

import pytest

from tests.cli.large_files import is_whole, with_large_files


@pytest.mark.parametrize("megabytes", [0.1, 1, 6, 12, 18])
def test_a_disk_that_really_fills_up_loses_nothing(site, megabytes):
    """In a mount namespace of its own, the warehouse lies on a small disk, which is then made larger."""
    with_large_files(site).configure(target={"type": "duckdb", "path": "disk/warehouse.duckdb"})
    (site.folder / "disk").mkdir()
    script = f"""mount -t tmpfs -o size={int(megabytes * 1024)}k none disk || exit
        "$0" -m dwa_core run 2>&1; echo "status $?"
        mount -o remount,size=200m disk && "$0" -m dwa_core run >/dev/null && cp -r disk kept"""
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sys.executable]
    output = subprocess.run(command, cwd=site.folder, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert [word in output for word in ("status 1", "disk", "Traceback", "held")] == [True, True, False, False], output
    (site.folder / "kept").replace(site.folder / "disk")
    assert is_whole(site)
