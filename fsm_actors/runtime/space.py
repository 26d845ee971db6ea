"""Finds the actors near a point, on a plane or a torus."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from ..machine.ids import ActorId
    from .actor import Actor

Point: TypeAlias = tuple[float, float, float]
Entry: TypeAlias = "tuple[float, float, float, ActorId, Actor]"
Hit: TypeAlias = "tuple[float, ActorId, Actor]"

# Beyond this, the arithmetic of cells and distances could overflow.
LIMIT = 1e150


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


def within(
    entries: Iterable[Entry], centre: Point, radius: float, wrap: Sequence[float] | None
) -> list[Hit]:
    cx, cy, cz = centre
    hypot = math.hypot
    if wrap is None:
        return [
            (distance, who, actor)
            for x, y, z, who, actor in entries
            if (distance := hypot(x - cx, y - cy, z - cz)) <= radius
        ]
    # The IEEE remainder is exact, and is the shorter way round.
    around = math.remainder
    width, height, depth = (*wrap, math.inf)[:3]
    return [
        (distance, who, actor)
        for x, y, z, who, actor in entries
        if (distance := hypot(around(x - cx, width), around(y - cy, height), around(z - cz, depth)))
        <= radius
    ]


class Grid:
    """Entries in square cells over x and y."""

    def __init__(self, size: float, wrap: Sequence[float] | None) -> None:
        # On a torus a whole number of cells must fit. A count of 0 means no wrapping.
        self._columns, self._rows = (max(1, int(s // size)) for s in wrap[:2]) if wrap else (0, 0)
        self._width = wrap[0] / self._columns if wrap else size
        self._height = wrap[1] / self._rows if wrap else size
        self._cells: dict[tuple[int, int], dict[Actor, Entry]] = {}
        self._cell_of: dict[Actor, tuple[int, int]] = {}

    def place(self, actor: Actor, point: Point | None) -> None:
        """Add or move `actor`, or with no point, remove it."""
        new = None
        if point is not None:
            x, y, z = point
            new = math.floor(x / self._width), math.floor(y / self._height)
            if self._columns:
                new = new[0] % self._columns, new[1] % self._rows
            self._cells.setdefault(new, {})[actor] = (x, y, z, actor.id, actor)
        old = self._cell_of.pop(actor, None)
        if old is not None and old != new:
            del self._cells[old][actor]
            if not self._cells[old]:
                del self._cells[old]
        if new is not None:
            self._cell_of[actor] = new

    def around(self, centre: Point, radius: float) -> list[Entry]:
        """Every entry that could be within `radius`."""
        entries: list[Entry] = []
        rows = _span(centre[1], radius, self._height, self._rows)
        for column in _span(centre[0], radius, self._width, self._columns):
            for row in rows:
                if cell := self._cells.get((column, row)):
                    entries += cell.values()
        return entries


def _span(middle: float, radius: float, size: float, count: int) -> Sequence[int]:
    # Padded, so that rounding cannot hide a point that is exactly `radius` away.
    reach = min(radius, 4 * LIMIT) * (1 + 1e-12) + min(abs(middle) * 1e-14, size)
    low, high = math.floor((middle - reach) / size), math.floor((middle + reach) / size)
    if not count:
        return range(low, high + 1)
    if high - low + 1 >= count:
        return range(count)
    return [index % count for index in range(low, high + 1)]
