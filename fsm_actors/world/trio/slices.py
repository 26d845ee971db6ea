"""Does long work in slices or in a thread, so that the other tasks on the loop keep running."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from ...engine.collector import collector_paused
from ...engine.engine import Engine, Work
from ...engine.forking import fork_in_steps
from ..saving import world_text

if TYPE_CHECKING:
    from .driver import TrioDriver

Item = TypeVar("Item")
Result = TypeVar("Result")

_SHORTEST_SECONDS = 0.001
_LONGEST_SECONDS = 0.008
_MOCK_POLL_SECONDS = 0.0002


class Slicer:
    async def collect(self, steps: Iterable[Item]) -> list[Item]:
        items: list[Item] = []
        for _ in self._slices(steps, items):
            await trio.lowlevel.checkpoint()
        return items

    async def collect_at_rest(self, driver: TrioDriver, steps: Iterable[Item]) -> list[Item]:
        """In the clock's task, with no tick and no round meanwhile. It returns before the next."""
        engine, waiter, items = driver.engine, driver.parking.new_waiter(), list[Item]()

        def chore() -> Work:
            try:
                if engine.closing:
                    raise engine.closed_error()
                for _ in self._slices(steps, items):
                    yield {}
            except Exception as error:
                waiter.resolve(error)
            waiter.resolve()

        driver.ticker.chores.append(chore())
        await driver.parking.wait(waiter)
        return items

    async def save_text(self, driver: TrioDriver) -> list[str]:
        """Of a world that runs, and that stands still only to be forked."""
        engine, head = driver.engine, list[Any]()

        def fork() -> Iterator[Engine | None]:
            head.extend([copy.deepcopy(driver.metadata), driver.plans_in_use()])
            yield from fork_in_steps(engine, None, engine.options.params, None)

        with collector_paused():
            twin = (await self.collect_at_rest(driver, fork()))[-1]
            assert twin is not None
            return await self.collect(world_text(twin, *head))

    def _slices(self, steps: Iterable[Item], into: list[Item]) -> Iterator[None]:
        began, length = time.perf_counter(), _SHORTEST_SECONDS
        for item in steps:
            into.append(item)
            if (now := time.perf_counter()) > began + length:
                yield
                # As long as the others took, or on a busy loop it would never be done.
                began = time.perf_counter()
                length = min(max(began - now, _SHORTEST_SECONDS), _LONGEST_SECONDS)


async def in_thread(call: Callable[[], Result]) -> Result:
    """A cancelled call returns at once, and leaves the thread to finish alone."""
    if not hasattr(trio.lowlevel.current_clock(), "jump"):
        alone = trio.CapacityLimiter(1)  # A commit must not queue behind the user's threads.
        return await trio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=alone)
    # A mock clock takes a task that waits for a thread as idle, and would jump far ahead.
    future: Future[Any] = Future()
    trio.lowlevel.start_thread_soon(call, future.set_result)
    while True:
        await trio.lowlevel.checkpoint()
        if wait([future], _MOCK_POLL_SECONDS).done:
            result: Result = future.result().unwrap()
            return result
