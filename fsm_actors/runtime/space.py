"""Finds the actors near a point, on a plane or a torus."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from math import dist, floor, hypot, inf
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from ..machine.ids import ActorId
    from .actor import Actor

Point: TypeAlias = tuple[float, float, float]
Entry: TypeAlias = list[Any]  # point, id and actor; a list, so that a move makes no new one
Hit: TypeAlias = "tuple[float, ActorId, Actor]"

# Beyond this, the arithmetic of cells and distances could overflow.
LIMIT = 1e150
_FARTHEST = 4 * LIMIT
# Round to the first cell of a range and to the one after its last, with a margin for error.
_LOW, _HIGH = 0.5 - 1e-6, 1.5 + 1e-6


def check_point(point: Any, what: str) -> Point:
    try:
        if len(point) == 2:
            (x, y), z = point, 0.0
        else:
            x, y, z = point
        # Adding refuses text, and makes floats of ints.
        x, y, z = x + 0.0, y + 0.0, z + 0.0
        if hypot(x, y, z) < LIMIT:
            return x, y, z
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{what} is {point!r}. A position is (x, y) or (x, y, z), all finite numbers.")


def cell_size(radius: float) -> float:
    """A power of two, so that few grids serve all radii and a query touches at most nine cells."""
    return 2.0 ** math.ceil(math.log2(min(max(radius, 2.0**-10), _FARTHEST)))


class Grid:
    """Actors in square cells over x and y.

    Cells are centred on multiples of their size, so that queries from whole coordinates do not
    graze a further row. On a torus, positions are kept within its bounds.
    """

    def __init__(self, size: float, wrap: Sequence[float] | None) -> None:
        self._wrap = wrap and (*wrap, inf)[:3]
        # On a torus a whole number of cells must fit. A count of 0 means no wrapping.
        self._columns, self._rows = (max(1, int(s // size)) for s in wrap[:2]) if wrap else (0, 0)
        self._width = wrap[0] / self._columns if wrap else size
        self._height = wrap[1] / self._rows if wrap else size
        self._farthest = max(wrap[:2]) if wrap else _FARTHEST
        self._cells: dict[int, dict[int, dict[Actor, Entry]]] = {}  # by column and row
        self._homes: dict[Actor, tuple[int, int, Entry]] = {}

    def place(self, actor: Actor, point: Point | None) -> None:
        """Add or move `actor`, or with no point, remove it."""
        home = self._homes.get(actor)
        if point is not None:
            x, y, z = point
            if wrap := self._wrap:
                point = x, y, z = x % wrap[0], y % wrap[1], z
            column, row = floor(x / self._width + 0.5), floor(y / self._height + 0.5)
            if wrap:
                column, row = column % self._columns, row % self._rows
            if home is not None and home[0] == column and home[1] == row:
                home[2][0] = point
                return
        if home is not None:
            rows = self._cells[home[0]]
            del rows[home[1]][actor], self._homes[actor]
            if not rows[home[1]]:
                del rows[home[1]]
                if not rows:
                    del self._cells[home[0]]
        if point is not None:
            entry = [point, actor.id, actor]
            self._homes[actor] = column, row, entry
            self._cells.setdefault(column, {}).setdefault(row, {})[actor] = entry

    def near(self, centre: Point, radius: float) -> list[Hit]:
        if not self._cells:
            return []
        x, y, z = centre
        if wrap := self._wrap:
            x, y = x % wrap[0], y % wrap[1]
        # Padded, so that rounding cannot hide a point that is exactly `radius` away.
        reach = radius * (1 + 1e-9) if radius < self._farthest else self._farthest
        width, height = self._width, self._height
        left, right = floor((x - reach) / width + _LOW), floor((x + reach) / width + _HIGH)
        bottom, top = floor((y - reach) / height + _LOW), floor((y + reach) / height + _HIGH)
        columns: Iterable[int] = range(left, right)
        rows: Iterable[int] = range(bottom, top)
        # The first column and the first row straddle the edge.
        crosses_edge = wrap and not (
            left > 0 < bottom and right <= self._columns and top <= self._rows and wrap[2] == inf
        )
        if crosses_edge:
            columns = {column % self._columns for column in columns}
            rows = {row % self._rows for row in rows}
        entries: list[Entry] = []
        for column in columns:
            if cells := self._cells.get(column):
                for row in rows:
                    if row in cells:
                        entries += cells[row].values()
        if not entries:
            return []
        if wrap and crosses_edge:
            return _within_on_torus(entries, (x, y, z), radius, wrap)
        centre = x, y, z
        return [
            (gap, who, actor) for at, who, actor in entries if (gap := dist(at, centre)) <= radius
        ]


def _within_on_torus(
    entries: list[Entry], centre: Point, radius: float, wrap: Sequence[float]
) -> list[Hit]:
    # The IEEE remainder is exact, and is the shorter way round.
    (cx, cy, cz), (width, height, depth), around = centre, wrap, math.remainder
    return [
        (gap, who, actor)
        for (x, y, z), who, actor in entries
        if (gap := hypot(around(x - cx, width), around(y - cy, height), around(z - cz, depth)))
        <= radius
    ]
