"""Gives a file new values, and leaves every character of the rest as it is: comments, order, quotes and indents.

A round trip through a YAML library would lay the whole file out anew, and bury a small change in a large diff.
"""

import json
from collections.abc import Iterator
from typing import Any

import yaml

from dwa_core.authoring.values import as_read
from dwa_core.authoring.writing import as_yaml, on_one_line
from dwa_core.frozen import frozen
from dwa_core.project.spec.documents import LOADER

_BOM = "\ufeff"
_NAMES = ("name", "fieldKey")
_IDENTITIES = (*_NAMES, "to", "via")


def rewritten(text: str, old: Any, new: Any, *, is_json: bool, declares_renames: bool = False) -> str:
    """Return the text with new values. Anchors can defeat this, so the caller reads the result back.

    `old` is what the text reads as now. With `declares_renames`, an entry under a new name is the same one only if its
    `renamedFrom` says so.
    """
    start, ending = _BOM * text.startswith(_BOM), "\r\n" if "\r\n" in text else "\n"
    text = text.removeprefix(_BOM).replace("\r\n", "\n")
    if is_json:
        text = json.dumps(_with_types(json.loads(text), new), indent=2, ensure_ascii=False) + "\n"
    elif old is None:
        text = (text.rstrip("\n") + "\n").lstrip("\n") + as_yaml(new, [])
    else:
        text = _Splicer(text, declares_renames).document(old, new)
    return start + text.replace("\n", ending)


def _with_types(old: Any, new: Any) -> Any:
    """Return the new values, but the old ones where they read the same, so that JSON's numbers stay numbers."""
    if as_read(old) == as_read(new):
        return old
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _with_types(old.get(key), value) for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return [entry if at is None else _with_types(old[at], entry) for at, entry in _paired(as_read(old), new)]
    return new


def _paired(old: list[Any], new: list[Any], *, declares_renames: bool = False) -> Iterator[tuple[int | None, Any]]:
    """Yield each new entry of a list with the position of the old entry that it replaces, or None.

    That is an equal entry, the one that it was renamed from, one of the same name, or else the one that had its place.
    """
    found: dict[int, int] = {}
    # A renamedFrom that is there already tells of an earlier save, and its name may have been given out again.
    settled = {(_identity(entry), _former_identity(entry)) for entry in old}

    def former(entry: Any) -> str | None:
        return None if (_identity(entry), _former_identity(entry)) in settled else _former_identity(entry)

    for old_mark, new_mark in ((repr, repr), (_identity, former), (_identity, _identity)):
        free: dict[object, list[int]] = {}
        for position in sorted(set(range(len(old))) - set(found.values())):
            free.setdefault(old_mark(old[position]), []).append(position)
        for position, entry in enumerate(new):
            if position not in found and (same := free.get(new_mark(as_read(entry)))):
                found[position] = same.pop(0)
    taken = set(found.values())
    for position, entry in enumerate(new):
        is_other = declares_renames and isinstance(entry, dict) and entry.keys() & _NAMES
        is_in_place = len(old) == len(new) and position not in taken and not is_other
        yield found.get(position, position if is_in_place else None), entry


def _identity(entry: Any) -> str:
    if not isinstance(entry, dict):
        return repr(entry)
    return repr([entry.get(key) for key in _IDENTITIES])


def _former_identity(entry: Any) -> str | None:
    if not isinstance(entry, dict) or "renamedFrom" not in entry:
        return None
    return _identity(entry | dict.fromkeys(entry.keys() & _NAMES, entry["renamedFrom"]))


@frozen
class _Entry:
    """Marks the place in the text of a key with its value, or of a dash with its item."""

    lead: str
    """This is the text since the entry before: the line break, comments and the indent."""
    start: int
    end: int
    """This is the end of its last line, after any comment there."""
    value: yaml.Node


