"""Makes a `Level` of a map: which cells are walls, and what the others cost."""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import suggest
from ...maps.grid import Grid
from ...maps.level import Level, Properties
from ...maps.space import PerCell
from .fields import as_flag, as_number, quote, within
from .files import Files
from .layers import MapLayer, TiledMap
from .tilesets import Tile

_WORDS = "wall|collision|collider|collide|collidable|solid|blocked|blocking|obstacle|impassable"
_USUAL = re.compile(rf"(?:is)?(?:{_WORDS})s?(?:layer)?")
_SIMILAR = re.compile(r"wall|coll?i[sd]|solid|obsta|walkable|passable")
_SHAPES = "collision"  # what a tile counts as marked with, if it has collision shapes


class Terrain:
    """Gathers the walls in `walls`, an array indexed `[x, y]`."""

    def __init__(self, tiled: TiledMap) -> None:
        self._map = tiled
        self.walls = np.zeros(tiled.size, np.bool_)

    def block_named(self, name: str) -> None:
        """Layers of that name if there are any, or else all that is marked with it."""
        parts = tuple(name.split("/"))
        layers = self._map.layers
        if named := [at for at in layers if at.path[-1] == name or at.path[-len(parts) :] == parts]:
            self._block_layers(named)
        elif name in self._marks():
            self._block_marked({name})
        else:
            raise ValueError(
                f"walls={name!r} names no layer, and no property or class of a tile. "
                f"{_suggest(name, self._layer_names() | self._marks())}{self._note_on_missing()}"
            )

    def block_usual(self) -> str | None:
        """Goes by the usual names. Returns a doubt, if they may not be what the designer meant."""
        names, marks = self._layer_names(), self._marks()
        usual = {name for name in names | marks if _USUAL.fullmatch(_letters(name))}
        taken = self._block_layers(layer for layer in self._map.layers if layer.path[-1] in usual)
        with within("looking for walls (to skip this, name their layer in walls=)"):
            taken |= self._block_marked(marks & usual)
        others = {layer.path[-1] for layer in self._map.layers if layer not in taken} | marks
        similar = sorted(name for name in others - usual if _SIMILAR.search(_letters(name)))
        if usual and similar:
            return (
                f"the walls are taken from {_listed(usual)}, but not from {_listed(similar)}. "
                "Name those that you mean in walls=."
            )
        if not usual and any(layer.chunks or layer.objects for layer in self._map.layers):
            return (
                "no walls were found, so every cell is open. Name a layer or a tile property in "
                f"walls=, or pass walls=() for none. It has {_listed(similar or names | marks)}."
            )
        return None

    def costs(self, name: str) -> NDArray[np.float64]:
        """From the topmost tile in each cell that has the property, or else 1."""
        table = {}
        for gid, tile in self._tiles.items():
            if name in tile.properties:
                table[gid] = as_number(value := tile.properties[name])
                if not table[gid] > 0:
                    raise ValueError(
                        f"property {name!r} of tile {gid} is {quote(value)}. Use a cost above 0."
                    )
        if not table:
            known = {key for tile in self._tiles.values() for key in tile.properties}
            raise ValueError(
                f"costs={name!r} names no property of a tile. "
                f"{_suggest(name, known)}{self._note_on_missing()}"
            )
        costs = np.ones(self._map.size)
        for place, values in self._look_up(table):
            np.copyto(costs[place], values, where=values > 0)
        return costs

    @functools.cached_property
    def _tiles(self) -> dict[int, Tile]:
        return self._map.tilesets.described()

    def _layer_names(self) -> set[str]:
        return {layer.path[-1] for layer in self._map.layers}

    def _marks(self) -> set[str]:
        marks = {name for tile in self._tiles.values() for name in _marks_of(tile)}
        return marks.union(*(layer.properties for layer in self._map.layers))

    def _note_on_missing(self) -> str:
        names = self._map.tilesets.missing
        return f" There is no file for the tileset {_listed(names)}." if names else ""

    def _block_layers(self, layers: Iterable[MapLayer]) -> set[MapLayer]:
        """Returns them, with the layers inside those that are groups."""
        chosen = set(layers)
        left, top = self._map.origin
        for layer in self._map.layers:
            if layer in chosen or layer.group in chosen:
                chosen.add(layer)
                for place, gids in self._map.pieces(layer):
                    self.walls[place] |= gids > 0
                for placed in layer.objects:
                    placed.figure.shifted(-left, -top).block(self.walls, self._map.budget.drawing)
        return chosen

    def _block_marked(self, names: set[str]) -> set[MapLayer]:
        table = {
            gid: 1.0
            for gid, tile in self._tiles.items()
            if _is_marked(_marks_of(tile), names, f"tile {gid}")
        }
        for place, values in self._look_up(table):
            self.walls[place] |= values > 0
        return self._block_layers(
            layer
            for layer in self._map.layers
            if _is_marked(layer.properties, names, f"layer {quote(layer.path[-1])}")
        )

    def _look_up(
        self, table: dict[int, float]
    ) -> Iterator[tuple[tuple[slice, slice], NDArray[np.float64]]]:
        """Each chunk from the bottom up, with the table's value for each tile, or else 0."""
        keys = np.array([0, *sorted(table)], np.uint32)
        values = np.array([0, *(table[gid] for gid in sorted(table))], np.float64)
        for layer in self._map.layers:
            for place, gids in self._map.pieces(layer):
                self._map.tilesets.check_present(gids)
                if table:
                    nearest = keys.searchsorted(gids, "right") - 1
                    yield place, np.where(keys[nearest] == gids, values[nearest], 0)


