"""Reads objects: where each lies on the grid, and which cells it covers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from ...maps.level import MapObject, Properties, Shape
from ..limits import Tally
from .files import GID_MASK, Budget, Fields, follow, quote, within
from .tilesets import Project, Tile, Tileset, Tilesets

Point: TypeAlias = tuple[float, float]

_ARC_STEPS = 12  # straight pieces for a quarter of an ellipse


@attrs.frozen
class Figure:
    """A shape in pixels, measured from the pivot that it turns about."""

    shape: Shape
    pivot: Point
    rotation: float
    corner: Point  # the top left of its box
    size: Point
    points: tuple[Point, ...]  # of a polygon or polyline
    cell_size: Point

    def shifted(self, dx: int, dy: int) -> Figure:
        (x, y), (width, height) = self.pivot, self.cell_size
        return attrs.evolve(self, pivot=(x + dx * width, y + dy * height))

    def on_grid(self, point: Point) -> Point:
        angle = math.radians(self.rotation)
        cos, sin = math.cos(angle), math.sin(angle)
        x = (self.pivot[0] + point[0] * cos - point[1] * sin) / self.cell_size[0]
        y = (self.pivot[1] + point[0] * sin + point[1] * cos) / self.cell_size[1]
        # A quarter turn is inexact, which must not tip a point on a cell's edge into the next.
        return round(x, 9) + 0.0, round(y, 9) + 0.0

    def position(self) -> Point:
        if self.shape == "polyline":
            return self.on_grid(self.points[0])
        if self.shape == "polygon" and (inside := self._inside_polygon()):
            return self.on_grid(inside)
        return self._in_box(0.5, 0.5)

    def outline(self) -> list[Point]:
        if self.points:
            return [self.on_grid(point) for point in self.points]
        return [self._in_box(*corner) for corner in ((0, 0), (1, 0), (1, 1), (0, 1))]

    def true_outline(self) -> list[Point]:
        is_round = self.shape in ("ellipse", "capsule") and all(self.size)
        return self._round_outline() if is_round else self.outline()

    def block(self, walls: NDArray[np.bool_], work: Tally) -> None:
        """Marks the cells whose middles it covers. What is too thin for that counts as a line."""
        if self.shape == "polyline":
            _draw_line(walls, self.outline(), work)
            return
        _fill(walls, outline := self.true_outline(), work, self.shape == "polygon")
        if self.shape == "polygon":  # for what is thin from top to bottom
            _fill(walls.T, [(y, x) for x, y in outline], work, True)
        length, breadth = max(self.size), min(self.size)
        if breadth < max(self.cell_size) and (not self.points or self._is_box()):
            # Ends stop half a cell short, so that a slight overhang blocks nothing.
            end = min(self.cell_size) / 2 / max(length, min(self.cell_size))
            lies_flat = self.size[0] == length
            ends = [(at, 0.5) if lies_flat else (0.5, at) for at in (end, 1 - end)]
            _draw_line(walls, [self._in_box(*at) for at in ends], work)
        else:
            _draw_line(walls, [self.position()] * 2, work)

    def _is_box(self) -> bool:
        """Whether a polygon fills at least half of its box, which can then stand in for it."""
        edges = itertools.pairwise((*self.points, self.points[0]))
        double_area = abs(sum(x0 * y1 - x1 * y0 for (x0, y0), (x1, y1) in edges))
        return double_area >= self.size[0] * self.size[1]

    def _in_box(self, across: float, down: float) -> Point:
        (left, top), (width, height) = self.corner, self.size
        return self.on_grid((left + across * width, top + down * height))

    def _inside_polygon(self) -> Point | None:
        """The middle of the widest stretch half-way down. The box's middle may be outside."""
        y = self.corner[1] + self.size[1] / 2
        crossings = sorted(
            x0 + (y - y0) / (y1 - y0) * (x1 - x0)
            for (x0, y0), (x1, y1) in itertools.pairwise((*self.points, self.points[0]))
            if (y0 <= y) != (y1 <= y)
        )
        if not crossings:
            return None
        stretches = zip(crossings[::2], crossings[1::2], strict=True)
        left, right = max(stretches, key=lambda stretch: stretch[1] - stretch[0])
        return (left + right) / 2, y

    def _round_outline(self) -> list[Point]:
        """A box with round corners. In an ellipse they are so large that they meet."""
        rx = ry = 0.5
        if self.shape == "capsule":
            rx, ry = (min(self.size) / 2 / side for side in self.size)
        centres = (1 - rx, 1 - ry), (rx, 1 - ry), (rx, ry), (1 - rx, ry)
        return [
            self._in_box(x + rx * math.cos(angle), y + ry * math.sin(angle))
            for quarter, (x, y) in enumerate(centres)
            for angle in (math.pi / 2 * (quarter + n / _ARC_STEPS) for n in range(_ARC_STEPS + 1))
        ]


