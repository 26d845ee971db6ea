"""The warning for a world that cannot keep up."""

from __future__ import annotations

import logging
from collections import defaultdict
from typing import TYPE_CHECKING

import trio

from ...kernel.profile import Profile

if TYPE_CHECKING:
    from ...engine.engine import Engine
    from .clock import Clock

logger = logging.getLogger("fsm_actors")

# Enough to tell a world that is too slow from one that was held up once.
_SLOW_TICKS = 5
_SECONDS_BEHIND = 0.1


class LagWatch:
    """Once a world is falling behind, it profiles one tick and warns, once."""

    def __init__(self, engine: Engine, clock: Clock) -> None:
        self._engine = engine
        self._clock = clock
        self._slow_ticks = 0
        self._last_end = trio.current_time()
        self._probe: Profile | None = None
        self._earlier: Profile | None = None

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
            scheduler.measure(self._probe)

    def _warn(self, probe: Profile) -> None:
        engine = self._engine
        if not probe.turns:
            return
        by_chart: dict[str, float] = defaultdict(float)
        for (chart, _), seconds in probe.seconds.items():
            by_chart[chart] += seconds
        slowest = max(by_chart, key=by_chart.__getitem__)
        logger.warning(
            "The world cannot keep up with %g ticks a second. The slowest chart is %r, with %.0f%% "
            "of the actors' time. Raise actors_per_task (now %d), or lower tick_rate; "
            "`fsm-actors run --profile` shows the time for each state.",
            self._clock.rate * self._clock.speed,
            slowest,
            100 * by_chart[slowest] / (sum(by_chart.values()) or 1),
            engine.options.actors_per_task,
        )
        engine.after_tick.remove(self)
        engine.scheduler.measure(self._earlier)
