"""Opening and closing a world, and what comes out when it fails."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

import trio

from ..machine.callables import check_observer
from ..machine.errors import ActorStopped, WorldClosed, check_count, check_number
from ..machine.randomness import choose_seed
from ..machine.records import Record
from .conductor import conduct
from .options import OnError, Options, check_on_error, check_wrap
from .runtime import Runtime
from .world import World


@contextlib.asynccontextmanager
async def open_world(
    *,
    tick_rate: float = 60,
    seed: int | None = None,
    paused: bool = False,
    max_lag: float | None = None,
    actors_per_task: int = 1,
    mailbox: int = 256,
    wrap: Sequence[float] | None = None,
    on_error: OnError = "raise",
    observer: Callable[[Record], object] | None = None,
) -> AsyncIterator[World]:
    """Run a world for the length of an `async with` block.

    `max_lag` is how many seconds of missed ticks are made up; by default, all. `actors_per_task`
    affects only speed. `mailbox` bounds each actor's waiting outside events. `wrap` is the
    `(width, height)` of a torus. `observer` is called with every record, between ticks.

    Leaving the block handles the accepted input and runs the exit hooks, also when cancelled.
    Under `on_error="raise"`, failing hooks cancel the block and come out in one `ExceptionGroup`.
    The block's own error comes out as it is.
    """
    options = Options(
        tick_rate=check_number(tick_rate, "tick_rate", positive=True),
        seed=choose_seed(seed),
        max_lag=None if max_lag is None else check_number(max_lag, "max_lag"),
        actors_per_task=check_count(actors_per_task, "actors_per_task", least=1),
        mailbox=check_count(mailbox, "mailbox", least=1),
        wrap=check_wrap(wrap),
        on_error=check_on_error(on_error),
        observer=check_observer(observer),
    )
    runtime = Runtime(options, paused)
    from_block: BaseException | None = None
    from_tasks: BaseException | None = None
    try:
        async with trio.open_nursery() as clock_nursery:
            clock_nursery.start_soon(conduct, runtime, name="fsm_actors clock")
            try:
                with runtime.body:
                    yield World(runtime)
            except BaseException as error:  # held back, or the nursery would wrap it
                from_block = error
            runtime.current_tick()
            runtime.clock.pause()
            runtime.closing = True
            runtime.nudge()
    except BaseException as error:
        from_tasks = error
    if (outcome := _outcome(runtime, from_block, from_tasks)) is not None:
        raise outcome


def _outcome(
    runtime: Runtime, from_block: BaseException | None, from_tasks: BaseException | None
) -> BaseException | None:
    crashes = [error for _, error in sorted(runtime.errors, key=lambda entry: entry[0])]
    # Interrupts, mostly: a Ctrl-C lands in whichever task is running.
    fatal = [error for error in _leaves(from_tasks) if not isinstance(error, trio.Cancelled)]
    if not crashes and not fatal:
        return from_tasks if from_block is None else from_block

    consequences = (trio.Cancelled, ActorStopped, WorldClosed)
    own = [error for error in _leaves(from_block) if not isinstance(error, consequences)]
    seen = {id(leaf) for error in crashes for leaf in _leaves(error)}
    errors = [*crashes, *fatal, *(error for error in own if id(error) not in seen)]
    if not crashes and len(errors) == 1:
        return errors[0]
    return BaseExceptionGroup("A hook failed, which ended the world", errors)


def _leaves(error: BaseException | None) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _leaves(inner)]
    return [] if error is None else [error]
