"""The operators, functions and actions that expressions have. No result grows without bound."""

import ast
import math
import operator
import types
from collections.abc import Callable, Mapping, MutableMapping
from numbers import Number
from typing import Any, TypeAlias

from ...chart.chart import Chart, freeze
from ...chart.events import Signal
from ...errors import ChartError
from ...kernel.context import Context
from .. import limits
from ..problems import quote
from .names import Names, Unset, takes_field

Operators: TypeAlias = dict[type, Callable[..., Any]]

# The public attributes of these types lead into the interpreter, so none may be read or set.
_SEALED = (
    type,
    types.ModuleType,
    types.FrameType,
    types.TracebackType,
    types.CodeType,
    types.GeneratorType,
    types.CoroutineType,
    types.AsyncGeneratorType,
)
_SEQUENCES = (str, bytes, list, tuple)


class MissingField(ChartError, AttributeError):
    """An expression used a field that the data or the event does not have."""


def read(owner: Any, field: str) -> Any:
    if isinstance(owner, Signal):
        owner = {"name": owner.name, "type": owner.name, **dict(owner.fields)}
    if isinstance(owner, Mapping):
        if field in owner:
            return owner[field]
    elif isinstance(owner, str) and field in ("name", "type"):
        return owner
    elif not isinstance(owner, _SEALED):
        try:
            return getattr(owner, field)
        except AttributeError as error:
            if error.name != field:  # The field exists, but its property raised.
                raise
    raise _missing(owner, field)


def write(owner: Any, field: str, value: object) -> None:
    if isinstance(owner, MutableMapping):
        owner[field] = value
    elif owner is None or isinstance(owner, _SEALED):
        raise _missing(owner, field)
    else:
        setattr(owner, field, value)


def unshared(value: Any) -> Any:
    """`value` with new lists and dicts, so that changing one field never changes another."""
    if type(value) not in (list, dict):
        return value
    items = 0

    def copy(part: Any, depth: int) -> Any:
        nonlocal items
        if type(part) not in (list, dict):
            return part
        items += len(part)
        if items > limits.SEQUENCE_LENGTH or depth > limits.DATA_NESTING:
            raise OverflowError("A value grew too large or too deep to be kept.")
        if type(part) is list:
            return [copy(item, depth + 1) for item in part]
        return {key: copy(item, depth + 1) for key, item in part.items()}

    return copy(value, 0)


def _missing(owner: object, field: str) -> MissingField:
    fix = "Declare it in the file's data, or give the machine data that has it."
    if owner is not None:
        fix = "Give it that field, or mend the expression."
    return MissingField(f"{quote(owner)} has no field {field!r}. {fix}")


def _bounded(value: Any) -> Any:
    if type(value) is int and value.bit_length() > limits.INTEGER_BITS:
        raise OverflowError(f"A whole number grew past {limits.INTEGER_BITS:,} bits.")
    if isinstance(value, _SEQUENCES) and len(value) > limits.SEQUENCE_LENGTH:
        raise OverflowError(f"A text or list grew past {limits.SEQUENCE_LENGTH:,} items.")
    return value


def _not_on_sequences(apply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def calculate(left: Any, right: Any) -> Any:
        if isinstance(left, _SEQUENCES) or isinstance(right, _SEQUENCES):
            raise TypeError(f"{quote(left)} and {quote(right)} are not both numbers.")
        return _bounded(apply(left, right))

    return calculate


def _power(base: Any, exponent: Any) -> Any:
    small = type(exponent) is int and 0 <= exponent <= limits.INTEGER_BITS
    return _bounded(base**exponent) if small else math.pow(base, exponent)


def _round(value: Any, digits: int | None = None) -> Any:
    if not isinstance(value, Number) or abs(digits or 0) > 300:
        raise TypeError("round takes a number, and at most 300 digits.")
    return round(value, digits)  # type: ignore[call-overload]


OPERATORS: Operators = {
    ast.Subscript: operator.getitem,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Add: lambda left, right: _bounded(left + right),
    ast.Sub: operator.sub,
    ast.Mult: _not_on_sequences(operator.mul),
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: _not_on_sequences(operator.mod),
    ast.Pow: _power,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
}

# Every function takes `me` first. A file's calls are checked against these signatures.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": lambda me, value: abs(value),
    "min": lambda me, first, *others: min(first, *others),
    "max": lambda me, first, *others: max(first, *others),
    "round": lambda me, value, digits=None: _round(value, digits),
    "int": lambda me, value: _bounded(int(value)),
    "float": lambda me, value: float(value),
    "len": lambda me, value: len(value),
    "random": lambda me: me.random.random(),
    "uniform": lambda me, low, high: me.random.uniform(low, high),
    "in_state": lambda me, key, /: me.in_state(key),
    "In": lambda me, key, /: me.in_state(key),
}


