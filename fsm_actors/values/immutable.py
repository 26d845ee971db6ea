"""Keeps mutable objects from being shared, which would let task order decide the outcome."""

import operator
from collections import OrderedDict
from enum import Enum
from typing import Any, NoReturn, Self

import attrs

from ..chart.annotations import field_names
from ..chart.ids import ActorId
from .arrays import is_array_class, is_constant_array
from .layout import is_frozen, is_hashed_by_value

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, ActorId})

_INSTEAD: dict[type, str] = {
    list: "Use a tuple",
    set: "Use a frozenset",
    dict: "Use a frozen class or a tuple of pairs",
    bytearray: "Use bytes",
}
_READ_ONLY = "Use a copy of it that holds no objects, and set its flags.writeable to False"


class FrozenDict(dict[Any, Any]):
    """A read-only, hashable dict, as made by `frozen`. Its `copy()` is an ordinary dict."""

    __slots__ = ()

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return FrozenDict, (dict(self),)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("This dict is a parameter, which all actors share. Change a .copy() of it.")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse


def frozen(value: Any, done: dict[int, object] | None = None) -> Any:
    """`value` with its lists, sets and dicts made into tuples, frozensets and `FrozenDict`s."""
    cls: type = type(value)
    if cls not in (list, tuple, dict, OrderedDict):
        return frozenset(value) if cls is set else value
    done = {} if done is None else done
    if id(value) not in done:
        done[id(value)] = value  # A value that contains itself stays mutable, and is refused.
        if isinstance(value, dict):
            done[id(value)] = FrozenDict({key: frozen(item, done) for key, item in value.items()})
        else:
            items = tuple(frozen(item, done) for item in value)
            if cls is list or not all(map(operator.is_, items, value)):
                done[id(value)] = items
    return done[id(value)]


def find_mutable(value: Any, seen: set[int] | None = None) -> str | None:
    """None if `value` is immutable. Otherwise the end of an error message about a mutable part.

    The message has the part's path, what it is, and what to use instead. `seen` holds the ids of
    the parts already searched, since many paths may lead to one.
    """
    cls: type = type(value)
    if cls in ATOMS or isinstance(value, Enum | BaseException | type):
        return None
    if isinstance(value, tuple | frozenset):
        names, items = None, value
    elif cls is FrozenDict:
        names, items = tuple(value), value.values()
    elif (names := field_names(cls)) is None:
        return _judge_whole(value)
    elif is_frozen(value):
        items = [getattr(value, name, None) for name in names]  # type: ignore[assignment]
    else:
        fix = "@attrs.frozen" if attrs.has(cls) else "@dataclass(frozen=True)"
        return f" is mutable. Declare {cls.__name__} with {fix}."
    for index, item in enumerate(items):
        if type(item) not in ATOMS and id(item) not in (seen := seen or set()):
            seen.add(id(item))
            if found := find_mutable(item, seen):
                return f"[{index}]{found}" if names is None else f".{names[index]}{found}"
    return None


def _judge_whole(value: object) -> str | None:
    cls: type = type(value)
    if is_hashed_by_value(cls):
        return None
    if is_array_class(cls):
        return None if is_constant_array(value) else f" is a mutable ndarray. {_READ_ONLY}."
    fix = _INSTEAD.get(cls, "Use an immutable value, such as an @attrs.frozen class or an id")
    return f" is a mutable {cls.__name__}. {fix}."
