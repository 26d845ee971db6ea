"""Reads a map, a tileset or a template, in either format, as Tiled's JSON has it."""

import json
import posixpath
from pathlib import Path, PureWindowsPath

from .fields import Fields
from .limits import MAX_DEPTH, Budget
from .tmx import from_xml

# Byte order marks, white space, and the zeros of wide encodings.
_BEFORE_THE_START = b"\xef\xbb\xbf\xfe\xff\0 \t\r\n"
_TELLTALES = {"map": "layers", "template": "object", "tileset": "tilewidth"}


class Files:
    """Those of one map. Each is named by its path from the map's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.budget = Budget()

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
        with (self._folder / name).open("rb") as file:
            while block := file.read(2**20):
                self.budget.bytes.spend(len(block))
                blocks.append(block)
        data = b"".join(blocks)
        # By content, as both formats go by several suffixes.
        start = data.lstrip(_BEFORE_THE_START)[:1]
        if start == b"<":
            self.budget.parts.spend(data.count(b"<"))
            fields = Fields(from_xml(data, self.budget), "the file")
        elif start == b"{":
            self.budget.parts.spend(data.count(b"{") + data.count(b"["))
            fields = Fields(_from_json(data), "the file")
        else:
            what = "neither XML nor JSON" if start else "empty"
            raise ValueError(f"the file is {what}. Save the {kind} from Tiled in one of those.")
        # Before Tiled 1.0, JSON did not say what it held.
        found = fields.text("type") or next((k for k, f in _TELLTALES.items() if f in fields), "")
        if found != kind:
            actual = f", but a {found}" if found in _TELLTALES else ""
            raise ValueError(f"it is not a Tiled {kind}{actual}.")
        return fields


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
