"""Drives worlds from asyncio. Trio runs as a guest, on the asyncio loop's own thread.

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
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar, TypeVarTuple

import trio

from ..interrupts import DeferredInterrupts

Result = TypeVar("Result")
Args = TypeVarTuple("Args")

_ENDED_BY_A_HOOK = "The world has failed. Its error comes out of its `async with` block."


class _Guest:
    """The guest run of Trio. A thread can have only one, so calls share it until the last ends."""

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
        """Defer Ctrl-C, which inside the loop's own code could lose Trio's next step."""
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
            # The error stops the loop. Restore `asyncio.run`'s handler, so that it can remove it.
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
    """Run `await fn(*args)` in a Trio task, from asyncio, starting the guest run if needed."""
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
        except BaseException as error:  # An error that left a system task would end every world.
            done.set_result((None, error))
        if not done.done():
            done.set_result((None, None))

    guest.calls += 1
    name = f"{getattr(getattr(fn, 'func', fn), '__qualname__', 'call')} for asyncio"
    trio.lowlevel.spawn_system_task(run, name=name, context=contextvars.copy_context())
    cancelled = await _wait_out(done, scope.cancel)
    guest.calls -= 1
    if not guest.calls:
        guest.unneeded.set()
        cancelled = await _wait_out(guest.ended) or cancelled
        guest.ended.result().unwrap()
    result: Result
    result, error = done.result()
    if cancelled or error:
        raise cancelled or error
    return result


def through_trio(method: Callable[..., Awaitable[Result]]) -> Callable[..., Awaitable[Result]]:
    """Wrap an async method that was written for Trio, so that asyncio can await it."""

    @functools.wraps(method)
    async def call(*args: Any, **kwargs: Any) -> Result:
        return await call_trio(functools.partial(method, *args, **kwargs))

    return call


async def _wait_out(
    future: asyncio.Future[Any], on_cancel: Callable[[], object] = lambda: None
) -> asyncio.CancelledError | None:
    """Wait for `future` whatever happens. Returns the cancellation that came meanwhile, if any."""
    cancelled = None
    while not future.done():
        try:
            with _shield() if cancelled else contextlib.nullcontext():
                # A separate future absorbs the cancellation. `asyncio.wait` is much slower.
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
    """Shield against AnyIO, whose cancelled scope cancels its task again in every loop turn."""
    anyio = sys.modules.get("anyio")
    return contextlib.nullcontext() if anyio is None else anyio.CancelScope(shield=True)


async def call_asyncio(fn: Callable[[*Args], Awaitable[Result]], *args: *Args) -> Result:
    """Run `await fn(*args)` on asyncio, from an actor: `me.start_task(call_asyncio, fn, a, b)`.

    The call is cancelled with the actor's task, and its result or exception becomes that task's.
    Raises `RuntimeError` outside an asyncio world, or if other code cancels the asyncio task.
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


# Trio's `async with` blocks, from asyncio.


@contextlib.asynccontextmanager
async def entering(block: AbstractAsyncContextManager[Result]) -> AsyncIterator[Result]:
    """Enter and leave a Trio block in two calls. It must hold no nursery or cancel scope open."""
    stack = contextlib.AsyncExitStack()
    try:
        yield await call_trio(stack.enter_async_context, block)
    finally:
        await call_trio(stack.aclose)


@contextlib.asynccontextmanager
async def holding(
    open_it: Callable[[], AbstractAsyncContextManager[Result]],
) -> AsyncIterator[Result]:
    """Keep a Trio block open, in a Trio task, for the length of this asyncio block.

    An error or a cancellation on either side ends both.
    """
    block = _Block()
    holder = asyncio.create_task(call_trio(block.hold, open_it), name="fsm_actors world")
    own: BaseException | None = None
    try:
        either: list[asyncio.Future[Any]] = [block.opened, holder]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not holder.done():
            yield block.opened.result()
    except BaseException as error:
        own = error
    block.leave(own)
    cancelled = await _wait_out(holder)
    if holder.exception() is not None:
        block.pass_on_cancellation()
    holder.result()
    if (outcome := cancelled or own) is not None:
        raise outcome


class _Block:
    """What the asyncio side and the Trio side of `holding` share."""

    def __init__(self) -> None:
        self.opened: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._task = asyncio.current_task()
        self._cancelling = self._task.cancelling() if self._task else 0
        self._left = trio.Event()
        self._error: Exception | None = None
        self._interrupted = False

    def leave(self, error: BaseException | None) -> None:
        if self._interrupted and self._task is not None:
            self._task.uncancel()
        self._error = error if isinstance(error, Exception) else None
        self._left.set()

    def pass_on_cancellation(self) -> None:
        """Cancel the task again, or the world's error would swallow an outside cancellation."""
        task = self._task
        if task is asyncio.current_task() and task and task.cancelling() > self._cancelling:
            task.uncancel()
            task.cancel()

    async def hold(self, open_it: Callable[[], AbstractAsyncContextManager[object]]) -> None:
        async with open_it() as opened:
            self.opened.set_result(opened)
            try:
                await self._left.wait()
            finally:
                if not self._left.is_set() and self._task is not None:
                    self._interrupted = self._task.cancel(_ENDED_BY_A_HOOK)
                    with trio.CancelScope(shield=True):
                        await self._left.wait()
                if self._error is not None:
                    raise self._error  # so that the world can combine it with its own errors