def _fill(walls: NDArray[np.bool_], outline: list[Point], work: Tally, seal: bool) -> None:
    """A cell is inside if an odd number of edges pass to the left of its middle.

    With `seal`, where the shape passes between two middles in a row, the nearer cell is blocked.
    """
    starts = np.array(outline) - 0.5  # which puts the cells' middles on whole numbers
    low, high = (np.ceil(at).clip(0, walls.shape) for at in (starts.min(0), starts.max(0)))
    (left, top), (right, bottom) = map(int, low), map(int, high)
    width, height = right - left, bottom - top
    work.add(height * (width + len(outline)))
    (x0, y0), (x1, y1) = starts.T, np.roll(starts, 1, axis=0).T
    ys = np.arange(top, bottom)[:, None]
    crosses = (y0 <= ys) != (y1 <= ys)
    work.add(16 * int(crosses.sum()))  # a crossing takes far more memory than a cell
    row, edge = np.nonzero(crosses)
    xs = x0[edge] + (top + row - y0[edge]) / (y1 - y0)[edge] * (x1 - x0)[edge]
    flips = np.zeros((width + 1, height), np.bool_)
    np.logical_xor.at(flips, ((np.ceil(xs) - left).clip(0, width).astype(int), row), True)
    walls[left:right, top:bottom] |= np.logical_xor.accumulate(flips)[:-1]
    if seal:
        order = np.lexsort((xs, row))
        enters, leaves = xs[order].reshape(-1, 2).T
        columns = np.rint((enters + leaves) / 2)
        is_thin = (enters < leaves) & (np.ceil(enters) == np.ceil(leaves))
        is_thin &= (columns >= 0) & (columns < len(walls))
        walls[columns[is_thin].astype(int), top + row[order][::2][is_thin]] = True


def _draw_line(walls: NDArray[np.bool_], points: list[Point], work: Tally) -> None:
    """Blocks the cells along a line. Diagonal steps leave no gap, as no path cuts a corner."""
    for start, end in itertools.pairwise(points):
        steps = math.ceil(2 * math.dist(start, end)) + 1
        work.add(max(4 * steps, 256))  # a step takes more memory than a filled cell
        cells = np.floor(np.linspace(start, end, steps))
        xs, ys = cells[((cells >= 0) & (cells < walls.shape)).all(axis=1)].astype(int).T
        walls[xs, ys] = True


# What an object leaves out comes from its template, and then from its tile.


_FLIPPED_ACROSS, _FLIPPED_DOWN = 1 << 31, 1 << 30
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
    flips: int = 0  # the top bits of its gid
    properties: dict[str, Any] = attrs.Factory(dict)


