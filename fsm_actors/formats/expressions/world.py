"""What a chart file can do in a world: look and move on a map, and spawn a bound chart.

A place is `[x, y]`, a node, a view, or an actor's name.
"""

import ast
from collections.abc import Callable
from typing import Any

from ...chart.chart import Chart, freeze
from ...errors import ChartError
from ...kernel.context import Context
from ..problems import quote
from .names import Names, Unset, accepts
from .operations import unshared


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


def spawner(call: ast.Call, names: Names) -> Callable[..., None] | None:
    """A function of `me` and the keywords. None if `spawn` may be the program's own function."""
    match call.args:
        case [ast.Name(name)] if name not in names.fields:
            pass
        case _ if names.rehearsal:
            return None
        case _:
            raise ChartError(
                f"{quote(ast.unparse(call))} does not name one chart. Write spawn(minion, hp=3) "
                "and bind minion to a Chart, or bind 'spawn' to a function of your own."
            )
    if name not in names.bound:
        names.stand_in(name, "chart")
        return _not_at_hand
    if not isinstance(chart := names.bound[name], Chart):
        raise ChartError(f"{quote(name)} is bound to {quote(chart)}. Bind it to a Chart.")
    plan, make = freeze(chart), chart.data_class
    for keyword in call.keywords:
        if keyword.arg == "state":
            for key in ast.walk(keyword.value) if _is_literal(keyword.value) else ():
                if isinstance(key, ast.Constant):
                    _state_of(chart, key.value)
        elif keyword.arg != "tags" and not _takes(make, str(keyword.arg)):
            raise ChartError(
                f"the data of chart {plan.name!r} has no field {quote(keyword.arg)}. "
                "spawn takes state, tags, and fields of the data."
            )

    def spawn(me: Context[Any], /, state: object = None, tags: object = (), **fields: Any) -> None:
        data = make(**{k: unshared(v) for k, v in fields.items()}) if make and fields else None
        keys = tuple(_state_of(chart, key) for key in _listed(state))
        me.spawn(chart, data, tags=_listed(tags), state=keys or None)

    return spawn


def _not_at_hand(me: Context[Any], /, **keywords: object) -> None:
    raise Unset


def _takes(make: Callable[..., Any] | None, field: str) -> bool:
    return make is not None and accepts(make, 0, {field: None}, partly=True)


def _is_literal(node: ast.expr) -> bool:
    items = node.elts if isinstance(node, ast.List) else [node]
    return all(isinstance(item, ast.Constant) and item.value is not None for item in items)


def _state_of(chart: Chart[Any], name: Any) -> Any:
    """A file has only text, so an enum member goes by its name."""
    plan = freeze(chart)
    members = (key for key in plan.by_key if getattr(key, "name", None) == name)
    return plan.find(name if name in plan.by_key else next(members, name)).key


def _listed(value: Any) -> list[Any]:
    return [] if value is None else [*value] if isinstance(value, list | tuple) else [value]
