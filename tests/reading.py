"""Reads one file by itself, with no project and no warehouse."""

import io
import zipfile
from itertools import count

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

from dwa_core.intake.reader import Reader
from dwa_core.intake.records import UnreadableError
from dwa_core.local_sql import parquet, quoted
from dwa_core.project.spec.source import Source
from tests.harness import fields


class Intake:
    def __init__(self, folder, piece_bytes=None):
        """With `piece_bytes`, files are streamed."""
        self.piece_bytes = piece_bytes
        self._folder, self._numbers, self.reader = folder, count(), Reader(folder)

    def source(self, *specs, **options):
        return Source.model_validate({"name": "t", "path": "t", "fields": fields(*specs), **options})

    def rows(self, content, *specs, name="csv", **options):
        """Return the rows, with None for each that is rejected; or the reason why the file is held."""
        source = self.source(*specs, **options)
        copy = self._folder / str(next(self._numbers))
        copy.write_bytes(data := content if isinstance(content, bytes) else content.encode())
        size = self.piece_bytes
        pieces = size and (lambda: (data[start : start + size] for start in range(0, len(data), size)))
        try:
            self.content = self.reader.read(
                source, f"t.{name}", copy, [each.key for each in source.fields if each.optional], pieces
            )
        except UnreadableError as error:
            return str(error)
        found = [each for each in source.fields if not each.level and each.key in self.content.fields_found]
        columns = ", ".join(f"{quoted(each.typed_name)}::VARCHAR" for each in found)
        verdict = "dwa_rejected_fields IS NOT NULL" if self.content.rows_rejected else "false"
        rows = self.query(f"SELECT [{columns}], {verdict} FROM {{}}")
        assert len(rows) == self.content.rows_read
        return [None if is_rejected else tuple(values) for values, is_rejected in rows]

    def query(self, sql, *level):
        return self.reader.engine.execute(sql.replace("{}", parquet(self.content.rows[level]))).fetchall()

    def values(self, content, spec, **options):
        rows = self.rows(content, spec, **options)
        return rows if isinstance(rows, str) else [row and row[0] for row in rows]


def as_parquet(columns, **options):
    pq.write_table(pa.table(columns), content := io.BytesIO(), **options)
    return content.getvalue()


def as_avro(types, records, codec="null"):
    schema = {"type": "record", "name": "R", "fields": [{"name": name, "type": each} for name, each in types.items()]}
    fastavro.writer(content := io.BytesIO(), schema, records, codec=codec)
    return content.getvalue()


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def patched(archive, member, old, new):
    """Return a workbook with a piece of its XML replaced."""
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        members = {name: opened.read(name).decode() for name in opened.namelist()}
    assert old in members[member]
    return zipped(members | {member: members[member].replace(old, new)})
