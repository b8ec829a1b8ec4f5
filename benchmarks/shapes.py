"""Inputs of many shapes, for `benchmarks.width`. Each writes a project, and gives its rows for a day."""

import datetime

import duckdb

from benchmarks.tpch import declarations, write_files

FLAT = {
    "id": "BIGINT",
    "name": "VARCHAR",
    "amount": "DECIMAL(12,2)",
    "day": "DATE",
    "at": "TIMESTAMP",
    "note": "VARCHAR",
}
_VALUES = {
    "BIGINT": "(hash(i, {n}) % 100000)::BIGINT",
    "VARCHAR": "'text ' || md5((i * {n})::VARCHAR)[:(8 + {n} % 20)]",
    "DECIMAL(12,2)": "(hash(i, {n}) % 1000000 / 100 + change)::DECIMAL(12,2)",
    "DATE": "DATE '2025-01-01' + (hash(i) % 365)::INT",
    "TIMESTAMP": "TIMESTAMP '2025-01-01' + to_seconds((hash(i, {n}) % 30000000)::BIGINT)",
}


class Shape:
    """A flat file of six columns, with a key in no order."""

    extension, columns, keys, pattern, most_rows = (
        "parquet",
        FLAT,
        {"id": "(i * 7919 % 10000019)::BIGINT"},
        "incremental",
        None,
    )

    def __init__(self, **differences):
        vars(self).update(differences)

    def files(self):
        span = {"spanAttribute": "day"} if self.pattern == "dayspan" else {}
        return declarations("t", self.columns, len(self.keys), loadingPattern=self.pattern, **span)

    def declare(self, folder, **settings):
        write_files(folder, {"dwa.yaml": settings, **self.files()})

    def select(self, rows):
        values = (
            f'{self.keys.get(name) or _VALUES[kind].format(n=n)} AS "{name}"'
            for n, (name, kind) in enumerate(self.columns.items())
        )
        return f"SELECT {', '.join(values)} FROM {rows}"

    def rows(self, count, day):
        """Day 0 has all rows. Each later one changes a hundredth of them, or one of 365 days."""
        changed = f"hash(i) % 365 = {day}" if self.pattern == "dayspan" else f"i % 100 = {day % 100}"
        listed = changed if day and self.pattern != "full" else "TRUE"
        return f"(SELECT i, ({changed})::INT * {day} AS change FROM range({count}) AS r (i) WHERE {listed})"

    def deliver(self, folder, count, day):
        path = folder / f"published/t/changed_{datetime.date(2020, 1, 1) + datetime.timedelta(day)}.{self.extension}"
        path.parent.mkdir(parents=True, exist_ok=True)
        self.write(self.select(self.rows(count, day)), path)

    def write(self, query, path):
        duckdb.sql(f"COPY ({query}) TO '{path}' (FORMAT {self.extension[:4].replace('parq', 'parquet')})")


class Excel(Shape):
    extension, most_rows = "xlsx", 100_000

    def write(self, query, path):
        from openpyxl import Workbook

        sheet = (book := Workbook(write_only=True)).create_sheet()
        for row in [list(self.columns), *duckdb.sql(query).fetchall()]:
            sheet.append(row)
        book.save(path)


class Nested(Shape):
    """Each record has a list of three lines, so a quarter as many give the same number of rows."""

    extension = "jsonl"

    def files(self):
        files = super().files()
        files["sources/t.yaml"]["fields"] += [
            {"fieldKey": each, "path": "lines[]", "dataType": "Integer"} for each in ("n", "units")
        ]
        attributes = [
            {"name": each, "dataType": "Integer", "businessKey": each != "units"} for each in ("t_id", "n", "units")
        ]
        files["models/line.yaml"] = {
            "name": "line",
            "description": "Of t.",
            "attributes": attributes,
            "relations": [{"to": "t"}],
        }
        pairs = [("id", "t_id"), ("lines.n", "n"), ("lines.units", "units")]
        files["mappings/t.yaml"]["mappings"] = [{"from": field, "to": f"line.{name}"} for field, name in pairs]
        return files

    def select(self, rows):
        lines = "[{n: n, units: n + amount::BIGINT} FOR n IN [1, 2, 3]]"
        return f"SELECT *, {lines} AS lines FROM ({super().select(rows)})"

    def deliver(self, folder, count, day):
        super().deliver(folder, count // 4, day)


class Related(Shape):
    """With two parents that are only referred to."""

    columns = FLAT | {"shop": "BIGINT", "buyer": "BIGINT"}

    def files(self):
        files, parents = super().files(), ("shop", "buyer")
        key = [{"name": "id", "dataType": "Integer", "businessKey": True}]
        files["models/parents.yaml"] = [
            {"name": each, "description": "A parent.", "attributes": key} for each in parents
        ]
        files["models/t.yaml"] |= {
            "relations": [{"to": each} for each in parents],
            "attributes": files["models/t.yaml"]["attributes"][:-2],
        }
        files["mappings/t.yaml"]["mappings"] = [{"from": each, "to": f"{each}.id"} for each in parents]
        return files


class Shared(Shape):
    """Three groups load one object."""

    def files(self):
        parts = [("name", "amount"), ("day", "at"), ("note", "amount")]
        groups = [
            {
                "name": f"t{n}",
                "description": "A part.",
                "source": "t",
                "mappings": [{"from": each, "to": f"t.{each}"} for each in ("id", *part)],
            }
            for n, part in enumerate(parts)
        ]
        return super().files() | {"mappings/t.yaml": groups}


SHAPES = {
    "Parquet": Shape(),
    "CSV": Shape(extension="csv"),
    "nested JSON": Nested(),
    "Excel (at most 100,000 rows)": Excel(),
    "text key": Shape(columns=FLAT | {"id": "VARCHAR"}, keys={"id": "md5(i::VARCHAR)"}),
    "composite key": Shape(keys={"id": "i // 7", "name": "'part ' || i % 7"}),
    "300 columns (at most 20,000 rows)": Shape(
        columns={"id": "BIGINT"} | {f"c{n}": list(_VALUES)[n % 5] for n in range(299)},
        extension="csv",
        most_rows=20_000,
    ),
    "two relations": Related(),
    "three groups on one object": Shared(),
    **{f"pattern {each}": Shape(pattern=each) for each in ("full", "dayspan", "transaction")},
}
