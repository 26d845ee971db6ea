"""`--inspect`: the inspector beside a command's run or replay."""

import contextlib
import functools
from collections.abc import Callable

import click
import trio

from ..simulation.replays import Replay, ReplayResult
from ..simulation.runs import Outcome, Run
from ..simulation.signals import run_interruptible

_ROWS_FOR_A_PLOT = 2000

inspect_option = click.option(
    "--inspect", is_flag=True, help="Watch and steer it in a browser, in real time."
)


def carry_out(
    job: Run,
    inspect: bool,
    path: str = "",
    settings: dict[str, str] | None = None,
    remake: Callable[..., Run] | None = None,
) -> Outcome:
    """With `remake`, the inspector can restart the scenario at `path` with other `settings`."""
    job.most_rows = _ROWS_FOR_A_PLOT
    if not inspect:
        return run_interruptible(job.attempt)
    from ..inspector.playground import Playground

    say = functools.partial(click.echo, err=True)
    return run_interruptible(Playground(job, say, path, settings or {}, remake).play)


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
