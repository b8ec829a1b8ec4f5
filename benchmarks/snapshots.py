"""Times a series of daily snapshots, each with a hundredth of its rows changed, and measures the room that it takes."""

import shutil
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.shapes import Nested, Shape
from benchmarks.timing import dwa, elsewhere, megabytes_in

READS = {
    "reading `core.t_history`": "SELECT COUNT(*), SUM(amount), MAX(note) FROM core.t_history",
    "joining its hub and satellite": (
        "SELECT COUNT(*), SUM(s.amount) FROM ensemble.hub_t AS h JOIN ensemble.sat_t_t AS s ON s.dwa_key = h.dwa_key"
    ),
}


class Series:
    """Each day keeps the changes of the days before it."""

    pattern, order = "full", ""

    def rows(self, count, day):
        change = f"(i % 100 < {day % 100})::INT + {day // 100}"
        return f"(SELECT i, {change} AS change FROM range({count}) AS r (i){self.order.format(day=day)})"


class Flat(Series, Shape):
    pass


class Lists(Series, Nested):
    pass


KINDS = {
    "Parquet": Flat(),
    "in another order each day": Flat(order=" ORDER BY hash(i, {day})"),
    "CSV": Flat(extension="csv"),
    "nested JSON": Lists(),
}


def _deliver(shape, project, count, days):
    for day in days:
        shape.deliver(project, count, day)


def _loaded(shape, project, count, days):
    elsewhere(_deliver, shape, project, count, days)
    return dwa(project).seconds


def _seconds_of(project, url, sql):
    import duckdb
    import psycopg

    with psycopg.connect(url) if url else duckdb.connect(project / "warehouse.duckdb") as engine:
        started = time.perf_counter()
        engine.execute(sql).fetchall()
        return time.perf_counter() - started


def _megabytes(project, url):
    """With Published, and with the hashes that DWA keeps beside it."""
    if not url:
        return megabytes_in(*project.glob("warehouse.duckdb*"))
    import psycopg

    with psycopg.connect(url) as engine:
        (size,) = engine.execute("SELECT pg_database_size(current_database())").fetchone()
    return size / 2**20 + megabytes_in(project / ".dwa")


def measures(folder, rows, new_settings):
    for name, shape in KINDS.items():
        shape.declare(project := folder / "kind", **new_settings())
        yield f"the third snapshot: {name}", [_loaded(shape, project, rows, [day]) for day in range(3)][-1]
        shutil.rmtree(project)

    (shape := Flat()).declare(project := folder / "series", **(settings := new_settings()))
    url = settings.get("target", {}).get("url")
    _loaded(shape, project, rows, [0])
    one = elsewhere(_megabytes, project, url)
    for day in (each for each in range(1, 21) if each != 17):
        _loaded(shape, project, rows, [day])
    yield "room for 20 snapshots, to that for one", elsewhere(_megabytes, project, url) / one
    for name, sql in READS.items():
        yield name, elsewhere(_seconds_of, project, url, sql)
    yield "a snapshot that is three days late", _loaded(shape, project, rows, [17])
    yield "retracting it", dwa(project, "retract", "t/changed_2020-01-18.parquet").seconds
    yield "a rebuild", dwa(project, "deploy", "--rebuild", "t").seconds

    shape.declare(project := folder / "year", **new_settings())
    for days in (range(1), range(2, 365)):
        _loaded(shape, project, rows // 25, days)
        name = f"a 25th of the rows: the snapshot after {days.stop}"
        yield name, _loaded(shape, project, rows // 25, [days.stop])


@click.command(help=__doc__)
@click.option("--rows", default=500_000, show_default=True)
@click.option("--postgres", is_flag=True, help="On a PostgreSQL server that is started for it.")
def main(rows, postgres):
    with TemporaryDirectory() as folder, ExitStack() as stack:
        if postgres:
            from tests.engines import Postgres

            server = stack.enter_context(Postgres(is_durable=True).running())

        def new_settings():
            return {"target": stack.enter_context(server.empty())} if postgres else {}

        click.echo("| | seconds |\n|---|--:|")
        for name, figure in measures(Path(folder), rows, new_settings):
            click.echo(f"| {name} | {figure:.2f} |")


if __name__ == "__main__":
    main()
