"""Writes a test's expectation from what happens, and leaves the rest of its file as it is."""

from collections.abc import Iterator
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import yaml

from dwa_core.authoring.writing import on_one_line
from dwa_core.errors import DwaError, InvalidCallError
from dwa_core.project.spec.problems import Declared, Problems
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.technical_columns import AUDIT, CONTENT_ID, INFERRED, ROW, VALID_FROM, VALID_TO, names_of
from dwa_core.project.spec.tests import Expectation, ProjectTest
from dwa_core.trials.cases import entries_of
from dwa_core.trials.expectations import Result, columns_in, incomparable_columns
from dwa_core.trials.scope import closure
from dwa_core.trials.testing import Outcome, Suite

MOST_ROWS = 1_000


def record(suite: Suite, name: str) -> Declared[ProjectTest]:
    """Write what the test's files give: in the tables and columns that it names, or else in all that they reach."""
    test, *others = suite.named(name)
    if others:
        raise InvalidCallError(f"{name} has several tests. Name one of them, such as {test.item.name}.")
    problems, expect = Problems(), test.item.expect or Expectation()
    files, parts = suite.prepare(test, problems)
    problems.raise_any()
    tables, checks = {name: columns_in(rows) for name, rows in expect.tables.items()}, list(expect.findings)
    is_new = not expect.model_fields_set
    if is_new:
        reached = _reached(suite, parts)
        parts, checks = parts | reached, sorted(ref.name for ref in reached if ref.kind == "check")
        tables = {name: [] for name in _tables_of(suite, reached)}
    with suite.outcome(files, parts) as outcome:
        if errors := outcome.errors():
            raise DwaError("\n".join([*errors, "Nothing was recorded."]))
        found = {name: _rows(suite, outcome, name, columns) for name, columns in tables.items()}
        lines = [line for name, result in found.items() if result.rows or not is_new for line in _listed(name, result)]
        if (held := sorted(outcome.held())) or not lines:
            lines.append(f"held: {on_one_line(held)}")
        rejected = outcome.rejected().only(columns_in(expect.rejected or ()) or ["path", "row", "field"])
        lines += _listed("rejected", rejected) if rejected.rows or expect.rejected is not None else []
        findings = [row for row in outcome.findings(checks).rows if row[1] is not None]
        lines += [f"findings: {_mapping(dict(findings))}"] if findings else []
    _write(suite.project.folder, test, lines)
    return test


def _reached(suite: Suite, parts: set[Ref]) -> set[Ref]:
    """Return the objects that the groups among the parts describe, with the marts and checks that read those."""
    project = suite.project
    objects = {target.entity.ref for ref in parts if ref.kind == "group" for target in project.groups[ref.name].targets}
    readers: dict[Ref, list[Ref]] = {}
    for node in project.graph.nodes.values():
        # A freshness check would give another value each day.
        if node.ref.kind != "task" and getattr(node.spec, "type", "") != "freshness":
            for read in suite.needs.read_by(node):
                readers.setdefault(read, []).append(node.ref)
    return closure(parts | objects, lambda ref: readers.get(ref, ()))


def _tables_of(suite: Suite, reached: set[Ref]) -> Iterator[str]:
    for entity in (entity for entity in suite.project.entities.values() if entity.ref in reached):
        yield from (f"core.{entity.table}", f"core.{entity.history}")
    marts = suite.project.marts.values()
    yield from (f"mart.{mart.table}" for mart in marts if mart.ref in reached and mart.spec.kind != "date")


def _rows(suite: Suite, outcome: Outcome, name: str, columns: list[str]) -> Result:
    """Return a table's rows to record. Unless columns are named, hashes and those that differ by run are left out."""
    try:
        found = outcome.table(name)
        marts = (mart for mart in suite.project.marts.values() if f"mart.{mart.table}".lower() == name.lower())
        volatile = {column.lower() for mart in marts for column in incomparable_columns(mart)}
        volatile |= set(names_of((*AUDIT, CONTENT_ID)))
        if name.lower().startswith("core."):
            volatile |= {ROW.name, INFERRED.name}
            if VALID_TO.name not in found.columns:
                volatile.add(VALID_FROM.name)
        found = found.only(columns or [column for column in found.columns if column.lower() not in volatile])
    except DwaError as error:
        raise InvalidCallError(f"{name}: {error}") from None
    if len(found.rows) > MOST_ROWS:
        raise InvalidCallError(
            f"{name} has {len(found.rows):,} rows, and at most {MOST_ROWS:,} are recorded. "
            "Give fewer rows, or name the tables to record under expect, each with []."
        )
    return found


def _listed(name: str, found: Result) -> list[str]:
    rows = (_mapping(dict(zip(found.columns, row, strict=True))) for row in found.rows)
    return [f"{name}:{' []' * (not found.rows)}", *(f"  - {row}" for row in rows)]


def _mapping(values: dict[str, object]) -> str:
    return f"{{{', '.join(f'{on_one_line(name)}: {_scalar(value)}' for name, value in values.items())}}}"


def _scalar(value: object) -> str:
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, Decimal):
        text = format(value, "f")
        return text.rstrip("0").rstrip(".") if "." in text else text
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return str(value) if type(value) is date else on_one_line(str(value))


def _write(folder: Path, test: Declared[ProjectTest], expectation: list[str]) -> None:
    """Replace the test's `expect` in its file with these lines."""
    path, node = folder / test.place.file, test.place.node
    assert isinstance(node, yaml.MappingNode)
    if node.flow_style:
        raise InvalidCallError(f"{test.place}: the test is inside {{ }}. Write its keys on lines of their own.")
    original, before = path.read_bytes(), _apart_from_expectations(path)
    ending = b"\r\n" if b"\r\n" in original else b"\n"
    lines, keys = original.splitlines(), [key for key, _ in node.value]
    place = next((number for number, key in enumerate(keys) if key.value == "expect"), len(keys))
    following = keys[place + 1].start_mark if keys[place + 1 :] else node.end_mark
    end = len(lines) if following.column and lines[following.line][: following.column].strip() else following.line
    # Comments and empty lines before the next key are that key's.
    last = _last_line(node.value[min(place, len(keys) - 1)][1])
    while not lines[end - 1].strip() or (end > last and lines[end - 1].lstrip().startswith(b"#")):
        end -= 1
    start, indent = keys[place].start_mark.line if keys[place:] else end, b" " * keys[0].start_mark.column
    head = lines[start].partition(b"expect")[0] if place == 0 else indent
    lines[start:end] = [head + b"expect:", *(indent + b"  " + line.encode() for line in expectation)]
    path.write_bytes(ending.join(lines) + ending)
    if _apart_from_expectations(path) != before:
        path.write_bytes(original)
        raise InvalidCallError(f"{test.place}: other keys depend on its expect, as by an anchor. Write those out.")


def _last_line(node: yaml.Node) -> int:
    """Return the number of lines up to the end of a value."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.line + bool(node.end_mark.column))


def _apart_from_expectations(path: Path) -> list[object]:
    return [
        {key: value for key, value in values.items() if key != "expect"}
        for values, _ in entries_of(path, path.name, Problems())
    ]
