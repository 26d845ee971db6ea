"""What `demo`, `run`, `replay` and `sweep` share: options, the progress bar and summaries."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from ..demo import arena
from ..simulation.runs import RunResult
from .companions import inspect_option

Command = TypeVar("Command", bound=Callable[..., Any])

_PROGRESS_DELAY = 0.5

FILE = click.Path(dir_okay=False)
EXISTING_FILE = click.Path(exists=True, dir_okay=False)


def _find_scenario(context: click.Context, parameter: click.Parameter, name: str) -> object:
    if name == "demo" and not os.path.isfile(name):
        return arena.__file__
    return EXISTING_FILE.convert(name, parameter, context)


scenario_argument = click.argument("scenario", callback=_find_scenario)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the summary as one JSON object."
)
ticks_option = click.option(
    "--ticks", type=click.IntRange(min=0), help="How many ticks to run.  [default: the scenario's]"
)
batch_option = click.option(
    "--actors-per-task",
    type=click.IntRange(min=1),
    help="Actors that share a Trio task. More is faster, with the same result.",
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."
)
_RUN_OPTIONS = [
    click.option("--seed", type=int, help="The same seed gives the same run.  [default: random]"),
    ticks_option,
    batch_option,
    click.option(
        "--realtime", is_flag=True, help="Keep to the tick rate instead of going flat out."
    ),
    click.option("--metrics", type=FILE, help="Stream the metrics to a .csv or .jsonl file."),
    click.option("--every", type=click.IntRange(min=1), help="Ticks between rows of metrics."),
    click.option("--plot", type=FILE, help="Draw the metrics in a .png, .svg or .pdf file."),
    click.option("--animation", type=FILE, help="Draw the actors in space in a .gif file."),
    click.option("--save", type=FILE, help="Save the world at the end, also after Ctrl-C."),
    click.option("--resume", type=EXISTING_FILE, help="Go on from a save, or branch off it."),
    click.option("--record", type=FILE, help="Log the run for `fsm-actors replay`."),
    inspect_option,
    json_option,
]


def run_options(command: Command) -> Command:
    """Adds the options of `run` and `demo`. All but --inspect and --json are fields of `Run`."""
    for option in reversed(_RUN_OPTIONS):
        command = option(command)
    return command


def wants_rows(options: Mapping[str, object]) -> bool:
    return bool(options["metrics"] or options["plot"])


def split_settings(settings: Iterable[str]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        name = name.strip().replace("-", "_")
        if not equals or name in texts:
            problem = f"{name} is set twice" if equals else f"{setting!r} is not NAME=VALUE"
            raise click.BadParameter(f"{problem}.", param_hint="'--set'")
        texts[name] = text
    return texts


def terminal() -> Console | None:
    screen = Console(stderr=True)
    return screen if screen.is_terminal and screen.file.isatty() else None


@contextlib.contextmanager
def progress_bar(unit: str) -> Iterator[Callable[[int, float], None]]:
    """Yields `update(done, total)`. The bar shows only on a terminal, after a short delay."""
    if (screen := terminal()) is None:
        yield lambda done, total: None
        return
    columns = (unit, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    visible_from = time.monotonic() + _PROGRESS_DELAY
    with Progress(*columns, console=screen, transient=True, redirect_stdout=False) as progress:
        bar = progress.add_task("", total=None, visible=False)
        yield lambda done, total: progress.update(
            bar,
            completed=done,
            total=None if total == math.inf else total,
            visible=time.monotonic() >= visible_from,
        )


def run_facts(result: RunResult) -> dict[str, str]:
    speed = result.ticks_per_second
    ending = ", interrupted" if result.interrupted else ""
    return {
        "Ticks": f"{result.ticks} ({result.time:.1f} s of game time{ending})",
        "Speed": f"{speed:,.{int(speed < 100)}f} ticks a second",
        "Seed": str(result.seed),
        "Digest": result.digest or "none: some actor holds a value that is not plain",
    }


def show_value(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def print_facts(facts: Mapping[str, str]) -> None:
    width = max(map(len, facts))
    for name, fact in facts.items():
        click.echo(f"{click.style(name.ljust(width), bold=True)}  {fact}")


def print_table(header: list[str], rows: Iterable[list[str]], labels: int = 1) -> None:
    """The first `labels` columns are text, and the rest numbers."""
    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(Text(name), justify="left" if index < labels else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    # A file or a pipe has no width to fit.
    (screen if (screen := Console()).is_terminal else Console(width=10_000)).print(table, "")
