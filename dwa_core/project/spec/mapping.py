"""Declares `mappings/`: groups that map one source to one or more objects."""

from collections.abc import Mapping as ByName
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dwa_core.project.spec.base import OneOrMore, Spec, Text
from dwa_core.project.spec.model import LoadingPattern, ModelObject, SpanDays


class Mapping(Spec):
    from_: Text | None = Field(None, alias="from")
    """The source's field to load."""
    value: str | None = None
    """A constant, in place of `from`."""
    to: Text | None = None
    """The attribute to fill, as `Object.Attribute`. A mapping that only filters or sorts needs none."""
    via: Text | None = None
    """The name of a relation, to map an object in that role."""
    filter: Text | None = None
    """A predicate without its column, such as `"<> 'test'"`, on the source value."""
    unchanged_when: Text | None = None
    """A predicate, written as a `filter` is. Where it holds, the attribute keeps its previous value."""
    optional_calculation: Text | None = None
    """SQL of the target over the row's fields. It is needed where a type could lose information."""
    sort_order: int | None = None
    """Chooses among duplicate rows: positive is descending, 1 ranks before 2 or -2, and NULLs lose."""
    use_field_name_as_value: bool = False
    """Whether to load the field's name in place of its value."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if (self.from_ is None) == (self.value is None):
            raise ValueError("Give either from (a field) or value (a constant).")
        if self.value is not None and (self.filter or self.optional_calculation or self.use_field_name_as_value):
            raise ValueError("A constant takes no filter, calculation or useFieldNameAsValue. Use from.")
        if self.use_field_name_as_value and self.optional_calculation:
            raise ValueError("Keep either useFieldNameAsValue or optionalCalculation.")
        if self.to is None and self.filter is None and self.sort_order is None:
            raise ValueError("Add to: Object.Attribute. Only a filter or a sortOrder can do without.")
        if self.unchanged_when and not (self.from_ and self.to):
            raise ValueError("unchangedWhen tests a field, and keeps an attribute. Give both from and to.")
        if self.sort_order == 0:
            raise ValueError("Set sortOrder to 1, 2, … for descending, or -1, -2, … for ascending.")
        return self


def split_target(to: str, objects: ByName[str, ModelObject]) -> tuple[str, str]:
    """Return the object and the attribute in `Object.Attribute`. Either name may have dots of its own."""
    splits = [(to[:at], to[at + 1 :]) for at, character in enumerate(to) if character == "."] or [(to, "")]
    known = [split for split in splits if split[0] in objects]
    return next((split for split in known if objects[split[0]].attribute(split[1])), known[-1] if known else splits[0])


class LookupSpec(Spec):
    source: Text
    """The source to look rows up in."""
    name: Text | None = None
    """The prefix of its fields in mappings, as in `name.field`. By default, it is the source's name."""
    on: Annotated[dict[Text, Text], Field(min_length=1)]
    """The fields to join on, as `own: other`. Text is trimmed. An own field may be in a list, or come from an earlier
    lookup."""
    join: Literal["left", "inner"] = "left"
    """With `inner`, a row without a match counts as not in the file."""
    loading_pattern: Literal["incremental", "full"] | None = None
    """`full`: only the other's latest delivery counts. `incremental`: each key has the rows of the latest delivery that
    has it, back to the latest `fullPath` one. By default `full` for a table, and otherwise `incremental`."""
    when_missing: Literal["empty", "later", "reject"] = "empty"
    """What a row gets if the other source lacks its key: NULLs, the values of the first later delivery that has the
    key, or a rejection."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.join == "inner" and self.when_missing == "reject":
            raise ValueError("An inner join leaves out the rows that whenMissing would reject. Keep one of the two.")
        return self


class MappingGroup(Spec):
    name: Text
    """The group's name, which is part of its satellites' names."""
    description: Text
    """Its satellites' comment."""
    renamed_from: Text | None = None
    """Its earlier name."""
    source: Text
    """The source that it loads."""
    mappings: tuple[Mapping, ...] = ()
    """Which field fills which attribute. These win over `autoMap`."""
    lookups: tuple[LookupSpec, ...] = ()
    """Other sources whose fields it can map."""
    auto_map: Text | None = None
    """An object whose attributes take the fields of the same name, ignoring case, spaces and underscores."""
    where: Text | None = None
    """A predicate on the source's rows. Those that fail it count as not in the file."""
    loading_pattern: LoadingPattern | None = None
    """A pattern in place of its objects' own. Without it, many-to-many relations are `incremental`."""
    span_attribute: Text | None = None
    """A `spanAttribute` in place of the object's own."""
    span_days: SpanDays | None = None
    """A `spanDays` in place of the object's own."""
    priority: int = 0
    """Where several groups map one attribute, the one with the highest priority wins."""
    on_duplicate: Literal["reject", "last"] = "reject"
    """What to do when rows of one file have the same key but other values."""
    delete_when: Text | None = None
    """A predicate that marks a row as a deletion. It needs the pattern `incremental`."""
    effective_from: Text | None = None
    """A field that dates each row. Under `full`, or by `fullPath`, a delivery is then the whole timeline."""
    effective_to: Text | None = None
    """A field with the time at which the version ends. NULL or the year 9999 is open. It needs `effectiveFrom`."""
    effective_through: Text | None = None
    """A field with the version's last day, in place of `effectiveTo`."""
    replace_by: OneOrMore = ()
    """Attributes such as an order's number. A delivery has all the rows of each value that it mentions."""
    sequence_by: OneOrMore = ()
    """Fields that order a key's events across all deliveries, such as a log position."""
    truncate_when: Text | None = None
    """A predicate that marks a row which deletes every key before it."""
    holds_keys: bool | None = None
    """With `false`, the group adds attributes, but keeps no key alive. By default it does."""
    since: datetime | None = None
    """The group holds keys only from this time on, in its source's `timeZone`."""
    until: datetime | None = None
    """The group holds keys only before this time."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.effective_to and self.effective_through:
            raise ValueError("Keep either effectiveTo or effectiveThrough.")
        if (self.effective_to or self.effective_through) and not self.effective_from:
            raise ValueError("A version that ends needs a start. Set effectiveFrom too.")
        if any(time and not 1 < time.year < 9999 for time in (self.since, self.until)):
            raise ValueError("Leave out a since or an until that stands for the start or the end of time.")
        return self
