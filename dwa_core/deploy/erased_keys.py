"""Finds the erasures that a deploy would end: a hash says nothing of an object that is gone, or has another key."""

from collections.abc import Iterator

from dwa_core.deploy.changes import Changes
from dwa_core.deploy.only_copy import Loss
from dwa_core.ledger.erasure_records import ErasedKey
from dwa_core.ledger.load_facts import KEY_FACT
from dwa_core.project.spec.refs import Ref
from dwa_core.wording import counted


def without_their_key(changes: Changes) -> list[Ref]:
    """List the objects that the changes remove, or give another key."""
    deployed, wanted = changes.comparison.deployed, changes.comparison.wanted
    return [
        ref
        for ref in sorted(changes.rebuilt & deployed.keys())
        if ref.kind == "object"
        if ref not in wanted or wanted[ref].value_of(KEY_FACT) != deployed[ref].value_of(KEY_FACT)
    ]


def _spelled_otherwise(changes: Changes) -> list[Ref]:
    """List the objects whose key a rebuilt group now works out in another way, so that its hash may differ."""
    comparison = changes.comparison
    changed = {
        difference.fact.about[0]
        for ref in changes.rebuilt
        for difference in comparison.differences.get(ref, ())
        if difference.old and difference.new and difference.fact.key == "mappings.mappings.value"
    }
    return [
        ref
        for ref, shape in sorted(comparison.wanted.items())
        if ref.kind == "object"
        and ref in comparison.deployed
        and not changed.isdisjoint(shape.value_of(KEY_FACT) or ())
    ]


def lost_erasures(changes: Changes) -> Iterator[Loss]:
    ledger, renames = changes.comparison.ledger, changes.comparison.renames
    ended = without_their_key(changes)
    for ref in dict.fromkeys([*ended, *_spelled_otherwise(changes)]) if ledger else ():
        keys = ledger and ledger.select(ErasedKey, ["token"], object_name=renames.former(ref).name, scope="key")
        if keys and ref not in ended:
            yield Loss(
                ref,
                f"The key of the {ref} is worked out in another way, so the erasures of {counted(len(keys), 'key')} "
                "may no longer match, and files could bring their values back",
                "Undo that, or erase the keys in their new spelling too",
            )
        elif keys:
            yield Loss(
                ref,
                f"{ref} would lose the erasures of {counted(len(keys), 'key')}, so files could bring their values back",
                "Keep the object and its key (a new name needs renamedFrom)",
            )
