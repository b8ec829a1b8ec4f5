"""Spares a life the work that tests nothing."""

from contextlib import contextmanager
from unittest import mock

import duckdb

from dwa_core.project import reading


@contextmanager
def thrifty():
    """Give DuckDB one thread, as its tables have a few rows, and resolve a project only when its files have changed."""
    connect, read_project, projects = duckdb.connect, reading.read_project, {}

    def connect_with_one_thread(database=":memory:", read_only=False, config=None):
        return connect(database, read_only, (config or {}) | {"threads": 1})

    def read_once(folder, environment=None, *, expands=True, is_strict=False):
        texts = tuple(path.read_text() for path in [folder / "dwa.yaml", *sorted(folder.glob("*/*.yaml"))])
        if (key := (folder, environment, expands, is_strict, texts)) not in projects:
            projects[key] = read_project(folder, environment, expands=expands, is_strict=is_strict)
        return projects[key]

    with (
        mock.patch("duckdb.connect", connect_with_one_thread),
        mock.patch("dwa_core.project.reading.read_project", read_once),
        mock.patch("tests.harness.read_project", read_once),
    ):
        yield
