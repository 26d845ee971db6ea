"""What grids and networks have in common: cells, a capacity and layers.

A map never changes, so worlds, forks and rooms can share one. What changes in a world, such as its
doors and the values of its layers, is in `kernel/cells.py`.
"""

from __future__ import annotations

import abc
import functools
import hashlib
import itertools
import types
from collections.abc import Hashable, Iterable, Mapping
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import attrs
import numpy as np

from ..errors import check_count
from .layers import Layer, PerCell, Update, Updater, Values

if TYPE_CHECKING:
    from ..chart.events import Key

Capacity: TypeAlias = int | Mapping[Any, int] | None

_MOST_STEPS = 200_000
# Caches, which a changed or pickled map leaves behind.
_WORKED_OUT = (
    "_neighborhoods",
    "_paths",
    "_steps",
    "_ways",
    "fingerprint",
)


class Space(abc.ABC):
    """What a `Grid` and a `Network` both offer. It is not for subclassing."""

    fields: ClassVar[tuple[str, ...]]
    """@private The public fields that hold an actor's place."""

    def __init__(
        self,
        shape: tuple[int, ...],
        capacity: Capacity,
        layers: Mapping[str, Layer | PerCell] | None,
    ) -> None:
        """@private"""
        self._shape = shape
        self._capacity = _check_capacity(capacity)
        self._layers: dict[str, Layer] = {}
        for name, given in (layers or {}).items():
            if not isinstance(name, str):
                raise TypeError(f"A layer is named {name!r}. Use a string.")
            layer = given if isinstance(given, Layer) else Layer(given)
            values = self._per_cell(layer.values, f"Layer {name!r}", missing=0)
            values.flags.writeable = False
            self._layers[name] = attrs.evolve(layer, values=values)

    def __getstate__(self) -> dict[str, Any]:
        return self._fields_only()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def capacity(self) -> int | Mapping[Key, int] | None:
        """How many actors a cell holds: in all, of each tag, or with `None`, any number."""
        capacity = self._capacity
        return types.MappingProxyType(capacity) if isinstance(capacity, dict) else capacity

    @property
    def layers(self) -> Mapping[str, Layer]:
        """The layers as a world begins with them. `world.layer` gives their present values."""
        return types.MappingProxyType(self._layers)

    @functools.cached_property
    def fingerprint(self) -> str:
        """@private A hash of the map without its layers, by which a save recognizes it."""
        capacity: object = self._capacity
        if isinstance(capacity, dict):
            capacity = sorted((_tag_name(tag), most) for tag, most in capacity.items())
        digest = hashlib.blake2b(repr((self.fields, capacity)).encode(), digest_size=8)
        for part in self._layout():
            digest.update(part)
        return digest.hexdigest()

    # Cells.

    @abc.abstractmethod
    def __contains__(self, cell: object) -> bool: ...

    @abc.abstractmethod
    def cell_at(self, place: Any) -> Any:
        """The cell of a position or a view. On a grid, it may be off the map.

        Raises `TypeError` for something that has no place, and `ValueError` for an unknown node.
        """

    @abc.abstractmethod
    def index_of(self, cell: Any) -> Any:
        """The index of `cell` in a layer's array. Raises `ValueError` if it is off the map."""

    @abc.abstractmethod
    def is_blocked(self, cell: Any) -> bool:
        """Whether `cell` is a wall, a closed door, or off the map."""

    @abc.abstractmethod
    def open_cells(self) -> list[Any]:
        """All the cells that are not blocked, in the order of a layer's array."""

    @abc.abstractmethod
    def with_blocked(self, changes: Mapping[Any, bool]) -> Self:
        """A copy of the map in which each cell of `changes` is blocked (`True`) or open.

        Raises `ValueError` for a cell that is off the map.
        """

    def around(self, cell: Any, radius: int = 1) -> tuple[Any, ...]:
        """The other cells within `radius` steps of `cell`, walls included, in a fixed order.

        Raises `ValueError` unless `radius` is a whole number of 0 or more.
        """
        radius = check_count(radius, "radius", least=0)
        return tuple(self._around(self.cell_at(cell), radius))

    @abc.abstractmethod
    def flat_index(self, cell: Any) -> int:
        """@private Where a cell's value is in a layer's flattened array."""

    def as_layer(self, values: Any, what: str) -> Values:
        """@private A new array of floats, with one for each cell."""
        return as_values(values, self._shape, what)

    @property
    def spreads(self) -> bool:
        """@private Whether any layer diffuses or decays."""
        return any(layer.diffuse or layer.decay for layer in self._layers.values())

    def updater(self) -> Updater:
        """@private A new `Updater`. The kernel gets it here, so that it need not import NumPy."""
        return Updater()

    @abc.abstractmethod
    def inflow(self, values: Values) -> Values:
        """@private What each cell would gain if all gave their values to their neighbors.

        A share that would go through a wall or off the map stays where it is.
        """

    # Paths and sight.

    def path(self, start: Any, goal: Any) -> tuple[Any, ...] | None:
        """A cheapest path of cells from `start` to `goal`, with both ends.

        Returns `None` if there is no path, or an end is blocked. Raises as `cell_at` does.
        """
        start, goal = self.cell_at(start), self.cell_at(goal)
        if self.is_blocked(start) or self.is_blocked(goal):
            return None
        return self._route(start, goal, whole=True)

    def next_step(self, start: Any, goal: Any) -> Any:
        """@private The second cell of `path`, or `None`. Much quicker than tracing it all."""
        start, goal = self.cell_at(start), self.cell_at(goal)
        steps = self._steps
        if (step := steps.get((start, goal))) is not None:
            return step
        if start == goal or self.is_blocked(start) or self.is_blocked(goal):
            return None
        if (route := self._route(start, goal, whole=False)) is None:
            return None
        if len(route) > 2:
            if len(steps) > _MOST_STEPS:
                steps.clear()
            steps.update(((cell, goal), after) for cell, after in itertools.pairwise(route))
        return route[1]

    @abc.abstractmethod
    def can_see(self, a: Any, b: Any) -> bool:
        """Whether `a` and `b`, each a cell or a view, are in sight of each other."""

    # What each kind supplies.

    @abc.abstractmethod
    def _layout(self) -> Iterable[bytes]:
        """The bytes that identify the map's shape, walls and costs, for `fingerprint`."""

    @abc.abstractmethod
    def _around(self, cell: Any, radius: int) -> Iterable[Any]: ...

    @abc.abstractmethod
    def _route(self, start: Any, goal: Any, whole: bool) -> tuple[Any, ...] | None:
        """A cheapest path between open cells. Unless `whole`, it may end after one step."""

    @functools.cached_property
    def _steps(self) -> dict[tuple[Hashable, Hashable], Hashable]:
        """The next cell by (cell, goal), cached from searches for actors with a goal each."""
        return {}

    def with_updates(self, updates: Mapping[str, Update]) -> Self:
        """@private The same map, with these in place of its layers' updates."""
        if all(layer.update is updates.get(name) for name, layer in self._layers.items()):
            return self
        layers = {n: attrs.evolve(old, update=updates.get(n)) for n, old in self._layers.items()}
        return self._changed(_layers=layers)

    def _fields_only(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _WORKED_OUT}

    def _changed(self, **fields: object) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(self._fields_only(), **fields)
        return twin

    def _per_cell(self, given: PerCell, what: str, missing: float) -> Values:
        if isinstance(given, Mapping):
            values = np.full(self._shape, float(missing))
            for cell, value in given.items():
                values[self.index_of(self.cell_at(cell))] = as_values(value, (), what)
            return values
        return as_values(given, self._shape, what)


