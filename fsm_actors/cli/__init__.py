"""The `fsm-actors` command."""

import io
import sys

import click

from ..compiled import COMPILED
from .charts import check, draw, play, schema
from .demo import demo
from .replay import replay
from .rooms import rooms
from .run import run
from .serve import serve
from .sweep import sweep


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(
    package_name="fsm-actors",
    message=f"%(prog)s, version %(version)s, {'compiled' if COMPILED else 'not compiled'}",
)
def main() -> None:
    """State-machine actors for game objects."""
    # On Windows a pipe has a code page, which may lack the letters of a state's name.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


for command in (demo, run, sweep, replay, check, play, draw, schema, serve, rooms):
    main.add_command(command)
