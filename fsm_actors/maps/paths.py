"""Cheapest paths on a graph of numbered nodes, by SciPy's Dijkstra.

A search runs backwards from the goal and gives a *field*: the cost to the goal from every node
within some limit. All who head for that goal share it. A path goes down the field, at each node by
the first edge that lies on a cheapest way. Weights are whole numbers, small enough for floats to
add exactly, so ties are true ties. No answer can depend on the platform, on SciPy's order of
search, or on what is remembered here.

The latest few fields are kept whole. Once forgotten goals keep being asked for, older fields are
kept too, *packed* to a byte for each node, so crowds after many goals still share their searches.
"""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from ..extras import import_extra

if TYPE_CHECKING:
    from .layers import Values

_CROWD = 8
_MOST_FIELDS = 16
_MOST_FIELD_NODES = 4_000_000  # summed over the whole fields
_FEWEST_PACKED, _MOST_PACKED = 8, 2048
_MOST_PACKED_BYTES = 128 * 2**20
_MOST_WINDOWS = 16
_DRAWS = random.Random(0)  # chooses what to evict, and never affects a path


class Edges(NamedTuple):
    """A graph in CSR form: node n has the edges from `starts[n]` up to `starts[n + 1]`.

    A closed edge weighs infinity.
    """

    starts: NDArray[np.int32]
    ends: NDArray[np.int32]
    weights: Values


@attrs.define
class _Field:
    """The result of one search. It holds memoryviews, which index faster than arrays."""

    starts: Any
    ends: Any
    weights: Any  # None once it is packed
    values: Any  # each node's cost; or, packed, which of its edges to take, from 1, or else 0
    limit: float
    uses: int = 0
    farthest: float = 0.0  # the highest cost from which a route was asked for

    def route(self, node: int, goal: int, whole: bool) -> list[int] | None:
        """The nodes from `node` to the goal or, unless `whole`, one step. None if out of reach."""
        starts, ends, weights, values = self.starts, self.ends, self.weights, self.values
        if weights is None:
            if not values[node] and node != goal:
                return None
        elif (cost := values[node]) == math.inf:
            return None
        elif cost > self.farthest:
            self.farthest = cost
        self.uses += 1
        route = [node]
        while node != goal:
            edge, left = starts[node], values[node]
            if weights is None:
                edge += left - 1
            else:
                while values[ends[edge]] + weights[edge] != left:
                    edge += 1
            route.append(node := ends[edge])
            if not whole:
                break
        return route

    def packed(self) -> _Field:
        starts, ends, weights, costs = map(
            np.asarray, (self.starts, self.ends, self.weights, self.values)
        )
        ranks = np.zeros(len(costs), np.min_scalar_type(np.diff(starts).max()))
        nodes, rank = np.flatnonzero((costs > 0) & (costs < math.inf)), 0
        while len(nodes):
            edges, rank = starts[nodes] + rank, rank + 1
            ranks[nodes] = rank
            nodes = nodes[costs[ends[edges]] + weights[edges] != costs[nodes]]
        return _Field(self.starts, self.ends, None, ranks.data, self.limit)


def weight_scale(total: float) -> float:
    """The largest power of two by which paths costing up to `total` still add exactly."""
    return math.ldexp(1, min(50 - math.frexp(total)[1], 1000))


def whole_weights(costs: Values, scale: float) -> Values:
    return np.maximum(np.rint(costs * scale), 1)


class Graph:
    def __init__(self, forward: Edges, backward: Edges, two_way: bool) -> None:
        """`two_way` says that every edge has a reverse edge, though perhaps of another weight."""
        sparse = import_extra("scipy.sparse", "maps", "A path")
        self._dijkstra = import_extra("scipy.sparse.csgraph", "maps", "A path").dijkstra
        size = len(forward.starts) - 1
        self._backward = sparse.csr_matrix(backward[::-1], shape=(size, size))
        self._forward = forward
        # Nodes with different numbers cannot reach each other. Searches that fail fill them in.
        self._islands = np.zeros(size, np.int32) if two_way else None

    def are_apart(self, start: int, goal: int) -> bool:
        return self._islands is not None and self._islands[start] != self._islands[goal]

    def search(self, goal: int, limit: float) -> _Field:
        costs = self._dijkstra(self._backward, indices=goal, limit=limit)
        if limit == math.inf and self._islands is not None and not self._islands[goal]:
            self._islands = np.where(costs < math.inf, np.int32(goal + 1), self._islands)
        starts, ends, weights = self._forward
        return _Field(starts.data, ends.data, weights.data, costs.data, limit)


