"""Divides space into rectangles that hold about equally many actors."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from math import inf

import attrs

from ..kernel.views import Point


@attrs.frozen
class Region:
    """A rectangle. Distance to it is along x or y, whichever is longer, and negative inside it."""

    wrap: tuple[float, ...] | None
    left: float = -inf
    right: float = inf
    bottom: float = -inf
    top: float = inf

    def distance(self, point: Point) -> float:
        x, y, _ = point
        if wrap := self.wrap:
            x, y = x % wrap[0], y % wrap[1]
        left, right, bottom, top = self.left, self.right, self.bottom, self.top
        # No `max`, because this runs for every move and every query.
        dx = left - x if left - x > x - right else x - right
        dy = bottom - y if bottom - y > y - top else y - top
        if wrap and dx > 0:
            dx = min(dx, wrap[0] - (right - left) - dx)
        if wrap and dy > 0:
            dy = min(dy, wrap[1] - (top - bottom) - dy)
        return dx if dx > dy else dy

    def gap(self, other: Region) -> float:
        """A lower bound on the distance to any point of `other`."""
        width, height = (self.wrap or (None, None))[:2]
        return max(
            _gap(self.left, self.right, other.left, other.right, width),
            _gap(self.bottom, self.top, other.bottom, other.top, height),
        )


def _gap(low: float, high: float, start: float, end: float, around: float | None) -> float:
    gap = max(low - end, start - high)
    if around is None or gap <= 0:
        return gap
    return min(gap, around - (high - low) - (end - start) - gap)


def home_of(point: Point, regions: Sequence[Region]) -> int:
    return min(range(len(regions)), key=lambda number: regions[number].distance(point))


def divide(points: Sequence[Point], count: int, wrap: tuple[float, ...] | None) -> list[Region]:
    if wrap:
        points = [(x % wrap[0], y % wrap[1], z) for x, y, z in points]
    return _divide(Region(wrap), points, count)


def _divide(region: Region, points: Sequence[Point], count: int) -> list[Region]:
    """Cuts across the longer side, which keeps the borders short."""
    if count == 1:
        return [region]
    xs, ys = (sorted(point[axis] for point in points) for axis in (0, 1))
    axis = 1 if points and ys[-1] - ys[0] > xs[-1] - xs[0] else 0
    start, end = ("bottom", "top") if axis else ("left", "right")
    low, high = getattr(region, start), getattr(region, end)
    if region.wrap and low == -inf:
        low, high = 0.0, region.wrap[axis]
    share = count // 2
    cut = min(max(_cut(ys if axis else xs, share / count), low), high)
    return [
        *_divide(
            attrs.evolve(region, **{start: low, end: cut}),
            [point for point in points if point[axis] < cut],
            share,
        ),
        *_divide(
            attrs.evolve(region, **{start: cut, end: high}),
            [point for point in points if point[axis] >= cut],
            count - share,
        ),
    ]


def _cut(coordinates: list[float], share: float) -> float:
    """Splits off `share` of the sorted coordinates, between two values if it can.

    That way no row of a lattice lies on the border.
    """
    if not coordinates:
        return 0.0
    value = coordinates[int(len(coordinates) * share)]
    above = bisect.bisect_left(coordinates, value) or bisect.bisect_right(coordinates, value)
    return (coordinates[above - 1] + coordinates[above]) / 2 if above < len(coordinates) else value
