"""`--watch`: reloads a run's charts as their files are saved."""

import contextlib
import sys
from collections.abc import AsyncIterator
from typing import Any

import attrs
import click
import trio

from ..engine.reloading import ReloadReport, Updates, updates_in
from ..errors import ReloadError
from ..simulation.runs import Run
from ..simulation.scenarios import load_scenario, module_name
from ..simulation.starting import plan_start, rehearse
from ..watching.watcher import Charts, Watcher, refused_edits
from ..world.world import World


def add_watcher(job: Run, path: str) -> None:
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
        refused_edits.clear()  # of the run before a restart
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
