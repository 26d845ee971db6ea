"""The host of a machine that runs alone. It keeps the time, and runs one step at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..chart.ids import ActorId
from . import failures, steps
from .instance import Instance
from .randomness import Stream
from .records import Changed, Crashed, DeadLetter, Record, Stopped

if TYPE_CHECKING:
    from ..chart.plan import Plan
    from ..chart.routes import Route
    from .host import WorldLink


class Solo:
    id = ActorId(1)  # It draws what the first actor of a world with its seed would.

    def __init__(
        self, plan: Plan, data: object, seed: int, observer: Callable[[Record], object] | None
    ) -> None:
        self.seed = seed
        self.observer = observer
        self.instance = Instance(plan, self, None, Stream.seeded(seed, self.id))
        self.instance.reset(plan.make_data(data))
        self.tick = 0
        self.busy = False
        self._waiting: deque[tuple[Callable[..., None], tuple[object, ...]]] = deque()
        # Time is counted in runs of equal steps, because summing them would drift.
        self._run_start = self._dt = self._run_length = 0.0

    def __getstate__(self) -> dict[str, Any]:
        if self.busy:
            raise RuntimeError("A machine cannot be copied from its hooks. Copy it from the loop.")
        return vars(self)

    def join(self, world: WorldLink) -> None:
        """Let its hooks use a stand-in for a world."""
        self.instance.world = world

    # Time.

    @property
    def timing(self) -> list[float]:
        return [self.instance.now, self._run_start, self._dt, int(self._run_length)]

    def set_timing(self, tick: int, timing: Sequence[float]) -> None:
        self.tick = tick
        self.instance.now, self._run_start, self._dt, self._run_length = timing

    def skip(self, ticks: int) -> None:
        """Count ticks like the last one as done, where they would do nothing."""
        self._run_length += ticks
        self.tick += ticks

    # Steps.

    def update(self, dt: float) -> None:
        self.run(self._tick, dt)

    def send(self, event: object) -> None:
        self.run(self._handle, event)

    def run(self, step: Callable[..., None], *arguments: object) -> None:
        """Call `step(instance, *arguments)` now or, from a hook, after the step in progress."""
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
        machine = self.instance
        had_ended = machine.reason is not None
        try:
            if machine.pending:  # left by a step that failed
                steps.settle(machine)
            step(machine, *arguments)
        except BaseException as error:
            failures.annotate(machine, error)
            if machine.in_transition or machine.reason:
                failures.abort(machine, error)
            failures.forget_step(machine)
            if isinstance(error, Exception):
                self.report(Crashed, error)
            raise
        finally:
            if machine.reason and not had_ended:
                for letter in machine.take_postponed():
                    self.report(DeadLetter, letter.event)
                self.report(Stopped, machine.reason)

    def _handle(self, machine: Instance, event: object) -> None:
        if machine.alive:
            steps.handle(machine, event)
        else:
            self.report(DeadLetter, event)

    def _tick(self, machine: Instance, dt: float) -> None:
        if not machine.alive:
            return
        if dt != self._dt:
            self._run_start, self._dt, self._run_length = machine.now, dt, 0
        self._run_length += 1
        self.tick += 1
        # Dividing by the rate gives the very floats that a world's clock does.
        now = self._run_start + (self._run_length / (1 / dt) if dt else 0)
        steps.tick(machine, now, dt)

    # What the machine asks of its host.

    def report(self, kind: type[Record], *fields: object) -> None:
        if self.observer is not None:
            self.observer(kind(*fields, tick=self.tick))

    def moved(self, route: Route, cause: object) -> None:
        if self.observer is not None:
            self.report(Changed, *route.describe(cause))

    def check_data(self) -> None:
        """Nobody else sees a lone machine's data, so it may hold anything."""

    def whereabouts(self) -> str:
        return f"a machine of chart {self.instance.plan.name!r}, at tick {self.tick}"
