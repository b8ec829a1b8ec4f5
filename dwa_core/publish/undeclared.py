"""Lists the columns of a file that its source does not declare, for the ledger and for reports."""

import re
from collections.abc import Iterable

from dwa_core.project.spec.source import MASK, Source, dotted

_PLAIN_NAME = re.compile(r"[^\W\d]+\d{0,2}")


def listed_columns(source: Source, names: Iterable[str]) -> str | None:
    """Return the names as one text. In a source with a sensitive field, all but plain words are masked.

    A name may be a value: JSON can have an address as a key, and a pivoted table has a column for each person.
    """
    if not any(field.classification.sensitive for field in source.fields):
        return ", ".join(names) or None
    declared = {f"{dotted(field.steps[:depth])}." for field in source.fields for depth in range(1, len(field.steps))}

    def shown(name: str) -> str:
        above = max((field for field in declared if name.startswith(field)), key=len, default="")
        return name if _PLAIN_NAME.fullmatch(name.removeprefix(above)) else f"{above}{MASK}"

    return ", ".join(dict.fromkeys(map(shown, names))) or None
