"""The rules of a world: what a tick is, and in what order its parts take place.

A world moves on by *ticks*, and between them by *rounds* of outside input. `tick` and
`handle_input` are generators. Each yields a job for every batch of actors that has work, and goes
on once the driver has had them all performed, in any order and by whatever means:

    for jobs in engine.tick():
        for batch, job in jobs.items():
            engine.perform(batch, job)

The order cannot matter, because in a job an actor changes only itself. All that it does to others
is held back, and takes effect in an order that comes from ids and the seed.
"""

from __future__ import annotations

import enum
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from ..chart.chart import Chart, freeze
from ..chart.events import TaskFailed
from ..chart.ids import ActorId
from ..errors import WorldClosed
from .actor import Actor
from .generations import next_generation
from .inbox import Command, Input
from .link import Link
from .options import check_params
from .scheduler import Batch, Delivery, Tick
from .space import Plane
from .spawning import create
from .state import WorldState
from .tasks import Task
from .time import GameTime, last_idle_tick
from .turns import Turns
from .views import Views

if TYPE_CHECKING:
    from ..chart.events import Key
    from .options import OnError, Options
    from .waiters import Waiter
    from .watches import Message

Job: TypeAlias = Tick | list[Input]
Work: TypeAlias = Iterator[Mapping[Batch, Job]]


class Phase(enum.Enum):
    OPEN = enum.auto()
    SEALED = enum.auto()  # against new calls, while it is saved in order to close
    CLOSING = enum.auto()  # once the accepted input is handled, with exit hooks
    ABANDONED = enum.auto()  # closing without them, because it carries on elsewhere
    CLOSED = enum.auto()


