"""`fsm-actors play`."""

import json
import sys
from collections.abc import Callable, Iterator
from enum import Enum

import click

from ..chart.events import Signal
from ..diagrams.captions import key_text
from ..errors import suggest
from ..kernel.records import Changed, DeadLetter, Emitted, Played, Stopped, Unhandled
from .chart_argument import open_chart, reading_options
from .player import Mistyped, Player, as_json
from .problems import explained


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
            player = Player(opened, seed)
        except TypeError as error:
            raise click.ClickException(f"{error}. To be played, its data needs defaults.") from None
    report = _print_json if in_json else _narrate
    if not in_json:
        _introduce(player)

    def attempt(step: Callable[..., None], *arguments: str) -> bool:
        problem = None
        try:
            step(*arguments)
        except Mistyped as error:
            problem = str(error)
        except Exception as error:
            notes = getattr(error, "__notes__", ())
            problem = " ".join([f"{type(error).__name__}: {str(error).rstrip('.')}.", *notes])
        if problem:
            click.echo(f"error: {problem}", err=True)
        report(player)
        player.records.clear()
        player.rehearsal.skipped.clear()
        return problem is None

    typing = sys.stdin.isatty()
    sound = attempt(player.machine.start)
    for line in _lines(prompt=typing and not in_json):
        sound &= attempt(player.take, line)
    if not sound and not typing:
        raise SystemExit(1)


def _lines(prompt: bool) -> Iterator[str]:
    if prompt:
        try:
            while True:
                yield input("> ")
        except (EOFError, KeyboardInterrupt):
            click.echo()
            return
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            yield line.decode("utf-8")
        except UnicodeDecodeError:
            raise click.ClickException(f"line {number} of the input is not UTF-8 text.") from None


def _introduce(player: Player) -> None:
    click.echo(f"Playing {player.plan.name} with seed {player.machine.seed}.")
    click.echo("Type an event, wait SECONDS, or set NAME=VALUE.")
    if events := player.typable_events():
        click.echo(f"Events: {', '.join(events)}")
    if unset := [name for name in player.settable() if name in player.rehearsal.unbound]:
        click.echo(f"Not set, so false: {', '.join(unset)}")


def _print_json(player: Player) -> None:
    for action in player.rehearsal.skipped:
        click.echo(f"action (not run): {action}", err=True)
    played = [record.animation for record in player.records if isinstance(record, Played)]
    click.echo(json.dumps({"states": player.states(), "played": played, "data": player.data()}))


def _narrate(player: Player) -> None:
    for record in player.records:
        match record:
            case Changed(source, target) if source is not None:
                click.echo(f"  {key_text(source)} -> {key_text(target)}")
            case Played(animation):
                click.echo(f"  plays {animation}")
            case Emitted(value):
                click.echo(f"  emits {as_json(value)}")
            case Unhandled(event) if not (name := _name(event)).startswith("xstate.after."):
                known = name in player.events or not player.typable_events()
                fix = "" if known else f" {suggest(name, player.typable_events())}"
                click.echo(f"  nothing here takes {name}.{fix}")
            case DeadLetter(event) if player.machine.alive:
                click.echo(f"  replies {as_json(event)}")
            case DeadLetter(event):
                click.echo(f"  {_name(event)} comes too late: the machine has ended")
            case Stopped(reason):
                click.echo(f"  the machine has {reason}")
    for action in player.rehearsal.skipped:
        click.echo(f"  action (not run): {action}")
    fields = [f"{key}={json.dumps(v, ensure_ascii=False)}" for key, v in player.data().items()]
    aside = f"; suspended: {', '.join(keys)}" if (keys := player.suspended()) else ""
    click.echo(" ".join([f"[{', '.join(player.states())}{aside}]", *fields]))


def _name(event: object) -> str:
    if isinstance(event, Signal):
        return event.name
    return key_text(event) if isinstance(event, str | Enum) else type(event).__name__
