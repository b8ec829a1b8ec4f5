"""Declares the commands that load files and run follow-ups."""

from pathlib import Path

import click

from dwa_core.cli.calls import Call, command


@command()
def run(call: Call) -> int:
    """Deploy additions, load all that is new, run the follow-ups, and exit."""
    with call.opened_and_listed() as (embedded, progress, files):
        from dwa_core.cli.reports import report_work

        status = embedded.run(files)
    return report_work(progress, status, json=call.json, idle="Nothing new to load.")


@command(reports=False)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8642,
    show_default=True,
    help="The port to listen on; 0 takes a free one.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Any but loopback needs DWA_CONSOLE_TOKEN.",
)
def serve(call: Call, port: int, host: str) -> None:
    """Load files as they land, and serve the console, until stopped."""
    from dwa_core.cli.serve import run_server

    run_server(call.folder or Path(), call.environment, host, port)


@command()
@click.argument("name")
def rerun(call: Call, name: str) -> int:
    """Run a group, source, mart, task or check again, and all that follows it."""
    from dwa_core.cli.reports import report_work

    with call.opened() as (embedded, progress):
        status = embedded.rerun(name)
    return report_work(progress, status, json=call.json, idle="Nothing has been delivered yet.")


@command()
@click.argument("name", required=False)
def check(call: Call, name: str | None) -> int:
    """Run the check NAME, or all checks, now. The exit status is 1 if one fails."""
    from dwa_core.cli.reports import report_checks

    with call.opened() as (embedded, _):
        results = embedded.check(name)
    return report_checks(results, json=call.json)


@command(reports=False)
@click.option(
    "--threads", type=click.IntRange(1, 64), default=2, show_default=True, help="How many messages to handle at a time."
)
@click.option("--every", type=click.FloatRange(0.1), default=30, show_default=True, help="Seconds between timers.")
def worker(call: Call, threads: int, every: float) -> None:
    """Work on the app's Storage queues, with the pushed project, until stopped."""
    from dwa_core.cli.worker import run_worker

    run_worker(call.environment, call.folder or Path(), threads, every)
