"""Generates the query that finds one key's rows in Published, and judges each with the SQL that loads it."""

from collections.abc import Sequence

from dwa_core.generate.dialect import Dialect
from dwa_core.generate.steps import Step


def key_rows(dialect: Dialect, step: Step, key: Sequence[str]) -> tuple[str, list[str]]:
    """Return the query, and the statements that make its work tables. `key` has its parts as text.

    It needs none where queries nest, so that a read-only session can run it.
    """
    batches, why, group, batch = dialect.macros("batches"), dialect.macros("why"), step.group, step.batch
    parts = {batch.work("batch"): batches.batch(group.source, batch.deliveries, group)}
    for number, lookup in enumerate(group.lookups):
        parts[f"{batch.work('lookup')}_{number}"] = dialect.macros("lookups").matches(group, batch, lookup)
    for own, own_key in reversed(_with_owners(step, key)):
        parts[own.work("rows")] = why.rows_of_key(own, own_key)
        parts[own.work("set_aside")] = dialect.macros("duplicates").set_aside(own)
    # A part that the load reads as a subquery is in the others already.
    parts = {name: query for name, query in parts.items() if name not in batch.queries.values()}
    if dialect.can.nests_queries:
        return str(why.with_parts(parts, why.judged_rows(step))), []
    return str(why.judged_rows(step)), [dialect.d.work_table(*part) for part in parts.items()]


def _with_owners(step: Step, key: Sequence[str]) -> list[tuple[Step, Sequence[str]]]:
    """Return the step and then its owners, from the innermost, each with its part of the key."""
    found = [(step, key)]
    for owner in reversed(step.owners):
        inner, values = found[-1]
        assert inner.target.owner
        found.append((owner, [values[inner.target.key.index(column)] for column in inner.target.owner.columns]))
    return found
