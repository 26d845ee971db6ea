"""Reads objects. What one leaves out comes from its template, and then from its tile."""

from __future__ import annotations

from typing import Any

import attrs

from .fields import Fields, quote, within
from .files import Files, follow
from .level import MapObject, Properties, Shape
from .properties import read_properties
from .shapes import Figure, Point
from .tile_data import GID_MASK
from .tilesets import Tile, Tileset, Tilesets

_MARKED_SHAPES: tuple[Shape, ...] = ("polygon", "polyline", "ellipse", "capsule", "point", "text")


@attrs.frozen
class Draft:
    """An object or a template in pixels, with all that it takes from a template."""

    name: str = ""
    type: str = ""
    size: Point = (0, 0)
    rotation: float = 0.0
    shape: Shape = "rectangle"
    points: tuple[Point, ...] = ()
    tile: tuple[Tileset, Tile] | None = None
    properties: dict[str, Any] = attrs.Factory(dict)


@attrs.frozen
class Placed:
    """An object in Tiled's coordinates, which an infinite map has yet to shift."""

    id: int
    name: str
    type: str
    properties: Properties
    figure: Figure

    def finished(self, layer: str, origin: tuple[int, int]) -> MapObject:
        figure = self.figure.shifted(-origin[0], -origin[1])
        x, y = figure.position()
        return MapObject(
            id=self.id,
            name=self.name,
            type=self.type,
            layer=layer,
            x=x,
            y=y,
            width=figure.size[0] / figure.cell_size[0],
            height=figure.size[1] / figure.cell_size[1],
            rotation=figure.rotation,
            shape=figure.shape,
            points=tuple(map(figure.on_grid, figure.points)),
            properties=self.properties,
        )


class ObjectReader:
    def __init__(self, files: Files, tilesets: Tilesets, cell_size: Point) -> None:
        self._files, self._tilesets, self._cell_size = files, tilesets, cell_size
        self._templates: dict[str, Draft] = {"": Draft()}

    def read(self, entry: Fields, offset: Point) -> Placed:
        id = entry.whole("id")
        with within(f"object {id}"):
            template = self._template(follow(entry.text("template"), ""))
            draft = _overlay(entry, template, self._tilesets, "")
            # A position that is left out is 0, but one that is null has been lost.
            x, y = (entry.number(key, None) if key in entry.raw else 0 for key in "xy")
            pivot = x + offset[0], y + offset[1]
            tile = draft.tile[1] if draft.tile else Tile()
            properties = tile.properties | draft.properties
            self._files.budget.parts.spend(len(properties) + len(draft.points))
        corner, size = _box(draft)
        figure = Figure(
            draft.shape, pivot, draft.rotation, corner, size, draft.points, self._cell_size
        )
        return Placed(id, draft.name, draft.type or tile.type, Properties.of(properties), figure)

    def _template(self, name: str) -> Draft:
        if name not in self._templates:
            with within(f"template {quote(name)}"):
                file = self._files.read_linked(name, "template")
                entry = Fields(file.get("object"), "its object")
                if "template" in entry:
                    raise ValueError("it uses a template itself, which Tiled does not allow.")
                entries = [file.child("tileset")] if "tileset" in file else []
                tilesets = self._tilesets.for_template(entries, name)
                self._templates[name] = _overlay(entry, Draft(), tilesets, name)
        return self._templates[name]


def _overlay(entry: Fields, base: Draft, tilesets: Tilesets, file: str) -> Draft:
    shape, points, tile = base.shape, base.points, base.tile
    if gid := entry.whole("gid") & GID_MASK:
        shape, points, tile = "tile", (), tilesets.find(gid)
    elif marked := [name for name in _MARKED_SHAPES if entry.get(name, False) is not False]:
        shape, points, tile = marked[0], (), None
        if shape in ("polygon", "polyline"):
            corners = entry.children(shape)
            points = tuple((at.number("x", None), at.number("y", None)) for at in corners)
            points = points or ((0, 0),)
    return Draft(
        entry.text("name") or base.name,
        entry.class_name() or base.type,
        (entry.number("width") or base.size[0], entry.number("height") or base.size[1]),
        entry.number("rotation", base.rotation),
        shape,
        points,
        tile,
        base.properties | read_properties(entry, file),
    )


def _box(draft: Draft) -> tuple[Point, Point]:
    """Its top left corner, from the pivot, and its size."""
    if draft.points:
        xs, ys = zip(*draft.points, strict=True)
        return (min(xs), min(ys)), (max(xs) - min(xs), max(ys) - min(ys))
    if draft.tile is None:
        return (0, 0), ((0, 0) if draft.shape == "point" else draft.size)
    tileset, tile = draft.tile
    # Early versions of Tiled could not stretch a tile, and so wrote no size.
    width, height = draft.size[0] or tile.size[0], draft.size[1] or tile.size[1]
    # The tileset's drawing offset stretches with the tile.
    left = width * (tileset.offset[0] / max(tile.size[0], 1) - tileset.anchor[0])
    top = height * (tileset.offset[1] / max(tile.size[1], 1) - tileset.anchor[1])
    return (left, top), (width, height)
