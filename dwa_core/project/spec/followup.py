"""Declares `tasks/` and `checks/`, which run when loads complete, or on a schedule."""

import re
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from dwa_core.frozen import frozen
from dwa_core.project.spec.base import AS_TEXT, Duration, Spec, Text, parse_duration, parsed_by
from dwa_core.project.spec.schedules import Scheduled

Layer = Literal["published", "core", "mart"]
CheckType = Literal[
    "sql", "notNull", "unique", "acceptedValues", "range", "pattern", "references",
    "freshness", "rowCount", "volume", "reconciliation", "mappingCoverage",
]  # fmt: skip


class FollowUp(Scheduled):
    """Declares the keys that marts, tasks and checks share."""

    name: Text
    """Its name, which no other source, mart, task or check may have."""
    description: str = ""
    """What it is for."""
    renamed_from: Text | None = None
    """Its earlier name."""
    dependencies: tuple[Text, ...] = ()
    """The sources, marts, tasks and checks that it runs after. With none and no `schedule`, a task or a check follows
    any load, and a built-in check the loads of its table. A mart always follows what it reads."""
    wait_for: Literal["all", "any"] = "all"
    """With `all`, every dependency must have completed since its last run. With `any`, one is enough. Either way, none
    may be busy."""
    sort_order: int = 0
    """Of the follow-ups of one type that are ready, the lowest runs first."""
    timeout: Duration = timedelta(minutes=30)
    """How long each try may take."""

    @field_validator("timeout")
    @classmethod
    def _is_some_time(cls, timeout: timedelta) -> timedelta:
        if not timedelta() < timeout <= timedelta(days=1):
            raise ValueError("Set a timeout from 1s to 24h.")
        return timeout


class Task(FollowUp):
    type: Literal["pre-processing", "post-processing", "datamart"] = "post-processing"
    """`datamart` follows the marts by default. `pre-processing` runs before the loads of its sources, whenever they
    have something new."""
    before: tuple[Text, ...] = ()
    """The sources that a `pre-processing` task runs before. By default, it is all of them."""
    runner: Literal["sql", "shell", "webhook"] = "sql"
    """Whether it is SQL, a shell command or a webhook."""
    run_command: Text | None = None
    """The SQL, the command or the URL."""
    run_file: Text | None = None
    """A file beside the task's own, in place of `runCommand`."""
    headers: dict[Text, str] = Field(default_factory=dict)
    """The HTTP headers of a webhook."""
    retries: Annotated[int, Field(ge=0, le=10)] = 0
    """How often to try again after a failure."""
    retry_delay: Duration = timedelta(seconds=5)
    """How long to wait between tries."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if (self.run_command is None) == (self.run_file is None):
            raise ValueError("Give either runCommand or runFile.")
        if self.before and self.type != "pre-processing":
            raise ValueError("Only a task of type pre-processing runs before sources. Set that type, or remove before.")
        if self.headers and self.runner != "webhook":
            raise ValueError("Only a webhook has headers. Set runner: webhook, or remove them.")
        if self.runner == "webhook" and not re.match(r"https?://|\$\{", self.run_command or ""):
            raise ValueError("Set runCommand to the webhook's URL.")
        return self


@frozen
class Threshold:
    """Holds a check's limit: a number, a share of the total, or a duration in seconds."""

    text: str
    amount: Decimal
    unit: Literal["number", "share", "duration"]

    @classmethod
    def parse(cls, text: str) -> "Threshold":
        if match := re.fullmatch(r"(\d{1,30}(?:\.\d{1,9})?) ?(%?)", text, re.ASCII):
            return cls(text, Decimal(match[1]), "share" if match[2] else "number")
        try:
            return cls(text, Decimal(parse_duration(text).total_seconds()), "duration")
        except ValueError:
            raise ValueError('Write a number such as 10, a share such as "1%", or an age such as 26h.') from None

    def is_passed_by(self, value: Decimal, total: Decimal) -> bool:
        return value > (self.amount * total / 100 if self.unit == "share" else self.amount)

    def __str__(self) -> str:
        return self.text


