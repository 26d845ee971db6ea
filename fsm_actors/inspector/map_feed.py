"""A world's map, encoded for the page.

The map is sent in three parts, each with a key: the fixed `ground`, the `doors`, and one `shading`,
which is a layer or the terrain's costs. The page says which keys it has, and gets only the parts
that differ.
"""

from __future__ import annotations

import base64
import hashlib
import math
import secrets
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..maps.sketch import NetworkSketch, block_side, shading_range, shrink, sketch_of

if TYPE_CHECKING:
    from ..kernel.actor import Actor
    from ..kernel.cells import MapState
    from ..maps.space import Space

Part = dict[str, Any]

_WALL_BLOCKS = 2048  # the most blocks along a side; any canvas can hold this many
_LEAST_SIGHT, _FURTHEST_SIGHT = 8, 16  # in cells
_CELLS_PER_SECOND = 500_000  # limits how often a shading is sent, at a byte a cell
_SHARE_OF_TIME = 0.05  # the most that making shadings may take


class MapFeed:
    """Encodes one map. Each call takes a `MapState`, because a past tick has its own."""

    def __init__(self, state: MapState) -> None:
        self._sketch = sketch_of(state.base)
        self._layers = list(state.layers)
        self._names = [*self._layers, *(() if self._sketch.costs is None else ["terrain cost"])]
        self._ground = self._describe_ground()
        self._doors: tuple[object, Part] = None, {}  # cached, with the doors that it shows
        self._shadings: dict[int, tuple[float, Part]] = {}  # each with the time when it expires
        self._shaded = id(state)  # the state that the cached shadings show
        self._sight: tuple[object, list[int]] = None, []  # cached, with its inputs

    def news(self, state: MapState, asked: Mapping[str, str]) -> Part:
        """The parts of the map that the page lacks, and the cell that it points at."""
        parts = {"ground": self._ground, "doors": self._describe_doors(state)}
        if (shown := _number(asked.get("shown", "0"), len(self._names))) is not None:
            parts["shading"] = self._shading(state, shown)
        news = {name: part for name, part in parts.items() if part["key"] != asked.get(name)}
        if (cell := _number(asked.get("cell", ""), self._sketch.walls.size)) is not None:
            news["pointed"] = self._describe_cell(state, cell)
        return news

    def crowd(self, state: MapState, actors: list[Actor], kinds: list[int]) -> Part:
        """The actors, packed as in `frames.py`, with their radii and how much they cover."""
        one_of_each = {actor.plan: actor for actor in actors}
        plans = {plan for plan, actor in one_of_each.items() if state.has_place(actor)}
        places = [state.place_of(a.data) if a.plan in plans else None for a in actors]
        located = self._sketch.locate(places)
        spots = self._sketch.spots(located)
        return {
            "crowd": _pack(np.column_stack([spots[:, :2], kinds]), "<f4"),
            "radii": _pack(spots[:, 2], "<f4"),
            "cover": self._sketch.cover(located),
        }

    def whereabouts(self, state: MapState, actor: Actor, goal: Any, radius: float) -> Part:
        """The actor's position, its path to `goal`, and the cells that it can see."""
        sketch = self._sketch
        try:
            place = state.place_of(actor.data)
            x, y, _ = sketch.spots(sketch.locate([place]))[0].tolist()
        except (AttributeError, TypeError, ValueError):
            return {}
        if not state.has_place(actor) or math.isnan(x):
            return {}
        cell = state.space.cell_at(place)
        way = None if goal is None else state.space_leaving(cell).path(cell, goal)
        path = sketch.middles(np.array([sketch.number(step) for step in way or ()], np.intp))
        is_grid = not isinstance(sketch, NetworkSketch)
        reach = min(max(radius, _LEAST_SIGHT), _FURTHEST_SIGHT) if is_grid else 1
        if self._sight[0] != (made_from := (state.space, cell, reach)):
            near = _disc(state.space, cell, reach) if is_grid else state.space.around(cell)
            seen = {cell, *(other for other in near if state.space.can_see(cell, other))}
            self._sight = made_from, sorted(map(sketch.number, seen))
        found = {"spot": [x, y], "path": path.tolist(), "sight": self._sight[1]}
        return found | {"radius": float(radius) if is_grid else 0}

    def _describe_ground(self) -> Part:
        sketch, walls = self._sketch, self._sketch.walls
        if (side := block_side(walls.shape, _WALL_BLOCKS)) > 1:
            walls = shrink(walls, _WALL_BLOCKS) >= 0.5
        ground = {
            "key": secrets.token_hex(8),
            "size": sketch.size,
            "shadings": self._names,
            "layers": len(self._layers),
            "walls": _blocks(walls, side, np.packbits(walls)) if walls.any() else None,
        }
        if isinstance(sketch, NetworkSketch):
            ground |= {
                "nodes": _pack(sketch.points, "<f4"),
                "edges": _pack(sketch.edges, "<u4"),
                "directed": sketch.directed,
                "labels": sketch.labels,
            }
        return ground

    def _describe_doors(self, state: MapState) -> Part:
        if state.doors is not self._doors[0]:  # A change makes a new dict.
            closed, opened = (_pack(cells, "<u4") for cells in self._sketch.doors(state.doors))
            self._doors = state.doors, _with_key({"closed": closed, "opened": opened})
        return self._doors[1]

    def _shading(self, state: MapState, shown: int) -> Part:
        began = time.monotonic()
        due, latest = self._shadings.get(shown, (-math.inf, {}))
        if began < due and (self._shaded == id(state) or due == math.inf):
            return latest
        self._shaded = id(state)
        values = self._values(state, shown)
        small = shrink(values).astype(np.float64)
        # The scale only grows, so that a shade keeps its meaning.
        ends = [float(small.min()), float(small.max()), *latest.get("seen", ())]
        low, high = shading_range(*(seen := (min(ends), max(ends))))
        shades = np.rint((small - low) * (255 / (high - low)))
        part = _blocks(small, block_side(values.shape), shades)
        part = _with_key(part | {"shown": shown, "seen": seen, "range": (low, high)})
        rest = max(small.size / _CELLS_PER_SECOND, (time.monotonic() - began) / _SHARE_OF_TIME)
        self._shadings[shown] = began + rest if shown < len(self._layers) else math.inf, part
        return part

    def _values(self, state: MapState, shown: int) -> NDArray[np.float64]:
        if shown < len(self._layers):
            return state.layers[self._layers[shown]]
        assert self._sketch.costs is not None
        return self._sketch.costs

    def _describe_cell(self, state: MapState, cell: int) -> Part:
        was_blocked = self._sketch.walls.item(cell)
        if self._sketch.cell(cell) in state.doors:
            note = "opened" if was_blocked else "closed"
        else:
            note = "wall" if was_blocked else ""
        values = [
            (name, f"{self._values(state, shown).item(cell):.6g}")
            for shown, name in enumerate(self._names)
        ]
        return {"cell": cell, "name": self._sketch.name(cell), "note": note, "values": values}


def _disc(grid: Space, centre: tuple[int, int], radius: float) -> list[Any]:
    (x, y), steps = centre, range(-int(radius), int(radius) + 1)
    places = ((x + dx, y + dy) for dx in steps for dy in steps if math.hypot(dx, dy) <= radius)
    return [cell for cell in map(grid.cell_at, places) if not grid.is_blocked(cell)]


def _number(text: str, count: int) -> int | None:
    """Parses an index below `count`, or gives None: the page may still show another map."""
    return int(text) if text.isdecimal() and len(text) < 10 and int(text) < count else None


def _pack(values: NDArray[Any], kind: str) -> str:
    return base64.b64encode(values.astype(kind).tobytes()).decode()


def _blocks(values: NDArray[Any], side: int, content: NDArray[Any]) -> Part:
    return {"shape": values.shape, "side": side, "bytes": _pack(content, "u1")}


def _with_key(part: Part) -> Part:
    return part | {"key": hashlib.blake2b(repr(part).encode(), digest_size=8).hexdigest()}
