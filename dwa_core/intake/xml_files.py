"""Reads XML as JSON Lines, in which attributes and child elements are keys, without their namespaces."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLParser, iterparse
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from duckdb import DuckDBPyConnection

from dwa_core.intake.isolation import isolated
from dwa_core.intake.json_files import converted_records
from dwa_core.intake.lines import as_utf8
from dwa_core.intake.records import ENCODING_FIX, TOO_LONG, Records, UnreadableError
from dwa_core.project.resolve.published import Steps
from dwa_core.project.spec.formats import Format
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.source import LIST, Source

_TOO_LARGE = f"{TOO_LONG} Check recordsAt."
_INSTANCE = "{http://www.w3.org/2001/XMLSchema-instance}"
_ENTITY = re.compile(r"&(?!(?:amp|lt|gt|quot|apos);)[^#&;\s]+;")


@dataclass
class Outline:
    """An outline says where there are objects and lists, which XML does not. Its paths have loose names, no `[]`."""

    objects: set[Steps] = field(default_factory=set)
    lists: dict[Steps, dict[str, str]] = field(default_factory=dict)
    """For the path of an element: the names of its children that are lists, by their loose names."""
    values: set[Steps] = field(default_factory=set)

    @classmethod
    def of(cls, source: Source) -> "Outline":
        outline = cls()
        for declared in source.fields:
            above: Steps = ()
            for step, following in zip(declared.steps, (*declared.steps[1:], None), strict=True):
                if step != LIST:
                    outline.objects.add(above)
                    if following == LIST:
                        outline.lists.setdefault(above, {})[loose(step)] = step
                    above = (*above, loose(step))
            outline.values |= {above, *((*above[:-1], loose(name)) for name in declared.other_names)}
        return outline


def xml_records(engine: DuckDBPyConnection, path: Path, source: Source) -> Records:
    lines, _ = as_json_lines(path, source.format, source.records_at, Outline.of(source))
    return converted_records(engine, lines, source)


def as_json_lines(path: Path, spec: Format, records_at: str | None, outline: Outline) -> tuple[Path, Outline]:
    """Return the records as JSON Lines, and an outline of the objects and lists that they turned out to have."""
    lines, steps = path.with_name(f"{path.name}.jsonl").absolute(), records_at.removesuffix(LIST) if records_at else ""
    path, encoding = _decoded(path, spec)
    return lines, isolated(_TOO_LARGE, _convert, path, encoding, steps, outline, lines)


def find_records(path: Path, spec: Format) -> tuple[str | None, list[str]]:
    """Return `recordsAt` for a sample whose records are not just the root's children, and what is beside those."""
    counts = isolated(_TOO_LARGE, _count_places, *_decoded(path, spec))
    places = sorted(counts, key=lambda place: (len(place), -counts[place]))
    elements = [place for place in places if not place[-1].startswith("@")]
    records = next((place for place in elements if counts[place] > 1), None)
    tops = [place for place in elements if len(place) == 1]
    # A lone child of the root is a record if it has values beside what repeats in it. The attributes of one that is
    # named after what repeats, as in <orders count="2"><order>, only describe the list.
    is_list = records and records[0].lower().startswith(records[-1].lower().removesuffix("y"))
    is_one_record = len(tops) == 1 and sum(len(place) == 2 for place in (elements if is_list else places)) > 1
    if not records or tops == [records] or is_one_record:
        return None, [place[0] for place in places if len(place) == 1 and place not in tops]
    beside = (place for place in places if place[:-1] == records[: len(place) - 1] and place != records[: len(place)])
    return ".".join(records), [".".join(place) for place in beside if len(place) <= len(records)]


def _decoded(path: Path, spec: Format) -> tuple[Path, str | None]:
    """Return the file to parse, and its encoding. That is None if the file's own declaration is to tell."""
    return (path, None) if spec.encoding == "utf-8" else (as_utf8(path, spec), "utf-8")


def _count_places(path: Path, encoding: str | None) -> Counter[Steps]:
    """Count the elements at each path below the root, and the attributes, whose names get an `@`."""
    counts, place = Counter[Steps](), list[str]()
    with _parsing(path, encoding):
        for event, element in iterparse(path, ("start", "end"), XMLParser(encoding=encoding)):
            if event == "start":
                place.append(_local(element.tag))
                counts[tuple(place[1:])] += 1
                counts.update((*place[1:], f"@{_local(name)}") for name in element.attrib if _INSTANCE not in name)
            else:
                place.pop()
                element.clear()
    del counts[()]
    return counts


def _convert(path: Path, encoding: str | None, records_at: str, outline: Outline, lines: Path) -> Outline:
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    outline.objects.add(())
    seen = Outline()
    with _parsing(path, encoding), lines.open("w", encoding="utf-8") as out:
        for element in _records(path, encoding, records_at):
            out.write(encode(_value(element, (), outline, seen)) + "\n")
    return seen


@contextmanager
def _parsing(path: Path, encoding: str | None) -> Iterator[None]:
    try:
        _refuse_entities(path, encoding)
        yield
    except (ParseError, expat.ExpatError) as error:
        fix = "Deliver it again, whole, or set format.encoding."
        raise UnreadableError(f"it is not valid XML: {error}. {fix}") from None
    except RecursionError:
        raise UnreadableError("its elements are nested hundreds deep. Deliver it flatter.") from None
    except (ValueError, LookupError):
        raise UnreadableError(f"its declaration names an encoding that XML parsers lack. {ENCODING_FIX}") from None


