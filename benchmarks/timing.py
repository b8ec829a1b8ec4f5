"""Times whole processes."""

import compileall
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click

DWA = Path(sys.executable).with_name("dwa")


# Installing a wheel does this. A checkout has it done on first use, unless Python is told to write no bytecode.
compileall.compile_dir(Path(__file__).parent.parent / "dwa_core", quiet=1)


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of its memory."""
    output: str = ""


def measure(*command, **options):
    os.sync()  # A command must not wait for the disk to take what the one before it has written.
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"{' '.join(map(str, command))[:300]} failed:\n{output[-3000:]}")
    return Cost(time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output)


def dwa(project, *arguments):
    return measure(DWA, *(arguments or ["run"]), "--project", project)


def elsewhere(function, *arguments):
    """For work that takes memory, as a child's peak starts at what its parent holds."""
    with ProcessPoolExecutor(1) as other:
        return other.submit(function, *arguments).result()


def megabytes_in(*paths):
    return sum(each.stat().st_size for path in paths for each in [path, *path.rglob("*")] if each.is_file()) / 2**20
