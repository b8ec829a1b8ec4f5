"""docs/teams.md runs from top to bottom, with git and PostgreSQL's own programs."""

import os

from tests.harness import ROOT, Site
from tests.product.manual import play, run


def test_the_page_gives_what_it_shows(tmp_path, engines, monkeypatch):
    site, server = Site(tmp_path / "shop"), engines["postgres"]
    variables = {"PGHOST": "127.0.0.1", "PGPORT": str(server.port), "PGUSER": "dwa", "USER": "ada"}
    variables["PATH"] = os.pathsep.join([os.path.dirname(server.program("initdb")), os.environ["PATH"]])
    variables |= {f"GIT_{who}_{what}": "ada" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    for name, value in (variables | {"GIT_CONFIG_GLOBAL": os.devnull}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(site.folder)
    play((ROOT / "docs/teams.md").read_text())
    assert run("psql -Atc 'SELECT COUNT(*) FROM ada_core.customer' shop_test") == (0, "2\n")
