"""Declares `dwa.yaml`: where files land, where the warehouse is, and how things are named."""

from typing import Annotated, Literal, get_args

from pydantic import Field, field_validator

from dwa_core.project.spec.base import AS_TEXT, Duration, Spec, TableName, Text, parsed_by
from dwa_core.project.spec.configurations import Configuration, Overrides
from dwa_core.project.spec.engines import DuckDBTarget, Engine
from dwa_core.project.spec.locations import Location
from dwa_core.project.spec.naming import Naming

AlertEvent = Literal["held", "failed", "paused", "late", "finding"]


class Alert(Spec):
    webhook: Text
    """The URL that alerts are posted to."""
    events: tuple[AlertEvent, ...] = get_args(AlertEvent)
    """The kinds of event to post."""
    format: Literal["json", "slack", "teams"] = "json"
    """The form of the message. `teams` is an Adaptive Card."""

    @field_validator("webhook")
    @classmethod
    def _is_a_url(cls, url: str) -> str:
        if not url.startswith(("https://", "http://", "${")):
            raise ValueError("Write a URL that starts with https://.")
        return url


class Settings(Spec):
    published: Annotated[Location, parsed_by(Location.parse), AS_TEXT] = Location("published")
    """Where files land: a folder, `az://container/prefix` or `s3://bucket/prefix`."""
    target: Engine = Field(default_factory=DuckDBTarget)
    """The warehouse. By default, DuckDB in `warehouse.duckdb`."""
    naming: Naming = Field(default_factory=Naming)
    """How names in the project become names in the warehouse."""
    surrogate_keys: Literal["hash", "sequence"] = "hash"
    """Whether hubs and links have hashes or numbers as keys. Databricks and Fabric have no sequences."""
    constraints: bool = True
    """Whether core tables have their keys and foreign keys. No load relies on them."""
    retain: Duration | None = None
    """How long the logs of loads, tasks and checks are kept, such as `90d`. By default, for ever."""
    alerts: tuple[Alert, ...] = ()
    """Webhooks to tell of each change of state."""
    tables: dict[Text, TableName] = Field(default_factory=dict)
    """The table that a source reads in place of its own `table`, by the source's name."""
    configurations: tuple[Configuration, ...] = ()
    """The technical columns of marts."""
    overrides: Overrides = Field(default_factory=Overrides)
    """Changes to the technical columns of some marts."""
