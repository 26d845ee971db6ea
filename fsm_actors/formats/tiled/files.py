"""Reads a map, a tileset or a template, in either format, as Tiled's JSON has it."""

import contextlib
import glob
import json
import os
import posixpath
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ...values.file_kinds import other_kind
from .fields import MAX_DEPTH, Budget, Fields, deeper

# Byte order marks, white space, and the zeros of wide encodings.
_BEFORE_THE_START = b"\xef\xbb\xbf\xfe\xff\0 \t\r\n"
_TELLTALES = {"map": "layers", "template": "object", "tileset": "tilewidth"}


class Files:
    """Those of one map. Each is named by its path from the map's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.budget = Budget()
        self.hashes: dict[Path, int] = {}  # of the contents of those that were read

    def exists(self, name: str) -> bool:
        """Not for a pipe or a device, since reading one might never end."""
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
                self.budget.bytes.spend(len(block))
                blocks.append(block)
        data = b"".join(blocks)
        self.hashes[path.absolute()] = hash(data)
        try:
            return self._parse(data, kind)
        except ValueError:
            if other := other_kind(data, "a Tiled map", f"a Tiled {kind}"):
                raise ValueError(other) from None
            raise

    def _parse(self, data: bytes, kind: str) -> Fields:
        # By content, as both formats go by several suffixes.
        start = data.lstrip(_BEFORE_THE_START)[:1]
        if start == b"<":
            self.budget.parts.spend(data.count(b"<"))
            fields = Fields(from_xml(data, self.budget), "the file")
        elif start == b"{":
            self.budget.parts.spend(data.count(b"{") + data.count(b"["))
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
        """In the map's folder, or else in the nearest one above it that has any."""
        folder = self._folder.resolve()
        for steps, above in enumerate([folder, *folder.parents]):
            # `glob` skips hidden files, such as the twins that macOS leaves on a foreign disk.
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
    except RecursionError:
        raise ValueError(f"it is nested over {MAX_DEPTH} deep, the limit.") from None
    except ValueError as error:
        raise ValueError(f"it is not valid JSON: {error}.") from None


# XML in the shape of Tiled's JSON. Values stay text, and are checked later.


_LAYERS = {"layer": "tilelayer", "objectgroup": "objectgroup", "group": "group"}

Tree = dict[str, Any]


def from_xml(data: bytes, budget: Budget) -> Tree:
    root = _parse(data)
    tilesets = [_tileset(child, budget) for child in root.findall("tileset")]
    if root.tag == "map":
        tree = _common(root) | {"tilesets": tilesets, "layers": _layers(root, budget, 0)}
    elif root.tag == "template":
        objects = [_object(child, budget) for child in root.findall("object")]
        tree = {"tileset": next(iter(tilesets), None), "object": next(iter(objects), None)}
    elif root.tag == "objecttypes":  # where classes were kept before Tiled 1.9
        return {"type": "project", "propertyTypes": [_class(child) for child in root]}
    else:
        tree = _tileset(root, budget)
    return tree | {"type": root.tag}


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


def _common(element: Element) -> Tree:
    return {**element.attrib, "properties": _properties(element, 0)}


def _properties(owner: Element, depth: int) -> list[Tree]:
    groups = owner.findall("properties")
    return [_property(child, depth) for group in groups for child in group.findall("property")]


def _property(element: Element, depth: int) -> Tree:
    tree: Tree = {"value": element.text or "", **element.attrib}  # several lines go in the text
    if element.get("type") == "class":
        return tree | {"value": None, "properties": _properties(element, deeper(depth))}
    if element.get("type") == "list":
        tree["value"] = [_property(item, deeper(depth)) for item in element.findall("item")]
    return tree


def _class(element: Element) -> Tree:
    members = [child.attrib | {"value": child.get("default")} for child in element]
    return {"type": "class", "name": element.get("name"), "members": members}


def _tileset(element: Element, budget: Budget) -> Tree:
    offset = element.find("tileoffset")
    return {
        **element.attrib,
        "tileoffset": None if offset is None else offset.attrib,
        "tiles": [_tile(child, budget) for child in element.findall("tile")],
    }


def _tile(element: Element, budget: Budget) -> Tree:
    tree = _common(element)
    if (image := element.find("image")) is not None:
        tree |= {"imagewidth": image.get("width"), "imageheight": image.get("height")}
    if (shapes := element.find("objectgroup")) is not None:
        tree["objectgroup"] = {
            "objects": [_object(shape, budget) for shape in shapes.findall("object")]
        }
    return tree


def _layers(parent: Element, budget: Budget, depth: int) -> list[Tree]:
    layers = []
    for element in parent:
        if element.tag not in _LAYERS:
            continue
        layer = _common(element) | {"type": _LAYERS[element.tag]}
        if element.tag == "group":
            layer["layers"] = _layers(element, budget, deeper(depth))
        elif element.tag == "objectgroup":
            layer["objects"] = [_object(child, budget) for child in element.findall("object")]
        elif (data := element.find("data")) is not None:
            layer |= {"encoding": data.get("encoding"), "compression": data.get("compression")}
            layer["data"] = _tiles(data, layer)
            layer["chunks"] = [c.attrib | {"data": _tiles(c, layer)} for c in data.findall("chunk")]
        layers.append(layer)
    return layers


def _tiles(element: Element, layer: Tree) -> str:
    if layer["encoding"]:
        return (element.text or "").strip()
    return ",".join(tile.get("gid", "0") for tile in element.findall("tile"))


def _object(element: Element, budget: Budget) -> Tree:
    tree = _common(element)
    for child in element:
        if child.tag in ("polygon", "polyline"):
            points = child.get("points", "")
            budget.parts.spend(points.count(" "))
            pairs = (point.partition(",") for point in points.split())
            tree[child.tag] = [{"x": x, "y": y} for x, _, y in pairs]
        elif child.tag in ("ellipse", "capsule", "point", "text"):
            tree[child.tag] = True
    return tree
