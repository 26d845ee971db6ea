"""`open_world` for asyncio: a Trio task holds the real block open for as long as this one."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, ParamSpec, TypeVar

import trio

from ..world.trio import lifetime
from .bridge import call_trio, wait_out
from .handles import World

Options = ParamSpec("Options")
Result = TypeVar("Result")

_ENDED_BY_A_HOOK = "The world has failed. Its error comes out of its `async with` block."


def _options_of(
    model: Callable[Options, object],
) -> Callable[[Callable[..., Result]], Callable[Options, Result]]:
    def decorate(fn: Any) -> Any:
        fn.__signature__ = inspect.signature(model)
        return fn

    return decorate


@_options_of(lifetime.open_world)
@contextlib.asynccontextmanager
async def open_world(**options: Any) -> AsyncIterator[World]:
    """`fsm_actors.open_world` for asyncio, with the same options. Hooks run on the loop's thread.

    As in an `asyncio.TaskGroup`, a hook that ends the world cancels the block, and comes out of
    it in an `ExceptionGroup`.
    """
    async with holding(lambda: lifetime.open_world(**options)) as world:
        yield World(world)


@contextlib.asynccontextmanager
async def holding(
    open_it: Callable[[], AbstractAsyncContextManager[Result]],
) -> AsyncIterator[Result]:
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
    cancelled = await wait_out(holder)
    if holder.exception() is not None:
        block.pass_on_cancellation()
    holder.result()
    if (outcome := cancelled or own) is not None:
        raise outcome


class _Block:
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
        """The world's error is about to leave the block, and must not use up a cancellation."""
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
                    raise self._error  # for the world to weigh against its own errors
