"""Runs the examples on a page of the manual, in the current folder.

A code block whose first line is `# PATH` is written to that path. With `# PATH, as drafted` it must be there already.
In a `console` or `sh-session` block, each `$` line is run, and must print the lines below it, if there are any.
"""

import os
import re
import shlex
import subprocess
from pathlib import Path

from click.testing import CliRunner

from dwa_core.cli.main import dwa

FILE = re.compile(r"```\w+\n# (\S+\.\w+)\n(.*?)```", re.DOTALL)
_DRAFT = re.compile(r"```\w+\n# (\S+\.\w+), as drafted\n(.*?)```", re.DOTALL)
_BLOCK = re.compile(r"(?ms)^```.*?^```")
_STEP = re.compile(r"(?ms)^\$ (.*?)\n(.*?)(?:^\$ echo \$\?\n(\d)\n)?(?=^\$ |^```)")
_TROUBLE = re.compile(r"(?m)^(held|paused|failed) {2}")
_DURATION = re.compile(r"(?m) in [\d.]+ s$")


def run(command):
    """Return a command's exit status and output. `dwa` runs in this process."""
    if command.startswith("cd "):
        os.chdir(command[3:])
        return 0, ""
    if command.startswith("dwa "):
        result = CliRunner().invoke(dwa, shlex.split(command)[1:], catch_exceptions=False)
        return result.exit_code, result.output
    done = subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def play(text):
    for block in _BLOCK.findall(text):
        if file := FILE.match(block):
            Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file[1]).write_text(file[2])
        elif draft := _DRAFT.match(block):
            assert Path(draft[1]).read_text() == draft[2]
        elif block.startswith(("```console", "```sh-session")):
            for command, shown, status in _STEP.findall(block):
                exit_code, output = run(command)
                assert exit_code == int(status or bool(_TROUBLE.search(shown))), f"{command}\n{output}"
                assert not shown or _DURATION.sub("", output) == _DURATION.sub("", shown), command
