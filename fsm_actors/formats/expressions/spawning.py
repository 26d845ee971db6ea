"""The action `spawn(minion, state='asleep', tags=['pack'], hp=3)`, where `minion` is bound."""

import ast
from collections.abc import Callable
from typing import Any

from ...chart.chart import Chart, freeze
from ...errors import ChartError
from ...kernel.context import Context
from ..problems import quote
from .names import Names, Unset, accepts
from .operations import unshared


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
