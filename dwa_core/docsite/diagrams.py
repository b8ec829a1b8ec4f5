"""Lays out each of the site's diagrams beforehand, as there will be no server to ask."""

from collections.abc import Iterable, Sequence
from functools import cache

from dwa_core.console.layout import MOST_BOXES, MOST_LINES, Box, Diagram, Layout, lay_out
from dwa_core.docsite.entries import Entry
from dwa_core.frozen import frozen

MOST_WITH_DETAIL, _MOST_NEIGHBOURS, _MOST_ROWS = 40, 30, 12
# The sizes that `tile` and `entity` draw, in the console's scripts.
_TILE, _ENTITY_WIDTH, _HEAD, _ROW, _PADDING = (250, 46), 270, 38, 21, 10

Line = tuple[str, str]


@frozen
class Drawing:
    """Holds a diagram of some entries, laid out."""

    ids: list[str]
    layout: Layout
    width: int
    """This is the width of each box."""
    rows: int = 0
    """A box shows at most this many columns."""
    left_out: int = 0


def drawings_of(entries: Sequence[Entry], flows: Iterable[Line]) -> dict[str, Drawing]:
    """Return `model` and `lineage` for the whole project, and both for each entry, as `model:<id>`."""
    by_id = {entry.id: entry for entry in entries if entry.kind != "check"}
    relations = _Graph((entry.id, relation.to) for entry in entries for relation in entry.relations)
    lineage, drawer = _Graph(flows), _Drawer(by_id)
    found = {
        "model": drawer.entities([name for name, entry in by_id.items() if entry.kind == "object"], relations),
        "lineage": drawer.tiles(list(by_id), lineage),
    }
    for name in by_id:
        if (near := list(dict.fromkeys([name, *relations.after(name), *relations.before(name)])))[1:]:
            found[f"model:{name}"] = drawer.entities(near[:_MOST_NEIGHBOURS], relations, len(near))
        if (near := lineage.around(name))[1:]:
            found[f"lineage:{name}"] = drawer.tiles(near[:_MOST_NEIGHBOURS], lineage, len(near))
    return {name: drawing for name, drawing in found.items() if drawing and drawing.ids}


class _Graph:
    def __init__(self, lines: Iterable[Line]) -> None:
        self._after: dict[str, list[str]] = {}
        self._before: dict[str, list[str]] = {}
        for start, end in dict.fromkeys(lines):
            self._after.setdefault(start, []).append(end)
            self._before.setdefault(end, []).append(start)

    def after(self, name: str) -> list[str]:
        return self._after.get(name, [])

    def before(self, name: str) -> list[str]:
        return self._before.get(name, [])

    def around(self, name: str) -> list[str]:
        """Return a name with all that is upstream and downstream of it, the nearest first."""
        distances = {name: 0}
        for onward in (self.before, self.after):
            reached = [name]
            for current in reached:
                new = [other for other in onward(current) if other not in distances]
                distances |= dict.fromkeys(new, distances[current] + 1)
                reached += new
        return sorted(distances, key=distances.__getitem__)

    def among(self, names: Sequence[str]) -> tuple[tuple[int, int], ...]:
        numbers = {name: number for number, name in enumerate(names)}
        return tuple((numbers[start], numbers[end]) for start in names for end in self.after(start) if end in numbers)


class _Drawer:
    def __init__(self, entries: dict[str, Entry]) -> None:
        self._entries = entries
        # Many diagrams of a large project have the same shape.
        self._laid_out = cache(_laid_out)

    def tiles(self, names: list[str], graph: _Graph, wanted: int = 0) -> Drawing | None:
        layout = self._laid_out(((*_TILE, ""),) * len(names), graph.among(names), 72)
        return Drawing(names, layout, _TILE[0], left_out=max(0, wanted - len(names))) if layout else None

    def entities(self, names: list[str], graph: _Graph, wanted: int = 0) -> Drawing | None:
        rows, boxes = _MOST_ROWS if len(names) <= MOST_WITH_DETAIL else 0, []
        for entry in map(self._entries.__getitem__, names):
            # One row more says how many are not shown.
            shown = rows and min(rows + 1, sum(not column.is_technical for column in entry.columns))
            boxes.append((_ENTITY_WIDTH, _HEAD + (shown and _PADDING + _ROW * shown), "" if rows else entry.section))
        layout = self._laid_out(tuple(boxes), graph.among(names), 140 if rows else 70)
        return Drawing(names, layout, _ENTITY_WIDTH, rows, max(0, wanted - len(names))) if layout else None


def _laid_out(boxes: tuple[tuple[int, int, str], ...], lines: tuple[tuple[int, int], ...], gap: int) -> Layout | None:
    if len(boxes) > MOST_BOXES or len(lines) > MOST_LINES:
        return None
    sized = [Box(width=width, height=height, area=area) for width, height, area in boxes]
    return lay_out(Diagram(boxes=sized, lines=list(lines), gap=gap))
