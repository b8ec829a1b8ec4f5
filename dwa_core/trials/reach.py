"""Works out whose rows a change to the project may alter, and what a trial of it needs besides."""

from collections.abc import Iterator
from functools import cached_property

from dwa_core.deploy.changes import Changes
from dwa_core.ledger.needs import Need
from dwa_core.project.spec.refs import Ref
from dwa_core.trials.scope import Dependencies, closure


class Reach:
    """Names the parts of a project that a change reaches. They have their new names, even before any rename is made."""

    def __init__(self, changes: Changes) -> None:
        self._comparison = comparison = changes.comparison
        self._project, self._needs = comparison.project, Dependencies(comparison.project)
        differing = (ref for ref in comparison.differences if comparison.need(ref) >= Need.WIDEN)
        # A deploy only records an object's retain. The run that follows drops its versions.
        retained = (
            ref
            for ref, differences in comparison.differences.items()
            if any(difference.fact.key == "models.retain" for difference in differences)
        )
        changed = {*differing, *retained, *changes.rebuilt, *(comparison.wanted.keys() ^ comparison.deployed.keys())}
        self.changed = {ref for ref in changed if ref.kind != "check"}
        self._followers: dict[Ref, set[Ref]] = {}
        for origin, follower in self._flows():
            self._followers.setdefault(origin, set()).add(follower)

    @cached_property
    def altered(self) -> set[Ref]:
        """Return the objects and marts whose rows may change."""
        return {ref for ref in self._reached if ref.kind in ("object", "mart")}

    @cached_property
    def needed(self) -> set[Ref]:
        """Return the definitions that the trial needs, whether they are wanted, deployed or both."""
        marts = {ref for ref in self._reached if ref.kind == "mart"}
        # A mart shows inferred rows too, and those are made again from the rows of all children.
        parents = closure(marts, self._needs.of) & self._with_parents
        writers = (group for parent in parents for group in self._needs.writers_of(parent.name))
        start = {*self.altered, *writers, *(ref for ref in self._reached if ref.kind in ("source", "group"))}
        return closure(start, self._needed_by)

    @cached_property
    def _reached(self) -> set[Ref]:
        """Return all that is downstream of a change, and of the parents whose rows a reached group infers."""
        downstream = closure(self.changed, lambda ref: self._followers.get(ref, ()))
        groups = (self._project.groups.get(ref.name) for ref in downstream if ref.kind == "group")
        parents = {Ref("object", name) for group in groups if group for name in self._project.written_by(group)}
        return downstream | (closure(parents, lambda ref: self._followers.get(ref, ())) - parents)

    @cached_property
    def _with_parents(self) -> set[Ref]:
        """Return the objects that may change, with the parents whose rows a reached group infers."""
        groups = (self._project.groups.get(ref.name) for ref in self._reached if ref.kind == "group")
        written = (name for group in groups if group for name in self._project.written_by(group))
        return {*(Ref("object", name) for name in written), *(ref for ref in self.altered if ref.kind == "object")}

    def _flows(self) -> Iterator[tuple[Ref, Ref]]:
        """Yield each pair of a definition and one that takes rows from it, now or after the change."""
        comparison = self._comparison
        for ref, shape in (*comparison.wanted.items(), *comparison.deployed.items()):
            for need in shape.needs if ref.kind == "group" else ():
                yield (need, ref) if need.kind == "source" else (ref, need)
        for node in self._project.graph.nodes.values():
            if node.kind != "check":
                awaited = (self._project.ref_of(name) for name in node.spec.dependencies)
                reads = {*self._needs.read_by(node), *(ref for ref in awaited if ref.kind == "task")}
                yield from ((read, node.ref) for read in reads)

    def _needed_by(self, ref: Ref) -> Iterator[Ref]:
        yield from self._needs.of(ref)
        if deployed := self._comparison.deployed.get(ref):
            yield from deployed.needs
