"""What a map takes from its tilesets and its project: tiles, and typed custom properties.

A map holds only the values that the designer has changed. The defaults of classes are in the
project's file. No image is opened.
"""

from __future__ import annotations

import bisect
import itertools
import math
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from ...maps.level import Properties
from .files import GID_MASK, Fields, Files, as_flag, as_number, deeper, follow, quote, within

# The point of a tile object that its position gives, as fractions of its width and height.
_ANCHORS = {
    row + column or "center": (x, y)
    for row, y in (("top", 0), ("", 0.5), ("bottom", 1))
    for column, x in (("left", 0), ("", 0.5), ("right", 1))
} | {"unspecified": (0, 1)}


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
    tiles: dict[int, Tile] = attrs.Factory(dict)  # only the tiles that have an entry
    # The name of its file, if that is missing. It is an error only when a tile of it is needed.
    missing: str = ""


class Project:
    """The classes and tilesets that a map and its templates share.

    A method's `file` is the file that holds the properties. Paths in them are relative to it.
    """

    def __init__(self, files: Files, project: str | None) -> None:
        self.files = files
        self._tilesets: dict[str, Tileset] = {}
        self._project = ""
        self._classes: dict[str, dict[str, Fields]] = {}  # the members of each, by name
        self._defaults: dict[str, dict[str, Any]] = {}
        for name in files.nearest_projects() if project is None else [project]:
            with within(f"project {quote(name)}"):
                classes = self._read_classes(name)
            if self._classes and classes and _raw(classes) != _raw(self._classes):
                raise ValueError(
                    f"the projects {quote(self._project)} and {quote(name)} have different "
                    "classes. Name the map's own in project=."
                )
            if classes:
                self._project, self._classes = name, classes

    def _read_classes(self, name: str) -> dict[str, dict[str, Fields]]:
        project = self.files.read_linked(name, "project")
        types = project.children("propertyTypes")
        # Tiled names this file before it has written it.
        if self.files.exists(older := follow(project.text("objectTypesFile"), name)):
            with within(f"object types {quote(older)}"):
                types += self.files.read_linked(older, "project").children("propertyTypes")
        return {
            each.text("name"): {member.text("name"): member for member in each.children("members")}
            for each in types
            if each.text("type") == "class"
        }

    def tileset(self, name: str) -> Tileset:
        # A name that starts with :/ is built into the editor, for its automapping rules.
        if name not in self._tilesets and self.files.exists(name):
            self._tilesets[name] = _read(self.files.read_linked(name, "tileset"), name, self)
        return self._tilesets.get(name) or Tileset(missing="" if name.startswith(":/") else name)

    def defaults(self, class_name: str, depth: int = 0) -> dict[str, Any]:
        if class_name not in self._defaults:
            with within(f"class {quote(class_name)} in {quote(self._project)}"):
                members = list(self._classes.get(class_name, {}).values())
                self._defaults[class_name] = self._values(members, self._project, depth)
        self.files.budget.parts.add(len(self._defaults[class_name]))
        return self._defaults[class_name]

    def own(self, owner: Fields, file: str, depth: int = 0) -> dict[str, Any]:
        """The owner's own properties, without the defaults of its class."""
        if isinstance(by_name := owner.get("properties", []), dict):  # JSON before Tiled 1.2
            types = owner.child("propertytypes")
            entries = [
                Fields({"name": name, "type": types.text(name), "value": value}, "a property")
                for name, value in by_name.items()
            ]
        else:
            entries = owner.children("properties")
        return self._values(entries, file, depth)

    def of_map_or_layer(self, owner: Fields) -> dict[str, Any]:
        return self.defaults(owner.text("class")) | self.own(owner, "")

    def _values(self, entries: list[Fields], file: str, depth: int) -> dict[str, Any]:
        values = {}
        for entry in entries:
            name = entry.text("name", None)
            with within(f"property {quote(name)}"):
                values[name] = self._typed(entry, file, depth)
        return values

    def _typed(self, entry: Fields, file: str, depth: int) -> Any:
        value = entry.get("value", "")
        match kind := entry.text("type"):
            case "bool":
                return as_flag(value or False)
            case "int" | "object" | "float":
                number = as_number(value or 0)
                if math.isnan(number) or not (kind == "float" or number.is_integer()):
                    raise ValueError(f"{quote(value)} is not of its type, {kind}.")
                return number if kind == "float" else int(number)
            case "file":
                return follow(entry.text("value"), file)
            case "class" if isinstance(value, dict) or not value:
                return self._instance(entry, value or {}, file, deeper(depth))
        return self._frozen(value, file, depth)

    def _instance(self, entry: Fields, bare: dict[str, Any], file: str, depth: int) -> Properties:
        """XML gives each member its type. JSON has `bare` values, whose types are in the class."""
        name = entry.text("propertytype") or entry.text("propertyType")
        members = self._classes.get(name, {})
        entries = [
            Fields((members[key].raw if key in members else {}) | {"name": key, "value": value}, "")
            for key, value in bare.items()
        ]
        given = self._values(entries, file, depth) | self.own(entry, file, depth)
        return Properties.of(self.defaults(name, depth) | given)

    def _frozen(self, value: object, file: str, depth: int) -> Any:
        """An immutable copy of an untyped value. The items of a list may have types."""
        if isinstance(value, dict):
            items = value.items()
            return Properties.of({k: self._frozen(item, file, deeper(depth)) for k, item in items})
        if isinstance(value, list):
            return tuple(
                self._typed(Fields(item, "an item"), file, deeper(depth))
                if isinstance(item, dict) and "value" in item
                else self._frozen(item, file, deeper(depth))
                for item in value
            )
        return value


