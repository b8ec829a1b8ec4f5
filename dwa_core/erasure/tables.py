"""Erases keys from core and the ensemble, in place, and merges the versions that then no longer differ."""

from collections.abc import Iterable, Iterator, Sequence

from dwa_core.erasure.deployed import DeployedTables
from dwa_core.erasure.records import work_name
from dwa_core.frozen import frozen
from dwa_core.generate.searches import Searches
from dwa_core.generate.tables import Table
from dwa_core.ledger.ledger import Ledger
from dwa_core.project.resolve.erasing import KeyHolder
from dwa_core.project.resolve.resolved import Satellite
from dwa_core.project.spec.columns import Column


@frozen
class TableChange:
    """Says what to erase in one table, or in the current and past tables of a satellite."""

    holder: KeyHolder
    tables: list[Table]
    key: list[Column]
    """The columns that hold the erased key."""
    cleared: list[Column]
    found: str
    """A work table, with each key that is there, its token, and how many rows it has."""
    satellite: Satellite | None = None
    row_key: Sequence[Column] = ()
    """The key of the satellite's own object."""
    refilled: Sequence[Column] = ()
    """The cleared columns that a refresh calculates again. A value there is erased only for the keys of `new`."""
    new: Sequence[str] = ()
    """The erasures that the table has yet to be swept for."""
    query: str = ""
    """If this is given, it fills `found` with single versions, and `key` is the row's key with the version's start."""

    @property
    def row_match(self) -> Sequence[Column]:
        """Return the columns by which `found` tells the rows whose versions may merge."""
        return self.row_key if self.query else self.key

    @property
    def tokens(self) -> list[Column]:
        """Return the parts of the key that are replaced by a token."""
        return [self.key[place] for place in self.holder.tokens]

    @property
    def has_effect(self) -> bool:
        return bool(self.cleared or self.tokens)


def changes_of(deployed: DeployedTables, holder: KeyHolder) -> Iterator[TableChange]:
    """Yield the change of each table that has a holder's columns."""
    entity, row_key = holder.entity, deployed.key_of(holder.entity)
    tables = list(deployed.tables_of(entity.ref))
    core = next((table for _, table in tables if table.role == ("core",)), None)
    satellites = {
        past.name: (shape.table("current", *past.role[1:]) or core, past)
        for shape, past in tables
        if past.role[0] == "past"
    }
    taken = {table.name for pair in satellites.values() for table in pair if table}
    others = [[table] for _, table in tables if table.name not in taken]
    for own in (*([current, past] for current, past in satellites.values() if current), *others):
        # Of a satellite, the past table has just the columns that its group maps.
        columns = {
            column.name: column for column in own[-1].columns if not column.name.startswith("dwa_") or column in row_key
        }
        # Merged rows are worked out again from their satellites, unless something is paused.
        is_merged = own == [core] and deployed.paused and all(column.name in columns for column in holder.columns)
        if not (holder.concerns(columns) or is_merged):
            continue
        identifying = {column.name for column in (*filter(entity.identifies, entity.columns), *row_key)}
        sensitive = {name for name, classes in own[-1].classes.items() if classes.is_sensitive}
        cleared = [
            column
            for name, column in columns.items()
            if name not in identifying
            and (holder.clears == "all" or (holder.clears == "sensitive" and name in sensitive))
        ]
        satellite = Satellite("", (own[0].schema, own[0].name), own[-1].name, tuple(columns.values()), "", 0)
        key = [columns[column.name] for column in holder.columns]
        found = work_name(deployed.dialect, "keys")
        yield TableChange(holder, own, key, cleared, found, satellite if own[1:] else None, row_key)


def find_keys(ledger: Ledger, searches: Searches, changes: Sequence[TableChange]) -> dict[str, int]:
    """Fill the changes' work tables. Return, for each that has any key, how many of those are not yet erased."""
    sql, work_table = ledger.dialect.macros("erasure"), ledger.dialect.d.work_table
    work = [
        work_table(change.found, change.query or sql.found_keys(change, searches.in_columns(change.holder, change.key)))
        for change in changes
    ]
    rows = ledger.session.query(sql.count_keys(changes), work) if changes else []
    return {changes[row["number"]].found: row["unerased"] for row in rows if row["key_count"]}


def erase_statements(ledger: Ledger, changes: Iterable[TableChange]) -> Iterator[str]:
    """Yield the statements of these changes. Tokens come last, as the others find their rows by the keys."""
    sql, own = ledger.dialect.macros("erasure"), list(changes)
    clearing = [change for change in own if change.cleared]
    yield from (sql.clear_rows(table, change, change.cleared, []) for change in clearing for table in change.tables)
    for change in clearing:
        if satellite := change.satellite:
            yield from (sql.extend_versions(table, satellite, change.row_key, change) for table in change.tables)
            yield sql.drop_merged_versions(satellite, change.row_key, change)
    yield from (
        sql.clear_rows(table, change, [], change.tokens) for change in own if change.tokens for table in change.tables
    )
