"""Where the ticks' time goes, and the warning for a world that cannot keep up."""

from __future__ import annotations

import contextlib
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import trio

if TYPE_CHECKING:
    from ..chart.events import Key
    from .actor import Actor
    from .runtime import Runtime

logger = logging.getLogger("fsm_actors")

# Enough to tell a world that is too slow from one that was held up once.
_SLOW_TICKS = 5
_SECONDS_BEHIND = 0.1


class Profile:
    """Time and turns, by chart and by the state in which each turn began."""

    def __init__(self, timer: Callable[[], float] = time.perf_counter) -> None:
        self._timer = timer
        self.seconds: dict[tuple[str, Key | None], float] = defaultdict(float)
        self.turns: Counter[tuple[str, Key | None]] = Counter()

    @contextlib.contextmanager
    def turn(self, actor: Actor) -> Iterator[None]:
        place = actor.machine.plan.name, actor.machine.config.state
        began = self._timer()
        yield
        self.seconds[place] += self._timer() - began
        self.turns[place] += 1


class LagWatch:
    """Once a world is falling behind, it profiles one tick and warns, once."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._slow_ticks = 0
        self._last_end = trio.current_time()
        self._probe: Profile | None = None
        self._earlier: Profile | None = None

    def __call__(self) -> None:
        runtime, clock = self._runtime, self._runtime.clock
        if self._probe is not None:
            return self._warn(self._probe)
        if clock.paused:
            self._slow_ticks = 0
            return
        now = trio.current_time()
        slow = now - self._last_end > 1 / (clock.rate * clock.speed) and clock.lag() > 0
        self._last_end, self._slow_ticks = now, self._slow_ticks + 1 if slow else 0
        if self._slow_ticks >= _SLOW_TICKS and (clock.lag() > _SECONDS_BEHIND or clock.dropped):
            self._earlier = runtime.profile
            self._probe = runtime.profile = runtime.profile or Profile(trio.current_time)

    def _warn(self, probe: Profile) -> None:
        runtime = self._runtime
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
            runtime.clock.rate * runtime.clock.speed,
            slowest,
            100 * by_chart[slowest] / (sum(by_chart.values()) or 1),
            runtime.options.actors_per_task,
        )
        runtime.after_tick.remove(self)
        runtime.profile = self._earlier
