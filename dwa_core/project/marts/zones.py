"""Finds the time zones in which the days of an object, a mart or a table are counted."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from operator import le
from zoneinfo import ZoneInfo

from dwa_core.project.marts.resolved import Hop
from dwa_core.project.resolve.catalog import CatalogTable
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Entity

_FIXED_ZONES = [f"Etc/GMT{hours:+}" for hours in range(12, -15, -1)]
"""These go from west to east, as their names have the sign the other way round."""


def zones_of(project: Project, entity: Entity, column: str | None = None) -> set[str]:
    """Return the time zones of the sources that load an object, or one column of it."""
    targets = (target for target in project.targets_of(entity) if not column or column in target.mapped)
    return {project.groups[target.group.name].source.time_zone for target in targets}


def zones_of_hops(project: Project, hops: Iterable[Hop]) -> set[str]:
    """Return the time zones of the sources that load a mart's object and its parents."""
    return {zone for hop in hops for zone in zones_of(project, hop.entity)}


def zones_of_table(project: Project, listed: CatalogTable) -> set[str]:
    """Return the time zones of the sources behind a table. A mart on a query has none."""
    if listed.layer == "mart":
        return zones_of_hops(project, project.marts[listed.name].hops)
    if listed.layer == "core":
        return zones_of(project, project.entities[listed.name])
    return {project.sources[listed.origins[0]].source.time_zone}


def easternmost(zones: Collection[str]) -> str:
    """Return the zone whose day starts first. There, the midnights of the others all fall on their own date.

    If they take turns with summer time, it is the nearest fixed zone whose day never starts later.
    """
    earliest = [min(starts) for starts in zip(*map(_day_starts, zones), strict=True)]
    return next(zone for zone in (*sorted(zones), *_FIXED_ZONES) if all(map(le, _day_starts(zone), earliest)))


def _day_starts(zone: str) -> list[datetime]:
    """List when the days of a year start in a zone. The year is fixed, so that a mart's definition stays the same."""
    first = datetime(2026, 1, 1, tzinfo=ZoneInfo(zone))
    return [first + timedelta(days=number) for number in range(365)]
