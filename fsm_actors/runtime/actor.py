"""A machine in a world: its turns, its sleep, its crashes and its end."""

from __future__ import annotations

import copy
import logging
import math
import operator
from typing import TYPE_CHECKING

from ..chart.events import TaskFailed
from ..errors import ActorStopped, label
from ..machine import failures, steps
from ..machine.instance import Instance
from ..machine.lanes import plan_lane
from ..machine.randomness import Stream
from ..machine.records import Changed, Crashed, Emitted, Record, Spawned, Stopped, Unhandled
from .board import public_fields
from .immutable import detached
from .inbox import Command, Input
from .link import Link
from .options import OnError, Restart

if TYPE_CHECKING:
    from ..chart.events import Key, StopReason
    from ..chart.ids import ActorId
    from ..chart.plan import Node, Plan
    from ..chart.routes import Route
    from ..chart.view import View
    from ..machine.host import Asker
    from .board import Shown
    from .runtime import Runtime
    from .waiters import Waiter
    from .workers import Worker

logger = logging.getLogger("fsm_actors")


class Actor:
    __slots__ = (
        "alarm",
        "cached_view",
        "founder",
        "has_public",
        "id",
        "letter",
        "letter_from",
        "machine",
        "more_mail",
        "name",
        "on_error",
        "parent",
        "public",
        "queued",
        "restart_times",
        "runtime",
        "shown",
        "spawn_count",
        "spawn_data",
        "stop_requested",
        "stopped",
        "tags",
        "task_count",
        "waiting",
        "worker",
    )

    def __init__(
        self,
        runtime: Runtime,
        actor_id: ActorId,
        plan: Plan,
        data: object,
        name: str | None,
        tags: tuple[Key, ...],
        on_error: OnError,
    ) -> None:
        self.runtime = runtime
        self.id = actor_id
        self.name = name
        self.tags = tags
        self.on_error = on_error
        self.parent: ActorId | None = None
        self.spawn_count = self.task_count = 0
        self.founder: ActorId | None = None  # the running actor that set off its chain of spawns

        self.public = public_fields(plan.public)
        self.has_public = bool(plan.public)
        self.shown: Shown | None = None
        self.cached_view: View | None = None

        self.spawn_data = _copy_for_restart(data) if isinstance(on_error, Restart) else None
        self.restart_times: tuple[float, ...] = ()
        self.machine = Instance(plan, self, Link(self), Stream(runtime.options.seed, actor_id))
        self.machine.reset(data)

        self.worker: Worker | None = None
        self.alarm: int | None = None  # the tick at which it wakes
        self.queued = 0
        # This tick's mail. The usual single piece needs no list, which spares the collector.
        self.letter: object = None
        self.letter_from: ActorId | None = None
        self.more_mail: list[tuple[ActorId | None, object]] | None = None
        self.waiting: dict[Waiter, Node | None] | None = None  # for a state, or for the end
        self.stop_requested = self.stopped = False

    def __str__(self) -> str:
        name = "" if self.name is None else f" {self.name!r}"
        return f"actor {self.id}{name} (chart {self.machine.plan.name!r})"

    @property
    def accepts_input(self) -> bool:
        return not (self.stopped or self.stop_requested or self.runtime.closing)

    def stopped_error(self) -> ActorStopped:
        if not self.stopped:
            return ActorStopped(f"The {self} is stopping.")
        state = label(self.machine.config.state)
        return ActorStopped(f"The {self} has ended ({self.machine.reason}) in state {state}.")

    # The machine's host.

    def report(self, kind: type[Record], *fields: object) -> None:
        runtime = self.runtime
        if kind is Unhandled and isinstance(failure := fields[0], TaskFailed):
            logger.error("A task of %s failed, and no row took it.", self, exc_info=failure.error)
        if runtime.journal.listening:
            if kind is Emitted:
                fields = (detached(fields[0]),)
            runtime.journal.add(kind(*fields, tick=runtime.clock.started, actor=self.id))

    def moved(self, route: Route, cause: object) -> None:
        if self.runtime.journal.listening:
            self.report(Changed, *route.describe(cause))
        if self.waiting:
            for waiter, node in self.waiting.items():
                if node is not None and node.bit & route.enter_mask:
                    waiter.resolve()

    def check_data(self) -> None:
        self.public.read(self.machine.me.data)

    def whereabouts(self) -> str:
        return f"{self}, at tick {self.runtime.clock.started}"

    # Turns.

    def take_input(self, item: Input, now: float) -> None:
        if item.command is Command.START:
            self._begin(now)
        elif item.command is Command.STOP:
            self.stop("stopped", now)
        elif item.task is None:
            self.receive(item.event, None, item.ask, now)
        elif self.machine.tasks and self.machine.tasks.pop(item.task, None):
            if item.event is not None:
                self.receive(item.event, None, None, now)
        else:
            item.task.log_failure(item.event, "its state had ended")

    def receive(self, event: object, sender: ActorId | None, ask: Asker | None, now: float) -> None:
        if self.stopped:
            return self.bounce(event, ask)
        machine = self.machine
        machine.now = now
        try:
            steps.handle(machine, event, sender, ask)
            if machine.changed or self.has_public:
                self.end_turn(event)
        except Exception as error:
            self.crash(error)

    def end_turn(self, event: object = None) -> None:
        machine = self.machine
        if not machine.alive:
            return self._retire()
        try:
            self.take_note()
        except Exception:
            machine.event = event  # for the note
            raise
        if machine.changed:
            self._plan_sleep()

    def take_note(self) -> None:
        """Tell the board what to show from the next tick boundary on."""
        machine = self.machine
        notes, shown, mask = self.runtime.board.notes, self.shown, machine.config.mask
        unchanged = shown is not None and shown[0] == mask and shown[1] is machine.animation
        note: Shown | None
        if not self.has_public:
            note = None if unchanged else (mask, machine.animation, (), None)
        else:
            values = self.public.get(machine.me.data)
            # By identity, which is quick, and tells 1 from 1.0.
            if (
                unchanged
                and shown
                and values[0] is shown[2][0]
                and all(map(operator.is_, values, shown[2]))
            ):
                note = None
            else:
                note = (mask, machine.animation, values, self.public.check(values))
        if note is not None:
            notes[self] = note
        elif self in notes:
            del notes[self]

    def stop(self, reason: StopReason, now: float) -> None:
        if not self.stopped:
            self.machine.now = now
            try:
                steps.stop(self.machine, reason)
            except Exception as error:
                self.crash(error)
            else:
                self._retire()

    def suspend(self) -> None:
        """End without a hook or a record, because a save carries on from here."""
        machine = self.machine
        machine.alive, machine.reason = False, "closed"
        for task in machine.tasks or ():
            task.cancel()
        for letter in machine.take_postponed():
            if letter.asker is not None:
                letter.asker.refuse(self.stopped_error())
        self._retire()

    def bounce(self, event: object, ask: Asker | None) -> None:
        if isinstance(event, TaskFailed):
            logger.error("A task of %s failed, and it then stopped.", self, exc_info=event.error)
        self.runtime.dead_letter(event, self.id)
        if ask is not None:
            ask.refuse(self.stopped_error())

    def crash(self, error: Exception) -> None:
        """Apply `on_error` to a turn that failed."""
        failure: Exception | None = error
        while failure is not None:
            if not self._handle_failure(failure):
                return self._retire()
            self.replace_data(copy.deepcopy(self.spawn_data))
            failure = self._start()

    def replace_data(self, data: object) -> None:
        """Resets the machine too."""
        self.runtime.held_data.pop(id(self.machine.me.data), None)
        self.runtime.held_data[id(data)] = None
        self.machine.reset(data)

    def _begin(self, now: float) -> None:
        self.machine.now = now
        self.runtime.outside_starts += self.parent is None
        self.report(Spawned, self.machine.plan.name, self.name, self.parent)
        if (failure := self._start()) is not None:
            self.crash(failure)

    def _start(self) -> Exception | None:
        try:
            steps.start(self.machine)
            self.end_turn()
        except Exception as error:
            return error
        return None

    def _handle_failure(self, error: Exception) -> bool:
        """Stop the machine and tell those concerned. True if it is to start again."""
        machine, runtime = self.machine, self.runtime
        was_ending = machine.reason is not None
        failures.annotate(machine, error)
        if machine.asker is not None:
            machine.asker.fail(error)
        failures.abort(machine, error)
        runtime.crashes += 1
        self.report(Crashed, error)
        if self.on_error == "raise":
            runtime.fail(error, self.id)
            return False
        again = not was_ending and self._spend_restart()
        logger.error(
            "The %s crashed and %s.", self, "restarts" if again else "stops", exc_info=error
        )
        return again

    def _spend_restart(self) -> bool:
        policy, now = self.on_error, self.machine.now
        if not isinstance(policy, Restart):
            return False
        recent = tuple(time for time in self.restart_times if now - time < policy.within)
        if len(recent) >= policy.max_restarts:
            return False
        self.restart_times = (*recent, now)
        self.runtime.restarts += 1
        return True

    def _plan_sleep(self) -> None:
        """Until its next deadline it sleeps or, with something to do each tick, runs a lane."""
        machine, clock = self.machine, self.runtime.clock
        lane, until = None, steps.wake_time(machine)
        machine.home = None  # type: ignore[assignment]
        if until <= machine.now and self.runtime.workers.uses_lanes:
            lane, until = plan_lane(machine, self.take_note if self.has_public else None) or (
                None,
                until,
            )
        machine.changed = False
        if until <= machine.now:
            self.runtime.workers.wake(self)
        elif until * clock.rate == math.inf:
            self.runtime.workers.rest(self, None, lane)
        elif (tick := clock.first_tick_at(until)) > clock.started:
            self.runtime.workers.rest(self, tick, lane)
        else:  # Mail is being handled, and the rest of this very tick is due.
            machine.changed = True
            self.runtime.workers.wake(self)

    def _retire(self) -> None:
        runtime, machine = self.runtime, self.machine
        self.stopped = True
        for letter in machine.take_postponed():
            self.bounce(letter.event, letter.asker)
        for waiter, node in (self.waiting or {}).items():
            reached = node is None or node.bit & machine.config.mask
            waiter.resolve(None if reached else self.stopped_error())
        if self.worker is not None and not runtime.suspended:  # with no worker, it never started
            self.report(Stopped, machine.reason)
        runtime.remove(self)


def _copy_for_restart(data: object) -> object:
    try:
        return copy.deepcopy(data)
    except Exception as error:
        error.add_note("Restart keeps a deep copy of the data. Give this value a __deepcopy__.")
        raise
