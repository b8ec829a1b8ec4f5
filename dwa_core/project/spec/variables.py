"""Expands `${NAME}` from the environment. A value may be a secret, so no message repeats it."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from dwa_core.errors import DwaError
from dwa_core.project.spec.documents import S, declare
from dwa_core.project.spec.problems import Declared, Place, Problems

_VARIABLE = re.compile(r"\$\{(\w+)\}")
# Anything shorter would be found all over a text, and is no secret.
_SHORTEST_SECRET = 4


class Variables:
    """Expands the variables in declarations, and remembers their names."""

    def __init__(self, expands: bool) -> None:
        self._expands = expands
        self.names: set[str] = set()

    def declare(self, spec: type[S], values: Any, place: Place, problems: Problems) -> Declared[S] | None:
        found = Problems()
        declared = declare(spec, self._expanded(values, place, found), place, found)
        for problem in found.found:
            problems.add(Place(problem.file, problem.line), hidden(problem.problem, self.names), problem.fix)
        return declared

    def _expanded(self, values: Any, place: Place, problems: Problems) -> Any:
        if isinstance(values, dict):
            return {key: self._expanded(value, place.at(key), problems) for key, value in values.items()}
        if isinstance(values, list):
            return [self._expanded(value, place.at(index), problems) for index, value in enumerate(values)]
        if not isinstance(values, str):
            return values
        self.names.update(names_in(values))
        return expanded(values) if self._expands and require_set(values, place, problems) else values


def names_in(text: str) -> list[str]:
    return _VARIABLE.findall(text)


def require_set(text: str, place: Place, problems: Problems) -> bool:
    """Return whether all variables in a text are set, and report those that are not."""
    unset = [name for name in names_in(text) if name not in os.environ]
    for name in unset:
        problems.add(place, f"the environment variable {name} is not set", "Set it, or write the value here.")
    return not unset


def replaced(text: str, value_of: Callable[[str], str]) -> str:
    """Return the text with what a function gives for each variable's name."""
    return _VARIABLE.sub(lambda match: value_of(match[1]), text)


def expanded(text: str) -> str:
    try:
        return replaced(text, os.environ.__getitem__)
    except KeyError as unset:
        raise DwaError(f"the environment variable {unset.args[0]} is not set. Set it where DWA runs") from None


def hidden(text: str, names: Iterable[str]) -> str:
    """Return the text with each of these variables' values turned back into its name."""
    secrets = {os.environ[name]: name for name in names if len(os.environ.get(name, "")) >= _SHORTEST_SECRET}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, f"${{{secrets[secret]}}}")
    return text
