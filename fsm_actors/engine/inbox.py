"""Outside input, from its acceptance until the round between two ticks that handles it."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import attrs

from .journal import IN_A_TICK, Origin

if TYPE_CHECKING:
    from .actor import Actor
    from .tasks import Task
    from .waiters import Ask


class Command(enum.Enum):
    START = enum.auto()
    STOP = enum.auto()
    EVENT = enum.auto()
    # These follow a change of chart or of world. A replay comes to them by itself.
    ARRIVE = enum.auto()  # with the senders and events that were on their way to it
    LEAVE = enum.auto()
    ENTER = enum.auto()  # the states that are given as the event
    LOOK_AGAIN = enum.auto()


@attrs.frozen
class Assignment:
    """What `ref.set` sends. It waits its turn like an event, but no row sees it."""

    fields: dict[str, object]


@attrs.define(eq=False, weakref_slot=False)
class Input:
    actor: Actor
    command: Command = Command.EVENT
    event: Any = None
    ask: Ask | None = None
    task: Task | None = None  # the one whose result this is
    origin: Origin = IN_A_TICK
    encoded: dict[str, Any] | None = None  # for a log, if it was checked as it came

    def keep_encoding(self, tree: dict[str, Any]) -> None:
        self.encoded = tree

    def deliver(self, now: float) -> None:
        if self.command is Command.EVENT:
            self._deliver_event(now)
        elif self.command is Command.START:
            self.actor.start(now)
        elif self.command is Command.STOP:
            self.actor.stop("stopped", now)
        elif self.command is Command.ARRIVE:
            self.actor.arrive(self.event, now)
        elif self.command is Command.LEAVE:
            self.actor.drop("moved")
        elif self.command is Command.ENTER:
            self.actor.enter_new_states(self.event)
        else:
            self.actor.receive(None, None, None, now)

    def _deliver_event(self, now: float) -> None:
        if type(self.event) is Assignment and not self.actor.stopped:
            self.actor.assign(self.event.fields, self.ask, now)
        elif self.task is None:
            self.actor.receive(self.event, None, self.ask, now)
        else:
            self.actor.receive_result(self.task, self.event, now)


class Inbox:
    def __init__(self, capacity: int) -> None:
        self._capacity = self._room = capacity
        self._events: dict[Actor, int] = {}  # how many each has, until their round is over
        self._in_hand: list[Input] = []
        self.pending: list[Input] = []
        self.accepted = 0
        self.done = 0

    @property
    def in_round(self) -> bool:
        return bool(self._in_hand)

    def has_room(self, actor: Actor) -> bool:
        return self._events.get(actor, 0) < self._room

    def push_back(self, is_on: bool) -> None:
        """While it is on, every mailbox counts as full."""
        self._room = 0 if is_on else self._capacity

    def count_spawns(self) -> int:
        return sum(item.command is Command.START for item in self.pending)

    def deepest_mailbox(self) -> int:
        return max(self._events.values(), default=0)

    def accept(self, item: Input) -> None:
        self.accepted += 1
        item.origin = Origin(self.accepted, 0)
        if item.command is Command.EVENT:
            self._events[item.actor] = self._events.get(item.actor, 0) + 1
        self.pending.append(item)

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        """The input that is pending now is left out of the block's rounds."""
        waiting, self.pending = self.pending, []
        try:
            yield
        finally:
            self.pending[:0] = waiting

    def take(self) -> list[Input]:
        self._in_hand, self.pending = self.pending, []
        return self._in_hand

    def finish(self) -> None:
        """Free the places of the input taken."""
        handled, self._in_hand = self._in_hand, []
        self.done += len(handled)
        for item in handled:
            if item.command is Command.EVENT and (left := self._events.pop(item.actor) - 1):
                self._events[item.actor] = left
