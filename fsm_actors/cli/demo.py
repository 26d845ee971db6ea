"""`fsm-actors demo`."""

import contextlib
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import click
from rich.console import Group
from rich.live import Live
from rich.panel import Panel
from rich.text import Text

from ..demo import arena
from ..kernel.records import Changed, Record
from ..simulation.runs import Run, RunResult
from ..simulation.scenarios import load_scenario
from ..world.world import World
from .companions import carry_out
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
_GLYPHS: dict[object, str] = {
    "patrol": "o",
    "alert": "!",
    "run": "r",
    "dash": "D",
    "attack": "X",
    "flee": "~",
    "rest": "z",
}
_COLORS = dict(zip(arena.TEAMS, ("bright_red", "bright_blue"), strict=True))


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


class StateTimer:
    """Adds up the time in each state, as the sum of exit ticks minus the sum of entry ticks."""

    def __init__(self) -> None:
        self._ticks: Counter[object] = Counter()
        self._inside: Counter[object] = Counter()
        self._timing = False

    def begin(self, world: World) -> None:
        if not self._timing:
            self._timing = True
            for ref in world.actors():
                self._count(ref.state, world.tick, 1)

    def observe(self, record: Record) -> None:
        if self._timing and isinstance(record, Changed):
            self._count(record.source, record.tick, -1)
            self._count(record.target, record.tick, 1)

    def ticks(self, until: int) -> dict[str, int]:
        """The ticks spent in each state up to `until`, summed over the fighters."""
        return {state: self._ticks[state] + self._inside[state] * until for state in arena.STATES}

    def _count(self, state: object, tick: int, change: int) -> None:
        self._ticks[state] -= change * tick
        self._inside[state] += change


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
    if not job.realtime or inspect or not (screen := terminal()):
        with progress_bar("ticks") as update:
            yield lambda world, done: update(done, job.length)
        return
    next_frame = 0.0

    def draw(world: World, done: int) -> None:
        nonlocal next_frame
        if (began := time.monotonic()) >= next_frame:
            live.update(_draw_battlefield(world, screen.size), refresh=True)
            # Drawing gets a third of the time at most, so that a slow terminal costs only frames.
            next_frame = began + max(_FRAME_TIME, 3 * (time.monotonic() - began))

    with Live(console=screen, auto_refresh=False, screen=True) as live:
        yield draw


def _draw_battlefield(world: World, screen: tuple[int, int]) -> Group:
    """One frame, in characters."""
    columns, rows = max(screen[0] - 2, 1), max(screen[1] - 3, 1)
    views = [view for ref in world.actors() if (view := world.view(ref.id))]
    cells = {}
    for view in views:
        width, height = world[view.id].data.arena
        column = round(view.x / width * (columns - 1))
        row = round(view.y / height * (rows - 1))
        cells[row * (columns + 1) + column] = view

    characters = list("\n".join([" " * columns] * rows))
    for offset, view in cells.items():
        characters[offset] = _GLYPHS[view.state]
    field = Text("".join(characters), no_wrap=True)
    for offset, view in cells.items():
        weight = "bold" if view.hp > arena.FULL_HP / 2 else "dim"
        field.stylize(f"{weight} {_COLORS[view.team]}", offset, offset + 1)

    alive = Counter(view.team for view in views)
    score = Text("  ").join(Text(f"{team} {alive[team]}", _COLORS[team]) for team in arena.TEAMS)
    legend = "  ".join(f"{glyph} {state}" for state, glyph in _GLYPHS.items())
    return Group(
        Panel(field, padding=0, title=score, subtitle=f"{world.now:.1f} s, seed {world.seed}"),
        Text(f" {legend}  (Ctrl-C ends)", "dim", no_wrap=True),
    )
