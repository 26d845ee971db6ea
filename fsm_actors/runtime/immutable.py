"""Keeps mutable objects from being shared, which would let task order decide the outcome."""

import copy
import weakref
from enum import Enum
from typing import Any

import attrs

from ..machine.events import check_event
from ..machine.ids import ActorId
from ..storage.plain import NotPlain, encode, field_names, is_frozen

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, ActorId})

_INSTEAD: dict[type, str] = {
    list: "Use a tuple",
    set: "Use a frozenset",
    dict: "Use a frozen class or a tuple of pairs",
    bytearray: "Use bytes",
}

# The fields of the classes already found to be frozen.
_frozen: dict[weakref.ref[type], tuple[str, ...]] = {}


def check_mail(event: object) -> None:
    check_event(event)
    if (found := find_mutable(event)) is not None:
        raise TypeError(f"Mail must be immutable, but {type(event).__name__}{found}")


def detached(value: object) -> object:
    """A copy, if `value` is plain and could change before it is handed over after the tick."""
    if type(value) in ATOMS or find_mutable(value) is None:
        return value
    try:
        encode(value)
    except NotPlain:
        return value
    return copy.deepcopy(value)


def find_mutable(value: Any) -> str | None:
    """The path to a mutable part of `value`, then what it is and what to use instead."""
    cls: type = type(value)
    names = _frozen.get(weakref.ref(cls))
    if names is None:
        if cls in ATOMS or isinstance(value, Enum | BaseException | type):
            return None
        if isinstance(value, tuple | frozenset):
            for index, item in enumerate(value):
                if type(item) not in ATOMS and (found := find_mutable(item)):
                    return f"[{index}]{found}"
            return None
        if (names := field_names(cls)) is None:
            return _judge_by_hash(cls)
        if not is_frozen(value):
            fix = "@attrs.frozen" if attrs.has(cls) else "@dataclass(frozen=True)"
            return f" is mutable. Declare {cls.__name__} with {fix}."
        _frozen[weakref.ref(cls, _frozen.pop)] = names
    for name in names:
        item = getattr(value, name, None)
        if type(item) not in ATOMS and (found := find_mutable(item)):
            return f".{name}{found}"
    return None


def _judge_by_hash(cls: Any) -> str | None:
    # By Python's convention, only immutable objects such as dates are hashed by value.
    if cls.__hash__ not in (None, object.__hash__):
        return None
    fix = _INSTEAD.get(cls, "Use an immutable value, such as an @attrs.frozen class or an id")
    return f" is a mutable {cls.__name__}. {fix}."
