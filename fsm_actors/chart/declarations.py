"""States and transitions as their author gave them, each checked as far as it can be alone."""

from __future__ import annotations

import keyword
import math
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from numbers import Integral
from typing import Any, Final, Literal, TypeAlias

import attrs

from ..errors import ChartError, check_number, label
from .annotations import check_function
from .events import Key, Pattern, is_event_class
from .keys import KeyMap, distinct
from .view import VIEW_FIELDS

# Each of these callables takes `me`.
Animation: TypeAlias = str | Callable[[Any], str | None]
Weight: TypeAlias = float | Callable[[Any], float]
Delay: TypeAlias = float | tuple[float, float] | Callable[[Any], float]


class Marker:
    """The type of `ANY`, `PREVIOUS` and `RESUME`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name

    def __reduce__(self) -> str:
        return self._name


ANY: Final = Marker("ANY")
"""As a transition's source: the root of the chart, which is always active."""

PREVIOUS: Final = Marker("PREVIOUS")
"""As a transition's target: the last different state."""

RESUME: Final = Marker("RESUME")
"""As a transition's target: carry on in the states that `suspend=True` suspended."""

MAX_POSTPONED = 1000

Target: TypeAlias = tuple[Key, ...] | Marker


@attrs.frozen
class Outcome:
    """One target of a transition. A chart file may give each target its own animation."""

    target: Target
    weight: Weight | None = None
    animation: Animation | None = None


def check_key(key: Any, what: str) -> Key:
    if isinstance(key, Enum) or (isinstance(key, str) and key):
        return key
    raise ChartError(f"{what} is {key!r}. A key is a non-empty string or an enum member.")


def as_keys(keys: Any, what: str) -> tuple[Key, ...]:
    listed = keys if isinstance(keys, list | tuple) else [keys]
    if not listed:
        raise ChartError(f"{what} is empty. Name at least one state.")
    checked = tuple(check_key(key, what) for key in listed)
    if len(distinct(checked)) < len(checked):
        raise ChartError(f"{what} names a state twice. Remove the duplicate.")
    return checked


def as_initial(keys: Any) -> tuple[Key, ...]:
    if isinstance(keys, bool):
        raise ChartError(f"initial is {keys}. Give the parent, or the chart, the child's key.")
    return () if keys is None else as_keys(keys, "initial")


def as_public(public: Iterable[str]) -> tuple[str, ...]:
    if isinstance(public, set | frozenset):
        public = sorted(public)
    fields = (public,) if isinstance(public, str) else tuple(dict.fromkeys(public))
    for field in fields:
        if not str(field).isidentifier() or keyword.iskeyword(field) or field.startswith("_"):
            raise ChartError(f"public has {field!r}. Name a field with no leading underscore.")
        if field in VIEW_FIELDS:
            raise ChartError(f"public has {field!r}, which every view has already. Rename it.")
    return fields


def _as_patterns(patterns: Any, what: str) -> tuple[Pattern, ...]:
    listed = tuple(patterns) if isinstance(patterns, list | tuple) else (patterns,)
    for pattern in listed:
        cls: type = type(pattern)
        if isinstance(pattern, type):
            if pattern.__module__ == "builtins" and pattern not in (str, object):
                raise ChartError(f"{what} is {pattern.__name__}, which no event is. Use its class.")
        elif not isinstance(pattern, str | Enum) or (cls is str and not pattern):
            fix = f"the class, {cls.__name__}" if is_event_class(cls) and cls is not str else ""
            raise ChartError(
                f"{what} is {pattern!r}. Pass {fix or 'an event class, an enum member or a name'}."
            )
    return listed


def _as_postponed(patterns: Any) -> tuple[Pattern, ...]:
    return () if patterns is None else _as_patterns(patterns, "postpone")


def _as_on(patterns: Any) -> tuple[Pattern, ...]:
    if patterns is None:
        return ()
    if listed := _as_patterns(patterns, "on"):
        return listed
    raise ChartError("on is empty, so the row can never fire. Name an event, or leave `on` out.")


def _as_sources(source: Any) -> tuple[Key, ...] | Marker:
    return ANY if source is ANY else as_keys(source, "source")


def _as_choices(to: Any) -> tuple[Outcome, ...]:
    def target(keys: Any) -> Target:
        return keys if keys is PREVIOUS or keys is RESUME else as_keys(keys, "to")

    if to is None:
        return ()
    if isinstance(to, list) and to and all(isinstance(each, Outcome) for each in to):
        return tuple(to)
    if not isinstance(to, Mapping):
        return (Outcome(target(to)),)
    if not to:
        raise ChartError("to is empty, so the row can never fire. Give it a target and a weight.")
    return tuple(
        Outcome(target(keys), _as_amount(weight, f"the weight of {label(keys)}"))
        for keys, weight in to.items()
    )


def _as_amount(amount: Any, what: str, positive: bool = False) -> Weight:
    """A checked number, or a checked function of `me`."""
    if not callable(amount):
        return check_number(amount, what, positive=positive, error=ChartError)
    check_function(amount, what, ("me",))
    return amount  # type: ignore[no-any-return]


def _as_delay(delay: Any, what: str = "after", positive: bool = False) -> Delay | None:
    if delay is None:
        return None
    if not isinstance(delay, list | tuple):
        return _as_amount(delay, what, positive)
    bounds = [
        check_number(bound, f"a bound of {what}", positive=positive, error=ChartError)
        for bound in delay
    ]
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        raise ChartError(f"{what} is {delay!r}. A range is (low, high), with low <= high.")
    return bounds[0], bounds[1]


