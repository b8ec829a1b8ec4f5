"""Masks the sensitive values that a path can have, in folders that are named like `email=ann@example.com`."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.source import MASK, Source

MASKED_FOLDER = f"={MASK}"
_GAP = r"(?:[\s_]|%20|%5F)*"
# A value ends with its folder, its line, or the JSON string that it is in.
_VALUE = r'(?:(?!\\*"(?:[,:\]}]|$))[^/\n]){0,1024}+'


def sensitive_folders(source: Source) -> set[str]:
    """Return the names of the sensitive fields that a source's paths could have as folders, as `loose` gives them."""
    fields = (field for field in source.fields if field.classification.sensitive and not field.level)
    if not (names := {loose(name) for field in fields for name in field.spellings}) or source.is_delta:
        return names
    heads = [folder.partition("=") for pattern in source.patterns for folder in pattern.text.split("/")[:-1]]
    if any(set(head) & set("*?[") for head, _, _ in heads):
        return names
    return names & {loose(head) for head, equals, _ in heads if equals}


class PathMask:
    """Masks paths wherever they stand in a text. It is false if no path can have a sensitive value."""

    def __init__(self, sources: Iterable[Source]) -> None:
        names = sorted({name for source in sources for name in sensitive_folders(source)})
        spelled = "|".join(_GAP.join(map(_either_way, name)) for name in names)
        head = f"(?:{spelled})(?:=|%3D)"
        # A folder may also end the text, as when that is cut short.
        folder = rf"({head}){_VALUE}(?=/)|(?<![^\s/'\"])({head}){_VALUE}"
        self._folder = re.compile(folder, re.IGNORECASE | re.MULTILINE) if names else None

    def __bool__(self) -> bool:
        return self._folder is not None

    def __call__(self, text: str) -> str:
        return self._folder.sub(rf"\1\2{MASK}", text) if self._folder else text


def _either_way(character: str) -> str:
    """Return the pattern of a character as it is, or escaped as in a URL or in JSON."""
    ways = {character, quote(character).lower(), quote(character.upper()).lower()}
    ways |= {json.dumps(cased)[1:-1] for cased in (character, character.upper()) if not cased.isascii()}
    return f"(?:{'|'.join(map(re.escape, sorted(ways)))})"
