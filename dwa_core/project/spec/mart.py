"""Declares `marts/`: dimensions and facts."""

from datetime import date
from typing import Literal, Self

from pydantic import Field, model_validator

from dwa_core.project.spec.base import OneOrMore, Spec, Text, TypeName
from dwa_core.project.spec.followup import FollowUp

MOST_DAYS = 100_000


class ColumnSpec(Spec):
    name: Text
    """The column's name. Without `from` or `calculation`, the attribute or query column of this name fills it."""
    from_: Text | None = Field(None, alias="from")
    """The attribute that fills it, which may be a parent's; or a column of the query."""
    calculation: Text | None = None
    """SQL over the attributes or the query's columns, in place of `from`."""
    data_type: TypeName | None = None
    """The column's type. By default, it is the type of what fills it."""
    change_type: Literal["type1", "type2"] = "type1"
    """A change of type 2 opens a version. One of type 1 rewrites them all."""
    renamed_from: Text | None = None
    """Its earlier name."""
    description: str = ""
    """The column's comment."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.from_ and self.calculation:
            raise ValueError("Give either from or calculation.")
        return self


class DimensionUse(Spec):
    dimension: Text
    """The dimension to look up."""
    name: Text | None = None
    """The role, to use one dimension more than once."""
    by: OneOrMore = ()
    """The parent, or the columns, that give the dimension's business key. By default: the one way along the parents,
    the relation that `name` names, or the columns with the key's names."""
    as_of: Text | None = None
    """The time whose version is wanted. Without it, or where it is NULL: the current one."""


class MartSpec(FollowUp):
    kind: Literal["dimension", "fact", "date", "snapshot"]
    """`date` is a dimension of days. `snapshot` is a fact with each live key at the end of each period."""
    from_: Text | None = Field(None, alias="from")
    """The object that it is built on."""
    sql: Text | None = None
    """A query to build it on, in place of `from`."""
    key: OneOrMore = ()
    """The query's columns that identify a row."""
    not_sensitive: OneOrMore = ()
    """The query's columns that are harmless, though they cannot be traced, as in a table that a task has made."""
    columns: tuple[ColumnSpec, ...] = ()
    """Its columns besides the key. By default, it has all that its object or query has."""
    dimensions: tuple[DimensionUse, ...] = ()
    """The dimensions that a fact refers to."""
    infer_members: bool = True
    """Whether a key that is referred to gets a member before its own row comes."""
    every: Literal["day", "week", "month"] | None = None
    """The period of a snapshot. It ends at midnight in the mart's `timeZone`, or its sources'; a week on Sunday."""
    start: date | None = None
    """The first day of a date dimension or a snapshot."""
    end: date | None = None
    """The last day of a date dimension."""
    project: Text | None = None
    """A label that chooses among `overrides.projects` in `dwa.yaml`."""
    batch: Text | None = None
    """A label that chooses among `overrides.batches` in `dwa.yaml`."""
    overrides: dict[Text, str] = Field(default_factory=dict)
    """Its own overrides of technical columns, which win over all others."""
    wait_for: Literal["all", "any"] = "any"
    """By default, it refreshes when any input changes."""

    @property
    def is_fact(self) -> bool:
        return self.kind in ("fact", "snapshot")

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.every and self.kind != "snapshot":
            raise ValueError("Only a mart of kind snapshot has periods. Remove every.")
        if self.kind == "date":
            if self.from_ or self.sql or self.key:
                raise ValueError("A date dimension makes its own rows. Remove from, sql and key.")
            if not (self.start and self.end and 0 <= (self.end - self.start).days < MOST_DAYS):
                raise ValueError(f"Give a start, and an end that is less than {MOST_DAYS:,} days later.")
        elif self.kind == "snapshot":
            if not (self.from_ and self.every and self.start) or self.sql or self.key or self.end:
                raise ValueError("Give a snapshot from (an object), every and start; and no sql, key or end.")
        elif self.start or self.end:
            raise ValueError("Only a mart of kind date has a start and an end.")
        elif bool(self.from_) == bool(self.sql):
            raise ValueError("Give either from (an object) or sql (a query).")
        elif bool(self.sql) != bool(self.key):
            raise ValueError("Name the key of a query's rows, as key: [customer_id]. An object has its own.")
        if self.not_sensitive and not self.sql:
            raise ValueError("Only a query has columns that cannot be traced. Remove notSensitive.")
        if self.dimensions and not self.is_fact:
            raise ValueError("Only a fact has dimensions. A dimension reaches its parents' values with from.")
        if self.kind != "dimension" and any(column.change_type == "type2" for column in self.columns):
            raise ValueError("Only a dimension keeps versions. Remove changeType.")
        return self
