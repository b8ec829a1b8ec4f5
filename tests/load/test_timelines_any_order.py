"""The same for groups that order, end, replace and hand over their rows."""

import os
import random

import pytest

from tests.harness import or_live
from tests.load.scenarios import play
from tests.load.timeline_scenarios import KINDS, Timelines

SEEDS = int(os.environ.get("DWA_TEST_SEEDS", "2"))


@pytest.mark.parametrize(
    ("engine", "kind", "seed"),
    or_live(
        [
            ("postgres" if (seed + len(kind)) % 4 == 3 else "duckdb", kind, seed)
            for seed in range(SEEDS)
            for kind in KINDS
        ]
    ),
)
def test_the_warehouse_equals_a_plain_replay_after_every_batch(site, monkeypatch, kind, seed):
    play(site, monkeypatch, Timelines(random.Random(f"{kind} {seed}"), kind), seed)