@attrs.frozen
class Placed:
    """An object in Tiled's coordinates, which an infinite map has yet to shift."""

    id: int
    name: str
    type: str
    properties: Properties
    figure: Figure
    tile: Tile
    flips: int

    def solid_parts(self, budget: Budget) -> Iterator[Figure]:
        """The collision shapes of its tile, such as a tree's trunk, or else the whole of it."""
        if not self.tile.collision_shapes:
            yield self.figure
        for entry in self.tile.collision_shapes:
            with within(f"a collision shape of object {self.id}"):
                draft = _shaped(entry, Draft())
                pivot = entry.number("x"), entry.number("y")
                budget.parts.add(1 + len(draft.points))
            # Taking the tile's size as the cell size gives an outline in fractions of the tile.
            cell = max(self.tile.size[0], 1), max(self.tile.size[1], 1)
            shape = _figure(draft, pivot, cell)
            points = tuple(map(self._in_figure, shape.true_outline()))
            corner, size = _box(Draft(points=points))
            kind: Shape = "polyline" if draft.shape == "polyline" else "polygon"
            yield attrs.evolve(self.figure, shape=kind, corner=corner, size=size, points=points)

    def _in_figure(self, fractions: Point) -> Point:
        (left, top), (width, height) = self.figure.corner, self.figure.size
        across = 1 - fractions[0] if self.flips & _FLIPPED_ACROSS else fractions[0]
        down = 1 - fractions[1] if self.flips & _FLIPPED_DOWN else fractions[1]
        return left + across * width, top + down * height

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
    def __init__(self, project: Project, tilesets: Tilesets, cell_size: Point) -> None:
        self._project, self._tilesets, self._cell_size = project, tilesets, cell_size
        self._templates: dict[str, Draft] = {"": Draft()}

    def read(self, entry: Fields, offset: Point) -> Placed:
        id = entry.whole("id")
        with within(f"object {id}"):
            template = self._template(follow(entry.text("template"), ""))
            draft = self._overlay(entry, template, self._tilesets, "")
            # A position that is left out is 0. A null one is an error, as its value was lost.
            x, y = (entry.number(key, None) if key in entry.raw else 0 for key in "xy")
            pivot = x + offset[0], y + offset[1]
            tile = draft.tile[1] if draft.tile else Tile()
            kind = draft.type or tile.type
            properties = self._project.defaults(kind) | tile.own_properties | draft.properties
            self._project.files.budget.parts.add(len(properties) + len(draft.points))
        figure = _figure(draft, pivot, self._cell_size)
        return Placed(id, draft.name, kind, Properties.of(properties), figure, tile, draft.flips)

    def _template(self, name: str) -> Draft:
        if name not in self._templates:
            with within(f"template {quote(name)}"):
                file = self._project.files.read_linked(name, "template")
                entry = Fields(file.get("object"), "its object")
                if "template" in entry:
                    raise ValueError("it uses a template itself, which Tiled does not allow.")
                entries = [file.child("tileset")] if "tileset" in file else []
                tilesets = Tilesets(entries, name, self._project)
                self._templates[name] = self._overlay(entry, Draft(), tilesets, name)
        return self._templates[name]

    def _overlay(self, entry: Fields, base: Draft, tilesets: Tilesets, file: str) -> Draft:
        draft = _shaped(entry, base)
        if (gid := entry.whole("gid")) & GID_MASK:
            tile = tilesets.find(gid & GID_MASK)
            draft = attrs.evolve(draft, shape="tile", points=(), tile=tile, flips=gid & ~GID_MASK)
        return attrs.evolve(
            draft,
            name=entry.text("name") or base.name,
            type=entry.class_name() or base.type,
            properties=base.properties | self._project.own(entry, file),
        )


def _shaped(entry: Fields, base: Draft) -> Draft:
    shape, points, tile = base.shape, base.points, base.tile
    if marked := [name for name in _MARKED_SHAPES if entry.get(name, False) is not False]:
        shape, points, tile = marked[0], (), None
        if shape in ("polygon", "polyline"):
            corners = entry.children(shape)
            points = tuple((at.number("x", None), at.number("y", None)) for at in corners)
            points = points or ((0, 0),)
    size = entry.number("width") or base.size[0], entry.number("height") or base.size[1]
    rotation = entry.number("rotation", base.rotation)
    return attrs.evolve(base, size=size, rotation=rotation, shape=shape, points=points, tile=tile)


def _figure(draft: Draft, pivot: Point, cell_size: Point) -> Figure:
    return Figure(draft.shape, pivot, draft.rotation, *_box(draft), draft.points, cell_size)


def _box(draft: Draft) -> tuple[Point, Point]:
    """The top left corner of its box, measured from the pivot, and the box's size."""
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
