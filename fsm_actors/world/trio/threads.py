"""Runs a blocking call, such as a write to the disk, off the event loop."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

import trio

Result = TypeVar("Result")

_MOCK_POLL_SECONDS = 0.0002


async def in_thread(call: Callable[[], Result]) -> Result:
    """A cancelled call returns at once, and leaves the thread to finish alone."""
    if not hasattr(trio.lowlevel.current_clock(), "jump"):
        return await trio.to_thread.run_sync(call, abandon_on_cancel=True)
    # A mock clock takes a task that waits for a thread as idle, and would jump far ahead.
    future: Future[Any] = Future()
    trio.lowlevel.start_thread_soon(call, future.set_result)
    while True:
        await trio.lowlevel.checkpoint()
        if wait([future], _MOCK_POLL_SECONDS).done:
            result: Result = future.result().unwrap()
            return result