class Engine(WorldState):
    def __init__(
        self,
        options: Options,
        tick: int = 0,
        spawned: int = 0,
        make_views: Callable[[Plane, GameTime], Views] = lambda space, _: Views(space),
    ) -> None:
        time = GameTime(options.tick_rate, tick)
        super().__init__(options, time, make_views(Plane(options.wrap), time))
        self.link = self._link = Link(self)
        self.phase = Phase.OPEN
        self.spawned = spawned  # from outside
        self.busy = False  # in a tick or a round
        self.in_turn = False  # so a hook may be running
        self.after_tick: list[Callable[[], None]] = []  # but not after a skipped one
        self.before_round: list[Callable[[], None]] = []  # with its input still in `inbox.pending`
        self.after_round: list[Callable[[], None]] = []

    # Moving on.

    def tick(self) -> Work:
        self._begin()
        self.time.begin_tick()
        self.publish()  # what input has changed since the last tick
        yield self.scheduler.tick_jobs(self.time, self.collect_mail())
        self.publish()
        if self.map is not None:
            self.map.update_layers(self.fail)
        self.time.end_tick()
        yield from self._start_children()
        if self.map is not None:
            self.map.settle()  # what those children asked for as they started
        self._finish()
        for callback in tuple(self.after_tick):
            callback()

    def handle_input(self) -> Work:
        """A round. It takes no game time, and others see none of it before the next tick."""
        if self.before_round:
            for callback in tuple(self.before_round):
                callback()
        self._begin()
        yield self._input_jobs(self.inbox.take())
        yield from self._start_children()
        self.forget_departed()
        self._finish()
        if self.after_round:
            for callback in tuple(self.after_round):
                callback()

    def perform(self, batch: Batch, job: Job) -> None:
        self.in_turn = True
        try:
            if not isinstance(job, Tick):
                self.deliver(job)
            elif self.options.turns:
                Turns(self, batch).run(job)
            else:
                self.scheduler.run_tick(batch, job)
        finally:
            self.in_turn = False

    def handle_input_now(self) -> None:
        """A round with no driver, for a world that has none yet."""
        for jobs in self.handle_input():
            for batch, job in jobs.items():
                self.perform(batch, job)

    def _begin(self) -> None:
        self.busy = True
        self.journal.begin()

    # The parts of a commit, which lets what the turns have done take effect.

    def publish(self) -> None:
        if self.map is not None:
            self.map.settle()
        self.views.publish()

    def _start_children(self) -> Work:
        if self.newborn:
            chain_sizes: Counter[object] = Counter()
            while self.newborn:
                yield self.child_jobs(chain_sizes)

    def child_jobs(self, chain_sizes: Counter[object]) -> dict[Batch, list[Input]]:
        return self._input_jobs(next_generation(self, chain_sizes))

    def _finish(self) -> None:
        self.inbox.finish()
        self.busy = False
        self.journal.flush(self.fail)
        self.just_stopped.clear()
        for waiter in self.wakeups.pop_until(self.time.tick):
            waiter.resolve()

    def collect_mail(self) -> Mapping[Batch, Iterable[Delivery]]:
        # Just now, those on view are exactly those that are running.
        running = self.views.members
        if self.mail.new_watches or self.departed:
            self.mail.update_watches(
                self.departures(), lambda who: running[who].id if who in running else None
            )
            self.departed.clear()
        if not self.mail.outbox:
            return {}
        bags, lost = self.mail.collect(self.time.started, running.get)
        if lost:
            self._report_lost(lost)
        return bags

    def _report_lost(self, messages: Iterable[Message]) -> None:
        for _, to, event in sorted(messages, key=lambda message: message[0] or 0):
            self.dead_letter(event, to)

    def _input_jobs(self, items: list[Input]) -> dict[Batch, list[Input]]:
        if self.map is not None:
            starting = (item for item in items if item.command is Command.START)
            refused = self.map.admit((item.origin.input, item.actor) for item in starting)
            items = [i for i in items if i.command is not Command.START or i.actor not in refused]
        if (order := self.options.order) is not None:
            items = sorted(items, key=lambda item: order(item.actor.id))
        jobs: dict[Batch, list[Input]] = {}
        for item in items:
            if item.actor.stopped:
                self.deliver([item])
            else:
                jobs.setdefault(item.actor.batch or self.scheduler.add(item.actor), []).append(item)
        return jobs

    def deliver(self, items: list[Input]) -> None:
        now = self.time.now
        for item in items:
            self.journal.attribute_to(item.origin)
            item.deliver(now)

    # Idle time.

    def next_needed_tick(self) -> int | None:
        """The first tick in which anything could happen, or that anyone waits for."""
        following = self.time.tick + 1
        if self.views.pending or self.departed or self.mail.outbox or self.mail.new_watches:
            return following
        if self.map is not None and self.map.needs_tick():
            return following
        alarm, wakeup = self.scheduler.first_needed(following), self.wakeups.first()
        return alarm if wakeup is None else wakeup if alarm is None else min(alarm, wakeup)

    def skip_idle_ticks(self, limit: int) -> None:
        """Count the ticks up to `limit` as done, as far as they would do nothing."""
        if limit <= self.time.tick or self.busy or self.inbox.pending or self.closing:
            return
        if (idle := last_idle_tick(limit, [self.next_needed_tick()])) > self.time.tick:
            self.time.skip_to(idle)

    def wake_at(self, tick: int, waiter: Waiter) -> None:
        if tick <= self.time.tick:
            waiter.resolve()
        else:
            self.wakeups.add(tick, waiter)

    # Outside input.

    def spawn(
        self,
        chart: Chart[Any],
        data: object,
        name: str | None,
        tags: Iterable[Key],
        on_error: OnError | None,
        state: object,
        check: Callable[[Input], None],
    ) -> Input:
        """The input that will start a new actor. If `check` refuses it, nothing has changed."""
        actor = create(
            self, ActorId(self.spawned + 1), freeze(chart), data, name, tags, on_error, state
        )
        check(item := Input(actor, Command.START))
        self.spawned += 1
        self.add(actor)
        return item

    def take_id(self) -> ActorId:
        """For an actor that comes from another world."""
        self.spawned += 1
        return ActorId(self.spawned)

    def renew_params(self, params: Mapping[str, Any]) -> None:
        """Replaces those that it names."""
        merged = check_params(self.options.params | dict(params))
        self.options.params.clear()
        self.options.params.update(merged)
        self._link.read_params()

    def accepts_input(self, actor: Actor) -> bool:
        return not (actor.stopped or actor.stop_requested or self.closing)

    def fail_tasks(self, why: str, actors: Iterable[Actor] | None = None) -> None:
        """For a world, or some actors, whose tasks stayed behind in another."""
        to_start = {request.task for request in self.task_requests}  # by states that are new
        for actor in self.actors.values() if actors is None else actors:
            for task in actor.instance.tasks or ():
                assert isinstance(task, Task)
                if task in to_start:
                    continue
                failure = TaskFailed(RuntimeError(f"The task was still running when {why}."))
                self.inbox.accept(Input(actor, event=failure, task=task))

    # The end.

    @property
    def closing(self) -> bool:
        """Or closed."""
        return self.phase is not _OPEN and self.phase is not _SEALED

    def closed_error(
        self, problem: str = "The world closed while this task was waiting for it.", fix: str = ""
    ) -> WorldClosed:
        """With the error that ended the world, if one did, for those who would not see that."""
        cause = next(iter(self.failures()), None)
        error = WorldClosed(f"{problem} {f'It was ended by {cause!r}.' if cause else fix}".strip())
        error.__cause__ = cause
        return error

    def seal(self, sealed: bool) -> None:
        if not self.closing:
            self.phase = Phase.SEALED if sealed else Phase.OPEN

    def begin_closing(self) -> None:
        if not self.closing:
            self.phase = Phase.CLOSING

    def abandon(self) -> None:
        if self.phase is not Phase.CLOSED:
            self.phase = Phase.ABANDONED

    def close(self) -> None:
        """Stop every actor, in order of id, and answer all who wait."""
        self.begin_closing()
        self._begin()
        self.in_turn = True
        try:
            if self.phase is Phase.ABANDONED:
                self.mail.clear()
                for actor in list(self.actors.values()):
                    actor.drop()
            # Exit hooks may spawn, and those actors never start.
            while self.actors:
                for _, actor in sorted(self.actors.items()):
                    actor.stop("closed", self.time.now)
            for item in self.inbox.take():
                if item.command is Command.EVENT:
                    item.deliver(self.time.now)
            self._report_lost(self.mail.waiting())
            self.mail.clear()
        finally:
            self.phase = Phase.CLOSED
            self.in_turn = self.busy = False
            self.journal.flush(self.fail)
            self.just_stopped.clear()
            self.journal.close()
            for waiter in self.wakeups.pop_until(math.inf):
                waiter.resolve(self.closed_error())


# Looking a member up on its enum is slow in Python 3.11.
_OPEN, _SEALED = Phase.OPEN, Phase.SEALED
