"""Reads a map, a tileset or a template, in either format, as checked fields of Tiled's JSON."""

from __future__ import annotations

import contextlib
import glob
import json
import math
import os
import posixpath
import reprlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ...values.file_kinds import other_kind
from ..limits import Tally, TooMuch

MAX_DEPTH = 32
_TOO_DEEP = f"groups or properties are nested over {MAX_DEPTH} deep, the limit."
MAX_NUMBER = 2**32  # in pixels or tiles; Tiled itself counts in 32 bits
# A gid is a tile's number among all of a map's tilesets, or 0 for no tile. Its top four bits say
# how it is flipped or turned.
GID_MASK = 0x0FFFFFFF


class Budget:
    """The limits for one map, together with its tilesets, templates and project."""

    def __init__(self) -> None:
        self.bytes = Tally(64 * 2**20, "bytes in its files", "map")
        self.tiles = Tally(2**25, "tiles in all its layers, once unpacked", "map")
        self.parts = Tally(2_000_000, "elements, properties and points", "map")
        self.layers = Tally(10_000, "layers", "map")
        self.objects = Tally(100_000, "objects", "map")
        self.drawing = Tally(2**26, "cells under the shapes of its walls", "map")


def deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    return depth + 1


_quoter = reprlib.Repr()
_quoter.maxstring, _quoter.maxlevel = 100, 2
quote = _quoter.repr


@contextlib.contextmanager
def within(place: str) -> Iterator[None]:
    """Puts the place in front of an error's message, and makes a passed limit a `ValueError`."""
    try:
        yield
    except (ValueError, TooMuch) as error:
        raise ValueError(f"{place}: {error}") from None


def as_number(value: object) -> float:
    """A number, which XML gives as text. NaN for anything else."""
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        with contextlib.suppress(ValueError, OverflowError):
            return float(value)
    return math.nan


def as_flag(value: object) -> bool:
    """Before Tiled 0.16 every property was text, so people wrote these in several ways."""
    if isinstance(value, int | float):
        return bool(value)
    word = value.strip().lower() if isinstance(value, str) else None
    if word not in ("true", "yes", "1", "false", "no", "0"):
        raise ValueError(f"{quote(value)} is neither true nor false.")
    return word in ("true", "yes", "1")


class Fields:
    """One JSON object. A field that is null counts as left out."""

    def __init__(self, raw: object, what: str) -> None:
        if not isinstance(raw, dict):
            raise ValueError(f"{what} is {quote(raw)}, where Tiled writes named fields.")
        self.raw: dict[str, Any] = raw

    def __contains__(self, key: str) -> bool:
        return self.raw.get(key) is not None

    def get(self, key: str, default: object = None) -> Any:
        """Without a default, the field is required."""
        if (value := self.raw.get(key)) is None and default is None:
            raise ValueError(f"{key!r} is missing.")
        return default if value is None else value

    def text(self, key: str, default: str | None = "") -> str:
        if not isinstance(value := self.get(key, default), str):
            raise ValueError(f"{key!r} is {quote(value)}, which is not text.")
        return value

    def number(self, key: str, default: float | None = 0) -> float:
        number = as_number(value := self.get(key, default))
        if not abs(number) <= MAX_NUMBER:
            raise ValueError(f"{key!r} is {quote(value)}, not a number within ±{MAX_NUMBER:,}.")
        return number

    def whole(self, key: str, default: int | None = 0, least: int | None = None) -> int:
        number = self.number(key, default)
        if not number.is_integer() or (least is not None and number < least):
            bound = "" if least is None else f" of {least} or more"
            raise ValueError(f"{key!r} is {number:g}, not a whole number{bound}.")
        return int(number)

    def child(self, key: str) -> Fields:
        # Some exporters write [] for an empty object.
        return Fields(self.raw.get(key) or {}, repr(key))

    def children(self, key: str) -> list[Fields]:
        if not isinstance(items := self.raw.get(key) or [], list):
            raise ValueError(f"{key!r} is {quote(items)}, which is not a list.")
        return [Fields(item, f"an item of {key!r}") for item in items]

    def class_name(self) -> str:
        """The class of a tile or an object. Only Tiled 1.9 calls the field "class"."""
        return self.text("type") or self.text("class")


