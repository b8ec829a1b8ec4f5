"""Declares `tests/`: input files, and what the project is to make of them."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from dwa_core.project.spec.base import Spec, Text

Rows = tuple[dict[Text, str | None], ...]


class GivenFile(Spec):
    text: str | None = None
    """The file's content."""
    file: Text | None = None
    """A file or a folder in the project, by its path from the test's own folder, in place of `text`."""
    at: datetime | None = None
    """When it landed, which dates a file that has no date in its name."""

    @model_validator(mode="after")
    def _has_one_content(self) -> Self:
        if (self.text is None) == (self.file is None):
            raise ValueError("Give either text or file.")
        return self


def _as_file(value: Any) -> Any:
    if isinstance(value, list):
        raise ValueError("Give the file's text, in its source's format, as lines below a |. Or write {file: PATH}.")
    return {"text": value or ""} if value is None or isinstance(value, str) else value


Given = Annotated[GivenFile, BeforeValidator(_as_file, json_schema_input_type=GivenFile | str | None)]


class Expectation(Spec):
    """Says what a test expects. Any other key is a table, such as `core.customer`, with all of its rows."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Rows] = Field(init=False)

    held: tuple[Text, ...] = ()
    """The paths of all files that are held."""
    rejected: Rows | None = None
    """All rejected values, by `path`, `row`, `field`, `value` or `reason`."""
    findings: dict[Text, Decimal] = Field(default_factory=dict)
    """What each check measures, such as the number of bad rows, by the check's name."""

    @property
    def tables(self) -> dict[str, Rows]:
        return self.__pydantic_extra__


class ProjectTest(Spec):
    name: Text
    """The test's name. `dwa test NAME` runs it alone."""
    description: str = ""
    """What it shows."""
    given: Annotated[dict[Text, Given], Field(min_length=1)]
    """Files, by their paths below the published location."""
    expect: Expectation | None = None
    """What the files give: each table's rows, under a name such as `core.customer`. `dwa test --record NAME` writes
    it."""
