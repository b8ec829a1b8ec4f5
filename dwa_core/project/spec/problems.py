"""Collects the mistakes in a project, each with its place and its fix."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Generic, TypeVar

import yaml

from dwa_core.errors import InvalidCallError
from dwa_core.frozen import frozen

T = TypeVar("T")


@dataclass(frozen=True, order=True)
class Problem:
    file: str
    line: int
    problem: str
    fix: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.problem}\n    {self.fix}"


class ProjectError(InvalidCallError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        super().__init__("\n".join(map(str, self.problems)))


@frozen
class Place:
    """Points to a position in a project file."""

    file: str
    line: int = 1
    node: yaml.Node | None = None

    def at(self, *steps: str | int) -> "Place":
        """Return the place of a key or list item below this one, or the nearest that the file has."""
        if not steps:
            return self
        step = steps[0]
        if isinstance(self.node, yaml.MappingNode):
            for key, value in self.node.value:
                if key.value == step:
                    return Place(self.file, key.start_mark.line + 1, value).at(*steps[1:])
        if isinstance(self.node, yaml.SequenceNode) and isinstance(step, int) and step < len(self.node.value):
            item = self.node.value[step]
            return Place(self.file, item.start_mark.line + 1, item).at(*steps[1:])
        return self

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@frozen
class Declared(Generic[T]):
    """Pairs a declaration with the place where it is written."""

    item: T
    place: Place


class Problems:
    """Collects every problem, so that users see them all at once."""

    def __init__(self) -> None:
        self.found: list[Problem] = []
        # Items that could not be read. Mentions of them are not reported again as unknown names.
        self.broken: set[str] = set()

    def add(self, place: Place, problem: str, fix: str) -> None:
        self.found.append(Problem(place.file, place.line, problem, fix))

    def unknown(self, place: Place, kind: str, name: str, known: Iterable[str]) -> None:
        if name not in self.broken:
            self.add(place, f'there is no {kind} "{name}"', suggestion(name, known))

    def raise_any(self) -> None:
        if self.found:
            raise ProjectError(self.found)


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Return the known name that is most like this one, if any is close."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    return next((by_folded[close] for close in get_close_matches(name.casefold(), by_folded, n=1)), None)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or else the choices."""
    choices = list(known)
    if close := nearest(name, choices):
        return f'Did you mean "{close}"?'
    if not choices:
        return "Declare it first."
    return f"Use one of: {', '.join(choices[:12])}{', …' if len(choices) > 12 else ''}."