def as_values(given: Any, shape: tuple[int, ...], what: str) -> Values:
    """A new array of floats. A single number fills it."""
    try:
        array = np.asarray(given)
    except ValueError:
        raise ValueError(f"{what} has rows of different lengths.") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{what} is {given!r:.80}. Use numbers.")
    if array.ndim and array.shape != shape:
        swapped = array.shape == shape[::-1]
        hint = " It is indexed [x, y], so pass its transpose, values.T." if swapped else ""
        raise ValueError(f"{what} has the shape {array.shape}, but the map has {shape}.{hint}")
    values = np.empty(shape)
    values[...] = array
    if np.isnan(values).any():
        raise ValueError(f"{what} holds NaN. Use numbers.")
    return values


def _check_capacity(capacity: Capacity) -> int | dict[Key, int] | None:
    if not isinstance(capacity, Mapping):
        return None if capacity is None else check_count(capacity, "capacity", least=1)
    for tag in capacity:
        if not isinstance(tag, str | Enum):
            raise TypeError(f"capacity has the key {tag!r}. Use a tag: a string or an enum member.")
    return {
        tag: check_count(most, f"capacity[{tag!r}]", least=1) for tag, most in capacity.items()
    } or None


def _tag_name(tag: Key) -> str:
    return f"{type(tag).__name__}.{tag.name}" if isinstance(tag, Enum) else tag
