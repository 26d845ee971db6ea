"""Reads a map's tree of layers into a flat list, from the bottom up."""

from __future__ import annotations

import array
import base64
import math
import sys
import zlib
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from ...extras import import_extra
from ...maps.grid import check_size
from .files import GID_MASK, MAX_NUMBER, Fields, Files, as_flag, deeper, quote, within
from .objects import ObjectReader, Placed, Point
from .tilesets import Project, Tilesets

_LEAST_CHUNK = 16 * 16  # Even a tiny chunk takes time, so it counts as this many tiles.


@attrs.frozen(eq=False)
class Chunk:
    """A rectangle of gids, indexed `[x, y]`. A layer of a finite map is one chunk."""

    x: int
    y: int
    gids: NDArray[np.uint32]


@attrs.frozen(eq=False)
class MapLayer:
    """A group is a layer too, without tiles or objects. It comes before the layers inside it."""

    path: tuple[str, ...]  # the names of its groups, and then its own
    group: MapLayer | None
    type: str
    properties: dict[str, Any]
    chunks: list[Chunk] = attrs.Factory(list)
    objects: list[Placed] = attrs.Factory(list)


class TiledMap:
    def __init__(self, root: Fields, files: Files, project: str | None) -> None:
        if (orientation := root.text("orientation", "orthogonal")) != "orthogonal":
            raise ValueError(
                f"its orientation is {quote(orientation)}. Only orthogonal maps can be loaded, "
                "since a Grid has square cells in rows."
            )
        with within("'infinite'"):
            self._infinite = as_flag(root.get("infinite", False))
        if not self._infinite:
            self.size = root.whole("width", None, least=1), root.whole("height", None, least=1)
            check_size(*self.size)
        self._cell_size = root.whole("tilewidth", None, 1), root.whole("tileheight", None, 1)
        self.budget = files.budget
        self._project = Project(files, project)
        self.properties = self._project.of_map_or_layer(root)
        self.tilesets = Tilesets(root.children("tilesets"), "", self._project)
        self._objects = ObjectReader(self._project, self.tilesets, self._cell_size)
        self.layers: list[MapLayer] = []
        self._read_layers(root, None, (0, 0), 0)
        self.origin = 0, 0
        if self._infinite:
            self._fit_to_contents()

    def pieces(self, layer: MapLayer) -> Iterator[tuple[tuple[slice, slice], NDArray[np.uint32]]]:
        """Each chunk's place in the grid and its gids, without what lies beyond the edges."""
        for chunk in layer.chunks:
            x, y = chunk.x - self.origin[0], chunk.y - self.origin[1]
            left, right = max(x, 0), min(x + chunk.gids.shape[0], self.size[0])
            top, bottom = max(y, 0), min(y + chunk.gids.shape[1], self.size[1])
            if left < right and top < bottom:
                gids = chunk.gids[left - x : right - x, top - y : bottom - y]
                yield (slice(left, right), slice(top, bottom)), gids

    def _read_layers(self, parent: Fields, group: MapLayer | None, base: Point, depth: int) -> None:
        entries = parent.children("layers")
        self.budget.layers.add(len(entries))
        for entry in entries:
            name = entry.text("name")
            with within(f"layer {quote(name)}"):
                kind = entry.text("type", None)
                if kind == "imagelayer":
                    continue
                path = (*group.path, name) if group else (name,)
                layer = MapLayer(
                    path, group, entry.text("class"), self._project.of_map_or_layer(entry)
                )
                self.layers.append(layer)
                offset = base[0] + entry.number("offsetx"), base[1] + entry.number("offsety")
                if kind == "tilelayer":
                    layer.chunks.extend(self._read_chunks(entry, offset))
                elif kind == "objectgroup":
                    self.budget.objects.add(len(objects := entry.children("objects")))
                    layer.objects.extend(self._objects.read(each, offset) for each in objects)
                elif kind != "group":
                    raise ValueError(f"its type, {quote(kind)}, is unknown.")
            if kind == "group":
                self._read_layers(entry, layer, offset, deeper(depth))

    def _read_chunks(self, layer: Fields, offset: Point) -> Iterator[Chunk]:
        # Tiles that are drawn off the grid count for the cells that they mostly cover.
        x = layer.whole("x") + round(offset[0] / self._cell_size[0])
        y = layer.whole("y") + round(offset[1] / self._cell_size[1])
        chunks = layer.children("chunks")
        places = [(chunk, x + chunk.whole("x"), y + chunk.whole("y")) for chunk in chunks]
        if not chunks and (layer.get("data", "") or not self._infinite):
            places = [(layer, x, y)]
        sizes = [(c.whole("width", None, 0), c.whole("height", None, 0)) for c, _, _ in places]
        self.budget.tiles.add(sum(max(width * height, _LEAST_CHUNK) for width, height in sizes))
        packing = layer.text("encoding"), layer.text("compression")
        for (chunk, left, top), (width, height) in zip(places, sizes, strict=True):
            check_size(width, height)
            gids = unpack(chunk.get("data"), *packing, width * height)
            if gids.any():
                yield Chunk(left, top, gids.reshape(height, width).T)

    def _fit_to_contents(self) -> None:
        """The least rectangle with every tile and object, however the editor cut its chunks."""
        corners: list[Point] = []
        for layer in self.layers:
            for chunk in layer.chunks:
                xs, ys = (np.flatnonzero(chunk.gids.any(axis)).tolist() for axis in (1, 0))
                corners.append((chunk.x + xs[0], chunk.y + ys[0]))
                corners.append((chunk.x + xs[-1] + 1, chunk.y + ys[-1] + 1))
            for figure in (placed.figure for placed in layer.objects):
                corners += figure.outline()
                # A place to spawn at or walk to needs its whole cell, even if it is on an edge.
                stops = figure.outline() if figure.shape == "polyline" else [figure.position()]
                corners += [(math.floor(x) + 1, math.floor(y) + 1) for x, y in stops]
        axes = list(zip(*corners or [(0, 0), (1, 1)], strict=True))
        left, top = (math.floor(min(axis)) for axis in axes)
        right, bottom = (math.ceil(max(axis)) for axis in axes)
        self.origin, self.size = (left, top), (right - left, bottom - top)
        with within(f"its tiles and objects reach from {left, top} to {right - 1, bottom - 1}"):
            check_size(*self.size)


