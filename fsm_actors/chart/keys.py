"""Compares state keys and tags, keeping apart the members of two `IntEnum`s with one value."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, MutableMapping
from enum import Enum
from typing import TypeVar

from .events import Key

Value = TypeVar("Value")


def same_key(one: object, other: object) -> bool:
    """Like `==`, but members of different enums differ, unless they are strings."""
    if isinstance(one, Enum) and isinstance(other, Enum) and not isinstance(one, str):
        return one is other
    return one == other


def has_key(keys: Collection[Key], key: object) -> bool:
    return key in keys and (type(key) is str or any(same_key(key, other) for other in keys))


def distinct(keys: Iterable[Key]) -> tuple[Key, ...]:
    firsts: dict[object, Key] = {}
    for key in keys:
        firsts.setdefault(_identity(key), key)
    return tuple(firsts.values())


class KeyMap(MutableMapping[Key, Value]):
    """A dict that compares its keys by `same_key`."""

    def __init__(self, items: Iterable[tuple[Key, Value]] = ()) -> None:
        self._items: dict[object, tuple[Key, Value]] = {}
        self.update(items)

    def __getitem__(self, key: Key) -> Value:
        if (item := self._items.get(_identity(key))) is None and not isinstance(key, Key):
            item = next((item for item in self._items.values() if item[0] == key), None)
        if item is None:
            raise KeyError(key)
        return item[1]

    def __setitem__(self, key: Key, value: Value) -> None:
        first, _ = self._items.get(_identity(key), (key, None))
        self._items[_identity(key)] = first, value

    def __delitem__(self, key: Key) -> None:
        del self._items[_identity(key)]

    def __iter__(self) -> Iterator[Key]:
        return (key for key, _ in self._items.values())

    def __len__(self) -> int:
        return len(self._items)


def _identity(key: object) -> object:
    return key if isinstance(key, str) else (type(key), key)
