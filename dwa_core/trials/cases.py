"""Reads a project's tests."""

from pathlib import Path
from typing import Any

import yaml

from dwa_core.project.spec.documents import declare, read_document
from dwa_core.project.spec.problems import Declared, Place, Problems
from dwa_core.project.spec.tests import ProjectTest


def read_tests(folder: Path) -> list[Declared[ProjectTest]]:
    """Read the YAML files below `tests/`, or raise ProjectError with all that is wrong with them."""
    problems, tests = Problems(), dict[str, Declared[ProjectTest]]()
    for path in sorted((folder / "tests").rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.suffix.lower() not in (".yaml", ".yml") or "/." in name:
            continue
        for values, place in entries_of(path, name, problems):
            test = declare(ProjectTest, values, place, problems)
            if test and (first := tests.setdefault(test.item.name, test)) is not test:
                problems.add(place.at("name"), f'"{first.item.name}" is already a test at {first.place}', "Rename one.")
    problems.raise_any()
    return list(tests.values())


def entries_of(path: Path, name: str, problems: Problems) -> list[tuple[Any, Place]]:
    """List the tests in one file, as plain values."""
    if not (document := read_document(path, name, problems)) or not document.item:
        return []
    _restore_nulls(document.item, document.place.node)
    if isinstance(document.item, list):
        return [(values, document.place.at(index)) for index, values in enumerate(document.item)]
    return [(document.item, document.place)]


def _restore_nulls(values: Any, node: yaml.Node | None) -> None:
    """Put back the keys that have no value. Elsewhere those are absent, but in a row they expect NULL."""
    if isinstance(node, yaml.SequenceNode):
        for entry, inner in zip(values, node.value, strict=True):
            _restore_nulls(entry, inner)
    elif isinstance(node, yaml.MappingNode):
        for key, inner in node.value:
            if inner.tag.endswith(":null"):
                values[key.value] = None
            elif key.value in values:
                _restore_nulls(values[key.value], inner)
        # Files land in the order in which they are written.
        values.update({key.value: values.pop(key.value) for key, _ in node.value if key.value in values})
