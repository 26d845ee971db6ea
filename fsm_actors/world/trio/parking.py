"""Outside tasks that wait for the world. They wake only between ticks, and run before the next."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import trio

from ...engine.engine import Engine, Phase
from ...kernel.outside import Ask, Waiter


class Parking:
    def __init__(self, engine: Engine, nudge: Callable[[], None]) -> None:
        self._engine = engine
        self._nudge = nudge
        self._tasks: dict[Waiter, trio.lowlevel.Task] = {}
        self.ready: list[Waiter] = []  # resolved, but not yet woken
        self.resuming = 0  # woken, but not yet run
        # For a task that has just woken, input that others slipped in counts as coming later.
        self.accepted_at_wakeup = 0

    def new_waiter(self) -> Waiter:
        return Waiter(self.ready.append)

    def new_ask(self, event: object) -> Ask:
        return Ask(event, self.ready.append)

    def is_parked(self, waiter: Waiter) -> bool:
        return waiter in self._tasks

    @trio.lowlevel.enable_ki_protection  # or a Ctrl-C could leave `resuming` above 0 for ever
    async def wait(self, waiter: Waiter) -> Any:
        """Call this with no checkpoint since the waiter was made."""

        def abort(_: object) -> trio.lowlevel.Abort:
            del self._tasks[waiter]
            return trio.lowlevel.Abort.SUCCEEDED

        if self._engine.phase is Phase.CLOSED:  # Nobody is left to wake it.
            waiter.resolve(self._engine.closed_error())
            await trio.lowlevel.checkpoint()
            return waiter.result()
        self._tasks[waiter] = trio.lowlevel.current_task()
        self._nudge()
        await trio.lowlevel.wait_task_rescheduled(abort)
        self.resuming -= 1
        self.accepted_at_wakeup = self._engine.inbox.accepted
        return waiter.result()

    def wake_ready(self) -> None:
        for waiter in self.ready:
            self._wake(waiter)
        self.ready.clear()

    def wake_answered_asks(self) -> None:
        for waiter in self.ready:
            if isinstance(waiter, Ask) and waiter.answered:
                self._wake(waiter)

    def _wake(self, waiter: Waiter) -> None:
        if (task := self._tasks.pop(waiter, None)) is not None:
            self.resuming += 1
            trio.lowlevel.reschedule(task)
