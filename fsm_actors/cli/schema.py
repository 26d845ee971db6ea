"""`fsm-actors schema`."""

from importlib import resources

import click


@click.command()
def schema() -> None:
    """Print the JSON Schema of chart files in YAML, JSON and TOML, for an editor."""
    click.echo((resources.files("fsm_actors.formats") / "chart.schema.json").read_bytes(), nl=False)
