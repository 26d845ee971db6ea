"""Counts ticks, and says which are due on Trio's clock."""

import math

import trio

# In ticks. Covers float error, so that three seconds at 60 Hz are 180 ticks and not 179.
_SLACK = 1e-6


class Clock:
    def __init__(self, rate: float, max_lag: float | None, paused: bool) -> None:
        self.rate = rate
        self.max_lag = max_lag
        self.paused = paused
        self.speed = 1.0
        self.tick = 0  # ticks done
        self.started = 0  # one more than that during a tick
        self.step_target = 0
        self.dropped = 0
        self.caught_up = True  # whether the latest tick to start was the only one due
        self._time = trio.lowlevel.current_clock().current_time
        # Deadlines are all measured from one anchor, so they cannot drift.
        self._anchor_time = self._time()
        self._anchor_tick = 0.0
        self.last_before_pause = 0
        self._backlog = 0.0  # ticks, or part of one, that were due when it paused

    @property
    def now(self) -> float:
        return self.tick / self.rate

    def begin_at(self, tick: int) -> None:
        self.tick = self.started = tick
        self._anchor_time, self._anchor_tick = self._time(), tick

    def first_tick_at(self, game_time: float) -> int:
        tick = math.ceil(game_time * self.rate)
        if (tick - 1) / self.rate >= game_time:
            return tick - 1
        return tick if tick / self.rate >= game_time else tick + 1

    def time_of(self, tick: int) -> float:
        return self._anchor_time + (tick - self._anchor_tick) / (self.rate * self.speed)

    def due(self) -> int:
        """The latest tick whose time has come."""
        if self.paused:
            return max(self.started, self.last_before_pause)
        now = self._time()
        tick = math.floor(self._position(now) + _SLACK)
        return max(tick + 1 if self.time_of(tick + 1) <= now else tick, self.started)

    def committed(self) -> int:
        """The latest tick that goes ahead of whatever outside code does now.

        On a mock clock a task often wakes at the very instant of a tick, and the outcome must not
        depend on which of the two Trio runs first. But nothing waits for a whole backlog.
        """
        return self.started + (self.caught_up and self.due() > self.started)

    def target(self) -> int:
        return max(self.due(), self.step_target)

    def lag(self) -> float:
        """Seconds on Trio's clock for which the next tick has been overdue."""
        return 0.0 if self.paused else max(0.0, self._time() - self.time_of(self.started + 1))

    def drop_excess(self) -> None:
        if self.max_lag is not None:
            allowed = max(1, math.floor(self.max_lag * self.rate * self.speed + _SLACK))
            if (excess := self.due() - self.started - allowed) > 0:
                self.dropped += excess
                self._anchor_tick -= excess

    def start(self, tick: int) -> None:
        self.started = tick
        self.caught_up = self.due() <= tick

    def pause(self) -> None:
        if not self.paused:
            self.last_before_pause = self.committed()
            self._backlog = max(0.0, self._position(self._time()) - self.last_before_pause)
            self.paused = self.caught_up = True

    def resume(self) -> None:
        if self.paused:
            self._anchor_time, self._anchor_tick = self._time(), self.due() + self._backlog
            self.paused = False

    def end_step(self) -> None:
        self.step_target = 0
        # If it was resumed meanwhile, the step may have run far ahead of the time.
        if self._position(self._time()) < self.started:
            self._anchor_time, self._anchor_tick = self._time(), self.started

    def set_speed(self, speed: float) -> None:
        now = self._time()
        self._anchor_time, self._anchor_tick = now, self._position(now)
        self.speed = speed

    def _position(self, now: float) -> float:
        return self._anchor_tick + (now - self._anchor_time) * self.rate * self.speed
