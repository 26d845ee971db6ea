"""The states at whose entry a world is to pause."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import attrs

from ..diagrams.captions import key_text
from ..errors import check_count
from .portrait import name_of

if TYPE_CHECKING:
    from ..chart.ids import ActorId
    from ..kernel.actor import Actor
    from .history import History


@attrs.define
class Pause:
    chart: str
    state: str  # by name, which outlasts a reload
    actor: ActorId  # that it was set on
    name: str
    anyone: bool  # of that chart

    def concerns(self, actor: Actor) -> bool:
        return self.chart == actor.plan.name and (self.anyone or self.actor == actor.id)


class Pauses:
    def __init__(self) -> None:
        self._pauses: dict[int, Pause] = {}
        self._numbers = itertools.count(1)

    def __bool__(self) -> bool:
        return bool(self._pauses)

    def describe(self) -> list[dict[str, Any]]:
        return [
            attrs.asdict(pause) | {"number": number, "actor": str(pause.actor)}
            for number, pause in self._pauses.items()
        ]

    def add(self, actor: Actor, index: object, anyone: bool) -> None:
        plan, index = actor.plan, check_count(index, "state", least=1)
        if index >= len(plan.nodes):
            raise ValueError(f"Chart {plan.name!r} has no state number {index}.")
        state = key_text(plan.find_real(plan.nodes[index].key).key)
        pause = Pause(plan.name, state, actor.id, name_of(actor), anyone)
        if pause not in self._pauses.values():
            self._pauses[next(self._numbers)] = pause

    def change(self, number: object, on: bool, anyone: bool) -> None:
        if not isinstance(number, int) or number not in self._pauses:
            raise ValueError("That pause has been removed.")
        if on:
            self._pauses[number].anyone = anyone
        else:
            del self._pauses[number]

    def hit(self, history: History) -> dict[str, Any] | None:
        """Of those that the latest tick or round has met, that of the lowest id."""
        hits = [
            (actor, pause)
            for pause in self._pauses.values()
            for actor, route in history.entered
            if pause.concerns(actor) and any(key_text(n.key) == pause.state for n in route.enters)
        ]
        if not hits:
            return None
        actor, pause = min(hits, key=lambda hit: hit[0].id)
        tick = history.engine.time.tick
        return {"actor": str(actor.id), "name": name_of(actor), "state": pause.state, "tick": tick}
