"""Decides what may be shown of rows and errors. In doubt, a value is sensitive."""

import re
from collections.abc import Iterable, Sequence

from dwa_core.errors import DwaError
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import Definition
from dwa_core.ledger.shapes import Shape
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.exposure import Exposure
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.source import MASK
from dwa_core.project.spec.variables import hidden
from dwa_core.warehouse.interfaces import Row

_LONGEST_ERROR = 1_000
_HAS_SENSITIVE_COLUMN = re.compile(r'"is_sensitive": ?true')


def safe_error(project: Project, error: DwaError) -> str:
    """Return an error as one line, without the project's secrets. A session has masked its sensitive values."""
    return " ".join(hidden(str(error), project.variables).split())[:_LONGEST_ERROR].rstrip(".")


class Masks:
    """This says which columns of a table or a query may be shown."""

    def __init__(self, project: Project, outdated: Iterable[str] = ()) -> None:
        """Work out the masks.

        `outdated` names the columns that still have sensitive values, whatever the project says.
        """
        catalog, names = Catalog(project), set(outdated)
        self._project, self._exposure = project, Exposure(project, catalog, names)
        self._shows_all = not (project.has_sensitive_data or names)

    @classmethod
    def read(cls, project: Project, ledger: Ledger) -> "Masks":
        """Return the masks of a warehouse, whose tables may wait for a deploy or a rebuild."""
        exposure = Exposure(project, Catalog(project))
        outdated = (
            name
            for definition in ledger.read(Definition)
            if definition.shape and _HAS_SENSITIVE_COLUMN.search(definition.shape)
            for table in Shape.model_validate_json(definition.shape).tables
            for name, own in table.classes.items()
            if own.is_sensitive and (definition.pause or exposure.of(table.schema, table.name).shows(name))
        )
        return cls(project, outdated)

    def may_show(self, schema: str, table: str, column: str) -> bool:
        return self._shows_all or self._exposure.of(schema, table).shows(column)

    def rows(self, schema: str, table: str, rows: Iterable[Row]) -> list[Row]:
        """Return rows of a table, with a mask for each value that may not be shown."""
        shows = self._exposure.of(schema, table).shows
        return [
            {name: value if self._shows_all or shows(name) else MASK for name, value in row.items()} for row in rows
        ]

    def of_query(self, sql: str, names: Sequence[str], rows: Iterable[Sequence[object]]) -> list[Row]:
        """Return the rows of a user's query by column name, with a mask for each value that may not be shown.

        A name that the query does not account for may have been made from a value, so it is masked too.
        """
        if self._shows_all:
            return [dict(zip(names, row, strict=True)) for row in rows]
        from dwa_core.project.resolve.tracing import trace

        found, folded = (
            trace(sql, self._project.settings.target.sql_dialect, self._exposure),
            list(map(str.lower, names)),
        )
        if found.is_ordered and len(found.columns) == len(names):
            shown = [is_harmless for _, is_harmless in found.columns]
        else:
            shown = [found.shows(name) and (found.is_harmless or folded.count(name) == 1) for name in folded]
        written = set(re.findall(r"\w+", re.sub("'[^']*'", "", sql.lower())))
        labels = [
            name if found.others is not False or found.has(own) or own in written else f"{MASK} {number}"
            for number, (name, own) in enumerate(zip(names, folded, strict=True), 1)
        ]
        return [
            {label: value if is_shown else MASK for label, is_shown, value in zip(labels, shown, row, strict=True)}
            for row in rows
        ]
