"""What `fsm-actors play` does: drives one machine by typed lines, and prints what happens."""

import itertools
import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any

import click

from ..chart.annotations import opened
from ..chart.chart import Chart, freeze
from ..chart.events import Signal, is_event_class
from ..chart.ids import ActorId
from ..chart.view import View
from ..diagrams.captions import key_text, value_text
from ..engine.state_machine import StateMachine, solo_of
from ..errors import ChartError, suggest
from ..formats import quantities
from ..formats.event_names import events_of, worth_offering
from ..formats.expressions.names import Names, Rehearsal
from ..formats.expressions.operations import write
from ..formats.text import tidy
from ..kernel import context, steps
from ..kernel.records import Changed, DeadLetter, Emitted, Played, Record, Stopped, Unhandled
from ..kernel.suspensions import suspensions_under
from ..values.readable import readable

TICK_RATE = 60
_LONGEST_WAIT = 1e9
_ACTING = ("action", "behavior", "actor", "chart")
_FIELD = re.compile(r"""\s+(\w+)\s*=\s*("(?:[^"\\]|\\.)*"|'[^']*'|\[.*?\]|\{.*?\}|\S*)""")


class Mistyped(Exception):
    """The line was not understood, and nothing has changed."""


class Player:
    def __init__(
        self, chart: Chart[Any], names: Names, rehearsal: Rehearsal, seed: int | None
    ) -> None:
        self.names, self.rehearsal = names, rehearsal
        self.records: list[Record] = []
        self.plan = freeze(chart)
        self.machine = StateMachine(chart, seed=seed, observer=self.records.append)
        self._solo = solo_of(self.machine)
        context.reset(self._solo, self._solo.data, EmptyWorld(self.rehearsal.skipped.append))
        self.events = events_of(self.plan)
        self.offered = list(filter(worth_offering, self.events))

    def states(self) -> list[str]:
        active = self.machine.active
        return [key_text(key) for key in active if not self.plan.by_key[key].children]

    def suspended(self) -> list[str]:
        aside = suspensions_under(self._solo.visits)
        return [key_text(v.node.key) for each in aside for v in each.visits if not v.node.children]

    def data(self) -> dict[str, Any]:
        data = as_json(self.machine.data)
        fields = data if isinstance(data, dict) else {} if data is None else {"value": data}
        return {**fields, **as_json(self.rehearsal.values)}

    def take(self, line: str) -> None:
        """Carries out one typed line. An event named `wait` or `set` can still be sent."""
        line = tidy(line)
        command, _, rest = " ".join(line.split(None, 1)).partition(" ")
        if not line or line.startswith("#"):
            return
        if line in self.events:
            self.machine.send(self.event(line, {}))
        elif command == "wait" and not (command in self.events and "=" in rest):
            self.wait(rest)
        elif command == "set" and not (command in self.events and not self.can_set(rest)):
            self.set(rest)
        else:
            self.machine.send(self.event(*_name_and_fields(line)))

    def event(self, name: str, fields: dict[str, object]) -> object:
        kind = self.events.get(name)
        if isinstance(kind, Enum) and not fields:
            return kind
        try:
            if isinstance(kind, type) and is_event_class(kind):
                return kind(**fields)
            event = self.names.event(name, fields)
        except (TypeError, ValueError) as error:
            raise Mistyped(f"{error}. Write fields like {name} field=value.") from None
        if kind is None and " " in name and name.split()[0] in self.events:
            raise Mistyped(
                f"Cannot read {name!r}. Write fields like {name.split()[0]} field=value."
            )
        return event

    def wait(self, written: str) -> None:
        seconds = _parsed(quantities.duration, written)
        if seconds is None or seconds > _LONGEST_WAIT:
            raise Mistyped(f"Cannot wait {written!r}. Write wait 2, or wait 500ms.")
        machine, running = self.machine, self._solo
        ticks = math.floor(seconds * TICK_RATE + 1e-6)
        rest = seconds - ticks / TICK_RATE
        while ticks and machine.alive:
            # Ticks in which nothing can happen are taken as one, so a long wait is quick.
            idle = (steps.wake_time(running) - running.now) * TICK_RATE - 1
            count = int(min(max(idle, 1), ticks))
            machine.update(count / TICK_RATE)
            ticks -= count
        if rest > 1e-9 or not seconds:
            machine.update(max(rest, 0))

    def settable(self) -> list[str]:
        stand_ins = [n for n, role in self.rehearsal.unbound.items() if role not in _ACTING]
        return [*self.data(), *stand_ins]

    def can_set(self, written: str) -> bool:
        return written.partition("=")[0].strip() in self.settable()

    def set(self, written: str) -> None:
        known = self.settable()
        name, equals, value = (written, "", "") if written in known else written.partition("=")
        name = name.strip()
        if name not in known:
            raise Mistyped(f"There is no field or condition {name!r}. {suggest(name, known)}")
        new = _literal(value.strip()) if equals else True
        if self.rehearsal.unbound.get(name) == "condition" and isinstance(new, str):
            new = _parsed(quantities.flag, new)
        if name in self.rehearsal.unbound:
            self.rehearsal.values[name] = new
        else:
            write(self.machine.data, name, new)
        if self.machine.alive:
            # The new value may fire an immediate transition. No time passes.
            self._solo.run(steps.settle)


