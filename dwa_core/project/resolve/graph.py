"""Holds the dependency graph of sources, marts, tasks and checks."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Literal

from dwa_core.frozen import frozen
from dwa_core.project.spec.followup import FollowUp
from dwa_core.project.spec.refs import Ref

Kind = Literal["pre-processing", "post-processing", "mart", "datamart", "check"]
_KINDS: tuple[Kind, ...] = ("pre-processing", "post-processing", "mart", "datamart", "check")


@frozen
class Node:
    """Represents a mart, a task or a check, with what it waits for."""

    spec: FollowUp
    kind: Kind
    dependencies: tuple[str, ...]
    needs_all: bool
    is_lenient: bool = False
    """It follows any load, so a source that is stopped does not stop it."""
    before: tuple[str, ...] = ()
    """The loads of these sources wait for it."""
    command: str = ""
    """This is a task's SQL, command or URL, read from its file if it has one."""
    published: tuple[str, ...] = ()
    """It reads the Published rows of these sources, which change even if no group loads them."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def rank(self) -> tuple[int, int, str]:
        """Return the sort key that breaks ties among the nodes that are ready."""
        return _KINDS.index(self.kind), self.spec.sort_order, self.name

    @property
    def ref(self) -> Ref:
        return Ref("mart" if self.kind == "mart" else "check" if self.kind == "check" else "task", self.name)


class Graph:
    def __init__(self, sources: Iterable[str] = (), nodes: Mapping[str, Node] | None = None) -> None:
        self.nodes = dict(nodes or {})
        self.upstream: dict[str, list[str]] = {name: [] for name in sources}
        for node in self.nodes.values():
            self.upstream[node.name] = list(node.dependencies)
            for source in node.before:
                self.upstream[source].append(node.name)

    @cached_property
    def order(self) -> list[str]:
        """List all names, each after all that it waits for. Raises graphlib.CycleError."""
        return list(TopologicalSorter(self.upstream).static_order())

    def follows_a_task(self, name: str) -> bool:
        """Return whether a task runs before it, however indirectly, and so may make what its SQL needs."""
        return name in self._after_tasks

    @cached_property
    def _after_tasks(self) -> set[str]:
        tasks, found = {name for name, node in self.nodes.items() if node.ref.kind == "task"}, set()
        for name in self.order:
            if any(before in tasks or before in found for before in self.upstream[name]):
                found.add(name)
        return found

    @cached_property
    def downstream(self) -> dict[str, list[str]]:
        """Return what waits for each name."""
        found: dict[str, list[str]] = {name: [] for name in self.upstream}
        for name, awaited in self.upstream.items():
            for before in awaited:
                found.setdefault(before, []).append(name)
        return found

    def after(self, *names: str) -> set[str]:
        """Return the names, and all that waits for them, however indirectly."""
        return _reach(names, lambda name: self.downstream.get(name, ()))

    def deciding(self, *names: str) -> set[str]:
        """Return the names, and all that their states depend on. For pre-processing, that includes its sources."""
        return _reach(
            names, lambda name: (*self.upstream[name], *(self.nodes[name].before if name in self.nodes else ()))
        )


def _reach(names: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(names)
    unseen = list(found)
    for name in unseen:
        new = set(neighbours(name)) - found
        found |= new
        unseen += new
    return found
