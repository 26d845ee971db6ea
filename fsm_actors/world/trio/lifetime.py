"""Opening and closing a world, and what comes out when it fails or is interrupted."""

from __future__ import annotations

import contextlib
import functools
import signal
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any

import trio

from ...chart.chart import Chart
from ...engine.engine import Engine
from ...errors import ActorStopped, WorldClosed
from ...interrupts import DeferredInterrupts
from ...kernel.options import OnError
from ...kernel.records import Record
from ...values.files import FilePath, Migrate
from ..opening import prepare
from ..world import World
from .driver import TrioDriver

if TYPE_CHECKING:
    from ...maps import Space

_ROOT = __name__.partition(".")[0]
_DELICATE = tuple(f"{_ROOT}.{name}." for name in ("kernel", "engine", "world", "rooms"))


@contextlib.asynccontextmanager
async def open_world(
    *,
    tick_rate: float | None = None,
    seed: int | None = None,
    paused: bool = False,
    max_lag: float | None = None,
    actors_per_task: int = 1,
    mailbox: int = 256,
    wrap: Sequence[float] | None = None,
    on_error: OnError | None = None,
    observer: Callable[[Record], object] | None = None,
    restore: FilePath | None = None,
    charts: Iterable[Chart[Any]] = (),
    classes: Iterable[type] = (),
    migrate: Migrate | None = None,
    record: FilePath | None = None,
    metadata: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    space: Space | None = None,
    turns: bool | None = None,
    exact: bool | None = None,
    phases: Sequence[str] | None = None,
) -> AsyncIterator[World]:
    """Run a world for the length of an `async with` block.

    `tick_rate` is 60 by default. `seed` decides all chance, and is fresh by default. A `paused`
    world ticks only in `step`. `max_lag` is how many seconds of missed ticks are made up; by
    default, all. `actors_per_task` affects only speed. `mailbox` bounds each actor's waiting
    outside events. `wrap` is the `(width, height)` of a torus. `observer` is called with every
    record, between ticks. `params` are constants, which hooks read as `me.params`.

    `space` is a map, from `fsm_actors.maps`. With `turns`, the actors of a tick act one at a time,
    and each sees what those before it did. With `exact`, timers, rates and scheduled events happen
    at their own moments between the ticks, and mail takes no time. `phases` names the parts of a
    tick, in order, for the transitions that have a `phase`.

    `restore` carries on from a save, with its seed, tick rate, `wrap`, `turns`, `exact` and, unless
    they are given, `phases`. It needs the same `space`, the actors' `charts`, and any `classes`
    that their code does not mention; `migrate` may first change the file's contents. A save that is
    damaged or does not fit raises `SaveError`. `record` logs all outside input, for a replay.
    `metadata` is JSON-ready data that goes into saves and recordings.

    Leaving the block handles the accepted input and runs the exit hooks, also when cancelled. Under
    `on_error="raise"`, the default, failing hooks cancel the block and come out in one
    `ExceptionGroup`; `"stop"` and `Restart()` confine an error to its actor. The block's own error
    comes out as it is.
    """
    options = dict(locals())  # the arguments, since nothing else is assigned yet
    driver = prepare(functools.partial(TrioDriver, paused=options.pop("paused")), **options)
    async with running(driver) as world:
        yield world


@contextlib.asynccontextmanager
async def running(driver: TrioDriver) -> AsyncIterator[World]:
    driver.clock.start()
    from_block: BaseException | None = None
    from_tasks: BaseException | None = None
    try:
        with _guarded_against_interrupts():
            async with trio.open_nursery() as clock_nursery:
                clock_nursery.start_soon(driver.ticker.run, name="fsm_actors clock")
                try:
                    with driver.body:
                        yield World(driver)
                except BaseException as error:  # held back, or the nursery would wrap it
                    from_block = error
                driver.close()
    except BaseException as error:
        from_tasks = error
    if (outcome := _outcome(driver.engine, from_block, from_tasks)) is not None:
        raise outcome


def _outcome(
    engine: Engine, from_block: BaseException | None, from_tasks: BaseException | None
) -> BaseException | None:
    """The exception that is to leave `open_world`, if any."""
    crashes = engine.failures()
    # Mostly a Ctrl-C that came as the world closed, or that broke off a hook.
    fatal = [error for error in _leaves(from_tasks) if not isinstance(error, trio.Cancelled)]
    if not crashes and not fatal:
        return from_tasks if from_block is None else from_block

    consequences = (trio.Cancelled, ActorStopped, WorldClosed)
    own = [error for error in _leaves(from_block) if not isinstance(error, consequences)]
    seen = {id(leaf) for error in crashes for leaf in _leaves(error)}
    errors = [*crashes, *fatal, *(error for error in own if id(error) not in seen)]
    only_interrupts = all(isinstance(error, KeyboardInterrupt) for error in errors)
    if not crashes and (len(errors) == 1 or only_interrupts):
        return errors[0]
    return hook_failures(errors)


def hook_failures(errors: Sequence[BaseException]) -> BaseException:
    return BaseExceptionGroup("A hook failed, which ended the world", errors)


def _leaves(error: BaseException | None) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _leaves(inner)]
    return [] if error is None else [error]


class _Guard:
    """The SIGINT handler that a run's worlds share, since they may close in any order."""

    def __init__(self) -> None:
        self.users = 0
        self.stack = contextlib.ExitStack()


_guard: trio.lowlevel.RunVar[_Guard | None] = trio.lowlevel.RunVar("fsm_actors interrupts", None)


@contextlib.contextmanager
def _guarded_against_interrupts() -> Iterator[None]:
    """Redirect to Trio's main task a Ctrl-C that lands in a world's own code or in a hook."""
    if (guard := _guard.get()) is None:
        _guard.set(guard := _Guard())
    # Trio's handler does that when called from a system task. A user's handler is left alone.
    if not guard.users and is_trios(signal.getsignal(signal.SIGINT)):
        later = trio.lowlevel.current_trio_token().run_sync_soon
        guard.stack.enter_context(DeferredInterrupts(later, _is_delicate))
    guard.users += 1
    try:
        yield
    finally:
        guard.users -= 1
        if not guard.users:
            guard.stack.close()


def is_trios(handler: object) -> bool:
    return str(getattr(handler, "__module__", "")).startswith("trio.")


def _is_delicate(frame: FrameType | None) -> bool:
    while frame is not None and not frame.f_globals.get("__name__", "").startswith(_DELICATE):
        frame = frame.f_back
    return frame is not None
