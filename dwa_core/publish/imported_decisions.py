"""Gives a file that lands the decision which another environment has made on the same bytes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import Decision, File


def waiting_decisions(ledger: Ledger, **conditions: object) -> dict[tuple[str, str, str], Decision]:
    """Read the imported decisions whose files have yet to land, by source, path and digest."""
    found = ledger.read(Decision, content_id=Decision.NOT_LANDED, **conditions)
    return {(decision.source, decision.path, decision.digest or ""): decision for decision in found}


def decide_on_arrival(ledger: Ledger, arrived: Sequence[File], histories: Mapping[str, list[File]]) -> Iterator[str]:
    """Put the decisions into the paths' histories, and give the statements that record whose they now are."""
    waiting = waiting_decisions(ledger, source=arrived[0].source)
    for file in arrived:
        if (own := waiting.get((file.source, file.path, file.digest))) and own.decision != "discarded":
            history = histories[file.path]
            history[:] = [
                replace(version, decision=own.decision) if version.file_id == file.file_id else version
                for version in history
            ]
            yield ledger.update(Decision, {"content_id": file.content_id}, **naming(own))


def naming(waiting: Decision) -> dict[str, object]:
    """Return the conditions that find a waiting decision."""
    return {name: getattr(waiting, name) for name in ("source", "path", "digest", "content_id")}