class Subject(Spec):
    """Names the rows that a check looks at."""

    layer: Layer = "core"
    """The layer that the table is in."""
    table: Text | None = None
    """A source, object or mart."""
    column: Text | None = None
    """The column to check."""
    where: Text | None = None
    """A predicate that limits the rows. It names columns as `column` does; a subquery is the target's own SQL."""


_NEEDS: dict[str, tuple[str, ...]] = {
    "sql": ("sql",),
    "notNull": ("column|columns",),
    "unique": ("column|columns",),
    "acceptedValues": ("column", "values"),
    "range": ("column", "min|max"),
    "pattern": ("column", "pattern"),
    "freshness": ("warn_above|fail_above",),
    "rowCount": ("min|max",),
    "reconciliation": ("against",),
}
_MAY_HAVE = {"freshness": ("column",), "reconciliation": ("column",), "volume": ("deliveries",)}
_PARTICULAR = ("sql", "column", "columns", "values", "min", "max", "pattern", "against", "deliveries")


class Check(FollowUp, Subject):
    type: CheckType = "sql"
    """What it measures."""
    sql: Text | None = None
    """A query whose rows are the findings."""
    columns: tuple[Text, ...] = ()
    """The columns that `notNull` or `unique` checks."""
    values: tuple[str, ...] = ()
    """The values that `acceptedValues` allows."""
    min: Text | None = None
    """The least that `range` or `rowCount` allows."""
    max: Text | None = None
    """The most that `range` or `rowCount` allows."""
    pattern: Text | None = None
    """A regular expression in the target's syntax."""
    against: Subject | None = None
    """The other side of a `reconciliation`."""
    deliveries: Annotated[int, Field(ge=1, le=1000)] = 7
    """How many earlier deliveries `volume` compares with."""
    warn_above: Annotated[Threshold, parsed_by(Threshold.parse), AS_TEXT] | None = None
    """The check warns above this number, share (such as `"1%"`) or, for freshness, age (such as `26h`)."""
    fail_above: Annotated[Threshold, parsed_by(Threshold.parse), AS_TEXT] | None = None
    """The check fails above this. It is written as `warnAbove` is."""

    @model_validator(mode="after")
    def _has_what_its_type_needs(self) -> Self:
        needs = [need.split("|") for need in _NEEDS.get(self.type, ())] + ([] if self.type == "sql" else [["table"]])
        for choices in needs:
            if not any(getattr(self, name) for name in choices):
                keys = " or ".join(Check.model_fields[name].alias or name for name in choices)
                raise ValueError(f"A check of type {self.type} needs {keys}.")
        allowed = {*(name for choices in needs for name in choices), *_MAY_HAVE.get(self.type, ())}
        if unused := [name for name in _PARTICULAR if name in self.model_fields_set - allowed]:
            raise ValueError(f"A check of type {self.type} has no use for {unused[0]}. Remove it, or set type.")
        if self.where and self.type in ("sql", "volume", "mappingCoverage"):
            raise ValueError(f"A check of type {self.type} has no use for where. Remove it.")
        units = {threshold.unit for threshold in (self.warn_above, self.fail_above) if threshold}
        if self.type == "freshness" and units != {"duration"}:
            raise ValueError("Give the thresholds of freshness as ages, such as 26h.")
        if self.type != "freshness" and units & ({"duration", "share"} if self.type == "sql" else {"duration"}):
            raise ValueError(f"Give the thresholds as numbers{'' if self.type == 'sql' else ' or shares'}.")
        return self

    def verdict(self, value: Decimal, total: Decimal) -> Literal["passed", "warned", "failed"]:
        """Judge a measured value. With no threshold, any finding fails, or for `volume` a change of over half."""
        default = None if self.warn_above else Threshold.parse("50%" if self.type == "volume" else "0")
        if (limit := self.fail_above or default) and limit.is_passed_by(value, total):
            return "failed"
        return "warned" if self.warn_above and self.warn_above.is_passed_by(value, total) else "passed"
