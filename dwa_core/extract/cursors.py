"""Works out where an extraction starts, where its rows leave the cursor, and whether they have changed."""

from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb

from dwa_core.errors import DwaError
from dwa_core.extract.databases import Kind, Position
from dwa_core.frozen import frozen
from dwa_core.local_sql import parquet, quoted

_USUAL_TIME, _USUAL_COUNT = timedelta(minutes=15), 1000


@frozen
class Cursor:
    """A cursor is the column by which an extraction finds the rows that have changed."""

    name: str
    """Its column in the extracted file."""
    kind: Kind
    overlap: timedelta | int | None
    zone: str

    def __post_init__(self) -> None:
        if not self.is_time and self.kind not in ("integer", "number"):
            raise DwaError(f"its cursor {self.name} is no time or number. Name another, or cast it in a query.")
        if self.overlap and self.is_time != isinstance(self.overlap, timedelta):
            kind, fix = ("time", "a duration, such as 1h") if self.is_time else ("number", "a count, such as 1000")
            raise DwaError(f"its cursor {self.name} is a {kind}. Write overlap as {fix}.")

    @property
    def is_time(self) -> bool:
        return self.kind in ("date", "timestamp", "instant")

    def start(self, position: Position | None) -> Position | None:
        """Return where the extraction after this position starts. A position of another type is ignored."""
        if position is None or self.is_time != isinstance(position, datetime):
            return None
        if isinstance(position, int):
            return position - (self.overlap if isinstance(self.overlap, int) else _USUAL_COUNT)
        overlap = _USUAL_TIME if self.overlap is None else self.overlap or timedelta()
        assert isinstance(overlap, timedelta)
        if position - datetime.min <= overlap + timedelta(days=2):
            return None
        if self.kind != "timestamp":
            start = position - overlap
            return datetime.combine(start, datetime.min.time()) if self.kind == "date" else start
        # Around a change of the clocks, local times jump back or ahead.
        zone = ZoneInfo(self.zone)
        ends = [position.replace(tzinfo=zone, fold=1), (position - overlap).replace(tzinfo=zone)]
        first, second = (end.utcoffset() or timedelta() for end in ends)
        return position - overlap - abs(first - second)

    def latest(self, moment: datetime) -> datetime:
        """Return the latest position that has come by this UTC time."""
        zone = UTC if self.kind == "instant" else ZoneInfo(self.zone)
        return moment.replace(tzinfo=UTC).astimezone(zone).replace(tzinfo=None)


class Extracted:
    """This answers questions about a local file of extracted rows."""

    def __init__(self, engine: duckdb.DuckDBPyConnection, path: Path, cursor: Cursor | None) -> None:
        self._engine, self._rows, self._cursor = engine, parquet(path), cursor
        self._types = {name: str(kind) for name, kind, *_ in engine.execute(f"FROM {self._rows} LIMIT 0").description}
        own = quoted(cursor.name) if cursor else "NULL"
        if not (cursor and cursor.is_time):
            self._at = f"floor(TRY_CAST({own} AS DECIMAL(38, 9)))::HUGEINT"
        elif self._types[cursor.name] in ("DATE", "TIMESTAMP"):
            self._at = f"{own}::TIMESTAMP"
        else:
            self._at = f"make_timestamp(epoch_us(TRY_CAST({own} AS TIMESTAMPTZ)))"

    def end(self, moment: datetime) -> Position | None:
        """Return the highest position. Future times are ignored, or all changes until then would be missed."""
        if not self._cursor:
            return None
        past = f"WHERE place BETWEEN '0001-01-01' AND '{self._cursor.latest(moment)}'" * self._cursor.is_time
        query = f"SELECT max(place) FROM (SELECT {self._at} AS place FROM {self._rows}) {past}"
        ((end,),) = self._engine.execute(query).fetchall()
        return end.replace(microsecond=0) if isinstance(end, datetime) else end

    def digest(self, start: Position | None) -> str:
        """Return a digest of the rows from a position on, and of those that have none, whatever their order."""
        # DuckDB hashes the two halves of a wide decimal alike, and text has no such pairs.
        values = [
            f"{quoted(name)}::VARCHAR"
            if kind.startswith("DECIMAL") and int(kind[8:].split(",")[0]) > 18
            else quoted(name)
            for name, kind in self._types.items()
        ]
        sums = ", ".join(f"sum(hash(hash({', '.join(own)})))" for own in (values, values[::-1]))
        window = "" if start is None else f"WHERE coalesce({self._at} >= '{start}', true)"
        found = self._engine.execute(f"SELECT count(*), {sums} FROM {self._rows} {window}").fetchall()
        return sha256(repr(found).encode()).hexdigest()[:16]
