"""A recording under inspection. It goes back in time by starting again from the beginning."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

import trio

from ..errors import check_count, check_number
from ..simulation.replays import Replay, ReplayResult
from .subject import Subject

Opener = Callable[[], contextlib.AbstractAsyncContextManager[Replay]]

_TICKS_PER_LOOK = 30


class Playback(Subject):
    def __init__(self, opener: Opener, start_at: int = 0) -> None:
        self._opener = opener
        self._playing = False
        self._speed = 1.0
        self._goal: int | None = start_at  # of a step or a jump
        self._jumping = True
        self._news = trio.Event()
        self._opened = trio.Event()
        self._resting = trio.Event()

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        async with self._opener() as self.replay:
            super().__init__(self.replay.world)
            self.commands = ("pause", "resume", "step", "speed", "break", "jump")
            self._first_tick = self.world.tick
            self._opened.set()
            task_status.started()
            await self._play()
        while True:
            async with self._opener() as self.replay:
                self.world, self.notice = self.replay.world, ""
                self._attach()  # now, so that the way to the goal is in the history
                self._opened.set()
                await self._play()

    async def ready(self) -> None:
        while not self._opened.is_set():
            await self._opened.wait()

    async def finish(self) -> ReplayResult:
        """Stop where it is."""
        await self.ready()
        self._playing, self._goal, self._resting = False, None, trio.Event()
        self._news.set()
        await self._resting.wait()
        return self.replay.result()

    async def obey(self, order: dict[str, Any]) -> None:
        if order["command"] == "jump":
            self._goal = check_count(order.get("tick"), "tick", least=0)
            self._jumping, self._playing, self._hit = True, False, None
        else:
            await super().obey(order)
        self._news.set()

    async def _play(self) -> None:
        """Returns when the goal lies behind."""
        replay, due = self.replay, -math.inf
        await replay.advance(self._first_tick)
        while True:
            tick = self.world.tick
            self.notice = str(replay.divergence or replay.stopped or "")
            end = tick if self.notice else replay.last_tick
            if self._goal is not None:
                goal = min(max(self._goal, self._first_tick), end)
                if goal < tick:
                    self._opened = trio.Event()
                    return
                if goal > tick:
                    await replay.advance(min(goal, tick + _TICKS_PER_LOOK))
                else:
                    self._goal, self._jumping = None, False
            elif self._playing and tick < end:
                period = 1 / (self.world.tick_rate * self._speed)
                due = max(due, trio.current_time() - 0.1) + period
                await replay.advance(tick + 1)
                await self._wait_for_news(due)
            else:
                self._playing = False
                self._resting.set()
                await self._wait_for_news(math.inf)
                due = trio.current_time()

    async def _wait_for_news(self, deadline: float) -> None:
        with trio.move_on_at(deadline):
            await self._news.wait()
            self._news = trio.Event()

    def _clock(self) -> dict[str, Any]:
        span = [self._first_tick, self.replay.last_tick]
        return {"paused": not self._playing, "speed": self._speed, "span": span}

    def _pause(self) -> None:
        self._playing = False

    _halt = _pause

    def _resume(self) -> None:
        self._playing = True

    async def _step(self) -> None:
        self._goal = (self.world.tick if self._goal is None else self._goal) + 1

    def _set_speed(self, speed: Any) -> None:
        self._speed = check_number(speed, "speed", positive=True)

    def _check_breakpoints(self, *change: Any) -> None:
        if not self._jumping:
            super()._check_breakpoints(*change)
