"""Erases keys from the marts in place. A refresh would not reach the versions that only a dimension has.

A mart's values are found in three ways: by a column that has the key, by who has ever had each value, and by
running the mart's query before and after. An origin is a column of core or Published that a mart's column comes from.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

from dwa_core.erasure.deployed import DeployedTables
from dwa_core.erasure.recording import new_tokens
from dwa_core.erasure.records import work_name
from dwa_core.erasure.tables import TableChange, erase_statements, find_keys
from dwa_core.erasure.untold import UntoldValues, published_origin
from dwa_core.frozen import frozen
from dwa_core.generate.dialect import tokens_in
from dwa_core.generate.searches import Searches
from dwa_core.generate.tables import Table
from dwa_core.ledger.ledger import Ledger
from dwa_core.project.marts.resolved import Formula, Mart, Origin, OutputColumn, TechnicalColumn
from dwa_core.project.resolve.erasing import ErasureReach, KeyHolder, KeyList
from dwa_core.project.resolve.handovers import holders_of
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.columns import Column
from dwa_core.warehouse.interfaces import WarehouseError

if TYPE_CHECKING:
    from dwa_core.erasure.provenance import Provenance


@frozen
class ErasedOrigins:
    """Says which origins hold one list's keys, and which are erased with them."""

    holders: list[tuple[KeyHolder, tuple[Origin, ...]]]
    cleared: set[Origin]
    of_referring: set[Origin]
    """The origins that are cleared in the rows which only refer to a key."""
    of_person: set[Origin]
    """The origins that are cleared in the key's own rows."""
    owners: dict[Origin, set[tuple[Origin, ...]]]
    """For each cleared origin, the keys in its row that it is erased by. An empty one stands for any other cause."""

    def lost_with(self, holder: KeyHolder) -> set[Origin]:
        """Return the origins that a mart's row loses if it has an erased key in a copy of this holder's columns."""
        # Another row of the same object has the same origins as the erased one, but its values are its own.
        if holder.is_peer:
            return self.of_referring if holder.clears == "sensitive" else set()
        return self.of_person if holder.clears == "nothing" else self.cleared

    @property
    def erased(self) -> set[Origin]:
        """Return the origins that become NULL or a token."""
        return self.cleared | {parts[place] for holder, parts in self.holders for place in holder.tokens}


def core_origin(holder: KeyHolder, column: Column) -> Origin:
    return Origin("core", holder.entity.name, column.name)


def _formulas(mart: Mart) -> list[tuple[Column, Formula | None]]:
    """List the columns that come from a row of a mart's source, each with any formula that fills it."""
    outputs: list[OutputColumn | TechnicalColumn] = [*mart.key, *mart.values, *mart.carried]
    return [(output.column, output.formula) for output in outputs]


def origins_of(project: Project) -> dict[str, dict[str, set[Origin]]]:
    """Return the origins of each column of each mart, followed through any other marts."""
    found: dict[str, dict[str, set[Origin]]] = {}
    for mart in project.marts.values():
        found[mart.name] = own = {}
        for column, formula in _formulas(mart):
            direct = [origin for term in (formula.terms if formula else ()) for origin in term.origins]
            own[column.name] = {
                origin
                for read in direct
                for origin in (found.get(read.table, {}).get(read.column, ()) if read.layer == "mart" else [read])
            }
        for technical in mart.technical:
            if technical.hashed:
                own[technical.column.name] = {
                    origin for output in technical.hashed for origin in own[output.column.name]
                }
    return found


def copied_columns(project: Project) -> dict[str, set[str]]:
    """Return, for each mart, the columns that copy their origin with no calculation."""
    found: dict[str, set[str]] = {}
    for mart in project.marts.values():
        calculated = set()
        if mart.query:
            from dwa_core.erasure.provenance import calculated_columns

            calculated = calculated_columns(mart, project)
        with_fallback = {own.column.name for own in mart.carried if own.fallback}
        found[mart.name] = {
            column.name
            for column, formula in _formulas(mart)
            if formula and not formula.text and column.name not in with_fallback
            for term in formula.terms
            if term.name not in calculated
            and all(origin.column in found.get(origin.table, ()) for origin in term.origins if origin.layer == "mart")
        }
    return found


