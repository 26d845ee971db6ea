"""The events that a chart takes, and making events and values from what was typed into the page."""

from __future__ import annotations

import ast
import contextlib
import json
from enum import Enum
from typing import TYPE_CHECKING, Any

from ..chart.annotations import signature_of, type_hints
from ..chart.events import Down, Signal, TaskFailed, is_event_class, matches
from ..errors import label, suggest
from ..formats import typed_values
from ..formats.event_names import events_of, worth_offering
from ..formats.expressions.names import BUILT_IN_EVENTS
from ..values.readable import readable
from .values import fields_of

if TYPE_CHECKING:
    from ..chart.events import Pattern
    from ..chart.plan import Plan

_FROM_THE_WORLD = (Down.__name__, TaskFailed.__name__)


def sendable_events(plan: Plan) -> dict[str, Pattern]:
    """The events that a user can send to this chart, by the name that the page shows."""
    return {
        # A chart file has only names for events, even for the built-in classes.
        name: BUILT_IN_EVENTS.get(name, pattern) if type(pattern) is str else pattern
        for name, pattern in events_of(plan, label).items()
        if worth_offering(name) and name not in _FROM_THE_WORLD
        if not isinstance(pattern, type) or is_event_class(pattern)
    }


def blank_fields(pattern: Pattern) -> dict[str, Any]:
    """An event class's fields with their defaults, to fill in the page's form."""
    if not isinstance(pattern, type):
        return {}
    parameters = signature_of(pattern).parameters.values()
    plain = (int, float, str, tuple, Enum)
    return {
        p.name: readable(p.default) if isinstance(p.default, plain) else None for p in parameters
    }


def make_event(plan: Plan, name: object, fields: object) -> object:
    """Builds an event from the page's form. Fields are checked, lest they crash a hook."""
    if not isinstance(name, str) or not name or not isinstance(fields, dict):
        raise ValueError("An event needs a name, and its fields as a JSON object.")
    known = sendable_events(plan)
    pattern = known.get(name, name)
    if not isinstance(pattern, type):
        if not fields:
            return pattern
        if isinstance(pattern, Enum):
            raise ValueError(f"{name} is an event without fields.")
        signal = Signal(name, fields)
        if not any(matches(row.on, signal) for node in plan.nodes for row in node.rows):
            raise ValueError(f"No row takes {name!r}. {suggest(name, known)}")
        return signal
    return typed_values.make_instance(pattern, fields)


def make_value(data: object, field: str, text: object) -> object:
    """Parses `text` as the field's annotated type or, with none, as its present value's type."""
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
    return typed_values.make_value(field, value, hint)


def _parse(text: str) -> object:
    """Reads `text` as JSON or as a Python literal, or else returns it unchanged."""
    for read in (json.loads, ast.literal_eval, float):
        with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return readable(read(text.strip()), lambda value: value)  # with lists for tuples
    return text
