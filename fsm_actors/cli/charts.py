"""The commands for one chart: `check`, `play`, `draw` and `schema`."""

import contextlib
import re
import sys
import traceback
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

import attrs
import click

from ..chart.chart import Chart, definition_of
from ..diagrams.pictures import FORMATS, picture
from ..errors import ChartError, suggest
from ..formats.expressions.names import Names, Rehearsal
from ..formats.expressions.operations import MAP_ACTIONS, MAP_QUERIES
from ..formats.review import review
from ..simulation.scenarios import read_source, run_source
from .player import Player, play_input
from .problems import explained

_Command = TypeVar("_Command", bound=Callable[..., None])
_BY_SUFFIX = {".mmd": "mermaid", ".md": "markdown", ".gv": "dot"} | {f".{f}": f for f in FORMATS}


def reading_options(command: _Command) -> _Command:
    command = click.option("--sheet", help="The sheet, if a workbook has several charts.")(command)
    return click.option("--encoding", help="The encoding of a file that is not UTF-8.")(command)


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
        if of_world := [name for name in unbound if name in opened.rehearsal.of_world]:
            kind = " with a map" if (MAP_ACTIONS | MAP_QUERIES).keys() & of_world else ""
            click.echo(f"note: {file}: it needs a world{kind}, for {', '.join(of_world)}.")
        if unbound := {name: role for name, role in unbound.items() if name not in of_world}:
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


@click.command()
@click.argument("file")
@click.option("--seed", type=int, help="The same seed makes the same choices.  [default: random]")
@click.option("--json", "in_json", is_flag=True, help="Print one JSON object for each line.")
@reading_options
def play(
    file: str, seed: int | None, in_json: bool, encoding: str | None, sheet: str | None
) -> None:
    """Try a chart by typing. FILE is a chart file, or a Python chart as file.py:name.

    \b
    Each line is one of:
      Damage amount=2   an event, with any fields
      wait 2.5          let that many seconds pass
      set hp=3          set a field, or a condition that is not bound
    """
    with explained():
        opened = open_chart(file, encoding, sheet)
        try:
            player = Player(opened.chart, opened.names, opened.rehearsal, seed)
        except TypeError as error:
            raise click.ClickException(f"{error}. To be played, its data needs defaults.") from None
    play_input(player, in_json)


@click.command()
@click.argument("file")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    default="-",
    help="A .svg, .png, .dot, .mmd or .md file.  [default: print it]",
)
@click.option(
    "--format",
    "kind",
    type=click.Choice(FORMATS),
    help="[default: by the output's name, else mermaid]",
)
@reading_options
def draw(
    file: str, output: Path, kind: str | None, encoding: str | None, sheet: str | None
) -> None:
    """Draw a chart. FILE is a chart file, or a Python chart as file.py:name."""
    printing = str(output) == "-"
    kind = kind or ("mermaid" if printing else _BY_SUFFIX.get(output.suffix.lower()))
    if kind is None:
        raise click.UsageError(
            f"The format of {output} is unknown. End its name in one of {', '.join(_BY_SUFFIX)}, "
            "or pass --format."
        )
    with explained():
        drawn = picture(open_chart(file, encoding, sheet).chart, kind)
        if printing:
            click.echo(drawn, nl=False)
        elif output.exists() and Path(file).exists() and output.samefile(file):
            raise click.UsageError(f"{output} is the chart itself. Name another output.")
        else:
            output.write_bytes(drawn)


@click.command()
def schema() -> None:
    """Print the JSON Schema of chart files in YAML, JSON and TOML, for an editor."""
    click.echo((resources.files("fsm_actors.formats") / "chart.schema.json").read_bytes(), nl=False)


# Opening the argument of a command: a chart file, or `file.py:name`.


@attrs.frozen
class OpenChart:
    chart: Chart[Any]
    names: Names
    rehearsal: Rehearsal
    warnings: list[str]


def open_chart(argument: str, encoding: str | None, sheet: str | None) -> OpenChart:
    """Calls `read_argument`, and prints its warnings on standard error."""
    opened = read_argument(argument, encoding, sheet)
    for warning in opened.warnings:
        click.echo(f"warning: {warning}", err=True)
    return opened


def read_argument(argument: str, encoding: str | None, sheet: str | None) -> OpenChart:
    """Raises `ChartError` for whatever keeps the chart from being used."""
    from ..formats.files import read_chart

    rehearsal = Rehearsal()
    try:
        if python := re.fullmatch(r"(.*\.py)(?::([^:/\\]*))?", argument, re.IGNORECASE):
            members = _run_module(Path(python[1]))
            chart = _find_chart(members, python[1], python[2])
            return OpenChart(chart, Names(members, rehearsal), rehearsal, [])
        names = Names({}, rehearsal)
        chart, warnings = read_chart(argument, names, None, encoding, sheet)
        return OpenChart(chart, names, rehearsal, warnings)
    except OSError as error:
        raise ChartError(f"{argument}: cannot be read: {error.strerror}. Check the path.") from None
    except ImportError as error:
        raise ChartError(f"{argument}: {error}") from None


def _run_module(path: Path) -> dict[str, Any]:
    path.stat()
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return vars(run_source(path, read_source(path)))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(path)]
        place = f"{path}{lines[-1] if lines else ''}"
        raise ChartError(f"{place}: running it raised {type(error).__name__}: {error}") from None


def _find_chart(members: dict[str, Any], file: str, name: str | None) -> Chart[Any]:
    charts = {key: value for key, value in members.items() if isinstance(value, Chart)}
    if not charts:
        raise ChartError(f"{file}: it has no Chart. Assign one to a name at its top level.")
    if not name and len(charts) > 1:
        raise ChartError(f"{file}: it has the charts {', '.join(charts)}. Write {file}:NAME.")
    if name and name not in charts:
        raise ChartError(f"{file}: it has no chart {name!r}. {suggest(name, charts)}")
    chart = charts[name or next(iter(charts))]
    chart.check()
    return chart
