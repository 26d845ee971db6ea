"""What a chart file can do on a map. A place is `[x, y]`, a node, a view, or an actor's name."""

from collections.abc import Callable
from typing import Any

from ...kernel.context import Context


def _distance(me: Context[Any], to: object) -> float:
    path = me.path(to)
    return float("inf") if path is None else len(path) - 1


def _wander(me: Context[Any], radius: int = 1) -> None:
    if cells := me.cells(radius):
        me.move_to(me.random.choice(cells))


MAP_QUERIES: dict[str, Callable[..., Any]] = {
    "cell": lambda me: me.cell,
    "neighbors": lambda me, radius=1, tag=None: me.neighbors(radius, tag),
    "occupants": lambda me, cell, tag=None: me.occupants(cell, tag),
    "can_see": lambda me, target: me.can_see(target),
    "steps_to": _distance,
    "layer": lambda me, name, at=None: me.layer(name, at),
}
MAP_ACTIONS: dict[str, Callable[..., Any]] = {
    "move_to": lambda me, cell: me.move_to(cell),
    "step_towards": lambda me, to: me.step_towards(to),
    "wander": _wander,
    "set_blocked": lambda me, cell, blocked: me.set_blocked(cell, blocked),
    "add": lambda me, name, amount, at=None: me.add(name, amount, at),
    "take": lambda me, name, amount=None, at=None: me.take(name, amount, at),
}
