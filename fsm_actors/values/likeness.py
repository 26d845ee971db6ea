"""Whether two charts of one name can stand in for each other, since files know charts by name."""

import functools
import inspect
import logging
from collections.abc import Iterable, Sequence
from types import CellType
from typing import Any

from ..chart.plan import Node, Plan
from ..chart.state import State

_MAX_DEPTH = 12
_EMPTY_CELL = CellType()  # Comparing a closure's cell with this never looks at its contents.

logger = logging.getLogger("fsm_actors")


def check_alike(first: Plan, second: Plan) -> None:
    if first is not second and not _plans_are_alike(first, second):
        raise ValueError(
            f"Two different charts are named {first.name!r}, so a restore or a replay could not "
            "tell them apart. Build the chart once, or give each a name of its own."
        )


def check_all_alike(plans: Iterable[Plan]) -> None:
    first: dict[str, Plan] = {}
    for plan in plans:
        check_alike(first.setdefault(plan.name, plan), plan)


def warn_unless_alike(first: Plan, second: Plan) -> bool:
    """Like `check_alike`, but only warns, since a world may never be saved. True if it warned."""
    try:
        check_alike(first, second)
    except ValueError as error:
        logger.warning("%s While both have actors, this world cannot be saved.", error)
        return True
    return False


@functools.lru_cache(maxsize=256)
def _plans_are_alike(first: Plan, second: Plan) -> bool:
    return _are_alike(_parts_of(first), _parts_of(second), 0)


def _parts_of(plan: Plan) -> list[object]:
    parts: list[object] = [plan.data_class, plan.public, plan.max_postponed]
    for node in plan.nodes:
        parts += [node.key, node.parent, node.behavior, node.animation, node.final, node.parallel]
        parts += [node.history, node.postpone, node.initial, node.scope]
        for row in node.rows:
            parts += [row.number, row.on, row.when, row.do, row.animation, row.after, row.cooldown]
            parts += [row.rate, row.every, row.suspend, row.id, row.scope, row.wildcard]
            parts += [
                row.immediate,
                row.reenter,
                [(c.targets, c.weight, c.animation, c.resumes) for c in row.choices],
            ]
    return parts


def _are_alike(one: Any, other: Any, depth: int) -> bool:
    """Whether the two are equal, or are the same source code run twice with the same values."""
    if one is other:
        return True
    if depth < _MAX_DEPTH and (ours := _inside(one)) is not None:
        theirs = _inside(other)
        if theirs is None or len(ours) != len(theirs):
            return False
        return all(_are_alike(a, b, depth + 1) for a, b in zip(ours, theirs, strict=True))
    if isinstance(one, Node) and isinstance(other, Node):
        return one.index == other.index
    try:
        return type(one).__hash__ is not None and bool(one == other)
    except Exception:  # as from a class that holds an array
        return False


def _inside(part: Any) -> Sequence[object] | None:
    if isinstance(part, list | tuple):
        return part
    if inspect.isfunction(part):
        cells = [cell.cell_contents for cell in part.__closure__ or () if cell != _EMPTY_CELL]
        return part.__code__, cells, part.__defaults__
    if isinstance(part, type) and issubclass(part, State):
        own = [value for name, value in vars(part).items() if name[:2] != "__"]
        return part.__qualname__, part.__bases__, own, vars(part).get("__init__")
    return None
