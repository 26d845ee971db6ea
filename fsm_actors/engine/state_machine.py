"""`StateMachine`: one object's running chart, with no world around it."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self

from ..chart.chart import Chart, Data, freeze
from ..chart.events import check_event
from ..errors import check_number
from ..kernel import context, mistakes, postponing, steps
from ..kernel.machine import Machine
from ..kernel.options import Params, check_params
from ..kernel.randomness import Stream, choose_seed, first_state
from ..kernel.records import Changed, Crashed, DeadLetter, Record, Stopped, check_observer

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..chart.plan import Plan
    from ..chart.routes import Route


class StateMachine(Generic[Data]):
    """One object's running chart and data: synchronous, and with no need of Trio or a world.

    `data` defaults to a new instance of the chart's data class, and `seed` to a fresh one.
    `observer` is called with each record at once. Hooks read `params` as `me.params`. Raises
    `ChartError` if the chart has a mistake, and `TypeError` for data of the wrong class.

    An error from a hook comes out of the call that ran it. If it broke off a transition, the
    machine stops; otherwise it can carry on. A copy, or a pickle, is an independent machine with
    the same future.
    """

    def __init__(
        self,
        chart: Chart[Data],
        data: Data | None = None,
        *,
        seed: int | None = None,
        observer: Callable[[Record], object] | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> None:
        self._solo = Solo(freeze(chart), data, choose_seed(seed), check_observer(observer))
        self._solo.params.update(check_params(params))

    def __copy__(self) -> Self:
        # The observer belongs to the caller, so a shallow copy shares it.
        observer = self._solo.observer
        return copy.deepcopy(self, {id(observer): observer})

    def __repr__(self) -> str:
        return f"<StateMachine {self._solo.plan.name!r} in {self.active}>"

    @property
    def state(self) -> Key | None:
        """The active leaf (the first, with regions), or the last one. `None` before `start`."""
        return self._solo.config.state

    @property
    def active(self) -> tuple[Key, ...]:
        """All active states, each parent before its children."""
        return self._solo.config.active

    @property
    def data(self) -> Data:
        """The data that hooks know as `me.data`."""
        data: Data = self._solo.data
        return data

    @property
    def alive(self) -> bool:
        """Whether the machine has started and not yet ended."""
        return self._solo.alive

    @property
    def seed(self) -> int:
        """The seed that the machine was given, or the one that it chose."""
        return self._solo.seed

    def start(self, state: Key | tuple[Key, ...] | None = None) -> None:
        """Enter the initial state, or `state`, which may be a tuple of states in regions.

        Raises `ChartError` for an unknown state, and `RuntimeError` on a second call.
        """
        nodes = () if state is None else self._solo.plan.find_together(state)
        if self._solo.alive or self._solo.reason:
            raise RuntimeError(f"{self!r} can be started only once. Make a new StateMachine.")
        self._solo.run(steps.start, nodes)

    def update(self, dt: float) -> None:
        """Run one tick of `dt` seconds. Does nothing once the machine has ended.

        Phases run in the order in which transitions first name them. Raises `ValueError` unless
        `dt` is finite and 0 or more, and `RuntimeError` before `start` or from a hook.
        """
        dt = check_number(dt, "dt")
        self._check_started("update")
        if self._solo.busy:
            raise RuntimeError(f"update was called from a hook of {self!r}. Call it from the loop.")
        self._solo.update(dt)

    def send(self, event: object) -> None:
        """Handle `event` now or, from a hook, after the current step.

        Once the machine has ended, the event is a dead letter. Raises `TypeError` if it is not an
        event, and `RuntimeError` before `start`.
        """
        check_event(event)
        self._check_started("send")
        self._solo.send(event)

    def change_state(self, key: Key) -> None:
        """Go to `key`, running exit and enter hooks. Does nothing once the machine has ended.

        Raises `ChartError` for an unknown state, and `RuntimeError` before `start`.
        """
        target = self._solo.plan.find(key)
        self._check_started("change_state")
        self._solo.run(steps.change_state, target)

    def stop(self) -> None:
        """Run the exit hooks and end. May be repeated."""
        self._solo.run(steps.stop, "stopped")

    def _check_started(self, method: str) -> None:
        if not self._solo.alive and not self._solo.reason:
            raise RuntimeError(f"{self!r} has not started. Call start() before {method}().")


def solo_of(machine: StateMachine[Any]) -> Solo:
    return machine._solo  # noqa: SLF001


class Solo(Machine):
    """A machine that runs alone. It keeps its own time, and runs one step at a time."""

    def __init__(
        self, plan: Plan, data: object, seed: int, observer: Callable[[Record], object] | None
    ) -> None:
        # The same generator as that of the first actor in a world with this seed.
        super().__init__(plan, None, Stream(first_state(seed, 1)))
        context.reset(self, plan.make_data(data))
        self.seed = seed
        self.observer = observer
        self.params = Params()
        self.tick = 0
        self.busy = False
        self._waiting: deque[tuple[Callable[..., None], tuple[object, ...]]] = deque()
        # Time is counted in runs of equal steps, because summing them would drift.
        self._run_start = self._dt = self._run_length = 0.0

    def __getstate__(self) -> object:
        if self.busy:
            raise RuntimeError("A machine cannot be copied from its hooks. Copy it from the loop.")
        return super().__getstate__()

    # Time.

    @property
    def timing(self) -> list[float]:
        return [self.now, self._run_start, self._dt, int(self._run_length)]

    def set_timing(self, tick: int, timing: Sequence[float]) -> None:
        self.tick = tick
        self.now, self._run_start, self._dt, self._run_length = timing

    # Steps.

    def update(self, dt: float) -> None:
        self.run(Solo._tick, dt)

    def send(self, event: object) -> None:
        self.run(Solo._handle, event)

    def run(self, step: Callable[..., None], *arguments: object) -> None:
        """Call `step(self, *arguments)` now or, from a hook, after the step in progress."""
        self._waiting.append((step, arguments))
        if self.busy:
            return
        self.busy = True
        try:
            while self._waiting:
                self._run_one(*self._waiting.popleft())
        finally:
            self.busy = False

    def _run_one(self, step: Callable[..., None], arguments: tuple[object, ...]) -> None:
        had_ended = self.reason is not None
        try:
            if self.pending:  # left by a step that failed
                steps.settle(self)
            step(self, *arguments)
        except BaseException as error:
            mistakes.annotate(self, error)
            if self.in_transition or self.reason:
                steps.abort(self, error)
            steps.forget_step(self)
            if isinstance(error, Exception):
                self.report(Crashed, error)
            raise
        finally:
            if self.reason and not had_ended:
                for letter in postponing.take_all(self):
                    self.report(DeadLetter, letter.event)
                self.report(Stopped, self.reason)

    def _handle(self, event: object) -> None:
        if self.alive:
            steps.handle(self, event, None, None)
        else:
            self.report(DeadLetter, event)

    def _tick(self, dt: float) -> None:
        if not self.alive:
            return
        if self.config.varying:
            steps.review(self)
        if dt != self._dt:
            self._run_start, self._dt, self._run_length = self.now, dt, 0
        self._run_length += 1
        self.tick += 1
        # Dividing by the rate gives exactly the floats that a world's clock does.
        now = self._run_start + (self._run_length / (1 / dt) if dt else 0)
        steps.tick(self, now, dt)
        for phase in self.plan.phases:
            if self.alive and (rows := self.config.phased.get(phase)):
                steps.take_phase(self, rows)

    # What `kernel/steps.py` calls.

    def report(self, kind: type[Record], field: object) -> None:
        self._record(kind, (field,))

    def moved(self, route: Route, cause: object) -> None:
        if self.observer is not None:
            self._record(Changed, route.describe(cause))

    def _record(self, kind: type[Record], fields: tuple[object, ...]) -> None:
        if self.observer is not None:
            self.observer(kind(*fields, tick=self.tick))

    def whereabouts(self) -> str:
        return f"{super().whereabouts()}, at tick {self.tick}"
