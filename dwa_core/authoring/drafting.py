"""Turns profiles of sample files into sources, objects and groups."""

from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple

from dwa_core.authoring.change_feeds import add_change_feed
from dwa_core.authoring.datasets import Dataset
from dwa_core.authoring.draft_names import (
    LONGEST_NAME,
    attribute_name,
    attribute_values,
    field_values,
    is_own_id,
    pascal,
    singular,
    unused_name,
    with_aliases,
)
from dwa_core.authoring.values import Values
from dwa_core.errors import InvalidCallError
from dwa_core.intake.column_types import Profiled
from dwa_core.intake.profile import Profile
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.published import Steps, label, position_in
from dwa_core.project.spec.naming import Naming, words
from dwa_core.project.spec.source import LIST, dotted, lists_along
from dwa_core.project.spec.technical_columns import PATH, ROW


class _KeyPart(NamedTuple):
    name: str
    data_type: str
    filled_by: str
    """This is the field or technical column that it is mapped from."""


@dataclass
class _Object:
    name: str
    key: list[tuple[str, str]]
    """This has the name and type of each attribute in the key."""
    item: Values = field(default_factory=dict)


@dataclass
class Draft:
    """Holds a drafted source, with the objects and the group that load it."""

    name: str
    _: KW_ONLY
    source: Values = field(default_factory=dict)
    objects: list[Values] = field(default_factory=list)
    group: Values = field(default_factory=dict)
    questions: list[str] = field(default_factory=list)
    """These ask what only a person can know."""


@dataclass
class FileDraft(Draft):
    """Holds a draft that is made from sample files."""

    dataset: Dataset
    profile: Profile
    object_name: str | None = None
    has_given_key: bool = False
    """This is true if a person has chosen the key, so that no question is asked about it."""


def draft_all(drafts: list[FileDraft], project: Project) -> None:
    """Fill the drafts in. Relations are found among them, and to the objects that the project has."""
    known = {
        name: _Object(name, [(part.name, str(part.data_type)) for part in model.key])
        for name, model in project.objects.items()
    }
    drafters = [_Drafter(draft, known, project) for draft in drafts]
    for drafter in drafters:
        drafter.declare_keys()
    for drafter in drafters:
        drafter.map_fields()


