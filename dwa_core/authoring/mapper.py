"""Works out what a group's mappings connect and what they lack, even while the group or the project is not valid."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from dwa_core.authoring.snapshot import Snapshot, declared
from dwa_core.authoring.values import Values, as_list
from dwa_core.errors import InvalidCallError
from dwa_core.frozen import frozen
from dwa_core.project.resolve.bindings import Binder
from dwa_core.project.resolve.expressions import Scope
from dwa_core.project.resolve.lookups import resolve_lookups
from dwa_core.project.resolve.published import Field, Provided, resolve_sources
from dwa_core.project.spec.mapping import MappingGroup, split_target
from dwa_core.project.spec.model import Attribute, ModelObject, PlaceInFile
from dwa_core.project.spec.naming import Naming, words
from dwa_core.project.spec.problems import Declared, Place, Problems
from dwa_core.project.spec.source import LIST, Source

_LEAST_SIMILARITY = 0.8


@frozen
class ShownField:
    """Describes a source's field, as the mapping page lists it."""

    key: str
    name: str
    path: str
    data_type: str
    is_sensitive: bool
    is_provided: bool
    """This is true if DWA gives the field for each row, as it does `dwa_path`."""


@frozen
class Link:
    """Describes a mapping from a field to an attribute."""

    position: int | None
    """This is its index in the group's mappings, or None if autoMap makes it or it is only suggested."""
    field: str | None
    object: str
    attribute: str
    via: str | None = None


@frozen
class Orphan:
    """Describes a mapping that names a field, an object or an attribute that does not exist."""

    position: int | None
    """This is its index in the group's mappings, or None for autoMap."""
    label: str
    reason: str


@frozen
class GroupDescription:
    """Describes a group, for the mapping page to draw."""

    fields: list[ShownField]
    links: list[Link]
    orphans: list[Orphan]
    missing_keys: list[Link]
    """These key attributes are not mapped. Each has the field that suits it best, if any does."""
    suggestions: list[Link]


def describe_group(snapshot: Snapshot, group: Values, also: Sequence[str] = ()) -> GroupDescription:
    """Return what a group maps, lacks and could map. `also` names further objects to suggest mappings for."""
    scope, objects = _scope(snapshot, group), snapshot.model.objects
    links, orphans = _links(snapshot, scope, group)
    taken = set(map(_target, links))
    instances = dict.fromkeys((link.object, link.via) for link in links)
    missing = [
        Link(None, _best_field(scope.fields, objects[name], part), name, part.name, via)
        for name, via in instances
        for part in objects[name].key
        if (name, part.name, via) not in taken and not isinstance(part, PlaceInFile)
    ]
    # An object of which only the key is mapped is most likely just referred to.
    described = [name for name, part, via in map(_target, links) if not via and part not in _key_names(objects[name])]
    wanted = dict.fromkeys(name for name in (*also, *described) if name in objects)
    suggestions = [
        Link(None, key, name, attribute.name)
        for name in wanted
        for attribute in objects[name].attributes
        if not isinstance(attribute, PlaceInFile)
        if (name, attribute.name, None) not in taken and (key := _best_field(scope.fields, objects[name], attribute))
    ]
    return GroupDescription(list(map(_shown, (*scope.fields, *scope.provided))), links, orphans, missing, suggestions)


def _links(snapshot: Snapshot, scope: Scope, group: Values) -> tuple[list[Link], list[Orphan]]:
    """Return a group's mappings, with those of `autoMap`: the ones that connect, and the ones that do not."""
    objects, links, orphans = snapshot.model.objects, [], []
    for position, mapping in enumerate(as_list(group.get("mappings"))):
        if not isinstance(mapping, dict):
            continue
        origin = str(mapping.get("from"))
        field = (scope.find(origin) or scope.find_provided(origin)) if "from" in mapping else None
        name, attribute = split_target(str(mapping.get("to", "")), objects)
        label = f"{mapping.get('from', mapping.get('value'))} → {mapping.get('to', 'a filter or a sort')}"
        if "from" in mapping and not field:
            orphans.append(Orphan(position, label, f"the source has no field {mapping['from']}"))
        elif name in objects and objects[name].attribute(attribute):
            via = str(mapping["via"]) if mapping.get("via") else None
            links.append(Link(position, field.key if field else None, name, attribute, via))
        elif name in objects:
            orphans.append(Orphan(position, label, f"{name} has no attribute {attribute}"))
        elif name and not snapshot.find("models", name):
            orphans.append(Orphan(position, label, f"there is no object {name}"))
    if automatic := str(group.get("autoMap", "")):
        taken = set(map(_target, links))
        links += [link for link in _automatic(snapshot, scope, automatic) if _target(link) not in taken]
        if not snapshot.find("models", automatic):
            orphans.append(Orphan(None, f"autoMap: {automatic}", f"there is no object {automatic}"))
    return links, orphans


