"""Says which ticks are due on Trio's clock."""

import math

import trio

from ...kernel.time import GameTime

# In ticks. Covers float error, so that three seconds at 60 Hz are 180 ticks and not 179.
_SLACK = 1e-6


class Clock:
    def __init__(self, game: GameTime, max_lag: float | None, paused: bool) -> None:
        self._game = game
        self.rate = game.rate
        self.max_lag = max_lag
        self.paused = paused
        self.speed = 1.0
        self.step_target = 0
        self.dropped = 0
        self.caught_up = True  # whether the latest tick to start was the only one due
        self._time = trio.lowlevel.current_clock().current_time
        # Deadlines are all measured from one anchor, so they cannot drift.
        self._anchor_time = self._time()
        self._anchor_tick: float = game.tick
        self.last_before_pause = 0
        self._backlog = 0.0  # ticks, or part of one, that were due when it paused

    def start(self) -> None:
        """Count from now, so that the time that a restore took is not a stall."""
        self._anchor_time = self._time()

    def time_of(self, tick: int) -> float:
        return self._anchor_time + (tick - self._anchor_tick) / (self.rate * self.speed)

    def due(self) -> int:
        """The latest tick whose time has come."""
        if self.paused:
            return max(self._game.started, self.last_before_pause)
        now = self._time()
        tick = math.floor(self._position(now) + _SLACK)
        return max(tick + 1 if self.time_of(tick + 1) <= now else tick, self._game.started)

    def committed(self) -> int:
        """The latest tick that goes ahead of whatever outside code does now.

        On a mock clock a task often wakes at the very instant of a tick, and the outcome must not
        depend on which of the two Trio runs first. But nothing waits for a whole backlog.
        """
        return self._game.started + (self.caught_up and self.due() > self._game.started)

    def target(self) -> int:
        return max(self.due(), self.step_target)

    def lag(self) -> float:
        """Seconds on Trio's clock for which the next tick has been overdue."""
        return 0.0 if self.paused else max(0.0, self._time() - self.time_of(self._game.started + 1))

    def drop_excess(self) -> None:
        if self.max_lag is not None:
            allowed = max(1, math.floor(self.max_lag * self.rate * self.speed + _SLACK))
            if (excess := self.due() - self._game.started - allowed) > 0:
                self.dropped += excess
                self._anchor_tick -= excess

    def note_tick(self) -> None:
        """The next one is about to begin."""
        self.caught_up = self.due() <= self._game.tick + 1

    def note_rest(self) -> None:
        self.caught_up = True

    def halt(self) -> None:
        """Pause before the next tick, even if it is already due."""
        if not self.paused:
            self.pause()
            self.last_before_pause = self._game.started

    def pause(self) -> None:
        if not self.paused:
            self.last_before_pause = self.committed()
            self._backlog = max(0.0, self._position(self._time()) - self.last_before_pause)
            self.paused = self.caught_up = True

    def resume(self) -> None:
        if self.paused:
            self._anchor_time, self._anchor_tick = self._time(), self.due() + self._backlog
            self.paused = False

    def begin_step(self, ticks: int) -> None:
        self.step_target = self._game.tick + ticks

    def end_step(self) -> None:
        self.step_target = 0
        # If it was resumed meanwhile, the step may have run far ahead of the time.
        if self._position(self._time()) < self._game.started:
            self._anchor_time, self._anchor_tick = self._time(), self._game.started

    def set_speed(self, speed: float) -> None:
        now = self._time()
        self._anchor_time, self._anchor_tick = now, self._position(now)
        self.speed = speed

    def _position(self, now: float) -> float:
        return self._anchor_tick + (now - self._anchor_time) * self.rate * self.speed
