"""Outside tasks that wait for the world, or for room in a mailbox.

They wake only between ticks, and run before the next.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import trio

from ...engine.engine import Engine, Phase
from ...kernel.outside import Ask, Waiter

if TYPE_CHECKING:
    from ...kernel.actor import Actor
    from ...kernel.inbox import Input


class Parking:
    def __init__(self, engine: Engine, nudge: Callable[[], None]) -> None:
        self._engine = engine
        self._nudge = nudge
        self._tasks: dict[Waiter, trio.lowlevel.Task] = {}
        self.ready: list[Waiter] = []  # resolved, but not yet woken
        self.resuming = 0  # woken, but not yet run
        # Input accepted up to the latest wake-up. `digest` treats it as coming after the woken
        # task.
        self.accepted_at_wakeup = 0

    def new_waiter(self) -> Waiter:
        return Waiter(self.ready.append)

    def new_ask(self, event: object) -> Ask:
        return Ask(event, self.ready.append)

    def is_parked(self, waiter: Waiter) -> bool:
        return waiter in self._tasks

    @trio.lowlevel.enable_ki_protection  # or a Ctrl-C could leave `resuming` above 0 for ever
    async def wait(self, waiter: Waiter) -> Any:
        """Wait for the waiter's result. There must be no checkpoint since the waiter was made."""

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

    def refuse_all(self) -> None:
        """Wake every waiting task with `WorldClosed`."""
        for waiter in self._tasks:
            waiter.resolve(self._engine.closed_error())
        self.wake_ready()

    def wake_answered_asks(self) -> None:
        for waiter in self.ready:
            if isinstance(waiter, Ask) and waiter.answered:
                self._wake(waiter)

    def _wake(self, waiter: Waiter) -> None:
        if (task := self._tasks.pop(waiter, None)) is not None:
            self.resuming += 1
            trio.lowlevel.reschedule(task)


class Senders:
    """Back-pressure: tasks that send to an actor wait in line while its mailbox is full."""

    def __init__(self, engine: Engine, parking: Parking, accept: Callable[[Input], None]) -> None:
        self._engine = engine
        self._parking = parking
        self._accept = accept
        self._lines: dict[Actor, deque[tuple[Input, Waiter]]] = {}
        self.returning = 0  # tasks whose input is accepted, but whose call has not yet returned

    async def put(self, item: Input) -> object:
        """Accept `item` once there is room, and wait for the answer if it is an ask.

        A cancelled call has accepted nothing, unless it was already waiting for the answer.
        """
        if self._engine.inbox.has_room(item.actor):
            self._accept(item)
            if item.ask is not None:
                return await self._parking.wait(item.ask)
            await self.let_others_run()
            return None
        waiter = item.ask or self._parking.new_waiter()
        line = self._lines.setdefault(item.actor, deque())
        line.append((item, waiter))
        try:
            return await self._parking.wait(waiter)
        except trio.Cancelled:
            if (item, waiter) in line:
                line.remove((item, waiter))
            raise

    async def let_others_run(self) -> None:
        """The checkpoint that ends a send which did not have to wait."""
        self.returning += 1
        await trio.lowlevel.cancel_shielded_checkpoint()
        self.returning -= 1

    def admit(self) -> None:
        """Give free places to those who have waited longest, and tell them of a stopped actor."""
        engine = self._engine
        for actor, line in list(self._lines.items()):
            while line and actor.stopped:
                _, waiter = line.popleft()
                waiter.resolve(actor.stopped_error())
            while line and engine.inbox.has_room(actor) and engine.accepts_input(actor):
                item, waiter = line.popleft()
                if self._parking.is_parked(waiter):
                    self._accept(item)
                    if item.ask is None:
                        waiter.resolve()
            if not line:
                del self._lines[actor]
