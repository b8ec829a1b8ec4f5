"""Declares `sources/`: which files to read, and the contract that their rows must meet."""

import re
from datetime import date, timedelta
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic.alias_generators import to_camel

from dwa_core.frozen import frozen
from dwa_core.project.spec.base import AS_TEXT, Duration, Spec, TableName, Text, TypeName, parsed_by
from dwa_core.project.spec.extract import EXTRACTS, Extract
from dwa_core.project.spec.formats import Format
from dwa_core.project.spec.naming import words
from dwa_core.project.spec.paths import PathPattern
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.schedules import Scheduled
from dwa_core.project.spec.types import VARCHAR, Kind

MASK = "***"
"""Stands for a sensitive value wherever one would be shown."""
MAX_DEPTH = 20
LIST = "[]"
EPOCH_UNITS = {"epochDays": 86_400_000_000, "epochSeconds": 1_000_000, "epochMillis": 1_000, "epochMicros": 1}
"""This gives the number of microseconds in each unit."""
BASE64 = "base64"
_TIME_FORMAT = re.compile(r"[^%]*(%(-?[dmHIMSj]|[YybBaAfpz%])[^%]*)+")

_FOR_FILES = (
    "path",
    "full_path",
    "format",
    "complete_when",
    "records_at",
    "parse_as",
    "on_invalid",
    "also_known_as",
    "optional",
    "since",
    "width",
    "ambiguous_time",
)
_ALSO_FOR_EXTRACTIONS = ("parse_as", "on_invalid", "also_known_as", "optional", "ambiguous_time")

AmbiguousTime = Literal["earlier", "later"]
Pattern = Annotated[PathPattern, parsed_by(PathPattern.parse), AS_TEXT]


@frozen
class RowLimit:
    """Limits rows to a count, or to a share of those read."""

    amount: Fraction = Fraction(0)
    is_percentage: bool = False

    @classmethod
    def parse(cls, text: str) -> "RowLimit":
        if not re.fullmatch(r"\d{1,18}|\d{1,3}(\.\d{1,9})? ?%", text):
            raise ValueError('Write a count such as 10, or a share such as "1%".')
        return cls(Fraction(text.rstrip(" %")), text.endswith("%"))

    def allows(self, rejected: int, read: int) -> bool:
        return rejected <= (self.amount * read / 100 if self.is_percentage else self.amount)

    def covers(self, other: "RowLimit") -> bool:
        """Return whether this limit allows all that the other does."""
        return not other.amount or (self.is_percentage == other.is_percentage and self.amount >= other.amount)

    def __str__(self) -> str:
        return f"{float(self.amount):g}%" if self.is_percentage else str(self.amount)


