"""Outside input, from its acceptance until the round between two ticks that handles it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .outside import Assignment, Command

if TYPE_CHECKING:
    from .actor import Actor
    from .outside import Ask, Task

# Looking a member up on its enum is slow in Python 3.11.
_EVENT, _START, _LINK = Command.EVENT, Command.START, Command.LINK


class Input:
    __slots__ = ("actor", "ask", "command", "encoded", "event", "origin", "task")

    def __init__(
        self,
        actor: Actor,
        command: Command = Command.EVENT,
        event: Any = None,
        ask: Ask | None = None,
        task: Task | None = None,
    ) -> None:
        self.actor = actor
        self.command = command
        self.event = event
        self.ask = ask
        self.task = task  # the task whose result the event is
        self.origin = (0, 0)  # see `journal.py`
        # For a log, if the input was encoded as it was accepted.
        self.encoded: dict[str, Any] | None = None

    def keep_encoding(self, tree: dict[str, Any]) -> None:
        self.encoded = tree

    def deliver(self, now: float) -> None:
        actor, command = self.actor, self.command
        if command is _START:
            actor.start(now)
        elif command is _EVENT:
            if type(self.event) is Assignment and not actor.stopped:
                actor.assign(self.event.fields, self.ask, now)
            elif self.task is None:
                actor.receive(self.event, None, self.ask, now)
            else:
                actor.receive_result(self.task, self.event, now)
        elif command is _LINK:
            if not actor.stopped:
                actor.world.links.ask(actor, self.event)
        elif command is Command.STOP:
            actor.stop("stopped", now)
        elif command is Command.ARRIVE:
            actor.arrive(self.event, now)
        elif command is Command.LEAVE:
            actor.drop("moved")
        elif command is Command.ENTER:
            actor.enter_new_states(self.event)
        elif command is Command.CRASH:
            if not actor.stopped:
                actor.crash(self.event)
        else:
            actor.receive(None, None, None, now)


class Inbox:
    __slots__ = ("_capacity", "_events", "_in_hand", "_room", "accepted", "done", "pending")

    def __init__(self, capacity: int) -> None:
        self._capacity = self._room = capacity
        self._events: dict[Actor, int] = {}  # events for each actor, until their round ends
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
        """While push-back is on, every mailbox counts as full."""
        self._room = 0 if is_on else self._capacity

    def count_spawns(self) -> int:
        return len([item for item in self.pending if item.command is _START])

    def deepest_mailbox(self) -> int:
        return max(self._events.values(), default=0)

    def accept(self, item: Input) -> None:
        self.accepted += 1
        item.origin = (self.accepted, 0)
        if item.command is _EVENT:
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
        """End the round, and free the mailbox places that its input took."""
        handled, self._in_hand = self._in_hand, []
        self.done += len(handled)
        for item in handled:
            if item.command is _EVENT and (left := self._events.pop(item.actor) - 1):
                self._events[item.actor] = left
