"""The actors' tasks. Each reads one memory channel, which brings both input and ticks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias, cast

import attrs
import trio

from ..machine import steps
from ..machine.lanes import run_lanes
from .calendar import Calendar

if TYPE_CHECKING:
    from ..machine.instance import Instance
    from ..machine.lanes import Lane
    from .actor import Actor
    from .inbox import Input
    from .profile import Profile
    from .runtime import Runtime


@attrs.frozen
class Tick:
    before: float
    now: float
    dt: float
    profile: Profile | None


Job: TypeAlias = "Tick | list[Input]"


class Worker:
    """One task, serving up to `actors_per_task` actors."""

    __slots__ = ("awake", "channel", "lanes", "lanes_added", "size", "with_mail")

    def __init__(self, pool: Workers, name: str) -> None:
        self.size = 0
        # An actor that gets the next tick is in one of these two.
        self.awake: dict[Actor, None] = {}
        self.lanes: dict[Actor, Lane] = {}
        self.lanes_added = 0
        self.with_mail: list[Actor] = []
        self.channel, jobs = trio.open_memory_channel[Job](1)
        pool.runtime.nursery.start_soon(self._serve, pool, jobs, name=name)

    async def _serve(self, pool: Workers, jobs: trio.MemoryReceiveChannel[Job]) -> None:
        runtime = pool.runtime
        while self.size:
            try:
                job = await jobs.receive()
            except trio.EndOfChannel:  # its last actor was taken away between turns
                return
            runtime.in_hook = True
            try:
                if not isinstance(job, Tick):
                    take_inputs(runtime, job)
                elif job.profile is None:
                    self._tick(job)
                else:
                    self._tick_one_by_one(job, job.profile)
            finally:
                runtime.in_hook = False
            del job  # or a sleeping task would keep its last input alive
            pool.outstanding -= 1
            if not pool.outstanding:
                pool.all_done.set()

    def _tick(self, tick: Tick) -> None:
        if self.with_mail:
            _hand_out_mail(self.with_mail, tick.before)
            self.with_mail.clear()
        # Fixed now, since a turn can move an actor from one group to the other.
        awake = tuple(self.awake) if self.awake else None
        if self.lanes_added > 16 and self.lanes_added > len(self.lanes) // 8:
            # Walking through memory in order is much quicker than hopping about in it.
            self.lanes = {actor: self.lanes[actor] for actor in sorted(self.lanes, key=id)}
            self.lanes_added = 0
        if self.lanes and (stirred := run_lanes(self.lanes.values(), tick.now, tick.dt)):
            _finish_ticks(stirred)
        if awake:
            _run_ticks(awake, tick)

    def _tick_one_by_one(self, tick: Tick, profile: Profile) -> None:
        for actor in self.with_mail:
            with profile.turn(actor):
                _hand_out_mail([actor], tick.before)
        self.with_mail.clear()
        for actor, lane in [*self.lanes.items(), *self.awake.items()]:
            with profile.turn(actor):
                if lane is None:
                    _run_ticks([actor], tick)
                else:
                    _finish_ticks(run_lanes([lane], tick.now, tick.dt))


def _hand_out_mail(actors: list[Actor], now: float) -> None:
    for actor in actors:
        event, actor.letter = actor.letter, None
        if actor.more_mail is None:
            actor.receive(event, actor.letter_from, None, now)
        else:
            box, actor.more_mail = actor.more_mail, None
            for sender, event in box:
                actor.receive(event, sender, None, now)


def _finish_ticks(stirred: list[tuple[Instance, Exception | None]]) -> None:
    for machine, error in stirred:
        actor = cast("Actor", machine.host)
        try:
            if error is None:
                steps.finish_tick(machine, machine.serial)
                actor.end_turn()
        except Exception as failure:
            error = failure
        if error is not None:
            actor.crash(error)


def _run_ticks(actors: Iterable[Actor], tick: Tick) -> None:
    for actor in actors:
        machine = actor.machine
        try:
            steps.tick(machine, tick.now, tick.dt)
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

    uses_lanes = True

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

    def take_on(self, actor: Actor) -> None:
        """One that was restored, and so is running already."""
        self.assign(actor)
        actor.end_turn()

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
            worker.channel.close()

    def wake(self, actor: Actor) -> None:
        """Give it every tick, the long way."""
        worker = actor.worker
        assert worker is not None
        if actor.alarm is not None:
            self.alarms.discard(actor.alarm, actor)
            actor.alarm = None
        if worker.lanes:
            worker.lanes.pop(actor, None)
        worker.awake[actor] = None
        self.busy[worker] = None

    def rest(self, actor: Actor, until: int | None, lane: Lane | None = None) -> None:
        """Give it no tick before `until`, or only its lane."""
        worker = actor.worker
        assert worker is not None
        if actor.alarm != until:
            if actor.alarm is not None:
                self.alarms.discard(actor.alarm, actor)
            if until is not None:
                self.alarms.add(until, actor)
            actor.alarm = until
        worker.awake.pop(actor, None)
        if lane is not None:
            worker.lanes[actor] = lane
            worker.lanes_added += 1
            self.busy[worker] = None
        else:
            worker.lanes.pop(actor, None)
            if not worker.awake and not worker.lanes:
                self.busy.pop(worker, None)

    async def run_tick(self, number: int, with_mail: list[Actor]) -> None:
        for actor in self.alarms.pop_until(number):
            actor.alarm = None
            actor.machine.changed = True  # so that it plans its sleep again afterwards
            self.wake(actor)
        rate = self.runtime.clock.rate
        tick = Tick((number - 1) / rate, number / rate, 1 / rate, self.runtime.profile)
        jobs = dict.fromkeys(self.busy, tick)
        for actor in with_mail:
            worker = actor.worker
            assert worker is not None
            if not worker.with_mail:
                jobs[worker] = tick
            worker.with_mail.append(actor)
        await self.dispatch(jobs)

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
