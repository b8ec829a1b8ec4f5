"""With `retain`, random deliveries give what a plain replay of all of them gives, though their rows are dropped."""

import os
import random
from collections import Counter
from datetime import datetime

import pytest

from dwa_core.load import staging
from dwa_core.publish import sharing
from tests.harness import or_live
from tests.load.scenarios import ITEM_COLUMNS, KINDS, MODELS, Scenario, as_csv
from tests.load.timeline_scenarios import KINDS as TIMELINES
from tests.load.timeline_scenarios import Timelines
from tests.replay_model import merge, replay

SEEDS = int(os.environ.get("DWA_TEST_SEEDS", "1"))


def cases():
    everything = [(kind, seed) for seed in range(SEEDS) for kind in (*KINDS[:-1], *TIMELINES)]
    own = [("postgres" if number % 5 == 3 else "duckdb", *case) for number, case in enumerate(everything)]
    return or_live(own) if {"DWA_TEST_SEEDS", "DWA_TEST_TARGET"} & os.environ.keys() else own[1::7]


def from_day(versions, day):
    """Return the versions as they are from a day on."""
    return Counter((*row[:-2], max(row[-2], day), row[-1]) for row in versions if row[-1] is None or row[-1] > day)


def until_day(versions, day):
    return Counter((*row[:-1], min(row[-1] or day, day)) for row in versions if row[-2] < day)


@pytest.mark.parametrize(("engine", "kind", "seed"), cases())
def test_history_from_the_horizon_on_equals_a_plain_replay_and_that_before_it_stays(site, monkeypatch, kind, seed):
    chance = random.Random(f"retain {kind} {seed}")
    scenario = (Timelines if kind in TIMELINES else Scenario)(chance, kind)
    scenario.groups = scenario.items[:1]
    (rules,) = scenario.groups
    rules.holds_keys, rules.max_rejected, rules.max_deleted_share = True, chance.choice([2, 99, 99]), 1
    monkeypatch.setattr(staging, "FEWEST_KEYS_TO_GUARD", scenario.fewest_guarded)
    monkeypatch.setattr(sharing, "FEWEST_ROWS_TO_SHARE", chance.choice([1, 1_000]))
    kept_days = chance.choice([None, None, 0, 2])
    # Another group needs other rows of the same files, which must not mislead this one.
    owners = {"name": "owners", "description": "Owners.", "source": rules.name, "onDuplicate": "last"}
    owners["mappings"] = [{"from": "owner", "to": "Owner.Id"}, {"from": "b", "to": "Owner.B"}]
    groups = [scenario.group(rules), *[owners] * (rules.max_rejected == 99 and chance.random() < 0.6)]
    item = MODELS[0] | ({} if kept_days is None else {"retain": f"{kept_days}d"})
    site.declare([scenario.source(rules) | {"retain": f"{chance.choice([0, 1, 2])}d"}], [item, *MODELS[1:]], groups)
    files = [each for each in (*scenario.files(), *scenario.files()) if each[3]]
    files.sort(key=lambda file: file[1][0] + chance.uniform(-1.2, 1.2))
    query = f"SELECT id, {', '.join(ITEM_COLUMNS.values())}, dwa_valid_from, dwa_valid_to FROM core.item_history"

    with site.opened() as embedded, embedded.services.warehouse.session() as session:

        def rows(sql):
            return [tuple(getattr(each, "day", each) for each in row.values()) for row in session.query(sql)]

        def horizon(kind, name):
            found = session.query(f"SELECT horizon FROM dwa.epochs WHERE kind = '{kind}' AND name = '{name}'")
            return (found[0]["horizon"] or datetime(2026, 1, 1)).day

        embedded.run()
        for _, slot, path, cells in files:
            sealed, before = horizon("source", rules.name), rows(query)
            landed = scenario.landed[rules.name]
            single = [each for each, own in landed.items() if each[0][0] >= sealed and len(own) == 1]
            if single and chance.random() < 0.25:
                del landed[taken_back := chance.choice(single)]
                embedded.decide("retracted", [taken_back[1]], "tester", None, None, dry_run=False)
                # That may have ended a hold, at which the horizon had waited.
                sealed, before = horizon("source", rules.name), rows(query)
            if slot[0] >= sealed:
                landed.setdefault((slot, path), []).append(cells)
            site.land(path, as_csv(cells))
            problems = embedded.run().problems
            if chance.random() < 0.4:
                problems = embedded.rerun(rules.name).problems
            assert {each.kind for each in problems} <= {"held"}, problems
            versions = merge([(rules, replay(rules, scenario.accepted(rules))[0])], list(ITEM_COLUMNS))
            expected, found = [(*key, *values, start, end) for key, values, start, end in versions], rows(query)
            dropped = horizon("object", "Item")
            assert all(row[-1] is None or row[-1] > dropped for row in found)
            assert from_day(found, max(sealed, dropped)) == from_day(expected, max(sealed, dropped))
            if kept_days is None and rules.pattern != "transaction":
                assert until_day(found, sealed) == until_day(before, sealed)
                # Only a row that is dated before its delivery can come too late for sealed history.
                assert rules.effective_from or rules.sequence_by or Counter(found) == Counter(expected)
    site.declare(mappings=[groups[0] | {"priority": 9}, *groups[1:]]).run(rebuild=True)
    rebuilt = [tuple(getattr(each, "day", each) for each in row) for row in site.rows(query)]
    assert from_day(rebuilt, dropped) == from_day(found, dropped)
