"""Says which ticks are due on Trio's clock, and warns of a world that cannot keep up."""

from __future__ import annotations

import logging
import math
from collections import defaultdict
from typing import TYPE_CHECKING

import trio

from ...kernel.time import GameTime
from ...kernel.witnesses import Profile

if TYPE_CHECKING:
    from ...engine.engine import Engine

# In ticks. Covers float error, so that three seconds at 60 Hz are 180 ticks and not 179.
_SLACK = 1e-6

logger = logging.getLogger("fsm_actors")

# Enough to tell a world that is too slow from one that was held up once.
_SLOW_TICKS = 5
_SECONDS_BEHIND = 0.1
_SECONDS_TO_RUN_A_TASK = 1e-5  # for Trio, roughly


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
        self._backlog = 0.0  # ticks, with a fraction, that were due at the pause

    def start(self) -> None:
        """Count from now, so that the time that a restore took is not a stall."""
        self._anchor_time = self._time()

    def align(self) -> None:
        """Shift the ticks to coincide with other aligned worlds', so one wake-up serves all."""
        period = 1 / (self.rate * self.speed)
        self._anchor_time += -self.time_of(self._game.started) % period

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
        """The latest tick that runs before anything that outside code does now.

        On a mock clock a task often wakes at the very instant of a tick, and the outcome must not
        depend on which of the two Trio runs first. So one due tick counts, but never a whole
        backlog.
        """
        return self._game.started + (self.caught_up and self.due() > self._game.started)

    def target(self) -> int:
        return max(self.due(), self.step_target)

    def lag(self) -> float:
        """Seconds on Trio's clock for which the next tick has been overdue."""
        return 0.0 if self.paused else max(0.0, self._time() - self.time_of(self._game.started + 1))

    def drop_excess(self) -> None:
        """Drop the overdue ticks that exceed `max_lag`."""
        if self.max_lag is not None:
            allowed = max(1, math.floor(self.max_lag * self.rate * self.speed + _SLACK))
            if (excess := self.due() - self._game.started - allowed) > 0:
                self.dropped += excess
                self._anchor_tick -= excess

    def note_tick(self) -> None:
        """Called just before a tick begins."""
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
        # If the world was resumed during the step, it may have run far ahead of the clock.
        if self._position(self._time()) < self._game.started:
            self._anchor_time, self._anchor_tick = self._time(), self._game.started

    def set_speed(self, speed: float) -> None:
        now = self._time()
        self._anchor_time, self._anchor_tick = now, self._position(now)
        self.speed = speed

    def _position(self, now: float) -> float:
        return self._anchor_tick + (now - self._anchor_time) * self.rate * self.speed


class LagWatch:
    """Once a world is falling behind, it profiles one tick and warns, once."""

    def __init__(self, engine: Engine, clock: Clock) -> None:
        self._title = "The world"
        self._engine = engine
        self._clock = clock
        self._slow_ticks = 0
        self._last_end = trio.current_time()
        self._probe: Profile | None = None
        self._earlier: Profile | None = None

    def speak_of(self, title: str) -> None:
        self._title = title

    def __call__(self) -> None:
        scheduler, clock = self._engine.scheduler, self._clock
        if self._probe is not None:
            return self._warn(self._probe)
        if clock.paused:
            self._slow_ticks = 0
            return
        now = trio.current_time()
        slow = now - self._last_end > 1 / (clock.rate * clock.speed) and clock.lag() > 0
        self._last_end, self._slow_ticks = now, self._slow_ticks + 1 if slow else 0
        if self._slow_ticks >= _SLOW_TICKS and (clock.lag() > _SECONDS_BEHIND or clock.dropped):
            self._earlier = scheduler.profile
            self._probe = scheduler.profile or Profile(trio.current_time)
            self._spent = self._seconds_in(self._probe)
            scheduler.measure(self._probe)

    def _seconds_in(self, probe: Profile) -> float:
        tasks = probe.turns.total() / self._engine.options.actors_per_task
        return sum(probe.seconds.values()) + tasks * _SECONDS_TO_RUN_A_TASK

    def _warn(self, probe: Profile) -> None:
        engine = self._engine
        if not probe.turns:
            return
        rate, own = self._clock.rate * self._clock.speed, self._seconds_in(probe) - self._spent
        if own < 0.5 / rate:
            cause = (
                f"Its own actors took only {1000 * own:.2g} ms of a tick's {1000 / rate:.0f}, so "
                "something else keeps the event loop busy: other worlds, or code that blocks."
            )
        else:
            by_chart: dict[str, float] = defaultdict(float)
            for (chart, _), seconds in probe.seconds.items():
                by_chart[chart] += seconds
            slowest = max(by_chart, key=by_chart.__getitem__)
            cause = (
                f"The slowest chart is {slowest!r}, with "
                f"{by_chart[slowest] / (sum(by_chart.values()) or 1):.0%} of the actors' time. "
                f"Raise actors_per_task (now {engine.options.actors_per_task}), or lower "
                "tick_rate; `fsm-actors run --profile` shows the time for each state."
            )
        logger.warning("%s cannot keep up with %g ticks a second. %s", self._title, rate, cause)
        engine.after_tick.remove(self)
        engine.scheduler.measure(self._earlier)
