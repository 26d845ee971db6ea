"""Cheapest paths on a graph of numbered nodes, by SciPy's Dijkstra.

A search runs backwards from the goal and gives a *field*: the cost to the goal from every node
within some limit. All who head for that goal share it. A path goes down the field, at each node by
the first edge that lies on a cheapest way. Weights are whole numbers, small enough for floats to
add exactly, so ties are true ties. No answer can depend on the platform, on SciPy's order of
search, or on what is remembered here.
"""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from ..extras import import_extra

if TYPE_CHECKING:
    from .space import Values

_CROWD = 8
_MOST_FIELDS = 16
_MOST_FIELD_NODES = 4_000_000  # in all of them


class Edges(NamedTuple):
    """Those of node n are from `starts[n]` up to `starts[n + 1]`. A closed one weighs infinity."""

    starts: NDArray[np.int32]
    ends: NDArray[np.int32]
    weights: Values


@attrs.define
class _Field:
    costs: Any  # a memoryview, which gives plain floats quickly
    limit: float
    uses: int = 0
    farthest: float = 0.0  # of those who used it


def weight_scale(total: float) -> float:
    """The power of two that makes weights whole most finely, if no path costs more than `total`."""
    return math.ldexp(1, min(50 - math.frexp(total)[1], 1000))


def whole_weights(costs: Values, scale: float) -> Values:
    return np.maximum(np.rint(costs * scale), 1)


class Paths:
    def __init__(self, forward: Edges, backward: Edges, two_way: bool) -> None:
        """`two_way` says that whatever leads somewhere also leads back."""
        sparse = import_extra("scipy.sparse", "maps", "A path")
        self._dijkstra = import_extra("scipy.sparse.csgraph", "maps", "A path").dijkstra
        self._size = size = len(forward.starts) - 1
        self._graph = sparse.csr_matrix(backward[::-1], shape=(size, size))
        self._starts, self._ends, self._weights = (array.data for array in forward)
        # Nodes with different numbers cannot reach each other. Searches that fail fill them in.
        self._islands = np.zeros(size, np.int32) if two_way else None
        self._fields: dict[int, _Field] = {}  # by goal, the oldest first

    def route(
        self, start: int, goal: int, whole: bool, guess: float, most: float = math.inf
    ) -> list[int] | None:
        """One that costs at `most` that much. `guess` is a likely cost, and only saves time.

        Unless `whole`, it ends after one step if that needs no search.
        """
        field = self._fields.get(goal)
        if field is not None and (cost := field.costs[start]) < math.inf:
            field.uses += 1
            if cost > field.farthest:
                field.farthest = cost
            return self._descend(field.costs, start, goal if whole else None)
        if self._islands is not None and self._islands[start] != self._islands[goal]:
            return None
        while field is None or field.costs[start] == math.inf:
            # Near, then further, then everywhere.
            if field is None:
                # Where a crowd shared the last goals, it is likely to be after this one too.
                recent = list(self._fields.values())[-4:]
                limit = 1.25 * max([guess, *(f.farthest for f in recent if f.uses > _CROWD)])
            elif field.limit < most:
                limit = math.inf if field.limit > 2 * guess else 4 * guess
            else:
                return None
            field = self._search(goal, min(limit, most))
        return self._descend(field.costs, start, goal)

    def _search(self, goal: int, limit: float) -> _Field:
        costs = self._dijkstra(self._graph, indices=goal, limit=limit)
        if limit == math.inf and self._islands is not None and not self._islands[goal]:
            self._islands = np.where(costs < math.inf, np.int32(goal + 1), self._islands)
        if len(self._fields) > min(_MOST_FIELDS, _MOST_FIELD_NODES / self._size):
            # A new dict, so that worlds in other threads can share a map.
            self._fields = dict(list(self._fields.items())[1:])
        field = self._fields[goal] = _Field(costs.data, limit)
        return field

    def _descend(self, costs: Any, node: int, goal: int | None) -> list[int]:
        """To the goal or, with None, by one step."""
        starts, ends, weights = self._starts, self._ends, self._weights
        route = [node]
        while node != goal:
            edge, left = starts[node], costs[node]
            while costs[ends[edge]] + weights[edge] != left:
                edge += 1
            route.append(node := ends[edge])
            if goal is None:
                break
        return route


# On a grid, a path that nothing is in the way of needs no search. A short one on a large map is
# looked for in a window around its goal, since a search takes some time for each cell of its map,
# reached or not. Each of these gives just the path that a search of the whole map would.


Cell: TypeAlias = tuple[int, int]

# Of equally cheap steps, a path takes the first.
_DIAGONAL = ((1, 1), (-1, 1), (-1, -1), (1, -1))
_STRAIGHT = ((1, 0), (0, 1), (-1, 0), (0, -1))
_ROOT_2 = math.sqrt(2)

# The goals in one tile share a window, which reaches this far beyond it.
_TILE, _MARGIN = 32, 64
_LARGE = 4 * (_TILE + 2 * _MARGIN) ** 2


