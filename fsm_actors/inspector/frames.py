"""One picture of a world, and of its chosen actor, as the page draws it."""

from __future__ import annotations

import base64
import math
import sys
from array import array
from typing import TYPE_CHECKING, Any

from ..storage.readable import readable
from .events import blank_fields, sendable_events
from .outline import outline

if TYPE_CHECKING:
    from ..chart.configuration import Configuration
    from ..engine.actor import Actor


def crowd(actors: list[Actor]) -> dict[str, Any]:
    """Packed as float32 triples of x, y and an index into `states`, since there may be many."""
    states: dict[tuple[str, str], int] = {}
    kinds: dict[Configuration, tuple[int, bool]] = {}
    values: list[float] = []
    for actor in actors:
        machine = actor.instance
        if (kind := kinds.get(machine.config)) is None:
            plan, leaf = machine.plan, machine.config.state
            state = plan.name, "(starting)" if leaf is None else readable(leaf)
            placed = "x" in plan.public and "y" in plan.public
            kind = kinds[machine.config] = states.setdefault(state, len(states)), placed
        if kind[1]:
            data = machine.me.data
            values += (data.x, data.y, kind[0])
        else:
            values += (math.nan, math.nan, kind[0])
    packed = array("f", values)
    if sys.byteorder == "big":
        packed.byteswap()
    return {"states": list(states), "crowd": base64.b64encode(packed).decode()}


def portrait(actor: Actor) -> dict[str, Any]:
    machine = actor.instance
    data, events = machine.me.data, sendable_events(machine.plan)
    return {
        "id": str(actor.id),
        "name": actor.name,
        "tags": readable(actor.tags),
        "alive": not actor.stopped,
        "animation": machine.animation,
        "active": [node.index for node in machine.config.nodes[1:]],
        "data": readable(_attributes(data)),
        "chart": machine.plan.name,
        "outline": outline(machine.plan.nodes[0]),
        "events": {name: blank_fields(event) for name, event in events.items()},
    }


def _attributes(data: object) -> object:
    """An ordinary object's own text would say only its class and address."""
    return getattr(data, "__dict__", None) or data
