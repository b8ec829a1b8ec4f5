"""Whatever is delivered, corrected, decided, changed or killed, the warehouse equals a fresh build and loses nothing.

`python -m tests.lifetime FIRST LAST` plays many more seeds, and `--shrink` reduces a failure to a few steps.
"""

import pytest

from tests.harness import Site
from tests.lifetime.choosing import random_life
from tests.lifetime.play import play


@pytest.fixture
def fresh_site(tmp_path, engines, engine):
    with engines[engine].empty() as target:
        # A live target is one database.
        yield Site(tmp_path / "fresh").configure(
            target=target | ({"schemaPrefix": "fresh_"} if engine == "live" else {})
        )


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize("seed", range(2))
def test_after_any_life_the_warehouse_equals_the_model_and_a_fresh_build(site, fresh_site, seed):
    play(random_life(seed), site, fresh_site)
