"""A driver with no event loop. The world moves on only inside a call, in the caller's thread.

Its async methods never suspend, so that code written for `World`, such as a scenario's async
`setup`, can be run to its end by `complete`.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NoReturn, TypeVar, cast

from ..engine.engine import Engine, Job, Phase, Work
from ..errors import NoReply, label
from ..interrupts import Uninterrupted
from ..kernel.inbox import Input
from ..kernel.outside import Ask, Waiter
from .driver import Driver

if TYPE_CHECKING:
    from ..chart.plan import Node
    from ..kernel.actor import Actor
    from ..kernel.scheduler import Batch

Result = TypeVar("Result")

_NEEDS_A_LOOP = (
    "A Simulation runs no event loop, so its setup can await only the world and its refs. "
    "Set the world up inside open_world, and use Simulation.from_world."
)
_MOST_NOTES = 5


def complete(awaitable: Awaitable[Result]) -> Result:
    """Run an awaitable that never suspends, and return its result."""
    steps = awaitable.__await__()
    try:
        next(steps)
    except StopIteration as end:
        return cast(Result, end.value)
    except RuntimeError as error:
        # What Trio and asyncio say where neither is running.
        if "async context" in str(error) or "event loop" in str(error):
            error.add_note(_NEEDS_A_LOOP)
        raise
    steps.close()
    raise RuntimeError(_NEEDS_A_LOOP)


def _task_refusal(actor: Actor) -> Exception:
    return RuntimeError(
        f"The {actor} uses me.start_task, but a Simulation runs no event loop. "
        "Run it in open_world, or use me.schedule."
    )


class SyncDriver(Driver):
    def __init__(
        self, engine: Engine, on_task: Callable[[Actor], Exception | None] = _task_refusal
    ) -> None:
        """No task can run. If a hook starts one, `on_task` may return an error to end the world."""
        super().__init__(engine)
        self._on_task = on_task
        self._guard = Uninterrupted()

    def why_closed(self) -> str:
        return (
            "Make a new Simulation. To keep a warm-up from an error or a close, step a fork of it."
        )

    # Moving on.

    def perform(self, batch: Batch, job: Job) -> None:
        self.engine.perform(batch, job)
        if requests := self.engine.task_requests:
            for request in requests:
                # Fail the world, as an error in the hook would be swallowed by on_error="stop".
                if (error := self._on_task(request.actor)) is not None:
                    self.engine.fail(error, request.actor.id)
            requests.clear()

    def settle_now(self) -> None:
        if self.engine.inbox.pending:
            with self.uninterrupted():
                while self.engine.inbox.pending:
                    self._run(self.handle_input())

    def finish_now(self, work: Work) -> None:
        with self.uninterrupted():
            self._run(work)

    def step_now(self, ticks: int) -> None:
        engine, time = self.engine, self.engine.time
        with self._guard:
            self.settle_now()
            goal = time.tick + ticks
            while time.tick < goal:
                self._guard.pass_on()
                engine.skip_idle_ticks(goal)
                if time.tick < goal:
                    self._run(self.tick())
                    self.settle_now()  # An observer may have sent something.

    def uninterrupted(self) -> Uninterrupted:
        return self._guard

    def ask_now(self, actor: Actor, event: object) -> object:
        self.send_now(Input(actor, event=event, ask=(ask := Ask(event))))
        if not ask.resolved:
            raise NoReply(
                f"The {actor} has postponed {event!r}, and no time passes in an ask. It will still "
                "handle the event, in a later step, but its reply will be lost."
            )
        return ask.result()

    def send_now(self, item: Input) -> None:
        self.accept(item)
        self.settle_now()

    def digest(self) -> str:
        self.settle_now()
        return super().digest()

    def _run(self, work: Work) -> None:
        self.check_can_move_on("A Simulation")
        try:
            for jobs in work:
                for batch, job in jobs.items():
                    self.perform(batch, job)
        except BaseException:  # Hooks' errors are collected. This one broke off the tick.
            self._shut_down()
            raise
        if self.engine.errors or self.engine.closing:
            self.close()

    # The async versions, for `World` and `ActorRef`.

    async def send(self, item: Input) -> None:
        if not self.engine.inbox.has_room(item.actor):
            self.settle_now()
        self.accept(item)

    async def ask(self, actor: Actor, event: object) -> object:
        return self.ask_now(actor, event)

    async def wait_for(self, actor: Actor, goal: Node | None) -> None:
        waiter = Waiter()
        if actor.has_reached(goal):
            waiter.resolve()
        actor.add_waiter(waiter, goal)
        try:
            self.settle_now()
        finally:
            actor.remove_waiter(waiter)
        if not waiter.resolved:
            wish = "stop" if goal is None else f"reach {label(goal.key)}"
            raise RuntimeError(
                f"Waiting for {actor} to {wish} would never end, as a Simulation ticks only when "
                "it is stepped. Step it first."
            )
        waiter.result()

    async def settle(self) -> None:
        self.settle_now()

    async def step(self, ticks: int) -> None:
        self.step_now(ticks)

    async def wait_until(self, tick: int) -> None:
        if tick > self.engine.time.tick:
            _no_clock()
        self.settle_now()

    async def check_cancelled(self) -> None:
        """With no event loop, nothing can be cancelled."""

    async def let_others_run(self) -> None:
        """With no event loop, there are no other tasks."""

    def pause(self) -> None:
        """A world with no clock is always paused."""

    def resume(self) -> None:
        _no_clock()

    def set_speed(self, speed: float) -> None:
        _no_clock()

    # The end.

    def abandon(self) -> None:
        self.engine.abandon()
        self.close()

    def close(self) -> None:
        """Close the world, and raise the error that ended it, if any. May be repeated."""
        if self.engine.phase is Phase.CLOSED:
            return
        with self.uninterrupted():
            self._shut_down()
        if failures := self.engine.failures():
            first, *others = failures
            for other in others[:_MOST_NOTES]:
                first.add_note(" ".join([f"Also: {other!r}.", *getattr(other, "__notes__", ())]))
            if len(others) > _MOST_NOTES:
                first.add_note(f"And {len(others) - _MOST_NOTES:,} more.")
            raise first

    def _shut_down(self) -> None:
        self.engine.begin_closing()
        self.end_recording()
        self.engine.close()


def _no_clock() -> NoReturn:
    raise RuntimeError(
        "A Simulation has no clock, and ticks only when it is stepped. "
        "To run in real time, use open_world."
    )
