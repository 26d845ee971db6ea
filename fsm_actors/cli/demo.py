"""`fsm-actors demo`."""

import contextlib
import json
import time
from collections.abc import Callable, Iterator

import attrs
import click
from rich.console import Console
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table

from ..demo.arena import arena_size
from ..demo.battle import TICK_RATE, Summary, run_battle
from ..runtime.world import World
from .battlefield import draw_battlefield
from .interrupt import run_interruptible

Show = Callable[[World], None]

_PROGRESS_DELAY = 0.5
_FRAME_TIME = 1 / 30


@click.command()
@click.option("--seed", type=int, help="The same seed gives the same battle.  [default: random]")
@click.option(
    "--ticks",
    type=click.IntRange(min=0),
    help="How many ticks to run, 60 to a second of game time.  "
    "[default: until a team is beaten, 10 minutes at most]",
)
@click.option(
    "--actors",
    type=click.IntRange(min=1),
    default=40,
    show_default=True,
    help="Fighters in both teams together.",
)
@click.option(
    "--actors-per-task",
    type=click.IntRange(min=1),
    default=1,
    show_default=True,
    help="Fighters that share a Trio task. More is faster, with the same result.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
@click.option("--realtime", is_flag=True, help="Run at 60 ticks a second and draw the battle.")
def demo(
    seed: int | None,
    ticks: int | None,
    actors: int,
    actors_per_task: int,
    as_json: bool,
    realtime: bool,
) -> None:
    """Run a battle between two teams of fighters. Ctrl-C ends it with the summary so far."""
    screen = Console(stderr=True)
    if not (screen.is_terminal and screen.file.isatty()):
        display: contextlib.AbstractContextManager[Show] = contextlib.nullcontext(lambda _: None)
    elif realtime:
        display = _battlefield(screen, actors)
    else:
        display = _progress_bar(screen, ticks)
    with display as show:
        summary = run_interruptible(
            lambda interrupt: run_battle(
                seed=seed,
                ticks=ticks,
                actors=actors,
                actors_per_task=actors_per_task,
                realtime=realtime,
                show=show,
                interrupt=interrupt,
            )
        )
    if as_json:
        click.echo(json.dumps(attrs.asdict(summary)))
    else:
        _print_summary(summary)


@contextlib.contextmanager
def _battlefield(screen: Console, actors: int) -> Iterator[Show]:
    next_frame = 0.0

    def show(world: World) -> None:
        nonlocal next_frame
        if (began := time.monotonic()) >= next_frame:
            live.update(draw_battlefield(world, arena_size(actors), screen.size), refresh=True)
            # Drawing gets a third of the time at most, so that a slow terminal costs only frames.
            next_frame = began + max(_FRAME_TIME, 3 * (time.monotonic() - began))

    with Live(console=screen, auto_refresh=False, screen=True) as live:
        yield show


@contextlib.contextmanager
def _progress_bar(screen: Console, ticks: int | None) -> Iterator[Show]:
    columns = ("ticks", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    visible_from = time.monotonic() + _PROGRESS_DELAY
    with Progress(*columns, console=screen, transient=True) as progress:
        bar = progress.add_task("", total=ticks, visible=False)
        yield lambda world: progress.update(
            bar, completed=world.tick, visible=time.monotonic() >= visible_from
        )


def _print_summary(summary: Summary) -> None:
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="bold")
    alive = ", ".join(f"{count} {team}" for team, count in summary.survivors.items())
    facts.add_row("Survivors", f"{alive}, of {summary.actors} fighters")
    ending = ", interrupted" if summary.interrupted else ""
    facts.add_row(
        "Ticks", f"{summary.ticks} ({summary.ticks / TICK_RATE:.1f} s of game time{ending})"
    )
    facts.add_row("Speed", f"{summary.ticks_per_second:,.0f} ticks a second")
    facts.add_row("Seed", str(summary.seed))
    facts.add_row("Digest", summary.digest)

    states = Table("State", box=None, pad_edge=False, title="Time per state", title_justify="left")
    states.add_column("Seconds", justify="right")
    states.add_column("Share", justify="right")
    total = sum(summary.seconds_in_state.values()) or 1
    for state, seconds in summary.seconds_in_state.items():
        states.add_row(state, f"{seconds:,.1f}", f"{seconds / total:.0%}")
    Console(highlight=False).print(states, "", facts)
