"""The events that a chart takes, and making one from what was typed into the page."""

from __future__ import annotations

import contextlib
import math
import types
import typing
from enum import Enum
from typing import TYPE_CHECKING, Any

from ..chart.annotations import signature_of, type_hints
from ..chart.events import Down, Signal, TaskFailed, is_event_class, matches
from ..chart.ids import ActorId
from ..errors import label, suggest
from ..formats.event_names import events_of, worth_offering
from ..formats.expressions.names import BUILT_IN_EVENTS
from ..storage.layout import field_names
from ..storage.readable import readable

if TYPE_CHECKING:
    from ..chart.events import Pattern
    from ..chart.plan import Plan

_FROM_THE_WORLD = (Down.__name__, TaskFailed.__name__)


def sendable_events(plan: Plan) -> dict[str, Pattern]:
    """By the name that the page shows."""
    return {
        # A chart file names its events, and means the built-in classes by their names.
        name: BUILT_IN_EVENTS.get(name, pattern) if type(pattern) is str else pattern
        for name, pattern in events_of(plan, label).items()
        if worth_offering(name) and name not in _FROM_THE_WORLD
        if not isinstance(pattern, type) or is_event_class(pattern)
    }


def blank_fields(pattern: Pattern) -> dict[str, Any]:
    if not isinstance(pattern, type):
        return {}
    parameters = signature_of(pattern).parameters.values()
    plain = (int, float, str, tuple, Enum)
    return {
        p.name: readable(p.default) if isinstance(p.default, plain) else None for p in parameters
    }


def make_event(plan: Plan, name: object, fields: object) -> object:
    """Checks the fields against their annotations, since a wrong one could crash a hook."""
    if not isinstance(name, str) or not name or not isinstance(fields, dict):
        raise ValueError("An event needs a name, and its fields as a JSON object.")
    known = sendable_events(plan)
    pattern = known.get(name, name)
    if not isinstance(pattern, type):
        if not fields:
            return pattern
        if isinstance(pattern, Enum):
            raise ValueError(f"{name} is an event without fields.")
        signal = Signal(name, {field: _convert(value, Any) for field, value in fields.items()})
        if not any(matches(row.on, signal) for node in plan.nodes for row in node.rows):
            raise ValueError(f"No row takes {name!r}. {suggest(name, known)}")
        return signal
    hints = type_hints(pattern)  # An annotation that cannot be resolved checks nothing.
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
        hints = type_hints(hint)
        return hint(**{name: _convert(item, hints.get(name, Any)) for name, item in value.items()})
    raise ValueError(value)
