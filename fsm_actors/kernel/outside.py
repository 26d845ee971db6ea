"""What passes between a world and outside code: commands, awaited outcomes, and async work.

The kernel only settles and keeps track of these. A driver does the waiting, and may run the work.
"""

from __future__ import annotations

import enum
import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from ..chart.events import TaskFailed
from ..errors import NoReply
from ..values.copier import detached

if TYPE_CHECKING:
    from .actor import Actor

logger = logging.getLogger("fsm_actors")


class Command(enum.Enum):
    START = enum.auto()
    STOP = enum.auto()
    EVENT = enum.auto()
    LINK = enum.auto()  # with a request, as in `links.py`, given as the event
    # These follow a change of chart or of world. A replay comes to them by itself.
    ARRIVE = enum.auto()  # with the senders and events that were on their way to it
    LEAVE = enum.auto()
    ENTER = enum.auto()  # the states that are given as the event
    LOOK_AGAIN = enum.auto()
    CRASH = enum.auto()  # with the error that is given as the event


@attrs.frozen
class Assignment:
    """What `ref.set` sends. It waits its turn like an event, but no row sees it."""

    fields: dict[str, object]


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
        """The event, and all that followed from it, has run to completion."""
        self.answered = True
        if self.replied:
            self.resolve()
        else:
            self.resolve(NoReply(f"{self.event!r} got no reply. Call me.reply(value) for it."))

    def fail(self, error: Exception) -> None:
        self.answered = True
        self.resolve(error)

    def refuse(self, error: Exception) -> None:
        """The event will never be handled."""
        self.resolve(error)

    def unheard(self) -> Ask:
        """One for a copy of the machine, whose answer goes nowhere."""
        return Ask(self.event)


class Task:
    def __init__(self, number: int) -> None:
        self.number = number  # among its actor's; how a recording names it
        self.cancelled = False
        self._on_cancel: Callable[[], None] | None = None

    def cancel(self) -> None:
        self.cancelled = True
        if self._on_cancel is not None:
            self._on_cancel()

    def when_cancelled(self, callback: Callable[[], None]) -> None:
        self._on_cancel = callback
        if self.cancelled:
            callback()


class TaskRequest(NamedTuple):
    actor: Actor
    task: Task
    function: Callable[..., Awaitable[object]]
    arguments: tuple[object, ...]


def log_failure(actor: object, result: object, why: str) -> None:
    """If `result` is a failure, which no row will now see."""
    if isinstance(result, TaskFailed):
        logger.error("A task of %s failed, and %s.", actor, why, exc_info=result.error)
