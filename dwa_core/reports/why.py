"""Explains one key's timeline, and where each of its values came from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from dwa_core.deploy.deploy import is_outdated
from dwa_core.deploy.reading import readable_ledger
from dwa_core.errors import InvalidCallError, UnknownNameError
from dwa_core.frozen import frozen
from dwa_core.ledger.erasures import erasure_of
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.masking import Masks
from dwa_core.ledger.services import Services
from dwa_core.project.resolve.bindings import spelled
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.published import LookedUp
from dwa_core.project.resolve.resolved import Entity, Group, Target
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.problems import suggestion
from dwa_core.project.spec.source import MASK
from dwa_core.project.spec.technical_columns import VALIDITY, names_of
from dwa_core.reports.key_accounts import Deletion, UnloadedRow, deletion, may_end, unloaded_rows
from dwa_core.reports.key_search import KeySearch, Place
from dwa_core.warehouse.interfaces import Row, WarehouseError

_MOST_ROWS, _MOST_PATHS = 20, 3

GroupVersion = tuple[Target, Row]
"""One version in one group's satellite."""


@frozen
class Offer:
    """This is the value that one group gave, and the row that it came from. For a lookup, that is the matched row."""

    value: object
    group: str
    source: str
    path: str
    row: int | None
    also_from: tuple[str, ...] = ()
    """The other rows that went into it, such as the one that looked it up."""
    since: datetime | None = None
    """When the group began to say so, if that is after the start of the version."""
    reason: str | None = None
    """Why it lost."""


@frozen
class Origin:
    """This tells which group's value a column has, and which others lost to it."""

    column: str
    winner: Offer
    beaten: list[Offer]
    reason: str | None
    """Why it won against the first of those."""
    confirmed_by: list[Offer]
    """The offers that won later on, with the same value."""


@frozen
class Version:
    valid_from: datetime
    valid_to: datetime | None
    values: list[Origin]
    ended_by: str | None = None
    """Why the key ends with it, if that is not by a deletion."""
    deleted_by: tuple[Deletion, ...] = ()


@frozen
class Timeline:
    object: str
    key: dict[str, Any]
    versions: list[Version]
    is_inferred: bool
    unloaded_rows: list[UnloadedRow]
    """The newest rows that have the key, but gave it no version."""
    notes: list[str]
    """Why it has no version, and what was not searched."""
    described_by: tuple[str, ...] = ()
    """The groups that have had the key, but hold no keys."""


def why(services: Services, name: str, key: Sequence[str]) -> Timeline:
    """Return a key's timeline. Its two sessions share one opening of the warehouse."""
    with services.warehouse.kept_open():
        return _timeline(services, name, key)


def _timeline(services: Services, name: str, key: Sequence[str]) -> Timeline:
    project, catalog = services.project, Catalog(services.project)
    if not (listed := catalog.find("core", name)):
        raise UnknownNameError(f'There is no object "{name}". {suggestion(name, project.entities)}')
    entity = project.entities[listed.name]
    parts = _parts(entity, key)
    with services.ledger() as ledger:
        current, history, versions = _stored_rows(services, ledger, entity, parts)
        # The ledger of an earlier format is read through a copy, which has none of the rows beside it.
        can_search = (header := ledger.header()) is not None and not is_outdated(header)
    with readable_ledger(services) as (ledger, _), services.observer.working("searching the deliveries"):
        masks, erasure = Masks.read(project, ledger), erasure_of(ledger, entity, key) if can_search else None
        targets = project.targets_of(entity) if can_search else []
        searches = {target.satellite: _searched(project, ledger, target, parts, versions) for target in targets}
        unloaded = [
            row
            for target in targets
            for row in unloaded_rows(target, searches[target.satellite], has_versions=bool(_of(target, versions)))
        ]
    hidden = {column.name for column in entity.columns if not masks.may_show("core", entity.table, column.name)}
    explainer = _Explainer(versions, hidden, project.groups, searches)
    history.sort(key=lambda row: row["dwa_valid_from"])
    starts = {row["dwa_valid_from"] for row in history}
    explained = [explainer.version(entity, row, is_followed=row["dwa_valid_to"] in starts) for row in history]
    deletions = {(deleted.group, deleted.path, deleted.row) for version in explained for deleted in version.deleted_by}
    unloaded = [row for row in unloaded if (row.group, row.path, row.row) not in deletions]
    unloaded.sort(key=lambda row: (row.delivery_time, row.path, row.row), reverse=True)
    timeline = Timeline(
        entity.name,
        {column.name: explainer.shown(column, part) for column, part in zip(entity.key, parts, strict=True)},
        explained,
        any(row.get("dwa_is_inferred") for row in current),
        unloaded[:_MOST_ROWS],
        [],
        tuple(sorted({target.group.name for target, _ in versions if target.group.holds_keys is False})),
    )
    notes = list(_notes(timeline, len(unloaded), targets, searches))
    if erasure:
        notes.insert(0, f"This key was erased on {erasure.erased_at:%Y-%m-%d}, so its files may have had other values.")
    return replace(timeline, notes=notes)


