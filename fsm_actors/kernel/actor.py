"""An actor: a machine with an address, and its life in a world.

A *turn* is one call of a method such as `start`, `receive`, `tick` or `stop`. In a turn the actor
changes only itself. It ends by leaving what it now shows with the views, and telling the scheduler
when it next needs a turn. No error leaves a turn: the actor's `on_error` decides what follows.
"""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from math import inf
from typing import TYPE_CHECKING, Any, NoReturn

from ..chart.events import Claim, Down
from ..chart.routes import first_mask
from ..errors import ActorStopped, Runaway, label
from ..values.assigning import assign
from ..values.copier import Copier, detached
from . import context, mistakes, postponing, readers, steps, views
from .machine import Machine
from .options import OnError, Restart, needs_spawn_data
from .outside import Task, TaskRequest, log_failure
from .randomness import Stream, first_state
from .records import Changed, Crashed, DeadLetter, Emitted, Record, Spawned, Stopped, Unhandled
from .suspensions import find_aside

if TYPE_CHECKING:
    from ..chart.events import Key, StopReason
    from ..chart.ids import ActorId, Address
    from ..chart.plan import Node, Plan
    from ..chart.routes import Route
    from ..chart.view import View
    from .cells import Cell
    from .links import Ties
    from .outside import Ask, Waiter
    from .scheduler import Batch, Lane
    from .views import Shown
    from .world import WorldState

logger = logging.getLogger("fsm_actors")

_new_tuple = tuple.__new__


class Extras:
    """Fields that few actors need. All other actors share `_NO_EXTRAS`, which is never assigned."""

    __slots__ = (
        "founder", "lenders", "name", "on_error", "restart_times", "spawn_count", "spawn_data",
        "task_count", "waiting",
    )  # fmt: skip

    def __init__(self) -> None:
        self.name: str | None = None
        self.on_error: OnError | None = None  # None if the world's policy applies
        self.spawn_data: object = None  # the data to start again with, under Restart
        self.restart_times: tuple[float, ...] = ()
        # Under Restart, the actors that it has sent a `Claim` since it last started.
        self.lenders: dict[Address, None] | None = None
        self.founder: ActorId | None = None  # the first in its chain of spawns, if not its parent
        self.spawn_count = self.task_count = 0
        # Each waiter's state, or None for the end.
        self.waiting: dict[Waiter, Node | None] | None = None


_NO_EXTRAS = Extras()
_PLAIN_BIRTH = (None, ())