class GridPaths:
    def __init__(
        self, walls: bytes, shape: Cell, costs: Values | None, wrap: bool, diagonal: bool
    ) -> None:
        """Cell (x, y) is the node, and the byte of `walls`, at x * height + y."""
        self._walls, self._shape, self._costs = walls, shape, costs
        self._wrap, self._diagonal = wrap, diagonal
        terrain = np.ones(1) if costs is None else costs
        self._scale = weight_scale(2 * float(terrain.max()) * len(walls))
        weights = whole_weights(terrain, self._scale)
        self._lightest, self._usual = float(weights.min()), float(weights.mean())
        self._windows: dict[Cell, Paths] = {}

    def route(self, start: Cell, offset: Cell, goal: Cell, whole: bool) -> tuple[Cell, ...] | None:
        """`offset` is from start to goal. Unless `whole`, it may end after one step."""
        width, height = self._shape
        first, last = start[0] * height + start[1], goal[0] * height + goal[1]
        route = self._beeline(first, *offset, whole)
        if route is None:
            across, along = sorted(map(abs, offset))
            guess = (4 + along + across * (_ROOT_2 - 1 if self._diagonal else 1)) * self._usual
            is_short = width * height > _LARGE and along < _MARGIN and not self._wrap
            if is_short and (local := self._in_window(start, goal, whole, guess)):
                return local
            route = self._everywhere.route(first, last, whole, guess)
        return None if route is None else tuple([divmod(node, height) for node in route])

    def _beeline(self, node: int, dx: int, dy: int, whole: bool) -> list[int] | None:
        if self._wrap or self._costs is not None:
            return None
        x_step, y_step = self._shape[1] if dx > 0 else -self._shape[1], 1 if dy > 0 else -1
        dx, dy = abs(dx), abs(dy)
        if self._diagonal:
            legs = [(x_step + y_step, min(dx, dy)), (x_step if dx > dy else y_step, abs(dx - dy))]
            corners = (node + x_step, node + y_step)
            if dx and dy and any(self._meets_wall(corner, *legs[0]) for corner in corners):
                return None
        else:
            legs = [(x_step, dx), (y_step, dy)][:: -1 if x_step < 0 < y_step else 1]
        route = [node]
        for step, count in legs:
            if count:
                if self._meets_wall(node + step, step, count):
                    return None
                route += range(node + step, node + step * ((count if whole else 1) + 1), step)
                node += step * count
        return route if whole else route[:2]

    def _meets_wall(self, node: int, step: int, count: int) -> bool:
        low, high = sorted((node, node + step * (count - 1)))
        return 1 in self._walls[low : high + 1 : abs(step)]

    def _in_window(self, start: Cell, goal: Cell, whole: bool, guess: float) -> tuple[Cell, ...]:
        tile = goal[0] // _TILE * _TILE, goal[1] // _TILE * _TILE
        xs, ys = (
            slice(max(corner - _MARGIN, 0), min(corner + _TILE + _MARGIN, size))
            for corner, size in zip(tile, self._shape, strict=True)
        )
        if (paths := self._windows.get(tile)) is None:
            if len(self._windows) >= 16:
                self._windows.clear()
            paths = self._windows[tile] = self._make_paths(xs, ys)
        left, top, height = xs.start, ys.start, ys.stop - ys.start
        first, last = ((x - left) * height + y - top for x, y in (start, goal))
        # No way that costs so little can have left the window.
        route = paths.route(first, last, whole, guess, most=_MARGIN * self._lightest)
        return tuple([(left + node // height, top + node % height) for node in route or ()])

    @functools.cached_property
    def _everywhere(self) -> Paths:
        return self._make_paths(slice(None), slice(None))

    def _make_paths(self, xs: slice, ys: slice) -> Paths:
        """Each cell has an edge for each direction, so a door changes only their weights."""
        steps = (_DIAGONAL if self._diagonal else ()) + _STRAIGHT
        walls = np.frombuffer(self._walls, np.bool_).reshape(self._shape)[xs, ys]
        width, height = walls.shape
        starts, ends = _edges(width, height, steps)
        is_open = np.pad(~walls, 1, "wrap" if self._wrap else "constant")

        def open_at(dx: int, dy: int) -> NDArray[np.bool_]:
            return is_open[1 + dx : 1 + dx + width, 1 + dy : 1 + dy + height]

        # A diagonal step needs both cells beside it open too.
        passable = np.stack(
            [open_at(0, 0) & open_at(x, y) & open_at(x, 0) & open_at(0, y) for x, y in steps], -1
        ).reshape(-1, len(steps))
        lengths = np.array([_ROOT_2 if x and y else 1 for x, y in steps])

        def edges(costs: Any) -> Edges:
            weights = np.where(passable, whole_weights(costs * lengths, self._scale), math.inf)
            return Edges(starts, ends, weights.ravel())

        if self._costs is None:
            return Paths(level := edges(1.0), level, two_way=True)
        costs = self._costs[xs, ys].ravel()
        return Paths(edges(costs[ends].reshape(passable.shape)), edges(costs[:, None]), True)


@functools.lru_cache(maxsize=4)
def _edges(
    width: int, height: int, steps: tuple[Cell, ...]
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    nodes = np.arange(width * height, dtype=np.int32).reshape(width, height)
    ends = np.stack([np.roll(nodes, (-x, -y), (0, 1)) for x, y in steps], -1).ravel()
    return np.arange(0, ends.size + 1, len(steps), dtype=np.int32), ends
