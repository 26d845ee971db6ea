"""Ends a test's world when the test can only wait for ever."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Iterator

import trio

from ..errors import label
from ..kernel.postponing import postponed_letters
from ..world.trio.driver import TrioDriver
from ..world.world import World, driver_of


@contextlib.contextmanager
def watching(world: World, idle_seconds: float, idle_ticks: float) -> Iterator[list[str]]:
    """Yields a list. On a deadlock, it gets the message and the world's block is cancelled."""
    driver = driver_of(world)
    assert isinstance(driver, TrioDriver)
    watchdog = _Watchdog(driver, idle_seconds, idle_ticks)
    token, done = trio.lowlevel.current_trio_token(), threading.Event()

    # A thread, because any timer or waiting task of Trio's would change how a mock clock jumps.
    def patrol() -> None:
        while not done.wait(min(idle_seconds, threading.TIMEOUT_MAX)):
            token.run_sync_soon(watchdog.check_stillness)

    thread = threading.Thread(target=patrol, name="fsm_actors watchdog", daemon=True)
    trio.lowlevel.add_instrument(watchdog)
    thread.start()
    try:
        yield watchdog.report
    finally:
        done.set()
        thread.join()
        trio.lowlevel.remove_instrument(watchdog)


class _Watchdog(trio.abc.Instrument):
    def __init__(self, driver: TrioDriver, idle_seconds: float, idle_ticks: float) -> None:
        self._driver = driver
        self._engine = driver.engine
        self._idle_seconds = idle_seconds
        self._idle_ticks = idle_ticks
        self.report: list[str] = []
        self._active = True
        self._last_time = trio.current_time()
        self._last_tick = self._lonely_ticks = 0
        self._checker: trio.lowlevel.Task | None = None  # Trio's task that calls check_stillness

    def task_scheduled(self, task: trio.lowlevel.Task) -> None:
        if task is not self._checker:
            self._active = True

    def before_task_step(self, task: trio.lowlevel.Task) -> None:
        engine = self._engine
        actors = self._driver.ticker.tasks.nursery
        if actors is None or task.parent_nursery is actors or task is self._checker:
            return
        if task is not actors.parent_task:
            self._lonely_ticks = 0
        elif engine.busy and engine.time.started != self._last_tick:
            self._last_tick = engine.time.started
            self._lonely_ticks += 1
            if self._lonely_ticks > self._idle_ticks:
                self._check_spinning()

    def check_stillness(self) -> None:
        self._checker = trio.lowlevel.current_task()
        now = trio.current_time()
        time_will_tell = _has_deadline() and now != self._last_time
        if not (self._active or time_will_tell or _has_threads()):
            self._give_up(
                f"Deadlock: every task has been waiting for {self._idle_seconds:g} s of real time, "
                "and no timer can wake one. If the test waits for real I/O, raise idle_seconds"
            )
        self._active, self._last_time = False, now

    def _check_spinning(self) -> None:
        self._lonely_ticks = 0
        if self._engine.wakeups.first() is None and not _has_deadline():
            self._give_up(
                f"Deadlock: the world has run {self._idle_ticks:,} ticks while the test only "
                "waited. If it should take that long, raise idle_ticks"
            )

    def _give_up(self, problem: str) -> None:
        engine = self._engine
        if engine.closing or self.report:
            return
        lines = [f"{problem} in @pytest.mark.world(...)."]
        if self._driver.paused:
            lines.append("The world is paused, so it ticks only in `await world.step(n)`.")
        for actor in engine.actors.values():
            here = f"{actor}, which is in {label(actor.config.state)}"
            for node in (actor.extras.waiting or {}).values():
                goal = "to stop" if node is None else f"to reach {label(node.key)}"
                lines.append(f"Waiting for {here}, {goal}.")
            for letter, _ in postponed_letters(actor):
                if letter.asker is not None:
                    lines.append(f"Waiting for {here}, to stop postponing {letter.event!r}.")
        self.report += lines
        self._driver.body.cancel()


def _has_deadline() -> bool:
    return trio.lowlevel.current_statistics().seconds_to_next_deadline < math.inf


def _has_threads() -> bool:
    return trio.to_thread.current_default_thread_limiter().borrowed_tokens > 0
