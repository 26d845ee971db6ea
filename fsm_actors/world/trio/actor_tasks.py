"""The actors' tasks, and those that their hooks start.

Each actor is a task, or with `actors_per_task`, shares one with the others of its batch. All that
reaches it comes through that task's memory channel: outside input, and the clock's ticks, in which
the mail from other actors rides.
"""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING

import trio

from ...chart.events import TaskFailed
from ...engine.engine import Engine, Job
from ...errors import ActorStopped
from ...kernel.inbox import Input
from ...kernel.mail import check_mail
from ...kernel.outside import log_failure

if TYPE_CHECKING:
    from ...kernel.actor import Actor
    from ...kernel.outside import TaskRequest
    from ...kernel.scheduler import Batch
    from ..driver import Driver


class ActorTasks:
    def __init__(self, engine: Engine, start_requested: Callable[[], None]) -> None:
        """`start_requested` is called after a job whose hooks have asked for async work."""
        self.nursery: trio.Nursery | None = None
        self._early: list[tuple[Callable[[], Awaitable[None]], str]] = []
        self._engine = engine
        self._start_requested = start_requested
        self._channels: dict[Batch, trio.MemorySendChannel[Job]] = {}
        self._undone: dict[Batch, Job] = {}
        # One countdown for all tasks costs far less than a reply from each.
        self._unread = 0
        self._all_read = trio.Event()

    @property
    def count(self) -> int:
        return len(self._channels)

    def run_in(self, nursery: trio.Nursery) -> None:
        self.nursery = nursery
        for work, name in self._early:
            nursery.start_soon(work, name=name)
        self._early.clear()

    def start_soon(self, work: Callable[[], Awaitable[None]], name: str) -> None:
        if self.nursery is None:  # The clock's task has not had its first step yet.
            self._early.append((work, name))
        else:
            self.nursery.start_soon(work, name=name)

    def start(self, actors: Iterable[Actor]) -> None:
        """Start a task for each of these actors' batches that has none yet."""
        for actor in actors:
            if (batch := actor.batch) is not None and batch not in self._channels:
                self._channels[batch], jobs = trio.open_memory_channel[Job](1)
                shared = self._engine.options.actors_per_task > 1
                name = f"batch from {actor}" if shared else str(actor)
                self.start_soon(functools.partial(self._serve, batch, jobs), name)

    async def _serve(self, batch: Batch, jobs: trio.MemoryReceiveChannel[Job]) -> None:
        engine = self._engine
        while True:
            try:
                job = await jobs.receive()
            except trio.EndOfChannel:
                return
            if self._undone.pop(batch, None) is not None:
                engine.perform(batch, job)
                if engine.task_requests or not batch.size:
                    self.follow_up(batch)
            del job  # or a sleeping task would keep its last input alive
            self._unread -= 1
            if not self._unread:
                self._all_read.set()

    def follow_up(self, batch: Batch) -> None:
        """After a job: start the async work it asked for, and end a task with no actor left."""
        self._start_requested()
        if not batch.size:
            self._channels.pop(batch).close()

    async def run(self, jobs: Mapping[Batch, Job], pause_first: bool) -> None:
        """Send each job down its channel, and wait until all are done."""
        self._undone = dict(jobs)
        if pause_first or not jobs:
            await trio.lowlevel.checkpoint()
        if self._undone:
            self._unread, self._all_read = len(self._undone), trio.Event()
            channels = self._channels
            for batch, job in self._undone.items():
                channels[batch].send_nowait(job)
            await self._all_read.wait()

    def take_back(self) -> dict[Batch, Job]:
        """The jobs that no task has got to yet. The caller must perform them."""
        undone, self._undone = self._undone, {}
        return undone


async def run_task(driver: Driver, request: TaskRequest) -> None:
    """Runs the async work of `me.start_task`, and hands in its result."""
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
