"""Counts how a table differs before and after a change, over all of its history, with samples."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from dwa_core.frozen import frozen
from dwa_core.generate.tables import Table
from dwa_core.ledger.ledger import Ledger
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.source import MASK
from dwa_core.project.spec.types import VARCHAR, DataType, Kind
from dwa_core.warehouse.interfaces import Row

SAMPLES = 3
WHOLE_ROW = "(row)"
_NUMBERS = {Kind.INTEGER, Kind.DECIMAL}


@frozen
class Sample:
    """Holds one value that would change."""

    key: dict[str, Any]
    valid_from: datetime | None
    """For an object, the two values differ from this time on."""
    before: Any
    after: Any


@frozen
class ColumnChange:
    """Counts the values of a column that would change."""

    name: str
    """The name `(row)` stands for the times at which a key has a row on one side only."""
    kind: Literal["altered", "added", "removed"]
    values: int
    """This counts one value for each stretch of a key's history."""
    current: int
    """This counts those of the values that hold now."""
    keys: int
    samples: list[Sample]


@frozen
class TableChange:
    """Says how the rows of an object or a mart would change."""

    name: str
    """This is the name of the object or the mart."""
    table: str
    rows_before: int
    rows_after: int
    keys_added: int | None
    """This and the next two are None if the key itself changes, as rows then cannot be paired."""
    keys_removed: int | None
    keys_changed: int | None
    columns: list[ColumnChange]

    @property
    def is_unchanged(self) -> bool:
        return not self.columns and self.keys_added is not None and not self.keys_added + (self.keys_removed or 0)


@frozen
class DataPlan:
    """Says what a deploy would do to the loaded rows."""

    tables: list[TableChange]
    """These would change. Sensitive values are masked."""
    unchanged: list[str]
    """These objects and marts were compared, and would stay as they are."""
    notes: list[str]


@frozen
class Pair:
    """Names a column that both sides have."""

    alias: str
    before: Column
    after: Column

    @property
    def is_as_time(self) -> bool:
        return self.before.type != self.after.type and self.before.type.has_day and self.after.type.has_day

    @property
    def is_as_text(self) -> bool:
        kinds = {self.before.type.kind, self.after.type.kind}
        return Kind.CUSTOM in kinds or not (len(kinds) == 1 or kinds <= _NUMBERS or self.is_as_time)

    @property
    def type(self) -> DataType:
        return VARCHAR if self.is_as_text else self.after.type


@frozen
class Sides:
    """Holds a table before and after a change, under the same names, and with only the columns to compare."""

    name: str
    before: Table
    after: Table
    key_names: tuple[str, ...]
    """These columns tell rows apart. There are none if they are not the same on both sides."""
    shown: tuple[str, ...]
    """These columns tell a person which row is meant."""
    has_time: bool

    @cached_property
    def shared(self) -> list[Pair]:
        old = {column.name: column for column in self.before.columns}
        both = (column for column in self.after.columns if column.name in old)
        return [Pair(f"c{number}", old[column.name], column) for number, column in enumerate(both)]

    @property
    def key(self) -> list[Pair]:
        return [pair for pair in self.shared if pair.after.name in self.key_names]


class TableComparison:
    """Runs the queries that compare the two sides of one table."""

    def __init__(self, ledger: Ledger, sides: Sides, may_show: Callable[[str], bool]) -> None:
        self._session, self._d, self._sql = ledger.session, ledger.dialect.d, ledger.dialect.macros("trials")
        self._sides, self._may_show = sides, may_show
        names = (f"{ledger.dialect.can.work_prefix}dwa_{side}_0" for side in ("old", "new", "stretches"))
        self._old, self._new, self._stretches = names

    def change(self) -> TableChange:
        sides, sql = self._sides, self._sql
        counts = (self._one(sql.count_rows(side))["row_count"] for side in (sides.before, sides.after))
        name, table, (before, after) = sides.name, sides.after.full_name, counts
        if not sides.key:
            return TableChange(name, table, before, after, None, None, None, [])
        pairs = [None, *(pair for pair in sides.shared if pair not in sides.key)]
        work = {
            self._old: sql.only_in(sides, "before", "after"),
            self._new: sql.only_in(sides, "after", "before"),
            self._stretches: sql.stretches(sides, self._old, self._new),
        }
        (found,) = self._session.query(
            sql.count_altered(pairs, self._stretches), [self._d.work_table(*work_table) for work_table in work.items()]
        )
        columns = [
            self._altered(pair, found[f"values_{number}"], found[f"current_{number}"])
            for number, pair in enumerate(pairs)
            if found[f"values_{number}"]
        ]
        added, removed = (
            self._one(sql.keys_not_in(sides, *side))["key_count"] if found["values_0"] else 0
            for side in (("before", self._new), ("after", self._old))
        )
        columns += [*self._one_sided("added", sides.after), *self._one_sided("removed", sides.before)]
        return TableChange(name, table, before, after, added, removed, found["key_count"] - added - removed, columns)

    def _altered(self, pair: Pair | None, values: int, current: int) -> ColumnChange:
        samples, shown = [], [pair for pair in self._sides.shared if pair.after.name in self._sides.shown]
        for row in self._session.query(self._sql.samples(pair, self._stretches, SAMPLES)):
            side = "new" if row["new_row"] else "old"
            key = {pair.after.name: self._shown(pair.after, row[f"{side}_{pair.alias}"]) for pair in shown}
            before, after = (
                self._shown(pair.after, row[f"{side}_{pair.alias}"])
                if pair
                else ("absent", "present")[row[f"{side}_row"]]
                for side in ("old", "new")
            )
            samples.append(Sample(key, row["dwa_at"] if self._sides.has_time else None, before, after))
        keys = self._one(self._sql.keys_altered(pair, self._stretches))["key_count"]
        return ColumnChange(pair.after.name if pair else WHOLE_ROW, "altered", values, current, keys, samples)

    def _one_sided(self, kind: Literal["added", "removed"], table: Table) -> Iterator[ColumnChange]:
        sides, shared = self._sides, {pair.after.name for pair in self._sides.shared}
        key, shown = (
            [column for column in table.columns if column.name in names] for names in (sides.key_names, sides.shown)
        )
        for column in (column for column in table.columns if column.name not in shared):
            counts, samples = self._one(self._sql.count_values(table, column, key, sides.has_time)), []
            for row in self._session.query(self._sql.some_values(table, column, shown, sides.has_time, SAMPLES)):
                named = {part.name: self._shown(part, row[f"key_{number}"]) for number, part in enumerate(shown)}
                value = self._shown(column, row["dwa_value"])
                samples.append(
                    Sample(named, row.get("dwa_valid_from"), *(None, value) if kind == "added" else (value, None))
                )
            values, current, keys = (int(counts[f"{what}_count"]) for what in ("value", "current", "key"))
            yield ColumnChange(column.name, kind, values, current, keys, samples)

    def _shown(self, column: Column, value: object) -> object:
        return value if value is None or self._may_show(column.name) else MASK

    def _one(self, sql: str) -> Row:
        return self._session.query(sql)[0]
