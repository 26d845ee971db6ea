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
        """The items of `steps`, with a checkpoint every few milliseconds."""
        items: list[Item] = []
        for _ in self._slices(steps, items):
            await trio.lowlevel.checkpoint()
        return items

    async def collect_at_rest(self, driver: TrioDriver, steps: Iterable[Item]) -> list[Item]:
        """Like `collect`, but in the clock's task, so that no tick or round runs meanwhile.

        The caller resumes before the next tick.
        """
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
        """The text of a save of a running world, which stands still only while it is forked."""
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
                # Make the next slice as long as the other tasks took, or a busy loop would starve
                # this work.
                began = time.perf_counter()
                length = min(max(began - now, _SHORTEST_SECONDS), _LONGEST_SECONDS)


async def in_thread(call: Callable[[], Result]) -> Result:
    """Run `call` in a thread. If cancelled, return at once and leave the thread to finish."""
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
