"""Declares the commands that check the app in Azure, and exchange the project with it."""

from pathlib import Path

import click

from dwa_core.cli.calls import Call, command


@command()
@click.option("--end-to-end", is_flag=True, help="Instead, follow a probe file through the running app.")
@click.option("--send-event", is_flag=True, help="Send the probe's event from here, where there is no Event Grid.")
@click.option(
    "--timeout", type=click.IntRange(1, 7200), metavar="SECONDS", help="How long to wait for each step.  [default: 180]"
)
def doctor(call: Call, end_to_end: bool, send_event: bool, timeout: int | None) -> int:
    """Check access to storage and warehouse, name what is missing, and print the warehouse's set-up SQL."""
    from dwa_core.cli.reports import report_findings
    from dwa_core.runtime.doctor import examine, setup_sql

    if end_to_end:
        from dwa_core.cli.doctor import run_probe

        return run_probe(call.environment, timeout or 180, sends_event=send_event, json=call.json)
    if send_event or timeout:
        raise click.UsageError("--send-event and --timeout go with --end-to-end.")
    project = call.project()
    return report_findings(examine(project), setup_sql(project), json=call.json)


@command(reports=False)
@click.option("--force", is_flag=True, help="Overwrite changes that this folder has not seen.")
def push(call: Call, force: bool) -> None:
    """Check the project, and copy it to the app's blob container."""
    from dwa_core.authoring.project_store import Checkout, ProjectStore

    call.project(expands=False)
    store = ProjectStore.of(call.environment)
    is_new = Checkout(call.folder or Path(), store).push(force=force)
    name = store.container.name
    click.echo(f"Pushed to {name}. The app uses it from its next message." if is_new else f"{name} is up to date.")


@command(reports=False)
@click.option("--force", is_flag=True, help="Overwrite changes that are not pushed.")
def pull(call: Call, force: bool) -> None:
    """Copy the project from the app's blob container."""
    from dwa_core.authoring.project_store import Checkout, ProjectStore

    store = ProjectStore.of(call.environment)
    is_new = Checkout(call.folder or Path(), store).pull(force=force)
    click.echo(f"Pulled from {store.container.name}." if is_new else "The folder is up to date.")