class Actor(Machine):
    __slots__ = (
        "alarm",
        "awake",
        "batch",
        "birth",
        "cached_view",
        "cell",
        "due",
        "extras",
        "goal",
        "has_moved",
        "id",
        "in_line",
        "lane",
        "latest",
        "number",
        "shown",
        "shows",
        "slot",
        "stop_requested",
        "stopped",
        "tags",
        "ties",
        "touched",
        "world",
    )  # fmt: skip

    def __init__(
        self,
        world: WorldState,
        actor_id: ActorId,
        plan: Plan,
        name: str | None,
        tags: tuple[Key, ...],
        on_error: OnError | None,
    ) -> None:
        """The actor gets its data later, from `prepare`.

        With no `on_error`, the world's applies.
        """
        Machine.__init__(self, plan, self, None)
        self.world = world
        self.id = actor_id
        self.number = actor_id % 2**128  # the id, for C to compare and shuffle
        self.tags = tags

        # What other actors see of this one.
        self.shows = views.public_fields(plan.public)
        self.shown: Shown | None = None  # as last published
        self.latest: Shown | None = None  # as it will be published at the next commit
        self.slot = -1  # its index in `Views.pending`, or -1
        self.cached_view: View | None = None
        self.cell: Cell | None = None  # held from the actor's start, before it is on view
        self.goal: Cell | None = None  # the cell that the actor has asked to move to
        self.ties: Ties | None = None

        # The scheduler's bookkeeping.
        self.batch: Batch | None = None  # None until it starts, and once it has stopped
        self.alarm = 0  # the tick at which it wakes, if any
        self.due = inf  # in exact time, the deadline of its next moment
        self.has_moved = False  # in exact time, whether it has entered a state since it planned
        self.lane: Lane | None = None
        self.awake = False
        self.in_line = False  # whether it still awaits its turn in this tick, with turns=True

        # The parent, and the states to start in. They are kept while the actor may yet start or
        # restart.
        self.birth: tuple[ActorId | None, tuple[Node, ...]] = _PLAIN_BIRTH
        self.stop_requested = self.stopped = False
        self.touched = world.touched is None  # Without a store, it stays True.
        self.extras = _NO_EXTRAS
        if on_error is not None or name is not None:
            extras = self.own_extras()
            extras.on_error, extras.name = on_error, name

    def own_extras(self) -> Extras:
        """Extras that no other actor shares, so that their fields may be assigned."""
        if self.extras is _NO_EXTRAS:
            self.extras = Extras()
        return self.extras

    def is_child(self) -> bool:
        """Whether a hook spawned the actor. This repeats `ids.is_child` on the C number."""
        return self.number >> 95 != 0

    def is_newcomer(self) -> bool:
        """Whether the actor has started since the last tick.

        Outside code then sees its latest view, which is not yet published.
        """
        return self.shown is None or not self.world.time.started

    def touch(self) -> None:
        """Have the store check this actor at its next commit.

        The store always checks actors that have a lane.
        """
        if not self.touched:
            self.touched = True
            self.world.touched.append(self)  # type: ignore[union-attr]

    def __reduce__(self) -> NoReturn:
        raise TypeError("A world, a ref or an actor cannot be copied. Keep the actor's id instead")

    def __str__(self) -> str:
        name = "" if self.name is None else f" {self.name!r}"
        return f"actor {self.id}{name} (chart {self.plan.name!r})"

    @property
    def name(self) -> str | None:
        return self.extras.name

    @property
    def parent(self) -> ActorId | None:
        return self.birth[0]

    @property
    def spawn_state(self) -> tuple[Node, ...]:
        return self.birth[1]

    @property
    def on_error(self) -> OnError:
        return self.extras.on_error or self.world.options.on_error

    def prepare(self, data: object, state: tuple[Node, ...]) -> None:
        """Give the actor the data and the states to start with."""
        if needs_spawn_data(self.on_error):
            try:
                self.own_extras().spawn_data = Copier().copy(data)
            except Exception as error:
                error.add_note(mistakes.COPIED_FOR_RESTART)
                raise
        if state:
            self.birth = None, state
        context.reset(self, data)

    # Turns.

    def start(self, now: float) -> None:
        self._announce(self.birth[0])
        if (error := self._enter(now)) is not None:
            self.crash(error)
        if self.birth is not _PLAIN_BIRTH and not isinstance(self.on_error, Restart):
            self.birth = _PLAIN_BIRTH

    def arrive(self, mail: Iterable[tuple[ActorId | None, object]], now: float) -> None:
        self._announce(None)
        for sender, event in (*mail, (None, None)):
            self.receive(event, sender, None, now)

    def _announce(self, parent: ActorId | None) -> None:
        if self.world.witness_for is not None:
            self.witness = self.world.witness_for(self)
        if self.world.journal.listening:
            self._record(Spawned, (self.plan.name, self.name, parent))

    def _enter(self, now: float) -> Exception | None:
        self.now = now
        try:
            steps.start(self, self.birth[1])
            self.end_turn()
        except Exception as error:
            return error
        return None

    def receive(self, event: object, sender: ActorId | None, ask: Ask | None, now: float) -> None:
        """Handle one event.

        An `event` of None means that the data was changed from outside the actor, so its immediate
        rows are tried.
        """
        if event is readers.REVIEW:
            return self._review(now)
        if self.stopped:
            return self._bounce(event, ask)
        self.touch()
        self.now, blamed = now, None
        try:
            if event is None:
                steps.settle(self)
            else:
                if self.world.successors and (new := self.world.successors.get(self.plan.name)):
                    event = new.renew(event)
                steps.handle(self, event, sender, ask)
            if self.changed or self.shows.names:
                blamed = event
                self.end_turn()
        except Exception as error:
            self.crash(error, blamed)

    def _review(self, now: float) -> None:
        if not self.stopped:
            self.touch()
            self.now = now
            try:
                steps.review(self)
                if self.changed:
                    self.end_turn()
            except Exception as error:
                self.crash(error)

    def receive_result(self, task: Task, result: object, now: float) -> None:
        self.touch()
        owner = self.tasks.pop(task, None) if self.tasks else None
        if owner is None:
            log_failure(self, result, "its state had ended")
        elif result is None:
            return
        elif not self.is_active(owner) and (aside := find_aside(self, owner)):
            aside.held = (*(aside.held or ()), result)  # for when that state is resumed
        else:
            self.receive(result, None, None, now)

    def assign(self, fields: Mapping[str, object], ask: Ask | None, now: float) -> None:
        """Carry out `ref.set`.

        A bad value fails the caller's `ask`, and does not crash the actor.
        """
        assert ask is not None
        try:
            if new := self.world.successors.get(self.plan.name):
                fields = {name: new.renew(value) for name, value in fields.items()}
            before = assign(self.data, fields, self._check_assigned)
        except Exception as error:
            return ask.fail(error)
        if self.witness is not None:
            self.witness.assign(before)
        self.receive(None, None, None, now)
        ask.resolve()

    def _check_assigned(self) -> None:
        self.check_data()
        if self.world.map is not None:
            self.world.map.check_assigned(self)

    def enter_new_states(self, nodes: tuple[Node, ...]) -> None:
        try:
            steps.enter_new_states(self, nodes)
            self.end_turn()
        except Exception as error:
            self.crash(error)

    def tick(self, dt: float, now: float) -> None:
        self.touch()
        try:
            steps.tick(self, now, dt)
            if self.changed or self.shows.names:
                self.end_turn()
        except Exception as error:
            self.crash(error)

    def take_phase(self, phase: str, now: float) -> None:
        if self.alive and (rows := self.config.phased.get(phase)) is not None:
            self.touch()
            self.now = now
            try:
                steps.take_phase(self, rows)
                if self.changed or self.shows.names:
                    self.end_turn()
            except Exception as error:
                self.crash(error)

    def take_moment(self, now: float) -> None:
        self.touch()
        self.now, self.changed = now, False
        try:
            steps.take_moment(self)
            if self.changed:
                self.end_turn()
            else:  # Nothing fired, as for a timer whose weights are all 0.
                self.update_view()
                self.world.scheduler.plan_rest(self, True)
        except Exception as error:
            self.crash(error)

    def stop(self, reason: StopReason, now: float) -> None:
        if not self.stopped:
            self.now = now
            try:
                steps.stop(self, reason)
            except Exception as error:
                self.crash(error)
            else:
                self._retire()

    # The end of a turn.

    def end_turn(self) -> None:
        self.touch()
        if not self.alive:
            return self._retire()
        self.update_view()
        if self.changed:
            self.world.scheduler.plan_rest(self, False)

    def update_view(self) -> None:
        """Stage what the actor is to show from the next commit on."""
        new = self.shows.look(self.data, self.config.mask, self.animation, self.shown)
        if new is not self.shown:
            self.world.views.stage(self, new)
        elif self.slot >= 0:
            self.world.views.withdraw(self)

    def first_look(self) -> Shown:
        """What the actor shows as it is spawned: the states that it will enter, and its data."""
        mask = self.plan.first_masks.get(self.birth[1]) or first_mask(self.plan, self.birth[1])
        return self.shows.look(self.data, mask, None, None)

    def view(self) -> View:
        """The actor's view as last published."""
        if self.cached_view is None:
            assert self.shown is not None
            self.cached_view = self.view_of(self.shown)
        return self.cached_view

    def view_of(self, shown: Shown) -> View:
        mask, animation, values = shown
        config = self.config
        if config is None or mask is not config.mask:  # A shard's ghost has no states of its own.
            config = self.configuration(mask)
        head = (self.id, self.extras.name, self.tags, config.state, config.active, animation)
        return _new_tuple(self.shows.view_class, head + values)  # type: ignore[no-any-return]

    def last_view(self) -> tuple[View, views.Point | None]:
        """The view and the position with which the actor stopped. Those are never published."""
        shown = self.config.mask, self.animation, self.shows.read(self.data)
        return self.view_of(shown), views.position_in(self, shown)

    # What `steps.py` asks of a machine.

    def generator(self) -> Stream:
        if self.stream is None:
            self.stream = Stream(first_state(self.world.options.seed, self.id))
        return self.stream

    def report(self, kind: type[Record], field: object) -> None:
        if kind is Unhandled:
            self.world.counts["unhandled"] += 1
            log_failure(self, field, "no row took it")
            if type(field) is str:
                self.world.typos.check_unhandled(self.world, self.plan, field)
        elif kind is DeadLetter:
            self.world.counts["dead_letters"] += 1
        if self.world.journal.listening:
            self._record(kind, (detached(field) if kind is Emitted else field,))

    def moved(self, route: Route, cause: object) -> None:
        self.has_moved = True
        if self.world.journal.listening:
            self._record(Changed, route.describe(cause))
        if self.extras.waiting:
            for waiter, node in self.extras.waiting.items():
                if node in route.enters:
                    waiter.resolve()

    def _record(self, kind: type[Record], fields: tuple[object, ...]) -> None:
        self.world.journal.add(kind(*fields, tick=self.world.time.started, actor=self.id))

    def check_data(self) -> None:
        self.shows.read(self.data)

    def follow(self, topics: list[Any] | None) -> None:
        if topics is not None and self.world.views.is_partial:
            topics = [readers.TICK]  # A shard is not told what changes in the others.
        self.world.views.readers.follow(self, topics)

    def is_exact(self) -> bool:
        return self.world.time.is_exact

    def has_old_rules(self) -> bool:
        return self.world.has_old_rules

    def whereabouts(self) -> str:
        return f"{self}, at tick {self.world.time.started}"

    # Mail.

    def send(self, to: Address, event: object) -> None:
        """Mail `event`. Under Restart, remember who is to get `Down` for a `Claim`."""
        self.world.mail.send(self.id, to, event)
        # This spares each mail a call of `self.on_error`. Every policy but Restart is a string.
        policy = self.extras.on_error or self.world.options.on_error
        if type(policy) is not str and isinstance(event, Claim):
            extras = self.own_extras()
            extras.lenders = extras.lenders or {}
            extras.lenders[to] = None

    # Tasks.

    def start_task(
        self, fn: Callable[..., Awaitable[object]], args: tuple[object, ...], owner: Node | None
    ) -> None:
        """Ask the driver for a task.

        With no `owner`, the task's state was just left, so the task is cancelled at once.
        """
        self.touch()
        if self.tasks and self.world.limits is not None:
            self.world.limits.check_backlog(len(self.tasks), "tasks")
        self.world.task_requests.append(TaskRequest(self, task := self._new_task(), fn, args))
        if owner is None:
            task.cancel()
        elif self.tasks is None:
            self.tasks = {task: owner}
        else:
            self.tasks[task] = owner

    def expect_tasks(self, owners: Iterable[Node]) -> None:
        """Wait for those states' tasks, which were started in another world."""
        self.tasks = {self._new_task(): owner for owner in owners} or None

    def _new_task(self) -> Task:
        extras = self.own_extras()
        extras.task_count += 1
        return Task(extras.task_count - 1)

    # Outside code.

    def request_stop(self) -> None:
        self.stop_requested = True

    def has_reached(self, goal: Node | None) -> bool:
        """Whether the state `goal` is active or, with None, whether the actor has stopped."""
        return self.stopped if goal is None else self.config.has(goal)

    def add_waiter(self, waiter: Waiter, goal: Node | None) -> None:
        extras = self.own_extras()
        extras.waiting = extras.waiting or {}
        extras.waiting[waiter] = goal

    def remove_waiter(self, waiter: Waiter) -> None:
        assert self.extras.waiting is not None
        del self.extras.waiting[waiter]

    def stopped_error(self) -> ActorStopped:
        if not self.stopped:
            return ActorStopped(f"The {self} is stopping.")
        state = label(self.config.state)
        return ActorStopped(f"The {self} has ended ({self.reason}) in state {state}.")

    # Failure and the end.

    def crash(self, error: Exception, event: object = None, for_good: bool = False) -> None:
        """Apply `on_error` to a turn that failed.

        The error's note names `event` if the machine has no current event.
        """
        failure: Exception | None = error
        while failure is not None:
            if not self._handle_failure(failure, event, for_good):
                return self._retire()
            if lenders := self.extras.lenders:
                self.world.mail.post([(self.id, to, Down(self.id, "crashed")) for to in lenders])
                lenders.clear()
            is_fresh = needs_spawn_data(self.on_error)
            self.replace_data(Copier().copy(self.extras.spawn_data) if is_fresh else self.data)
            failure, event = self._enter(self.now), None

    def _handle_failure(self, error: Exception, event: object, for_good: bool) -> bool:
        """Stop the machine and report the error. Returns whether the actor is to restart."""
        was_ending = for_good or self.reason is not None
        is_news = True
        if isinstance(error, Runaway):
            was_ending, is_news = was_ending or error.is_final, not error.is_repeat
        if self.event is None:
            self.event = event
        mistakes.annotate(self, error)
        if self.witness is not None:
            self.witness.fail(error)
        if self.asker is not None:
            self.asker.fail(error)
        steps.abort(self, error)
        self.world.counts["crashes"] += 1
        self.report(Crashed, error)
        if self.on_error == "raise":
            if is_news or not self.world.errors:
                self.world.fail(error, self.id)
            return False
        again = not was_ending and self._spend_restart()
        if not again and not was_ending and self._is_worth_its_room():
            error.add_note("It has no restart left. So that its data is not lost, its room ends.")
            self.world.fail(error, self.id)
            return False
        if is_news:
            outcome = "restarts" if again else "stops"
            logger.error("The %s crashed and %s.", self, outcome, exc_info=error)
        return again

    def _is_worth_its_room(self) -> bool:
        """Whether losing this actor should end its room.

        That holds for a stored room's named actor that keeps its data and is no player's.
        """
        keeps_data = isinstance(policy := self.on_error, Restart) and policy.keep_data
        is_stored = self.world.touched is not None
        return keeps_data and is_stored and self.name is not None and self not in self.world.seats

    def _spend_restart(self) -> bool:
        policy = self.on_error
        if not isinstance(policy, Restart):
            return False
        recent = [time for time in self.extras.restart_times if self.now - time < policy.within]
        if len(recent) >= policy.max_restarts:
            return False
        self.own_extras().restart_times = (*recent, self.now)
        self.world.counts["restarts"] += 1
        return True

    def blame(self, error: Exception) -> None:
        """Report an error that the actor's data caused as the map moved it, between its turns."""
        error.add_note(f"Raised as the map moved {self.whereabouts()}.")
        if self.on_error == "raise":
            self.world.fail(error, self.id)
        else:
            logger.error("The %s could not move.", self, exc_info=error)

    def drop(self, reason: StopReason = "closed") -> None:
        """End the actor without running a hook, because it carries on in another world or later."""
        self.never_start(reason)
        self.cancel_tasks(None)
        for letter in postponing.take_all(self):
            if letter.asker is not None:
                letter.asker.refuse(self.stopped_error())
        self._retire(reason == "closed")

    def never_start(self, reason: StopReason) -> None:
        self.alive, self.reason, self.stopped = False, reason, True

    def _bounce(self, event: object, ask: Ask | None) -> None:
        log_failure(self, event, "it then stopped")
        self.world.dead_letter(event, self.id)
        if ask is not None:
            ask.refuse(self.stopped_error())

    def _retire(self, quietly: bool = False) -> None:
        self.touch()
        self.stopped = True
        if self.backlog is not None:
            for letter in postponing.take_all(self):
                self._bounce(letter.event, letter.asker)
        if self.extras.waiting is not None:
            for waiter, goal in self.extras.waiting.items():
                waiter.resolve(None if self.has_reached(goal) else self.stopped_error())
        if self.batch is not None and not quietly:  # With no batch, it never started.
            self.report(Stopped, self.reason)
        if self.witness is not None:
            self.witness.stop()
        if self.reason == "finished" and self.config.nodes[1].final:
            self.world.endings.note(self)
        self.world.remove(self)
        self.world.departed.append(self)

    # For mirrors of actors that run elsewhere, and for reloads.

    def replace_data(self, data: object) -> None:
        """Give the actor other data, and make it ready to start."""
        self.world.note_new_data(self.data, data)
        context.reset(self, data)

    def mirror(self, data: object, mask: int) -> None:
        """Show the data and the states of an actor that runs elsewhere."""
        self.replace_data(data)
        self.config = self.configuration(mask)

    def become(self, tags: tuple[Key, ...], spawn_data: Any, spawn_state: tuple[Node, ...]) -> None:
        """Finish a change of chart. The caller must then renew the actor's view."""
        self.tags, self.shows = tags, views.public_fields(self.plan.public)
        if isinstance(self.on_error, Restart):
            self.own_extras().spawn_data, self.birth = spawn_data, (self.parent, spawn_state)

    def set_past(
        self,
        on_error: OnError | None,
        spawn_data: object,
        spawn_state: tuple[Node, ...],
        restarts: Iterable[float],
        children: int,
        lenders: Iterable[Address] | None,
    ) -> None:
        if on_error is not None or children or self.extras is not _NO_EXTRAS:
            extras = self.own_extras()
            extras.on_error, extras.spawn_count = on_error, children
        if isinstance(self.on_error, Restart):
            extras, self.birth = self.own_extras(), (None, spawn_state)
            extras.spawn_data, extras.restart_times = spawn_data, tuple(restarts)
            extras.lenders = dict.fromkeys(lenders) if lenders else None