def _as_period(every: Any) -> Delay | None:
    return _as_delay(every, "every", positive=True)


def _as_rate(rate: Any) -> Weight | None:
    return None if rate is None else _as_amount(rate, "rate")


def as_max_postponed(limit: Any) -> float:
    if limit != math.inf and (type(limit) is bool or not isinstance(limit, Integral) or limit < 1):
        raise ChartError(f"max_postponed is {limit!r}. Use a whole number above 0, or math.inf.")
    return float(limit)


def _as_cooldown(cooldown: Any) -> float | None:
    if cooldown is None:
        return None
    return check_number(cooldown, "cooldown", infinite=True, error=ChartError)


def _check_animation(animation: object) -> None:
    if callable(animation):
        check_function(animation, "animation", ("me",))
    elif animation is not None and not isinstance(animation, str):
        raise ChartError(f"animation is {animation!r}. Use a string, or a function of me.")


@attrs.frozen(kw_only=True)
class StateDeclaration:
    place: str
    key: Key
    behavior: Callable[[], Any] | None = None
    animation: Animation | None = None
    final: bool = False
    parent: Key | None = None
    initial: tuple[Key, ...] = attrs.field(default=None, converter=as_initial)
    parallel: bool = False
    history: Literal["shallow", "deep"] | None = None
    postpone: tuple[Pattern, ...] = attrs.field(default=None, converter=_as_postponed)
    includes: str | None = None  # the name of the chart that is nested as this state
    # For each enclosing `include`, innermost first: its `at`, and this state's key in that chart.
    aliases: tuple[tuple[Key, Key], ...] = ()

    def __attrs_post_init__(self) -> None:
        check_key(self.key, "the key")
        if self.parent is not None:
            check_key(self.parent, "parent")
        _check_animation(self.animation)
        if self.parallel and self.final:
            raise ChartError("a parallel state cannot be final. Give each region a final child.")
        if self.parallel and self.initial:
            raise ChartError("a parallel state enters all its regions. Put `initial` on a region.")
        if self.history is None:
            return
        if self.history not in ("shallow", "deep"):
            raise ChartError(f"history is {self.history!r}. Use 'shallow' or 'deep'.")
        if self.parent is None:
            raise ChartError("a history state remembers its parent's children. Give it a parent.")
        if self.behavior or self.animation or self.final or self.parallel or self.postpone:
            raise ChartError("a history state is never active. Give it only parent and initial.")


@attrs.frozen(kw_only=True)
class RowDeclaration:
    place: str
    source: tuple[Key, ...] | Marker = attrs.field(converter=_as_sources)
    to: tuple[Outcome, ...] = attrs.field(default=None, converter=_as_choices)
    on: tuple[Pattern, ...] = attrs.field(default=None, converter=_as_on)
    when: Callable[..., object] | None = None
    after: Delay | None = attrs.field(default=None, converter=_as_delay)
    do: Callable[..., object] | None = None
    animation: Animation | None = None
    cooldown: float | None = attrs.field(default=None, converter=_as_cooldown)
    immediate: bool = False
    reenter: bool | None = None
    rate: Weight | None = attrs.field(default=None, converter=_as_rate)
    every: Delay | None = attrs.field(default=None, converter=_as_period)
    phase: str | None = None
    suspend: bool = False
    id: str | None = None
    scope: Key | None = None  # if included, the `at` of its chart, which its ANY then means
    is_exit: bool = False  # made by the `exits` of an `include`

    def __attrs_post_init__(self) -> None:
        parameters = ("me", "event") if self.on else ("me",)
        for what, function in (("when", self.when), ("do", self.do)):
            if function is not None:
                check_function(function, what, parameters)
        _check_animation(self.animation)
        if self.immediate and self.on:
            raise ChartError("an immediate row waits for no event. Remove `on` or `immediate`.")
        if self.reenter and not self.to:
            raise ChartError("reenter needs a target. Add `to`.")
        if not (self.to or self.on or self.do or self.animation):
            raise ChartError("the row has no effect. Add `to`, `do` or `animation`.")
        if self.suspend and (not self.to or any(outcome.target is RESUME for outcome in self.to)):
            raise ChartError("suspend needs a state to go to. Name one in `to`.")
        for what, name in ("id", self.id), ("phase", self.phase):
            if name is not None and (not isinstance(name, str) or not name):
                raise ChartError(f"{what} is {name!r}. Use a string that is not empty.")
        if self.phase is not None and (self.on or self.immediate):
            other = "on" if self.on else "immediate"
            raise ChartError(f"a row with `{other}` fires in any phase. Remove that, or `phase`.")
        given: dict[str, object] = {"rate": self.rate, "every": self.every, "after": self.after}
        given |= {"on": self.on or None, "immediate": self.immediate or None, "phase": self.phase}
        first, *others = [name for name, value in given.items() if value is not None] or [""]
        if first in ("rate", "every") and others:
            raise ChartError(f"`{first}` alone says when the row fires. Remove `{others[0]}`.")


@attrs.frozen(kw_only=True, eq=False)
class Definition:
    """All that a chart declares. `place`, here and in each part, says where it was written."""

    place: str
    name: str
    data_class: Callable[..., Any] | None = None
    initial: tuple[Key, ...] = ()
    public: tuple[str, ...] = ()
    max_postponed: float = MAX_POSTPONED
    states: KeyMap[StateDeclaration] = attrs.Factory(KeyMap)
    rows: list[RowDeclaration] = attrs.Factory(list)
