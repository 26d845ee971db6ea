"""A spatial index, for a plane or a torus."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from math import dist, floor, hypot, inf
from typing import TYPE_CHECKING, Any, TypeAlias

from .public import LIMIT, Point

if TYPE_CHECKING:
    from ..chart.ids import ActorId
    from .views import Visible

Entry: TypeAlias = list[Any]  # point, id, actor and column; a list, so that a move makes none
Hit: TypeAlias = "tuple[float, ActorId, Visible]"

_FARTHEST = 4 * LIMIT
_PADDING = 1 + 1e-9
# Round to the first and the last column of a range, with a margin for error.
_LOW, _HIGH = 0.5 - 1e-6, 0.5 + 1e-6
_MOST_COLUMNS = 2**28  # on a torus, so that the margin covers the error at its far edge too


def column_width(radius: float) -> float:
    """A power of two, so that few grids serve all radii and a query reads at most three columns."""
    return 2.0 ** math.ceil(math.log2(min(max(radius, 2.0**-10), _FARTHEST)))


class Columns:
    """Actors in columns along x, each in order of y.

    Columns are centred on multiples of their width, so that queries from whole coordinates do not
    graze a further one. On a torus, positions are kept within its bounds.
    """

    def __init__(self, width: float, wrap: Sequence[float] | None) -> None:
        self._wrap = wrap and (*wrap, inf)[:3]
        # On a torus a whole number of columns must fit.
        self._count = max(1, int(min(wrap[0] // width, _MOST_COLUMNS))) if wrap else 0
        self._width = wrap[0] / self._count if wrap else width
        self._farthest = max(wrap[:2]) if wrap else _FARTHEST
        self._columns: dict[int, tuple[list[float], list[Entry]]] = {}  # each y, and its entry
        self._homes: dict[Visible, Entry] = {}

    def place(self, actor: Visible, point: Point | None) -> None:
        """Add or move `actor`, or with no point, remove it."""
        entry = self._homes.get(actor)
        if point is not None:
            x, y, z = point
            if wrap := self._wrap:
                if not (0 <= x < wrap[0] and 0 <= y < wrap[1]):
                    point = x, y, z = x % wrap[0], y % wrap[1], z
                column = floor(x / self._width + 0.5) % self._count
            else:
                column = floor(x / self._width + 0.5)
        if entry is not None:
            if entry[0] == point:
                return
            ys, entries = self._columns[entry[3]]
            index = bisect_left(ys, entry[0][1])
            if entries[index] is not entry:
                index = _among_equals(ys, entries, entry)
            del ys[index], entries[index]
            if not ys:
                del self._columns[entry[3]]
        if point is None:
            self._homes.pop(actor, None)
            return
        if entry is None:
            entry = self._homes[actor] = [point, actor.id, actor, column]
        else:
            entry[0], entry[3] = point, column
        ys, entries = self._columns.get(column) or self._columns.setdefault(column, ([], []))
        index = bisect_right(ys, y)
        if index and ys[index - 1] == y:
            index = _among_equals(ys, entries, entry)
        ys.insert(index, y)
        entries.insert(index, entry)

    def near(self, centre: Point, radius: float) -> list[Hit]:
        columns = self._columns
        if not columns:
            return []
        x, y, z = centre
        # Padded, so that rounding cannot hide a point that is exactly `radius` away.
        reach = radius * _PADDING if radius < self._farthest else self._farthest
        if wrap := self._wrap:
            centre = x, y, z = x % wrap[0], y % wrap[1], z
        left = floor((x - reach) / self._width + _LOW)
        right = floor((x + reach) / self._width + _HIGH) + 1  # a huge float would lose the 1
        bottom, top = y - reach, y + reach
        entries: list[Entry] = []
        # The first column straddles the edge.
        if wrap and not (
            left > 0 < bottom and right <= self._count and top < wrap[1] and wrap[2] == inf
        ):
            slack = wrap[1] * 1e-9
            for number in range(left, min(right, left + self._count)):
                if column := columns.get(number % self._count):
                    entries += _around(*column, bottom - slack, top + slack, wrap[1])
            return _within_on_torus(entries, centre, radius, wrap)
        for number in range(left, right):
            if number in columns:
                ys, members = columns[number]
                entries += members[bisect_left(ys, bottom) : bisect_right(ys, top)]
        return [
            (gap, who, actor)
            for at, who, actor, _ in entries
            if (gap := dist(at, centre)) <= radius
        ]


def _among_equals(ys: list[float], entries: list[Entry], entry: Entry) -> int:
    """Its place among those with the same y, however many stand on one spot.

    Not by the actor's id, which on a shard a ghost may have as well.
    """
    y = entry[0][1]
    return bisect_left(entries, id(entry), bisect_left(ys, y), bisect_right(ys, y), key=id)


def _around(
    ys: list[float], entries: list[Entry], bottom: float, top: float, height: float
) -> list[Entry]:
    """From `bottom` to `top`, either of which may lie over the edge."""
    if top - bottom > 0.9 * height:  # well before rounding could make the two parts overlap
        return entries
    if bottom < 0:
        return entries[bisect_left(ys, bottom + height) :] + entries[: bisect_right(ys, top)]
    beyond = entries[: bisect_right(ys, top - height)]
    return entries[bisect_left(ys, bottom) : bisect_right(ys, top)] + beyond


def _within_on_torus(
    entries: list[Entry], centre: Point, radius: float, wrap: Sequence[float]
) -> list[Hit]:
    # The IEEE remainder is exact, and is the shorter way round.
    (cx, cy, cz), (width, height, depth), around = centre, wrap, math.remainder
    return [
        (gap, who, actor)
        for (x, y, z), who, actor, _ in entries
        if (gap := hypot(around(x - cx, width), around(y - cy, height), around(z - cz, depth)))
        <= radius
    ]
