"""Puts a machine where a test needs it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from ..chart.chart import Chart, chart_from, definition_of
from ..chart.declarations import as_initial
from ..chart.events import Key
from ..chart.keys import KeyMap
from ..chart.plan import Choice, Node
from ..errors import ChartError, label, suggest
from ..machine.randomness import Stream
from ..machine.state_machine import StateMachine, instance_of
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


def force_draw(who: StateMachine[Any] | ActorRef[Any], *keys: Key) -> None:
    """Make the next weighted draws that could choose these states choose them, in this order.

    The generator moves on as it would have, so all other chance stays as it was.
    """
    machine = instance_of(who if isinstance(who, StateMachine) else actor_of(who).machine)
    drawable = KeyMap(
        (node.key, node)
        for source in machine.plan.nodes
        for row in source.rows
        for choice in row.choices
        if choice.weight is not None
        for node in choice.targets or ()
    )
    for key in keys:
        if key not in drawable:
            raise ChartError(
                f"No weighted row of chart {machine.plan.name!r} leads to {label(key)}. "
                + suggest(key, drawable)
            )
    if not isinstance(machine.stream, _RiggedStream):
        machine.draw_from(_RiggedStream(machine.stream.state))
    assert isinstance(machine.stream, _RiggedStream)
    machine.stream.forced += [drawable[key] for key in keys]


class _RiggedStream(Stream):
    def __init__(self, state: int) -> None:
        super().__init__(state)
        self.forced: list[Node] = []

    def copy(self) -> Stream:
        twin = _RiggedStream(self.state)
        twin.forced += self.forced
        return twin

    def pick(self, odds: Sequence[tuple[Choice, float]]) -> Choice:
        fair = super().pick(odds)
        for choice, _ in odds:
            if self.forced and self.forced[0] in (choice.targets or ()):
                del self.forced[0]
                return choice
        return fair
