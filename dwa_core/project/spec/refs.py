"""Refers to the things that a project declares, by kind and name."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

RefKind = Literal["project", "source", "object", "group", "mart", "task", "check", "column", "queues"]


class Ref(NamedTuple):
    """Names one thing. A column belongs to a source, an object or a mart, and is named by its `Column.identity`."""

    kind: RefKind
    name: str
    owner: "Ref | None" = None

    def column(self, identity: str) -> "Ref":
        """Return the reference to one of this thing's columns."""
        return Ref("column", identity, self)

    def renamed(self, names: Mapping["Ref", str]) -> "Ref":
        """Return this reference under the new names, which are given by the old references."""
        return Ref(self.kind, names.get(self, self.name), self.owner and self.owner.renamed(names))

    def __str__(self) -> str:
        kind = "field" if self.owner and self.owner.kind == "source" else self.kind
        return f"{kind} {self.name}".strip()


PROJECT = Ref("project", "")
QUEUES = Ref("queues", "")
"""Stands for the work of a message that names none."""

Atoms = tuple[str | Ref, ...]
"""The value of a stored fact is made of texts and references, so that it can follow a rename."""


def renamed_atoms(atoms: Atoms, names: Mapping[Ref, str]) -> Atoms:
    """Return the value with each of its references renamed."""
    return tuple(ref.renamed(names) if isinstance(ref, Ref) else ref for ref in atoms)
