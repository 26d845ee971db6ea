"""`load_map`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..grid import Grid
from ..space import Capacity, Layer, PerCell
from .fields import within
from .files import Files
from .layers import TiledMap
from .level import Level, Properties
from .terrain import Terrain


def load_map(
    path: str | os.PathLike[str],
    *,
    walls: str | Iterable[str] | None = None,
    wrap: bool = False,
    diagonal: bool = True,
    costs: str | PerCell | None = None,
    capacity: Capacity = None,
    layers: Mapping[str, Layer | PerCell] | None = None,
) -> Level:
    """Read an orthogonal map from the Tiled editor, in XML or JSON. It needs no images.

    `walls` is the name of a layer or of a tile property, several of those, or `()` for none. By
    default the usual names count, such as "Walls", "Collision" and "solid", and there is a warning
    if the map has none of them. `costs` may name a tile property too. The rest are as in `Grid`.

    Raises `ValueError`, with the file and the cause, if the map is wrong or over a limit.
    """
    path = Path(path)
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
            wrap=wrap,
            diagonal=diagonal,
            blocked=terrain.walls,
            costs=terrain.costs(costs) if isinstance(costs, str) else costs,
            capacity=capacity,
            layers=layers,
        )
    if doubt:
        warnings.warn(f"{path}: {doubt}", stacklevel=2)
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
