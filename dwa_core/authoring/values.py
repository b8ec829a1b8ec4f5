"""Works on declarations as plain values, as they are written in YAML and whether or not they are valid."""

from collections.abc import Callable
from typing import Any

Values = dict[str, Any]


def as_list(value: Any) -> list[Any]:
    """Return a value if it is a list, and otherwise an empty list."""
    return value if isinstance(value, list) else []


def entries_in(value: Any) -> list[Values]:
    """Return the dictionaries in a list, and skip whatever else a user has written there."""
    return [entry for entry in as_list(value) if isinstance(entry, dict)]


def mapped(values: Values, **changes: Callable[[Any], Any]) -> Values:
    """Return the values with each function applied to the value of its key, or to each entry if that is a list."""
    return values | {
        key: list(map(change, values[key])) if isinstance(values[key], list) else change(values[key])
        for key, change in changes.items()
        if key in values
    }


def as_read(value: Any) -> Any:
    """Return a value as DWA reads it from a file: all scalars are text, and a key without a value is absent."""
    if isinstance(value, dict):
        return {key: as_read(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return list(map(as_read, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
