"""Counts what Snowflake and Databricks are sent, on their emulators. Both bill for the time that it takes."""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from dwa_core.cli.starter import EXAMPLES
from dwa_core.warehouse import bulk
from tests import servers
from tests.emulators import Databricks, Snowflake
from tests.harness import Site

ROWS = 100_000


@contextmanager
def counted(engine):
    """Gives a list that gets the calls, the statements and the bytes uploaded."""
    figures, sizes, upload = [], [], bulk.Upload
    sent = engine.calls if isinstance(engine, Snowflake) else engine.statements
    sent.clear()
    with mock.patch.object(bulk, "Upload", lambda *own: sizes.append(own[-1].stat().st_size) or upload(*own)):
        yield figures
    statements = [each for call in sent for each in (call if isinstance(call, list) else [call])]
    figures += [len(sent), len(statements), sum(sizes)]
    if "--show" in sys.argv:
        print(*(" ".join(each.split())[:110] for each in statements), sep="\n")


def small_load(site):
    site.simple().deliver(1, "1,a", "2,a").load().deliver(2, "1,b", "3,b")


def daily_snapshot(site):
    site.simple(model={"loadingPattern": "full"})
    site.deliver(1, *(f"{key},{hash((key, 0))}" for key in range(ROWS))).load()
    site.deliver(2, *(f"{key},{hash((key, key % 100 == 0))}" for key in range(ROWS)))


def late_file(site):
    shop = EXAMPLES / "shop"
    shutil.copytree(shop / "project", site.folder, dirs_exist_ok=True)
    site.configure()
    shutil.copytree(shop / "on_time", site.folder / "published")
    site.run()
    shutil.copytree(shop / "late", site.folder / "published", dirs_exist_ok=True)


def main():
    os.environ.update(servers.OFFLINE)
    print("| one `dwa run` | calls | statements | bytes uploaded |\n|---|--:|--:|--:|")
    for kind in (Snowflake, Databricks):
        with kind().running() as engine:
            for prepare in (small_load, daily_snapshot, late_file):
                with engine.empty() as target, TemporaryDirectory() as folder:
                    prepare(site := Site(Path(folder)).configure(target=target))
                    with counted(engine) as figures:
                        assert not site.run().problems
                name = f"{kind.__name__}: {prepare.__name__.replace('_', ' ')}"
                print(f"| {name} | {' | '.join(f'{each:,}' for each in figures)} |")


if __name__ == "__main__":
    main()
