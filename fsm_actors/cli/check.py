"""`fsm-actors check`."""

import click

from ..chart.chart import definition_of
from ..errors import ChartError
from ..formats.review import review
from .chart_argument import read_argument, reading_options


@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@reading_options
def check(files: tuple[str, ...], strict: bool, encoding: str | None, sheet: str | None) -> None:
    """Find the errors in charts, and warn of unreachable states, dead ends and shadowed rows.

    Each FILE is a chart file, or a Python chart as file.py:name.
    """
    failed = False
    for file in files:
        try:
            opened = read_argument(file, encoding, sheet)
        except ChartError as error:
            failed = True
            for line in str(error).split("\n"):
                click.echo(f"error: {line}")
            continue
        warnings = [*opened.warnings, *review(opened.chart)]
        failed |= strict and bool(warnings)
        for warning in warnings:
            click.echo(f"warning: {warning}")
        unbound = dict(opened.rehearsal.unbound)
        if on_map := [name for name in unbound if name in opened.rehearsal.of_map]:
            click.echo(f"note: {file}: it needs a world with a map, for {', '.join(on_map)}.")
        if unbound := {name: role for name, role in unbound.items() if name not in on_map}:
            listed = ", ".join(f"{name} ({role})" for name, role in unbound.items())
            click.echo(f"note: {file}: the program that loads it must provide {listed}.")
        declared = definition_of(opened.chart)
        counts = [_count(len(declared.states), "state"), _count(len(declared.rows), "row")]
        counts += [_count(len(warnings), "warning")] if warnings else []
        click.echo(f"{file}: ok, {', '.join(counts)}")
    if failed:
        raise SystemExit(1)


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'' if number == 1 else 's'}"
