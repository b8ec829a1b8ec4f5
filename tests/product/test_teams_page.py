"""docs/teams.md runs from top to bottom, with git and PostgreSQL's own programs."""

import os
import re
import shlex
import subprocess

from click.testing import CliRunner

from dwa_core.cli.main import dwa
from tests.harness import ROOT, Site
from tests.product.manual import FILE


def run(command):
    if command.startswith("dwa "):
        result = CliRunner().invoke(dwa, shlex.split(command)[1:], catch_exceptions=False)
        return result.exit_code, result.output
    done = subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_the_page_gives_what_it_shows(tmp_path, engines, monkeypatch):
    site, server = Site(tmp_path / "shop"), engines["postgres"]
    variables = {"PGHOST": "127.0.0.1", "PGPORT": str(server.port), "PGUSER": "dwa", "USER": "ada"}
    variables["PATH"] = os.pathsep.join([os.path.dirname(server.program("initdb")), os.environ["PATH"]])
    variables |= {f"GIT_{who}_{what}": "ada" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    for name, value in (variables | {"GIT_CONFIG_GLOBAL": os.devnull}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(site.folder)
    for block in re.findall(r"(?ms)^```.*?^```", (ROOT / "docs/teams.md").read_text()):
        if file := FILE.match(block):
            site.write(*file.groups())
        steps = re.findall(r"(?ms)^\$ (.*?)\n(.*?)(?:^\$ echo \$\?\n(\d)\n)?(?=^\$ |^```)", block)
        for command, shown, status in steps:
            exit_code, output = run(command)
            assert exit_code == int(status or 0), output
            assert not shown or output == shown
    assert run("psql -Atc 'SELECT COUNT(*) FROM ada_core.customer' shop_test") == (0, "2\n")
