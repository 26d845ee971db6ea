"""Finds the actors near a point, on a plane or a torus."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from math import dist, floor, hypot
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from ..machine.ids import ActorId
    from .actor import Actor

Point: TypeAlias = tuple[float, float, float]
Entry: TypeAlias = "tuple[Point, ActorId, Actor]"
Hit: TypeAlias = "tuple[float, ActorId, Actor]"

# Beyond this, the arithmetic of cells and distances could overflow.
LIMIT = 1e150
_PAD = 1e-6  # of a cell


def check_point(point: Any, what: str) -> Point:
    try:
        x, y, z = point if len(point) == 3 else (*point, 0.0)
        if -LIMIT < x < LIMIT and -LIMIT < y < LIMIT and -LIMIT < z < LIMIT:
            return x, y, z
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{what} is {point!r}. A position is (x, y) or (x, y, z), all finite numbers.")


def cell_size(radius: float) -> float:
    """A power of two, so that few grids serve all radii and a query touches at most nine cells."""
    return 2.0 ** math.ceil(math.log2(min(max(radius, 2.0**-10), 4 * LIMIT)))


class Grid:
    """Actors in square cells over x and y.

    Cells are centred on multiples of their size, so that queries from whole coordinates do not
    graze a further row. On a torus, positions are kept within its bounds.
    """

    def __init__(self, size: float, wrap: Sequence[float] | None) -> None:
        self._wrap = wrap and (*wrap, math.inf)[:3]
        # On a torus a whole number of cells must fit. A count of 0 means no wrapping.
        self._columns, self._rows = (max(1, int(s // size)) for s in wrap[:2]) if wrap else (0, 0)
        self._width = wrap[0] / self._columns if wrap else size
        self._height = wrap[1] / self._rows if wrap else size
        self._cells: dict[int, dict[int, dict[Actor, Entry]]] = {}  # by column and row
        self._cell_of: dict[Actor, tuple[int, int]] = {}

    def place(self, actor: Actor, point: Point | None) -> None:
        """Add or move `actor`, or with no point, remove it."""
        new = None
        if point is not None:
            x, y, z = point
            if wrap := self._wrap:
                x, y = x % wrap[0], y % wrap[1]
            column, row = floor(x / self._width + 0.5), floor(y / self._height + 0.5)
            if wrap:
                column, row = column % self._columns, row % self._rows
            new = column, row
            entry = ((float(x), float(y), float(z)), actor.id, actor)
            try:
                self._cells[column][row][actor] = entry
            except KeyError:
                self._cells.setdefault(column, {})[row] = {actor: entry}
        old = self._cell_of.get(actor)
        if old == new:
            return
        if old is not None:
            rows = self._cells[old[0]]
            del rows[old[1]][actor], self._cell_of[actor]
            if not rows[old[1]]:
                del rows[old[1]]
                if not rows:
                    del self._cells[old[0]]
        if new is not None:
            self._cell_of[actor] = new

    def near(self, centre: Point, radius: float) -> list[Hit]:
        if not self._cells:
            return []
        x, y, z = centre
        if wrap := self._wrap:
            x, y = x % wrap[0], y % wrap[1]
        # Padded, so that rounding cannot hide a point that is exactly `radius` away.
        reach = radius * (1 + 1e-9) if radius < 4 * LIMIT else 4 * LIMIT
        width, height = self._width, self._height
        columns: Iterable[int] = range(
            floor((x - reach) / width + 0.5 - _PAD), floor((x + reach) / width + 1.5 + _PAD)
        )
        rows: Iterable[int] = range(
            floor((y - reach) / height + 0.5 - _PAD), floor((y + reach) / height + 1.5 + _PAD)
        )
        crosses_edge = wrap and not (
            reach + width < x < wrap[0] - width - reach
            and reach + height < y < wrap[1] - height - reach
            and wrap[2] == math.inf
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
        if wrap and crosses_edge:
            return _within_on_torus(entries, (x, y, z), radius, wrap)
        centre = (float(x), float(y), float(z))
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
