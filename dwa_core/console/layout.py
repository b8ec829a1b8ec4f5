"""Places the boxes of a diagram in layers from left to right, with few lines crossing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import sqrt
from statistics import median
from typing import Annotated

from fast_sugiyama import from_edges
from pydantic import BaseModel, Field

MOST_BOXES, MOST_LINES = 3_000, 6_000
_DOWN, _APART, _MARGIN, _TITLE = 18, 40, 24, 28
_UNIT = 100
_SCREEN_SHAPE = 2.6
_MANY_LINES = 400

Size = Annotated[float, Field(gt=0, le=100_000)]
Point = tuple[float, float]


class Box(BaseModel):
    width: Size
    height: Size
    area: str = ""
    """Boxes of one area stay together, in a frame."""


class Diagram(BaseModel):
    boxes: Annotated[list[Box], Field(max_length=MOST_BOXES)]
    lines: Annotated[list[tuple[int, int]], Field(max_length=MOST_LINES)]
    """Each line goes from one box to another, given by their positions in `boxes`."""
    gap: Size = 72
    """This is the space between layers."""


@dataclass
class Layout:
    """Says where a diagram's boxes, lines and frames are to be drawn."""

    width: float = 0
    height: float = 0
    corners: dict[int, Point] = field(default_factory=dict)
    bends: dict[str, list[Point]] = field(default_factory=dict)
    """This gives, for each line as `from-to`, the points at which it passes the layers in between."""
    frames: list[tuple[str, float, float, float, float]] = field(default_factory=list)

    def include(self, part: "Layout", x: float, y: float) -> None:
        """Add another layout to this one, with its corner at a point."""
        self.corners |= {box: (left + x, top + y) for box, (left, top) in part.corners.items()}
        self.bends |= {line: [(left + x, top + y) for left, top in points] for line, points in part.bends.items()}
        self.frames += [(name, left + x, top + y, width, height) for name, left, top, width, height in part.frames]
        self.width, self.height = max(self.width, x + part.width), max(self.height, y + part.height)


def lay_out(diagram: Diagram) -> Layout:
    areas: dict[str, set[int]] = {}
    for number, box in enumerate(diagram.boxes):
        areas.setdefault(box.area, set()).add(number)
    parts = []
    for name, members in sorted(areas.items()):
        lines = sorted({(start, end) for start, end in diagram.lines if start != end and {start, end} <= members})
        part = _packed(list(_components(diagram, members, lines)))
        parts.append(_framed(name, part) if len(areas) > 1 else part)
    return _packed(parts)


def _components(diagram: Diagram, members: set[int], lines: list[tuple[int, int]]) -> Iterator[Layout]:
    """Yield a layout for each connected part of an area."""
    boxes, joined = diagram.boxes, sorted({end for line in lines for end in line})
    numbers = {box: number for number, box in enumerate(joined)}

    def named(number: int | str) -> int:
        """Return the box that the library's number stands for, or a negative number for a bend."""
        return joined[int(number)] if int(number) < len(joined) else -int(number)

    if lines:
        for positions, _, _, steps in from_edges(
            [(numbers[start], numbers[end]) for start, end in lines],
            vertex_spacing=_UNIT,
            dummy_size=0.25,
            # The best layers and order take seconds to find in a large graph.
            ranking_type="up" if len(lines) > _MANY_LINES else "minimize",
            transpose=len(lines) <= _MANY_LINES,
            check_layout=False,
        ):
            places = {named(number): place for number, place in positions}
            yield _layered(diagram, places, [(named(start), named(end)) for start, end in steps or []])
    for box in sorted(members - set(joined)):
        yield Layout(boxes[box].width, boxes[box].height, {box: (0, 0)})


def _layered(diagram: Diagram, places: dict[int, Point], steps: list[tuple[int, int]]) -> Layout:
    """Lay boxes out at the points that the library gave.

    They differ in size, so each moves down to clear the one above.
    """
    boxes = diagram.boxes
    pitch = (median(boxes[box].height for box in places if box >= 0) + _DOWN) / _UNIT
    layers: dict[float, list[int]] = {}
    for box in sorted(places, key=lambda box: (-places[box][1], places[box][0])):
        layers.setdefault(places[box][1], []).append(box)
    whole, crossings, x = Layout(), {}, 0.0
    for layer in layers.values():
        width, free = max(boxes[box].width if box >= 0 else 0 for box in layer), float("-inf")
        for box in layer:
            height = boxes[box].height if box >= 0 else 0
            top = max(free, places[box][0] * pitch - height / 2)
            if box >= 0:
                whole.corners[box] = (x, top)
            crossings[box] = ((x, top + height / 2), (x + width, top + height / 2))
            free = top + height + (_DOWN if box >= 0 else _DOWN / 2)
            whole.height = max(whole.height, top + height)
        whole.width, x = x + width, x + width + diagram.gap
    following = {start: end for start, end in steps if start < 0}
    for start, end in (step for step in steps if step[0] >= 0):
        # A line runs level across each layer, its own included, and so passes no wider box.
        is_forward, bends = crossings[end] > crossings[start], [crossings[start][1]]
        while end < 0:
            bends += crossings[end]
            end = following[end]
        whole.bends[f"{start}-{end}"] = bends if is_forward else []
    moved = Layout()
    moved.include(whole, 0, -min(0, *(top for _, top in whole.corners.values())))
    return moved


def _framed(name: str, part: Layout) -> Layout:
    width, height = part.width + 2 * _MARGIN, part.height + 2 * _MARGIN + _TITLE
    whole = Layout(width, height, frames=[(name, 0, 0, width, height)])
    whole.include(part, _MARGIN, _MARGIN + _TITLE)
    return whole


def _packed(parts: list[Layout]) -> Layout:
    """Arrange layouts in rows, the tallest first, to about the shape of a screen."""
    area = sum((part.width + _APART) * (part.height + _APART) for part in parts)
    limit = max([sqrt(area * _SCREEN_SHAPE), *(part.width for part in parts)])
    whole, x, y = Layout(), 0.0, 0.0
    for part in sorted(parts, key=lambda part: (-part.height, min(part.corners, default=0))):
        if x and x + part.width > limit:
            x, y = 0, whole.height + _APART
        whole.include(part, x, y)
        x += part.width + _APART
    return whole
