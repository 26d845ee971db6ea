"""Packs the rows of a room's log, and folds them back into a save, without the game's code.

A row begins with its `Header` as a line of JSON. Then comes a line for each actor that is written
whole, and last a line of *changes*, which `tracker.py` describes. A snapshot compresses all but the
header.
"""

from __future__ import annotations

import base64
import datetime
import json
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from ..values.errors import SaveError, reading
from ..values.files import Document, header_of, to_json
from ..world.saving import KIND

_ONLY_FLOATS = frozenset({float})


class Row(NamedTuple):
    number: int
    snapshot: bool  # whether this row holds the whole room
    body: bytes


class Header(NamedTuple):
    base: int  # the number of the earliest row that this one needs
    tick: int
    actors: int
    time: float  # in seconds since 1970
    checksum: int  # of the rest of the row

    @property
    def updated(self) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(self.time, datetime.UTC)


def header_in(body: bytes) -> Header | None:
    """The row's header, or None for a row of schema 1."""
    return Header(**json.loads(body.partition(b"\n")[0])) if body[:1] == b"{" else None


def pack(header: Header, content: bytes) -> bytes:
    fields = header._replace(checksum=zlib.crc32(content))._asdict()
    return b"%b\n%b" % (to_json(fields).encode(), content)


def pack_patches(columns: dict[Any, list[Any]], generators: list[int]) -> Document:
    """The changed values and generator states, as parts of a row's changes.

    `columns` has, for each path into an actor's tree, alternating ids and values. A patch is a
    path, the ids (None if the same as in the previous patch) and the values. `generators` repeats
    an id and the two halves of a generator's state.
    """
    patches, earlier = [], None
    for path, column in columns.items():
        ids, trees = column[::2], column[1::2]
        # Floats are packed as bytes, since printing them would take most of a commit.
        are_floats = len(trees) > 2 and _ONLY_FLOATS.issuperset(map(type, trees))
        patches.append(
            [path, None if ids == earlier else ids, _text("d", trees) if are_floats else trees]
        )
        earlier = ids
    halves = [_text("Q", generators[n::3]) for n in (1, 2)]
    states = [generators[::3], *halves] if generators else []
    return {name: part for name, part in [("patches", patches), ("generators", states)] if part}


def _text(kind: str, numbers: list[Any]) -> str:
    return base64.b64encode(struct.pack(f"<{len(numbers)}{kind}", *numbers)).decode()


def _numbers(kind: str, text: str) -> Sequence[Any]:
    packed = base64.b64decode(text)
    return struct.unpack(f"<{len(packed) // struct.calcsize(kind)}{kind}", packed)


def fold(rows: list[Row]) -> Iterator[Document | None]:
    """Rebuild the room as a save, which is yielded last. Each None before is a place to pause."""
    last = header_in(rows[-1].body)
    assert last is not None
    needed = [row for row in rows if row.number >= last.base]
    if [row.number for row in needed] != list(range(last.base, rows[-1].number + 1)):
        raise SaveError("it is damaged; rows of its log are missing.")
    room = _Room()
    for row in needed:
        with reading(f"row {row.number}"):
            room.apply(row.number, *_lines_in(row))
        yield None
    with reading("its log"):
        yield from room.put_actors_together()
        yield room.as_save(last.tick)


def _lines_in(row: Row) -> list[bytes]:
    header, content = header_in(row.body), row.body.partition(b"\n")[2]
    if header is None or header.checksum != zlib.crc32(content):
        raise SaveError("it is damaged; its contents do not match its checksum.")
    return (zlib.decompress(content) if row.snapshot else content).splitlines()


