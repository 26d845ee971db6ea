"""What runs beside a command's world: the inspector for `--inspect`, a watcher for `--watch`."""

import contextlib
import functools
import sys
from collections.abc import AsyncIterator, Callable
from typing import Any

import attrs
import click
import trio

from ..engine.reloading import ReloadReport, Updates, updates_in
from ..errors import ReloadError
from ..simulation.replays import Replay, ReplayResult
from ..simulation.runs import Outcome, Run
from ..simulation.scenarios import load_scenario, module_name
from ..simulation.signals import run_interruptible
from ..simulation.starting import plan_start, rehearse
from ..watching.watcher import Charts, Watcher, refused_edits
from ..world.world import World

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
    """Runs `job`, under the inspector if `inspect`.

    With `remake`, the inspector can restart the scenario at `path` with other `settings`.
    """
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


def add_watcher(job: Run, path: str) -> None:
    """Makes `job` run in real time, and reload its charts when the scenario's files are saved."""
    if job.workers is not None or job.scheduler is not None:
        raise ValueError("--watch needs a world in one process. Leave out workers and scheduler.")
    module, seed = module_name(path), job.seed

    async def find(_: object) -> tuple[Charts, Updates]:
        scenario = attrs.evolve(load_scenario(sys.modules[module]), name=job.scenario.name)
        start = plan_start(scenario, job.params, job.origin(), {"seed": seed})
        # An edit that makes actors crash as they start is a broken one, whatever the policy.
        options: dict[str, Any] = start.options | {"seed": start.first_seed, "on_error": "raise"}
        found = await rehearse(scenario, start.params, options)
        return found.charts, updates_in(options.get("space"))

    @contextlib.asynccontextmanager
    async def accompany(world: World, _: object) -> AsyncIterator[None]:
        def report(outcome: ReloadReport | ReloadError) -> None:
            color = "red" if isinstance(outcome, ReloadError) else None
            click.secho(f"Tick {world.tick}: {outcome}", err=True, fg=color)

        nonlocal seed
        seed = None if job.resume else world.seed
        refused_edits.clear()  # Forget the errors of the run before a restart.
        names = await watcher.begin()
        click.echo(f"Watching the files of {', '.join(sorted(names))}. Ctrl-C ends it.", err=True)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watcher.run, world, None, report)
            yield
            nursery.cancel_scope.cancel()

    # The run goes on calling the first versions of the metrics, which must know the new classes.
    watcher = Watcher([module], find, rebinds_originals=True)
    job.realtime = job.endless = True
    job.companions.append(accompany)
