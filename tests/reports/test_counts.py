"""What a preview says would change, and what a run says it did, is what changes in core."""

import json
import random

import pytest

from tests.console.client import Console
from tests.harness import group, model, source

COUNTS = ("keysAdded", "keysChanged", "keysRemoved", "versionsAdded", "versionsRemoved")


def previewed(site, verb, path):
    result = site.command(verb, path, "--dry-run", "--json")
    assert result.exit_code == 0, result.output
    return [(each["object"], *(each[name] for name in COUNTS)) for each in json.loads(result.output)["differences"]]


def last_counts(site):
    return site.rows("SELECT keys_new, keys_changed, keys_deleted FROM dwa.runs ORDER BY run_id")[-1]


def three_groups(site, **settings):
    """Two groups read `t`, and a stronger one `u`."""
    return site.declare(
        [source("t", "id:Integer", "v", "w"), source("u", "id:Integer", "v")],
        model("Thing", "*Id:Integer", "V", "W"),
        [
            group("t", "id>Thing.Id", "v>Thing.V", **settings),
            group("also", "id>Thing.Id", "w>Thing.W", source="t", holdsKeys=False),
            group("u", autoMap="Thing", priority=1),
        ],
    )


@pytest.mark.engines
def test_a_preview_counts_each_object_once_and_only_what_reaches_core(site):
    three_groups(site).deliver(1, "1,a,x", "2,a,x", header="id,v,w").deliver(1, "1,strong", "4,strong", name="u")
    site.deliver(2, "1,b,x", "2,b,y", "3,c,z", header="id,v,w").load()
    assert previewed(site, "retract", "t_2026-01-02.csv") == [("Thing", 0, 1, 1, 0, 2)]


@pytest.mark.parametrize("seed", range(4))
def test_a_preview_is_what_the_decision_then_does(site, seed):
    def state():
        history = site.table("core.thing_history", "id, v, w, dwa_valid_from, dwa_valid_to")
        return {row[0]: row[1:3] for row in history if not row[4]}, {row[:4] for row in history}

    dice = random.Random(seed)
    three_groups(site, **[{"loadingPattern": "full"}, {"deleteWhen": "v = 'c'"}][seed % 2])
    for day in range(1, 5):
        rows = (f"{key},{dice.choice('abc')},{dice.choice('xy')}" for key in dice.sample(range(6), 4))
        site.deliver(day, *rows, header="id,v,w").deliver(day, f"{dice.randrange(6)},{dice.choice('ab')}", name="u")
    site.load()
    path = f"t_2026-01-0{seed + 1}.csv"
    for verb in ("retract", "approve"):
        (live, versions), said = state(), previewed(site, verb, path)
        site.command(verb, path)
        now, new = state()
        changed = sum(live[key] != now[key] for key in live.keys() & now.keys())
        added, removed = len(now.keys() - live.keys()), len(live.keys() - now.keys())
        assert said == [("Thing", added, changed, removed, len(new - versions), len(versions - new))]


@pytest.mark.engines
def test_a_run_that_loads_a_delivery_again_counts_what_then_differs(site):
    site.simple().deliver(1, "1,a", "2,a").deliver(2, "2,b", "3,b", "4,b").deliver(3, "4,c").load()
    site.command("rerun", "things")
    assert last_counts(site) == (0, 0, 0)
    site.command("retract", "t_2026-01-02.csv")
    assert last_counts(site) == (0, 2, 1)
    site.deliver(1, "1,a", "2,a", "5,a").load()
    assert last_counts(site) == (1, 0, 0)


def test_runs_name_their_files_and_a_row_counts_once_however_many_objects_and_groups_load_it(site):
    site.declare(
        source("t", "id", "v"),
        [model(name, "*Id", "V") for name in "ABC"],
        [group("t", "id>A.Id", "v>A.V", "id>B.Id", "v>B.V"), group("more", autoMap="C", source="t")],
    )
    site.deliver(1, "1,a", "2,a").deliver(2, "3,a").load().deliver(2, "4,a", part="b").load()
    console = Console(site)
    assert sum(each["rowsLoaded"] for each in console.read("trends/loads")) == 3 + 2
    site.command("retract", "t_2026-01-01.csv")
    assert [(each["path"], each["fileCount"]) for each in console.read("runs", group="more")] == [
        ("t_2026-01-01.csv", 1),
        ("t_2026-01-02b.csv", 1),
        ("t_2026-01-01.csv", 2),
    ]
