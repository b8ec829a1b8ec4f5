"""Refuses the ways of loading that would give wrong rows from an extraction."""

from dwa_core.project.resolve.bindings import Binding
from dwa_core.project.resolve.resolved import Group
from dwa_core.project.spec.model import PlaceInFile
from dwa_core.project.spec.problems import Place, Problems


def check_extracted(group: Group, bindings: list[Binding], place: Place, problems: Problems) -> None:
    for target in group.targets if group.source.has_cursor else ():
        if target.pattern in ("full", "dayspan"):
            problems.add(
                place.at("source"),
                f"a cursor fetches only the rows that changed, so the {target.pattern} pattern would delete the others "
                f"from {target.entity.name}",
                "Set loadingPattern: incremental, or remove the cursor.",
            )
    if group.source.extract and any(isinstance(binding.attribute, PlaceInFile) for binding in bindings):
        problems.add(
            place.at("source"),
            "an extraction repeats rows, so they cannot be told apart by path and row",
            "Give the transaction a business key.",
        )