class _Splicer:
    """Replaces the parts of a YAML text whose values have changed."""

    def __init__(self, text: str, declares_renames: bool) -> None:
        self._text, self._declares_renames = text, declares_renames
        self._lines = [0, *(position + 1 for position, character in enumerate(text) if character == "\n"), len(text)]

    def document(self, old: Any, new: Any) -> str:
        root: Any = yaml.compose(self._text, LOADER)
        start, end = self._start(root), self._end(root)
        if _is_block(root):
            return self._text[:start] + self._block(root, old, new) + self._text[self._line_end(end) :]
        return self._text[:start] + self._inline(root, old, new) + self._text[end:]

    def _block(self, node: yaml.Node, old: Any, new: Any) -> str:
        """Return the new text of a block mapping or list, from its first entry to the end of the last one's line."""
        entries, start = self._entries(node), self._start(node)
        indent = "\n" + " " * (start - self._text.rfind("\n", 0, start) - 1)
        pieces: list[tuple[int | None, str]] = []
        if isinstance(node, yaml.MappingNode):
            keys = [key.value for key, _ in node.value]
            for at, key in enumerate(keys):
                if key in new or key not in old:
                    changed = self._changed(entries[at], old.get(key), new.get(key))
                    pieces.append((at, changed or _fresh({key: new[key]}, indent)))
            added = [key for key in new if key not in keys and as_read(new[key]) != old.get(key)]
            pieces += [(None, _fresh({key: new[key]}, indent)) for key in added]
        else:
            for position, item in _paired(old, new, declares_renames=self._declares_renames):
                changed = None if position is None else self._changed(entries[position], old[position], item)
                is_block = isinstance(item, dict) and _is_block(entries[-1].value)
                fresh = _fresh(item, indent + "  ") if is_block and not changed else on_one_line(item)
                pieces.append((position, changed or f"- {fresh}"))
        return _joined(entries, pieces, indent) or on_one_line(new)

    def _changed(self, entry: _Entry, old: Any, new: Any) -> str | None:
        """Return the text of an entry with its new value, or None if the entry has to be written anew."""
        text, node = self._text, entry.value
        if old is new or old == as_read(new):
            return text[entry.start : entry.end]
        head = text[entry.start : self._start(node)]
        if _is_block(node):
            return head + self._block(node, old, new) if new and type(old) is type(new) else None
        needs_lines = "\n" in new if isinstance(new, str) else not old
        if needs_lines or getattr(node, "style", None) in ("|", ">"):
            return None
        return head + self._inline(node, old, new) + text[self._end(node) : entry.end]

    def _inline(self, node: yaml.Node, old: Any, new: Any) -> str:
        if old == as_read(new):
            return self._text[self._start(node) : self._end(node)]
        if not isinstance(node, yaml.MappingNode) or not isinstance(new, dict):
            return on_one_line(new)
        nodes = {key.value: value for key, value in node.value if key.value in old}
        parts = (
            f"{on_one_line(key)}: {self._inline(nodes[key], old[key], value) if key in nodes else on_one_line(value)}"
            for key, value in new.items()
        )
        return f"{{{', '.join(parts)}}}"

    def _entries(self, node: yaml.Node) -> list[_Entry]:
        entries, before = [], self._start(node)
        for child in node.value:
            value = child[1] if isinstance(child, tuple) else child
            start = self._start(child[0]) if isinstance(child, tuple) else self._dash(before)
            end = self._line_end(max(start, self._end(value)))
            entries.append(_Entry(self._text[before:start], start, end, value))
            before = end
        return entries

    def _dash(self, position: int) -> int:
        while position < len(self._text) and self._text[position] != "-":
            position = self._line_end(position) if self._text[position] == "#" else position + 1
        return position

    def _start(self, node: yaml.Node) -> int:
        return self._offset(node.start_mark)

    def _end(self, node: yaml.Node) -> int:
        """Return where a value ends.

        The parser lets a block run on over the comments and blank lines that follow it.
        """
        if _is_block(node):
            last = node.value[-1]
            return self._end(last[1] if isinstance(last, tuple) else last)
        start = self._start(node)
        return start + len(self._text[start : self._offset(node.end_mark)].rstrip())

    def _offset(self, mark: Any) -> int:
        return int(self._lines[min(mark.line, len(self._lines) - 1)] + mark.column)

    def _line_end(self, position: int) -> int:
        return found if (found := self._text.find("\n", position)) >= 0 else len(self._text)


def _is_block(node: yaml.Node) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _fresh(values: dict[str, Any], indent: str) -> str:
    first, *rest = as_yaml(values, []).removesuffix("\n").split("\n")
    return first + "".join(indent + line if line else "\n" for line in rest)


def _joined(entries: list[_Entry], pieces: list[tuple[int | None, str]], indent: str) -> str:
    """Join the texts of a block's entries.

    A comment above an entry moves with it. One above an entry that is removed may be a heading, so it stays.
    """
    kept, leads, left = {position for position, _ in pieces}, {}, ""
    usual = (
        "\n" + indent if len(entries) > 1 and all(later.lead.startswith("\n\n") for later in entries[1:]) else indent
    )
    for position, entry in enumerate(entries):
        if position in kept:
            leads[position], left = left + (entry.lead or usual), ""
        elif "#" in entry.lead:
            left += entry.lead.rstrip()
    text = "".join((usual if position is None else leads[position]) + piece for position, piece in pieces)
    return text.lstrip() + left if text else ""
