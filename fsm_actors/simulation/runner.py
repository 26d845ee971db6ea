"""Opens a scenario's world and follows it as it runs: takes samples, checks it, shows progress.

`run` and `Simulation` share the `Runner`, and differ only in the driver. `run` has one on Trio. A
`Simulation` has one that never suspends, so that `complete` can run the async methods here.
"""

from __future__ import annotations

import contextlib
import logging
import math
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, Self

from ..chart.ids import ActorId
from ..engine.description import describe_world
from ..engine.engine import Engine
from ..kernel.records import in_turn
from ..values.errors import reading
from ..values.likeness import check_all_alike
from ..values.plain import encode_owned
from ..world.driver import Driver
from ..world.opening import AnyDriver, prepare
from ..world.sync import SyncDriver
from ..world.world import World
from .branches import open_options
from .metrics import Meter, end_warm_up
from .scenarios import Scenario, Values, set_up
from .starting import Origin

_SECONDS_PER_LOOK = 0.05
_SECONDS_PER_UPDATE = 0.25  # of a notebook's progress bar
_LEAST_SECONDS_BETWEEN_CHECKS = 2.0
_CHECKING_SHARE = 0.02  # of the time, at most

logger = logging.getLogger("fsm_actors")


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
        is_varied = bool(params) or given.get("seed") is not None
        params, options = await open_options(scenario, params, origin, given, on_trio)
        meter = make_meter(params)
        if origin is not None:  # Actors may change state as they are restored.
            with reading(origin.place):
                for tree in options["branch"].document["actors"]:
                    meter.transitions.chart_of[ActorId(int(tree["id"]["$id"], 0))] = tree["chart"]
        options["observer"] = in_turn(meter.observer, given.get("observer"))
        runner = cls(prepare(make_driver, **options), meter, needs_setup=origin is None)
        if origin is not None and is_varied:
            end_warm_up(runner.world)
        return runner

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
            if show and not should_stop:  # Longer strides, while the display keeps moving.
                is_quick = time.perf_counter() - now < _SECONDS_PER_LOOK
                stride = 2 * count if is_quick else max(1, count // 2)


class SaveCheck:
    """Finds what would spoil a run's save long before the save is due, by making one in memory."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._due = time.perf_counter() + _LEAST_SECONDS_BETWEEN_CHECKS
        self._reported: set[str] = set()

    def require(self) -> None:
        """Raises the first problem. Call it just after setup, when stopping loses nothing."""
        for problem in self._problems():
            problem.add_note("The world is to be saved, so this was checked after setup.")
            raise problem

    @property
    def is_due(self) -> bool:
        return time.perf_counter() >= self._due

    def warn(self) -> None:
        """Logs each new problem. It does not raise, as the bad value may be gone by the save."""
        for problem in self._problems():
            # A crowd with one problem, each under its own id, is worth one warning.
            if (kind := re.sub(r"\b\d\w*", "", str(problem))) not in self._reported:
                self._reported.add(kind)
                logger.warning("The world cannot be saved as it is now: %s", problem)

    def _problems(self) -> Iterator[Exception]:
        driver, began = self._driver, time.perf_counter()
        if driver.engine.closing:
            return
        try:
            check_all_alike(driver.plans_in_use())
        except ValueError as error:
            yield error
        for owner, fields in describe_world(driver.engine, driver.actors_elsewhere()):
            fields.pop("map", None)  # The map is large, and holds only numbers.
            try:
                encode_owned(owner, fields)
            except Exception as error:  # A property of the data may raise anything.
                yield error
        now = time.perf_counter()
        self._due = now + max(_LEAST_SECONDS_BETWEEN_CHECKS, (now - began) / _CHECKING_SHARE)


def in_notebook() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel") and threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def notebook_progress(unit: str, delay: float = 0.5) -> Iterator[Callable[[int, float], None]]:
    """Gives `update(done, total)`, which shows a bar after `delay` seconds, until the block ends.

    The bar goes over IPython's display protocol, so it needs no widgets.
    """
    if not in_notebook():
        yield lambda done, total: None
        return
    began = time.monotonic()
    next_update = began + delay
    bar: Any = None

    def update(done: int, total: float) -> None:
        nonlocal bar, next_update
        if (now := time.monotonic()) < next_update:
            return
        next_update = now + _SECONDS_PER_UPDATE
        known = total < math.inf
        text = f"{done:,}{f' of {total:,}' if known else ''} {unit}, {now - began:.0f} s"
        amounts = f' value="{done}" max="{total}"' if known else ""
        shown = {"text/html": f"<progress{amounts}></progress> {text}", "text/plain": text}
        if bar is None:
            bar = sys.modules["IPython.display"].display(shown, raw=True, display_id=True)
        else:
            bar.update(shown, raw=True)

    try:
        yield update
    finally:
        if bar is not None:
            bar.update({"text/html": "", "text/plain": ""}, raw=True)
