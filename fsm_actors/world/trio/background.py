"""Runs the async work that a hook starts with `me.start_task`, and hands in its result."""

from __future__ import annotations

from typing import TYPE_CHECKING

import trio

from ...chart.events import TaskFailed
from ...errors import ActorStopped
from ...kernel.inbox import Input
from ...kernel.mail import check_mail
from ...kernel.outside import log_failure

if TYPE_CHECKING:
    from ...kernel.outside import TaskRequest
    from ..driver import Driver


async def run_task(driver: Driver, request: TaskRequest) -> None:
    actor, task, function, arguments = request
    result: object = None
    with trio.CancelScope() as scope:
        task.when_cancelled(scope.cancel)
        # Even a task whose visit is already over runs up to its first checkpoint. Otherwise the
        # order of tasks would decide whether it ran at all.
        try:
            result = await function(*arguments)
            if result is not None:
                check_mail(result)
                driver.check_recordable(Input(actor, event=result))
        except Exception as error:
            result = TaskFailed(error)
        except BaseExceptionGroup as group:
            failed, rest = group.split(Exception)
            if failed is not None:
                log_failure(actor, TaskFailed(failed), "was cancelled as well")
            if rest is not None:
                raise rest from None
        if not task.cancelled and driver.engine.accepts_input(actor):
            try:
                return await driver.send(Input(actor, event=result, task=task))
            except ActorStopped:
                pass
    log_failure(actor, result, "its state had ended")
