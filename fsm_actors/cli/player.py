"""One machine, driven by typed lines."""

import json
import math
import re
from enum import Enum
from typing import Any

from ..chart.annotations import opened
from ..chart.chart import freeze
from ..chart.events import Signal, is_event_class
from ..diagrams.captions import key_text
from ..engine.state_machine import StateMachine, solo_of
from ..errors import ChartError, suggest
from ..formats import quantities
from ..formats.event_names import events_of, worth_offering
from ..formats.expressions.operations import write
from ..formats.text import tidy
from ..kernel import context, steps
from ..kernel.records import Record
from ..kernel.suspensions import suspensions_under
from ..values.readable import readable
from .chart_argument import OpenChart
from .empty_world import EmptyWorld

TICK_RATE = 60
_LONGEST_WAIT = 1e9
_ACTING = ("action", "behavior", "actor", "chart")
_FIELD = re.compile(r"""\s+(\w+)\s*=\s*("(?:[^"\\]|\\.)*"|'[^']*'|\[.*?\]|\{.*?\}|\S*)""")


class Mistyped(Exception):
    """The line was not understood, and nothing has changed."""


class Player:
    def __init__(self, source: OpenChart, seed: int | None) -> None:
        self.names = source.names
        self.rehearsal = source.rehearsal
        self.records: list[Record] = []
        self.plan = freeze(source.chart)
        self.machine = StateMachine(source.chart, seed=seed, observer=self.records.append)
        self._solo = solo_of(self.machine)
        context.reset(self._solo, self._solo.data, EmptyWorld(self.rehearsal.skipped.append))
        self.events = events_of(self.plan)

    def typable_events(self) -> list[str]:
        return list(filter(worth_offering, self.events))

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
        try:
            seconds = quantities.duration(written)
        except ChartError as error:
            raise Mistyped(f"wait: {error}") from None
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
            try:
                new = quantities.flag(new)
            except ChartError as error:
                raise Mistyped(str(error)) from None
        if name in self.rehearsal.unbound:
            self.rehearsal.values[name] = new
        else:
            write(self.machine.data, name, new)
        if self.machine.alive:
            # Immediate rows watch the data, but no time passes.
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
        pass
    try:
        number = quantities.number(text)
    except ChartError as error:
        raise Mistyped(str(error)) from None
    return text if number is None else number


def as_json(value: object) -> Any:
    return readable(value, _for_a_terminal)


def _for_a_terminal(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Signal):
        return dict(value.fields)
    return opened(value)
