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

from ..chart.events import TaskFailed
from ..chart.keys import distinct
from ..errors import WorldClosed
from ..kernel.actor import Actor
from ..kernel.inbox import Input
from ..kernel.outside import Command
from ..kernel.scheduler import Batch, Tick
from ..kernel.time import GameTime, last_idle_tick
from ..kernel.views import Views
from ..kernel.world import WorldState

if TYPE_CHECKING:
    from ..kernel.options import Options
    from ..kernel.outside import Waiter
    from ..maps import Space

Job: TypeAlias = Tick | list[Input]
Work: TypeAlias = Iterator[Mapping[Batch, Job]]


class Phase(enum.Enum):
    OPEN = enum.auto()
    SEALED = enum.auto()  # refuses new calls, while it is saved in order to close
    CLOSING = enum.auto()  # handles the accepted input, then runs the exit hooks
    ABANDONED = enum.auto()  # closes without exit hooks, because the world carries on elsewhere
    CLOSED = enum.auto()


class Engine(WorldState):
    """A world's state, with the steps that move it on."""

    def __init__(
        self, options: Options, tick: int = 0, spawned: int = 0, views: Views | None = None
    ) -> None:
        time = GameTime(options.tick_rate, tick, options.exact)
        super().__init__(options, time, views or Views(options.wrap), spawned)
        self.phase = Phase.OPEN
        self.after_tick: list[Callable[[], None]] = []  # not called for skipped ticks
        self.before_reload: list[Callable[[], None]] = []
        self.before_round: list[Callable[[], None]] = []  # The input is still in `inbox.pending`.
        self.after_round: list[Callable[[], None]] = []
        self._updates_layers = False
        capacity = None if options.space is None else options.space.capacity
        self._limited_tags = tuple(capacity) if isinstance(capacity, Mapping) else ()

    @property
    def runs_users_code(self) -> bool:
        """Whether a hook, a layer's `update` or an observer is running now."""
        return self.in_turn or self._updates_layers or self.journal.flushing

    # Moving on.

    def starting_map(self) -> Space | None:
        """The map for a fork or a branch: the original one, with any reloaded layer updates."""
        return None if self.map is None else self.map.base.with_updates(self.map.updates)

    def tick(self) -> Work:
        self._begin()
        self.time.begin_tick()
        self.publish()  # what input has changed since the last tick
        for number, phase in enumerate(self.options.phases or (None,)):
            if number:
                self.time.begin_phase(number)
                if self.newborn:
                    yield from self._start_children()
                    self.publish()
                self.journal.next_step()
            yield self.tick_jobs(phase)
            self.publish()
        if self.map is not None:
            self._updates_layers = True
            self.map.update_layers(self.params, self.fail)
            self._updates_layers = False
        self.time.end_tick()
        if self.newborn:
            yield from self._start_children()
        if self.map is not None:
            self.map.settle()  # what those children asked for as they started
        self._finish()
        for callback in tuple(self.after_tick):
            callback()

    def handle_input(self) -> Work:
        """Run a round of input. It takes no game time, and views change at the next tick."""
        if self.before_round:
            for callback in tuple(self.before_round):
                callback()
        self._begin()
        yield self.input_jobs(self.inbox.take())
        if self.newborn:
            yield from self._start_children()
        self.forget_departed()
        if self.map is not None:
            self.map.drop_unused_cells()
        self._finish()
        if self.after_round:
            for callback in tuple(self.after_round):
                callback()

    def perform_all(self, work: Work) -> None:
        """Run a tick or a round to its end, for a world that has no driver."""
        for jobs in work:
            for batch, job in jobs.items():
                self.perform(batch, job)

    def _begin(self) -> None:
        self.busy = True
        self.journal.begin()

    def _start_children(self) -> Work:
        chain_sizes: Counter[object] = Counter()
        while self.newborn:
            yield self.child_jobs(chain_sizes)

    def _finish(self) -> None:
        for tag in self._limited_tags:
            self.note_missing_tag(self.versions_of(tag)[-1], "the map's capacity")
        if self.links.asked:
            self.links.file_requests(self)
        self.inbox.finish()
        self.busy = False
        self.journal.flush(self.fail)
        self.just_stopped.clear()
        for waiter in self.wakeups.pop_until(self.time.tick):
            waiter.resolve()

    # Idle time.

    def next_needed_tick(self) -> int | None:
        """The first tick in which anything could happen, or that anyone waits for."""
        following = self.time.tick + 1
        if self.views.pending or self.departed or self.mail.outbox or self.mail.new_watches:
            return following
        is_first = not self.time.tick and bool(self.views.members)
        if is_first or self.links.requests or self.views.readers.need_tick():
            return following
        if self.map is not None and self.map.needs_tick():
            return following
        alarm, wakeup = self.scheduler.first_needed(following), self.wakeups.first()
        return alarm if wakeup is None else wakeup if alarm is None else min(alarm, wakeup)

    def skip_idle_ticks(self, limit: int) -> None:
        """Count the ticks up to `limit` as done, stopping before the first that has work."""
        if limit <= self.time.tick or self.busy or self.inbox.pending or self.closing:
            return
        if (needed := self.next_needed_tick()) != self.time.tick + 1:
            self.time.skip_to(max(self.time.tick, last_idle_tick(limit, [needed])))

    def wake_at(self, tick: int, waiter: Waiter) -> None:
        if tick <= self.time.tick:
            waiter.resolve()
        else:
            self.wakeups.add(tick, waiter)

    # Outside input.

    def accepts_input(self, actor: Actor) -> bool:
        return not (actor.stopped or actor.stop_requested or self.closing)

    def versions_of(self, key: Any) -> tuple[Any, ...]:
        """A tag or a state as outside code gave it, followed by its reloaded versions."""
        if not self.successors or not isinstance(key, enum.Enum):
            return (key,)
        return distinct([key, *(new.renew(key) for new in self.successors.values())])

    def fail_tasks(self, why: str, actors: Iterable[Actor] | None = None) -> None:
        """Send `TaskFailed` for each task that a save, a fork or a move has left behind."""
        to_start = {request.task for request in self.task_requests}  # just requested, so not lost
        for actor in self.actors.values() if actors is None else actors:
            for task in actor.tasks or ():
                if task in to_start:
                    continue
                failure = TaskFailed(RuntimeError(f"The task was still running when {why}."))
                self.inbox.accept(Input(actor, event=failure, task=task))

    # The end.

    @property
    def closing(self) -> bool:
        """Whether the world is closing or has closed."""
        return self.phase is not _OPEN and self.phase is not _SEALED

    def closed_error(
        self, problem: str = "The world closed while this task was waiting for it.", fix: str = ""
    ) -> WorldClosed:
        """A `WorldClosed` that names the error which ended the world, if one did."""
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
            for _, to, _ in self.mail.waiting():  # Check names while their actors still run.
                self.note_missing_name(to, "me.send")
            # Exit hooks may spawn, and those actors never start.
            while self.actors:
                for _, actor in sorted(self.actors.items()):
                    actor.stop("closed", self.time.now)
            for item in self.inbox.take():
                if item.command is Command.EVENT:
                    item.deliver(self.time.now)
            self.report_lost(self.mail.waiting())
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