# Byte order marks, white space, and the zeros of wide encodings.
_BEFORE_THE_START = b"\xef\xbb\xbf\xfe\xff\0 \t\r\n"
_TELLTALES = {"map": "layers", "template": "object", "tileset": "tilewidth"}


class Files:
    """The files of one map. Each is named by its path from the map's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.budget = Budget()
        self.hashes: dict[Path, int] = {}  # of each file that was read

    def exists(self, name: str) -> bool:
        """False for a pipe or a device, since reading one might never end."""
        try:
            return (self._folder / name).is_file()
        except OSError:
            return False

    def read_linked(self, name: str, kind: str) -> Fields:
        if not self.exists(name):
            raise ValueError("there is no such file.")
        try:
            return self.read(name, kind)
        except OSError as error:
            raise ValueError(f"it cannot be read: {error.strerror}.") from None

    def read(self, name: str, kind: str) -> Fields:
        blocks = []
        with (path := self._folder / name).open("rb") as file:
            while block := file.read(2**20):
                self.budget.bytes.add(len(block))
                blocks.append(block)
        data = b"".join(blocks)
        self.hashes[path.absolute()] = hash(data)
        try:
            return self._parse(data, kind)
        except RecursionError:
            raise ValueError(_TOO_DEEP) from None
        except (ValueError, TooMuch):
            if other := other_kind(data, "a Tiled map", f"a Tiled {kind}"):
                raise ValueError(other) from None
            raise

    def _parse(self, data: bytes, kind: str) -> Fields:
        # The content tells the format, since XML and JSON each go by several suffixes.
        start = data.lstrip(_BEFORE_THE_START)[:1]
        if start == b"<":
            self.budget.parts.add(data.count(b"<"))
            fields = Fields(_from_xml(data, self.budget), "the file")
        elif start == b"{":
            self.budget.parts.add(data.count(b"{") + data.count(b"["))
            fields = Fields(_from_json(data), "the file")
        elif start == b"[" and kind == "project":  # classes, as before Tiled 1.9
            types = Fields({"types": _from_json(data)}, "the file").children("types")
            classes = [t.raw | {"type": "class", "members": t.get("properties", [])} for t in types]
            fields = Fields({"propertyTypes": classes}, "the file")
        else:
            what = "neither XML nor JSON" if start else "empty"
            raise ValueError(f"the file is {what}. Save the {kind} from Tiled in one of those.")
        # A project does not say what it holds, nor did any JSON before Tiled 1.0.
        found = fields.text("type") or next((k for k, f in _TELLTALES.items() if f in fields), "")
        is_foreign = kind == "map" and not {"type", "tilewidth"} & fields.raw.keys()
        if is_foreign or (found != kind and (found or kind != "project")):
            actual = f", but a {found}" if found in _TELLTALES.keys() - {kind} else ""
            raise ValueError(f"it is not a Tiled {kind}{actual}.")
        return fields

    def name_of(self, path: Path) -> str:
        with contextlib.suppress(ValueError):  # On Windows, no way leads to another drive.
            path = Path(os.path.relpath(path.resolve(), self._folder.resolve()))
        return path.as_posix()

    def nearest_projects(self) -> list[str]:
        """The project files in the map's folder, or else in the nearest folder above it."""
        folder = self._folder.resolve()
        for steps, above in enumerate([folder, *folder.parents]):
            # `glob` skips hidden files, such as the `._name` files that macOS leaves.
            if names := sorted(glob.glob("*.tiled-project", root_dir=above)):
                return ["../" * steps + name for name in names]
        return []