def _raw(classes: dict[str, dict[str, Fields]]) -> object:
    return {name: [member.raw for member in members.values()] for name, members in classes.items()}


class Tilesets:
    """The tilesets of one map or template, which number their tiles in one sequence of gids."""

    def __init__(self, entries: list[Fields], holder: str, project: Project) -> None:
        by_first_gid = {}
        for entry in entries:
            name = follow(entry.text("source"), holder)
            with within(f"tileset {quote(name or entry.text('name'))}"):
                tileset = project.tileset(name) if name else _read(entry, holder, project)
                if (first_gid := entry.whole("firstgid", 1, least=1)) > GID_MASK:
                    raise ValueError(f"'firstgid' is {first_gid}, which no tile can have.")
                by_first_gid[first_gid] = tileset
        self._first_gids = sorted(by_first_gid)
        self._tilesets = [by_first_gid[gid] for gid in self._first_gids]
        self._starts = np.array(self._first_gids, np.uint32)
        self._budget = project.files.budget
        self.missing = {tileset.missing for tileset in self._tilesets if tileset.missing}

    def find(self, gid: int) -> tuple[Tileset, Tile]:
        if (index := bisect.bisect_right(self._first_gids, gid) - 1) < 0:
            raise ValueError(f"tile {gid} is in no tileset.")
        tileset = self._tilesets[index]
        if tileset.missing:
            raise ValueError(f"there is no file for the tileset {quote(tileset.missing)}.")
        return tileset, tileset.tiles.get(gid - self._first_gids[index]) or Tile(tileset.tile_size)

    def described(self) -> dict[int, Tile]:
        """The tiles that have an entry in their tileset, by gid."""
        tiles: dict[int, Tile] = {}
        spans = itertools.pairwise([*self._first_gids, GID_MASK + 1])
        for (first, end), tileset in zip(spans, self._tilesets, strict=True):
            parts = sum(1 + len(tile.properties) for tile in tileset.tiles.values())
            self._budget.parts.add(parts)
            tiles |= {first + id: tile for id, tile in tileset.tiles.items() if first + id < end}
        return tiles

    def check_present(self, gids: NDArray[np.uint32]) -> None:
        """Raises `ValueError` if one of the tiles is from a tileset whose file is missing."""
        if self.missing:
            for count in np.unique(self._starts.searchsorted(gids, "right")).tolist():
                if count:  # of the tilesets that start at or before the tile
                    self.find(self._first_gids[count - 1])


def _read(tileset: Fields, file: str, project: Project) -> Tileset:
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
            shapes, own = tile.child("objectgroup").children("objects"), project.own(tile, file)
            properties = project.defaults(tile.class_name()) | own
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
