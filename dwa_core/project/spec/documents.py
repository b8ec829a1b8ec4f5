"""Reads a YAML or JSON file into declarations, keeping the line of everything."""

import json
import operator
import re
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from dwa_core.project.spec.base import Spec
from dwa_core.project.spec.problems import Declared, Place, Problems, suggestion

S = TypeVar("S", bound=Spec)

MAX_FILE_BYTES = 10_000_000
MAX_VALUES = 1_000_000
MAX_CHARACTERS = 2 * MAX_FILE_BYTES
MAX_DEPTH = 20
_SAFE_DEPTH = 200
_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
# JSON spells an emoji as two escapes, which is the one piece of JSON that a YAML parser refuses.
_SURROGATE_PAIR = re.compile(r"(?<!\\)\\ud[89ab]\w\w\\ud[c-f]\w\w", re.IGNORECASE)


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Tells only nulls from other values, as the rest stay text. Guessing each one's type is slow."""

    # These two are called around each node, for path resolvers, which it has none of. Built-ins do nothing faster.
    descend_resolver, ascend_resolver = staticmethod(operator.is_), staticmethod(tuple)

    def resolve(self, kind: type[yaml.Node], value: str | None, implicit: Any) -> str:
        return "tag:yaml.org,2002:null" if value in _NULLS and implicit[0] else "tag:yaml.org,2002:str"


LOADER = _Loader


class _RefusedError(Exception):
    def __init__(self, line: int, problem: str, fix: str) -> None:
        self.line, self.problem, self.fix = line, problem, fix


def read_document(path: Path, name: str, problems: Problems) -> Declared[Any] | None:
    """Return a file's values, or None if it cannot be read.

    Scalars stay text until their declaration gives them a type, so `007` and `no` mean what they say.
    """
    try:
        node = _compose(path)
        return Declared(_PlainValues().of(node, 0) if node else None, Place(name, 1, node))
    except _RefusedError as refusal:
        problems.add(Place(name, refusal.line), refusal.problem, refusal.fix)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problems.add(
            Place(name, line),
            f"this is not valid {'JSON' if path.suffix == '.json' else 'YAML'}: {error.problem}",
            "Check the indentation and brackets, and put quotes around text that has any of : , # % * { [.",
        )
    except (OSError, UnicodeError, yaml.YAMLError) as error:
        problems.add(Place(name), f"the file cannot be read: {error}", "Save it as UTF-8 text.")
    return None


def _compose(path: Path) -> yaml.Node | None:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise _RefusedError(1, f"the file is larger than {MAX_FILE_BYTES:,} bytes", "Split it.")
    text = path.read_bytes().decode().removeprefix("\ufeff")
    if path.suffix == ".json":
        text = _SURROGATE_PAIR.sub(lambda pair: str(json.loads(f'"{pair[0]}"')), text)
    # The composer recurses in C, so the depth of all but a short text is checked on the flat stream of events first.
    depth = 0
    for event in yaml.parse(text, LOADER) if sum(map(text.count, "[{-:?")) > _SAFE_DEPTH else ():
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _too_deep(event.start_mark.line + 1 if event.start_mark else 1)
    node: yaml.Node | None = yaml.compose(text, LOADER)
    return node


def _too_deep(line: int) -> _RefusedError:
    return _RefusedError(line, f"values are nested more than {MAX_DEPTH} deep", "Check the brackets and anchors.")


class _PlainValues:
    """Turns nodes into dicts, lists and text, within a budget, as aliases can multiply them."""

    def __init__(self) -> None:
        self._count = self._characters = 0

    def of(self, node: yaml.Node, depth: int) -> Any:
        self._count += 1
        if self._count > MAX_VALUES:
            raise _RefusedError(1, f"the file expands to more than {MAX_VALUES:,} values", "Split it.")
        if depth > MAX_DEPTH:
            raise _too_deep(node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.of(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        self._characters += len(node.value)
        if self._characters > MAX_CHARACTERS:
            raise _RefusedError(1, f"the file expands to more than {MAX_CHARACTERS:,} characters", "Shorten its texts.")
        return node.value

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise _RefusedError(line, "a key must be plain text", "Put quotes around text that starts with {.")
            if key.value in own:
                raise _RefusedError(line, f'"{key.value}" is given twice', "Remove one of them.")
            if key.value == "<<" and isinstance(value, yaml.MappingNode):
                merged |= self.of(value, depth + 1)
            elif not value.tag.endswith(":null"):
                own[key.value] = self.of(value, depth + 1)
        return merged | own


def declare(spec: type[S], values: Any, place: Place, problems: Problems) -> Declared[S] | None:
    """Check values against a declaration. Unknown keys are reported and left out, so that checking goes on."""
    try:
        return Declared(spec.model_validate(values), place)
    except ValidationError as invalid:
        errors = invalid.errors()
    # A list counts as too short when its items are wrong, which would only repeat their errors.
    errors = [error for error in errors if error["type"] != "too_short" or not error["input"]]
    for error in errors:
        problems.add(place.at(*error["loc"]), *_explain(spec, error))
    if any(error["type"] != "extra_forbidden" for error in errors):
        return None
    for error in errors:
        holder = values
        for step in error["loc"][:-1]:
            holder = holder[step]
        del holder[error["loc"][-1]]
    return declare(spec, values, place, problems)


def _explain(spec: type[Spec], error: ErrorDetails) -> tuple[str, str]:
    """Turn one of pydantic's errors into a problem and its fix."""
    keys = [step for step in error["loc"] if isinstance(step, str)]
    key = keys[-1] if keys else "this item"
    given = error["input"]
    subject = f'{key} cannot be "{given}"' if isinstance(given, str) else f"{key} is not valid"
    context = error.get("ctx", {})
    match error["type"]:
        case "extra_forbidden" if re.fullmatch(r"\d+\)", key):
            return f'"{key}" is cut off from its type', 'Inside { }, quote it: dataType: "Decimal(12,2)".'
        case "extra_forbidden":
            return f'unknown key "{key}"', suggestion(key, _keys_at(spec, keys[:-1]))
        case "missing":
            return f"{key} is missing", f"Add {key}."
        case "literal_error":
            return subject, suggestion(str(given), re.findall(r"'([^']*)'", context["expected"]))
        case "value_error":
            return subject, str(context["error"])
        case "string_too_short" | "too_short":
            return f"{key} is empty", "Fill it in."
        case "dict_type":
            return subject, "Write keys with values here."
        case "tuple_type":
            return subject, "Write a list: [a, b], or one item per line, each after a dash."
        case "model_type":
            return subject, f"Write keys with values here: {', '.join(_keys_at(spec, keys)[:4])}, …"
    return subject, f"{error['msg']}."


def _keys_at(spec: type[Spec], path: list[str]) -> list[str]:
    fields = {field.alias or name: field.annotation for name, field in spec.model_fields.items()}
    if not path:
        return list(fields)
    return list(dict.fromkeys(key for inner in specs_in(fields.get(path[0])) for key in _keys_at(inner, path[1:])))


def specs_in(annotation: Any) -> list[type[Spec]]:
    """List the declarations that a type annotation mentions."""
    if isinstance(annotation, type) and issubclass(annotation, Spec):
        return [annotation]
    return [spec for inner in get_args(annotation) for spec in specs_in(inner)]
