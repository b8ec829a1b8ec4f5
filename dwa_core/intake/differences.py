"""Finds the rows that a file shares with an earlier one, from 128-bit hashes of their typed values."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import duckdb

from dwa_core.frozen import frozen
from dwa_core.local_sql import parquet, text
from dwa_core.project.resolve.published import BLOCK_ROWS, Level
from dwa_core.project.spec.types import DataType, Kind

_PROBE_ROWS = 2_000
_DIGITS_IN_64_BITS = 18
_BLOCK = f"origin_row // {BLOCK_ROWS}"
# Hashes cannot be compressed, and trying takes as long as making them.
_AS_IT_IS = "FORMAT parquet, PARQUET_VERSION v2, COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 0"


@frozen
class Difference:
    new_rows: Path
    """Parquet: the rows that the earlier file lacks, each with its `dwa_row`."""
    shared: Path
    """Parquet: the others, and those that it has left out, as `dwa.shared_rows` has them."""
    is_one_to_one: bool
    """No row that the two share is in either of them twice."""


class Hashes:
    """This hashes the typed rows of one file, to compare them with those of an earlier one.

    An index is Parquet, with each row's two hashes and the content and row at which it is stored.
    """

    def __init__(
        self,
        engine: duckdb.DuckDBPyConnection,
        level: Level,
        rows: Path,
        count: int,
        content_id: int,
        whole: Path | None = None,
    ) -> None:
        """Take the file's rows, and the index that `write_proving` made of them, if there is one."""
        self._engine, self._level, self._rows, self._count, self._id = engine, level, rows, count, content_id
        self._whole = whole
        self._hashed = (
            f"SELECT origin_row AS dwa_row, one, other FROM {parquet(whole)}" if whole else _hashed(level, rows)
        )

    def write_proving(self, index: Path, label: str, is_invalid: Callable[[Mapping[str, str]], str]) -> bool:
        """Write the index of the file as if it were stored whole, and return whether all rows are valid.

        Hashing decodes every page, so this proves a file too. `is_invalid` gives its test from SQL for each column.
        """
        rows = _hashed(self._level, self._rows, f"{is_invalid(_aliases(self._level))} AS is_invalid")
        self._write_index(f"({rows})", index, label, is_whole=True, more=["is_invalid"])
        return not self._one(f"SELECT bool_or(is_invalid) FROM {parquet(index)}")[0]

    def write_index(self, index: Path, label: str, *, is_sample: bool = False) -> None:
        """Write the index of a file that is stored whole. A sample only tells whether the next one is alike."""
        if self._whole and not is_sample:
            self._whole.replace(index)
            return
        rows = self._middle(max(_PROBE_ROWS, self._count // 20)) if is_sample else self._hashed
        self._write_index(f"({rows})", index, label, is_whole=True)

    def resembles(self, index: Path) -> bool:
        """Return whether many of a few rows from the middle are in the index, and in the same order."""
        count, runs = self._one(f"""
            SELECT count(*), count(DISTINCT (origin_id, {_BLOCK}, dwa_row - coalesce(origin_row, 0))) FROM (
                SELECT DISTINCT ON (dwa_row) *
                FROM ({self._middle(_PROBE_ROWS)}) LEFT JOIN {parquet(index)} USING (one, other)
            )""")
        return runs <= count * 3 // 4

    def compare(self, earlier: Path, index: Path, label: str) -> Difference | None:
        """Write the file's own index, and return how it differs. Return None if that would save too little."""
        (known,) = self._one(f"SELECT count(*) FROM {parquet(earlier)}")
        # Equal rows on both sides would multiply, so the first try stops once it has too many.
        for distinct in ("", "DISTINCT ON (one, other)"):
            self._engine.execute(f"""CREATE OR REPLACE TEMP TABLE compared AS
                SELECT n.*, origin_id, origin_row FROM ({self._hashed}) AS n
                FULL JOIN (SELECT {distinct} one, other, origin_id, origin_row FROM {parquet(earlier)}) AS e
                    ON n.one = e.one AND n.other = e.other
                LIMIT {self._count + known + 1}""")
            rows, matched, total = self._one("SELECT count(dwa_row), count(origin_id), count(*) FROM compared")
            if rows == self._count and total <= self._count + known:
                break
        shared, new_rows = index.with_suffix(".shared"), index.with_suffix(".new")
        (runs,) = self._one(f"""COPY (
            SELECT origin_id, min(origin_row) AS first_row, max(origin_row) AS last_row,
                bit_or(1::BIGINT << (origin_row % {BLOCK_ROWS})) AS row_bits, dwa_row - origin_row AS shift
            FROM compared WHERE origin_id IS NOT NULL GROUP BY origin_id, {_BLOCK}, shift
        ) TO {text(shared)} (FORMAT parquet)""")
        is_whole = runs + total - matched > self._count // 2
        self._write_index("compared WHERE dwa_row IS NOT NULL", index, label, is_whole=is_whole)
        if not is_whole:
            self._engine.execute(f"""COPY (
                SELECT *, file_row_number + 1 AS dwa_row FROM {parquet(self._rows)}
                WHERE file_row_number IN (SELECT dwa_row - 1 FROM compared WHERE origin_id IS NULL) ORDER BY dwa_row
            ) TO {text(new_rows)} (FORMAT parquet)""")
        self._engine.execute("DROP TABLE compared")
        return None if is_whole else Difference(new_rows, shared, not distinct and matched == known)

    def _middle(self, count: int) -> str:
        first = max(0, (self._count - count) // 2)
        return f"{self._hashed} WHERE file_row_number >= {first} AND file_row_number < {first + count}"

    def _write_index(self, rows: str, index: Path, label: str, *, is_whole: bool, more: Sequence[str] = ()) -> None:
        content, row = ("NULL", "NULL") if is_whole else ("origin_id", "origin_row")
        self._engine.execute(f"""COPY (
            SELECT {", ".join(["one", "other", *more])},
                coalesce({content}, {self._id}) AS origin_id, coalesce({row}, dwa_row) AS origin_row
            FROM {rows}
        ) TO {text(index)} ({_AS_IT_IS}, KV_METADATA {{dwa: {text(label)}}})""")

    def _one(self, sql: str) -> tuple[int, ...]:
        return tuple(self._engine.execute(sql).fetchall()[0])


def _aliases(level: Level) -> dict[str, str]:
    return {name: f"f{number}" for number, name in enumerate(level.layout)}


def _hashed(level: Level, rows: Path, *more: str) -> str:
    """Return a query for each row's number and its two hashes."""
    kinds = {alias: level.layout[name].type for name, alias in _aliases(level).items()}
    schema = ", ".join(
        f"{text(name)}: {{name: '{alias}', type: '{'BIGINT' if kind.kind is Kind.INTEGER else kind}', "
        "default_value: NULL}"
        for name, (alias, kind) in zip(level.layout, kinds.items(), strict=True)
    )
    # DuckDB hashes the two halves of a wide decimal alike, so that 0 and -0.01 collide. Text has no such pairs.
    texts = {alias for alias, kind in kinds.items() if kind.kind is Kind.VARCHAR or _is_wide(kind)}
    values = [f"{alias}::VARCHAR" if alias in texts else alias for alias in kinds]
    # A hash has 64 bits. The second takes the values in another order, and text at another offset.
    shifted = [f"'~' || {value}" if alias in texts else value for alias, value in zip(kinds, values, strict=True)]
    hashes = [f"hash({', '.join(values)}) AS one", f"hash({', '.join(reversed(shifted))}) AS other"]
    return f"""
        SELECT file_row_number + 1 AS dwa_row, {", ".join([*hashes, *more])}
        FROM read_parquet({text(rows)}, hive_partitioning = false, schema = MAP {{{schema}}})"""


def _is_wide(data_type: DataType) -> bool:
    return data_type.kind is Kind.DECIMAL and data_type.precision > _DIGITS_IN_64_BITS


def label_of(engine: duckdb.DuckDBPyConnection, index: Path) -> str | None:
    """Return the label that an index was written with, or None if it cannot be read."""
    try:
        return str(engine.execute(f"SELECT decode(value) FROM parquet_kv_metadata({text(index)})").fetchall()[0][0])
    except (duckdb.Error, IndexError):
        return None
