"""Generates the statements that make tables, or bring them from how they were to how they are wanted."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from dwa_core.generate.dialect import Dialect
from dwa_core.generate.statements import Statement, of_kind
from dwa_core.generate.tables import Names, Table, constraint_name
from dwa_core.project.resolve.classes import Classes
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.types import DataType

_MOST_COLUMN_COPIES = 50_000


class Ddl:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect, self._d = dialect, dialect.d

    def statements(
        self,
        tables: Iterable[Table],
        before: Mapping[str, Table] | None = None,
        made_from: Mapping[str, Table] | None = None,
    ) -> list[Statement]:
        """Return the statements that make or change tables, in an order that puts masks on before any grant is made.

        `made_from` has the stand-ins of those that are replaced.
        """
        in_order = sorted((table for table in tables if not table.is_folder), key=lambda table: bool(table.query))
        pairs = [(table, (before or {}).get(table.full_name)) for table in in_order]

        def of_all(step: Callable[[Table, Table | None], Iterator[str]]) -> list[str]:
            return [statement for table, old in pairs for statement in step(table, old)]

        is_classified = self._dialect.can.has_tags and any(table.classes for table in in_order)
        tags = [self._d.create_tag(name) for name in ("category", "sensitivity") if is_classified]
        sequence = [self._d.create_sequence()] if any(table.is_numbers for table in in_order) else []
        made = [*of_all(partial(self._structure, made_from or {})), *of_all(self._foreign_keys), *of_all(self._tags)]
        return [
            *of_kind("mask", self._policies(in_order) if is_classified else ()),
            *of_kind("structure", [*tags, *sequence, *made]),
            *self._comments(pairs),
            *of_kind("mask", of_all(self._masks)),
            *of_kind("structure", of_all(self._grants)),
        ]

    def drop(self, tables: Iterable[Table]) -> list[Statement]:
        """Return the statements that drop tables. Nothing cascades, so no view of a user's goes unseen."""
        own = sorted((table for table in tables if not table.is_folder), key=lambda table: not table.query)
        keys = [self._d.drop_foreign_key(table, key.name) for table in own for key in table.foreign]
        return of_kind("structure", [*keys, *map(self._d.drop, own)])

    def unmasking(self, table: Table, replaced: Table) -> list[Statement]:
        """Return the statements that take off the masks which a table may have kept of the one that it replaces."""
        plain = (
            column
            for column in table.columns
            if self._is_masked(replaced, column) and not self._is_masked(table, column)
        )
        return of_kind("mask", (self._d.unset_mask(table, column) for column in plain if self._dialect.can.has_tags))

    def without_key(self, table: Table) -> list[str]:
        """Return the statements that drop a table's key on DuckDB, which can only do so by making it again."""
        table = self._commented(table)
        comments = [self._d.describe_column(table, column) for column in table.columns if column.description]
        return [self._d.copy_in_place(table), self._d.describe_table(table), *comments]

    def _structure(self, made_from: Mapping[str, Table], table: Table, old: Table | None) -> Iterator[str]:
        d, described = self._d, self._commented(table)
        known = {column.name for column in old.columns} if old else set()
        if table.query:
            yield d.create_view(described)
        elif table.full_name in made_from:
            yield d.release_key(table)
            yield d.replace_table(described, made_from[table.full_name])
        elif not old:
            yield d.create_table(described)
        else:
            yield from (d.add_column(table, column) for column in table.columns if column.name not in known)
        is_made = bool(table.query or not old)
        if (is_made and not self._dialect.can.has_inline_comments) or (
            not is_made and old and old.description != table.description
        ):
            yield d.describe_table(table)
        for columns in table.indexes:
            if not (old and columns in old.indexes) and columns != table.unique[: len(columns)]:
                yield d.create_index(table, constraint_name("ix", table.name, columns), columns)

    def _comments(self, pairs: list[tuple[Table, Table | None]]) -> Iterator[Statement]:
        """Yield the column comments. Those that would take too much memory in one commit are marked to follow it."""
        copies = 0
        for table, old in pairs:
            comments = list(self._column_comments(table, old))
            copies += len(comments) * len(table.columns) * self._dialect.can.copies_on_comment
            yield from of_kind("later" if copies > _MOST_COLUMN_COPIES else "structure", comments)

    def _column_comments(self, table: Table, old: Table | None) -> Iterator[str]:
        is_made = bool(table.query or not old)
        known = {column.name: column.description for column in self._commented(old).columns} if old else {}
        for column in () if is_made and self._dialect.can.has_inline_comments else self._commented(table).columns:
            if column.description != (earlier := known.get(column.name, "")) or (is_made and earlier):
                yield self._d.describe_column(table, column)

    def _foreign_keys(self, table: Table, old: Table | None) -> Iterator[str]:
        for key in table.foreign:
            if not (old and key in old.foreign):
                yield self._d.add_foreign_key(table, key.name, key, old is None)

    def _tags(self, table: Table, old: Table | None) -> Iterator[str]:
        """Yield the statements that change a table's tags. A view that is made again has lost its own."""
        d, old = self._d, None if table.query else old
        for column in table.columns if self._dialect.can.has_tags else ():
            tags, earlier = _tags(table, column), _tags(old, column)
            yield from (d.unset_tag(table, column, name) for name in earlier if name not in tags)
            yield from (d.set_tag(table, column, *tag) for tag in tags.items() if tag not in earlier.items())

    def _masks(self, table: Table, old: Table | None) -> Iterator[str]:
        d, old = self._d, None if table.query else old
        for column in table.columns if self._dialect.can.has_tags else ():
            if (is_masked := self._is_masked(table, column)) != bool(old and self._is_masked(old, column)):
                yield d.set_mask(table, column, self._policy(column.type)) if is_masked else d.unset_mask(table, column)

    def _policies(self, tables: list[Table]) -> Iterator[str]:
        types = [column.type for table in tables for column in table.columns if self._is_masked(table, column)]
        for name, data_type in {self._policy(data_type): data_type for data_type in types}.items():
            yield self._d.create_mask(name, data_type, tables[0].access)
            yield self._d.update_mask(name, data_type, tables[0].access)

    def _grants(self, table: Table, old: Table | None) -> Iterator[str]:
        wanted, earlier = self._readable(table), self._readable(old) if old else {}
        for role in earlier:
            if earlier[role] != wanted.get(role, ()):
                yield self._d.revoke(table, role)
        for role, columns in wanted.items():
            if table.query or columns != earlier.get(role, ()):
                yield self._d.grant(table, role, columns)

    def schema_grants(self, schemas: Iterable[str], roles: Iterable[str]) -> list[Statement]:
        grants = (self._d.grant_schema(schema, role) for role in dict.fromkeys(roles) for schema in schemas)
        return of_kind("structure", grants)

    def _readable(self, table: Table) -> dict[str, Names | None]:
        """Return the columns that each role may read, or None for all.

        Where a column can be neither masked nor left out, nothing is granted.
        """
        hidden = [name for name, own in table.classes.items() if own.is_sensitive]
        has_sound_masks = self._dialect.can.has_sound_masks
        if table.compares_sensitive_keys and has_sound_masks:
            return dict.fromkeys(table.access.unmasked)
        if not hidden or (has_sound_masks and table.access.masking):
            return dict.fromkeys((*table.access.readers, *table.access.unmasked))
        visible = tuple(column.name for column in table.columns if column.name not in hidden)
        readers = table.access.readers if self._dialect.can.grants_columns and visible else ()
        return {**dict.fromkeys(readers, visible), **dict.fromkeys(table.access.unmasked)}

    def _is_masked(self, table: Table, column: Column) -> bool:
        return table.access.masking and table.classes.get(column.name, Classes()).is_sensitive

    def _policy(self, data_type: DataType) -> str:
        return "mask_" + "_".join(re.findall(r"[a-z0-9]+", self._d.type(data_type).lower()))

    def _commented(self, table: Table) -> Table:
        """Return the table with its classification in its column comments, if the engine has no tags."""
        columns = [
            replace(column, description=f"{column.description} [{'; '.join(map(': '.join, tags.items()))}]".strip())
            if not self._dialect.can.has_tags and (tags := _tags(table, column))
            else column
            for column in table.columns
        ]
        return replace(table, columns=tuple(columns))


def _tags(table: Table | None, column: Column) -> dict[str, str]:
    """Return a column's tags by their names."""
    own = table.classes.get(column.name, Classes()) if table else Classes()
    tags = {"category": ", ".join(own.categories), "sensitivity": "sensitive" * own.is_sensitive}
    return {name: value for name, value in tags.items() if value}
