"""Takes a value that has become sensitive out of what the ledger has already quoted."""

from collections.abc import Iterator

from dwa_core.deploy.comparison import Comparison
from dwa_core.ledger.contents import packed
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import Applied, CheckResult, Progress, RejectedRow, Run, TaskRun
from dwa_core.ledger.shapes import Shape
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.source import MASK


def newly_hidden(comparison: Comparison) -> set[Ref]:
    """Return the definitions that have a column which was plain, and is now sensitive.

    An earlier format masked less, so all that is sensitive is new to it.
    """
    deployed, wanted = comparison.deployed, comparison.wanted
    return {
        ref
        for ref in deployed.keys() & wanted.keys()
        if (_columns(deployed[ref]) - (set() if deployed[ref].is_migrated else _sensitive(deployed[ref])))
        & _sensitive(wanted[ref])
    }


def masking(ledger: Ledger, comparison: Comparison, hidden: set[Ref]) -> Iterator[str]:
    """Give the statements that mask what the ledger has quoted of the `hidden` definitions."""
    removed = [ref.name for ref in comparison.deployed.keys() - comparison.wanted.keys() if ref.kind == "source"]
    for published in comparison.project.sources.values():
        ref = published.source.ref
        # A new source may be a removed one under another name.
        names = [ref.name] if ref in hidden else removed if ref not in comparison.deployed else []
        if names and published.has_sensitive_data:
            yield ledger.update(RejectedRow, {"value": MASK}, source=names)
    if not hidden:
        return
    groups = [ref.name for ref, shape in comparison.wanted.items() if ref.kind == "group" and hidden & set(shape.needs)]
    yield ledger.update(RejectedRow, {"value": MASK}, mapping_group=groups)
    yield ledger.update(TaskRun, {"error": MASK}, status="failed")
    yield ledger.update(CheckResult, {"sample_rows": "[]", "detail": MASK})
    yield ledger.update(Progress, {"reason": MASK}, outcome=["failed", "warned", "error"])
    yield ledger.update(Run, {"error": MASK}, status=["failed", "held"])
    # With no revision, each is judged again, and gets a reason that quotes nothing sensitive.
    for applied in (applied for applied in ledger.read(Applied, mapping_group=groups) if applied.holds):
        values = {
            "revision": None,
            "holds": packed([hold._replace(reason="it is to be judged again.") for hold in applied.held]),
        }
        yield ledger.update(
            Applied,
            values,
            mapping_group=applied.mapping_group,
            delivery_time=applied.delivery_time,
            is_full=applied.is_full,
        )


def _columns(shape: Shape) -> set[tuple[str, str]]:
    return {(table.name, column.name) for table in shape.tables for column in table.columns}


def _sensitive(shape: Shape) -> set[tuple[str, str]]:
    return {(table.name, name) for table in shape.tables for name, own in table.classes.items() if own.is_sensitive}
