"""Reads a project folder into declarations, and resolves those into a `Project`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

from pydantic.alias_generators import to_camel

from dwa_core.errors import InvalidCallError
from dwa_core.frozen import frozen
from dwa_core.project.marts.resolve import with_marts
from dwa_core.project.resolve.entities import Model
from dwa_core.project.resolve.graph import Graph
from dwa_core.project.resolve.graph_builder import GraphBuilder
from dwa_core.project.resolve.groups import check_sharing, check_spans, resolve_group
from dwa_core.project.resolve.history import check_holders
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.published import Published, resolve_sources
from dwa_core.project.resolve.resolved import Group
from dwa_core.project.spec.archive import SUFFIXES, is_project_file
from dwa_core.project.spec.configurations import Configurations
from dwa_core.project.spec.documents import declare, read_document
from dwa_core.project.spec.engines import Access
from dwa_core.project.spec.followup import Check, Task
from dwa_core.project.spec.mapping import MappingGroup
from dwa_core.project.spec.mart import MartSpec
from dwa_core.project.spec.model import ModelObject
from dwa_core.project.spec.problems import Declared, Place, Problems, suggestion
from dwa_core.project.spec.refs import Ref, RefKind
from dwa_core.project.spec.renames import refuse_swaps
from dwa_core.project.spec.settings import Settings
from dwa_core.project.spec.source import Source
from dwa_core.project.spec.variables import Variables, names_in, require_set

Item = TypeVar("Item", Source, ModelObject, MappingGroup, MartSpec, Task, Check)


@frozen
class Declarations:
    """Holds what a project's files say, before any name in them is looked up."""

    folder: Path
    environment: str | None
    settings: Settings
    places: dict[str, Place]
    """This says where each key of the settings is written."""
    variables: frozenset[str]
    sources: dict[str, Declared[Source]]
    objects: dict[str, Declared[ModelObject]]
    mappings: dict[str, Declared[MappingGroup]]
    marts: dict[str, Declared[MartSpec]]
    tasks: dict[str, Declared[Task]]
    checks: dict[str, Declared[Check]]


def read_project(
    folder: Path, environment: str | None = None, *, expands: bool = True, is_strict: bool = False
) -> Project:
    """Return the project in a folder, or raise ProjectError with all that is wrong with it.

    Work that connects to nothing can leave each `${NAME}` as it is, and so needs no secrets. Tasks read
    theirs when they run; `is_strict` reports those that are not set.
    """
    problems = Problems()
    declarations = read_declarations(folder, environment, problems, expands=expands)
    return resolve_project(declarations, problems, is_strict=is_strict)


def read_declarations(folder: Path, environment: str | None, problems: Problems, *, expands: bool) -> Declarations:
    """Read and check each file by itself, and add what is wrong to `problems`."""
    variables = Variables(expands)
    settings, places = _read_settings(folder, environment or None, variables, problems)
    return Declarations(
        folder.resolve(),
        environment or None,
        settings,
        places,
        frozenset(variables.names),
        _read_items(folder, "sources", Source, problems),
        _read_items(folder, "models", ModelObject, problems),
        _read_items(folder, "mappings", MappingGroup, problems),
        _read_items(folder, "marts", MartSpec, problems),
        _read_items(folder, "tasks", Task, problems),
        _read_items(folder, "checks", Check, problems),
    )


def resolve_project(written: Declarations, problems: Problems, *, is_strict: bool = False) -> Project:
    """Return the project that the declarations mean, or raise ProjectError with these and any further problems."""
    settings, places = written.settings, written.places
    _check_settings(written, problems)
    published = resolve_sources(written.sources, settings.naming, problems)
    url_variables = _url_variables(written, problems, is_strict=is_strict)
    model = Model(written.objects, settings, problems)
    check_spans(written.objects, problems)
    groups = _resolve_groups(written, published, model, problems)
    project = Project(
        written.folder, written.environment, settings, published, model.objects, model.entities, groups, ""
    )

    configurations = Configurations(
        Declared(settings.configurations, places["configurations"]),
        Declared(settings.overrides, places["overrides"]),
        problems,
    )
    project = with_marts(written.marts, project, configurations, problems)

    builder = GraphBuilder(project, problems, requires_variables=is_strict)
    for name in project.marts:
        builder.add_mart(written.marts[name])
    for task in written.tasks.values():
        builder.add_task(task)
    for check in written.checks.values():
        builder.add_check(check)
    graph = builder.graph()
    problems.raise_any()

    return replace(
        project,
        fingerprint=_fingerprint(written, graph),
        graph=graph,
        variables=written.variables | builder.variables | url_variables,
        places=_places_by_ref(written),
    )


