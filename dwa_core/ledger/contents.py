"""Defines the contents that a delivery offers a group, and those that the group holds. Both are stored as JSON."""

import json
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Literal, NamedTuple

from dwa_core.generate.batch import Contents

HoldKind = Literal["rows", "empty", "calculation", "lookup", "deletions", "overwritten"]
BEYOND_APPROVAL: tuple[HoldKind, ...] = ("calculation", "lookup")
JUDGED_AGAIN: tuple[HoldKind, ...] = ("deletions", "overwritten")
"""The holds that depend on earlier deliveries, and so may end when one of those changes."""


class Content(NamedTuple):
    """A content is the rows that one reading of a file gave."""

    path: str
    id: int
    origin: int
    """The first file that had these bytes. Unlike `id`, it stays when they are read again."""
    rows_read: int
    rows_rejected: int
    is_approved: bool
    shares_with: Sequence[int] = ()
    """The earlier contents at which some of its rows are stored."""
    base_id: int | None = None
    """The one that it was compared with, row for row."""


NO_ROWS = Content("", 0, 0, 0, 0, True)
"""Stands in a sealed delivery that has no rows left, but deletes what it lacks."""


def as_read(contents: Iterable[Content]) -> Contents:
    """Return these contents as a query reads them."""
    return Contents.joined(Contents((content.id,), tuple(content.shares_with)) for content in contents)


Part = list[list[Content]]
"""What a group can take for one path, or for one folder with a marker: the newest choice first."""


class Hold(NamedTuple):
    """A hold says why one group cannot load a content."""

    content_id: int
    path: str
    kind: HoldKind
    reason: str


def in_order(contents: Iterable[Content]) -> list[Content]:
    """Sort contents by the bytes of their paths, as the later path wins among duplicates."""
    return sorted(contents, key=lambda content: content.path.encode())


def first_choices(parts: Iterable[Part]) -> list[Content]:
    return in_order(content for part in parts for content in part[0])


def revision_of(contents: Sequence[Content], is_partial: bool) -> str:
    """Return the stamp of what a delivery says."""
    return sha256(repr(([(content.id, content.is_approved) for content in contents], is_partial)).encode()).hexdigest()[
        :16
    ]


def packed(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def parts_in(text: str) -> list[Part]:
    return [[[Content(*values) for values in choice] for choice in part] for part in json.loads(text)]


def contents_in(text: str) -> list[Content]:
    return [Content(*values) for values in json.loads(text)]


def holds_in(text: str | None) -> list[Hold]:
    return [Hold(*values) for values in json.loads(text or "[]")]
