"""Writes declarations as the YAML that a person would."""

import re
from io import StringIO
from typing import Any

import yaml

_BOOLEAN = "tag:yaml.org,2002:bool"


class _Writer(yaml.SafeDumper):
    """Quotes text as YAML 1.2 needs it, which editors follow: `on` and `no` stay plain, and `08` and `1e3` do not."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag != _BOOLEAN]
        for first, resolvers in yaml.SafeDumper.yaml_implicit_resolvers.items()
    }

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """Indent a list below its key."""
        super().increase_indent(flow, False)

    def choose_scalar_style(self) -> str:
        """Put text that has a single quote, as SQL does, in double ones."""
        style: str = super().choose_scalar_style()
        assert isinstance(self.event, yaml.ScalarEvent)
        return '"' if style == "'" and "'" in self.event.value else style

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def styled(self, value: Any, depth: int) -> yaml.Node:
        """Return the node of a value: an item's keys are each on a line, and so is each entry of its lists."""
        if isinstance(value, dict):
            pairs = [(self.styled(key, depth + 2), self.styled(inner, depth + 1)) for key, inner in value.items()]
            return yaml.MappingNode(self.DEFAULT_MAPPING_TAG, pairs, flow_style=depth > 0)
        if isinstance(value, list | tuple):
            is_flow = depth > 1 or not any(isinstance(entry, dict) for entry in value)
            entries = [self.styled(entry, depth + 1) for entry in value]
            return yaml.SequenceNode(self.DEFAULT_SEQUENCE_TAG, entries, flow_style=is_flow)
        if isinstance(value, str):
            return yaml.ScalarNode(self.DEFAULT_SCALAR_TAG, value, style=_text_style(value, depth))
        return self.represent_data(value)


_Writer.add_implicit_resolver(_BOOLEAN, re.compile(r"(true|True|TRUE|false|False|FALSE)$"), "tTfF")
_Writer.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"([-+]?(\.\d+|\d[\d_]*\.?\d*)([eE][-+]?\d+)?|0o[0-7]+)$"), "-+.0123456789"
)


def _text_style(text: str, depth: int) -> str | None:
    if "\n" in text:
        is_plain = depth <= 1 and text.replace("\n", "").isprintable() and not text.endswith("\n\n")
        return "|" if is_plain and not text[0].isspace() else '"'
    # Parsers disagree on where these may stand unquoted.
    return '"' if not text.isprintable() or "?" in text or ":" in text else None


def as_yaml(item: dict[str, Any], comments: list[str]) -> str:
    """Return the text of a file that declares one item, below some lines of comment."""
    return "".join(f"# {' '.join(comment.split())}\n" for comment in comments) + _dumped(item, 0)


def on_one_line(value: Any) -> str:
    """Return a value as it would be written inside brackets, which is valid anywhere."""
    return _dumped({"_": value}, 2).strip().removeprefix("{_: ").removesuffix("}")


def _dumped(values: dict[str, Any], depth: int) -> str:
    text: str = yaml.serialize(
        _Writer(StringIO()).styled(values, depth), Dumper=_Writer, width=10**7, allow_unicode=True
    )
    return text
