"""What tilesets say about their tiles. No image is opened."""

from __future__ import annotations

import bisect
import functools
import itertools
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from .fields import GID_MASK, Fields, quote, within
from .files import Files, follow
from .properties import PropertyReader

# The point of a tile object that its position gives, as fractions of its width and height.
_ANCHORS = {
    "unspecified": (0, 1),
    "topleft": (0, 0),
    "top": (0.5, 0),
    "topright": (1, 0),
    "left": (0, 0.5),
    "center": (0.5, 0.5),
    "right": (1, 0.5),
    "bottomleft": (0, 1),
    "bottom": (0.5, 1),
    "bottomright": (1, 1),
}


@attrs.frozen
class Tile:
    size: tuple[float, float] = (0, 0)  # in pixels
    type: str = ""
    properties: dict[str, Any] = attrs.Factory(dict)  # over the defaults of its class
    own_properties: dict[str, Any] = attrs.Factory(dict)
    collision_shapes: list[Fields] = attrs.Factory(list)


@attrs.frozen
class Tileset:
    tile_size: tuple[float, float] = (0, 0)
    anchor: tuple[float, float] = _ANCHORS["unspecified"]
    offset: tuple[float, float] = (0, 0)
    tiles: dict[int, Tile] = attrs.Factory(dict)  # only those that it says something about
    # The name of its file, if that is not there. It is an error only once a tile is asked about.
    missing: str = ""


class Tilesets:
    """Those of one map or template, which number their tiles in one sequence of gids."""

    def __init__(
        self,
        entries: list[Fields],
        holder: str,
        files: Files,
        reader: PropertyReader,
        cache: dict[str, Tileset],
    ):
        by_first_gid = {}
        for entry in entries:
            name = follow(entry.text("source"), holder)
            with within(f"tileset {quote(name or entry.text('name'))}"):
                if name and name not in cache:
                    cache[name] = _read_file(name, files, reader)
                tileset = cache[name] if name else _read(entry, holder, reader)
                if (first_gid := entry.whole("firstgid", 1, least=1)) > GID_MASK:
                    raise ValueError(f"'firstgid' is {first_gid}, which no tile can have.")
                by_first_gid[first_gid] = tileset
        self._first_gids = sorted(by_first_gid)
        self._tilesets = [by_first_gid[gid] for gid in self._first_gids]
        self._starts = np.array(self._first_gids, np.uint32)
        self._files, self._reader, self._cache = files, reader, cache

    def for_template(self, entries: list[Fields], name: str) -> Tilesets:
        """A template numbers its tiles afresh, but mostly shares the map's files."""
        return Tilesets(entries, name, self._files, self._reader, self._cache)

    def find(self, gid: int) -> tuple[Tileset, Tile]:
        if (index := bisect.bisect_right(self._first_gids, gid) - 1) < 0:
            raise ValueError(f"tile {gid} is in no tileset.")
        tileset = self._tilesets[index]
        if tileset.missing:
            raise ValueError(f"there is no file for the tileset {quote(tileset.missing)}.")
        return tileset, tileset.tiles.get(gid - self._first_gids[index]) or Tile(tileset.tile_size)

    def described(self) -> dict[int, Tile]:
        """By gid, the tiles that their tilesets say something about."""
        tiles: dict[int, Tile] = {}
        spans = itertools.pairwise([*self._first_gids, GID_MASK + 1])
        for (first, end), tileset in zip(spans, self._tilesets, strict=True):
            parts = sum(1 + len(tile.properties) for tile in tileset.tiles.values())
            self._files.budget.parts.spend(parts)
            tiles |= {first + id: tile for id, tile in tileset.tiles.items() if first + id < end}
        return tiles

    @functools.cached_property
    def missing(self) -> set[str]:
        """The names of the files that are not there."""
        return {tileset.missing for tileset in self._tilesets if tileset.missing}

    def check_present(self, gids: NDArray[np.uint32]) -> None:
        """Refuses tiles whose properties cannot be known, for want of their tileset's file."""
        if self.missing:
            for count in np.unique(self._starts.searchsorted(gids, "right")).tolist():
                if count:  # of the tilesets that start at or before the tile
                    self.find(self._first_gids[count - 1])


def _read_file(name: str, files: Files, reader: PropertyReader) -> Tileset:
    if name.startswith(":/"):  # built into the editor, for its automapping rules
        return Tileset()
    if not files.exists(name):
        return Tileset(missing=name)
    return _read(files.read_linked(name, "tileset"), name, reader)


def _read(tileset: Fields, file: str, reader: PropertyReader) -> Tileset:
    size = tileset.number("tilewidth"), tileset.number("tileheight")
    alignment = tileset.text("objectalignment") or "unspecified"
    if alignment not in _ANCHORS:
        raise ValueError(f"the object alignment {quote(alignment)} is unknown.")
    tiles = {}
    for tile in _tile_entries(tileset):
        id = tile.whole("id", None, least=0)
        with within(f"tile {id}"):
            # In a collection of images, each tile is an image of its own, or a part of one.
            width = tile.number("width") or tile.number("imagewidth") or size[0]
            height = tile.number("height") or tile.number("imageheight") or size[1]
            shapes, own = tile.child("objectgroup").children("objects"), reader.own(tile, file)
            properties = reader.defaults(tile.class_name()) | own
            tiles[id] = Tile((width, height), tile.class_name(), properties, own, shapes)
    offset = tileset.child("tileoffset")
    return Tileset(size, _ANCHORS[alignment], (offset.number("x"), offset.number("y")), tiles)


def _tile_entries(tileset: Fields) -> list[Fields]:
    if isinstance(tileset.raw.get("tiles"), list):
        return tileset.children("tiles")
    # Before Tiled 1.2, JSON kept these in three tables, by the tile's id.
    tiles, values, types = map(tileset.child, ("tiles", "tileproperties", "tilepropertytypes"))
    return [
        Fields(
            {"id": id, "properties": values.raw.get(id), "propertytypes": types.raw.get(id)}
            | tiles.child(id).raw,
            "a tile",
        )
        for id in tiles.raw | values.raw
    ]
