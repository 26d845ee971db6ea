"""The events that a chart takes, and making one from what was typed into the page."""

from __future__ import annotations

import contextlib
import inspect
import math
import types
import typing
from enum import Enum
from typing import TYPE_CHECKING, Any, cast

from ..machine.errors import label, suggest
from ..machine.events import Down, Finished, TaskFailed, is_event_class
from ..machine.ids import ActorId
from ..storage.plain import field_names
from ..storage.readable import readable

if TYPE_CHECKING:
    from ..machine.events import Pattern
    from ..machine.plan import Plan

_FROM_THE_WORLD = (Down, Finished, TaskFailed)


def events_of(plan: Plan) -> dict[str, Pattern]:
    """By the name that the page shows."""
    found: dict[str, Pattern] = {}
    for pattern in (on for node in plan.nodes for row in node.rows for on in row.on):
        if not isinstance(pattern, type):
            found[label(pattern) if isinstance(pattern, Enum) else pattern] = pattern
        elif issubclass(pattern, Enum):
            found |= {label(member): member for member in pattern}
        elif is_event_class(cast(type, pattern)) and pattern not in _FROM_THE_WORLD:
            found[pattern.__name__] = pattern
    return found


def blank_fields(pattern: Pattern) -> dict[str, Any]:
    if not isinstance(pattern, type):
        return {}
    parameters = inspect.signature(pattern).parameters.values()
    plain = (int, float, str, tuple, Enum)
    return {
        p.name: readable(p.default) if isinstance(p.default, plain) else None for p in parameters
    }


def make_event(plan: Plan, name: object, fields: object) -> object:
    """Checks the fields against their annotations, since a wrong one could crash a hook."""
    if not isinstance(name, str) or not name or not isinstance(fields, dict):
        raise ValueError("An event needs a name, and its fields as a JSON object.")
    known = events_of(plan)
    pattern = known.get(name, name)
    if not isinstance(pattern, type):
        if fields:
            hint = "" if name in known else f" {suggest(name, known)}"
            raise ValueError(f"{name} is an event without fields.{hint}")
        return pattern
    hints: dict[str, Any] = {}
    with contextlib.suppress(NameError):  # An annotation that cannot be resolved checks nothing.
        hints = typing.get_type_hints(pattern)
    values = {}
    for field, value in fields.items():
        hint = hints.get(field, Any)
        try:
            values[field] = _convert(value, hint)
        except (ValueError, KeyError, TypeError, OverflowError):
            wanted = getattr(hint, "__name__", hint)
            raise ValueError(f"{name}.{field} is {value!r}. It takes {wanted}.") from None
    return pattern(**values)


def _convert(value: Any, hint: Any) -> object:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        for option in arguments:
            with contextlib.suppress(ValueError, KeyError, TypeError):
                return _convert(value, option)
    elif origin is typing.Literal:
        if value in arguments:
            return value
    elif hint in (Any, object):
        return tuple(_convert(item, Any) for item in value) if type(value) is list else value
    elif origin in (tuple, frozenset) and type(value) is list:
        if origin is frozenset or not arguments or arguments[-1] is ...:
            arguments = (arguments[:1] or (Any,)) * len(value)
        return origin(_convert(*pair) for pair in zip(value, arguments, strict=True))
    elif hint is ActorId and type(value) in (int, str):
        return ActorId(int(str(value), 0))
    elif hint is float and type(value) in (int, float):
        if math.isfinite(value):
            return value
    elif type(value) is hint:
        return value
    elif isinstance(hint, type) and issubclass(hint, Enum):
        return hint[value]
    elif isinstance(hint, type) and field_names(hint) is not None and type(value) is dict:
        hints = typing.get_type_hints(hint)
        return hint(**{name: _convert(item, hints.get(name, Any)) for name, item in value.items()})
    raise ValueError(value)
