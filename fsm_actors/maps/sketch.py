"""The geometry of a map as plain arrays, which plots, animations and the inspector all draw from.

A sketch reaches from (0, 0), at the top left, to its `size`. A cell, or a node's disc, is one unit
wide. Cells are numbered in the order of a layer's flattened array. A sketch holds none of the
user's code, so a result that has one can still be pickled.
"""

from __future__ import annotations

import abc
import functools
import math
import weakref
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..extras import import_extra
from .grid import Grid
from .layers import Values
from .layout import lay_out
from .network import Network
from .space import Space

Numbers: TypeAlias = NDArray[np.intp]

MOST_BLOCKS = 512  # along a side of a layer's picture
_MOST_EDGES = 50_000  # to draw
_MOST_LABELS = 40
_LONGEST_LABEL = 24
_MOST_IN_A_RING = 6
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))

_sketches: weakref.WeakKeyDictionary[Space, Sketch] = weakref.WeakKeyDictionary()


class Doors(NamedTuple):
    """The cells that differ from the map as it was given."""

    closed: Numbers
    opened: Numbers


class Sketch(abc.ABC):
    walls: NDArray[np.bool_]
    costs: Values | None = None
    room: float  # the radius that the actors of one cell share

    @property
    @abc.abstractmethod
    def size(self) -> tuple[float, float]: ...

    @abc.abstractmethod
    def middles(self, cells: Numbers) -> Values:
        """The x and y of the middle of each cell."""

    @abc.abstractmethod
    def cell(self, number: int) -> Any: ...

    @abc.abstractmethod
    def number(self, cell: Any) -> int: ...

    @abc.abstractmethod
    def locate(self, places: Sequence[Any]) -> Values:
        """The actors' places as an array for `spots`, with NaN for any that is off the map."""

    @abc.abstractmethod
    def spots(self, located: Values) -> Values:
        """The x, y and radius at which to draw each actor."""

    def cover(self, located: Values) -> float:
        """The share of the open cells that the actors fill, if they can be drawn as tiles."""
        return 0

    def name(self, number: int) -> str:
        cell = self.cell(number)
        return cell.name if isinstance(cell, Enum) else str(cell)

    def doors(self, doors: Mapping[Any, bool]) -> Doors:
        cells = np.array([self.number(cell) for cell in doors], np.intp)
        closed = np.array(list(doors.values()), np.bool_)
        return Doors(cells[closed], cells[~closed])

    def _share(self, cells: Numbers) -> Values:
        """Spots for actors in those cells: the middle if alone, a ring for a few, else a spiral."""
        order = np.argsort(cells, kind="stable")
        _, firsts, counts = np.unique(cells[order], return_index=True, return_counts=True)
        count, seat = np.empty((2, len(cells)))
        count[order] = np.repeat(counts, counts)
        seat[order] = np.arange(len(cells)) - np.repeat(firsts, counts)
        ring, sine = count <= _MOST_IN_A_RING, np.sin(math.pi / count)
        radius = np.where(ring, sine / (1 + sine), 0.7 / np.sqrt(count))
        reach = (1 - radius) * np.where(ring, 1, np.sqrt((seat + 0.5) / count))
        angle = np.where(ring, 2 * math.pi / count, _GOLDEN_ANGLE) * seat
        radius[count == 1], reach[count == 1] = 0.85, 0
        spots: Values = np.column_stack([-reach * np.cos(angle), reach * np.sin(angle), radius])
        spots *= self.room
        spots[:, :2] += self.middles(cells)
        return spots


