"""`dwa run` as a real process that is killed, interrupted or short of disk."""

import random
import resource
import signal
import subprocess
import sys
import time

import pytest

from tests.cli.large_files import is_whole, with_large_files


def start(site, **options):
    command = [sys.executable, "-m", "dwa_core", "run", "--project", site.folder]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def test_kills_at_random_moments_lose_and_double_nothing(site):
    chance, statuses = random.Random(9), []
    with_large_files(site)
    while 0 not in statuses:
        process = start(site)
        # The first is killed at once, and each later one has longer, from when it has begun to work.
        process.stdout.readline() if not statuses else time.sleep(0.3 + chance.uniform(0.1, 0.25) * len(statuses))
        process.kill()
        statuses.append(process.wait())
        process.stdout.close()
    assert statuses[0] == -signal.SIGKILL
    assert is_whole(site.load())
    assert list((site.folder / "warehouse.duckdb.files/scratch").glob("*")) == []


@pytest.mark.parametrize("after", ["added", "read"])
def test_ctrl_c_stops_without_a_traceback_and_the_next_run_goes_on(site, after):
    process = start(with_large_files(site), preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    next(line for line in process.stdout if line.startswith(after))
    time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    output = process.communicate()[0]
    assert (process.returncode, "Aborted" in output, "Traceback" in output) == (1, True, False), output
    assert is_whole(site.load())


@pytest.mark.parametrize("megabytes", [0.1, 5.9, 9])
def test_a_full_disk_is_named_holds_no_file_and_loses_nothing(site, megabytes):
    """A limit on the size of files fails a write in the same places, and needs no disk of its own."""
    limit = int(megabytes * 2**20)
    process = start(
        with_large_files(site), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    output = process.communicate()[0]
    assert (process.returncode, "disk" in output, "Traceback" in output, "held" in output) == (1, True, False, False), (
        output
    )
    assert is_whole(site.load())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
def test_a_file_that_is_still_being_written_waits(site):
    with site.simple(source={"path": "stock.csv"}).write("published/stock.csv", "").open("w") as file:
        print("id,v\n1,a\n2,hal", end="", file=file, flush=True)
        assert site.load().table("dwa.files") == []
        print("f", file=file)
    assert site.load().table("core.thing_history", "v") == [("a",), ("half",)]


def test_ctrl_c_is_not_lost_in_a_finaliser():
    script = """if True:
        import signal, time, dwa_core.cli.main, dwa_core.__main__
        class Closing:
            def __del__(self):
                raise KeyboardInterrupt
        signal.signal(signal.SIGINT, signal.default_int_handler)
        dwa_core.cli.main.dwa.command("wait")(lambda: [Closing() and None, *map(time.sleep, [0.1] * 100)])
        dwa_core.__main__.main()"""
    done = subprocess.run([sys.executable, "-c", script, "wait"], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.strip()) == (1, "Aborted!")
