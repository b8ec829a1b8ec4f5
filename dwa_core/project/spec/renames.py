"""Finds renames that go round in a circle, of which no one could tell whether they are deployed."""

from collections.abc import Iterable, Mapping

from dwa_core.project.spec.problems import Place, Problems


def refuse_swaps(named: Iterable[tuple[str, str | None, Place]], problems: Problems) -> None:
    """Report the things that swap names. `named` has each thing of one kind, with its earlier name and its place."""
    own = [(name, former, place) for name, former, place in named if former and former != name]
    earlier = {name: former for name, former, _ in own}
    for name, former, place in own:
        if _leads_to(name, earlier):
            problems.add(
                place.at("renamedFrom"),
                f'"{name}" and "{former}" swap their names',
                "Give one of them a spare name, and deploy that first.",
            )


def _leads_to(name: str, earlier: Mapping[str, str]) -> bool:
    step: str | None = name
    return any((step := earlier.get(step or "")) == name for _ in earlier)
