"""Times DWA beside dbt, dlt and SQLMesh on TPC-H, and checks that all end with the same history."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click

from benchmarks import tpch
from benchmarks.chart import chart
from benchmarks.timing import Cost, dwa, elsewhere, measure, megabytes_in

ROOT = Path(__file__).parent.parent
HISTORIES = {
    "DWA": ("core.{}_history", "dwa_valid_from", "dwa_valid_to"),
    "dbt": ("history.{}", "dbt_valid_from", "dbt_valid_to"),
    "dlt": ("history.{}", "_dlt_valid_from", "_dlt_valid_to"),
    "SQLMesh": ("history.{}", "valid_from", "valid_to"),
}
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "RUNTIME__DLTHUB_TELEMETRY": "false", "TZ": "UTC"}


def python_of(tool):
    """Each peer has an environment of its own, which is made once."""
    if tool == "DWA":
        return sys.executable
    home, wanted = ROOT / ".tools/peers" / tool.lower(), ROOT / f"benchmarks/tools/requirements-{tool.lower()}.txt"
    if not (home / "installed").exists() or (home / "installed").read_text() != wanted.read_text():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", "-r", wanted], check=True)
        shutil.copy(wanted, home / "installed")
    return home / "bin/python"


class Trial:
    """One tool, on one new warehouse."""

    def __init__(self, tool, folder, postgres):
        self.tool, self.folder, self._postgres, self._is_full = tool, folder, postgres, None
        folder.mkdir()
        if tool == "DWA":
            tpch.write_project(folder, **({"target": {"type": "postgres", "url": postgres}} if postgres else {}))

    def step(self, name, deliveries):
        if self.tool == "DWA" and name != tpch.WARM:
            for delivery in deliveries:
                tpch.land(self.folder, delivery)
            return dwa(self.folder)
        if self.tool != "DWA" and self._is_full != deliveries[0].is_full:
            self._is_full = deliveries[0].is_full
            self._order(is_full=self._is_full)
        cost = self._order(deliveries=list(map(asdict, deliveries)))
        if name == tpch.WARM:
            return Cost(median(json.loads(cost.output.splitlines()[-1])[1:]), cost.megabytes)
        return cost

    def _order(self, **order):
        order |= {"folder": str(self.folder), "tables": tpch.TABLES, "postgres": self._postgres}
        command = python_of(self.tool), "-m", f"benchmarks.tools.with_{self.tool.lower()}", json.dumps(order)
        return measure(*command, cwd=ROOT, env=os.environ | NO_TELEMETRY)

    def history(self):
        """For each table: its versions, the open ones, and a sum over their values, order and openness."""
        import duckdb
        import psycopg

        pattern, start, end = HISTORIES[self.tool]
        number = "('x' || LEFT(MD5(line), 12))::BIT(48)::BIGINT" if self._postgres else "HASH(line)"
        with (
            psycopg.connect(self._postgres)
            if self._postgres
            else duckdb.connect(self.folder / "warehouse.duckdb") as engine
        ):
            found = {}
            for table, columns in tpch.TABLES.items():
                values = ", ".join(f"CAST({name} AS {kind})" for name, kind in columns.items())
                rank = f"ROW_NUMBER() OVER (PARTITION BY {next(iter(columns))} ORDER BY {start})"
                lines = (
                    f"SELECT CONCAT_WS('|', {values}, {end} IS NULL, {rank}) AS line, "
                    f"{end} AS ended FROM {pattern.format(table)}"
                )
                found[table] = engine.execute(
                    f"SELECT COUNT(*), COUNT(*) - COUNT(ended), SUM({number}) FROM ({lines}) AS v"
                ).fetchone()
        return found


@click.command(help=__doc__)
@click.option("--scale", default=1.0, show_default=True)
@click.option("--repeats", default=3, show_default=True, help="The peers' bursts take minutes, and are timed once.")
@click.option("--postgres", is_flag=True, help="The first three steps on a PostgreSQL server that is started for it.")
@click.option("--tool", "tools", type=click.Choice(list(HISTORIES)), multiple=True, help="[default: all]")
@click.option("--chart", "chart_file", type=click.Path(path_type=Path), help="Draw the result into this SVG file.")
def main(scale, repeats, postgres, tools, chart_file):
    tools = tools or [each for each in HISTORIES if not (postgres and each == "SQLMesh")]
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        if postgres:
            import psycopg

            from tests.engines import Postgres

            server = stack.enter_context(Postgres(is_durable=True).running())
            # With the default of 4 MB, dlt's snapshot takes more than ten minutes.
            with psycopg.connect(server.url("postgres")) as admin:
                admin.execute("ALTER ROLE dwa SET work_mem = '256MB'")
        steps = dict(list(elsewhere(tpch.make_steps, Path(scratch), scale).items())[: 3 if postgres else None])
        costs, histories, sizes = {name: {tool: [] for tool in tools} for name in steps}, {}, {}
        for remaining, tool in ((remaining, tool) for remaining in reversed(range(repeats)) for tool in tools):
            with ExitStack() as own:
                trial = Trial(
                    tool, Path(scratch) / tool, own.enter_context(server.empty())["url"] if postgres else None
                )
                for name, deliveries in steps.items():
                    if name != tpch.BURST or tool == "DWA" or not remaining:
                        costs[name][tool].append(trial.step(name, deliveries))
                if not remaining:
                    histories[tool] = elsewhere(trial.history)
                    sizes[tool] = megabytes_in(trial.folder / "warehouse.duckdb")
            shutil.rmtree(trial.folder)
    if any(each != histories[tools[0]] for each in histories.values()):
        raise click.ClickException(f"The histories differ: {histories}")
    seconds = {
        name: {tool: median(each.seconds for each in runs) for tool, runs in own.items()} for name, own in costs.items()
    }
    peaks = {tool: median(each.megabytes for each in runs) for tool, runs in costs[tpch.SNAPSHOT].items()}
    click.echo(f"| seconds | {' | '.join(tools)} | fastest peer / DWA |\n{'|---' * (len(tools) + 2)}|")
    for name, own in seconds.items():
        _print_row(name, own, ".3f" if name == tpch.WARM else ".2f")
    _print_row("peak MB, full snapshot", peaks, ",.0f")
    if not postgres:
        _print_row("database MB at the end", sizes, ",.0f")
    if chart_file:
        chart_file.write_text(chart(seconds))


def _print_row(name, figures, form):
    peers = [figure for tool, figure in figures.items() if tool != "DWA"]
    ratio = f"{min(peers) / figures['DWA']:.1f}" if peers and "DWA" in figures else ""
    click.echo(f"| {name} | {' | '.join(format(each, form) for each in figures.values())} | {ratio} |")


if __name__ == "__main__":
    main()
