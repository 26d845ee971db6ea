"""The built-in events, what counts as an event, and how `on` matches one."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, Literal, TypeAlias

import attrs

from .ids import ActorId

Key: TypeAlias = str | Enum
Pattern: TypeAlias = type | str | Enum
StopReason: TypeAlias = Literal["finished", "stopped", "crashed", "closed", "moved"]

_TOPIC_PARTS = 8


@attrs.frozen
class Damage:
    """The receiver was hit for `amount`."""

    amount: float = 1


@attrs.frozen
class Attack:
    """An attack, or the order to make one, on `target`."""

    target: ActorId | str | None = None


@attrs.frozen
class Death:
    """The receiver is to die."""


@attrs.frozen
class Finished:
    """`state` has finished. Only its own transitions and `ANY`'s see this event."""

    state: Key


@attrs.frozen
class Down:
    """A watched actor has stopped, or was `"missing"` when the watch began.

    `actor` is its id; for a name that nobody held, it is that name.
    """

    actor: Any
    reason: StopReason | Literal["missing"]


class Claim:
    """Mail that asks for something to hold. If its sender restarts, its receiver gets `Down`."""

    __slots__ = ()


@attrs.frozen
class TaskFailed:
    """A task from `me.start_task` raised `error`."""

    error: Exception


@attrs.frozen
class Blocked:
    """The actor, or a child that it spawned, could not enter `cell`: it is blocked or full."""

    cell: Any


@attrs.frozen
class Taken:
    """`me.take` got `amount` from `layer`, which may be 0."""

    layer: str
    amount: float


def _as_fields(
    fields: Mapping[str, object] | Iterable[tuple[str, object]],
) -> tuple[tuple[str, object], ...]:
    return tuple((name, _frozen(name, value)) for name, value in dict(fields).items())


def _frozen(name: str, value: object) -> object:
    if type(value) is dict:
        return Signal(name, value)
    if type(value) is list:
        return tuple(_frozen(name, item) for item in value)
    return value


@attrs.frozen
class Signal:
    """An event with fields but no class of its own: `Signal("add item", {"count": 2}).count`.

    `on` matches it by `name`. To keep it immutable, lists become tuples and dicts signals.
    """

    name: str = attrs.field(validator=attrs.validators.instance_of(str))
    fields: tuple[tuple[str, object], ...] = attrs.field(default=(), converter=_as_fields)

    def __getattr__(self, field: str) -> Any:
        if field in ("name", "fields"):  # not set yet, while a copy is being made
            raise AttributeError(field)
        for name, value in self.fields:
            if name == field:
                return value
        raise AttributeError(f"The event {self.name!r} has no field {field!r}.")


class Descriptor(str):
    """A name in `on` that follows XState's rules instead of SCXML's.

    It matches only a whole name, unless it ends in `*`. Its transition is skipped when any state
    inside the source handles the event.
    """

    caption: str | None = None  # what a diagram says instead

    @property
    def exact(self) -> bool:
        return self != "*" and not self.endswith(".*")


@functools.lru_cache(maxsize=1024)
def is_event_class(cls: type) -> bool:
    return issubclass(cls, str | Enum) or attrs.has(cls) or dataclasses.is_dataclass(cls)


def check_event(event: object) -> None:
    cls: type = type(event)
    if is_event_class(cls):
        return
    if isinstance(event, type):
        name = event.__name__
        fix = "one of its members" if issubclass(event, Enum) else f"an instance: {name}()"
        raise TypeError(f"{name} is a class, not an event. Send {fix}.")
    raise TypeError(
        f"{event!r} is not an event. Use an instance of an attrs class or a dataclass, "
        "an enum member or a string."
    )


def matches(patterns: tuple[Pattern, ...], event: object) -> bool:
    """Whether `on=patterns` accepts `event`."""
    return any(_matches(pattern, event) for pattern in patterns)


def topic_of(pattern: Pattern) -> str:
    """The key under which transitions on `pattern` are indexed.

    It is among the `topics_of` every event that the pattern matches.
    """
    if isinstance(pattern, type):
        is_ordinary = type(pattern).__instancecheck__ is type.__instancecheck__
        return _topics(pattern.__name__)[-1] if is_ordinary else "*"
    if isinstance(pattern, Enum):
        return _topics(_own_names(pattern)[0])[-1]
    return "*" if pattern == ".*" else _topics(_stem(pattern))[-1]


def topics_of(event: object) -> set[str]:
    names = [*_own_names(event), *_class_names(type(event))]
    return {"*", "object", *(topic for name in names for topic in _topics(name))}


def _topics(name: str) -> list[str]:
    """For "a.b", these are "a" and "a.b". A name with very many dots gives only the first few."""
    parts = name.split(".", _TOPIC_PARTS)[:_TOPIC_PARTS]
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def covers(outer: Pattern, inner: Pattern) -> bool:
    """Whether `outer` is sure to match every event that `inner` matches."""
    if isinstance(inner, Enum):
        return _matches(outer, inner)
    if isinstance(outer, Enum):
        return False
    if isinstance(outer, type):
        return isinstance(inner, type) and issubclass(inner, outer)
    if _is_exact(outer) and isinstance(inner, str) and not _is_exact(inner):
        return False
    return _has_prefix(outer, _class_names(inner) if isinstance(inner, type) else [inner])


def _matches(pattern: Pattern, event: object) -> bool:
    if isinstance(pattern, type):
        return isinstance(event, pattern)
    if isinstance(pattern, Enum):
        return event is pattern or (
            type(event) is str and isinstance(pattern, str) and event == pattern
        )
    return _has_prefix(pattern, _own_names(event) or _class_names(type(event)))


def _own_names(event: object) -> list[str]:
    names = [str.__str__(event)] if isinstance(event, str) else []
    if isinstance(event, Enum):
        names.append(str(event.name))
    elif isinstance(event, Signal):
        names.append(event.name)
    return names


def _class_names(cls: type) -> list[str]:
    return [base.__name__ for base in cls.__mro__[:-1]]


def _is_exact(pattern: str) -> bool:
    return isinstance(pattern, Descriptor) and pattern.exact


def _stem(pattern: str) -> str:
    return pattern.removesuffix(".*").removesuffix(".")


def _has_prefix(pattern: str, names: list[str]) -> bool:
    if _is_exact(pattern):
        return pattern in names
    prefix = _stem(pattern)
    return pattern in ("*", ".*") or any(f"{name}.".startswith(f"{prefix}.") for name in names)