def actions(names: Names) -> dict[str, Callable[..., Any]]:
    event = names.event
    return {
        "play": lambda me, animation: me.play(animation),
        "emit": lambda me, value: me.emit(unshared(value)),
        "raise_event": lambda me, name, /, **fields: me.raise_event(event(name, fields)),
        "schedule": lambda me, name, delay, /, key=None, **fields: me.schedule(
            event(name, fields), delay, key
        ),
        "cancel": lambda me, key: me.cancel(key),
        "send": lambda me, to, name, /, **fields: me.send(to, event(name, fields)),
        "send_to_room": lambda me, room, to, name, /, **fields: me.send(
            to, event(name, fields), room=room
        ),
        "reply": lambda me, value: me.reply(unshared(value)),
        "finish": lambda me: me.finish(),
        "stop": lambda me: me.stop(),
    }


# Maps, links and spawning. A place is `[x, y]`, a node, a view, or an actor's name.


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
WORLD_QUERIES: dict[str, Callable[..., Any]] = {
    **MAP_QUERIES,
    "count": lambda me, state=None, tag=None, radius=None, linked=False: me.count(
        state, tag, radius, linked=linked
    ),
    "linked": lambda me, kind=None: me.linked(kind),
}
WORLD_ACTIONS: dict[str, Callable[..., Any]] = {
    **MAP_ACTIONS,
    "link": lambda me, to, kind=None: me.link(to, kind),
    "unlink": lambda me, to, kind=None: me.unlink(to, kind),
}


def spawner(call: ast.Call, names: Names) -> Callable[..., None] | None:
    """What a call of `spawn` runs. None if `spawn` may be a function that the program binds."""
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
        return _spawn_unbound
    if not isinstance(chart := names.bound[name], Chart):
        raise ChartError(f"{quote(name)} is bound to {quote(chart)}. Bind it to a Chart.")
    plan, make = freeze(chart), chart.data_class
    for keyword in call.keywords:
        if keyword.arg == "state":
            for key in ast.walk(keyword.value) if _is_literal(keyword.value) else ():
                if isinstance(key, ast.Constant):
                    _state_of(chart, key.value)
        elif keyword.arg != "tags" and not takes_field(make, str(keyword.arg)):
            raise ChartError(
                f"the data of chart {plan.name!r} has no field {quote(keyword.arg)}. "
                "spawn takes state, tags, and fields of the data."
            )

    def spawn(me: Context[Any], /, state: object = None, tags: object = (), **fields: Any) -> None:
        data = make(**{k: unshared(v) for k, v in fields.items()}) if make and fields else None
        keys = tuple(_state_of(chart, key) for key in _listed(state))
        me.spawn(chart, data, tags=_listed(tags), state=keys or None)

    return spawn


def _spawn_unbound(me: Context[Any], /, **keywords: object) -> None:
    raise Unset


def _is_literal(node: ast.expr) -> bool:
    items = node.elts if isinstance(node, ast.List) else [node]
    return all(isinstance(item, ast.Constant) and item.value is not None for item in items)


def _state_of(chart: Chart[Any], name: Any) -> Any:
    """The key of the state called `name`. A file gives an enum member by its name."""
    plan = freeze(chart)
    members = (key for key in plan.by_key if getattr(key, "name", None) == name)
    return plan.find(name if name in plan.by_key else next(members, name)).key


def _listed(value: Any) -> list[Any]:
    return [] if value is None else [*value] if isinstance(value, list | tuple) else [value]
