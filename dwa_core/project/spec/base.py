"""Defines the base class and the types of values that all declarations share."""

import re
from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    StringConstraints,
)
from pydantic.alias_generators import to_camel

from dwa_core.project.spec.problems import suggestion
from dwa_core.project.spec.types import DataType

T = TypeVar("T")


class Spec(BaseModel):
    """This is the base of every declaration. A validator raises ValueError with the fix, as a sentence."""

    model_config = ConfigDict(extra="forbid", frozen=True, alias_generator=to_camel, defer_build=True)


def parsed_by(parse: Callable[[str], T]) -> PlainValidator:
    """Return a validator that takes one text and parses it."""

    def validate(value: object) -> T:
        if not isinstance(value, str):
            raise ValueError("Write one value here.")
        return parse(value)

    return PlainValidator(validate, json_schema_input_type=str)


def parse_duration(text: str) -> timedelta:
    if not (match := re.fullmatch(r"(\d{1,6}) ?([smhd])", text.strip())):
        raise ValueError("Write a duration such as 30s, 15m, 26h or 7d.")
    return timedelta(seconds=int(match[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[match[2]])


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f"Name a zone such as Europe/Oslo. {suggestion(name, sorted(available_timezones()))}"
        ) from None
    return name


def _table_name(name: str) -> str:
    """Return the name if it is safe to put into SQL as it is written."""
    part = r"""(?:[\w$]+|\$\{\w+\}|"[^"\\\0]+"|`[^`\\\0]+`)"""
    if not re.fullmatch(rf"{part}(\.{part}){{1,2}}", name):
        raise ValueError("Write schema.table or database.schema.table, with quotes around a part that needs them.")
    return name


AS_TEXT = PlainSerializer(str, return_type=str)
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
TypeName = Annotated[DataType, parsed_by(DataType.parse), AS_TEXT]
Duration = Annotated[timedelta, parsed_by(parse_duration), AS_TEXT]
Zone = Annotated[Text, AfterValidator(_known_zone)]
TableName = Annotated[Text, AfterValidator(_table_name)]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


OneOrMore = Annotated[tuple[Text, ...], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]
