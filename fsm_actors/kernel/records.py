"""What observers and subscribers are told."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from typing import Any

import attrs

from ..chart.events import Key, StopReason
from ..chart.ids import ActorId


class Cause(StrEnum):
    """Why a state changed, when no event did it."""

    START = "start"
    TIMER = "timer"
    CONDITION = "condition"
    CHANGE_STATE = "change_state"


@attrs.frozen(kw_only=True)
class Record:
    """Something that happened to `actor` in `tick`, or between that tick and the next.

    A `StateMachine` has no actor, and counts its calls of `update` as ticks.
    """

    tick: int = 0
    actor: ActorId | None = None


@attrs.frozen
class Spawned(Record):
    """An actor is about to start."""

    chart: str = ""
    name: str | None = None
    parent: ActorId | None = None


@attrs.frozen
class Changed(Record):
    """A transition led from the leaf `source` (`None` at the start) to the leaf `target`.

    `cause` is the event, or a `Cause`. `exited` and `entered` name every state, in hook order.
    """

    source: Key | None
    target: Key
    cause: Any
    exited: tuple[Key, ...] = ()
    entered: tuple[Key, ...] = ()


@attrs.frozen
class Played(Record):
    """An animation is to be played."""

    animation: str


@attrs.frozen
class Emitted(Record):
    """A hook called `me.emit(value)`."""

    value: Any


@attrs.frozen
class Unhandled(Record):
    """No transition or reaction took `event`."""

    event: Any


@attrs.frozen
class DeadLetter(Record):
    """`event` was not delivered, because its addressee, `to`, had stopped or never existed."""

    event: Any
    to: ActorId | str | None = None


@attrs.frozen
class Crashed(Record):
    """A hook raised `error`. Its notes say where."""

    error: Exception


@attrs.frozen
class Stopped(Record):
    """An actor or machine has ended."""

    reason: StopReason


@attrs.frozen
class Lagged(Record):
    """A subscriber read too slowly, and `missed` records are absent at this point."""

    missed: int


def check_observer(
    observer: Callable[[Record], object] | None,
) -> Callable[[Record], object] | None:
    if observer is not None and (not callable(observer) or inspect.iscoroutinefunction(observer)):
        raise TypeError(
            f"observer is {observer!r}. Pass a plain function of one record; "
            "async code can use world.subscribe."
        )
    return observer


def in_turn(*observers: Callable[[Record], object] | None) -> Callable[[Record], object] | None:
    """One observer that calls those given."""
    given = [observer for observer in map(check_observer, observers) if observer is not None]

    def observe_all(record: Record) -> None:
        for observer in given:
            observer(record)

    return observe_all if len(given) > 1 else next(iter(given), None)