def _name_and_fields(line: str) -> tuple[str, dict[str, object]]:
    first = _FIELD.search(line)
    if first is None:
        return line, {}
    rest = line[first.start() :]
    if left := _FIELD.sub("", rest).strip():
        raise Mistyped(f"Cannot read {left!r}. Write field=value, and quote text with spaces.")
    return line[: first.start()], {key: _literal(value) for key, value in _FIELD.findall(rest)}


def _literal(text: str) -> object:
    if not text:
        raise Mistyped("A value is missing after =. Write one.")
    if len(text) > 1 and text[0] == text[-1] == "'":
        return text[1:-1]
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except (ValueError, RecursionError):
        return text if (number := _parsed(quantities.number, text)) is None else number


def _parsed(parse: Callable[[str], Any], text: str) -> Any:
    try:
        return parse(text)
    except ChartError as error:
        raise Mistyped(str(error)) from None


def as_json(value: object) -> Any:
    return readable(value, _for_a_terminal)


def _for_a_terminal(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Signal):
        return dict(value.fields)
    return opened(value)


class EmptyWorld(context.Context[Any]):
    """The `me` of a played chart. There are no other actors, and effects are only shown."""

    id, sender = ActorId(1), None

    def __init__(self, show: Callable[[str], None]) -> None:
        """`show` gets a description of each effect."""
        vars(self).update(_show=show, _ids=itertools.count(2))

    _show: Callable[[str], None]
    _ids: "itertools.count[int]"

    def send(self, to: ActorId | str, event: object, *, room: str | None = None) -> None:
        self._show(f"send {event!r} to {to}{'' if room is None else f' in room {room}'}")

    def reply(self, value: object) -> None:
        context.machine_behind(self).report(DeadLetter, value)

    def spawn(
        self, chart: Chart[Any], data: object = None, *, state: Any = None, **_: Any
    ) -> ActorId:
        plan, child = freeze(chart), ActorId(next(self._ids))
        keys = [] if state is None else [key_text(n.key) for n in plan.find_together(state)]
        where = f" in {', '.join(keys)}" if keys else ""
        self._show(f"spawn {plan.name}{where} as actor {child}")
        return child

    def watch(self, who: ActorId | str) -> None:
        self._show(f"watch {who}")

    def view(self, who: ActorId | str) -> None:
        return None

    def nearby(self, radius: float, tag: object = None, at: object = None) -> list[View]:
        return []

    def nearest(self, radius: float, tag: object = None) -> None:
        return None

    def count(self, state: object = None, tag: object = None, radius: Any = None, **_: Any) -> int:
        return 0

    def linked(self, kind: str | None = None) -> list[View]:
        return []

    def link(self, to: ActorId | str, kind: str | None = None) -> None:
        self._show(f"link to {to}")

    def unlink(self, to: ActorId | str, kind: str | None = None) -> None:
        self._show(f"unlink from {to}")

    def start_task(self, fn: Callable[..., object], *args: object) -> None:
        self._show(f"start the task {value_text(fn)}")


def play_input(player: Player, in_json: bool) -> None:
    """Starts the machine, and gives it each line of standard input."""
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
    if player.offered:
        click.echo(f"Events: {', '.join(player.offered)}")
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
                known = name in player.events or not player.offered
                fix = "" if known else f" {suggest(name, player.offered)}"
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
