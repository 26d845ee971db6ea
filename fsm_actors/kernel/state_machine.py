"""`StateMachine`: one object's running chart.

It is a light handle on an `Instance`, which the functions in `steps` act on. Its host keeps the
time and deals with errors: a `Solo` if the user made it, or else the actor that owns it.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, Self

from ..chart.chart import Chart, Data, freeze
from ..chart.events import check_event
from ..errors import check_number
from . import steps
from .instance import Instance
from .randomness import choose_seed
from .records import Record, check_observer
from .solo import Solo

if TYPE_CHECKING:
    from ..chart.events import Key


class StateMachine(Generic[Data]):
    """One object's running chart and data: synchronous, and with no need of Trio or a world.

    An error from a hook comes out of the call that ran it. If it broke off a transition, the
    machine stops; otherwise it can carry on. `observer` is called with each record at once.
    A copy, or a pickle, is an independent machine with the same future.
    """

    def __init__(
        self,
        chart: Chart[Data],
        data: Data | None = None,
        *,
        seed: int | None = None,
        observer: Callable[[Record], object] | None = None,
    ) -> None:
        self._solo = Solo(freeze(chart), data, choose_seed(seed), check_observer(observer))
        self._instance = self._solo.instance

    def __copy__(self) -> Self:
        # Its observer belongs to the caller, so only a deep copy copies that.
        observer = self._solo.observer
        return copy.deepcopy(self, {id(observer): observer})

    def __repr__(self) -> str:
        return f"<StateMachine {self._instance.plan.name!r} in {self.active}>"

    @property
    def state(self) -> Key | None:
        """The active leaf, or the one it ended in: the first under parallel regions."""
        return self._instance.config.state

    @property
    def active(self) -> tuple[Key, ...]:
        """All active states, each parent before its children."""
        return self._instance.config.active

    @property
    def data(self) -> Data:
        """The data that hooks know as `me.data`."""
        data: Data = self._instance.me.data
        return data

    @property
    def alive(self) -> bool:
        """Whether it has started and not yet ended."""
        return self._instance.alive

    @property
    def seed(self) -> int:
        """The seed it was given, or the one it chose."""
        return self._solo.seed

    def start(self, state: Key | tuple[Key, ...] | None = None) -> None:
        """Enter the initial state, or `state`."""
        nodes = () if state is None else self._instance.plan.find_together(state)
        if self._instance.alive or self._instance.reason:
            raise RuntimeError(f"{self!r} can be started only once. Make a new StateMachine.")
        self._solo.run(steps.start, nodes)

    def update(self, dt: float) -> None:
        """Run one tick of `dt` seconds. Does nothing once the machine has ended."""
        dt = check_number(dt, "dt")
        self._check_started("update")
        if self._solo.busy:
            raise RuntimeError(f"update was called from a hook of {self!r}. Call it from the loop.")
        self._solo.update(dt)

    def send(self, event: object) -> None:
        """Handle `event` now or, from a hook, after the step. Once ended, it is a dead letter."""
        check_event(event)
        self._check_started("send")
        self._solo.send(event)

    def change_state(self, key: Key) -> None:
        """Go to `key`, running exit and enter hooks. Does nothing once the machine has ended."""
        target = self._instance.plan.find(key)
        self._check_started("change_state")
        self._solo.run(steps.change_state, target)

    def stop(self) -> None:
        """Run the exit hooks and end. May be repeated."""
        self._solo.run(steps.stop, "stopped")

    def _check_started(self, method: str) -> None:
        if not self._instance.alive and not self._instance.reason:
            raise RuntimeError(f"{self!r} has not started. Call start() before {method}().")


def instance_of(machine: StateMachine[Any]) -> Instance:
    return machine._instance  # noqa: SLF001


def solo_of(machine: StateMachine[Any]) -> Solo:
    return machine._solo  # noqa: SLF001
