"""A k-d tree, for when many actors each look for the nearest among many. It never changes."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from math import hypot, inf, remainder
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from ..chart.ids import ActorId
    from .actor import Actor
    from .views import Point

Hit: TypeAlias = "tuple[float, ActorId, Actor]"

_LEAF_SIZE = 12
_MARGIN = 1e-9  # for rounding


def distance(one: Point, other: Point, wrap: Sequence[float] | None) -> float:
    # The IEEE remainder is exact, and is the shorter way round.
    return hypot(*map(remainder, map(operator.sub, one, other), (*(wrap or ()), inf, inf, inf)))


class _Box(NamedTuple):
    middle: Sequence[float]
    reach: Sequence[float]  # from there, along each axis
    halves: tuple[_Box, ...]
    points: list[Point]  # if it has no halves


class Tree:
    def __init__(self, places: Mapping[Actor, Point], wrap: Sequence[float]) -> None:
        """`wrap` has the size of each axis, which is infinite for an axis that does not wrap."""
        self._wrap = wrap
        self._at: dict[Point, list[Actor]] = {}
        for actor in sorted(places, key=lambda actor: actor.id):
            if len(there := self._at.setdefault(places[actor], [])) < 2:
                there.append(actor)
        self._root = _box_round(list(self._at))

    def two_nearest(self, centre: Point, radius: float) -> list[Hit]:
        """The two nearest within `radius`. Two are needed, since one may be the actor that asks."""
        (x, y, z), (width, height, depth) = centre, self._wrap
        hits: list[Hit] = []
        boxes = [(0.0, self._root)]
        while boxes:
            least, (_, _, halves, points) = boxes.pop()
            if least * (1 - _MARGIN) > radius:
                continue
            for point in points:
                dx, dy = remainder(point[0] - x, width), remainder(point[1] - y, height)
                if (gap := hypot(dx, dy, remainder(point[2] - z, depth))) <= radius:
                    hits += [(gap, actor.id, actor) for actor in self._at[point]]
                    hits.sort()
                    del hits[2:]
                    radius = hits[1][0] if hits[1:] else radius
            if halves:
                one, other = [(self._gap(centre, half), half) for half in halves]
                boxes += (other, one) if one[0] < other[0] else (one, other)
        return hits

    def _gap(self, centre: Point, box: _Box) -> float:
        offsets = map(remainder, map(operator.sub, centre, box.middle), self._wrap)
        return hypot(*[gap for gap in map(operator.sub, map(abs, offsets), box.reach) if gap > 0])


def _box_round(points: list[Point]) -> _Box:
    ends = [(min(axis), max(axis)) for axis in zip(*points, strict=True)]
    middle = [(low + high) / 2 for low, high in ends]
    reach = [(high - low) / 2 + (abs(low) + abs(high)) * _MARGIN for low, high in ends]
    if len(points) <= _LEAF_SIZE:
        return _Box(middle, reach, (), points)
    points.sort(key=operator.itemgetter(max(range(3), key=lambda a: ends[a][1] - ends[a][0])))
    half = len(points) // 2
    return _Box(middle, reach, (_box_round(points[:half]), _box_round(points[half:])), [])
