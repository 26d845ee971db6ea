"""What `load_map` gives. Objects and properties are plain values, fit for mail and saves."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Mapping
from math import floor
from operator import itemgetter
from typing import Any, Literal, TypeAlias

import attrs

from ..errors import suggest
from .grid import Grid

Shape: TypeAlias = Literal[
    "rectangle", "ellipse", "capsule", "point", "polygon", "polyline", "text", "tile"
]


@attrs.frozen(eq=False, repr=False)
class Properties(Mapping[str, Any]):
    """An immutable mapping that, unlike a `MappingProxyType`, can be saved."""

    pairs: tuple[tuple[str, Any], ...] = ()  # sorted by name

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Properties:
        return cls(tuple(sorted(values.items())))

    def __getitem__(self, name: str) -> Any:
        index = bisect.bisect_left(self.pairs, str(name), key=itemgetter(0))
        if index == len(self.pairs) or self.pairs[index][0] != name:
            raise KeyError(name)
        return self.pairs[index][1]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self.pairs)

    def __len__(self) -> int:
        return len(self.pairs)

    def __hash__(self) -> int:
        return hash(self.pairs)

    def __repr__(self) -> str:
        return repr(dict(self.pairs))


@attrs.frozen(kw_only=True)
class MapObject:
    """An object of a Tiled map, measured in cells. It is immutable, `properties` included.

    `x` and `y` are its middle, or the start of a polyline. `type` is its class in Tiled, and
    `layer` the name of its layer. `width` and `height` are from before its `rotation`, which is in
    degrees clockwise. `points` are the corners of a polygon or polyline, as they lie on the grid.
    """

    id: int
    name: str
    type: str
    layer: str
    x: float
    y: float
    width: float
    height: float
    rotation: float
    shape: Shape
    points: tuple[tuple[float, float], ...]
    properties: Mapping[str, Any]

    @property
    def cell(self) -> tuple[int, int]:
        """The cell that `x` and `y` lie in."""
        return floor(self.x), floor(self.y)

    @property
    def cells(self) -> tuple[tuple[int, int], ...]:
        """The cells that its `points` lie in, such as the stops of a patrol."""
        return tuple((floor(x), floor(y)) for x, y in self.points)


@attrs.frozen(kw_only=True)
class Level:
    """A Tiled map: its `grid`, its `objects` from the bottom layer up, and its own `properties`.

    `origin` is Tiled's coordinates for the cell (0, 0). Only an infinite map has another.
    """

    grid: Grid
    objects: tuple[MapObject, ...]
    properties: Mapping[str, Any]
    origin: tuple[int, int]

    def find(self, name_or_id: str | int) -> MapObject:
        """The one object with that name, or with the id that an object property holds.

        Raises `KeyError` if there is no such object, or several.
        """
        found = [obj for obj in self.objects if name_or_id in (obj.name, obj.id)]
        if len(found) > 1 and not isinstance(name_or_id, str):
            users = " and ".join(f"{obj.name or obj.type!r} at {obj.cell}" for obj in found[:2])
            raise KeyError(
                f"The id {name_or_id} is used twice, by {users}, as after a merge of two edits. "
                "Cut one of them in Tiled and paste it in place, which gives it a new id."
            )
        if len(found) > 1:
            ids = [obj.id for obj in found]
            raise KeyError(f"The objects {ids} are all named {name_or_id!r}. Pass an id.")
        if not found:
            names = [obj.name for obj in self.objects if obj.name]
            hint = suggest(name_or_id, names) if names else "None has a name."
            raise KeyError(f"The level has no object {name_or_id!r}. {hint}")
        return found[0]
