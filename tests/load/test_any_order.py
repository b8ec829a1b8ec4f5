"""Random deliveries, in random order and batches, give what a plain replay of the final files gives."""

import os
import random

import pytest

from tests.load.scenarios import KINDS, Scenario, play

SEEDS = int(os.environ.get("DWA_TEST_SEEDS", "4"))


def cases():
    """The emulators are many times slower, so they get one scenario for every few of the others'."""
    everything = [(kind, seed) for seed in range(SEEDS) for kind in KINDS]
    if "DWA_TEST_TARGET" in os.environ:
        return [pytest.param("live", *case, marks=pytest.mark.live) for case in everything[: len(KINDS)]]
    shares = {
        "duckdb": everything,
        "postgres": everything[::5],
        "snowflake": everything[1::33],
        "databricks": everything[2::32],
    }
    return [(engine, *case) for engine, own in shares.items() for case in own]


@pytest.mark.parametrize(("engine", "kind", "seed"), cases())
@pytest.mark.slow_on("snowflake")
def test_the_warehouse_equals_a_plain_replay_after_every_batch(site, monkeypatch, kind, seed):
    play(site, monkeypatch, Scenario(random.Random(f"{kind} {seed}"), kind), seed)
