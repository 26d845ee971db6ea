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


def sort_by_state(actors: list[Actor]) -> tuple[list[tuple[str, str]], list[int]]:
    """The charts and states that they are in, and for each actor an index into those."""
    states: dict[tuple[str, str], int] = {}
    known: dict[Configuration, int] = {}
    kinds = []
    for actor in actors:
        machine = actor.instance
        if (kind := known.get(machine.config)) is None:
            leaf = machine.config.state
            state = machine.plan.name, "(starting)" if leaf is None else readable(leaf)
            kind = known[machine.config] = states.setdefault(state, len(states))
        kinds.append(kind)
    return list(states), kinds


def crowd(actors: list[Actor], kinds: list[int]) -> dict[str, Any]:
    """Packed as float32 triples of x, y and kind, since there may be many."""
    values: list[float] = []
    for actor, kind in zip(actors, kinds, strict=True):
        machine = actor.instance
        if "x" in (public := machine.plan.public) and "y" in public:
            data = machine.me.data
            values += (data.x, data.y, kind)
        else:
            values += (math.nan, math.nan, kind)
    packed = array("f", values)
    if sys.byteorder == "big":
        packed.byteswap()
    return {"crowd": base64.b64encode(packed).decode()}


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
