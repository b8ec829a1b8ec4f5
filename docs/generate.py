"""Writes the references and the JSON Schemas from the code: `make docs`."""

import ast
import inspect
import json
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin

import click
from pydantic.json_schema import GenerateJsonSchema

from dwa_core.cli.main import dwa
from dwa_core.project.spec.base import Spec
from dwa_core.project.spec.documents import specs_in
from dwa_core.project.spec.followup import Check, Task
from dwa_core.project.spec.mapping import MappingGroup
from dwa_core.project.spec.mart import MartSpec
from dwa_core.project.spec.model import ModelObject
from dwa_core.project.spec.settings import Settings
from dwa_core.project.spec.source import Source
from dwa_core.project.spec.tests import ProjectTest

ROOT = Path(__file__).parent.parent
KINDS = {
    "dwa": Settings,
    "sources": Source,
    "models": ModelObject,
    "mappings": MappingGroup,
    "marts": MartSpec,
    "tasks": Task,
    "checks": Check,
    "tests": ProjectTest,
}
NOTICE = "<!-- Written by `make docs`. Change the code's docstrings, or docs/generate.py. -->"
PROJECT = """
A project is a folder with `dwa.yaml` and the folders below. Each file is YAML or JSON in UTF-8, and holds one item or
a list. Unknown keys are errors. Values are read as text until their key gives them a type, so `007` and `no` mean what
they say. `dwa init` sets up completion and checks in editors, from the [JSON Schemas](../dwa_core/schemas).

`environments` in `dwa.yaml` has, by name, settings that replace the others; `--env` or `DWA_ENV` chooses one. A
warehouse belongs to the environment that first deployed to it, and refuses the others. `${NAME}` in `dwa.yaml` and in
tasks reads an environment variable.

Limits: 10 MB, 20 levels and a million values per file, and 100,000 characters per SQL expression. Names in the
warehouse are ASCII and at most 63 characters long.
"""
COMMANDS = """
Each takes `--project DIR` (default `.`) and `--env NAME`. Commands that write from one project folder wait for each
other. Only `advise` prompts.

| exit status | meaning |
|---|---|
| 0 | done |
| 1 | something is held, paused or failed, even from before a command that has done its own part |
| 2 | the project or the call is invalid |
"""


def meanings(spec):
    """The docstring under each of its fields."""
    found = {}
    for each in reversed(spec.__mro__[: spec.__mro__.index(Spec)]):
        for field, following in pairwise(ast.parse(inspect.getsource(each)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
                found[field.target.id] = " ".join(following.value.value.split())
    return found


def choices(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [each for inner in get_args(annotation) for each in choices(inner)]


def shown_default(field):
    default = field.default
    if field.is_required():
        return "required"
    if field.default_factory or default in (None, "", ()):
        return ""
    if isinstance(default, timedelta):
        return (
            f"`{default.total_seconds() / 60:g}m`"
            if default.total_seconds() >= 60
            else f"`{default.total_seconds():g}s`"
        )
    return (
        "all" if isinstance(default, tuple) else f"`{str(default).lower() if isinstance(default, bool) else default}`"
    )


def tables(spec, title, level=2):
    lines, own = [f"\n{'#' * level} {title}\n", "| key | default | meaning |", "|---|---|---|"], meanings(spec)
    for name, field in sorted(spec.model_fields.items(), key=lambda each: each[0] in ("schedule", "time_zone")):
        among = ", ".join(f"`{each}`" for each in choices(field.annotation))
        lines.append(
            f"| `{field.alias}` | {shown_default(field)} | "
            f"{own[name]}{f' Takes {among}.' if len(choices(field.annotation)) > 1 else ''} |"
        )
    for field in spec.model_fields.values():
        for inner in (found := specs_in(field.annotation)):
            kind = f": {choices(inner.model_fields['type'].annotation)[0]}" if len(found) > 1 else ""
            lines += tables(inner, f"{title + '.' if level > 2 else ''}{field.alias}{kind}", 3)
    return lines


class Schemas(GenerateJsonSchema):
    def model_schema(self, schema):
        found, spec = super().model_schema(schema), schema["cls"]
        for name, meaning in meanings(spec).items():
            found["properties"][spec.model_fields[name].alias]["description"] = meaning
        return found

    def str_schema(self, schema):
        """To an editor, 007 is a number."""
        return {"type": ["string", "number", "boolean"]}

    def datetime_schema(self, schema):
        """To an editor, a date-time needs a T and a zone."""
        return {"type": "string"}

    def default_schema(self, schema):
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema):
        return False


def json_schema(kind):
    item = KINDS[kind].model_json_schema(schema_generator=Schemas)
    definitions, own = item.pop("$defs", {}) | {"Item": item}, {"$ref": "#/$defs/Item"}
    if kind == "dwa":
        item["properties"]["environments"] = {"type": "object", "additionalProperties": own}
    shapes = [own, {"type": "null"}, *([] if kind == "dwa" else [{"type": "array", "items": own}])]
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "anyOf": shapes, "$defs": definitions}
    return json.dumps(schema, ensure_ascii=False, separators=(",", ":")) + "\n"


def commands(group=dwa):
    """Yield each command with its full name, such as "export dbt", in alphabetical order."""
    for name, command in sorted(group.commands.items()):
        if isinstance(command, click.Group):
            yield from ((f"{name} {inner}", each) for inner, each in commands(command))
        else:
            yield name, command


def command_lines():
    for name, command in commands():
        context = click.Context(command)
        arguments = [each.make_metavar(context) for each in command.params if isinstance(each, click.Argument)]
        yield f"\n## {' '.join(['dwa', name, *arguments])}\n\n{' '.join(command.help.split())}"
        own = [
            each for each in command.params if isinstance(each, click.Option) and each.name not in ("project", "env")
        ]
        if options := [each.get_help_record(context) for each in own]:
            yield "\n" + "\n".join(f"- `{usage}`: {' '.join(text.split())}" for usage, text in options)


def generated():
    """Each file's text, by its path."""
    sections = [
        line for kind, spec in KINDS.items() for line in tables(spec, "dwa.yaml" if kind == "dwa" else f"{kind}/")
    ]
    return {
        "docs/reference.md": "\n".join([f"# Project reference\n\n{NOTICE}", PROJECT.rstrip(), *sections, ""]),
        "docs/commands.md": "\n".join([f"# Commands\n\n{NOTICE}", COMMANDS.rstrip(), *command_lines(), ""]),
        **{f"dwa_core/schemas/{kind}.json": json_schema(kind) for kind in KINDS},
    }


if __name__ == "__main__":
    for path, text in generated().items():
        (ROOT / path).parent.mkdir(exist_ok=True)
        (ROOT / path).write_text(text, encoding="utf-8")
