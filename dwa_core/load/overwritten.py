"""Holds a log file that was overwritten where it should only have grown.

A transaction with no business key tells its rows apart by path and row number, and the first delivery of each stands.
So other rows at the same path and numbers would be dropped without a word.
"""

import json

from dwa_core.ledger.contents import Content, as_read
from dwa_core.ledger.ledger import Ledger, in_parts
from dwa_core.ledger.records import Applied, File
from dwa_core.load.replay import Replay
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Group
from dwa_core.project.spec.model import PlaceInFile
from dwa_core.publish.deliveries import content_of, origins_of

_PATHS_PER_QUERY = 1_000


def hold_overwritten(project: Project, ledger: Ledger, group: Group, replay: Replay) -> bool:
    """Hold each content whose rows differ from those that its path has given before. Return whether there was any."""
    objects = (project.objects.get(target.entity.name) for target in group.targets)
    keyless = [spec.name for spec in objects if spec and isinstance(spec.with_key().key[0], PlaceInFile)]
    if not keyless:
        return False
    judged = [
        (delivery, content)
        for delivery in replay.deliveries.values()
        for content in delivery.contents
        if not (delivery.is_sealed or content.is_approved)
    ]
    histories = _with_several_deliveries(ledger, group, sorted({content.path for _, content in judged}))
    held, is_held = _held_by(ledger, group, replay) if histories else set(), False
    for delivery, content in judged:
        earlier = [
            file
            for file in histories.get(content.path, ())
            if file.delivery_time < delivery.delivery_time and file.content_id not in held
        ]
        longest = max(earlier, key=lambda file: (file.rows_stored, file.delivery_time), default=None)
        if not longest:
            continue
        own = [file for file in histories[content.path] if file.content_id == content.id]
        found = set.intersection(*(set(json.loads(file.fields_found or "[]")) for file in (longest, *own)))
        if row := _first_difference(ledger, group, content, content_of(longest, origins_of(earlier)), found):
            reason = (
                f"its row {row} differs from the one that this path had before, and {keyless[0]} tells rows apart only "
                "by path and row. If these are new rows, deliver them under another name, or give the object a "
                "business key. If it is a correction, retract the earlier content with --content."
            )
            delivery.hold([content], "overwritten", reason)
            held.add(content.id)
            is_held = True
    return is_held


def _with_several_deliveries(ledger: Ledger, group: Group, paths: list[str]) -> dict[str, list[File]]:
    """Return the accepted files of each of these paths that has more than one."""
    histories: dict[str, list[File]] = {}
    for part in in_parts(paths, _PATHS_PER_QUERY):
        for file in ledger.read(File, source=group.source.name, status="accepted", path=list(part)):
            histories.setdefault(file.path, []).append(file)
    return {path: files for path, files in histories.items() if len(files) > 1}


def _held_by(ledger: Ledger, group: Group, replay: Replay) -> set[int]:
    """Return the contents that the group holds. A verdict in this replay replaces the recorded one."""
    holds = {
        record.slot: [own.content_id for own in record.held]
        for record in ledger.read(Applied, mapping_group=group.name)
    }
    holds |= {choice.slot: list(choice.holds) for choice in replay.deliveries.values()}
    return {content_id for own in holds.values() for content_id in own}


def _first_difference(ledger: Ledger, group: Group, one: Content, other: Content, found: set[str]) -> int | None:
    """Return the number of the first row in which two contents have different values."""
    macros = ledger.dialect.macros("overwritten")
    query = macros.first_difference(group.published, as_read([one]), as_read([other]), found)
    row: int | None = ledger.session.query(query)[0]["first_row"]
    return row
