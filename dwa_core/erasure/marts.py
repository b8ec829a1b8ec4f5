"""Erases keys from the marts in place. A refresh would not reach the versions that only a dimension has.

A mart's values are found in three ways: by a column that has the key, by being values that no one else has, and by
running the mart's query before and after. An origin is a column of core or Published that a mart's column comes from.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from dwa_core.erasure.deployed import DeployedTables
from dwa_core.erasure.recording import new_tokens
from dwa_core.erasure.records import work_name
from dwa_core.erasure.tables import TableChange, erase_statements, find_keys
from dwa_core.frozen import frozen
from dwa_core.generate.dialect import tokens_in
from dwa_core.generate.searches import Searches
from dwa_core.generate.tables import Table
from dwa_core.ledger.ledger import Ledger
from dwa_core.project.marts.resolved import Mart, Origin, OutputColumn, TechnicalColumn
from dwa_core.project.resolve.erasing import ErasureReach, KeyHolder, KeyList
from dwa_core.project.resolve.handovers import holders_of
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.published import Field
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.source import dotted
from dwa_core.project.spec.types import VARCHAR
from dwa_core.warehouse.interfaces import WarehouseError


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
        return self.cleared | {parts[place] for each, parts in self.holders for place in each.tokens}


def core_origin(holder: KeyHolder, column: Column) -> Origin:
    return Origin("core", holder.entity.name, column.name)


def published_origin(source: str, field: Field) -> Origin:
    return Origin("published", f"{source}.{dotted(field.level)}" if field.level else source, field.key)


def origins_of(project: Project) -> dict[str, dict[str, set[Origin]]]:
    """Return the origins of each column of each mart, followed through any other marts."""
    found: dict[str, dict[str, set[Origin]]] = {}
    for mart in project.marts.values():
        found[mart.name] = own = {}
        formulas = [(each.column, each.formula) for each in (*mart.key, *mart.values)]
        for column, formula in (*formulas, *((each.column, each.formula) for each in mart.carried)):
            direct = [origin for term in (formula.terms if formula else ()) for origin in term.origins]
            own[column.name] = {
                origin
                for each in direct
                for origin in (found.get(each.table, {}).get(each.column, ()) if each.layer == "mart" else [each])
            }
        for technical in mart.technical:
            if technical.hashed:
                own[technical.column.name] = {origin for each in technical.hashed for origin in own[each.column.name]}
    return found


def copied_columns(project: Project) -> dict[str, set[str]]:
    """Return, for each mart, the columns that copy their origin with no calculation."""
    found: dict[str, set[str]] = {}
    for mart in project.marts.values():
        calculated = set()
        if mart.query:
            from dwa_core.erasure.provenance import calculated_columns

            calculated = calculated_columns(mart, project)
        found[mart.name] = {
            each.column.name
            for each in (*mart.key, *mart.values)
            if not each.formula.text
            for term in each.formula.terms
            if term.name not in calculated
            and all(origin.column in found.get(origin.table, ()) for origin in term.origins if origin.layer == "mart")
        }
    return found


def erased_origins(reach: ErasureReach, keys: KeyList) -> ErasedOrigins:
    """Work out which origins the erasure of one list of keys changes."""
    holders, rules = [e for e in reach.holders if e.keys == keys], [e for e in reach.rules if e.holder.keys == keys]
    in_core = [(each, tuple(core_origin(each, column) for column in each.columns)) for each in holders]
    in_published = [
        (each.holder, tuple(published_origin(each.source, field) for field in each.key_fields))
        for each in rules
        if len(each.key_fields) == len(each.key)
    ]
    cleared = [(each, core_origin(each, column)) for each in holders for column in reach.cleared_by(each)]
    cleared += [(each.holder, published_origin(each.source, field)) for each in rules for field in each.cleared]
    of_referring = {origin for holder, origin in cleared if holder.clears == "sensitive"}
    of_person = {origin for holder, origin in cleared if holder.clears == "all"}
    owners: dict[Origin, set[tuple[Origin, ...]]] = {}
    for origin, parts in _owners(reach, keys):
        owners.setdefault(origin, set()).add(parts)
    return ErasedOrigins([*in_core, *in_published], set(owners), of_referring, of_person, owners)


def _owners(reach: ErasureReach, keys: KeyList) -> Iterator[tuple[Origin, tuple[Origin, ...]]]:
    """Yield each cleared origin with each key in its row that it is erased by, or with none if the row lacks that."""
    for holder in (each for each in reach.holders if each.keys == keys):
        parts = tuple(core_origin(holder, column) for column in holder.columns)
        yield from ((core_origin(holder, column), parts) for column in reach.cleared_by(holder))
    for rule in (each for each in reach.rules if each.holder.keys == keys):
        is_plain = not any(value.calculation for value in rule.key) and len(rule.key_fields) == len(rule.key)
        parts = tuple(published_origin(rule.source, field) for field in rule.key_fields if is_plain)
        yield from ((published_origin(rule.source, field), parts) for field in rule.cleared)
    for copy in (each for each in reach.copies if each.rule.holder.keys == keys):
        entity = copy.target.entity
        # A value that a row can keep is still its owner's only if the row cannot pass to another.
        is_kept = copy.column in copy.target.keeping
        holders = [own for own in holders_of(reach, copy) if not is_kept or set(own.columns) <= set(entity.key)]
        parts = tuple(core_origin(holder, column) for holder in holders[:1] for column in holder.columns)
        yield Origin("core", entity.name, copy.column.name), parts


class UniqueValues:
    """Erases the values that only the erased keys had, from rows that do not say whose they are.

    The values of each origin go into a work table when they are first needed.
    """

    def __init__(self, ledger: Ledger, queries: Mapping[Origin, Sequence[str]]) -> None:
        self._ledger, self._queries, self._staged = ledger, queries, dict[str, str]()

    def clearing(
        self, table: Table, column: Column, origins: Collection[Origin], *, is_key: bool, told_by: Sequence[Column] = ()
    ) -> Iterator[str]:
        """Yield the statements that erase them from a column. In a key, each becomes a token.

        The rows that have all columns of `told_by` do say whose they are, and are left out.
        """
        dialect, sql = self._ledger.dialect, self._ledger.dialect.macros("erasure")
        # Two people's numbers are too often the same for one to be told by them.
        is_telling = column.type == VARCHAR or column.type.has_day
        for query in (each for origin in sorted(origins) if is_telling for each in self._queries.get(origin, ())):
            if query not in self._staged:
                self._staged[query] = name = work_name(dialect, "values")
                stage = dialect.d.work_table(name, sql.with_tokens(query, *new_tokens(1)))
                self._ledger.session.query(sql.count_rows(name), [stage])
            yield sql.clear_values(table, column, self._staged[query], is_key, told_by)


def _shows(key: Sequence[Column], parts: Sequence[Origin], companions: Collection[tuple[Origin, str]]) -> bool:
    """Return whether some columns show the parts of a key that are in the same row as a value."""
    return all((part, column.name) in companions for part, column in zip(parts, key, strict=False))


class MartErasure:
    """Makes the statements that erase the listed keys from some marts."""

    def __init__(self, ledger: Ledger, searches: Searches, deployed: DeployedTables, marts: Sequence[Mart]) -> None:
        self._ledger, self._searches, self._deployed, self._marts = ledger, searches, deployed, marts
        self._origins = origins_of(searches.reach.project) if marts else {}
        self._copied = copied_columns(searches.reach.project) if marts else {}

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
        statements = erase_statements(self._ledger, (each for each in changes if found.get(each.found)))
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
        own = UniqueValues(self._ledger, values)
        for mart in filter(self._has_own_versions, self._marts):
            key = {each.name for each in mart.key_columns}
            for _, table in self._deployed.tables_of(mart.ref):
                told = self._told_by_keys(mart, table)
                for column in table.columns:
                    origins, told_by = self._origins[mart.name].get(column.name, ()), told.get(column.name, [])
                    yield from own.clearing(table, column, origins, is_key=column.name in key, told_by=told_by)

    def _told_by_keys(self, mart: Mart, table: Table) -> dict[str, list[Column]]:
        """Return, for each column that has them, the columns of the keys that say whose its value is.

        Such a value is erased only by those, as another member may have had it in a version that core no longer has.
        """
        from dwa_core.erasure.provenance import Provenance

        if mart.ref in self._deployed.paused:
            return {}
        reach, doubtful = self._searches.reach, set[str]()
        companions, told = Provenance(reach.project).of(mart), dict[str, dict[Column, None]]()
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
        erased = {origin for each in reached for origin in each.erased}
        # A row may copy these from the erased one that it refers to, as its manager's name, so no key tells them apart.
        of_peers = {
            origin for each in reached if any(own.is_peer for own, _ in each.holders) for origin in each.of_person
        }
        keyless = {each.name for keys in self._searches.lists for each in self.without_key(keys)}
        for mart in (each for each in self._marts if each.query and each.spec.kind == "dimension"):
            names = {name for name, origins in self._origins[mart.name].items() if origins & erased}
            by_key = {name for name in self._copied[mart.name] if not self._origins[mart.name][name] & of_peers}
            names -= set() if mart.name in keyless else by_key
            tokens = [each for each in mart.key_columns if each.name in names and tokens_in(each.type)]
            stored: list[OutputColumn | TechnicalColumn] = [*mart.values, *mart.carried]
            outputs = [each for each in stored if each.column.name in names]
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
                has = {each.name for each in table.columns}
                cleared = [each.column for each in outputs if each.column.name in has]
                if (cleared or tokens) and all(each.name in has for each in mart.key_columns):
                    yield sql.clear_members(table, mart.key_columns, cleared, tokens, changed)

    def _has_own_versions(self, mart: Mart) -> bool:
        """Return whether a mart is a dimension that may be the only copy of a version."""
        if mart.spec.kind != "dimension" or not any(self._deployed.tables_of(mart.ref)):
            return False
        if mart.ref in self._deployed.paused:
            return True  # Its tables may be those of another definition.
        any_kept = self._ledger.dialect.macros("dimensions").any_kept
        return bool(mart.query or (mart.may_keep_versions and self._ledger.session.query(any_kept(mart))))

    def without_key(self, keys: KeyList) -> Iterator[Mart]:
        """Yield the dimensions that may be the only copy of an erased value, and have no column with the key."""
        reached = erased_origins(self._searches.reach, keys)
        for mart in self._marts:
            tables = [table for _, table in self._deployed.tables_of(mart.ref) if table.role == ("mart",)]
            is_keyed = any(each for table in tables for each in self._of_table(mart, table, reached))
            has_erased = any(own & reached.erased for own in self._origins[mart.name].values())
            if has_erased and not is_keyed and self._has_own_versions(mart):
                yield mart

    def _of_table(self, mart: Mart, table: Table, reached: ErasedOrigins) -> Iterator[TableChange]:
        origins, own_key = self._origins[mart.name], {each.name for each in mart.key_columns}
        # A column that is worked out from a key, as its remainder is, may equal another key by chance.
        plain = [each for each in table.columns if each.name in self._copied[mart.name]]
        seen = set()
        for holder, parts in reached.holders:
            lost = reached.lost_with(holder)
            for key in product(*([each for each in plain if part in origins.get(each.name, ())] for part in parts)):
                cleared = [
                    each
                    for each in table.columns
                    if origins.get(each.name, set()) & lost and each not in key and each.name not in own_key
                ]
                change = TableChange(holder, [table], list(key), cleared, work_name(self._ledger.dialect, "keys"))
                if change.has_effect and (key, bool(cleared)) not in seen:
                    seen.add((key, bool(cleared)))
                    yield change
