"""Gives each definition its stamp, and keeps the ledger's rows for it. What is then owed follows from those stamps."""

from collections.abc import Collection, Iterator, Mapping
from secrets import token_hex

from dwa_core.deploy.changes import Changes
from dwa_core.deploy.erased_keys import without_their_key
from dwa_core.ledger.clock import now
from dwa_core.ledger.engine_types import packed_types
from dwa_core.ledger.erasure_records import ErasedKey
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.needs import Need
from dwa_core.ledger.records import Definition, Epoch, Progress
from dwa_core.ledger.shapes import Shape
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.schedules import Scheduled


def new_definitions(
    changes: Changes, shapes: Mapping[Ref, Shape], stamp: int, rederived: Collection[Ref]
) -> dict[Ref, Definition]:
    """Return the definitions as they are after a deploy. `rederived` are objects whose rows it changes besides."""
    comparison, found = changes.comparison, dict[Ref, Definition]()
    old, probes, applied = comparison.definitions, comparison.probes, changes.applied
    for ref in (*comparison.deployed, *changes.paused):
        if ref not in applied and ref not in changes.rebuilt:
            found[ref] = _unchanged(changes, ref, shapes.get(ref))
    for ref in applied:
        shape = shapes[ref]
        # A wider column holds the same rows, but the marts on it have to hash them again.
        least = Need.WIDEN if ref.kind in ("object", "mart") else Need.REFILL
        is_changed = ref not in old or ref in changes.rebuilt or ref in rederived or comparison.need(ref) >= least
        is_changed |= ref.kind == "mart" and any(
            need.kind == "object" and found[need].stamp == stamp for need in shape.needs
        )
        has_stand_ins = any(column.type in probes.unknown_types for table in shape.tables for column in table.columns)
        own = None if has_stand_ins else stamp if is_changed else old[ref].stamp
        types = _engine_types(changes, ref) if ref.kind == "mart" else None
        found[ref] = Definition(ref.kind, ref.name, packed_shape(shape), own, types, *changes.paused.get(ref, ()))
    return found


def _unchanged(changes: Changes, ref: Ref, shape: Shape | None) -> Definition:
    """Return the definition of something that waits, or that is no longer in the project and stays."""
    comparison = changes.comparison
    known = comparison.definitions.get(ref) or Definition(ref.kind, ref.name, None)
    # Once a source has read its files anew, undoing the change can no longer bring back what its groups hold.
    is_cut_off = ref in comparison.deployed and any(
        need.kind == "source" and need in changes.consented for need in comparison.deployed[ref].needs
    )
    packed, stamp = packed_shape(shape) if shape else None, None if is_cut_off else known.stamp
    return Definition(ref.kind, ref.name, packed, stamp, known.types, *changes.paused.get(ref, ()))


def _engine_types(changes: Changes, mart: Ref) -> str | None:
    """Return the types that the engine gives a mart, or its earlier answers if it could not be asked this time."""
    probes, old = changes.comparison.probes, changes.comparison.definitions
    if mart in probes.unasked:
        return old[mart].types if mart in old else None
    return packed_types(probes.answers.get(mart.name, {}))


def packed_shape(shape: Shape) -> str:
    return shape.model_dump_json(exclude_defaults=True)


def tracking_statements(ledger: Ledger, changes: Changes, definitions: Mapping[Ref, Definition]) -> Iterator[str]:
    """Give the statements that add, and remove, the epochs, the progress and the erased keys of what is deployed."""
    comparison, project = changes.comparison, changes.comparison.project
    if ended := [ref.name for ref in without_their_key(changes)]:
        yield ledger.delete(ErasedKey, object_name=ended)
    counted = {epoch.ref for epoch in comparison.epochs if epoch.kind != "project"}
    if gone := counted - definitions.keys():
        yield ledger.delete_named(Epoch, gone)
    yield from ledger.insert([Epoch(ref.kind, ref.name, 0) for ref in definitions if ref not in counted])
    scheduled: dict[Ref, Scheduled] = {node.ref: node.spec for node in project.graph.nodes.values()}
    scheduled |= {source.source.ref: source.source for source in project.sources.values() if source.source.is_fetched}
    known = {progress.name: progress for progress in ledger.read(Progress)}
    names = {ref.name for ref in scheduled} | {ref.name for ref in changes.waiting if ref.kind == "mart"}
    new = [
        Progress(ref.name, token_hex(16), due_at=None if ref.kind == "source" else spec.next_run(now()))
        for ref, spec in scheduled.items()
        if ref.name not in known or (ref not in comparison.deployed and ref not in changes.waiting)
    ]
    yield from ledger.replace(new, [progress for name, progress in known.items() if name not in names])
    for ref, spec in scheduled.items():
        if any(
            difference.fact.key.endswith((".schedule", "s.timeZone"))
            for difference in comparison.differences.get(ref, ())
        ):
            yield ledger.update(Progress, {"due_at": spec.next_run(now())}, name=ref.name)
