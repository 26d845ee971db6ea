"""Opens the chart that a command is given: a chart file, or `file.py:name`."""

import contextlib
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import attrs
import click

from ..chart.chart import Chart
from ..errors import ChartError, suggest
from ..formats.expressions.names import Names, Rehearsal
from ..simulation.scenarios import read_source, run_source

_Command = TypeVar("_Command", bound=Callable[..., None])


@attrs.frozen
class OpenChart:
    chart: Chart[Any]
    names: Names
    rehearsal: Rehearsal
    warnings: list[str]


def reading_options(command: _Command) -> _Command:
    command = click.option("--sheet", help="The sheet, if a workbook has several charts.")(command)
    return click.option("--encoding", help="The encoding of a file that is not UTF-8.")(command)


def open_chart(argument: str, encoding: str | None, sheet: str | None) -> OpenChart:
    """`read_argument`, with the warnings on standard error."""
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
