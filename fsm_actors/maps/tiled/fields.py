"""Checked access to a parsed file. XML has only text, so a number may come as either."""

from __future__ import annotations

import contextlib
import math
import reprlib
from collections.abc import Iterator
from typing import Any

from .limits import MAX_NUMBER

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