def _check_settings(written: Declarations, problems: Problems) -> None:
    """Report the settings that do not suit the engine or the sources."""
    settings, places = written.settings, written.places
    if settings.surrogate_keys == "sequence" and (engine := settings.target.type) in ("databricks", "fabric"):
        fix = "Remove surrogateKeys, to use hashes."
        problems.add(places["surrogateKeys"], f"{engine.title()} has no sequences", fix)
    tables = [name for name, source in written.sources.items() if source.item.table]
    for name in settings.tables.keys() - tables:
        problems.unknown(places["tables"].at(name), "source with a table", name, tables)


def _url_variables(written: Declarations, problems: Problems, *, is_strict: bool) -> set[str]:
    """Return the environment variables in the URLs of extractions. With `is_strict`, report those that are not set."""
    names: set[str] = set()
    for source in written.sources.values():
        if extract := source.item.extract:
            names.update(names_in(extract.url))
            if is_strict:
                require_set(extract.url, source.place.at("extract"), problems)
    return names


def _resolve_groups(
    written: Declarations, sources: dict[str, Published], model: Model, problems: Problems
) -> dict[str, Group]:
    groups, dialect = {}, written.settings.target.sql_dialect
    for name, declared in written.mappings.items():
        if declared.item.source in sources:
            groups[name] = resolve_group(declared, sources, model, dialect, problems)
        else:
            problems.unknown(declared.place.at("source"), "source", declared.item.source, sources)
    check_sharing(groups, written.mappings, model, problems)
    check_holders(groups, written.mappings, problems)
    return groups


def _places_by_ref(written: Declarations) -> dict[Ref, Place]:
    by_kind: dict[RefKind, Mapping[str, Declared[Any]]] = {
        "source": written.sources,
        "object": written.objects,
        "group": written.mappings,
        "mart": written.marts,
        "check": written.checks,
    }
    return {Ref(kind, name): declared.place for kind, items in by_kind.items() for name, declared in items.items()}


def _fingerprint(written: Declarations, graph: Graph) -> str:
    """Return a digest of all that a deploy depends on. The warehouse stores it, so the order of its parts is fixed."""
    settings, nodes = written.settings, graph.nodes.values()
    specs = [settings.naming, settings.overrides, *settings.configurations, *(node.spec for node in nodes)]
    for items in (written.sources, written.objects, written.mappings):
        specs += [declared.item for declared in items.values()]
    parts = [*(spec.model_dump_json() for spec in specs), *(node.command for node in nodes)]
    parts.append(repr((Access.of(settings.target), settings.surrogate_keys, settings.constraints, settings.tables)))
    # To name these is a choice even where it is their default: a mart's zone is otherwise that of its sources, and a
    # configuration's keys are otherwise the built-in ones.
    parts += [node.spec.name for node in nodes if node.kind == "mart" and "time_zone" in node.spec.model_fields_set]
    parts += [repr(sorted(configuration.model_fields_set)) for configuration in settings.configurations]
    return sha256("".join(parts).encode()).hexdigest()


def is_project(folder: Path) -> bool:
    return _settings_file(folder) is not None


def _settings_file(folder: Path) -> Path | None:
    return next((path for suffix in SUFFIXES if (path := folder / f"dwa{suffix}").is_file()), None)


def read_settings(folder: Path, environment: str | None) -> Settings | None:
    """Return the settings alone, or None if anything is wrong with them."""
    if not is_project(folder):
        return None
    problems = Problems()
    settings, _ = _read_settings(folder, environment or None, Variables(True), problems)
    return None if problems.found else settings


