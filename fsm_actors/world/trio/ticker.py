"""The clock's task. It alternates ticks with rounds of outside input, one at a time.

For each it sends the engine's jobs down the actors' channels and waits until all are done. Then it
wakes the outside tasks that were waiting, and lets them run before it goes on. With nothing to do
it sleeps until the first tick that anyone needs.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING

import trio

from ...engine.engine import Job, Phase, Work
from .actor_tasks import ActorTasks

if TYPE_CHECKING:
    from ...kernel.outside import Waiter
    from ...kernel.scheduler import Batch
    from .driver import TrioDriver

_LONGEST_RUN_OF_SENDS = 64


class Ticker:
    def __init__(self, driver: TrioDriver) -> None:
        self._driver = driver
        self._engine = driver.engine
        self._clock = driver.clock
        self.tasks = ActorTasks(driver.engine, driver.start_requested)
        self.tasks.start(driver.engine.actors.values())  # those that were restored
        # Waiters for `settle`, each with the input count and the tick that it waits for.
        self.settling: dict[Waiter, tuple[int, int]] = {}
        self._work: Work = iter(())
        self.chores: deque[Work] = deque()  # long work during which the world must stand still
        self._wakeup: trio.Event | None = None  # while it rests
        self._resting = trio.CancelScope()
        self._input_waits_for = 0  # the tick after which the pending input is handled
        self._delayed_tick = 0
        self._shortcuts = 0  # jobs that this task may perform itself before its next rest

    async def run(self) -> None:
        # Shielded, so that even a cancelled world ends between ticks and runs its exit hooks.
        with trio.CancelScope(shield=True):
            async with trio.open_nursery() as nursery:
                try:
                    self.tasks.run_in(nursery)
                    await self._alternate()
                finally:
                    self._shut_down()
                    nursery.cancel_scope.cancel()

    async def _alternate(self) -> None:
        engine, clock, parking = self._engine, self._clock, self._driver.parking
        while self._may_go_on():
            if engine.closing and not engine.inbox.pending and engine.time.tick >= clock.due():
                return
            clock.drop_excess()
            target = clock.due() if engine.closing else clock.target()
            engine.skip_idle_ticks(target)
            if self.chores:
                await self._drive(self.chores.popleft())
            elif self._input_is_next(target):
                await self._let_sends_return()
                if engine.inbox.pending and self._may_go_on():
                    await self._drive(self._round())
            elif engine.time.tick < target:
                await self._drive(self._tick())
            elif not self._anyone_to_wake():
                await self._rest()
                continue
            if self._anyone_to_wake() and not engine.errors:
                parking.wake_ready()
                while parking.resuming:
                    await trio.lowlevel.checkpoint()

    def _may_go_on(self) -> bool:
        return not self._engine.errors and self._engine.phase is not Phase.ABANDONED

    def _tick(self) -> Work:
        self._clock.note_tick()
        yield from self._driver.tick()

    def _round(self) -> Work:
        if self._clock.target() > self._engine.time.tick:
            self._delayed_tick = self._engine.time.tick + 1
        yield from self._driver.handle_input()
        self._driver.senders.admit()

    async def _drive(self, work: Work) -> None:
        self._work = work
        for jobs in work:
            # A sender that is about to return may go on to wait for what its event does.
            must_pause = bool(self._driver.senders.returning)
            if self._shortcuts and len(jobs) == 1 and not must_pause:
                self._shortcuts -= 1
                self._perform(jobs)
            else:
                self._start_tasks(jobs)
                await self.tasks.run(jobs, pause_first=must_pause)

    def _perform(self, jobs: Mapping[Batch, Job]) -> None:
        self._start_tasks(jobs)
        for batch, job in jobs.items():
            self._engine.perform(batch, job)
            self.tasks.follow_up(batch)

    def _start_tasks(self, jobs: Mapping[Batch, Job]) -> None:
        if self._engine.scheduler.batch_count > self.tasks.count:
            starting = (job[0].actor for job in jobs.values() if isinstance(job, list))
            self.tasks.start(starting)

    def settle_now(self) -> None:
        """Do the clock's task's next steps in the caller's task, until the world is settled."""
        engine, finish = self._engine, self.finish_now
        finish(iter([self.tasks.take_back()]))
        finish(self._work)
        while not engine.errors and (
            engine.inbox.pending or engine.time.tick < self._driver.ticks_done()
        ):
            finish(self._round() if self._input_is_next(self._clock.target()) else self._tick())

    def finish_now(self, work: Work) -> None:
        for jobs in work:
            self._perform(jobs)
        self.nudge()

    # When input is handled.

    def expect_input(self) -> None:
        """Decide whether the next tick runs before new input, which never waits for a second."""
        self.skip_idle_time()
        following = self._engine.time.started + 1
        # A tick gives way to one round only, so that a flood cannot hold it up.
        gave_way = self._delayed_tick == following
        self._input_waits_for = following if gave_way else self._clock.committed()

    def _input_is_next(self, target: int) -> bool:
        engine = self._engine
        return bool(engine.inbox.pending) and engine.time.tick >= min(self._input_waits_for, target)

    async def _let_sends_return(self) -> None:
        """Delay the round, so that a task can `send` and then `wait_for` before the event runs."""
        for _ in range(_LONGEST_RUN_OF_SENDS):
            if not self._driver.senders.returning or self._clock.target() > self._engine.time.tick:
                break
            await trio.lowlevel.checkpoint()

    # Resting and waking.

    @property
    def resting(self) -> bool:
        return self._wakeup is not None

    def nudge(self) -> None:
        if self._wakeup is not None:
            self._wakeup.set()

    def wake_by_next_tick(self) -> None:
        if self._clock.paused:
            return self.nudge()
        when = self._clock.time_of(self._engine.time.tick + 1)
        if self._wakeup is not None and when < self._resting.deadline:
            self._resting.deadline = when

    def skip_idle_time(self) -> None:
        if self._clock.caught_up and self._clock.max_lag is None:
            self._engine.skip_idle_ticks(self._clock.due())

    async def _rest(self) -> None:
        engine, clock = self._engine, self._clock
        # Under max_lag, wake for every tick, since a long sleep would look like a stall.
        needed = engine.next_needed_tick() if clock.max_lag is None else engine.time.tick + 1
        clock.note_rest()
        self._wakeup = trio.Event()
        until = math.inf if clock.paused or needed is None else clock.time_of(needed)
        with trio.move_on_at(until) as self._resting:
            await self._wakeup.wait()
        self._wakeup = None
        # If actors share tasks anyway, performing one round and one tick here beats handing them
        # over.
        self._shortcuts = 2 if engine.options.actors_per_task > 1 else 0

    def _anyone_to_wake(self) -> bool:
        clock, done, tick = self._clock, self._engine.inbox.done, self._engine.time.tick
        for waiter, (inputs, target) in self.settling.items():
            # Dropped ticks count as done, and so do those that a pause has put out of reach.
            if done >= inputs and tick >= min(target - clock.dropped, clock.due()):
                waiter.resolve()
        return bool(self._driver.parking.ready)

    def _shut_down(self) -> None:
        engine, driver = self._engine, self._driver
        engine.begin_closing()
        driver.end_recording()
        if engine.errors:
            # Answered asks still return. Other waits in the block are cancelled rather than
            # refused.
            driver.parking.wake_answered_asks()
            driver.body.cancel()
        try:
            engine.close()
        finally:
            driver.senders.admit()
            for chore in self.chores:
                next(chore, None)  # The chore raises WorldClosed in its caller.
            driver.parking.refuse_all()