def follow(link: str, holder: str) -> str:
    """The name of the file that a link in the file `holder` leads to."""
    link = link.replace("\\", "/")
    if not link or link.startswith(":/") or "://" in link or PureWindowsPath(link).drive:
        return link
    return posixpath.normpath(posixpath.join(posixpath.dirname(holder), link))


def _from_json(data: bytes) -> object:
    try:
        return json.loads(data)
    except ValueError as error:
        raise ValueError(f"it is not valid JSON: {error}.") from None


# XML in the shape of Tiled's JSON. Values stay text, and are checked later.


_LAYERS = {"layer": "tilelayer", "objectgroup": "objectgroup", "group": "group"}
# The key of the list that each kind of element goes in.
_LISTS = dict.fromkeys(_LAYERS, "layers") | {
    "tileset": "tilesets",
    "tile": "tiles",
    "object": "objects",
}
# Elements that are one field of their parent.
_SINGLES = ("tile/objectgroup", "template/tileset", "template/object", "tileset/tileoffset")

Tree = dict[str, Any]


def _from_xml(data: bytes, budget: Budget) -> Tree:
    root = _parse(data)
    if root.tag == "objecttypes":  # where classes were kept before Tiled 1.9
        return {"type": "project", "propertyTypes": [_class(child) for child in root]}
    return _tree(root, budget) | {"type": root.tag}


def _parse(data: bytes) -> Element:
    def check_doctype(name: str, system: object, public: object, has_declarations: int) -> None:
        # Early versions of Tiled wrote a bare <!DOCTYPE>. The address in it is never opened.
        if has_declarations:
            raise ValueError(
                "its <!DOCTYPE> has declarations, whose entities could grow without bound. "
                "Remove them: Tiled writes none."
            )

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = check_doctype
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(data, True)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(f"it is not valid XML: {error}.") from None
    return builder.close()


def _tree(element: Element, budget: Budget) -> Tree:
    tree: Tree = {**element.attrib, "properties": _properties(element)}
    if element.tag in _LAYERS:
        tree["type"] = _LAYERS[element.tag]
    lists = defaultdict(list)
    for child in element:
        if f"{element.tag}/{child.tag}" in _SINGLES:
            tree[child.tag] = _tree(child, budget)
        elif child.tag in _LISTS:
            lists[_LISTS[child.tag]].append(_tree(child, budget))
        elif child.tag == "image":
            tree |= {"imagewidth": child.get("width"), "imageheight": child.get("height")}
        elif child.tag == "data":
            tree |= {"encoding": child.get("encoding"), "compression": child.get("compression")}
            tree["data"] = _tiles(child, tree)
            tree["chunks"] = [c.attrib | {"data": _tiles(c, tree)} for c in child.findall("chunk")]
        elif child.tag in ("polygon", "polyline"):
            points = child.get("points", "")
            budget.parts.add(points.count(" "))
            pairs = (point.partition(",") for point in points.split())
            tree[child.tag] = [{"x": x, "y": y} for x, _, y in pairs]
        elif child.tag in ("ellipse", "capsule", "point", "text"):
            tree[child.tag] = True
    return tree | lists


def _properties(owner: Element) -> list[Tree]:
    return [
        _property(child)
        for group in owner.findall("properties")
        for child in group.findall("property")
    ]


def _property(element: Element) -> Tree:
    tree: Tree = {"value": element.text or "", **element.attrib}  # A multi-line value is the text.
    if element.get("type") == "class":
        return tree | {"value": None, "properties": _properties(element)}
    if element.get("type") == "list":
        tree["value"] = [_property(item) for item in element.findall("item")]
    return tree


def _class(element: Element) -> Tree:
    members = [child.attrib | {"value": child.get("default")} for child in element]
    return {"type": "class", "name": element.get("name"), "members": members}


def _tiles(element: Element, layer: Tree) -> str:
    if layer["encoding"]:
        return (element.text or "").strip()
    return ",".join(tile.get("gid", "0") for tile in element.findall("tile"))