def _read_settings(
    folder: Path, environment: str | None, variables: Variables, problems: Problems
) -> tuple[Settings, dict[str, Place]]:
    """Return the settings, with the place of each key.

    On a problem it gives the defaults, so that the other files can still be checked.
    """
    if not (path := _settings_file(folder)):
        raise InvalidCallError(
            f"There is no dwa.yaml in {folder}. Name the project with --project, or start one with `dwa init`."
        )
    document = read_document(path, path.name, problems) or Declared(None, Place(path.name))
    settings = _overlaid(document, environment, variables, problems)
    overlay = document.place.at("environments", environment or "")
    return settings, {
        key: overlay.at(key) if environment and overlay.at(key) is not overlay else document.place.at(key)
        for key in map(to_camel, Settings.model_fields)
    }


def _overlaid(document: Declared[Any], environment: str | None, variables: Variables, problems: Problems) -> Settings:
    """Return the settings of `dwa.yaml`, with those of the environment in place of the general ones."""
    values, place = document.item or {}, document.place
    environments = values.pop("environments", {}) if isinstance(values, dict) else {}
    if not isinstance(environments, dict) or not all(isinstance(overlay, dict) for overlay in environments.values()):
        problems.add(place.at("environments"), "environments is not valid", "Write each as name: {published: …}.")
        return Settings()
    if environment and environment not in environments:
        problems.add(
            place.at("environments"), f'there is no environment "{environment}"', suggestion(environment, environments)
        )
        return Settings()
    overlay = environments.get(environment, {})
    if isinstance(values, dict):
        # What the environment replaces is neither expanded nor checked; naming is merged key by key.
        values = {key: value for key, value in values.items() if key not in overlay or key == "naming"}
    base = _settings(values, place, variables, problems)
    if not environment:
        return base
    chosen = _settings(overlay, place.at("environments", environment), variables, problems)
    naming = base.naming.model_copy(update=chosen.naming.model_dump(exclude_unset=True))
    return base.model_copy(update={key: getattr(chosen, key) for key in chosen.model_fields_set} | {"naming": naming})


def _settings(values: Any, place: Place, variables: Variables, problems: Problems) -> Settings:
    declared = variables.declare(Settings, values, place, problems)
    return declared.item if declared else Settings()


def _read_items(folder: Path, kind: str, spec: type[Item], problems: Problems) -> dict[str, Declared[Item]]:
    items: dict[str, Declared[Item]] = {}
    for values, place in _entries(folder, kind, problems):
        declared = declare(spec, values, place, problems)
        if not declared:
            problems.broken.add(str(values.get("name")) if isinstance(values, dict) else "")
        elif (first := items.setdefault(declared.item.name, declared)) is not declared:
            problems.add(
                place.at("name"), f'"{first.item.name}" is already declared at {first.place}', "Rename one of them."
            )
    refuse_swaps(((name, declared.item.renamed_from, declared.place) for name, declared in items.items()), problems)
    return items


def _entries(folder: Path, kind: str, problems: Problems) -> Iterator[tuple[Any, Place]]:
    """Yield the values and the place of each item in one of the project's folders."""
    for path in sorted((folder / kind).rglob("*"), key=lambda path: path.parts):
        name = "/".join(path.parts[len(folder.parts) :])
        if path.suffix.lower() not in SUFFIXES or "/." in name:
            continue
        if not is_project_file(name):
            problems.add(Place(name), "not every system can store a file of this name", "Take out its : and \\.")
        document = read_document(path, name, problems)
        if not document:
            problems.broken.update(_names_in(path))
        elif isinstance(document.item, list):
            yield from ((values, document.place.at(index)) for index, values in enumerate(document.item))
        elif document.item:
            yield document.item, document.place


def _names_in(path: Path) -> list[str]:
    """Return the names that a file which does not parse seems to declare."""
    try:
        return re.findall(r"""\bname["']?:\s*["']?([^\n"',}]*[^\s"',}])""", path.read_text(errors="replace"))
    except OSError:
        return []
