"""Profiles sample files: their fields, their format, and which values tell rows apart."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

from dwa_core.intake import trailers
from dwa_core.intake.column_types import Profiled, describe
from dwa_core.intake.csv_files import QuotingError
from dwa_core.intake.failures import explained
from dwa_core.intake.feeds import Feed, debezium_feed, flat_feed
from dwa_core.intake.formats import content_of
from dwa_core.intake.lines import last_lines
from dwa_core.intake.reader import Content, Reader, folder_values
from dwa_core.intake.records import UnreadableError, UnreadSheetError
from dwa_core.intake.shape import Leaf, Shape, merged_leaf, respelled, shape_of
from dwa_core.local_sql import parquet, text
from dwa_core.project.resolve.published import Steps
from dwa_core.project.spec.formats import FileType, Format
from dwa_core.project.spec.source import LIST, Source
from dwa_core.project.spec.technical_columns import position_name

_MOST_KEY_CANDIDATES = 8


@dataclass
class Profile:
    fields: list[Profiled]
    records_at: str | None
    settings: dict[str, Any]
    """The keys of `format` that its source needs."""
    notes: list[str]
    """What was left out or assumed."""
    feed: Feed | None = None
    keys: dict[Steps, list[Profiled]] = field(default_factory=dict)
    """For each level, the fields that tell its rows apart within their file or their list; none if nothing does."""


class Samples:
    """This profiles local copies of one source's files. A row with one of the `known` names is a header."""

    def __init__(
        self, reader: Reader, copies: dict[str, Path], settings: dict[str, Any], known: Collection[str]
    ) -> None:
        self._reader, self._settings = reader, settings
        # Learning the shape of an envelope takes all of it in memory, several times over.
        self._reader.engine.execute("RESET memory_limit")
        spec = Format.model_validate(settings)
        contents = {name: content_of(spec, name, copy) for name, copy in copies.items()}
        self._contents: dict[str, tuple[FileType, Path]] = {
            name: content for name, content in contents.items() if content[1].stat().st_size
        }
        self._copies = {name: copies[name] for name in self._contents}
        self.shapes: dict[str, Shape] = {}
        for name, (file_type, plain) in self._contents.items():
            with explained(name, file_type, spec.encoding):
                self.shapes[name] = shape_of(self._reader.engine, plain, file_type, spec, known)

    def profile(self) -> Profile:
        """Return what the samples show, or raise UnreadableError."""
        found, first = self._outline()
        try:
            read = self._read(found, [column.spec for column in found.fields])
        except QuotingError:
            # Spark's way is the only other one in wide use. If that fails too, the file is at fault.
            found.settings["escape"] = "\\"
            read = self._read(found, [column.spec for column in found.fields])
        except UnreadSheetError as error:
            found.settings["sheet"] = error.sheet
            found.notes.append(f'It reads the sheet "{error.sheet}". These are left out: {", ".join(error.others)}.')
            read = self._read(found, [column.spec for column in found.fields])
        if all(file_type in ("csv", "excel") for file_type, _ in self._contents.values()):
            read = self._without_trailers(found, read)
        for level in read[0].rows:
            own = [column for column in found.fields if column.level == level]
            paths = ", ".join(text(content.rows[level]) for content in read)
            files = f"read_parquet([{paths}], union_by_name = true, filename = 'dwa_file', hive_partitioning = false)"
            has_rejections = any(content.rows_rejected for content in read)
            rows = f"(FROM {files} WHERE dwa_rejected_fields IS NULL)" if has_rejections else files
            for column in own:
                column.is_optional = any(column.key not in content.fields_found for content in read)
            if own:
                describe(self._reader.engine, rows, own, first.delimiter)
            if not level and not found.feed:
                own = self._without_feed(found, own, rows)
            # The rows of a change feed repeat their keys.
            is_feed = found.feed and not level
            found.keys[level] = _ranked(own)[:1] if is_feed else self._key(rows, own, level)
        _record_decimal_mark(found)
        self._verify_types(found)
        return found

    def _outline(self) -> tuple[Profile, Shape]:
        shapes = [shape for shape in self.shapes.values() if shape.steps]
        if not shapes:
            raise UnreadableError("it has no records to learn from.")
        first = max(shapes, key=lambda shape: "header" not in shape.settings)
        if "header" in first.settings and len({len(shape.steps) for shape in shapes}) > 1:
            raise UnreadableError("its files have no header, and differ in their columns. Infer each kind by itself.")
        seen = [
            [*(first if "header" in shape.settings else shape).steps, *((key,) for key in folder_values(name))]
            for name, shape in self.shapes.items()
        ]
        places = [{leaf[: depth + 1] for leaf in own for depth in range(len(leaf))} for own in seen]
        leaves = respelled(
            [steps for own in seen for steps in own],
            lambda steps, other: any({steps, (*steps[:-1], other)} <= own for own in places),
        )
        depth = 0 if first.envelope is None else len(first.envelope) + 1
        fields = (
            Profiled(
                steps, merged_leaf([shape.leaves.get(steps, Leaf()) for shape in shapes]), depth * (len(steps) > 1)
            )
            for steps in dict.fromkeys(leaves)
        )
        by_key: dict[str, Profiled] = {}
        notes = list(
            dict.fromkeys(note for shape in shapes if shape.settings == first.settings for note in shape.notes)
        )
        for column in fields:
            if by_key.setdefault(column.key.lower(), column) is not column:
                notes.append(f"{column.key} is left out, as another field has that name but for its case or its shape.")
        found = Profile(list(by_key.values()), first.records_at, self._settings | first.settings, notes)
        if first.envelope is not None:
            found.feed = debezium_feed(first, first.envelope)
        return found, first

    def _read(self, found: Profile, fields: list[dict[str, Any]]) -> list[Content]:
        given = {"format": found.settings, "fields": fields, "recordsAt": found.records_at}
        source = Source.model_validate({"name": "sample", "path": "sample", **given})
        keys = {column.key for column in found.fields}
        return [self._reader.read(source, name, copy, keys) for name, copy in self._copies.items()]

    def _without_trailers(self, found: Profile, read: list[Content]) -> list[Content]:
        spec, counts = Format.model_validate(found.settings), []
        columns = [[column.column for column in found.fields if column.key in content.fields_found] for content in read]
        for content, own, (file_type, plain) in zip(read, columns, self._contents.values(), strict=True):
            lines = last_lines(plain, spec, trailers.MOST_LINES) if file_type == "csv" else []
            counts.append(trailers.trailer_rows(self._reader.engine, parquet(content.rows[()]), own, lines))
        if count := min(counts):
            found.settings["skipLastRows"] = count
            found.notes.append(f"It ends with a total or a trailer, which format.skipLastRows: {count} leaves out.")
            read = self._read(found, [column.spec for column in found.fields])
        pairs = zip(read, columns, strict=True)
        if any(trailers.has_totals(self._reader.engine, parquet(content.rows[()]), own) for content, own in pairs):
            found.notes.append("Some rows look like totals, and load as records. A where on the group leaves them out.")
        return read

    def _without_feed(self, found: Profile, fields: list[Profiled], rows: str) -> list[Profiled]:
        """Take out the columns that a tool has added to say what happened."""
        found.feed = flat_feed(fields, lambda predicate: bool(self._one(f"SELECT bool_and({predicate}) FROM {rows}")))
        added = list(found.feed.fields.values()) if found.feed else []
        found.fields[:] = [column for column in found.fields if column not in added]
        return [column for column in fields if column not in added]

    def _key(self, rows: str, fields: Sequence[Profiled], level: Steps) -> list[Profiled]:
        within = [
            "dwa_file",
            *(["dwa_row"] if level else []),
            *(position_name(n) for n in range(1, level.count(LIST))),
        ]
        usable = [column for column in fields if column.is_filled and not re.match("Decimal|Boolean", column.data_type)]
        for candidate in _combinations(usable):
            columns = ", ".join([*within, *(f"trim({column.column}::VARCHAR)" for column in candidate)])
            if self._one(f"SELECT count(*) = count(DISTINCT row({columns})) FROM {rows}"):
                return list(candidate)
        return []

    def _verify_types(self, found: Profile) -> None:
        """Read the samples as they are drafted. A field that would reject a row goes back to text."""
        for content in self._read(found, [column.declaration for column in found.fields]):
            if content.invalid_values:
                bad = self._one(f"SELECT list(DISTINCT field) FROM {parquet(content.invalid_values)}")
                typed = [column for column in found.fields if column.key in bad and column.data_type != "Varchar"]
                for column in typed:
                    column.data_type, column.parse_as, column.has_doubtful_values = "Varchar", None, True
                if len(typed) < len(bad):
                    found.notes.append("Some rows of the samples cannot be loaded. `dwa run` will say which, and why.")

    def _one(self, sql: str) -> Any:
        return self._reader.engine.execute(sql).fetchall()[0][0]


def _record_decimal_mark(found: Profile) -> None:
    """Write the decimal mark down, so that a later file need not show it. Columns that differ each show their own."""
    if len(marks := {column.mark for column in found.fields if column.mark}) == 1:
        found.settings["decimal"] = marks.pop()


def _ranked(fields: list[Profiled]) -> list[Profiled]:
    """Sort fields with the likeliest keys first: ids before others, and of those the least nested and earliest."""
    ids = sorted(
        (column for column in fields if column.is_id),
        key=lambda column: (len(column.steps), column.name.lower() != "id"),
    )
    return [*ids, *(column for column in fields if not column.is_id)]


def _combinations(fields: list[Profiled]) -> Iterator[tuple[Profiled, ...]]:
    ranked = _ranked(fields)[:_MOST_KEY_CANDIDATES]
    ids = [column for column in ranked if column.is_id]
    for own in (ids, ranked):
        for size in (1, 2, 3):
            yield from combinations(own, size)
