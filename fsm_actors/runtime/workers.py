"""The actors' tasks. Each reads one memory channel, which brings both input and ticks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias

import attrs
import trio

from ..machine import steps
from .calendar import Calendar

if TYPE_CHECKING:
    from .actor import Actor
    from .inbox import Input
    from .post import Mail
    from .runtime import Runtime


@attrs.frozen
class Tick:
    before: float
    now: float
    dt: float
    mail: dict[Worker, list[tuple[Actor, list[Mail]]]]


Job: TypeAlias = "Tick | list[Input]"


class Worker:
    """One task, serving up to `actors_per_task` actors."""

    __slots__ = ("awake", "channel", "size")

    def __init__(self, pool: Workers, name: str) -> None:
        self.size = 0
        self.awake: dict[Actor, None] = {}
        self.channel, jobs = trio.open_memory_channel[Job](1)
        pool.runtime.nursery.start_soon(self._serve, pool, jobs, name=name)

    async def _serve(self, pool: Workers, jobs: trio.MemoryReceiveChannel[Job]) -> None:
        runtime = pool.runtime
        while self.size:
            job = await jobs.receive()
            runtime.in_hook = True
            try:
                if isinstance(job, Tick):
                    self._tick(job)
                else:
                    take_inputs(runtime, job)
            finally:
                runtime.in_hook = False
            pool.outstanding -= 1
            if not pool.outstanding:
                pool.all_done.set()

    def _tick(self, tick: Tick) -> None:
        if tick.mail:
            for actor, box in tick.mail.get(self, ()):
                for sender, _, event in box:
                    actor.receive(event, sender, None, tick.before)
        now, dt, run = tick.now, tick.dt, steps.tick
        for actor in tuple(self.awake):
            machine = actor.machine
            try:
                run(machine, now, dt)
                if machine.changed or actor.has_public:
                    actor.end_turn()
            except Exception as error:
                actor.crash(error)


def take_inputs(runtime: Runtime, items: list[Input]) -> None:
    now = runtime.clock.now
    for item in items:
        runtime.journal.order = item.order
        item.actor.take_input(item, now)


class Workers:
    """All the tasks, and which of their actors want the next tick."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.count = 0
        self.busy: dict[Worker, None] = {}  # those with an actor that is awake
        self.alarms: Calendar[Actor] = Calendar()
        self.outstanding = 0
        self.all_done = trio.Event()
        self._with_room: dict[Worker, None] = {}

    def assign(self, actor: Actor) -> None:
        capacity = self.runtime.options.actors_per_task
        if self._with_room:
            worker, _ = self._with_room.popitem()
        else:
            worker = Worker(self, str(actor) if capacity == 1 else f"batch from {actor}")
            self.count += 1
        actor.worker = worker
        worker.size += 1
        if worker.size < capacity:
            self._with_room[worker] = None

    def release(self, actor: Actor) -> None:
        """Its task ends when it has no actor left."""
        if (worker := actor.worker) is None:
            return
        self.rest(actor, None)
        actor.worker = None
        worker.size -= 1
        if worker.size:
            self._with_room[worker] = None
        else:
            self._with_room.pop(worker, None)
            self.count -= 1

    def wake(self, actor: Actor) -> None:
        assert actor.worker is not None
        self._set_alarm(actor, None)
        actor.worker.awake[actor] = None
        self.busy[actor.worker] = None

    def rest(self, actor: Actor, until: int | None) -> None:
        worker = actor.worker
        assert worker is not None
        self._set_alarm(actor, until)
        worker.awake.pop(actor, None)
        if not worker.awake:
            self.busy.pop(worker, None)

    def _set_alarm(self, actor: Actor, tick: int | None) -> None:
        if actor.alarm != tick:
            if actor.alarm is not None:
                self.alarms.discard(actor.alarm, actor)
            if tick is not None:
                self.alarms.add(tick, actor)
            actor.alarm = tick

    async def run_tick(self, number: int, boxes: dict[Actor, list[Mail]]) -> None:
        for actor in self.alarms.pop_until(number):
            actor.machine.changed = True  # so that it plans its sleep again afterwards
            self.wake(actor)
        rate = self.runtime.clock.rate
        tick = Tick((number - 1) / rate, number / rate, 1 / rate, {})
        for actor, box in boxes.items():
            assert actor.worker is not None
            tick.mail.setdefault(actor.worker, []).append((actor, box))
        await self.dispatch(dict.fromkeys([*self.busy, *tick.mail], tick))

    async def run_inputs(self, items: list[Input]) -> None:
        jobs: dict[Worker, list[Input]] = {}
        for item in items:
            if item.actor.stopped:
                take_inputs(self.runtime, [item])
                continue
            if item.actor.worker is None:
                self.assign(item.actor)
            assert item.actor.worker is not None
            jobs.setdefault(item.actor.worker, []).append(item)
        await self.dispatch(jobs)

    async def dispatch(self, jobs: Mapping[Worker, Job]) -> None:
        """One countdown for all costs far less than an answer from each."""
        if not jobs:
            return await trio.lowlevel.checkpoint()
        self.outstanding = len(jobs)
        self.all_done = trio.Event()
        for worker, job in jobs.items():
            worker.channel.send_nowait(job)
        await self.all_done.wait()
