"""Saves a large world a slice at a time, so that the other tasks on its loop keep running."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from ..engine.collector import collector_paused
from ..engine.engine import Engine, Work
from ..engine.forking import fork_in_steps
from ..world.saving import world_text

if TYPE_CHECKING:
    from .driver import TrioDriver

Item = TypeVar("Item")

_SLICE_SECONDS = 0.001


def sliced(steps: Iterable[Item], into: list[Item]) -> Iterator[None]:
    """Collects what `steps` gives, and yields whenever a slice of time is used up."""
    deadline = time.perf_counter() + _SLICE_SECONDS
    for item in steps:
        into.append(item)
        if time.perf_counter() > deadline:
            yield
            deadline = time.perf_counter() + _SLICE_SECONDS


async def collect(steps: Iterable[Item]) -> list[Item]:
    items: list[Item] = []
    for _ in sliced(steps, items):
        await trio.lowlevel.checkpoint()
    return items


async def collect_at_rest(driver: TrioDriver, steps: Iterable[Item]) -> list[Item]:
    """In the clock's task, with no tick and no round meanwhile. It returns before the next."""
    engine, waiter, items = driver.engine, driver.parking.new_waiter(), list[Item]()

    def chore() -> Work:
        try:
            if engine.closing:
                raise engine.closed_error()
            for _ in sliced(steps, items):
                yield {}
        except Exception as error:
            waiter.resolve(error)
        waiter.resolve()

    driver.ticker.chores.append(chore())
    await driver.parking.wait(waiter)
    return items


async def text_of_fork(driver: TrioDriver, on_start: Callable[[], None] | None = None) -> list[str]:
    """A save. The world stands still only while it is forked, which begins with `on_start`."""
    head: list[Any] = []

    def fork() -> Iterator[Engine | None]:
        if on_start is not None:
            on_start()
        head.extend([copy.deepcopy(driver.metadata), driver.plans_in_use()])
        yield from fork_in_steps(driver.engine, None, driver.engine.options.params, None)

    with collector_paused():
        twin = (await collect_at_rest(driver, fork()))[-1]
        assert twin is not None
        return await collect(world_text(twin, *head))
