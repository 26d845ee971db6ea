"""A recording under inspection.

The replay only moves forward, as far as a page has asked to see. Earlier ticks are shown from
forks, as for a live world.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import attrs
import trio

from ..simulation.replays import Replay, ReplayResult
from ..simulation.runs import digest_if_plain
from ..world.sync import SyncDriver
from ..world.world import World
from .probe import Probe
from .subject import Sight, Subject

Opener = Callable[[], contextlib.AbstractAsyncContextManager[Replay]]

_TICKS_PER_LOOK = 30
_SECONDS_PER_REQUEST = 0.1


class Playback(Subject):
    is_replay = True
    lasting_commands = ("break",)

    def __init__(self, opener: Opener, start_at: int = 0) -> None:
        self._opener = opener
        self._goal = self._shown_tick = start_at
        # While a page plays, the tick after which breakpoints count.
        self._playing: int | None = None
        self._shown: Sight | None = None
        self._failure: Exception | None = None
        self._news, self._resting = trio.Event(), trio.Event()

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        is_open = False
        try:
            async with self._opener() as self.replay:
                super().__init__(self.replay.world)
                self.commands = self.lasting_commands
                self._attach()  # at once, so that the ticks before `start_at` are in the history
                self._reached = self._set_out_at = self.world.tick
                is_open = True
                task_status.started()
                await self._play()
        except Exception as error:
            if not is_open:
                raise
            self._failure, self._reached = error, self._driver.engine.time.tick
            if self.crash is None:
                self.fail(error)
            self._resting.set()

    async def finish(self) -> ReplayResult | Exception:
        """Stops. Returns the result at the tick last shown, or the error that ended the replay."""
        await self._head_for(0, None)
        if self._failure is not None:
            return self._failure
        result = self.replay.result()
        if self._shown is None or (engine := self._shown.history.engine) is self._driver.engine:
            return result
        digest = digest_if_plain(World(SyncDriver(engine)))
        return attrs.evolve(result, ticks=engine.time.tick, digest=digest)

    async def _play(self) -> None:
        replay = self.replay
        await replay.advance(self._reached)
        while True:
            self.notice = str(replay.divergence or replay.stopped or "")
            if self._reached < (goal := min(self._goal, self._last_tick())) and not self._is_held():
                stride = 1 if self._pauses and self._playing is not None else _TICKS_PER_LOOK
                await replay.advance(min(goal, self._reached + stride))
                self._reached = self.world.tick
            else:
                self._set_out_at = self._reached
                self._resting.set()
                await self._news.wait()
                self._news = trio.Event()

    def _is_held(self) -> bool:
        """Whether the replay has stopped at a breakpoint while playing."""
        hit, playing = self._hit, self._playing
        return hit is not None and playing is not None and playing < hit["tick"] == self._reached

    async def _head_for(self, goal: int, playing: int | None) -> None:
        """Sets the tick that `_play` runs to, and waits until the replay rests."""
        self._goal, self._playing = goal, playing
        if self._failure is None and (goal > self._reached or not self._resting.is_set()):
            if self._resting.is_set():
                self._resting = trio.Event()
            self._news.set()
            await self._resting.wait()

    def _last_tick(self) -> int:
        is_stuck = self._failure or self.replay.divergence or self.replay.stopped
        return self._driver.engine.time.tick if is_stuck else self.replay.last_tick

    async def _go_to(
        self, attached: Probe, page: str, at: int | None, playing: int | None
    ) -> Sight:
        self._shown_tick = at = self._shown_tick if at is None else at
        # When playing from the past, check for breakpoints there before the replay moves on.
        cursor = attached.take_cursor(page)
        is_behind = playing is not None and cursor is not None and cursor.tick < self._reached
        is_past = bool(attached.past.forks) and (at < self._reached or is_behind)
        with trio.move_on_after(_SECONDS_PER_REQUEST):
            await self._head_for(0 if is_past else at, playing)
        if is_past:
            attached.keep_cursor(page, cursor)
            sight = self._go_back(attached, page, min(at, self._reached), playing)
        elif self._resting.is_set():
            sight = Sight(attached.history, hit=self._hit if self._is_held() else None)
        else:
            goal = min(at, self._last_tick())
            sight = Sight(attached.history, (self._set_out_at, self._reached, goal))
        self._shown = sight
        return sight

    def _halt(self) -> None:
        """Does nothing: with breakpoints, `_play` runs single ticks and checks `_is_held`."""
