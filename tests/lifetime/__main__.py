"""Plays many lives by hand: `python -m tests.lifetime FIRST LAST [--postgres] [--shrink]`."""

import argparse
import sys
import time
import traceback
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.engines import Engines
from tests.harness import Site
from tests.lifetime.choosing import LENGTH, random_life
from tests.lifetime.play import play
from tests.lifetime.project import Project
from tests.tuning import tune_process


def failure_of(life, engine):
    """Play a life in new warehouses, and give the error if there is one."""
    with TemporaryDirectory() as folder, engine.empty() as target, engine.empty() as fresh_target:
        site = Site(Path(folder, "live")).configure(target=target)
        try:
            play(life, site, Site(Path(folder, "fresh")).configure(target=fresh_target))
        except Exception as error:
            return error
    return None


def shrink(life, error, engine):
    """Leave out one thing after another, wherever the life still fails in the same way without it."""
    tried = set()
    while candidate := next(((part, rest) for part, rest in _simpler(life) if part not in tried), None):
        part, rest = candidate
        tried.add(part)
        if rest.is_possible() and (again := failure_of(rest, engine)) and _kind(again) == _kind(error):
            life, error = rest, again
    return error


def _kind(error):
    return [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)[-2:]]


def _simpler(life):
    """Give each part of a life that could be left out, with the life that is then left."""
    steps, options = life.steps, life.project.options

    def with_step(index, *instead):
        return replace(life, steps=(*steps[:index], *instead, *steps[index + 1 :]))

    for index in range(len(steps) - 1, 0, -1):
        yield steps[index], with_step(index)
    for option in options:
        yield option, replace(life, project=Project({key: options[key] for key in options if key != option}))
    for index, step in enumerate(steps):
        if step.kill_after:
            yield step.kill_after, with_step(index, replace(step, kill_after=None))
        for change in step.changes if step.changes[1:] else ():
            others = tuple(other for other in step.changes if other is not change)
            yield (index, change), with_step(index, replace(step, changes=others))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.lifetime", description="Play the lives of some seeds.")
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument("--postgres", action="store_true", help="Use PostgreSQL in place of DuckDB.")
    parser.add_argument("--steps", type=int, default=LENGTH, help="How many steps follow the first load.")
    parser.add_argument("--shrink", action="store_true", help="Reduce each failure to as few steps as still show it.")
    options = parser.parse_args()
    tune_process()
    seeds, failed = range(options.first, options.last + 1), []
    with Engines() as engines:
        engine = engines["postgres" if options.postgres else "duckdb"]
        for seed in seeds:
            life = random_life(seed, options.steps)
            if error := failure_of(life, engine):
                failed.append(seed)
                error = shrink(life, error, engine) if options.shrink else error
                lines = traceback.format_exception(error, limit=0 if isinstance(error, AssertionError) else -6)
                print(f"Seed {seed} fails. {''.join(lines)}", flush=True)
            if seed % 25 == 24:
                print(f"Played up to seed {seed}. Failed: {failed}", flush=True)
    seconds = time.process_time() / len(seeds)
    print(f"{len(seeds) - len(failed)} of {len(seeds)} seeds pass, at {seconds:.1f} CPU seconds each. Failed: {failed}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
