"""Chooses which contents of a delivery a group takes: for each path, the newest that it can load."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from dwa_core.ledger.contents import Content, Hold, HoldKind, Part, in_order
from dwa_core.ledger.records import Applied, Dated, Delivery
from dwa_core.warehouse.interfaces import WarehouseError


class SealedRowsError(WarehouseError):
    """The group cannot load the rows that were kept of sealed deliveries."""


@dataclass
class Choice(Dated):
    """A choice is one delivery in a replay. Holding a content lets the one before it take its place."""

    delivery_time: datetime
    is_full: bool
    revision: str | None
    parts: list[Part]
    lacks_files: bool
    """It is partial for every group."""
    settled: Applied | None = None
    """What the group has made of it, while that is not in question: it is only replayed after an earlier change."""
    holds: dict[int, Hold] = field(default_factory=dict)
    is_sealed: bool = False
    """It is past judging, and has only the rows that are still needed."""

    @classmethod
    def of(cls, delivery: Delivery) -> "Choice":
        return cls(
            *delivery.slot, delivery.revision, delivery.parts, delivery.is_partial, is_sealed=bool(delivery.sealed_at)
        )

    @property
    def is_owed(self) -> bool:
        return self.settled is None and not self.is_sealed

    @property
    def contents(self) -> list[Content]:
        return self.settled.loaded if self.settled else in_order(content for own in self.together for content in own)

    @property
    def together(self) -> list[list[Content]]:
        """Return the chosen contents, grouped as they came. A folder with no sound choice gives its sound files."""
        return [self._sound(part)[0] if self._sound(part) else self._without_held(part[0]) for part in self.parts]

    @property
    def is_partial(self) -> bool:
        return self.settled.is_partial if self.settled else self.lacks_files or not all(map(self._sound, self.parts))

    @property
    def is_approved(self) -> bool:
        return self.is_sealed or all(content.is_approved for content in self.contents)

    def hold(self, contents: Iterable[Content], kind: HoldKind, reason: str) -> None:
        """Hold contents for this group, so that the next choice of their path is tried."""
        if self.is_sealed:
            raise SealedRowsError(
                f"{next(iter(contents)).path} is sealed, so it cannot be held, but {reason.rstrip('.')}"
            )
        self.settled = None
        self.holds |= {content.id: Hold(content.id, content.path, kind, reason) for content in contents}

    def suspects(self) -> list[Content]:
        """Return the contents to hold if the delivery would delete too much: at best, corrections that have shrunk."""
        earlier = [(sound[0], sound[1]) for part in self.parts if len(sound := self._sound(part)) > 1]
        shrunk = [new for new, old in earlier if _rows(new) < _rows(old)]
        for suspects in (shrunk, [new for new, _ in earlier], [self.contents]):
            # A folder's files that its earlier marking has too are no corrections.
            same = {content.id for _, old in earlier for content in old}
            found = [content for own in suspects for content in own if not content.is_approved]
            if found := [content for content in found if content.id not in same] or found:
                return found
        return []

    def _sound(self, part: Part) -> Part:
        return [choice for choice in part if not any(content.id in self.holds for content in choice)]

    def _without_held(self, contents: list[Content]) -> list[Content]:
        return [content for content in contents if content.id not in self.holds]


def _rows(contents: list[Content]) -> int:
    return sum(content.rows_read for content in contents)
