"""Cheapest paths on a graph of numbered nodes, by SciPy's Dijkstra.

A search runs backwards from the goal and gives a *field*: the cost to the goal from every node
within some limit. All who head for that goal share it. A path goes down the field, at each node by
the first edge that lies on a cheapest way. Weights are whole numbers, small enough for floats to
add exactly, so ties are true ties. No answer can depend on the platform, on SciPy's order of
search, or on what is remembered here.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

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
