"""Turns a Parquet file into JSON arrays of rows, each small enough to be one parameter of a statement."""

from collections.abc import Iterator
from pathlib import Path

from dwa_core.local_sql import local_duckdb, parquet
from dwa_core.project.spec.types import INTEGER, DataType, Kind

_ARRAY_BYTES = 2**22


class JsonRows:
    def __init__(self, path: Path) -> None:
        self._rows = parquet(path)
        with local_duckdb(threads=1) as engine:
            found = engine.sql(f"FROM {self._rows}")
            self.columns = {name: _type(str(own)) for name, own in zip(found.columns, found.types, strict=True)}
            """The type of each, by its name."""

    def arrays(self) -> Iterator[str]:
        # As a number, a decimal would pass through a double.
        values = (
            f"#{number}" if data_type.kind in (Kind.BOOLEAN, Kind.INTEGER) else f"#{number}::VARCHAR"
            for number, data_type in enumerate(self.columns.values(), 1)
        )
        with local_duckdb(threads=1) as engine:
            result = engine.execute(f"SELECT json_array({', '.join(values)})::VARCHAR FROM {self._rows}")
            rows, size = list[str](), 0
            while batch := result.fetchmany(256):
                rows.append(",".join(row for (row,) in batch))
                if (size := size + len(rows[-1])) > _ARRAY_BYTES:
                    yield f"[{','.join(rows)}]"
                    rows, size = [], 0
            if rows:
                yield f"[{','.join(rows)}]"


def _type(name: str) -> DataType:
    return INTEGER if name.endswith(("INT", "INTEGER")) else DataType.parse(name)
