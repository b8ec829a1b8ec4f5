"""Describes what one pass of a mapping group replays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from dwa_core.frozen import frozen
from dwa_core.project.resolve.resolved import Satellite
from dwa_core.project.spec.columns import Column


class Contents(NamedTuple):
    """This names some contents of one source, as a query reads them."""

    ids: tuple[int, ...]
    origins: tuple[int, ...] = ()
    """The contents that they share rows with. Without those, only their own rows are read."""
    are_left_out: bool = False
    """The rows are instead those that their bases had, and they do not."""

    @classmethod
    def joined(cls, parts: "Iterable[Contents]") -> "Contents":
        own = list(parts)
        ids, origins = (
            (content_id for part in own for content_id in part.ids),
            (origin for part in own for origin in part.origins),
        )
        return cls(tuple(dict.fromkeys(ids)), tuple(dict.fromkeys(origins)))


class Base(NamedTuple):
    """A base is an earlier snapshot that a group has applied, so that only what differs from it is staged."""

    time: datetime
    is_last: bool
    """The group has loaded nothing since."""
    new_rows: Contents
    """The rows of the batch that the base lacks."""
    left_out: Contents
    """The rows that the base, or a snapshot since, had and the next one did not."""
    stages_shared_rows: bool = False
    """All rows of the keys that can differ are staged. A single snapshot that follows its base needs only new ones."""


@frozen
class Replayed:
    """This is one delivery in a batch."""

    seq: int
    """Its rank by time, from 1."""
    time: datetime
    is_full: bool
    contents: Contents
    """The contents of its files, in the order of their paths."""
    is_owed: bool
    """False for a delivery that is loaded, and is only replayed because an earlier one changed."""
    has_rejections: bool = False
    """Intake rejected some of its rows. This is only set for a source that is looked up."""
    is_partial: bool = False
    """One of its files is held or waits, so it deletes nothing by absence."""
    paths: Mapping[int, str] = field(default_factory=dict)
    """The path of each content."""


class Search(NamedTuple):
    """A search tells which rows have one list's erased keys. Its parts are SQL over the row `p`."""

    number: int
    keys: str
    secrets: Sequence[str]
    text: str
    """The row's key, as it is hashed."""
    token: Column | None
    """The column that has the token, in a row whose key is sensitive and erased already."""


class Overlay(NamedTuple):
    """An overlay says what is erased in one target's rows, with the searches of each column and predicate."""

    searches: Sequence[Search] = ()
    cleared: Mapping[str, Sequence[int]] = {}
    tokens: Mapping[str, Sequence[int]] = {}
    blinded: Mapping[str, Sequence[int]] = {}
    """The predicates that read an erased field."""


class Carried(NamedTuple):
    """This is a satellite that a rebuild replaces, and whose sealed versions it takes along."""

    satellite: Satellite
    columns: Mapping[str, Column]
    """Its column for each of the new one's."""


@dataclass(frozen=True, kw_only=True)
class Batch:
    """A batch is the deliveries from which history is worked out again, from `since` on. Earlier history stands.

    The defaults are the general case. Each flag only leaves out work that would find nothing.
    """

    deliveries: tuple[Replayed, ...] | None = None
    """None: all that the ledger has accepted, for a script that cannot know them."""
    since: datetime = datetime.min
    rewinds: bool = True
    """Something is already loaded at or after `since`."""
    horizon: datetime | None = None
    """The deliveries before it are sealed, and are replayed from the start. The history before it stands."""
    carried: Mapping[str, Carried] = field(default_factory=dict)
    """The satellites that a rebuild replaces, by the label of each target."""
    is_first: bool = False
    """The satellites are empty."""
    is_repair: bool = False
    """An earlier pass may have stopped anywhere, on an engine without transactions."""
    is_narrow: bool = False
    """Only the keys in the owed deliveries can change."""
    base: Base | None = None
    """Its snapshots are staged without the rows that all of them share with this. It is then narrow too."""
    streams_rows: bool = False
    """The rows are too many to copy: they are read from Published each time that they are needed."""
    is_single: bool = False
    """Its replay has only one delivery."""
    is_small: bool = False
    """It has so few rows and files that working something out twice costs less than one statement may."""
    inlines_keys: bool = False
    """The owed keys and the rewound ones are among its `queries`."""
    queries: Mapping[str, str] = field(default_factory=dict)
    """The subquery that stands for each work table which is not made, by the name that it would have."""
    number: int = 0
    """Keeps its work tables apart from those of other batches in the session."""
    work_prefix: str = ""
    """What the engine wants before the name of a work table."""
    clean: frozenset[int] = frozenset()
    """The steps in which every row has turned out to speak for its key."""
    looked_up: Mapping[str, tuple[Replayed, ...]] = field(default_factory=dict)
    """The other source's deliveries that count at these times, by each lookup's name."""
    overlays: Mapping[str, Overlay] = field(default_factory=dict)
    """What is erased, by the label of each target that an erasure reaches."""

    def overlay(self, label: str) -> Overlay:
        return self.overlays.get(label, Overlay())

    @property
    def is_one_file(self) -> bool:
        return sum(len(delivery.contents.ids) for delivery in self.deliveries or ()) == 1

    @property
    def may_be_partial(self) -> bool:
        return self.deliveries is None or any(delivery.is_partial for delivery in self.deliveries)

    def work(self, name: str, suffix: str = "") -> str:
        """Return the name of a work table. Beside a base it is another, as the whole batch may follow as a view."""
        table = f"{self.work_prefix}dwa_{'few_' if self.base else ''}{name}_{self.number}{suffix}"
        return self.queries.get(table, table)


@frozen
class Effect:
    """This counts the keys that a batch adds, changes and deletes in one target. The defaults mean "some"."""

    new: int = 1
    changed: int = 1
    deleted: int = 1


@frozen
class Audit:
    run_id: int | None
    loaded_at: datetime | None
    """None: when the statement runs."""
