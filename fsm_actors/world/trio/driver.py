"""Runs an engine on Trio: the calls of outside tasks, which `ticker.py` then carries out."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import trio

from ...errors import WorldClosed
from ...kernel.inbox import Input
from ...values.files import replacing, write_text
from ..driver import Driver
from ..reporting import report_now
from ..saving import world_text
from .actor_tasks import run_task
from .clock import Clock, LagWatch
from .parking import Parking, Senders
from .slices import Slicer, in_thread
from .ticker import Ticker

if TYPE_CHECKING:
    from ...chart.plan import Node
    from ...engine.engine import Engine, Work
    from ...kernel.actor import Actor
    from ...values.files import FilePath

_MOST_SAVED_AT_ONCE = 1000  # actors. A larger world is saved in slices.


class TrioDriver(Driver):
    def __init__(self, engine: Engine, paused: bool = True, runs_tasks: bool = True) -> None:
        """Without `runs_tasks`, `me.start_task` starts nothing: a replay has the results."""
        super().__init__(engine)
        self.clock = Clock(engine.time, engine.options.max_lag, paused)
        self.ticker = Ticker(self)
        self.parking = Parking(engine, self.ticker.nudge)
        self.senders = Senders(engine, self.parking, self.accept)
        self.body = trio.CancelScope()  # around the user's `async with` block
        self._runs_tasks = runs_tasks
        self._stepping = trio.StrictFIFOLock()
        self._saving = trio.StrictFIFOLock()
        self._thread = threading.get_ident()
        self.lag_watch = LagWatch(engine, self.clock)
        engine.after_tick.append(self.lag_watch)
        self.start_requested()  # tasks of the new states that a restore has entered

    def check_caller(self, what: str) -> None:
        if threading.get_ident() != self._thread:
            raise RuntimeError(
                f"{what} was used from another thread than the world's. "
                "Go through trio.from_thread.run, or on asyncio, asyncio.run_coroutine_threadsafe."
            )
        if self.engine.in_turn:
            super().check_caller(what)

    def why_closed(self) -> str:
        return "Use it inside `async with`."

    # Input.

    def accept(self, item: Input) -> None:
        if not self.engine.inbox.pending:
            self.ticker.expect_input()
        self.ticker.nudge()
        self.engine.inbox.accept(item)

    def accept_by_next_tick(self, item: Input) -> None:
        """Accept input without waking the clock's task before the next tick.

        Views do not change before then anyway, and one round for all such input costs far less.
        """
        if not self.engine.inbox.pending:
            self.ticker.expect_input()
            self.ticker.wake_by_next_tick()
        self.engine.inbox.accept(item)

    async def send(self, item: Input) -> None:
        await self.senders.put(item)

    async def ask(self, actor: Actor, event: object) -> object:
        ask = self.parking.new_ask(event)
        try:
            reply = await self.senders.put(Input(actor, event=event, ask=ask))
        except Exception:
            # "No reply" and "it crashed" also tell that the event was handled.
            if self.log is not None and ask.answered and not self.engine.errors:
                await self.log.flush()
            raise
        if self.log is not None:
            await self.log.flush()
        return reply

    async def wait_for(self, actor: Actor, goal: Node | None) -> None:
        waiter = self.parking.new_waiter()
        if actor.has_reached(goal):
            if self.engine.closing:
                return await trio.lowlevel.checkpoint()
            waiter.resolve()
        actor.add_waiter(waiter, goal)
        try:
            await self.parking.wait(waiter)
        finally:
            actor.remove_waiter(waiter)

    async def check_cancelled(self) -> None:
        await trio.lowlevel.checkpoint_if_cancelled()

    async def let_others_run(self) -> None:
        await self.senders.let_others_run()

    # Moving on.

    def start_requested(self) -> None:
        requests = self.engine.task_requests
        for request in requests if self._runs_tasks else ():
            self.expose(request.actor)  # The task may have been given its data.
            name = f"{getattr(request.function, '__qualname__', 'task')} of {request.actor}"
            self.ticker.tasks.start_soon(functools.partial(run_task, self, request), name)
        requests.clear()

    def settle_now(self) -> None:
        self.ticker.settle_now()
        if self.engine.errors:
            raise self.engine.closed_error("The world has closed.")

    def finish_now(self, work: Work) -> None:
        self.ticker.finish_now(work)

    async def settle(self) -> None:
        await self._settle(self.clock.due())

    async def catch_up(self) -> None:
        await self._settle(self.clock.due() if self.clock.caught_up else self.clock.committed())

    async def _settle(self, tick: int) -> None:
        waiter, settling = self.parking.new_waiter(), self.ticker.settling
        settling[waiter] = (self.engine.inbox.accepted, tick + self.clock.dropped)
        try:
            await self.parking.wait(waiter)
        finally:
            del settling[waiter]

    async def step(self, ticks: int) -> None:
        engine, clock, inbox = self.engine, self.clock, self.engine.inbox
        try:
            self._stepping.acquire_nowait()
        except trio.WouldBlock:
            await self._stepping.acquire()
        try:
            self.check_open("world.step")
            if engine.busy or inbox.done < inbox.accepted or engine.time.tick < clock.due():
                await self.settle()
            clock.begin_step(ticks)
            await self.wait_until(clock.step_target)
            if engine.errors:
                raise engine.closed_error()
        finally:
            clock.end_step()
            self._stepping.release()
            if engine.busy and not engine.closing:
                with trio.CancelScope(shield=True), contextlib.suppress(WorldClosed):
                    await self.wait_until(engine.time.started)

    async def wait_until(self, tick: int) -> None:
        waiter = self.parking.new_waiter()
        self.engine.wake_at(tick, waiter)
        try:
            await self.parking.wait(waiter)
        finally:
            self.engine.wakeups.discard(tick, waiter)

    def digest(self) -> str:
        engine, inbox = self.engine, self.engine.inbox
        has_input = inbox.accepted > max(inbox.done, self.parking.accepted_at_wakeup)
        if engine.busy or has_input or self.ticks_done() > engine.time.tick:
            raise RuntimeError("world.digest needs a settled world. First `await world.settle()`.")
        return super().digest()

    # Files.

    async def save(self, path: FilePath) -> None:
        await self.catch_up()
        await self._write(path, lambda: None)

    async def write_and_abandon(self, path: FilePath) -> None:
        await self._write(path, self.abandon)

    def saves_in_slices(self) -> bool:
        return len(self.engine.actors) > _MOST_SAVED_AT_ONCE or self._saving.locked()

    async def _write(self, path: FilePath, afterwards: Callable[[], None]) -> None:
        if not self.saves_in_slices():
            self.write(path)
            return afterwards()

        def write() -> Iterator[None]:
            with replacing(path) as file:
                for piece in world_text(self.engine, self.metadata, self.plans_in_use()):
                    file.write(piece)
                    yield
            afterwards()

        with trio.CancelScope(shield=True):
            async with self._saving:  # so that an earlier save cannot replace a later one
                if self.paused:
                    await Slicer().collect_at_rest(self, write())
                else:
                    text = await Slicer().save_text(self)
                    # Write in one piece, since after each write the thread must win the GIL back
                    # from a busy loop.
                    await in_thread(lambda: write_text(path, ["".join(text)]))

    # The clock.

    def current_tick(self) -> int:
        """Brings the count up to date while the clock's task sleeps through idle ticks."""
        if self.ticker.resting:
            self.ticker.skip_idle_time()
        return self.engine.time.tick

    def ticks_done(self) -> int:
        return max(self.current_tick(), self.clock.last_before_pause)

    @property
    def paused(self) -> bool:
        return self.clock.paused

    @property
    def speed(self) -> float:
        return self.clock.speed

    def lateness(self) -> tuple[float, int]:
        return 0.0 if self.engine.closing else self.clock.lag(), self.clock.dropped

    def pause(self) -> None:
        self.current_tick()
        self.clock.pause()
        report_now(self.engine)
        self.ticker.nudge()

    def halt(self) -> None:
        self.current_tick()
        self.clock.halt()
        report_now(self.engine)
        self.ticker.nudge()

    def resume(self) -> None:
        self.clock.resume()
        self.ticker.nudge()

    def set_speed(self, speed: float) -> None:
        self.clock.set_speed(speed)
        self.ticker.nudge()

    # The end. The clock's task does the rest.

    def close(self) -> None:
        self.pause()
        self.engine.begin_closing()

    def abandon(self) -> None:
        self.pause()
        self.engine.abandon()
