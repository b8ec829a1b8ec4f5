"""Writes results as JSON, the same for a command and for the API."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from datetime import date, time
from decimal import Decimal
from functools import cache
from json.encoder import encode_basestring_ascii
from typing import Any

from pydantic.alias_generators import to_camel

_PLAIN: dict[type, Callable[[Any], str]] = {
    str: encode_basestring_ascii,
    int: str,
    bool: lambda value: "true" if value else "false",
    type(None): lambda _: "null",
}
"""Nearly all values are of these types, and a call of `json.dumps` for each would be most of a page's time."""


def as_json(value: object) -> str:
    """Return a value as JSON, with field names in camelCase. Decimals keep every digit, unlike with `json`."""
    kind: type = type(value)
    if plain := _PLAIN.get(kind):
        return plain(value)
    if is_dataclass(value):
        members = [key + as_json(getattr(value, name)) for name, key in _keys(kind)]
        return f"{{{', '.join(members)}}}"
    if isinstance(value, dict):
        return json_object(value.items())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_json, value))}]"
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, date | time):
        return f'"{value.isoformat()}"'
    if isinstance(value, float) and not math.isfinite(value):
        return f'"{value}"'
    return json.dumps(value, default=str)


def json_object(items: Iterable[tuple[object, object]]) -> str:
    return f"{{{', '.join(f'{as_json(str(key))}: {as_json(value)}' for key, value in items)}}}"


@cache
def _keys(record: type) -> list[tuple[str, str]]:
    """List a dataclass's fields, each with the text that comes before its value."""
    return [(field.name, f"{as_json(to_camel(field.name))}: ") for field in fields(record)]