class _Room:
    """A room being rebuilt. Later rows replace most actors, so those are parsed only at the end."""

    def __init__(self) -> None:
        # By id: a row's number, and the actor's JSON.
        self._lines: dict[int, tuple[int, bytes]] = {}
        # By path and id: a row's number, and the value.
        self._patches: defaultdict[tuple[Any, ...], dict[int, Any]] = defaultdict(dict)
        self._generators: dict[int, tuple[int, int, int]] = {}
        self._actors: dict[int, Document] = {}
        self._latest: Document = {}  # the latest of each part that a row replaces whole
        self._charts: Document = {}
        self._watchers: dict[int, list[Document]] = {}
        self._layers: dict[str, bytearray] = {}

    def apply(self, number: int, *lines: bytes) -> None:
        changes, ids = json.loads(lines[-1]), list[int]()
        for path, own_ids, column in changes.pop("patches", ()):
            ids, trees = own_ids or ids, _numbers("d", column) if type(column) is str else column
            self._patches[tuple(path)].update(zip(ids, zip(repeat(number), trees), strict=True))
        if "generators" in changes:
            ids, highs, lows = changes.pop("generators")
            states = zip(repeat(number), _numbers("Q", highs), _numbers("Q", lows))
            self._generators.update(zip(ids, states, strict=True))
        for who in changes.pop("gone", ()):
            self._lines.pop(who, None)
        for line in lines[:-1]:  # Each begins {"id":{"$id":"7"}
            self._lines[int(line.split(b'"', 6)[5], 0)] = number, line
        self._charts |= changes.pop("charts", {})
        self._watchers |= dict(changes.pop("watchers", ()))
        if "world" in changes:
            self._latest.pop("doors", None)
            layers = changes["world"].get("map", {}).get("layers", {})
            for name, array in layers.get("$dict") or layers.items():
                self._layers[name] = bytearray(base64.b64decode(array["$array"]["data"]))
        for name, places, values in changes.pop("layers", ()):
            self._patch_layer(name, places, base64.b64decode(values))
        self._latest |= changes

    def put_actors_together(self) -> Iterator[None]:
        for who in sorted(self._lines):
            written, line = self._lines[who]
            self._actors[who] = tree = json.loads(line)
            if (state := self._generators.get(who)) and state[0] > written:
                tree["random"] = {"$int": hex(state[1] << 64 | state[2])}
            yield
        for (*way, last), column in self._patches.items():
            for who, (number, value) in column.items():
                if who in self._lines and number > self._lines[who][0]:
                    tree = self._actors[who]
                    for key in way:  # Only an actor's first cooldown has no place yet.
                        tree = tree.setdefault(key, {}) if way == ["cooldowns"] else tree[key]
                    tree[last] = value
            yield

    def _patch_layer(self, name: str, places: str | None, values: bytes) -> None:
        if places is None:
            self._layers[name][:] = values
            return
        cells, new = memoryview(self._layers[name]).cast("Q"), memoryview(values).cast("Q")
        for at, value in zip(_numbers("I", places), new, strict=True):
            cells[at] = value

    def as_save(self, tick: int) -> Document:
        latest, actors = self._latest, self._actors
        world = latest["world"] | {"tick": tick, "spawned": latest["spawned"]}
        world |= {"ended": latest["ended"]} if "ended" in latest else {}
        if (saved_map := world.get("map")) is not None:
            saved_map["doors"] = latest.get("doors", saved_map["doors"])
            layers = saved_map["layers"]
            for name, array in layers.get("$dict") or layers.items():
                array["$array"]["data"] = base64.b64encode(self._layers[name]).decode()
        watchers = self._watchers.items()
        parts = {"mail": latest["mail"], "new_watches": latest["new_watches"], "watchers": watchers}
        for part, lists in parts.items():
            for who, items in lists:
                if items and who in actors:
                    actors[who][part] = items
        in_use = sorted({tree["chart"] for tree in actors.values() if "reason" not in tree})
        return header_of(KIND) | {
            "metadata": latest["metadata"],
            "world": world,
            "charts": {name: self._charts[name] for name in in_use},
            "actors": list(actors.values()),
        }
