"""`StateMachine`: a chart that runs alone, in any loop."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic

from ..chart.chart import Chart, Data, freeze
from ..chart.events import check_event
from ..errors import check_number
from . import failures, steps
from .instance import Instance
from .randomness import Stream, choose_seed
from .records import Changed, Crashed, DeadLetter, Record, Stopped, check_observer

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..chart.routes import Route


class StateMachine(Generic[Data]):
    """One object's running chart and data: synchronous, and with no need of Trio or a world.

    An error from a hook comes out of the call that ran it. If it broke off a transition, the
    machine stops; otherwise it can carry on. `observer` is called with each record at once.
    """

    def __init__(
        self,
        chart: Chart[Data],
        data: Data | None = None,
        *,
        seed: int | None = None,
        observer: Callable[[Record], object] | None = None,
    ) -> None:
        plan = freeze(chart)
        self._seed = choose_seed(seed)
        self._host = _LoneHost(plan.name, observer)
        # It draws what the first actor of a world with this seed would.
        self._machine = Instance(plan, self._host, None, Stream(self._seed, 1))
        self._machine.reset(plan.make_data(data))
        self._busy = False
        self._waiting: deque[Callable[[], None]] = deque()
        # Time is counted in runs of equal steps, because summing them would drift.
        self._run_start = self._dt = 0.0
        self._run_length = 0

    def __repr__(self) -> str:
        return f"<StateMachine {self._machine.plan.name!r} in {self.active}>"

    @property
    def state(self) -> Key | None:
        """The active leaf, or the one it ended in: the first under parallel regions."""
        return self._machine.config.state

    @property
    def active(self) -> tuple[Key, ...]:
        """All active states, each parent before its children."""
        return self._machine.config.active

    @property
    def data(self) -> Data:
        """The data that hooks know as `me.data`."""
        data: Data = self._machine.me.data
        return data

    @property
    def alive(self) -> bool:
        """Whether it has started and not yet ended."""
        return self._machine.alive

    @property
    def seed(self) -> int:
        """The seed it was given, or the one it chose."""
        return self._seed

    def start(self) -> None:
        """Enter the initial state."""
        if self._machine.alive or self._machine.reason:
            raise RuntimeError(f"{self!r} can be started only once. Make a new StateMachine.")
        self._run(lambda: steps.start(self._machine))

    def update(self, dt: float) -> None:
        """Run one tick of `dt` seconds. Does nothing once the machine has ended."""
        dt = check_number(dt, "dt")
        self._check_started("update")
        if self._busy:
            raise RuntimeError(f"update was called from a hook of {self!r}. Call it from the loop.")
        self._run(lambda: self._tick(dt))

    def send(self, event: object) -> None:
        """Handle `event` now or, from a hook, after the step. Once ended, it is a dead letter."""
        check_event(event)
        self._check_started("send")
        self._run(lambda: self._handle(event))

    def change_state(self, key: Key) -> None:
        """Go to `key`, running exit and enter hooks. Does nothing once the machine has ended."""
        target = self._machine.plan.find(key)
        self._check_started("change_state")
        self._run(lambda: steps.change_state(self._machine, target))

    def stop(self) -> None:
        """Run the exit hooks and end. May be repeated."""
        self._run(lambda: steps.stop(self._machine, "stopped"))

    def _check_started(self, method: str) -> None:
        if not self._machine.alive and not self._machine.reason:
            raise RuntimeError(f"{self!r} has not started. Call start() before {method}().")

    def _handle(self, event: object) -> None:
        if self._machine.alive:
            steps.handle(self._machine, event)
        else:
            self._host.report(DeadLetter, event)

    def _tick(self, dt: float) -> None:
        machine = self._machine
        if not machine.alive:
            return
        if dt != self._dt:
            self._run_start, self._dt, self._run_length = machine.now, dt, 0
        self._run_length += 1
        self._host.tick += 1
        # Dividing by the rate gives the very floats that a world's clock does.
        now = self._run_start + (self._run_length / (1 / dt) if dt else 0)
        steps.tick(machine, now, dt)

    def _run(self, step: Callable[[], None]) -> None:
        self._waiting.append(step)
        if self._busy:
            return
        self._busy = True
        try:
            while self._waiting:
                self._run_one(self._waiting.popleft())
        finally:
            self._busy = False

    def _run_one(self, step: Callable[[], None]) -> None:
        machine = self._machine
        had_ended = machine.reason is not None
        try:
            if machine.pending:  # left by a step that failed
                steps.settle(machine)
            step()
        except BaseException as error:
            failures.annotate(machine, error)
            if machine.in_transition or machine.reason:
                failures.abort(machine, error)
            failures.forget_step(machine)
            if isinstance(error, Exception):
                self._host.report(Crashed, error)
            raise
        finally:
            if machine.reason and not had_ended:
                for letter in machine.take_postponed():
                    self._host.report(DeadLetter, letter.event)
                self._host.report(Stopped, machine.reason)


class _LoneHost:
    def __init__(self, chart: str, observer: Callable[[Record], object] | None) -> None:
        self.chart = chart
        self.observer = check_observer(observer)
        self.tick = 0

    def report(self, kind: type[Record], *fields: object) -> None:
        if self.observer is not None:
            self.observer(kind(*fields, tick=self.tick))

    def moved(self, route: Route, cause: object) -> None:
        if self.observer is not None:
            self.report(Changed, *route.describe(cause))

    def check_data(self) -> None:
        """Nobody else sees a lone machine's data, so it may hold anything."""

    def whereabouts(self) -> str:
        return f"a machine of chart {self.chart!r}, at tick {self.tick}"
