"""A `StateMachine` as an actor owns it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import failures, steps
from .lanes import plan_lane
from .leaving import find_aside
from .postponing import postponed_letters
from .state_machine import StateMachine

if TYPE_CHECKING:
    from ..chart.events import StopReason
    from ..chart.ids import ActorId
    from ..chart.plan import Node
    from .host import Asker, Task
    from .instance import Instance
    from .lanes import Lane


class HostedMachine(StateMachine[Any]):
    """Its owner gives the time with each call, as a sleeper's own is stale, and handles errors."""

    __slots__ = ("_instance",)

    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def start(self, state: Any = None, now: float = 0.0) -> None:
        self._instance.now = now
        steps.start(self._instance, state or ())

    def enter_new_states(self, nodes: tuple[Node, ...]) -> None:
        steps.enter_new_states(self._instance, nodes)

    def send(
        self,
        event: object,
        sender: ActorId | None = None,
        asker: Asker | None = None,
        now: float = 0.0,
    ) -> None:
        machine = self._instance
        machine.now = now
        steps.handle(machine, event, sender, asker)

    @property
    def minds_its_data(self) -> bool:
        """Whether it has immediate rows, or rates to ask."""
        return self._instance.config.eager

    def look_again(self, now: float) -> None:
        self._instance.now = now
        steps.settle(self._instance)

    def update(self, dt: float, now: float = 0.0) -> None:
        steps.tick(self._instance, now, dt)

    def finish_update(self) -> None:
        """The rest of a tick that its lane began."""
        steps.finish_tick(self._instance, self._instance.serial)

    def stop(self, reason: StopReason = "stopped", now: float = 0.0) -> None:
        self._instance.now = now
        steps.stop(self._instance, reason)

    def fail(self, error: Exception, event: object = None) -> None:
        """Stop because of `error`. `event` is to blame if no other is being handled."""
        machine = self._instance
        if machine.event is None:
            machine.event = event
        failures.annotate(machine, error)
        if machine.witness is not None:
            machine.witness.fail(error)
        if machine.asker is not None:
            machine.asker.fail(error)
        failures.abort(machine, error)

    def drop(self, reason: StopReason) -> None:
        """End with no hook run."""
        machine = self._instance
        machine.alive, machine.reason = False, reason
        for task in machine.tasks or ():
            task.cancel()

    def plan_rest(self, afterwards: Callable[[], None] | None) -> tuple[Lane | None, float]:
        """The time until which it needs no whole tick, and the lane to run till then, if any."""
        machine = self._instance
        machine.changed = False
        machine.home = None  # type: ignore[assignment]
        until = steps.wake_time(machine)
        return (until <= machine.now and plan_lane(machine, afterwards)) or (None, until)

    def forget_rest(self) -> None:
        """Have `changed` ask for a new plan after the next step."""
        self._instance.changed = True

    def end_task(self, task: Task) -> bool:
        """False if the state that it belonged to has ended."""
        tasks = self._instance.tasks
        return bool(tasks and tasks.pop(task, None))

    def hold_result(self, task: Task, result: object) -> bool:
        """True if the state that it belongs to is set aside, and so gets it when resumed."""
        machine = self._instance
        owner = machine.tasks and machine.tasks.get(task)
        visit = owner and not machine.is_active(owner) and find_aside(machine, owner)
        if visit and result is not None:
            visit.held = (*(visit.held or ()), result)
        return bool(visit)

    def set_tasks(self, owners: dict[Task, Node]) -> None:
        self._instance.tasks = owners or None

    def switch_to(self, new: Instance) -> list[Asker]:
        """Run on as `new`, made from a snapshot of this. Returns the askers that it has lost."""
        old, self._instance = self._instance, new
        # States and tasks may have kept `me` or `me.random`.
        old.me.__init__(new, new.me.data)  # type: ignore[misc]
        old.stream.state = new.stream.state
        new.me, new.stream, new.random, new.tasks = old.me, old.stream, old.random, old.tasks
        new.witness = old.witness
        before, after = ([letter for letter, _ in postponed_letters(each)] for each in (old, new))
        if len(before) != len(after):
            return [letter.asker for letter in before if letter.asker is not None]
        for letter, twin in zip(before, after, strict=True):
            twin.asker = letter.asker
        return []

    def move_tasks(self, owners: list[Node]) -> None:
        self.set_tasks(dict(zip(self._instance.tasks or (), owners, strict=True)))

    def mirror(self, mask: int) -> None:
        """Show the states of a machine that runs elsewhere."""
        self._instance.config = self._instance.plan.configuration(mask)
