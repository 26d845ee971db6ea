"""Which actors need the next tick, and giving it to them.

After each turn that changed something, an actor says what it needs next, and is then one of:

- asleep: it gets nothing until its alarm rings or mail comes;
- in a lane: until its alarm it gets only its `update` and conditions (see `machine/lanes.py`);
- awake: it gets every whole tick.

Actors are grouped into batches of `actors_per_task`. A batch is what a driver gives a job to, and
on Trio each has a task. No result depends on the batches, or on the order in which they run.
"""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias, cast

import attrs

from ..kernel.lanes import run_lanes
from .calendar import Calendar
from .views import Visible

if TYPE_CHECKING:
    from ..chart.ids import ActorId
    from ..kernel.hosted import HostedMachine
    from ..kernel.lanes import Lane
    from .profile import Profile
    from .time import GameTime


class Schedulable(Visible, abc.ABC):
    """As much of an actor as the scheduler knows."""

    __slots__ = ("alarm", "batch", "machine")

    machine: HostedMachine
    batch: Batch | None  # None until it starts, and once it has stopped
    alarm: int | None  # the tick at which it wakes

    @abc.abstractmethod
    def receive(self, event: object, sender: ActorId | None, ask: None, now: float) -> None: ...

    @abc.abstractmethod
    def tick(self, dt: float, now: float) -> None: ...

    @abc.abstractmethod
    def finish_tick(self, error: Exception | None) -> None:
        """Its lane has met something that needs the ordinary steps, or an error."""


Delivery: TypeAlias = "tuple[Schedulable, ActorId | None, object]"  # receiver, sender and event


@attrs.define(weakref_slot=False)
class Tick:
    """The job of running one tick, with the mail that the batch's actors get first."""

    before: float
    now: float
    dt: float
    mail: Iterable[Delivery] = ()


class Batch:
    __slots__ = ("awake", "lanes", "lanes_added", "size")

    def __init__(self) -> None:
        self.size = 0
        self.awake: dict[Schedulable, None] = {}
        self.lanes: dict[Schedulable, Lane] = {}
        self.lanes_added = 0


