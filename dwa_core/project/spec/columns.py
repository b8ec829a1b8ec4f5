"""Defines a column, and finds a field among the columns of a table."""

from collections.abc import Iterable
from dataclasses import field

from dwa_core.errors import DwaError
from dwa_core.frozen import frozen
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.problems import suggestion
from dwa_core.project.spec.types import DataType


@frozen
class Column:
    """Describes one column of a table or a view."""

    name: str
    type: DataType
    description: str = ""
    identity: str = field(default="", compare=False)
    """This tells it from its owner's other columns, whatever the naming and the aliases. DWA's own have none."""


def column_for(spellings: Iterable[str], names: list[str]) -> str | None:
    """Return the column that has the first of these names, exactly or loosely. Raises DwaError if several do."""
    for wanted in spellings:
        alike = [name for name in names if name == wanted] or [name for name in names if loose(name) == loose(wanted)]
        if alike[1:]:
            raise missing_column(wanted, names)
        if alike:
            return alike[0]
    return None


def missing_column(wanted: str, names: list[str]) -> DwaError:
    """Return the error for a field that matches no column, or several."""
    return DwaError(f'its table has no one column "{wanted}". {suggestion(wanted, names)}')
