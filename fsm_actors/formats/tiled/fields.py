"""Checked access to a parsed file, and how much a map with its tilesets and templates may ask for.

XML has only text, so a number may come as text or as a number.
"""

from __future__ import annotations

import contextlib
import math
import reprlib
from collections.abc import Iterator
from typing import Any

MAX_DEPTH = 32
MAX_NUMBER = 2**32  # in pixels or tiles; Tiled itself counts in 32 bits
# A gid is a tile's number among all of a map's tilesets, or 0 for no tile. Its top four bits say
# how it is flipped or turned.
GID_MASK = 0x0FFFFFFF


class Allowance:
    def __init__(self, most: int, what: str) -> None:
        self._left = most
        self._refusal = f"the map has over {most:,} {what}, which is the limit."

    def spend(self, amount: int) -> None:
        """Call it before the work, so that a refusal is quick."""
        self._left -= amount
        if self._left < 0:
            raise ValueError(self._refusal)


class Budget:
    def __init__(self) -> None:
        self.bytes = Allowance(64 * 2**20, "bytes in its files")
        self.tiles = Allowance(2**25, "tiles in all its layers, once unpacked")
        self.parts = Allowance(2_000_000, "elements, properties and points")
        self.layers = Allowance(10_000, "layers")
        self.objects = Allowance(100_000, "objects")
        self.drawing = Allowance(2**26, "cells under the shapes of its walls")


def deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise ValueError(f"groups or properties are nested over {MAX_DEPTH} deep, the limit.")
    return depth + 1


_quoter = reprlib.Repr()
_quoter.maxstring, _quoter.maxlevel = 100, 2
quote = _quoter.repr


@contextlib.contextmanager
def within(place: str) -> Iterator[None]:
    """Puts the place in front of an error's message."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def as_number(value: object) -> float:
    """NaN for what is no number."""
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
        """Of a tile or an object. Tiled 1.9 alone calls the field "class"."""
        return self.text("type") or self.text("class")