class _Drafter:
    """Fills in one draft, with an object for the records and one for each list in them."""

    def __init__(self, draft: FileDraft, known: dict[str, _Object], project: Project) -> None:
        self._draft, self._known, self._project = draft, known, project
        self._objects: dict[Steps, _Object] = {}
        self._keys: dict[Steps, list[Profiled]] = {}
        self._key_parts: dict[Steps, list[_KeyPart]] = {}
        self._mappings: list[Values] = []
        # Records that have no key are told apart by their place in the file, so that equal ones all count.
        self._is_keyless = not draft.profile.keys.get(()) and not draft.profile.feed
        self._hides_place = self._is_keyless and any(
            column.key.lower() in (PATH.name, ROW.name) for column in draft.profile.fields
        )
        self._is_full = draft.dataset.is_snapshot and not draft.profile.feed and not self._hides_place

    def declare_keys(self) -> None:
        """Name each object and its key. All drafts do so before any maps its fields, so that relations are found."""
        for level, found_key in self._draft.profile.keys.items():
            above = lists_along(level)[-2] if level else ()
            fields = [column for column in self._draft.profile.fields if column.level == level]
            if not fields or (level and above not in self._objects):
                if fields:
                    self._ask(f"{label(level)} is only published, as no object is drafted for what it is in.")
                continue
            name = self._object_name(level, above)
            is_evident = is_own_id(found_key, name)
            # Other values, such as a product's id, may differ within each list of the samples by chance.
            self._keys[level] = key = found_key if not level or is_evident else []
            if not key and not level:
                self._ask(f"Nothing tells the rows of {name} apart, so each row of each file counts. What is its key?")
            elif not (is_evident or level or self._draft.has_given_key or self._draft.profile.feed):
                self._ask(
                    f"Does {' and '.join(column.key for column in key)} identify a {name}? It does in the samples."
                )
            own = [_KeyPart(attribute_name(column, level), column.data_type, column.key) for column in key]
            if level:
                own = [*self._inherited_key(above), *(own or [_KeyPart("Position", "Integer", position_in(level).key)])]
            parts = self._key_parts[level] = list[_KeyPart]()
            for part in own:
                parts.append(part._replace(name=unused_name(part.name, [taken.name for taken in parts])))
            self._objects[level] = self._known[name] = _Object(name, [(part.name, part.data_type) for part in parts])

    def _inherited_key(self, above: Steps) -> list[_KeyPart]:
        """Return the parts of the key that a list's object has from the one above it."""
        if self._hides_place:
            raise InvalidCallError(
                f"{self._draft.name} has no key, and a field of its own is called {PATH.name} or {ROW.name}. "
                "Name the fields that identify a record with --key."
            )
        parent, parts = self._objects[above], self._key_parts[above] or self._place()
        return [part._replace(name=_as_reference(parent.name, part.name)) for part in parts]

    def _place(self) -> list[_KeyPart]:
        """Return the parts of a record's place. A lone snapshot needs no path."""
        path, row = _KeyPart("SourcePath", "Varchar", PATH.name), _KeyPart("SourceRow", "Integer", ROW.name)
        return [path, row] if self._draft.dataset.markers or not self._is_full else [row]

    def _object_name(self, level: Steps, above: Steps) -> str:
        if level:
            name = self._objects[above].name + singular(dotted(level[len(above) :]))
        else:
            name = self._draft.object_name or singular(self._draft.name)
        while name.lower() in map(str.lower, self._known):
            name = f"{name}Draft"
        return name

    def map_fields(self) -> None:
        """Write the source, the objects and the group into the draft."""
        draft, fields = self._draft, self._draft.profile.fields
        dataset, settings = draft.dataset, draft.profile.settings
        draft.source = {"name": draft.name, "path": dataset.pattern} | ({"format": settings} if settings else {})
        draft.source |= {"completeWhen": dataset.complete_when} if dataset.complete_when else {}
        draft.source |= {"recordsAt": draft.profile.records_at} if draft.profile.records_at else {}
        draft.source |= {"levels": names} if (names := _level_names(list(draft.profile.keys))) else {}
        draft.source["fields"] = with_aliases([self._field(column) for column in fields], fields)
        is_full = self._is_full
        if not self._map_many_to_many():
            for level, drafted in self._objects.items():
                draft.objects.append(self._object(level, drafted, is_full=is_full))
        if self._mappings:
            draft.group = {"name": draft.name, "description": f"Loads {draft.name}.", "source": draft.name}
            draft.group |= {"loadingPattern": "full"} if is_full and not draft.objects else {}
            draft.group["mappings"] = self._mappings
        if draft.profile.feed:
            add_change_feed(draft.profile, draft.source, draft.group)
            if not draft.has_given_key:
                keys = " and ".join(key.key for key in draft.profile.keys[()])
                self._ask(f"A change feed repeats its keys, so the samples cannot prove one. Is it {keys}?")
        elif "%Y" in dataset.pattern and draft.objects and not self._is_keyless:
            self._ask("Does each file list all rows? Then set loadingPattern: full. `dwa advise` helps to choose.")
        elif not is_full and draft.objects:
            self._ask("Each file adds rows and deletes none. If a marker ends each whole export, set completeWhen.")
        draft.questions += draft.profile.notes

    def _field(self, found: Profiled) -> Values:
        if found.has_doubtful_values:
            self._ask(
                f"{found.key} can be read in two ways, so it is text. Give it a "
                f"dataType, with parseAs or format.decimal."
            )
        return field_values(found)

    def _map_many_to_many(self) -> bool:
        """Map a file that has only the keys of two other objects as a many-to-many relation.

        Return whether it is one.
        """
        fields = self._draft.profile.fields
        ends = [self._parent(column, self._objects.get(())) for column in fields]
        if len(fields) != 2 or not ends[0] or not ends[1] or ends[0] is ends[1] or len(self._keys.get((), ())) != 2:
            return False
        if ends[0].name in self._project.entities:
            return False
        del self._known[self._objects[()].name]
        ends[0].item.setdefault("relations", []).append({"to": ends[1].name, "relationRole": "many"})
        self._mappings += [
            {"from": column.key, "to": f"{end.name}.{end.key[0][0]}"}
            for column, end in zip(fields, ends, strict=True)
            if end
        ]
        return True

    def _object(self, level: Steps, drafted: _Object, *, is_full: bool) -> Values:
        relations = drafted.item.pop("relations", [])
        attributes = [attribute_values(name, kind) | {"businessKey": True} for name, kind in drafted.key]
        mappings = [{"from": part.filled_by, "to": f"{drafted.name}.{part.name}"} for part in self._key_parts[level]]
        relations += [{"to": self._objects[lists_along(level)[-2]].name}] if level else []
        for column in (column for column in self._draft.profile.fields if column.level == level):
            parent = self._parent(column, drafted)
            if parent and not any(
                mapping["to"].startswith(f"{parent.name}.") for mapping in [*self._mappings, *mappings]
            ):
                relations.append({"to": parent.name})
                mappings.append({"from": column.key, "to": f"{parent.name}.{parent.key[0][0]}"})
            elif column not in self._keys[level]:
                name = unused_name(attribute_name(column, level), [str(attribute["name"]) for attribute in attributes])
                attributes.append(attribute_values(name, column.data_type))
                mappings.append({"from": column.key, "to": f"{drafted.name}.{name}"})
                if words(column.name)[-1:] == ["id"]:
                    self._ask(
                        f"Does {column.key} refer to another object? Then give {drafted.name} a named relation to that."
                    )
        if self._is_keyless and is_full and not level:
            # Only a transaction gets such a key by itself, and that would keep the rows of earlier snapshots.
            for part in self._place():
                name = unused_name(part.name, [str(attribute["name"]) for attribute in attributes])
                attributes.append(attribute_values(name, part.data_type) | {"businessKey": True})
                mappings.append({"from": part.filled_by, "to": f"{drafted.name}.{name}"})
        self._mappings += mappings
        drafted.item |= {"name": drafted.name, "description": f"From the source {self._draft.name}."}
        drafted.item |= {"loadingPattern": "full" if is_full else "transaction"} if is_full or self._is_keyless else {}
        drafted.item |= {"attributes": attributes, **({"relations": relations} if relations else {})}
        return drafted.item

    def _parent(self, found: Profiled, child: _Object | None) -> _Object | None:
        """Return the object whose one key is named like the field.

        `customer_id` is like `Customer.Id`, and like `Customer.CustomerId`.
        """
        name = words(attribute_name(found, found.level))
        for other in (known for known in self._known.values() if known is not child and len(known.key) == 1):
            ((part, kind),) = other.key
            is_named = name == words(_as_reference(other.name, part)) or (
                name == words(part) and name not in (["id"], ["key"], ["code"], ["name"])
            )
            if is_named and kind == found.data_type and other not in self._objects.values():
                return other
        return None

    def _ask(self, question: str) -> None:
        self._draft.questions.append(question)


def _as_reference(parent: str, part: str) -> str:
    return pascal(Naming().parent_column(None, parent, part))


def _level_names(levels: list[Steps]) -> list[Values]:
    """Name the lists whose tables would have the name of another, as in a list of lists of lists."""
    names: list[Values] = []
    taken = {""}
    for number, steps in enumerate(filter(None, levels), 1):
        name = Naming().column(dotted(steps) + " item" * (steps[-2:] == (LIST, LIST)))
        if name in taken or len(name) > LONGEST_NAME // 2:
            names.append({"path": label(steps), "levelAlias": f"list_{number}"})
        taken.add(name)
    return names
