"""Asks the questions of `dwa advise`, and recommends a loading pattern."""

import click

_LOGS = "Without a business key, rows are told apart by their file's path and their row."


def advise() -> None:
    changes = click.confirm("Can a row change after it was first delivered?", default=True)
    history = changes and click.confirm("Do you need its earlier values?", default=True)
    deletions = click.confirm("Must rows that are deleted at the source disappear here?", default=False)
    overlaps = click.confirm("Do extracts overlap, so that one repeats rows of another?", default=False)
    settings, reason = _pattern(changes, deletions, overlaps)
    table = "core.<object>_history for every version, and core.<object> for now" if history else "core.<object>"
    click.echo(f"\n{settings}\n\n{reason}\nRead {table}.")


def _pattern(changes: bool, deletions: bool, overlaps: bool) -> tuple[str, str]:
    """Return the settings to recommend, and the reason for them."""
    if not changes and not deletions:
        return "loadingPattern: transaction", f"The first delivery of a key stands, and repeats are ignored. {_LOGS}"
    if not deletions:
        return "loadingPattern: incremental", "Each delivery sets the keys that it lists, and leaves all others."
    if not overlaps:
        return (
            "loadingPattern: incremental\n# on the mapping group:\ndeleteWhen: \"op = 'D'\"",
            "Extracts that do not overlap show a deletion only by a marked row. If yours have none, "
            "deliver a complete snapshot now and then, under the source's fullPath.",
        )
    if click.confirm("Does each extract list all rows, rather than those of some days?", default=True):
        return "loadingPattern: full", "A key that a delivery leaves out is deleted."
    return (
        "loadingPattern: dayspan\nspanAttribute: <the attribute with the row's day>",
        "A key is deleted if a delivery covers its day and leaves it out. Add spanDays: N for a fixed window.",
    )