def _stored_rows(
    services: Services, ledger: Ledger, entity: Entity, key: list[str]
) -> tuple[list[Row], list[Row], list[GroupVersion]]:
    """Read a key's rows in core and in its history, and each group's versions of it."""
    sql, targets = services.dialect.macros("why"), services.project.targets_of(entity)

    def rows(query: str) -> list[Row]:
        return [{column.lower(): value for column, value in row.items()} for row in ledger.session.query(query)]

    try:
        current, history = (rows(sql.rows(entity, table, key)) for table in (entity.table, entity.history))
        return current, history, [(target, row) for target in targets for row in rows(sql.versions(target, key))]
    except WarehouseError:
        if (header := ledger.header()) and header.fingerprint == services.fingerprint:
            raise
        raise InvalidCallError(f"{entity.name} is not deployed as it is now. Run `dwa run` first.") from None


def _of(target: Target, versions: list[GroupVersion]) -> list[Row]:
    """Return a target's own versions, the oldest first."""
    return sorted((row for own, row in versions if own is target), key=lambda row: row["dwa_valid_from"])


def _searched(
    project: Project, ledger: Ledger, target: Target, key: list[str], versions: list[GroupVersion]
) -> KeySearch:
    """Read the newest deliveries, and those that explain the versions. A key that no group has is sought in all."""
    search, own = KeySearch(project, ledger, target, key), _of(target, versions)
    ends = {row["dwa_valid_to"] for row in own if row["dwa_valid_to"]} - {row["dwa_valid_from"] for row in own}
    has_other_origins = search.group.lookups_at(target.level) or target.keeping
    contents = {row["dwa_content_id"] for row in own if has_other_origins}
    search.read_newest()
    search.read(
        lambda delivery: (
            any(may_end(delivery, end) for end in ends) or any(one.id in contents for one in delivery.contents)
        )
    )
    while search.unread and not (versions or search.rows):
        search.read_newest()
    return search


def _notes(
    timeline: Timeline, unloaded: int, targets: list[Target], searches: Mapping[str, KeySearch]
) -> Iterator[str]:
    if timeline.is_inferred:
        yield "It is inferred now: a live row refers to it, but no group holds it."
    elif timeline.described_by and not timeline.versions:
        yield f"Only {' and '.join(timeline.described_by)} has had this key, with holdsKeys: false."
    elif not timeline.versions:
        yield "This key has no version" + (
            ", and no row that was searched has it." if targets and not unloaded else "."
        )
    if unloaded > _MOST_ROWS:
        yield f"{unloaded - _MOST_ROWS:,} earlier rows gave no version either."
    for target in targets:
        search, name = searches[target.satellite], target.group.name
        if search.unread:
            yield f"Of {name}, rows up to {search.unread[0].time} that gave no version were not looked for."
        if paths := sorted(search.unsearched):
            more = f" and {len(paths) - _MOST_PATHS:,} more" * (len(paths) > _MOST_PATHS)
            yield f"Of {name}, {', '.join(paths[:_MOST_PATHS])}{more} could not be searched."
        is_calculated = any(target.mapped[column.name].calculation for column in target.key)
        if (
            is_calculated
            and not timeline.versions
            and (search.group.where or target.key_filters or target.other_filters)
        ):
            yield f"{name} calculates the key only of rows that pass its filters, so the others are not found."


def _parts(entity: Entity, key: Sequence[str]) -> list[str]:
    try:
        return [spelled(part.strip(), column.type) for column, part in zip(entity.key, key, strict=True)]
    except (ValueError, ArithmeticError):
        wanted = ", then ".join(f"{column.name} ({column.type})" for column in entity.key)
        raise InvalidCallError(f"That is no key of {entity.name}. Give {wanted}.") from None


