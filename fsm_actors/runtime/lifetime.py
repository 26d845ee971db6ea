"""Opening and closing a world, and what comes out when it fails."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from typing import Any

import trio

from ..chart.chart import Chart
from ..errors import ActorStopped, WorldClosed
from ..machine.records import Record
from ..storage.errors import reading
from ..storage.files import Document, FilePath, Migrate, read_save, to_json
from .collector import collector_paused
from .conductor import conduct
from .options import OnError, check_wrap, make_options
from .recording import Recording
from .runtime import Runtime
from .saving import KIND as SAVE
from .saving import Cast, populate, read_settings
from .world import World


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
) -> AsyncIterator[World]:
    """Run a world for the length of an `async with` block.

    `tick_rate` is 60 by default. `max_lag` is how many seconds of missed ticks are made up; by
    default, all. `actors_per_task` affects only speed. `mailbox` bounds each actor's waiting
    outside events. `wrap` is the `(width, height)` of a torus. `observer` is called with every
    record, between ticks.

    `restore` carries on from a save, with its seed, tick rate and wrap. It needs the actors'
    `charts`, and any `classes` that their code does not mention; `migrate` may first change the
    file's contents. `record` logs all outside input, for a replay. `metadata` is JSON-ready data
    that goes into saves and recordings.

    Leaving the block handles the accepted input and runs the exit hooks, also when cancelled.
    Under `on_error="raise"`, the default, failing hooks cancel the block and come out in one
    `ExceptionGroup`. The block's own error comes out as it is.
    """
    given = {"tick_rate": tick_rate, "seed": seed, "wrap": check_wrap(wrap), "on_error": on_error}
    settings: Document = {name: value for name, value in given.items() if value is not None}
    own: Document = {
        "max_lag": max_lag,
        "actors_per_task": actors_per_task,
        "mailbox": mailbox,
        "observer": observer,
    }
    if restore is None:
        runtime = Runtime(make_options(**settings | own), paused)
    else:
        with collector_paused():
            document = read_save(restore, SAVE, migrate)
        runtime = restored(
            os.fspath(restore), document, Cast(charts, classes), settings | own, paused
        )
    runtime.metadata |= json.loads(to_json(dict(metadata or {})))
    if record is not None:
        if restore is not None and os.path.realpath(record) == os.path.realpath(restore):
            raise ValueError("record would overwrite the save. Choose another file.")
        runtime.recording = Recording(runtime, record)
    async with running(runtime) as world:
        yield world


def restored(
    place: str,
    document: Document,
    cast: Cast,
    options: Document,
    paused: bool,
    runs_tasks: bool = True,
) -> Runtime:
    with reading(place):
        saved = read_settings(cast, document["world"])
    for name in ("seed", "tick_rate", "wrap"):
        if options.get(name, saved[name]) != saved[name]:
            raise ValueError(
                f"{name} is {options[name]!r}, but {place} has {saved[name]!r}. Leave {name} out."
            )
    runtime = Runtime(make_options(**saved | options), paused)
    runtime.runs_tasks = runs_tasks
    with reading(place):
        runtime.metadata = dict(document["metadata"])
        populate(runtime, document, cast)
    return runtime


@contextlib.asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[World]:
    runtime.clock.begin_at(runtime.clock.tick)  # the time that a restore took is not a stall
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
            runtime.close()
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
    return hook_failures(errors)


def hook_failures(errors: Sequence[BaseException]) -> BaseException:
    return BaseExceptionGroup("A hook failed, which ended the world", errors)


def _leaves(error: BaseException | None) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _leaves(inner)]
    return [] if error is None else [error]
