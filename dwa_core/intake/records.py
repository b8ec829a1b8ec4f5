"""Defines what each file format gives: its records as a DuckDB relation, with the fields found in it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field

from dwa_core.errors import DwaError
from dwa_core.frozen import frozen
from dwa_core.local_sql import text
from dwa_core.project.resolve.published import Steps
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.source import SourceField

HEADER_SEARCH_ROWS = 50
MAX_RECORD_BYTES = 16 * 2**20
MAX_COLUMNS = 10_000
TOO_LONG = f"a record is larger than {MAX_RECORD_BYTES // 2**20} MiB."
# Unicode keeps these three for a program's own use, so no text that is exchanged has them.
OWN_NUMBER = "\ufdd0"
"""Put before a number that the format itself has typed, to tell it from text."""
ERROR_CELL = "\ufdd1"
"""Put before the name of a spreadsheet's error."""
ESCAPED = "\ufdd2"
"""Put before an escape character that was itself escaped, to tell its text from a marker for NULL."""
DAMAGE = "dwa_damage"
ENCODING_FIX = "Set format.encoding to what it was saved as, such as windows-1252 or utf-16."


class UnreadableError(DwaError):
    """The file as a whole cannot be taken in. The message says why, and what would mend it."""


class UnreadSheetError(UnreadableError):
    """A workbook has data in other sheets than the one that is read."""

    def __init__(self, sheet: str, others: Sequence[str]) -> None:
        super().__init__(
            f'the sheets "{sheet}" and "{others[0]}" both have data, and only one is read. '
            "Set format.sheet, with a source for each sheet that you need."
        )
        self.sheet, self.others = sheet, others


@frozen
class Line:
    """A line is one of a table's first rows that is not empty."""

    way: str
    """The separator that it was split by, or its sheet."""
    number: int
    """Its place in the file, from 0."""
    cells: list[str]
    height: int = 1

    @property
    def filled(self) -> list[str]:
        return list(filter(None, self.cells))


@frozen
class Cell:
    """A cell is the SQL for a field's value in a record, with the type that the file gives it."""

    sql: str
    type: str = "VARCHAR"
    is_mixed: bool = False
    """Its text may be a user's, or the format's own spelling of a time or a number."""
    is_number: str | None = None
    """SQL that tells the format's own number from a user's text, for a value with a decimal point."""
    is_error: str | None = None
    """SQL that tells a spreadsheet's error from text."""
    escape: str | None = None
    """The character that has `ESCAPED` before it wherever the file has it doubled."""
    may_have_nul: bool = True
    implies_point: bool = False
    """The format shows that `1.250` is a fraction, as commas between cells do."""


@frozen
class Records:
    """These are the records of a file, or the elements of one of their lists."""

    relation: str
    cells: dict[str, Cell]
    """The cell of each field, by its key. A field that the file lacks is left out."""
    ignored: Sequence[str] = ()
    is_typed_parquet: bool = False
    """The file has the declared columns and no others, by their exact names."""
    lines_skipped: int = 0
    """Titles, empty rows, repeated headers and trailers."""
    has_damage: bool = False
    """The relation has the column `DAMAGE`, which says why a row cannot be split into its fields."""
    adds_up: Callable[[int], bool] | None = None
    """Says whether this many records account for every line of the file."""
    retry: "Callable[[], Records] | None" = None
    """Gives a slower reading, whose verdict stands, for a file that this one refuses or does not account for."""
    lists: "Mapping[Steps, Records]" = field(default_factory=dict)
    """Every list below the records, at any depth. The lists themselves have none."""
    carried: Sequence[str] = ()
    """Technical columns of the relation."""
    faults: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """By the path of an object or a list: SQL for a value that stands there and is none, and what was expected."""


def spelled(raw: str, pattern: str) -> str:
    """Return SQL that says whether a whole text matches a pattern."""
    return f"regexp_full_match({raw}, {text(pattern)})"


def is_canonical(raw: str, type_name: str) -> str:
    """Return SQL that says whether DuckDB itself would write a value so. That is quicker than a pattern."""
    return f"TRY_CAST({raw} AS {type_name})::VARCHAR = {raw}"


def let(value: str, name: str, body: str) -> str:
    """Return SQL that works a value out once, for a body that uses it by name."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def spellings_of(fields: Iterable[SourceField]) -> dict[str, tuple[str, ...]]:
    """Return the names that each field may have. In a flat file, a nested field has its dotted path."""
    return {field.key: field.spellings for field in fields}


def match_columns(spellings: Mapping[str, tuple[str, ...]], names: Sequence[str]) -> dict[str, list[list[int]]]:
    """Return the positions of the columns that match each key, in tiers: exact names, then loose ones."""
    if len(names) > MAX_COLUMNS:
        raise UnreadableError(f"it has more than {MAX_COLUMNS:,} columns. Split it.")
    declared = {spelling for own in spellings.values() for spelling in own}
    exact: dict[str, list[int]] = {}
    similar: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        if name in declared:
            exact.setdefault(name, []).append(position)
        else:
            similar.setdefault(loose(name), []).append(position)
    tiers = {
        key: [exact[spelling] for spelling in own if spelling in exact]
        + [similar[spelling] for spelling in map(loose, own) if spelling in similar]
        for key, own in spellings.items()
    }
    return {key: found for key, found in tiers.items() if found}


def single_columns(fields: Sequence[SourceField], names: Sequence[str]) -> dict[str, int]:
    """Return the position of the one best column of each field that is found."""
    best = {key: tiers[0] for key, tiers in match_columns(spellings_of(fields), names).items()}
    for key, positions in best.items():
        if len(positions) > 1:
            raise UnreadableError(
                f'columns {positions[0] + 1} and {positions[1] + 1} could both be "{key}". Rename or remove one.'
            )
    return {key: positions[0] for key, positions in best.items()}


def by_position(fields: Sequence[SourceField], width: int) -> tuple[list[str], dict[str, int]]:
    """Return names for the columns of a file with no header, and the position of each field."""
    return [f"column {number + 1}" for number in range(width)], {field.key: n for n, field in enumerate(fields[:width])}


def unmatched(names: Sequence[str], used: Iterable[int]) -> list[str]:
    taken = set(used)
    return [name for position, name in enumerate(names) if position not in taken and name.strip()]