class Scheduler:
    def __init__(self, batch_size: int | None, order: Callable[[ActorId], int] | None) -> None:
        """With no `batch_size` there is one batch, for good.

        With `order`, a sort key, the actors of a batch take their turns in that order.
        """
        self._batch_size = batch_size or math.inf
        self._order = order
        self._with_room: dict[Batch, None] = {}
        self._busy: dict[Batch, None] = {}  # those with an actor that is not asleep
        self._alarms: Calendar[Schedulable] = Calendar()
        self.batch_count = 0
        self.profile: Profile | None = None

    def measure(self, profile: Profile | None) -> None:
        """Time every turn from now on, or with None, no longer."""
        self.profile = profile

    def count_awake(self) -> int:
        return sum(len(batch.awake) + len(batch.lanes) for batch in self._busy)

    def first_needed(self, next_tick: int) -> int | None:
        return next_tick if self._busy else self._alarms.first()

    # Who is in which batch.

    def add(self, actor: Schedulable) -> Batch:
        if self._with_room:
            batch, _ = self._with_room.popitem()
        else:
            batch = Batch()
            batch.size = int(self._batch_size == math.inf)  # so that it is never left empty
            self.batch_count += 1
        actor.batch = batch
        batch.size += 1
        if batch.size < self._batch_size:
            self._with_room[batch] = None
        return batch

    def add_copies(self, twins: Mapping[Schedulable, Schedulable]) -> None:
        """Put each twin where its original is in another scheduler."""
        batches: dict[Batch, Batch] = {}
        for actor, twin in twins.items():
            old = actor.batch
            assert old is not None
            if (batch := batches.get(old)) is None:
                batch = batches[old] = Batch()
                batch.size = old.size
            twin.batch = batch
            if actor in old.lanes or actor in old.awake:
                # A lane holds the original's objects, so it plans its own after one whole tick.
                twin.machine.forget_rest()
                batch.awake[twin] = None
            elif actor.alarm is not None:
                self.rest(twin, actor.alarm)
        self.batch_count += len(batches)
        self._busy |= {batch: None for batch in batches.values() if batch.awake}
        self._with_room |= {b: None for b in batches.values() if b.size < self._batch_size}

    def remove(self, actor: Schedulable) -> None:
        """A batch that is left empty is never used again."""
        if (batch := actor.batch) is None:
            return
        self.rest(actor, None)
        actor.batch = None
        batch.size -= 1
        if batch.size:
            self._with_room[batch] = None
        else:
            self._with_room.pop(batch, None)
            self.batch_count -= 1

    # Who needs what.

    def wake(self, actor: Schedulable) -> None:
        """Give it every whole tick."""
        batch = actor.batch
        assert batch is not None
        if actor.alarm is not None:
            self._alarms.discard(actor.alarm, actor)
            actor.alarm = None
        if batch.lanes:
            batch.lanes.pop(actor, None)
        batch.awake[actor] = None
        self._busy[batch] = None

    def rest(self, actor: Schedulable, until: int | None, lane: Lane | None = None) -> None:
        """Give it no tick before `until`, or only its lane."""
        batch = actor.batch
        assert batch is not None
        if actor.alarm != until:
            if actor.alarm is not None:
                self._alarms.discard(actor.alarm, actor)
            if until is not None:
                self._alarms.add(until, actor)
            actor.alarm = until
        batch.awake.pop(actor, None)
        if lane is not None:
            batch.lanes[actor] = lane
            batch.lanes_added += 1
            self._busy[batch] = None
        else:
            batch.lanes.pop(actor, None)
            if not batch.awake and not batch.lanes:
                self._busy.pop(batch, None)

    # A tick.

    def tick_jobs(
        self, time: GameTime, mail: Mapping[Batch, Iterable[Delivery]]
    ) -> dict[Batch, Tick]:
        """For the tick that has begun: a job for each batch that has something to do."""
        for actor in self._alarms.pop_until(time.started):
            actor.alarm = None
            actor.machine.forget_rest()
            self.wake(actor)
        before, now, dt = time.now, time.started / time.rate, 1 / time.rate
        jobs = dict.fromkeys(self._busy, Tick(before, now, dt))
        for batch, bag in mail.items():
            jobs[batch] = Tick(before, now, dt, bag)
        return jobs

    def run_tick(self, batch: Batch, tick: Tick) -> None:
        if tick.mail:
            self.deliver(tick.mail, tick.before)
        if self.profile is not None or self._order is not None:
            order = self._order or (lambda _: 0)
            for actor in sorted([*batch.lanes, *batch.awake], key=lambda actor: order(actor.id)):
                self.turn_runner()(actor, tick)
            return
        # Fixed now, since a turn can move an actor from one group to the other.
        awake = tuple(batch.awake) if batch.awake else ()
        if batch.lanes:
            if batch.lanes_added > 16 and batch.lanes_added > len(batch.lanes) // 2:
                # Walking through memory in order is much quicker than hopping about in it.
                batch.lanes = {actor: batch.lanes[actor] for actor in sorted(batch.lanes, key=id)}
                batch.lanes_added = 0
            for instance, error in run_lanes(batch.lanes.values(), tick.now, tick.dt):
                cast("Schedulable", instance.host).finish_tick(error)
        for actor in awake:
            actor.tick(tick.dt, tick.now)

    def deliver(self, mail: Iterable[Delivery], now: float) -> None:
        if (order := self._order) is not None:
            mail = sorted(mail, key=lambda piece: order(piece[0].id))
        if self.profile is None:
            for actor, sender, event in mail:
                actor.receive(event, sender, None, now)
            return
        for actor, sender, event in mail:
            with self.profile.turn(actor.plan.name, actor.machine.state):
                actor.receive(event, sender, None, now)

    def turn_runner(self) -> Callable[[Schedulable, Tick], None]:
        """For one actor's share of a tick, which is nothing if it is asleep or has stopped."""
        if (profile := self.profile) is None:
            return _run_turn

        def run_timed(actor: Schedulable, tick: Tick) -> None:
            with profile.turn(actor.plan.name, actor.machine.state):
                _run_turn(actor, tick)

        return run_timed


def _run_turn(actor: Schedulable, tick: Tick) -> None:
    if (batch := actor.batch) is None:
        return
    if (lane := batch.lanes.get(actor)) is not None:
        for _, error in run_lanes((lane,), tick.now, tick.dt):
            actor.finish_tick(error)
    elif actor in batch.awake:
        actor.tick(tick.dt, tick.now)
