"""Checks a source's stored rows against the ledger's counts, and removes those that are read again."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from dwa_core.generate.tables import StoredLevel, Table
from dwa_core.ledger.contents import Content, as_read
from dwa_core.ledger.ledger import Ledger, LedgerSql, in_parts
from dwa_core.ledger.records import File, RejectedRow, SharedRows
from dwa_core.project.resolve.published import Published
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.source import LIST
from dwa_core.publish.deliveries import content_of, origins_of
from dwa_core.warehouse.interfaces import Folder, FolderChanges, WarehouseError

_CONTENTS_PER_QUERY = 5_000


def incomplete_contents(ledger: Ledger, source: str, tables: Iterable[Table], contents: Iterable[Content]) -> set[int]:
    """Return the contents that lack some of the rows that were read from them. `tables` are their source's."""
    levels = [table for table in tables if table.role[0] == "stored"]
    parts = in_parts(list({content.id: content for content in contents}.values()), _CONTENTS_PER_QUERY)
    return {content_id for part in parts for content_id in _incomplete(ledger, source, levels, part)}


def incomplete_files(ledger: Ledger, tables: Iterable[Table], files: Sequence[File]) -> list[File]:
    """List those of one source's files that lack rows in Published."""
    origins = origins_of(files)
    contents = (content_of(file, origins) for file in files)
    missing = incomplete_contents(ledger, files[0].source, tables, contents) if files else ()
    return [file for file in files if file.content_id in missing]


def _incomplete(ledger: Ledger, source: str, levels: list[Table], contents: Sequence[Content]) -> set[int]:
    count, found, ids = ledger.dialect.macros("published").count_stored, set(), [content.id for content in contents]
    expected: dict[object, Mapping[int, int | None]] = {
        levels[0].role[1]: {content.id: content.rows_read for content in contents}
    }
    try:
        for table in levels:
            sizes = [column for column in table.columns if column.identity.endswith(LIST)]
            query = count(source, StoredLevel.of(table), sizes, as_read(contents))
            rows = {row["content_id"]: row for row in ledger.session.query(query)}
            wanted = expected.get(table.role[1], {})
            found |= {
                content_id
                for content_id in ids
                if rows.get(content_id, {}).get("row_count", 0) < (wanted.get(content_id) or 0)
            }
            for number, size in enumerate(sizes):
                expected[Ref("column", size.identity, table.owner)] = {
                    content_id: row[f"size_{number}"] for content_id, row in rows.items()
                }
    except WarehouseError:
        # One file that is missing or damaged fails the query for all, so they are halved until it stands alone.
        if not ledger.dialect.can.keeps_files:
            raise
        if len(ids) == 1:
            return set(ids)
        halves = in_parts(contents, (len(ids) + 1) // 2)
        return {content_id for half in halves for content_id in _incomplete(ledger, source, levels, half)}
    return found


def forgetting(
    ledger: LedgerSql, published: Published, content_ids: Collection[int], files: Iterable[File]
) -> tuple[list[str], FolderChanges | None]:
    """Return the statements, and the changes to files, that take contents out of Published.

    `files` are all of the source's. Rows that another of those shares stay, until that goes too.
    """
    if not (ids := sorted(content_ids)):
        return [], None
    unused, used = set(ids), set[int]()
    for file in (candidate for candidate in files if not candidate.is_discarded):
        (unused if file.content_id in content_ids else used).update([file.content_id, *file.shares_with])
    source, levels, gone = published.source.name, published.levels.values(), sorted(unused - used)
    statements = [ledger.delete(record, source=source, content_id=ids) for record in (RejectedRow, SharedRows)]
    if ledger.dialect.can.keeps_files:
        removed = [f"{level.stored}/{content_id}.parquet" for level in levels for content_id in gone]
        return statements, FolderChanges(removed=removed)
    delete = ledger.dialect.macros("published").delete_stored
    return statements + [delete(level, gone) for level in levels if gone], None


def folders_of(published: Published) -> list[Folder]:
    """Return a source's folders as they are to stay."""
    return [Folder(level.stored, published.records.stored, level.stored) for level in published.levels.values()]
