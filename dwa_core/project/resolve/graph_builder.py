"""Resolves marts, tasks and checks into the dependency graph."""

import re
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError
from typing import Any

from dwa_core.project.resolve.bindings import reported, spelled
from dwa_core.project.resolve.catalog import Catalog, CatalogTable
from dwa_core.project.resolve.check_limits import require_order, require_pattern
from dwa_core.project.resolve.graph import Graph, Kind, Node
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.statements import single_query, task_statements
from dwa_core.project.spec.archive import is_project_file
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.followup import Check, FollowUp, Subject, Task
from dwa_core.project.spec.mart import MartSpec
from dwa_core.project.spec.problems import Declared, Place, Problems
from dwa_core.project.spec.types import INTEGER
from dwa_core.project.spec.types import Kind as TypeKind
from dwa_core.project.spec.variables import names_in, require_set

_LAYERS = {"references": ("core",), "volume": ("published",), "mappingCoverage": ("published", "core")}
_NOUNS = {"published": "source", "core": "object", "mart": "mart"}


class GraphBuilder:
    def __init__(self, project: Project, problems: Problems, *, requires_variables: bool) -> None:
        self._project, self._problems, self._requires_variables = project, problems, requires_variables
        self._catalog, self._dialect = Catalog(project), project.settings.target.sql_dialect
        self._nodes: dict[str, Node] = {}
        self._places: dict[str, Place] = {}
        self.variables: set[str] = set()

    def add_mart(self, declared: Declared[MartSpec]) -> None:
        mart = self._project.marts[declared.item.name]
        self._add(declared, "mart", ())
        if node := self._nodes.get(mart.name):
            published = tuple(name for layer, name in mart.reads if layer == "published")
            self._nodes[mart.name] = replace(
                node, dependencies=mart.dependencies, is_lenient=False, published=published
            )

    def add_task(self, declared: Declared[Task]) -> None:
        task, place = declared.item, declared.place
        command = task.run_command or self._file(task, place)
        where = place.at("runFile" if task.run_file else "runCommand")
        if command and task.runner == "sql":
            with reported(self._problems, where):
                task_statements(command, self._dialect)
        if task.runner == "shell":
            # The shell reads its variables itself. They are only noted, to keep their values out of its output.
            self.variables.update(name for name in re.findall(r"\$\{?(\w+)", command) if not name.startswith("DWA_"))
        else:
            texts = " ".join([command, *task.headers.values()])
            self.variables.update(names_in(texts))
            if self._requires_variables:
                require_set(texts, where, self._problems)
        sources = tuple(self._project.sources)
        if task.type == "pre-processing":
            before = self._known(task.before, place.at("before"), "source", sources) if task.before else sources
            self._add(declared, task.type, (), before=before, command=command)
        else:
            marts = tuple(name for name, node in self._nodes.items() if node.kind == "mart")
            self._add(declared, task.type, (task.type == "datamart" and marts) or sources, command=command)

    def add_check(self, declared: Declared[Check]) -> None:
        check, place = declared.item, declared.place
        if check.sql:
            with reported(self._problems, place.at("sql")):
                single_query(check.sql, self._dialect)
            marts = tuple(self._catalog.layers.get("mart", ()))
            self._add(declared, "check", (check.layer == "mart" and marts) or tuple(self._project.sources))
            return
        if check.layer not in (layers := _LAYERS.get(check.type, tuple(_NOUNS))):
            self._problems.add(
                place.at("layer"), f"{check.type} cannot look at {check.layer}", f"Set layer: {' or '.join(layers)}."
            )
            return
        listed = self._table(check, place)
        other = self._table(check.against, place.at("against")) if check.against else None
        if listed:
            self._check_values(check, listed, place)
        if check.pattern:
            with reported(self._problems, place.at("pattern")):
                require_pattern(check.pattern, self._dialect)
        if check.against and bool(check.column) != bool(check.against.column):
            self._problems.add(
                place.at("against"), "only one side has a column", "Name one on both to sum, or on neither to count."
            )
        origins = tuple(dict.fromkeys(name for candidate in (listed, other) if candidate for name in candidate.origins))
        self._add(declared, "check", origins or tuple(self._project.sources))

    def graph(self) -> Graph:
        known = [*self._project.sources, *self._nodes]
        for name, node in self._nodes.items():
            place = self._places[name].at("dependencies")
            if self._known(node.dependencies, place, "source, mart, task or check", known) != node.dependencies:
                self._problems.broken.add(name)
        nodes = {name: node for name, node in self._nodes.items() if name not in self._problems.broken}
        graph = Graph(self._project.sources, nodes)
        try:
            _ = graph.order
        except CycleError as cycle:
            path = list(reversed(cycle.args[1]))
            self._problems.add(
                next(self._places[name] for name in path if name in self._places).at("dependencies"),
                f"these wait for each other: {' → '.join(path)}",
                "Remove one of those dependencies.",
            )
            return graph
        return graph if self._problems.found else self._with_inputs_of_facts(graph)

    def _with_inputs_of_facts(self, graph: Graph) -> Graph:
        """Make each dimension that searches a fact's rows for missing members wait for that fact's inputs."""
        for name, mart in self._project.marts.items():
            if facts := [fact for search in self._project.searched_by(mart) for fact in search.marts]:
                node, later = graph.nodes[name], graph.after(name)
                inputs = [dependency for fact in facts for dependency in fact.dependencies if dependency not in later]
                node = replace(node, dependencies=tuple(dict.fromkeys([*node.dependencies, *inputs])))
                graph = Graph(self._project.sources, graph.nodes | {name: node})
        return graph

    def _add(self, declared: Declared[Any], kind: Kind, by_default: tuple[str, ...], **more: Any) -> None:
        spec: FollowUp = declared.item
        if spec.name in self._nodes or spec.name in self._project.sources:
            self._problems.add(
                declared.place.at("name"),
                f'"{spec.name}" is taken: sources, marts, tasks and checks share their names',
                "Rename one of them.",
            )
            return
        is_implicit = not spec.dependencies and not spec.schedule
        dependencies = by_default if is_implicit else tuple(dict.fromkeys(spec.dependencies))
        needs_all = spec.wait_for == "all" and not is_implicit
        self._nodes[spec.name] = Node(spec, kind, dependencies, needs_all, is_implicit, **more)
        self._places[spec.name] = declared.place

    def _known(self, names: tuple[str, ...], place: Place, kind: str, known: Any) -> tuple[str, ...]:
        lookup = set(known)
        for index, name in enumerate(names):
            if name not in lookup:
                self._problems.unknown(place.at(index), kind, name, known)
        return tuple(name for name in names if name in lookup)

    def _file(self, task: Task, place: Place) -> str:
        name = task.run_file or ""
        for path in filter(is_project_file, [f"{place.file.rpartition('/')[0]}/{name}", name]):
            try:
                return (self._project.folder / path).read_text(encoding="utf-8-sig")
            except (OSError, UnicodeError):
                continue
        self._problems.add(place.at("runFile"), f'"{name}" cannot be read', "Put it beside this file, as UTF-8 text.")
        return ""

    def _table(self, subject: Subject, place: Place) -> CatalogTable | None:
        if not (listed := self._catalog.find(subject.layer, subject.table or "")):
            known = self._catalog.layers.get(subject.layer, {})
            self._problems.unknown(place.at("table"), _NOUNS[subject.layer], subject.table or "", known)
            return None
        for name in filter(None, (subject.column, *(subject.columns if isinstance(subject, Check) else ()))):
            with reported(self._problems, place.at("column")):
                listed.require(name)
        if subject.where:
            with reported(self._problems, place.at("where")):
                listed.predicate(subject.where, self._dialect)
        return listed

    def _check_values(self, check: Check, listed: CatalogTable, place: Place) -> None:
        column = Column("the count", INTEGER) if check.type == "rowCount" else listed.column(check.column or "")
        if not column:
            if check.type == "freshness" and check.layer != "published" and not check.column:
                self._problems.add(place.at("type"), "it is not known what is to be fresh", "Name a column of times.")
            return
        if column.name in listed.estimated:
            return
        for text in [*check.values, *filter(None, (check.min, check.max))]:
            try:
                spelled(text, column.type)
            except (ValueError, ArithmeticError):
                self._problems.add(
                    place, f'"{text}" is not a value of {column.name}, which is {column.type}', "Change it."
                )
        if check.min and check.max:
            # A limit that is no value of the column has been reported above.
            with reported(self._problems, place.at("min")), suppress(ValueError, ArithmeticError):
                require_order(check.min, check.max, column.type)
        is_number = column.type.kind in (TypeKind.INTEGER, TypeKind.DECIMAL, TypeKind.CUSTOM)
        if not {"freshness": column.type.has_day, "reconciliation": is_number}.get(check.type, True):
            self._problems.add(place.at("column"), f"{check.type} cannot use {column.type}", "Name another column.")
