"""The files of a burst are read side by side, and each gets the verdict that it would get alone."""

from io import BytesIO

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.harness import Site


def parquet(**columns):
    pq.write_table(pa.table(columns), written := BytesIO(), compression="none", use_dictionary=False)
    return written.getvalue()


def damaged(content):
    return content[:4] + b"\xff" * 40 + content[44:]


SOUND = [
    ("parquet", parquet(id=[1, 2], v=["a", "a"])),
    ("parquet", parquet(id=[2, 3, 4], v=["b", "b", "b"])),
    ("parquet", parquet(v=["c"], id=[3])),
    ("parquet", parquet(id=["4"], v=["d"])),
    ("parquet", parquet(id=[5], v=["e"], more=[1])),
    ("parquet", parquet(id=[6, 7], v=["f", "with \0"])),
    ("parquet", parquet(id=[8])),
    ("parquet", parquet(id=pa.array([], pa.int64()), v=pa.array([], pa.string()))),
    ("csv", b"ID;V\n1;g\n"),
    ("csv", b"id,v\nnone,h\n"),
    ("parquet", parquet(id=[1], v=["i"])),
]


@pytest.mark.parametrize("last", [b"PAR1", damaged(parquet(id=[9], v=["j"])), parquet(id=[9], v=["j"])], ids="cde")
def test_a_burst_gives_what_its_files_give_one_by_one(site, tmp_path_factory, last):
    alone = Site(tmp_path_factory.mktemp("alone")).simple()
    site.simple()
    for number, (extension, content) in enumerate([*SOUND, ("parquet", last)], 1):
        site.land(f"t_2026-01-{number:02}.{extension}", content)
        alone.land(f"t_2026-01-{number:02}.{extension}", content).run()
    site.run()
    files = "path, digest, status, reason, rows_read, rows_rejected, fields_found, ignored_columns"
    for table, columns in (("dwa.files", files), ("core.thing_history", "id, v, dwa_valid_from, dwa_valid_to")):
        assert site.table(table, columns) == alone.table(table, columns)
    assert site.versions() == "a[1,9) g[9,11) i[11,-)"