def erased_origins(reach: ErasureReach, keys: KeyList) -> ErasedOrigins:
    """Work out which origins the erasure of one list of keys changes."""
    holders = [holder for holder in reach.holders if holder.keys == keys]
    rules = [rule for rule in reach.rules if rule.holder.keys == keys]
    in_core = [(holder, tuple(core_origin(holder, column) for column in holder.columns)) for holder in holders]
    in_published = [
        (rule.holder, tuple(published_origin(rule.source, field) for field in rule.key_fields))
        for rule in rules
        if len(rule.key_fields) == len(rule.key)
    ]
    cleared = [(holder, core_origin(holder, column)) for holder in holders for column in reach.cleared_by(holder)]
    cleared += [(rule.holder, published_origin(rule.source, field)) for rule in rules for field in rule.cleared]
    of_referring = {origin for holder, origin in cleared if holder.clears == "sensitive"}
    of_person = {origin for holder, origin in cleared if holder.clears == "all"}
    owners: dict[Origin, set[tuple[Origin, ...]]] = {}
    for origin, parts in _owners(reach, keys):
        owners.setdefault(origin, set()).add(parts)
    return ErasedOrigins([*in_core, *in_published], set(owners), of_referring, of_person, owners)


def _owners(reach: ErasureReach, keys: KeyList) -> Iterator[tuple[Origin, tuple[Origin, ...]]]:
    """Yield each cleared origin with each key in its row that it is erased by, or with none if the row lacks that."""
    for holder in (holder for holder in reach.holders if holder.keys == keys):
        parts = tuple(core_origin(holder, column) for column in holder.columns)
        yield from ((core_origin(holder, column), parts) for column in reach.cleared_by(holder))
    for rule in (rule for rule in reach.rules if rule.holder.keys == keys):
        is_plain = not any(value.calculation for value in rule.key) and len(rule.key_fields) == len(rule.key)
        parts = tuple(published_origin(rule.source, field) for field in rule.key_fields if is_plain)
        yield from ((published_origin(rule.source, field), parts) for field in rule.cleared)
    for copy in (copy for copy in reach.copies if copy.rule.holder.keys == keys):
        entity = copy.target.entity
        # A value that a row can keep is still its owner's only if the row cannot pass to another.
        is_kept = copy.column in copy.target.keeping
        holders = [own for own in holders_of(reach, copy) if not is_kept or set(own.columns) <= set(entity.key)]
        parts = tuple(core_origin(holder, column) for holder in holders[:1] for column in holder.columns)
        yield Origin("core", entity.name, copy.column.name), parts


def _shows(key: Sequence[Column], parts: Sequence[Origin], companions: Collection[tuple[Origin, str]]) -> bool:
    """Return whether some columns show the parts of a key that are in the same row as a value."""
    return all((part, column.name) in companions for part, column in zip(parts, key, strict=False))


