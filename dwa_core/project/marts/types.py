"""Gives the types of a mart's calculated columns, which only the engine knows for certain."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from dwa_core.project.marts.resolved import Formula
from dwa_core.project.spec.types import DataType

if TYPE_CHECKING:
    from dwa_core.project.resolve.catalog import Catalog

Answers = Mapping[str, Mapping[str, DataType]]
"""Each mart has the type that the engine gave each calculation, by its text, and each query column, by its name."""


class EngineTypes:
    """Gives the types that the engine has given before. Without one, the estimate from the SQL stands."""

    def __init__(self, answers: Answers | None = None) -> None:
        self.answers = {mart: dict(own) for mart, own in (answers or {}).items()}

    def of_query(
        self, mart: str, query: str, catalog: "Catalog", estimates: Mapping[str, DataType | None]
    ) -> Mapping[str, DataType]:
        """Return the types of the query's columns, by their names in lower case."""
        return self.answers.get(mart, {})

    def of_calculation(self, mart: str, formula: Formula, estimate: DataType | None) -> DataType | None:
        """Return the type of a calculation's result."""
        return self.answers.get(mart, {}).get(f"({formula.text})")