def _refuse_entities(path: Path, encoding: str | None) -> None:
    """Hold a file that declares entities, which it can only do before its root element."""
    parser, elements, doctypes = expat.ParserCreate(encoding), list[object](), list[object]()

    def refuse(*_: object) -> None:
        raise UnreadableError("it declares XML entities, which are never expanded. Deliver it with their text instead.")

    parser.EntityDeclHandler, parser.StartElementHandler = refuse, lambda name, _: elements.append(name)
    parser.StartDoctypeDeclHandler = lambda name, *_: doctypes.append(name)
    with path.open("rb") as file:
        while not elements and (piece := file.read(2**16)):
            parser.Parse(piece)
    if doctypes:
        _refuse_references(path, encoding)


def _refuse_references(path: Path, encoding: str | None) -> None:
    """Hold a file that uses an entity of an unread DTD, which expat would silently drop from an attribute."""
    parser, tags = expat.ParserCreate(encoding), list[str]()
    # What has no handler of its own comes to the default one, as it was written.
    parser.DefaultHandler = tags.append
    parser.CharacterDataHandler = parser.CommentHandler = lambda _: None
    parser.ProcessingInstructionHandler = lambda *_: None
    parser.StartDoctypeDeclHandler = lambda *_: None
    with path.open("rb") as file:
        while True:
            parser.Parse(piece := file.read(2**16), not piece)
            if found := _ENTITY.search("".join(tags)):
                raise UnreadableError(
                    f"it uses the entity {found[0][:40]} of a DTD, which is never read. Deliver its text instead."
                )
            if not piece:
                return
            tags.clear()


def _records(path: Path, encoding: str | None, records_at: str) -> Iterator[Element]:
    """Give the elements at `recordsAt`, which may start with the root's name; or else the root's children."""
    wanted = records_at.split(".") if records_at else []
    parents: list[Element] = []
    depth, kind, has_records, has_others, has_place = max(len(wanted), 1), None, False, False, False
    for event, element in iterparse(path, ("start", "end"), XMLParser(encoding=encoding)):
        if event == "start":
            if not parents and wanted[:1] == [_local(element.tag)]:
                wanted, depth = wanted[1:], depth - 1
            parents.append(element)
            continue
        parents.pop()
        if len(parents) > depth:
            continue
        place = [_local(ancestor.tag) for ancestor in (*parents, element)[1:]]
        has_place |= place == wanted[:-1]
        if len(parents) == depth and (not records_at or place == wanted):
            if (kind := kind or place) != place:
                raise UnreadableError(
                    f"its root has both <{kind[0]}> and <{place[0]}>. Set recordsAt to the elements that are records."
                )
            has_records = True
            yield element
        elif len(parents) == depth:
            has_others |= place[:-1] == wanted[:-1]
        if parents:
            del parents[-1][:1]
    if not has_records and (has_others or not has_place):
        raise UnreadableError(f'it has no elements at "{records_at}". Correct recordsAt, whose case counts.')


def _value(element: Element, place: Steps, outline: Outline, seen: Outline) -> Any:
    """Return an element as JSON: its text or, if it has more, an object with its text under its own name.

    The objects and lists that it has are added to `seen`, which is never consulted: no record may affect another.
    """
    is_object = place in outline.objects
    if not len(element) and not is_object and (not element.attrib or place in outline.values):
        return element.text or None
    if element.get(f"{_INSTANCE}nil") in ("true", "1"):
        return None
    found: dict[str, Any] = {_local(name): value or None for name, value in element.items() if _INSTANCE not in name}
    if not found and not len(element) and not is_object:
        return element.text or None
    texts = [part for part in (element.text, *(child.tail for child in element)) if part and part.strip()]
    if texts and not is_object and (not found or place in outline.values):
        return _markup(element)
    seen.objects.add(place)
    children: dict[str, list[Any]] = {name: [value] for name, value in found.items()}
    for child in element:
        name = _local(child.tag)
        children.setdefault(name, []).append(_value(child, (*place, _loose(name)), outline, seen))
    if texts:
        children.setdefault(_local(element.tag), []).append(_markup(element) if texts[1:] else texts[0])
    lists = outline.lists.get(place, {})
    for name, values in children.items():
        found[name] = values if len(values) > 1 or (lists and _loose(name) in lists) else values[0]
        if len(values) > 1:
            seen.lists.setdefault(place, {}).setdefault(_loose(name), name)
    # An empty <lines/> says that there is no <line>.
    return found or ({name: [] for name in lists.values()} if place else {})


def _markup(element: Element) -> str:
    """Return what is inside an element as XML, which keeps the order of its text and its children."""
    parts = [escape(element.text or "")]
    for child in element:
        name, inside = _local(child.tag), _markup(child)
        start = "".join([name, *(f" {_local(key)}={quoteattr(value)}" for key, value in child.items())])
        parts += [f"<{start}>{inside}</{name}>" if inside else f"<{start}/>", escape(child.tail or "")]
    return "".join(parts)


@lru_cache(maxsize=2**14)
def _local(tag: str) -> str:
    return tag.rpartition("}")[2]


_loose = lru_cache(maxsize=2**14)(loose)
