"""Declares the command that runs a project's tests."""

from pathlib import Path

import click

from dwa_core.cli.calls import Call, command


@command()
@click.argument("name", required=False)
@click.option("--record", is_flag=True, help="First write the expectation of the test NAME from what happens.")
def test(call: Call, name: str | None, record: bool) -> int:
    """Run the tests in tests/, or the test or file NAME, in a scratch warehouse. The exit status is 1 if one fails."""
    from dwa_core.authoring.folder_store import FolderStore
    from dwa_core.cli.progress import Progress, say
    from dwa_core.cli.trials import report_tests
    from dwa_core.trials.testing import Suite

    if record and not name:
        raise click.UsageError("Name the test to record: dwa test --record NAME")
    folder, progress = call.folder or Path(), Progress(prints=not call.json)
    with FolderStore(folder).at_rest():
        suite = Suite(folder, call.environment)
    if record and name:
        from dwa_core.trials import recording

        with progress.working(f"recording {name}"):
            recorded = recording.record(suite, name)
        if not call.json:
            say(
                "recorded",
                f"{recorded.item.name} in {recorded.place.file}. Read it: it says what happens, right or not.",
            )
        suite = Suite(folder, call.environment)
    return report_tests(suite.run(name, progress), json=call.json)
