"""`fsm-actors draw`."""

from pathlib import Path

import click

from ..diagrams.pictures import FORMATS, picture
from .chart_argument import open_chart, reading_options
from .problems import explained

_BY_SUFFIX = {".mmd": "mermaid", ".md": "markdown", ".gv": "dot"} | {f".{f}": f for f in FORMATS}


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
