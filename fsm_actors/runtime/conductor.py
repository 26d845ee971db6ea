"""The clock's task. It alternates rounds of outside input with ticks, one at a time.

Actors run in any order within a tick or a round, because all that they do to each other is held
back until it is over. Only then are records handed out and waiting tasks woken.
"""

from __future__ import annotations

import math
import time
from collections import Counter

import trio

from .generations import next_generation
from .inbox import Command
from .runtime import Runtime

_LONGEST_RUN_OF_SENDS = 64


async def conduct(runtime: Runtime) -> None:
    # Shielded, so that even a cancelled world ends between ticks and runs its exit hooks.
    with trio.CancelScope(shield=True):
        async with trio.open_nursery() as runtime.nursery:
            try:
                _resume_restored(runtime)
                await _alternate(runtime)
            finally:
                _shut_down(runtime)
                runtime.nursery.cancel_scope.cancel()


def _resume_restored(runtime: Runtime) -> None:
    for actor in runtime.actors.values():
        if actor.machine.alive:
            runtime.workers.take_on(actor)


async def _alternate(runtime: Runtime) -> None:
    clock, inbox = runtime.clock, runtime.inbox
    while not runtime.errors and not runtime.suspended:
        if runtime.closing and not inbox.pending and clock.tick >= clock.due():
            return
        clock.drop_excess()
        target = clock.due() if runtime.closing else clock.target()
        runtime.skip_idle_ticks(target)
        if inbox.pending and clock.tick >= min(inbox.not_before, target):
            await _handle_input(runtime)
        elif clock.tick < target:
            await _run_tick(runtime)
        elif not _anyone_to_wake(runtime):
            await _rest(runtime)
            continue
        if _anyone_to_wake(runtime) and not runtime.errors:
            runtime.waiters.wake_ready()
            while runtime.waiters.resuming:
                await trio.lowlevel.checkpoint()


async def _handle_input(runtime: Runtime) -> None:
    # A task in a run of `await ref.send` gets to call `wait_for` before its events are handled.
    for _ in range(_LONGEST_RUN_OF_SENDS):
        if not runtime.inbox.sending or runtime.clock.target() > runtime.clock.tick:
            break
        await trio.lowlevel.checkpoint()
    if runtime.suspended:
        return
    batch = runtime.inbox.take()
    if runtime.recording is not None:
        runtime.recording.note_input(batch)
    _begin(runtime)
    if runtime.inbox.sending:
        await trio.lowlevel.checkpoint()
    await runtime.workers.run_inputs(batch)
    await _start_newborn(runtime)
    runtime.inbox.finish()
    _end(runtime)


async def _run_tick(runtime: Runtime) -> None:
    began = time.perf_counter()
    number = runtime.clock.tick + 1
    runtime.clock.start(number)
    _begin(runtime)
    runtime.board.publish()
    await runtime.workers.run_tick(number, runtime.post.collect(number))
    runtime.board.publish()
    runtime.clock.tick = number
    await _start_newborn(runtime)
    _end(runtime)
    for callback in tuple(runtime.after_tick):
        callback()
    runtime.tick_time = time.perf_counter() - began


async def _start_newborn(runtime: Runtime) -> None:
    if not runtime.newborn:
        return
    chain_sizes: Counter[object] = Counter()
    while runtime.newborn:
        await runtime.workers.run_inputs(next_generation(runtime, chain_sizes))


def _begin(runtime: Runtime) -> None:
    runtime.working = True
    runtime.journal.begin()


def _end(runtime: Runtime) -> None:
    runtime.working = False
    runtime.journal.flush(runtime.fail)


def _anyone_to_wake(runtime: Runtime) -> bool:
    runtime.waiters.resolve_reached(runtime.inbox.done, runtime.clock)
    return bool(runtime.waiters.ready)


async def _rest(runtime: Runtime) -> None:
    clock = runtime.clock
    # Under max_lag it looks at every tick, as a long sleep could not be told from a stall.
    needed = runtime.next_needed_tick() if clock.max_lag is None else clock.tick + 1
    clock.caught_up = True
    runtime.wakeup = trio.Event()
    with trio.move_on_at(math.inf if clock.paused or needed is None else clock.time_of(needed)):
        await runtime.wakeup.wait()
    runtime.wakeup = None


def _shut_down(runtime: Runtime) -> None:
    runtime.closing = True
    if runtime.recording is not None:
        runtime.recording.close()
    if runtime.errors:
        # Askers get their own answers. The rest of the block is cancelled, not told one by one.
        runtime.waiters.wake_answered_asks()
        runtime.body.cancel()
    _begin(runtime)
    runtime.in_hook = True
    try:
        if runtime.suspended:
            runtime.post.outbox.clear()
            for actor in list(runtime.actors.values()):
                actor.suspend()
        # Exit hooks may spawn, and those actors never start.
        while runtime.actors:
            for _, actor in sorted(runtime.actors.items()):
                actor.stop("closed", runtime.clock.now)
        for item in runtime.inbox.take():
            if item.command is Command.EVENT:
                item.actor.take_input(item, runtime.clock.now)
        runtime.post.close()
    finally:
        runtime.in_hook = False
        _end(runtime)
        runtime.journal.close()
        runtime.waiters.close()