class _Explainer:
    def __init__(
        self,
        versions: list[GroupVersion],
        hidden: set[str],
        groups: Mapping[str, Group],
        searches: Mapping[str, KeySearch],
    ) -> None:
        self._versions, self._hidden, self._groups, self._searches = versions, hidden, groups, searches

    def shown(self, column: Column, value: object) -> object:
        return MASK if column.name in self._hidden else value

    def version(self, entity: Entity, merged: Row, *, is_followed: bool) -> Version:
        start, end = merged["dwa_valid_from"], merged["dwa_valid_to"]
        # A group may begin or cease to speak while the merged version stays as it is.
        times = {row[name] for _, row in self._versions for name in names_of(VALIDITY) if row[name]}
        instants = [start, *sorted(time for time in times if start < time < (end or datetime.max))]
        ranked = {time: self._holders(time) for time in instants}
        origins = [origin for column in entity.values or entity.key if (origin := self._origin(column, ranked))]
        ending = [
            (target, row)
            for target, row in ranked[instants[-1]]
            if end and row["dwa_valid_to"] == end and target.group.holds_keys is not False and not is_followed
        ]
        deletions = [
            found
            for target, _ in ending
            if (search := self._searches.get(target.satellite)) and (found := deletion(target, search, end))
        ]
        return Version(start, end, origins, self._ended_by(ending, end, bool(deletions)), tuple(deletions))

    def _holders(self, time: datetime) -> list[GroupVersion]:
        """Return the versions that are open at a time, the strongest first."""
        found = [holder for holder in self._versions if holder[1]["dwa_valid_from"] <= time < _end_of(holder[1])]
        # The targets come by priority and name, and the sort keeps that order among equals.
        return sorted(found, key=lambda holder: (holder[0].group.priority, holder[1]["dwa_valid_from"]), reverse=True)

    def _ended_by(self, ending: list[GroupVersion], end: datetime | None, is_deleted: bool) -> str | None:
        for group in (self._groups[target.group.name] for target, _ in ending):
            if group.until == end:
                return f"{group.name} holds keys only until then"
            if group.effective_to and not is_deleted:
                return f"its period in {group.name} is over"
        return None

    def _origin(self, column: Column, ranked: dict[datetime, list[GroupVersion]]) -> Origin | None:
        """List each group when it first speaks, when it says something else, and when it comes to win."""
        start, said, leader = min(ranked), dict[str, object](), None
        winners, beaten = list[Offer](), list[Offer]()
        for time, holders in ranked.items():
            rivals, since = (
                [holder for holder in holders if column.name in holder[0].mapped],
                time if time > start else None,
            )
            for target, row in rivals:
                value, wins = row[column.name.lower()], target is rivals[0][0]
                if wins and target is not leader:
                    winners.append(replace(self._offer(column, target, row), since=since))
                    leader = target
                elif not wins and said.get(target.satellite, ...) != value:
                    reason = _reason(rivals[0], (target, row))
                    beaten.append(replace(self._offer(column, target, row), since=since, reason=reason))
                said[target.satellite] = value
        if not winners:
            return None
        return Origin(column.name, winners[0], beaten, beaten[0].reason if beaten else None, winners[1:])

    def _offer(self, column: Column, target: Target, version: Row) -> Offer:
        value, search = self.shown(column, version[column.name.lower()]), self._searches.get(target.satellite)
        own, place = Place(target.group.source, version["dwa_path"], version["dwa_row"]), _place_of(version)
        rows = [row for row in search.rows if (row.content_id, row.place.row) == place] if search else []
        # The same content may be delivered twice, and see other rows of a lookup each time.
        row = next((row for row in rows if row.at == version["dwa_valid_from"]), rows[0] if rows else None)
        earlier = [
            before for before in _of(target, self._versions) if before["dwa_valid_to"] == version["dwa_valid_from"]
        ]
        if row and column.name in row.kept and earlier:
            return self._offer(column, target, earlier[0])
        fields, lookups = target.mapped[column.name].fields, self._groups[target.group.name].lookups
        names = [lookup.name for lookup in lookups if any(field in lookup.fields for field in fields)]
        theirs = [row.looked_up[name] for name in names if name in row.looked_up] if row else []
        first, *others = [*theirs, own] if all(isinstance(field, LookedUp) for field in fields) else [own, *theirs]
        return Offer(value, target.group.name, *first, tuple(f"{other.path}, row {other.row}" for other in others))


def _end_of(version: Row) -> datetime:
    end: datetime = version["dwa_valid_to"] or datetime.max
    return end


def _place_of(version: Row) -> tuple[int, int]:
    return version["dwa_content_id"], version["dwa_row"]


def _reason(winner: GroupVersion, loser: GroupVersion) -> str:
    if winner[0].group.priority > loser[0].group.priority:
        return "its priority is higher"
    is_newer = winner[1]["dwa_valid_from"] > loser[1]["dwa_valid_from"]
    return "its version is newer" if is_newer else "its name comes first"
