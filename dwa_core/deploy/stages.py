"""Runs the stages that come before the rest of a deploy: lost marts, renames, and widenings with no rollback.

Each is committed with what the ledger remembers of its tables. Until the deploy ends, no project counts as deployed,
so no other work can write.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from dwa_core.deploy.comparison import Comparison
from dwa_core.deploy.existing import ExistingTables
from dwa_core.deploy.renamed_records import following_renames, moved_folders
from dwa_core.deploy.renames import moving
from dwa_core.deploy.stamps import packed_shape
from dwa_core.deploy.widening import Widening, filling_stand_ins, stand_in, swapping_in
from dwa_core.generate.ddl import Ddl
from dwa_core.generate.statements import Statement
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.lost_tables import can_be_made_again
from dwa_core.ledger.records import Definition, Epoch, Header, Progress
from dwa_core.ledger.shapes import Shape
from dwa_core.project.spec.refs import PROJECT, Ref


def stopping(ledger: Ledger) -> list[str]:
    """Return the statements that let no writer start, and then stop those that have. So none gets between them."""
    return [ledger.update(Header, {"fingerprint": ""}), ledger.macros.stop_writers()]


def remake_lost_marts(ledger: Ledger, chosen: Collection[Ref]) -> None:
    """Make an empty table for each chosen mart whose own was dropped from outside, for its rebuild to fill.

    A dimension on a query is left as it is, as only a backup has its versions.
    """
    existing = ExistingTables(ledger.session, ledger.dialect)
    for definition in ledger.read(Definition, kind="mart"):
        if definition.ref not in chosen or not definition.shape:
            continue
        shape = Shape.model_validate_json(definition.shape)
        if not can_be_made_again(shape):
            continue
        if lost := [table for table in shape.tables if table.role[0] in ("mart", "masked") and not existing.has(table)]:
            # The stamp goes first, so that after a crash no refresh takes the empty table to be up to date.
            unfinished = ledger.replace([replace(definition, stamp=None)])
            ledger.commit([*stopping(ledger), *unfinished], ledger.claim(PROJECT))
            ledger.commit(Ddl(ledger.dialect).statements(lost), ledger.claim(PROJECT))


def rename(ledger: Ledger, comparison: Comparison) -> list[Ref]:
    """Make the renames, and return the definitions that they concern."""
    renames, dialect, stored = comparison.renames, ledger.dialect, comparison.stored
    # A definition that was paused before it was ever deployed has a row, but nothing to keep.
    waiting = [ref for ref, definition in stored.items() if not definition.shape]
    for number, own in enumerate(renames.rounds):
        existing, is_first = ExistingTables(ledger.session, dialect), number == 0
        views = [move.new for move in own.moves if move.new.query and not dialect.can.binds_views]
        rows = [
            (ref.kind, renames.former(ref).name if is_first else ref.name, ref.name, packed)
            for ref, shape in own.shapes.items()
            if (packed := packed_shape(shape)) != stored[renames.former(ref)].shape
            or ref != renames.former(ref)
            or not is_first
        ]
        statements: list[str | Statement] = [
            *stopping(ledger),
            *moving(own.moves, dialect, existing if dialect.can.ddl_commits else None),
            *existing.grants_on(views),
            *(ledger.delete_named(record, waiting) for record in (Definition, Epoch) if is_first),
            *(following_renames(ledger, comparison.project, renames, own, ledger.read(Progress)) if is_first else ()),
            *([ledger.macros.rename_definitions(rows)] if rows else []),
        ]
        ledger.commit(statements, ledger.claim(PROJECT), folders=moved_folders(own.moves, renames.names, ledger))
    moved = (move.definition for own in renames.rounds for move in own.moves)
    return list(dict.fromkeys([*(ref for ref in renames.shapes if ref != renames.former(ref)), *moved]))


def widen_aside(ledger: Ledger, comparison: Comparison, widenings: Sequence[Widening]) -> None:
    """Make tables again with wider columns, on an engine whose DDL commits.

    The ledger learns that the rows are in stand-ins before a table is touched, so a crash cannot lose them.
    """
    tables, definitions = {widening.new.full_name: widening.new for widening in widenings}, []
    for ref, shape in comparison.deployed.items():
        if aside := [table.full_name for table in shape.tables if table.full_name in tables]:
            after = shape.with_tables(tables.get(table.full_name, table) for table in shape.tables)
            definitions.append(
                replace(comparison.definitions[ref], shape=packed_shape(after.model_copy(update={"aside": aside})))
            )
    ledger.commit(stopping(ledger), ledger.claim(PROJECT))
    ledger.commit([*filling_stand_ins(widenings, ledger.dialect), *ledger.replace(definitions)], ledger.claim(PROJECT))
    finish_widening(ledger)


def finish_widening(ledger: Ledger) -> None:
    """Make those tables again whose rows wait in stand-ins, whatever the project now says."""
    shapes = {
        definition: Shape.model_validate_json(definition.shape)
        for definition in ledger.read(Definition)
        if definition.shape
    }
    if not (tables := [table for shape in shapes.values() for table in shape.tables if table.full_name in shape.aside]):
        return
    others = [table for shape in shapes.values() for table in shape.tables]
    done = [
        replace(definition, shape=packed_shape(shape.model_copy(update={"aside": []})))
        for definition, shape in shapes.items()
        if shape.aside
    ]
    ledger.commit([*swapping_in(tables, others, ledger.dialect), *ledger.replace(done)], ledger.claim(PROJECT))
    ledger.commit(Ddl(ledger.dialect).drop(map(stand_in, tables)))
