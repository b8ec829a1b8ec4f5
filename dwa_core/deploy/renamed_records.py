"""Puts the new names into the ledger's rows, and into other rows that have names in them."""

from collections.abc import Iterator, Mapping

from dwa_core.deploy.folders import rewritten_folder
from dwa_core.deploy.renames import Move, Renames, Round
from dwa_core.generate.statements import Statement
from dwa_core.ledger.contents import packed
from dwa_core.ledger.erasure_records import ErasedKey, Erasure
from dwa_core.ledger.facts import as_atom
from dwa_core.ledger.ledger import LedgerSql
from dwa_core.ledger.records import (
    Applied,
    CheckResult,
    Decision,
    Delivery,
    Epoch,
    File,
    Progress,
    Record,
    RejectedRow,
    Run,
    SharedRows,
    TaskRun,
)
from dwa_core.project.marts.technical import technical_identity
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.configurations import RECORD_SOURCE
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.technical_columns import REJECTED_FIELDS
from dwa_core.warehouse.interfaces import FolderChanges

_MENTIONS: dict[str, list[tuple[type[Record], str]]] = {
    "source": [
        (File, "source"),
        (SharedRows, "source"),
        (Delivery, "source"),
        (RejectedRow, "source"),
        (Decision, "source"),
        (Progress, "name"),
    ],
    "object": [
        (Run, "object_name"),
        (RejectedRow, "object_name"),
        (Erasure, "object_name"),
        (ErasedKey, "object_name"),
    ],
    "group": [(Applied, "mapping_group"), (Run, "mapping_group"), (RejectedRow, "mapping_group")],
    "mart": [(TaskRun, "name"), (Progress, "name")],
    "task": [(TaskRun, "name"), (Progress, "name")],
    "check": [(CheckResult, "name"), (Progress, "name")],
}
"""For each kind of definition, these columns of the ledger hold its name."""


def following_renames(
    ledger: LedgerSql, project: Project, renames: Renames, first: Round, progress: list[Progress]
) -> Iterator[str | Statement]:
    """Give the statements that put the new names into rows, once the first round of renames is made."""
    names = renames.names
    for own in progress:
        seen = {_new_name(name, names): stamp for name, stamp in own.seen.items()}
        logs = [(*ref.renamed(names)[:2], stamp) for ref, stamp in own.taken_up.items()]
        values = {"inputs": own.inputs and packed(seen), "logs": own.logs and packed(logs)}
        if values != {"inputs": own.inputs, "logs": own.logs}:
            yield ledger.update(Progress, values, name=own.name)
    for ref, name in names.items():
        if not ref.owner:
            yield ledger.update(Epoch, {"name": name}, kind=ref.kind, name=ref.name)
            yield from (
                ledger.update(record, {column: name}, **{column: ref.name}) for record, column in _MENTIONS[ref.kind]
            )
    for ref, key in names.items():
        if ref.owner and ref.owner.kind == "source":
            yield from _following_field(ledger, first, ref.owner.renamed(names), ref.name, key)
    for published in (source for source in project.sources.values() if source.source.table):
        if (old := renames.former(published.source.ref)) != published.source.ref:
            synonym = project.settings.naming.ensemble_table("synonym", old.name)
            yield Statement(ledger.dialect.macros("snapshots").drop_synonym(synonym), "structure")
    yield from _record_sources(ledger, project, renames, first)


def moved_folders(moves: list[Move], names: Mapping[Ref, str], ledger: LedgerSql) -> FolderChanges | None:
    """Return what a round of renames does to the folders that hold Published rows."""
    moved = [move for move in moves if move.old.is_folder]
    # Only a source's own fields count: another source, or an object, may rename a column of the same name.
    keys = {
        move.definition: {
            ref.name: key for ref, key in names.items() if ref.owner and ref.owner.renamed(names) == move.definition
        }
        for move in moved
        if move.changes_identities
    }
    folders = [
        rewritten_folder(move.old, move.new, ledger.dialect, renamed=keys.get(move.definition)) for move in moved
    ]
    removed = {move.old.name for move in moved} - {move.new.name for move in moved}
    return FolderChanges(folders, sorted(removed)) if moved else None


def _new_name(name: str, names: Mapping[Ref, str]) -> str:
    """Return the new name of a source or a follow-up, which share their names."""
    return next((names[ref] for kind in ("source", "mart", "task", "check") if (ref := Ref(kind, name)) in names), name)


def _following_field(ledger: LedgerSql, first: Round, source: Ref, old: str, new: str) -> Iterator[str]:
    yield ledger.update(RejectedRow, {"field": new}, source=source.name, field=old)
    yield ledger.macros.remember_names(source.name)
    for column in ("fields_found", "fields_cut"):
        yield ledger.macros.replace_text(
            File.TABLE, column, as_atom([old])[1:-1], as_atom([new])[1:-1], source=source.name
        )
    for table in first.shapes[source].tables:
        if table.role[0] == "stored" and not table.is_folder:
            yield ledger.dialect.macros("ddl").replace_in(table, REJECTED_FIELDS, f",{old},", f",{new},")


def _record_sources(ledger: LedgerSql, project: Project, renames: Renames, first: Round) -> Iterator[str]:
    """Give the statements for the marts' columns that name a row's source."""
    set_value = ledger.dialect.macros("ddl").set_value
    for mart in (mart for mart in project.marts.values() if mart.hops and mart.ref in first.shapes):
        entity, own = mart.hops[0].entity, first.shapes[mart.ref].tables[0]
        sources = {renames.former(Ref("source", target.group.source)).name for target in project.targets_of(entity)}
        if (before := ", ".join(sorted(sources)) or renames.former(entity.ref).name) != mart.record_source:
            for column in (column for column in own.columns if column.identity == technical_identity(RECORD_SOURCE)):
                yield set_value(own, column.name, before, mart.record_source)
