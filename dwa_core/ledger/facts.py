"""Defines the typed facts that are remembered of a deployed definition, and compares two sets of them."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from dwa_core.ledger.needs import METADATA, RENAME, RULES, Files, Need
from dwa_core.project.spec.base import Spec
from dwa_core.project.spec.refs import Atoms, Ref, renamed_atoms

_LONGEST_SHOWN = 80
_WORDING = {
    ("sources.path", "zone"): "the time zone of its paths",
    ("sources.fields.path", "position"): "the position of {}",
    ("marts.from", "hop"): "a relation that it follows",
    ("sources.fields.classification.sensitive", "mask"): "the mask on the past values of {}",
    ("configurations.default", "bounds"): "the start or the end of time",
    ("configurations.default", "zone"): "the time zone of its versions' days",
    ("marts.dimensions.asOf", "days"): "the time zone of the day that {} is looked up by",
    ("marts.dimensions.asOf", "zone"): "the time zone of the versions that {} refers to",
}
"""For facts that their key does not name well, by the last thing that they are about. No wording is stored."""


class Fact(NamedTuple):
    """A fact is one setting that stored values depend on."""

    key: str
    """The key of the project that sets it, as `RULES` has it."""
    about: Atoms
    value: Atoms
    guards_only_copy: bool = False
    """Values that nothing could give again would be lost or exposed with it."""

    def renamed(self, names: Mapping[Ref, str]) -> "Fact":
        return self._replace(about=renamed_atoms(self.about, names), value=renamed_atoms(self.value, names))

    @property
    def column(self) -> Ref | None:
        """Return the column that it is about, if any."""
        first = self.about[0] if self.about else None
        return first if isinstance(first, Ref) and first.kind == "column" else None

    @property
    def is_type(self) -> bool:
        """Return whether it gives a column's type, and so says that the column is there."""
        return self.key.endswith(".dataType")


class Difference(NamedTuple):
    """A difference is a fact that is added, changed or removed."""

    old: Fact | None
    new: Fact | None
    is_unused: bool = False
    """It removes a field that no file was read with, so no row changes."""

    @property
    def fact(self) -> Fact:
        fact = self.new or self.old
        assert fact
        return fact

    @property
    def need(self) -> Need:
        rule = RULES[self.fact.key]
        if not self.old:
            return rule.added
        if self.is_unused:
            return Need.REFILL
        eased = rule.eased(self.old.value, self.new.value if self.new else ())
        need = (rule.changed if self.new else rule.removed) if eased is None else eased
        return Need.REBUILD if self.old.guards_only_copy and need is not Need.WIDEN else need

    @property
    def files(self) -> Files | None:
        """Return which of a source's files could now be read differently."""
        if self.need is Need.METADATA:
            return None
        if self.is_unused:
            return "unreadable"
        if not self.old and (fewer := RULES[self.fact.key].when_added):
            return fewer
        # A value that is widened, or no longer read, stays as it was. Only one that was refused may now be taken.
        return "faulty" if self.fact.is_type and self.need in (Need.WIDEN, Need.REBUILD) else RULES[self.fact.key].files

    @property
    def is_new_name(self) -> bool:
        """Return whether a field only goes by one more name in files, which changes no row that is loaded."""
        return not self.old and self.fact.key == "sources.fields.alsoKnownAs"

    def __str__(self) -> str:
        fact = self.fact
        names = [f"the {atom}" if isinstance(atom, Ref) else atom for atom in fact.about if atom]
        about = ", ".join(names)
        if fact.is_type and not (self.old and self.new):
            return f"{about} is new" if self.new else f"{about} was removed (if it has a new name, set renamedFrom)"
        subject = f"{fact.key.rpartition('.')[2]}{f' ({about})' if about else ''}"
        if fact.key == "mappings.mappings.value":
            subject = f"the value of {about}"
        subject = _WORDING[key].format(*names) if (key := (fact.key, "".join(names[-1:]))) in _WORDING else subject
        if not (self.old and self.new):
            return f"{subject} was {'added' if self.new else 'removed'}"
        old, new = (_shown(side.value) for side in (self.old, self.new))
        # A task's command may be a secret.
        may_show = (
            not fact.key.startswith("tasks")
            and 0 < min(len(old), len(new)) <= max(len(old), len(new)) <= _LONGEST_SHOWN
        )
        return f"{subject} has changed{f' from {old} to {new}' if may_show and old != new else ''}"


def differences(old: Iterable[Fact], new: Iterable[Fact]) -> list[Difference]:
    """Compare two sets of facts. A column that comes or goes is one difference, whatever else is said of it."""
    before, after = ({(fact.key, fact.about): fact for fact in own} for own in (old, new))
    found = [
        Difference(before.get(key), after.get(key))
        for key in before | after
        if key not in before or key not in after or before[key].value != after[key].value
    ]
    whole = {
        difference.fact.column
        for difference in found
        if difference.fact.is_type and not (difference.old and difference.new)
    }
    return [
        difference
        for difference in found
        if difference.fact.is_type
        or difference.fact.column not in whole
        or (difference.old and difference.old.guards_only_copy)
    ]


def declared_facts(prefix: str, spec: Spec, about: Atoms = (), without: Collection[str] = ()) -> Iterator[Fact]:
    """Give a fact for each key that a declaration sets, unless `RULES` says that no value depends on it."""
    values = spec.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude=set(without))
    return _facts_in(prefix, values, about)


def _facts_in(prefix: str, values: Mapping[str, Any], about: Atoms) -> Iterator[Fact]:
    for name, value in values.items():
        if (key := f"{prefix}.{name}") not in RULES:
            yield from _facts_in(key, value, about)
        elif RULES[key] is not METADATA and RULES[key] is not RENAME:
            yield Fact(key, about, (as_atom(value),))


def as_atom(value: object) -> str:
    """Spell a setting's value in one way."""
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)


def _words(value: Atoms) -> Iterator[str]:
    """Spell each atom. A mart's alias for a join is left out, and a parent's column gets its object's name."""
    hop = None
    for atom, following in zip_longest(value, value[1:]):
        if isinstance(atom, Ref):
            yield f"{atom.owner.name}.{atom.name}" if atom.owner and hop not in (None, "h0") else atom.name
            hop = None
        elif re.fullmatch(r"h\d+", atom) and isinstance(following, Ref) and following.kind == "column":
            hop = atom
        else:
            yield atom


def _shown(value: Atoms) -> str:
    text = " ".join(" ".join(_words(value)).split())
    # A name is an atom of its own, which would put spaces inside the brackets around it.
    return text.replace("( ", "(").replace(" )", ")")
