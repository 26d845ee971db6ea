"""An actor: a `StateMachine` with an address, and its life in a world.

A *turn* is one call of `start`, `receive`, `tick` or `stop`. In it the actor changes only itself.
It ends by leaving what it now shows with the views, and telling the scheduler when it next needs a
tick. An error in a turn never leaves it: the actor's `on_error` policy decides what follows.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..chart.ids import ActorId
from ..chart.names import key_name, names_of
from ..errors import ActorStopped, ChartError, label
from ..kernel.copying import copy_into
from ..kernel.hosted import HostedMachine
from ..kernel.instance import Instance
from ..kernel.randomness import Stream
from ..kernel.records import (
    Changed,
    Crashed,
    DeadLetter,
    Emitted,
    Record,
    Spawned,
    Stopped,
    Unhandled,
)
from ..values.copier import Copier, detached
from .assigning import assign
from .map_state import Resident
from .options import OnError, Restart
from .tasks import Task, log_failure
from .views import Visible

if TYPE_CHECKING:
    from ..chart.events import Key, StopReason
    from ..chart.plan import Node, Plan
    from ..chart.routes import Route
    from ..kernel.host import Asker
    from .state import WorldState
    from .waiters import Ask, Waiter

logger = logging.getLogger("fsm_actors")


class Actor(Resident):
    __slots__ = (
        "founder",
        "has_public",
        "instance",
        "on_error",
        "own_on_error",
        "restart_times",
        "spawn_count",
        "spawn_data",
        "spawn_state",
        "stop_requested",
        "task_count",
        "waiting",
        "world",
    )

    def __init__(
        self,
        world: WorldState,
        actor_id: ActorId,
        plan: Plan,
        name: str | None,
        tags: tuple[Key, ...],
        on_error: OnError | None,
        stream: Stream,
    ) -> None:
        """Its machine has no data yet; see `prepare`. With no `on_error`, it has the world's."""
        Visible.__init__(self, actor_id, plan, name, tags)
        self.world = world
        self.instance = Instance(plan, self, world.link, stream)  # for reading the machine quickly
        self.machine = HostedMachine(self.instance)
        self.batch = self.alarm = None
        self.has_public = bool(plan.public)
        self.on_error = on_error or world.options.on_error
        self.own_on_error = on_error is not None
        self.spawn_data: object = None  # under Restart
        self.spawn_state: tuple[Node, ...] = ()  # where it starts, if not in the initial state
        self.restart_times: tuple[float, ...] = ()
        self.parent = None
        self.founder: ActorId | None = None  # the running actor that set off its chain of spawns
        self.spawn_count = self.task_count = 0
        self.waiting: dict[Waiter, Node | None] | None = None  # for a state, or for the end
        self.stop_requested = self.stopped = False

    def prepare(self, data: object, state: tuple[Node, ...]) -> None:
        """Give it what it is to start with."""
        if isinstance(self.on_error, Restart):
            self.spawn_data = _copy_for_restart(data)
        self.spawn_state = state
        self.instance.reset(data)

    def never_start(self, reason: StopReason) -> None:
        self.machine.drop(reason)
        self.stopped = True

    # Turns.

    def start(self, now: float) -> None:
        if self.world.witness_for is not None:
            self.instance.report_to(self.world.witness_for(self))
        self.report(Spawned, self.plan.name, self.name, self.parent)
        if (error := self._enter(now)) is not None:
            self.crash(error)

    def arrive(self, mail: Iterable[tuple[ActorId | None, object]], now: float) -> None:
        if self.world.witness_for is not None:
            self.instance.report_to(self.world.witness_for(self))
        self.report(Spawned, self.plan.name, self.name, None)
        for sender, event in (*mail, (None, None)):
            self.receive(event, sender, None, now)

    def receive(self, event: object, sender: ActorId | None, ask: Asker | None, now: float) -> None:
        """No `event` says that its data was changed for it, so an immediate row may hold."""
        if self.stopped:
            return self._bounce(event, ask)
        blamed = None
        try:
            if event is None:
                self.machine.look_again(now)
            else:
                if self.world.successors and (new := self.world.successors.get(self.plan.name)):
                    event = new.renew(event)
                self.machine.send(event, sender, ask, now)
            if self.instance.changed or self.has_public:
                blamed = event
                self.end_turn()
        except Exception as error:
            self.crash(error, blamed)

    def receive_result(self, task: Task, result: object, now: float) -> None:
        is_held = self.machine.hold_result(task, result)
        if not self.machine.end_task(task):
            log_failure(self, result, "its state had ended")
        elif result is not None and not is_held:
            self.receive(result, None, None, now)

    def assign(self, fields: Mapping[str, object], ask: Ask | None, now: float) -> None:
        """A bad value is the mistake of whoever gave it, and does the actor no harm."""
        assert ask is not None
        try:
            if new := self.world.successors.get(self.plan.name):
                fields = {name: new.renew(value) for name, value in fields.items()}
            before = assign(self.instance.me.data, fields, self._check_assigned)
        except Exception as error:
            return ask.fail(error)
        if self.instance.witness is not None:
            self.instance.witness.assign(before)
        self.receive(None, None, None, now)
        ask.resolve()

    def _check_assigned(self) -> None:
        self.check_data()
        if self.world.map is not None:
            self.world.map.check_assigned(self)

    def enter_new_states(self, nodes: tuple[Node, ...]) -> None:
        try:
            self.machine.enter_new_states(nodes)
            self.end_turn()
        except Exception as error:
            self.crash(error)

    def tick(self, dt: float, now: float) -> None:
        try:
            self.machine.update(dt, now)
            if self.instance.changed or self.has_public:
                self.end_turn()
        except Exception as error:
            self.crash(error)

    def finish_tick(self, error: Exception | None) -> None:
        if error is None:
            try:
                self.machine.finish_update()
                return self.end_turn()
            except Exception as failure:
                error = failure
        self.crash(error)

    def stop(self, reason: StopReason, now: float) -> None:
        if not self.stopped:
            try:
                self.machine.stop(reason, now)
            except Exception as error:
                self.crash(error)
            else:
                self._retire()

    # The end of a turn.

    def end_turn(self) -> None:
        if not self.instance.alive:
            return self._retire()
        self.update_view()
        if self.instance.changed:
            self._plan_rest()

    def update_view(self) -> None:
        """Say what to show from the next tick boundary on."""
        machine, shown, views = self.instance, self.shown, self.world.views
        new = self.public.look(machine.me.data, machine.config.mask, machine.animation, shown)
        if new is not shown:
            views.pending[self] = new
            if shown is None and views.newcomers.indexes:
                views.newcomers.note_changes({self: new}, len(views.pending))
        elif self in views.pending:
            del views.pending[self]

    def _plan_rest(self) -> None:
        time, scheduler = self.world.time, self.world.scheduler
        lane, until = self.machine.plan_rest(self.update_view if self.has_public else None)
        if until <= self.instance.now:
            scheduler.wake(self)
        elif until * time.rate == math.inf:
            scheduler.rest(self, None, lane)
        elif (tick := time.first_tick_at(until)) > time.started:
            scheduler.rest(self, tick, lane)
        else:  # Mail is being handled, and the rest of this very tick is due.
            self.machine.forget_rest()
            scheduler.wake(self)

    # What the machine asks of its host.

    def report(self, kind: type[Record], *fields: object) -> None:
        if kind is Unhandled:
            self.world.counts["unhandled"] += 1
            log_failure(self, fields[0], "no row took it")
        elif kind is DeadLetter:
            self.world.counts["dead_letters"] += 1
        if (journal := self.world.journal).listening:
            if kind is Emitted:
                fields = (detached(fields[0]),)
            journal.add(kind(*fields, tick=self.world.time.started, actor=self.id))

    def moved(self, route: Route, cause: object) -> None:
        if self.world.journal.listening:
            self.report(Changed, *route.describe(cause))
        if self.waiting:
            for waiter, node in self.waiting.items():
                if node in route.enters:
                    waiter.resolve()

    def check_data(self) -> None:
        self.public.read(self.instance.me.data)

    def whereabouts(self) -> str:
        return f"{self}, at tick {self.world.time.started}"

    # What its hooks make.

    def adopt(self, child: Actor) -> None:
        child.parent = self.id
        child.founder = self.founder if self.world.journal.origin.generation else self.id
        self.spawn_count += 1

    def make_task(self) -> Task:
        self.task_count += 1
        return Task(self.task_count - 1)

    # What the map does to it.

    def put_at(self, fields: tuple[str, ...], place: Any) -> None:
        data = self.instance.me.data
        try:
            if len(fields) == 1:
                setattr(data, fields[0], place)
            else:
                setattr(data, fields[0], place[0])
                setattr(data, fields[1], place[1])
            self.update_view()
        except Exception as error:
            self.blame(error)

    def blame(self, error: Exception) -> None:
        error.add_note(f"Raised as the map moved {self.whereabouts()}.")
        if self.on_error == "raise":
            self.world.fail(error, self.id)
        else:
            logger.error("The %s could not move.", self, exc_info=error)

    # Outside code.

    def request_stop(self) -> None:
        self.stop_requested = True

    def has_reached(self, goal: Node | None) -> bool:
        """`goal` is a state, or None for its end."""
        return self.stopped if goal is None else self.instance.config.has(goal)

    def add_waiter(self, waiter: Waiter, goal: Node | None) -> None:
        self.waiting = self.waiting or {}
        self.waiting[waiter] = goal

    def remove_waiter(self, waiter: Waiter) -> None:
        assert self.waiting is not None
        del self.waiting[waiter]

    def stopped_error(self) -> ActorStopped:
        if not self.stopped:
            return ActorStopped(f"The {self} is stopping.")
        state = label(self.machine.state)
        return ActorStopped(f"The {self} has ended ({self.instance.reason}) in state {state}.")

    # Failure and the end.

    def crash(self, error: Exception, event: object = None, for_good: bool = False) -> None:
        """Apply `on_error` to a turn that failed."""
        failure: Exception | None = error
        while failure is not None:
            if not self._handle_failure(failure, event, for_good):
                return self._retire()
            self.reset(Copier().copy(self.spawn_data))
            failure, event = self._enter(self.instance.now), None

    def drop(self, reason: StopReason = "closed") -> None:
        """End without a hook, because it carries on elsewhere."""
        self.machine.drop(reason)
        for letter in self.instance.take_postponed():
            if letter.asker is not None:
                letter.asker.refuse(self.stopped_error())
        self._retire(quietly=reason == "closed")

    def reset(self, data: object) -> None:
        self.world.note_new_data(self.instance.me.data, data)
        self.instance.reset(data)

    def _enter(self, now: float) -> Exception | None:
        try:
            self.machine.start(self.spawn_state, now)
            self.end_turn()
        except Exception as error:
            return error
        return None

    def _handle_failure(self, error: Exception, event: object, for_good: bool) -> bool:
        """Stop the machine and tell those concerned. True if it is to start again."""
        was_ending = for_good or self.instance.reason is not None
        self.machine.fail(error, event)
        self.world.counts["crashes"] += 1
        self.report(Crashed, error)
        if self.on_error == "raise":
            self.world.fail(error, self.id)
            return False
        again = not was_ending and self._spend_restart()
        logger.error(
            "The %s crashed and %s.", self, "restarts" if again else "stops", exc_info=error
        )
        return again

    def _spend_restart(self) -> bool:
        policy, now = self.on_error, self.instance.now
        if not isinstance(policy, Restart):
            return False
        recent = tuple(time for time in self.restart_times if now - time < policy.within)
        if len(recent) >= policy.max_restarts:
            return False
        self.restart_times = (*recent, now)
        self.world.counts["restarts"] += 1
        return True

    def _bounce(self, event: object, ask: Asker | None) -> None:
        log_failure(self, event, "it then stopped")
        self.world.dead_letter(event, self.id)
        if ask is not None:
            ask.refuse(self.stopped_error())

    def _retire(self, quietly: bool = False) -> None:
        self.stopped = True
        for letter in self.instance.take_postponed():
            self._bounce(letter.event, letter.asker)
        for waiter, goal in (self.waiting or {}).items():
            waiter.resolve(None if self.has_reached(goal) else self.stopped_error())
        if self.batch is not None and not quietly:  # With no batch, it never started.
            self.report(Stopped, self.instance.reason)
        if self.instance.witness is not None:
            self.instance.witness.stop()
        self.world.remove(self)
        self.world.departed.append(self)

    # Carrying on in another world.

    def take_over(
        self,
        machine: Instance,
        tags: tuple[Key, ...],
        spawn_data: object,
        spawn_state: tuple[Node, ...],
    ) -> None:
        """Carry on with a machine of another chart. Its view and its rest are then out of date."""
        self.world.note_new_data(self.instance.me.data, machine.me.data)
        for stranded in self.machine.switch_to(machine):
            stranded.refuse(ActorStopped(f"A reload took the event away from {self}."))
        self.instance, self.spawn_data, self.spawn_state = machine, spawn_data, spawn_state
        self.become(machine.plan, tags)
        self.has_public = bool(machine.plan.public)
        names = names_of(machine.plan)
        for waiter, goal in list((self.waiting or {}).items()):
            if goal is not None and (node := names.nodes.get(key_name(goal.key))):
                self.add_waiter(waiter, node)
            elif goal is not None:
                waiter.resolve(ChartError(f"A reload took the state {label(goal.key)} away."))

    def set_past(
        self,
        on_error: OnError | None,
        spawn_data: object,
        spawn_state: tuple[Node, ...],
        restarts: Iterable[float],
        children: int,
    ) -> None:
        self.on_error = on_error or self.world.options.on_error
        self.own_on_error, self.spawn_count = on_error is not None, children
        if isinstance(self.on_error, Restart):
            self.spawn_data, self.spawn_state = spawn_data, spawn_state
            self.restart_times = tuple(restarts)

    def copy(self, world: WorldState, copier: Copier, stream: Stream) -> Actor:
        twin = Actor(world, self.id, self.plan, self.name, self.tags, self.on_error, stream)
        copy_into(twin.instance, self.instance, copier)
        if tasks := self.instance.tasks:
            twin.machine.set_tasks({twin.make_task(): owner for owner in tasks.values()})
        if self.spawn_data is not None:
            twin.spawn_data = copier.copy(self.spawn_data)
        twin.own_on_error, twin.restart_times = self.own_on_error, self.restart_times
        twin.spawn_count, twin.spawn_state = self.spawn_count, self.spawn_state
        return twin


def _copy_for_restart(data: object) -> object:
    try:
        return Copier().copy(data)
    except Exception as error:
        error.add_note("Restart keeps a deep copy of the data. Give this value a __deepcopy__.")
        raise
