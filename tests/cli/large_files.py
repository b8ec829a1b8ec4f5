"""A project whose load takes long enough to be stopped."""

import duckdb


def with_large_files(site, rows=150_000):
    """Three days, on each of which a third of the values change."""
    (site.simple().folder / "published").mkdir()
    for day in range(3):
        values = f"SELECT i AS id, md5((i + (i % 3 < {day})::INT)::VARCHAR) AS v FROM range({rows}) AS r (i)"
        duckdb.sql(f"COPY ({values}) TO '{site.folder}/published/t_2026-01-0{day + 1}.csv'")
    return site


def is_whole(site, rows=150_000):
    counts = [
        site.rows(f"SELECT COUNT(*) FROM {name}")[0][0] for name in ("core.thing", "core.thing_history", "published.t")
    ]
    return counts == [rows, rows * 5 // 3, rows * 3]
