"""A path that names an erased person leaves the ledger once its file is deleted."""

import shutil

import pytest

from tests.erasing import erase, places_with, sensitive
from tests.harness import group, model, source


@pytest.mark.engines("duckdb", "postgres")
def test_folders_and_file_names_go_when_the_key_is_erased_again(site):
    site.declare(
        [
            source("t", sensitive("id"), "v", path="t/%Y-%m-%d_*.csv"),
            source("hits", sensitive("id"), "n:Integer", path="hits/id=*/%Y-%m-%d.csv", maxRejectedRows=1),
        ],
        [
            model("Thing", "*Id", "V"),
            model("Hit", "N:Integer", loadingPattern="transaction", relations=[{"to": "Thing"}]),
        ],
        [group("t", autoMap="Thing"), group("hits", "id>Thing.Id", "n>Hit.N")],
    )
    for name in ("zygoma", "bob"):
        site.land(f"t/2026-01-01_{name}.csv", f"id,v\n{name},a\n").land(f"hits/id={name}/2026-01-01.csv", "n\n1\nx\n")
    site.land("hits/id=zygoma/2026-01-02.csv", "other\n1\n").run()
    site.command("retract", "hits/id=zygoma/2026-01-02.csv")
    report = erase(site, "Thing", "zygoma")
    assert (len(report["files"]), "dwa.files" in places_with(site, "zygoma")) == (3, True)
    assert "Paths of hits have sensitive values. Delete those" in " ".join(report["outOfReach"])

    shutil.rmtree(site.folder / "published/hits/id=zygoma")
    (site.folder / "published/t/2026-01-01_zygoma.csv").unlink()
    erase(site, "Thing", "zygoma")
    assert places_with(site, "zygoma") == []
    assert site.table("core.hit", "n, SUBSTRING(source_path, 1, 7)") == [(1, "(erased"), (1, "hits/id")]
    before = site.snapshot()
    assert site.command("deploy", "--rebuild", "Thing", "Hit").exit_code == 0
    assert site.load().snapshot() == before
    assert erase(site, "Thing", "zygoma")["files"] == []
