"""Turns names in the project into names in the warehouse."""

import re
from functools import lru_cache
from hashlib import sha256
from typing import Literal

from pydantic import field_validator

from dwa_core.project.spec.base import Spec
from dwa_core.project.spec.problems import Place, Problems

SCHEMAS = ("published", "ensemble", "core", "mart", "dwa")
# PostgreSQL's limit. It holds everywhere, so that a project can move between engines.
MAX_NAME_LENGTH = 63
_WORD = re.compile(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*|\d+[a-z]*")

Casing = Literal["snake", "upper", "camel", "pascal"]


class Naming(Spec):
    table_name_casing: Casing = "snake"
    """The casing of tables' names."""
    column_name_casing: Casing = "snake"
    """The casing of columns' names."""
    column_prefix: str = ""
    """Text to put before each column's name, except those that start with `dwa_`."""

    @field_validator("column_prefix")
    @classmethod
    def _needs_no_quotes(cls, prefix: str) -> str:
        if not re.fullmatch(r"([A-Za-z_]\w*)?", prefix, re.ASCII):
            raise ValueError("Use letters, digits and _, starting with a letter.")
        return prefix

    def table(self, *names: str) -> str:
        return _identifier(_cased(words(*names), self.table_name_casing))

    def ensemble_table(self, *names: str) -> str:
        """Return the name of a hub, a link or a satellite. It joins several names, so a long one is shortened."""
        name = self.table(*names)
        if len(name) <= MAX_NAME_LENGTH:
            return name
        return f"{name[: MAX_NAME_LENGTH - 9]}_{sha256(name.encode()).hexdigest()[:8]}"

    def column(self, *names: str) -> str:
        return _column_name(names, self.column_name_casing, self.column_prefix)

    def parent_column(self, role: str | None, parent: str, attribute: str) -> str:
        """Return the column for a parent's key: `Customer.CustomerId` and `Customer.Id` both give `customer_id`."""
        repeats_parent = words(attribute)[: len(words(parent))] == words(parent)
        return self.column(role or "", "" if repeats_parent else parent, attribute)


PLAIN = Naming.model_construct()
"""Gives the names that identify columns, whatever the project's own naming is."""


class Namespace:
    """Keeps the names of one schema's tables, or of one table's columns, apart."""

    def __init__(self, problems: Problems, kind: Literal["table", "column"]) -> None:
        self._problems = problems
        self._kind = kind
        self._owners: dict[str, str] = {}

    def claim(self, name: str, owner: str, place: Place, fix: str = "Rename it.") -> bool:
        """Take a name and return True, or report that it is taken or that an engine would not keep it."""
        if not name:
            problem = "has no letter or digit to make a name from"
        elif len(name) > MAX_NAME_LENGTH:
            problem = f'gives the {self._kind} "{name}", which is longer than {MAX_NAME_LENGTH} characters'
        elif self._kind == "column" and name.lower().startswith("dwa_"):
            problem = f'gives the column "{name}", but dwa_ is kept for technical columns'
        elif name.lower() in self._owners:
            problem = f'and {self._owners[name.lower()]} both give the {self._kind} "{name}"'
        else:
            self._owners[name.lower()] = owner
            return True
        self._problems.add(place, f"{owner} {problem}", fix)
        return False


def words(*names: str) -> list[str]:
    """Split names into their words, in lower case and ASCII: `OrderID` gives `order` and `id`."""
    return list(_words(" ".join(names)))


@lru_cache(maxsize=10_000)
def _words(text: str) -> tuple[str, ...]:
    if not text.isascii():
        from anyascii import anyascii

        text = anyascii(text)
    return tuple(word.lower() for word in _WORD.findall(text))


@lru_cache(maxsize=10_000)
def _column_name(names: tuple[str, ...], casing: Casing, prefix: str) -> str:
    cased = _cased(words(*names), casing)
    return cased and _identifier(prefix + cased)


def stored_name(name: str) -> str:
    """Return the name under which rows are stored. No naming or alias changes it, and no other name gives it."""
    joined = name.lower().replace(".", "__")
    if re.fullmatch(r"(?!dwa_)[a-z][a-z0-9_]{0,55}", joined) and not re.search(r"__|_\.|\._|\.\.", name):
        return joined
    return f"{_identifier('_'.join(words(name))[:48])}_{sha256(name.lower().encode()).hexdigest()[:6]}"


@lru_cache(maxsize=10_000)
def loose(name: str) -> str:
    """Return a name without its case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", name).casefold()


def _cased(parts: list[str], casing: Casing) -> str:
    if casing in ("snake", "upper"):
        return "_".join(parts).upper() if casing == "upper" else "_".join(parts)
    pascal = "".join(part.capitalize() for part in parts)
    return pascal if casing == "pascal" else pascal[:1].lower() + pascal[1:]


def _identifier(name: str) -> str:
    return f"_{name}" if name[:1].isdigit() else name