def _target(link: Link) -> tuple[str, str, str | None]:
    return link.object, link.attribute, link.via


def _key_names(model: ModelObject) -> list[str]:
    return [part.name for part in model.key]


def _scope(snapshot: Snapshot, group: Values) -> Scope:
    """Return the fields of the group's source, and those that it looks up."""
    head = {key: group[key] for key in ("source", "lookups") if key in group}
    if not (spec := declared(MappingGroup, head | {"name": "any", "description": "any"})):
        raise InvalidCallError("The group needs a source, and each of its lookups a source and fields to match.")
    sources = {}
    for name in (spec.item.source, *(use.source for use in spec.item.lookups)):
        item = snapshot.find("sources", name)
        if not item or not (source := declared(Source, item.values)):
            raise InvalidCallError(f'The source "{name}" is missing or cannot be read. Mend it first.')
        sources[name] = source
    published, problems = resolve_sources(sources, Naming(), Problems()), Problems()
    looked_up = [field for lookup in resolve_lookups(spec, published, problems) for field in lookup.fields]
    if problems.found:
        raise InvalidCallError(f"A lookup is not valid: {problems.found[0].problem}. {problems.found[0].fix}")
    # Finding a field parses no SQL, so the dialect plays no part.
    return Scope([*published[spec.item.source].fields, *looked_up], "", published[spec.item.source].provided)


def _automatic(snapshot: Snapshot, scope: Scope, name: str) -> Iterator[Link]:
    """Yield the links that `autoMap` makes to an object."""
    group = Declared(MappingGroup.model_construct(auto_map=name), Place(""))
    for binding in Binder(group, scope, snapshot.model, Problems()).bind():
        if binding.attribute and binding.value.field and not isinstance(binding.attribute, PlaceInFile):
            yield Link(None, binding.value.field.key, name, binding.attribute.name)


def _shown(field: Field) -> ShownField:
    spec, is_provided = field.spec, isinstance(field, Provided)
    return ShownField(
        field.key,
        spec.field_key.replace(LIST, ""),
        spec.path or "",
        str(field.column.type),
        field.is_sensitive,
        is_provided,
    )


def _best_field(fields: Sequence[Field], model: ModelObject, attribute: Attribute) -> str | None:
    """Return the field with the nearest name, of those whose type fits. For Order.OrderId, `order_id` beats `id`."""
    owner, best, found = _letters(model.name), _LEAST_SIMILARITY, None
    wanted = _letters(attribute.name).removeprefix(owner) or owner
    for field in (candidate for candidate in fields if candidate.column.type.fits(attribute.data_type)):
        for spelling in map(_letters, {field.key, field.alias, field.spec.field_key}):
            similarity = _similarity(spelling.removeprefix(owner) or owner, wanted) + 0.01 * spelling.startswith(owner)
            if similarity > best:
                best, found = similarity, field.key
    return found


@lru_cache(maxsize=4096)
def _letters(name: str) -> str:
    return "".join(words(name))


def _similarity(one: str, other: str) -> float:
    """Return how alike two names are, from 0 to 1.

    Names with different numbers, as `address1` and `address2`, get 0.
    """
    if re.findall(r"\d+", one) != re.findall(r"\d+", other):
        return 0
    matcher = SequenceMatcher(None, one, other)
    return matcher.ratio() if matcher.quick_ratio() >= _LEAST_SIMILARITY else 0
