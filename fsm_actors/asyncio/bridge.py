"""Calls between asyncio and Trio, which runs as a guest on the asyncio loop's own thread.

With one thread, either side may call the other's synchronous functions. A cancelled call cancels
its other half and waits for it, so nothing is left running.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, TypeVarTuple

import trio

from ..interrupts import DeferredInterrupts

Result = TypeVar("Result")
Args = TypeVarTuple("Args")


class _Guest:
    """A thread can have one run of Trio, so its calls share one. It ends with the last of them."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.calls = 0
        self.unneeded = trio.Event()
        self.ended: asyncio.Future[Any] = loop.create_future()
        self._loop = loop
        self._guard = contextlib.ExitStack()
        self._defer_interrupts()
        trio.lowlevel.start_guest_run(
            self.unneeded.wait,
            run_sync_soon_threadsafe=loop.call_soon_threadsafe,
            run_sync_soon_not_threadsafe=loop.call_soon,
            done_callback=self._end,
            host_uses_signal_set_wakeup_fd=True,
        )

    def _defer_interrupts(self) -> None:
        """Raised in the middle of the loop's own work, a Ctrl-C could lose Trio's next step."""
        if not self.ended.done():
            self._guard.close()
            loop = self._loop
            guard = DeferredInterrupts(
                lambda pass_on: loop.call_soon_threadsafe(self._interrupt, pass_on),
                lambda _: loop.is_running(),
            )
            self._guard.enter_context(guard)

    def _interrupt(self, pass_on: Callable[[], object]) -> None:
        try:
            pass_on()
        except BaseException:
            # This stops the loop. `asyncio.run` must find its own handler, in order to remove it.
            self._guard.close()
            self._loop.call_soon(self._defer_interrupts)
            raise

    def _end(self, outcome: Any) -> None:
        _thread.guest = None
        self._guard.close()
        self.ended.set_result(outcome)


class _Thread(threading.local):
    guest: _Guest | None = None


_thread = _Thread()


async def call_trio(fn: Callable[[*Args], Awaitable[Result]], *args: *Args) -> Result:
    loop = asyncio.get_running_loop()
    if _thread.guest is not None and _thread.guest.ended.get_loop() is not loop:
        raise RuntimeError(
            "A world is still open on another asyncio loop of this thread. "
            "Open, use and close a world on one loop."
        )
    while _thread.guest is not None and _thread.guest.unneeded.is_set():
        await asyncio.wait([_thread.guest.ended])
    guest = _thread.guest = _thread.guest or _Guest(loop)
    scope = trio.CancelScope()
    done: asyncio.Future[Any] = loop.create_future()

    async def run() -> None:
        try:
            with scope:
                done.set_result((await fn(*args), None))
        except BaseException as error:  # Out of a system task, it would end every world.
            done.set_result((None, error))
        if not done.done():
            done.set_result((None, None))

    guest.calls += 1
    name = f"{getattr(fn, '__qualname__', 'call')} for asyncio"
    trio.lowlevel.spawn_system_task(run, name=name, context=contextvars.copy_context())
    cancelled = await wait_out(done, scope.cancel)
    guest.calls -= 1
    if not guest.calls:
        guest.unneeded.set()
        cancelled = await wait_out(guest.ended) or cancelled
        guest.ended.result().unwrap()
    result: Result
    result, error = done.result()
    if cancelled or error:
        raise cancelled or error
    return result


async def wait_out(
    future: asyncio.Future[Any], on_cancel: Callable[[], object] = lambda: None
) -> asyncio.CancelledError | None:
    """Wait for `future` whatever happens. Returns the cancellation that came meanwhile, if any."""
    cancelled = None
    while not future.done():
        try:
            with _shield() if cancelled else contextlib.nullcontext():
                # Its own future takes the cancellation. `asyncio.wait` costs several times more.
                woken = future.get_loop().create_future()
                future.add_done_callback(functools.partial(_wake, woken))
                await woken
        except asyncio.CancelledError as error:
            cancelled = error
            on_cancel()
    return cancelled


def _wake(woken: asyncio.Future[None], _: object) -> None:
    if not woken.done():
        woken.set_result(None)


def _shield() -> contextlib.AbstractContextManager[object]:
    """A cancelled scope of AnyIO's cancels its task again in every turn of the loop."""
    anyio = sys.modules.get("anyio")
    return contextlib.nullcontext() if anyio is None else anyio.CancelScope(shield=True)


async def call_asyncio(fn: Callable[[*Args], Awaitable[Result]], *args: *Args) -> Result:
    """Run `await fn(*args)` on asyncio, from an actor: `me.start_task(call_asyncio, fn, a, b)`.

    It is cancelled with the actor's task, and its result or exception becomes that task's.
    """
    if _thread.guest is None:
        raise RuntimeError("call_asyncio needs a world from fsm_actors.asyncio.open_world.")

    async def run() -> Result:
        return await fn(*args)

    # Not create_task: an eager task factory would begin to run it here, inside a task of Trio's.
    task = asyncio.Task(run(), name=trio.lowlevel.current_task().name)
    done = trio.Event()
    task.add_done_callback(lambda _: done.set())
    try:
        await done.wait()
    except trio.Cancelled:
        task.cancel()
        with trio.CancelScope(shield=True):
            await done.wait()
        if not task.cancelled():
            task.result()  # A failure during its clean-up must not pass silently.
        raise
    if task.cancelled():
        raise RuntimeError(f"The asyncio task of {fn!r} was cancelled from outside its actor.")
    return task.result()
