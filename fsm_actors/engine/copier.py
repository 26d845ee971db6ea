"""Deep copies of users' values, for forks.

It differs from `copy.deepcopy` in two ways. It is several times quicker on ordinary objects. And
what is immutable all the way down is not copied, so `me.data.kind is WOLF` holds in a fork too.
Whatever has its own way of being copied or pickled is left to `copy.deepcopy`.
"""

from __future__ import annotations

import copy
import functools
import operator
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from enum import Enum
from typing import Any

from ..chart.chart import Chart
from ..storage.plain import field_names, is_frozen
from .immutable import ATOMS

# What attrs and dataclasses give a class with slots, which does no more than list them.
_PLAIN_GETSTATE = {"slots_getstate", "_dataclass_getstate"}


class Copier:
    def __init__(self) -> None:
        self._twins: dict[int, Any] = {}  # by the id() of the original; `copy.deepcopy`'s memo too

    def pair(self, original: object, twin: object) -> None:
        self._twins[id(original)] = twin

    def copy(self, value: Any) -> Any:
        cls: type = type(value)
        if cls in ATOMS:
            return value
        if (twin := self._twins.get(id(value))) is None:
            twin = self._twins[id(value)] = _method_for(cls)(self, value)
        return twin

    def share(self, value: Any) -> Any:
        return value

    def copy_by_protocol(self, value: Any) -> Any:
        return copy.deepcopy(value, self._twins)

    def copy_tuple(self, value: Any) -> Any:
        """Or a frozenset."""
        if ATOMS.issuperset(map(type, value)):
            return value
        items = list(map(self.copy, value))
        if all(map(operator.is_, items, value)):
            return value
        base: Any = tuple if isinstance(value, tuple) else frozenset
        # A cycle through it may have made its twin already.
        return self._twins.get(id(value)) or base.__new__(type(value), items)

    def copy_collection(self, value: Any) -> Any:
        twin = self._twins[id(value)] = value.copy()
        if not ATOMS.issuperset(map(type, value)):
            twin.clear()
            (twin.update if isinstance(twin, set) else twin.extend)(map(self.copy, value))
        return twin

    def copy_mapping(self, value: Any) -> Any:
        twin = self._twins[id(value)] = value.copy()
        twin.clear()
        for key, item in value.items():
            twin[self.copy(key)] = self.copy(item)
        return twin

    def copy_object(self, value: Any, slots: tuple[Any, ...], may_share: bool) -> Any:
        twin = self._twins[id(value)] = object.__new__(type(value))
        same = may_share
        for slot in slots:
            try:
                item = slot.__get__(value)
            except AttributeError:
                continue
            if type(item) not in ATOMS:
                original, item = item, self.copy(item)
                same = same and item is original
            slot.__set__(twin, item)
        if type(value).__dictoffset__:
            for name, item in vars(value).items():
                if type(item) not in ATOMS:
                    original, item = item, self.copy(item)
                    same = same and item is original
                vars(twin)[name] = item
        return value if same and is_frozen(value) else twin


@functools.lru_cache(maxsize=1024)
def _method_for(cls: Any) -> Callable[[Copier, Any], Any]:
    if cls is object or issubclass(cls, Enum | Chart | type | types.FunctionType):
        return Copier.share
    if cls in (list, set, deque):
        return Copier.copy_collection
    if cls in (dict, defaultdict, OrderedDict, Counter):
        return Copier.copy_mapping
    if _has_own_protocol(cls):
        return Copier.copy_by_protocol
    if cls is frozenset or (issubclass(cls, tuple) and not cls.__dictoffset__):
        return Copier.copy_tuple
    if cls.__new__ is not object.__new__:
        return Copier.copy_by_protocol
    members = [member for base in cls.__mro__ for member in vars(base).values()]
    slots = tuple(member for member in members if isinstance(member, types.MemberDescriptorType))
    # A frozen object with a cached property still changes, when that is first read.
    caches = any(isinstance(member, functools.cached_property) for member in members)
    names = field_names(cls)
    may_share = names is not None and not caches and not hasattr(cls, "__getattr__")
    return lambda copier, value: copier.copy_object(value, slots, may_share)


def _has_own_protocol(cls: Any) -> bool:
    if cls is frozenset:
        return False
    getstate = cls.__getstate__
    return (
        hasattr(cls, "__deepcopy__")
        or cls.__reduce_ex__ is not object.__reduce_ex__
        or cls.__reduce__ is not object.__reduce__
        or (getstate is not object.__getstate__ and getstate.__name__ not in _PLAIN_GETSTATE)
        or (getstate is object.__getstate__ and hasattr(cls, "__setstate__"))
    )
