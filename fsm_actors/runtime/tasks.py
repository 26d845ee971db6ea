"""Async work that an actor has started."""

from __future__ import annotations

import functools
import inspect
import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import trio

from ..chart.events import TaskFailed
from ..errors import ActorStopped
from .immutable import check_mail
from .inbox import Command, Input

if TYPE_CHECKING:
    from .actor import Actor

logger = logging.getLogger("fsm_actors")


class ActorTask:
    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.number = actor.task_count  # how a recording names it
        actor.task_count += 1
        self._scope = trio.CancelScope()

    def start(self, fn: Callable[..., Awaitable[object]], args: tuple[object, ...]) -> None:
        if inspect.iscoroutine(fn):
            fn.close()
        if not callable(fn):
            raise TypeError(
                f"start_task was given {fn!r}. "
                "Pass the async function and then its arguments: me.start_task(fn, a, b)."
            )
        name = getattr(fn, "__qualname__", "task")
        self.actor.runtime.start_task(self.actor, name, functools.partial(self._run, fn, args))

    @property
    def cancelled(self) -> bool:
        return self._scope.cancel_called

    def cancel(self) -> None:
        self._scope.cancel()

    def log_failure(self, result: object, why: str) -> None:
        if isinstance(result, TaskFailed):
            logger.error("A task of %s failed, and %s.", self.actor, why, exc_info=result.error)

    async def _run(self, fn: Callable[..., Awaitable[object]], args: tuple[object, ...]) -> None:
        actor = self.actor
        result: object = None
        with self._scope:
            # Even a task whose visit is already over runs up to its first checkpoint. Otherwise
            # the order of tasks would decide whether it ran at all.
            try:
                result = await fn(*args)
                if result is not None:
                    check_mail(result)
                    actor.runtime.check_recordable(Input(actor, Command.EVENT, result))
            except Exception as error:
                result = TaskFailed(error)
            except BaseExceptionGroup as group:
                failed, rest = group.split(Exception)
                if failed is not None:
                    self.log_failure(TaskFailed(failed), "was cancelled as well")
                if rest is not None:
                    raise rest from None
            if not self.cancelled and actor.accepts_input:
                try:
                    await actor.runtime.inbox.put(Input(actor, Command.EVENT, result, task=self))
                    return
                except ActorStopped:
                    pass
        self.log_failure(result, "its state had ended")