# The tiles of a layer: numbers, CSV, or base64 with any of Tiled's compressions.


def unpack(data: object, encoding: str, compression: str, count: int) -> NDArray[np.uint32]:
    """Exactly `count` gids, row by row, without their flip bits."""
    if encoding not in ("", "csv", "base64"):
        raise ValueError(f"the encoding {quote(encoding)} is unknown. Use csv or base64.")
    if encoding == "base64" and isinstance(data, str):
        gids = _from_base64(data, compression, count)
    else:
        gids = _from_numbers(data, count)
    return gids & np.uint32(GID_MASK)


def _check_count(found: int, count: int) -> None:
    if found != count:
        amount = "more" if found > count else f"{found:,}"
        raise ValueError(f"its size calls for {count:,} tiles, but its data holds {amount}.")


def _from_numbers(data: object, count: int) -> NDArray[np.uint32]:
    if isinstance(data, str):
        data = data.removesuffix(",").split(",", count) if data else []
    if not isinstance(data, list):
        raise ValueError(f"its data is {quote(data)}, not a list of tiles.")
    _check_count(len(data), count)
    try:
        numbers = np.asarray(array.array("d", map(float, data)))
    except (OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"a tile is not a number ({error!s:.100}).") from None
    if not (valid := (abs(numbers) < MAX_NUMBER) & (numbers == numbers.round())).all():
        raise ValueError(f"{quote(data[valid.argmin()])} is not the number of a tile.")
    # Some tools write a flipped tile as a negative number, with the same 32 bits.
    return numbers.astype(np.int64).astype(np.uint32)


def _from_base64(text: str, compression: str, count: int) -> NDArray[np.uint32]:
    try:
        data = base64.b64decode(text)
    except ValueError:
        raise ValueError("its data is not valid base64.") from None
    if compression:
        data = _decompress(data, compression, 4 * count)
    _check_count(len(data) // 4 if len(data) <= 4 * count else count + 1, count)
    return np.frombuffer(data, "<u4")


def _decompress(data: bytes, compression: str, size: int) -> bytes:
    """Stops one byte past `size`, however much the data would give."""
    if compression == "zstd":
        module = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
        zstd = import_extra(module, "maps", "A map packed with Zstandard")
        stream, failure = zstd.ZstdDecompressor(), zstd.ZstdError
    elif compression in ("zlib", "gzip"):
        stream, failure = zlib.decompressobj(32 + zlib.MAX_WBITS), zlib.error  # either header
    else:
        raise ValueError(
            f"the compression {quote(compression)} is unknown. Use zlib, gzip or zstd."
        )
    try:
        unpacked: bytes = stream.decompress(data, size + 1)
    except failure as error:
        raise ValueError(f"its {compression} data is damaged ({error}).") from None
    if len(unpacked) <= size and not stream.eof:
        raise ValueError(f"its {compression} data is cut short.")
    return unpacked
