"""Opens a scenario's world, and measures it as it moves on: for `run` and `Simulation` alike.

They differ only in the driver. `run` has one on Trio, and a `Simulation` one that never suspends,
so that `complete` can run the async methods here.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, Self

from ..chart.ids import ActorId
from ..engine.engine import Engine
from ..kernel.records import in_turn
from ..values.errors import reading
from ..world.opening import AnyDriver, prepare
from ..world.sync import SyncDriver
from ..world.world import World
from .branches import open_options
from .metrics import Meter
from .scenarios import Scenario, Values, set_up
from .starting import Origin

_SECONDS_PER_LOOK = 0.05


class Runner(Generic[AnyDriver]):
    def __init__(self, driver: AnyDriver, meter: Meter, needs_setup: bool = False) -> None:
        self.driver, self.meter, self.world = driver, meter, World(driver)
        self._needs_setup = needs_setup
        if meter.every:
            meter.transitions.meet(driver.engine.actors.values())

    @classmethod
    async def open(
        cls,
        make_driver: Callable[[Engine], AnyDriver],
        make_meter: Callable[[Values], Meter],
        scenario: Scenario,
        params: Values,
        origin: Origin | None,
        given: Mapping[str, Any],
    ) -> Self:
        """`given` are arguments of `open_world`. Unless None, they override the scenario's."""
        on_trio = make_driver is not SyncDriver
        params, options = await open_options(scenario, params, origin, given, on_trio)
        meter = make_meter(params)
        if origin is not None:  # Actors may change state as they are restored.
            with reading(origin.place):
                for tree in options["branch"].document["actors"]:
                    meter.transitions.chart_of[ActorId(int(tree["id"]["$id"], 0))] = tree["chart"]
        options["observer"] = in_turn(meter.observer, given.get("observer"))
        return cls(prepare(make_driver, **options), meter, needs_setup=origin is None)

    async def set_up(self) -> None:
        if self._needs_setup:
            await set_up(self.meter.scenario, self.world, self.meter.params)
        await self.driver.settle()

    def strides(
        self,
        ticks: float,
        should_stop: Callable[[World], bool] | None = None,
        show: Callable[[int], object] | None = None,
    ) -> Iterator[int]:
        """Yields how many ticks to run next, and takes the samples in between.

        `show` is given the ticks run so far, at the start and then now and again.
        """
        world, meter, first = self.world, self.meter, self.world.tick
        stride, next_look = 1 if show or should_stop else math.inf, 0.0
        while True:
            meter.sample(world, tick := world.tick)
            if show and (now := time.perf_counter()) >= next_look:
                show(tick - first)
                next_look = now + _SECONDS_PER_LOOK / 2
            if tick - first >= ticks or (should_stop and should_stop(world)):
                return
            yield (count := int(min(stride, first + ticks - tick, meter.gap(tick))))
            if show and not should_stop:  # As many at a time as lets the display keep moving.
                is_quick = time.perf_counter() - now < _SECONDS_PER_LOOK
                stride = 2 * count if is_quick else max(1, count // 2)