class MartErasure:
    """Makes the statements that erase the listed keys from some marts."""

    def __init__(self, ledger: Ledger, searches: Searches, deployed: DeployedTables, marts: Sequence[Mart]) -> None:
        self._ledger, self._searches, self._deployed, self._marts = ledger, searches, deployed, marts
        self._origins = origins_of(searches.reach.project) if marts else {}
        self._copied = copied_columns(searches.reach.project) if marts else {}
        self._untold = UntoldValues(ledger, searches, deployed)

    @cached_property
    def _provenance(self) -> "Provenance":
        from dwa_core.erasure.provenance import Provenance

        return Provenance(self._searches.reach.project)

    def changes(self) -> Iterator[TableChange]:
        """Yield a change for each set of a table's columns that can hold an erased key."""
        return (change for _, change in self._changes_by_mart())

    def _changes_by_mart(self) -> Iterator[tuple[Mart, TableChange]]:
        for keys in self._searches.lists:
            reached = erased_origins(self._searches.reach, keys)
            for mart in self._marts:
                for _, table in self._deployed.tables_of(mart.ref):
                    yield from ((mart, change) for change in self._of_table(mart, table, reached))

    def by_key(self, new: Sequence[str], *, doubts_published: bool = False) -> tuple[list[str], bool]:
        """Return the statements for the rows that have an erased key, and whether any of them changes anything.

        What was calculated from erased values, as a hash or a default is, stays: to clear it again would cost its
        version the key. It goes only for the erasures that are `new`, and if it is of a Published that is in doubt.
        """
        changes = [
            replace(change, refilled=self._refilled(mart, change, doubts_published), new=new)
            for mart, change in self._changes_by_mart()
        ]
        found = find_keys(self._ledger, self._searches, changes)
        statements = erase_statements(self._ledger, (change for change in changes if found.get(change.found)))
        return list(statements), any(found.values())

    def _refilled(self, mart: Mart, change: TableChange, doubts_published: bool) -> list[Column]:
        origins = self._origins[mart.name]
        return [
            column
            for column in change.cleared
            if column.name not in self._copied[mart.name]
            and not (doubts_published and any(origin.layer == "published" for origin in origins[column.name]))
        ]

    def by_value(self, values: Mapping[Origin, Sequence[str]]) -> Iterator[str]:
        """Yield the statements for the values that no one else had. `values` has their queries, by origin."""
        if not values:
            return
        for mart in filter(self._has_own_versions, self._marts):
            origins, copied = self._origins[mart.name], self._copied[mart.name]
            for _, table in self._deployed.tables_of(mart.ref):
                told = self._told_by_keys(mart, table)
                for column in table.columns:
                    yield from self._untold.by_value(
                        table,
                        column,
                        origins.get(column.name, ()),
                        values,
                        is_key=any(part.name == column.name for part in mart.key_columns),
                        is_copy=column.name in copied,
                        told_by=told.get(column.name, []),
                    )

    def by_row(self, new: Sequence[str]) -> Iterator[str]:
        """Yield the statements for the values that a row had from the keys of these erasures, and from no one else.

        They are for the versions that say which row of core a value is from, but not whose that row then was.
        """
        for mart in filter(self._has_own_versions, self._marts if new else ()):
            for _, table in self._deployed.tables_of(mart.ref):
                for column, origin, row_key in self._untold_columns(mart, table):
                    if row_key:
                        is_copy = column.name in self._copied[mart.name]
                        yield from self._untold.by_row(table, column, origin, row_key, new, is_copy)

    def untraceable(self) -> Iterator[tuple[Mart, list[str]]]:
        """Yield each dimension with the columns of which its past versions say neither the owner nor the row."""
        for mart in filter(self._has_own_versions, self._marts):
            tables = (table for _, table in self._deployed.tables_of(mart.ref) if table.role == ("mart",))
            names = (column.name for table in tables for column, _, key in self._untold_columns(mart, table) if not key)
            if columns := list(dict.fromkeys(names)):
                yield mart, columns

    def _untold_columns(self, mart: Mart, table: Table) -> Iterator[tuple[Column, Origin, list[Column]]]:
        """Yield each column whose owner no key tells, with an erased origin and any columns with its row's key."""
        reach = self._searches.reach
        cleared = {origin for keys in self._searches.lists for origin in erased_origins(reach, keys).cleared}
        companions = {} if mart.ref in self._deployed.paused else self._provenance.of(mart)
        told, stored = self._told_by_keys(mart, table), {column.name for column in mart.state_columns}
        copies = [column for column in table.columns if column.name in self._copied[mart.name]]
        for column in (column for column in table.columns if column.name in stored - told.keys()):
            for origin in sorted(self._origins[mart.name][column.name] & cleared):
                beside = companions.get(column.name, {}).get(origin, set())
                parts = reach.project.entities[origin.table].key if origin.layer == "core" else ()
                shown = [
                    [own for own in copies if (replace(origin, column=part.name), own.name) in beside] for part in parts
                ]
                is_shown = all(shown) and all(part.name != column.name for part in mart.key_columns)
                yield column, origin, [first for first, *_ in shown] if is_shown else []

    def _told_by_keys(self, mart: Mart, table: Table) -> dict[str, list[Column]]:
        """Return, for each column that has them, the columns of the keys that say whose its value is.

        Such a value is erased only by those, as another member may have had it in a version that core no longer has.
        """
        if mart.ref in self._deployed.paused:
            return {}
        reach, doubtful = self._searches.reach, set[str]()
        companions, told = self._provenance.of(mart), dict[str, dict[Column, None]]()
        for keys in self._searches.lists:
            reached = erased_origins(reach, keys)
            changes = list(self._of_table(mart, table, reached))
            for name, origins in self._origins[mart.name].items():
                for origin in origins & reached.erased:
                    beside = companions.get(name, {}).get(origin, set())
                    clearing = [change.key for change in changes if any(own.name == name for own in change.cleared)]
                    for parts in reached.owners.get(origin, [()]):
                        key = next((own for own in clearing if parts and _shows(own, parts, beside)), [])
                        told.setdefault(name, {}).update(dict.fromkeys(key))
                        doubtful |= set() if key else {name}
        return {name: list(key) for name, key in told.items() if name not in doubtful}

    def by_difference(self) -> Iterator[str]:
        """Yield the statements that erase what a dimension's query no longer gives once core is erased.

        Nothing else says whose a number or a calculated text is. This first saves each query's present result.
        """
        dialect, sql = self._ledger.dialect, self._ledger.dialect.macros("erasure")
        reached = [erased_origins(self._searches.reach, keys) for keys in self._searches.lists]
        erased = {origin for origins in reached for origin in origins.erased}
        # A row may copy these from the erased one that it refers to, as its manager's name, so no key tells them apart.
        of_peers = {
            origin
            for origins in reached
            if any(own.is_peer for own, _ in origins.holders)
            for origin in origins.of_person
        }
        keyless = {mart.name for keys in self._searches.lists for mart in self._without_key(keys)}
        for mart in (mart for mart in self._marts if mart.query and mart.spec.kind == "dimension"):
            names = {name for name, origins in self._origins[mart.name].items() if origins & erased}
            by_key = {name for name in self._copied[mart.name] if not self._origins[mart.name][name] & of_peers}
            names -= set() if mart.name in keyless else by_key
            tokens = [column for column in mart.key_columns if column.name in names and tokens_in(column.type)]
            stored: list[OutputColumn | TechnicalColumn] = [*mart.values, *mart.carried]
            outputs = [output for output in stored if output.column.name in names]
            if not (tokens or outputs):
                continue
            before = work_name(dialect, "before")
            try:
                self._ledger.session.query(
                    sql.count_rows(before), [dialect.d.work_table(before, sql.result(mart, outputs))]
                )
            except WarehouseError:
                # Its next refresh fails too, and the erasure stays unfinished for as long.
                continue
            changed = sql.changed_members(mart, outputs, before, *new_tokens(1))
            for _, table in self._deployed.tables_of(mart.ref):
                has = {column.name for column in table.columns}
                cleared = [output.column for output in outputs if output.column.name in has]
                if (cleared or tokens) and all(column.name in has for column in mart.key_columns):
                    yield sql.clear_members(table, mart.key_columns, cleared, tokens, changed)

    def _has_own_versions(self, mart: Mart) -> bool:
        """Return whether a mart is a dimension that may be the only copy of a version."""
        if mart.spec.kind != "dimension" or not any(self._deployed.tables_of(mart.ref)):
            return False
        if mart.ref in self._deployed.paused:
            return True  # Its tables may be those of another definition.
        any_kept = self._ledger.dialect.macros("dimensions").any_kept
        return bool(mart.query or (mart.may_keep_versions and self._ledger.session.query(any_kept(mart))))

    def _without_key(self, keys: KeyList) -> Iterator[Mart]:
        """Yield the dimensions that may be the only copy of an erased value, and have no column with the key."""
        reached = erased_origins(self._searches.reach, keys)
        for mart in self._marts:
            tables = [table for _, table in self._deployed.tables_of(mart.ref) if table.role == ("mart",)]
            is_keyed = any(change for table in tables for change in self._of_table(mart, table, reached))
            has_erased = any(own & reached.erased for own in self._origins[mart.name].values())
            if has_erased and not is_keyed and self._has_own_versions(mart):
                yield mart

    def _of_table(self, mart: Mart, table: Table, reached: ErasedOrigins) -> Iterator[TableChange]:
        origins, own_key = self._origins[mart.name], {column.name for column in mart.key_columns}
        # A column that is worked out from a key, as its remainder is, may equal another key by chance.
        plain = [column for column in table.columns if column.name in self._copied[mart.name]]
        seen = set()
        for holder, parts in reached.holders:
            lost = reached.lost_with(holder)
            for key in product(
                *([column for column in plain if part in origins.get(column.name, ())] for part in parts)
            ):
                cleared = [
                    column
                    for column in table.columns
                    if origins.get(column.name, set()) & lost and column not in key and column.name not in own_key
                ]
                change = TableChange(holder, [table], list(key), cleared, work_name(self._ledger.dialect, "keys"))
                if change.has_effect and (key, bool(cleared)) not in seen:
                    seen.add((key, bool(cleared)))
                    yield change
