"""Declares `extract` on a source: which rows to fetch from another database."""

import re
from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from dwa_core.project.spec.base import AS_TEXT, Duration, Spec, Text, parse_duration, parsed_by
from dwa_core.project.spec.variables import names_in

EXTRACTS = "extracts"
"""Extractions land in this folder of `published`. In Azure, the app may write nowhere else."""
NAME_PART = r"""(?:[\w$]+|"(?:[^"\\\0]|"")+"|`[^`\\\0]+`|\[[^\]\\\0]+\])"""
_PASSWORD = re.compile(r"(?i)^[^/]*//[^/:]*:(.*)@|[?&;]\w*(?:password|pwd|token)=([^&;]*)")


def table_name(name: str) -> str:
    """Return the name if it can go into SQL as it is written."""
    if not re.fullmatch(rf"{NAME_PART}(\.{NAME_PART}){{0,2}}", name):
        raise ValueError("Write table or schema.table, with the database's own quotes around a part that needs them.")
    return name


def has_password(url: str) -> bool:
    """Return whether a password is written out in a URL, and not read from a variable."""
    return any(not names_in(secret) for found in _PASSWORD.findall(url) for secret in found if secret)


def _overlap(text: str) -> timedelta | int:
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    try:
        return parse_duration(text)
    except ValueError:
        raise ValueError("Write a duration such as 1h or, for a cursor that is a number, a count.") from None


class Extract(Spec):
    url: Annotated[Text, Field(repr=False)]
    """The database's URL, usually as `"${ERP_URL}"`, which is read at each extraction. It starts with `postgresql://`,
    `mysql://`, `mariadb://`, `sqlserver://` or `sqlite://`."""
    table: Annotated[Text, AfterValidator(table_name)] | None = None
    """A table or view, as that database's SQL names it."""
    query: Text | None = None
    """One SELECT in that database's SQL, in place of `table`."""
    cursor: Text | None = None
    """A column that grows whenever a row changes: a time or a number. Without it, each extraction is a complete
    snapshot."""
    overlap: Annotated[timedelta | int, parsed_by(_overlap), AS_TEXT] | None = None
    """How far behind the cursor each extraction starts, to find rows that were committed late. By default `15m`, or
    1000 for a number."""
    folder: Annotated[Text, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")] | None = None
    """Where its files land, below `extracts/` in `published`. By default, the source's name."""
    timeout: Duration = timedelta(hours=1)
    """An extraction that takes longer fails."""

    @property
    def origin(self) -> str:
        """Describe what it reads, in words that give nothing of the URL away."""
        return f"the table {self.table}" if self.table else "a query"

    # The URL is checked here, and not as a field, because the error of a field repeats its value.
    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if has_password(self.url):
            raise ValueError('Keep the password out of the project. Write url: "${ERP_URL}", and set that variable.')
        if "://" not in self.url and not names_in(self.url):
            raise ValueError('Write url as "${ERP_URL}", or like postgresql://user@host/database.')
        if (self.table is None) == (self.query is None):
            raise ValueError("Give either table or query.")
        if self.overlap is not None and not self.cursor:
            raise ValueError("Only a cursor has an overlap. Name one, or remove overlap.")
        return self
