"""`fsm-actors run`."""

import json
from typing import Any

import click

from ..simulation.runs import Run, RunResult
from ..simulation.scenarios import load_scenario, parameters_of
from ..simulation.tables import Row, finite, frozen_value
from .companions import add_watcher, carry_out
from .problems import explained, report
from .running import (
    print_facts,
    print_table,
    progress_bar,
    run_facts,
    run_options,
    scenario_argument,
    scheduler_option,
    show_value,
    split_settings,
    wants_rows,
)


@click.command()
@scenario_argument
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="A parameter of setup."
)
@click.option("--profile", is_flag=True, help="Show the time for each chart and state.")
@click.option(
    "--workers",
    type=click.IntRange(min=1),
    help="Split the world over this many processes, with the same result. For large worlds.",
)
@click.option(
    "--watch",
    is_flag=True,
    help="Run in real time until Ctrl-C, and reload the charts when their files are saved.",
)
@scheduler_option
@run_options
def run(
    scenario: str,
    settings: tuple[str, ...],
    inspect: bool,
    watch: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Run SCENARIO, a Python file with setup(world, ...).

    Ctrl-C, SIGTERM or SIGHUP ends it with the summary, and all the files, so far.
    """

    def make_job(texts: dict[str, str], **changes: Any) -> Run:
        loaded = load_scenario(scenario)  # anew for each restart, so that no global carries over
        job: Run = Run(
            scenario=loaded,
            params=parameters_of(loaded).parse_all(texts),
            measured=wants_rows(options),
            show=lambda world, done: update(done, job.length),
            **options | changes,
        )
        if watch:
            add_watcher(job, scenario)
        return job

    with explained(), progress_bar("ticks") as update:
        job = make_job(texts := split_settings(settings))
        result, failures = carry_out(job, inspect, scenario, texts, make_job)
    _summarize(job, result, as_json)
    report(failures)


def _summarize(job: Run, result: RunResult, as_json: bool) -> None:
    if as_json:
        names = ("seed", "ticks", "digest", "ticks_per_second", "interrupted")
        summary = {name: getattr(result, name) for name in (*names, "params", "states", "values")}
        if job.profile:
            summary["profile"] = result.profile
        click.echo(json.dumps(finite(frozen_value(summary))))
        return
    print_table(["State", "Actors"], ([state, f"{n:,}"] for state, n in result.states.items()))
    if result.values:
        print_table(["Metric", "Value"], ([n, show_value(v)] for n, v in result.values.items()))
    if job.profile:
        _print_profile(result.profile)
    print_facts(run_facts(result))


def _print_profile(rows: list[Row]) -> None:
    total = sum(row["seconds"] for row in rows) or 1
    lines = (
        [
            row["chart"],
            row["state"],
            f"{row['seconds']:.3f}",
            f"{row['seconds'] / total:.0%}",
            f"{row['turns']:,}",
            f"{row['seconds'] / row['turns'] * 1e6:.1f}",
        ]
        for row in rows
    )
    print_table(
        ["Chart", "State", "Seconds", "Share", "Turns", "Microseconds a turn"], lines, labels=2
    )
