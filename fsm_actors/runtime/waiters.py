"""Outside tasks that wait for the world. They wake only between ticks, and run before the next."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import trio

from ..errors import NoReply, WorldClosed
from .calendar import Calendar
from .clock import Clock
from .immutable import detached


class Waiter:
    __slots__ = ("_task", "_waiters", "error", "gone", "resolved", "value")

    def __init__(self, waiters: Waiters) -> None:
        self._waiters = waiters
        self._task = trio.lowlevel.current_task()
        self.value: object = None
        self.error: Exception | None = None
        self.resolved = False
        self.gone = False  # woken or cancelled

    def resolve(self, error: Exception | None = None) -> None:
        if not self.resolved:
            self.resolved = True
            self.error = error
            self._waiters.ready.append(self)

    def wake(self) -> None:
        if not self.gone:
            self.gone = True
            self._waiters.resuming += 1
            trio.lowlevel.reschedule(self._task)

    @trio.lowlevel.enable_ki_protection  # or a Ctrl-C could leave `resuming` above 0 for ever
    async def wait(self) -> Any:
        """Call this with no checkpoint since the waiter was made."""

        def abort(_: object) -> trio.lowlevel.Abort:
            self.gone = True
            return trio.lowlevel.Abort.SUCCEEDED

        self._waiters.nudge()
        await trio.lowlevel.wait_task_rescheduled(abort)
        self._waiters.resuming -= 1
        self._waiters.on_resume()
        if self.error is not None:
            raise self.error
        return self.value


class Ask(Waiter):
    __slots__ = ("_event", "answered", "replied")

    def __init__(self, waiters: Waiters, event: object) -> None:
        super().__init__(waiters)
        self._event = event
        self.replied = False
        self.answered = False  # by its own event, as opposed to the actor's stopping

    def reply(self, value: object) -> None:
        if self.replied:
            raise RuntimeError(f"{self._event!r} was answered already. An ask takes one reply.")
        self.replied = True
        self.value = detached(value)

    def handled(self) -> None:
        self.answered = True
        if self.replied:
            self.resolve()
        else:
            self.resolve(NoReply(f"{self._event!r} got no reply. Call me.reply(value) for it."))

    def fail(self, error: Exception) -> None:
        self.answered = True
        self.resolve(error)

    def refuse(self, error: Exception) -> None:
        self.resolve(error)


class Waiters:
    def __init__(self, nudge: Callable[[], None], on_resume: Callable[[], None]) -> None:
        self.nudge = nudge
        self.on_resume = on_resume
        self.ready: list[Waiter] = []
        self.resuming = 0
        self.for_tick: Calendar[Waiter] = Calendar()
        self.for_settling: dict[Waiter, tuple[int, int]] = {}  # the input and the tick to reach

    def resolve_reached(self, inputs_done: int, clock: Clock) -> None:
        for waiter in self.for_tick.pop_until(clock.tick):
            waiter.resolve()
        for waiter, (inputs, target) in self.for_settling.items():
            # Ticks let go under max_lag count as done, and a pause puts later ones out of reach.
            if inputs_done >= inputs and clock.tick >= min(target - clock.dropped, clock.due()):
                waiter.resolve()

    def wake_ready(self) -> None:
        ready, self.ready = self.ready, []
        for waiter in ready:
            waiter.wake()

    def wake_answered_asks(self) -> None:
        for waiter in self.ready:
            if isinstance(waiter, Ask) and waiter.answered:
                waiter.wake()

    def close(self) -> None:
        for waiter in [*self.for_tick.pop_until(math.inf), *self.for_settling]:
            waiter.resolve(WorldClosed("The world closed while this task was waiting for it."))
        self.wake_ready()