class GridSketch(Sketch):
    room = 0.48

    def __init__(self, grid: Grid) -> None:
        self.walls, self._wrap = grid.walls, grid.wrap
        self.costs = grid.costs if (grid.costs != 1).any() else None
        self._width, self._height = grid.width, grid.height
        self._open_cells = self.walls.size - int(np.count_nonzero(self.walls))

    @property
    def size(self) -> tuple[float, float]:
        return self._width, self._height

    def middles(self, cells: Numbers) -> Values:
        return np.column_stack([cells // self._height + 0.5, cells % self._height + 0.5])

    def cell(self, number: int) -> tuple[int, int]:
        return divmod(number, self._height)

    def number(self, cell: tuple[int, int]) -> int:
        return cell[0] * self._height + cell[1]

    def locate(self, places: Sequence[Any]) -> Values:
        nowhere = math.nan, math.nan
        points = np.array([place or nowhere for place in places], np.float64).reshape(-1, 2)
        points[~np.isfinite(points)] = math.nan
        if self._wrap:
            points %= self.size
        points[~((points >= 0) & (points < self.size)).all(axis=1)] = math.nan
        return points

    def spots(self, located: Values) -> Values:
        spots = np.column_stack([located, np.full(len(located), 0.7 * self.room)])
        whole, cells = self._whole(located)
        spots[whole] = self._share(cells)
        return spots

    def cover(self, located: Values) -> float:
        located = located[~np.isnan(located[:, 0])]
        cells = np.sort(self._whole(located)[1])
        if len(cells) < len(located) or (cells[1:] == cells[:-1]).any():
            return 0
        return len(cells) / max(1, self._open_cells)

    def _whole(self, located: Values) -> tuple[NDArray[np.bool_], Numbers]:
        """Which actors are at whole coordinates, and their cells."""
        whole = np.all(located == np.floor(located), axis=1)
        xs, ys = located[whole].astype(np.intp).T
        return whole, xs * self._height + ys


class NetworkSketch(Sketch):
    room = 0.42

    def __init__(self, network: Network) -> None:
        self._nodes, self._given = network.nodes, network.positions
        self._numbers = numbers = {node: number for number, node in enumerate(self._nodes)}
        edges = [(numbers[a], numbers[b]) for a, b in network.edges]
        self._all_edges = np.array(edges, np.intp).reshape(-1, 2)
        self.edges = self._all_edges[:: 1 + len(self._all_edges) // (_MOST_EDGES + 1)]
        self.directed = network.directed
        self.walls = np.array([network.is_blocked(node) for node in self._nodes])

    @functools.cached_property
    def points(self) -> Values:
        """The middle of each node."""
        if self._given is None:
            laid_out = lay_out(len(self._nodes), self._all_edges)
            points = np.column_stack([laid_out.real, laid_out.imag])
        else:  # with y upwards, as networkx draws them
            given = np.array([self._given[node] for node in self._nodes]) * (1, -1)
            points = np.nan_to_num(given, posinf=0, neginf=0)
        points -= points.min(axis=0)
        extent = points.max() or 1
        spatial = import_extra("scipy.spatial", "maps", "A picture of a network")
        distinct = np.unique(points, axis=0)
        gap = np.median(spatial.KDTree(distinct).query(distinct, k=2)[0][:, 1])
        node_width = np.clip(0.65 * gap, extent / 200, extent / 12)
        return np.asarray(points / node_width + 1.5)  # with a margin for the labels

    @property
    def size(self) -> tuple[float, float]:
        width, height = (self.points.max(axis=0) + 1.5).tolist()
        return width, height

    @property
    def labels(self) -> list[str]:
        """The nodes' names, if they are few enough to be read."""
        count = len(self._nodes)
        names = map(self.name, range(count if count <= _MOST_LABELS else 0))
        return [n if len(n) <= _LONGEST_LABEL else n[: _LONGEST_LABEL - 1] + "…" for n in names]

    def middles(self, cells: Numbers) -> Values:
        return self.points[cells]

    def cell(self, number: int) -> Any:
        return self._nodes[number]

    def number(self, cell: Any) -> int:
        return self._numbers[cell]

    def locate(self, places: Sequence[Any]) -> Values:
        def number(node: Any) -> float:
            try:
                return self._numbers[node]
            except (KeyError, TypeError):
                return math.nan

        return np.array([number(node) for node in places], np.float64)

    def spots(self, located: Values) -> Values:
        spots, known = np.full((len(located), 3), math.nan), ~np.isnan(located)
        spots[known] = self._share(located[known].astype(np.intp))
        return spots


def sketch_of(space: Space) -> Sketch:
    if space not in _sketches:
        assert isinstance(space, Grid | Network)
        _sketches[space] = GridSketch(space) if isinstance(space, Grid) else NetworkSketch(space)
    return _sketches[space]


def block_side(shape: tuple[int, ...], most: int = MOST_BLOCKS) -> int:
    """How many cells along a side `shrink` makes into one."""
    return math.ceil(max(shape) / most) if len(shape) == 2 else 1


def shrink(values: NDArray[Any], most: int = MOST_BLOCKS) -> NDArray[np.float32]:
    """A copy fit to draw: finite, and on a large grid the means of square blocks of cells."""
    side = block_side(values.shape, most)
    with np.errstate(invalid="ignore", over="ignore"):
        if side > 1:
            values = _mean_of_rows(_mean_of_rows(values, side).T, side).T
        small = values.astype(np.float32)
    if not (finite := np.isfinite(small)).all():
        low, high = (small[finite].min(), small[finite].max()) if finite.any() else (0, 0)
        np.nan_to_num(small, copy=False, nan=low, posinf=high, neginf=low)
    return small


def _mean_of_rows(values: NDArray[Any], side: int) -> Values:
    whole = len(values) // side * side
    means = [values[:whole].reshape(-1, side, values.shape[1]).mean(axis=1)]
    if whole < len(values):
        means.append(values[whole:].mean(axis=0, keepdims=True))
    return np.concatenate(means)


def shading_range(low: float, high: float) -> tuple[float, float]:
    """The ends of a color scale for values from `low` to `high`, widened if those are equal."""
    return (low, high) if low < high else (min(low, 0), max(high, 0) if low else 1)
