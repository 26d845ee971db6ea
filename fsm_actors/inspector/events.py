"""The events that a chart takes, and making events and values from what was typed into the page."""

from __future__ import annotations

import ast
import contextlib
import json
import math
import re
import types
import typing
from enum import Enum
from typing import TYPE_CHECKING, Any

from ..chart.annotations import field_names, signature_of, type_hints
from ..chart.events import Down, Signal, TaskFailed, is_event_class, matches
from ..chart.ids import ActorId
from ..errors import label, suggest
from ..formats.event_names import events_of, worth_offering
from ..formats.expressions.names import BUILT_IN_EVENTS
from ..values.readable import readable
from .values import fields_of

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
    _check_names(name, pattern, fields)
    hints = type_hints(pattern)  # An annotation that cannot be resolved checks nothing.
    values = {f: _checked(f"{name}.{f}", value, hints.get(f, Any)) for f, value in fields.items()}
    try:
        return pattern(**values)
    except Exception as error:  # A validator may raise anything.
        reason = error.args[0] if error.args else "It gives no reason."
        raise ValueError(f"{name} does not take those values. {reason}") from None


def _check_names(name: str, cls: type, fields: dict[str, Any]) -> None:
    parameters = signature_of(cls).parameters
    if any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        return
    for field in fields:
        if field not in parameters:
            hint = suggest(field, parameters) if parameters else "It has none."
            raise ValueError(f"{name} has no field {field!r}. {hint}")
    if missing := [n for n, p in parameters.items() if p.default is p.empty and n not in fields]:
        raise ValueError(f"{name} needs a value for {' and '.join(missing)}.")


def make_value(data: object, field: str, text: object) -> object:
    """For a field of an actor's data: of its annotated type or, with none, of its present one."""
    fields = fields_of(data)
    if field not in fields:
        raise ValueError(f"The data has no field {field!r}. {suggest(field, fields)}")
    present = type(fields[field])
    hint = type_hints(type(data)).get(field, Any)
    if hint is Any and fields[field] is not None:
        hint = float if present is int else present
    value = _parse(str(text))
    if hint is str and type(value) is not str:
        value = str(text)
    return _checked(field, value, hint, finite=False)


def _parse(text: str) -> object:
    """As JSON, as Python, or else as the text itself."""
    for read in (json.loads, ast.literal_eval, float):
        with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return readable(read(text.strip()), lambda value: value)  # with lists for tuples
    return text


def _checked(what: str, value: object, hint: Any, finite: bool = True) -> object:
    try:
        converted = _convert(value, hint)
        if finite and type(converted) is float and not math.isfinite(converted):
            raise ValueError(value)
    except (ValueError, KeyError, TypeError, OverflowError):
        if isinstance(hint, type) and issubclass(hint, Enum):
            wanted = f"one of {', '.join(hint.__members__)}"
        else:
            wanted = hint.__name__ if isinstance(hint, type) else re.sub(r"\w+\.", "", str(hint))
        raise ValueError(f"{what} is {json.dumps(value)}. It takes {wanted}.") from None
    return converted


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
    elif origin is dict and type(value) is dict:
        keys, items = arguments or (Any, Any)
        return {
            _convert(key if keys in (str, Any) else _parse(key), keys): _convert(item, items)
            for key, item in value.items()
        }
    elif origin in (tuple, frozenset, list, set) and type(value) is list:
        if origin is not tuple or not arguments or arguments[-1] is ...:
            arguments = (arguments[:1] or (Any,)) * len(value)
        return origin(_convert(*pair) for pair in zip(value, arguments, strict=True))
    elif hint is ActorId and type(value) in (int, str):
        return ActorId(int(str(value), 0))
    elif hint is float and type(value) in (int, float):
        if not math.isnan(value):
            return value
    elif type(value) is hint:
        return value
    elif isinstance(hint, type) and issubclass(hint, Enum):
        return hint[value]
    elif isinstance(hint, type) and field_names(hint) is not None and type(value) is dict:
        hints = type_hints(hint)
        return hint(**{name: _convert(item, hints.get(name, Any)) for name, item in value.items()})
    raise ValueError(value)
