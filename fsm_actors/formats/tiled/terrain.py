"""Makes a `Level` of a map: which cells are walls, and what the others cost."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...maps.grid import Grid
from ...maps.layers import PerCell
from ...maps.level import Level, Properties
from ..problems import hint
from .files import Files, as_flag, as_number, quote, within
from .layers import MapLayer, TiledMap
from .objects import Figure, Placed
from .tilesets import Tile

_COLLISION = "collision|collider|collide|collidable|solid|blocked|blocking|impassable"
# "Wall" and "obstacle" say what is drawn, which may be only a backdrop.
_USUAL = re.compile(rf"(?:is)?(?:{_COLLISION}|wall|obstacle)s?(?:layer)?")
_FOR_COLLISION = re.compile(r"coll?i[sd]|solid|block|passable")
# Matched against whole words, so that neither "Wallpaper" nor "Consolidated" counts.
_SIMILAR = re.compile(r"(?:wall|solid)s?(?![a-z])|coll?i[sd]|obsta|walkable|passable")
_OPPOSITE = re.compile(r"(?:is)?(?:walkable|passable)")
_SHAPES = "collision"  # the mark that a tile gets for having collision shapes
_ASK = "Name those that you mean in walls=, or pass walls=() for none."

Cells: TypeAlias = NDArray[np.bool_]  # indexed [x, y]
Marks: TypeAlias = Mapping[str, Any]  # properties, and a true one for the name of the class


class Terrain:
    def __init__(self, tiled: TiledMap) -> None:
        self._map = tiled

    def named_walls(self, name: str) -> Cells:
        """The cells under the layers of that name, or else under that property or class."""
        parts = tuple(name.split("/"))
        layers = self._map.layers
        if named := [at for at in layers if at.path[-1] == name or at.path[-len(parts) :] == parts]:
            return self._under_layers(named)
        if name not in (marks := self._marks() | self._marks_of_objects()):
            raise ValueError(
                f"walls={name!r} names no layer, and no property or class of a tile or an object. "
                f"{hint(name, sorted(self._layer_names() | marks))}{self._note_on_missing()}"
            )
        return self._under_marks({name}, _is_true)

    def usual_walls(self) -> Cells:
        """The walls by the usual names. Raises `ValueError` if there are none, or in doubt."""
        names = self._layer_names() | self._marks()
        usual = set(filter(_is_usual, names | self._marks_of_objects()))
        firm = {name for name in usual if _FOR_COLLISION.search(_letters(name))}
        with within("looking for walls (to skip this, name their layer in walls=)"):
            walls, drawn = self._under(firm, _is_true), self._under(usual - firm, _is_true)
        similar = {name for name in names - usual if _SIMILAR.search(_words(name))}
        if usual:
            similar = {name for name in similar if not _OPPOSITE.fullmatch(_letters(name))}
        if not firm & self._layer_names():
            if (walls := walls | drawn).all() and drawn.any():
                raise ValueError(f"{_listed(usual)} would leave no cell open. {_ASK}")
        elif drawn.any() and not (drawn & walls).any() and not (drawn | walls).all():
            raise ValueError(
                f"{_listed(firm)} covers nothing of {_listed(usual - firm)}, which may be more "
                f"walls, or only scenery. {_ASK}"
            )
        else:
            similar = {name for name in similar if _FOR_COLLISION.search(_letters(name))}
        if similar and (self._under(similar, _is_set) & ~walls).any():
            besides = f", besides {_listed(usual)}" if usual else ""
            raise ValueError(f"{_listed(similar)} may be walls{besides}. {_ASK}")
        if not usual and any(layer.chunks or layer.objects for layer in self._map.layers):
            raise ValueError(f"no walls were found among {_listed(names)}. {_ASK}")
        return walls

    def costs(self, name: str) -> NDArray[np.float64]:
        """Each cell's cost: that property of its topmost tile that has it, or else 1."""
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
                f"{hint(name, sorted(known))}{self._note_on_missing()}"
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
        return marks.union(*map(_marks_of, self._map.layers))

    def _marks_of_objects(self) -> set[str]:
        return {name for at in self._map.layers for each in at.objects for name in _marks_of(each)}

    def _note_on_missing(self) -> str:
        names = self._map.tilesets.missing
        return f" There is no file for the tileset {_listed(names)}." if names else ""

    def _under(self, names: set[str], counts: Callable[[Any], bool]) -> Cells:
        layers = (layer for layer in self._map.layers if layer.path[-1] in names)
        return self._under_layers(layers) | self._under_marks(names, counts)

    def _under_layers(self, layers: Iterable[MapLayer]) -> Cells:
        chosen, cells = set(layers), np.zeros(self._map.size, np.bool_)
        for layer in self._map.layers:
            if layer in chosen or layer.group in chosen:
                chosen.add(layer)
                for place, gids in self._map.pieces(layer):
                    cells[place] |= gids > 0
                self._cover(cells, (placed.figure for placed in layer.objects))
        return cells

    def _under_marks(self, names: set[str], counts: Callable[[Any], bool]) -> Cells:
        def is_marked(thing: Tile | MapLayer | Placed, owner: str) -> bool:
            marks = _marks_of(thing)
            for name in sorted(marks.keys() & names):
                with within(f"property {quote(name)} of {owner}"):
                    if counts(marks[name]):
                        return True
            return False

        layers = self._map.layers
        cells = self._under_layers(
            at for at in layers if is_marked(at, f"layer {quote(at.path[-1])}")
        )
        table = {gid: 1.0 for gid, tile in self._tiles.items() if is_marked(tile, f"tile {gid}")}
        for place, values in self._look_up(table):
            cells[place] |= values > 0
        for placed in (placed for layer in layers for placed in layer.objects):
            if is_marked(placed, f"object {placed.id}"):
                self._cover(cells, placed.solid_parts(self._map.budget))
        return cells

    def _cover(self, cells: Cells, figures: Iterable[Figure]) -> None:
        left, top = self._map.origin
        for figure in figures:
            figure.shifted(-left, -top).block(cells, self._map.budget.drawing)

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


