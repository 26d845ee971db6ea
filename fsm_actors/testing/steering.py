"""Puts a machine where a test needs it."""

from __future__ import annotations

import math
from typing import Any, TypeVar

from ..chart.chart import Chart, chart_from, definition_of
from ..chart.declarations import PREVIOUS, RESUME, Marker, as_initial
from ..chart.events import Key
from ..chart.keys import KeyMap
from ..chart.plan import Choice, Node, Row
from ..engine.state_machine import StateMachine, solo_of
from ..errors import ChartError, label, suggest
from ..kernel.randomness import Stream
from ..kernel.timers import clock_of, set_clock
from ..world.ref import ActorRef, actor_of

Data = TypeVar("Data")


def starting_in(chart: Chart[Data], key: Key | tuple[Key, ...]) -> Chart[Data]:
    """A copy of `chart` that starts in `key`, without passing through its initial state."""
    declared, initial = definition_of(chart), as_initial(key)
    for each in initial:
        if each not in declared.states:
            raise ChartError(
                f"Chart {chart.name!r} has no state {label(each)}. {suggest(each, declared.states)}"
            )
    twin = chart_from(declared, initial=initial)
    twin.check()
    return twin


def force_draw(who: StateMachine[Any] | ActorRef[Any], *keys: Key | Marker) -> None:
    """Make the next weighted draws that could choose these states choose them, in this order.

    `PREVIOUS` and `RESUME` can be chosen too. A row with a `rate` and one target draws its wait,
    which is forced to be 0, and so ends as soon as the rate is above 0. The generator moves on as
    it would have, so all other chance stays.
    """
    machine = solo_of(who) if isinstance(who, StateMachine) else actor_of(who)
    drawable: KeyMap[Node | Marker] = KeyMap(
        (_key_of(target), target)
        for source in machine.plan.nodes
        for row in source.rows
        for choice in row.choices
        if choice.weight is not None or row.rate
        for target in _targets_of(choice)
    )
    for key in map(_key_of, keys):
        if key not in drawable:
            raise ChartError(
                f"No weighted row of chart {machine.plan.name!r} leads to {label(key)}, "
                f"and none with a rate. {suggest(key, drawable)}"
            )
    if not isinstance(machine.stream, _RiggedStream):
        machine.draw_from(_RiggedStream(machine.generator().state))
    assert isinstance(machine.stream, _RiggedStream)
    machine.stream.forced += [drawable[_key_of(key)] for key in keys]
    # The active rows have drawn their waits already.
    for row, _, _ in machine.config.clocked if machine.alive else ():
        _, left, rate = clock_of(machine, row)  # At a rate of 0, `left` is the rest of its draw.
        if (rate or left) and machine.stream.hurries(row):
            # A sleeping actor's own time is stale.
            now = actor_of(who).world.time.now if isinstance(who, ActorRef) else machine.now
            set_clock(machine, row, (now, 0.0, rate) if rate else (math.inf, math.ulp(0), 0.0))
            if isinstance(who, ActorRef):
                actor_of(who).end_turn()
            break


def _targets_of(choice: Choice) -> tuple[Node | Marker, ...]:
    return choice.targets or (RESUME if choice.resumes else PREVIOUS,)


def _key_of(target: Any) -> Any:
    return target.key if isinstance(target, Node) else target


class _RiggedStream(Stream):
    def __init__(self, state: int) -> None:
        super().__init__(state)
        self.forced: list[Node | Marker] = []
        self.hurried: Row | None = None  # the row whose wait was forced to 0, until it fires

    def copy(self) -> Stream:
        twin = _RiggedStream(self.state)
        twin.forced, twin.hurried = list(self.forced), self.hurried
        return twin

    def pick(self, odds: list[tuple[Choice, float]]) -> Choice:
        fair = super().pick(odds)
        for choice, _ in odds:
            if self._takes(choice):
                return choice
        return fair

    def wait(self, row: Row, rate: float) -> float:
        fair = super().wait(row, rate)
        if row is self.hurried:  # A row draws again as it fires, which must not count.
            self.hurried = None
            return fair
        return 0.0 if self.hurries(row) else fair

    def hurries(self, row: Row) -> bool:
        """Whether the next forced draw is this row's wait. If so, the draw is used up."""
        if row.rate and any(c.weight is None and self._takes(c) for c in row.choices):
            self.hurried = row
            return True
        return False

    def _takes(self, choice: Choice) -> bool:
        if is_next := bool(self.forced) and self.forced[0] in _targets_of(choice):
            del self.forced[0]
        return is_next
