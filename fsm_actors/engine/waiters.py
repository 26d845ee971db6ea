"""Outcomes that outside code waits for. The engine settles them; a driver does the waiting."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..errors import NoReply
from ..values.copier import detached


class Waiter:
    __slots__ = ("_error", "_on_resolved", "_value", "resolved")

    def __init__(self, on_resolved: Callable[[Waiter], None] | None = None) -> None:
        self._on_resolved = on_resolved
        self._value: object = None
        self._error: Exception | None = None
        self.resolved = False

    def resolve(self, error: Exception | None = None) -> None:
        if not self.resolved:
            self.resolved = True
            self._error = error
            if self._on_resolved is not None:
                self._on_resolved(self)

    def result(self) -> Any:
        if self._error is not None:
            raise self._error
        return self._value


class Ask(Waiter):
    __slots__ = ("answered", "event", "replied")

    def __init__(self, event: object, on_resolved: Callable[[Waiter], None] | None = None) -> None:
        super().__init__(on_resolved)
        self.event = event
        self.replied = False
        self.answered = False  # by its own event, as opposed to the actor's stopping

    def reply(self, value: object) -> None:
        if self.replied:
            raise RuntimeError(f"{self.event!r} was answered already. An ask takes one reply.")
        self.replied = True
        self._value = detached(value)

    def handled(self) -> None:
        self.answered = True
        if self.replied:
            self.resolve()
        else:
            self.resolve(NoReply(f"{self.event!r} got no reply. Call me.reply(value) for it."))

    def fail(self, error: Exception) -> None:
        self.answered = True
        self.resolve(error)

    def refuse(self, error: Exception) -> None:
        self.resolve(error)

    def unheard(self) -> Ask:
        return Ask(self.event)
