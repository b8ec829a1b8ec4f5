"""Adapts a drafted source and group to a change feed: Debezium, AWS DMS, SQL Server CDC or a dbt snapshot."""

import re
from dataclasses import replace

from dwa_core.authoring.values import Values
from dwa_core.intake.column_types import Profiled
from dwa_core.intake.feeds import Feed
from dwa_core.intake.profile import Profile
from dwa_core.local_sql import quoted

_UNAVAILABLE = "__debezium_unavailable_value"


def add_change_feed(profile: Profile, source: Values, group: Values) -> None:
    """Add the feed's own fields to the source, and its deletions and order to the group, in place."""
    if not (feed := profile.feed):
        return
    mappings, added = group.pop("mappings", []), list(feed.fields.values())
    # truncateWhen, unchangedWhen and sequenceBy cannot load the elements of a list.
    is_flat = len(profile.keys) == 1
    if feed.tool == "Debezium":
        added += _map_keys_from_before(profile, feed, mappings)
        settings = {"deleteWhen": f"{_in_sql(feed.fields['op'])} = 'd'", "effectiveFrom": feed.fields["ts_ms"].key}
        if is_flat:
            settings["truncateWhen"] = f"{_in_sql(feed.fields['op'])} = 't'"
            # A file may have nothing but a truncation.
            source["fields"] = [declared | {"optional": True} for declared in source["fields"]]
            _keep_unsent_values(profile, feed, mappings)
    elif feed.tool == "DMS":
        # Its full load has no operation.
        added = [replace(field, is_optional=True, data_type="Varchar") for field in added]
        settings = {"deleteWhen": f"{_in_sql(feed.fields['op'])} = 'D'"}
    elif feed.tool == "SQL Server":
        operation = _in_sql(feed.fields["__$operation"])
        settings = {"where": f"{operation} <> 3", "deleteWhen": f"{operation} = 1"}
    else:
        start, end = feed.fields["dbt_valid_from"], feed.fields["dbt_valid_to"]
        if end.data_type == "Varchar":
            end.data_type, end.parse_as = start.data_type, start.parse_as
        settings = _dbt_settings(feed, profile.notes)
    source["fields"][:0] = [field.declaration for field in added]
    if group:
        group |= settings | ({"onDuplicate": "last"} if feed.tool != "dbt" else {})
        if feed.order and is_flat:
            group["sequenceBy"] = [field.key for field in feed.order]
        else:
            mappings += [{"from": field.key, "sortOrder": rank} for rank, field in enumerate(feed.order, 1)]
        group["mappings"] = mappings


def _map_keys_from_before(profile: Profile, feed: Feed, mappings: list[Values]) -> list[Profiled]:
    """Map each key from the row before the change too, as a deletion has only that, and return those fields."""
    found = []
    for key in profile.keys[()]:
        before = replace(key, steps=(*feed.envelope, "before", *key.steps[key.envelope :]), is_optional=True)
        for mapping in (candidate for candidate in mappings if candidate["from"] == key.key):
            mapping["optionalCalculation"] = f"coalesce({_in_sql(key)}, {_in_sql(before)})"
        found.append(before)
    return found


def _keep_unsent_values(profile: Profile, feed: Feed, mappings: list[Values]) -> None:
    """Add `unchangedWhen` to text attributes, as PostgreSQL leaves an unchanged large text out of an update."""
    keys = {field.key for field in profile.keys[()]}
    objects = {mapping["to"].partition(".")[0] for mapping in mappings if mapping["from"] in keys}
    texts = {field.key for field in profile.fields if field.data_type == "Varchar" and not field.is_id} - keys
    for mapping in mappings if "lsn" in feed.fields else ():
        if mapping["from"] in texts and mapping["to"].partition(".")[0] in objects:
            mapping["unchangedWhen"] = f"= '{_UNAVAILABLE}'"


def _dbt_settings(feed: Feed, notes: list[str]) -> dict[str, str]:
    settings = {"effectiveFrom": feed.fields["dbt_valid_from"].key, "effectiveTo": feed.fields["dbt_valid_to"].key}
    if deleted := feed.fields.get("dbt_is_deleted"):
        # The version before such a row has its end already.
        value = _in_sql(deleted)
        settings["where"] = f"NOT {value}" if deleted.data_type == "Boolean" else f"lower({value}) <> 'true'"
    notes.append("This is a dbt snapshot. If other files take over, set until on this group, and since on theirs.")
    return settings | {"loadingPattern": "full"}


def _in_sql(field: Profiled) -> str:
    return ".".join(step if re.fullmatch(r"[A-Za-z_]\w*", step) else quoted(step) for step in field.steps)
