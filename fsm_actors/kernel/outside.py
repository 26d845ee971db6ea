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
    LINK = enum.auto()  # its event is a `Request` of `links.py`
    # These follow a reload or a move. A replay does not need them recorded, as it makes them again.
    ARRIVE = enum.auto()  # its event lists the mail that was on its way to the actor
    LEAVE = enum.auto()
    ENTER = enum.auto()  # its event lists the states to enter
    LOOK_AGAIN = enum.auto()
    CRASH = enum.auto()  # its event is the error


@attrs.frozen
class Assignment:
    """What `ref.set` sends. It waits in the inbox like an event, but no row sees it."""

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
        self.answered = False  # whether its own event resolved it, and not the actor's stopping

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
        """An `Ask` for a copy of the machine. Its answer goes nowhere."""
        return Ask(self.event)


class Task:
    def __init__(self, number: int) -> None:
        self.number = number  # among the actor's tasks; a recording names a task by this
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
    """Log `result` if it is a task's failure, since no row will now see it."""
    if isinstance(result, TaskFailed):
        logger.error("A task of %s failed, and %s.", actor, why, exc_info=result.error)
