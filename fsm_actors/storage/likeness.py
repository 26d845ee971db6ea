"""Whether two charts of one name can stand in for each other, since files know charts by name."""

import functools
import inspect
from typing import Any

from ..chart.plan import Node, Plan
from ..chart.state import State

_MAX_DEPTH = 12


def check_alike(first: Plan, second: Plan) -> None:
    if first is not second and _outline_of(first) != _outline_of(second):
        raise ValueError(
            f"Two different charts are named {first.name!r}, so a restore or a replay could not "
            "tell them apart. Build the chart once, or give each a name of its own."
        )


@functools.lru_cache(maxsize=256)
def _outline_of(plan: Plan) -> object:
    parts: list[object] = [plan.data_class, plan.public]
    for node in plan.nodes:
        parts += [node.key, node.parent, node.behavior, node.animation, node.final, node.parallel]
        parts += [node.history, node.postpone, node.initial, node.delays]
        for row in node.rows:
            parts += [row.number, row.on, row.when, row.do, row.animation, row.timer, row.cooldown]
            parts += [
                row.immediate,
                row.reenter,
                [(c.targets, c.weight, c.animation) for c in row.choices],
            ]
    return _outline(parts, 0)


def _outline(part: Any, depth: int) -> object:
    """Equal for code that was written once and made twice with the same values."""
    if isinstance(part, Node):
        return part.index
    if depth < _MAX_DEPTH:
        if isinstance(part, list | tuple):
            return [_outline(item, depth + 1) for item in part]
        if inspect.isfunction(part):
            cells = [cell.cell_contents for cell in part.__closure__ or () if _is_filled(cell)]
            return part.__code__, _outline([cells, part.__defaults__], depth + 1)
        if isinstance(part, type) and issubclass(part, State):
            own = [value for name, value in vars(part).items() if name[:2] != "__"]
            init = vars(part).get("__init__")
            return part.__qualname__, part.__bases__, _outline([own, init], depth + 1)
    return part if type(part).__hash__ is not None else id(part)


def _is_filled(cell: Any) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True