def _marks_of(tile: Tile) -> dict[str, Any]:
    """Its properties, with its class and its collision shapes as two more that are true."""
    implied = {tile.type: True} if tile.type else {}
    # A designer who wrote solid=false on a tile drew its shapes for some other purpose.
    if tile.has_collision_shapes and not any(map(_USUAL.fullmatch, map(_letters, tile.properties))):
        implied[_SHAPES] = True
    return implied | tile.properties


def _is_marked(properties: Mapping[str, Any], names: set[str], owner: str) -> bool:
    for name in sorted(properties.keys() & names):
        with within(f"property {quote(name)} of {owner}"):
            # Before properties had types, a name with no value was the way to mark a tile.
            if properties[name] == "" or as_flag(properties[name]):
                return True
    return False


def _letters(name: str) -> str:
    return "".join(filter(str.isalpha, name[:100])).lower()


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(map(quote, ordered[:12])) + (", ..." if len(ordered) > 12 else "")


def _suggest(name: str, known: set[str]) -> str:
    return suggest(name, sorted(each[:100] for each in known)[:1000])


def read_level(
    path: Path, walls: str | Iterable[str] | None, costs: str | PerCell | None, **options: Any
) -> Level:
    """`options` are the other arguments of `Grid`."""
    names = [] if walls is None else _check_names(walls)
    with within(str(path)):
        files = Files(path.parent)
        tiled = TiledMap(files.read(path.name, "map"), files)
        terrain = Terrain(tiled)
        doubt = terrain.block_usual() if walls is None else None
        for name in names:
            terrain.block_named(name)
        grid = Grid(
            *tiled.size,
            blocked=terrain.walls,
            costs=terrain.costs(costs) if isinstance(costs, str) else costs,
            **options,
        )
    if doubt:
        warnings.warn(f"{path}: {doubt}", stacklevel=3)
    return Level(
        grid=grid,
        objects=tuple(
            placed.finished(layer.path[-1], tiled.origin)
            for layer in tiled.layers
            for placed in layer.objects
        ),
        properties=Properties.of(tiled.properties),
        origin=tiled.origin,
    )


def _check_names(walls: str | Iterable[str]) -> list[str]:
    names = [walls] if isinstance(walls, str) or not isinstance(walls, Iterable) else list(walls)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"walls is {walls!r}. Use the name of a layer or a property, or several.")
    return names
