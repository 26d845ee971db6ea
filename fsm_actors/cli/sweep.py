"""`fsm-actors sweep`."""

import contextlib
import json
import math
import signal
from pathlib import Path
from typing import Any

import click

from ..simulation import sweeps
from ..simulation.ledger import series_path
from ..simulation.parameters import split_values, to_text
from ..simulation.plots import check_picture, is_number, mean_and_margin
from ..simulation.runs import check_writable
from ..simulation.scenarios import load_scenario, parameters_of
from ..simulation.signals import Ending
from ..simulation.tables import Row, finite
from .points import read_points
from .problems import explained
from .running import (
    EXISTING_FILE,
    FILE,
    batch_option,
    json_option,
    print_table,
    progress_bar,
    scenario_argument,
    scheduler_option,
    show_value,
    split_settings,
    ticks_option,
)

_MOST_COLUMNS = 5
_MOST_FAILURES = 3
_MOST_POINTS = 20


@click.command()
@scenario_argument
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=A,B,C", help="Values to try for a parameter."
)
@click.option(
    "--points", type=EXISTING_FILE, help="A .csv or .xlsx file, with a setting in each row."
)
@click.option(
    "--seeds", type=click.IntRange(min=1), default=10, show_default=True, help="Runs per setting."
)
@click.option("--seed", type=int, default=0, show_default=True, help="The first of the seeds.")
@ticks_option
@click.option("--resume", type=EXISTING_FILE, help="Branch every run off this save.")
@click.option("--series", is_flag=True, help="Keep each run's metrics too, in OUT.series.csv.")
@click.option("--every", type=click.IntRange(min=1), help="Ticks between rows of the series.")
@batch_option
@click.option("--workers", type=click.IntRange(min=1), help="Processes.  [default: all cores]")
@scheduler_option
@click.option("--out", type=FILE, help="A .csv or .jsonl file.  [default: SCENARIO-sweep.csv]")
@click.option("--plot", type=FILE, help="Draw means and confidence bands in a .png, .svg or .pdf.")
@json_option
def sweep(
    scenario: str,
    settings: tuple[str, ...],
    points: str | None,
    seeds: int,
    seed: int,
    out: str | None,
    plot: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run SCENARIO with every combination of the --points and --set values, on all cores.

    The same command carries on an interrupted sweep, and tries failed runs again. Exits with
    status 1 if any run failed.
    """
    with explained():
        loaded = load_scenario(scenario)
        out = out or f"{loaded.name}-sweep.csv"
        parameters = parameters_of(loaded)
        listed = None if points is None else read_points(points, parameters)
        grid = {
            name: [parameters.parse(name, text) for text in split_values(texts)]
            for name, texts in split_settings(settings).items()
        }
        outputs = [Path(out).resolve(), series_path(out).resolve()]
        if points is not None and Path(points).resolve() in outputs:
            raise ValueError(f"The rows would overwrite {points}. Choose another --out.")
        if plot is not None:
            check_picture(plot)
            check_writable(Path(plot))
        ending = Ending()
        try:
            with ending.deferred(_interrupt), progress_bar("runs") as update:
                result = sweeps.sweep(
                    scenario,
                    grid,
                    points=listed,
                    seeds=range(seed, seed + seeds),
                    out=out,
                    progress=update,
                    **options,
                )
        except KeyboardInterrupt:
            with contextlib.suppress(OSError):  # The terminal may have gone.
                click.echo(
                    f"Interrupted. The same command carries on; {out} has any rows.", err=True
                )
            raise SystemExit(128 + (ending.number or signal.SIGINT)) from None  # as shells do

    if as_json:
        click.echo(json.dumps(finite({"rows": result.rows, "resumed": result.resumed})))
    else:
        _print_means(result, None if listed is None else _MOST_POINTS)
        earlier = f", {result.resumed} of them from before" if result.resumed else ""
        files = f"{out} and {series_path(out)}" if result.series else out
        click.echo(f"{len(result.rows)} runs{earlier}, in {files}. ± gives the 95% interval.")
    for row in result.failed[:_MOST_FAILURES]:
        names = [*(listed[0] if listed else ()), *grid]
        setting = "".join(f" --set {n}={to_text(parameters.fit(n, row[n]))}" for n in names)
        click.echo(
            f"\nThe run with --seed {row['seed']}{setting} failed:\n{row['error']}", err=True
        )
    if plot is not None and len(result.failed) < len(result.rows):
        with explained():
            result.plot(plot)
    if result.failed:
        raise click.ClickException(f"{len(result.failed)} of {len(result.rows)} runs failed.")


def _interrupt() -> None:
    """Makes SIGTERM and SIGHUP act as Ctrl-C does, so that the command can say how to go on."""
    raise KeyboardInterrupt


def _print_means(result: sweeps.SweepResult, most: int | None) -> None:
    def cell(rows: list[Row], column: str) -> str:
        mean, margin = mean_and_margin([row[column] for row in rows if is_number(row[column])])
        if math.isnan(margin):
            return "" if math.isnan(mean) else show_value(mean)
        return f"{mean:.4g} ± {float(f'{margin:.2g}'):g}"

    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in result.rows:
        groups.setdefault(tuple(show_value(row[name]) for name in result.varied), []).append(row)
    columns = result.columns[:_MOST_COLUMNS]
    shown = list(groups.items())[:most]
    print_table(
        [*result.varied, *columns],
        ([*setting, *(cell(rows, c) for c in columns)] for setting, rows in shown),
        labels=len(result.varied),
    )
    if len(shown) < len(groups):
        click.echo(f"Those are the first {len(shown)} of {len(groups):,} settings.")