class Paths:
    """The fields of one map, by goal and by the *part* of the map that was searched.

    Its dicts are replaced and not changed, so that worlds in other threads can share a map.
    """

    def __init__(self) -> None:
        self._fields: dict[Hashable, _Field] = {}  # the oldest first
        self._packed: dict[Hashable, _Field] = {}
        self._room = 0  # how many fields to pack: grows as evicted goals are asked for again
        self._forgotten: set[Hashable] = set()

    def route(
        self,
        graph_of: Callable[[Any], Graph],
        part: Hashable,
        start: int,
        goal: int,
        whole: bool,
        guess: float = math.inf,
        most: float = math.inf,
    ) -> list[int] | None:
        """A cheapest route that costs at most `most`. `guess`, a likely cost, only saves time.

        Unless `whole`, the route ends after one step if that needs no search.
        """
        key = part, goal
        field = self._fields.get(key) or self._packed.get(key)
        while field is None or (route := field.route(start, goal, whole)) is None:
            if (field and field.limit >= most) or (graph := graph_of(part)).are_apart(start, goal):
                return None
            # Search near the goal first, then further, then everywhere.
            if field is None:
                # Where a crowd shared the last goals, it is likely to be after this one too.
                recent = list(self._fields.values())[-4:]
                limit = 1.25 * max([guess, *(f.farthest for f in recent if f.uses > _CROWD)])
                if key in self._forgotten:
                    self._room = min(self._room + 1, _MOST_PACKED)
                elif 0 < self._room < _FEWEST_PACKED:  # A miss now and then is not worth packing.
                    self._room -= 1
            else:
                limit = math.inf if field.limit > 2 * guess else 4 * guess
            field, whole = graph.search(goal, min(limit, most)), True
            self._keep(key, field)
        return route

    def _keep(self, key: Hashable, field: _Field) -> None:
        fields = {**self._fields, key: field}
        while len(fields) > 2 and (
            len(fields) > _MOST_FIELDS
            or sum(len(each.values) for each in fields.values()) > _MOST_FIELD_NODES
        ):
            self._set_aside(oldest := next(iter(fields)), fields.pop(oldest))
        self._fields = fields

    def _set_aside(self, key: Hashable, field: _Field) -> None:
        if len(self._forgotten) > 2 * _MOST_PACKED:
            self._forgotten.clear()
        if self._room < _FEWEST_PACKED:
            return self._forgotten.add(key)
        packed = {**self._packed, key: field.packed()}
        while True:
            if len(packed) > self._room:
                dropped = next(iter(packed))
            elif sum(each.values.nbytes for each in packed.values()) > _MOST_PACKED_BYTES:
                # Evict at random: goals asked for in a cycle would defeat oldest-first.
                dropped = _DRAWS.choice(list(packed))
            else:
                break
            del packed[dropped]
            self._forgotten.add(dropped)
        self._packed = packed


# On a grid, a path that nothing is in the way of needs no search. A short one on a large map is
# looked for in a window around its goal, since a search takes some time for each cell of its map,
# reached or not. Each of these gives just the path that a search of the whole map would.


Cell: TypeAlias = tuple[int, int]
Flags: TypeAlias = NDArray[np.bool_]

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
        self._windows: dict[Cell, Graph] = {}
        self._edges: dict[tuple[int, ...], tuple[NDArray[np.int32], NDArray[np.int32]]] = {}
        self._paths = Paths()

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
            route = self._paths.route(self._graph, None, first, last, whole, guess)
        return None if route is None else tuple([divmod(node, height) for node in route])

    def _beeline(self, node: int, dx: int, dy: int, whole: bool) -> list[int] | None:
        """The direct path, if no wall is in its way and no cost or wrap could beat it."""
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
        xs, ys = self._window_of(tile)
        left, top, height = xs.start, ys.start, ys.stop - ys.start
        first, last = ((x - left) * height + y - top for x, y in (start, goal))
        # A path within this cost cannot have left the window.
        route = self._paths.route(
            self._graph, tile, first, last, whole, guess, _MARGIN * self._lightest
        )
        return tuple([(left + node // height, top + node % height) for node in route or ()])

    def _window_of(self, tile: Cell) -> list[slice]:
        return [
            slice(max(corner - _MARGIN, 0), min(corner + _TILE + _MARGIN, size))
            for corner, size in zip(tile, self._shape, strict=True)
        ]

    def _graph(self, tile: Cell | None) -> Graph:
        if tile is None:
            return self._everywhere
        if (graph := self._windows.get(tile)) is None:
            if len(self._windows) >= _MOST_WINDOWS:
                self._windows.clear()
            graph = self._windows[tile] = self._make_graph(*self._window_of(tile))
        return graph

    @functools.cached_property
    def _everywhere(self) -> Graph:
        return self._make_graph(slice(None), slice(None))

    def _make_graph(self, xs: slice, ys: slice) -> Graph:
        """Each cell has an edge for each direction, so a door changes only their weights."""
        steps = (_DIAGONAL if self._diagonal else ()) + _STRAIGHT
        walls = np.frombuffer(self._walls, np.bool_).reshape(self._shape)[xs, ys]
        if walls.shape not in self._edges:  # Fields keep these, so windows of one size share them.
            self._edges[walls.shape] = _edges(*walls.shape, steps)
        starts, ends = self._edges[walls.shape]
        passable = np.stack(open_steps(walls, steps, self._wrap), -1).reshape(-1, len(steps))
        lengths = np.array([_ROOT_2 if x and y else 1 for x, y in steps])

        def edges(costs: Any) -> Edges:
            weights = np.where(passable, whole_weights(costs * lengths, self._scale), math.inf)
            return Edges(starts, ends, weights.ravel())

        if self._costs is None:
            return Graph(level := edges(1.0), level, two_way=True)
        costs = self._costs[xs, ys].ravel()
        return Graph(edges(costs[ends].reshape(passable.shape)), edges(costs[:, None]), True)


def open_steps(walls: Flags, steps: Iterable[Cell], wrap: bool) -> list[Flags]:
    """For each direction in `steps`, the cells from which a step can be taken that way."""
    width, height = walls.shape
    is_open = np.pad(~walls, 1, "wrap" if wrap else "constant")

    def open_at(dx: int, dy: int) -> Flags:
        return is_open[1 + dx : 1 + dx + width, 1 + dy : 1 + dy + height]

    # A diagonal step needs both cells beside it open too.
    return [open_at(0, 0) & open_at(x, y) & open_at(x, 0) & open_at(0, y) for x, y in steps]


@functools.lru_cache(maxsize=4)
def _edges(
    width: int, height: int, steps: tuple[Cell, ...]
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    nodes = np.arange(width * height, dtype=np.int32).reshape(width, height)
    ends = np.stack([np.roll(nodes, (-x, -y), (0, 1)) for x, y in steps], -1).ravel()
    return np.arange(0, ends.size + 1, len(steps), dtype=np.int32), ends
