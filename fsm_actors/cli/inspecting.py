"""`--inspect`: the inspector beside a command's run or replay."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable

import click
import trio

from ..simulation.replays import Replay, ReplayResult
from ..simulation.runs import Outcome, Run
from ..simulation.signals import run_interruptible
from ..world.world import World

_SECONDS_PER_LOOK = 0.05
_ROWS_FOR_A_PLOT = 2000

inspect_option = click.option(
    "--inspect", is_flag=True, help="Watch and steer it in a browser, in real time."
)


def carry_out(job: Run, inspect: bool) -> Outcome:
    async def inspected(interrupt: trio.CancelScope) -> Outcome:
        job.realtime = True
        job.companions.append(functools.partial(_accompany, interrupt=interrupt))
        return await job.attempt(interrupt)

    job.most_rows = _ROWS_FOR_A_PLOT
    if inspect:
        from .. import inspector  # noqa: F401  (a missing extra shows before any file is written)
    return run_interruptible(inspected if inspect else job.attempt)


@contextlib.asynccontextmanager
async def _accompany(world: World, interrupt: trio.CancelScope) -> AsyncIterator[None]:
    from ..inspector.serving import serve_subject, show_crash
    from ..inspector.subject import Subject

    async def wait_until(condition: Callable[[], bool]) -> None:
        # The run itself is inside `interrupt`, and a scope can be entered only once.
        while not (condition() or interrupt.cancel_called):
            await trio.sleep(_SECONDS_PER_LOOK)

    subject = Subject(world)
    async with serve_subject(subject) as address:
        click.echo(f"Inspector: {address}\nThe run starts when you open it.", err=True)
        await wait_until(lambda: subject.last_seen is not None)
        try:
            yield
        except (Exception, trio.Cancelled) as error:
            if subject.crash is None and isinstance(error, Exception):  # of a metric, say
                world.pause()
                subject.fail(error)
            await show_crash(subject, lambda: interrupt.cancel_called)
            raise
        subject.commands = ()
        subject.notice = "The run has ended. Close this page, or press Ctrl-C, for its summary."
        await wait_until(lambda: not subject.is_watched)


async def inspect_replay(
    reopen: Callable[[], contextlib.AbstractAsyncContextManager[Replay]],
    start_at: int,
    interrupt: trio.CancelScope,
) -> ReplayResult:
    from ..inspector.playback import Playback
    from ..inspector.serving import serve_subject

    playback = Playback(reopen, start_at)
    async with trio.open_nursery() as nursery:
        await nursery.start(playback.run, name="fsm_actors playback")
        async with serve_subject(playback) as address:
            click.echo(f"Inspector: {address}\nCtrl-C ends it.", err=True)
            with interrupt:
                await trio.sleep_forever()
        outcome = await playback.finish()
        nursery.cancel_scope.cancel()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
