"""Recognizes the samples that another tool has written as a change feed, or as a history."""

from collections.abc import Callable
from dataclasses import field
from typing import Literal

from dwa_core.frozen import frozen
from dwa_core.intake.column_types import Profiled
from dwa_core.intake.shape import Shape
from dwa_core.project.resolve.published import Steps

_SQL_SERVER_ORDER = ("__$start_lsn", "__$command_id", "__$seqval", "__$operation")
_DBT = ("dbt_valid_from", "dbt_valid_to", "dbt_scd_id", "dbt_updated_at", "dbt_is_deleted")


@frozen
class Feed:
    """This describes the columns that a change data capture tool, or dbt, has added to the records."""

    tool: Literal["Debezium", "DMS", "SQL Server", "dbt"]
    fields: dict[str, Profiled]
    """The tool's own fields, which say what happened, by their names in lower case."""
    order: list[Profiled] = field(default_factory=list)
    """The fields among those that put the events in order."""
    envelope: Steps = ()
    """Where Debezium's event is in each record."""


def debezium_feed(shape: Shape, envelope: Steps) -> Feed:
    order = [
        Profiled(steps, data_type=leaf.data_type) for steps, leaf in shape.leaves.items() if steps not in shape.steps
    ]
    time = Profiled((*envelope, "source", "ts_ms"), data_type="Timestamp", parse_as="epochMillis")
    fields = [Profiled((*envelope, "op")), time, *order]
    return Feed("Debezium", {column.name: column for column in fields}, order, envelope)


def flat_feed(fields: list[Profiled], holds: Callable[[str], bool]) -> Feed | None:
    """Return the feed whose columns are among the fields, if any. `holds` tests a predicate on all rows."""
    named = {column.name.lower(): column for column in fields if len(column.steps) == 1}
    feed = None
    if {"__$operation", "__$start_lsn"} <= named.keys():
        own = {name: column for name, column in named.items() if name.startswith("__$")}
        feed = Feed("SQL Server", own, [own[name] for name in _SQL_SERVER_ORDER if name in own])
    elif named.keys() >= set(_DBT[:2]) and named[_DBT[0]].data_type in ("Date", "Timestamp"):
        feed = Feed("dbt", {name: named[name] for name in _DBT if name in named})
    elif "op" in named and named["op"].name == "Op" and holds(f"{named['op'].column} IN ('I', 'U', 'D')"):
        own = {name: named[name] for name in ("op", "ar_h_change_seq") if name in named}
        feed = Feed("DMS", own, list(own.values())[1:])
    return feed if feed and len(feed.fields) < len(fields) else None
