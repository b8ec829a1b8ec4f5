"""Whatever is given to a parser of ours, the answer is a result or a clear error."""

import copy
import json
import os
import random
import re
from contextlib import suppress
from zoneinfo import ZoneInfo

import pytest
import yaml

from dwa_core.cli.starter import EXAMPLES, copy_new
from dwa_core.errors import InvalidCallError
from dwa_core.hosting.blob_events import parse_events
from dwa_core.ledger import messages
from dwa_core.project.reading import read_project
from dwa_core.project.resolve.expressions import ExpressionError, with_names
from dwa_core.project.resolve.statements import task_statements
from dwa_core.project.spec.paths import PathPattern
from dwa_core.project.spec.problems import ProjectError
from dwa_core.reports.scripts import offline_dialect, scripts
from tests.cloud import blob_event

ROUNDS = 30 * int(os.environ.get("DWA_TEST_SEEDS", "10"))
ODD = [
    *"'\"`;%{}[]()*?\\/.,:#&!|-$\n\t\0 é😀",
    "..",
    "--",
    "/*",
    "{{",
    "${X}",
    "[]",
    "%Y",
    "%d",
    "**/",
    "(" * 300,
    "9" * 400,
]
SQL = [
    "upper(status) || 'x'",
    "CASE WHEN a.b > 1 THEN c ELSE NULL END",
    'CAST("x y" AS DECIMAL(9,2))',
    "a IN (1, 2) AND b LIKE 'c%'",
]
WORDS = [
    "SELECT",
    " FROM t",
    " OVER ()",
    "x -> x",
    "INTERVAL",
    "::",
    "?",
    "$1",
    "@a",
    "[1]",
    ".*",
    " AS ",
    "NULL",
    " AND ",
]


def garbled(chance, text, pieces=ODD):
    for _ in range(chance.randint(1, 3)):
        at = chance.randint(0, len(text))
        text = text[:at] + chance.choice([*pieces, ""]) + text[at + chance.choice([0, 0, 1, 4]) :]
    return text


def altered(chance, document):
    """With one value replaced by another of the document's, garbled, or of another kind."""
    document, slots = [copy.deepcopy(document)], []

    def collect(node):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            slots.append((node, key))
            collect(node[key])

    collect(document)
    (node, key), (other, its) = chance.choice(slots), chance.choice(slots)
    others = [
        None,
        [],
        {},
        "",
        0,
        -1,
        True,
        [[]],
        {"a": {}},
        copy.deepcopy(other[its]),
        garbled(chance, str(node[key])),
    ]
    node[key] = chance.choice(others + others[-2:] * 6)
    return document[0]


def test_path_patterns():
    chance, parsed = random.Random(1), 0
    for _ in range(10 * ROUNDS):
        try:
            pattern = PathPattern.parse(garbled(chance, chance.choice(["a/%Y-%m-%d_*.csv", "**/[a-c]?%j%y"])))
        except ValueError as error:
            assert str(error).endswith(".")  # noqa: PT017
            continue
        parsed += 1
        for path in ("a/2026-01-01_x.csv", "x/ab00126", "a/" * 100 + "a" * 200):
            assert pattern.matches(path) in (True, False)
            with suppress(ValueError):
                pattern.time_in(path, ZoneInfo("UTC"))
    assert parsed > ROUNDS


@pytest.mark.parametrize("dialect", ["databricks", "duckdb", "postgres", "snowflake", "tsql"])
def test_calculations_filters_and_statements(dialect):
    chance, refused = random.Random(dialect), 0
    for _ in range(2 * ROUNDS):
        sql = garbled(chance, chance.choice(SQL), ODD + WORDS)
        with suppress(ExpressionError):
            assert task_statements(sql, dialect)
        try:
            assert with_names(sql, dialect, str.upper)
        except ExpressionError as error:
            refused += error.fix.endswith(".")
    assert ROUNDS / 2 < refused < 2 * ROUNDS


@pytest.mark.parametrize("seed", range(2))
def test_project_files(site, seed):
    """A project that is found valid can also be turned into SQL."""
    chance, valid = random.Random(seed), 0
    copy_new(EXAMPLES / "shop/project", site.folder)
    files = {path: path.read_text() for path in sorted(site.folder.rglob("*.yaml"))}
    for _ in range(ROUNDS // 3):
        path, text = chance.choice(list(files.items()))
        changed = (
            garbled(chance, text) if chance.random() < 0.3 else yaml.safe_dump(altered(chance, yaml.safe_load(text)))
        )
        path.write_text(changed)
        try:
            project = read_project(site.folder, expands=False)
        except ProjectError as error:
            assert all(re.match(r"[\w/]+\.yaml:\d+: .", str(each)) and each.fix for each in error.problems), changed  # noqa: PT017
        except InvalidCallError:
            pass
        else:
            valid += bool(scripts(project, offline_dialect(project, None)))
        path.write_text(text)
    assert valid > 3


def test_messages_and_events():
    chance, read = random.Random(3), 0
    samples = [
        (messages.parse, messages.Load(group="g").model_dump_json()),
        (parse_events, blob_event("a.csv", is_encoded=False)),
    ]
    samples += [
        (parse_events, blob_event("b", kind="BlobRenamed", destinationUrl="https://x/published/c", is_encoded=False))
    ]
    for parse, text in samples * ROUNDS:
        with suppress(ValueError):
            parse(garbled(chance, text) if chance.random() < 0.4 else json.dumps(altered(chance, json.loads(text))))
            read += 1
    assert 0 < read < 3 * ROUNDS


def test_sql_that_makes_the_parser_itself_fail_is_an_ordinary_mistake():
    with pytest.raises(ExpressionError, match="not one SQL expression"):
        with_names("CAST(v AS DECIMAL([], 2))", "tsql", str.upper)
