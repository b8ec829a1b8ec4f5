"""Holds a project's files at one moment, with what they declare as it is written, whether or not that is valid."""

import json
import re
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dwa_core.authoring.values import Values
from dwa_core.errors import UnknownNameError
from dwa_core.frozen import frozen
from dwa_core.project.reading import read_project
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.entities import Model
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.archive import FOLDERS, SUFFIXES, ProjectFiles, write_files
from dwa_core.project.spec.documents import S, declare, read_document
from dwa_core.project.spec.model import ModelObject
from dwa_core.project.spec.problems import Declared, Place, Problem, Problems, ProjectError, suggestion
from dwa_core.project.spec.settings import Settings

SETTINGS = "settings"
KINDS = (*FOLDERS, SETTINGS)
_OPEN_SETTINGS = ("naming", "configurations", "overrides", "retain")
"""The console shows only these keys of dwa.yaml. The rest say how to connect, and may hold secrets."""


@frozen
class Item:
    """Holds one declaration, such as a source or a mart, as it is written."""

    name: str
    file: str
    position: int | None
    """This is its index in a file that holds a list, and otherwise None."""
    values: Values

    @cached_property
    def revision(self) -> str:
        return revision_of(json.dumps(self.values).encode())


class Snapshot:
    """Holds a project's files, with their values and their problems. No `${NAME}` is expanded in it."""

    def __init__(self, files: ProjectFiles, environment: str | None, earlier: "Snapshot | None" = None) -> None:
        self.files = files
        self.documents: dict[str, Any] = {}
        self.problems: list[Problem] = []
        self._project: Project | None = None
        self._items: dict[str, list[Item]] = {}
        with TemporaryDirectory(prefix="dwa-") as scratch:
            write_files(files, folder := Path(scratch))
            for name in (path for path in files if path.lower().endswith(SUFFIXES)):
                if earlier and earlier.files.get(name) == files[name]:
                    self.documents[name] = earlier.documents[name]
                else:
                    document = read_document(folder / name, name, Problems())
                    self.documents[name] = document.item if document else None
            try:
                self._project = read_project(folder, environment, expands=False)
            except ProjectError as error:
                self.problems = list(map(without_secrets, error.problems))

    @property
    def project(self) -> Project:
        """Return the resolved project, or raise its problems."""
        if not self._project:
            raise ProjectError(self.problems)
        return self._project

    def items(self, kind: str) -> list[Item]:
        if kind not in KINDS:
            raise UnknownNameError(f'A project has no "{kind}". {suggestion(kind, KINDS)}')
        if kind not in self._items:
            self._items[kind] = self._declared(kind)
        return list(self._items[kind])

    def _declared(self, kind: str) -> list[Item]:
        if kind == SETTINGS:
            name = next(name for suffix in SUFFIXES if (name := f"dwa{suffix}") in self.files)
            written = self.documents[name] if isinstance(self.documents[name], dict) else {}
            return [Item(SETTINGS, name, None, {key: written[key] for key in _OPEN_SETTINGS if key in written})]
        return [
            Item(str(values.get("name", "")).strip(), name, position, values)
            for name, document in self.documents.items()
            if name.startswith(f"{kind}/")
            for position, values in (enumerate(document) if isinstance(document, list) else [(None, document)])
            if isinstance(values, dict)
        ]

    def find(self, kind: str, name: str) -> Item | None:
        return next((item for item in self.items(kind) if item.name == name), None)

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(self.project)

    @cached_property
    def model(self) -> Model:
        """Return the model of those objects that can be read."""
        found = (declared(ModelObject, item.values) for item in self.items("models"))
        return Model({model.item.name: model for model in found if model}, Settings(), Problems())


def declared(spec: type[S], values: Values) -> Declared[S] | None:
    """Return the declaration that some values give, or None if they are not valid."""
    return declare(spec, deepcopy(values), Place(""), Problems())


def is_open_setting(key: str) -> bool:
    return key in _OPEN_SETTINGS


def revision_of(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]


def without_secrets(problem: Problem) -> Problem:
    """Return a problem without the value that it quotes from dwa.yaml or a task, as a mistyped secret is still one."""
    if "/" in problem.file and not problem.file.startswith("tasks/"):
        return problem
    return replace(problem, problem=re.sub(r'(?s) cannot be ".*"$', " is not valid", problem.problem))
