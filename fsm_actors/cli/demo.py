"""`fsm-actors demo`."""

import contextlib
import json
import time
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import click
from rich.console import Console
from rich.live import Live

from ..demo import arena
from ..demo.summary import StateTimer
from ..simulation.runs import Run, RunResult
from ..simulation.scenarios import load_scenario
from ..world.world import World
from .battlefield import draw_battlefield
from .inspecting import carry_out
from .problems import explained, report
from .running import (
    print_facts,
    print_table,
    progress_bar,
    run_facts,
    run_options,
    terminal,
    wants_rows,
)

_FRAME_TIME = 1 / 30


@click.command()
@click.option(
    "--actors", type=click.IntRange(min=1), help="Fighters in both teams together.  [default: 40]"
)
@run_options
def demo(actors: int | None, inspect: bool, as_json: bool, **options: Any) -> None:
    """Run a battle between two teams of fighters.

    It lasts for --ticks, or else until a team is beaten. --realtime draws it in the terminal.
    Ctrl-C ends it with the summary so far.
    """
    scenario = load_scenario(arena)
    if options["ticks"] is not None:
        scenario = attrs.evolve(scenario, should_stop=None)
    timer = StateTimer()

    def show(world: World, done: int) -> None:
        timer.begin(world)
        display(world, done)

    job = Run(
        scenario=scenario,
        params={} if actors is None else {"actors": actors},
        measured=wants_rows(options),
        observer=timer.observe,
        show=show,
        **options,
    )
    with explained(), _display(job, inspect) as display:
        result, failures = carry_out(job, inspect)
    _summarize(result, timer, as_json)
    report(failures)


def _summarize(result: RunResult, timer: StateTimer, as_json: bool) -> None:
    seconds = {
        state: round(ticks / arena.TICK_RATE, 3)
        for state, ticks in timer.ticks(result.ticks).items()
    }
    if as_json:
        names = ("seed", "ticks", "digest", "ticks_per_second", "interrupted")
        own = {"survivors": result.values, "seconds_in_state": seconds}
        click.echo(json.dumps({n: getattr(result, n) for n in names} | result.params | own))
        return
    total = sum(seconds.values()) or 1
    print_table(
        ["Time per state", "Seconds", "Share"],
        ([state, f"{spent:,.1f}", f"{spent / total:.0%}"] for state, spent in seconds.items()),
    )
    alive = ", ".join(f"{count} {team}" for team, count in result.values.items())
    print_facts(
        {"Survivors": f"{alive}, of {result.params['actors']} fighters"} | run_facts(result)
    )


@contextlib.contextmanager
def _display(job: Run, inspect: bool) -> Iterator[Callable[[World, int], None]]:
    # The picture takes the whole screen, and would hide the inspector's address.
    if job.realtime and not inspect and (screen := terminal()):
        with Live(console=screen, auto_refresh=False, screen=True) as live:
            yield _Camera(live, screen)
    else:
        with progress_bar("ticks") as update:
            yield lambda world, done: update(done, job.length)


class _Camera:
    def __init__(self, live: Live, screen: Console) -> None:
        self._live, self._screen = live, screen
        self._next_frame = 0.0

    def __call__(self, world: World, done: int) -> None:
        if (began := time.monotonic()) >= self._next_frame:
            self._live.update(draw_battlefield(world, self._screen.size), refresh=True)
            # Drawing gets a third of the time at most, so that a slow terminal costs only frames.
            self._next_frame = began + max(_FRAME_TIME, 3 * (time.monotonic() - began))
