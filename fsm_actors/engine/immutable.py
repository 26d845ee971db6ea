"""Keeps mutable objects from being shared, which would let task order decide the outcome."""

import copy
from enum import Enum
from typing import Any

import attrs

from ..chart.configuration import remember
from ..chart.events import check_event
from ..chart.ids import ActorId
from ..storage.plain import NotPlain, encode, field_names, is_frozen

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, ActorId})

_INSTEAD: dict[type, str] = {
    list: "Use a tuple",
    set: "Use a frozenset",
    dict: "Use a frozen class or a tuple of pairs",
    bytearray: "Use bytes",
}

# The fields of the event classes already found to be frozen.
_frozen_events: dict[type, tuple[str, ...]] = {str: ()}


def check_mail(event: object) -> None:
    cls: type = type(event)
    if (names := _frozen_events.get(cls)) is not None:
        for name in names:
            if type(getattr(event, name, None)) not in ATOMS:
                break
        else:
            return
    check_event(event)
    if (found := find_mutable(event)) is not None:
        raise TypeError(f"Mail must be immutable, but {cls.__name__}{found}")
    remember(_frozen_events, cls, field_names(cls) or ())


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
