"""Reads text whose fields have fixed widths, in characters."""

from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from duckdb import DuckDBPyConnection

from dwa_core.intake import lines
from dwa_core.intake.records import DAMAGE, TOO_LONG, Cell, Records, UnreadableError
from dwa_core.intake.splitting import CELL, OVERSIZED, Splitter, as_relation
from dwa_core.local_sql import text
from dwa_core.project.spec.formats import Format
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.source import Source
from dwa_core.project.spec.types import Kind

_PIECE_CHARACTERS = 2**20


def fixed_records(engine: DuckDBPyConnection, path: Path, source: Source) -> Records:
    if not path.stat().st_size:
        raise UnreadableError("it is empty. A file with no rows needs a line break, or a marker (completeWhen).")
    widths = [field.width or 0 for field in source.fields]
    starts, total = list(accumulate(widths, initial=0)), sum(widths)
    table = _Lines(path, source, starts)
    stored = as_relation(engine, table.batches(), ["line"], path)
    ((empty, is_padded),) = engine.execute(f"""
        SELECT count(*) FILTER (coalesce(trim(line), '') = ''), bool_or(suffix(line, ' ') AND length(line) = {total})
        FROM {stored}""").fetchall()
    # Some writers leave out the spaces at the end of each line. A number or a date that ends early may have been cut.
    spans = zip(source.fields, starts, starts[1:], strict=False)
    cut = [f"n > {start} AND n < {end}" for field, start, end in spans if field.data_type.kind is not Kind.VARCHAR]
    is_short = f"n < {total}" if is_padded else " OR ".join(cut) or "false"
    fix = "Check the widths and format.encoding. format.skipRows and skipLastRows pass over a title and a trailer"
    relation = f"""(
        SELECT line, CASE WHEN {is_short} OR (n > {total} AND length(rtrim(line)) > {total})
            THEN 'it has ' || n || {text(f" characters, and the widths add up to {total}. {fix}")} END AS {DAMAGE}
        FROM (SELECT line, length(line) AS n FROM {stored} WHERE trim(line) <> ''))"""
    cells = {
        field.key: Cell(f"nullif(trim(substring(line, {start + 1}, {field.width}), ' '), '')")
        for field, start in zip(source.fields, starts, strict=False)
    }
    return Records(relation, cells, lines_skipped=table.skipped + empty, has_damage=True)


class _Lines:
    def __init__(self, path: Path, source: Source, starts: list[int]) -> None:
        self._path, self._source, self._starts = path, source, starts
        self.skipped = 0

    def batches(self) -> Iterator[list[str]]:
        """Give the lines below the header, if there is one, each with an empty cell for its damage."""
        spec, is_first = self._source.format, True
        for records in self._unbroken() if spec.line_end == "" else self._broken():
            if OVERSIZED in records:
                raise UnreadableError(f"{TOO_LONG} Check format.lineEnd.")
            if records and is_first:
                records, is_first = records[self._is_header(records[0]) :], False
            yield [record + CELL for record in records]

    def _broken(self) -> Iterator[list[str]]:
        spec = self._source.format
        body, self.skipped = lines.body(self._path, spec, spec.skip_rows)
        with lines.opened(body, Format()) as file:
            yield from Splitter(spec.model_copy(update={"quote": "", "escape": None}), CELL).batches(file)

    def _unbroken(self) -> Iterator[list[str]]:
        spec, total, kept = self._source.format, self._starts[-1], list[str]()
        self.skipped = spec.skip_rows + spec.skip_last_rows
        with lines.opened(self._path, spec) as file:
            file.read(total * spec.skip_rows)
            while piece := file.read(total * (1 + _PIECE_CHARACTERS // total)):
                kept += (piece[start : start + total] for start in range(0, len(piece), total))
                if len(kept[-1]) < total and kept.pop().strip("\r\n\x1a"):
                    raise UnreadableError(f"its length is no multiple of {total}, the sum of the widths. Check those.")
                ready = max(0, len(kept) - spec.skip_last_rows)
                yield kept[:ready]
                del kept[:ready]

    def _is_header(self, line: str) -> bool:
        """Return whether a line has the names of most fields, which may be cut to their widths."""
        spec, fields = self._source.format, self._source.fields
        cells = (loose(line[start:end]) for start, end in zip(self._starts, self._starts[1:], strict=False))
        named = sum(
            any(cell in (loose(name), loose(name[: field.width])) for name in field.spellings)
            for field, cell in zip(fields, cells, strict=True)
        )
        if spec.header and "header" in spec.model_fields_set and 2 * named <= len(fields):
            raise UnreadableError("its first line does not name the fields. Set format.header: false, and skipRows.")
        return spec.header and 2 * named > len(fields)