def _marks_of(thing: Tile | MapLayer | Placed) -> Marks:
    own = dict(thing.properties)
    tile = thing.tile if isinstance(thing, Placed) else thing
    implied = {kind: True for kind in (thing.type, tile.type) if kind}
    if isinstance(thing, Placed) and _is_usual(thing.name):
        implied[thing.name] = True
    opposites = [value for name, value in own.items() if _OPPOSITE.fullmatch(_letters(name))]
    said = [_is_set(value) for name, value in own.items() if _is_usual(name)]
    said += [not _is_set(value) for value in opposites]
    if isinstance(tile, Tile) and tile.collision_shapes and not said:
        implied[_SHAPES] = True
    if said and not any(said):  # solid=false or walkable=true overrules a class such as Wall
        implied = {name: not _is_usual(name) for name in implied}
    if not all(map(_is_set, opposites)):
        implied["impassable"] = True
    return implied | own


def _is_usual(name: str) -> bool:
    return _USUAL.fullmatch(_letters(name)) is not None


def _is_true(value: object) -> bool:
    # Before properties had types, a name with no value was the way to mark a tile.
    return value == "" or as_flag(value)


def _is_set(value: object) -> bool:
    return str(value).strip().lower() not in ("false", "no", "0", "0.0")


def _letters(name: str) -> str:
    return "".join(filter(str.isalpha, name[:100])).lower()


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:100]).lower()


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(map(quote, ordered[:12])) + (", ..." if len(ordered) > 12 else "")


def read_level(
    path: Path,
    project: Path | None,
    walls: str | Iterable[str] | None,
    costs: str | PerCell | None,
    **options: Any,
) -> tuple[Level, dict[Path, int]]:
    """The level, and a hash of each file that it came from. `options` are for the `Grid`."""
    names = None if walls is None else _check_names(walls)
    with within(str(path)):
        files = Files(path.parent)
        root = files.read(path.name, "map")
        tiled = TiledMap(root, files, files.name_of(project) if project else None)
        terrain = Terrain(tiled)
        if names is None:
            blocked = terrain.usual_walls()
        else:
            blocked = np.zeros(tiled.size, np.bool_)
            for name in names:
                blocked |= terrain.named_walls(name)
        grid = Grid(
            *tiled.size,
            blocked=blocked,
            costs=terrain.costs(costs) if isinstance(costs, str) else costs,
            **options,
        )
    level = Level(
        grid=grid,
        objects=tuple(
            placed.finished(layer.path[-1], tiled.origin)
            for layer in tiled.layers
            for placed in layer.objects
        ),
        properties=Properties.of(tiled.properties),
        origin=tiled.origin,
    )
    return level, files.hashes


def _check_names(walls: str | Iterable[str]) -> list[str]:
    names = [walls] if isinstance(walls, str) or not isinstance(walls, Iterable) else list(walls)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"walls is {walls!r}. Use the name of a layer or a property, or several.")
    return names