def _steps(*names: str) -> tuple[str, ...]:
    steps: list[str] = []
    for name in names:
        key = re.sub(r"(\[\])+$", "", name) if name.endswith(LIST) else name
        steps += [key, *[LIST] * ((len(name) - len(key)) // len(LIST))]
    return tuple(steps)


def dotted(steps: tuple[str, ...]) -> str:
    """Join steps into the key by which mappings name a field, such as `lines.price`."""
    return ".".join(step for step in steps if step != LIST)


def typed_name(key: str) -> str:
    """Return a field's column in the Parquet of a file's typed rows: its key, kept apart from the technical columns."""
    return f"_{key}" if re.match(r"(?i)_*(dwa_|file_row_number$)", key) else key


def lists_along(steps: tuple[str, ...]) -> list[tuple[str, ...]]:
    """List the levels down to these steps: the record's, which is empty, and then each list's."""
    return [(), *(steps[:end] for end, step in enumerate(steps, 1) if step == LIST)]


class LevelName(Spec):
    path: Text
    """The path of a list."""
    level_alias: Text
    """The list's name in its table, `published.<source>_<alias>`."""

    @property
    def steps(self) -> tuple[str, ...]:
        return (*_steps(*self.path.removesuffix(LIST).split(".")), LIST)


class Classification(Spec):
    category: Text | None = None
    """Any label. It becomes a tag."""
    sensitive: bool = False
    """Whether its values are masked for readers, in messages and in `dwa.rejected_rows`."""


class SourceField(Spec):
    field_key: Text
    """Its name in the file. With `[]` after it, a list of plain values."""
    path: Text | None = None
    """The objects and lists that it is in, such as `customer.address` or `lines[]`."""
    data_type: TypeName = VARCHAR
    """`Varchar`, `Integer` (64-bit), `Decimal` (38,9), `Decimal(p,s)`, `Boolean`, `Time`, `Date` or `Timestamp` (UTC,
    microseconds). Any other text is a type of the target."""
    renamed_from: Text | None = None
    """Its earlier `fieldKey`, which files may still use."""
    field_alias: Text | None = None
    """Its name in Published."""
    description: str = ""
    """Its comment in Published."""
    classification: Classification = Field(default_factory=Classification)
    """How the field is classified. That follows it into every table."""
    optional: bool = False
    """Whether a file may lack the field, which is then NULL."""
    since: date | None = None
    """Deliveries before this date may lack the field."""
    also_known_as: tuple[Text, ...] = ()
    """Other header names for it."""
    parse_as: Text | None = None
    """How a time is written: `"%d/%m/%Y"` and the like, `epochDays`, `epochSeconds`, `epochMillis` or `epochMicros`.
    For a `Decimal` it can be `base64`, as Debezium writes it."""
    round: bool = False
    """Whether to round a number that has more decimals than its type, with halves away from zero."""
    ambiguous_time: AmbiguousTime | None = None
    """An `ambiguousTime` in place of its source's."""
    width: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    """Its number of characters in a file of fixed width."""
    on_invalid: Literal["reject", "empty"] = "reject"
    """Whether a bad value rejects its row, or loads as NULL and is recorded."""

    @cached_property
    def steps(self) -> tuple[str, ...]:
        """Return the keys from the record down to the value, with `[]` for each step into a list's elements."""
        return _steps(*(self.path.split(".") if self.path else ()), self.field_key)

    @cached_property
    def key(self) -> str:
        """Return the name that mappings have for it."""
        return dotted(self.steps)

    @property
    def other_names(self) -> tuple[str, ...]:
        """Return the names that a file may have for it besides its key."""
        former = [self.renamed_from.replace(LIST, "")] if self.renamed_from else []
        return tuple(dict.fromkeys([*former, *self.also_known_as]))

    @property
    def spellings(self) -> tuple[str, ...]:
        """Return all the names that a flat file may have for it, the likeliest first."""
        return self.key, *self.other_names

    @cached_property
    def typed_name(self) -> str:
        return typed_name(self.key)

    @cached_property
    def level(self) -> tuple[str, ...]:
        """Return the steps to the innermost list that it is in."""
        return lists_along(self.steps)[-1]

    @model_validator(mode="after")
    def _has_a_sound_path(self) -> Self:
        if "" in self.steps or len(self.steps) > MAX_DEPTH:
            raise ValueError(f'Write path like "customer.address" or "lines[]", at most {MAX_DEPTH} steps deep.')
        return self

    @property
    def is_numeric(self) -> bool:
        return (self.data_type.guard or self.data_type).kind in (Kind.INTEGER, Kind.DECIMAL)

    @model_validator(mode="after")
    def _rounds_a_number(self) -> Self:
        if self.round and not self.is_numeric:
            raise ValueError("Only a number is rounded. Set dataType to Integer or Decimal(p,s), or remove round.")
        return self

    @model_validator(mode="after")
    def _parse_as_suits_the_type(self) -> Self:
        if self.parse_as == BASE64 and not self.is_numeric:
            raise ValueError("parseAs: base64 reads decimals. Set dataType to Decimal(p,s), with the column's scale.")
        if self.parse_as is None or self.parse_as == BASE64:
            return self
        if not self.data_type.has_day and (self.data_type.kind is not Kind.TIME or self.parse_as in EPOCH_UNITS):
            raise ValueError("parseAs reads dates and times. Set dataType to Date or Timestamp, or remove it.")
        if self.parse_as in EPOCH_UNITS:
            return self
        has_year = "%y" in self.parse_as.lower()
        if not _TIME_FORMAT.fullmatch(self.parse_as) or has_year != self.data_type.has_day:
            raise ValueError(f'Write parseAs like "%d/%m/%Y %H:%M", or as one of {", ".join(EPOCH_UNITS)}.')
        return self


def _at_most_a_day(window: timedelta) -> timedelta:
    if window > timedelta(days=1):
        raise ValueError("Gather files for at most 24h.")
    return window


class Source(Scheduled):
    name: Text
    """Its name, which no other source, mart, task or check may have."""
    renamed_from: Text | None = None
    """Its earlier name."""
    system: Text = "default"
    """The system that the keys belong to."""
    description: str = ""
    """Its table's comment."""
    table: TableName | None = None
    """A table or view that the warehouse can see, to take snapshots of, in place of `path`."""
    extract: Extract | None = None
    """A table or query of another database, whose rows DWA lands as files, in place of `path`."""
    path: Pattern | None = None
    """A glob (`*`, `**/`, `?`, `[a-z]`; at most six `*`) with date codes `%Y %y %m %d %j %H %M %S`. Names that start
    with `_` or `.` are never data."""
    full_path: Pattern | None = None
    """A pattern like `path`, for files that are complete snapshots."""
    format: Format = Field(default_factory=Format)
    """How to read the files. It is needed only for what a file does not tell."""
    complete_when: Annotated[Text, Field(pattern=r"^[^/*?]+$")] | None = None
    """The name of the marker that completes a folder of part files, such as `_SUCCESS`."""
    records_at: Text | None = None
    """The path to the list of records in a JSON envelope, or to the elements that are records in XML."""
    ambiguous_time: AmbiguousTime | None = None
    """Which is meant by a local time that occurs twice, as clocks go back. By default, it is a bad value."""
    levels: tuple[LevelName, ...] = ()
    """Names for the tables of lists."""
    max_rejected_rows: Annotated[RowLimit, parsed_by(RowLimit.parse), AS_TEXT] = RowLimit()
    """A count, or a share such as `"1%"`. A file, or a folder with a marker, that has more is held."""
    max_deleted_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The largest share of the live keys that one complete delivery may delete."""
    batch_window: Annotated[Duration, AfterValidator(_at_most_a_day)] = timedelta()
    """How long the app gathers files before it wakes the warehouse, such as `15m`; at most `24h`."""
    expect_every: Duration | None = None
    """After this long without a file, such as `26h`, the source is late."""
    retain: Duration | None = None
    """Deliveries that are this much older than its newest, such as `90d`, are sealed, and lose their raw rows."""
    fields: Annotated[tuple[SourceField, ...], Field(min_length=1)]
    """The fields that each record must have."""

    @property
    def ref(self) -> Ref:
        return Ref("source", self.name)

    @model_validator(mode="after")
    def _has_files(self) -> Self:
        if not self.patterns and not self.table:
            raise ValueError('Say which files to read, such as path: "orders_%Y-%m-%d.csv"; or give table or extract.')
        if self.table and self.extract:
            raise ValueError("Keep either table, for one that the warehouse can see, or extract.")
        if self.schedule and not self.is_fetched:
            raise ValueError("Files are read when they land. Only a source with a table or extract has a schedule.")
        return self

    @model_validator(mode="after")
    def _has_no_sensitive_cursor(self) -> Self:
        cursor = words(self.extract.cursor or "") if self.extract else []
        if any(field.classification.sensitive and cursor in map(words, field.spellings) for field in self.fields):
            raise ValueError("The cursor's values are in the names of its files. Choose one that is not sensitive.")
        return self

    @model_validator(mode="after")
    def _suits_a_table(self) -> Self:
        if not self.is_fetched:
            return self
        given = self.model_fields_set.union(*(field.model_fields_set for field in self.fields))
        given -= set(_ALSO_FOR_EXTRACTIONS if self.extract else ())
        unused = [to_camel(name) for name in _FOR_FILES if name in given]
        if unused or any(field.level for field in self.fields):
            raise ValueError(f"A table has plain columns, so it has no use for {(unused or ['a list'])[0]}. Remove it.")
        return self

    @model_validator(mode="after")
    def _has_all_widths_or_none(self) -> Self:
        is_fixed = self.format.type == "fixed" or any(field.width for field in self.fields)
        if is_fixed and (self.format.type not in (None, "fixed") or not all(field.width for field in self.fields)):
            raise ValueError("For a file of fixed width, give every field a width, and no format.type but fixed.")
        if self.format.line_end == "" and not is_fixed:
            raise ValueError("Only records of fixed width need no lineEnd. Give each field a width, or remove it.")
        return self

    @model_validator(mode="after")
    def _names_one_delta_table(self) -> Self:
        if self.is_delta and (self.full_path or self.complete_when or not self.path or self.path.expression):
            raise ValueError("Give a Delta table's folder as path, with no wildcard, date, fullPath or completeWhen.")
        return self

    @property
    def is_fetched(self) -> bool:
        """Return whether DWA gets its rows by itself, on a schedule or on request."""
        return bool(self.table or self.extract)

    @property
    def has_cursor(self) -> bool:
        return bool(self.extract and self.extract.cursor)

    @property
    def gives_snapshots(self) -> bool:
        """Return whether new deliveries may be complete.

        A source with a cursor may still have complete files from before it.
        """
        return self.snapshot_pattern is not None and not self.has_cursor

    @property
    def path_zone(self) -> str:
        """Return the time zone of the dates in its paths."""
        return "UTC" if self.extract else self.time_zone

    @cached_property
    def extract_folders(self) -> list[str]:
        """Return the folder in which its extractions land, and that of its earlier name."""
        names = ("_".join(words(name)) for name in (self.name, self.renamed_from) if name)
        own = [self.extract.folder] if self.extract and self.extract.folder else dict.fromkeys(names)
        return [f"{EXTRACTS}/{name or 'source'}" for name in own] if self.extract else []

    def _extracted(self, kind: str) -> list[PathPattern]:
        return [PathPattern.parse(f"{folder}/{kind}_%Y%m%dT%H%M%S*.parquet") for folder in self.extract_folders]

    @property
    def is_delta(self) -> bool:
        return self.format.type == "delta"

    @property
    def is_listed_whole(self) -> bool:
        """Return whether what one of its files means depends on the files beside it."""
        return self.is_delta or self.complete_when is not None

    @cached_property
    def snapshot_pattern(self) -> PathPattern | None:
        """Return the pattern of the files that are complete snapshots, which for Delta are the commits in its log."""
        return next(iter(self.snapshot_patterns), None)

    @cached_property
    def snapshot_patterns(self) -> list[PathPattern]:
        own = PathPattern.of_delta_log(self.path.prefix) if self.is_delta and self.path else self.full_path
        return [own] if own else self._extracted("full")

    @cached_property
    def patterns(self) -> list[PathPattern]:
        """List the patterns of its files. `fullPath` comes first, as a file that matches both is a snapshot."""
        return [
            *self.snapshot_patterns,
            *([self.path] if self.path and not self.is_delta else self._extracted("changes")),
        ]

    def is_snapshot(self, pattern: PathPattern) -> bool:
        return any(pattern is other for other in self.snapshot_patterns)

    @property
    def undated(self) -> list[bool]:
        """Return, for each kind of its deliveries that is dated only by its arrival, whether it is a snapshot."""
        kinds = [self.is_snapshot(pattern) for pattern in reversed(self.patterns) if not pattern.is_dated]
        return [False] if self.table else kinds

    def pattern_of(self, path: str) -> PathPattern | None:
        for pattern in self.patterns:
            if pattern.matches(path):
                return None if self.is_marker(path) else pattern
        return None

    def is_marker(self, path: str) -> bool:
        return self.complete_when is not None and path.rpartition("/")[2] == self.complete_when

    @property
    def prefixes(self) -> set[str]:
        """Return what the paths of its files start with, and those of their markers."""
        starts = {pattern.prefix for pattern in self.patterns}
        return {start[: start.rfind("/") + 1] for start in starts} if self.complete_when else starts

    def may_have_files_in(self, folder: str) -> bool:
        start = f"{folder}/".lstrip("/")
        return any(start.startswith(prefix) or prefix.startswith(start) for prefix in self.prefixes)
