"""Reads a mapping group's definition of format 1, whose expressions named their fields as `[key]`."""

import re
from ast import literal_eval
from collections.abc import Iterator, Mapping
from contextlib import suppress

from dwa_core.deploy.format_1.shapes import OldDefinition, identified
from dwa_core.ledger.facts import Fact
from dwa_core.ledger.load_facts import lookup_place
from dwa_core.ledger.shapes import Shape
from dwa_core.project.resolve.published import label
from dwa_core.project.spec.refs import Atoms, Ref


def group_shape(old: OldDefinition, others: Mapping[Ref, OldDefinition], wanted: Shape | None) -> Shape:
    group = _Group(old, others, wanted)
    tables = [
        identified(table, entity, ("satellite", entity, role), old.identity)
        for table, (entity, role) in zip(old.tables, group.targets.values(), strict=True)
    ]
    return old.shape(group.facts(), tables)


def lookups_of(old: OldDefinition) -> dict[str, tuple[str, list[tuple[str, str]], bool]]:
    """Return each lookup's source, the keys that it is on, and whether it is `full`, by its name."""
    return {name: literal_eval(value) for name, value in old.starting("the lookup ").items()}


class _Group:
    def __init__(self, old: OldDefinition, others: Mapping[Ref, OldDefinition], wanted: Shape | None) -> None:
        self._old, self._others, self._wanted, self._source = old, others, wanted, old.needs[0]
        labels = zip(old.starting("the mapping of "), old.needs[1:], strict=False)
        self.targets = {label: (entity, label.removeprefix(entity.name)[2:-1]) for label, entity in labels}
        self._fields: dict[str, Atoms] = {key: (self._source.column(key),) for key in self._keys(self._source)}
        self._lookups: dict[str, tuple[Ref, str]] = {}
        for name, (source, _, _) in lookups_of(old).items():
            other = Ref("source", source)
            place = lookup_place(sum(ref == other for ref, _ in self._lookups.values()))
            self._lookups[name] = other, place
            self._fields |= {f"{name}.{key}": (place, other.column(key)) for key in self._keys(other)}

    def facts(self) -> Iterator[Fact]:
        old, (rejected, deleted) = self._old, self._old.stored["limits"]
        yield Fact("mappings.source", (), (self._source,))
        yield Fact("mappings.priority", (), (old.facts["priority"],))
        yield Fact("sources.maxRejectedRows", (), (rejected,))
        yield Fact("sources.maxDeletedShare", (), (str(float(deleted)),))
        for key in (key for key in ("where", "deleteWhen") if old.facts[key] != "None"):
            yield Fact(f"mappings.{key}", (), self._expression(old.facts[key]))
        if old.facts["effectiveFrom"] != "None":
            yield Fact("mappings.effectiveFrom", (), self._fields[old.facts["effectiveFrom"]])
        if "onDuplicate" in old.facts:
            yield Fact("mappings.onDuplicate", (), ("last",))
        for name, (_, on, is_full) in lookups_of(old).items():
            about = self._lookups[name]
            yield Fact("mappings.lookups.loadingPattern", about, ("full" if is_full else "incremental",))
            if name in literal_eval(old.facts["the inner lookups"]):
                yield Fact("mappings.lookups.join", about, ("inner",))
            pairs = sorted(on, key=lambda pair, about=about: self._keys(about[0]).index(pair[1]))  # type: ignore[misc]
            yield Fact(
                "mappings.lookups.on",
                about,
                tuple(ref for own, theirs in pairs for ref in (*self._fields[own], "=", about[0].column(theirs))),
            )
        for name in self.targets:
            yield from self._of_target(name)

    def _of_target(self, name: str) -> Iterator[Fact]:
        old, about = self._old, self.targets[name]
        entity, role = about
        steps, owner = literal_eval(old.facts[f"the level of {name}"])
        level = (self._source.column(label(steps)),) if steps else ()
        deletes = ("deleted by deleteWhen",) if literal_eval(old.facts[f"the mapping of {name}"])[1] else ()
        yield Fact("mappings.mappings.to", about, (*level, *(self._owner(owner) if owner else ()), *deletes))
        pattern, span, days = literal_eval(old.facts[f"the pattern of {name}"])
        yield Fact(
            "mappings.loadingPattern",
            about,
            (pattern, *old.columns([span] if span else [], entity), *([str(days)] if days else [])),
        )
        for rest, text in old.starting("the mapping to ").items():
            column, _, of = rest.partition(" of ")
            if of == name:
                own = (*old.columns([column], entity), role)
                # A constant and a calculation that is only a text were written alike.
                is_calculation = self._wanted and self._wanted.value_of("mappings.mappings.value", own) == (text,)
                yield Fact("mappings.mappings.value", own, (text,) if is_calculation else self._value(text))
        for kind, texts in zip(("key", "own", "other"), literal_eval(old.facts[f"a filter on {name}"]), strict=True):
            yield from (Fact("mappings.mappings.filter", (*about, kind, *self._expression(text)), ()) for text in texts)
        for rest, value in old.starting("sortOrder ").items():
            rank, _, of = rest.partition(" of ")
            if of == name:
                text, is_descending = literal_eval(value)
                yield Fact(
                    "mappings.mappings.sortOrder",
                    (*about, f"rank {rank}"),
                    (*self._value(text), "descending" if is_descending else "ascending"),
                )
        if count := old.facts.get(f"the number of sort orders of {name}"):
            yield Fact("mappings.mappings.sortOrder", about, (count,))
        for parent, its_role, _ in self._others[entity].relations():
            if f"the relation from {name} to {its_role or parent.name}" in old.facts:
                yield Fact("mappings.mappings.via", (*about, parent, its_role), ())

    def _owner(self, name: str) -> tuple[Ref, str]:
        """Return the object and the role of an owner, which may be an object that the group only refers to."""
        if (ref := Ref("object", name)) in self._others:
            return ref, ""
        entity, _, role = name.removesuffix(")").rpartition(" (")
        return Ref("object", entity), role

    def _keys(self, source: Ref) -> list[str]:
        """List a source's fields. Removed ones count too, as a group that waits for a rebuild may still name them."""
        stored = self._others[source]
        return list(stored.starting("the type of ") | stored.stored.get("stored_types", {}))

    def _value(self, text: str) -> Atoms:
        with suppress(ValueError, SyntaxError):
            if text[0] in "'\"" and isinstance(constant := literal_eval(text), str) and repr(constant) == text:
                return "constant", constant
        return self._expression(text)

    def _expression(self, text: str) -> Atoms:
        parts = re.split(rf"\[({'|'.join(map(re.escape, self._fields))})\]", text)
        return tuple(
            ref
            for number, part in enumerate(parts)
            for ref in (self._fields[part] if number % 2 else filter(None, [part]))
        )
