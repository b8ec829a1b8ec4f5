"""Declares the commands that compare the warehouse with the project, and change it."""

import click

from dwa_core.cli.calls import Call, command


@command()
@click.option("--sql", "shows_sql", is_flag=True, help="Show the SQL of each change.")
@click.option("--data", "shows_data", is_flag=True, help="Try it on a copy, and count the values that would change.")
@click.option("--markdown", is_flag=True, help="Write it as a pull request's comment.")
@click.option(
    "--exit-code", is_flag=True, help="Exit with 1 if something waits for a rebuild, or the engine refuses it."
)
def plan(call: Call, shows_sql: bool, shows_data: bool, markdown: bool, exit_code: bool) -> int:
    """Compare the project with what is deployed. Nothing is changed."""
    from dwa_core.cli.plans import needs_rebuild, plan_as_markdown, report_plan
    from dwa_core.deploy.plan import plan

    if markdown and call.json:
        raise click.UsageError("Give either --markdown or --json.")
    with call.opened(read_only=True) as (embedded, _):
        if shows_data:
            from dwa_core.trials.data_plan import plan_with_data

        changes, data = plan_with_data(embedded.services) if shows_data else (plan(embedded.services), None)
    if markdown:
        click.echo(plan_as_markdown(changes, data, call.environment, shows_sql=shows_sql))
    else:
        report_plan(changes, data, shows_sql=shows_sql, json=call.json)
    return int(exit_code and (needs_rebuild(changes) or any(change.kind == "error" for change in changes)))


@command()
@click.option(
    "--rebuild", is_flag=True, help="Also apply changes that rewrite loaded values: all, or those of OBJECTS."
)
@click.option(
    "--discard", metavar="NAME", multiple=True, help="Rebuild, and give up what only this source, object or mart has."
)
@click.argument("objects", nargs=-1)
def deploy(call: Call, rebuild: bool, discard: tuple[str, ...], objects: tuple[str, ...]) -> int:
    """Create and change the tables that the project describes."""
    from getpass import getuser

    from dwa_core.cli.reports import report_work

    if objects and not (rebuild or discard):
        raise click.UsageError("Objects are named only with --rebuild.")
    with call.opened() as (embedded, progress):
        status = embedded.rebuild(objects, discard, getuser()) if rebuild or discard else embedded.deploy()
    return report_work(progress, status, json=call.json, idle="The warehouse already matches the project.")
